"""Build script. Metadata and requirements live in settings.ini, the version in the package."""

import re
from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
version = re.findall(r'__version__ = "(.+)"', Path("comes_nb/__init__.py").read_text("utf-8"))[0]
optional = ("embed", "lab", "dask", "compare")
extras = {name: settings[f"{name}_requirements"].split() for name in (*optional, "dev")}
extras["dev"] += [requirement for name in optional for requirement in extras[name]]
# The wheel holds the experiments, for `comes-nb reproduce`, and what `comes-nb notebooks` copies.
shipped = {f"comes_nb._book.{folder}": folder for folder in ("nbs", "docs", "figures")}
shipped["comes_nb.notebooks"] = "nbs/experiments"

setup(
    name=settings["lib_name"],
    version=version,
    description=settings["description"],
    long_description=Path("README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    author=settings["author"],
    license=settings["license"],
    keywords=settings["keywords"].split(),
    python_requires=f">={settings['min_python']}",
    install_requires=settings["requirements"].split(),
    extras_require=extras,
    packages=[*find_packages(include=["comes_nb*"]), *shipped],
    package_dir=shipped,
    package_data={
        "comes_nb.notebooks": ["*.ipynb", "*.csv", "*.gz", "*.toml"],
        "comes_nb._book.nbs": ["**/*.ipynb", "**/*.csv", "**/*.json", "**/*.toml"],
        "comes_nb._book.docs": ["*.md", "*.png"],
        "comes_nb._book.figures": ["*.*", "studies/*.*", "timings/*.*", "runs/*.jsonl"],
    },
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
