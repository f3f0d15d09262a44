"""Imports run one way, and every public name is documented."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "comes_nb"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.stem not in ("__init__", "_modidx")
}
LAYERS = [
    {"_files", "labels", "metrics", "estimates"},
    {"data", "_kernels", "losses", "features", "models"},
    {"optimizers", "training", "theory", "backbones", "frozen", "finetuning"},
    {"priors", "methods"},
    {"estimator", "_model_file", "scorers", "cleaning"},
    {"experiments"},
    {"cli", "_commands", "_inspection"},
]


def layer(module):
    (number,) = (i for i, names in enumerate(LAYERS) if module.partition(".")[0] in names)
    return number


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
def test_imports_only_from_its_own_layer_or_below(module):
    assert not [other for other in imports(module) if layer(other) > layer(module)]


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


def test_the_readme_example_runs(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    data = names["data"]
    assert (names["predicted"] != data.truth[1500:]).mean() < 0.5 * (
        data.labels != data.truth
    ).mean()
    assert (tmp_path / "digits.safetensors").exists()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_figures_in_the_docs_come_from_the_tables(page):
    """Every three-decimal figure, and every mean with its deviation, stands in a committed table."""
    pattern = r"\d+\.\d+ ± \d+\.\d+|(?<![\d.])0\.\d{3}(?!\d)"
    tables = " ".join(path.read_text("utf-8") for path in ROOT.glob("figures/*.md"))
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    assert not [figure for figure in re.findall(pattern, prose) if figure not in tables]


def test_figures_on_the_performance_page_come_from_the_benchmarks():
    def figures(text):
        return set(re.findall(r"(?<![\d.])\d+\.\d(?![\d%])", text))

    tables = " ".join(path.read_text("utf-8") for path in ROOT.glob("figures/benchmark_*.md"))
    quoted = figures((ROOT / "docs/performance.md").read_text("utf-8"))
    assert quoted and quoted <= figures(tables)
