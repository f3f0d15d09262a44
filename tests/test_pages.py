"""Every example in the README and the manual runs, and prints what its page shows."""

import re
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from comes_nb.methods.registry import METHODS

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "scripts"))

from run_examples import EXAMPLE, with_outputs  # noqa: E402

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


def wording(text):
    """A page's words without its numbers, which another CPU may round differently."""
    return re.sub(r"[-+]?\d[\d,]*(\.\d*)?(e[-+]?\d+)?", " 0 ", text).split()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path):
    with patch.dict(METHODS):  # an example may register a method
        current = with_outputs(page, tmp_path)
    remedy = f"run scripts/run_examples.py {page.relative_to(ROOT)}"
    assert wording(current) == wording(page.read_text("utf-8")), remedy


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_example_escapes_by_the_name_of_its_language(page):
    assert not re.findall(r"^\s*```(?:bash|shell|console|py|pycon)$", page.read_text("utf-8"), re.M)


@pytest.mark.parametrize("example", ["python\n1 / 0", "sh\ncomes-nb fit absent.csv", "sh\nexit 3"])
def test_a_failing_example_is_noticed(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{example}\n```\n")
    with pytest.raises(RuntimeError, match="this example failed"):
        with_outputs(page, tmp_path)


def test_an_outdated_output_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint('sum')\n1 + 1\n```\n\n```text\nproduct\n```\n")
    assert with_outputs(page, tmp_path).endswith("```text\nsum\n2\n```\n")
