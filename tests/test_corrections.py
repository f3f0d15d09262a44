"""A corrected file differs from the user's own in the answered tags, and in nothing else."""

import gzip
import json
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

import comes_nb as cn
from comes_nb.cleaning import apply_answers

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
ANSWERS = ["-sea", "+sun", "none", "+rain", ""]
BEFORE = [["sea", "sun"], ["sea"], ["sun"], [], ["sun", "sea"]]
AFTER = [["sun"], ["sea", "sun"], [], ["rain"], ["sun", "sea"]]
IDS, TEXTS = ["001", "002", "003", "004", "005"], [f"Köln is fine on day {i}" for i in range(5)]


def corrected(path, answers=ANSWERS, rename=None, **options):
    data, output = cn.load(path, **options), path.with_name(f"new-{path.name}")
    sheet = cn.review_sheet(data).sort_values("row").assign(true_tags=answers)
    sheet.to_csv(path.with_name("sheet.csv"), index=False)
    original = path.read_bytes()
    changes = apply_answers(path, output, path.with_name("sheet.csv"), rename=rename, **options)
    assert path.read_bytes() == original
    return output, changes


def as_csv(write, end="\r\n"):
    def text(tags):
        lines = [
            f'{i};"{text},{end}""so"" ";1,50;{write(own)}'
            for i, text, own in zip(IDS, TEXTS, tags, strict=True)
        ]
        return end.join(["Export;;;", "", "id;text;price;tags", *lines[:2], "", *lines[2:]])

    return text


def records(tags, write=list):
    return [
        {"id": i, "text": text, "meta": {"x": 0.1}, "tags": write(own)}
        for i, text, own in zip(IDS, TEXTS, tags, strict=True)
    ]


def as_lines(write=list, **style):
    return lambda tags: "".join(json.dumps(x, **style) + "\n" for x in records(tags, write))


def as_fasttext(tags):
    return "".join(
        "".join(f"__label__{tag} " for tag in own) + text + "\n"
        for text, own in zip(TEXTS, tags, strict=True)
    )


@pytest.mark.parametrize(
    "name, write, encoding",
    [
        ("a.csv", as_csv(", ".join), "cp1252"),
        ("a.csv", as_csv("|".join, "\n"), "utf-8-sig"),
        ("a.csv", as_csv(str, "\r"), "utf-16"),
        ("a.csv", as_csv(lambda tags: "".join(f"<{tag}>" for tag in tags)), "utf-8"),
        ("a.csv", as_csv(lambda tags: " ".join(f"#{tag}" for tag in tags) or "none"), "utf-8"),
        ("a.jsonl", as_lines(), "utf-8"),
        ("a.jsonl", as_lines(",".join, ensure_ascii=False, separators=",:"), "utf-8"),
        ("a.jsonl", as_lines(lambda tags: {"choices": tags}), "utf-8"),
        ("a.json", lambda tags: json.dumps({"v": 2, "data": records(tags)}, indent=4), "utf-8"),
        ("a.txt", as_fasttext, "utf-8"),
    ],
)
def test_a_text_file_changes_in_its_tags_only(tmp_path, name, write, encoding):
    (tmp_path / name).write_bytes(write(BEFORE).encode(encoding))
    output, changes = corrected(tmp_path / name)
    assert output.read_bytes() == write(AFTER).encode(encoding)
    assert changes[["row", "tag", "change"]].to_numpy().tolist() == [
        [1, "sea", "removed"],
        [2, "sun", "added"],
        [3, "sun", "removed"],
        [4, "rain", "added"],
    ]


def test_renames_are_written_too_and_a_packed_file_stays_packed(tmp_path):
    write = as_csv(", ".join)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(write(BEFORE).encode()))
    output, _ = corrected(tmp_path / "a.csv.gz", rename={"sea": "ocean"})
    assert gzip.decompress(output.read_bytes()).decode() == write(AFTER).replace("sea", "ocean")


