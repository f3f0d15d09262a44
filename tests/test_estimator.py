import json
import pickle
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import comes_nb as cn
from comes_nb.classifier import training
from comes_nb.labels import case_a, single_positive
from comes_nb.methods.registry import METHODS
from comes_nb.notes import ComesWarning
from comes_nb.scorers import hamming_scorer

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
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
        (lambda: model().fit(X, TAGS, sample_weight=[1]), "sample_weight must hold one value"),
        (lambda: model().fit(X, TAGS * np.nan), "every label is unknown"),
        (lambda: model().fit(X, TAGS, groups=[1]), "groups must hold one value"),
        (lambda: model().fit(X, TAGS).predict(X, threshold=30), "threshold must be"),
        (lambda: model().fit(X, TAGS).predict(X, top_k=0), "top_k must be"),
        (lambda: model(device="cuda:99").fit(X, TAGS), "no such CUDA GPU"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_label_never_ruled_out_is_reported_and_raised():
    warning = "labels never ruled out, so nothing can be learned about them: 1."
    with pytest.warns(ComesWarning, match=warning):
        notes = model().fit(X, TAGS | np.uint8([0, 1, 0])).report_["notes"]
    assert any(warning in note for note in notes)


def test_threshold_and_top_k():
    fitted = model().fit(X, pd.DataFrame(TAGS, columns=list("abc")))
    chances = fitted.predict_proba(X)
    assert (fitted.predict(X, threshold=0.3) == (chances >= 0.3)).all()
    per_label = fitted.predict(X, threshold={"c": 0.0, "b": 1.0, "a": 0.3})
    assert (per_label == (chances >= [0.3, 1, 0])).all()
    best = [["abc"[j] for j in np.argsort(-row)[:2]] for row in chances]
    assert fitted.predict_tags(X, top_k=2) == best
    both = fitted.predict(X, threshold=0.5, top_k=1)
    assert (both == (chances >= 0.5) & (chances == chances.max(axis=1, keepdims=True))).all()


def test_predictions_in_blocks_are_those_of_the_whole(monkeypatch):
    fitted = model().fit(X, TAGS)
    whole = fitted.predict(X), fitted.predict_tags(X, top_k=2)
    monkeypatch.setattr("comes_nb.estimator._BLOCK_SCORES", 3 * 70)
    assert [len(scores) for scores in fitted._score_blocks(X)] == [70, 70, 70, 70, 20]
    assert (fitted.predict(X) == whole[0]).all() and fitted.predict_tags(X, top_k=2) == whole[1]


def test_every_argument_reaches_the_method():
    y, weights, groups = TAGS.astype(float), 1 + np.arange(300) % 3, np.arange(300) // 10
    y[::7, 1] = np.nan
    classifier = model("auto", priors=None, learner="kernel", decision="hamming", cv=3)
    with patch.object(training, "fit_task", wraps=training.fit_task) as spy:
        classifier.fit(X, y, None, weights, groups)
    (call,) = spy.call_args_list
    _, task, cv = call.args
    first_column = X[:, 0].astype(np.float32)
    rows = pd.Index(first_column).get_indexer(task.X[:, 0].astype(np.float32))  # it reorders them
    np.testing.assert_array_equal(np.where(task.tags.known(), task.tags.dense(), np.nan), y[rows])
    np.testing.assert_allclose(task.tags.weights / task.tags.weights.mean(), weights[rows] / 2)
    assert (pd.factorize(task.tags.groups)[0] == pd.factorize(groups[rows])[0]).all()
    assert (task.learner, task.decision, cv) == ("kernel", "hamming", 3)
    assert classifier.score(X, y) > 0.8


def test_a_named_method_is_fitted_again_only_when_its_quality_is_needed(tmp_path):
    with patch.object(training, "fit_task", wraps=training.fit_task) as spy:
        fitted = model().fit(X, TAGS, groups=np.arange(300) // 10)
        fitted.set_params(epochs=1).predict(X), fitted._repr_html_()
        fitted.save(tmp_path / "m")
        assert X[0].tobytes() not in pickle.dumps(fitted)
        assert spy.call_count == 1
        assert (
            fitted.quality_["hamming_loss"]["value"] == fitted.quality_["hamming_loss"]["value"] > 0
        )
    again = spy.call_args_list[1].args[1]
    assert spy.call_count == 2 and again.settings.epochs == 3 and len(again.tags.groups) == 240


@pytest.mark.parametrize(
    "method, parameters, of_file, expected",
    [
        ("auto", {}, None, "noisy"),
        ("auto", {}, "complementary", "complementary"),
        ("auto", {"false_tag_rate": 0.4}, None, "candidate"),
        ("auto", {"supervision": "noisy"}, "candidate", "noisy"),
        ("bce", {}, None, "candidate"),
    ],
)
def test_the_supervision_is_what_is_stated_or_implied(
    method, parameters, of_file, expected, tmp_path
):
    learner = "kernel" if method == "auto" else None
    classifier = model(method, priors=None, learner=learner, **parameters)
    classifier.fit(cn.Dataset(X, TAGS, supervision=of_file)).save(tmp_path / "m")
    assert classifier.supervision_ == cn.load_model(tmp_path / "m").supervision_ == expected


def test_sources_in_any_form_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(TRUTH, columns=list("abc"))
    lists = [list(frame.columns[row]) if i % 2 else None for i, row in enumerate(TRUTH)]
    cells = [";".join(frame.columns[row == 1]).upper() for row in TAGS]
    sources = cn.Sources({"frame": frame[list("cb")], "lists": lists, "careless": cells})
    fitted = cn.ComesClassifier(learner="kernel", random_state=0).fit(X, sources)
    order = [fitted.label_names_.index(name) for name in "abc"]
    assert ((fitted.consensus_[:, order] > 0.5) == TRUTH).mean() > 0.95
    assert fitted.sources_.precision.idxmin() == "careless" and fitted.sources_.rows["lists"] == 150
    fitted.save(tmp_path / "m")
    assert cn.load_model(tmp_path / "m").sources_.equals(fitted.sources_)
    assert not hasattr(fitted.fit(X, TAGS), "sources_")
    with pytest.raises(ValueError, match="source 'two' has 2 labels"):
        fitted.fit(X, cn.Sources({"three": TAGS, "two": TAGS[:, :2]}))


@pytest.mark.parametrize("q", [1, 2])
@pytest.mark.parametrize("response", ["decision_function", "predict_proba"])
def test_scorers_do_not_take_few_labels_for_binary_classes(q, response):
    fitted = model("auto", priors=None, learner="kernel").fit(X, TRUTH[:, :q])
    assert make_scorer(roc_auc_score, response_method=response)(fitted, X, TRUTH[:, :q]) > 0.95
    assert get_scorer("average_precision")(fitted, X, TRUTH[:, :q]) > 0.95


def test_cross_validation_on_lists_and_gaps():
    classifier, folds = model("auto", priors=None, learner="kernel"), KFold(2)
    lists = [[name for name, tag in zip("abc", row, strict=True) if tag] for row in TRUTH]
    gaps = np.where(np.arange(900).reshape(300, 3) % 7, TRUTH, np.nan)
    for y in lists, gaps:
        assert cross_val_score(classifier, X, y, cv=folds, error_score="raise").min() > 0.9
        assert (cross_val_predict(classifier, X, y, cv=folds) == TRUTH).mean() > 0.9
    for y in gaps, [";".join(row) for row in lists]:
        with pytest.raises(ValueError, match="cross_val_predict"):
            cross_val_predict(classifier, X, y, cv=folds, method="predict_proba")


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_array, sparse.dok_array])
def test_sparse_arrays(form):
    expected = model().fit(sparse.csr_matrix(X), TAGS, truth=TRUTH).decision_function(X)
    fitted = model().fit(form(X), form(TAGS), truth=form(TRUTH))
    np.testing.assert_allclose(fitted.decision_function(form(X)), expected, atol=1e-5)
    assert fitted.score(form(X), form(TAGS)) == pytest.approx(fitted.score(X, TAGS), abs=1e-3)


