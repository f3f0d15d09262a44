"""A reader and a tool's recipe can be added as the contributing page says."""

from dataclasses import replace

import pandas as pd

from comes_nb.data import _reading
from comes_nb.data._tables import tools
from comes_nb.data._tables.grid import Table
from comes_nb.loading import load, load_chunks


def read_notes(path, options):
    """Read a made-up format: a line NOTES1, then lines of `tags => text`."""
    lines = path.read_text().splitlines()[1:]
    rows = [line.split(" => ") for line in lines]
    index = pd.RangeIndex(2, 2 + len(rows), name="line")
    yield Table(pd.DataFrame(rows, index, ["topics", "text"]), declared=["topics"], text=["text"])


def test_a_new_reader_gets_tags_features_and_a_description(tmp_path, monkeypatch):
    monkeypatch.setitem(_reading._SIGNATURES, rb"NOTES1", "notes")
    monkeypatch.setitem(_reading._TABLES, "notes", read_notes)
    path = tmp_path / "garden"
    path.write_text("NOTES1\nfrost;slugs => the buds froze\nslugs => the buds are eaten\n")
    data = load(path)
    assert data.labels.tolist() == [[1, 1], [0, 1]]
    assert data.description.format == "notes"
    (chunk,) = load_chunks(path, 10, encoder=data.encoder)
    assert (chunk.X != data.X).sum() == 0


def test_a_new_recipe_names_a_tool_s_columns(monkeypatch):
    def recipe(table, options):
        if "tagger_build" not in table.frame:
            return None
        return replace(table, declared=["verdict"], spare=["tagger_build"])

    monkeypatch.setattr(tools, "RECIPES", [*tools.RECIPES, recipe])
    data = load(pd.DataFrame({"x": [0.5, 1.5], "verdict": ["a;b", "b"], "tagger_build": [3, 4]}))
    assert data.label_names == ["a", "b"]
    assert data.feature_names == ["x"]