@pytest.mark.parametrize("no, yes", [("0", "1"), ("", "x"), ("FALSE", "TRUE"), ("-1", "1")])
def test_a_column_for_each_label_keeps_its_marks_and_gains_the_new_tag(tmp_path, no, yes):
    def text(tags, names):
        lines = [
            [i, text, *(yes if name in own else no for name in names)]
            for i, text, own in zip(IDS, TEXTS, tags, strict=True)
        ]
        return "".join(",".join(line) + "\n" for line in [["id", "text", *names], *lines])

    (tmp_path / "a.csv").write_text(text(BEFORE, ["sun", "sea"]), "utf-8")
    output, _ = corrected(tmp_path / "a.csv", labels="sun,sea")
    unasked = text(AFTER, ["sun", "sea", "rain"]).removesuffix(f"{no}\n") + "\n"
    assert output.read_text("utf-8") == unasked


@pytest.mark.parametrize("lists", [True, False])
def test_a_workbook_keeps_its_styles_and_other_parts(tmp_path, lists):
    def rows(tags, names):
        cells = [[", ".join(own) or None] if lists else [n in own for n in names] for own in tags]
        header = ["tags"] if lists else names
        return [
            ("id", "text", *header),
            *((i, t, *c) for i, t, c in zip(IDS, TEXTS, cells, strict=True)),
        ]

    book = openpyxl.Workbook()
    book.active["A1"] = "=1+1"
    sheet = book.create_sheet("Tickets")
    for row in rows(BEFORE, ["sea", "sun"]):
        sheet.append(row)
    sheet["C2"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    output, _ = corrected(tmp_path / "a.xlsx", labels="tags" if lists else "sea,sun")
    sheet, expected = openpyxl.load_workbook(output)["Tickets"], rows(AFTER, ["sea", "sun", "rain"])
    if not lists:
        expected[-1] = (*expected[-1][:-1], None)
    assert list(sheet.values) == expected and sheet["C2"].font.bold
    with ZipFile(tmp_path / "a.xlsx") as old, ZipFile(output) as new:
        assert sum(old.read(name) != new.read(name) for name in old.namelist()) == 1


def test_parquet_keeps_its_schema(tmp_path):
    pd.DataFrame(records(BEFORE)).drop(columns="meta").set_index("id").to_parquet(
        tmp_path / "a.parquet"
    )
    output, _ = corrected(tmp_path / "a.parquet")
    assert pq.read_schema(output).equals(pq.read_schema(tmp_path / "a.parquet"), True)
    assert pq.read_table(output)["tags"].to_pylist() == AFTER


@pytest.mark.parametrize(
    "name, text, answer, message",
    [
        (
            "a.jsonl",
            as_lines(lambda x: [{"id": 7, "name": t} for t in x])(BEFORE),
            "+sun",
            "more than",
        ),
        ("a.txt", as_fasttext(BEFORE), "+heavy rain", "cannot be written"),
        (
            "a.csv",
            "id,x,tag\n" + "".join(f"{i // 2},{i // 2}.5,t{i % 3}\n" for i in range(10)),
            "none",
            "a row for each",
        ),
    ],
)
def test_what_cannot_be_corrected_is_refused(tmp_path, name, text, answer, message):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(ValueError, match=f"{name} cannot be corrected: .*{message}"):
        corrected(tmp_path / name, answer)
    assert not list(tmp_path.glob("new-*"))


def test_the_output_is_new_and_of_the_same_format(tmp_path):
    (tmp_path / "a.txt").write_text(as_fasttext(BEFORE), "utf-8")
    for _ in range(2):  # the same result again replaces nothing
        corrected(tmp_path / "a.txt")
    with pytest.raises(FileExistsError, match="always a new file"):
        corrected(tmp_path / "a.txt", "ok")
    with pytest.raises(ValueError, match="has the format of a.txt"):
        apply_answers(tmp_path / "a.txt", tmp_path / "a.xlsx", tmp_path / "sheet.csv")
