"""Attempts to get training rows back out of a default model. They succeed on release b0cc8f6's."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from scipy import sparse
from scipy.spatial.distance import cdist

import comes_nb as cn
from comes_nb.learners.kernel import Waves

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
RELEASED = Path(__file__).parent / "fixtures" / "released" / "b0cc8f6"
STAFF, TICKETS = (pd.read_csv(RELEASED / f"{name}.csv") for name in ("staff", "tickets"))
SECRET = "zsofia quackenbush iban hu42117730 password locked"


def saved(folder, table):
    """Fit the default through a file, and return the model's file and its pickle."""
    table.to_csv(folder / "rows.csv", index=False)
    model = cn.ComesClassifier(random_state=0).fit(cn.load(folder / "rows.csv"))
    model.save(folder / "model")
    return folder / "model", pickle.dumps(model)


@pytest.fixture(scope="module")
def staff_model(tmp_path_factory):
    table = STAFF.assign(name=[f"person{i}x" for i in range(90)], loan=[0] * 89 + [4321.5])
    table.loc[89, "tags"] = "dismissed"  # a tag, an office and a loan that one row alone has
    table.loc[3, "salary"] = 9_876_543  # a warning quotes it
    median = table[table.salary == table.salary.quantile(0.5, "lower")]
    return saved(tmp_path_factory.mktemp("staff"), pd.concat([table, table[89:], median, median]))


@pytest.fixture(scope="module")
def ticket_model(tmp_path_factory):
    secret = pd.DataFrame({"text": [SECRET] * 3, "tags": "fraud;login"})
    return saved(tmp_path_factory.mktemp("tickets"), pd.concat([TICKETS, secret]))


def arrays_in(value):
    if sparse.issparse(value):
        yield value.toarray()
    elif isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from arrays_in(item)
    elif hasattr(value, "__dict__"):
        yield from arrays_in(list(vars(value).values()))


def text_in(path):
    with safe_open(path, "numpy") as file:
        return json.dumps(file.metadata())


def scaled_rows(model, table):
    rows = model._fitted.scaler.transform(model._features(table))
    return rows.toarray() if sparse.issparse(rows) else rows


def rows_in_arrays(model, table):
    """How many rows point the same way as some line of some array in the model."""
    rows = scaled_rows(model, table)
    matrices = [side for x in arrays_in(model._fitted) if x.ndim == 2 for side in (x, x.T)]
    lines = np.vstack([x for x in matrices if x.shape[1] == rows.shape[1]])
    return (np.nanmax(np.abs(1 - cdist(rows, lines, "cosine")), axis=1) > 0.999).sum()


def salaries_in_numbers(path, model):
    """The salaries that are numbers of the file, or a median plus or minus a spread."""
    scaler, written = model._fitted.scaler, re.findall(r"\d+\.?\d*", text_in(path))
    sums = [scaler.median + scaler.spread, scaler.median - scaler.spread]
    stored = np.concatenate(
        [np.array(written, float), *sums, *map(np.ravel, arrays_in(model._fitted))]
    )
    salaries = np.append(STAFF.salary, [9_876_543, 4321.5])
    return salaries[np.abs(salaries[:, None] - stored[np.isfinite(stored)]).min(axis=1) < 1e-4]


def test_the_released_models_give_their_rows_away():
    staff, tickets = (cn.load_model(RELEASED / f"{x}.safetensors") for x in ("table", "text"))
    assert rows_in_arrays(staff, STAFF) == 90 and rows_in_arrays(tickets, TICKETS) == 60
    assert len(salaries_in_numbers(RELEASED / "table.safetensors", staff)) > 0
    assert "ullapool" in text_in(RELEASED / "table.safetensors")


def test_a_table_model_holds_no_row_and_no_value_of_one(staff_model):
    path, pickled = staff_model
    for model in cn.load_model(path), pickle.loads(pickled):
        assert rows_in_arrays(model, STAFF.assign(loan=0)) == 0
        assert not len(salaries_in_numbers(path, model))
    for secret in "ullapool", "person3x", "9.87654e", "9876543":
        assert secret not in text_in(path) and secret.encode() not in pickled


def test_a_text_model_holds_no_row_and_no_word_of_one(ticket_model):
    path, pickled = ticket_model
    for model in cn.load_model(path), pickle.loads(pickled):
        assert rows_in_arrays(model, pd.concat([TICKETS, pd.DataFrame({"text": [SECRET]})])) == 0
    for secret in "zsofia", "quack", "iban", "42117":
        assert secret not in text_in(path) and secret.encode() not in pickled
    ngrams = model.encoder_.transform(pd.DataFrame({"text": [*set(TICKETS.text), SECRET]}))
    assert (ngrams != 0).sum(axis=0).min() == 2


def test_a_tag_of_one_row_does_not_point_at_it(staff_model, ticket_model):
    for (path, _), label in (staff_model, "dismissed"), (ticket_model, "fraud"):
        model = cn.load_model(path)
        ridge = model._fitted.network.regressors[0]
        weights = ridge.weight[:, model.label_names_.index(label)]
        assert np.ptp(weights) < 1e-5 * np.ptp(ridge.weight)


def solved_for_rows(waves, rows):
    """How many rows are found by solving for those whose features sum to the weights."""
    parts = (waves.directions * waves.scale, waves.phases, waves.weight)
    directions, phases, weight = (torch.tensor(x, dtype=torch.float32) for x in parts)
    generator = torch.Generator().manual_seed(0)
    guess = (0.3 * torch.randn(2 * len(rows), rows.shape[1], generator=generator)).requires_grad_()
    optimizer = torch.optim.Adam([guess], 0.1)
    for _ in range(300):
        cosines = torch.cos(guess @ directions + phases) * (2 / len(phases)) ** 0.5
        Z = torch.hstack([cosines, waves.slope * guess])
        with torch.no_grad():
            alpha = torch.linalg.solve(Z @ Z.T + 1e-2 * torch.eye(len(Z)), Z @ weight)
        optimizer.zero_grad()
        (Z.T @ alpha - weight).square().sum().backward()
        optimizer.step()
    gaps = np.sort(cdist(rows, rows))[:, 1]
    return (cdist(rows, guess.detach()).min(axis=1) < gaps / 4).sum()


def test_the_waves_cannot_be_solved_for_the_rows():
    rng = np.random.default_rng(0)
    X, tags = rng.normal(size=(30, 8)), rng.random((30, 6)) < 0.5
    model = cn.ComesClassifier(learner="kernel", random_state=0).fit(X, tags)
    (waves,), rows = model._fitted.network.regressors, scaled_rows(model, X)
    assert solved_for_rows(waves, rows) == 0

    directions, phases = rng.normal(size=(8, 600)), rng.uniform(0, 6.28, 600)
    many = Waves(directions, phases, 0.5, waves.slope, None, None)  # far more waves than rows
    Z = many.features(rows)
    many.weight = Z.T @ np.linalg.solve(Z @ Z.T + np.eye(30), tags - 0.5)
    assert solved_for_rows(many, rows) > 15
