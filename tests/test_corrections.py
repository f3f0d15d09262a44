"""A corrected file differs from the user's own in the answered tags, and in nothing else."""

import csv
import errno
import gzip
import io
import json
import os
import shutil
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart

import comes_nb as cn
from comes_nb import apply_answers
from comes_nb.cli.arguments import main
from comes_nb.data._formats import delimited

CASES = Path(__file__).parent / "fixtures" / "corrections"
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
ANSWERS = ["-sea", "+sun", "none", "+new: rain", ""]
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
def test_a_workbook_keeps_its_styles_and_other_sheets(tmp_path, lists):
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
    assert sheet.parent.worksheets[0]["A1"].value == "=1+1"
    corrected(tmp_path / "a.xlsx", labels="tags" if lists else "sea,sun")  # the same copy again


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
        ("a.txt", as_fasttext(BEFORE), "+new: heavy rain", "cannot hold the tag"),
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


# Any answers change exactly their own cells. Each format has a writer that knows nothing of the
# editors, and the copy must be what that writer makes of the right tags.

TAGS = ["billing", "café", "card", "log-in", "refund"]
REMARKS = ['a 5" disk', "one, two; three", "=1+1", "two\nlines", "Grüße 🙂", "a/b \\ c", " padded "]


def table_of(tags, write):
    return [
        {"id": f"T{i:03}", "text": f"ticket {i} says {REMARKS[i % 7]} and no more"} | write(own, i)
        for i, own in enumerate(tags)
    ]


def listed(write):
    return lambda own, i: {"tags": write(own)}


def marked(no, yes):
    return lambda own, i: {tag: yes if tag in own else no for tag in TAGS}


def with_reason(own, i):
    return {"tags": json.dumps({"tags": own, "reason": f"remark {i}"}, ensure_ascii=False)}


def write_csv(path, rows, encoding="utf-8", **style):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **style)
        writer.writeheader()
        writer.writerows(rows)


def write_json(path, rows, **style):
    text = json.dumps({"data": [row | {"paid": "<paid>"} for row in rows]}, **style)
    path.write_bytes(text.replace('"<paid>"', "1.123456789012345678900").encode())


def write_lines(path, rows, **style):
    path.write_bytes("".join(json.dumps(row, **style) + "\r\n" for row in rows).encode())


def write_fasttext(path, rows):
    lines = [[*(f"__label__{tag}" for tag in row["tags"]), *row["text"].split()] for row in rows]
    path.write_bytes("".join(" ".join(line) + "\n" for line in lines).encode())


def write_parquet(path, rows):
    extra = {"score": float("nan"), "opened": datetime(2025, 1, 2, 3, 4, 5)}
    table = pa.Table.from_pylist([row | extra for row in rows])
    pq.write_table(table, path, compression="zstd", row_group_size=10)


def write_xlsx(path, rows):
    book = openpyxl.Workbook()
    book.active.append([*rows[0], "opened"])
    for row in rows:
        book.active.append([*row.values(), datetime(2025, 1, 2, 3, 4, 5)])
    book.create_sheet("Summary").append(["rows", "=COUNTA(Sheet!A:A)-1"])
    book.save(path)


def contents(path):
    if path.suffix == ".xlsx":
        return [list(sheet.values) for sheet in openpyxl.load_workbook(path)]
    if path.suffix == ".parquet":
        file = pq.ParquetFile(path)
        codec = file.metadata.row_group(0).column(0).compression
        return file.schema_arrow, repr(file.read().to_pylist()), codec, file.num_row_groups
    return path.read_bytes()


def styled(write, **style):
    return lambda path, rows: write(path, rows, **style)


QUOTED = styled(write_csv, quoting=csv.QUOTE_ALL, encoding="utf-8-sig")
FORMATS = {
    "plain.csv": (write_csv, listed("; ".join)),
    "commas.csv": (QUOTED, listed(",".join)),
    "hashtags.tsv": (
        styled(write_csv, delimiter="\t", encoding="utf-16"),
        listed(lambda own: " ".join(f"#{tag}" for tag in own)),
    ),
    "python.csv": (QUOTED, listed(str)),
    "reasons.csv": (write_csv, with_reason),
    "columns.csv": (styled(write_csv, delimiter=";", lineterminator="\n"), marked("no", "yes")),
    "compact.json": (styled(write_json, separators=",:", ensure_ascii=False), listed(list)),
    "indented.json": (styled(write_json, indent="\t"), listed(list)),
    "lists.jsonl": (write_lines, listed(list)),
    "nested.jsonl": (write_lines, lambda own, i: {"meta": {"n": i % 3, "tags": own}}),
    "columns.jsonl": (write_lines, marked(False, True)),
    "fasttext.txt": (write_fasttext, listed(list)),
    "lists.parquet": (write_parquet, listed(list)),
    "texts.parquet": (write_parquet, listed("|".join)),
    "columns.parquet": (write_parquet, marked(0, 1)),
    "lists.xlsx": (write_xlsx, listed(", ".join)),
    "columns.xlsx": (write_xlsx, marked(None, "x")),
}


