"""A learner and a kind of n-gram are added as docs/contributing.md says."""

from dataclasses import dataclass

import numpy as np
import pytest

import comes_nb as cn
from comes_nb.features import text
from comes_nb.learners import choice
from comes_nb.learners.base import Learned, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")


@dataclass(eq=False)
class Parity(Regressor):
    """The mean tags of the rows with an even, and with an odd, number of positive features."""

    means: np.ndarray

    def __call__(self, X):
        return self.means[(X > 0).sum(axis=1) % 2]


def fit_parity(problem):
    X, tags = problem.matrix, problem.tags.dense()

    def fit(rows):
        odd = (X[rows] > 0).sum(axis=1) % 2
        return Parity(np.float32([tags[rows][odd == value].mean(axis=0) for value in (0, 1)]))

    by_fold = [fit(train)(X[held]) for train, held in problem.splits()]
    return Learned(fit(np.arange(len(X))), problem.gather(by_fold))


@pytest.mark.parametrize("learner", [None, "parity"])
def test_a_new_learner_is_blended_named_and_saved(monkeypatch, tmp_path, learner):
    monkeypatch.setitem(choice.LEARNERS, "parity", fit_parity)
    monkeypatch.delitem(choice.LEARNERS, "mlp")  # only to save time
    X = (np.random.default_rng(0).random((400, 14)) < 0.4).astype(float)
    tags = np.eye(2)[X.sum(axis=1).astype(int) % 2]  # which no built-in learner can find
    model = cn.ComesClassifier(learner=learner, random_state=0).fit(X[:300], tags[:300])
    assert model.report_["learners"]["parity"] > 0.9
    model.save(tmp_path / "model")
    assert (cn.load_model(tmp_path / "model").predict(X[300:]) == tags[300:]).all()


def test_a_new_kind_of_ngram_is_learned_from_and_saved(monkeypatch, tmp_path):
    def first_and_last(own):
        words = own.split() or [""]
        return [f"{words[0]} ... {words[-1]}"]

    monkeypatch.setitem(text._KINDS, "ends", {"analyzer": first_and_last})
    rng = np.random.default_rng(0)
    ends = rng.integers(2, size=(300, 2))
    middles = [" ".join(f"w{k}" for k in rng.integers(300, size=6)) for _ in ends]
    texts = [f"a{a} {middle} z{z}" for (a, z), middle in zip(ends, middles, strict=True)]
    tags = np.eye(2)[ends[:, 0] ^ ends[:, 1]]  # which words alone cannot tell a linear model
    model = cn.ComesClassifier(random_state=0).fit(texts[:200], tags[:200])
    model.save(tmp_path / "model")
    assert (cn.load_model(tmp_path / "model").predict(texts[200:]) == tags[200:]).all()
    assert "text: ends: a0 ... z1" in model.encoder_.feature_names
