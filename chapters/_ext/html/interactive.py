"""Put the frames of an ``InteractiveFigure`` into its HTML figure, for viewer.js to draw.

The frames travel in the metadata of the cell's output. Other builders see only its picture.
"""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

from _ext.notebooks.cache import executed_notebook
from _ext.notebooks.cells import is_code_cell, output_metadata
from sgdbayes.book.interactive import METADATA_KEY

logger = logging.getLogger(__name__)


def attach_frames(app: Sphinx, doctree: nodes.document) -> None:
    notebook = executed_notebook(app, app.env.docname)
    if notebook is None:
        return
    for block in doctree.findall(is_code_cell):
        found = output_metadata(notebook.cells[block["cell_index"]], METADATA_KEY)
        figures = list(block.findall(nodes.figure))
        if len(found) == len(figures) == 1:
            figures[0]["frames"] = found[0]
        elif found:
            logger.warning(
                "give an interactive figure a cell of its own, with a caption under mystnb: figure",
                location=block,
            )


def _script_element(frames: str) -> str:
    """JSON has "<" only inside strings. With none left, nothing in it can end the element."""
    escaped = frames.replace("<", r"\u003c")
    return f'<script type="application/json" class="viewer-frames">{escaped}</script>'


def embed_frames(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    if app.builder.format == "html":
        for figure in doctree.findall(nodes.figure):
            if "frames" in figure:
                figure.insert(0, nodes.raw("", _script_element(figure["frames"]), format="html"))


def add_viewer(app: Sphinx, docname: str, template: str, context: Any, doctree: Any) -> None:
    if doctree and any("frames" in figure for figure in doctree.findall(nodes.figure)):
        app.add_js_file("viewer.js", loading_method="defer")
        app.add_css_file("viewer.css")
