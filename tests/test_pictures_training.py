"""Frozen and fine-tuned picture models: caches, checkpoints and files. No weights are downloaded."""

import pickle
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.model_selection import cross_val_score

import comes_nb as cn
from comes_nb.data.digits import digit_pictures
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.trials import Run, Source
from comes_nb.learners.checkpoints import Checkpoint
from comes_nb.learners.settings import FINETUNE_SETTINGS
from comes_nb.methods.registry import METHODS
from comes_nb.pictures.backbones import Backbone, load_backbone
from comes_nb.pictures.files import Pictures
from comes_nb.pictures.finetuning import PictureRows, frozen_features

DIGITS = digit_pictures()
X, Y = DIGITS.X[:60], DIGITS.labels[:60]
MATRIX_ONLY = ("smile", "glocal", "mlml", "d2ml", "pml-ni", "nlr", "plain")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def album(tmp_path):
    (tmp_path / "album").mkdir()
    for number, picture in enumerate(X):
        Image.fromarray(picture).save(tmp_path / "album" / f"{number:02}.png")
    return tmp_path / "album"


def model(method="comes-hl", **changes):
    shared = {"backbone": "tiny", "epochs": 3, "priors": [0.25] * 10, "random_state": 0}
    return cn.ComesClassifier(method, **shared | changes)


def interrupted_after(epochs):
    """Interrupt training once this many checkpoints have been written."""
    store, written = Checkpoint.store, []

    def store_and_stop(*arguments):
        written.append(store(*arguments))
        if len(written) == epochs:
            raise KeyboardInterrupt

    return patch.object(Checkpoint, "store", store_and_stop)


@pytest.mark.parametrize("name", MATRIX_ONLY)
def test_methods_that_need_a_matrix_take_frozen_features_only(name):
    supervision = METHODS[name].supervisions[0]
    assert model(name, supervision=supervision).fit(X, Y).predict(X).shape == Y.shape
    with pytest.raises(ValueError, match="matrix"):
        model(name, supervision=supervision, finetune=True).fit(X, Y)


@pytest.mark.parametrize("name", [name for name in METHODS if name not in MATRIX_ONLY])
def test_every_method_fine_tunes_and_is_saved_with_its_backbone(name, tmp_path):
    supervision = METHODS[name].supervisions[0]
    fitted = model(name, finetune=True, epochs=2, supervision=supervision).fit(X, Y)
    untouched = torch.equal(fitted.backbone_.body[0].weight, Backbone("tiny").body[0].weight)
    assert untouched == (name == "priors")
    fitted.save(tmp_path / "model")
    scores = cn.load_model(tmp_path / "model").decision_function(X)
    assert np.isfinite(scores).all() and (scores == fitted.decision_function(X)).all()


@pytest.mark.parametrize("finetune", [False, True])
def test_auto_estimates_priors_and_uses_checked_rows(finetune):
    truth = np.where(np.arange(60)[:, None] < 20, DIGITS.truth[:60], np.nan)
    for checked in (None, truth):
        fitted = model("auto", priors=None, finetune=finetune).fit(X, Y, checked)
        assert fitted.predict(X).shape == Y.shape and fitted.priors_.mean() < Y.mean()


def test_workers_do_not_change_the_result_but_augmentation_does(album):
    before = torch.get_rng_state()
    alone, threaded, plain = (
        model(finetune=True, batch_size=8, **changes).fit(album, Y).decision_function(album)
        for changes in ({"workers": 0}, {"workers": 3}, {"augment": False})
    )
    assert (alone == threaded).all() and not np.allclose(alone, plain)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("finetune", [False, True])
def test_storage_does_not_change_predictions(album, tmp_path, finetune):
    fitted, exif = model(finetune=finetune).fit(album, Y), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(X[0]).convert("CMYK").save(tmp_path / "a.tif")
    Image.fromarray(X[0]).rotate(90).convert("RGBA").save(tmp_path / "b.png", exif=exif)
    scores = fitted.decision_function([tmp_path / "a.tif", tmp_path / "b.png", album / "00.png"])
    assert np.allclose(scores, fitted.decision_function(X[:1]), atol=1e-4)


@pytest.mark.parametrize("finetune", [False, True])
def test_a_damaged_file_is_named_before_the_network_runs(album, finetune):
    (album / "59.png").write_bytes((album / "59.png").read_bytes()[:80])
    never = patch.object(Backbone, "forward", side_effect=AssertionError)
    with never, pytest.raises(ValueError, match=r"59\.png"):
        model(finetune=finetune).fit(album, Y)


