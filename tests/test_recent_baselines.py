"""PML-NI, NLR, PLAIN, EM, LL-R, LL-Ct and GR, against what their authors' code returns."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.preprocessing import MinMaxScaler, minmax_scale

from comes_nb import ComesClassifier, metrics
from comes_nb.fitting.fitted import min_max
from comes_nb.fitting.task import Task
from comes_nb.labels import case_a
from comes_nb.methods import _solvers, registry
from comes_nb.methods._solvers import with_constant
from comes_nb.methods.denoising import clean_weights, cut_weights, remove_noise
from comes_nb.methods.fitting import fit_method
from comes_nb.methods.plain import label_graph, propagate, row_graph
from comes_nb.methods.registry import get_method
from comes_nb.methods.single_positive import entropy_loss, large_loss

ORACLE = json.loads((Path(__file__).parent / "fixtures/oracle_recent.json").read_text())
GIVEN = {name: np.array(values) for name, values in ORACLE["inputs"].items()}
S = GIVEN["candidates"].astype(np.uint8)
FOR_CANDIDATES = ["pml-ni", "nlr", "plain"]


def cases(part, *prefixes):
    chosen = {name: case for name, case in ORACLE[part].items() if name.startswith(prefixes)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def assert_loss(case, loss, tolerance):
    logits = torch.tensor(GIVEN["logits"], requires_grad=True)
    value = loss(logits, torch.tensor(GIVEN["single_positive"]).double())
    value.backward()
    assert value.item() == pytest.approx(case["value"], abs=tolerance)
    np.testing.assert_allclose(logits.grad, case["gradient"], atol=tolerance)


def in_epoch(name, epoch, epochs, **options):
    """Return a method's loss as the training loop calls it, in an epoch counted from 1."""
    method = get_method(name)
    settings, options = method.configure({"epochs": epochs}, options)
    loss = method.loss(Task(None, GIVEN["single_positive"], settings, options=options))
    loss.begin_epoch(epoch - 1)
    return lambda logits, positives: loss(logits, positives, torch.arange(len(logits)))


@cases("losses", "em")
def test_em_equals_the_authors(case):
    """They add 1e-5 inside each logarithm."""
    assert_loss(case, lambda *batch: entropy_loss(*batch, **case["params"]), 5e-5)


@pytest.mark.parametrize("epoch", [1, 4, 10])
@pytest.mark.parametrize("name", ["ll-r", "ll-ct"])
def test_large_loss_equals_the_authors(name, epoch):
    case = ORACLE["losses"][f"{name.replace('-', '_')}_epoch{epoch}"]
    assert_loss(case, in_epoch(name, epoch, 10, final_share=9 * case["params"]["delta"]), 1e-6)


def test_large_loss_never_rejects_an_observed_label():
    logits, positives = torch.zeros(2, 2), torch.eye(2)
    assert large_loss(logits, positives, share=1, correct=False) == pytest.approx(np.log(2) / 2)


@cases("losses", "gr")
def test_gr_equals_the_authors(case):
    epoch, epochs, warm_up = (case["params"][name] for name in ("epoch", "epochs", "warm_up"))
    assert_loss(case, in_epoch("gr", epoch - warm_up, epochs - warm_up), 1e-6)


def test_gr_has_a_gradient_at_any_logit():
    logits = torch.tensor([[-1e4, 1e4, -1e4, 1e4]], requires_grad=True)
    in_epoch("gr", 1, 1)(logits, torch.tensor([[0.0, 0, 1, 1]])).backward()
    assert logits.grad.isfinite().all()


@cases("fits", "nlr")
def test_nlr_equals_the_authors(case):
    X, _, new = (GIVEN[name] for name in case["inputs"])
    names = {"agreement": "beta", "ridge": "gamma", "noise_weight": "lambda"}
    options = {ours: case["params"][theirs] for ours, theirs in names.items()}
    weights, false = remove_noise(X, S, 100, **options)
    np.testing.assert_allclose(weights, case["weights_positive"], atol=1e-9)
    assert (false == np.array(case["noise"])).all()

    fitted = fit_method(
        "nlr", X, S, settings={"standardize": False}, options=options | {"intercept": False}
    )
    np.testing.assert_allclose(fitted.scores(new) + 0.5, case["new_scores"], atol=1e-5)
    theirs = min_max(np.array(case["training_scores"]))
    clear = np.abs(theirs - 0.9) > 0.02
    assert (fitted.decide(fitted.scores(X)) == (theirs > 0.9))[clear].all()


