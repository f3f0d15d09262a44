"""What `auto` does with learners, weights, groups, unknown cells, two-sided noise and decisions."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import comes_nb as cn
from comes_nb.fitting.crossfit import held_folds
from comes_nb.fitting.task import Task
from comes_nb.labels import case_a
from comes_nb.learners import linear
from comes_nb.learners.base import Problem
from comes_nb.learners.choice import chosen_learners
from comes_nb.methods.fitting import fit_method
from comes_nb.noise.independent import TwoSided
from comes_nb.priors.pooled import false_tag_rates, rank_counts
from comes_nb.rows import originals
from comes_nb.tags import Tags

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 900  # the rest of the rows are for testing


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    return X, (rng.random(X.shape) < expit(6 * X - 3)).astype(np.uint8)


def fit(X, tags, **arguments):
    return fit_method("auto", X, tags, **{"learner": "kernel", "decision": "hamming", **arguments})


def predict(fitted, X):
    return fitted.decide(fitted.scores(X))


def errors(fitted, world):
    return (predict(fitted, world[0][N:]) != world[1][N:]).mean()


def module(inputs, outputs):
    return torch.nn.Linear(inputs, outputs)


@pytest.mark.parametrize("learner", ["kernel", "trees", "mlp", LogisticRegression(), module])
def test_any_learner_undoes_false_tags(world, learner):
    X, truth = world
    fitted = fit(X[:N], case_a(truth[:N], 0.5, seed=1), learner=learner, settings={"hidden": 32})
    assert errors(fitted, world) < 0.15  # the tags themselves are wrong in a third of the cells
    assert fitted.noise.false_tag_rate == pytest.approx(0.5, abs=0.08)


def test_rows_that_no_fold_holds_out_get_beliefs_too(world, tmp_path):
    X, truth = world
    model = cn.ComesClassifier(
        learner="kernel", supervision="candidate", options={"members": 1}, random_state=0
    )
    model.fit(X[:N], case_a(truth[:N], 0.3, seed=1)).save(tmp_path / "m")
    assert len(model._fitted.held_out.rows) == N // 5
    assert (model.predict(X[N:]) != truth[N:]).mean() < 0.12
    assert np.abs(model.soft_labels_ - truth[:N]).mean() < 0.12
    assert (cn.load_model(tmp_path / "m").predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_ridge_models_fold_never_sees_its_own_tags(world, form, monkeypatch):
    monkeypatch.setattr(linear, "_GROUP_LABELS", 3)  # so that there are two groups
    X, fold = form(world[0][:400], dtype=np.float32), np.arange(400) % 5
    tags = np.c_[world[1][:400], np.random.default_rng(0).random((400, 2)) < 0.5]
    problem = Problem(X, tags, fold)
    learned = chosen_learners("kernel", problem)["kernel"](problem)
    agreement = ((learned.chances > 0.5) == tags).mean(axis=0)
    assert agreement[:4].min() > 0.85 and agreement[4:].max() < 0.57
    assert np.abs(learned.regressor(X) - learned.chances).mean() < 0.04


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("learner", ["kernel", "trees", LogisticRegression()])
def test_learners_take_soft_tags(world, form, learner):
    X = form(world[0][:N], dtype=np.float32)
    soft = expit(world[0][:N]).astype(np.float32)
    problem = Problem(X, soft, np.arange(N) % 5)
    (learn,) = chosen_learners(learner, problem).values()
    assert np.abs(learn(problem).chances - soft).mean() < 0.06


@pytest.mark.parametrize("learner", [KNeighborsClassifier(), make_pipeline(LogisticRegression())])
def test_repeated_rows_do_not_break_a_learner_without_weights(world, learner):
    rows = np.r_[:300, :50]
    assert errors(fit(world[0][rows], world[1][rows], learner=learner), world) < 0.2


def test_copies_of_the_rows_change_nothing(world):
    X, tags = world[0][:200], case_a(world[1][:200], 0.4, seed=1)
    once, tenfold = fit(X, tags), fit(np.tile(X, (10, 1)), np.tile(tags, (10, 1)))
    assert np.allclose(once.scores(X), tenfold.scores(X), atol=0.01)
    assert np.allclose(np.tile(once.soft_labels, (10, 1)), tenfold.soft_labels, atol=0.01)
    assert len(tenfold.held_out.rows) == 2000


def test_a_repeated_category_is_not_a_copy():
    codes = np.arange(1000) % 50
    task = Task(np.eye(50)[codes], (codes[:, None] % [2, 3] == 0).astype(np.uint8))
    assert (originals(task.X) == np.arange(1000)).all()
    assert (predict(fit(task.X, task.labels), task.X) == task.labels).all()


@pytest.mark.parametrize("learner", ["kernel", "trees", "mlp"])
@pytest.mark.parametrize("weight", [0, 0.01])
def test_rows_of_little_weight_have_little_say(world, learner, weight):
    X, truth = world
    lies = np.arange(N) % 2 == 0
    tags = np.where(lies[:, None], 1 - truth[:N], truth[:N])
    plain = {"learner": learner, "settings": {"hidden": 32}, "options": {"correct": False}}
    fitted = fit(X[:N], tags, sample_weight=np.where(lies, weight, 1), **plain)
    assert errors(fitted, world) < 0.12 and fitted.soft_labels.shape == tags.shape


def test_groups_keep_near_copies_from_hiding_the_noise(world):
    rng, groups = np.random.default_rng(1), np.arange(N) % 300
    X = np.c_[world[0][:300], rng.normal(size=(300, 8))][groups] + 0.01 * rng.normal(size=(N, 12))
    tags = case_a(world[1][:300], 0.4, seed=1)[groups]
    assert fit(X, tags, find_copies=False).noise.false_tag_rate.mean() < 0.15
    for fitted in fit(X, tags), fit(X, tags, groups=groups, find_copies=False):
        assert fitted.noise.false_tag_rate.mean() == pytest.approx(0.4, abs=0.1)


def test_checked_rows_are_always_held_out(world):
    truth = np.where(np.arange(4000)[:, None] % 100 == 0, world[1], np.nan)
    task = Task(world[0], Tags.from_arrays(world[1], checked=truth))
    assert (held_folds(task, members=1)[::100] == 0).all()


@pytest.mark.parametrize("learner", ["kernel", "trees", "mlp", LogisticRegression()])
def test_unknown_cells_are_not_taken_for_absent(world, learner):
    X, truth = world
    tags = np.where(np.random.default_rng(1).random((N, 4)) < 0.5, np.nan, truth[:N])
    fitted = fit(X[:N], tags, learner=learner, settings={"hidden": 32})
    assert errors(fitted, world) < 0.12
    assert fitted.probabilities(fitted.scores(X)).mean() == pytest.approx(truth.mean(), abs=0.04)


@pytest.mark.parametrize("checked", [0, 100])
def test_noisy_tags_are_corrected_both_ways(world, checked):
    X, truth = world[0][:1500], world[1][:1500]
    tags = TwoSided(np.full(4, 0.1), np.full(4, 0.4)).sample(truth, 1)
    known = np.where(np.arange(1500)[:, None] < checked, truth, np.nan)
    arguments = {"truth": known, "supervision": "noisy", "learner": "kernel", "random_state": 0}
    suspects = cn.suspect_tags(X, tags, **arguments, top=None)
    assert (tags[suspects.row, suspects.label] == (suspects.action == "remove")).all()
    suspects["is_wrong"] = (tags != truth)[suspects.row, suspects.label]
    assert suspects.is_wrong[:300].mean() > 0.9
    for action in "add", "remove":  # the commoner kind of mistake may fill the top of the list
        first = suspects.is_wrong[suspects.action == action][:100]
        assert len(first) == 100 and first.mean() > 0.9
    fitted = fit(X, tags, truth=known, supervision="noisy")
    assert fitted.noise.miss_rate.mean() == pytest.approx(0.4, abs=0.07)
    assert fitted.noise.false_tag_rate.mean() == pytest.approx(0.1, abs=0.03)


def test_decisions_move_the_threshold_and_not_the_probabilities(world):
    X, truth = world[0] + np.random.default_rng(1).normal(size=world[0].shape), world[1]
    tags = case_a(truth[:N], 0.2, seed=1)
    given = {"priors": truth[:N].mean(axis=0)}
    fits = [fit(X[:N], tags, decision=d, **given) for d in ("hamming", "f1", "precision=0.75")]
    chances = [one.probabilities(one.scores(X[N:])) for one in fits]
    assert np.allclose(chances[0], chances[1:], atol=1e-5)
    plain, best, strict = (predict(one, X[N:]) for one in fits)
    f1 = [2 * (p & truth[N:]).sum() / (p.sum() + truth[N:].sum()) for p in (plain, best)]
    assert f1[1] > f1[0] + 0.01
    assert truth[N:][strict == 1].mean() == pytest.approx(0.75, abs=0.06)


def test_a_named_method_takes_a_decision_and_a_module(world):
    X, truth = world
    arguments = {
        "learner": module,
        "priors": truth.mean(axis=0),
        "settings": {"lr": 0.5, "epochs": 30},
    }
    fitted = fit_method(
        "bce", X[:N], case_a(truth[:N], 0.5, seed=1), decision="hamming", **arguments
    )
    assert fitted.threshold > 0.5 and errors(fitted, world) < 0.15


@pytest.mark.parametrize(
    "method, arguments, message",
    [
        ("bce", {"sample_weight": np.arange(50)}, "cannot take sample_weight"),
        ("gdf", {"learner": "trees"}, "cannot take this learner"),
        ("comes-hl", {"supervision": "noisy"}, "not noisy"),
        ("auto", {"sample_weight": -np.ones(50)}, "0 or more"),
        ("auto", {"groups": np.zeros(50)}, "one group"),
        ("auto", {"learner": torch.nn.Linear(4, 4)}, "a function"),
        ("auto", {"decision": "recall"}, "decision must be"),
        ("auto", {"options": {"members": 0}}, "positive integer"),
    ],
)
def test_what_cannot_be_honoured_is_refused(world, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_method(method, world[0][:50], world[1][:50], **arguments)


def test_impossible_priors_are_warned_of(world):
    with pytest.warns(cn.ComesWarning, match="rule out the given priors of 1 of 4"):
        cn.ComesClassifier(
            priors=[0.9, 0.3, 0.3, 0.3], learner="kernel", supervision="candidate"
        ).fit(world[0][:300], world[1][:300])


def test_thousands_of_labels_share_one_rate():
    rng = np.random.default_rng(0)
    truth = rng.random((400, 2000)) < 0.004
    counts = rank_counts(case_a(truth, 0.05, seed=1), 3 * truth + rng.normal(size=truth.shape))
    assert false_tag_rates(counts).false_tag_rate == pytest.approx(0.05, abs=0.006)


# Widths at which the learners change


def micro_f1_at_width(features, truth, width, tmp_path):
    model = cn.ComesClassifier(random_state=0, epochs=2).fit(features[:600, :width], truth[:600])
    model.save(tmp_path / "model")
    predicted = cn.load_model(tmp_path / "model").predict(features[600:, :width])
    return cn.metrics.micro_f1(truth[600:], predicted)


@pytest.mark.parametrize("width", [2500, 2501])
def test_a_few_columns_that_matter_are_found_among_thousands(width, tmp_path):
    features = np.random.default_rng(0).normal(size=(900, 2501)).astype(np.float32)
    truth = np.uint8(features[:, :3] > 0.5)
    assert micro_f1_at_width(features, truth, width, tmp_path) > 0.8


def test_one_more_column_changes_little_for_vectors_with_many_labels(monkeypatch):
    monkeypatch.setattr("comes_nb.learners.shortlists.MOST_CELLS", 0)
    monkeypatch.setattr("comes_nb.learners.kernel._MOST_COLUMNS", 200)
    rng = np.random.default_rng(0)
    label = rng.integers(300, size=2500)
    features = rng.normal(size=(300, 201))[label] + 2 * rng.normal(size=(2500, 201))
    truth = np.eye(300, dtype=np.uint8)[label]
    right = []
    for width in (200, 201):
        model = cn.ComesClassifier(random_state=0).fit(features[:2000, :width], truth[:2000])
        best = model.decision_function(features[2000:, :width]).argmax(axis=1)
        right.append((best == label[2000:]).mean())
    assert min(right) > 0.5 and right[1] == pytest.approx(right[0], abs=0.04)
