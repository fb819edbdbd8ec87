"""The checkout, its built site, and clean environments to try them in."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SITE = ROOT / "_build" / "html"
SOURCES = sorted(path for path in ROOT.glob("chapters/**/*.md") if path.parent.name[0] != ".")
PAGES = [source.relative_to(ROOT).with_suffix("").as_posix() for source in SOURCES]
NOTEBOOKS = [
    page
    for page, source in zip(PAGES, SOURCES, strict=True)
    if "\nkernelspec:" in source.read_text(encoding="utf-8")
]
CHAPTERS = [page for page in NOTEBOOKS if "/reference/" not in page]


class Environment:
    """A virtual environment whose commands run in `home` and cannot see the checkout."""

    def __init__(self, home):
        self.home = home
        subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)

    def python(self, *arguments):
        binaries = self.home / "venv" / "bin"
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables["PATH"] = f"{binaries}{os.pathsep}{variables['PATH']}"
        done = subprocess.run(
            [binaries / "python", *arguments],
            cwd=self.home,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def install(self, *requirements):
        lock = ROOT / "requirements.lock"
        self.python("-m", "pip", "install", "--no-compile", "-c", lock, *requirements)
