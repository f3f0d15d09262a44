"""Take stock of figures/runs: what each experiment cost, and which records none uses any more.

    python scripts/records.py [--delete]

Every experiment notebook is executed in the paper profile, without data, so nothing is trained.
The cost is written to figures/timings/benchmark_cost.*.
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from comes_nb.experiments import notebook, runner, store
from comes_nb.experiments._timing import save_timings
from comes_nb.experiments.reports import plain_table
from comes_nb.experiments.trials import Run

FIGURES = notebook.output_folder("paper")
STORE = store.Store(FIGURES / "runs")


def records_of(path: Path, scratch: str) -> dict[str, dict]:
    """Return the records that a notebook reads, by their keys, with the tags that it gives them."""
    used: dict[str, dict] = {}

    def watched(runs: Iterable[Run], *given: Any, **options: Any) -> pd.DataFrame:
        runs = list(runs)
        for run, found in zip(runs, STORE.find(list(map(store.describe, runs))), strict=True):
            if found:
                record = max(found, key=lambda record: record["finished"])
                used[record["key"]] = record | {"tags": store.plain(run.tags)}
        return runner.run_grid(runs, *given, **options)

    shell = InteractiveShell.instance()
    shell.reset()
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    with (
        mock.patch.object(notebook, "run_grid", watched),
        mock.patch.object(notebook.Experiment, "save_figure"),
        capture_output(),
    ):
        for cell in cells:
            shell.run_cell(cell.source).raise_error()
            if "parameters" in cell.metadata.get("tags", ()):
                shell.push({"profile": "paper", "out": scratch})
    plt.close("all")
    return used


def cost(name: str, records: dict[str, dict]) -> dict:
    """Return a row of the table of costs."""
    seconds = [record.get("cpu_seconds", record.get("seconds", 0)) for record in records.values()]
    by_clock = sum("cpu_seconds" not in record for record in records.values())
    return {
        "Notebook": name,
        "Runs": len(seconds),
        "By the clock": by_clock,
        "CPU hours": sum(seconds) / 3600,
    }


def main() -> None:
    """Write the table of costs, and list or delete the unused records."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--delete", action="store_true", help="delete the unused records")
    delete = parser.parse_args().delete
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(COMES_NB_DATA=f"{scratch}/no-data", COMES_NB_OFFLINE="1")
        used = {
            name: records_of(path, scratch)
            for name, path in notebook.experiment_notebooks().items()
            if ".run(" in path.read_text("utf-8")  # the others read no records
        }
    every = {key: record for records in used.values() for key, record in records.items()}
    rows = [cost(name, records) for name, records in (used | {"all": every}).items()]
    note = (
        "A run that several notebooks share counts in each, and once in all. Runs by the clock "
        "have no CPU time in their records, and count with their duration."
    )
    table = plain_table(
        "What retraining the recorded runs costs", pd.DataFrame(rows), [note], digits=2
    )
    save_timings(table, "cost")

    unused = [record["run"] for record in STORE.records() if record["key"] not in every]
    for (data, method), count in Counter((run["data"], run["method"]) for run in unused).items():
        print(f"{data}: {count} of {method}")
    if delete:
        STORE.keep_only(every.values())
    fate = "were deleted" if delete else "are not"
    print(f"{len(every)} records are used, and {len(unused)} {fate}.")


if __name__ == "__main__":
    main()
