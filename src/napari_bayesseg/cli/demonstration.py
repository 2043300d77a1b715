"""A first result on a sample image: in napari, or as files."""

import os
import sys
from pathlib import Path

from .. import samples
from ..files.atomic import absolute
from ..files.overlay import write_overlay
from ..files.writing import write_labels, write_table
from ..progress import Callback
from ..segmentation import segment
from .terminal import making_way, say

_PICTURE_SIDE = 512


def can_open_napari() -> bool:
    """Whether there is a display and a Qt binding. Says so if there is not."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        say("There is no display for napari, so the results go to files.")
        return False
    try:
        import napari.qt  # noqa: F401
    except ImportError:
        say("napari has no Qt to draw with, so the results go to files. Run `pip install PyQt6`.")
        return False
    return True


def show(name: str) -> None:
    """Open napari with the Segment widget, and return when it is closed."""
    import napari

    from ..widgets.console import open_demo

    open_demo(getattr(samples, name)())
    napari.run()


def write(name: str, out: Path, progress: Callback) -> list[Path]:
    """Write the labels, the tables of classes and scores, and an overlay."""
    image = getattr(samples, name)().image
    result = segment(image, progress=progress)
    labels, classes, scores, overlay = written = [
        making_way(absolute(out / f"{name}_{ending}"))
        for ending in ("labels.ome.tif", "classes.csv", "scores.csv", "overlay.png")
    ]
    write_labels(result, labels)
    write_table(result.classes, classes)
    write_table(result.scores, scores)
    write_overlay(overlay, image, result.labels, result.model.classes, None, _PICTURE_SIDE)
    return written
