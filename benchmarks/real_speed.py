"""Time real images, mirrored out to 4 megapixels, beside a blur and multi-Otsu.

    python benchmarks/real_speed.py FOLDER...
    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= python benchmarks/real_speed.py FOLDER...

The second form holds numba to AVX2, and has a table of its own. Each folder gives its first image.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pages
import pairs
from baseline import blur_multiotsu
from timing import labels, seconds

import napari_bayesseg as bs

SIDE, BASELINE_CLASSES = 2000, 4


def rows(folders: list[Path]) -> Iterator[dict]:
    for folder in folders:
        scene = pairs.windows(folder, 1)[0]
        lengths = zip(scene.axes, scene.image.shape, strict=True)
        more = [(0, (SIDE - n) * (axis in "YX")) for axis, n in lengths]
        scene = replace(scene, image=np.pad(scene.image, more, "reflect"))
        result = bs.segment(scene.image, axes=scene.axes)
        whole, saved, baseline = seconds(
            partial(labels, bs.segment, scene),
            partial(labels, result.model.segment, scene),
            partial(blur_multiotsu, scene.image, scene.axes, BASELINE_CLASSES),
            patience=3,
        )
        yield {
            "Image": folder.name,
            "Found": f"{result.n_classes}, by {result.features}",
            "Baseline, ms": pages.figure(1e3 * baseline),
            "Estimated, ms": pages.figure(1e3 * whole),
            "Ratio": f"{whole / baseline:.2f}",
            "Saved model, ms": pages.figure(1e3 * saved),
            "Its ratio": f"{saved / baseline:.2f}",
        }


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("folders", nargs="+", type=pairs.folder)
    arguments = parser.parse_args()
    text = pages.table(rows(arguments.folders))
    if arguments.write:
        held = "NUMBA_CPU_NAME" in os.environ
        pages.publish("performance.md", "real-avx2" if held else "real", text)


if __name__ == "__main__":
    main()
