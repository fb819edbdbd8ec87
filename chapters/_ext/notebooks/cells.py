"""Find a notebook's code cells in its doctree, and the records that their outputs carry."""

from typing import Any

from docutils import nodes
from nbformat import NotebookNode


def is_code_cell(node: nodes.Node) -> bool:
    """Such a node has the position of its cell in the notebook as ``cell_index``."""
    return isinstance(node, nodes.container) and node.get("nb_element") == "cell_code"


def output_metadata(cell: NotebookNode, key: str) -> list[Any]:
    """What the cell's outputs hold under that key of their metadata."""
    metadata = [output.get("metadata", {}) for output in cell.get("outputs", [])]
    return [entries[key] for entries in metadata if key in entries]