def test_saved_resnets_predict_in_a_new_process_without_their_weights_file(album, tmp_path):
    weights, state = tmp_path / "resnet.safetensors", Backbone("resnet18").body.state_dict()
    state["conv1.weight"] *= 2
    save_file(state | {"fc.bias": torch.zeros(1000)}, weights)
    expected, few = [], Pictures(album)[:8]
    for name, finetune in (("frozen", False), ("tuned", True)):
        fitted = model(
            backbone="resnet18", image_size=32, weights=weights, finetune=finetune, epochs=1
        )
        fitted.fit(few, Y[:8]).save(tmp_path / name)
        expected.append(fitted.decision_function(few))
    weights.unlink()
    program = """if True:
        import os, sys, numpy as np, comes_nb as cn
        cn.ComesClassifier("bce", epochs=1).fit(np.eye(4), np.eye(4)).save("table")
        cn.load_model("table").predict(np.eye(4))
        assert "torchvision" not in sys.modules
        os.environ["COMES_NB_CACHE"] = "empty"
        files = [f"album/0{i}.png" for i in range(8)]
        np.save("scores", [cn.load_model(m).decision_function(files) for m in ("frozen", "tuned")])
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert np.allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-3)


def test_weights_that_cannot_be_had_or_do_not_fit(tmp_path):
    torch.save({"conv1.weight": torch.zeros(3)}, tmp_path / "other.pth")
    with pytest.raises(ValueError, match="does not hold the weights of a tiny"):
        load_backbone("tiny", weights=tmp_path / "other.pth")
    with (
        patch("huggingface_hub.hf_hub_download", side_effect=OSError) as download,
        pytest.raises(FileNotFoundError, match=r"COMES_NB_OFFLINE is set.*--weights"),
    ):
        load_backbone("resnet18")
    assert download.call_args.kwargs["local_files_only"]


def test_the_cache_follows_contents_weights_and_size(album):
    backbone, pictures = Backbone("tiny"), Pictures(album)
    first = frozen_features(pictures, backbone)
    Image.fromarray(255 - X[5]).save(album / "05.png")
    with patch.object(Backbone, "forward", autospec=True, side_effect=Backbone.forward) as forward:
        second = frozen_features(pictures, backbone)
    assert [len(call.args[1]) for call in forward.call_args_list] == [1]
    assert np.flatnonzero((first != second).any(axis=1)).tolist() == [5]
    assert not np.allclose(frozen_features(pictures, Backbone("tiny", 24)), second)
    torch.nn.init.ones_(backbone.body[0].bias)
    assert not np.allclose(frozen_features(pictures, backbone), second)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(album, cache):
    first = frozen_features(Pictures(album), Backbone("tiny"))
    (file := next(cache.rglob("*.sqlite"))).unlink()
    file.mkdir()
    with pytest.warns(UserWarning, match="not cached"):
        assert (frozen_features(Pictures(album), Backbone("tiny")) == first).all()


@pytest.mark.parametrize("method", ["comes-hl", "mlcl", "auto"])
def test_a_resumed_fit_equals_an_unbroken_one(tmp_path, method):
    unbroken = model(method, finetune=True, epochs=5, lr=0.05).fit(X, Y)
    fitted = model(method, finetune=True, epochs=5, lr=0.05, checkpoint=tmp_path / "state")
    with interrupted_after(3), pytest.raises(KeyboardInterrupt):
        fitted.fit(X, Y)
    with patch.object(Checkpoint, "store", autospec=True, side_effect=Checkpoint.store) as store:
        fitted.fit(X, Y)
    assert len(store.call_args_list) <= 2 and fitted.history_ == unbroken.history_
    assert (fitted.decision_function(X) == unbroken.decision_function(X)).all()
    assert not list((tmp_path / "state").iterdir())


@pytest.mark.parametrize(
    ("first", "second", "pictures"),
    [
        ({"method": "gdf"}, {"method": "ctl"}, X),
        ({"method": "comes-rl"}, {"method": "comes-rl", "beta": 50.0}, X),
        ({}, {"augment": False}, X),
        ({}, {}, X[::-1]),
    ],
)
def test_no_run_resumes_from_another(tmp_path, first, second, pictures):
    shared = {"finetune": True, "checkpoint": tmp_path}
    with interrupted_after(2), pytest.raises(KeyboardInterrupt):
        model(**first, **shared).fit(X, Y)
    fitted = model(**second, **shared).fit(pictures, Y)
    assert fitted.history_ == model(**second, finetune=True).fit(pictures, Y).history_
    assert len(list(tmp_path.glob("*.pt"))) == 1


def test_an_interrupted_grid_resumes(tmp_path, cache):
    rows = PictureRows(Pictures(X), Backbone("tiny"))
    source = Source("few", lambda: cn.Dataset(rows, Y), digest=lambda: "0")
    runs = [Run(source, "bce", folds=3, settings=FINETUNE_SETTINGS | {"epochs": 4})]
    times = ["seconds", "cpu_seconds"]
    unbroken = run_grid(runs, tmp_path / "unbroken").drop(columns=times)
    with interrupted_after(3), pytest.raises(KeyboardInterrupt):
        run_grid(runs, tmp_path / "runs")
    with patch.object(Checkpoint, "store", autospec=True, side_effect=Checkpoint.store) as store:
        assert run_grid(runs, tmp_path / "runs").drop(columns=times).equals(unbroken)
    assert store.call_count == 1 and not list(cache.rglob("*.pt"))


def test_scikit_learn_and_pickle(album):
    assert np.isfinite(
        cross_val_score(model(), Pictures(album), Y, cv=2, error_score="raise")
    ).all()
    fitted = model(finetune=True).fit(X, Y)
    assert (
        pickle.loads(pickle.dumps(fitted)).decision_function(X) == fitted.decision_function(X)
    ).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "vgg"}, "choose from resnet50"),
        ({"image_size": 2}, "image_size must be"),
        ({"workers": -1}, "workers must be"),
        ({"backbone": None, "finetune": True}, "are for images"),
        ({"checkpoint": "state", "random_state": None}, "integer random_state"),
    ],
)
def test_bad_parameters(changes, message):
    with pytest.raises(ValueError, match=message):
        model(**changes).fit(X, Y)


def test_tables_and_pictures_are_not_confused():
    table = X.reshape(60, -1)
    with pytest.raises(ValueError, match="trained on a table"):
        model(backbone=None).fit(table, Y).predict(Pictures(X))
    with pytest.raises(ValueError, match="pictures must be"):
        model().fit(X, Y).predict(table)