@pytest.mark.parametrize("name", ["auto", "glocal", "plain", "pml-ni"])
def test_pandas_output_in_a_pipeline(name):
    classifier = model(name, supervision=METHODS[name].supervisions[0])
    expected = make_pipeline(StandardScaler(), classifier).fit(X, TAGS).predict_proba(X)
    with config_context(transform_output="pandas"):
        pipeline = make_pipeline(StandardScaler(), classifier).set_output(transform="pandas")
        np.testing.assert_allclose(pipeline.fit(X, TAGS).predict_proba(X), expected, atol=1e-3)
        assert classifier.quality_["hamming_loss"]["value"] > 0


def test_scorers_match_labels_and_priors_by_name():
    tags = pd.DataFrame(TAGS, columns=list("abc"))
    fitted, priors = model().fit(X, tags), dict(zip("cba", PRIORS[::-1], strict=True))
    expected = hamming_scorer(fitted, X, TAGS)
    assert hamming_scorer(fitted, X, tags[list("bca")], priors=priors) == expected
    assert hamming_scorer(fitted, X, [list(tags.columns[row == 1]) for row in TAGS]) == expected
    with pytest.raises(ValueError, match="differ in the name 'c'"):
        partial(hamming_scorer, priors=PRIORS)(fitted, X, tags[["a", "b"]])


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), model().set_fit_request(truth=True))
        search = GridSearchCV(pipeline, {"comesclassifier__lr": [0.05]}, cv=2, error_score="raise")
        search.fit(X, TAGS, truth=TRUTH)
    assert search.best_score_ > 0.7
    assert any("checked labels" in note for note in search.best_estimator_[-1].report_["notes"])


