import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import comes_nb as cn
from comes_nb.fitting.task import Task
from comes_nb.labels import case_a, single_positive, uniform_complementary
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    chance = expit(4 * X[:, :5] - np.linspace(2, 5, 5))
    return X, (rng.random(chance.shape) < chance).astype(np.uint8), chance


def fit(X, labels, truth=None, **parameters):
    return cn.ComesClassifier(**{"random_state": 0, "hidden": 32} | parameters).fit(
        X, labels, truth
    )


@pytest.mark.parametrize("rates", [0.0, 0.5, (0.0, 0.2, 0.4, 0.6, 0.8)])
def test_recovers_priors_and_probabilities_without_priors(world, rates):
    X, truth, chance = world
    tags = case_a(truth, rates, seed=1)
    seeds = (0, 1, 2) if np.ndim(rates) else (0,)  # with unequal rates, the seed moves it by 0.005
    models = [fit(X, tags, supervision="candidate", random_state=seed) for seed in seeds]
    assert all(np.abs(model.priors_ - truth.mean(axis=0)).mean() < 0.04 for model in models)
    assert np.mean([np.abs(model.predict_proba(X) - chance).mean() for model in models]) < 0.06


@pytest.mark.parametrize(
    "supervision, draw",
    [("complementary", uniform_complementary), ("single-positive", single_positive)],
)
def test_one_label_per_row_beats_predicting_nothing(world, supervision, draw):
    X, truth, _ = world
    model = fit(X, draw(truth, seed=1), supervision=supervision, decision="hamming")
    assert cn.metrics.hamming_loss(truth, model.predict(X)) < 0.8 * truth.mean()


def test_checked_rows_reveal_and_repair_a_violation(world):
    X, truth, _ = world
    confused = truth | np.roll(truth, 1, axis=1)
    checked = np.where(np.arange(len(X))[:, None] < 200, truth, np.nan)
    blind, informed = (
        fit(X, confused, t, supervision="candidate", options={"members": 2})
        for t in (None, checked)
    )
    errors = [cn.metrics.hamming_loss(truth, model.predict(X)) for model in (blind, informed)]
    assert errors[1] < 0.6 * errors[0]
    assert informed.report_["lemma_1"]["p_value"] < 0.01
    honest = fit(X, case_a(truth, 0.3, seed=1), checked, options={"members": 1})
    assert honest.report_["lemma_1"]["p_value"] > 0.01


@pytest.mark.parametrize("supervision", ["candidate", "single-positive"])
@pytest.mark.parametrize("n, d, q, checked", [(5, 1, 1, 0), (12, 3, 4, 2), (140, 300, 3, 60)])
def test_awkward_shapes_and_constant_labels(supervision, n, d, q, checked):
    rng = np.random.default_rng(0)
    X = sparse.random(n, d, 0.05, random_state=0) if d > 100 else rng.normal(size=(n, d))
    labels = rng.integers(2, size=(n, q))
    labels[:, 1:2], labels[:, 2:3] = 0, 1
    truth = np.where(np.arange(n)[:, None] < checked, rng.integers(2, size=(n, q)), np.nan)
    truth[::2, 0] = np.nan
    model = fit(X, labels, truth, supervision=supervision, epochs=2)
    assert np.isfinite(model.decision_function(X)).all()
    assert ((model.priors_ > 0) & (model.priors_ < 1)).all()


@pytest.mark.parametrize("name", PRIOR_ESTIMATORS)
def test_prior_estimators_beat_the_candidates_frequency(world, name):
    X, truth = world[0].astype(np.float32), world[1][:, :2]
    candidates = case_a(truth, 0.5, seed=1)
    errors = np.abs(
        [PRIOR_ESTIMATORS[name](Task(X, candidates)), candidates.mean(0)] - truth.mean(0)
    )
    share = 0.8 if name == "regrouping" else 0.5  # regrouping raises a prior on purpose
    assert errors[0].mean() < share * errors[1].mean()


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"false_tag_rate": 1.5}, "false_tag_rate"),
        ({"false_tag_rate": 0.99}, "above every label"),
        ({"mean_labels": 40}, "allow mean_labels"),
        ({"mean_labels": 1, "false_tag_rate": 0.1}, "only one"),
        ({"priors": "guess"}, "unknown prior estimator"),
    ],
)
def test_impossible_knowledge_is_refused(world, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(world[0], world[1], **parameters)
