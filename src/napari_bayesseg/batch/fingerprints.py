"""Telling whether a file or a store is still what it was."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..files.formats import is_image, is_zarr

_EXCERPT_BYTES = 2**16


def content_digest(path: Path) -> str:
    """A checksum of every byte of a file or a folder. A copy has the same one."""
    total = hashlib.sha256()
    for part in _files(path) if path.is_dir() else [path]:
        with part.open("rb") as file:
            total.update(os.fsencode(part.relative_to(path).as_posix()))
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def fingerprint(path: Path) -> str:
    """What an image's `stamp` misses, without reading it all. Empty if it cannot be read.

    For a store or a folder of slices, that is the name, size and time of each file in it. For a
    file it is an excerpt, since the wells of a plate often agree in both size and time.
    """
    total = hashlib.sha256()
    try:
        if path.is_dir():
            for part in _files(path) if is_zarr(path) else sorted(filter(is_image, path.iterdir())):
                status, name = part.stat(), part.relative_to(path).as_posix()
                total.update(os.fsencode(f"{name} {status.st_size} {status.st_mtime_ns}\n"))
        else:
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _EXCERPT_BYTES) // 2)
                total.update(file.read(_EXCERPT_BYTES))
    except OSError:
        return ""
    return total.hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))
