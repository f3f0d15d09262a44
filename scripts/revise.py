"""Record built-in methods, prior estimators and measures in nbs/experiments/revisions.toml.

    python scripts/revise.py smile pooled on_equal_terms

A new name gets revision 1. One whose small seeded fits have changed gets the next revision, which
retires its recorded runs. Use --force for a change that such small fits do not show.
"""

import argparse
import json
import tomllib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from scipy import sparse

import comes_nb as cn
from comes_nb.data.dataset import Dataset
from comes_nb.data.digits import digit_features
from comes_nb.experiments import equal_terms, loss_study, protocols, regret
from comes_nb.experiments.trials import Run, Trial
from comes_nb.methods.registry import get_method
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

Signature = list[float]
TABLE = Path(__file__).resolve().parents[1] / "nbs/experiments/revisions.toml"
_ROWS = 400  # enough for every label to occur, and quick for every method
_SMALL = {"epochs": 4, "batch_size": 40, "hidden": (16,)}
_DRAWS = {"candidate": "case-a", "noisy": "case-a", "single-positive": "single-positive"}
_TOLERANCE = 2e-3  # of the projections' size: far above rounding, and far below a changed loss
_COUNTS = {"K", "rating_corrected"}  # these would drown the metrics, which are at most 1
_TIPPED = 0.01  # the share of decisions that rounding may change


def _projected(scores: np.ndarray, predicted: np.ndarray) -> Signature:
    """Return four random projections of the scores, and the share of labels predicted."""
    directions = np.random.default_rng(0).normal(size=(4, scores.size)) / np.sqrt(scores.size)
    return [*map(float, directions @ scores.ravel()), float(predicted.mean())]


@cache
def _digits() -> Dataset:
    data = digit_features()
    assert data.truth is not None
    return Dataset(data.X[:_ROWS], data.truth[:_ROWS], name="digits")


def _on_digits(method: str, supervision: str, priors: str, is_sparse: bool = False) -> Signature:
    data = _digits()
    settings: dict[str, Any] = dict(_SMALL)
    if is_sparse:
        data = replace(data, X=sparse.csr_matrix(data.X * (data.X > 0.9)))
        settings["scaling"] = "z-score" if method == "comes-hl" else None  # as in Table 2
    drawn: dict[str, Any] = {"labels": _DRAWS[supervision], "rate": 0.3, "supervision": supervision}
    trial = Trial(Run("digits", method, priors=priors, settings=settings, **drawn), data, "cpu")
    fitted = trial.fit()
    scores = fitted.scores(trial.X[trial.test])
    return _projected(scores, fitted.decide(scores))


_TOPICS = {
    "billing": "billing invoice refund charged payment receipt overcharged",
    "login": "login password locked username reset signin account",
    "delivery": "delivery parcel courier late tracking shipped address",
    "quality": "quality broken scratched faulty damaged cracked missing",
}
_TEXTS = 240  # the last 40 are new rows
_TRAINED = 200
_CHECKED = 60


@cache
def _tickets() -> tuple[list[str], np.ndarray]:
    """Made-up texts and their true labels. RandomState's stream is the same in every NumPy."""
    rng = np.random.RandomState(0)
    truth = rng.rand(_TEXTS, len(_TOPICS)) < 0.3
    telling = [words.split() for words in _TOPICS.values()]
    # The vocabulary must be large: a small one is made dense, and never reaches the text learner.
    filler = ["".join(rng.choice(list(ascii_lowercase), 8)) for _ in range(600)]
    filler += 4 * [word for words in telling for word in words]
    texts = []
    for row in truth:
        words = [rng.choice(telling[label]) for label in np.flatnonzero(row) for _ in range(2)]
        texts.append(" ".join(rng.permutation([*words, *rng.choice(filler, 10)])))
    return texts, truth


def _named(labels: np.ndarray) -> list[list[str]]:
    return [[name for name, has in zip(_TOPICS, row, strict=True) if has] for row in labels]


def _on_texts(checked: bool = False, sources: bool = False) -> Signature:
    """Fit the default as a user does, from raw texts and the names of their tags."""
    texts, truth = _tickets()
    truth = truth[:_TRAINED]
    rng = np.random.RandomState(1)
    raters = {
        f"wrong {rate}": _named(truth ^ (rng.rand(*truth.shape) < rate)) for rate in (0.1, 0.2, 0.3)
    }
    tags = cn.Sources(raters) if sources else raters["wrong 0.2"]
    answers = [*_named(truth[:_CHECKED]), *[None] * (_TRAINED - _CHECKED)] if checked else None
    model = cn.ComesClassifier(random_state=0, device="cpu")
    model.fit(texts[:_TRAINED], tags, truth=answers)
    new = texts[_TRAINED:]
    return _projected(model.predict_proba(new), model.predict(new))