def typed(rng, before, after):
    """One of the ways to answer that a row with some tags should have others."""
    amended = [f"+{t}" for t in after if t not in before] + [
        f"-{t}" for t in before if t not in after
    ]
    return rng.choice([" ".join(["ok", *amended]), "; ".join(after).upper() or "none"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FORMATS)
def test_any_answers_change_exactly_their_own_cells(tmp_path, name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    save, cells = FORMATS[name]
    has_columns = name.startswith("columns")
    options = {"labels": TAGS if has_columns else "meta.tags" if "nested" in name else None}

    def some_tags():
        return rng.permutation(TAGS)[: rng.integers(4)].tolist()

    before = [TAGS, *(some_tags() for _ in range(24))]
    answered = {row: some_tags() for row in rng.permutation(range(1, 25))[:15].tolist()}
    rename = {"card": "visa", "refund": ""} if seed == 2 and not has_columns else {}
    after, changed = [], set()
    for row, own in enumerate(before):
        true = answered.get(row, own)
        kept = [rename.get(tag, tag) for tag in own if tag in true]
        added = sorted(rename.get(tag, tag) for tag in true if tag not in own)
        after.append([tag for tag in kept + added if tag])
        changed |= {row + 1} if after[-1] != own else set()

    path, expected, copy = (tmp_path / f"{kind}-{name}" for kind in ("source", "expected", "copy"))
    save(path, table_of(before, cells))
    save(expected, table_of(after, cells))
    sheet = cn.review_sheet(cn.load(path, **options), seed=seed)
    rows = (sheet["row"] - 1).tolist()
    sheet["true_tags"] = [typed(rng, before[i], answered[i]) if i in answered else "" for i in rows]

    changes = apply_answers(path, copy, sheet, rename=rename, **options)
    assert contents(copy) == contents(expected)
    assert set(changes["row"]) == changed and len(changed) > 5


@pytest.fixture
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES, tmp_path / "cases"))


