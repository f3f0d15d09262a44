"""The notebooks' controls work, and leave a picture but no widget behind."""

import ast
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbformat import v4

from comes_nb.theory.controls import panels_of

ROOT = Path(__file__).resolve().parents[1]
script = runpy.run_path(str(ROOT / "scripts/strip_widgets.py"))
VIEW, strip = script["VIEW"], script["strip"]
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


def assigned(node):
    """The global names that a statement binds."""
    if isinstance(node, ast.FunctionDef):
        return {node.name}
    if isinstance(node, ast.Lambda | ast.ListComp | ast.DictComp | ast.SetComp | ast.GeneratorExp):
        return set()
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return set().union(*map(assigned, ast.iter_child_nodes(node)))


@pytest.mark.parametrize("name", CONTROLLED)
def test_no_other_cell_rebinds_what_the_controls_use(name):
    """Otherwise a slider would draw something else once the whole notebook has run."""
    bound = {True: set(), False: set()}
    for cell in NOTEBOOKS[name].cells:
        if cell.cell_type == "code":
            bound["controls" in cell.metadata.get("tags", ())] |= assigned(ast.parse(cell.source))
    assert bound[True] and not (bound[True] & bound[False]) - {"_"}


@pytest.mark.parametrize("name", CONTROLLED)
def test_each_control_cell_leaves_a_picture(name):
    for cell in NOTEBOOKS[name].cells:
        if "@explore(" in cell.source:
            assert ["image/png" in output.get("data", {}) for output in cell.outputs] == [True]


def test_no_widget_state_is_committed():
    assert not [name for name, notebook in NOTEBOOKS.items() if strip(notebook)], "run make export"


def test_stripping_widgets_keeps_the_picture():
    picture = v4.new_output("display_data", {"image/png": "AAAA"})
    sliders = v4.new_output("display_data", {VIEW: {"model_id": "1"}})
    cell = v4.new_code_cell(outputs=[sliders, picture])
    notebook = v4.new_notebook(cells=[cell], metadata={"widgets": {}})
    assert strip(notebook) and not strip(notebook)
    assert notebook.cells[0].outputs == [picture] and not notebook.metadata
