"""Run the notebooks, and hold the committed figures to their runs."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbdev.test import test_nb as run_notebook

from comes_nb.experiments.notebook import experiment_notebooks, subfolder
from comes_nb.experiments.reproduce import reproduce
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.store import Store
from comes_nb.experiments.trials import Run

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
    texts = [str(o.get("text", "")) for o in outputs]
    texts += [
        str(part) for o in outputs for kind, part in o.get("data", {}).items() if "text" in kind
    ]
    assert not re.search(r"(?<![\w./-])/(tmp|home|root|Users|work)/", " ".join(texts))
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


@pytest.mark.parametrize("path", EVERY, ids=name)
def test_links_within_a_notebook_work_in_jupyterlab(path):
    """There an anchor is a heading with hyphens for its spaces, and it keeps its capitals."""
    cells = nbformat.read(path, 4).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    anchors = {heading.replace(" ", "-") for heading in re.findall(r"^#+ (.+)$", text, re.M)}
    assert set(re.findall(r"\]\(#([^)]+)\)", text)) <= anchors


def failed_runs(folder):
    """Return the method and the error of each failed run that was recorded in an output folder."""
    records = Store(folder / "runs").records()
    return [(r["run"]["method"], r["error"]) for r in records if r["status"] == "failed"]


def trained_runs(folder):
    """Return the data and the method of each run that was trained for an output folder."""
    return [(r["run"]["data"], r["run"]["method"]) for r in Store(folder / "runs").records()]


def committed_files(experiment):
    """Return the names of an experiment's files; table2_fair.md is not one of table2's."""
    longer = [other for other in experiment_notebooks() if other.startswith(f"{experiment}_")]
    files = (ROOT / "figures" / subfolder(experiment)).glob("*.*")

    def begins_with(file, maker):
        return f"{file.stem}_".startswith(f"{maker}_")

    own = (file for file in files if begins_with(file, experiment))
    return {file.name for file in own if not any(begins_with(file, other) for other in longer)}


@pytest.mark.parametrize("experiment", experiment_notebooks())
def test_quick_profile(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "no-data"))
    folder = reproduce([experiment], out=tmp_path)
    assert list(folder.glob(f"{experiment}*.*"))
    assert not failed_runs(folder)


@pytest.mark.parametrize("experiment", experiment_notebooks())
def test_committed_tables_match_their_runs(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "no-data"))
    folder = reproduce([experiment], profile="paper", out=tmp_path)
    assert not trained_runs(folder)
    written = [path for path in folder.iterdir() if path.is_file()]
    assert written and {path.name for path in written} == committed_files(experiment)
    for path in written:
        committed = ROOT / "figures" / subfolder(experiment) / path.name
        if path.suffix in (".csv", ".md", ".tex"):
            assert path.read_text("utf-8") == committed.read_text("utf-8"), path.name


def test_the_guards_see_a_failed_and_a_retrained_run(tmp_path):
    recorded = Run("digits", "bce", settings={"epochs": 1})
    run_grid([recorded], tmp_path / "committed")
    store = Store(tmp_path / "runs", also=[tmp_path / "committed"])
    run_grid([recorded], store)
    assert trained_runs(tmp_path) == [] and failed_runs(tmp_path) == []

    run_grid([replace(recorded, settings={"epochs": 2})], store)
    assert trained_runs(tmp_path) == [("digits", "bce")] and failed_runs(tmp_path) == []

    run_grid([replace(recorded, method="comes-hl", settings={"epochs": 2, "lr": 1e30})], store)
    assert [method for method, _ in failed_runs(tmp_path)] == ["comes-hl"]
