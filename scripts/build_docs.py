"""Build the site in _docs/html with Sphinx, from the manual, the notebooks and the docstrings.

No notebook is executed. Only the figures that have controls are drawn, once for each setting.
A later build redoes only what has changed.
"""

import argparse
import shutil
import sys
import webbrowser
from collections.abc import Iterable
from pathlib import Path

from frames import CLONE, control_cells, frames_of
from site_sources import SITE, FramesOf, sources
from sphinx.cmd.build import build_main


def notebooks_with_controls() -> list[Path]:
    """List the notebooks that have a cell tagged "controls"."""
    notebooks = sorted(CLONE.glob("nbs/**/*.ipynb"))
    return [p for p in notebooks if ".ipynb_checkpoints" not in p.parts and control_cells(p)]


def draw_frames(notebooks: Iterable[Path], folder: Path) -> FramesOf:
    """Draw the frames that a folder lacks, and delete those that are out of date."""
    frames = {}
    for notebook in notebooks:
        print("Drawing the frames of", notebook.relative_to(CLONE), flush=True)
        frames[notebook] = frames_of(notebook, folder)
    if frames:
        used = {figure.folder for own in frames.values() for figure in own.values()}
        for stale in set(folder.iterdir()) - used:
            shutil.rmtree(stale)
    return frames


def write_sources(files: dict[Path, bytes], folder: Path) -> None:
    """Make a folder hold these files. An unchanged one keeps its date, so Sphinx skips it."""
    for path in folder.rglob("*"):
        if path.is_file() and path.relative_to(folder) not in files:
            path.unlink()
    for name, contents in files.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != contents:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)


def run_sphinx(out: Path) -> None:
    """Turn `out`/source into `out`/html. Any warning, such as a broken link, is an error."""
    folders = [out / "source", out / "html", "--conf-dir", SITE, "--doctree-dir", out / "cache"]
    if build_main([*map(str, folders), "--quiet", "--fail-on-warning"]):
        sys.exit("The site has the faults that are listed above.")


def build(out: Path, moving: Iterable[Path]) -> Path:
    """Build the site, with controls in the notebooks `moving`, and return its front page."""
    frames = draw_frames(moving, out / "html/frames")
    write_sources(sources(frames), out / "source")
    print("Writing the pages", flush=True)
    run_sphinx(out)
    return out / "html/index.html"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--still", action="store_true", help="draw no frames, which is quicker")
    parser.add_argument("--open", action="store_true", help="open the site in a browser")
    options = parser.parse_args()
    front = build(CLONE / "_docs", [] if options.still else notebooks_with_controls()).as_uri()
    print("The site is at", front)
    if options.open:
        webbrowser.open(front)