OTHER_CLASSES = "it passes classes other than 0 and 1, where we take a label matrix"
REASONS = {
    OTHER_CLASSES: """estimators_dtypes sample_weights_pandas_series sample_weights_not_an_array
        sample_weights_shape sample_weights_not_overwritten classifier_data_not_an_array
        fit2d_1feature""",
    "it passes a vector of classes, or expects one class for each row": """classifiers_one_label
        classifiers_one_label_sample_weights classifiers_classes classifiers_train
        classifiers_regression_target decision_proba_consistency estimator_sparse_array
        estimator_sparse_matrix classifier_not_supporting_multiclass""",
    "it expects predictions in the type of y, and they are bytes": """classifier_multioutput
        classifiers_multilabel_output_format_predict""",
    "scaling and folds go by rows, and not by their weights": """
        sample_weight_equivalence_on_dense_data sample_weight_equivalence_on_sparse_data""",
    "single precision rounds a row differently in another batch, by about 1e-7": """
        methods_subset_invariance methods_sample_order_invariance""",
    "NaN in y is allowed: nobody was asked": "supervised_y_no_nan",
    "the input is refused, in other words than it expects": "dtype_object fit2d_1sample",
}
EXPECTED_FAILURES = {f"check_{n}": why for why, names in REASONS.items() for n in names.split()}


class AnyTarget(cn.ComesClassifier):
    """Takes the checks' vectors of classes, so that what they are about is tried all the same."""

    def fit(self, X, y, sample_weight=None):
        y = np.asarray(y).reshape(len(np.asarray(y)), -1)
        return super().fit(X, y == y.max(), sample_weight=sample_weight)


@parametrize_with_checks(
    [cn.ComesClassifier(learner="kernel", random_state=0)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name", [n for n, why in EXPECTED_FAILURES.items() if why == OTHER_CLASSES]
)
def test_the_checks_that_only_their_targets_fail(name):
    getattr(estimator_checks, name)("ComesClassifier", AnyTarget(learner="kernel", random_state=0))
