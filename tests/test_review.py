"""A review sheet, filled in as people do, gives the right checked rows or a clear message."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import comes_nb as cn
from comes_nb.review.sheets import (
    answer_columns,
    measuring_rows,
    review_sheet,
    with_answers,
    write_sheet,
)

NAMES = ["billing", "log in", "outage"]
ROWS = 40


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
    change = answer_columns(data, rows[:1]).assign(tag="outage")
    change.iloc[0, 0] = "no" if truth[rows[0], 2] else "yes"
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
    assert_checked(with_answers(others, sheet.drop(columns="row_key")), truth, rows)


@pytest.mark.parametrize("typed", ["-", "n/a", "x", "no", "#NAME?", "ok, outage", "0"])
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
