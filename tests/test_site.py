"""The site: its pages and links, its frames, and what a reader sees in Chromium."""

import re
import sys
from html import escape
from pathlib import Path
from urllib.parse import urlsplit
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
import site_pages  # noqa: E402

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
WIDEST = [  # the pages with the longest equations, the widest tables and the longest names
    "index.html",
    "nbs/theory/04_theorem3.html",
    "nbs/theory/08_theorem6.html",
    "nbs/theory/16_smile.html",
    "nbs/experiments/table2.html",
    "reference/estimator.html",
]


def built(out):
    """The whole site, quickly: with plain code, and with frames only for the tour."""
    with pytest.MonkeyPatch.context() as patch, plt.rc_context():
        patch.setattr(site_pages, "_coloured", lambda code, _: escape(code))
        patch.setattr(frames, "MOST_FRAMES", 3)
        site = build_docs.Site(out, ["nbs/index.ipynb"])
        site.write()
    return site


def check_pages(site):
    found = [*ROOT.glob("nbs/**/*.ipynb"), *ROOT.glob("docs/*.md"), *ROOT.glob("*.md")]
    names = {p.relative_to(ROOT).as_posix() for p in found if ".ipynb_checkpoints" not in p.parts}
    assert names <= set(site.order) and len(site.order) == len(set(site.order))
    order = [
        "nbs/site/article.md",
        "nbs/theory/01_lemma1.ipynb",
        "nbs/guides/your_own_data.ipynb",
        "nbs/experiments/table2.ipynb",
        "nbs/api/losses.ipynb",
        "nbs/api/loading.ipynb",
    ]
    assert [page for page in site.order if page in order] == order
    assert not build_docs.broken_links(site.out)
    reference = site.sources["reference/theory.md"]
    assert "hamming_bounds(\n    n: float," in reference and ">>> bounds = " in reference
    assert "`loss_bound`, `lipschitz` *(float)*" in reference


def check_layout(page, site):
    for name in WIDEST:
        page.goto((site.out / name).as_uri())
        page.evaluate("document.fonts.ready.then(fitEquations)")
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        assert not page.eval_on_selector_all(".formula", cut_off), name
        if "theorem" in name:
            assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]


def check_controls(page, site, press):
    """Move each control of the front page by `press`, and back by the keyboard."""
    page.goto((site.out / "index.html").as_uri())
    figures = page.locator("figure:has(form)").all()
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

            press(page.get_by_role("button", name="Menu"))
            press(page.locator("nav summary", has_text="The papers").first)
            assert page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")
            page.keyboard.press("Escape")
            page.get_by_role("searchbox").fill("ComesClassifier")
            press(page.locator("[role=search] a").first)
            page.wait_for_url(re.compile(r"reference/.*#.*\.ComesClassifier$"))
            assert all(url.startswith(site.out.as_uri()) for url in requests)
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


def test_an_equation_keeps_its_number_and_can_wrap():
    html = site_pages.markdown_html("So\n\n$$a=-b+c. \\tag{7}$$\n\nand $c$, for $5 or $6.")
    block, prose = html.split("</div>")
    assert block.count("<math>") == 3 and ">(7)<" in block and "tag" not in block
    assert prose.count("<math>") == 1 and "</math>,</span>" in prose and "$5 or $6" in prose


def test_results_come_before_their_folded_code():
    table = v4.new_output("display_data", {"text/html": "<table></table>"})
    cell = v4.new_code_cell("frame", outputs=[table])
    shown, code = site_pages.laid_out(cell, "theory", "TABLE")
    assert shown == "TABLE" and code.startswith("<details>") and "frame" in code
    code, shown = site_pages.laid_out(cell, "guides", "TABLE")
    assert shown == "TABLE" and code.startswith("<pre>")

    (imports,) = site_pages.laid_out(v4.new_code_cell("#| export\nimport os"), "api", "")
    assert imports.startswith("<details>") and "export" not in imports
    assert not list(site_pages.laid_out(v4.new_code_cell("#| hide\nassert True"), "api", ""))


def test_broken_links_and_other_hosts_are_found(tmp_path):
    good = ["b.html", "b.html#here", "#top", "https://example.invalid/"]
    bad = ["#here", "../outside.html", "b.html#gone", "c.html"]
    site = tmp_path / "site"
    site.mkdir()
    (tmp_path / "outside.html").touch()
    (site / "a.html").write_text("".join(f'<a id="top" href="{link}">' for link in good + bad))
    (site / "b.html").write_text('<h2 id="here"><img src="lost.png"><script src="//a.invalid/b">')
    loaded = ["b.html: //a.invalid/b", "b.html: lost.png"]
    assert build_docs.broken_links(site) == [*(f"a.html: {link}" for link in bad), *loaded]
