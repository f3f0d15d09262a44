"""Edge cases of the finite distributions, the checks and the bounds."""

import itertools
from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import hamming_loss, log_loss

from comes_nb.theory.bounds import hamming_bounds, ranking_bounds
from comes_nb.theory.checks import Estimate, rademacher_complexity
from comes_nb.theory.finite import Urn, running_example

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 5), st.integers(2, 5))
def test_exact_risks_follow_their_definitions(seed, points, q):
    rng = np.random.default_rng(seed)
    urn, scores = Urn.random(points, q, seed=rng), rng.integers(-2, 3, (points, q))
    g, y = scores[urn.x], urn.truth.astype(int)
    assert ((urn.priors > 0) & (urn.priors < 1)).all()
    assert urn.hamming_risk(scores) == pytest.approx(hamming_loss(y, g > 0))
    assert urn.hamming_risk(scores, "logistic") == pytest.approx(
        log_loss(y.ravel(), expit(g).ravel())
    )

    reversed_pairs = sigmoid = both_false = 0.0
    for j, k in itertools.combinations(range(q), 2):
        differ, margin = y[:, j] != y[:, k], (y[:, j] - y[:, k]) * (g[:, j] - g[:, k])
        reversed_pairs += np.mean(differ * ((margin < 0) + (margin == 0) / 2))
        sigmoid += np.mean(differ * expit(-margin))
        both_false += np.mean(y[:, j] + y[:, k] == 0)
    assert urn.ranking_risk(scores) == pytest.approx(reversed_pairs)
    assert urn.ranking_risk(scores, "sigmoid") == pytest.approx(sigmoid)
    assert urn.negative_pairs == pytest.approx(both_false)


