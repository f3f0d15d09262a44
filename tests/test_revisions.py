"""A built-in's revision number changes when its behaviour does, and only then."""

import runpy
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from scipy import sparse

import comes_nb
from comes_nb import ComesClassifier, losses
from comes_nb.experiments import equal_terms, store
from comes_nb.experiments.fingerprint import fingerprint
from comes_nb.experiments.store import describe
from comes_nb.experiments.trials import Run
from comes_nb.learners import training
from comes_nb.learners.choice import LEARNERS
from comes_nb.learners.kernel import fit_kernel
from comes_nb.methods.registry import BUILT_IN, get_method
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

SCRIPT = runpy.run_path(str(Path(__file__).resolve().parents[1] / "scripts/revise.py"))
fits, same_signature = SCRIPT["fits"], SCRIPT["same_signature"]
REVISED = [("methods", method.name) for method in BUILT_IN]
REVISED += [("priors", name) for name in PRIOR_ESTIMATORS]
REVISED += [("measures", name) for name in SCRIPT["MEASURES"]]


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
    for label, fit in fits(kind, name).items():
        assert label in table[kind].get(name, {}), remedy
        assert same_signature(table[kind][name][label], fit()), f"{label}: {remedy}"


def still_holds(table, kind, name, label):
    return same_signature(table[kind][name][label], fits(kind, name)[label]())


@pytest.mark.parametrize("name", ["comes-hl", "comes-rl", "bce"])
def test_the_guard_sees_a_gradient_that_is_a_twentieth_larger(table, monkeypatch, name):
    backward = training._backward
    monkeypatch.setattr(
        training, "_backward", lambda *given: backward(*given[:-1], 1.05 * given[-1])
    )
    assert not still_holds(table, "methods", name, "candidate")


def test_the_guard_sees_a_text_learner_that_is_broken(table, monkeypatch):
    def broken_on_texts(problem):
        learned = fit_kernel(problem)
        if sparse.issparse(problem.matrix):
            learned.chances[:] = learned.chances[::-1].copy()  # each row gets another's scores
        return learned

    monkeypatch.setitem(LEARNERS, "kernel", broken_on_texts)
    assert still_holds(table, "methods", "auto", "candidate")  # the dense digits miss it
    assert not still_holds(table, "methods", "auto", "text")


def test_the_guard_sees_checked_rows_that_are_ignored(table, monkeypatch):
    fit = ComesClassifier.fit
    monkeypatch.setattr(ComesClassifier, "fit", lambda self, X, y, truth: fit(self, X, y))
    assert still_holds(table, "methods", "auto", "text")
    assert not still_holds(table, "methods", "auto", "checked")


def test_the_guard_sees_sources_that_are_reduced_to_their_majority(table, monkeypatch):
    def majority(sources):
        given = (sum(tags, []) for tags in zip(*sources.values(), strict=True))
        return [sorted({tag for tag in row if row.count(tag) >= 2}) for row in given]

    monkeypatch.setattr(comes_nb, "Sources", majority)
    assert not still_holds(table, "methods", "auto", "sources")


def test_the_guard_sees_a_changed_protocol(table, monkeypatch):
    monkeypatch.setattr(equal_terms, "best_cut", lambda *_: 0.0)  # no threshold is tuned
    assert not still_holds(table, "measures", "on_equal_terms", "results")


def test_a_measures_revision_is_in_the_key_of_its_runs(table):
    def key():
        def on_equal_terms(trial):
            return {}

        on_equal_terms.__module__ = "comes_nb.experiments.equal_terms"
        return describe(Run("digits", "bce", measure=store.with_revision(on_equal_terms)))

    before = key()
    assert before == describe(Run("digits", "bce", measure=equal_terms.on_equal_terms))
    table["measures"]["on_equal_terms"]["revision"] += 1
    assert key() != before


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
