"""A file is understood once, whatever the order of its rows, and its options reproduce that."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comes_nb._files import atomic_path, on_sigterm
from comes_nb.cli.arguments import main
from comes_nb.data._formats import csv
from comes_nb.data.description import Role
from comes_nb.data.warnings import label_warnings
from comes_nb.loading import load, load_chunks
from comes_nb.notes import Caution

FIXTURES = Path(__file__).parent / "fixtures"
FILES = FIXTURES / "reading"
COUNTS = {"billing": 15, "login": 21, "outage": 15, "shipping": 19}


def counts(data):
    return dict(zip(data.label_names, data.labels.sum(axis=0).tolist(), strict=True))


def warnings(data):
    return " ".join(note for note in data.notes if isinstance(note, Caution))


def samples(folder, key):
    cases = json.loads((FIXTURES / folder / "expected.json").read_text())
    return [(FIXTURES / folder / name, case[key]) for name, case in cases.items()]


EXPORTS = {
    "mturk.csv": {"labels": "Answer.tags", "source": "WorkerId", "merge_by": "HITId"},
    "batch_texts.csv": {"labels": FILES / "batch_output.jsonl"},
    "doccano_spans.jsonl": {},
    "studio_questions.json": {},
    "argilla.parquet": {"labels": "topics.responses"},
    "hf_classlabel.parquet": {"labels": "labels"},
    "votes_only.csv": {"labels": "label", "source": "worker", "merge_by": "task"},
}
SAMPLES = samples("tags", "kwargs") + samples("exports", "load")
SAMPLES += [(FILES / name, options) for name, options in EXPORTS.items()]
SAMPLES += [(FILES / "customer_id.csv", {}), (FILES / "hashtags.csv", {})]


@pytest.mark.parametrize("path, options", SAMPLES, ids=[path.name for path, _ in SAMPLES])
def test_the_options_of_a_description_read_the_file_in_the_same_way(path, options):
    data = load(path, **options)
    again = load(path, **data.description.options())
    assert again.label_names == data.label_names
    assert np.array_equal(again.labels, data.labels)
    assert np.array_equal(again.unknown_counts(), data.unknown_counts())
    assert again.feature_names == data.feature_names
    assert again.description.options() == data.description.options()


def test_inspect_prints_options_that_the_commands_take(tmp_path, capsys):
    path = tmp_path / "stock.tsv"
    rows = [f"A{i}\t{i},5\t#sea;#sun\n" if i % 2 else f"A{i}\t-{i},25\t#sea\n" for i in range(9)]
    path.write_text("Summer\nid\tprice, net\ttopics\n" + "".join(rows), "utf-16")

    def printed(*arguments):
        assert main(["inspect", str(path), *arguments]) == 0
        return capsys.readouterr().out.partition("in the same way:\n")[2]

    first = printed("--labels", "topics")
    arguments = first.splitlines()[0]
    assert "--separator tab --header 2 --decimal ," in arguments
    assert "--tag-syntax hashtags --tag-separator ';'" in arguments
    assert printed(*shlex.split(arguments)) == first


def shop(n=400):
    """A table with a column of each kind, some of whose telling cells are rare."""
    rng = np.random.default_rng(0)
    tags = [";".join(np.array(["#sea", "#sky", "#sun"])[rng.random(3) < 0.5]) for _ in range(n)]
    words = np.array(["the", "parcel", "arrived", "late", "and", "broken", "again", "thanks"])
    columns = {
        "price": rng.integers(50_000, 900_000, n),
        "ticket": 5000 + rng.integers(1, 5, n).cumsum(),
        "weight": ["0,5", *(f"{x}.500" for x in rng.integers(1, 9, n - 1))],
        "zone": ["007", *rng.integers(1, 9, n - 1)],
        "city": rng.choice(["Lyon", "Graz"], n),
        "note": [" ".join(rng.choice(words, 6)) for _ in range(n)],
        "first topic": [cell.partition(";")[0] for cell in tags],
        "tags": tags,
    }
    return pd.DataFrame(columns)


def described(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, sep=";", index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    data = load(path)
    return data.description, data.label_names, data.feature_names, data.frame.dtypes.tolist()


@pytest.mark.parametrize("name", ["shop.csv", "shop.jsonl"])
@settings(max_examples=8)
@given(order=st.integers(0, 1000) | st.sampled_from(["price", "tags", "weight", "zone"]))
def test_a_shuffled_or_sorted_file_gets_the_same_description(tmp_path_factory, name, order):
    frame = shop()
    path = tmp_path_factory.mktemp("order") / name
    if isinstance(order, str):
        other = frame.sort_values(order, key=lambda x: x.astype(str), ascending=False)
    else:
        other = frame.sample(frac=1, random_state=order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv, "_BLOCK", 5000)
        patch.setattr(csv, "_PER_COLUMN", 0)
        first = described(frame, path)
        assert described(other, path) == first
    assert first[0].decimal == ","
    assert first[0].named(Role.ID) == ["ticket"]
    assert first[0].named(Role.IGNORED) == ["first topic"]


def test_shuffled_answers_give_the_same_votes():
    frame = pd.read_csv(FILES / "customer_id.csv", keep_default_na=False)

    def votes(rows):
        data = load(rows, encode=False)
        texts = data.frame["text"].to_numpy()[data.votes.row]
        return data.votes.names, sorted(
            zip(texts, data.votes.source, map(bytes, data.votes.tags), strict=True)
        )

    assert votes(frame.sample(frac=1, random_state=0)) == votes(frame)


def test_marks_are_taken_off_all_tags_or_none():
    assert len(load(FILES / "hashtags.csv", encode=False).label_names) == 7
    marked = load(FILES / "marked_tags.csv", encode=False)
    assert counts(marked) == {"#urgent": 2, "<script>": 2, "login": 2}


def test_a_customer_s_tickets_are_not_merged():
    data = load(FILES / "customer_id.csv", encode=False)
    assert data.frame["text"].nunique() == data.shape[0] == 300
    assert len(data.votes.row) == 900


def test_a_customer_s_orders_without_text_are_not_merged():
    orders = pd.DataFrame({"customer_id": ["a", "a", "b"], "age": [30, 30, 41], "sum": [1.5, 9, 4]})
    rated = orders.merge(pd.DataFrame({"rater": ["ann", "bob"]}), how="cross").assign(tags="p;q")
    assert load(rated, encode=False).frame["sum"].tolist() == [1.5, 9, 4]


def test_sorted_prices_are_a_feature():
    data = load(FILES / "houses_by_price.csv")
    assert data.feature_names == ["price", "rooms", "garden_m2"]
    assert "price. Name measurements with --features, and case numbers with --ids" in warnings(data)
    assert not warnings(load(FILES / "houses_by_price.csv", features="price:garden_m2"))


def test_a_measurement_may_be_called_a_number():
    rng = np.random.default_rng(0)
    columns = {
        "reynolds_number": (10 ** rng.uniform(3, 7, 200)).astype(int),
        "order_number": rng.integers(10**7, 10**8, 200),
        "tags": rng.choice(["a", "b"], 200),
    }
    data = load(pd.DataFrame(columns))
    assert data.feature_names == ["reynolds_number"]
    assert "count as identifiers: order_number" in warnings(data)


def test_case_numbers_that_give_the_tags_away_stop_until_an_option_decides():
    frame = pd.read_csv(FILES / "sorted_with_case_number.csv")
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match="'vorgang' alone tells.*--features.*--ids 'vorgang'"):
            load(rows)
    assert load(frame, ids="vorgang").feature_names == ["x"]
    assert load(frame, features="x,vorgang").feature_names == ["x", "vorgang"]


def test_spellings_of_a_rater_are_one_rater():
    raters = ["Ann", "Bob", "Ann", "bob ", "Ann.", "Bob", "Ａｎｎ", "Bob"]
    frame = pd.DataFrame({"id": np.repeat(list("pqrs"), 2), "rater": raters, "tags": "a;b"})
    assert load(frame, encode=False).votes.names == ["Ann", "Bob"]


TICKETS = pd.DataFrame(
    {
        "x": [0.5, 1.5, 2.5, 3.5],
        "created": ["31/01/2025", "15/02/2025", "01/03/2025", "09/03/2025"],
        "tags": ["billing", "billing;refund", "login", "refund"],
    }
)


@pytest.mark.parametrize("option, value", [("rename", "billing"), ("rename", None), ("since", 2)])
def test_a_misspelt_tag_is_an_error(option, value):
    with pytest.raises(ValueError, match=f"--{option} names 'refnud'.*did you mean 'refund'"):
        load(TICKETS, **{option: {"refnud": value}})


@pytest.mark.parametrize("start", [4, ("created", "2025-03-02"), ("2025-03-02", "created")])
def test_a_late_tag_is_unknown_before_its_start_unless_it_was_given(start):
    data = load(TICKETS, since={"Refund": start})
    assert data.unknown.T.tolist() == [[False] * 4, [False] * 4, [True, False, True, False]]
    assert data.labels[:, 2].tolist() == [0, 1, 0, 1]


def test_a_late_tag_by_date_does_not_depend_on_the_order():
    data = load(TICKETS[::-1], since={"refund": ("created", "2025-03-01")})
    assert data.unknown[:, 2].tolist() == [False, False, False, True]


def test_no_source_was_asked_about_a_late_tag():
    rated = TICKETS.assign(id=list("pqrs")).merge(pd.DataFrame({"rater": ["a", "b"]}), how="cross")
    data = load(rated, since={"refund": ("created", "2025-02-01")})
    assert data.votes.tags[:, 2].tolist() == [-1, -1, 1, 1, 0, 0, 1, 1]
    assert data.unknown[:, 2].tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "start, message",
    [
        (5, "numbered from 1 to 4"),
        ("2025-03-01", "a column of the table and a date"),
        (("created", "03/01/2025"), "takes a date as 2025-03-01"),
        (("created", "2026-01-01"), "after the last row"),
        (("x", "2025-03-01"), "row 1, column 'x'.*not a date"),
    ],
)
def test_a_bad_start_names_its_cause(start, message):
    with pytest.raises(ValueError, match=message):
        load(TICKETS, since={"refund": start})


@pytest.mark.parametrize("start", ["refund=4", "refund=created:2025-03-02"])
def test_since_on_the_command_line(tmp_path, capsys, start):
    TICKETS.to_csv(tmp_path / "tickets.csv", index=False)
    assert main(["inspect", str(tmp_path / "tickets.csv"), "--since", start]) == 0
    assert "'refund' is unknown in 2 rows" in capsys.readouterr().out


def test_missing_cells_are_counted_as_the_file_has_them():
    frame = pd.DataFrame({"x": np.arange(5) + 0.5, "tags": ["a;b;c", "", "n/a", "b", "c"]})
    assert "2 missing label cells count as unknown." in load(frame, missing_labels="unknown").notes


def test_a_listed_row_without_tags_was_checked(tmp_path):
    frame = pd.DataFrame({"id": list("pqr"), "x": [0.5, 1.5, 2.5], "tags": ["a", "b", "a;b"]})
    (tmp_path / "some.csv").write_text("id,tags\np,a\nq,\n")
    (tmp_path / "all.csv").write_text("id,tags\np,a\nq,\nr,\n")
    nan = np.nan
    some = load(frame, truth=tmp_path / "some.csv")
    np.testing.assert_equal(some.checked, [[1, 0], [0, 0], [nan, nan]])
    every = load(frame, truth=tmp_path / "all.csv")
    np.testing.assert_equal(every.checked, [[1, 0], [nan, nan], [nan, nan]])
    assert "count as not checked; write none" in warnings(every)


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_its_tags_and_learns_only_from_its_text(name):
    for options in (EXPORTS[name], {} if name != "batch_texts.csv" else EXPORTS[name]):
        data = load(FILES / name, **options)
        assert counts(data) == COUNTS
        assert data.shape[0] == 40
        learned_from = data.encoder.columns if data.encoder else []
        assert learned_from in (["text"], ["data.text"], ["Input.text"]) or name == "votes_only.csv"


def test_votes_alone_have_no_features():
    data = load(FILES / "votes_only.csv")
    assert data.X.shape == (40, 0)
    assert list(data.ids) == ["task"]


def test_short_rows_are_read_only_if_they_are_the_rule(tmp_path):
    path = tmp_path / "file.csv"
    path.write_text("x,tags,Approve\n0.5,a\n1.5,b,x\n2.5,a\n3.5,b\n")
    assert load(path, ignore="Approve").labels[:, 0].tolist() == [1, 0, 1, 0]
    path.write_text("x,y,tags\n0.5,1,a\n1.5,b\n2.5,1,a\n")
    with pytest.raises(ValueError, match="line 3 has 2 cells where 3"):
        load(path)


def test_a_failed_request_of_a_batch_is_a_missing_label(tmp_path):
    failed = {"id": "r", "custom_id": "n24", "response": None, "error": {"code": "timeout"}}
    lines = (FILES / "batch_output.jsonl").read_text().splitlines()
    (tmp_path / "out.jsonl").write_text("\n".join([json.dumps(failed), *lines[1:]]))
    with pytest.raises(ValueError, match="line 1.*is a missing label"):
        load(FILES / "batch_texts.csv", tmp_path / "out.jsonl")
    data = load(FILES / "batch_texts.csv", tmp_path / "out.jsonl", missing_labels="unknown")
    assert np.flatnonzero(data.unknown.all(axis=1)).tolist() == [24]


def test_questions_that_share_choices_keep_their_names(tmp_path):
    def task(x, **choices):
        result = [{"from_name": name, "value": {"choices": [y]}} for name, y in choices.items()]
        return {"data": {"x": x}, "annotations": [{"completed_by": 1, "result": result}]}

    tasks = [task(0.5, risk="High", cost="Low", spam="No"), task(1.5, risk="Low", spam="Yes")]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    data = load(tmp_path / "tasks.json")
    assert data.label_names == ["cost: Low", "risk: High", "risk: Low", "spam"]
    assert data.labels.tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]


def test_an_unknown_tool_needs_only_paths(tmp_path):
    texts = ["the buds froze in the night", "slugs ate all of the lettuce"]
    tasks = [
        {
            "turns": [{"said": "Tag this."}, {"said": text}],
            "reviews": [{"by": "ann", "topics": [tag]}, {"by": "bob", "topics": [tag, "pests"]}],
        }
        for text, tag in zip(texts, ["frost", "slugs"], strict=True)
    ]
    path = tmp_path / "export.jsonl"
    path.write_text("\n".join(map(json.dumps, tasks)))
    with pytest.raises(ValueError, match="several lists.*--source"):
        load(path, "reviews[*].topics", text="turns[1].said")
    data = load(path, "reviews[*].topics", source="reviews[*].by", text="turns[-1].said")
    assert data.votes.tags.tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1]]
    assert data.frame.to_dict("list") == {"turns[-1].said": texts}
    (chunk,) = load_chunks(path, 10, encoder=data.encoder)
    assert (chunk.X != data.X).sum() == 0


def test_a_programming_error_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(chardet, "detect_all", lambda data: [])  # as an old version's signature
    (tmp_path / "file.csv").write_bytes("x,tags\n1.5,größe\n".encode("cp1252"))
    with pytest.raises(TypeError, match="unexpected keyword"):
        load(tmp_path / "file.csv")


@pytest.mark.parametrize("words", [["Müritz", "Allgäu"], ["España", "crème"], ["Tromsø", "Malmö"]])
def test_a_few_western_accents_among_numbers_are_windows_1252(tmp_path, words):
    rows = [f"{i};{i % 17},5;{words[i % 2] if i % 9 < 2 else 'Harz'};lake\n" for i in range(300)]
    (tmp_path / "file.csv").write_text("id;km;region;tags\n" + "".join(rows), "cp1252")
    data = load(tmp_path / "file.csv", encode=False)
    assert data.description.encoding == "Windows-1252"
    assert set(data.frame["region"]) == {*words, "Harz"}


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP")
def test_a_closed_terminal_leaves_no_partial_file(tmp_path):
    def stop(number, frame):
        sys.exit(128 + number)

    previous = signal.signal(signal.SIGHUP, lambda *_: None)
    try:
        with pytest.raises(SystemExit), on_sigterm(stop), atomic_path(tmp_path / "out") as partial:
            partial.write_text("half")
            os.kill(os.getpid(), signal.SIGHUP)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as nohup does
        with on_sigterm(stop):
            assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert not list(tmp_path.iterdir())


def test_thousands_of_tags_take_memory_in_proportion_to_those_given():
    n = 10_000
    cells = [f"t{i};t{(i + 1) % n}" if i % 50 else "" for i in range(n)]
    frame = pd.DataFrame({"x": np.arange(n) + 0.5, "tags": cells})
    tracemalloc.start()
    try:
        data = load(frame, missing_labels="unknown", since={"t9": 5}, rename={"t2": "t3"})
        label_warnings(data.take(np.arange(n - 1)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert data.shape == (n, n - 1)
    assert peak < n * n / 3  # a dense matrix would take a byte for each cell


def test_a_libsvm_file_s_labels_stay_sparse(tmp_path):
    (tmp_path / "file.svm").write_text("1900 2 99999\n" + "0 1:1\n" * 1900)
    data = load(tmp_path / "file.svm")
    assert data.shape == (1900, 99_999)
    assert vars(data)["labels"].nnz == 1900


def test_a_small_table_is_read_without_the_libraries_of_other_formats():
    code = "import sys, comes_nb; comes_nb.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, FILES / "houses_by_price.csv"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    unused = {
        "torch",
        "openpyxl",
        "h5py",
        "PIL",
        "sklearn",
        "chardet",
        "pyarrow.parquet",
        "scipy.io",
    }
    assert not unused & set(loaded)
