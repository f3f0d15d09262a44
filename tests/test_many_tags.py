"""Many labels: small regressions for the rare ones, and a shortlist for each row."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import comes_nb as cn
from comes_nb.classifier.targets import training_set
from comes_nb.classifier.training import training_tags
from comes_nb.learners import rare, shortlists
from comes_nb.learners.base import Problem
from comes_nb.learners.choice import affordable_learners, fit_learners
from comes_nb.learners.kernel import fit_kernel
from comes_nb.learners.trees import affordable_trees
from comes_nb.quality.cells import Scored
from comes_nb.quality.shares import Counting, Tally
from comes_nb.quality.witnesses import witnesses_of
from comes_nb.scores import Scores
from comes_nb.tags import Tags

pytestmark = pytest.mark.filterwarnings(
    "ignore::comes_nb.notes.ComesWarning", "error::RuntimeWarning"
)
N, Q = 2400, 300  # training rows and labels; 300 more rows are for testing


def drawn(rows, labels):
    """Each row has two labels, and each label's own word stands among five that say nothing."""
    rng = np.random.default_rng(0)
    own = rng.integers(labels, size=(rows, 2))
    words = np.hstack([own, labels + rng.integers(2000, size=(rows, 5))])
    X = sparse.csr_matrix((np.ones(words.size, np.float32), words.ravel(), 7 * np.arange(rows + 1)))
    tags = sparse.csr_matrix((np.ones(own.size), own.ravel(), 2 * np.arange(rows + 1)))
    X.sum_duplicates()
    tags.sum_duplicates()
    return X, tags.sign().astype(np.uint8), words


X, TRUTH, WORDS = drawn(N + 300, Q)
TEXTS = [" ".join(f"w{word}x" for word in row) for row in WORDS]


def precision_at_2(scores, truth):
    best = np.argsort(-scores, axis=1)[:, :2]
    return np.take_along_axis(truth.toarray(), best, axis=1).mean()


@pytest.fixture(scope="module", autouse=True)
def as_if_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortlists, "MOST_CELLS", 0)
        patch.setattr(rare, "_COMMON_WORK", 0)
        yield


def one_fold(tags, features=X[:N]):
    return Problem(features, tags, np.where(np.arange(N) % 5, -1, 0))


@given(st.integers(0, 2**32 - 1), st.integers(1, 12))
def test_the_largest_entries_are_those_of_a_sort(seed, count):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(9, 40)) * (rng.random((9, 40)) < rng.random((9, 1)))
    smallest_kept = np.sort(np.abs(dense), axis=1)[:, [-count]]
    kept = shortlists.largest_entries(sparse.csr_matrix(dense), count)
    assert (kept.toarray() == dense * (np.abs(dense) >= smallest_kept)).all()


