"""Write a resolved page as Markdown that JupyterLab shows without any extension."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from docutils import nodes

from _ext.notebooks.cells import is_code_cell
from _ext.numbering import node_number, section_number

# Markdown, or an index: there the prose breaks for the code cells up to that index.
Piece = str | int
NEW_CELL = -1  # a break with no code in it


class MarkdownWriter:
    """Writes the prose of one page, with the numbers that the site gives its parts.

    `blocks` turns block nodes into pieces, and `inline` turns any other node into one line.
    """

    def __init__(self, env: Any, docname: str, doctree: nodes.document, n_cells: int) -> None:
        self.env, self.docname = env, docname
        self.images: dict[str, Path] = {}  # by the name under which a cell must attach each
        shown = [node["cell_index"] for node in doctree.findall(is_code_cell)]
        self._next_shown = dict(pairwise([*shown, n_cells]))

    def blocks(self, children: Iterable[nodes.Node], depth: int = 0) -> list[Piece]:
        return _joined(piece for child in children for piece in self._block(child, depth))

    def _block(self, node: Any, depth: int) -> list[Piece]:
        match node:
            case nodes.Invisible() | nodes.raw():
                return []
            case nodes.container() if is_code_cell(node):
                captions = [self._caption(found) for found in node.findall(nodes.caption)]
                # The cells that the site omits follow the last one that it shows.
                return [node["cell_index"], *captions, self._next_shown[node["cell_index"]] - 1]
            case nodes.section(children=[nodes.title(), *body]):
                return [NEW_CELL, self._heading(node, depth), *self.blocks(body, depth + 1)]
            case nodes.Admonition() | nodes.block_quote():
                return [_quoted(piece) for piece in self._admonition(node, depth)]
            case nodes.math_block():
                number = node.get("number") and self._number(node, "displaymath")
                return [f"$${_display_tex(node)}" + (rf" \tag{{{number}}}$$" if number else "$$")]
            case nodes.literal_block():
                fence = _fence(node.astext(), 3)
                return [f"{fence}{node.get('language', '')}\n{node.astext().rstrip()}\n{fence}"]
            case nodes.bullet_list() | nodes.enumerated_list():
                return [self._list_item(node, index) for index in range(len(node))]
            case nodes.tgroup():
                return [self._table(node)]
            case nodes.caption() | nodes.title():
                return [self._caption(node)]
            case nodes.rubric() | nodes.term():
                return [f"**{self.inline(node)}**"]
            case nodes.TextElement() | nodes.Text() | nodes.image():
                # What begins a line must not be taken for a heading, a quotation or a list.
                return [re.sub(r"^(\d+(?=[.)] )|(?=[#>+-]))", r"\1\\", self.inline(node))]
        return self.blocks(node.children, depth)

    def inline(self, node: Any) -> str:
        match node:
            case nodes.Text():
                return escape(node.astext())
            case nodes.Invisible() | nodes.raw():
                return ""
            case nodes.math():
                return f"${_tex(node)}$"
            case nodes.literal():
                fence, pad = _fence(node.astext(), 1), " " * ("`" in node.astext())
                code = node.astext().replace("\n", " ")
                return f"{fence}{pad}{code}{pad}{fence}"
            case nodes.image():
                path = Path(self.env.srcdir, next(iter(node["candidates"].values())))
                self.images[path.name] = path
                return f"![{escape(node.get('alt', ''))}](attachment:{path.name})"
        text = "".join(map(self.inline, node.children))
        match node:
            case nodes.emphasis():
                return f"*{text}*"
            case nodes.strong():
                return f"**{text}**"
            # A notebook travels alone, so a link into the book keeps only its text.
            case nodes.reference() if re.match("https?:|mailto:", node.get("refuri", "")):
                return f"[{text}](<{node['refuri']}>)"
        return text

    def _admonition(self, node: Any, depth: int) -> list[Piece]:
        """A result, an exercise, a solution or a remark, under its name and title."""
        title, body = "", node.children
        if body and isinstance(body[0], nodes.title):
            title, body = self.inline(body[0]).strip(), body[1:]
        elif isinstance(node, nodes.Admonition):
            title = node.tagname.title()
        if kind := node.get("realtype"):  # a block of sphinx-proof
            number = self._number(node, node["countertype"])
            title = f"{kind.title()} {number}. {title}" if number else f"{kind.title()} {title}"
        elif name := self._numbered_name(node):
            title = f"{name} {title}".strip()
        return _joined([title and f"**{title}**", *self.blocks(body, depth)])

    def _list_item(self, items: Any, index: int) -> str:
        is_bullet = isinstance(items, nodes.bullet_list)
        marker = "- " if is_bullet else f"{items.get('start', 1) + index}. "
        text = "".join(map(str, self.blocks(items[index].children)))
        return marker + text.replace("\n", "\n" + " " * len(marker))

    def _table(self, group: nodes.tgroup) -> str:
        head, *body = ([self._entry(entry) for entry in row] for row in group.findall(nodes.row))
        rows = [head, ["---"] * len(head), *body]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _entry(self, entry: nodes.entry) -> str:
        """A bar would end the entry. JupyterLab lifts formulas out before it looks for one."""
        parts = re.split(r"(\$[^$]+\$)", self.inline(entry))
        parts[::2] = [text.replace("|", r"\|") for text in parts[::2]]
        return "".join(parts)

    def _caption(self, caption: nodes.Element) -> str:
        name = self._numbered_name(caption.parent)
        return f"**{name}** {self.inline(caption)}" if name else self.inline(caption)

    def _numbered_name(self, node: nodes.Element) -> str:
        """Such as "Fig. 3.1", if the node has a number."""
        figtype = self.env.get_domain("std").get_enumerable_node_type(node)
        number = self._number(node, figtype)
        return escape(self.env.config.numfig_format[figtype] % number) if number else ""

    def _number(self, node: nodes.Element, figtype: str) -> str:
        return node_number(self.env, self.docname, figtype, node)

    def _heading(self, section: nodes.section, depth: int) -> str:
        anchor = f"#{section['ids'][0]}" if depth else ""
        number = section_number(self.env, self.docname, anchor)
        title = self.inline(section[0])
        return "#" * (depth + 1) + (f" {number}. {title}" if number else f" {title}")


def escape(text: str) -> str:
    """On one line, since some viewers would show the breaks of the source."""
    # Before a bracket, a doubled backslash would open a formula.
    text = re.sub(r"[`*_\[\]<&~]", r"\\\g<0>", text.replace("\\", "\0")).replace("\0", "&#92;")
    return text.replace("$", r"\\$").replace("\n", " ")  # one for Markdown, and one for MathJax


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """With each run of paragraphs as one text."""
    joined: list[Piece] = []
    for piece in pieces:
        if piece and isinstance(piece, str) and joined and isinstance(joined[-1], str):
            joined[-1] += f"\n\n{piece}"
        elif piece != "":
            joined.append(piece)
    return joined


def _quoted(piece: Piece) -> Piece:
    if isinstance(piece, int):
        return piece
    return "\n".join(f"> {line}".rstrip() for line in piece.split("\n"))


def _fence(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


def _tex(node: nodes.Element) -> str:
    """On one line, because JupyterLab would take the > of a quotation for part of the formula."""
    return " ".join(re.sub(r"(?<!\\)%.*", "", node.astext()).split())


def _display_tex(node: nodes.math_block) -> str:
    """MathJax breaks lines only in an environment, which the site supplies if none is written."""
    tex = _tex(node)
    is_bare = r"\\" in re.sub(r"\\begin\{(\w+\*?)\}.*?\\end\{\1\}", "", tex)
    return rf"\begin{{split}}{tex}\end{{split}}" if is_bare else tex
