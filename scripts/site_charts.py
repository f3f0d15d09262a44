"""A Sphinx extension that shows every chart at one scale, so that its labels can be read."""

from pathlib import Path

from docutils import nodes
from frames import size_on_page
from PIL import Image
from sphinx.application import Sphinx


def _is_chart(file: Path) -> bool:
    if file.suffix != ".png":
        return False
    with Image.open(file) as image:
        return image.info.get("Software", "").startswith("Matplotlib")


def _scale_charts(app: Sphinx, page: nodes.document, name: str) -> None:
    for image in page.findall(nodes.image):
        file = Path(app.srcdir, image["uri"])
        if _is_chart(file):
            width, _ = size_on_page(file)
            image["width"] = f"{width}px"
            image["classes"].append("chart")
            image.attributes.pop("height", None)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the step."""
    app.connect("doctree-resolved", _scale_charts)
    return {"parallel_read_safe": True}
