"""The notebooks' controls work, and leave a picture but no widget behind."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbformat import v4

from comes_nb.theory.controls import HINT

ROOT = Path(__file__).resolve().parents[1]
script = runpy.run_path(str(ROOT / "scripts/strip_widgets.py"))
VIEW, strip = script["VIEW"], script["strip"]
panels_of = runpy.run_path(str(ROOT / "scripts/frames.py"))["panels_of"]
NOTEBOOKS = {
    path.relative_to(ROOT).as_posix(): nbformat.read(path, 4)
    for path in sorted((ROOT / "nbs").rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}
CONTROLLED = [
    name
    for name, notebook in NOTEBOOKS.items()
    if not name.startswith("nbs/api") and any("@explore(" in c.source for c in notebook.cells)
]


def test_at_least_eight_notebooks_have_controls():
    assert len(CONTROLLED) >= 8


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("name", CONTROLLED)
def test_controls_move_the_picture_and_reach_both_ends(name):
    with plt.rc_context():
        panels = panels_of(ROOT / name)
        assert len(panels) == sum("@explore(" in cell.source for cell in NOTEBOOKS[name].cells)
        for panel in panels.values():
            first, control = panel.picture, next(iter(panel.controls.values()))
            control.index = 0 if control.index else 1
            assert panel.picture != first
            for end in (0, -1):
                ends = {key: each.options[end] for key, each in panel.controls.items()}
                panel.draw(**{k: v[1] if isinstance(v, tuple) else v for k, v in ends.items()})
                plt.close("all")


@pytest.mark.parametrize("name", CONTROLLED)
def test_each_control_cell_leaves_a_picture_and_says_how_to_move_it(name):
    for cell in NOTEBOOKS[name].cells:
        if "@explore(" in cell.source:
            picture, hint = cell.outputs
            assert "image/png" in picture.data and hint.data["text/markdown"] == HINT


def test_the_explorer_offers_only_choices_that_have_runs():
    with plt.rc_context():
        panel = panels_of(ROOT / "nbs/guides/recorded_runs.ipynb")["recorded_runs"]
    asked, picture = [], panel.picture
    panel.render = lambda values, caption: asked.append(values) or picture
    for data in panel.controls["data"].options:
        panel.controls["data"].value = data
        for name in ("tags", "method", "metric"):
            panel.controls[name].value = panel.controls[name].options[-1]

    assert len(asked) > len(panel.controls["data"].options)
    for values in asked:
        rows = panel.draw.__globals__["chosen"](values["data"], values["tags"], values["method"])
        assert rows[values["metric"]].notna().any(), values


def test_no_widget_state_is_committed():
    assert not [name for name, notebook in NOTEBOOKS.items() if strip(notebook)], "run make export"


def test_stripping_widgets_keeps_the_picture():
    picture = v4.new_output("display_data", {"image/png": "AAAA"})
    sliders = v4.new_output("display_data", {VIEW: {"model_id": "1"}})
    cell = v4.new_code_cell(outputs=[sliders, picture])
    notebook = v4.new_notebook(cells=[cell], metadata={"widgets": {}})
    assert strip(notebook) and not strip(notebook)
    assert notebook.cells[0].outputs == [picture] and not notebook.metadata
