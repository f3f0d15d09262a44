"""Prepare the clone's pages and notebooks for Sphinx.

The sources are written for GitHub and JupyterLab. Here they gain what only the site has: figures
whose controls work without a kernel, and code that is folded away where the result matters more.
"""

import ast
import os
import re
from pathlib import Path

import jinja2
import nbformat
from frames import CLONE, Frames
from markdown_it import MarkdownIt
from nbformat import NotebookNode

from comes_nb.theory.controls import HINT

SITE = CLONE / "nbs/site"
ARTICLE = SITE / "article.md"
FIGURE = jinja2.Template((SITE / "figure.html").read_text("utf-8"), autoescape=True)
FramesOf = dict[Path, dict[str, Frames]]  # by notebook, and by the name of the function

# On a line of its own, ![caption](notebook.ipynb#function) shows that function's figure.
EMBEDDED = re.compile(r"^!\[(.*)\]\((\S+\.ipynb)#(\w+)\)$", flags=re.MULTILINE)
LOCAL_LINK = re.compile(r"(?<=\]\()(?!\w+:)[\w./-]+(?=[#)])")
# GitHub lists a folder's files. On the site a link to a folder leads to one of these pages.
FOLDER_PAGES = {
    "docs": "README.md",
    "figures": "figures/README.md",
    "nbs/api": "nbs/site/sections/source.md",
    "nbs/benchmarks": "nbs/site/sections/timings.md",
    "nbs/experiments": "nbs/site/sections/experiments.md",
    "nbs/guides": "nbs/site/sections/guides.md",
    "nbs/theory": "nbs/site/sections/theory.md",
}
RESULTS_FIRST = ("theory", "experiments", "benchmarks")  # elsewhere, the code is the lesson


def panel_name(cell: NotebookNode) -> str | None:
    """Name the function to which a cell gives controls."""
    found = re.search(r"^@explore\(.*?^def (\w+)", cell.source, flags=re.MULTILINE | re.DOTALL)
    return found[1] if found and cell.cell_type == "code" else None


def moving_figure(frames: Frames, name: str, page: Path, caption: str = "") -> str:
    """Return a figure with its controls, as one line of HTML."""
    root = "../" * (len(page.relative_to(CLONE).parts) - 1)
    caption = MarkdownIt().renderInline(caption)
    html = FIGURE.render(frames=frames, name=name, root=root, caption=caption)
    return " ".join(html.split())


def still_figure(notebook: Path, name: str, caption: str) -> str:
    """Return the picture that a notebook stores for a figure with controls, as HTML."""
    (cell,) = [cell for cell in nbformat.read(notebook, 4).cells if panel_name(cell) == name]
    (png,) = [out.data["image/png"] for out in cell.outputs if "image/png" in out.get("data", {})]
    address = "data:image/png;base64," + png.strip()
    caption = MarkdownIt().renderInline(caption)
    return f'<figure><img src="{address}" alt="{name}"><figcaption>{caption}</figcaption></figure>'


def with_site_links(text: str, source: Path, page: Path) -> str:
    """Return Markdown whose links lead from `page`, and lead to pages instead of folders."""

    def follow(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(source.parent / link[0]))
        if target == ARTICLE:
            target = CLONE / "index.md"
        elif target.is_dir():
            folders = [p for p in FOLDER_PAGES if target.is_relative_to(CLONE / p)]
            target = CLONE / FOLDER_PAGES[folders[0]] if folders else target
        return Path(os.path.relpath(target, page.parent)).as_posix()

    # JupyterLab keeps the capitals of a heading in its anchor, and the site does not.
    text = re.sub(r"\]\(#[\w-]+\)", lambda link: link[0].lower(), text)
    return LOCAL_LINK.sub(follow, text)


