import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as reference

from comes_nb import metrics


@st.composite
def cases(draw, proper=True):
    """Labels and scores, often tied; `proper` rows have a true and a false label."""
    n, q = draw(st.integers(2, 20)), draw(st.integers(2, 7))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    y = (rng.random((n, q)) < draw(st.floats(0, 1))).astype(int)
    if proper:
        y[:, :2] = 1, 0
        y = rng.permuted(y, axis=1)
    return y, rng.normal(size=(n, q)).round(draw(st.sampled_from([-1, 0, 6])))


@given(cases(), st.sampled_from([5, 2**18]))
def test_equal_to_scikit_learn(case, block):
    y, scores = case
    present = np.flatnonzero(y.any(axis=0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "_BLOCK", block)
        found = metrics.evaluate(y, scores, scores > 0)
    del found["one_error"]
    assert found == pytest.approx(
        {
            "ranking_loss": reference.label_ranking_loss(y, scores),
            "coverage": (reference.coverage_error(y, scores) - 1) / y.shape[1],
            "average_precision": reference.label_ranking_average_precision_score(y, scores),
            "hamming_loss": reference.hamming_loss(y, scores > 0),
            "mean_average_precision": np.mean(
                [reference.average_precision_score(y[:, j], scores[:, j]) for j in present]
            ),
        }
    )


@given(cases(proper=False))
def test_one_error_counts_ties_and_empty_rows_as_errors(case):
    y, scores = case
    wrong = [not row[own == own.max()].all() for row, own in zip(y, scores, strict=True)]
    assert metrics.one_error(y, scores) == pytest.approx(np.mean(wrong))


@given(cases(proper=False))
def test_codings_and_monotone_maps_change_nothing(case):
    y, scores = case
    expected = pytest.approx(metrics.evaluate(y, scores, scores > 0), nan_ok=True)
    assert metrics.evaluate(2 * y - 1, np.exp(scores), np.where(scores > 0, 1, -1)) == expected
    assert metrics.evaluate(sparse.csr_matrix(y), scores.tolist(), scores > 0) == expected


def test_empty_and_full_rows():
    y, scores = [[0, 1, 0], [0, 0, 0], [1, 1, 1]], [[3, 2, 1]] * 3
    shared = {"ranking_loss": 1 / 2, "average_precision": (1 / 2 + 1) / 2}
    for rule, own in {"paper": (2 / 3, 3 / 9), "skip": (1 / 2, 3 / 6)}.items():
        found = metrics.evaluate(y, scores, empty_rows=rule)
        assert {name: found[name] for name in shared} == pytest.approx(shared)
        assert (found["one_error"], found["coverage"]) == pytest.approx(own)
    assert metrics.skipped(y) == {"empty_rows": 1, "full_rows": 1, "absent_labels": 0}
    assert np.isnan(metrics.ranking_loss([[0, 0]], [[1, 2]]))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: metrics.coverage([[1, 0]], [[0.1, np.nan]]), "NaN"),
        (lambda: metrics.coverage([[1, 0]], [[0.1, 0.2, 0.3]]), "shape"),
        (lambda: metrics.coverage([[1, 0, -1]], [[1, 2, 3]]), "ambiguous"),
        (lambda: metrics.coverage([[1, 0]], [[1, 2]], empty_rows="drop"), "empty_rows"),
        (lambda: metrics.hamming_loss([[1, 0]], [[0.7, 0.2]]), "y_pred must hold 0/1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