def test_a_sample_has_the_frequencies_of_the_census():
    urn = running_example()
    rates = np.where(urn.posteriors > 0.3, [0, 1 / 3, 0.5], [1, 0.5, 0.25])

    def cells(rows):
        return rows.x * 64 + np.hstack([rows.truth, rows.candidates]) @ 2 ** np.arange(6)

    exact = np.bincount(cells(urn.census(rates)), minlength=384)
    exact, n = exact / exact.sum(), 200_000
    drawn = np.bincount(cells(urn.sample(n, rates, seed=0)), minlength=384) / n
    assert (np.abs(drawn - exact) <= 5 * np.sqrt(exact / n)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Urn([0, 2], [[1], [0]]), "none skipped"),
        (lambda: Urn([0.5, 1], [[1], [0]]), "whole number"),
        (lambda: Urn([0], [[1], [0]]), "each row"),
        (lambda: running_example().hamming_risk(np.zeros((3, 6))), "6 points x 3 labels"),
        (lambda: running_example().ranking_risk(np.full((6, 3), np.nan)), "finite"),
        (lambda: running_example().hamming_risk(np.zeros((6, 3)), "cubic"), "unknown surrogate"),
        (lambda: running_example().sample(5, [0.5, 0.5]), "shape"),
        (lambda: running_example().sample(5, np.nan), "between 0 and 1"),
        (lambda: Urn.random(2, 40, seed=0).census(0.1), "too large"),
        (lambda: Estimate.of([1, np.nan]), "finite"),
        (lambda: rademacher_complexity([[1, 2]], [1.0], 3), "one column per point"),
        (lambda: rademacher_complexity([[1, 2]], [0.2, 0.2], 3), "sum to 1"),
        (lambda: hamming_bounds(10, 20, [0.5]), "n_j counts rows among n"),
        (lambda: hamming_bounds(10, [5, 5, 5], [0.5, 0.5]), "one count or 2"),
        (lambda: hamming_bounds(10, 5, [50]), "strictly between"),
        (lambda: hamming_bounds(10, 5, [0.5], delta=5), "delta"),
        (lambda: hamming_bounds(10, 5, [0.5], loss_bound=0), "loss_bound"),
        (lambda: hamming_bounds(10, 5, [0.5], alpha=np.nan), "alpha"),
        (lambda: ranking_bounds(5, [0.5, 0.5], beta=-1), "beta"),
        (lambda: ranking_bounds(5, [0.5]), "two labels"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_estimate_is_above_below_or_in_agreement():
    estimate = Estimate(1.0, 0.1)
    verdicts = [(estimate.above(t), estimate.agrees(t), estimate.below(t)) for t in (0.5, 1.3, 1.5)]
    assert verdicts == [(True, False, False), (False, True, False), (False, False, True)]


N, LABELS, C, L, DELTA = 900, [(200, 0.2), (50, 0.6), (400, 0.1)], 2.0, 0.7, 0.1
COUNTS, PRIORS = zip(*LABELS, strict=True)
CONSTANTS = {"loss_bound": C, "lipschitz": L, "complexity": 3.0, "delta": DELTA}


def test_equations_11_and_17_term_by_term():
    q, alpha, gamma, beta = 3, 0.1, 0.6, 0.4
    eq11 = 8 * L * 3 / sqrt(N) + 2 * C * sqrt(log(1 / DELTA) / (2 * N))
    for n_j, pi in LABELS:
        crossing = exp(-2 * alpha**2 / (C**2 / N + (1 - pi) ** 2 * C**2 / n_j))
        eq11 += 16 * (1 - pi) * L / q * 3 / sqrt(n_j) + 2 / q * (4 - 2 * pi) * C * crossing
        eq11 += (4 - 4 * pi) * C / q * sqrt(log(1 / DELTA) / (2 * n_j))
    printed = hamming_bounds(N, COUNTS, PRIORS, **CONSTANTS, alpha=alpha, printed=True)
    assert printed.excess == pytest.approx(eq11)

    crossing = exp(-2 * gamma**2 / sum(((1 - pi) * (q - 1) * C) ** 2 / n_j for n_j, pi in LABELS))
    eq17 = (2 * beta + 2 * C * (q - 1) * sum(1 - pi for pi in PRIORS)) * crossing
    for n_j, pi in LABELS:
        eq17 += (1 - pi) * (q - 1) * (C * sqrt(log(1 / DELTA) / n_j) + 4 * L * 3 / sqrt(n_j))
    printed = ranking_bounds(COUNTS, PRIORS, **CONSTANTS, gamma=gamma, beta=beta, printed=True)
    assert printed.excess == pytest.approx(eq17)


def test_corrected_bounds_term_by_term():
    def hoeffding(m, tails):
        return C * sqrt(log(tails / DELTA) / (2 * m))

    def uniform(m, tails, scores):  # symmetrisation, then contraction to each of the scores
        return hoeffding(m, tails) + 2 * L * scores * 3 / sqrt(m)

    hamming = hamming_bounds(N, COUNTS, PRIORS, **CONSTANTS, alpha=0.5)
    labels = np.mean([2 * (1 - pi) * hoeffding(m, 18) for m, pi in LABELS])
    assert hamming.deviation == pytest.approx(hoeffding(N, 18) + labels)
    labels = np.mean([2 * (1 - pi) * uniform(m, 18, 1) for m, pi in LABELS])
    assert hamming.excess == pytest.approx(2 * (uniform(N, 18, 1) + labels))
    halves = [
        exp(-2 * N * (0.25 / C) ** 2) + exp(-2 * m * (0.25 / (1 - pi) / C) ** 2) for m, pi in LABELS
    ]
    assert hamming.crossing == pytest.approx(halves)

    ranking = ranking_bounds(COUNTS, PRIORS, **CONSTANTS, gamma=1.5)
    assert ranking.deviation == pytest.approx(
        sum(2 * (1 - pi) * hoeffding(m, 6) for m, pi in LABELS)
    )
    assert ranking.excess == pytest.approx(
        2 * sum(2 * (1 - pi) * uniform(m, 6, 2) for m, pi in LABELS)
    )
    share = 1.5 / sum(2 * (1 - pi) * C for pi in PRIORS)
    assert ranking.crossing == pytest.approx([sum(exp(-2 * m * share**2) for m in COUNTS)])


@given(st.integers(2, 30), st.integers(1, 10**6), st.booleans())
def test_more_data_never_loosens_a_bound(q, n_j, printed):
    priors = np.linspace(0.05, 0.9, q)
    for bounds in (
        lambda m: hamming_bounds(3 * m, m, priors, alpha=0.02, printed=printed),
        lambda m: ranking_bounds(m, priors, gamma=0.1, printed=printed),
    ):
        for fewer, more in zip(bounds(n_j), bounds(2 * n_j), strict=True):
            assert np.all((more >= 0) & (more <= fewer))
        assert bounds(n_j).crossing.max() <= 1
