"""Do for the PDF's tables what a browser does for the site's: read pandas' HTML, size columns."""

import re
from typing import Any

from bs4 import BeautifulSoup, Tag
from docutils import nodes
from sphinx.transforms.post_transforms import SphinxPostTransform

LINE_WIDTH = 84  # characters of 10-point type, as wide as those of code
GUTTER = 2
MAX_UNBROKEN_ROWS = 12  # a longer table may break across pages


class ConvertDataFrames(SphinxPostTransform):
    """As plain text a wide frame loses columns, and a styled one is only its address."""

    formats = ("latex",)
    default_priority = 3  # before MyST-NB keeps one MIME type of each output

    def run(self, **_: Any) -> None:
        for output in list(self.document.findall(nodes.container)):
            if output.get("mime_type") == "text/html":
                html = BeautifulSoup(output.astext(), "html.parser")
                frame = html.select_one("table.dataframe:not(:has([rowspan]))")
                if frame and frame.text.split() == html.text.split():  # nothing else would be lost
                    output.parent.replace_self(_from_html(frame))


def _from_html(frame: Tag) -> nodes.table:
    def entry(cell: Tag) -> nodes.entry:
        text = nodes.paragraph(text=cell.get_text().strip())
        return nodes.entry("", text, morecols=int(str(cell.get("colspan", "1"))) - 1)

    head, body = (
        [nodes.row("", *map(entry, row.select("th, td"))) for row in frame.select(f"{part} tr")]
        for part in ("thead", "tbody")
    )
    columns = [nodes.colspec() for _ in body[0]]
    parts = nodes.thead("", *head), nodes.tbody("", *body)
    return nodes.table("", nodes.tgroup("", *columns, *parts, cols=len(columns)))


def fit_to_page(table: nodes.table) -> float:
    """Size the columns, let a long table break, and return the font size at which it fits.

    Each column has room for its longest word, and a share of what is left of the line.
    """
    rows = list(table.findall(nodes.row))
    grid = [[text for entry in row for text in _column_texts(entry)] for row in rows]
    columns = list(zip(*grid, strict=True))
    min_widths = [GUTTER + max(map(len, " ".join(texts).split(" "))) for texts in columns]
    max_widths = [GUTTER + max(map(len, texts)) for texts in columns]
    spare = max(LINE_WIDTH - sum(min_widths), 0)
    wanted = max(sum(max_widths) - sum(min_widths), 1)
    share = min(spare / wanted, 1)
    for spec, low, high in zip(table.findall(nodes.colspec), min_widths, max_widths, strict=True):
        spec["colwidth"] = round(10 * (low + share * (high - low)))

    table["classes"].append("colwidths-given")
    if len(rows) > MAX_UNBROKEN_ROWS:
        table["classes"].append("longtable")
    for paragraph in list(table.findall(nodes.paragraph)):
        if not paragraph.children:  # though empty, it would add a line to its row
            paragraph.parent.remove(paragraph)
    return round(10 * min(LINE_WIDTH / sum(min_widths), 1), 1)


def _column_texts(entry: nodes.entry) -> list[str]:
    """A cell that spans columns makes no demand on any one of them."""
    span = entry.get("morecols", 0) + 1
    return [_as_printed(entry)] if span == 1 else [""] * span


def _as_printed(node: nodes.Node) -> str:
    """Text about as long as the node will be, with spaces where it can break."""
    if isinstance(node, nodes.math):
        symbols = re.sub(r"\\(?:math|text|operator)[a-z]*|[{}^_\s]", "", node.astext())
        return re.sub(r"\\[A-Za-z]+", "xx", symbols).replace("=", "x= ")
    if isinstance(node, nodes.Text):
        return str(node.astext())
    text = "".join(map(_as_printed, node.children))
    in_head = isinstance(node, nodes.entry) and isinstance(node.parent.parent, nodes.thead)
    return re.sub(r"\S{4,}", r"\g<0>x", text) if in_head else text  # bold type is wider
