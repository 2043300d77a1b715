"""Writing so that a reader finds the old file or the new one, and never half of either."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError

PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"


class WriteError(InputError):
    """A file could not be written: the disk is full, or the folder is closed to us."""


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, whose file or folder takes the place of `path` if all goes well.

    The temporary path has the same suffix and lies in the same folder, which is made if need be.
    """
    path = absolute(path)
    partial = _partial_name(path)
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            _replace(partial, path)
    finally:
        remove(partial)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn the system's refusals into a `WriteError`."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"Could not write {path}: {error.strerror or error}. It needs a folder that you may "
            "write to, on a disk with free space. Free some space or choose another folder."
        ) from error


def absolute(path: PathLike) -> Path:
    """A path that means the same in any process. Links keep their own names."""
    return Path(os.path.abspath(Path(path).expanduser()))


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there and can be deleted."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _partial_name(path: Path) -> Path:
    return path.parent / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{path.suffix}"


def _replace(new: Path, path: Path) -> None:
    if not (new.is_dir() and path.is_dir()):
        new.replace(path)
        return
    # No system call swaps two folders everywhere, so the old one steps aside first.
    old = path.rename(_partial_name(path))
    new.rename(path)
    remove(old)
