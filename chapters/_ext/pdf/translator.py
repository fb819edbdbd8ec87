"""Write LaTeX for printed.sty, with every number taken from the site so that the two agree."""

import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.writers.latex import LaTeXTranslator

from _ext.numbering import node_number
from _ext.pdf.tables import fit_to_page
from _ext.pdf.typeset import DOCNAME_COMMENT

MAX_UNWRAPPED_LINE = 110  # characters
TAG = re.compile(r"\\tag\{([^}]*)\}")
# A character beyond the Latin alphabets, with its accents.
SYMBOL = re.compile(r"([^\x00-\u024f\u0300-\u036f\u2010-\u2015\u2018-\u201f])([\u0300-\u036f]*)")


class Box(nodes.Admonition, nodes.Element):
    """A titled block. Its style names an environment of printed.sty."""


def is_output(node: nodes.Element) -> bool:
    return any("cell_output" in parent["classes"] for parent in (node.parent, node.parent.parent))


def is_verdict(paragraph: nodes.Element) -> bool:
    """Whether this is the line that a passing check displays."""
    return is_output(paragraph) and paragraph.astext().startswith("✓")


def mark_symbols(latex: str) -> str:
    latex = latex.replace("✅", "✔")  # MyST-NB's table of times has it, and the fonts have no emoji
    return SYMBOL.sub(r"\\booksymbol{\1}{\2}", latex)


class BookTranslator(LaTeXTranslator):
    """Sphinx's translator, with printed.sty's commands for boxes, formulas, tables and code.

    LaTeX numbers only the chapters and sections. Every other number is written out.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.this_is_the_title = 0  # the first page is a chapter like the others
        self.labels: set[str] = set()

    def number(self, figtype: str, node: nodes.Element) -> str:
        return node_number(self.builder.env, self.curfilestack[-1], figtype, node)

    def encode(self, text: str) -> str:
        return mark_symbols(super().encode(text))

    def hypertarget(self, id: str, withdoc: bool = True, anchor: bool = True) -> str:
        """Sphinx writes some labels twice, from a target and from the node after it."""
        label = super().hypertarget(id, withdoc, anchor=False)
        if label in self.labels:
            return ""
        self.labels.add(label)
        return super().hypertarget(id, withdoc, anchor)

    def visit_start_of_file(self, node: nodes.Element) -> None:
        super().visit_start_of_file(node)
        self.body.append(f"{DOCNAME_COMMENT}{node['docname']}\n")
        if part := node.get("part"):
            self.body.append(f"\\bookpart{{{self.encode(part)}}}\n")
        is_numbered = node["docname"] in self.builder.env.toc_secnumbers
        self.body.append(f"\\setcounter{{secnumdepth}}{{{1 if is_numbered else -1}}}\n")

    def visit_Box(self, node: Box) -> None:
        number, labels = node["number"], self.hypertarget_to(node)
        self.body.append(f"\n\n\\begin{{book{node['style']}}}{{{number}}}{{{labels}}}")
        self.no_latex_floats += 1

    def depart_Box(self, node: Box) -> None:
        self.body.append(f"\\end{{book{node['style']}}}\n")
        self.no_latex_floats -= 1

    def visit_section(self, node: nodes.Element) -> None:
        if not isinstance(node.parent, Box):  # there, it only wraps the content
            super().visit_section(node)

    def depart_section(self, node: nodes.Element) -> None:
        if not isinstance(node.parent, Box):
            super().depart_section(node)

    def visit_target(self, node: nodes.Element) -> None:
        after = node.next_node(lambda other: not isinstance(other, nodes.target), siblings=True)
        if not isinstance(after, nodes.math_block):
            return super().visit_target(node)
        # Sphinx would end the paragraph, which leaves an empty line above the formula.
        self.body += [self.hypertarget(name) for name in node["ids"]]
        return None

    def visit_math_block(self, node: nodes.Element) -> None:
        if node.get("nowrap"):
            super().visit_math_block(node)
        formula = re.sub(r"\n\s*\n", "\n", TAG.sub("", node.astext()).strip())
        if is_output(node):
            self.body.append(f"\n\\computedformula{{{formula}}}\n")
            raise nodes.SkipNode
        tag, label = "".join(TAG.findall(node.astext())), ""
        if node.get("label"):
            tag = tag or self.number("displaymath", node)
            label = f"\\label{{equation:{node['docname']}:{node['label']}}}"
        self.body.append(f"\\formula{{{tag}}}{{{label}}}{{{formula}}}")
        raise nodes.SkipNode

    def visit_figure(self, node: nodes.Element) -> None:
        self.body.append(f"\n\\renewcommand\\thefigure{{{self.number('figure', node)}}}")
        super().visit_figure(node)

    def visit_image(self, node: nodes.Element) -> None:
        node.attributes.pop("height", None)  # so that a wide figure shrinks in proportion
        super().visit_image(node)

    def visit_table(self, node: nodes.Element) -> None:
        self.body.append(f"\n\n\\begin{{booktable}}{{{fit_to_page(node)}}}")
        super().visit_table(node)

    def depart_table(self, node: nodes.Element) -> None:
        super().depart_table(node)
        self.body.append("\\end{booktable}\n")

    def visit_paragraph(self, node: nodes.Element) -> None:
        super().visit_paragraph(node)
        if is_verdict(node):
            self.body.append("\\begin{verdict}")

    def depart_paragraph(self, node: nodes.Element) -> None:
        if is_verdict(node):
            self.body.append("\\end{verdict}")
        super().depart_paragraph(node)

    def visit_literal_block(self, node: nodes.Element) -> None:
        # A printed table must not wrap, so the type shrinks to fit. A longer line is a sentence.
        widths = map(len, node.astext().split("\n"))
        columns = max((width for width in widths if width <= MAX_UNWRAPPED_LINE), default=0)
        self.body.append(f"\n\\next{'printout' if is_output(node) else 'listing'}{{{columns}}}")
        start = len(self.body)
        try:
            super().visit_literal_block(node)
        except nodes.SkipNode:  # it has written the whole block, without encode
            self.body[start:] = map(mark_symbols, self.body[start:])
            raise


def register(app: Sphinx) -> None:
    """Only for LaTeX: if any translator is registered, the site's theme leaves out its own."""
    if app.builder.name == "latex":
        app.set_translator("latex", BookTranslator)
