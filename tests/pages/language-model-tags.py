"""The tickets' tags arrive as replies in JSON, and the reader fills in the sheet."""

import json

import pandas as pd
from example_files import answer_sheet


def prepare():
    tickets = pd.read_csv("tickets.csv", keep_default_na=False)
    lists = [cell.split(";") if cell else [] for cell in tickets["tags"]]
    tickets["reply"] = [json.dumps({"tags": tags}) for tags in lists]
    tickets[["id", "text", "reply"]].to_csv("replies.csv", index=False)


def before(example, names):
    if "--truth sheet.xlsx" in example:
        answer_sheet("sheet.xlsx")
