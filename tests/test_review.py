"""A review sheet, filled in as people do, gives the right checked rows or a clear message."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import comes_nb as cn
from comes_nb.review.sheets import measuring_rows, review_sheet, with_answers, write_sheet

NAMES = ["billing", "log in", "outage"]
ROWS = 40
FORMAT_1 = Path(__file__).parent / "fixtures" / "sheets"  # written by b0cc8f6; never regenerated


@pytest.fixture(scope="module")
def truth():
    return np.random.default_rng(0).random((ROWS, 3)) < 0.4


@pytest.fixture(scope="module")
def tickets(truth):
    tagged = truth | (np.random.default_rng(1).random(truth.shape) < 0.3)
    return pd.DataFrame(
        {
            "ticket_id": [f"{i:04}" for i in range(ROWS)],
            "text": [f'=Grüße; "ticket" number {i},\nwhich nobody has read' for i in range(ROWS)],
            **{name: 1 * tagged[:, j] for j, name in enumerate(NAMES)},
        }
    )


@pytest.fixture(scope="module")
def data(tickets):
    return cn.load(tickets, NAMES)


def answer(data, truth, row):
    if (data.labels[row] == truth[row]).all():
        return " OK"
    return ", ".join(name.title() for name in np.array(NAMES)[truth[row]]) or "None"


def assert_checked(data, truth, rows):
    expected = np.where(np.isin(np.arange(len(truth)), rows)[:, None], truth, np.nan)
    np.testing.assert_array_equal(data.checked, expected)
    assert measuring_rows(data).tolist() == sorted(rows)


def test_a_workbook_that_is_skipped_in_places_sorted_and_mistyped(data, tickets, truth, tmp_path):
    path = tmp_path / "sheet.xlsx"
    write_sheet(review_sheet(data, 20, seed=0), path, data)
    book = openpyxl.load_workbook(path)
    sheet = book.active
    header, *lines = ([cell.value for cell in line] for line in sheet)
    typed = next(j for j, name in enumerate(header) if name.startswith("true_tags"))
    assert all(line[2] == tickets.text[line[0] - 1] for line in lines)
    assert not any(cell.data_type == "f" for line in sheet for cell in line)

    answered = []
    for number, line in enumerate(lines):
        row = line[0] - 1
        if number % 4 == 0:
            line[typed] = [None, " ", "?"][number % 3]
            continue
        answered.append(row)
        if number % 4 == 1 and truth[row].any():
            line[typed + 1 : typed + 4] = ["X" if yes else None for yes in truth[row]]
        else:
            line[typed] = answer(data, truth, row)
    lines.sort()
    slip = next(i for i, line in enumerate(lines) if line[0] - 1 == answered[1])
    for i, line in enumerate(lines, 2):
        for j, value in enumerate(line, 1):
            sheet.cell(i, j).value = value
    sheet.insert_rows(1)
    sheet["A1"] = "Checked on Monday"
    book.move_sheet("Choices", -1)
    sheet.cell(slip + 3, typed + 1).value = "outage; biling"
    book.save(path)
    message = rf"sheet.xlsx: line {slip + 3}: 'biling' is not a tag; did you mean 'billing'\?"
    with pytest.raises(ValueError, match=message):
        with_answers(data, path)

    sheet.cell(slip + 3, typed + 1).value = lines[slip][typed]
    book.save(path)
    checked = with_answers(data, path)
    assert_checked(checked, truth, answered)
    assert "15 of the 20 lines of sheet.xlsx are answered." in checked.notes
    assert_checked(cn.load(tickets, NAMES, truth=path), truth, answered)
    with pytest.raises(FileExistsError, match="holds answers"):
        write_sheet(review_sheet(data), path, data)


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_a_csv_sheet_as_spreadsheets_save_it(data, truth, tmp_path, separator, encoding):
    path = tmp_path / "sheet.csv"
    write_sheet(review_sheet(data, 10, seed=0), path, data)
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    assert all(line[2].startswith("'=Grüße") for line in lines)
    for line in lines:
        line[1], line[4] = int(line[1]), answer(data, truth, int(line[0]) - 1)
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([header, *lines, [], [""] * 3])
    assert_checked(with_answers(data, path), truth, [int(line[0]) - 1 for line in lines])


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
def test_an_untouched_sheet_checks_nothing(data, tmp_path, name):
    for _ in range(2):  # nor is there anything in it to protect
        write_sheet(review_sheet(data), tmp_path / name, data)
    with pytest.raises(ValueError, match="no line is answered"):
        with_answers(data, tmp_path / name)


def filled(data, truth, rows, seed=0):
    sheet = review_sheet(data, rows, seed=seed)
    sheet["true_tags"] = [list(np.array(NAMES)[truth[row - 1]]) for row in sheet["row"]]
    return sheet, (sheet["row"] - 1).tolist()


def test_rounds_add_up_and_only_random_rows_measure(data, truth):
    first, early = filled(data, truth, 10)
    second, late = filled(with_answers(data, first), truth, 10)
    assert not set(early) & set(late)
    assert_checked(with_answers(data, first, second), truth, early + late)

    other = min(set(range(ROWS)) - set(early))
    suspects = pd.DataFrame({"row": other, "label": range(3), "tag_is_true": truth[other]})
    both = with_answers(data, [suspects, first])
    assert (both.checked[other] == truth[other]).all()
    assert measuring_rows(both).tolist() == sorted(early)
    assert other + 1 in review_sheet(both, ROWS)["row"].tolist()


def test_a_later_answer_counts_and_a_torn_sheet_is_refused(data, truth):
    sheet, rows = filled(data, truth, 3)
    change = sheet[["row_key"]][:1].assign(tag="outage", tag_is_true=not truth[rows[0], 2])
    changed = with_answers(data, sheet, change)
    assert (
        changed.checked[rows[0], 2] != truth[rows[0], 2] and "1 answers differ" in changed.notes[-1]
    )
    torn = pd.concat([sheet.assign(true_tags="none"), sheet.assign(true_tags="outage")])
    with pytest.raises(ValueError, match="two lines give different answers"):
        with_answers(data, torn)


def test_answers_follow_their_rows_when_the_data_changes(data, tickets, truth):
    sheet, rows = filled(data, truth, 10)
    order = [row for row in range(ROWS)[::-1] if row != rows[0]]
    changed = with_answers(cn.load(tickets.iloc[order], NAMES, ignore="ticket_id"), sheet)
    assert_checked(changed, truth[order], [order.index(row) for row in rows[1:]])
    assert any(note.startswith("Warning") and "no longer" in note for note in changed.notes)

    others = cn.load(tickets.assign(text=tickets.text + " at all"), NAMES)
    with pytest.raises(ValueError, match="made from another file"):
        with_answers(others, sheet)
    with pytest.raises(ValueError, match="made from another file"):
        with_answers(others, sheet.drop(columns="row_key"))
    assert_checked(with_answers(others, sheet.drop(columns=["row_key", "text"])), truth, rows)


@pytest.mark.parametrize(
    "typed",
    [
        "-",
        "n/a",
        "x",
        "no",
        "#NAME?",
        "ok, outage",
        "0",
        "+biling",
        "-refund",
        "outage +billing",
        "not sure",
        "okk",
        "out",
        "billing outgae",
        "billing?",
        "refund, refnud",
        "agree",
        "check later",
        "billing; check later",
        "+refund",
    ],
)
def test_an_ambiguous_answer_is_never_guessed(data, typed):
    with pytest.raises(ValueError, match="is not a tag"):
        with_answers(data, review_sheet(data, 1).assign(true_tags=typed))


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
@pytest.mark.parametrize("supervision", ["candidate", "complementary"])
def test_awkward_names_survive_the_round_trip(tmp_path, name, supervision):
    names = ["=A1", "a;b", "x, y", "none", "ok", "NA", "01", "1", "AA", "Aa", "row", "tag (old)"]
    labels = np.r_[np.eye(12), np.triu(np.ones((12, 12))), np.zeros((1, 12))].astype(np.uint8)
    frame = pd.DataFrame({"row": np.arange(25) * 1.5, "true_tags": "ok", "row_key": "bell\a"})
    data = cn.Dataset(None, labels, label_names=names, frame=frame)
    sheet = review_sheet(data, supervision=supervision).assign(true_tags="same")
    write_sheet(sheet, tmp_path / name, data)
    expected = 1 - labels if supervision == "complementary" else labels
    np.testing.assert_array_equal(with_answers(data, tmp_path / name).checked, expected)


def test_each_line_shows_its_own_picture(tmp_path):
    for i in range(6):
        Image.new("RGB", (400, 300), (40 * i, 0, 0)).save(tmp_path / f"{i}.png")
    table = pd.DataFrame({"file": [f"{i}.png" for i in range(6)], "tags": ["red", "dark"] * 3})
    data = cn.load(table, "tags", pictures=tmp_path)
    write_sheet(review_sheet(data, 4).assign(true_tags="ok"), tmp_path / "sheet.xlsx", data)
    sheet = openpyxl.load_workbook(tmp_path / "sheet.xlsx").active
    assert len(sheet._images) == 4
    for image in sheet._images:
        row = sheet.cell(image.anchor._from.row + 1, 1).value - 1
        assert abs(Image.open(image.ref).getpixel((5, 5))[0] - 40 * row) < 4
    assert len(measuring_rows(with_answers(data, tmp_path / "sheet.xlsx"))) == 4


def test_a_damaged_sheet_is_not_taken_for_another_kind_of_file(data, tickets, tmp_path):
    path = tmp_path / "sheet.csv"
    write_sheet(review_sheet(data, 3).assign(true_tags="ok"), path, data)
    with path.open("a") as file:
        file.write('"' + "never closed " * 20_000)
    with pytest.raises(ValueError, match="cannot be read to its end"):
        cn.load(tickets, NAMES, truth=path)


def machines(seed, n=200, kind="numbers"):
    """A table with running numbers for ids, whose rows differ, repeat or are a few categories."""
    rng = np.random.default_rng(seed)
    columns = {
        "numbers": {"load": rng.normal(size=n).round(2), "heat": rng.normal(size=n).round(2)},
        "repeats": {
            "text": [f"the pump at gate {i} is far too loud" for i in rng.integers(0, 30, n)]
        },
        "categories": {name: rng.choice(["low", "mid", "high"], n) for name in ("load", "heat")},
    }[kind]
    return pd.DataFrame(
        {"id": np.arange(1, n + 1), **columns, "tags": rng.choice(["hot", "worn", "hot;worn"], n)}
    )


def confirmed(frame, rows=60):
    sheet = review_sheet(cn.load(frame), rows, seed=0).assign(true_tags="ok")
    return sheet, sheet["row"].to_numpy() - 1


@pytest.mark.parametrize("kind", ["numbers", "repeats", "categories"])
@pytest.mark.parametrize("ids", ["kept", "renumbered", "none"])
def test_a_sorted_and_extended_file_takes_its_sheet_and_another_file_does_not(kind, ids):
    frame, other = (
        machines(seed, kind=kind).drop(columns="id" if ids == "none" else []) for seed in (0, 1)
    )
    sheet, rows = confirmed(frame)
    later = pd.concat([frame, other[:20].set_axis(range(200, 220))]).sample(frac=1, random_state=0)
    if ids != "none":
        later["id"] = later.index + 1 if ids == "kept" else np.arange(1, 221)
    data = with_answers(cn.load(later.iloc[:, ::-1].reset_index(drop=True)), sheet)
    found = measuring_rows(data)
    assert (data.checked[found] == data.labels[found]).all()
    contents = [
        sorted(x.drop(columns="id", errors="ignore").to_numpy().tolist())
        for x in (later.iloc[found], frame.iloc[rows])
    ]
    assert contents[0] == contents[1]
    assert ids != "kept" or set(later.index[found]) == set(rows)
    with pytest.raises(ValueError, match="made from another file"):
        with_answers(cn.load(other), sheet)


@pytest.mark.parametrize("kind", ["numbers", "repeats"])
def test_an_edited_row_is_reported_and_no_twin_gets_its_answer(kind):
    frame = machines(0, kind=kind)
    sheet, rows = confirmed(frame)
    frame.iloc[rows[7], 1] = frame.iloc[rows[7], 1] * 2
    data = with_answers(cn.load(frame), sheet)
    assert set(measuring_rows(data)) == set(rows) - {rows[7]}
    assert any(note.startswith("Warning") and note.endswith("lines 7.") for note in data.notes)


def test_other_columns_and_formats_do_not_lose_the_rows(tmp_path):
    frame = machines(0).assign(site=["a", "b", "c"] * 66 + ["a", "b"])
    sheet, rows = confirmed(frame)
    write_sheet(sheet, tmp_path / "sheet.csv", cn.load(frame))
    pd.read_csv(tmp_path / "sheet.csv").to_csv(tmp_path / "sheet.csv", sep=";", decimal=",")
    frame.to_excel(tmp_path / "same.xlsx", index=False)
    for source in (
        tmp_path / "same.xlsx",
        frame.assign(age=frame.load**2),
        frame.drop(columns="site"),
    ):
        assert set(measuring_rows(cn.load(source, truth=tmp_path / "sheet.csv"))) == set(rows)
    with pytest.raises(ValueError, match="made from another file"):
        with_answers(cn.load(frame[["id", "site", "tags"]].assign(age=frame.load**2)), sheet)


@pytest.mark.parametrize("name", ["january_sheet.csv", "january_list.csv"])
def test_a_released_sheet_fits_its_own_file_only(name):
    data = cn.load(FORMAT_1 / "january.csv", truth=FORMAT_1 / name)
    rows = np.flatnonzero(~np.isnan(data.checked).all(axis=1))
    assert set(rows + 1) == set(pd.read_csv(FORMAT_1 / name).id)
    assert len(measuring_rows(data)) == (len(rows) if "sheet" in name else 0)
    with pytest.raises(ValueError, match="made from another file"):
        cn.load(FORMAT_1 / "february.csv", truth=FORMAT_1 / name)


def test_released_sheets_follow_their_rows():
    for file, name in (("january.csv", "january_sheet.csv"), ("tickets.csv", "tickets_sheet.xlsx")):
        frame = pd.read_csv(FORMAT_1 / file)
        expected = cn.load(FORMAT_1 / file, truth=FORMAT_1 / name).checked
        turned = frame[::-1].reset_index(drop=True).assign(id=frame.id)
        np.testing.assert_equal(cn.load(turned, truth=FORMAT_1 / name).checked[::-1], expected)
        assert (~np.isnan(expected)).all(axis=1).sum() >= 10
    matrix = cn.Dataset(np.arange(24.0).reshape(12, 2)[::-1], np.ones((12, 2), np.uint8))
    found = measuring_rows(with_answers(matrix, FORMAT_1 / "matrix_sheet.csv"))
    assert set(12 - found) == set(pd.read_csv(FORMAT_1 / "matrix_sheet.csv").row)


def first_rows(data, *typed):
    sheet = review_sheet(data, len(data.labels)).sort_values("row")
    return sheet.assign(true_tags=[*typed, *[""] * (len(sheet) - len(typed))])


def desk(*tags, **options):
    return cn.load(pd.DataFrame({"size": np.arange(len(tags)) + 0.5, "tags": tags}), **options)


def true_tags(data, row):
    return {
        name for name, value in zip(data.label_names, data.checked[row], strict=True) if value == 1
    }


def test_amendments_answer_a_random_line_but_only_their_own_cells_of_a_list():
    data = desk("billing; log in", "billing", "card", "card")
    sheet = first_rows(data, "+card -billing", "OK + Log in", "–card")
    checked = with_answers(data, sheet)
    assert [true_tags(checked, row) for row in range(3)] == [
        {"card", "log in"},
        {"billing", "log in"},
        set(),
    ]
    assert measuring_rows(checked).tolist() == [0, 1, 2]
    listed = sheet[["row_key"]][3:].assign(tag="card", tag_is_true="-card +billing -log in")
    checked = with_answers(data, sheet.assign(**{"true_tags": "", "card?": "no"}), listed)
    assert checked.checked[3].tolist() == [1, 0, 0] and not len(measuring_rows(checked))


def test_a_new_tag_is_unknown_where_nobody_was_asked():
    data = desk("billing", "card", "card", "billing", "card")
    early, late = (
        first_rows(data, "ok"),
        first_rows(data, "", "+new: refund", "ok", "new: cards; Refund"),
    )
    rounds = with_answers(data, early, late)
    assert rounds.label_names == ["billing", "card", "cards", "refund"] and data.labels.shape == (
        5,
        2,
    )
    assert measuring_rows(rounds).tolist() == [0, 1, 2, 3]
    corrected = desk("billing", "card; refund", "card", "cards; refund", "card")
    for result in (rounds, with_answers(corrected, early, late)):
        np.testing.assert_equal(result.checked[:, 3], [np.nan, 1, 0, 1, np.nan])
        assert result.unknown[:, 3].tolist() == [True, False, False, False, True]
    assert np.argwhere(result.corrected).tolist() == [[3, 0]]


def test_renames_and_merges_apply_to_old_sheets(tmp_path):
    tags = "visa; amex", "visa", "login", "amex; old", "login"
    sheet = first_rows(desk(*tags), "-visa", "-visa", "ok", "login; old")
    listed = sheet[["row_key"]][4:].merge(pd.DataFrame({"tag": ["visa", "login"]}), "cross")
    sheets = [tmp_path / "sheet.csv", tmp_path / "list.csv"]
    sheet.to_csv(sheets[0], index=False)
    listed.assign(tag_is_true="no").to_csv(sheets[1], index=False)
    rename = {"visa": "card", "amex": "card", "login": "sign-in", "old": ""}
    for file in (tags, ("card", "card", "sign-in", "card", "sign-in")):
        data = desk(*file, rename=rename, truth=sheets)
        assert data.label_names == ["card", "sign-in"]
        np.testing.assert_equal(data.checked, [[1, 0], [0, 0], [0, 1], [0, 1], [np.nan, 0]])
    with pytest.raises(ValueError, match="--rename 'amex=NEW'"):
        with_answers(desk(*file), sheet)


def test_a_sheet_has_the_files_own_row_numbers_and_pictures(tmp_path):
    for i in range(1, 4):
        Image.new("RGB", (8, 8), (80 * i, 0, 0)).save(tmp_path / f"{i}.png")
    table = pd.DataFrame({"file": [f"{i}.png" for i in range(4)], "tags": ["red", "dark"] * 2})
    data = cn.load(table, "tags", pictures=tmp_path, skip_unreadable=True)
    sheet = first_rows(data, "ok")
    assert sheet["row"].tolist() == [2, 3, 4]
    write_sheet(sheet, tmp_path / "sheet.xlsx", data)
    first = openpyxl.load_workbook(tmp_path / "sheet.xlsx").active._images[0]
    assert abs(Image.open(first.ref).getpixel((2, 2))[0] - 80) < 4


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
def test_any_text_stays_text_and_the_sheet_opens(tmp_path, name):
    texts = ["\n=1+1", " \t@x", "a\ufffeb\x00c\rd", "\x1b=2+2"]
    data = cn.Dataset(None, np.eye(4, dtype=np.uint8), frame=pd.DataFrame({"text": texts}))
    write_sheet(first_rows(data, *["ok"] * 4), tmp_path / name, data)
    assert (with_answers(data, tmp_path / name).checked == data.labels).all()
    if name == "sheet.csv":
        assert [text[0] for text in pd.read_csv(tmp_path / name).text] == list("''a'")


def written(data, path, **options):
    """Write a sheet of all rows in their order, and return it as a spreadsheet shows it."""
    write_sheet(review_sheet(data, **options).sort_values("row"), path, data)
    read = pd.read_csv if path.suffix == ".csv" else pd.read_excel
    return read(path, dtype=str, keep_default_na=False)


def answer_column(sheet):
    return next(name for name in sheet if name.startswith("true_tags"))


def test_a_new_tag_is_announced_once_on_any_line(tmp_path):
    data, path = desk("billing", "card", "card"), tmp_path / "sheet.csv"
    sheet = written(data, path)
    sheet[answer_column(sheet)] = ["ok +refund", "agree", ""]
    sheet.to_csv(path, index=False)
    with pytest.raises(ValueError, match="line 2: 'refund' is not.*new:.*line 3: 'agree' is not"):
        with_answers(data, path)
    sheet[answer_column(sheet)] = ["ok +refund", "new: refund", ""]
    sheet.to_csv(path, index=False)
    checked = with_answers(data, path)
    assert [true_tags(checked, row) for row in (0, 1)] == [{"billing", "refund"}, {"refund"}]


def test_a_released_sheet_adds_new_tags_but_a_remark_replaces_none(tmp_path):
    sheet = pd.read_csv(FORMAT_1 / "january_sheet.csv", dtype=str, keep_default_na=False)[:20]
    sheet = sheet.drop(columns=sheet.filter(like="?").columns)
    data, path = cn.load(FORMAT_1 / "january.csv"), tmp_path / "sheet.csv"
    sheet[answer_column(sheet)] = ["ok +rusty", "hot; leaking", *["ok"] * (len(sheet) - 2)]
    sheet.to_csv(path, index=False)
    assert with_answers(data, path).label_names[-2:] == ["leaking", "rusty"]
    sheet.assign(**{answer_column(sheet): "agree"}).to_csv(path, index=False)
    with pytest.raises(ValueError, match="line 2: 'agree' is not a tag"):
        with_answers(data, path)


EDITS = {
    "tags typed over": lambda sheet: sheet.assign(present_tags=["card", "card", "card"]),
    "tags erased": lambda sheet: sheet.assign(present_tags=["", "card", "card"]),
    "a cell mended": lambda sheet: sheet.assign(size=["0.5", "1.5", "9.5"]),
    "a column in front": lambda sheet: pd.concat([pd.Series(["ask"], name="to do"), sheet], axis=1),
    "a line added": lambda sheet: pd.concat([sheet, pd.DataFrame({"row": ["so far so good"]})]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_any_edit_keeps_a_sheet_from_being_overwritten(tmp_path, name, edit):
    data, path = desk("billing", "card", "card"), tmp_path / name
    sheet = EDITS[edit](written(data, path))
    (sheet.to_csv if name == "sheet.csv" else sheet.to_excel)(path, index=False)
    edited = path.read_bytes()
    with pytest.raises(FileExistsError, match="has been edited"):
        write_sheet(review_sheet(data), path, data)
    assert path.read_bytes() == edited


def test_a_note_on_a_cell_and_a_title_are_edits_too(tmp_path):
    data = desk("billing", "card")
    for name in ("sheet.xlsx", "sheet.csv"):
        written(data, tmp_path / name)
    book = openpyxl.load_workbook(tmp_path / "sheet.xlsx")
    book.active["B2"].comment = openpyxl.comments.Comment("is this a duplicate?", "me")
    book.save(tmp_path / "sheet.xlsx")
    (tmp_path / "sheet.csv").write_text("To do\n" + (tmp_path / "sheet.csv").read_text("utf-8-sig"))
    for name in ("sheet.xlsx", "sheet.csv"):
        with pytest.raises(FileExistsError, match="has been edited"):
            write_sheet(review_sheet(data), tmp_path / name, data)


def test_tags_that_were_typed_over_count_once_confirmed(tmp_path):
    data, path = desk("billing", "card", "card"), tmp_path / "sheet.csv"
    sheet = written(data, path)

    def read(present, answers):
        sheet.assign(present_tags=present, **{answer_column(sheet): answers}).to_csv(
            path, index=False
        )
        return with_answers(data, path)

    with pytest.raises(ValueError, match="line 2: its tags were typed over.*type ok"):
        read(["card", "card", "card"], ["", "ok", ""])
    with pytest.raises(ValueError, match="line 2: 'crad' is not a tag"):
        read(["crad", "card", "card"], "ok")
    assert true_tags(read(["card", "card", "card"], "ok"), 0) == {"card"}


class Keen:
    """A model that tags the large rows."""

    def predict_tags(self, data, top_k=None):
        return [["Card", "unheard of"] if size > 2 else [] for size in data.frame["size"]]


@pytest.mark.parametrize("missing_labels", [None, "unknown"])
@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_ok_accepts_what_a_model_suggests_for_untagged_rows(tmp_path, name, missing_labels):
    data = desk("card", "", "billing", "", "", missing_labels=missing_labels)
    sheet = review_sheet(data, model=Keen()).sort_values("row")
    assert sheet["suggested_tags"].tolist() == ["", "none", "", "card", "card"]
    write_sheet(sheet.assign(true_tags=[*["ok"] * 4, "+billing -card"]), tmp_path / name, data)
    checked = with_answers(data, tmp_path / name)
    expected = [{"card"}, set(), {"billing"}, {"card"}, {"billing"}]
    assert [true_tags(checked, row) for row in range(5)] == expected
    assert len(measuring_rows(checked)) == 5


def test_ok_cannot_confirm_the_tags_of_a_row_that_nobody_tagged():
    data = desk("card", "", "billing", missing_labels="unknown")
    with pytest.raises(ValueError, match="no tags to confirm; type its tags, or none"):
        with_answers(data, first_rows(data, "ok", "ok"))
    sheet = first_rows(data, "ok", "card")
    applied = with_answers(desk("card", "card", "billing", missing_labels="unknown"), sheet)
    assert applied.corrected is None  # or the tagger would be blamed for a row they never saw
