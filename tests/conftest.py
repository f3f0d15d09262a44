import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["COMES_NB_OFFLINE"] = "1"  # download tests lift this, for a loopback server only

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, with its MANIFEST.tsv."""
    folder = Path(os.environ.get("COMES_NB_DATA", ROOT / "no-data")).resolve()
    if not (folder / "MANIFEST.tsv").exists():
        pytest.skip("needs the real data sets: set COMES_NB_DATA to a folder with MANIFEST.tsv")
    return folder


@pytest.fixture(scope="session")
def oracle():
    """Values and gradients given by the original authors' functions on one fixed input."""
    return json.loads((ROOT / "tests" / "fixtures" / "oracle_losses.json").read_text())


@pytest.fixture(autouse=True)
def no_figures_left_open():
    """A figure that one test leaves open would show up in the outputs of the next notebook."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
