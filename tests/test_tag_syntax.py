"""A column of tags has one syntax, which reads any tags back as they were written."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comes_nb.data._formats.delimited import Dialect, records
from comes_nb.data._tables.finding_syntax import find_syntax
from comes_nb.data._tables.grid import Options
from comes_nb.loading import load

SIMPLE = "ab0é -"
AWKWARD = SIMPLE + "#<>[]`+/"
ANYTHING = AWKWARD + ",;|'\"\\(){}"


def tags_from(alphabet):
    """Tags that begin and end with a letter, with any of the characters between."""
    return st.text(alphabet, max_size=4).map(lambda text: " ".join(f"t{text}z".split()))


# Tags that look as if they had marks, which they have not, since others in their column lack them.
MARKED = st.sampled_from(["#urgent", "<script>", "[wip]", "`code`", "c#", "'90s"])
WRITERS = {
    **{
        f"separated by {mark!r}": (mark.join, tags_from(AWKWARD) | MARKED)
        for mark in (",", ", ", ";", "|", "\n")
    },
    "JSON": (json.dumps, tags_from(ANYTHING) | MARKED),
    "Python": (repr, tags_from(ANYTHING) | MARKED),
    "tuple": (lambda tags: repr(tuple(tags)), tags_from(ANYTHING)),
    "NumPy": (lambda tags: str(np.array(tags, object)), tags_from(ANYTHING)),
    "R": (lambda tags: f"c({json.dumps(tags)[1:-1]})", tags_from(ANYTHING)),
    "PostgreSQL": (lambda tags: "{" + ",".join(tags) + "}", tags_from(SIMPLE)),
    "with a reason": (lambda tags: json.dumps({"tags": tags, "why": "a, b"}), tags_from(ANYTHING)),
    "objects": (lambda tags: json.dumps([{"name": tag} for tag in tags]), tags_from(ANYTHING)),
    "fenced": (lambda tags: f"Sure!\n```json\n{json.dumps(tags)}\n```", tags_from(SIMPLE + ",;")),
    "hashtags": (lambda tags: " ".join(f"#{tag}" for tag in tags), tags_from(SIMPLE)),
    "hashtags;": (lambda tags: ";".join(f"#{tag}" for tag in tags), tags_from(SIMPLE)),
    "angles": (lambda tags: "".join(f"<{tag}>" for tag in tags), tags_from(SIMPLE + "#+")),
    "brackets": (lambda tags: ";".join(f"[{tag}]" for tag in tags), tags_from(SIMPLE)),
    "wiki": (lambda tags: " ".join(f"[[{tag}]]" for tag in tags), tags_from(SIMPLE)),
    "backticks": (lambda tags: ", ".join(f"`{tag}`" for tag in tags), tags_from(SIMPLE)),
    "fastText": (lambda tags: " ".join(f"__label__{tag}" for tag in tags), tags_from("ab0#-")),
}


def rows_of(tags):
    """Rows of tags. One row has two, or nothing would show the separator."""
    some = st.lists(st.lists(tags, max_size=3, unique=True), max_size=5)
    return some.map(lambda rows: [["first", "second"], *rows])


def tags_of(data):
    return [{data.label_names[j] for j in np.flatnonzero(row)} for row in data.labels]


@pytest.mark.parametrize("form", WRITERS)
@given(st.data())
def test_any_tags_are_read_back_as_written(form, data):
    write, tags = WRITERS[form]
    rows = data.draw(rows_of(tags))
    cells = [write(row) for row in rows]
    syntax, _ = find_syntax(cells, Options())
    assert [list(syntax.read(cell)) for cell in cells] == rows


@pytest.mark.parametrize("form", WRITERS)
@given(st.data())
def test_an_edited_cell_is_what_its_writer_would_have_written(form, data):
    write, tags = WRITERS[form]
    old = data.draw(st.lists(tags.filter(str.isascii), min_size=2, max_size=3, unique=True))
    syntax, _ = find_syntax([write(old), write(["first", "second"])], Options())
    edited = syntax.edit(write(old), {old[0]: ""}, ["added"])
    assert list(syntax.read(edited)) == [*old[1:], "added"]
    if not any("'" in tag for tag in old):  # for which Python changes its quotes
        assert edited == write([*old[1:], "added"])


@given(st.lists(st.text("ab1 ,;:|'\"\\[](){}<>#`\n", max_size=12), max_size=5))
def test_any_column_is_read_or_names_an_option(cells):
    try:
        syntax, _ = find_syntax(cells, Options())
    except ValueError as error:
        assert " --" in str(error)
    else:
        assert all(tag.strip() for cell in cells for tag in syntax.read(cell) or ())


def table(cells):
    return pd.DataFrame({"x": np.arange(len(cells)) + 0.5, "tags": cells})


@pytest.mark.parametrize("tag", ["#urgent", "<script>", "[wip]", "[[note]]", "`code`"])
def test_a_tag_is_the_same_alone_and_in_a_list(tag):
    data = load(table([tag, f"login;{tag}", f"{tag};card", "login"]))
    assert tags_of(data) == [{tag}, {"login", tag}, {tag, "card"}, {"login"}]


def test_a_forgotten_mark_makes_no_second_tag():
    assert load(table(["#sea #sun", "#sun", "sea"])).label_names == ["sea", "sun"]


@pytest.mark.parametrize(
    "cells, several, one",
    [
        (["rock, paper", "dice; cards"], [",", ";"], ";"),
        (["Login#Card", "Login", "Bug#Login"], "#", "none"),
        (["haze road", "road water", "water haze", "haze water road"], "space", "none"),
    ],
)
def test_two_readings_stop_until_an_option_decides(cells, several, one):
    with pytest.raises(ValueError, match="could be one tag or several; say --tag-separator"):
        load(table(cells))
    assert len(tags_of(load(table(cells), tag_separator=several))[0]) == 2
    assert tags_of(load(table(cells), tag_separator=one))[0] == {cells[0]}


def test_two_lists_in_a_cell_stop_until_a_path_decides():
    frame = table([json.dumps({"faults": [x], "parts": ["door"]}) for x in ("dent", "rust")])
    with pytest.raises(ValueError, match="faults, parts could each.*--labels 'tags.faults'"):
        load(frame)
    data = load(frame, "tags.faults")
    assert data.label_names == ["dent", "rust"]
    assert data.feature_names == ["x"]


def test_the_notation_can_be_stated():
    frame = table(["#sea;#sun", "#sun"])
    assert load(frame, tag_syntax="plain").label_names == ["#sea", "#sun"]
    with pytest.raises(ValueError, match="--tag-syntax is reply or one of plain"):
        load(frame, tag_syntax="yaml")


CELLS = st.lists(st.lists(st.text('ab ,;"\n\r', max_size=4), min_size=2, max_size=3), min_size=1)


@given(CELLS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_the_tokeniser_reads_what_python_writes_and_gives_it_back(rows, separator, quoting):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    text = file.getvalue()
    found = list(records(io.StringIO(text, newline=""), Dialect(separator)))
    assert [record.cells for record in found] == rows
    assert "".join(record.text() for record in found) == text
    found[0].put(1, 'a,;\t"b')
    (again,) = records(io.StringIO(found[0].text(), newline=""), Dialect(separator))
    assert again.cells == [rows[0][0], 'a,;\t"b', *rows[0][2:]]


def test_brackets_that_are_both_a_list_and_a_tag_stop_until_an_option_decides():
    frame = table(["[a, b]", "login;[wip]", "[wip]"])
    with pytest.raises(ValueError, match=r"'\[wip\]' could be a tag or a list.*--tag-syntax"):
        load(frame)
    assert "[wip]" in load(frame, tag_syntax="plain", tag_separator=";").label_names


def test_yes_and_no_may_stand_beside_a_reason():
    cells = [json.dumps({"bug": x, "why": f"Because {x}", "ui": not x}) for x in (True, False)]
    data = load(table(cells))
    assert tags_of(data) == [{"bug"}, {"ui"}]
    edited = data.description.syntax["tags"].edit(cells[0], added=["ui"])
    assert edited == '{"bug": true, "why": "Because True", "ui": true}'


def test_full_width_commas_separate_beside_the_usual_ones():
    assert load(table(["退款,登录", "退款，账单", "登录"])).shape == (3, 3)
