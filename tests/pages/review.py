"""Answers the sheets of docs/review.md and docs/tutorial.md, as a reader would."""

import tempfile
from pathlib import Path

import openpyxl
from example_files import write_files


def answer(path):
    with tempfile.TemporaryDirectory() as folder:
        truth = write_files(Path(folder)).set_index("id")["tags"]
    book = openpyxl.load_workbook(path)
    header, *lines = book.worksheets[0].iter_rows()
    names = [cell.value.partition(" (")[0] for cell in header]
    for cells in lines:
        line = dict(zip(names, cells, strict=True))
        tags = truth[line["id"].value]
        if "true_tags" in line:
            line["true_tags"].value = tags or "none"
        else:
            line["tag_is_true"].value = "yes" if line["tag"].value in tags.split(";") else "no"
    book.save(path)


def before(example, names):
    for sheet in ("sheet.xlsx", "suspects.xlsx"):
        if sheet in example and Path(sheet).exists():
            answer(sheet)
