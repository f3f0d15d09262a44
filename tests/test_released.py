"""What releases e7b1692, b0cc8f6 and 4601157 stored still opens whole. No fixture is made again."""

import json
import lzma
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.store import Store
from comes_nb.notes import Caution

FOLDER = Path(__file__).parent / "fixtures" / "released"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))
SECOND = json.loads((FOLDER / "b0cc8f6" / "expected.json").read_text("utf-8"))
THIRD = json.loads(lzma.decompress((FOLDER / "4601157" / "expected.json.xz").read_bytes()))
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")  # of so few rows
MODELS = ["table", "sparse", "single", "complementary", "pictures"]
# The other run's method names ComesHL, whose code is part of its key and has changed since.
UNCHANGED_RUNS = [0, 2, 3]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in a copy of the fixtures."""
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "released"))
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))


def assert_as_released(model, X, expected):
    np.testing.assert_allclose(model.decision_function(X)[:12], expected["scores"], 1e-4, 1e-4)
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
    assert "hamming" in capsys.readouterr().out.lower()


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


@pytest.mark.parametrize("name", SECOND)
def test_files_and_pickles_of_the_second_release(here, monkeypatch, name):
    monkeypatch.chdir("b0cc8f6")
    (file, *options), expected = SECOND[name]["reading"], SECOND[name]
    data = cn.load(file, **({"pictures": options[1]} if options else {}))
    pickled = pickle.loads(lzma.decompress(Path(f"{name}.pickle.xz").read_bytes()))
    for model in cn.load_model(f"{name}.safetensors"), pickled:
        model.save("again")
        for copy in model, cn.load_model("again"), pickle.loads(pickle.dumps(model)):
            assert_as_released(copy, data, expected)
            assert copy.supervision_ == expected["supervision"]
            assert copy.quality_["micro_f1"]["value"] == pytest.approx(
                expected["micro_f1"], nan_ok=True
            )
            assert any(isinstance(note, Caution) for note in copy.report_["notes"])
        model.report("report.html")
        assert model._repr_html_() and np.isfinite(model.score(data))
    assert not hasattr(pickled, "_excerpts")


def test_inspect_says_which_models_hold_their_training_rows(here, capsys):
    for release, holds_them in ("b0cc8f6", True), ("4601157", False):
        assert main(["inspect", f"{release}/table.safetensors"]) == 0
        assert ("holds its training rows" in capsys.readouterr().out) == holds_them


def assert_holds(found, expected, where="value"):
    """Assert that `found` has all that `expected` has. It may have gained keys since."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} has lost {key!r}"
            assert_holds(found[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for i, value in enumerate(expected):
            assert_holds(found[i], value, f"{where}[{i}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, nan_ok=True), where
    else:
        assert found == expected, where


# The other entries of `report_` are tested by what they are kept for: counting and the report.
DOCUMENTED = ("notes", "learners", "supervision", "lemma_1", "sources", "sources_basis")


def assert_as_in_the_third_release(model, data, expected):
    assert_as_released(model, data, expected | {"report": {}})
    report = {key: value for key, value in expected["report"].items() if key in DOCUMENTED}
    assert_holds(model.report_, report, "report_")
    assert_holds(model.quality_, expected["quality"], "quality_")
    assert_holds(model.metadata_, expected["metadata"], "metadata_")
    assert model.supervision_ == expected["supervision"]
    cautions = [note for note in model.report_["notes"] if isinstance(note, Caution)]
    assert cautions == [note for note in report["notes"] if note.startswith("Warning")]
    if "sources" in expected:
        assert_holds(model.sources_.reset_index().to_dict("records"), expected["sources"])


def read_third(name):
    options = dict(THIRD["models"][name]["reading"])
    return cn.load(options.pop("source"), **options)


def open_third(name, stored_as):
    if name.endswith("-text"):
        pytest.importorskip("sentence_transformers")
    if stored_as == "file":
        return cn.load_model(f"{name}.safetensors")
    return pickle.loads(lzma.decompress(Path(f"{name}.pickle.xz").read_bytes()))


STORED = [(name, "pickle") for name in THIRD["models"]]
STORED += [(name, "file") for name in THIRD["models"] if name != "foreign"]


@pytest.mark.parametrize("name, stored_as", STORED)
def test_files_and_pickles_of_the_third_release(here, monkeypatch, name, stored_as):
    monkeypatch.chdir("4601157")
    model, data, expected = open_third(name, stored_as), read_third(name), THIRD["models"][name]
    copies = [model, pickle.loads(pickle.dumps(model))]
    if name != "foreign":
        model.save("again")
        copies.append(cn.load_model("again"))
    for copy in copies:
        assert_as_in_the_third_release(copy, data, expected)
    assert model.score(data) == pytest.approx(expected["score"], abs=1e-3)
    assert clone(model).get_params().keys() == model.get_params().keys()
    if name == "sources" and stored_as == "pickle":
        np.testing.assert_allclose(model.consensus_[:12], expected["consensus"], atol=1e-6)


@pytest.mark.parametrize("stored_as", ["file", "pickle"])
@pytest.mark.parametrize("name", ["table", "checked", "text", "sources", "comes-hl"])
def test_models_of_the_third_release_count_and_report(here, monkeypatch, name, stored_as):
    monkeypatch.chdir("4601157")
    model, data, expected = open_third(name, stored_as), read_third(name), THIRD["models"][name]
    shares = model.shares(data)
    for released in expected["shares"]:
        own = shares.loc[released["label"]]  # the estimator differs, but it must not contradict
        assert own.low <= released["value"] <= own.high
    # Scores that may be no better than chance say nothing of a share that may have changed.
    rankings = [label["ranking_loss"] for label in expected["quality"]["labels"].values()]
    beats_chance = any(ranking["high"] < 0.5 for ranking in rankings)
    assert ((shares.high - shares.low).min() < 0.6) == beats_chance
    assert cn.evaluate_model(model, data)["training_share"] == 1
    model.report("report.html")
    page = Path("report.html").read_text("utf-8")
    assert all(label in page for label in model.label_names_) and model._repr_html_()
    assert f"{expected['quality']['micro_f1']['value']:.2f}"[:3] in page


@pytest.mark.parametrize("name", ["table", "text", "sparse"])
def test_the_commands_use_models_of_the_third_release(here, monkeypatch, name):
    monkeypatch.chdir("4601157")
    expected = THIRD["models"][name]
    arguments = [f"{name}.safetensors", expected["reading"]["source"]]
    assert main(["predict", *arguments, "-o", "out.csv"]) == 0
    scores = pd.read_csv("out.csv").filter(like="score_")
    np.testing.assert_allclose(scores[:12], expected["probabilities"], atol=1e-4)
    assert main(["evaluate", *arguments]) == main(["count", *arguments]) == 0
    assert main(["inspect", arguments[0]]) == 0


@pytest.mark.parametrize("sheet", THIRD["sheets"])
def test_answered_sheets_of_the_third_release(here, monkeypatch, sheet):
    monkeypatch.chdir("4601157")
    data, expected = cn.load("tickets.csv", truth=sheet), THIRD["sheets"][sheet]
    assert data.label_names == expected["labels"]
    np.testing.assert_array_equal(data.checked, expected["checked"])
    np.testing.assert_array_equal(data.at_random, expected["random"])


def test_run_records_of_the_third_release_are_found(own):
    store = Path("4601157/runs")
    opened = [record["results"]["average_precision"] for record in Store(store).records()]
    assert sorted(opened) == sorted(run["average_precision"] for run in THIRD["runs"])
    before = (store / "arrays_npz.jsonl").read_bytes()
    runs = own["runs"]("arrays.npz")
    found = run_grid([runs[number] for number in UNCHANGED_RUNS], store)
    assert (store / "arrays_npz.jsonl").read_bytes() == before, "a run was trained again"
    released = [THIRD["runs"][number]["average_precision"] for number in UNCHANGED_RUNS]
    assert found["average_precision"].tolist() == released


def test_pickles_open_in_a_process_that_has_imported_nothing(here):
    program = "import lzma, pickle; pickle.load(open('auto.pickle', 'rb'))\n"
    program += "pickle.load(lzma.open('4601157/sources.pickle.xz'))\n"
    program += (
        "print(pickle.load(lzma.open('b0cc8f6/text.pickle.xz')).predict_tags(['parcel late']))"
    )
    assert "delivery" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.fixture
def own(here):
    return runpy.run_path("own_methods.py", run_name="__main__")


def test_every_recorded_run_opens(here):
    assert sorted(r["results"]["average_precision"] for r in Store("runs").records()) == sorted(
        run["average_precision"] for run in EXPECTED["runs"]
    )


@pytest.mark.parametrize("number", UNCHANGED_RUNS, ids=["smoothed", "linear", "comes-hl"])
def test_recorded_runs_are_found(own, number):
    def records():
        return {path: path.read_bytes() for path in Path("runs").rglob("*.json*")}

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


def test_a_users_class_does_not_replace_a_part_that_files_name():
    from comes_nb.learners import linear

    type("Linear", (linear.Regressor,), {})
    assert linear.Regressor.kinds["Linear"] is linear.Linear
