"""Draw a notebook's figures at each setting of their controls, for a site that has no kernel."""

import hashlib
import io
import itertools
import math
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import ipywidgets as widgets
import nbformat
import numpy as np
from PIL import Image

from comes_nb.theory.controls import Panel

CLONE = Path(__file__).resolve().parents[1]
MOST_FRAMES = 110  # for one figure: under a minute to draw, and about a megabyte
PIXELS_PER_INCH = 100  # on the page: a chart's smallest labels are then twelve pixels high
COLOURS = 64  # enough for smooth edges on a chart, at a quarter of the bytes


@dataclass
class Control:
    """A control as the site offers it: the label of each step, and the step that it starts at."""

    name: str
    is_slider: bool
    labels: list[str]
    start: int


@dataclass
class Frames:
    """A folder of pictures. Each is named by the steps of the controls, as in 2-0-1.webp."""

    folder: Path
    controls: list[Control]
    size: tuple[int, int]  # on the page

    @property
    def first(self) -> Path:
        """The picture that a page opens with."""
        return frame_path(self.folder, [control.start for control in self.controls])


def size_on_page(file: Path | io.BytesIO) -> tuple[int, int]:
    """Return the width and height in pixels at which the site shows a chart."""
    with Image.open(file) as chart:
        scale = PIXELS_PER_INCH / chart.info["dpi"][0]
        return round(scale * chart.width), round(scale * chart.height)


def frame_path(folder: Path, steps: list[int]) -> Path:
    """Name the picture for these steps, as site.js does."""
    return folder / f"{'-'.join(map(str, steps))}.webp"


def control_cells(notebook: Path) -> list[str]:
    """Return a notebook's imports and the cells tagged "controls", or nothing if none is."""
    cells = [cell for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    tagged = [cell.source for cell in cells[1:] if "controls" in cell.metadata.get("tags", ())]
    return [cells[0].source, *tagged] if tagged else []


def panels_of(notebook: Path) -> dict[str, Panel]:
    """Run what a notebook's controls need, and return its panels by name."""
    names: dict[str, object] = {}
    cells = control_cells(notebook)
    with chdir(notebook.parent), redirect_stdout(io.StringIO()):
        for code in cells:
            exec(code, names)
    return {name: value for name, value in names.items() if isinstance(value, Panel)}


def thinned(panel: Panel) -> dict[str, list[int]] | None:
    """Choose the steps of each control, or return None if the menus alone make too many frames.

    The longest slider gives up steps first, but keeps its two ends and its start.
    """
    counts = {name: len(control.options) for name, control in panel.controls.items()}
    sliders = [n for n, c in panel.controls.items() if isinstance(c, widgets.SelectionSlider)]
    while math.prod(counts.values()) > MOST_FRAMES:
        spare = [name for name in reversed(sliders) if counts[name] > 3]
        if not spare:
            return None
        counts[max(spare, key=counts.__getitem__)] -= 1

    chosen = {}
    for name, control in panel.controls.items():
        steps = np.linspace(0, len(control.options) - 1, counts[name]).round().astype(int)
        if control.index not in steps:
            steps[1 + np.abs(steps[1:-1] - control.index).argmin()] = control.index
        chosen[name] = steps.tolist()
    return chosen


def _palette(png: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    return picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def draw_frames(panel: Panel, steps: dict[str, list[int]], folder: Path) -> Frames:
    """Draw the frames that `folder` lacks."""
    controls, values = [], []
    for name, widget in panel.controls.items():
        is_slider = isinstance(widget, widgets.SelectionSlider)
        options = widget.options if is_slider else [(each, each) for each in widget.options]
        labels, own = zip(*(options[step] for step in steps[name]), strict=True)
        start = steps[name].index(widget.index)
        controls.append(Control(widget.description, is_slider, list(labels), start))
        values.append(list(enumerate(own)))

    folder.mkdir(parents=True, exist_ok=True)
    for setting in itertools.product(*values):
        path = frame_path(folder, [step for step, _ in setting])
        if not path.exists():
            png = panel.render(dict(zip(steps, (value for _, value in setting), strict=True)))
            _palette(png).save(folder / "partial", "webp", lossless=True)
            (folder / "partial").replace(path)
    return Frames(folder, controls, size_on_page(io.BytesIO(panel.picture)))


def frames_of(notebook: Path, cache: Path) -> dict[str, Frames]:
    """Return the frames of a notebook's panels, by name.

    They are drawn again when the notebook's code for them changes, or their first picture does.
    """
    found, code = {}, control_cells(notebook)
    for name, panel in panels_of(notebook).items():
        if steps := thinned(panel):
            key = hashlib.sha256(repr((code, steps)).encode() + panel.picture).hexdigest()[:10]
            with chdir(notebook.parent):
                found[name] = draw_frames(panel, steps, cache / f"{name}-{key}")
    return found
