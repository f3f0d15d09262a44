"""What the site's builder does before and after Quarto, which is too slow to run here."""

from importlib import import_module
from pathlib import Path

import pytest
import yaml
from nbformat import v4

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def builder():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts")
        return import_module("build_docs")


@pytest.fixture(scope="module")
def staged(builder, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    builder.stage(site, [])
    return site, yaml.safe_load((site / "_quarto.yml").read_text("utf-8"))["project"]["render"]


def test_every_notebook_and_page_is_on_the_site_once(staged):
    _, pages = staged
    found = [*ROOT.glob("nbs/**/*.ipynb"), *ROOT.glob("docs/*.md")]
    names = {p.relative_to(ROOT).as_posix() for p in found if ".ipynb_checkpoints" not in p.parts}
    assert names <= set(pages) and len(pages) == len(set(pages))
    order = ["nbs/index.ipynb", "nbs/theory/01_lemma1.ipynb", "docs/data.md", "docs/cli.md"]
    assert [page for page in pages if page in order] == order


def test_every_link_finds_its_file(builder, staged):
    site, pages = staged
    links = [
        (site / page, link)
        for page in pages
        for link in builder.LINK.findall((site / page).read_text("utf-8"))
    ]
    assert len(links) > len(pages)
    assert not [(page.name, link) for page, link in links if not (page.parent / link).is_file()]


def test_the_reference_has_signatures_and_examples(staged):
    text = (staged[0] / "reference/theory.md").read_text("utf-8")
    assert "hamming_bounds(\n    n: float," in text and "\n    *,\n" in text
    assert "`loss_bound`, `lipschitz` *(float)*" in text and ">>> bounds = " in text


def test_an_equation_keeps_its_number(builder):
    text = builder.prose("So\n\n$$a=b. \\tag{7}$$\n\nand $c$.")
    assert "$$a=b. $$" in text and "\\(7)" in text and "tag" not in text and "and $c$." in text


def test_results_come_before_their_folded_code(builder):
    table = v4.new_output("display_data", {"text/html": "<table></table>"})
    cell = v4.new_code_cell("frame.round(3)", outputs=[table])
    shown, code = builder.laid_out(cell, "theory")
    assert shown.outputs == [table] and "frame" not in shown.source
    assert not code.outputs and "code-fold: true" in code.source and "frame" in code.source

    assert [c.source for c in builder.laid_out(cell, "guides")] == ["frame.round(3)"]
    (imports,) = builder.laid_out(v4.new_code_cell("#| export\nimport os"), "api")
    assert "code-fold: true" in imports.source and "export" not in imports.source
    assert not list(builder.laid_out(v4.new_code_cell("#| hide\nassert True"), "api"))


def test_broken_links_are_found(builder, tmp_path):
    good = ["b.html", "b.html#here", "#top", "https://example.invalid/"]
    bad = ["#here", "../outside.html", "b.html#gone", "c.html"]
    site = tmp_path / "site"
    site.mkdir()
    (tmp_path / "outside.html").touch()
    (site / "a.html").write_text("".join(f'<a id="top" href="{link}">' for link in good + bad))
    (site / "b.html").write_text('<h2 id="here"><img src="lost.png">')
    assert builder.broken_links(site) == [*(f"a.html: {link}" for link in bad), "b.html: lost.png"]
