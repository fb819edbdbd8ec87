"""The three data sets of Mandt, Hoffman and Blei, from the UCI Machine Learning Repository.

They are not shipped. ``python -m sgdbayes.book.uci FOLDER`` downloads them, and the environment
variable ``SGDBAYES_DATA`` names the folder that holds them, plain or gzipped.
"""

import argparse
import gzip
import hashlib
import io
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sgdbayes.core.namespace import Floats

VARIABLE = "SGDBAYES_DATA"
REPOSITORY = "https://archive.ics.uci.edu/ml/machine-learning-databases/"


class File(NamedTuple):
    """Where a file lives in the repository, how to know it, and how to read it."""

    path: str
    size: int
    sha256: str
    layout: dict[str, Any]
    features: slice
    response: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


FILES = {
    "wine": File(
        "wine-quality/winequality-white.csv",
        264_426,
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
        {"sep": ";"},
        features=slice(0, 11),
        response=11,
    ),
    "skin": File(
        "00229/Skin_NonSkin.txt",
        3_400_818,
        "e30c0a845385dcc95a45c45ed263465674a49638e98ef740afd520769c7714a4",
        {"sep": "\t", "header": None},
        features=slice(0, 3),
        response=3,
    ),
    "protein": File(
        "00265/CASP.csv",
        3_528_710,
        "4277cfcb4e91a181746cbc654f001b57951c9e6a80f4f795fdb5c807e0848f40",
        {},
        features=slice(1, 9),  # the paper has eight of the nine, and does not say which
        response=0,
    ),
}


class DataError(ValueError):
    """A file is missing or damaged, or could not be downloaded."""


def folder() -> Path | None:
    """The folder that ``SGDBAYES_DATA`` names, with all its files verified; None if it is unset."""
    if not (named := os.environ.get(VARIABLE)):
        return None
    path = Path(named).expanduser().resolve()
    if not path.is_dir():
        raise DataError(f"{VARIABLE} names {path}, which is not a folder.")
    for file in FILES.values():
        _contents(path, file)
    return path


def load(name: str, folder: Path) -> tuple[Floats, Floats]:
    """The features and the response of "wine", "skin" or "protein", as the file has them."""
    import pandas as pd

    file = FILES[name]
    table = pd.read_csv(io.BytesIO(_contents(folder, file)), **file.layout)
    values = np.asarray(table, dtype=float)
    return values[:, file.features], values[:, file.response]


def download(folder: Path, repository: str = REPOSITORY) -> None:
    """Fetch each file that is absent or damaged. One that fails its checksum is not kept."""
    import pooch

    for file in FILES.values():
        url = repository + file.path
        try:
            pooch.retrieve(url, f"sha256:{file.sha256}", file.name, folder)
        except (OSError, ValueError) as error:
            raise DataError(f"Could not download {url}: {error}") from error


def _contents(folder: Path, file: File) -> bytes:
    remedy = f"Fetch it with: python -m sgdbayes.book.uci {folder}"
    plain, packed = folder / file.name, folder / f"{file.name}.gz"
    path = plain if plain.is_file() else packed
    if not path.is_file():
        raise DataError(f"{file.name} is missing from {folder}, plain or gzipped. {remedy}")
    try:
        contents = gzip.decompress(path.read_bytes()) if path == packed else path.read_bytes()
    except EOFError:
        raise DataError(f"{path} is truncated: the archive ends early. {remedy}") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is not a sound gzip file ({error}). {remedy}") from None
    if len(contents) < file.size:
        raise DataError(
            f"{path} is truncated or is another file: it holds {len(contents):,} bytes, "
            f"not {file.size:,}. {remedy}"
        )
    if (found := hashlib.sha256(contents).hexdigest()) != file.sha256:
        raise DataError(
            f"{path} is the wrong file: its SHA-256 is {found}, not {file.sha256}. {remedy}"
        )
    return contents


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Download the paper's three data sets.")
    parser.add_argument("folder", type=Path)
    try:
        download(parser.parse_args().folder)
    except DataError as error:
        raise SystemExit(error) from None
