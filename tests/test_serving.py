"""docs/deploying.md works with nothing but the requirements of serving/.

scripts/check_serving.py does the same in an environment that it really installs.
"""

import os
import shutil
import subprocess
import sys
from configparser import ConfigParser
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
RELEASED = ROOT / "tests" / "fixtures" / "released" / "4601157"
pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")


def with_dependencies(names):
    found = set()
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in found:
            found.add(name)
            for required in map(Requirement, metadata.requires(name) or []):
                if required.marker is None or required.marker.evaluate({"extra": ""}):
                    waiting.append(required.name)
    return found


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the files that serving/setup.py installs."""
    clone = tmp_path_factory.mktemp("clone")
    ignored = shutil.ignore_patterns("__pycache__", "build", "*.ipynb")
    for folder in ("comes_nb", "serving", "nbs/experiments"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=ignored)
    shutil.copy(ROOT / "settings.ini", clone)
    command = [sys.executable, "setup.py", "--quiet", "build_py", "--build-lib", "../built"]
    subprocess.run(command, cwd=clone / "serving", check=True, capture_output=True)
    assert (clone / "built" / "comes_nb" / "notebooks" / "catalog.toml").exists()
    return clone / "built"


@pytest.fixture
def small_install(built, tmp_path, monkeypatch):
    """Make every other installed package unimportable in the processes that a test starts."""
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    serving = settings["DEFAULT"]["serving_requirements"].split()
    allowed = with_dependencies([*serving, "fastapi", "uvicorn"]) | {"comes-nb"}
    hidden = {
        module
        for module, owners in metadata.packages_distributions().items()
        if not allowed & set(map(canonicalize_name, owners))
    }
    hidden -= {*sys.stdlib_module_names, "comes_nb"}
    assert "torch" in hidden
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import sys\n"
        "class Hiding:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name in {hidden!r}:\n"
        "            raise ModuleNotFoundError(f'No module named {name!r}', name=name)\n"
        "sys.meta_path.insert(0, Hiding())\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}{os.pathsep}{built}")
    monkeypatch.chdir(tmp_path)


def test_the_command_and_the_service_predict_as_the_full_install(
    small_install, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    import check_serving

    model = check_serving.train(tmp_path)
    check_serving.check_predictions(Path(sys.executable), tmp_path, model)


def test_stored_models_predict_and_one_of_images_names_what_it_needs(small_install):
    program = f"""from comes_nb.cli.arguments import main
def predict(model, file, output):
    return main(["predict", "{RELEASED.as_posix()}/" + model, "{RELEASED.as_posix()}/" + file, "-o", output])
assert predict("table.safetensors", "staff.csv", "out.xlsx") == 0
assert predict("comes-hl.safetensors", "staff.csv", "out.json") == 0
assert predict("sparse.safetensors", "sparse.svm", "out.parquet") == 0
assert predict("frozen-images.safetensors", "../album", "out.csv") == 1"""
    done = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "needs the package torch" in done.stderr
