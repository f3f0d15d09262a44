"""COMES's baselines and the prior estimators, against their authors' own functions."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import expit

from comes_nb.data.digits import digit_features
from comes_nb.experiments.protocols import UNTRAINED, inferred_grid
from comes_nb.experiments.trials import Trial
from comes_nb.fitting.fitted import Fitted
from comes_nb.learners.mlp import MLP
from comes_nb.methods.ccmn import CCMN, PairwiseCCMN
from comes_nb.methods.complementary import MLCLLoss, ctl_loss, gdf_loss
from comes_nb.priors.mixture import bbe, km

LOSSES = {
    "gdf_single": lambda inputs: gdf_loss,
    "gdf_multiple": lambda inputs: gdf_loss,
    "ctl": lambda inputs: ctl_loss,
    "mlcl_single": lambda inputs: MLCLLoss(inputs["transition"]),
    "mlcl_multiple": lambda inputs: MLCLLoss(inputs["transition"]),
    "ccmn_pml": lambda inputs: CCMN([0.25] * 5),
    "ccmn_pml_negative": lambda inputs: CCMN([0.875] * 5),
    "ccmn_pml_clamped": lambda inputs: CCMN([0.875] * 5, clamp=True),
}


@pytest.mark.parametrize("name", LOSSES)
def test_loss_equals_the_authors(oracle, name):
    inputs, expected = oracle["inputs"], oracle["losses"][name]
    logits = torch.tensor(inputs["logits"], dtype=torch.float64, requires_grad=True)
    candidates = torch.tensor(inputs["candidates"])
    if name.endswith("single"):
        candidates = 1 - torch.tensor(inputs["single_complementary"])
    given = 3 * logits - 4 if expected["inputs"][0] == "3*logits - 4" else logits
    value = LOSSES[name](inputs)(given, candidates)
    value.backward()
    assert value.item() == pytest.approx(expected["value"], abs=expected["abs_tolerance"])
    np.testing.assert_allclose(logits.grad, expected["gradient"], atol=expected["abs_tolerance"])


def test_pairwise_ccmn_equals_the_papers_table(oracle):
    g, s = np.array(oracle["inputs"]["logits"]), np.array(oracle["inputs"]["candidates"])
    rho, threshold, total = np.linspace(0.1, 0.5, 5), 0.2, 0.0
    for row, candidates in zip(g, s, strict=True):
        for j, k in itertools.combinations(range(5), 2):
            up, down = expit(row[k] - row[j]), expit(row[j] - row[k])
            total += {
                (1, 0): up / (1 - rho[k]),
                (0, 1): down / (1 - rho[j]),
                (0, 0): -(rho[j] * up + rho[k] * down) / ((1 - rho[j]) * (1 - rho[k])),
                (1, 1): 0,
            }[candidates[j], candidates[k]]
        up, down = expit(threshold - row), expit(row - threshold)
        total += np.where(candidates, up, (down - rho * up) / (1 - rho)).sum()
    logits = torch.tensor(np.c_[g, np.full(len(g), threshold)])
    assert PairwiseCCMN(rho)(logits, torch.tensor(s)).item() == pytest.approx(total / len(g))


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_min_max_decisions(oracle, threshold):
    rule = Fitted(torch.nn.Identity(), threshold, min_max=True)
    expected = oracle["other"][f"minmax_prediction_{threshold}"]["value"]
    assert rule.decide(np.array(oracle["inputs"]["logits"])).tolist() == expected


def test_mixture_estimators_equal_the_authors(oracle):
    component, mixture = (
        np.array(oracle["inputs"][f"{k}_scores"]) for k in ("component", "mixture")
    )
    assert bbe(component, mixture) == pytest.approx(oracle["other"]["bbe"]["value"])
    expected = oracle["other"]["km"]
    for version in (1, 2):
        estimate = km(component[:, None], mixture[:, None], version=version)
        assert estimate == pytest.approx(
            expected["value"][f"KM{version}"], abs=expected["abs_tolerance"]
        )


def test_the_untrained_row_keeps_its_initial_weights():
    (run,) = inferred_grid(["digits"], [UNTRAINED], 1)
    trial = Trial(run, digit_features())
    initial = MLP(trial.X.shape[1], run.settings["hidden"], 10, seed=run.seeds["model"])
    for before, after in zip(initial.parameters(), trial.fit().network.parameters(), strict=True):
        torch.testing.assert_close(after.cpu(), before, atol=1e-10, rtol=0)


def test_the_inferred_set_up_yields_to_a_row_and_spares_other_methods():
    rows = ["comes-rl", {"method": "comes-rl", "options": {"beta": 0.0}}, "auto"]
    flooded, own, auto, elsewhere, *_ = inferred_grid(["mirflickr-5000", "YeastCC"], rows, 1)
    assert [run.options["beta"] for run in (flooded, own, elsewhere)] == [9, 0, 0]
    assert "label_power" not in auto.settings and auto.tags["rule"] == "own"
