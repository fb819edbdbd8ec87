"""Link every page to the book's PDF, if `make pdf` has put one in the site."""

from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

PDF = "sgdbayes.pdf"


def add_links(app: Sphinx, docname: str, template: str, context: dict[str, Any], _: Any) -> None:
    if not (Path(app.outdir) / PDF).exists():
        return
    url = context["pathto"](PDF, True)
    footer = context.get("theme_extra_footer", "")
    context["theme_extra_footer"] = f'{footer} <a href="{url}">The whole book as a PDF</a>.'
    for menu in context.get("header_buttons", []):
        if menu.get("label") == "download-buttons":
            menu["buttons"].append(
                {
                    "type": "link",
                    "url": url,
                    "text": "Whole book",
                    "icon": "fas fa-book",
                    "tooltip": "Download the whole book as a PDF",
                    "label": "download-book-button",
                }
            )
