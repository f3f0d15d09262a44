"""The widget saves every answer into the sheet that `truth` reads, and loses nothing else in it."""

import re

import nbformat
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from test_lab import CHROMIUM, OFFLINE_CHROMIUM, PATIENCE, lab  # noqa: F401

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.review.sheets import measuring_rows

TOPICS = ["billing", "card", "login", *(f"topic {letter}" for letter in "abcdefghijkl")]
MARKUP = "<b>bold</b> <img src=x> $x^2$ &amp;"


def tickets(topics=TOPICS[:3], rows=60):
    """Tickets that name their topic, of which every third is untagged."""
    own = [topics[i % len(topics)] for i in np.random.default_rng(0).permutation(rows)]
    texts = [f"{MARKUP} ticket {i} is about {topic}, as you see" for i, topic in enumerate(own)]
    tags = ["" if i % 3 == 0 else topic for i, topic in enumerate(own)]
    return pd.DataFrame({"id": [f"T{i}" for i in range(rows)], "text": texts, "tags": tags})


def send(widget, **request):
    """Do what the browser does, and return the row that was shown."""
    row = widget.card["row"] - 1
    widget._handle_custom_msg({"number": widget.card["number"]} | request, [])
    return row


def true_tags(data, row):
    return {name for name, x in zip(data.label_names, data.checked[row], strict=True) if x == 1}


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_awkward_and_new_tags_come_back_as_they_were_chosen(tmp_path, name):
    names = ["-x", "=A1", "a;b", "x, y", "none", "ok", "01", "1"]
    frame = pd.DataFrame({"size": np.arange(8.0)})
    data = cn.Dataset(None, np.eye(8, dtype=np.uint8), label_names=names, frame=frame)
    widget = cn.check(data, tmp_path / name)
    choices = [
        ["-x"],
        ["=A1", "a;b"],
        ["none"],
        [],
        ["ok", "01"],
        ["rain", "x, y"],
        ["rain"],
        names,
    ]
    rows = [send(widget, tags=tags) for tags in choices]
    assert not widget.card["error"] and widget.card["answered"] == 8 and "rain" in widget.labels
    checked = cn.with_answers(data, tmp_path / name)
    assert [true_tags(checked, row) for row in rows] == list(map(set, choices))
    assert len(measuring_rows(checked)) == 8


def test_what_was_typed_in_a_spreadsheet_meanwhile_stays(tmp_path):
    data, path = cn.load(tickets()), tmp_path / "sheet.xlsx"
    widget = cn.check(data, path, rows=3, seed=0)
    book = openpyxl.load_workbook(path)
    sheet = book.active
    header, *lines = map(list, sheet.values)
    typed = next(j for j, name in enumerate(header) if name.startswith("true_tags"))
    lines[0][typed + 1], lines[1][typed], lines[2][typed] = "x", "check later", "login"
    for i, line in enumerate(lines[::-1], 2):
        for j, value in enumerate([*line, f"remark {i}"], 1):
            sheet.cell(i, j).value = value
    book.save(path)

    first = send(widget, tags=["card"])
    assert (widget.card["typed"], widget.card["is_answered"]) == ("check later", False)
    second = send(widget, tags=[])
    assert widget.card["chosen"] == ["login"] and widget.card["answered"] == 3
    checked = cn.with_answers(data, path)
    assert [true_tags(checked, row) for row in (first, second)] == [{"card"}, set()]
    remarks = [line[-1] for line in openpyxl.load_workbook(path).active.values]
    assert remarks[1:] == ["remark 2", "remark 3", "remark 4"]


def test_an_answer_that_cannot_be_saved_stays_on_screen(tmp_path):
    path = tmp_path / "sheet.csv"
    widget = cn.check(cn.load(tickets()), path)
    send(widget, tags=["card; login"])
    assert "Nothing was saved" in widget.card["error"] and widget.card["answered"] == 0
    path.rename(tmp_path / "away.csv")
    send(widget, tags=["card"])
    assert "sheet.csv" in widget.card["error"]
    assert (widget.card["number"], widget.card["chosen"]) == (0, ["card"])
    (tmp_path / "away.csv").rename(path)
    send(widget, tags=["card"])
    assert (widget.card["number"], widget.card["answered"], widget.card["error"]) == (1, 1, "")


def test_no_other_file_is_taken_for_the_sheet(tmp_path):
    tickets().to_csv(tmp_path / "tickets.csv", index=False)
    with pytest.raises(ValueError, match="tickets.csv: it is not a review sheet"):
        cn.check(cn.load(tmp_path / "tickets.csv"), tmp_path / "tickets.csv")
    cn.check(cn.load(tickets(TOPICS[3:6])), tmp_path / "sheet.csv")
    with pytest.raises(ValueError, match="made from another file"):
        cn.check(cn.load(tmp_path / "tickets.csv"), tmp_path / "sheet.csv")


def test_images_are_shown_and_stay_in_the_workbook(tmp_path):
    for i in range(4):
        Image.new("RGB", (40, 30), (60 * i, 0, 0)).save(tmp_path / f"{i}.png")
    table = pd.DataFrame({"file": [f"{i}.png" for i in range(4)], "tags": ["red", "dark"] * 2})
    widget = cn.check(cn.load(table, "tags", pictures=tmp_path), tmp_path / "sheet.xlsx")
    first = widget.card["image"]
    send(widget, tags=["red"])
    assert first and widget.card["image"] != first and widget.card["answered"] == 1
    assert len(openpyxl.load_workbook(tmp_path / "sheet.xlsx").active._images) == 4


