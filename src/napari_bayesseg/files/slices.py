"""A folder of numbered slices as one stack."""

import re
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..engine.grid import extent
from ..errors import InputError
from .container import Container, Scene, StoredImage, Window
from .formats import COMPANION, explained, is_image, natural_key, open_container

# Scanners leave a preview or two beside the slices. More than this share is a second series.
_MOST_STRAYS = 0.25


class Slices(Container):
    """The files' numbers make the first axis, which the folder cannot name."""

    def __init__(self, path: Path) -> None:
        self._files, self._notes = _series(path)
        self.scenes = [Scene("", path)]

    def open(self, scene: int, level: int) -> StoredImage:
        with explained(self._files[0]), closing(open_container(self._files[0])) as container:
            own = _own_scene(container, self._files[0])
            first = container.open(own, level)
            if set(self._files) <= set(container.scenes[own].parts):
                return first  # The files know that they are one image, and how they fit together.

        def read(window: Window) -> np.ndarray:
            pixels = np.empty(extent(window), first.dtype)
            for plane, path in zip(pixels, self._files[window[0]], strict=True):
                plane[...] = _read_slice(path, level, window[1:], first)
            return pixels

        return replace(
            first,
            read=read,
            shape=(len(self._files), *first.shape),
            axes="Q" + first.axes,
            chunks=(1, *first.chunks),
            # ImageJ implies a depth of 1 for any calibrated plane, which says nothing of a stack.
            sizes={a: size for a, size in first.sizes.items() if a in first.axes or size != 1},
            notes=self._notes,
        )


def _own_scene(container: Container, path: Path) -> int:
    """The first scene that lies in this file, which may also list those of its neighbours."""
    scenes = enumerate(container.scenes)
    return next((number for number, s in scenes if path in (s.home, *s.parts)), 0)


def _read_slice(path: Path, level: int, window: Window, first: StoredImage) -> np.ndarray:
    with explained(path), closing(open_container(path)) as container:
        stored = container.open(_own_scene(container, path), level)
        if (stored.shape, stored.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"The slice {path.name} is {stored.shape} {stored.dtype}, but the first is "
                f"{first.shape} {first.dtype}. Move out of the folder what is not of the stack."
            )
        return stored.read(window)


def _series(folder: Path) -> tuple[list[Path], tuple[str, ...]]:
    """The files whose names differ in one number only, in order, and what to say of the rest."""
    images = sorted(filter(is_image, folder.iterdir()), key=natural_key)
    images = [path for path in images if path.suffix.lower() != COMPANION]
    forms = [re.sub(r"\d+", "#", path.name) for path in images]
    commonest = max(forms, key=Counter(forms).__getitem__, default=None)
    files = [path for path, form in zip(images, forms, strict=True) if form == commonest]
    columns = zip(*(map(int, re.findall(r"\d+", path.name)) for path in files), strict=True)
    counters = [column for column in columns if len(set(column)) > 1]
    strays = len(images) - len(files)
    if len(counters) != 1 or strays > _MOST_STRAYS * len(images):
        raise InputError(
            f"The folder {folder.name} holds {len(images)} images, but not one series of slices "
            "whose names differ in a single number. Give each series its own folder."
        )
    steps = np.diff(counters[0])
    if steps.min() != steps.max():
        raise InputError(
            f"The slices in {folder.name} are not evenly numbered: there is a gap after "
            f"{files[steps.argmax()].name}. Restore the missing slices, or renumber the rest."
        )
    note = f"{strays} of the folder's images are named unlike the slices, and were left out."
    return files, (note,) * bool(strays)
