"""A Sphinx extension that writes maths as MathML, which needs no script and can wrap on a phone."""

import re
from html import escape, unescape
from itertools import groupby
from xml.etree import ElementTree

from docutils import nodes as doctree
from math_core import LatexToMathML
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

BREAK_BEFORE = set("=≤≥<>≈→+−")
SHORT = 30  # characters of LaTeX: such a formula fits any line, and is kept whole
LATEX = LatexToMathML()
HTML_ENTITY = re.compile(r"&(?!lt;|gt;|amp;|quot;)\w+;")  # which an XML parser does not know
Nodes = list[ElementTree.Element]


def _mend(root: ElementTree.Element) -> None:
    """Hand to site.css what Chromium draws wrongly: it tears long braces, and lifts primes too high."""
    for node in root.iter():
        if node.tag == "munder" and node[1].text == "\N{BOTTOM CURLY BRACKET}":
            node.remove(node[1])
            node.tag, node.attrib = "mrow", {"class": "underbrace"}
        elif node.text == "\N{PRIME}":
            node.set("class", "prime")


def _terms(nodes: Nodes) -> str:
    """Return a <math> for each term, since browsers never break a line within one."""
    terms = [ElementTree.Element("math")]
    for node in nodes:
        is_binary = node.get("lspace") != "0" and node.get("form") != "prefix"
        if node.tag == "mo" and node.text in BREAK_BEFORE and is_binary:
            node.set("form", "infix")  # it will come first, and must keep its spacing
            terms.append(ElementTree.Element("math"))
        terms[-1].append(node)
    return "".join(map(_written, terms))


def _written(node: ElementTree.Element) -> str:
    return ElementTree.tostring(node, "unicode", short_empty_elements=False)


def formula(latex: str, *, display: bool) -> str:
    """Return MathML that can wrap: at a wide space if that is enough, or else before an operator."""
    mathml = LATEX.convert_with_local_state(latex, displaystyle=display)
    root = ElementTree.fromstring(HTML_ENTITY.sub(lambda entity: unescape(entity[0]), mathml))
    _mend(root)
    if not display:
        return _terms(list(root)) if len(latex) > SHORT else _written(root)
    statements = groupby(root, lambda node: node.tag == "mspace" and node.get("width") == "2em")
    return "".join(
        f'<span class="statement">{_terms(list(nodes))}</span>'
        for is_space, nodes in statements
        if not is_space
    )


def equation(latex: str) -> str:
    """Return a displayed equation, with the number that its \\tag gives it."""
    number = ""
    if tag := re.search(r"\\tag\{(.*?)\}", latex):
        latex = latex.replace(tag[0], "")
        number = f'<span class="number">({escape(tag[1])})</span>'
    body = formula(latex, display=True)
    return f'<div class="equation"><span class="formula">{body}</span>{number}</div>'


def inline(latex: str, punctuation: str) -> str:
    """Return a formula within a sentence. The punctuation after it stays on its last line."""
    terms = formula(latex, display=False)
    last = terms.rindex("<math>")
    return f'{terms[:last]}<span class="whole">{terms[last:]}{escape(punctuation)}</span>'


def _write_inline(writer: HTML5Translator, node: doctree.math) -> None:
    writer.body.append(inline(node.astext(), node.get("punctuation", "")))
    raise doctree.SkipNode


def _write_equation(writer: HTML5Translator, node: doctree.math_block) -> None:
    writer.body.append(equation(node.astext()))
    raise doctree.SkipNode


def _attach_punctuation(app: Sphinx, page: doctree.document, name: str) -> None:
    """Move the punctuation that follows a formula from the sentence to the formula."""
    for node in list(page.findall(doctree.math)):
        after = node.next_node(descend=False, siblings=True)
        if isinstance(after, doctree.Text) and (marks := re.match(r"[.,;:?)]+", after)):
            node["punctuation"] = marks[0]
            node.parent.replace(after, doctree.Text(after[marks.end() :]))


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the renderer, which conf.py chooses by the name "mathml"."""
    app.add_html_math_renderer("mathml", (_write_inline, None), (_write_equation, None))
    app.connect("doctree-resolved", _attach_punctuation)
    return {"parallel_read_safe": True}
