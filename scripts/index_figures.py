"""Write figures/README.md: each table and figure, under the notebook that draws it."""

import json
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
FORMATS = {".md": "table", ".csv": "CSV", ".tex": "LaTeX", ".png": "PNG", ".pdf": "PDF"}
SECTIONS = {
    ".": "The papers' tables and figures",
    "studies": "This project's studies",
    "timings": "Timings",
}
INTRODUCTION = """# Tables and figures

Start with [the scorecard](../nbs/experiments/scorecard.ipynb). The papers' own tables and figures \
are in this folder, this project's studies in `studies/`, and measured times in `timings/`.

`make paper` redraws the experiments from the records in `runs/`, and `make benchmarks` measures \
the times. `scripts/index_figures.py` writes this page.
"""


def makers(clone: Path) -> dict[str, Path]:
    """Return each notebook or script by the name with which its files begin, the scorecard first."""
    found = {path.stem: path for path in sorted(clone.glob("nbs/experiments/*.ipynb"))}
    for path in sorted(clone.glob("nbs/benchmarks/*.ipynb")):
        found[f"benchmark_{path.stem}"] = path
    found["benchmark_cost"] = clone / "scripts/records.py"
    return dict(sorted(found.items(), key=lambda item: item[0] != "scorecard"))


def heading(maker: Path, clone: Path) -> str:
    """Return a notebook's title as a link, and its one-line summary."""
    link = f"../{maker.relative_to(clone).as_posix()}"
    if maker.suffix == ".py":
        return f"### {maker.name}\n\nWritten by [this script]({link}).\n"
    title, *_, summary = json.loads(maker.read_text("utf-8"))["cells"][0]["source"]
    title = title.strip("# ").strip()
    summary = summary.strip("> ").strip()
    return f"### {title}\n\n{summary} [Notebook]({link})\n"


def entry(files: list[Path], clone: Path) -> str:
    """Return one line for the files that share a name, with the title of their table."""
    words = [f"`{files[0].stem}`"]
    links = []
    for file in files:
        if file.suffix == ".md":
            words.append(file.read_text("utf-8").splitlines()[0].strip("*"))
        links.append(f"[{FORMATS[file.suffix]}]({file.relative_to(clone / 'figures').as_posix()})")
    return f"- {' '.join(words)} ({', '.join(links)})"


def outputs(folder: Path) -> dict[str, list[Path]]:
    """Return the tables and figures of one folder, grouped by their name."""
    files = [file for suffix in FORMATS for file in folder.glob(f"*{suffix}")]
    by_name: dict[str, list[Path]] = {}
    for file in sorted(files, key=lambda file: file.stem):
        if file.name != "README.md":
            by_name.setdefault(file.stem, []).append(file)
    return by_name


def index(clone: Path = CLONE) -> str:
    """Return the page. A name that no notebook accounts for, or that occurs twice, is an error."""
    known = makers(clone)
    parts = [INTRODUCTION]
    seen = set()
    for folder, title in SECTIONS.items():
        entries: dict[str, list[str]] = {maker: [] for maker in known}
        for name, files in outputs(clone / "figures" / folder).items():
            place = files[0].relative_to(clone).as_posix()
            fitting = [maker for maker in known if f"{name}_".startswith(f"{maker}_")]
            if not fitting:
                raise ValueError(f"no notebook is named for {place}")
            if name in seen:
                raise ValueError(f"{place} has the name of a file in another folder")
            seen.add(name)
            entries[max(fitting, key=len)].append(entry(files, clone))
        parts.append(f"## {title}\n")
        for maker, lines in entries.items():
            if lines:
                parts.append("\n".join([heading(known[maker], clone), *lines, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    (CLONE / "figures/README.md").write_text(index(), "utf-8", newline="\n")