def test_shortlists_hold_the_labels_that_full_scores_rank_first(monkeypatch):
    monkeypatch.setattr(rare, "_FEWEST_COMMON", 32)  # so that both treat the same labels as rare
    problem = one_fold(Tags.from_arrays(TRUTH[:N]))
    listed = fit_kernel(problem)
    monkeypatch.setattr(shortlists, "MOST_CELLS", np.inf)
    full = fit_kernel(problem)
    assert isinstance(listed.chances, Scores) and listed.chances.values.shape == (N // 5, 32)
    assert all(len(set(row)) == 32 for row in listed.chances.labels)
    picked = np.take_along_axis(full.chances, listed.chances.labels, axis=1)
    np.testing.assert_allclose(listed.chances.values, picked, atol=1e-5)
    for scores in listed.regressor(X[N:]).dense(), full.regressor(X[N:]):
        assert precision_at_2(scores, TRUTH[N:]) > 0.97


def test_a_held_out_row_never_sees_its_own_tags():
    shuffled = TRUTH[np.random.default_rng(0).permutation(N)]
    problem = one_fold(Tags.from_arrays(shuffled))
    learned = fit_kernel(problem)
    held = problem.held
    assert precision_at_2(learned.chances.dense(), shuffled[held]) < 0.03
    assert precision_at_2(learned.regressor(X[held]).dense(), shuffled[held]) > 0.2


@pytest.mark.parametrize("how", ["cells", "rows", "weights"])
def test_unknown_or_weightless_cells_are_not_taken_for_absent(how):
    rng = np.random.default_rng(0)
    hidden = np.broadcast_to(rng.random((N, Q if how == "cells" else 1)) < 0.4, (N, Q))
    blanked = TRUTH[:N].toarray() * ~hidden
    if how == "weights":
        tags = Tags.from_arrays(blanked, weights=~hidden[:, 0])
    else:
        tags = Tags.from_arrays(np.where(hidden, np.nan, blanked))

    def chance_of_true_labels(tags):
        chances = fit_kernel(one_fold(tags)).regressor(X[N:]).dense()
        return chances[TRUTH[N:].toarray() > 0].mean()

    assert chance_of_true_labels(tags) > 1.4 * chance_of_true_labels(Tags.from_arrays(blanked))


def test_dense_rows_get_shortlists_too():
    vectors = np.random.default_rng(0).normal(size=(Q, 60)).astype(np.float32)
    features = TRUTH @ vectors
    (learned,) = fit_learners(
        None, one_fold(Tags.from_arrays(TRUTH[:N]), features[:N]), None
    ).values()
    assert learned.chances.values.shape == (N // 5, 32)
    assert precision_at_2(learned.regressor(features[N:]).dense(), TRUTH[N:]) > 0.9


@pytest.mark.parametrize("labels", [10, 64, 65, 1000, 2000, 100_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_no_size_drops_the_ridge_model(labels, form):
    tags = Tags(sparse.csr_matrix((30_000, labels), dtype=np.uint8))
    problem = Problem(form(np.ones((30_000, 3), np.float32)), tags, np.arange(30_000) % 5)
    assert "kernel" in affordable_learners(problem)


def test_the_forest_fades_out():
    trees = [affordable_trees(np.zeros((100, 3)), labels) for labels in range(1, 700)]
    assert trees[0] == 100 and trees[-1] < 10 and np.diff(trees).min() >= -2


@pytest.fixture(scope="module")
def forgotten():
    """A model of the texts from which 30% of the tags were removed, and those tags."""
    given = TRUTH[:N].copy()
    given.data[np.random.default_rng(1).random(given.nnz) < 0.3] = 0
    given.eliminate_zeros()
    return cn.ComesClassifier(random_state=0).fit(TEXTS[:N], given), given


def test_a_fit_with_shortlists_predicts_and_knows_its_noise(forgotten):
    model, given = forgotten
    assert sparse.issparse(model.soft_labels_)
    assert cn.metrics.micro_f1(TRUTH[N:].toarray(), model.predict(TEXTS[N:])) > 0.9
    assert model.priors_.sum() == pytest.approx(TRUTH[:N].nnz / N, rel=0.15)
    assert model.quality_["recall"]["value"] > 0.8


def test_such_a_model_is_saved_and_reported(forgotten, tmp_path):
    model, _ = forgotten
    model.save(tmp_path / "model")
    restored = cn.load_model(tmp_path / "model")
    assert (restored.predict_proba(TEXTS[N:]) == model.predict_proba(TEXTS[N:])).all()
    assert np.isfinite(restored.predict_proba(["", "w3x"])).all()
    restored.report(tmp_path / "report.html")
    assert "precision" in (tmp_path / "report.html").read_text().lower()


def test_forgotten_tags_are_found(forgotten):
    _, given = forgotten
    suspects = cn.suspect_tags(TEXTS[:N], given, top=200, random_state=0)
    labels = suspects.label.astype(int).to_numpy()
    is_forgotten = (TRUTH[:N] - given).toarray()[suspects.row, labels] > 0
    assert (suspects.action == "add").all() and is_forgotten.mean() > 0.9


def test_memory_does_not_grow_with_rows_times_labels():
    rows, labels = 20_000, 20_000
    features, tags, _ = drawn(rows, 500)
    tags.resize(rows, labels)
    tracemalloc.start()
    try:
        cn.ComesClassifier(random_state=0).fit(features, tags)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < rows * labels  # which is one byte for each cell


def test_the_ranking_loss_is_that_of_all_the_scores():
    """Half of the labels' words are hidden, so many true labels are outside the shortlist."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(5, 5 + Q)
    own = rng.choice(Q, (N + 1000, 2), p=frequencies / frequencies.sum())
    truth = np.zeros((N + 1000, Q), np.uint8)
    np.put_along_axis(truth, own, 1, axis=1)
    features = sparse.csr_matrix(truth * (rng.random(truth.shape) < 0.5), dtype=np.float32)
    model = cn.ComesClassifier(random_state=0).fit(features[:N], truth[:N])
    on_new_rows = cn.metrics.ranking_loss(truth[N:], model.decision_function(features[N:]))
    assert model.quality_["ranking_loss"]["value"] == pytest.approx(on_new_rows, abs=0.03)
    assert (
        model.quality_["ranking_loss"]["value"] < model.quality_["constant_guess"]["ranking_loss"]
    )


def test_a_rare_label_that_was_never_found_is_not_counted_as_common():
    """Its two held-out rows score hardly higher than the others, and one new row scores high."""
    probabilities = np.full((5000, 1), 0.0004)
    probabilities[:2] = 0.001
    tags = np.arange(5000)[:, None] < 2
    held_out = Scored.from_arrays(probabilities, probabilities > 0.5, tags)
    tally = Tally(Counting.fit(witnesses_of(held_out)), groups=1)
    tally.add(np.zeros(5000, int), np.r_[[[0.9]], probabilities[1:]])
    value, _, _ = tally.shares()
    assert value.item() == pytest.approx(3 / 5000, abs=1 / 5000)


def test_forgotten_tags_are_noticed_without_shortlists_too(forgotten, monkeypatch):
    _, given = forgotten
    monkeypatch.setattr(shortlists, "MOST_CELLS", np.inf)
    assert cn.estimate_noise(X[:N], given).miss_rate.mean() == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("most_cells", [0, np.inf], ids=["shortlists", "all scores"])
def test_rare_labels_of_dense_rows_are_not_masked(most_cells, monkeypatch, tmp_path):
    monkeypatch.setattr(shortlists, "MOST_CELLS", most_cells)
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(5, 5 + Q)
    label = rng.choice(Q, N + 500, p=frequencies / frequencies.sum())
    features = rng.normal(size=(Q, 40))[label] + rng.normal(size=(N + 500, 40))
    truth = np.eye(Q, dtype=np.uint8)[label]
    model = cn.ComesClassifier(learner="kernel", random_state=0).fit(features[:N], truth[:N])
    model.save(tmp_path / "model")
    best = cn.load_model(tmp_path / "model").decision_function(features[N:]).argmax(axis=1)
    assert (best == label[N:]).mean() > 0.75


@pytest.mark.parametrize("form", ["sheet", "lists", "column", "file"])
def test_checked_rows_take_no_memory_for_the_others(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, labels = 20_000, 5000
    tags = [f"t{row % labels};t{row * 7 % labels}" for row in range(rows)]
    table = pd.DataFrame({"id": [f"r{row}" for row in range(rows)], "x": np.sqrt(range(rows))})
    table.assign(tags=tags).to_csv("rows.csv", index=False)
    data = cn.load("rows.csv")
    sheet = cn.review_sheet(data, 50, seed=0).assign(true_tags="t1;t2")
    sheet.loc[0, "true_tags"] = "t1;t2;new: other" if form == "sheet" else "t1;t2"
    sheet.to_csv("sheet.csv", index=False)
    is_checked = table["id"].isin(sheet["id"])
    table.loc[is_checked, ["id"]].assign(tags="t1;t2").to_csv("file.csv", index=False)
    table.assign(tags=tags, verified=np.where(is_checked, "t1;t2", "")).to_csv("both.csv")
    lists = [["t1", "t2"] if checked else None for checked in is_checked]
    read = {
        "sheet": lambda: cn.load("rows.csv", truth="sheet.csv"),
        "lists": lambda: training_set(data, truth=lists),
        "column": lambda: cn.load("both.csv", "tags", truth="verified"),
        "file": lambda: cn.load("rows.csv", truth="file.csv"),
    }[form]

    tracemalloc.start()
    try:
        checked = training_tags(cn.ComesClassifier(), training_set(read())).checked
        if form == "sheet":
            cn.apply_answers("rows.csv", "corrected.csv", "sheet.csv")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < rows * labels  # which is one byte for each cell
    assert checked.rows.tolist() == np.flatnonzero(is_checked).tolist()
    assert checked.sampled.all()
    assert checked.labels[:, [data.label_names.index(tag) for tag in ("t1", "t2")]].all()


@pytest.mark.parametrize(
    "checked, verdict", [(0, "cannot tell whether any are false"), (100, "mostly false tags")]
)
def test_a_file_with_false_tags_is_not_called_clean(checked, verdict):
    truth = TRUTH[:N].toarray()
    given = truth | (np.random.default_rng(0).random(truth.shape) < 0.001)
    known = np.where(np.arange(N)[:, None] < checked, truth, np.nan) if checked else None
    suspects = cn.suspect_tags(X[:N], given, truth=known, random_state=0)
    assert verdict in suspects.attrs["verdict"]
