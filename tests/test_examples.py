"""The examples in the docstrings run, and the main public names have one."""

import doctest
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import pytest

import comes_nb
from comes_nb.methods.registry import METHODS

PACKAGE = Path(comes_nb.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
MAIN = [
    *(f"comes_nb:{name}" for name in comes_nb.__all__),
    "comes_nb.cleaning:suspect_tags",
    "comes_nb.estimates:hamming_risk",
    "comes_nb.experiments.runner:run_grid",
    "comes_nb.labels:rule_out",
    "comes_nb.losses:ComesHL",
    "comes_nb.losses:ComesRL",
    "comes_nb.methods.fitting:fit_method",
    "comes_nb.metrics:evaluate",
    "comes_nb.theory.bounds:hamming_bounds",
]


@pytest.mark.parametrize("name", MAIN)
def test_a_main_name_has_an_example(name):
    assert doctest.DocTestParser().get_examples(resolve_name(name).__doc__)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(METHODS):  # an example may register a method
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        result = doctest.testmod(import_module(module), optionflags=flags, verbose=False)
    assert result.attempted and not result.failed
