"""The report and the printed metrics say what is so: of rows, sources, wording and what to do next."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.quality.measuring import NAMES

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
LABELS = np.array(["billing", "login", "outage"])
REMARK = "ask Ms Okafor about account 4471 before anything else is done"


def cells(matrix):
    return [";".join(LABELS[row]) for row in matrix]


def tickets(n=300, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random((n, 3)) < 0.35
    chatter = rng.integers(300, size=(n, 6)).astype(str)
    texts = [
        " ".join([*LABELS[row], *("w" + own)]) for row, own in zip(truth, chatter, strict=True)
    ]
    tags = cells(truth ^ (rng.random(truth.shape) < 0.08))
    return pd.DataFrame({"id": [f"T{i}" for i in range(n)], "text": texts, "tags": tags}), truth


def text_of(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8"))).split())


def fit_and_clean(folder, frame, *options):
    """Return the saved model, the text of its report, and the ten suspects that `clean` lists."""
    path = folder / "tickets.csv"
    frame.to_csv(path, index=False)
    outputs = ["-o", str(folder / "model"), "--report", str(folder / "report.html")]
    assert not main(["fit", str(path), *options, *outputs])
    assert not main(["clean", str(path), *options, "--top", "10", "-o", str(folder / "list.csv")])
    listed = pd.read_csv(folder / "list.csv", encoding="utf-8-sig")
    return cn.load_model(folder / "model"), text_of(folder / "report.html"), listed


def assert_same_suspects(model, listed):
    shown = [(suspect.label, suspect.action) for suspect in model.report_.page.suspects]
    assert len(shown) == 10 and shown == list(zip(listed.tag, listed.action, strict=True))


@pytest.fixture(scope="module")
def one_source(tmp_path_factory):
    frame, _ = tickets()
    frame.loc[7, "tags"] = f"billing;{REMARK}"
    folder = tmp_path_factory.mktemp("one_source")
    return frame, folder, *fit_and_clean(folder, frame)


def test_the_suspects_are_those_of_clean_and_their_rows_can_be_found(one_source):
    frame, folder, model, text, listed = one_source
    assert_same_suspects(model, listed)
    lines = (folder / "tickets.csv").read_text().splitlines()
    for suspect, own_id in zip(model.report_.page.suspects, listed["id"], strict=True):
        line = int(suspect.place.removeprefix("line "))
        assert lines[line - 1].startswith(f"{own_id},") and frame.id[suspect.number - 1] == own_id
        assert f"{suspect.number} line {line} of the file" in text
    assert "counted from 1, without the header" in text


def test_a_tag_that_one_row_has_is_quoted_only_with_the_rows(one_source, tmp_path):
    _, folder, model, text, _ = one_source
    assert REMARK in model.label_names_ and "Okafor" not in text and "billing" in text
    data = cn.load(folder / "tickets.csv")
    model.report(tmp_path / "shown.html", show=data)
    assert REMARK in text_of(tmp_path / "shown.html")
    command = ["evaluate", str(folder / "model"), str(folder / "tickets.csv")]
    assert not main([*command, "--report", str(tmp_path / "evaluated.html")])
    assert "Okafor" not in text_of(tmp_path / "evaluated.html")


def test_the_report_on_several_sources(tmp_path):
    frame, truth = tickets(200)
    rng = np.random.default_rng(1)
    rated = [
        frame.assign(rater=name, tags=cells(truth ^ (rng.random(truth.shape) < 0.12)))
        for name in ("ann", "bob", "cy")
    ]
    seldom = frame[:2].assign(rater="dee", tags=cells(truth[:2]))
    model, text, listed = fit_and_clean(tmp_path, pd.concat([*rated, seldom]), "--source", "rater")
    assert_same_suspects(model, listed)
    assert "Ignored: rater" not in text and "'…'" not in text and "'rater'" in text

    sources = {source.source: source for source in model.report_.sources}
    low, high = sources["ann"].precision_interval
    assert low < sources["ann"].precision < high < low + 0.2 and f"{low:.0%} to {high:.0%}" in text
    assert np.ptp(sources["dee"].precision_interval) > 0.5


@pytest.mark.parametrize("method", ["auto", "bce"])
def test_nothing_that_is_printed_depends_on_the_order_of_the_rows(method):
    frame, truth = tickets()
    checked = np.where(np.arange(300)[:, None] % 3 == 0, truth, np.nan)
    reports = []
    for order in (np.arange(300), np.argsort(frame.tags.to_numpy(), kind="stable")):
        settings = {} if method == "auto" else {"epochs": 3}
        model = cn.ComesClassifier(method, random_state=0, **settings)
        model.fit(cn.load(frame.iloc[order], "tags"), truth=checked[order])
        values = [list(model.quality_[name].values()) for name in NAMES]
        reports.append(
            (np.array(values), model.shares(frame.text).to_numpy(), model.report_.advice)
        )
    (values, shares, advice), (sorted_values, sorted_shares, sorted_advice) = reports
    assert np.allclose(values, sorted_values) and np.allclose(shares, sorted_shares, atol=1e-3)
    assert advice == sorted_advice


def test_alerts_from_templates_get_both_metrics():
    rng = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(400)])
    templates = [" ".join(own) for own in rng.permutation(words)[:240].reshape(20, 12)]
    tags_of_template = rng.random((20, 3)) < 0.35
    kinds = rng.integers(20, size=800)
    texts = [f"{templates[kind]} on host{rng.integers(10**4)}" for kind in kinds]
    quality = cn.ComesClassifier(random_state=0).fit(texts, tags_of_template[kinds]).quality_
    new = quality["new_wording"]["micro_f1"]["value"]
    assert quality["micro_f1"]["value"] > 0.95 and new < 0.6
    assert f"{new:.2f} on rows with new wording" in quality["verdict"]

    frame, _ = tickets()
    assert cn.ComesClassifier().fit(cn.load(frame, "tags")).quality_["new_wording"] is None


def test_the_advice_on_more_rows_comes_true():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 60))
    problems = {True: (X, X @ rng.normal(size=(60, 6)) > 3), False: (X[:, :1], X[:, :1] > [0, 0.5])}
    for helps, (features, truth) in problems.items():
        models = [
            cn.ComesClassifier(learner="kernel", random_state=0).fit(features[:n], truth[:n])
            for n in (200, 400)
        ]
        few, more = (cn.metrics.micro_f1(truth[400:], m.predict(features[400:])) for m in models)
        advice = models[0].report_.advice
        assert ("Tagging more rows is likely to help" in advice) == helps == (more > few + 0.015)
        assert advice in models[0].report_["notes"] and "What to do next" in models[0]._repr_html_()


def test_checking_is_advised_only_if_the_model_has_learned_wrong_tags():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    truth = X + 0.3 * rng.normal(size=X.shape) > 0.5
    checked = np.where(np.arange(600)[:, None] < 60, truth, np.nan)
    kinds = {True: X[:, ::-1] > 0.5, False: truth & (rng.random(X.shape) < 0.8)}
    for helps, tags in kinds.items():
        model = cn.ComesClassifier("bce", epochs=30, lr=0.05, random_state=0).fit(X, tags, checked)
        assert model.quality_["source"] == "checked"
        assert ("Checking more rows is likely to help" in model.report_.advice) == helps
