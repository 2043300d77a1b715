"""Measurements that need a process of their own. Each prints its findings as JSON.

python benchmarks/probes.py FUNCTION IMAGE.npy [AXES]
"""

import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np


def peak_above(job: Callable) -> tuple[int, object]:
    """How far resident memory rises during a job, in bytes, and its outcome. For Linux only.

    The kernel's high-water mark misses no short peak. An earlier, higher one would overstate it.
    """

    def status(field: str) -> int:
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    before = status("VmRSS")
    outcome = job()
    return status("VmHWM") - before, outcome


def kernels() -> dict:
    """The compiled functions of the engine's loaded modules, by name."""
    from numba.extending import is_jitted

    return {
        f"{name.rpartition('.')[2]}.{item.__name__}": item
        for name, module in list(sys.modules.items())
        if name.startswith("napari_bayesseg.engine.")
        for item in vars(module).values()
        if is_jitted(item) and item.__module__ == name
    }


def _compiled() -> int:
    return sum(sum(kernel.stats.cache_misses.values()) for kernel in kernels().values())


def first_result(path: str) -> dict:
    import napari_bayesseg as bs

    bs.segment(np.load(path))
    return {"compiled": _compiled()}


def variations(path: str) -> dict:
    """Seconds and compilations of each step that follows a first result."""
    import napari_bayesseg as bs

    image = np.load(path)
    result = bs.segment(image)
    frozen = image.copy()
    frozen.flags.writeable = False
    dtypes = ("u1", "i1", "i2", ">u2", "i4", "u8", "f2", "f4", "f8")
    layouts = (image.T, image[::-1, ::2], np.asfortranarray(image), frozen)
    stack = np.stack([np.roll(image, shift, 1) for shift in range(8)])
    steps = {
        f"Then {len(dtypes)} other dtypes, in all": lambda: [
            bs.segment((image // 16).astype(dtype)) for dtype in dtypes
        ],
        f"Then {len(layouts)} other layouts, in all": lambda: list(map(bs.segment, layouts)),
        "Then a volume, channels, a series and a mask": lambda: [
            *(bs.segment(stack, axes=axes) for axes in ("ZYX", "CYX", "TYX")),
            bs.segment(image, mask=np.tri(*image.shape, dtype=bool)),
        ],
        "Then the other three methods": lambda: [
            bs.segment(image, method=method) for method in ("descent", "mdl", "hmrf")
        ],
        "Then probabilities, scales and tables": lambda: result.compute(
            "probabilities", "scales", "classes", "notes", "scores"
        ),
        "Then objects": lambda: bs.measure_objects(bs.label_objects(result), result),
        "Then textures and teaching": lambda: [
            bs.segment(image, features="texture"),
            bs.Teacher(image).segment(result.labels * (np.arange(image.shape[1]) % 40 == 0)),
        ],
        "Then cells and spots": lambda: [
            bs.grow_objects(bs.label_objects(result), image),
            bs.find_spots(image),
        ],
    }
    found = {}
    for name, step in steps.items():
        before, start = _compiled(), time.perf_counter()
        step()
        found[name] = time.perf_counter() - start, _compiled() - before
    return found


def _bytes_per_pixel(label: Callable, path: str) -> dict:
    image = np.load(path)
    label(image[tuple(slice(100) for _ in image.shape)])
    peak, labels = peak_above(partial(label, image))
    return {"bytes": peak / labels.size}


def memory(path: str, axes: str) -> dict:
    import napari_bayesseg as bs

    return _bytes_per_pixel(lambda image: bs.segment(image, axes=axes).labels, path)


def baseline_memory(path: str, axes: str) -> dict:
    from baseline import blur_multiotsu

    return _bytes_per_pixel(partial(blur_multiotsu, axes=axes, n_classes=4), path)


if __name__ == "__main__":
    probes = {f.__name__: f for f in (first_result, variations, memory, baseline_memory)}
    print(json.dumps(probes[sys.argv[1]](*sys.argv[2:])))
