"""What release e7b1692 promises, against fixtures that it made with scripts/pin_release.py."""

import ast
import dataclasses
import inspect
import json
import pickle
import runpy
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import comes_nb as cn
from comes_nb.cli import main
from comes_nb.cli.arguments import _parser
from comes_nb.experiments.runner import run_grid

FOLDER = Path(__file__).parent / "fixtures" / "released"
NAMES, FLAGS, EXPECTED = (
    json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    for name in ("names", "flags", "expected")
)
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")  # of so few rows
MODELS = ["table", "sparse", "single", "complementary", "pictures"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in a copy of the fixtures."""
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "released"))
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))


def same_default(released, today):
    """A default stays as it is, except that a list of names may grow, as the tables of names do."""
    if released is None:  # it was no plain value
        return today is not inspect.Parameter.empty
    if released.startswith("('") and isinstance(today, tuple):
        return set(ast.literal_eval(released)) <= set(today)
    return released == repr(today)


def broken_calls(released, function):
    """Yield each way in which a call of the released signature would fail, or mean another thing."""
    today = inspect.signature(function).parameters
    kinds = {parameter.kind.name for parameter in today.values()}
    for position, old in enumerate(released):
        name, new = old["name"], today.get(old["name"])
        if old["kind"].startswith("VAR_"):
            if old["kind"] not in kinds:
                yield f"no longer takes *{name}"
        elif new is None:
            yield f"lost {name}"
        elif old["kind"] != "KEYWORD_ONLY" and (
            new.kind.name != old["kind"] or list(today).index(name) != position
        ):
            yield f"moved {name}"
        elif "default" in old and not same_default(old["default"], new.default):
            yield f"changed the default of {name}"
    known = {old["name"] for old in released}
    for name, new in today.items():
        if name not in known and new.default is new.empty and "VAR_" not in new.kind.name:
            yield f"requires {name}"


def broken_promises(released, value):
    if "parameters" in released:
        yield from broken_calls(released["parameters"], value)
    if "keys" in released:
        yield from (f"lost {key}" for key in released["keys"] if key not in value)
    for table in ("options", "supervisions"):
        yield from (f"lost {k}" for k in released.get(table, []) if k not in getattr(value, table))
    if released.get("fields"):
        fields = {field.name for field in dataclasses.fields(value)}
        yield from (f"lost the field {name}" for name in released["fields"] if name not in fields)
    for name, member in released.get("members", {}).items():
        if not hasattr(value, name):
            yield f"lost {name}"
        else:
            yield from (f"{name} {how}" for how in broken_promises(member, getattr(value, name)))


@pytest.mark.parametrize(
    "today, complaint",
    [
        (lambda a, b=1, new=0, *, c=2, other=3: 0, None),
        (lambda a, new=0, b=1, *, c=2: 0, "moved b"),
        (lambda a, *, b=1, c=2: 0, "moved b"),
        (lambda a, b=1: 0, "lost c"),
        (lambda a, b=5, *, c=2: 0, "changed the default of b"),
        (lambda a, b=1, *, c=2, new: 0, "requires new"),
    ],
)
def test_the_comparison_of_signatures_finds_breaks(today, complaint):
    released = [
        {"name": "a", "kind": "POSITIONAL_OR_KEYWORD"},
        {"name": "b", "kind": "POSITIONAL_OR_KEYWORD", "default": "1"},
        {"name": "c", "kind": "KEYWORD_ONLY", "default": "2"},
    ]
    assert next(broken_calls(released, today), None) == complaint


@pytest.mark.parametrize("module", sorted({path.partition(":")[0] for path in NAMES}))
def test_public_names_keep_their_paths_and_signatures(module):
    imported, broken = import_module(module), []
    for path, released in NAMES.items():
        home, _, name = path.partition(":")
        if home == module and not hasattr(imported, name):
            broken.append(f"{name} is gone")
        elif home == module:
            broken += [f"{name}: {b}" for b in broken_promises(released, getattr(imported, name))]
    assert not broken


@pytest.mark.parametrize("command", sorted({flag.split()[0] for flag in FLAGS}))
def test_commands_keep_their_arguments(command):
    parser = _parser()._subparsers._group_actions[0].choices[command]
    released = {k.split()[1]: flag for k, flag in FLAGS.items() if k.split()[0] == command}
    for name, old in released.items():
        if old["position"] is None:
            new = parser._option_string_actions[name]
        else:
            new = parser._get_positional_actions()[old["position"]]
        assert (new.nargs, new.default) == (old["nargs"], old["default"]), name
        assert new.choices is None or set(old["choices"]) <= set(new.choices), name
    required = {(a.option_strings or [a.dest])[0] for a in parser._actions if a.required}
    assert required <= {name for name, old in released.items() if old["required"]}


def assert_as_released(model, X, expected):
    np.testing.assert_allclose(model.decision_function(X)[:12], expected["scores"], atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X)[:12], expected["probabilities"], atol=1e-4)
    assert model.predict(X)[:12].tolist() == expected["predictions"]
    assert model.label_names_ == expected["label_names"]
    assert model.priors_.tolist() == expected["priors"]
    assert model.history_ == expected["history"]
    assert {key: model.report_[key] for key in expected["report"]} == expected["report"]
    assert model.n_features_in_ == expected["n_features_in"]


@pytest.mark.parametrize("name", MODELS)
def test_model_files_open_whole_and_can_be_saved_again(here, name):
    file, *options = EXPECTED[name]["reading"]
    data = cn.load(file, **({"pictures": options[1]} if options else {}))
    model = cn.load_model(f"{name}.safetensors")
    assert_as_released(model, data, EXPECTED[name])
    assert np.isfinite(model.score(data))
    model.save("again")
    assert_as_released(cn.load_model("again"), data, EXPECTED[name])


@pytest.mark.parametrize("name", MODELS)
def test_the_commands_use_released_models(here, name, capsys):
    arguments = [f"{name}.safetensors", *EXPECTED[name]["reading"]]
    assert main(["predict", *arguments, "-o", "out.csv"]) == 0
    today, released = (pd.read_csv(path) for path in ("out.csv", f"{name}.predictions.csv"))
    pd.testing.assert_frame_equal(today, released, check_dtype=False, atol=1e-4)
    assert main(["evaluate", *arguments]) == 0
    assert "hamming_loss" in capsys.readouterr().out


def training_data(name):
    if name == "mlml":
        X = np.load("arrays.npz")["X"]
        return X, np.eye(3, dtype=int)[X.argmax(axis=1)]
    table = pd.read_csv("table.csv")
    return table.drop(columns=["id", "tags"]), table.tags.str.get_dummies(",")


@pytest.mark.parametrize("name", ["auto", "mlml"])
def test_pickled_estimators_predict_clone_and_refit(here, name):
    (X, y), expected = training_data(name), EXPECTED[name]
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    assert_as_released(model, X, expected)
    assert_as_released(pickle.loads(pickle.dumps(model)), X, expected)
    parameters = model.get_params()
    assert {key: parameters[key] for key in expected["parameters"]} == expected["parameters"]
    assert repr(model).startswith("ComesClassifier(") and model._repr_html_()
    fresh = clone(model).fit(X, y)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), fresh.predict_proba(X), atol=1e-5)
    assert model.score(X, y) > 0.8


def test_a_pickled_estimator_can_be_saved(here):
    pickle.loads(Path("auto.pickle").read_bytes()).save("model")
    assert_as_released(cn.load_model("model"), training_data("auto")[0], EXPECTED["auto"])


@pytest.fixture
def own(here):
    return runpy.run_path("own_methods.py", run_name="__main__")


@pytest.mark.parametrize("number", range(4), ids=[run["method"] for run in EXPECTED["runs"]])
def test_recorded_runs_are_found(own, number):
    def records():
        return {path: path.read_bytes() for path in Path("runs").rglob("*.json")}

    before, expected = records(), EXPECTED["runs"][number]
    (found,) = run_grid([own["runs"]("arrays.npz")[number]], "runs").to_dict("records")
    assert records() == before, "the run was trained again"
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("number", range(3), ids=[run["method"] for run in EXPECTED["runs"][:3]])
def test_own_methods_still_train_and_save(own, number):
    run = own["runs"]("arrays.npz")[number]
    (result,) = run_grid([run], "new-runs").to_dict("records")
    released = EXPECTED["runs"][number]["average_precision"]
    assert result["status"] == "ok", result["reason"]
    assert result["average_precision"] == pytest.approx(released, abs=0.02)
    data = cn.load("arrays.npz")
    model = cn.ComesClassifier(run.method, priors=[0.4] * 3, random_state=0, **run.settings)
    model.fit(data).save("model")
    assert (cn.load_model("model").predict(data.X) == model.predict(data.X)).all()
