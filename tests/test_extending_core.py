"""A noise model is added as the contributing page says, and trained with."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import comes_nb as cn
from comes_nb.metrics import micro_f1

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
N = 900


class Forgetful(cn.Noise):
    def chances(self, labels):
        return np.array(0.0), np.array(0.4)


class NightShift(cn.Noise):
    """Rows that were tagged at night get many false tags."""

    def __init__(self, at_night):
        self.at_night = at_night

    def chances(self, labels):
        return np.where(self.at_night[:, None], 0.7, 0.02), np.array(1.0)


class Confused(cn.Noise):
    """The second label is falsely tagged when the first is true."""

    def chances(self, labels):
        if_false = np.full(labels.shape, 0.02)
        if_false[:, 1] += 0.8 * labels[:, 0]
        return if_false, np.array(1.0)


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N + 2000, 3))
    truth = rng.random((len(X), 2)) < expit(8 * X[:, :2] - 5)
    return X[:N], truth[:N], X[N:], truth[N:]


def fit(X, tags, method="auto", **parameters):
    settings = {"learner": "kernel"} if method == "auto" else {"epochs": 2}
    return cn.ComesClassifier(method, random_state=0, **settings, **parameters).fit(X, tags)


def test_constant_rates_are_taken_as_stated(world):
    X, truth, new, new_truth = world
    model = fit(X, Forgetful().sample(truth, 1), noise=Forgetful(), decision="hamming")
    assert np.allclose(model._fitted.noise.miss_rate, 0.6)
    assert np.allclose(model.priors_, truth.mean(axis=0), atol=0.05)
    assert micro_f1(new_truth, model.predict(new)) > 0.8


@pytest.mark.parametrize("kind", ["by row", "by the other labels"])
def test_rates_that_vary_are_undone(world, kind):
    X, truth, new, new_truth = world
    noise = NightShift(X[:, 2] > 0) if kind == "by row" else Confused()
    tags = noise.sample(truth, 1)
    told, untold = (
        micro_f1(new_truth, fit(X, tags, noise=own).predict(new)) for own in (noise, None)
    )
    assert told > 0.8 and told > untold + 0.05


def test_a_papers_method_gets_its_priors_from_the_noise(world):
    X, truth, *_ = world
    noise = NightShift(X[:, 2] > 0)
    model = fit(X, noise.sample(truth, 1), "comes-hl", noise=noise)
    assert np.allclose(model.priors_, truth.mean(axis=0), atol=0.05)


def test_the_model_is_stored_and_its_file_needs_no_code(world, tmp_path):
    X, truth, new, _ = world
    model = fit(X, Confused().sample(truth, 1), noise=Confused())
    model.save(tmp_path / "model")
    for again in (cn.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (again.predict_proba(new) == model.predict_proba(new)).all()


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"noise": Forgetful}, "instance of a subclass"),
        ({"noise": NightShift(np.ones(7, bool))}, "broadcast"),
        ({"noise": Forgetful(), "false_tag_rate": 0.1}, "only one of"),
    ],
)
def test_a_wrong_noise_is_refused(world, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(*world[:2], **parameters)
