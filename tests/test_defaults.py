"""What a user gets with no options: tags wrong both ways, copies, checked rows and promises."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import comes_nb as cn
from comes_nb import copies
from comes_nb.copies import row_groups
from comes_nb.fitting.folds import deal
from comes_nb.fitting.task import Task
from comes_nb.metrics import micro_f1
from comes_nb.noise.independent import TwoSided
from comes_nb.priors import estimation
from comes_nb.tags import Tags

CASES = Path(__file__).parent / "fixtures" / "defaults"
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")


def read(name):
    table = pd.read_csv(CASES / f"{name}.csv", keep_default_na=False)
    return table.text.tolist(), table.tags.str.get_dummies(";")


def fit(X, y, truth=None, **parameters):
    parameters = {"learner": "kernel", "random_state": 0} | parameters
    return cn.ComesClassifier(**parameters).fit(X, y, truth)


def noisy(truth, added, dropped, seed=0):
    return TwoSided(np.array(added), np.array(dropped)).sample(truth, seed)


def first_checked(truth, count):
    return np.where(np.arange(len(truth))[:, None] < count, truth, np.nan)


@pytest.fixture(scope="module")
def world():
    """Training rows and their true labels, then new rows and theirs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4800, 6))
    truth = (rng.random(X.shape) < expit(6 * X - 5)).astype(np.uint8)
    return X[:800], truth[:800], X[800:], truth[800:]


def test_forgotten_tags_need_no_option():
    (texts, tags), (new, truth) = read("forgotten"), read("forgotten_new")
    said = fit(texts, tags, supervision="noisy", decision="f1")
    assert ((predicted := fit(texts, tags).predict(new)) == said.predict(new)).all()
    assert micro_f1(truth.to_numpy(), predicted) > 0.6  # as candidates, at one half, it is 0.25


def test_near_copies_do_not_flatter_the_figures():
    (texts, tags), (new, truth) = read("near_copies"), read("near_copies_new")
    model = fit(texts, tags)
    assert len(set(model._fitted.groups)) == 150
    measured = micro_f1(truth.to_numpy(), model.predict(new))
    assert model.quality_["micro_f1"]["value"] < measured + 0.2


@pytest.mark.parametrize("dense", [False, True])
def test_near_copies_are_found_in_any_order_and_unrelated_rows_are_left(dense):
    rng = np.random.default_rng(0)
    if dense:
        rows = rng.normal(size=(1000, 30))
        X = np.vstack([rows, rows + 0.02 * rng.normal(size=rows.shape)])
    else:
        rows, extra = (sparse.random(1000, 5000, d, "csr", random_state=rng) for d in (0.01, 0.001))
        X = sparse.vstack([rows, rows + extra], "csr")
    order = rng.permutation(2000)
    groups = row_groups(X[order])[np.argsort(order)]
    assert (groups[:1000] == groups[1000:]).mean() > 0.99 and len(set(groups[:1000])) == 1000


def test_neighbours_in_a_narrow_table_are_not_copies():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=1000), np.eye(30)[rng.integers(30, size=1000)]]
    assert len(set(row_groups(X))) > 980


