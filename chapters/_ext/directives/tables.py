"""Tables for the pages that the build writes."""

from collections.abc import Iterable, Sequence

from docutils import nodes

Row = Iterable[str | nodes.Node]


def table(head: Row, body: Iterable[Row], widths: Sequence[int], css_class: str) -> nodes.table:
    """Widths are percentages."""
    columns = [nodes.colspec(colwidth=width) for width in widths]
    rows = [nodes.thead("", _row(head)), nodes.tbody("", *map(_row, body))]
    group = nodes.tgroup("", *columns, *rows, cols=len(widths))
    return nodes.table("", group, classes=["colwidths-given", css_class])


def _row(cells: Row) -> nodes.row:
    contents = (cell if isinstance(cell, nodes.Node) else nodes.Text(cell) for cell in cells)
    return nodes.row("", *(nodes.entry("", nodes.paragraph("", "", cell)) for cell in contents))