@cases("fits", "pml_ni")
def test_pml_ni_equals_the_authors(case):
    X = with_constant(GIVEN["features"])
    given = case["params"]
    W = clean_weights(X, S, int(given["max_iter"]), given["lambda"], given["beta"], given["gamma"])
    np.testing.assert_allclose(W, case["weights"], atol=1e-8)
    if "threshold_labels" in case:
        cut = cut_weights(X @ W, GIVEN[case["threshold_labels"]])
        np.testing.assert_allclose(cut, case["threshold_weights"], atol=1e-6)
        cuts = with_constant(X @ W - W[-1]) @ cut  # their code leaves the bias out here
        predicted = cuts[:, None] <= X @ W
        assert (predicted == np.array(case["training_predictions"])).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_pml_ni_folds_its_scaling_and_its_cut_into_the_weights(form):
    X, new = GIVEN["shifted_features"], GIVEN["shifted_new_features"]
    scaler = MinMaxScaler((-1, 1)).fit(X)
    scaled, scaled_new = (with_constant(scaler.transform(rows)) for rows in (X, new))
    W = clean_weights(scaled, S, 500, 10, 0.5, 0.5)
    cuts = with_constant(scaled_new @ W) @ cut_weights(scaled @ W, S)
    fitted = fit_method("pml-ni", form(X), S, settings={"standardize": form is np.asarray})
    np.testing.assert_allclose(fitted.scores(form(new)), scaled_new @ W - cuts[:, None], atol=1e-5)


def test_plain_equals_the_authors():
    expected = {name: case["value"] for name, case in ORACLE["other"].items()}
    G, C = row_graph(GIVEN["features"], 10), label_graph(S)
    np.testing.assert_allclose(G.toarray(), expected["plain_example_graph"], atol=1e-6)
    np.testing.assert_allclose(C, expected["plain_label_graph"], atol=1e-9)
    later = minmax_scale(propagate(expit(GIVEN["logits"]), S, G, C, 1.0, 0.1, 0.01))
    np.testing.assert_allclose(later, expected["plain_targets_later_epoch"], atol=1e-5)
    fitted = fit_method("plain", GIVEN["features"], S, settings={"epochs": 1, "standardize": False})
    np.testing.assert_allclose(fitted.soft_labels, expected["plain_targets_first_epoch"], atol=1e-5)


def test_plain_takes_all_its_steps_when_the_graphs_weigh_much():
    G, C, P = row_graph(GIVEN["features"], 10), label_graph(S), expit(GIVEN["logits"])
    Z = S.astype(float)
    for _ in range(200):
        Z -= 0.01 * ((Z - P) + 2 * (Z - S) + 40 * (Z - G @ Z) + 10 * (Z - Z @ C))
    np.testing.assert_allclose(propagate(P, S, G, C, 2, 40, 10), Z, rtol=1e-6)


def test_plain_counts_past_the_range_of_its_labels_type():
    np.testing.assert_allclose(label_graph(np.tile(S, (40, 1))), label_graph(S))


def test_plain_keeps_dropout_on():
    scores = [
        fit_method("plain", GIVEN["features"], S, settings={"epochs": 2, "dropout": share}).history
        for share in (0.0, 0.5)
    ]
    assert all(one != other for one, other in zip(*scores, strict=True))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", FOR_CANDIDATES)
def test_learns_from_candidates(name, form):
    X = np.random.default_rng(0).normal(size=(400, 6))
    truth = X[:, :4] > 0.5
    settings = {"epochs": 8, "optimizer": "adam"} if name == "plain" else {}
    fitted = fit_method(name, form(X[:300]), case_a(truth[:300], 0.3, seed=0), settings=settings)
    assert metrics.ranking_loss(truth[300:], fitted.scores(form(X[300:]))) < 0.1


AWKWARD = {
    "two rows": (np.eye(2), np.eye(2)),
    "one label": (np.arange(8.0)[:, None], np.arange(8)[:, None] % 2),
    "constant features": (np.ones((9, 2)), np.eye(3)[np.arange(9) % 3]),
    "always, never": (np.eye(4), np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 1, 0]])),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", FOR_CANDIDATES)
def test_awkward_data_gives_finite_scores(name, case):
    X, candidates = AWKWARD[case]
    scores = fit_method(name, X, candidates).scores(X + 0.5)
    assert scores.shape == candidates.shape and np.isfinite(scores).all()


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("pml-ni", "rank_weight", -1),
        ("nlr", "ridge", 0),
        ("nlr", "agreement", "much"),
        ("plain", "neighbours", 2.5),
        ("plain", "row_weight", 500),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises(ValueError, match=option):
        ComesClassifier(name, options={option: value}).fit(GIVEN["features"], S)


@pytest.mark.parametrize("name", ["pml-ni", "nlr"])
def test_too_many_features_are_refused(monkeypatch, name):
    monkeypatch.setattr(_solvers, "_MOST_FEATURES", 4)
    with pytest.raises(ValueError, match="at most 4 of them, not 5"):
        fit_method(name, GIVEN["features"], S)


def test_a_baselines_name_is_taken():
    with pytest.raises(ValueError, match="built-in"):
        registry.register(replace(get_method("an"), name="EM"))