def _measured(run: Run, data: Dataset) -> Signature:
    """Return the numbers that a measure gives. They hold no share of decisions, so that is 0."""
    assert run.measure is not None
    results = run.measure(Trial(run, data, "cpu"))
    names = sorted(set(results) - _COUNTS)
    return [*(float(results[name]) for name in names), 0]


def _measure_run(name: str) -> tuple[Run, Dataset]:
    """Return a small run that uses the named measure, and its data."""
    data = digit_features()
    if name == "both_rules":
        return protocols.inferred_grid(["digits"], ["comes-hl"], 1, quick=True)[0], data
    if name == "on_equal_terms":
        return equal_terms.fair_grid(["digits"], ["bce"], 1, equal_terms.NETWORK | _SMALL)[0], data
    if name == "by_each_criterion":
        return loss_study.study_runs(quick=True)[-1], data
    if name == "measure_regret":
        source = regret.logistic_source(_ROWS, draw=0)
    else:
        source = regret.sampled_source("digits", _ROWS, draw=0)
    runs = regret.regret_grid([(source, 0)], steps=10)
    return next(run for run in runs if run.method == "likelihood"), source.load()


MEASURES = (
    "both_rules",
    "on_equal_terms",
    "by_each_criterion",
    "measure_regret",
    "measure_metrics",
)


def fits(kind: str, name: str) -> dict[str, Callable[[], Signature]]:
    """Return the small fits that guard a name; `kind` is "methods", "priors" or "measures"."""
    if kind == "measures":
        return {"results": lambda: _measured(*_measure_run(name))}
    method = "priors" if kind == "priors" else name  # that method predicts the priors alone
    priors = name if kind == "priors" else "true"
    supervisions = [each for each in _DRAWS if each in get_method(method).supervisions]
    found = {each: partial(_on_digits, method, each, priors) for each in supervisions}
    if name in ("comes-hl", "auto"):  # the first stands for the shared training loop
        found["sparse"] = partial(_on_digits, method, "candidate", priors, is_sparse=True)
    if name == "auto":
        found["text"] = partial(_on_texts)
        found["checked"] = partial(_on_texts, checked=True)
        found["sources"] = partial(_on_texts, sources=True)
    return dict(found)


def same_signature(recorded: Signature, found: Signature) -> bool:
    """Tell whether two signatures differ by no more than rounding."""
    if len(recorded) != len(found):
        return False
    *before, share_before = recorded
    *after, share_after = found
    distance = np.linalg.norm(np.subtract(before, after))
    is_close = distance <= _TOLERANCE * np.linalg.norm(before)
    return bool(is_close and abs(share_before - share_after) < _TIPPED)


def revised(kind: str, name: str, entry: dict, force: bool) -> dict:
    """Return a name's entry as the code is now. A fit that the entry lacks is only added."""
    found = {label: [float(f"{x:.6g}") for x in fit()] for label, fit in fits(kind, name).items()}
    holds = all(same_signature(entry[label], found[label]) for label in found if label in entry)
    if entry and holds and not force:
        return entry | {label: found[label] for label in found if label not in entry}
    options = {"options": list(get_method(name).options)} if kind == "methods" else {}
    return {"revision": entry.get("revision", 0) + 1, **options, **found}


def kind_of(name: str) -> str:
    """Return the section of the table in which a name belongs."""
    if name in MEASURES:
        return "measures"
    return "priors" if name in PRIOR_ESTIMATORS else "methods"


def main() -> None:
    """Rewrite the entries named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--force", action="store_true", help="raise the revision in any case")
    arguments = parser.parse_args()
    table = tomllib.loads(TABLE.read_text("utf-8"))
    for name in arguments.names:
        section = table[kind_of(name)]
        section[name] = revised(kind_of(name), name, section.get(name, {}), arguments.force)
        print(f"{name} is at revision {section[name]['revision']}")
    lines = ["# Written by scripts/revise.py; see nbs/api/experiments/store.ipynb."]
    for kind, entries in table.items():
        for name, entry in sorted(entries.items()):
            lines += ["", f"[{kind}.{json.dumps(name)}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in entry.items()]
    TABLE.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
