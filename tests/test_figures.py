"""Every measured number in the docs is that of its own cell in figures/."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[1]
script = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/fill_figures.py")))
index = runpy.run_path(str(ROOT / "scripts/index_figures.py"))["index"]


@pytest.mark.parametrize("page", script.pages(), ids=lambda page: page.name)
def test_tied_figures_are_current(page):
    assert script.filled(page) == page.read_text("utf-8"), "run scripts/fill_figures.py"


@pytest.mark.parametrize("page", script.manual(), ids=lambda page: page.name)
def test_measured_figures_are_tied(page):
    assert not script.unsourced(page)


def test_times_and_ratios_are_tied():
    page = ROOT / "docs/performance.md"
    assert not script.unsourced(page, r"(?<![\w.])(?<!Python )\d+\.\d+(?![\d%]|\.\d)")


def test_the_index_of_figures_is_current():
    assert (ROOT / "figures/README.md").read_text("utf-8") == index(), "run index_figures.py"


def test_the_index_refuses_a_file_that_no_notebook_draws(clone):
    with pytest.raises(ValueError, match=r"figures/t\.csv"):
        index(clone)


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/t.csv").write_text(
        "data,method,mean,Peak,Peak memory (MB)\n"
        "YeastBP,BCE,0.15049,1,1887.2\n"
        'YeastCC,BCE,0.4876,2,3\nYeastCC,"auto, priors",0.68,3,4\nmusic,BCE,,,\n'
    )
    return tmp_path


@pytest.mark.parametrize(
    ("before", "source", "after"),
    [
        ("0.000", "t data=YeastCC;method=BCE", "0.488"),
        ("**0.9**", "t auto, priors", "**0.7**"),
        ("0.0%", "t YeastBP", "15.0%"),
        ("0.0", "t YeastBP * 100", "15.0"),
        ("1,000", "t:Peak memory (MB) YeastBP", "1,887"),
        ("0", "t:Peak YeastBP", "1"),
        ("0.00", "max t Yeast*;BCE", "0.49"),
        ("9", "count t BCE", "3"),
        ("0.00", "t YeastBP - t YeastCC;BCE", "−0.34"),
        ("-0.00", "t YeastCC;BCE - t YeastBP", "0.34"),
        ("+0.00", "t YeastCC;BCE - t YeastBP", "+0.34"),
        ("0.1-0.0×", "t YeastCC;BCE / t YeastBP", "0.1-3.2×"),
    ],
)
def test_a_figure_is_rewritten_in_its_own_format(clone, before, source, after):
    piece = {"**0.9**": "is **{}**", "0.1-0.0×": "is 0.1-{}×"}.get(before, "is {}")
    assert script.fill_quotes(f"is {before}.", {piece: [source]}, clone) == f"is {after}."


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("t YeastCC", "2 rows"),
        ("t data=BCE", "0 rows"),
        ("count t scene", "0 rows"),
        ("t music", "has no mean"),
        ("max t BCE", "has no mean"),
        ("t:std YeastBP", "no column"),
        ("other YeastBP", "no table"),
    ],
)
def test_a_source_must_name_one_figure(clone, source, message):
    with pytest.raises(ValueError, match=message):
        script.fill_quotes("is 0.1", {"is {}": [source]}, clone)


@pytest.mark.parametrize("text", ["was 0.1", "is 0.1, and is 0.2"])
def test_a_quoted_sentence_must_stand_once_on_its_page(clone, text):
    with pytest.raises(ValueError, match="must stand once"):
        script.fill_quotes(text, {"is {}": ["t YeastBP"]}, clone)


def test_a_table_is_copied_whole_between_its_markers(clone):
    (clone / "figures/t.md").write_text("**Title**\n\n| a |\n|---|\n| 1 |\n\nA note.\n")
    page = "Before.\n<!-- table: t -->\n{}<!-- end of table -->\nAfter.\n"
    current = script.fill_tables(page.format("| old |\n"), clone)
    assert current == page.format("\n| a |\n|---|\n| 1 |\n\n")


def test_only_code_tables_and_quoted_numbers_escape_the_check(clone):
    (clone / "tests/quoted").mkdir(parents=True)
    (clone / "tests/quoted/page.toml").write_text('"it has {}" = "t YeastBP"')
    code = "`0.001`\n```\n0.123\n```\n<!-- table: t -->\n| 0.321 |\n<!-- end of table -->\n"
    page = clone / "page.md"
    page.write_text(
        code + "it has 0.150 (0.487), 0.79 ± 0.01, 2.5 s, nbdev 3.300.26, 0.999.", "utf-8"
    )
    assert script.unsourced(page, clone=clone) == ["0.487", "0.79", "0.01", "0.999"]


@pytest.mark.parametrize("page", script.manual(), ids=lambda page: page.name)
def test_no_marker_stands_inside_a_line(page):
    lines = re.sub(script.CODE, "", page.read_text("utf-8")).splitlines()
    assert not [line for line in lines if re.search(r"\S.*<!--", line)]
