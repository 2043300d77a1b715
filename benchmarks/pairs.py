"""Real images with their truth: folders of NAME.tif and NAME_truth.tif."""

from argparse import ArgumentTypeError
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from workloads import Scene

SIDE = 512


def folder(text: str) -> Path:
    """An argument's type: a folder that holds at least one pair."""
    if not truths(path := Path(text).resolve()):
        raise ArgumentTypeError(f"{text} holds no file named *_truth.tif")
    return path


def truths(folder: Path) -> list[Path]:
    return sorted(folder.glob("*_truth.tif"))


def read(truth_path: Path) -> Scene:
    """A pair as it is stored. A last axis that the truth lacks is taken as RGB."""
    truth = tifffile.imread(truth_path)
    image = tifffile.imread(truth_path.with_name(truth_path.name.replace("_truth.", ".")))
    return Scene(image, truth, "ZYX"[-truth.ndim :] + "S" * (image.ndim > truth.ndim))


def windows(folder: Path, most: int, side: int = SIDE, nuclei: bool = False) -> list[Scene]:
    """A window of each of `most` evenly spaced images. Its truth is the stored one plus 1.

    With `nuclei`, all the numbers above 0 are one class.
    """
    paths = truths(folder)
    found = []
    for index in np.linspace(0, len(paths) - 1, min(most, len(paths))).round():
        scene = read(paths[int(index)])
        truth = 1 + (scene.truth > 0 if nuclei else scene.truth).astype(int)
        box = _most_varied(truth, side)
        found.append(replace(scene, image=scene.image[box], truth=truth[box]))
    return found


def _most_varied(truth: np.ndarray, side: int) -> tuple[slice, ...]:
    """Of the windows at the middle and the ends of each axis, the first with the most classes."""
    spare = np.maximum(np.subtract(truth.shape, side), 0)
    corners = product(*(dict.fromkeys((n // 2, 0, n)) for n in spare))
    boxes = (tuple(slice(start, start + side) for start in corner) for corner in corners)
    return max(boxes, key=lambda box: np.count_nonzero(np.bincount(truth[box].ravel())))
