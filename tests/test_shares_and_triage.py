"""Shares cover the truth when it changes, triage keeps its rate, and neither needs a dense matrix."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit

import comes_nb as cn
from comes_nb import metrics
from comes_nb.cli.arguments import main
from comes_nb.quality import applying
from comes_nb.quality.assessment import assess
from comes_nb.quality.cells import Scored
from comes_nb.quality.counting import groups_of
from comes_nb.quality.shares import Counting, Tally
from comes_nb.quality.triage import confidence, lowest_safe_confidence, triage_curve
from comes_nb.quality.witnesses import witnesses_of
from comes_nb.report.page import write_report

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
NAMES = ["billing", "login", "fraud"]
USUAL = np.array([0.3, 0.1, 0.03])


def first(truth, rows):
    return np.where(np.arange(len(truth))[:, None] < rows, truth, np.nan)


def simulated(rng, n, shares, strength):
    """True labels, tags that err both ways, and the probabilities of a model of those tags."""
    truth = 1.0 * (rng.random((n, 3)) < shares)
    evidence = strength * (rng.normal(size=truth.shape) + strength * (truth - 0.5))
    tags = 1.0 * (rng.random(truth.shape) < np.where(truth, 0.7, 0.02))
    return truth, tags, 0.02 + 0.68 * expit(evidence + logit(USUAL))


def rogan_gladen_width(tags, truth, new_tags):
    """The normal interval of the mean tag, corrected with the checked rows alone."""
    positives, negatives = truth.sum(axis=0), (1 - truth).sum(axis=0)
    found = (tags * truth).sum(axis=0) / positives
    false = (tags * (1 - truth)).sum(axis=0) / negatives
    share = ((new_tags.mean(axis=0) - false) / (found - false)).clip(0, 1)
    variance = share * found * (1 - found) * (1 / len(new_tags) + share / positives)
    variance += (1 - share) * false * (1 - false) * (1 / len(new_tags) + (1 - share) / negatives)
    return 2 * 1.96 * np.sqrt(variance) / (found - false)


@pytest.mark.parametrize("strength", [1.2, 3])
def test_shares_cover_the_truth_when_it_is_halved_or_doubled(strength):
    rng = np.random.default_rng(0)
    months = [(1000, USUAL), (15, USUAL), (1000, USUAL / 2), (1000, USUAL * 2), (100, USUAL * 2)]
    covered, widths, rival = [], [], []
    for _ in range(60):
        truth, tags, p = simulated(rng, 2000, USUAL, strength)
        counting = Counting.fit(
            witnesses_of(Scored.from_arrays(p, p > 0.3, tags, first(truth, 200)))
        )
        new = [simulated(rng, n, shares, strength) for n, shares in months]
        true = np.array([own[0].mean(axis=0) for own in new])
        for uses_tags in (False, True):
            tally = Tally(counting, len(months))
            for month, (_, new_tags, new_p) in enumerate(new):
                tally.add(np.full(len(new_p), month), new_p, new_tags if uses_tags else None)
            _, low, high = tally.shares()
            covered.append((low <= true) & (true <= high))
        widths.append((high - low)[[0, 2, 3, 4], :2])
        checked = tags[:200, :2], truth[:200, :2]
        rival.append([rogan_gladen_width(*checked, new[k][1][:, :2]) for k in (0, 2, 3, 4)])
    covered = np.reshape(covered, (60, 2, len(months), 3))
    assert covered.mean(axis=(0, 3)).min() >= 0.9
    assert (np.mean(widths, axis=0) < np.mean(rival, axis=0)).all()


def tickets(seed, n, shares=USUAL):
    rng = np.random.default_rng(seed)
    truth = (rng.random((n, 3)) < shares).astype(np.uint8)
    frame = pd.DataFrame(2.0 * truth + rng.normal(size=truth.shape), columns=["a", "b", "c"])
    tags = truth * (rng.random(truth.shape) < 0.7)
    frame["tags"] = [";".join(np.array(NAMES)[row == 1]) for row in tags]
    return frame, pd.DataFrame(truth, columns=NAMES)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    frame, truth = tickets(0, 1500)
    checked = truth.where(np.tile(np.arange(1500)[:, None] < 300, 3))
    model = cn.ComesClassifier(learner="kernel", random_state=0)
    path = tmp_path_factory.mktemp("shares") / "model"
    model.fit(cn.load(frame, "tags"), truth=checked).save(path)
    return path


def count(saved, frame, folder, *options):
    frame.to_csv(folder / "new.csv", index=False)
    command = ["count", str(saved), str(folder / "new.csv"), "-o", str(folder / "out.csv")]
    assert not main([*command, *options])
    return pd.read_csv(folder / "out.csv", keep_default_na=False)


def covers(table, truth):
    return table.label.map(truth.mean()).between(table.low, table.high).all()


def test_count_without_by_follows_a_doubled_share_and_uses_the_file_s_tags(saved, tmp_path, capsys):
    frame, truth = tickets(1, 2000, USUAL * [1, 2, 1])
    with_tags = count(saved, frame, tmp_path)
    assert "the file's own tags" in capsys.readouterr().out
    without = count(saved, frame.drop(columns="tags"), tmp_path)
    assert covers(with_tags, truth) and covers(without, truth)
    assert without.set_index("label").low["login"] > 1.2 * USUAL[1]
    assert (with_tags.high - with_tags.low).mean() < (without.high - without.low).mean()
    assert count(saved, frame, tmp_path, "--ignore-tags").equals(without)
    assert count(saved, frame.assign(tags=""), tmp_path).equals(without)


def test_a_group_is_counted_as_a_file_of_its_own_and_in_any_order(saved, monkeypatch):
    model = cn.load_model(saved)
    frame, _ = tickets(2, 600)
    X, tags = (
        frame.drop(columns="tags"),
        frame.tags.str.split(";").map(lambda row: [*filter(None, row)]),
    )
    half = np.arange(600) // 300
    both = model.shares(X, half, tags=tags)
    alone = model.shares(X[300:], tags=tags[300:])
    assert np.allclose(both.loc[1, ["value", "low", "high"]], alone)
    assert np.allclose(model.shares(X[::-1], half[::-1], tags=tags[::-1]), both)
    monkeypatch.setattr(applying, "_PART_ROWS", 250)
    assert np.allclose(model.shares(X, half, tags=tags), both)


def test_tags_that_stop_halfway_are_not_taken_for_a_fall(saved, tmp_path, capsys):
    frame, truth = tickets(3, 2000)
    frame.loc[600:, "tags"] = ""
    assert covers(count(saved, frame, tmp_path), truth)
    printed = capsys.readouterr()
    assert "own tags are not used" in printed.out + printed.err


def test_the_mean_vote_of_several_sources_is_used():
    rng = np.random.default_rng(0)
    truth = rng.random((1600, 3)) < USUAL + 0.1
    X = truth + rng.normal(size=truth.shape)
    votes = {name: truth ^ (rng.random(truth.shape) < 0.1) for name in "abc"}
    old, new = (
        {name: x[rows] for name, x in votes.items()} for rows in np.split(np.arange(1600), 2)
    )
    model = cn.ComesClassifier(learner="kernel", random_state=0)
    model.fit(X[:800], cn.Sources(old), truth=first(truth[:800], 200))
    voted = model.shares(X[800:], tags=cn.Sources(new))
    plain = model.shares(X[800:])
    assert pd.Series(truth[800:].mean(axis=0), voted.index).between(voted.low, voted.high).all()
    assert ((voted.high - voted.low) < 0.5 * (plain.high - plain.low)).all()
    assert "several sources" in model.shares(X[800:], tags=new["a"]).attrs["notes"][0]


DAYS = pd.date_range("2025-01-01", "2025-03-31 23:00", periods=600).floor("s")


@pytest.mark.parametrize(
    "written",
    [
        DAYS.strftime("%d/%b/%y %I:%M %p"),
        DAYS.strftime("%a, %d %b %Y %H:%M:%S -0800"),
        DAYS.strftime("%m/%d/%y %H:%M"),
        DAYS.strftime("%B %d, %Y"),
        (DAYS - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
        ((DAYS - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1)).astype(str),
    ],
)
def test_dates_as_ticket_systems_write_them_go_by_month(written):
    group, names = groups_of(pd.Series(written, name="when"))
    assert list(names) == ["2025-01", "2025-02", "2025-03"]
    assert (group + 1 == DAYS.month).all()


def test_count_by_folds_spellings_and_refuses_a_group_for_each_row(saved, tmp_path, capsys):
    frame, _ = tickets(4, 600)
    frame["team"] = ["EMEA", "emea", "EMEA ", "ＥＭＥＡ", "NA", ""] * 100
    frame["opened"] = DAYS.strftime("%d/%b/%y %I:%M %p")
    frame["odd"] = DAYS.strftime("%j days and %H%M%S")
    teams = count(saved, frame, tmp_path, "--by", "team").drop_duplicates("team")
    assert dict(zip(teams.team, teams.rows, strict=True)) == {"EMEA": 400, "NA": 100, "": 100}
    assert count(saved, frame, tmp_path, "--by", "opened").opened.nunique() == 3
    assert main(["count", str(saved), str(tmp_path / "new.csv"), "--by", "odd"]) == 1
    assert "if these are dates" in capsys.readouterr().err


def test_an_accepted_triage_rate_is_met_although_the_model_is_overconfident():
    rng = np.random.default_rng(0)
    chances = expit(4 * rng.normal(size=(20_000, 4)) - 2)
    truth = rng.random(chances.shape) < chances
    claimed = expit(3 * logit(chances))
    is_exact = ((chances > 0.5) == truth).all(axis=1)
    confidences = confidence(claimed, chances > 0.5)
    met = []
    for rows in rng.integers(20_000, size=(100, 300)):
        scored = Scored.from_arrays(claimed[rows], chances[rows] > 0.5, truth[rows], truth[rows])
        accepted = confidences >= lowest_safe_confidence(triage_curve(scored), 0.7)
        met.append(is_exact[accepted].mean() >= 0.7 and accepted.mean() > 0.1)
    assert is_exact.mean() < 0.7 and np.mean(met) >= 0.9


def test_triage_works_from_a_model_file_and_refuses_what_it_cannot_vouch_for(saved):
    model = cn.load_model(saved)
    frame, truth = tickets(5, 3000)
    is_exact = (model.predict(frame) == truth[model.label_names_]).all(axis=1).to_numpy()
    accepted = model.triage(frame, exact=0.8)
    assert accepted.dtype == bool and 0.2 < accepted.mean() < 1
    assert is_exact[accepted].mean() >= 0.8 > is_exact.mean()
    with pytest.raises(ValueError, match=r"300 checked rows cannot vouch that 99\.5%"):
        model.triage(frame, exact=0.995)
    for rate in (0, 1, 90, "0.9", True):
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.triage(frame, exact=rate)


def test_triage_needs_rows_checked_at_random():
    frame, truth = tickets(0, 300)
    X = frame.drop(columns="tags")
    for checks in ({}, {"truth": truth, "at_random": False}):
        model = cn.ComesClassifier(learner="kernel", random_state=0).fit(X, truth, **checks)
        with pytest.raises(ValueError, match="checked at random"):
            model.triage(X, exact=0.5)


def test_copies_of_a_checked_row_vouch_once():
    sure = np.tile([0.99, 0.01], (100, 1))
    copies = Scored.from_arrays(sure, sure > 0.5, sure > 0.5, sure > 0.5, groups=np.arange(100) % 5)
    with pytest.raises(ValueError, match="the 5 checked rows"):
        lowest_safe_confidence(triage_curve(copies), 0.9)


def test_evaluate_gives_precision_and_recall_at_k(saved, tmp_path, capsys):
    frame, _ = tickets(6, 200)
    data = cn.load(frame, "tags")
    model = cn.load_model(saved)
    labels = pd.DataFrame(data.labels, columns=data.label_names)[model.label_names_].to_numpy()
    hits = np.take_along_axis(labels, np.argsort(-model.decision_function(data))[:, :2], 1).sum(1)
    has_any = labels.any(axis=1)
    found = cn.evaluate_model(model, data, top_k=2)["top_k"]
    assert list(found)[::2] == ["precision_at_1", "precision_at_2", "precision_at_3"]
    assert found["precision_at_2"] == pytest.approx(hits.mean() / 2)
    assert found["recall_at_2"] == pytest.approx((hits[has_any] / labels[has_any].sum(1)).mean())
    assert metrics.recall_at_k(labels, labels, 99) == 1

    frame.to_csv(tmp_path / "new.csv", index=False)
    assert not main(["evaluate", str(saved), str(tmp_path / "new.csv"), "--top-k", "2"])
    assert f"{found['precision_at_2']:.4f}" in capsys.readouterr().out.split("precision_at_2")[1]


def test_ten_thousand_labels_need_no_dense_matrix(tmp_path):
    rng = np.random.default_rng(0)
    n, q, k = 8000, 10_000, 10
    labels = (rng.integers(q, size=(n, 1)) + 7 * np.arange(k)) % q
    chances = rng.random((n, k)) ** 3

    def matrix(values):
        return sparse.csr_matrix((values.ravel(), labels.ravel(), k * np.arange(n + 1)), (n, q))

    is_true = rng.random((n, k)) < chances
    scored = Scored.from_arrays(matrix(chances), matrix(chances > 0.5), matrix(is_true))
    tracemalloc.start()
    with warnings.catch_warnings(action="error"):
        report = assess(scored, [f"t{j}" for j in range(q)])
        Counting.fit(witnesses_of(scored))
        write_report(report, tmp_path / "report.html")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < n * q  # bytes, so not even a matrix of flags
    assert report.quality["rows"] == n and len(report.quality["labels"]) == q
    assert report.quality["precision"]["value"] == pytest.approx(is_true[chances > 0.5].mean())
