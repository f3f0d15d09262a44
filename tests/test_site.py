"""The site: its pages and links, its frames, and what a reader sees in Chromium."""

import os
import re
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import matplotlib.pyplot as plt
import pytest
from nbformat import v4
from PIL import Image
from test_lab import CHROMIUM, OFFLINE_CHROMIUM

from comes_nb.theory.controls import explore, menu, slider

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "scripts"))

import build_docs  # noqa: E402
import frames  # noqa: E402
import site_sources  # noqa: E402

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
WIDEST = [  # the pages with the longest equations, the widest tables and the longest names
    "index.html",
    "nbs/theory/04_theorem3.html",
    "nbs/theory/08_theorem6.html",
    "nbs/theory/16_smile.html",
    "nbs/experiments/table2.html",
    "reference/comes_nb.html",
    "README.html",
]


CHART_SCALES = """charts => charts.map(chart =>
    chart.getBoundingClientRect().width / parseFloat(chart.getAttribute("width") ?? chart.style.width))"""
SMALLEST_SCALE = 0.79  # of a chart's full size, at which its labels are ten pixels high


def built(out):
    """The folder of the whole site, with a few frames for the tour and none elsewhere."""
    with pytest.MonkeyPatch.context() as patch, plt.rc_context():
        patch.setattr(frames, "MOST_FRAMES", 3)
        return build_docs.build(out, [ROOT / "nbs/index.ipynb"]).parent


class Addresses(HTMLParser):
    """The anchors of some HTML, and the addresses that it links to and loads."""

    def __init__(self, html):
        super().__init__()
        self.anchors, self.links, self.loads = {""}, set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        named = dict(attrs)
        self.anchors.add(named.get("id", ""))
        addresses = self.links if tag == "a" else self.loads
        addresses.update(named[name] for name in ("href", "src") if named.get(name))


def broken_links(root):
    """The links that lead to no file or anchor, and whatever is loaded from another host.

    Sphinx checks the links in Markdown. This also sees those in HTML and in notebooks' outputs.
    """
    files = {path for path in root.rglob("*") if path.is_file()}
    pages = {}
    for path in sorted(path for path in files if path.suffix == ".html"):
        html = path.read_text("utf-8")
        if path.name != "index.html":  # all have the same menu, so one check of it serves
            html = re.sub(r'(?s)<aside class="sidebar-drawer">.*?</aside>', "", html)
        pages[path] = Addresses(html)
    broken = []
    for path, page in pages.items():
        for link in sorted(page.links | page.loads):
            parts = urlsplit(link)
            target = Path(os.path.normpath(path.parent / unquote(parts.path or path.name)))
            if parts.scheme or parts.netloc:
                is_sound = parts.scheme == "data" or link not in page.loads
            elif target in pages:
                is_sound = unquote(parts.fragment) in pages[target].anchors
            else:
                is_sound = target in files
            if not is_sound:
                broken.append(f"{path.relative_to(root).as_posix()}: {link}")
    return broken


def check_pages(site):
    found = [*ROOT.glob("nbs/**/*.ipynb"), *ROOT.glob("docs/*.md"), *ROOT.glob("*.md")]
    sources = [path for path in found if ".ipynb_checkpoints" not in path.parts]
    pages = {path.relative_to(ROOT).with_suffix(".html").as_posix() for path in sources}
    front = (site / "index.html").read_text("utf-8")
    sidebar = re.search(r'(?s)<div class="sidebar-tree">.*?</aside>', front)[0]
    menu_order = re.findall(r'href="([^"#]+)"', sidebar)
    assert pages <= set(menu_order) and len(menu_order) == len(set(menu_order))
    order = [
        "nbs/theory/01_lemma1.html",
        "nbs/experiments/table2.html",
        "nbs/guides/your_own_data.html",
        "nbs/api/losses.html",
    ]
    assert [page for page in menu_order if page in order] == order
    assert not broken_links(site)

    reference = (site / "reference/comes_nb.theory.html").read_text("utf-8")
    assert 'id="comes_nb.theory.bounds.hamming_bounds"' in reference
    assert "lipschitz" in reference and "&gt;&gt;&gt; " in reference


def check_layout(page, site):
    for name in WIDEST:
        page.goto((site / name).as_uri())
        page.evaluate("document.fonts.ready.then(fitEquations)")
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        assert not page.eval_on_selector_all(".formula", cut_off), name
        shown = page.eval_on_selector_all("img.chart", CHART_SCALES)
        assert all(scale > SMALLEST_SCALE for scale in shown), name
        assert shown or not ("theorem" in name or name == "index.html")
        if "theorem" in name:
            assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]


def check_controls(page, site, press):
    """Move each control of the front page by `press`, and back by the keyboard."""
    page.goto((site / "index.html").as_uri())
    figures = page.locator("figure:has(form.controls)").all()
    assert len(figures) == 3
    for figure in figures:
        picture, control = figure.locator("img"), figure.locator("input, select")
        first = picture.evaluate("picture => picture.src")
        if control.get_attribute("type") == "range":
            press(control, position={"x": control.bounding_box()["width"] - 4, "y": 20})
        else:
            control.select_option(index=1)
        moved = picture.evaluate("picture => picture.decode().then(() => picture.src)")
        assert len({Path(url2pathname(urlsplit(u).path)).read_bytes() for u in (first, moved)}) == 2
        control.press("ArrowLeft")
        assert picture.evaluate("picture => picture.src") == first


