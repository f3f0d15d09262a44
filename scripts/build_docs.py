"""Build the site in _docs/, from the notebooks' stored outputs, the manual and the docstrings.

Only the figures that have controls are drawn. Their frames stay in _docs/frames/ for the next build.
"""

import argparse
import hashlib
import json
import posixpath
import re
import shutil
import sys
import webbrowser
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import jinja2
import nbformat
import yaml
from api_reference import reference_pages
from frames import CLONE, Frames, control_cells, frames_of
from PIL import Image
from pygments.formatters import HtmlFormatter
from site_pages import MARKDOWN, laid_out, markdown_html, outputs_html, panel_name

from comes_nb.theory.controls import HINT

THEME = CLONE / "nbs/site"
ARTICLE = "nbs/site/article.md"
TITLES = {
    "README.md": "Install and run",
    "nbs/index.ipynb": "A five-minute tour",
}  # both "comes_nb"
TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(THEME), autoescape=True)
# On a line of its own, ![caption](notebook.ipynb#function) shows that function's figure, with its
# controls, and ![](table.md) shows that table.
EMBEDDED = re.compile(r"^!\[(.*)\]\((\S+\.(?:ipynb|md))#?(\w*)\)$", flags=re.MULTILINE)
LOCAL_LINK = re.compile(r'(?<= href=")(?!\w+:|//)[^"#]+|(?<= src=")(?!\w+:|//)[^"#]+')


@dataclass
class Section:
    """A heading and the prose under it: one result of a search."""

    level: int
    anchor: str
    title: str = ""
    text: str = ""


class Outline(HTMLParser):
    """The sections and anchors of some HTML, and the addresses that it links to and loads."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.sections: list[Section] = []
        self.anchors, self.links, self.loads = {""}, set[str](), set[str]()
        self._within: str | None = None  # a heading, or an element whose text is not prose
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = {name: value or "" for name, value in attrs}
        self.anchors.add(named.get("id", ""))
        addresses = self.links if tag == "a" else self.loads
        addresses.update(named[name] for name in ("href", "src") if name in named)
        if re.fullmatch(r"h[1-4]", tag) and "id" in named:
            self.sections.append(Section(int(tag[1]), named["id"]))
            self._within = tag
        elif tag in ("details", "style", "script", "form"):
            self._within = self._within or tag

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = None

    def handle_data(self, data: str) -> None:
        if self.sections and self._within is None:
            self.sections[-1].text += data
        elif self.sections and self._within == f"h{self.sections[-1].level}":
            self.sections[-1].title += data


@dataclass
class Entry:
    """A line of the menu: a page, by its source's path, or a titled list of entries."""

    name: str
    children: list["Entry"] = field(default_factory=list)

    @property
    def pages(self) -> list[str]:
        """The pages at or under this entry, in order."""
        return [page for child in self.children for page in child.pages] or [self.name]


def expand_menu(lines: list[str | dict], unplaced: list[str]) -> list[Entry]:
    """Expand the patterns of menu.yml, taking each page out of `unplaced` as it is placed."""
    entries = []
    for line in lines:
        if isinstance(line, dict):
            ((title, inner),) = line.items()
            if children := expand_menu(inner, unplaced):
                entries.append(Entry(title, children))
            continue
        pattern = re.escape(line).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")
        for name in [name for name in unplaced if re.fullmatch(pattern, name)]:
            entries.append(Entry(name))
            unplaced.remove(name)
    return entries


def address(name: str) -> str:
    """Return where the site has the page for a source. It is laid out as the clone is."""
    return "index.html" if name == ARTICLE else str(PurePosixPath(name).with_suffix(".html"))


def beside(page: str, link: str) -> str:
    """Return the path that a page's link leads to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def read_sources() -> dict[str, str]:
    """Return the text of each page's source, by its path."""
    patterns = (
        "*.md",
        "docs/*.md",
        "figures/*.md",
        "figures/[st]*/*.md",
        "nbs/**/*.ipynb",
        ARTICLE,
    )
    paths = sorted(path for pattern in patterns for path in CLONE.glob(pattern))
    sources = {
        path.relative_to(CLONE).as_posix(): path.read_text("utf-8")
        for path in paths
        if ".ipynb_checkpoints" not in path.parts
    }
    return sources | {f"reference/{name}": text for name, text in reference_pages(CLONE).items()}


