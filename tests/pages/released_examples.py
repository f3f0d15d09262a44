"""The files and names that the examples of release 4601157 take for granted."""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

import comes_nb as cn

RELEASED = Path(__file__).resolve().parents[1] / "fixtures" / "released"
TESTED_ELSEWHERE = {
    "pip install": "scripts/check_install.sh",
    'clf = cn.ComesClassifier().fit(["cannot log in", ...]': "a sketch; see tests/test_text.py",
    "comes-nb review tickets.csv": "`before` runs it, and fills the sheet in",
    "comes-nb fit tags.csv --pictures": "`before` runs it, with a backbone that needs no download",
    'data = cn.load("tags.csv", pictures': "tests/test_pictures_training.py, for the same reason",
}


def answer(path, heading, text):
    book = openpyxl.load_workbook(path)
    (column,) = (c for c in book.active.columns if str(c[0].value).startswith(heading))
    for cell in column[1:]:
        cell.value = text
    book.save(path)


def prepare():
    tickets = pd.read_csv("tickets.csv", keep_default_na=False)[:200]
    tickets.to_csv("tickets.csv", index=False)
    later = pd.read_csv("later.csv")
    later.assign(created=later["opened"]).to_csv("later.csv", index=False)
    tickets.drop(columns="tags").to_csv("posts.csv", index=False)
    tickets[["id", "tags"]].to_csv("post_tags.csv", index=False)
    ratings = pd.concat([tickets.assign(worker=name) for name in ("ann", "bob")])
    ratings.to_csv("ratings.csv", index=False)
    X = np.random.default_rng(0).normal(size=(100, 2))
    trails = pd.DataFrame({"shore": X[:, 0], "climb": X[:, 1]})
    trails.assign(lake=1 * (X[:, 0] > 0), steep=1 * (X[:, 1] > 0)).to_excel(
        "trails.xlsx", index=False
    )
    shutil.copy(RELEASED / "album.csv", "tags.csv")
    shutil.copytree(RELEASED / "album", "photos")
    shutil.copytree(RELEASED / "album", "new_photos")
    return {
        "table": tickets[["text"]],
        "tags": tickets["tags"],
        "new_rows": later[["text"]],
        "later": later,
        "months": later["opened"].str[:7],
        "answers": ["ok"] * 100,
        "X": X,
        "positives": np.eye(2, dtype=int)[X.argmax(axis=1)],
    }


def before(example, names):
    from comes_nb.cli.arguments import main

    if "comes-nb review tickets.csv" in example and not Path("sheet.xlsx").exists():
        assert main(["review", "tickets.csv", "-o", "sheet.xlsx"]) == 0
        answer("sheet.xlsx", "true_tags", "ok")
    if "--truth suspects.xlsx" in example:
        answer("suspects.xlsx", "tag_is_true", "yes")
    if "--apply" in example:
        Path("corrected.csv").unlink(missing_ok=True)
    if "--pictures" in example:
        command = "fit tags.csv --pictures photos -o model.safetensors --backbone tiny"
        assert main(command.split()) == 0
    if "encoder=model.encoder_" in example:
        names["model"] = cn.load_model("tickets.safetensors")
    if "truth=sheet" in example:
        names["data"] = cn.load("tickets.csv")
        names["sheet"] = cn.review_sheet(names["data"], 100, seed=0).assign(true_tags="ok")
