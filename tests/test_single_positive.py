"""SMILE and its baselines: the authors' values, the stated objectives, and use as a classifier."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from comes_nb import ComesClassifier, load_model, metrics
from comes_nb.fitting.task import Task
from comes_nb.labels import single_positive
from comes_nb.methods import _solvers
from comes_nb.methods._solvers import with_constant
from comes_nb.methods.low_rank import _Glocal
from comes_nb.methods.registry import get_method
from comes_nb.methods.single_positive import RoleLoss
from comes_nb.methods.smile import _SmileLoss
from comes_nb.methods.smile_terms import LabelEnhancer
from comes_nb.tags import Tags

NAMES = ["smile", "smile-si", "an", "an-ls", "wan", "role", "glocal", "mlml", "d2ml"]
NAMES += ["em", "ll-r", "ll-ct", "gr"]


def problem(n, d=6, q=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    truth = (X[:, :q] > 0.5).astype(np.uint8)
    return X, truth, single_positive(truth, seed=0)


def learn(name, X, labels, settings=None, **options):
    method = get_method(name)
    settings, options = method.configure(settings, options)
    return method.learn(Task(X, Tags.from_arrays(labels, "single-positive"), settings, options))


def classifier(name, **changes):
    shared = {"supervision": "single-positive", "mean_labels": 1.2, "random_state": 0}
    return ComesClassifier(name, **shared | changes)


def assert_oracle(expected, value, leaf):
    """The authors add 1e-5 inside each logarithm, which moves their figures by a few 1e-5."""
    value.backward()
    assert value.item() == pytest.approx(expected["value"], abs=5e-5)
    np.testing.assert_allclose(leaf.grad, expected["gradient"], atol=5e-5)


@pytest.mark.parametrize("name", ["an", "an-ls", "wan"])
def test_loss_equals_the_authors(oracle, name):
    positives, method = np.array(oracle["inputs"]["single_positive"]), get_method(name)
    logits = torch.tensor(oracle["inputs"]["logits"], dtype=torch.float64, requires_grad=True)
    loss = method.loss(Task(None, positives, options=dict(method.options)))
    expected = oracle["losses"][name.replace("-", "_")]
    assert_oracle(expected, loss(logits, torch.tensor(positives)), logits)


@pytest.mark.parametrize("side", ["role", "role_estimator_side"])
def test_role_equals_the_authors(oracle, side):
    logits, soft, positives = (
        torch.tensor(oracle["inputs"][name], dtype=torch.float64, requires_grad=True)
        for name in ("logits", "soft_labels", "single_positive")
    )
    loss = RoleLoss(positives.detach().numpy(), expected_count=1.5)
    value = torch.func.functional_call(
        loss, {"table": soft.logit()}, (logits, positives, torch.arange(6))
    )
    assert_oracle(oracle["losses"][side], value, logits if side == "role" else soft)


def test_glocal_reaches_a_stationary_point_of_its_objective():
    X, _, positives = problem(40)
    X, Y, group = with_constant(X), 2.0 * positives - 1, np.arange(40) % 3
    (n, q), d, k = Y.shape, X.shape[1], 2
    solver = _Glocal(X, Y, group, k, ridge=0.125, seed=0)
    solver.row_weights *= 300  # or the correlation terms would be too small for an error to show

    def stated():
        U, V, W, Z = (torch.tensor(getattr(solver, b), requires_grad=True) for b in "UVWZ")
        latent, o = torch.tensor(X) @ W, n * q
        F, unit = latent @ U.T, Z / Z.norm(dim=2, keepdim=True)
        value = (torch.tensor(Y) - V @ U.T).square().sum() + o / (k * n) * (
            V - latent
        ).square().sum()
        value += 0.125 * o * (U.square().mean() + V.square().mean() + W.square().sum() / (d * k))
        for m in range(3):
            value += 300e-3 * o / n**2 * (group == m).mean() * (F @ unit[m]).square().sum()
            value += 300e-5 * o / (n / 3) ** 2 * (F[group == m] @ unit[m]).square().sum()
        return value.item(), max(g.abs().max() for g in torch.autograd.grad(value, [U, V, W, Z]))

    values = []
    for _ in range(400):
        solver.round(correlated=True)
        values.append(solver.objective())
    value, slope = stated()
    assert values[-1] == pytest.approx(value) and (np.diff(values) < 1e-9).all()
    assert slope < 0.02


def test_mlml_solves_its_equation_and_extends_it_to_new_rows():
    X, Y, _ = problem(50)
    X, new, Y = X[:45], X[45:], Y[:45]
    fitted = learn("mlml", X, Y, neighbours=10, row_weight=2.0, label_weight=0.5)

    def affinity(distances):
        order = np.sort(distances, axis=1)
        return np.exp(-(distances**2) / np.outer(order[:, 6], scales)) * (
            distances <= order[:, [9]]
        )

    def laplacian(A):
        return np.eye(len(A)) - A / np.sqrt(np.outer(A.sum(1), A.sum(1)))

    distances = cdist(X, X) + np.diag(np.full(45, np.inf))
    scales = np.sort(distances, axis=1)[:, 6]
    A = np.maximum(affinity(distances), affinity(distances).T)
    by_label = 0.5 * laplacian(np.exp(-10 * cdist(Y.T, Y.T, "cosine")) - np.eye(4))
    Z = linalg.solve_sylvester(np.eye(45) + 2 * laplacian(A), by_label, Y)
    np.testing.assert_allclose(fitted.soft_labels, Z, atol=1e-5)

    links = affinity(cdist(new, X))
    S = links / np.sqrt(np.outer(links.sum(1), A.sum(1)))
    np.testing.assert_allclose(
        fitted.scores(new) @ (3 * np.eye(4) + by_label), 2 * S @ Z, atol=1e-4
    )


@pytest.mark.parametrize(("weight", "masked"), [(0.0, False), (0.5, False), (0.0, True)])
def test_d2ml_reaches_a_stationary_point_of_its_objective(weight, masked):
    X, _, positives = problem(120)
    fitted = learn(
        "d2ml", X, positives, {"epochs": 300}, rank_weight=weight, masked=masked, tolerance=0
    )
    (layer,) = fitted.network.affine
    W = torch.vstack([layer.weight, layer.bias]).detach().double().requires_grad_()
    F, seen = torch.tensor(with_constant(X)) @ W, torch.tensor(positives).double()
    local = sum(torch.linalg.matrix_norm(F[column == 1], "nuc") for column in seen.T)
    value = ((seen if masked else 1) * (F - 2 * seen + 1)).square().sum() / 2
    value += weight * (local - torch.linalg.matrix_norm(F, "nuc"))
    value.backward()
    assert fitted.history[-1] == pytest.approx(value.item(), abs=1e-4)
    assert (np.diff(fitted.history) <= 0).all() and W.grad.abs().max() < 1e-2


def test_the_risk_trains_only_the_classifier_and_the_bound_only_the_enhancer():
    X, _, positives = problem(30)
    X, labels = X.astype(np.float32), torch.tensor(positives).float()
    enhancer = LabelEnhancer(X, X, positives, neighbours=3, prior=(1.0, 1.0))

    def gradients(shift, elbo_weight):
        logits = torch.full((30, 4), shift, requires_grad=True)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            value = _SmileLoss(enhancer, elbo_weight, bound=1.0)(logits, labels, torch.arange(30))
        return torch.autograd.grad(value, [logits, enhancer.posterior.first.weight])

    base, other_logits, other_weight = gradients(0.0, 1.0), gradients(1.0, 1.0), gradients(0.0, 2.0)
    assert torch.equal(base[1], other_logits[1]) and not torch.equal(base[0], other_logits[0])
    assert torch.equal(base[0], other_weight[0]) and not torch.equal(base[1], other_weight[1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_neighbours_do_not_depend_on_the_blocks(monkeypatch, form):
    X = problem(50)[0]
    monkeypatch.setattr(_solvers, "_BLOCK", 7 * 50)
    expected = np.argsort(cdist(X, X), axis=1)[:, 1:4]
    assert (_solvers.nearest(form(X), 3)[1] == expected).all()


@pytest.mark.parametrize("name", ["smile", "mlml"])
def test_no_array_is_as_large_as_all_pairs_of_rows(monkeypatch, name):
    X, _, positives = problem(4000)
    monkeypatch.setattr(_solvers, "_BLOCK", 2**16)
    learn(name, X[:20], positives[:20], {"epochs": 2})  # lazy imports would count as memory
    tracemalloc.start()
    try:
        learn(name, X, positives, {"epochs": 2, "batch_size": 256})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4000**2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", NAMES)
def test_learns_and_is_stored(tmp_path, name, form):
    X, truth, positives = problem(400)
    train, test = form(X[:300]), form(X[300:])
    model = classifier(name, epochs=10, lr=0.02, batch_size=64).fit(train, positives[:300])
    scores = model.decision_function(test)
    assert metrics.ranking_loss(truth[300:], scores) < 0.15
    if name == "mlml":
        with pytest.raises(ValueError, match="keeps its training rows"):
            model.save(tmp_path / "model")
        restored = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / "model")
        restored = load_model(tmp_path / "model")
    assert (restored.decision_function(test) == scores).all()


@pytest.mark.parametrize("name", NAMES)
def test_defaults_are_repeatable_and_leave_the_global_generator_alone(name):
    X, _, positives = problem(16)
    before = torch.get_rng_state()
    one, other = (classifier(name).fit(X, positives).decision_function(X) for _ in range(2))
    assert (one == other).all() and torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("name", ["smile", "smile-si"])
def test_smile_stops_before_it_learns_the_observed_labels_by_heart(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 60))
    truth = (rng.random((1400, 6)) < np.linspace(0.1, 0.9, 6)).astype(np.uint8)
    positives, settings = single_positive(truth[:400], seed=0), {"batch_size": 64, "lr": 0.003}
    early, last = (learn(name, X[:400], positives, settings, held_out=h) for h in (0.1, 0))
    losses = [metrics.ranking_loss(truth[400:], fit.scores(X[400:])) for fit in (early, last)]
    assert losses[0] < losses[1] - 0.03 and len(early.history) < len(last.history)
    assert early.soft_labels.shape == (400, 6) and (early.soft_labels >= positives).all()


AWKWARD = {
    "two rows": (np.eye(2), np.eye(2)),
    "one label": (np.arange(8.0)[:, None], np.arange(8)[:, None] % 2),
    "repeated rows": (np.repeat(np.eye(3), 10, axis=0), np.eye(3)[np.arange(30) % 3]),
    "none, several, never": (np.eye(4), np.array([[0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]])),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", NAMES)
def test_awkward_data_gives_finite_scores(name, case):
    X, positives = AWKWARD[case]
    model = classifier(name, epochs=3, mean_labels=None, priors=[0.6] * positives.shape[1])
    scores = model.fit(X, positives).decision_function(X + 0.5)
    assert scores.shape == positives.shape and np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("smile", "neighbours", 0),
        ("smile", "prior", (1, 0)),
        ("smile", "elbo_weight", -1),
        ("smile", "warm_up", 5),
        ("smile", "held_out", 1),
        ("smile-si", "bound", 0),
        ("smile-si", "trust", 2),
        ("an-ls", "smoothing", 0.5),
        ("glocal", "rank", 2.5),
        ("mlml", "row_weight", 0),
        ("d2ml", "rank_weight", -1),
        ("em", "alpha", -0.1),
        ("ll-r", "final_share", 2),
        ("gr", "positive_power", 0),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    X, _, positives = problem(20)
    with pytest.raises(ValueError, match=option):
        classifier(name, options={option: value}).fit(X, positives)
