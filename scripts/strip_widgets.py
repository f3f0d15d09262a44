"""Remove the sliders that JupyterLab saves in a notebook. They are dead without their kernel."""

from pathlib import Path

import nbformat

VIEW = "application/vnd.jupyter.widget-view+json"


def strip(notebook: dict) -> bool:
    """Remove a notebook's widgets, keeping its pictures, and say whether it had any."""
    found = notebook["metadata"].pop("widgets", None) is not None
    for cell in notebook["cells"]:
        kept = [output for output in cell.get("outputs", []) if VIEW not in output.get("data", {})]
        if kept != cell.get("outputs", []):
            cell["outputs"], found = kept, True
    return found


def before_saving(model: dict, **_: object) -> None:
    """Jupyter's hook. A reopened notebook then shows its pictures, and not "model not found"."""
    if model["type"] == "notebook":
        strip(model["content"])


if __name__ == "__main__":
    for path in (Path(__file__).resolve().parents[1] / "nbs").rglob("*.ipynb"):
        if strip(notebook := nbformat.read(path, 4)):
            nbformat.write(notebook, path)
