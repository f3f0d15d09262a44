"""Builds the same package as ../setup.py, with only the requirements of predicting.

It has no PyTorch, no Jupyter and no notebooks. See docs/deploying.md.
"""

import re
from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("../settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
source = Path("../comes_nb/__init__.py").read_text("utf-8")
with_floor = {line.partition(">=")[0]: line for line in settings["requirements"].split()}

setup(
    name="comes_nb_serving",
    version=re.findall(r'__version__ = "(.+)"', source)[0],
    description="Predict with a saved comes_nb model, without PyTorch",
    license=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=[with_floor[name] for name in settings["serving_requirements"].split()],
    packages=[*find_packages("..", include=["comes_nb*"]), "comes_nb.notebooks"],
    package_dir={"comes_nb": "../comes_nb", "comes_nb.notebooks": "../nbs/experiments"},
    package_data={"comes_nb.notebooks": ["catalog.toml"]},  # `load` looks names up in it
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
