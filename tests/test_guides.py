"""The guides to one's own table, text and pictures work through papermill, from one relative path."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import papermill
import pytest
from PIL import Image

import comes_nb as cn

GUIDES = Path(__file__).resolve().parents[1] / "nbs/guides"
NAMES = np.array(["blue", "green", "red"])
TRUTH = np.random.default_rng(0).random((150, 3)) < 0.5
TAGS = [";".join(NAMES[row]) for row in TRUTH]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run a guide on "my files/mine.csv", check what it leaves, and return that folder."""
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "my files").mkdir()

    def run(guide, table, **parameters):
        table.assign(tags=TAGS).to_csv(tmp_path / "my files/mine.csv", index=False)
        papermill.execute_notebook(
            GUIDES / f"{guide}.ipynb",
            tmp_path / "done.ipynb",
            {"path": "my files/mine.csv", **parameters},
            kernel_name="python3",
            cwd=tmp_path,
            progress_bar=False,
        )
        folder = tmp_path / "results/mine"
        assert sorted(cn.load_model(folder / "model.safetensors").label_names_) == list(NAMES)
        assert "green" in (folder / "report.html").read_text("utf-8")
        assert len(pd.read_excel(folder / "sheet.xlsx")) == 100
        scores = pd.read_csv(folder / "predictions.csv")[[f"score_{name}" for name in NAMES]]
        assert np.mean((scores.to_numpy() > 0.5) == TRUTH) > 0.85
        return folder

    return run


def test_a_table_and_then_its_answered_sheet(follow, tmp_path):
    levels = TRUTH + np.random.default_rng(1).normal(0, 0.2, TRUTH.shape)
    table = pd.DataFrame(levels.round(3), columns=["a", "b", "c"])
    sheet = follow("your_own_data", table) / "sheet.xlsx"

    workbook = openpyxl.load_workbook(sheet)
    header, *rows = workbook.worksheets[0].iter_rows()
    (answer,) = [i for i, cell in enumerate(header) if cell.value.startswith("true")]
    for row in rows:
        row[answer].value = "ok"
    workbook.save(sheet)
    answered = sheet.read_bytes()

    follow("your_own_data", table)
    assert sheet.read_bytes() == answered
    assert "--truth results/mine/sheet.xlsx -o" in (tmp_path / "done.ipynb").read_text("utf-8")


def test_texts(follow):
    rng, words = (
        np.random.default_rng(1),
        np.array(["the open sea", "fresh grass", "a ripe cherry"]),
    )
    texts = [
        f"today number {rng.integers(10**6)} we saw {' and '.join(words[row])} on our way home"
        for row in TRUTH
    ]
    follow("your_own_text", pd.DataFrame({"message": texts}))


def test_pictures(follow, tmp_path):
    (tmp_path / "my files/album").mkdir()
    noise = np.random.default_rng(1).integers(60, size=(len(TRUTH), 16, 16, 3))
    for number, pixels in enumerate(noise + 180 * TRUTH[:, None, None, ::-1]):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"my files/album/{number}.png")
    table = pd.DataFrame({"file": [f"{number}.png" for number in range(len(TRUTH))]})
    follow("your_own_pictures", table, training="--backbone tiny")
