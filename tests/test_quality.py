"""A model's figures hold the truth, its warnings fire with cause, and its report keeps text as text."""

import json
import pickle
import warnings
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from torch import nn

import comes_nb as cn
from comes_nb import metrics
from comes_nb.cli.arguments import main
from comes_nb.fitting.fitted import Fitted
from comes_nb.labels import rule_out
from comes_nb.noise.independent import FalseTags, MissingTags, TwoSided
from comes_nb.notes import ComesWarning
from comes_nb.quality.applying import trained_on
from comes_nb.quality.assessment import assess
from comes_nb.quality.cells import Scored
from comes_nb.quality.evaluation import evaluate_model
from comes_nb.quality.measuring import NAMES
from comes_nb.quality.shares import Counting, Tally
from comes_nb.quality.witnesses import witnesses_of
from comes_nb.quality.wording import as_text
from comes_nb.report.page import write_report
from comes_nb.review.sheets import review_sheet

LABELS = ["sea", "sun", "sky"]
TRAIN, TEST = slice(400), slice(400, None)


def fit(*arguments, truth=None, method="auto", **parameters):
    """A quick model, and the quality warnings that fitting it issued."""
    if method == "auto":
        parameters.setdefault("learner", "kernel")
    model = cn.ComesClassifier(method, random_state=0, epochs=8, **parameters)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert model.fit(*arguments, truth=truth).quality_["verdict"]
    issued = [f"Warning: {w.message}" for w in caught if w.category is ComesWarning]
    assert all(note in model.report_["notes"] for note in issued if "'" not in note)
    return model, " ".join(issued)


def holds(figure, value):
    return figure["low"] <= value <= figure["high"]


def first(truth, rows):
    return np.where(np.arange(len(truth))[:, None] < rows, truth, np.nan)


