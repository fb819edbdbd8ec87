"""Rearrange the site's pages into a book for LaTeX. translator.py then writes it out."""

from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.builders.latex.nodes import thebibliography
from sphinx.environment import BuildEnvironment
from sphinx.util.fileutil import copy_asset_file
from sphinx_exercise.nodes import (
    exercise_latex_number_reference,
    is_exercise_node,
    is_solution_node,
)

from _ext.numbering import node_number
from _ext.pdf.translator import Box

# The site has one colour of box for these, and another for what is derived or measured.
PREMISES = {"assumption", "definition"}


def restructure(app: Sphinx, book: nodes.document, docname: str) -> None:
    """For LaTeX, Sphinx resolves the whole book as one doctree."""
    if app.builder.format != "latex":
        return
    copy_asset_file(Path(__file__).with_name("printed.sty"), app.outdir)
    _flatten_chapters(app, book)
    _drop_folded_code(book)
    _restore_bibliography(book)
    for page in list(book.findall(addnodes.start_of_file)):
        for block in list(page.findall(nodes.Admonition)):
            _replace_by_box(block, app.env, page["docname"])
    for link in list(book.findall(exercise_latex_number_reference)):  # a box has ordinary labels
        link.parent.replace(
            link, addnodes.number_reference("", "", *link.children, **link.attributes)
        )


def _flatten_chapters(app: Sphinx, book: nodes.document) -> None:
    """Sphinx nests every page in the first. Make them its equals, and mark where parts begin."""
    root = app.config.root_doc
    pages = list(book.findall(addnodes.start_of_file))
    parts = {
        toctree["includefiles"][0]: toctree.get("caption")
        for toctree in app.env.get_doctree(root).findall(addnodes.toctree)
    }
    for page in pages:
        page.parent.remove(page)
        page["part"] = parts.get(page["docname"])
    title = next(book.findall(nodes.title))
    if title.astext() == app.config.latex_documents[0][2]:  # the title page has said that
        title[:] = [nodes.Text("Introduction")]
    book[:] = [addnodes.start_of_file("", *book.children, docname=root), *pages]


def _drop_folded_code(book: nodes.document) -> None:
    for node in list(book.findall(nodes.container)):
        if "cell_input" in node["classes"] and "tag_hide-input" in node.parent["classes"]:
            node.parent.remove(node)


def _restore_bibliography(book: nodes.document) -> None:
    """Sphinx moves the entries to the very end. Put them back under their own heading."""
    pages = {page["docname"]: page for page in book.findall(addnodes.start_of_file)}
    for entries in list(book.findall(thebibliography)):
        entries.parent.remove(entries)
        pages[entries[0]["docname"]].append(entries)


def _replace_by_box(block: nodes.Element, env: BuildEnvironment, docname: str) -> None:
    """sphinx-proof and sphinx-exercise print every block as a note, and mislabel some."""
    if not block.children or not isinstance(title := block[0], nodes.title):
        return
    number = node_number(env, docname, block.get("countertype", "exercise"), block)
    if kind := block.get("realtype"):
        name = f"{kind.title()} {number}." if number else kind.title()
        title.insert(0, nodes.Text(name))
        style = "premise" if kind in PREMISES else "result"
    elif is_exercise_node(block):
        style = "exercise"
    elif is_solution_node(block):
        title[:] = [nodes.Text("Solution")]
        style = "solution"
    else:
        style = "caution" if "warning" in block["classes"] else "premise"
    block.replace_self(Box("", *block.children, style=style, number=number))