def markdown_page(source: Path, page: Path, frames: FramesOf) -> str:
    """Return a Markdown file as the site shows it at `page`."""

    def figure(found: re.Match[str]) -> str:
        caption, link, name = found.groups()
        notebook = (source.parent / link).resolve()
        if name in frames.get(notebook, {}):
            return moving_figure(frames[notebook][name], name, page, caption)
        return still_figure(notebook, name, caption)

    text = EMBEDDED.sub(figure, source.read_text("utf-8"))
    text = with_site_links(text, source, page)
    is_table = source.is_relative_to(CLONE / "figures") and text.startswith("**")
    if is_table:  # its bold caption becomes the title, and it is in no menu
        caption, rest = text.split("\n", 1)
        return f"---\norphan: true\n---\n# {caption.strip('*')}\n{rest}"
    return text


def fold_label(cell: NotebookNode, folder: str) -> str | None:
    """Return the words on a code cell that starts folded, or None if the code is shown."""
    kinds = {kind for output in cell.outputs for kind in output.get("data", {})}
    statements = ast.parse(cell.source).body
    if all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in statements):
        return "Imports"
    if "image/png" in kinds and "#| export" not in cell.source:
        return "The code for this figure"
    if kinds & {"text/html", "text/markdown"} and folder in RESULTS_FIRST:
        return "The code for this table"
    if folder in ("experiments", "benchmarks"):
        return "Parameters" if "parameters" in cell.metadata.get("tags", ()) else "Code"
    return None


def _is_hidden(cell: NotebookNode) -> bool:
    directive = re.search(r"^#\| (hide|default_exp)\b", cell.source, flags=re.MULTILINE)
    return cell.cell_type == "code" and directive is not None


def _prepare_code(cell: NotebookNode, source: Path, frames: dict[str, Frames]) -> None:
    if label := fold_label(cell, source.relative_to(CLONE / "nbs").parts[0]):
        cell.metadata["tags"] = ["hide-input"]
        cell.metadata["mystnb"] = {"code_prompt_show": label, "code_prompt_hide": label}
    cell.source = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)

    if (name := panel_name(cell)) in frames:
        html = moving_figure(frames[str(name)], str(name), source)
        cell.outputs = [nbformat.v4.new_output("display_data", {"text/html": html})]
    for output in cell.outputs:
        data = output.get("data", {})
        if data.get("text/markdown") == HINT:
            data["text/markdown"] = "In JupyterLab this figure has controls: run `make lab`."
        elif "text/markdown" in data:
            data["text/markdown"] = with_site_links(data["text/markdown"], source, source)


def notebook_page(source: Path, frames: FramesOf) -> str:
    """Return a notebook as the site shows it."""
    notebook = nbformat.read(source, 4)
    notebook.metadata["language_info"] = {"name": "python"}
    notebook.cells = [cell for cell in notebook.cells if not _is_hidden(cell)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            _prepare_code(cell, source, frames.get(source, {}))
        else:
            cell.source = with_site_links(cell.source, source, source)
    return nbformat.writes(notebook)


def sources(frames: FramesOf) -> dict[Path, bytes]:
    """Return each file that Sphinx needs by its path. The site is laid out as the clone is."""
    files = [*CLONE.glob("*.md"), CLONE / "LICENSE", CLONE / "CITATION.cff", CLONE / "settings.ini"]
    for folder in "docs", "figures", "nbs", "scripts":
        files += (CLONE / folder).rglob("*.*")

    prepared = {}
    for file in files:
        path = file.relative_to(CLONE)
        is_scratch = {".ipynb_checkpoints", "__pycache__", "executed", "custom", "results"}
        if file.is_dir() or is_scratch & set(path.parts) or file.parent == SITE:
            continue
        if file.suffix == ".ipynb":
            prepared[path] = notebook_page(file, frames).encode()
        elif file.suffix == ".md":
            prepared[path] = markdown_page(file, file, frames).encode()
        else:
            prepared[path] = file.read_bytes()

    front_page = markdown_page(ARTICLE, CLONE / "index.md", frames)
    menu = (SITE / "menu.md").read_text("utf-8")
    prepared[Path("index.md")] = f"{front_page}\n{menu}".encode()
    return prepared
