"""The numbers that the site gives its parts, which the PDF and the downloads repeat."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment


def section_number(env: BuildEnvironment, docname: str, anchor: str = "") -> str:
    """Such as "3.1", or empty if there is none. With no anchor, the number of the chapter."""
    number = env.toc_secnumbers.get(docname, {}).get(anchor)
    return ".".join(map(str, number)) if number else ""


def node_number(env: BuildEnvironment, docname: str, figtype: str, node: nodes.Element) -> str:
    """The same for a figure, an equation or a block. `figtype` is Sphinx's name for its counter."""
    numbers = env.toc_fignumbers.get(docname, {}).get(figtype, {})
    return ".".join(map(str, numbers.get(node["ids"][0], ()))) if node["ids"] else ""


def numbered_title(env: BuildEnvironment, docname: str) -> str:
    return f"{section_number(env, docname)} {env.titles[docname].astext()}".strip()


def unnumber_tagged_equations(app: Sphinx, doctree: nodes.document) -> None:
    """Keep an equation with a fixed tag, such as (M13), from using up a number of its chapter.

    Sphinx counts every equation that has an anchor, so the anchor moves to just before it.
    """
    for block in list(doctree.findall(nodes.math_block)):
        if block["ids"] and not block.get("label"):
            block.parent.insert(block.parent.index(block), nodes.target(ids=block["ids"]))
            block["ids"] = []
