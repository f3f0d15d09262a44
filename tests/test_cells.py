"""A reader may run any cell of the tour, the theory notebooks and the guides again."""

import symtable
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from execnb.shell import CaptureShell

NBS = Path(__file__).resolve().parents[1] / "nbs"
READ = [
    NBS / "index.ipynb",
    *sorted(NBS.glob("theory/*.ipynb")),
    *sorted(NBS.glob("guides/*.ipynb")),
]
every_notebook = pytest.mark.parametrize("path", READ, ids=lambda path: path.stem)


def code_of(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def words(outputs):
    texts = (output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    return "".join(map("".join, texts))


@every_notebook
def test_each_cell_runs_twice_in_a_row(path, tmp_path, monkeypatch):
    """Outside the guides, which report their own progress, it also says the same both times."""
    is_guide = path.parent.name == "guides"
    writes_files = any("results = None" in code for code in code_of(path))
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path if writes_files else path.parent)
    with plt.rc_context():
        shell = CaptureShell()
        for code in code_of(path):
            said = []
            for _ in range(2):
                outputs = shell.run(code)
                assert shell.exc is None, f"{shell.exc!r} in\n{code}"
                said.append(words(outputs))
            assert is_guide or said[0] == said[1], code
    plt.close("all")


def read_by_functions(scope):
    """The global names that the functions of a scope read, whenever they are called."""
    names = set()
    for child in scope.get_children():
        if child.get_name() not in ("listcomp", "dictcomp", "setcomp", "genexpr", "lambda"):
            names |= read_within(child)
    return names


def read_within(scope):
    own = {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return own.union(*map(read_within, scope.get_children()))


def overwritten(cells):
    """The names that outlive their cell, and that more than one cell binds."""
    bindings, lasting = Counter(), set()
    for code in cells:
        scope = symtable.symtable(code, "cell", "exec")
        bound = {s.get_name() for s in scope.get_symbols() if s.is_assigned() and s.is_global()}
        bindings.update(bound)
        lasting |= (read_within(scope) - bound) | read_by_functions(scope)
    return {name for name in lasting if bindings[name] > 1} - {"rng"}  # each cell seeds its own


@every_notebook
def test_no_cell_overwrites_what_another_needs(path):
    assert not overwritten(code_of(path))


def test_overwriting_is_noticed():
    assert overwritten(["a = b = 1", "print(a)", "a = b = 2"]) == {"a"}
    assert overwritten(["n = 1\ndef f(): return n", "for n in (1, 2): f()"]) == {"n"}
    assert not overwritten(["n = 1\nprint(n)", "n = 2\nprint([n for _ in 'a'])", "def f(n): n"])
