"""Join the results that chapters state to the checks that ran: results.json and its index.

A result is a labelled ``prf:`` block. A check names that label, and leaves a record in the output
of its cell. Tracing tags stand in the chapter's front matter, under ``result_tags``.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

from _ext.directives.tables import table
from _ext.notebooks.cache import executed_notebook
from _ext.notebooks.cells import output_metadata
from _ext.numbering import numbered_title
from sgdbayes.evidence import METADATA_KEY

logger = logging.getLogger(__name__)

# The evidence that each kind of block has before any check.
STATED_EVIDENCE = {
    "definition": ["definition"],
    "assumption": ["definition"],
    "lemma": ["argument"],
    "proposition": ["argument"],
    "theorem": ["argument"],
    "corollary": ["argument"],
    "observation": [],
}


@dataclass
class Result:
    """An entry of results.json. `rejects` counts the wrong variants that its checks refuted."""

    label: str
    tags: list[str]
    title: str
    page: str
    evidence: list[str]
    rejects: int


class PendingIndex(nodes.General, nodes.Element):
    """Holds the index's place until every chapter has been read."""


class ResultsIndexDirective(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        return [PendingIndex()]


def collect(app: Sphinx, doctree: nodes.document) -> None:
    """Keep a page's results in its metadata, and warn of a label that has no result."""
    docname = app.env.docname
    notebook = executed_notebook(app, docname)
    cells = notebook.cells if notebook else []
    tags = notebook.metadata.get("result_tags", {}) if notebook else {}
    checks = [check for cell in cells for check in output_metadata(cell, METADATA_KEY)]
    results = [
        _result(block, docname, tags.get(block["label"], []), checks)
        for block in doctree.findall(nodes.Element)
        if block.get("realtype") in STATED_EVIDENCE
    ]
    named = {check["label"] for check in checks} | set(tags)
    for label in named - {result.label for result in results} - {None}:
        logger.warning(f"no result on this page has the label {label!r}", location=docname)
    app.env.metadata[docname]["results"] = [asdict(result) for result in results]


def _result(block: Any, docname: str, tags: list[str], checks: list[dict[str, Any]]) -> Result:
    label, title = block["label"], block["title"].strip()
    if not title:
        logger.warning(f"the result {label!r} needs a title", location=docname)
    if block["realtype"] == "assumption":  # its title opens with its tag
        title = f"Assumption {title}"

    stated = STATED_EVIDENCE[block["realtype"]]
    own = [check for check in checks if check["label"] == label]
    if not own and stated != ["definition"]:
        logger.warning(f"no displayed check supports the result {label!r}", location=docname)
    kinds = {check["kind"] for check in own}
    evidence = stated + [kind for kind in ("symbolic", "numerical") if kind in kinds]
    rejected = {name for check in own for name in check["rejected"]}
    return Result(label, tags, title, f"{docname}.html", evidence, len(rejected))


def _by_docname(env: BuildEnvironment) -> dict[str, list[dict[str, Any]]]:
    """In reading order."""
    found = {docname: env.metadata[docname].get("results") for docname in env.collect_relations()}
    return {docname: results for docname, results in found.items() if results}


def resolve_index(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    for pending in list(doctree.findall(PendingIndex)):
        content = []
        for chapter, results in _by_docname(app.env).items():
            uri = app.builder.get_relative_uri(docname, chapter)
            content += [nodes.rubric(text=numbered_title(app.env, chapter)), _table(results, uri)]
        pending.replace_self(content)


def _table(results: list[dict[str, Any]], uri: str) -> nodes.table:
    body = [
        (
            nodes.reference("", result["title"], refuri=f"{uri}#{result['label']}", internal=True),
            ", ".join(result["evidence"]),
            str(result["rejects"]),
        )
        for result in results
    ]
    return table(("Result", "Evidence", "Variants refuted"), body, (46, 34, 20), "results-index")


def write_json(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        results = [result for chapter in _by_docname(app.env).values() for result in chapter]
        text = json.dumps(results, indent=1, ensure_ascii=False)
        (Path(app.outdir) / "results.json").write_text(text + "\n", encoding="utf-8")
