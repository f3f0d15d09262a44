"""The annotated paper runs offline, and its committed output is the real comparison."""

import ast
from pathlib import Path

import nbformat
import papermill

from comes_nb.data import catalog

NOTEBOOK = Path(__file__).resolve().parents[1] / "nbs/annotated.ipynb"


def printed(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(out.get("text") or out["data"].get("text/plain", "") for out in outputs)


def test_without_mirflickr_it_runs_on_the_digits_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "no-data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "no-cache"))
    monkeypatch.setenv("COMES_NB_OFFLINE", "1")
    assert not catalog.is_present("mirflickr-5000")
    parameters = {"folds": 2, "epochs": 3, "download": "false"}
    ran = papermill.execute_notebook(
        NOTEBOOK, tmp_path / "out.ipynb", parameters, cwd=tmp_path, progress_bar=False
    )
    text = printed(ran)
    assert "this run uses the embedded digits" in text and "BCE, corrected" in text
    assert "published" not in text


def test_the_committed_output_has_mirflickr_beside_the_published_row():
    text = printed(nbformat.read(NOTEBOOK, 4))
    assert "mirflickr-5000: mean" in text
    assert "published" in text and "0.843 ± 0.013" in text  # COMES-HL's average precision


def test_the_committed_control_says_what_the_closing_words_say():
    text = printed(nbformat.read(NOTEBOOK, 4))
    leads = {}
    for line in text.splitlines():
        name, _, numbers = line.partition("  ")
        if " to " in numbers:
            leads[name] = [ast.literal_eval(word) for word in numbers.split()[::4]]
    assert leads["BCE, corrected"][0] < 0 < leads["BCE"][0]
    assert leads["BCE, corrected"][1] > 0 and leads["Likelihood"][1] > 0
