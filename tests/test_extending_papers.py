"""A data set and an experiment are added as docs/contributing.md says, and then used."""

import hashlib
import runpy
import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import comes_nb as cn
from comes_nb import _files
from comes_nb.data import catalog
from comes_nb.experiments import notebook
from comes_nb.experiments.reproduce import reproduce

ENTRY = """
[sets.tiny]
about = "Four made-up rows"
terms = "unstated"
repository = "tsoumakas/mulan"
files = [["mat/tiny.mat", "data/tiny.mat", "{checksum}"]]
"""


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_an_entry_in_the_catalog_is_loaded_by_its_name(tmp_path, monkeypatch, pytestconfig):
    file = tmp_path / "mat/tiny.mat"
    file.parent.mkdir()
    savemat(file, {"data": np.eye(4, 3), "target": np.eye(4, 2)})
    listing = (pytestconfig.rootpath / "nbs/experiments/catalog.toml").read_text("utf-8")
    listing += ENTRY.format(checksum=hashlib.sha256(file.read_bytes()).hexdigest())

    with monkeypatch.context() as patch:  # the catalog reads its listing when it is imported
        patch.setattr(_files, "packaged", lambda name: tomllib.loads(listing))
        entries = runpy.run_module("comes_nb.data.catalog")["CATALOG"]
    monkeypatch.setitem(catalog.CATALOG, "tiny", entries["tiny"])
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path))

    data = cn.load("tiny")
    assert data.name == "tiny" and data.labels.tolist() == np.eye(4, 2).tolist()


def test_a_copy_of_table2_is_found_by_its_name(tmp_path, monkeypatch):
    source = notebook.experiment_notebooks()["table2"].read_text("utf-8")
    renamed = source.replace('Experiment(\\"table2\\"', 'Experiment(\\"mine\\"')
    (tmp_path / "mine.ipynb").write_text(renamed, "utf-8")
    monkeypatch.setattr(notebook, "resources", SimpleNamespace(files=lambda package: tmp_path))

    folder = reproduce(["mine"], out=tmp_path / "out", parameters={"methods": "bce", "folds": 1})
    assert "BCE" in set(pd.read_csv(folder / "mine.csv").method)
    assert notebook.subfolder("mine") == "studies"
