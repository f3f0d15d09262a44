"""Build the site in _docs/ from the notebooks' stored outputs, the manual and the docstrings.

Name some pages, such as nbs/index.ipynb, to render only those; links are then not checked.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import yaml
from api_reference import reference_pages
from nbformat import NotebookNode, v4

CLONE = Path(__file__).resolve().parents[1]
# A relative link has a dot or a slash, or is the licence; `table[name](argument)` in code is none.
LINK = re.compile(r"(?<=\]\()(?!\w+:)(?:[\w-]*[./][\w./-]*|LICENSE)(?=[#)])")
RESULTS_FIRST = ("theory", "experiments", "benchmarks")  # elsewhere, the code is the lesson
STILL = "[In JupyterLab this picture has controls: run `make lab`.]{.still}"


def prose(text: str) -> str:
    """Give each displayed equation a box to scroll in, and its number: MathML drops `\\tag`."""

    def boxed(found: re.Match[str]) -> str:
        body, *tag = re.split(r"\\tag\{(.*?)\}", found[1])
        number = f"\n\n\\({tag[0]})" if tag else ""
        return f"::: equation\n::: formula\n$${body}{''.join(tag[1:])}$$\n:::{number}\n:::"

    return re.sub(r"^\$\$(.+?)\$\$ *$", boxed, text, flags=re.MULTILINE | re.DOTALL)


def heading(text: str) -> tuple[str, str]:
    """Split a page's text into front matter, from its title and summary, and the rest."""
    found = re.match(r"\s*# (.+)\n*(?:> (.+))?", text)
    if not found:
        return "", text
    matter = {"title": found[1]} | ({"description": found[2]} if found[2] else {})
    return f"---\n{yaml.safe_dump(matter)}---\n", text[found.end() :]


def laid_out(cell: NotebookNode, part: str) -> Iterator[NotebookNode]:
    """Yield what the site shows of a code cell, in a notebook from the folder `part`."""
    if re.search(r"^#\| (hide|default_exp)\b", cell.source, flags=re.MULTILINE):
        return
    source = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)
    kinds = {kind for output in cell.outputs for kind in output.get("data", {})}
    picture, table = "image/png" in kinds, bool(kinds & {"text/html", "text/markdown"})

    def folded(summary: str, outputs: list[NotebookNode]) -> NotebookNode:
        options = f"#| code-fold: true\n#| code-summary: {summary}\n"
        return v4.new_code_cell(options + source, outputs=outputs)

    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.parse(source).body):
        yield folded("Imports", [])
    elif (picture and "#| export" not in cell.source) or (table and part in RESULTS_FIRST):
        yield v4.new_code_cell("#| echo: false\npass", outputs=cell.outputs)
        if "@explore(" in source:
            yield v4.new_markdown_cell(STILL)
        yield folded(f"The code for this {'picture' if picture else 'table'}", [])
    elif part in ("experiments", "benchmarks"):
        yield folded(
            "Parameters" if "parameters" in cell.metadata.get("tags", ()) else "Code", cell.outputs
        )
    else:
        yield v4.new_code_cell(source, outputs=cell.outputs)


def notebook_page(notebook: NotebookNode, part: str) -> NotebookNode:
    """Return a notebook as the site shows it."""
    matter, notebook.cells[0].source = heading(notebook.cells[0].source)
    cells = [v4.new_raw_cell(matter)]
    for cell in notebook.cells:
        is_code = cell.cell_type == "code"
        cells += laid_out(cell, part) if is_code else [v4.new_markdown_cell(prose(cell.source))]
    return v4.new_notebook(cells=cells, metadata=notebook.metadata)


def sidebar(entries: list[str | dict], root: Path, listed: list[str]) -> list[str | dict]:
    """Expand the patterns of `_quarto.yml`, appending each page to `listed` as it is placed."""
    placed: list[str | dict] = []
    for entry in entries:
        if isinstance(entry, str):
            found = (path.relative_to(root).as_posix() for path in sorted(root.glob(entry)))
            new = [name for name in found if name not in listed]
            placed += new
            listed += new
        elif "href" in entry:
            placed.append(entry)
            listed.append(entry["href"])
        elif contents := sidebar(entry["contents"], root, listed):
            placed.append(entry | {"contents": contents})
    return placed