class Site:
    """Writes the pages into a folder. Only the notebooks named in `moving` get their controls."""

    def __init__(self, out: Path, moving: Iterable[str]) -> None:
        self.out, self.sources = out, read_sources()
        self.menu = expand_menu(yaml.safe_load((THEME / "menu.yml").read_text()), [*self.sources])
        self.order = [page for entry in self.menu for page in entry.pages]
        self.frames: dict[str, dict[str, Frames]] = {}
        for name in moving:
            print("Drawing the frames of", name, flush=True)
            self.frames[name] = frames_of(CLONE / name, out / "frames")

    def keep(self, png: bytes) -> str:
        """Store a cell's picture, and return its address."""
        path = self.out / "pictures" / f"{hashlib.sha256(png).hexdigest()[:16]}.png"
        path.write_bytes(png)
        return f"/pictures/{path.name}"

    def figure(self, notebook: str, cell: nbformat.NotebookNode, caption: str = "") -> str:
        """Return a cell's figure with its controls or, if it has no frames, its stored picture."""
        template, name = TEMPLATES.get_template("figure.html"), panel_name(cell) or ""
        frames = self.frames.get(notebook, {}).get(name)
        if frames is None:
            shown = [
                each for each in cell.outputs if each.get("data", {}).get("text/markdown") != HINT
            ]
            still = outputs_html(shown, self.keep)
            return template.render(still=still, caption=caption)
        with Image.open(frames.first) as picture:
            size = picture.size
        return template.render(frames=frames, size=size, name=name, caption=caption)

    def embedded(self, page: str, found: re.Match[str]) -> str:
        """Return the figure or table that a line of Markdown names."""
        caption, source = found[1], beside(page, found[2])
        if source.endswith(".md"):
            return f'<div class="note">\n\n{self.sources[source]}\n\n</div>'
        cells = nbformat.reads(self.sources[source], 4).cells
        (cell,) = [cell for cell in cells if panel_name(cell) == found[3]]
        return " ".join(self.figure(source, cell, MARKDOWN.renderInline(caption)).split())

    def body(self, name: str) -> str:
        """Return a page's own HTML."""
        text = self.sources[name]
        if name.endswith(".md"):
            return markdown_html(EMBEDDED.sub(partial(self.embedded, name), text))
        parts = []
        for cell in nbformat.reads(text, 4).cells:
            if cell.cell_type == "markdown":
                parts.append(markdown_html(cell.source))
            elif cell.cell_type == "code":
                if panel_name(cell):
                    outputs = self.figure(name, cell)
                else:
                    outputs = outputs_html(cell.outputs, self.keep)
                outputs = f'<div class="output">{outputs}</div>' if outputs else ""
                parts += laid_out(cell, name.split("/")[1], outputs)
        return "\n".join(parts)

    def follow(self, page: str, link: re.Match[str]) -> str:
        """Turn a link in a source into one in the site, and bring in the file that it names.

        A link that starts with a slash is from the site's root. A folder stands for its first page.
        """
        name = beside(page, link[0]).lstrip("/")
        if (CLONE / name).is_dir():
            name = next((other for other in self.order if other.startswith(f"{name}/")), name)
        if name in self.sources:
            name = address(name)
        elif (CLONE / name).is_file() and not name.startswith(".."):
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CLONE / name, self.out / name)
        return posixpath.relpath(f"/{name}", f"/{posixpath.dirname(address(page))}")

    def clear(self) -> None:
        """Remove an earlier build, but not the frames that are still in use."""
        used = [frames.folder for own in self.frames.values() for frames in own.values()]
        stale = [path for path in self.out.glob("*") if path.name != "frames"]
        if self.frames:
            stale += [path for path in self.out.glob("frames/*") if path not in used]
        for path in stale:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def write(self) -> None:
        """Write the pages, the index for searching them, and the theme's files."""
        self.clear()
        (self.out / "pictures").mkdir(parents=True)
        bodies = {name: self.body(name) for name in self.sources}
        sections = {name: Outline(body).sections for name, body in bodies.items()}
        titles = {name: own[0].title if own else Path(name).stem for name, own in sections.items()}
        titles |= TITLES

        addresses = {name: address(name) for name in self.sources}
        roots = {name: "../" * own.count("/") for name, own in addresses.items()}
        shared = {"titles": titles, "addresses": addresses, "order": self.order}
        menus = {
            root: TEMPLATES.get_template("menu.html").render(shared, menu=self.menu, root=root)
            for root in set(roots.values())
        }
        for name, body in bodies.items():
            html = TEMPLATES.get_template("page.html").render(
                shared,
                name=name,
                root=roots[name],
                menu=menus[roots[name]],
                sections=sections[name],
                body=LOCAL_LINK.sub(partial(self.follow, name), body),
            )
            (self.out / addresses[name]).parent.mkdir(parents=True, exist_ok=True)
            (self.out / addresses[name]).write_text(html, "utf-8")

        index = [
            (
                part.title,
                titles[name],
                f"{address(name)}#{part.anchor}",
                " ".join(part.text.split()),
            )
            for name in self.order
            for part in sections[name]
        ]
        # A script, not JSON: a page opened from disk may load the one and not the other.
        (self.out / "search.js").write_text(f"window.sections = {json.dumps(index)};")
        colours = HtmlFormatter(style="friendly").get_token_style_defs("pre")
        (self.out / "code.css").write_text("\n".join(colours))
        for path in [*THEME.glob("site.*"), *THEME.glob("latinmodern*")]:
            shutil.copy(path, self.out)


def broken_links(root: Path) -> list[str]:
    """List the links that lead to no file or anchor, and whatever is loaded from another host."""
    files = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}
    names = sorted(name for name in files if name.endswith(".html"))
    pages = {}
    for name in names:
        html = (root / name).read_text("utf-8")  # all have the same menu, so one check of it serves
        pages[name] = Outline(
            html if name == "index.html" else re.sub(r"(?s)<nav .*</nav>", "", html)
        )
    broken = []
    for name, page in pages.items():
        for link in sorted(page.links | page.loads):
            parts = urlsplit(link)
            target = beside(name, unquote(parts.path)) if parts.path else name
            if parts.scheme or parts.netloc:
                is_sound = parts.scheme == "data" or link not in page.loads
            elif target in pages:
                is_sound = unquote(parts.fragment) in pages[target].anchors
            else:
                is_sound = target in files
            if not is_sound:
                broken.append(f"{name}: {link}")
    return broken


def notebooks_with_controls() -> list[str]:
    """List the notebooks that have a cell tagged "controls"."""
    paths = [
        path for path in CLONE.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts
    ]
    return sorted(path.relative_to(CLONE).as_posix() for path in paths if control_cells(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--still", action="store_true", help="draw no frames, which is quick")
    parser.add_argument("--open", action="store_true", help="open the site in a browser")
    options, out = parser.parse_args(), CLONE / "_docs"
    Site(out, [] if options.still else notebooks_with_controls()).write()
    if broken := broken_links(out):
        sys.exit("Broken links:\n" + "\n".join(broken))
    print("The site is at", front := (out / "index.html").as_uri())
    if options.open:
        webbrowser.open(front)
