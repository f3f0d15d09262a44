"""A built-in's revision number changes when its behaviour does, and only then."""

import runpy
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from comes_nb import losses
from comes_nb.experiments import store
from comes_nb.experiments.fingerprint import fingerprint
from comes_nb.experiments.store import describe
from comes_nb.experiments.trials import Run
from comes_nb.learners import training
from comes_nb.methods.registry import BUILT_IN, get_method
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

SCRIPT = runpy.run_path(str(Path(__file__).resolve().parents[1] / "scripts/revise.py"))
signature, same_signature = SCRIPT["signature"], SCRIPT["same_signature"]
REVISED = [("methods", method.name) for method in BUILT_IN]
REVISED += [("priors", name) for name in PRIOR_ESTIMATORS]


@pytest.fixture
def table(pytestconfig, monkeypatch):
    """The revision table, in a copy that the library reads and a test may edit."""
    copy = tomllib.loads((pytestconfig.rootpath / "nbs/experiments/revisions.toml").read_text())
    read = store.packaged
    monkeypatch.setattr(
        store, "packaged", lambda name: copy if name == "revisions.toml" else read(name)
    )
    return copy


@pytest.mark.parametrize("kind, name", REVISED, ids=[name for _, name in REVISED])
def test_behaviour_is_that_of_the_revision(table, kind, name):
    remedy = f"if the change is meant, run: python scripts/revise.py {name}"
    for labels, found in signature(kind, name).items():
        assert labels in table[kind].get(name, {}), remedy
        assert same_signature(table[kind][name][labels], found), remedy


@pytest.mark.parametrize("name", ["comes-hl", "comes-rl", "bce"])
def test_the_guard_sees_a_gradient_that_is_a_twentieth_larger(table, monkeypatch, name):
    backward = training._backward
    monkeypatch.setattr(
        training, "_backward", lambda *given: backward(*given[:-1], 1.05 * given[-1])
    )
    found = signature("methods", name)["candidate"]
    assert not same_signature(table["methods"][name]["candidate"], found)


@pytest.mark.parametrize("kind, name", [("methods", "comes-hl"), ("priors", "bbe")])
def test_a_raised_revision_retires_its_own_runs_only(table, kind, name):
    own, other = Run("digits", "comes-hl", priors="bbe"), Run("digits", "bce")
    before = describe(own), describe(other)
    table[kind][name]["revision"] += 1
    assert describe(own) != before[0] and describe(other) == before[1]


def test_a_new_option_counts_once_it_is_set(table, monkeypatch):
    grown = replace(get_method("bce"), options={"smoothing": 0.0})
    before = describe(Run("digits", "bce"))
    monkeypatch.setattr(store, "BUILT_IN", [grown])
    assert describe(Run("digits", grown)) == before
    assert describe(Run("digits", grown, options={"smoothing": 0.1})) != before


def test_a_measure_survives_a_rewritten_helper(monkeypatch):
    def measure(trial):
        return {"risk": losses.pairwise_risk(trial.X, trial.labels)}

    before = describe(Run("digits", "bce", measure=measure)), fingerprint(measure)
    monkeypatch.setattr(losses, "_BLOCK", 7)
    assert describe(Run("digits", "bce", measure=measure)) == before[0]
    assert fingerprint(measure) != before[1]  # as part of a user's method, it would count
    monkeypatch.setattr(losses.pairwise_risk, "revision", 2, raising=False)
    assert describe(Run("digits", "bce", measure=measure)) != before[0]
