"""Keep Thebe, which would run cells on a remote server, out of the pages.

Jupyter Book always loads it, and its settings, declared twice, cause an error in the console.
"""

from sphinx.application import Sphinx
from sphinx_thebe import init_thebe_core, update_thebe_context


def disable(app: Sphinx) -> None:
    app.setup_extension("sphinx_thebe")
    for event in ("env-before-read-docs", "doctree-resolved"):
        for listener in list(app.events.listeners[event]):
            if listener.handler in (init_thebe_core, update_thebe_context):
                app.disconnect(listener.id)
