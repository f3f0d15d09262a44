"""A method and a control can be added in the way that docs/contributing.md describes."""

import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import comes_nb as cn
from comes_nb.methods import registry
from comes_nb.theory.controls import explore, slider

ROOT = Path(__file__).resolve().parents[1]
NEW_METHOD = """
from comes_nb import Method

def hinge(logits, tags):
    return (1 - (2 * tags - 1) * logits).relu().mean()

HINGE = Method("hinge", fit=lambda task: task.train(hinge), settings={"lr": 0.3})
"""


def test_a_method_listed_by_its_address_trains_saves_and_gets_a_revision(tmp_path, monkeypatch):
    (tmp_path / "new_method.py").write_text(NEW_METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(registry.METHODS.data, "hinge", "new_method:HINGE")

    data = cn.load("digits")
    model = cn.ComesClassifier("hinge", epochs=10, random_state=0).fit(data.X, data.truth)
    assert cn.metrics.hamming_loss(data.truth, model.predict(data.X)) < 0.8 * data.truth.mean()
    model.save(tmp_path / "model")
    assert (cn.load_model(tmp_path / "model").predict(data.X) == model.predict(data.X)).all()

    revised = runpy.run_path(str(ROOT / "scripts/revise.py"))["revised"]
    entry = revised("methods", "hinge", {}, force=False)
    assert entry["revision"] == 1 and any(entry["candidate"])


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(ValueError, match="built-in"):
        cn.register(cn.Method("Likelihood", loss=lambda task: None))


def test_asking_for_the_default_imports_no_other_method():
    program = (
        "import sys; from comes_nb.methods.registry import get_method; get_method('auto');"
        "print(sorted({'torch', 'comes_nb.methods.comes'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_control_redraws_its_figure():
    @explore(slope=slider([1, 2], 1))
    def line(slope):
        plt.figure(figsize=(1, 1)).add_subplot(ylim=(0, 2)).plot([0, slope])

    first = line.picture
    line.controls["slope"].value = 2
    assert line.picture.startswith(b"\x89PNG") and line.picture != first
