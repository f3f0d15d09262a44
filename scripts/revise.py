"""Record built-in methods and prior estimators in nbs/experiments/revisions.toml.

    python scripts/revise.py smile pooled

A new name gets revision 1. One whose small seeded fit has changed gets the next revision, which
retires its recorded runs. Use --force for a change that so small a fit does not show.
"""

import argparse
import json
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from comes_nb.data.dataset import Dataset
from comes_nb.data.digits import digit_features
from comes_nb.experiments.trials import Run, Trial
from comes_nb.methods.registry import get_method
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

TABLE = Path(__file__).resolve().parents[1] / "nbs/experiments/revisions.toml"
_ROWS = 400  # enough for every label to occur, and quick for every method
_SMALL = {"epochs": 4, "batch_size": 40, "hidden": (16,)}
_DRAWS = {"candidate": "case-a", "noisy": "case-a", "single-positive": "single-positive"}
_TOLERANCE = 2e-3  # of the projections' size


@cache
def _digits() -> Dataset:
    data = digit_features()
    assert data.truth is not None
    return Dataset(data.X[:_ROWS], data.truth[:_ROWS], name="digits")


def _fit_signature(method: str, supervision: str, priors: str) -> list[float]:
    drawn: dict[str, Any] = {"labels": _DRAWS[supervision], "rate": 0.3, "supervision": supervision}
    trial = Trial(Run("digits", method, priors=priors, settings=_SMALL, **drawn), _digits(), "cpu")
    fitted = trial.fit()
    scores = fitted.scores(trial.X[trial.test])
    directions = np.random.default_rng(0).normal(size=(4, scores.size)) / np.sqrt(scores.size)
    return [*map(float, directions @ scores.ravel()), float(fitted.decide(scores).mean())]


def signature(kind: str, name: str) -> dict[str, list[float]]:
    """Return a built-in's signature for each kind of labels; `kind` is "methods" or "priors"."""
    if kind == "priors":
        return {"candidate": _fit_signature("priors", "candidate", name)}
    supervisions = (each for each in _DRAWS if each in get_method(name).supervisions)
    return {each: _fit_signature(name, each, "true") for each in supervisions}


def same_signature(recorded: list[float], found: list[float]) -> bool:
    """Tell whether two signatures differ by no more than rounding."""
    (*before, share), (*after, new_share) = recorded, found
    close = np.linalg.norm(np.subtract(before, after)) <= _TOLERANCE * np.linalg.norm(before)
    return bool(close and abs(share - new_share) < 0.01)  # a few of the 400 decisions may tip


def revised(kind: str, name: str, entry: dict, force: bool) -> dict:
    """Return a name's entry as the code is now."""
    found = signature(kind, name)
    rounded = {labels: [float(f"{x:.6g}") for x in values] for labels, values in found.items()}
    holds = all(same_signature(entry[labels], found[labels]) for labels in found if labels in entry)
    if entry and holds and not force:
        return entry | {labels: rounded[labels] for labels in rounded if labels not in entry}
    options = {"options": list(get_method(name).options)} if kind == "methods" else {}
    return {"revision": entry.get("revision", 0) + 1, **options, **rounded}


def main() -> None:
    """Rewrite the entries named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--force", action="store_true", help="raise the revision in any case")
    arguments = parser.parse_args()
    table = tomllib.loads(TABLE.read_text("utf-8"))
    for name in arguments.names:
        kind = "priors" if name in PRIOR_ESTIMATORS else "methods"
        table[kind][name] = revised(kind, name, table[kind].get(name, {}), arguments.force)
        print(f"{name} is at revision {table[kind][name]['revision']}")
    lines = ["# Written by scripts/revise.py; see nbs/api/experiments/revisions.ipynb."]
    for kind, entries in table.items():
        for name, entry in sorted(entries.items()):
            lines += ["", f"[{kind}.{json.dumps(name)}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in entry.items()]
    TABLE.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
