"""The benchmark stays as it was frozen, and a newcomer is tuned as its rivals are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from torch.nn.functional import binary_cross_entropy_with_logits

import comes_nb as cn
from comes_nb.experiments import benchmark, ranks
from comes_nb.experiments.equal_terms import NETWORK, fair_grid
from comes_nb.experiments.reports import plain_table
from comes_nb.experiments.runner import run_grid
from comes_nb.notes import ComesWarning


def signed(task):
    sign = task.options["sign"]
    return lambda logits, tags: binary_cross_entropy_with_logits(sign * logits, tags)


NEWCOMER = cn.Method("signed", loss=signed, options={"sign": -1})


def test_a_newcomers_own_option_is_tuned(tmp_path):
    tuned = replace(NEWCOMER, search=[{"sign": -1}, {"sign": 1}])
    results = run_grid(fair_grid(["digits"], [tuned], 1, NETWORK | {"epochs": 2}), tmp_path)
    assert results.chosen_sign[0] == 1 and "chosen_lr" not in results


def test_an_untuned_option_is_named():
    with pytest.warns(ComesWarning, match="to tune sign"):
        fair_grid(["digits"], [NEWCOMER])


def test_a_larger_search_is_refused():
    with pytest.raises(ValueError, match="tries 2 settings"):
        fair_grid(["digits"], [replace(NEWCOMER, search=[{"sign": s} for s in (1, 2, 3)])])


def test_a_case_is_as_it_was_frozen(data_folder, monkeypatch):
    name = "app reviews, GPT-4o"
    tested = sum(benchmark.load_fold(name, fold).test_rows.astype(int) for fold in range(3))
    assert (tested == 1).all()
    monkeypatch.setitem(benchmark.CASES[name], "tags", "mistral-large-2411")
    with pytest.raises(ValueError, match="not those of version"):
        benchmark.load_fold(name, 0)


@pytest.mark.parametrize("count", [1, 4])
def test_the_diagram_takes_any_number_of_panels(count):
    scores = pd.DataFrame(np.eye(3), columns=list("ABC"))
    assert len(ranks.rank_diagram({str(i): scores for i in range(count)}).axes) == count


def test_an_address_in_a_note_stays_a_link():
    note = "save https://example.org/music_style.mat as a_b <i>"
    text = plain_table("t", pd.DataFrame({"a": [1]}), [note]).markdown()
    assert r"save <https://example.org/music_style.mat> as a\_b \<i\>" in text


@pytest.mark.parametrize("name", ["UNFAIR-ToS, GPT-3.5", "app reviews, Gemini"])
def test_a_cases_rates_are_those_of_its_tags(data_folder, name):
    data, case = benchmark.load_fold(name, 0), benchmark.CASES[name]
    assert data.labels[data.truth == 0].mean() == pytest.approx(case["flip_rate"], abs=5e-4)
    assert 1 - data.labels[data.truth == 1].mean() == pytest.approx(case["miss_rate"], abs=5e-4)


def test_a_new_version_keeps_the_runs_of_the_old_cases():
    runs = benchmark.benchmark_runs(cases=["YeastCC", "UNFAIR-ToS, GPT-3.5"], folds_run=1)
    versions = {run.data.name: run.data.settings["benchmark"] for run in runs}
    assert versions == {"YeastCC": 1, "UNFAIR-ToS, GPT-3.5": 2} and benchmark.VERSION == 2
