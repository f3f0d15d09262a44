"""Build the nbdev site in _docs/: the notebooks, with the manual's pages and figures beside them."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]


def main() -> None:
    """Assemble the site's sources in a scratch folder, since nbdev renders only nbs/."""
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        for folder in ("nbs", "comes_nb"):
            shutil.copytree(CLONE / folder, site / folder)
        shutil.copy(CLONE / "pyproject.toml", site)
        unused = shutil.ignore_patterns("runs", "executed", "*.tex", "*.pdf", "*.csv")
        shutil.copytree(CLONE / "figures", site / "nbs/figures", ignore=unused)
        for table in (site / "nbs/figures").glob("*.md"):
            table.with_suffix(".qmd").write_text(
                f"# {table.stem}\n\n{table.read_text('utf-8')}", "utf-8"
            )
            table.unlink()
        (site / "nbs/manual").mkdir()
        for page in (CLONE / "docs").glob("*.md"):
            text = page.read_text("utf-8").replace("](../nbs/", "](../")
            text = re.sub(r"(\]\((?!http)[^)#]+)\.md\b", r"\1.qmd", text)
            (site / "nbs/manual" / f"{page.stem}.qmd").write_text(text, "utf-8")
        subprocess.run(["nbdev-docs", "--n-workers", "2"], cwd=site, check=True)
        shutil.rmtree(CLONE / "_docs", ignore_errors=True)
        shutil.copytree(site / "_docs", CLONE / "_docs")
    print("Open _docs/index.html")


if __name__ == "__main__":
    main()
