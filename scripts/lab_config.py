"""JupyterLab's settings under `make lab`: notebooks are saved without their sliders."""

import runpy
from pathlib import Path

script = runpy.run_path(str(Path(__file__).with_name("strip_widgets.py")))
config = get_config()  # type: ignore[name-defined]  # noqa: F821
config.FileContentsManager.pre_save_hook = script["before_saving"]
