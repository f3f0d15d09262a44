import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from comes_nb import losses
from comes_nb.losses import ComesHL, ComesRL

pytestmark = pytest.mark.filterwarnings("ignore:Batches of")
LITERAL = {
    "logistic": lambda z, y: -torch.log(torch.sigmoid(z) if y else 1 - torch.sigmoid(z)),
    "sigmoid": lambda z, y: 1 / (1 + torch.exp(z if y else -z)),
    "ramp": lambda z, y: torch.clamp((1 - z if y else 1 + z) / 2, 0, 1),
    "hinge": lambda z, y: torch.clamp(1 - z if y else 1 + z, min=0),
}


@st.composite
def problems(draw):
    n, q = draw(st.integers(1, 7)), draw(st.integers(2, 5))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    candidates = (rng.random((n, q)) < draw(st.floats(0, 1))).astype(int)
    candidates[rng.integers(n, size=q), np.arange(q)] = 0  # the equations need n_j > 0
    logits = torch.tensor(rng.normal(0, 3, (n, q)), requires_grad=True)
    return logits, torch.tensor(candidates), rng.uniform(0.01, 0.99, q)


def equation_7(g, s, pi, loss):
    n, q = s.shape
    risk = sum(loss(g[i, j], 1) for i in range(n) for j in range(q)) / (n * q)
    for j in range(q):
        rows = [i for i in range(n) if s[i, j] == 0]
        difference = sum(loss(g[i, j], 0) - loss(g[i, j], 1) for i in rows)
        risk = risk + (1 - pi[j]) / (q * len(rows)) * difference
    return risk


def equation_8(g, s, pi, loss, correct):
    (n, q), risk = s.shape, 0
    for j in range(q):
        rows = [i for i in range(n) if s[i, j] == 0]
        everyone = sum(loss(g[i, j], 1) for i in range(n)) / n
        negatives = (1 - pi[j]) / len(rows) * sum(loss(g[i, j], 1) for i in rows)
        risk = risk + correct(everyone - negatives) / q
        risk = risk + (1 - pi[j]) / (q * len(rows)) * sum(loss(g[i, j], 0) for i in rows)
    return risk


def equation_13(g, s, pi, loss):
    (n, q), risk = s.shape, 0
    for j in range(q):
        for k in range(j + 1, q):
            for label, target in ((j, 0), (k, 1)):
                rows = [i for i in range(n) if s[i, label] == 0]
                total = sum(loss(g[i, j] - g[i, k], target) for i in rows)
                risk = risk + (1 - pi[label]) / len(rows) * total
    return risk


def assert_same(value, expected, logits):
    torch.testing.assert_close(value, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v, logits)[0] for v in (value, expected)))


@given(problems(), st.sampled_from(list(LITERAL)))
def test_equation_7(problem, name):
    g, s, pi = problem
    assert_same(ComesHL(pi, "none", name)(g, s), equation_7(g, s, pi, LITERAL[name]), g)


@given(problems(), st.sampled_from(["logistic", "sigmoid"]), st.sampled_from(["abs", "relu"]))
def test_equation_8(problem, name, correction):
    g, s, pi = problem
    expected = equation_8(g, s, pi, LITERAL[name], getattr(torch, correction))
    assert_same(ComesHL(pi, correction, name)(g, s), expected, g)


@given(problems(), st.sampled_from(["sigmoid", "ramp"]), st.sampled_from([0.0, 0.77, 20.0]))
def test_equations_13_and_14(problem, name, beta):
    g, s, pi = problem
    expected = abs(equation_13(g, s, pi, LITERAL[name]) - beta) + beta
    assert_same(ComesRL(pi, beta, name)(g, s), expected, g)


@given(problems())
def test_blocks_agree_with_the_kernel(problem):
    g, s, pi = problem
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(losses, "_BLOCK", 9)
        in_blocks = ComesRL(pi, surrogate=lambda z: torch.sigmoid(-z))(g, s)
    assert_same(in_blocks, ComesRL(pi)(g, s), g)


@pytest.mark.parametrize("kind", [ComesHL, ComesRL])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("size", [1, 39, 100])
@pytest.mark.parametrize("ruled_out", [0, 2, 3])
def test_finite_at_the_edges(kind, dtype, size, ruled_out):
    logits = (size * torch.tensor([[1, -1, 1], [-1, -1, 1]], dtype=dtype)).requires_grad_()
    candidates = torch.ones(2, 3)
    candidates[0, :ruled_out] = 0
    with torch.autocast("cpu", torch.bfloat16):
        value = kind([1e-12, 1 - 1e-12, 0.5])(logits, candidates)
    value.backward()
    assert math.isfinite(value.item()) and logits.grad.isfinite().all()


def test_a_label_never_ruled_out_is_left_out_of_the_batch():
    logits = torch.tensor([[0.3, -1.0], [2.0, 0.5]], requires_grad=True)
    candidates = torch.tensor([[0, 1], [1, 1]])
    value = ComesHL([0.3, 0.6])(logits, candidates)
    assert_same(value, ComesHL([0.3])(logits[:, :1], candidates[:, :1]), logits)


@pytest.mark.parametrize("surrogate", ["sigmoid", "ramp"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_ranking_risk_without_gradients(surrogate, mode):
    logits, candidates = torch.tensor([[0.3, -1.0, 0.1]]), torch.tensor([[0, 1, 0]])
    loss = ComesRL([0.2, 0.4, 0.6], surrogate=surrogate)
    expected = loss(logits, candidates)
    with mode():
        assert loss(logits, candidates) == expected


def test_label_codings_agree():
    logits, s = torch.tensor([[0.3, -1.0], [1.0, 2.0]]), torch.tensor([[0, 1], [1, 0]])
    loss = ComesHL([0.3, 0.6])
    assert loss(logits, s) == loss(logits, s.numpy()) == loss(logits, s.bool())


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ComesRL([0.5, 0.5], surrogate="hinge"), "symmetric"),
        (lambda: ComesRL([0.5, 0.5], beta=-1), "beta"),
        (lambda: ComesHL([0.5, 1.0]), "prior 1"),
        (lambda: ComesHL([0.5, float("nan")]), "prior 1"),
        (lambda: ComesHL([0.5], correction="max"), "correction"),
        (lambda: ComesHL([0.5], surrogate="cubic"), "unknown surrogate"),
        (lambda: ComesHL([0.5])(torch.zeros(2, 3), torch.zeros(2, 3)), "one column per prior"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_only_a_very_wide_row_leaves_the_pair_kernel(monkeypatch):
    generator, slow, in_blocks = torch.Generator().manual_seed(0), [], losses._pairs_in_blocks
    logits, weights = torch.randn(6, 8, generator=generator), torch.rand(6, 8, generator=generator)
    logits[:, :4] += torch.tensor([0, 150, 170, 1300, 1500, 0])[:, None]
    exact = logits.double().requires_grad_()
    pairs = torch.sigmoid(exact[:, :, None] - exact[:, None, :]).sum(2) - 0.5
    (expected := (weights * pairs).sum()).backward()
    monkeypatch.setattr(
        losses, "_pairs_in_blocks", lambda *given: slow.append(len(given[0])) or in_blocks(*given)
    )
    (value := losses.pairwise_risk(logits.requires_grad_(), weights)).backward()
    assert slow == [1] and value.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(logits.grad, exact.grad.float(), atol=1e-5, rtol=1e-4)
