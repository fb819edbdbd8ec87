"""Name the system packages that `make pdf` lacks. Runs on a bare Python, before any install."""

import argparse
import shutil
import subprocess
import sys

# Debian's and Ubuntu's packages, each with a program or a file that shows it to be there.
PROGRAMS = {"texlive-xetex": "xelatex", "latexmk": "latexmk"}
FILES = {
    "texlive-latex-recommended": "unicode-math.sty",
    "texlive-latex-extra": "tcolorbox.sty",
    "texlive-fonts-recommended": "pzdr.tfm",
    "fonts-lmodern": "latinmodern-math.otf",
    "fonts-texgyre": "texgyrepagella-regular.otf",
    "fonts-texgyre-math": "texgyrepagella-math.otf",
    "fonts-dejavu-core": "DejaVuSansMono.ttf",
    "fonts-dejavu-extra": "DejaVuSerif-Italic.ttf",
}


def tex_finds(file: str) -> bool:
    finder = shutil.which("kpsewhich")
    return bool(finder and subprocess.run([finder, file], capture_output=True).stdout)


def missing() -> dict[str, str]:
    programs = {package: name for package, name in PROGRAMS.items() if not shutil.which(name)}
    return programs | {package: name for package, name in FILES.items() if not tex_finds(name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", action="store_true", help="print only their names, and succeed")
    absent = missing()
    if parser.parse_args().list:
        print(*absent)
    elif absent:
        sys.exit(
            f"The PDF needs {', '.join(absent.values())}. On Debian or Ubuntu:\n\n"
            f"    sudo apt-get install --no-install-recommends {' '.join(absent)}\n\n"
            "Elsewhere, install the whole of TeX Live or MacTeX."
        )


if __name__ == "__main__":
    main()
