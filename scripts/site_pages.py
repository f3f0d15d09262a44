"""Markdown and notebooks as HTML. Maths becomes MathML, so a page needs no script to show it."""

import ast
import base64
import re
from collections.abc import Callable, Iterator
from html import escape, unescape
from itertools import groupby
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from math_core import LatexToMathML
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

RESULTS_FIRST = ("theory", "experiments", "benchmarks")  # elsewhere, the code is the lesson
BREAK_BEFORE = set("=≤≥<>≈→+−")
SHORT = 30  # characters of LaTeX: such a formula fits any line, and is kept whole
LAST_TERM = re.compile(r"(<math>(?:(?!<math>).)*?</math>)</span>([^\s<]+)")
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


def _maths(latex: str, options: dict) -> str:
    if not options["display_mode"]:
        return formula(latex, display=False)
    tag = re.search(r"\\tag\{(.*?)\}", latex)
    body = formula(latex.replace(tag[0], "") if tag else latex, display=True)
    number = f'<span class="number">({escape(tag[1])})</span>' if tag else ""
    return f'<span class="formula">{body}</span>{number}'


def _coloured(code: str, language: str, _: str = "") -> str:
    try:
        return highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return escape(code)


MARKDOWN = (
    MarkdownIt("commonmark", {"highlight": _coloured})
    .enable(["table", "strikethrough"])
    .use(anchors_plugin, max_level=4)
    .use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        renderer=_maths,
    )
)


def markdown_html(text: str) -> str:
    """Render Markdown as GitHub and Jupyter do. A formula keeps its punctuation on its own line."""
    return LAST_TERM.sub(r'<span class="whole">\1\2</span></span>', MARKDOWN.render(text))


def _output(output: NotebookNode, keep: Callable[[bytes], str]) -> str:
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "image/png" in data:
        facts = output.metadata.get("image/png", {})
        width = f' width="{facts["width"]}"' if "width" in facts else ""
        address, alt = keep(base64.b64decode(data["image/png"])), escape(facts.get("alt", "Figure"))
        return f'<a href="{address}"><img src="{address}" alt="{alt}"{width} loading="lazy"></a>'
    if "text/markdown" in data:
        return markdown_html(data["text/markdown"])
    if "text/html" in data:
        return data["text/html"]
    plain = re.sub(r"\x1b\[[\d;]*m", "", data.get("text/plain", ""))  # a terminal's colours
    return f"<pre>{escape(plain)}</pre>"


def outputs_html(outputs: list[NotebookNode], keep: Callable[[bytes], str]) -> str:
    """Return a cell's outputs, printed pieces joined. `keep` stores a PNG, and returns its address."""
    return "".join(_output(each, keep) for each in outputs).replace("</pre><pre>", "")


def panel_name(cell: NotebookNode) -> str | None:
    """Name the function to which a cell gives controls."""
    found = re.search(r"^@explore\(.*?^def (\w+)", cell.source, flags=re.MULTILINE | re.DOTALL)
    return found[1] if found and cell.cell_type == "code" else None


def laid_out(cell: NotebookNode, part: str, outputs: str) -> Iterator[str]:
    """Yield what the site shows of a code cell, in a notebook from the folder `part`."""
    if re.search(r"^#\| (hide|default_exp)\b", cell.source, flags=re.MULTILINE):
        return
    source = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)
    code = f"<pre><code>{_coloured(source, 'python')}</code></pre>"
    kinds = {kind for output in cell.outputs for kind in output.get("data", {})}

    def folded(summary: str) -> str:
        return f"<details><summary>{summary}</summary>{code}</details>"

    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.parse(source).body):
        yield folded("Imports")
    elif "image/png" in kinds and "#| export" not in cell.source:
        yield from (outputs, folded("The code for this picture"))
    elif kinds & {"text/html", "text/markdown"} and part in RESULTS_FIRST:
        yield from (outputs, folded("The code for this table"))
    elif part in ("experiments", "benchmarks"):
        is_parameters = "parameters" in cell.metadata.get("tags", ())
        yield from (folded("Parameters" if is_parameters else "Code"), outputs)
    else:
        yield from (code, outputs)
