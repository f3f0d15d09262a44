"""Answers the sheets of docs/review.md and docs/tutorial.md, as a reader would."""

from pathlib import Path

from example_files import answer_sheet


def before(example, names):
    for sheet in ("sheet.xlsx", "suspects.xlsx"):
        if sheet in example and Path(sheet).exists():
            answer_sheet(sheet)