def test_the_site(tmp_path):
    """One test, so that the site is built once however the tests are shared out."""
    site = built(tmp_path)
    check_pages(site)
    if CHROMIUM is None:
        pytest.skip("the pages and links are sound; the rest needs Chromium on PATH")
    from playwright.sync_api import Locator, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_CHROMIUM)
        for device, press in [(DESKTOP, Locator.click), (PHONE, Locator.tap)]:
            page, requests = browser.new_page(offline=True, **device), []
            page.set_default_timeout(120_000)
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            check_layout(page, site)
            check_controls(page, site, press)

            if device is PHONE:
                press(page.locator("label.nav-overlay-icon"))
            press(page.locator(".sidebar-tree li.has-children > label").first)
            sidebar = page.locator(".sidebar-scroll")
            assert sidebar.get_by_role("link", name=re.compile("^Lemma 1")).is_visible()
            assert sidebar.evaluate("menu => menu.scrollWidth <= menu.clientWidth")
            page.get_by_placeholder("Search").fill("ComesClassifier")
            page.keyboard.press("Enter")
            press(page.locator("#search-results li a").first)
            page.wait_for_url(re.compile(r"reference/.*#.*\.ComesClassifier$"))
            assert all(url.startswith(site.as_uri()) for url in requests)
        browser.close()


def test_sliders_give_up_steps_but_not_their_ends_or_start():
    def panel(**controls):
        return explore(**controls)(lambda **_: plt.figure(figsize=(0.5, 0.5)))

    steps = frames.thinned(panel(a=slider(range(40), 1), b=menu("xyz"), c=slider(range(9), 8)))
    assert len(steps["a"]) * len(steps["c"]) * 3 <= frames.MOST_FRAMES and steps["b"] == [0, 1, 2]
    assert {0, 1, 39} < set(steps["a"]) and {0, 8} < set(steps["c"])
    assert all(own == sorted(set(own)) for own in steps.values())
    assert frames.thinned(panel(a=menu(map(str, range(200))))) is None


def test_frames_are_drawn_once_and_again_when_the_code_changes(tmp_path):
    def drawn(colour):
        imports = "import matplotlib.pyplot as plt\nfrom comes_nb.theory.controls import *"
        code = f"""
@explore(n=slider([1, 2], 1))
def square(n):
    plt.figure(figsize=(1, 1), facecolor="white" if n == 1 else "{colour}")"""
        cells = [v4.new_code_cell(imports), v4.new_code_cell(code, metadata={"tags": ["controls"]})]
        (tmp_path / "a.ipynb").write_text(v4.writes(v4.new_notebook(cells=cells)))
        last = frames.frames_of(tmp_path / "a.ipynb", tmp_path)["square"].folder / "1.webp"
        return last.stat().st_mtime_ns, Image.open(last).getpixel((0, 0))[:3]

    first = drawn("red")
    assert first[1] == (255, 0, 0) and drawn("red") == first and drawn("blue")[1] == (0, 0, 255)


def small_site(folder, text):
    """Build a site of one page with the project's settings, and return the page's text as HTML."""
    files = {Path("index.md"): f"# Title\n\n{text}".encode()}
    build_docs.write_sources(files, folder / "source")
    with pytest.MonkeyPatch.context() as patch:
        without_api = ["--define", "exclude_patterns=reference"]
        main = build_docs.build_main
        patch.setattr(build_docs, "build_main", lambda words: main([*words, *without_api]))
        build_docs.run_sphinx(folder)
    return re.search(r"(?s)<article.*</article>", (folder / "html/index.html").read_text("utf-8"))[
        0
    ]


def test_an_equation_keeps_its_number_and_can_wrap(tmp_path):
    html = small_site(tmp_path, "So\n\n$$a=-b+c. \\tag{7}$$\n\nand $c$, for $5 or $6.")
    block, _, prose = html.partition("</div>")
    assert block.count("<math>") == 3 and ">(7)<" in block and "tag" not in block
    assert prose.count("<math>") == 1 and "</math>,</span>" in prose and "$5 or $6" in prose


def test_a_broken_link_stops_the_build(tmp_path):
    with pytest.raises(SystemExit, match="faults"):
        small_site(tmp_path, "[A page](absent.md)")


def test_code_is_folded_where_the_result_matters_more():
    table = v4.new_output("display_data", {"text/html": "<table></table>"})
    cell = v4.new_code_cell("frame", outputs=[table])
    assert site_sources.fold_label(cell, "theory") == "The code for this table"
    assert site_sources.fold_label(cell, "guides") is None
    assert site_sources.fold_label(v4.new_code_cell("#| export\nimport os"), "api") == "Imports"


def test_a_notebook_is_shown_without_its_directives_and_hidden_cells():
    source = ROOT / "nbs/api/losses.ipynb"
    assert "#| export" in source.read_text("utf-8") and "#| default_exp" in source.read_text(
        "utf-8"
    )
    page = site_sources.notebook_page(source, {})
    assert "class ComesHL" in page and "#|" not in page


def test_broken_links_and_other_hosts_are_found(tmp_path):
    good = ["b.html", "b.html#here", "#top", "https://example.invalid/"]
    bad = ["#here", "../outside.html", "b.html#gone", "c.html"]
    site = tmp_path / "site"
    site.mkdir()
    (tmp_path / "outside.html").touch()
    (site / "a.html").write_text("".join(f'<a id="top" href="{link}">' for link in good + bad))
    (site / "b.html").write_text('<h2 id="here"><img src="lost.png"><script src="//a.invalid/b">')
    loaded = ["b.html: //a.invalid/b", "b.html: lost.png"]
    assert broken_links(site) == [*(f"a.html: {link}" for link in bad), *loaded]
