"""Keep a build quick, although it reads and writes every page."""

import gc

from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment


def disable_garbage_collection(app: Sphinx, config: Config) -> None:
    """A build is short, and most of what it makes lives to its end."""
    gc.disable()


def write_in_parallel(app: Sphinx, env: BuildEnvironment) -> None:
    """jupyter-book has no option for this. Reading, which is over by now, stays serial."""
    app.parallel = 5  # one resolves, and hands pages to four writers in batches of about seven
