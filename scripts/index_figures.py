"""Write figures/README.md: each table and picture, under the notebook that draws it."""

import json
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
FORMATS = {".md": "table", ".csv": "CSV", ".tex": "LaTeX", ".png": "PNG", ".pdf": "PDF"}
INTRODUCTION = """# Tables and figures

Start with [the scorecard](../nbs/experiments/scorecard.ipynb). `make paper` redraws the experiments \
from the records in `runs/`, and `make benchmarks` measures the times. `scripts/index_figures.py` \
writes this page.
"""


def notebooks(clone: Path) -> dict[str, Path]:
    """Return each notebook by the name with which its files begin, the scorecard first."""
    found = {path.stem: path for path in sorted(clone.glob("nbs/experiments/*.ipynb"))}
    found |= {f"benchmark_{p.stem}": p for p in sorted(clone.glob("nbs/benchmarks/*.ipynb"))}
    return dict(sorted(found.items(), key=lambda item: item[0] != "scorecard"))


def heading(notebook: Path, clone: Path) -> str:
    """Return a notebook's title as a link, and its one-line summary."""
    title, *_, summary = json.loads(notebook.read_text("utf-8"))["cells"][0]["source"]
    link = f"../{notebook.relative_to(clone).as_posix()}"
    return f"## [{title.strip('# ').strip()}]({link})\n\n{summary.strip('> ').strip()}\n"


def entry(files: list[Path]) -> str:
    """Return one line for the files that share a name, with the title of their table."""
    titles = [f.read_text("utf-8").splitlines()[0].strip("*") for f in files if f.suffix == ".md"]
    links = ", ".join(f"[{FORMATS[file.suffix]}]({file.name})" for file in files)
    return f"- {' '.join([f'`{files[0].stem}`', *titles])} ({links})"


def index(clone: Path = CLONE) -> str:
    """Return the page; a file that no notebook is named for is an error."""
    makers = notebooks(clone)
    outputs: dict[str, dict[str, list[Path]]] = {name: {} for name in makers}
    files = (file for suffix in FORMATS for file in clone.glob(f"figures/*{suffix}"))
    for file in sorted(files, key=lambda file: file.stem):
        if file.name == "README.md":
            continue
        fitting = [name for name in makers if f"{file.stem}_".startswith(f"{name}_")]
        if not fitting:
            raise ValueError(f"no notebook is named for figures/{file.name}")
        outputs[max(fitting, key=len)].setdefault(file.stem, []).append(file)
    sections = (
        "\n".join([heading(makers[name], clone), *map(entry, own.values()), ""])
        for name, own in outputs.items()
        if own
    )
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    (CLONE / "figures/README.md").write_text(index(), "utf-8", newline="\n")
