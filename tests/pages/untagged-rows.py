"""Only the first 200 tickets are tagged, and the reader fills in the sheet with the true tags."""

import pandas as pd
from example_files import answer_sheet


def prepare():
    tickets = pd.read_csv("tickets.csv")
    tickets["tags"] = tickets["tags"].fillna("none")
    tickets.loc[200:, "tags"] = None
    tickets.to_csv("partly.csv", index=False)


def before(example, names):
    if "--truth sheet.xlsx" in example:
        answer_sheet("sheet.xlsx")
