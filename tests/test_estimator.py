import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import comes_nb as cn
from comes_nb.labels import case_a, single_positive
from comes_nb.methods.registry import METHODS
from comes_nb.scorers import hamming_scorer

FIXTURES = Path(__file__).parent / "fixtures"
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
TRUTH = X[:, :3] > 0.4
TAGS, PRIORS = case_a(TRUTH, 0.4, seed=1), TRUTH.mean(axis=0)
TABLE = pd.DataFrame(
    {"size": X[:, 0], "age": X[:, 1], "kind": np.where(TRUTH[:, 2], "big", "small")}
)


def model(method="comes-hl", **parameters):
    return cn.ComesClassifier(
        method, **{"priors": PRIORS, "epochs": 3, "random_state": 0, **parameters}
    )


def test_grid_search_over_a_pipeline_prefers_the_model_that_learns():
    pipeline = make_pipeline(StandardScaler(), model(epochs=10))
    for scoring in (None, hamming_scorer):
        search = GridSearchCV(
            pipeline, {"comesclassifier__lr": [1e-7, 0.05]}, cv=2, scoring=scoring
        )
        assert search.fit(X, TAGS).best_params_ == {"comesclassifier__lr": 0.05}


def test_clone_and_pickle():
    fitted = model().fit(X, TAGS)
    for copy in (
        pickle.loads(pickle.dumps(fitted)),
        clone(fitted).fit(X, 2 * TAGS.astype(int) - 1),
    ):
        assert (copy.decision_function(X) == fitted.decision_function(X)).all()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)


def test_frames_are_matched_by_name():
    tags = pd.DataFrame(TAGS, columns=list("abc"))
    fitted = model(priors=dict(zip("cba", PRIORS[::-1], strict=True))).fit(TABLE, tags)
    assert (fitted.priors_ == PRIORS).all() and fitted.label_names_ == list("abc")
    assert (fitted.decision_function(TABLE.iloc[:, ::-1]) == fitted.decision_function(TABLE)).all()
    assert fitted.score(TABLE, tags.iloc[:, ::-1]) == fitted.score(TABLE, tags)
    with pytest.raises(ValueError, match="also a column of the features"):
        model().fit(TABLE.assign(a=1), tags)


def test_ranking_method_decides_without_true_labels():
    predicted = model("comes-rl", epochs=30, lr=0.05).fit(X, TAGS).predict(X)
    assert cn.metrics.hamming_loss(TRUTH, predicted) < 0.7 * TRUTH.mean()


@pytest.mark.parametrize("name", list(METHODS))
def test_every_method_saves_and_loads(name, tmp_path):
    supervision = METHODS[name].supervisions[0]
    labels = single_positive(TRUTH, seed=0) if supervision == "single-positive" else TAGS
    fitted, path = model(name, supervision=supervision).fit(X, labels), tmp_path / "m.safetensors"
    if "unsaveable" in fitted.report_:
        with pytest.raises(ValueError, match="cannot be saved"):
            fitted.save(path)
        assert not list(tmp_path.iterdir())
        return
    fitted.save(path)
    loaded = cn.load_model(path)
    assert (loaded.decision_function(X) == fitted.decision_function(X)).all()
    assert (loaded.predict(X) == fitted.predict(X)).all() and (
        loaded.priors_ == fitted.priors_
    ).all()


def test_a_sparse_model_scores_dense_rows_alike(tmp_path):
    words = sparse.random(300, 400, 0.02, format="csr", random_state=0)
    model().fit(words, TAGS).save(tmp_path / "m")
    loaded = cn.load_model(tmp_path / "m")
    np.testing.assert_allclose(
        loaded.decision_function(words[:3].toarray()),
        loaded.decision_function(words)[:3],
        atol=1e-6,
    )


def test_a_version_1_file_still_opens():
    loaded = cn.load_model(FIXTURES / "model-v1.safetensors")
    expected = json.loads((FIXTURES / "model-v1.json").read_text())
    assert loaded.label_names_ == expected["label_names"]
    rows = pd.DataFrame(expected["rows"])
    np.testing.assert_allclose(loaded.decision_function(rows), expected["scores"], atol=1e-5)
    assert loaded.predict(rows).tolist() == expected["predictions"]


@pytest.mark.parametrize(
    "change, dropped, message",
    [
        ({"format_version": "2"}, None, "newer model format 2"),
        ({"format": "other"}, None, "not a comes_nb model"),
        ({"classifier": "{}"}, None, "damaged"),
        ({}, "network.layers.1.weight", "damaged"),
    ],
)
def test_foreign_files_are_refused(tmp_path, change, dropped, message):
    source = FIXTURES / "model-v1.safetensors"
    with safe_open(source, "pt") as file:
        metadata = file.metadata() | change
    save_file(
        {k: v for k, v in load_file(source).items() if k != dropped}, tmp_path / "m", metadata
    )
    with pytest.raises(ValueError, match=message):
        cn.load_model(tmp_path / "m")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: model().fit(X[:10], TAGS), "10 rows of features but 300"),
        (lambda: model().fit(np.where(X > 2, np.inf, X), TAGS), "finite, but row"),
        (lambda: model().fit(X, TAGS[:, 0]), "matrix of examples x labels"),
        (lambda: model().fit(X, TAGS, truth=TRUTH[:5]), "truth must have"),
        (lambda: model().fit(X, TAGS).predict(X[:, :2]), "2 features"),
        (lambda: model(priors=[0.5, 0.5]).fit(X, TAGS), "one number per label"),
        (lambda: model(priors=[0.5, 0.5, 0]).fit(X, TAGS), "strictly between"),
        (lambda: model("magic").fit(X, TAGS), "unknown method"),
        (lambda: model("smile").fit(X, TAGS), "single-positive"),
        (lambda: model(supervision="partial").fit(X, TAGS), "unknown supervision"),
        (lambda: model(epochs=0).fit(X, TAGS), "epochs must be"),
        (lambda: model(beta=1.0).fit(X, TAGS), "no option 'beta'"),
        (lambda: model(device="cuda:99").fit(X, TAGS), "no such CUDA GPU"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_label_never_ruled_out_is_reported():
    notes = model().fit(X, TAGS | np.uint8([0, 1, 0])).report_["notes"]
    assert any("never ruled out: 1" in note for note in notes)
