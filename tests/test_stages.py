"""The default guesses nothing from the order of the rows, and reads copies and blanks rightly."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.experiments.peers import PEERS
from comes_nb.learners import rare, shortlists
from comes_nb.metrics import average_precision, micro_f1
from comes_nb.noise.independent import TwoSided

CASES = Path(__file__).parent / "fixtures" / "auto"
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")


def fit(X, y=None, truth=None, *, arguments=None, **parameters):
    model = cn.ComesClassifier(**{"random_state": 0} | parameters)
    return model.fit(X, y, truth, **(arguments or {}))


def read(name):
    table = pd.read_csv(CASES / f"{name}.csv", keep_default_na=False)
    return table.text.tolist(), table.tags.str.get_dummies(";")


def noisy(truth, added, dropped, seed=100):
    return TwoSided(np.array(added), np.array(dropped)).sample(truth, seed)


def tickets(n, q=5, seed=0, hint=0.85, per_row=1.5, words=10):
    """Made-up texts, in which a word usually hints at each true label."""
    rng = np.random.default_rng(seed)
    truth = rng.random((n, q)) < per_row / q
    texts = []
    for row in truth:
        hints = [f"cue{j}x{rng.integers(3)}" for j in np.flatnonzero(row) if rng.random() < hint]
        filler = [f"w{k}" for k in rng.integers(600, size=words)]
        texts.append(" ".join(rng.permutation(hints + filler)))
    return np.array(texts, object), truth.astype(np.uint8)


def only(rows, truth):
    return np.where(np.isin(np.arange(len(truth)), rows)[:, None], truth, np.nan)


def has_note(model, words):
    return any(words in note for note in model.report_.notes)


# Row order


def rows_of(kind, rng, n):
    truth = (rng.random((n, 3)) < 0.35).astype(np.uint8)
    if kind == "texts":
        texts, truth = tickets(n, 3, seed=rng)
        return pd.DataFrame({"text": texts}), truth
    if kind == "flags":  # many equal rows, with different tags
        return pd.DataFrame(truth ^ (rng.random(truth.shape) < 0.2), columns=list("abc")), truth
    table = pd.DataFrame(truth + rng.normal(size=truth.shape), columns=list("abc"))
    table["city"] = rng.choice(["Oslo", "Lima", "Pune", "Kobe"], n)
    table.loc[rng.random(n) < 0.1, "a"] = np.nan
    return table, truth


@settings(max_examples=12)
@given(
    kind=st.sampled_from(["texts", "table", "flags"]),
    extras=st.sets(st.sampled_from(["checked", "weights", "groups", "unknown", "sources"])),
    seed=st.integers(0, 1000),
)
def test_shuffled_rows_give_the_same_predictions_and_metrics(kind, extras, seed):
    rng, n = np.random.default_rng(seed), 160
    X, truth = rows_of(kind, rng, n)
    votes = [noisy(truth, 0.1, 0.2, rng).astype(float) for _ in range(3)]
    if "unknown" in extras:
        votes[0][rng.random(truth.shape) < 0.1] = np.nan
    checked = only(rng.permutation(n)[:40], truth)
    weights, groups = rng.integers(1, 4, n), rng.integers(60, size=n)

    def fitted(rows):
        tags = cn.Sources({f"rater {k}": own[rows] for k, own in enumerate(votes)})
        return cn.ComesClassifier(learner="kernel", random_state=0).fit(
            X.iloc[rows],
            tags if "sources" in extras else votes[0][rows],
            truth=checked[rows] if "checked" in extras else None,
            sample_weight=weights[rows] if "weights" in extras else None,
            groups=groups[rows] if "groups" in extras else None,
        )

    order = rng.permutation(n)
    one, other = fitted(np.arange(n)), fitted(order)
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), atol=1e-4)
    for metric in ("micro_f1", "hamming_loss", "precision", "recall", "ranking_loss"):
        assert one.quality_[metric] == pytest.approx(other.quality_[metric], abs=1e-4)
    if kind != "flags":  # rows that are equal in every way may swap their folds
        np.testing.assert_allclose(one.soft_labels_[order], other.soft_labels_, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "comes-hl"])
def test_a_file_sorted_by_its_tags_gives_the_same_networks_and_metrics(method):
    X, truth = rows_of("table", np.random.default_rng(0), 200)
    order = np.lexsort(truth.T)
    one, other = (
        fit(X.iloc[rows], truth[rows], method=method, epochs=3) for rows in (np.arange(200), order)
    )
    assert (one.predict_proba(X) == other.predict_proba(X)).all()
    assert one.quality_["micro_f1"] == pytest.approx(other.quality_["micro_f1"])
    assert not has_note(other, "--since")


def test_a_seasonal_tag_is_not_taken_for_a_late_one():
    (texts, tags), (new, truth) = read("seasonal"), read("seasonal_new")
    model = fit(texts, tags)
    months = pd.read_csv(CASES / "seasonal_new.csv").created.str[:7]
    is_out_of_season = truth.holiday_delay.groupby(months).transform("sum") == 0
    predicted = model.predict(new)[is_out_of_season, model.label_names_.index("holiday_delay")]
    assert len(predicted) > 100 and predicted.mean() < 0.02


# Copies and templates


@pytest.mark.parametrize("templates", [20, 12])
def test_templates_are_learned_and_measured_both_ways(templates):
    (texts, tags), (new, truth) = read("alerts20"), read("alerts20_new")
    openings = pd.Series(texts).str[:30]
    kept = openings.unique()[:templates]
    rows, new_rows = openings.isin(kept), pd.Series(new).str[:30].isin(kept)
    model = fit(np.array(texts, object)[rows], tags[rows])
    predicted = model.predict(np.array(new, object)[new_rows])
    assert micro_f1(truth[tags.columns][new_rows].to_numpy(), predicted) > 0.98
    assert model.quality_["micro_f1"]["value"] > 0.95
    if templates == 20:  # with fewer, a template's words are too common to count as wording
        held, _, predicted = model._fitted.held_out_new_wording
        assert micro_f1(tags[rows].to_numpy()[held], predicted) < 0.5


@pytest.mark.parametrize("footer_on", ["copies", "all"])
def test_a_shared_footer_does_not_hide_a_copy(data_folder, footer_on):
    data = cn.load("goemotions", encode=False)
    texts, truth = data.frame["text"].to_numpy(object)[:2200], data.labels[:2200]
    footer = (
        " This message and any attachments are confidential and intended solely for the addressee."
        " If you have received it in error, please notify the sender immediately and delete it from"
        " your system. Any unauthorised use, copying or disclosure is strictly prohibited."
    )
    first = texts + (footer if footer_on == "all" else "")
    model = fit([*first[:700], *("Re: " + texts[:700] + footer)], np.tile(truth[:700], (2, 1)))
    groups = model._fitted.groups
    assert (groups[:700] == groups[700:]).mean() > 0.9
    measured = micro_f1(truth[700:], model.predict(first[700:]))
    assert model.quality_["micro_f1"]["value"] < measured + 0.06


# Blank rows


def test_blank_rows_that_nobody_read_count_as_unknown():
    (texts, truth), (new, new_truth) = (
        tickets(1200, 8, per_row=2.5),
        tickets(500, 8, 1, per_row=2.5),
    )
    blank, marked = truth * (np.arange(1200) < 250)[:, None], only(np.arange(250), truth)
    found, told = fit(texts, blank), fit(texts, marked)
    assert has_note(found, "nobody had read them")
    assert micro_f1(new_truth, found.predict(new)) > micro_f1(new_truth, told.predict(new)) - 0.02
    assert not has_note(fit(texts, blank, options={"find_unread": False}), "nobody had read")
    as_given = cn.estimate_noise(texts, blank)
    assert np.allclose(as_given.miss_rate, 1 - 250 / 1200, atol=0.07)


@pytest.mark.parametrize("hint", [0.9, 0.3, 0.0])
def test_blank_rows_that_have_no_label_stay_as_they_are(hint):
    texts, truth = tickets(1200, per_row=0.4, hint=hint)
    assert not has_note(fit(texts, truth), "nobody had read")


def test_blank_rows_in_real_files(data_folder):
    banking = cn.load("banking", encode=False)
    texts, truth = banking.frame["text"].to_numpy(object), banking.labels
    is_new = np.random.default_rng(0).permutation(len(texts)) < 500
    texts, new, truth, new_truth = texts[~is_new], texts[is_new], truth[~is_new], truth[is_new]
    found, told = (
        fit(texts, truth * (np.arange(len(texts)) < 300)[:, None]),
        fit(texts, only(np.arange(300), truth)),
    )
    scores = [micro_f1(new_truth, model.predict(new)) for model in (found, told)]
    assert scores[0] > scores[1] - 0.02
    terms = cn.load("unfair-tos", encode=False)
    assert not has_note(fit(terms.frame["text"].tolist(), terms.truth), "nobody had read")


# Checked rows


def test_picked_rows_teach_but_do_not_measure():
    texts, truth = tickets(1000, hint=0.7)
    tags = noisy(truth, 0.03, 0.1)
    surest = np.argsort(-np.abs(fit(texts, tags).predict_proba(texts) - 0.5).mean(axis=1))[:100]
    picked = fit(texts, tags, only(surest, truth))
    assert has_note(picked, "not chosen at random") and picked.quality_["source"] == "tags"
    assert (picked.soft_labels_[surest] == truth[surest]).all()

    random = only(np.arange(100), truth)
    assert fit(texts, tags, random).quality_["source"] == "checked"
    assert fit(texts, tags, random, arguments={"at_random": False}).quality_["source"] == "tags"
    with pytest.raises(ValueError, match="cannot be promised"):
        fit(texts, tags, only(surest, truth), decision="precision=0.8")


def test_checked_rows_do_not_cost_the_consensus(data_folder):
    data = cn.load("app-reviews", encode=False)
    rng = np.random.default_rng(0)

    def agreed(checked):
        model = fit(data.replace(checked=checked))
        return model.consensus_ > model._fitted.belief_threshold

    without, gains = agreed(None), []
    for _ in range(3):
        rows = rng.permutation(len(data.truth))
        others, truth = rows[100:], data.truth[rows[100:]]
        helped = agreed(only(rows[:100], data.truth))
        gains.append(micro_f1(truth, helped[others]) - micro_f1(truth, without[others]))
    assert np.mean(gains) > -0.005


def test_votes_without_features_are_aggregated(tmp_path):
    options = ["--labels", "label", "--source", "worker", "--merge-by", "task"]
    main(
        [
            "consensus",
            str(CASES.parent / "reading/votes_only.csv"),
            *options,
            "-o",
            str(tmp_path / "out.csv"),
        ]
    )
    agreed = pd.read_csv(tmp_path / "out.csv", keep_default_na=False).agreed_tags
    counts = {"billing": 15, "login": 21, "outage": 15, "shipping": 19}
    assert len(agreed) == 40 and agreed.str.get_dummies(";")[list(counts)].sum().to_dict() == counts


# The noise


def test_few_rows_with_unequal_rates_are_not_behind_logistic_regression():
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(1400, 20))
    X = hidden @ rng.normal(size=(20, 100)) / 4 + rng.normal(size=(1400, 100))
    logits = hidden @ rng.normal(size=(20, 19)) / np.sqrt(20) + np.linspace(-4.6, -2, 19)
    truth = rng.random(logits.shape) < expit(logits)
    leads = []
    for _ in range(3):
        tags = noisy(truth[:400], rng.permutation(np.linspace(0, 0.4, 19)), 0.0, rng)
        ours = fit(X[:400], tags, learner="kernel").predict_proba(X[400:])
        theirs = PEERS["Logistic regression"](X[:400], tags, X[400:])
        leads.append(average_precision(truth[400:], ours) - average_precision(truth[400:], theirs))
    assert np.mean(leads) > -0.02


@pytest.mark.parametrize("form", ["lists", "dataset", "sparse"])
def test_estimate_noise_takes_what_fit_takes(form):
    texts, truth = tickets(1200, hint=1.0, per_row=2.5)
    tags = noisy(truth, 0.15, 0.0)
    lists = [[f"tag{j}" for j in np.flatnonzero(row)] for row in tags]
    arguments = {
        "lists": lambda: (texts, lists),
        "dataset": lambda: (cn.load(pd.DataFrame({"text": texts, "tags": lists})),),
        "sparse": lambda: (pd.DataFrame({"text": texts}), sparse.csr_matrix(tags)),
    }[form]()
    noise = cn.estimate_noise(*arguments)
    assert np.allclose(noise.priors, truth.mean(axis=0), atol=0.04) and len(noise.label_names) == 5
    assert np.allclose(noise.false_tag_rate, 0.15, atol=0.05) and noise.miss_rate.max() < 0.05


def test_a_fit_of_texts_imports_no_torch():
    program = (
        "import sys, comes_nb as cn\n"
        "texts = [f'ticket {k} about ' + ['my bill', 'a login'][k % 2] for k in range(100)]\n"
        "cn.ComesClassifier().fit(texts, [[text.split()[-1]] for text in texts])\n"
        "print('torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True
    )
    assert done.stdout.strip() == "False", done.stderr


# Shortlists


@pytest.fixture(scope="module")
def many():
    texts, truth = tickets(2500, 150, per_row=2, hint=0.95, words=4)
    return texts[:2000], truth[:2000], texts[2000:], truth[2000:]


@pytest.mark.parametrize("case", ["plain", "checked", "unknown", "priors", "promise", "candidate"])
def test_every_stage_does_as_well_on_a_shortlist(many, case, monkeypatch):
    texts, truth, new, new_truth = many
    tags = noisy(truth, 0.002, 0.0) if case == "candidate" else noisy(truth, 0.0, 0.3)
    if case == "unknown":
        tags = np.where(np.arange(2000)[:, None] % 9 == np.arange(150) % 10, np.nan, tags)
        tags[::10] = np.nan
    checked = only(np.arange(150), truth) if case in ("checked", "promise") else None
    parameters = {
        "priors": {"priors": truth.mean(axis=0)},
        "promise": {"decision": "precision=0.8"},
        "candidate": {"supervision": "candidate"},
    }.get(case, {})
    monkeypatch.setattr(shortlists, "MOST_CELLS", 0)
    monkeypatch.setattr(shortlists, "_WORTH_IT", 1)
    monkeypatch.setattr(rare, "_COMMON_WORK", 0)
    model = fit(texts, tags, checked, **parameters)
    beliefs = model.soft_labels_
    assert sparse.issparse(beliefs) and beliefs.nnz < 40 * 2000
    assert (beliefs.toarray()[tags == 1] > 0).all()
    assert micro_f1(new_truth, model.predict(new)) > 0.85
    assert model.priors_.sum() == pytest.approx(2, abs=0.3)
