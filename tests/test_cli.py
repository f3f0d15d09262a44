"""The commands, from a messy file to predictions, and what they do with bad input."""

import json
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file
from sklearn.datasets import dump_svmlight_file

import comes_nb as cn
from comes_nb.cli._tables import write_table
from comes_nb.cli.arguments import _parser, main
from comes_nb.estimator import ComesClassifier, load_model

NAMES = np.array(["=SUM(A1)", "a_b & c", "sea"])
QUICK = ["--method", "comes-hl", "--priors", "0.3,0.3,0.3", "--epochs", "30", "--lr", "0.05"]
QUICK += ["--hidden", "16", "--batch-size", "64"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A file with false tags, its truth, and a model fitted to it."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    X = rng.normal(size=(600, 3)).round(3)
    truth = X > 0.52
    tagged = truth | (rng.random(X.shape) < 0.3)
    frame = pd.DataFrame(X, columns=["f", "g", "h"]).assign(city=rng.choice(["Köln", "Rome"], 600))
    frame.insert(0, "id", ["=1+1", *(f"{i:04}" for i in range(1, 600))])
    frame["tags"] = [", ".join(NAMES[row]) for row in tagged]
    frame.loc[5, "g"] = np.nan
    file, model = folder / "shop.csv", folder / "shop.safetensors"
    frame.to_csv(file, sep=";", decimal=",", index=False, encoding="cp1252")
    assert main(["fit", str(file), "-o", str(model), "--quiet", *QUICK]) == 0
    return SimpleNamespace(frame=frame, X=X, truth=truth, tagged=tagged, file=file, model=model)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        returned = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert returned == status, err
        if status:
            assert err.startswith("comes-nb: error: ") and err.count("\n") == 1
        return out + err

    return run


def predictions(path="out.csv"):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def scores(path="out.csv"):
    return predictions(path).filter(like="score_").map(float).to_numpy()


def predicted_tags():
    return np.array(
        [np.isin(NAMES, tags.lstrip("'").split(";")) for tags in predictions().predicted_tags]
    )


def figure(report, name):
    return [float(line.split()[1]) for line in report.splitlines() if line.split()[:1] == [name]]


def test_inspect_reports_decisions_and_warnings(run, shop):
    report = run("inspect", shop.file)
    for fact in ("600 rows, 5 features from 4 columns", "Köln", "decimal commas", "g (1)"):
        assert fact in report
    assert f"mean {shop.tagged.sum(axis=1).mean():.3f}" in report
    shop.frame.assign(tags=shop.frame.tags + ", sky").to_csv("always.csv")
    assert "never ruled out, so nothing can be learned about them: sky" in run(
        "inspect", "always.csv"
    )


def test_fit_shows_priors_and_an_estimate_and_is_repeatable(run, shop):
    report = run("fit", shop.file, "-o", "again", *QUICK)
    assert (
        "assumes of each label" in report
        and "training rows" in report
        and figure(report, "hamming_loss")
    )
    first, second = (
        load_model(path).decision_function(shop.frame) for path in ("again", shop.model)
    )
    assert (first == second).all()


def test_predictions_carry_identifiers_and_stay_text(run, shop):
    run("predict", shop.model, shop.file, "-o", "out.csv")
    out = predictions()
    assert list(out) == ["id", "predicted_tags", *(f"score_{name}" for name in NAMES)]
    assert (
        out.id[:2].tolist() == ["'=1+1", "0001"]
        and not out.predicted_tags.str.startswith("=").any()
    )
    predicted = predicted_tags()
    assert (predicted == load_model(shop.model).predict(shop.frame)).all()
    assert (predicted != shop.truth).mean() < (shop.tagged != shop.truth).mean() / 2


def test_predict_matches_columns_by_name_and_needs_no_labels(run, shop):
    expected = load_model(shop.model).predict_proba(shop.frame)
    new = shop.frame[["city", "h", "g", "f"]].rename(columns=str.upper).assign(remark="new")
    for rows in (slice(None), slice(5, 6)):
        new[rows].to_csv("new.csv", index=False)
        run("predict", shop.model, "new.csv", "-o", "out.csv")
        assert np.allclose(scores(), expected[rows], atol=1e-6) and predictions().row[0] == "1"
    new.drop(columns="G").to_csv("new.csv", index=False)
    assert "new.csv: there is no column 'g'" in run(
        "predict", shop.model, "new.csv", "-o", "o", status=1
    )


def test_evaluate_says_what_it_scored_against(run, shop):
    wrong = (load_model(shop.model).predict(shop.frame) != shop.truth).mean()
    report = run("evaluate", shop.model, shop.file)
    against_tags, estimated = figure(report, "hamming_loss")
    assert "unchecked tags" in report and abs(estimated - wrong) < abs(against_tags - wrong)

    exact = pd.DataFrame(shop.truth * 1, columns=NAMES).iloc[:, ::-1]
    shop.frame.drop(columns="tags").join(exact).to_csv("exact.csv")
    shop.frame.join(exact.add_prefix("true_")).to_csv("both.csv")
    for arguments in (["exact.csv", "--exact"], ["both.csv"], ["both.csv", "--truth", "true_*"]):
        report = run("evaluate", shop.model, *arguments)
        metric, beside_its_interval = figure(report, "hamming_loss")
        assert "ground truth" in report and metric == round(wrong, 4)
        assert beside_its_interval == round(wrong, 3)


def test_clean_puts_false_tags_first(run, shop):
    said = run("clean", shop.file, "--false-tag-rate", "0.3", "--top", "50", "-o", "out.csv")
    assert "%|" in said, "no progress bar"
    out = predictions()
    rows = pd.Index(shop.frame.id).get_indexer(out.id.str.lstrip("'"))
    labels = pd.Index(NAMES).get_indexer(out.tag.str.lstrip("'"))
    assert (
        len(out) == 50 and shop.tagged[rows, labels].all() and shop.truth[rows, labels].mean() < 0.1
    )


def test_headerless_files_are_matched_by_position(run, shop):
    np.savetxt("x.csv", shop.X, delimiter=",")
    np.savetxt("y.csv", shop.tagged, fmt="%d", delimiter=",")
    np.savetxt("both.csv", np.hstack([shop.tagged, shop.X]), fmt="%g", delimiter=",")
    results = []
    for file, labels in (("x.csv", "y.csv"), ("both.csv", "3")):
        run("fit", file, "--labels", labels, "-o", "model", *QUICK)
        assert "hamming_loss" in run("evaluate", "model", file)
        for new in {file, "x.csv"}:
            run("predict", "model", new, "-o", "out.csv")
            results.append(scores())
        np.savetxt("narrow.csv", shop.X[:, :2], delimiter=",")
        assert "model takes 3" in run("predict", "model", "narrow.csv", "-o", "out.csv", status=1)
    assert all(np.allclose(result, results[0], atol=1e-4) for result in results)


def test_pictures_go_through_every_command(run, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "album").mkdir()
    names = [f"{i:02}.png" for i in range(40)]
    for name, colour in zip(names, shop.truth * 255, strict=False):
        Image.new("RGB", (16, 16), tuple(colour.tolist())).save(f"album/{name}")
    pd.DataFrame({"photo": names, "tags": shop.frame.tags[:40]}).to_csv("tags.csv", index=False)
    table = ["tags.csv", "--pictures", "album"]
    assert "40 pictures" in run("fit", *table, "--backbone", "tiny", "-o", "model", *QUICK)
    assert "hamming_loss" in run("evaluate", "model", *table)
    assert ".png" in run("clean", *table, "--backbone", "tiny", "--false-tag-rate", "0.3")
    run("predict", "model", "album", "-o", "out.csv")
    assert predictions().iloc[:, 0].tolist() == names
    assert "reads pictures" in run("predict", "model", shop.file, "-o", "out.csv", status=1)
    assert "trained on a table" in run("predict", shop.model, "album", "-o", "out.csv", status=1)


def test_libsvm_indices_line_up_with_training(run, shop, tmp_path):
    dump_svmlight_file(shop.X, shop.tagged * 1, "train.svm", multilabel=True)
    run("fit", "train.svm", "-o", "model", *QUICK)
    (tmp_path / "new.svm").write_text("2 1:0.5 9:1\n")
    assert "unknown to the model" in run("predict", "model", "new.svm", "-o", "out.csv")
    assert np.allclose(
        scores(), load_model("model").predict_proba(np.array([[0, 0.5, 0]])), atol=1e-6
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--method", "magic"], "unknown method 'magic'"),
        (["--labels", "tag"], "did you mean 'tags'"),
        (["--priors", "0.2,1.5,0.3"], "between 0 and 1"),
        (["--priors", "0.2,0.3"], "2 values for the 3 labels"),
        (["--priors", "sea=0.2"], "each of the labels once"),
        (["--priors", "absent.json"], "absent.json: No such file"),
        (["--lr", "-1"], "lr"),
        (["--device", "abacus"], "abacus"),
        (["--seed", "-1"], "0 or more"),
        (["-o", "nowhere/model"], "no folder nowhere"),
    ],
)
def test_a_refused_fit_leaves_the_old_model(run, shop, tmp_path, arguments, message):
    (tmp_path / "model").write_text("old")
    assert message in run("fit", shop.file, "-o", "model", "--quiet", *QUICK, *arguments, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_models_and_rows_leave_the_old_predictions(run, shop, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    (tmp_path / "cut").write_bytes(shop.model.read_bytes()[:-9])
    with safe_open(shop.model, "np") as file:
        save_file({"x": np.zeros(1)}, "newer", file.metadata() | {"format_version": "99"})
    shop.frame.assign(f=np.r_[1, np.inf, shop.X[2:, 0]]).to_csv("inf.csv")
    for model, file, message in (
        ("cut", shop.file, "cut is truncated"),
        ("newer", shop.file, "newer model format 99"),
        (shop.file, shop.file, "not a model file"),
        (shop.file, shop.model, "the model comes first"),
        (shop.model, "inf.csv", "inf.csv: line 3, column 'f'"),
        (shop.model, "absent.csv", "no such file"),
        (shop.model, "out.csv", "is an input"),
    ):
        assert message in run("predict", model, file, "-o", "out.csv", status=1)
        assert (tmp_path / "out.csv").read_text() == "old"


def test_priors_from_a_json_file(run, shop, tmp_path):
    (tmp_path / "p.json").write_text(
        json.dumps(dict(zip(NAMES[::-1], [0.1, 0.2, 0.3], strict=True)))
    )
    run("fit", shop.file, "-o", "model", *QUICK, "--priors", "p.json", "--epochs", "1")
    assert np.allclose(load_model("model").priors_, [0.3, 0.2, 0.1])


def test_reproduce_passes_its_arguments_on(run, monkeypatch):
    assert "unknown experiment 'table99'" in run("reproduce", "table99", status=1)
    assert "invalid choice" in run("reproduce", "--profile", "slow", status=2)
    calls = []
    monkeypatch.setattr(
        "comes_nb.experiments.reproduce.reproduce", lambda *a, **k: calls.append((a, k))
    )
    run("reproduce", "table2", "--jobs", "2", "-p", "folds", "3", "--fresh")
    options = dict(profile="quick", out=None, fresh=True, jobs=2, scheduler=None)
    assert calls == [((["table2"],), options | {"parameters": {"folds": "3"}})]
    run("reproduce", "--device", "cpu")
    assert calls[1][1]["device"] == "cpu"


def test_predict_takes_a_threshold_or_the_top_k(run, shop):
    chances = load_model(shop.model).predict_proba(shop.frame)
    run("predict", shop.model, shop.file, "-o", "out.csv", "--threshold", "0.9")
    assert (predicted_tags() == (chances > 0.9)).all() and 0 < (chances > 0.9).mean() < 0.4
    run("predict", shop.model, shop.file, "-o", "out.csv", "--top-k", "2")
    out, order = predictions(), np.argsort(-chances, kind="stable")
    assert list(out) == ["id", "predicted_tags", "tag_1", "score_1", "tag_2", "score_2"]
    assert (predicted_tags().sum(axis=1) == 2).all()
    assert (out.tag_1.str.lstrip("'") == NAMES[order[:, 0]]).all()
    assert np.allclose(scores(), np.take_along_axis(chances, order[:, :2], 1), atol=1e-6)
    assert out.score_1.str.len().max() <= 8
    assert "no row got a tag" in run(
        "predict", shop.model, shop.file, "-o", "out.csv", "--threshold", "1", "--quiet"
    )
    assert "0 to 1" in run(
        "predict", shop.model, shop.file, "-o", "o", "--threshold", "30", status=2
    )


@pytest.mark.parametrize("name", ["new.csv", "new.parquet", "new.json"])
def test_predictions_in_chunks_are_those_of_the_whole_file(run, shop, monkeypatch, name):
    new = shop.frame.drop(columns=["id", "tags"])
    new.loc[450, "city"] = "Oslo"
    if name == "new.json":  # which can only be read whole
        new.to_json(name, orient="records")
    else:
        getattr(new, f"to_{name[4:]}")(name, index=False)
    run("predict", shop.model, name, "-o", "whole.csv")
    lengths, score = [], ComesClassifier.decision_function
    monkeypatch.setattr("comes_nb.cli._inputs._CHUNK_ROWS", 200)
    monkeypatch.setattr(
        ComesClassifier,
        "decision_function",
        lambda self, data: lengths.append(len(data.labels)) or score(self, data),
    )
    said = run("predict", shop.model, name, "-o", "out.csv")
    assert max(lengths) == 200 and f"{name}: 600 rows" in said
    assert predictions().row.tolist() == [str(row) for row in range(1, 601)]
    assert np.allclose(scores(), scores("whole.csv"), atol=2e-6)
    (line,) = (line for line in said.splitlines() if "Oslo" in line or "city" in line)
    assert "401-600" in line


def test_a_bad_row_in_a_late_chunk_leaves_the_old_predictions(run, shop, monkeypatch):
    monkeypatch.setattr("comes_nb.cli._inputs._CHUNK_ROWS", 100)
    shop.frame.assign(f=[*shop.X[:550, 0], "about 5", *shop.X[551:, 0]]).to_csv("new.csv")
    Path("out.csv").write_text("old")
    message = run("predict", shop.model, "new.csv", "-o", "out.csv", status=1)
    assert "new.csv: line 552, column 'f'" in message and Path("out.csv").read_text() == "old"


def test_outputs_have_the_format_of_their_names(run, shop):
    run("predict", shop.model, shop.file, "-o", "out.csv")
    for name, read in (("out.xlsx", pd.read_excel), ("out.parquet", pd.read_parquet)):
        run("predict", shop.model, shop.file, "-o", name)
        assert read(name).id[:2].tolist() == ["=1+1", "0001"]
        assert (read(name).filter(like="score_").to_numpy() == scores()).all()


@pytest.mark.parametrize(
    "command",
    [
        "clean s_data.csv -o s_label.csv",
        "fit s_data.csv -o s_label.csv",
        "review s_data.csv -o s_label.csv",
        "clean s_data.csv --labels s_label.csv -o ./s_label.csv",
        "clean s_data.csv -o another_name.csv",
        "fit s_data.csv --false-tag-rate rates.json -o rates.json",
        "fit s_data.csv --truth checked.csv --truth checked.csv -o checked.csv",
    ],
)
def test_no_file_that_was_read_is_the_output(run, shop, tmp_path, command):
    np.savetxt("s_data.csv", shop.X, delimiter=",")
    np.savetxt("s_label.csv", shop.tagged, fmt="%d", delimiter=",")
    np.savetxt("checked.csv", shop.truth, fmt="%d", delimiter=",")
    Path("another_name.csv").hardlink_to("s_label.csv")
    Path("rates.json").write_text("[0.3, 0.3, 0.3]")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "is an input of this command" in run(*command.split(), status=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("fit -o model --report nowhere/report.html", "no folder nowhere"),
        ("fit -o model --report report.pdf", "name it .html"),
        ("fit -o model --report model", "cannot both be"),
        ("fit -o .", "is a folder"),
        ("clean -o list.xls", "the formats are"),
    ],
)
def test_an_output_is_refused_before_training(run, shop, monkeypatch, arguments, message):
    monkeypatch.setattr(ComesClassifier, "fit", lambda *_, **__: pytest.fail("it trained"))
    assert message in run(*arguments.split(), shop.file, status=1)


def test_every_warning_is_said_once_even_when_quiet(run, shop, monkeypatch):
    frame = shop.frame.assign(tags=shop.frame.tags + ", sky" + [", snow", *[""] * 599])
    frame.assign(f=np.r_[99999, shop.X[1:, 0]]).to_csv("odd.csv", index=False)
    save = ComesClassifier.save
    monkeypatch.setattr(
        ComesClassifier, "save", lambda *a: warnings.warn("of a library", stacklevel=1) or save(*a)
    )
    arguments = ["fit", "odd.csv", "-o", "model", *QUICK, "--priors", "0.3,0.3,0.3,0.9,0.01"]
    loud, quiet = (
        [line.strip() for line in run(*arguments, *more).splitlines()] for more in ([], ["--quiet"])
    )
    assert quiet == [line for line in loud if line.startswith("Warning")]
    for subject in ("never ruled out", "fewer than 10 rows", "99999", "of a library"):
        assert sum(subject in line for line in quiet) == 1, subject
    notes = load_model("model").report_["notes"]
    assert notes and all(loud.count(note) == 1 for note in notes if "…" not in note)
    assert sum("far from all others" in line for line in loud) == 1  # stored without its value


def test_options_reach_the_classifier(run, shop, monkeypatch):
    calls = []

    def fit(self, data, at_random):
        calls.append((self, data))
        raise ValueError("far enough")

    monkeypatch.setattr(ComesClassifier, "fit", fit)
    labels = pd.DataFrame(shop.tagged * 1.0, columns=["a", "b", "c"]).mask(shop.X > 2)
    frame = shop.frame.drop(columns="tags").join(labels).assign(w=1 + np.arange(600) % 3)
    frame.to_csv("all.csv", index=False)
    flags = "--labels a:c --missing-labels unknown --sample-weight w --groups city -o model"
    flags += " --supervision noisy --learner trees --decision precision=0.9 --embed english"
    assert "far enough" in run("fit", "all.csv", *flags.split(), status=1)
    ((model, data),) = calls
    chosen = model.supervision, model.learner, model.decision, model.embed
    assert chosen == ("noisy", "trees", "precision=0.9", "english")
    assert (data.unknown == (shop.X > 2)).all() and list(data.frame) == ["f", "g", "h"]
    assert (data.weights == frame.w).all() and len(set(data.groups)) == 2


def test_inspect_describes_a_model(run, shop):
    report = run("inspect", shop.model)
    for fact in ("a model of 3 labels", "by name: f, g, h, city", "method=comes-hl", "0.300"):
        assert fact in report
    Path("cut").write_bytes(shop.model.read_bytes()[:-9])
    assert "cut is truncated" in run("inspect", "cut", status=1)


def test_evaluate_prints_json_and_nothing_else(shop, tmp_path, capsys):
    report = tmp_path / "report.html"
    assert (
        main(["evaluate", str(shop.model), str(shop.file), "--json", "--report", str(report)]) == 0
    )
    out, err = capsys.readouterr()
    result = json.loads(out)
    wrong = (load_model(shop.model).predict(shop.frame) != shop.tagged).mean()
    assert result["metrics"]["hamming_loss"] == pytest.approx(wrong)
    assert set(result["quality"]["labels"]) == set(NAMES) and result["training_share"] == 1
    assert "training rows" in err and "a_b &amp; c" in report.read_text("utf-8")


def test_notebooks_are_copied(run):
    assert "jupyter lab" in run("notebooks", "copy") and Path("copy/nbs/index.ipynb").exists()
    run("notebooks", "copy", status=1)


def test_the_docs_name_every_option():
    page = (Path(__file__).parents[1] / "docs" / "cli.md").read_text("utf-8")
    commands = _parser()._subparsers._group_actions[0].choices
    options = {
        a.option_strings[0] for c in commands.values() for a in c._actions if a.option_strings
    }
    assert {f"## {name}" for name in commands} <= set(page.splitlines())
    assert options - {"-h"} <= set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", page))


@pytest.fixture
def tickets(run):
    """A file of ids, texts and tags that are sometimes wrong or missing, and the true tags."""
    rng, names = np.random.default_rng(0), np.array(["billing", "login", "outage"])
    phrases = np.array(["I was charged twice", "my password is refused", "the site is down"])
    truth = rng.random((240, 3)) < 0.35
    tagged = truth ^ (rng.random(truth.shape) < 0.1)
    texts = [f"Hello, {' and '.join(phrases[row])} since day {i}." for i, row in enumerate(truth)]
    frame = pd.DataFrame({"id": [f"T{i:03}" for i in range(240)], "text": texts})
    frame.assign(tags=[",".join(names[row]) for row in tagged]).to_csv("tickets.csv", index=False)
    return pd.DataFrame(truth, frame.id, names), pd.DataFrame(tagged, frame.id, names)


def test_texts_need_no_options_and_no_torch_to_be_predicted(run, tickets):
    run("fit", "tickets.csv", "-o", "model")
    assert "text (text)" in run("inspect", "model")
    Path("new.jsonl").write_text('{"id": "N1", "text": "Why is my password refused?"}\n')
    code = """import sys; from comes_nb.cli.arguments import main
assert main(['--help']) == main(['fit', '--help']) == 0 and 'pandas' not in sys.modules
for command in ('inspect tickets.csv', 'inspect model', 'review tickets.csv -o sheet.xlsx',
                'predict model new.jsonl -o out.csv', 'count model new.jsonl'):
    assert main(command.split()) == 0 and 'torch' not in sys.modules, command"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
    assert (
        scores() == load_model("model").predict_proba(["Why is my password refused?"]).round(6)
    ).all()
    assert predictions().iloc[0, :3].tolist() == ["N1", "Why is my password refused?", "login"]


def test_descriptions_come_from_a_table_or_json_and_are_saved(run, tickets):
    described = {"billing": "Charges, refunds and invoices", "Login": "Passwords"}
    pd.Series(described, name="meaning").to_csv("tags.csv", index_label="tag")
    pd.Series(described).to_excel("tags.xlsx", header=False)
    Path("tags.json").write_text(json.dumps(described))
    for name in ("tags.csv", "tags.xlsx", "tags.json"):
        run("fit", "tickets.csv", "--descriptions", name, "-o", "model")
        assert load_model("model").descriptions == described
    assert "descriptions=given" in run("inspect", "model")
    Path("tags.json").write_text('{"payments": "Charges"}')
    arguments = ["fit", "tickets.csv", "--descriptions", "tags.json", "--quiet", "-o"]
    assert "but the labels are billing" in run(*arguments, "model", status=1)
    assert "only 'auto' uses" in run(*arguments, "model", "--method", "bce", status=1)
    assert "is an input" in run(*arguments, "tags.json", status=1)


def test_predict_marks_the_rows_that_triage_takes(run, tickets):
    truth = tickets[0].astype(int).add_prefix("true_").reset_index(drop=True)
    pd.read_csv("tickets.csv").join(truth).to_csv("checked.csv", index=False)
    run("fit", "checked.csv", "--truth", "true_*", "-o", "model")
    texts = ["Hello, I was charged twice since day 3.", "site password twice"]
    pd.DataFrame({"text": texts}).to_csv("new.csv", index=False)
    arguments = ["predict", "model", "new.csv", "-o", "out.csv", "--triage", "0.8"]
    assert "accepted without review" in run(*arguments)
    taken = load_model("model").triage(texts, exact=0.8)
    assert taken[0] and (predictions().triage == np.where(taken, "accept", "check")).all()
    assert "does not go with" in run(*arguments, "--top-k", "1", status=1)

    run("fit", "checked.csv", "--truth", "true_*", "--not-at-random", "-o", "model")
    assert load_model("model").quality_["source"] == "tags"
    before = Path("out.csv").read_bytes()
    assert "checked" in run(*arguments, status=1) and Path("out.csv").read_bytes() == before


def test_review_can_be_quiet(run, tickets):
    said = run("review", "tickets.csv", "-o", "sheet.csv", "--quiet")
    assert all(line.startswith("Warning") for line in said.splitlines())
    assert len(pd.read_csv("sheet.csv")) == 100


def fill(name, answer):
    """Type into a sheet what `answer` says of each line, and return the sheet."""
    sheet = (pd.read_excel if name.endswith("xlsx") else pd.read_csv)(name, keep_default_na=False)
    column = next(c for c in sheet if c.startswith(("true_tags", "tag_is_true")))
    sheet[column] = [answer(line) for line in sheet.itertuples()]
    (sheet.to_excel if name.endswith("xlsx") else sheet.to_csv)(name, index=False)
    return sheet


def test_three_months_at_a_help_desk_lose_no_answer(run, tickets):
    truth, tagged = tickets
    everything = pd.read_csv("tickets.csv").assign(
        month=np.repeat(["jan", "feb", "mar"], [140, 50, 50])
    )
    truth["refund"] = (everything.month != "jan").to_numpy() & (np.arange(240) % 4 == 0)
    everything.loc[truth.refund.to_numpy(), "text"] += " I want my money back."
    answered = {}

    def amend(line, names):
        answered.update({(line.id, name): truth.at[line.id, name] for name in names})
        wrong = [name for name in names if (name in line.present_tags) != truth.at[line.id, name]]
        signed = ["-+"[int(truth.at[line.id, name])] + name for name in wrong]
        return " ".join(["ok", *signed]).replace("+refund", "+new:refund")

    def judge(line):
        assert (line.id, line.tag) not in answered
        assert tagged.at[line.id, line.tag] == (line.action == "remove")
        answered[line.id, line.tag] = truth.at[line.id, line.tag]
        return "yes" if answered[line.id, line.tag] else "no"

    def extend(file, month):
        new = everything[everything.month == month]
        pd.concat([pd.read_csv(file), new]).sample(frac=1, random_state=0).to_csv(
            f"{month}.csv", index=False
        )

    quick = ["--learner", "kernel", "--ignore", "month"]
    everything[:140].to_csv("jan.csv", index=False)
    run("review", "jan.csv", "-o", "1.xlsx", "--rows", "60", "--seed", "0")
    fill("1.xlsx", lambda line: amend(line, tagged.columns))
    sheets = ["--truth", "1.xlsx"]
    assert "calibrated on 60" in run(
        "clean", "jan.csv", *sheets, *quick, "--top", "20", "-o", "list.csv"
    )
    listed = fill("list.csv", judge)
    assert (
        set(listed.action) == {"add", "remove"} and listed.probability_wrong.is_monotonic_decreasing
    )
    assert (
        np.mean([tagged.at[x.id, x.tag] != truth.at[x.id, x.tag] for x in listed.itertuples()])
        > 0.8
    )
    sheets += ["--truth", "list.csv"]
    run("clean", "jan.csv", *sheets, "--apply", "-o", "jan-corrected.csv")
    changes = pd.read_csv("jan-corrected.changes.csv")
    assert set(zip(changes.id, changes.tag, strict=True)) == {
        cell for cell, x in answered.items() if tagged.at[cell] != x
    }

    extend("jan-corrected.csv", "feb")
    said = run("review", "feb.csv", *sheets, "-o", "2.csv", "--rows", "60", "--seed", "0")
    sheets += ["--truth", "2.csv"]
    assert " ".join(sheets) in said
    fill("2.csv", lambda line: amend(line, truth.columns))
    assert "new tags" in run("clean", "feb.csv", *sheets, "--apply", "-o", "feb-corrected.csv")

    extend("feb-corrected.csv", "mar")
    sheets += ["--rename", "login=sign-in"]
    run("clean", "mar.csv", *sheets, "--apply", "-o", "mar-corrected.csv")
    said = run(
        "fit",
        "mar-corrected.csv",
        *sheets,
        *quick,
        "-o",
        "model",
        "--report",
        "r.html",
        "--show-rows",
    )
    assert (
        load_model("model").quality_["rows"] == 120
        and "left out" not in said
        and "Hello" in Path("r.html").read_text("utf-8")
    )
    run("count", "model", "mar-corrected.csv", "--by", "month", "-o", "shares.csv")
    shares = pd.read_csv("shares.csv").set_index(["label", "month"]).value
    assert shares["refund", "mar"] > shares["refund", "jan"] + 0.1

    data = cn.load("mar-corrected.csv", truth=sheets[1:6:2], rename={"login": "sign-in"})
    assert "login" not in Path("mar-corrected.csv").read_text("utf-8")
    names = [name.replace("sign-in", "login") for name in data.label_names]
    checked, labels = (pd.DataFrame(x, data.ids.id, names) for x in (data.checked, data.labels))
    assert checked.stack().dropna().to_dict() == answered
    assert all(labels.at[cell] == value for cell, value in answered.items())


@pytest.mark.parametrize(
    "name", ["sheet.csv", "sheet.xlsx", "list.json", "list.jsonl.gz", "list.parquet"]
)
def test_no_command_replaces_answers(run, shop, name):
    sheet = cn.review_sheet(cn.load(shop.file), 3).assign(true_tags=["", "ok", ""])
    write_table(name, [sheet])
    before = Path(name).read_bytes()
    for command in (
        ["fit"],
        ["review"],
        ["clean"],
        ["consensus"],
        ["predict", shop.model],
        ["count", shop.model],
    ):
        assert "holds answers" in run(*command, shop.file, "-o", name, status=1)
    assert Path(name).read_bytes() == before
    assert "1 rows were checked" in run("inspect", shop.file, "--truth", name)


def test_several_sources_give_a_consensus_and_the_rows_to_ask_about(run, tickets):
    truth, rng = tickets[0], np.random.default_rng(1)
    said = {
        name: truth ^ (rng.random(truth.shape) < rate)
        for name, rate in (("a", 0.1), ("b", 0.1), ("c", 0.4))
    }
    columns = {
        name: [";".join(truth.columns[row]) or "none" for row in x.values]
        for name, x in said.items()
    }
    pd.read_csv("tickets.csv").drop(columns="tags").assign(**columns).to_csv(
        "raters.csv", index=False
    )
    given = ["raters.csv", "--sources", "a,b,c", "--learner", "kernel"]
    assert "precision" in run("consensus", *given, "-o", "out.csv")
    agreed = (
        predictions().set_index("id").agreed_tags.str.get_dummies(";")[truth.columns].to_numpy()
    )
    assert (agreed != truth).mean(axis=None) < (
        ((1 * said["a"] + said["b"] + said["c"]) > 1) != truth
    ).mean(axis=None)
    run("clean", *given, "-o", "list.csv", "--top", "10")
    listed = fill("list.csv", lambda line: "yes")
    assert (
        listed.id.is_unique
        and set(listed.action) == {"ask"}
        and listed.votes.str.endswith("of 3").all()
    )
    assert "10 rows were checked" in run("inspect", *given[:3], "--truth", "list.csv")
    assert "several sources" in run(
        "consensus", "tickets.csv", "-o", "out.csv", "--quiet", status=1
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot catch SIGTERM")
def test_sigterm_leaves_no_partial_file(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        ComesClassifier, "decision_function", lambda *_: os.kill(os.getpid(), signal.SIGTERM)
    )
    handler = signal.getsignal(signal.SIGTERM)
    assert (
        main(["predict", str(shop.model), str(shop.file), "-o", str(tmp_path / "out.csv")]) == 143
    )
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == handler
    assert capsys.readouterr().err == "comes-nb: terminated\n"
