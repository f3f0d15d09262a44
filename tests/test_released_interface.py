"""Programs that follow the manual of release 4601157 still run."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest

from comes_nb.cli.arguments import _parser

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "tests" / "fixtures" / "released" / "4601157"
INTERFACE = json.loads((FOLDER / "interface.json").read_text("utf-8"))
NAMES = """
    :Dataset :ComesWarning :metrics :scorers .losses:ComesHL .losses:ComesRL .labels:class_priors
    .estimates:best_threshold .loading:load_chunks .features.table:TableEncoder
    .review.sheets:check_unanswered .data.catalog .data.dataset:LIMITS .data.digits:digit_pictures
    .pictures.files:Pictures .pictures.voc .pictures.coco .theory.controls:explore
    .theory.controls:menu .theory.controls:slider .experiments.reproduce:reproduce
    .experiments.reports:METRIC_NAMES .experiments.plots:METHOD_COLOURS .experiments.plots:use_style
    .experiments.equal_terms .experiments.benchmark .experiments.ranks
    .experiments.notebook:Experiment .experiments.store:Store
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", NAMES)
def test_a_documented_name_exists(name):
    assert resolve_name(f"comes_nb{name}")


@pytest.mark.parametrize("name", INTERFACE["arguments"])
def test_a_public_call_keeps_its_arguments(name):
    arguments = inspect.signature(resolve_name(f"comes_nb:{name}")).parameters
    assert not set(INTERFACE["arguments"][name].split()) - set(arguments)


@pytest.mark.parametrize("command", INTERFACE["options"])
def test_a_command_keeps_its_options(command):
    parser = _parser()._subparsers._group_actions[0].choices[command]
    assert not set(INTERFACE["options"][command].split()) - set(parser._option_string_actions)


@pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
def test_the_examples_of_its_manual_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from run_examples import with_outputs

    with_outputs(FOLDER / "released_examples.md", tmp_path)
    written = ["tagged.csv", "report.html", "corrected.csv", "digits.safetensors", "out.csv"]
    assert all((tmp_path / name).stat().st_size for name in written)
