"""A damaged model file never predicts, and gives one line."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse

import comes_nb as cn
from comes_nb.classifier import model_file, training

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")  # of so few rows
VERSION_1 = Path(__file__).parent / "fixtures" / "model-v1.safetensors"
X = np.random.default_rng(0).normal(size=(100, 5))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    cn.ComesClassifier("bce", epochs=1, random_state=0).fit(X, X[:, :3] > 0).save(path)
    return path


def assert_refused(path, message="damaged|truncated|not a comes_nb model|newer model format"):
    with pytest.raises(ValueError, match=message) as caught:
        cn.load_model(path)
    assert "\n" not in str(caught.value) and str(path) in str(caught.value)


def test_any_changed_byte_or_cut_is_noticed(saved, tmp_path):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    for at in [*rng.integers(header, size=40), *rng.integers(header, len(whole), size=20)]:
        for contents in (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], whole[:at]):
            (tmp_path / "m").write_bytes(contents)
            assert_refused(tmp_path / "m")


def rewrite(source, target, change, dropped=None):
    with safe_open(source, "numpy") as file:
        metadata = change(file.metadata())
    save_file({k: v for k, v in load_file(source).items() if k != dropped}, target, metadata)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda m: m | {"format_version": "5"}, "newer model format 5"),
        (lambda m: m | {"format_version": "1"}, "checksum"),
        (lambda m: m | {"format": "other"}, "not a comes_nb model"),
        (lambda m: m | {"classifier": m["classifier"].replace('"1"', '"9"')}, "checksum"),
        (lambda m: {k: v for k, v in m.items() if k != "sha256"}, "checksum"),
    ],
)
def test_edited_metadata_is_refused(saved, tmp_path, change, message):
    rewrite(saved, tmp_path / "m", change)
    assert_refused(tmp_path / "m", message)


@pytest.mark.parametrize(
    "entry, field, value",
    [
        ("classifier", "label_names", ["one"]),
        ("classifier", "label_names", 3),
        ("classifier", "width", 1),
        ("classifier", "encoder", []),
        ("classifier", "metadata", []),
        ("classifier", "parameters", {"magic": 1}),
        ("fitted", "threshold", "high"),
        ("fitted", "report", None),
    ],
)
def test_a_version_1_file_is_checked_without_a_checksum(tmp_path, entry, field, value):
    def change(metadata):
        return metadata | {entry: json.dumps(json.loads(metadata[entry]) | {field: value})}

    rewrite(VERSION_1, tmp_path / "m", change)
    assert_refused(tmp_path / "m", "damaged")


def test_a_version_1_file_without_a_layer_is_refused(tmp_path):
    rewrite(VERSION_1, tmp_path / "m", dict, dropped="network.layers.1.weight")
    assert_refused(tmp_path / "m", "damaged")


def test_predicting_imports_nothing_heavy(tmp_path):
    folder = VERSION_1.parent / "released" / "b0cc8f6"
    staff = cn.load(folder / "staff.csv")
    cn.ComesClassifier(epochs=1).fit(staff, truth=staff.labels).save(tmp_path / "table")
    cn.ComesClassifier(epochs=1).fit(cn.load(folder / "tickets.csv")).save(tmp_path / "text")
    row = pd.read_csv(folder / "staff.csv").iloc[0].to_json()
    program = f"""import sys, comes_nb as cn
for path in "table", {str(folder / "table.safetensors")!r}:
    cn.load_model(path).predict_tags({row}, threshold=0.5)
cn.load_model("text").predict_proba(["my parcel is late"])
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    heavy = {"torch", "numba", "matplotlib", "openpyxl", "h5py", "jinja2", "sklearn.ensemble"}
    assert "numpy" in modules.split() and not heavy & set(modules.split())


@pytest.mark.parametrize("scaling", ["robust", "standard", "z-score"])
def test_every_scaler_is_saved(tmp_path, scaling):
    words = sparse.random(100, 400, 0.02, format="csr", random_state=0)
    fitted = cn.ComesClassifier("bce", epochs=1, scaling=scaling).fit(words, X[:, :3] > 0)
    fitted.save(tmp_path / "m")
    loaded = cn.load_model(tmp_path / "m")
    assert type(loaded._fitted.scaler) is type(fitted._fitted.scaler)
    assert (loaded.decision_function(words) == fitted.decision_function(words)).all()


def test_a_fault_of_the_reader_is_not_blamed_on_the_file(saved, monkeypatch):
    def failing(error):
        def unpack(*_):
            raise error

        return unpack

    monkeypatch.setattr(model_file, "unpack", failing(TypeError("a bug")))
    with pytest.raises(ValueError, match="matches its checksum.*a bug") as caught:
        cn.load_model(saved)
    assert "damaged" not in str(caught.value) and isinstance(caught.value.__cause__, TypeError)
    monkeypatch.setattr(model_file, "unpack", failing(ModuleNotFoundError(name="torch")))
    with pytest.raises(ModuleNotFoundError):
        cn.load_model(saved)


def test_saving_and_pickling_never_train(tmp_path, monkeypatch):
    model = cn.ComesClassifier("bce", epochs=1, random_state=0).fit(X, X[:, :3] > 0)
    with monkeypatch.context() as patched:
        patched.setattr(training, "fit_task", lambda *_, **__: pytest.fail("it trained"))
        model.save(tmp_path / "m")
        pickled = pickle.dumps(model)
        copies = [cn.load_model(tmp_path / "m"), pickle.loads(pickled), copy.deepcopy(model)]
        assert [one.quality_["source"] for one in copies] == ["none"] * 3
    assert X[0].tobytes() not in pickled
    assert model.quality_["source"] == "tags"
    model.save(tmp_path / "m")
    for one in cn.load_model(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert one.quality_["micro_f1"] == model.quality_["micro_f1"]
