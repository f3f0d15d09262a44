"""Imports run one way, and every public name is documented."""

import ast
import re
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "comes_nb"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.stem not in ("__init__", "_modidx")
}
# Folders and top-level modules, lowest first. Each imports only from itself and those before it.
LAYERS = """
    _files memory notes results _kernels labels metrics rows copies scores
    _targets noise tags estimates losses
    learners
    data pictures
    review
    features loading
    fitting
    priors
    auto methods
    quality report
    classifier explaining estimator
    noise_rates scorers cleaning correcting
    theory experiments cli
""".split()  # noqa: SIM905


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def imports(module):
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            parts = (
                [*module.split(".")[: -node.level], node.module] if node.level else [node.module]
            )
            base = ".".join(filter(None, parts)).removeprefix("comes_nb").lstrip(".")
            found |= {base, *(f"{base}.{alias.name}".lstrip(".") for alias in node.names)}
    return found & set(MODULES)


@pytest.mark.parametrize("module", MODULES)
def test_imports_only_from_its_own_folder_or_an_earlier_one(module):
    """So no two folders import each other."""
    assert not [other for other in imports(module) if layer(other) > layer(module)]


def test_the_manual_shows_these_layers():
    (picture,) = re.findall(
        r"```\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.DOTALL
    )
    lines = [re.findall(r"\w+", line.split("  ")[0]) for line in picture.splitlines()]
    assert {name for line in lines for name in line} == {x for x in LAYERS if x[0] != "_"}
    places = [[LAYERS.index(name) for name in line] for line in lines]
    assert all(max(above) < min(below) for above, below in pairwise(places))


def test_no_import_cycle():
    remaining = {module: imports(module) for module in MODULES}
    assert "losses" in remaining["methods.comes"]
    while leaves := {module for module, used in remaining.items() if not used & set(remaining)}:
        remaining = {module: used for module, used in remaining.items() if module not in leaves}
    assert not remaining


@pytest.mark.parametrize("module", MODULES)
def test_public_names_have_docstrings(module):
    def undocumented(body):
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
                if not ast.get_docstring(node):
                    yield node.name
                if isinstance(node, ast.ClassDef):
                    yield from undocumented(node.body)

    assert not list(undocumented(ast.parse(MODULES[module].read_text()).body))
