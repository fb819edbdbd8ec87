"""Write a versioned ``.npz`` all at once or not at all, and say why one cannot be read."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sgdbayes.errors import UnstorableError
from sgdbayes.storage.trees import Arrays

MARKER = "sgdbayes_format"


def write(path: str | os.PathLike[str], version: int, members: Mapping[str, Any]) -> None:
    final = Path(os.path.realpath(path))  # a link stays a link
    if final.exists() and not final.is_file():
        error = IsADirectoryError if final.is_dir() else OSError
        raise error(f"{os.fspath(path)} is not a regular file. Name one, such as 'run.npz'.")
    # Not from tempfile, whose files only their owner can read.
    draft = final.with_name(f".sgdbayes-{secrets.token_hex(8)}.tmp")
    contents: dict[str, Any] = {MARKER: np.int64(version), **members}
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):  # there is no old file, or its file system has no modes
                shutil.copymode(final, draft)
            np.savez(file, **contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, final)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # not the draft
    finally:
        with suppress(OSError):
            draft.unlink()


def read(path: str | os.PathLike[str], newest: int) -> Arrays:
    name = os.fspath(path)
    foreign = f"{name} is not a run from sgdbayes's Run.save"
    with open(name, "rb") as file:
        if not b"PK".startswith(file.read(2)):
            raise ValueError(f"{foreign}: it is not an .npz archive. Check the path.")
        with reading(path):
            if not zipfile.is_zipfile(file):
                raise ValueError("the end of the archive is missing")
            archive = zipfile.ZipFile(file)
            if broken := archive.testzip():
                raise ValueError(f"the checksum of {broken} is wrong")
            entries = archive.namelist()
            version = int(_member(archive, f"{MARKER}.npy")) if f"{MARKER}.npy" in entries else 0
        if version < 1:
            raise ValueError(f"{foreign}: it has no {MARKER}. For plain arrays, use numpy.load.")
        if version > newest:
            raise ValueError(
                f"{name} has format version {version}, from a newer sgdbayes; this one reads up "
                f"to version {newest}. Upgrade sgdbayes."
            )
        with reading(path):
            return {entry.removesuffix(".npy"): _member(archive, entry) for entry in entries}


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Blame the file for a failure to make sense of it."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except UnstorableError as error:
        raise ValueError(
            f"{os.fspath(path)} is from a newer sgdbayes, or damaged: it names the class {error}, "
            "which this one lacks. Upgrade sgdbayes."
        ) from None
    except Exception as error:  # zipfile alone answers damage with many unrelated classes
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"{os.fspath(path)} is truncated or damaged: {cause.rstrip('.')}. "
            "Copy it again from its source, or save the run again."
        ) from error


def _member(archive: zipfile.ZipFile, entry: str) -> Any:
    with archive.open(entry) as file:
        return np.lib.format.read_array(file, allow_pickle=False)