def test_a_model_suggests_tags_in_both_places_and_its_suspects_can_be_answered(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = tickets(rows=150)
    table.to_csv("t.csv", index=False)
    reading = ["t.csv", "--missing-labels", "unknown", "--quiet"]
    assert main(["fit", *reading, "-o", "m.safetensors"]) == 0
    assert main(["review", *reading, "--model", "m.safetensors", "-o", "sheet.csv"]) == 0
    sheet = pd.read_csv("sheet.csv", keep_default_na=False)
    is_untagged = sheet["present_tags"] == "(untagged)"
    topics = sheet["text"].str.extract(r"about (\w+)")[0]
    assert is_untagged.any() and sheet["suggested_tags"].equals(topics.where(is_untagged, ""))

    data = cn.load("t.csv", missing_labels="unknown")
    widget = cn.check(data, "own.csv", model=cn.load_model("m.safetensors"), rows=12, seed=0)
    cards = []
    for number in range(12):
        send(widget, number=number)
        cards.append(widget.card)
    assert all(card["chosen"][0] in card["texts"]["text"] for card in cards)
    assert {bool(card["suggested"]) == bool(card["present"]) for card in cards} == {False}

    table.loc[1, "tags"] = "billing; card; login"
    table.to_csv("t.csv", index=False)
    assert main(["clean", *reading, "--top", "2", "-o", "list.xlsx"]) == 0
    data = cn.load("t.csv", missing_labels="unknown")
    widget = cn.check(data, "list.xlsx")
    (tag,) = widget.card["offered"]
    row = send(widget, tags=[])
    checked = cn.with_answers(data, "list.xlsx")
    assert checked.checked[row, data.label_names.index(tag)] == 0
    assert np.isfinite(checked.checked).sum() == 1 and not len(measuring_rows(checked))


CHECK = 'import comes_nb as cn\ndata = cn.load("tickets.csv")\ncn.check(data, "sheet.xlsx", rows=5)'
FIT = """clf = cn.ComesClassifier(random_state=0).fit(data, truth="sheet.xlsx")
for row, beliefs in enumerate(clf.soft_labels_):
    tags = [name for name, belief in zip(clf.label_names_, beliefs) if belief == 1]
    if row in measuring_rows(cn.with_answers(data, "sheet.xlsx")):
        print(f"row {row + 1}: {tags}")
print("fitted")"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
def test_answers_from_the_keyboard_survive_a_restart_and_reach_the_fit(lab, tmp_path):  # noqa: F811
    from playwright.sync_api import expect, sync_playwright

    tickets(TOPICS, 150).to_csv(tmp_path / "tickets.csv", index=False)
    imports = "from comes_nb.review.sheets import measuring_rows\n"
    cells = [nbformat.v4.new_code_cell(source) for source in (CHECK, imports + FIT)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "check.ipynb")

    url, token = lab
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_CHROMIUM)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(f"{url}lab/tree/check.ipynb?token={token}")
        widget = page.locator(".comes-check")
        status = widget.get_by_role("status")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        expect(status).to_contain_text("Line 1 of 5")
        expect(widget.locator(".comes-text")).to_contain_text(MARKUP)
        assert widget.locator("b, img, mjx-container").count() == 0

        def press(*keys, then):
            for key in keys:
                page.keyboard.press(key)
            expect(status).to_contain_text(then)

        def shown():
            """The row on screen, the tags that it offers, and those that are on."""
            row = int(re.search(r"row (\d+)", status.inner_text())[1])
            offered = widget.locator(".comes-name").all_text_contents()
            chosen = widget.locator("[aria-pressed=true] .comes-name").all_text_contents()
            return row, offered, set(chosen)

        widget.locator("input").focus()
        expected = {}
        row, offered, chosen = shown()
        press("2", "3", "Enter", then="Line 2 of 5")
        expected[row] = chosen ^ set(offered[1:3])

        row, _, chosen = shown()
        press(*"ic", "Space", "l", "Enter", "Enter", then="Line 3 of 5")
        expected[row] = chosen ^ {"topic l"}

        press("ArrowRight", then="Line 4 of 5")
        row, offered, chosen = shown()
        press(*"new:rain", "Enter", "Enter", then="Line 5 of 5")
        press("ArrowLeft", then="(answered)")
        assert shown()[2] == chosen | {"rain"}
        press("ArrowDown", "Space", then="3 of 5 saved")
        expected[row] = shown()[2]
        assert len(expected[row] ^ (chosen | {"rain"})) == 1
        page.screenshot(path=tmp_path / "widget.png")
        press("Enter", then="Line 5 of 5")

        page.get_by_role("menuitem", name="Kernel", exact=True).click()
        page.locator("[data-command='runmenu:restart-and-run-all']").click()
        page.locator(".jp-Dialog .jp-mod-accept").click()
        printed = page.locator(".jp-Cell").nth(1).locator(".jp-OutputArea")
        expect(printed).to_contain_text(re.compile("fitted|Error"))
        expect(status).to_contain_text(re.compile("Line 3 of 5.* 3 of 5 saved"))  # the skipped one
        lines = re.findall(r"row (\d+): \[(.*)\]", printed.inner_text())
        browser.close()
    assert {int(row): set(re.findall("'(.*?)'", tags)) for row, tags in lines} == expected
