"""The tutorial's sheets are answered as those of docs/review.md are."""

import runpy
from pathlib import Path

before = runpy.run_path(str(Path(__file__).with_name("review.py")))["before"]
