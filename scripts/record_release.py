"""Measure the `auto` of release e7b1692 on the grid of the `beyond` experiment.

That code is no longer in the package, so its results are kept in nbs/experiments/released.csv:

    git worktree add ../released e7b1692
    PYTHONPATH=../released python scripts/record_release.py RUNS_FOLDER
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import comes_nb as cn
from comes_nb.experiments.protocols import grid
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.trials import Source

# As in nbs/experiments/beyond.ipynb, which that release lacks.
WHOLE = ["yeast", "scene", "emotions", "medical", "CAL500", "flags"]
SAMPLED, ROWS = ["rcv1-s1", "tmc2007", "corel5k"], 2000
CONDITIONS = [("case-a", 0.0), ("case-a", 0.1), ("case-a", 0.5), ("unequal", 0.9)]


def sample(name: str) -> cn.Dataset:
    """Return a fixed sample of a catalog set's rows."""
    data = cn.load(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(data.labels))[:ROWS])
    return cn.Dataset(data.X[rows], data.labels[rows])


def main() -> None:
    """Train what the folder lacks, and write the table."""
    sets: list[str | Source] = [
        *WHOLE,
        *(Source(f"{name}-{ROWS}", partial(sample, name)) for name in SAMPLED),
    ]
    rows = [
        {"method": "auto", "labels": kind, "rate": rate, "tags": {"labels": kind, "rate": rate}}
        for kind, rate in CONDITIONS
    ]
    results: pd.DataFrame = run_grid(
        grid(sets, rows, 5, folds=5, priors="pooled"), sys.argv[1], jobs=2
    )
    kept = results[["data", "labels", "rate", "fold", "average_precision", "hamming_loss"]]
    kept.to_csv(Path(__file__).resolve().parents[1] / "nbs/experiments/released.csv", index=False)


if __name__ == "__main__":
    main()