def gather_tables(figures: Path) -> list[str]:
    """Move the Markdown tables into one page, since each page takes seconds, and name them."""
    tables = [path for path in sorted(figures.glob("*.md")) if path.name != "README.md"]
    parts = [f"## {path.stem} {{#{path.stem}}}\n\n{path.read_text('utf-8')}" for path in tables]
    for path in tables:
        path.unlink()
    (figures / "tables.md").write_text("\n\n".join(["# All the tables", *parts]), "utf-8")
    return [f"figures/{path.name}" for path in tables]


def stage(site: Path, only: list[str]) -> None:
    """Lay out the site's sources as the clone is, so that its links hold."""
    unused = shutil.ignore_patterns(".*", "_*", "runs", "executed")
    for folder in ("nbs", "docs", "figures"):
        shutil.copytree(CLONE / folder, site / folder, ignore=unused)
    shutil.copy(CLONE / "README.md", site)
    (site / "reference").mkdir()
    for name, text in reference_pages(CLONE).items():
        (site / "reference" / name).write_text(text, "utf-8")

    tables = gather_tables(site / "figures")

    config = yaml.safe_load((CLONE / "nbs/_quarto.yml").read_text("utf-8"))
    pages: list[str] = []
    bar = config["website"]["sidebar"]
    bar["contents"] = sidebar(bar["contents"], site, pages)

    def follow(page: Path, link: re.Match[str]) -> str:
        """Bring in what a link names. A folder stands for its first page."""
        name = Path(os.path.relpath(page.parent / link[0], site)).as_posix()
        if name in tables:
            name = f"figures/tables.md#{Path(name).stem}"
        elif (CLONE / name).is_dir():
            name = next((other for other in pages if other.startswith(f"{name}/")), name)
        elif (CLONE / name).is_file() and not (site / name).exists():
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CLONE / name, site / name)
        return Path(os.path.relpath(site / name, page.parent)).as_posix()

    for name in pages:
        path = site / name
        text = path.read_text("utf-8")
        if path.suffix == ".ipynb":
            text = nbformat.writes(notebook_page(nbformat.reads(text, 4), Path(name).parts[1]))
        else:
            matter, rest = heading(text)
            text = matter + prose(rest)
        path.write_text(LINK.sub(partial(follow, path), text), "utf-8")
    config["project"]["render"] = only or pages
    (site / "_quarto.yml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")


class Page(HTMLParser):
    """The anchors of an HTML file, and the addresses that it links to or loads."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = {""}
        self.links: set[str] = set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors |= {value for name, value in attrs if name == "id" and value}
        self.links |= {value for name, value in attrs if name in ("href", "src") and value}


def broken_links(root: Path) -> list[str]:
    """List the links within a site that lead to no file or anchor. Other hosts are not asked."""
    pages = {path.resolve(): Page(path) for path in sorted(root.rglob("*.html"))}
    broken = []
    for path, page in pages.items():
        for link in sorted(page.links):
            parts = urlsplit(link)
            if parts.scheme or parts.netloc:
                continue
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            target = target / "index.html" if target.is_dir() else target
            anchored = target not in pages or unquote(parts.fragment) in pages[target].anchors
            if not (target.is_file() and target.is_relative_to(root.resolve()) and anchored):
                broken.append(f"{path.relative_to(root.resolve())}: {link}")
    return broken


def main(only: list[str]) -> None:
    """Render the site, and fail on a broken link."""
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        stage(site, only)
        subprocess.run(["quarto", "render", "--no-execute"], cwd=site, check=True)
        shutil.rmtree(CLONE / "_docs", ignore_errors=True)
        shutil.copytree(site / "_site", CLONE / "_docs")
    if not only and (broken := broken_links(CLONE / "_docs")):
        sys.exit("Broken links:\n" + "\n".join(broken))
    print("Open _docs/nbs/index.html")


if __name__ == "__main__":
    main(sys.argv[1:])
