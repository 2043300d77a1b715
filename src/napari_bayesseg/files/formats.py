"""Which reader a path needs, and one clear error for whatever goes wrong in it."""

import importlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..errors import InputError
from .container import Container, Damaged, Unreadable

# The suffix of the file that may hold the metadata of an OME-TIFF in several files.
COMPANION = ".ome"
# A new format is a `Container` and a line here. Each module is imported when first needed.
_READERS = {
    "tiff.Tiff": f".tif .tiff .btf .tf2 .tf8 .svs .ndpi .scn .qptiff .bif .lsm .stk {COMPANION}",
    "pictures.Picture": ".png .jpg .jpeg .bmp",
    "ome_zarr.Zarr": ".zarr",
    "nikon.Nd2": ".nd2",
    "leica.Lif": ".lif",
    "zeiss.Czi": ".czi",
}
SUFFIXES = {suffix: reader for reader, listed in _READERS.items() for suffix in listed.split()}
_OPTIONAL_LIBRARIES = ("nd2", "liffile", "pylibCZIrw")

# These libraries log a line for each odd tag or page. What matters of it becomes an error or a
# note, so the rest is dropped, but only while we are the ones who called.
_reading = ContextVar("reading", default=False)
for _library in ("tifffile", "liffile"):
    logging.getLogger(_library).addFilter(lambda record: not _reading.get())


def is_zarr(path: Path) -> bool:
    """Whether the path is a Zarr store or a part of one, whatever it is called."""
    return any(os.path.isfile(path / name) for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    """Whether the path looks like an image. Hidden files, such as macOS leaves, do not."""
    return not path.name.startswith(".") and (path.suffix.lower() in SUFFIXES or is_zarr(path))


def stem(path: Path) -> str:
    """The file's name without its suffix, which may be double as in ``.ome.tif``."""
    if path.suffix.lower() not in SUFFIXES:
        return path.name
    return re.sub(r"(?i)(?<=.)\.ome$", "", path.stem)


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sorts ``z2`` before ``z10``."""
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], str(path)


def open_container(path: Path) -> Container:
    """Open a file, a Zarr store or a folder of slices. Call it within `explained`."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    reader = SUFFIXES.get(".zarr" if is_zarr(path) else path.suffix.lower())
    if reader is None and not path.is_dir():
        raise InputError(
            f"{path.name} is not in a format that can be read. Convert it to OME-TIFF, or use "
            f"one of: {' '.join(SUFFIXES)}."
        )
    module, name = (reader or "slices.Slices").split(".")
    try:
        container = getattr(importlib.import_module(f".{module}", __package__), name)
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) not in _OPTIONAL_LIBRARIES:
            raise
        raise InputError(
            f"{path.name} needs a reader for {name.upper()} files, which is not installed. "
            f"Run `pip install {library}`, then try again."
        ) from error
    return container(path)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the many ways in which reading fails into an `InputError`, and keep libraries quiet."""
    token = _reading.set(True)
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} cannot be read: {_cause(error)}") from error
    finally:
        _reading.reset(token)


def _cause(error: Exception) -> str:
    """Why reading failed, and what to do. A library's error alone does not prove any damage."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, Damaged):
        return f"{error}. It is damaged or incomplete, so copy it again from its source."
    if isinstance(error, MemoryError):
        return "there is not enough memory. Close other programs, or read it with lazy=True."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that it is still there and that you may read it."
    text = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    text = f"it has no {text}" if isinstance(error, KeyError) else text
    return (
        f"{text}. If the program that wrote it can open it, export it from there as OME-TIFF. "
        "If not, copy it again from its source."
    )
