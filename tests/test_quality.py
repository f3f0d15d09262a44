"""A model's figures hold the truth, its warnings fire with cause, and its report keeps text as text."""

import json
import pickle
import warnings
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import comes_nb as cn
from comes_nb import metrics
from comes_nb.fitting.fitted import Fitted
from comes_nb.labels import rule_out
from comes_nb.notes import ComesWarning
from comes_nb.quality.assessment import Scored, assess
from comes_nb.quality.evaluation import evaluate_model
from comes_nb.quality.figures import NAMES
from comes_nb.quality.from_tags import Tagging
from comes_nb.quality.wording import as_text
from comes_nb.report.page import write_report
from comes_nb.review.sheets import review_sheet, with_answers

LABELS = ["sea", "sun", "sky"]
TRAIN, TEST = slice(400), slice(400, None)


def fit(*arguments, truth=None, method="auto", **parameters):
    """A quick model, and the quality warnings that fitting it issued."""
    model = cn.ComesClassifier(method, random_state=0, epochs=8, **parameters)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*arguments, truth=truth)
    issued = [f"Warning: {w.message}" for w in caught if w.category is ComesWarning]
    assert set(issued) <= set(model.report_["notes"])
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
    assert quality["hamming_loss"]["high"] - quality["hamming_loss"]["low"] < 0.1
    assert list(quality["labels"]) == LABELS and "clearly better" in quality["verdict"]
    assert model.report_["validation"]["hamming_loss"] == quality["hamming_loss"]["value"]


def test_without_them_the_assumption_is_stated_and_the_range_holds(world, trusting):
    model, issued = trusting
    quality, true = model.quality_, true_quality(model, world)
    assert quality["source"] == "tags" and not issued
    assert "every tag for true" in quality["basis"] and "comes-nb review" in quality["basis"]
    assert not holds(quality["hamming_loss"], true["hamming_loss"]["value"])
    assert all(holds(quality["if_patterned"][name], true[name]["value"]) for name in NAMES)


def test_no_estimate_rests_on_a_rejected_assumption(world, checked):
    model, _ = checked
    assert model.report_["lemma_1"]["p_value"] < 0.05
    quality = evaluate_model(model, world.part(TEST))["quality"]
    true = true_quality(model, world)
    assert quality["source"] == "range" and "follow a pattern" in as_text(quality, labels=True)
    assert all(quality[n]["value"] is None and holds(quality[n], true[n]["value"]) for n in NAMES)


def test_clean_tags_are_not_corrected_for_errors_that_they_lack(world):
    tags = rule_out(world.truth, 0.6, seed=0)
    model, _ = fit(world.X[TRAIN], tags[TRAIN], false_tag_rate=0.4, learner="kernel")
    true = metrics.hamming_loss(world.truth[TEST], model.predict(world.X[TEST]))
    alike, clean = (
        evaluate_model(model, cn.Dataset(world.X[TEST], labels[TEST].astype(np.uint8)))
        for labels in (tags, world.truth)
    )
    assert alike["quality"]["source"] == "tags" and holds(alike["quality"]["hamming_loss"], true)
    assert "no true tag is missing" in alike["quality"]["basis"]
    assert clean["quality"]["source"] == "range" and "--exact" in clean["quality"]["basis"]
    assert not clean["notes"]


class Memory(nn.Module):
    """Knows the true labels that it was shown, and nothing else."""

    def __init__(self, task):
        super().__init__()
        self.logits = nn.Linear(*(task.X.shape[1], task.labels.shape[1]), bias=False)
        known = np.nan_to_num(np.zeros(task.labels.shape) if task.truth is None else task.truth)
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


def test_fit_takes_a_filled_in_sheet(world):
    data = world.part(TRAIN)
    sheet = review_sheet(data, 12, seed=0).assign(true_tags="ok")
    model, issued = fit(data, truth=sheet, method="bce")
    assert model.quality_["rows"] == 12 and "12 rows are too few to measure" in issued
    assert model.quality_ == fit(with_answers(data, sheet), method="bce")[0].quality_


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
    true = metrics.hamming_loss(world.truth[TEST], model.predict(rng.normal(size=(2000, 4))))
    assert holds(model.quality_["hamming_loss"], true)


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
        assert result["training_share"] == share
        assert any("training rows" in note for note in result["notes"]) == (share > 0)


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


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 4), st.integers(0, 2))
def test_no_figure_is_impossible(seed, n, q, kind):
    rng = np.random.default_rng(seed)
    chances = rng.random((n, q)).round(rng.integers(3))
    tags, truth = (1.0 * (rng.random((n, q)) < rng.choice([0, 0.3, 1], q)) for _ in range(2))
    tags[rng.random((n, q)) < rng.choice([0, 0.3])] = np.nan
    false_tags, misses = kind != 1, kind != 0
    rates = rng.choice([0, 0.2, 0.6, 1], (2, q)) * [[false_tags], [misses]]
    rows = np.arange(rng.choice([0, 0, 1, n]))
    scored = Scored(chances, chances > 0.5, tags, rows, truth[rows])
    with warnings.catch_warnings(action="error"):
        found = assess(scored, list("abcd")[:q], Tagging(false_tags, misses, *rates), "")
    json.dumps(found, allow_nan=False)
    quality = found["quality"]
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


def test_the_report_keeps_text_as_text_and_the_model_file_keeps_none(world, tmp_path):
    names = ["<script>sea</script>", "sun & {{ 1 + 1 }}", '"><i>sky']
    texts = [
        f"<blink>private{i}x</blink> we saw {' '.join(np.array(LABELS)[row == 1])} today"
        for i, row in enumerate(world.truth[:150])
    ]
    tags = pd.DataFrame(rule_out(world.truth[:150], 0.8, seed=0), columns=names)
    model, _ = fit(texts, tags)
    model.save(tmp_path / "model")
    pickle.loads(pickle.dumps(model)).report(tmp_path / "fitted.html")
    cn.load_model(tmp_path / "model").report(tmp_path / "loaded.html")
    data = cn.load(tags.assign(text=texts), names, encoder=model.encoder_)
    write_report(evaluate_model(model, data), tmp_path / "evaluated.html")

    fitted, loaded, evaluated = (
        Page(tmp_path / f"{n}.html") for n in ("fitted", "loaded", "evaluated")
    )
    for page in (fitted, loaded, evaluated):
        assert not page.tags & {"script", "blink", "i", "link"} and not page.links
        assert "svg" in page.tags and all(name in page.text for name in names)
    suspect = texts[model.report_["page"]["suspects"][0]["row"]]
    assert " ".join(suspect.split()) in fitted.text and "private" not in loaded.text
    assert suspect.split()[0].encode() not in (tmp_path / "model").read_bytes()
    assert "100% of these rows are training rows" in evaluated.text


def test_jupyter_shows_the_verdict_once_fitted(checked):
    model, _ = checked
    assert "clearly better than a constant guess" in model._repr_mimebundle_()["text/html"]
    assert "ComesClassifier" in cn.ComesClassifier()._repr_mimebundle_()["text/html"]
    assert not hasattr(cn.ComesClassifier(), "quality_")