@pytest.mark.parametrize("name", ["bbe", "km1"])
def test_estimators_of_the_priors_hold_groups_and_copies_out_together(name, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(60, 5)).astype(np.float32), (3, 1))
    task, held = Task(X, Tags.from_arrays(X[:, :1] > 0, groups=np.arange(180) // 2)), []

    def spy(task, own):
        held.append({row.tobytes() for row in task.X[own]})
        assert not set(task.tags.groups[own]) & set(np.delete(task.tags.groups, own))
        return task.X[own, :1]

    monkeypatch.setattr(estimation, "_held_out_logits", spy)
    estimation.PRIOR_ESTIMATORS[name](task)
    assert len(held) == 3 and sum(map(len, held)) == 60


@pytest.mark.parametrize("cv", [3, KFold(3), GroupKFold(3), list(KFold(3).split(range(90)))])
def test_cv_gives_the_folds_and_never_splits_a_group(cv):
    groups = np.arange(90) // 4
    fold = deal(groups, cv=cv)
    assert set(fold) == {0, 1, 2} and pd.Series(fold).groupby(groups).nunique().max() == 1


def test_a_cv_that_is_no_partition_is_refused(world):
    with pytest.raises(ValueError, match="at most once"):
        fit(*world[:2], cv=ShuffleSplit(5, test_size=0.3, random_state=0))


def test_copies_are_sought_once_in_a_fit(world, monkeypatch):
    calls = []
    search = copies._similar_pairs
    monkeypatch.setattr(copies, "_similar_pairs", lambda X: calls.append(1) or search(X))
    fit(*world[:2], first_checked(world[1], 20))
    assert len(calls) == 1


@pytest.mark.parametrize("supervision", [None, "candidate"])
def test_checked_rows_that_show_missing_tags_help(world, supervision):
    X, truth, new, new_truth = world
    tags = noisy(truth, 0.0, 0.5)
    blind, informed = (
        micro_f1(new_truth, fit(X, tags, checked, supervision=supervision).predict(new))
        for checked in (None, first_checked(truth, 100))
    )
    assert informed > blind - 0.005


def test_answers_to_suspects_mend_their_cells_and_teach_no_rate(world):
    X, truth, new, new_truth = world
    tags = noisy(truth, 0.02, 0.35)
    before = fit(X, tags)
    suspicion = np.abs(tags - before.soft_labels_)
    asked = suspicion >= np.sort(suspicion, axis=None)[-80]
    after = fit(X, tags, np.where(asked, truth, np.nan))
    assert (after.soft_labels_[asked] == truth[asked]).all()
    assert after._fitted.network.correction is None
    assert (
        micro_f1(new_truth, after.predict(new)) > micro_f1(new_truth, before.predict(new)) - 0.005
    )


@pytest.mark.parametrize("method", ["auto", "bce"])
def test_a_precision_is_met_although_the_tagger_has_a_habit(world, method):
    X, truth, new, new_truth = world
    tags = truth | np.roll(truth, 1, axis=1) & (X[:, :1] > 0)
    parameters = {"method": method, "decision": "precision=0.8"}
    parameters |= (
        {} if method == "auto" else {"learner": None, "epochs": 40, "lr": 0.3, "hidden": 16}
    )
    with pytest.raises(ValueError, match="Check 100 to 300 random rows"):
        fit(X, tags, **parameters)
    predicted = fit(X, tags, first_checked(truth, 300), **parameters).predict(new) == 1
    assert new_truth[predicted].mean() >= 0.8 and predicted.sum() > 0.1 * new_truth.sum()


def test_a_precision_from_too_few_rows_is_refused_with_what_it_would_take(world):
    X, truth, *_ = world
    with pytest.raises(ValueError, match=r"from 15 rows; about \d+ checked rows"):
        fit(X, truth, first_checked(truth, 15), decision="precision=0.9")


def test_a_stated_false_tag_rate_lets_the_tags_vouch(world):
    X, truth, new, new_truth = world
    model = fit(X, noisy(truth, 0.2, 0.0), false_tag_rate=0.2, decision="precision=0.8")
    predicted = model.predict(new) == 1
    assert new_truth[predicted].mean() >= 0.8 and predicted.sum() > 0.5 * new_truth.sum()


@pytest.mark.parametrize("early", [slice(400), slice(400, None)])
def test_a_late_tag_is_pointed_out_and_changes_nothing(world, early):
    X, truth, new, _ = world
    late, order = truth.copy(), np.random.default_rng(0).permutation(len(X))
    late[early, 0] = 0
    in_order, shuffled = fit(X, late), fit(X[order], late[order])
    assert (in_order.predict_proba(new) == shuffled.predict_proba(new)).all()
    assert any("--since" in note for note in in_order.report_["notes"])
    assert not any("--since" in note for note in shuffled.report_["notes"])


def test_careless_sources_rank_last_and_do_not_sway_the_consensus(world):
    X, truth, *_ = world
    rates = {"a": (0.03, 0.2), "b": (0.03, 0.2), "c": (0.03, 0.2), "x": (0.3, 0.6), "y": (0.3, 0.6)}
    said = {name: noisy(truth, *own, seed) for seed, (name, own) in enumerate(rates.items())}
    model = fit(X, cn.Sources(said))
    assert set(model.sources_.index[-2:]) == {"x", "y"}
    assert np.allclose(model.sources_.recall[["a", "b", "c"]], 0.8, atol=0.06)
    majority = sum(said.values()) >= 3
    assert micro_f1(truth, model.consensus_ > 0.5) > micro_f1(truth, majority) + 0.04


@pytest.mark.parametrize("stated", [{"false_tag_rate": 0.1}, {"mean_labels": 2}, {"priors": "bbe"}])
def test_what_several_sources_cannot_use_is_refused(world, stated):
    X, truth, *_ = world
    said = {name: noisy(truth, 0.1, 0, seed) for seed, name in enumerate("abc")}
    with pytest.raises(ValueError, match="several sources gets rates of its own"):
        cn.ComesClassifier(**stated).fit(X, cn.Sources(said))


def test_sources_may_cover_different_rows_and_labels(world):
    X, truth, *_ = world
    said = {name: noisy(truth, 0.05, 0.1, seed).astype(float) for seed, name in enumerate("abc")}
    said["a"][:400], said["b"][:, :3], said["c"][300:, 3:] = np.nan, np.nan, np.nan
    said["c"][0] = said["b"][0] = np.nan  # nobody saw the first row
    model = fit(X, cn.Sources(said))
    assert model.sources_.rows.to_dict() == {"a": 400, "b": 799, "c": 799}
    assert np.isfinite(model.consensus_).all() and micro_f1(truth, model.consensus_ > 0.5) > 0.85


def test_agreement_is_not_certainty_and_checked_rows_find_the_shared_mistakes(world):
    X, truth, *_ = world
    seems = noisy(truth, 0.1, 0.3, 9)
    said = {name: noisy(seems, 0.01, 0.05, seed) for seed, name in enumerate("abc")}
    said["rater"] = noisy(truth, 0.02, 0.1, 5)
    blind, anchored = (fit(X, cn.Sources(said), t) for t in (None, first_checked(truth, 100)))
    misled = (said["a"] & said["b"] & said["c"] & ~truth) == 1
    assert blind.consensus_[misled].mean() < 0.9
    assert anchored.sources_.index[0] == "rater" and anchored.sources_.recall["a"] < 0.8
    errors = [((model.consensus_ > 0.5) != truth)[100:].mean() for model in (blind, anchored)]
    assert errors[1] < 0.6 * errors[0]
