"""Run the notebooks, and hold the committed figures to their runs."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbdev.test import test_nb as run_notebook

from comes_nb.experiments.notebook import experiment_notebooks
from comes_nb.experiments.reproduce import reproduce

ROOT = Path(__file__).resolve().parents[1]
EVERY = sorted(
    path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts
)
LITERATE = [
    path for path in EVERY if path.is_relative_to(ROOT / "nbs/api")
]  # test_cells has the rest
run_notebook.__test__ = False


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("path", LITERATE, ids=name)
def test_notebook_runs(path):
    with plt.rc_context():
        passed, *_ = run_notebook(path, basepath=ROOT)
    plt.close("all")
    assert passed


@pytest.mark.parametrize("path", EVERY, ids=name)
def test_notebook_is_tidy(path):
    outputs = [
        output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])
    ]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    texts = (str(o.get("text", "")) + str(o.get("data", {}).get("text/plain", "")) for o in outputs)
    assert not re.search(r"/(tmp|home|root|Users)/", " ".join(texts))
    assert path.stat().st_size < 500_000


@pytest.mark.parametrize(
    "path", [*EVERY, ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=name
)
def test_links_resolve(path):
    text = path.read_text()
    if path.suffix == ".ipynb":
        text = " ".join(
            cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown"
        )
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)(?:#[^)]*)?\)", text)
    assert not [target for target in targets if not (path.parent / target).exists()]


@pytest.mark.parametrize("experiment", experiment_notebooks())
def test_quick_profile(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "no-data"))
    folder = reproduce([experiment], out=tmp_path)
    assert list(folder.glob(f"{experiment}*.*"))
    assert not [path for path in folder.rglob("*.json") if '"status": "failed"' in path.read_text()]


@pytest.mark.parametrize("experiment", experiment_notebooks())
def test_committed_tables_match_their_runs(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "no-data"))
    folder = reproduce([experiment], profile="paper", out=tmp_path)
    written = [path for path in folder.iterdir() if path.is_file()]
    assert written and not list(folder.rglob("*.json"))
    for path in written:
        committed = ROOT / "figures" / path.name
        assert committed.exists()
        if path.suffix in (".csv", ".md", ".tex"):
            assert path.read_text("utf-8") == committed.read_text("utf-8"), path.name
