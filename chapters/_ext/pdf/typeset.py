"""Run XeLaTeX on the file that Sphinx wrote, and fail on whatever would spoil a page."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# In points. Less than this goes unnoticed in a margin of 75.
MAX_OVERFULL = 6

ERROR = re.compile(r"^(?:! |\S+\.(?:tex|sty|cls):\d+: ).*(?:\n.+){0,6}", re.MULTILINE)
WARNING = re.compile(
    r"^(?:Missing character|Package printed Warning"
    r"|LaTeX Warning: .*(?:undefined on|multiply defined|too large)).*",
    re.MULTILINE,
)
OVERFULL = re.compile(r"^Overfull \\[hv]box \(([\d.]+)pt too.*", re.MULTILINE)
LINE_NUMBER = re.compile(r"(?:\.tex:|lines? )(\d+)")
DOCNAME_COMMENT = "% page: "  # written by translator.py


def faults(log: str) -> Iterator[str]:
    if errors := ERROR.findall(log):
        yield from errors
        return  # the run was cut short, so its references are undefined
    yield from WARNING.findall(log)
    for found in OVERFULL.finditer(log):
        if float(found[1]) > MAX_OVERFULL:
            yield f"Something runs into the margin; shorten or split it. {found[0]}"


def locate(fault: str, source: list[str]) -> str:
    """Add the page of the book and the LaTeX near the line that the fault names."""
    if not (found := LINE_NUMBER.search(fault)):
        return fault
    before = source[: int(found[1])]
    comments = [line for line in before if line.startswith(DOCNAME_COMMENT)]
    if comments:
        fault = f"{comments[-1].removeprefix(DOCNAME_COMMENT)}: {fault}"
    excerpt = [f"    {line[:200]}" for line in before[-3:]]
    return "\n".join([fault, *excerpt])


def typeset(tex: Path) -> None:
    # -g: after a failure, latexmk would otherwise decline to try the same input again.
    options = ["-norc", "-g", "-xelatex", "-interaction=batchmode", "-halt-on-error"]
    done = subprocess.run(
        ["latexmk", *options, "-file-line-error", tex.name],
        cwd=tex.parent,
        env=os.environ | {"max_print_line": "10000"},  # one line of the log for each message
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    log = tex.with_suffix(".log")
    found = list(faults(log.read_text("utf-8", errors="replace"))) if log.exists() else []
    if done.returncode:
        tex.with_suffix(".aux").unlink(missing_ok=True)  # cut short, it could stop the next run
    if found or done.returncode:
        source = tex.read_text("utf-8").split("\n")
        report = "\n\n".join(locate(fault, source) for fault in dict.fromkeys(found))
        sys.exit(f"{report or done.stdout}\n\nThe PDF is faulty. The whole log is {log}.")


if __name__ == "__main__":
    typeset(Path(sys.argv[1]))
