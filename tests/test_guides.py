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

    def run(guide, table, tags=TAGS, **parameters):
        table.assign(tags=tags).to_csv(tmp_path / "my files/mine.csv", index=False)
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


def levels():
    values = TRUTH + np.random.default_rng(1).normal(0, 0.2, TRUTH.shape)
    return pd.DataFrame(values.round(3), columns=["a", "b", "c"])


def test_a_table_and_then_a_copy_of_its_sheet_with_answers(follow, tmp_path):
    folder = follow("your_own_data", levels())
    workbook = openpyxl.load_workbook(folder / "sheet.xlsx")
    header, *rows = workbook.worksheets[0].iter_rows()
    (answer,) = [i for i, cell in enumerate(header) if cell.value.startswith("true")]
    for row in rows:
        row[answer].value = "ok"
    workbook.save(folder / "sheet (1).xlsx")
    answered = (folder / "sheet (1).xlsx").read_bytes()

    levels().to_csv(tmp_path / "new.csv", sep=";", index=False)
    follow("your_own_data", levels(), new="new.csv", file_format="--separator ,")
    assert (folder / "sheet (1).xlsx").read_bytes() == answered
    assert cn.load_model(folder / "model.safetensors").quality_["rows"] == 100


def test_the_sheet_of_complementary_tags_shows_the_others(follow, tmp_path):
    ruled_out = [";".join(NAMES[~row]) or "none" for row in TRUTH]
    folder = follow("your_own_data", levels(), ruled_out, training="--supervision complementary")
    sheet = pd.read_excel(folder / "sheet.xlsx", keep_default_na=False)
    assert sheet["present_tags"].tolist() == ["; ".join(NAMES[TRUTH[i - 1]]) for i in sheet["row"]]


def test_a_wrong_path_names_the_folder_that_was_searched(follow, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError) as raised:
        follow("your_own_data", levels(), path="mine.csv")
    assert str(tmp_path) in raised.value.evalue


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
