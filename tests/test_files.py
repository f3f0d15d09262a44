"""What is written: in the format that its name says, whole or not at all, and with its old mode."""

import errno
import gc
import os
import stat
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import comes_nb as cn
from comes_nb._files import atomic_path, check_writable, latex_text, markdown_text, write_text
from comes_nb.cli import _tables
from comes_nb.cli._tables import write_table

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes and limits")
TEXTS = ["007", 'Köln, "am" Rhein', "two\nlines", "a\ttab", "東京"]
TABLE = pd.DataFrame({"id": TEXTS, "score": [0.5, 1e-6, 0.0, 1.0, 0.123456]})
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "tsv": lambda path: pd.read_csv(path, sep="\t", dtype={"id": str}),
    "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}),
    "parquet": pd.read_parquet,
    "json": lambda path: pd.read_json(path, dtype=False, precise_float=True),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False, precise_float=True),
}


@pytest.mark.parametrize("ending", [*READERS, "XLSX", "csv.gz", "tsv.bz2", "jsonl.xz"])
def test_a_table_is_written_in_the_format_of_its_name(tmp_path, ending):
    write_table(tmp_path / f"out.{ending}", iter([TABLE[:2], TABLE[2:]]))
    read = READERS[ending.split(".")[0].lower()](tmp_path / f"out.{ending}")
    assert read.to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize("name", ["out.xls", "out.zip", "out.xlsx.gz", "out.feather"])
def test_a_format_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name}: the formats are"):
        write_table(tmp_path / name, [TABLE])
    assert not list(tmp_path.iterdir())


def test_a_workbook_keeps_text_and_long_numbers(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "#N/A", "bell\x07"], "id": [2**60 + 1, 2, 3]})
    write_table(tmp_path / "out.xlsx", [frame])
    texts, ids = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert {cell.data_type for cell in texts} == {"s"}
    assert [cell.value for cell in texts] == ["=name", "=1+1", "#N/A", "bell_x0007_"]
    assert [cell.value for cell in ids[1:]] == [str(2**60 + 1), 2, 3]


@pytest.mark.parametrize("what, limit", [("rows", 5), ("columns", 1), ("characters in a cell", 9)])
def test_a_table_too_large_for_a_workbook_is_refused(tmp_path, monkeypatch, what, limit):
    monkeypatch.setitem(_tables._SHEET_LIMITS, what, limit)
    with pytest.raises(ValueError, match=f"at most {limit} {what}"):
        write_table(tmp_path / "out.xlsx", [TABLE])
    assert not list(tmp_path.iterdir())


def test_parquet_takes_an_identifier_with_gaps_in_a_later_chunk(tmp_path):
    chunks = [pd.DataFrame({"id": [1, 2]}), pd.DataFrame({"id": [np.nan, 4]})]
    write_table(tmp_path / "out.parquet", chunks)
    assert pd.read_parquet(tmp_path / "out.parquet").id.fillna(-1).tolist() == [1, 2, -1, 4]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / "model"
    path.write_text("old")
    path.chmod(mode)
    with atomic_path(path) as temporary:
        temporary.write_text("new")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_new_file_gets_the_usual_mode(tmp_path):
    write_text(tmp_path / "ours", "")
    (tmp_path / "usual").write_text("")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "sheet.xlsx"])
def test_a_failed_write_names_the_output_and_leaves_the_old_file(tmp_path, name):
    import resource

    path, frame = tmp_path / name, pd.DataFrame({"id": ["x" * 20_000] * 100})
    data = cn.Dataset(None, np.ones((100, 1), np.uint8), frame=frame)
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot be written") as raised:
            if name == "sheet.xlsx":
                cn.write_sheet(cn.review_sheet(data), path, data)
            else:
                write_table(path, [frame])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(path)
    del raised
    gc.collect()  # a file that was left open complains now
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.csv"), atomic_path(tmp_path / "out"):
        (tmp_path / "absent.csv").read_text()


def test_what_cannot_be_written_is_found_out_first(tmp_path, monkeypatch):
    def refuse(path, *_):  # permissions do not bind root, whom tests may run as
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    (tmp_path / "kept").write_text("old")
    check_writable(tmp_path / "kept")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(PermissionError, match="cannot be written: Permission denied: .*model'"):
        check_writable(tmp_path / "model")
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match="kept: it is read-only"):
        check_writable(tmp_path / "kept")


def test_control_characters_reach_no_document():
    assert latex_text("a\x00b\x1bc\rd\ufffe") == "a b c d " and markdown_text("a\x08b\x9b") == "a b"