def read(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def test_a_retired_tag_is_gone_and_every_changed_cell_is_listed(cases):
    command = "clean retire.csv --truth retire_sheet.csv --rename refund= --apply -o new.csv"
    assert main(command.split()) == 0
    old, new, changes = read("retire.csv"), read("new.csv"), read("new.changes.csv")
    assert old.tags.str.contains("refund").any() and not new.tags.str.contains("refund").any()
    assert old.drop(columns="tags").equals(new.drop(columns="tags"))
    differ = old.tags != new.tags
    cells = set(zip(old.id[differ], old.tags[differ], new.tags[differ], strict=True))
    assert set(zip(changes.id, changes.before, changes.after, strict=True)) == cells


def test_no_cell_is_built_from_another_row(cases):
    changes = apply_answers("reason_json.csv", "new.csv", "reason_json_sheet.csv")
    old, new = (read(name).tags.map(json.loads) for name in ("reason_json.csv", "new.csv"))
    assert old.str["reason"].equals(new.str["reason"])
    assert (old != new).sum() == changes["row"].nunique() > 20


def test_json_keeps_every_digit(cases):
    changes = apply_answers("compact.json", "new.json", "compact_sheet.csv")
    old, new = (Path(name).read_text().splitlines() for name in ("compact.json", "new.json"))
    differing = [(a, b) for a, b in zip(old, new, strict=True) if a != b]
    assert len(differing) == changes["row"].nunique() > 0
    for a, b in differing:
        assert a.partition('"tags"')[0] == b.partition('"tags"')[0]
        assert a.partition("]")[2] == b.partition("]")[2]


def test_a_workbook_without_cell_references_keeps_its_cells(cases):
    apply_answers("no_cell_refs.xlsx", "new.xlsx", "answers.csv")
    (old,), (new,) = contents(Path("no_cell_refs.xlsx")), contents(Path("new.xlsx"))
    assert new == [old[0], (*old[1][:2], "outage"), *old[2:]]


def test_a_table_of_formulas_is_refused(cases):
    with pytest.raises(ValueError, match="shared_formula.xlsx cannot.*formulas in its table"):
        apply_answers("shared_formula.xlsx", "new.xlsx", "answers.csv", labels="tags", ignore="raw")
    assert not Path("new.xlsx").exists()


def workbook_with_total(path, chart=False):
    """A workbook as a spreadsheet saves it, with a stored result and a number of 17 digits."""
    book = openpyxl.Workbook()
    book.active.append(["id", "text", "share", "sea", "sun"])
    for i, text, own in zip(IDS, TEXTS, BEFORE, strict=True):
        book.active.append([i, text, 0.125, int("sea" in own), int("sun" in own)])
    book.active.append(["Total", None, None, "=SUM(D2:D6)", "=SUM(E2:E6)"])
    if chart:
        book.active.add_chart(BarChart())
    book.save(path)
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, part in parts.items():
            part = part.replace(b"<v />", b"<v>3</v>").replace(b"<v></v>", b"<v>3</v>")
            archive.writestr(name, part.replace(b">0.125<", b">0.30000000000000004<"))


def test_a_total_keeps_its_formula_and_not_its_stale_value(tmp_path):
    workbook_with_total(tmp_path / "a.xlsx")
    assert openpyxl.load_workbook(tmp_path / "a.xlsx", data_only=True).active["D7"].value == 3
    output, changes = corrected(tmp_path / "a.xlsx", ["-sea", *[""] * 4], labels="sea,sun")
    sheet = openpyxl.load_workbook(output).active
    assert [sheet[at].value for at in ("C2", "D2", "D7")] == [0.1 + 0.2, 0, "=SUM(D2:D6)"]
    assert openpyxl.load_workbook(output, data_only=True).active["D7"].value is None
    assert "2 formulas are computed" in changes.attrs["notes"][-1]


def test_a_workbook_with_a_chart_is_refused(tmp_path):
    workbook_with_total(tmp_path / "a.xlsx", chart=True)
    with pytest.raises(ValueError, match="would lose its charts"):
        corrected(tmp_path / "a.xlsx", "none", labels="sea,sun")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_the_copy_of_a_private_file_is_private(cases):
    Path("retire.csv").chmod(0o600)
    assert (
        main(["clean", "retire.csv", "--truth", "retire_sheet.csv", "--apply", "-o", "a.csv"]) == 0
    )
    assert [Path(name).stat().st_mode & 0o777 for name in ("a.csv", "a.changes.csv")] == [0o600] * 2


def test_a_full_disk_names_the_output(cases, monkeypatch, capsys):
    def full(path, contents):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert (
        main(["clean", "retire.csv", "--truth", "retire_sheet.csv", "--apply", "-o", "a.csv"]) != 0
    )
    assert "a.csv" in capsys.readouterr().err and not list(Path().glob("*a.c*"))


def test_a_remark_stops_the_command_and_removes_no_tag(cases, capsys):
    assert main(["review", "retire.csv", "--quiet", "-o", "sheet.csv"]) == 0
    sheet = read("sheet.csv")
    sheet.loc[2, sheet.columns.str.startswith("true_tags")] = "agree"
    sheet.to_csv("sheet.csv", index=False)
    assert main(["clean", "retire.csv", "--truth", "sheet.csv", "--apply", "-o", "a.csv"]) != 0
    assert "line 4: 'agree' is not a tag" in capsys.readouterr().err and not Path("a.csv").exists()


def test_answers_may_be_anything_that_fit_takes(tmp_path):
    write = as_lines()
    (tmp_path / "a.jsonl").write_text(write(BEFORE))
    forms = [[["sun"], None, None, None, None], np.array([[0, 1], *[[np.nan] * 2] * 4])]
    for number, truth in enumerate(forms):
        apply_answers(tmp_path / "a.jsonl", tmp_path / f"{number}.jsonl", truth)
        assert (tmp_path / f"{number}.jsonl").read_text() == write([["sun"], *BEFORE[1:]])


def test_an_untagged_row_that_has_no_tags_is_marked_as_checked(tmp_path):
    write = as_csv(", ".join)
    (tmp_path / "a.csv").write_bytes(write(BEFORE).encode())
    output, _ = corrected(
        tmp_path / "a.csv", ["", "", "none", "none", ""], missing_labels="unknown"
    )
    assert output.read_bytes().decode() == write([*BEFORE[:2], ["none"], ["none"], BEFORE[4]])


@given(st.text('ab", ;\r\n', max_size=40), st.sampled_from([",", ";", " ", None]))
def test_records_are_found_without_cutting_them_as_they_are_with(text, separator):
    lines = list(io.StringIO(text, newline=""))
    dialect = delimited.Dialect(separator)
    try:
        expected = [(record.line, record.text()) for record in delimited.records(lines, dialect)]
    except ValueError:
        with pytest.raises(ValueError, match="opens a quote"):
            list(delimited.record_texts(lines, dialect))
    else:
        assert list(delimited.record_texts(lines, dialect)) == expected