@pytest.fixture(scope="module")
def world():
    """False tags that follow a pattern: they go to the rows that nearly have the label."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 4))
    strength = X[:, :3] + 0.3 * rng.normal(size=(2400, 3))
    truth, tags = (1 * (strength > cut) for cut in (0.5, -0.2))

    def part(rows, **fields):
        return cn.Dataset(X[rows], tags[rows].astype(np.uint8), label_names=LABELS, **fields)

    return SimpleNamespace(X=X, truth=truth, tags=tags, part=part)


@pytest.fixture(scope="module")
def trusting(world):
    return fit(world.part(TRAIN))


@pytest.fixture(scope="module")
def checked(world):
    return fit(world.part(TRAIN), truth=first(world.truth[TRAIN], 100))


def true_quality(model, world):
    return evaluate_model(model, world.part(TEST, truth=world.truth[TEST]))["quality"]


def test_checked_rows_give_intervals_that_hold_the_truth(world, checked):
    model, issued = checked
    quality, true = model.quality_, true_quality(model, world)
    assert quality["source"] == "checked" and quality["rows"] == 100 and not issued
    assert all(holds(quality[name], true[name]["value"]) for name in NAMES)
    assert quality["hamming_loss"]["high"] - quality["hamming_loss"]["low"] < 0.12
    assert list(quality["labels"]) == LABELS and "clearly better" in quality["verdict"]


def test_without_them_it_is_agreement_with_the_tags_and_says_so(world, trusting):
    model, issued = trusting
    quality, text = model.quality_, as_text(model.quality_, labels=True)
    assert (quality["source"], quality["against"]) == ("tags", "tags") and not issued
    assert text.startswith("Agreement") and "true" not in text and "review" in text
    new = evaluate_model(model, world.part(TEST))["quality"]
    assert all(holds(quality[name], new[name]["value"]) for name in NAMES)
    assert all(quality["if_patterned"][name] == {"low": 0, "high": 1} for name in NAMES)


def test_evaluate_gives_what_was_counted(world):
    forgotten = world.truth * (np.random.default_rng(0).random(world.truth.shape) < 0.6)
    model, _ = fit(world.X[TRAIN], forgotten[TRAIN])
    data = cn.Dataset(world.X[TEST], forgotten[TEST].astype(np.uint8))
    counted = model.predict(data.X)[data.labels == 1].mean()
    assert evaluate_model(model, data)["quality"]["recall"]["value"] == pytest.approx(counted)


def test_the_range_of_a_stated_supervision_holds_whatever_the_pattern(world):
    model, _ = fit(world.part(TRAIN), supervision="candidate")
    quality, true = model.quality_, true_quality(model, world)
    assert not holds(quality["hamming_loss"], true["hamming_loss"]["value"])
    assert all(holds(quality["if_patterned"][name], true[name]["value"]) for name in NAMES)
    assert quality["if_patterned"]["precision"]["high"] < 1


def test_no_estimate_rests_on_a_rejected_assumption(world):
    truth = first(world.truth[TRAIN], 100)
    model, _ = fit(world.part(TRAIN), truth=truth, false_tag_rate=0.2)
    assert model.report_["lemma_1"]["p_value"] < 0.05
    assert evaluate_model(model, world.part(TEST))["quality"]["against"] == "tags"


def test_an_estimate_names_all_it_assumes_and_leaves_clean_tags_alone(world):
    tags = rule_out(world.truth, 0.6, seed=0)
    model, _ = fit(world.X[TRAIN], tags[TRAIN], false_tag_rate=0.4)
    true = metrics.hamming_loss(world.truth[TEST], model.predict(world.X[TEST]))
    alike, clean = (
        evaluate_model(model, cn.Dataset(world.X[TEST], labels[TEST].astype(np.uint8)))["quality"]
        for labels in (tags, world.truth)
    )
    for quality in (model.quality_, alike):
        assert quality["against"] == "truth" and holds(quality["hamming_loss"], true)
        assert quality["verdict"].startswith("If no true tag is missing and false tags fall at")
        assert "estimated in" in as_text(quality, labels=True)
    assert clean["against"] == "tags" and clean["hamming_loss"]["value"] == pytest.approx(true)


def made_up(n, seed=0):
    rng = np.random.default_rng(seed)
    chances = expit(2 * rng.normal(size=(n, 3)) - 1)
    return Scored.from_arrays(chances, chances > 0.5, 1.0 * (rng.random((n, 3)) < chances))


def with_rows(scored, **fields):
    return replace(scored, tags=replace(scored.tags, **fields))


def figures(scored):
    quality = assess(scored, LABELS)["quality"]
    return np.array([list(quality[name].values()) for name in NAMES])


def test_intervals_count_groups():
    scored, thrice = made_up(200), np.tile(np.arange(200), 3)
    copied = with_rows(scored, groups=np.arange(200)).take(thrice)
    assert figures(copied) == pytest.approx(figures(scored), abs=0.01)
    giant = assess(with_rows(made_up(600), groups=np.arange(600).clip(min=540)), LABELS)
    assert giant["quality"]["micro_f1"]["high"] - giant["quality"]["micro_f1"]["low"] > 0.5
    assert "too few" in giant["quality"]["verdict"]


def test_weights_count_in_the_figures(world):
    scored, weights = made_up(300), np.arange(300) % 3
    repeated = scored.take(np.arange(300).repeat(weights))
    assert figures(with_rows(scored, weights=weights))[:, 0] == pytest.approx(
        figures(repeated)[:, 0]
    )
    tags = np.where(np.arange(800)[:, None] < 400, world.tags[:800], 1 - world.tags[:800])
    model = cn.ComesClassifier(learner="kernel", random_state=0)
    model.fit(world.X[:800], tags, sample_weight=np.arange(800) < 400)
    assert model.quality_["rows"] == 400 and model.quality_["micro_f1"]["value"] > 0.85


def test_near_copies_do_not_flatter_the_figures():
    rng = np.random.default_rng(0)
    words = np.array([f"w{i}" for i in range(400)])
    texts, tags = [" ".join(rng.choice(words, 14)) for _ in range(150)], rng.random((150, 3)) < 0.3
    again = [form.format(text) for form in ("{}", "Re: {}", "{} thanks, Sam") for text in texts]
    model, issued = fit(again, np.tile(tags, (3, 1)))
    assert model.quality_["micro_f1"]["value"] < 0.55 and "constant guess" in issued
    assert "450 rows (worth 1" in model.quality_["basis"]


class Memory(nn.Module):
    """Knows the true labels that it was shown, and nothing else."""

    def __init__(self, task):
        super().__init__()
        self.logits = nn.Linear(*(task.X.shape[1], task.labels.shape[1]), bias=False)
        known = np.nan_to_num(task.tags.truth(np.arange(len(task.tags))))
        self.logits.weight.data = self.logits.weight.new_tensor((2 * known - 1).T @ task.X)

    def forward(self, batch):
        return self.logits(batch)


def test_no_row_scores_a_model_that_saw_its_true_labels():
    truth = np.random.default_rng(0).random((120, 3)) < 0.4
    method = cn.Method("memory", fit=lambda task: Fitted(Memory(task)))
    X = np.eye(120)
    model, issued = fit(X, truth, truth=first(truth, 60), method=method, standardize=False)
    assert (model.predict(X)[:60] == truth[:60]).all()
    assert model.quality_["hamming_loss"]["value"] == pytest.approx(truth[:60].mean())
    assert "no better than a constant guess" in issued


def test_rows_that_were_not_drawn_at_random_do_not_measure(world):
    data = world.part(TRAIN, checked=first(world.truth[TRAIN], 100), at_random=np.arange(400) < 40)
    assert fit(data, method="bce")[0].quality_["rows"] == 40
    data.at_random[:] = False
    assert fit(data, method="bce")[0].quality_["source"] == "tags"


def test_a_few_checked_rows_are_called_too_few_and_replace_nothing(world):
    data = world.part(TRAIN)
    model, issued = fit(data, truth=review_sheet(data, 3, seed=0).assign(true_tags="ok"))
    assert model.quality_["rows"] == 400 and model.quality_["verdict"].startswith("Agreement")
    assert "3 checked rows are too few" in issued
    few = evaluate_model(model, world.part(slice(400, 403)), exact=True)["quality"]
    assert "too few" in few["verdict"] and "%" not in few["verdict"]


def test_a_named_method_is_fitted_again_only_when_its_figures_are_wanted(world):
    sizes = []

    def count(task):
        sizes.append(len(task.labels))
        return Fitted(Memory(task))

    model = cn.ComesClassifier(cn.Method("counting", fit=count)).fit(world.part(TRAIN))
    model.predict(world.X[:3]), model._repr_mimebundle_()
    assert sizes == [400]
    with warnings.catch_warnings(action="ignore", category=ComesWarning):
        assert model.quality_["rows"] == model.quality_["rows"] == 80 and sizes == [400, 320]


def test_a_method_that_cannot_be_fitted_again_keeps_its_model():
    def only_all_rows(task):
        if len(task.labels) < 120:
            raise ValueError("too few")
        return Fitted(Memory(task))

    model, _ = fit(np.eye(120), np.eye(120)[:, :2], method=cn.Method("fussy", fit=only_all_rows))
    assert model.quality_["source"] == "none" and "too few" in as_text(model.quality_)


def test_a_model_that_learned_nothing_says_so(world):
    rng = np.random.default_rng(1)
    tags = rule_out(world.truth, 0.6, seed=rng)
    model, issued = fit(rng.normal(size=(400, 4)), tags[TRAIN])
    assert "no better than a constant guess" in issued and "no better" in model.quality_["verdict"]
    stated, _ = fit(rng.normal(size=(400, 4)), tags[TRAIN], supervision="candidate")
    counts = [own["true_rows"] for own in stated.quality_["labels"].values()]
    assert stated.quality_["against"] == "tags" and counts == tags[TRAIN].sum(axis=0).tolist()


def test_a_label_that_is_never_predicted_and_too_few_rows(world):
    tags = pd.DataFrame(world.truth[:80], columns=LABELS).assign(moon=np.arange(80) == 7)
    _, issued = fit(world.X[:80], tags)
    assert "never predicted in 80 rows: moon." in issued and "80 rows are too few" in issued
    assert "constant guess" not in issued


@pytest.mark.parametrize("name", ["emotions", "scene"])
def test_a_healthy_set_gets_no_warning(data_folder, name):
    data = cn.load(name)
    test = np.arange(len(data.labels)) % 2 == 0
    model, issued = fit(data.X[~test], rule_out(data.labels[~test], 0.8, seed=0))
    result = evaluate_model(model, cn.Dataset(data.X[test], data.labels[test]), exact=True)
    assert not issued and not result["notes"]


def test_evaluate_knows_training_rows_also_from_a_file(world, checked, tmp_path):
    checked[0].save(tmp_path / "model")
    model = cn.load_model(tmp_path / "model")
    assert model.quality_ == checked[0].quality_
    for rows, share in ((TRAIN, 1), (slice(300, 700), 0.25), (TEST, 0)):
        result = evaluate_model(model, world.part(rows, truth=world.truth[rows]))
        assert result["training_share"] == pytest.approx(share, abs=0.011)
        assert any("training rows" in note for note in result["notes"]) == (share > 0)


def test_trying_every_possible_row_does_not_find_the_training_rows():
    rng = np.random.default_rng(0)
    possible = np.stack(np.meshgrid(np.arange(20, 70), np.arange(8000)), axis=2).reshape(-1, 2)
    rows = rng.permutation(len(possible))[:200]
    model, _ = fit(possible[rows], possible[rows] > [45, 4000])
    found = trained_on(model, cn.Dataset(1.0 * possible, possible[:, :0]))
    assert found[rows].all() and found.sum() > 5 * len(rows)


def test_evaluation_is_plain_values_and_matches_labels_by_name(world, checked):
    model, truth = checked[0], world.truth[TEST].astype(np.uint8)
    data = cn.Dataset(
        world.X[TEST], truth[:, [2, 0, 1, 1]], label_names=["Sky", "sea", "sun", "moon"]
    )
    result = evaluate_model(model, data, exact=True)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    predicted, quality = model.predict(data.X), result["quality"]
    assert result["metrics"] == metrics.evaluate(truth, model.decision_function(data.X), predicted)
    for name in ("hamming_loss", "ranking_loss"):
        assert quality[name]["value"] == pytest.approx(result["metrics"][name])
    assert quality["constant_guess"]["hamming_loss"] == pytest.approx(truth.mean())
    recall = predicted[truth[:, 2] == 1, 2].mean()
    assert quality["labels"]["sky"]["recall"]["value"] == pytest.approx(recall, abs=1e-4)
    assert result["notes"] == ["Warning: not scored, as the model does not know them: moon."]


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 4), st.integers(0, 2))
def test_no_metric_is_impossible(seed, n, q, kind):
    rng = np.random.default_rng(seed)
    chances = rng.random((n, q)).round(rng.integers(3))
    tags, truth = (1.0 * (rng.random((n, q)) < rng.choice([0, 0.3, 1], q)) for _ in range(2))
    tags[rng.random((n, q)) < rng.choice([0, 0.3])] = np.nan
    noise = (FalseTags, MissingTags, TwoSided)[kind]
    rates = rng.choice([0, 0.2, 0.6, 1], (2, q)) * [[noise.adds], [noise.drops]]
    groups, weights = rng.integers(rng.choice([3, 99]), size=n), rng.choice([1, 5], n)
    truth = first(truth, rng.choice([0, 0, 1, n]))
    probabilities, predicted = chances, chances > 0.5
    if rng.random() < 0.3:  # a shortlist
        probabilities, predicted = map(sparse.csr_matrix, (chances * (chances > 0.3), predicted))
    scored = Scored.from_arrays(
        probabilities, predicted, tags, truth, groups=groups, weights=weights
    )
    names = list("abcd")[:q]
    options = {"rates_given": rng.random() < 0.5, "trained_on": rng.choice([None, n])}
    with warnings.catch_warnings(action="error"):
        found = assess(scored, names, noise(*rates) if seed % 2 else None, **options)
        saved = json.dumps(Counting.fit(witnesses_of(scored)).to_dict(), allow_nan=False)
        group = pd.factorize(groups)[0]
        tally = Tally(Counting.from_dict(json.loads(saved)), group.max() + 1)
        tally.add(group, chances, tags)
        value, low, high = tally.shares()
    assert ((low >= 0) & (low <= value) & (value <= high) & (high <= 1)).all()
    json.dumps(found.to_dict(), allow_nan=False)
    quality = found.quality
    if quality["source"] == "none":
        assert np.isnan(tags).all()
        return
    for part in (quality, *quality["labels"].values()):
        for figure in (part[name] for name in (*NAMES, "f1") if name in part):
            assert 0 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
            assert figure["low"] < figure["high"]
        precision, recall = part["precision"]["value"], part["recall"]["value"]
        f1 = part.get("f1", quality["micro_f1"])["value"]
        assert f1 * (precision + recall) == pytest.approx(2 * precision * recall, abs=1e-3)
    assert all(0 <= value <= 1 for value in quality["constant_guess"].values())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_keeps_text_as_text_and_quotes_rows_only_if_asked(world, tmp_path):
    names = ["<script>sea</script>", "sun & {{ 1 + 1 }}", '"><i>sky']
    texts = [
        f"<blink>private{i}x</blink> we\x1b saw {' '.join(np.array(LABELS)[row == 1])} today"
        for i, row in enumerate(world.truth[:150])
    ]
    tags = pd.DataFrame(rule_out(world.truth[:150], 0.8, seed=0), columns=names)
    data = cn.load(tags.assign(text=texts), names)
    model, _ = fit(data)
    model.save(tmp_path / "model")
    model.report(tmp_path / "fitted.html")
    cn.load_model(tmp_path / "model").report(tmp_path / "shown.html", show=data)
    write_report(evaluate_model(model, data), tmp_path / "evaluated.html")

    fitted, shown, evaluated = (
        Page(tmp_path / f"{n}.html") for n in ("fitted", "shown", "evaluated")
    )
    for page in (fitted, shown, evaluated):
        assert not page.tags & {"script", "blink", "i", "link"} and "\x1b" not in page.text
        assert page.links and all(link.startswith("#") for link in page.links)
        assert "svg" in page.tags and all(name in page.text for name in names)
    suspect = texts[model.report_["page"]["suspects"][0]["row"]].split()[0]
    assert suspect in shown.text and "private" not in fitted.text + evaluated.text
    assert suspect.encode() not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
    assert "Rank" in fitted.text and "99%" not in fitted.text.split("suspect tags")[-1]
    assert "100% of these rows are training rows" in evaluated.text


def test_the_report_of_a_staff_table_has_its_facts_and_no_cell(world, tmp_path, capsys):
    salary = (50_000 + 5000 * world.X[TRAIN, 0]).round()
    salary[7] = 987_654
    tags = [";".join(np.array(LABELS)[row == 1]) for row in world.truth[TRAIN]]
    tags[3] += ";moon" if tags[3] else "moon"
    staff = {
        "email": [f"person{i}@example.org" for i in range(400)],
        "salary": salary,
        "tags": tags,
    }
    path, model, report = (tmp_path / name for name in ("staff.csv", "model", "report.html"))
    path.write_text("Confidential: for Ms Okafor\n\n" + pd.DataFrame(staff).to_csv(index=False))
    main(["fit", str(path), "--learner", "kernel", "-o", str(model), "--report", str(report)])
    printed, text = capsys.readouterr().out, Page(report).text
    for secret in ("Okafor", "987654"):
        assert printed.count(secret) == 1
        assert secret not in text and secret.encode() not in model.read_bytes()
    assert "moon" in printed and "moon" not in text
    assert "example.org" not in text and "'…'" not in printed
    for fact in ("staff.csv", "Method auto", str(date.today().year), "fewer than 10 rows"):
        assert fact in text
    assert text.count("Each label") == 2  # in the contents, and as a heading


def test_the_report_lists_the_sources_and_what_their_figures_rest_on(world, tmp_path):
    rng = np.random.default_rng(0)
    flips = {"careful": 0.05, "usual": 0.15, "<careless>": 0.4}
    given = {name: world.truth[TRAIN] ^ (rng.random((400, 3)) < x) for name, x in flips.items()}
    model, _ = fit(world.X[TRAIN], cn.Sources(given))
    model.report(tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert model.report_["sources_basis"] in text and "<careless>" in text
    assert f"{model.sources_.precision['careful']:.0%}" in text.split("careful")[1]


def test_the_figures_of_a_released_model_still_show(tmp_path):
    model = cn.load_model(Path(__file__).parent / "fixtures/released/b0cc8f6/table.safetensors")
    model.report(tmp_path / "report.html")
    f1 = f"{model.quality_['micro_f1']['value']:.3f}"
    assert f1 in Page(tmp_path / "report.html").text and f1 in as_text(model.quality_, labels=True)


def test_shares_are_of_true_labels_or_say_that_they_are_not(world, checked, trusting, tmp_path):
    checked[0].save(tmp_path / "model")
    table = cn.load_model(tmp_path / "model").shares(world.X[TEST])
    assert list(table.index) == LABELS and list(table) == ["value", "low", "high"]
    assert pd.Series(world.truth[TEST].mean(axis=0), LABELS).between(table.low, table.high).all()
    with pytest.warns(ComesWarning, match="shares of tags as they would be given"):
        table = trusting[0].shares(world.X[TEST])
    assert pd.Series(world.tags[TEST].mean(axis=0), LABELS).between(table.low, table.high).all()


def test_the_training_rows_are_counted_as_truly_as_new_ones(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random((1200, 3)) < [0.5, 0.3, 0.15]
    chatter = rng.integers(600, size=(1200, 8)).astype(str)
    texts = [" ".join([*np.array(LABELS)[y], *own]) for y, own in zip(truth, chatter, strict=True)]
    tags = truth * (rng.random(truth.shape) < 0.6)
    model, _ = fit(texts[:600], tags[:600], truth=first(truth[:600], 150))
    table = model.shares(texts, by=np.arange(1200) // 600)
    true = truth.reshape(2, 600, 3).mean(axis=1).ravel()
    assert ((table.low <= true) & (true <= table.high)).all()
    assert np.abs(table.value - true).max() < 0.025


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        (["31/01/2025", "01/02/2025", None], ["2025-01", "2025-02", "nan"]),
        (["2025-01-31T23:30:00-05:00", "2025-02-01", "2025-02-09"], ["2025-01", "2025-02"]),
        (pd.to_datetime(["2025-01-31", "2025-01-01", "2024-01-05"]), ["2024-01", "2025-01"]),
        (pd.Series(["north", "south", "north"], [7, 3, 5], name="label"), ["north", "south"]),
        ([10, 2, 2], ["2", "10"]),
    ],
)
def test_shares_by_month_or_any_value(world, checked, by, groups):
    table = checked[0].shares(world.X[:3], by=by)
    assert [str(group) for group, _ in table.index[::3]] == groups and table.rows.sum() == 9


def test_count_by_a_column(world, tmp_path, capsys):
    frame = pd.DataFrame(
        {"x": world.X[:, 0], "desk": np.where(world.X[:, 1] > 0, "north", "south")}
    )
    model, _ = fit(frame[TRAIN], world.truth[TRAIN, :2], truth=first(world.truth[TRAIN, :2], 200))
    model.save(tmp_path / "model")
    frame[TEST].assign(sent="03/04/2025").to_csv(tmp_path / "new.csv", index=False)
    command = ["count", str(tmp_path / "model"), str(tmp_path / "new.csv"), "--by"]
    assert not main([*command, "Desk", "-o", str(tmp_path / "shares.csv")])
    table = pd.read_csv(tmp_path / "shares.csv")
    true = pd.DataFrame(world.truth[TEST, :2]).groupby(frame.desk[TEST].to_numpy()).mean()
    assert pd.Series(true.to_numpy().ravel()).between(table.low, table.high).all()
    assert "200 checked rows" in capsys.readouterr().out
    for column, message in (("sent", "day or month"), ("month", "no column")):
        assert main([*command, column]) == 1 and message in capsys.readouterr().err


def test_jupyter_shows_the_verdict_once_fitted(checked):
    model, _ = checked
    assert "clearly better than a constant guess" in model._repr_mimebundle_()["text/html"]
    assert "ComesClassifier" in cn.ComesClassifier()._repr_mimebundle_()["text/html"]
    assert not hasattr(cn.ComesClassifier(), "quality_")
