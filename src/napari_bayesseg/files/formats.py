"""Which reader a path needs, and one clear error for whatever goes wrong in it."""

import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .container import Container

# A new format is a `Container` and a line here. Each module is imported when first needed.
_READERS = {
    "tiff.Tiff": ".tif .tiff .btf .tf2 .tf8 .svs .ndpi .scn .qptiff .bif .lsm .stk",
    "pictures.Picture": ".png .jpg .jpeg .bmp",
    "ome_zarr.Zarr": ".zarr",
    "vendor.Vendor": ".nd2 .lif .czi",
}
SUFFIXES = {suffix: reader for reader, listed in _READERS.items() for suffix in listed.split()}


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
    return getattr(importlib.import_module(f".{module}", __package__), name)(path)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the many ways in which libraries fail on a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(
            f"{path.name} cannot be read: {cause.splitlines()[0].rstrip('.')}. Check that you "
            "may read it, and copy it again from its source if it is damaged or incomplete."
        ) from error
