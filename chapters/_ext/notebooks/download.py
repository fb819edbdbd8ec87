"""Offer each chapter as a notebook that reads well in plain JupyterLab.

The code cells are the source's. The prose is the resolved page's, so its numbers are the site's.
"""

import base64
import mimetypes
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook
from sphinx.application import Sphinx

from _ext.notebooks.cache import executed_notebook
from _ext.notebooks.markdown import MarkdownWriter, escape

NOTE = (
    '*A chapter of “{title}”. To run it, first* `pip install ".[notebooks]"` *in a clone of the '
    "book. The numbers in the prose are those of the build that wrote this file, and do not change "
    "when you run the cells. A figure that has sliders on the site shows one setting here.*"
)
FOLDING_TAGS = {"hide-input", "hide-cell", "remove-input", "remove-cell"}


def write_notebook(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    """Write the page's download, and name it for the theme's button."""
    if doctree is None or not (source := executed_notebook(app, docname)):
        return
    writer = MarkdownWriter(app.env, docname, doctree, len(source.cells))
    unplaced = {index: cell for index, cell in enumerate(source.cells) if cell.cell_type == "code"}
    cells = [new_markdown_cell(NOTE.format(title=escape(app.config.html_title)))]
    for piece in [*writer.blocks(doctree), len(source.cells), *_works_cited(writer)]:
        if isinstance(piece, str):
            cells.append(_markdown_cell(piece, writer.images))
        else:
            due = [index for index in unplaced if index <= piece]
            cells += [_code_cell(unplaced.pop(index)) for index in due]
    # Without its jupytext settings, the download opens as a plain notebook.
    metadata = {key: source.metadata[key] for key in ("kernelspec", "language_info")}

    target = Path(app.outdir) / "_sources" / f"{docname}.ipynb"
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=cells, metadata=metadata), target)
    context["ipynb_source"] = f"{docname}.ipynb"


def _works_cited(writer: MarkdownWriter) -> list[str]:
    domain = writer.env.get_domain("cite")
    references = [found for found in domain.citation_refs if found.docname == writer.docname]
    keys = {target.key for reference in references for target in reference.targets}
    works = [
        f"- {writer.inline(domain.backend.paragraph(work.formatted_entry))}"
        for work in domain.citations
        if work.key in keys
    ]
    return ["\n".join(["## Works cited\n", *works])] if works else []


def _markdown_cell(text: str, images: dict[str, Path]) -> NotebookNode:
    """An image that stands in the prose, and not in an output, travels inside its cell."""
    attachments = {
        name: {mimetypes.types_map[path.suffix]: base64.b64encode(path.read_bytes()).decode()}
        for name, path in images.items()
        if f"(attachment:{name})" in text
    }
    cell: NotebookNode = new_markdown_cell(text)
    if attachments:
        cell.attachments = attachments
    return cell


def _code_cell(cell: NotebookNode) -> NotebookNode:
    """A copy without what is meant for the build, and folded if the site does not show it."""
    tags = cell.metadata.get("tags", [])
    metadata: dict[str, Any] = {"tags": tags} if tags else {}
    if FOLDING_TAGS.intersection(tags):
        metadata["jupyter"] = {"source_hidden": True}
    outputs = [
        _output(output)
        for output in cell.outputs
        if not output.get("metadata", {}).get("scrapbook", {}).get("mime_prefix")  # glued unseen
    ]
    plain: NotebookNode = nbformat.from_dict({**cell, "metadata": metadata, "outputs": outputs})
    return plain


def _output(output: NotebookNode) -> dict[str, Any]:
    if "metadata" not in output:
        return output
    kept = {key: value for key, value in output.metadata.items() if not key.startswith("sgdbayes.")}
    return {**output, "metadata": kept}
