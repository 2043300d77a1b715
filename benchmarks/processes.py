"""The tables of features.py that need new processes: the shell, starting up, and peak memory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile
import workloads
from pages import figure

import napari_bayesseg as bs

HERE = Path(__file__).parent
COMMAND = (sys.executable, "-m", "napari_bayesseg")
SHELL_SCENES = (
    "Small, 0.07 MP",
    "Plain",
    "Volume",
    "RGB",
    "40 channels, 1 MP",
    "Textures",
    "Masked",
    "400 frames of 100 x 100",
)


def run(*command: object, **environment: str) -> tuple[float, str]:
    """The seconds from start to exit, and what was printed."""
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def probe(*arguments: object, **environment: str) -> tuple[float, dict]:
    """Run a function of probes.py in a new process."""
    seconds, printed = run(sys.executable, HERE / "probes.py", *arguments, **environment)
    return seconds, json.loads(printed)


def shell(wants: Callable, rng: Callable, folder: Path) -> Iterator[dict]:
    image, mask, model = folder / "image.tif", folder / "mask.tif", folder / "model.json"
    taught = folder / "taught.json"
    jobs = [(name, workloads.SCENES[name], ()) for name in SHELL_SCENES] + [
        ("Plain, saved model", workloads.flat, ("--model", model)),
        ("Plain, to OME-Zarr", workloads.flat, ("--format", "zarr")),
        ("Textures, taught model", workloads.textures, ("--model", taught)),
        ("25,600 objects in 5 MP", workloads.nuclei, ("--objects",)),
        ("400 cells with spots and kinds, 1 MP", workloads.cells, _cell_flags(*"0123")),
    ]
    for number, (name, make, flags) in enumerate(job for job in jobs if wants(job[0])):
        scene = make(rng())
        tifffile.imwrite(
            image, scene.image, photometric="rgb" if "S" in scene.axes else "minisblack"
        )
        flags = [*flags, "--axes", scene.axes, "--out", folder / f"out{number}"]
        for key, value in scene.settings.items():
            flags += [f"--{key.replace('_', '-')}", value]
        if scene.mask is not None:
            tifffile.imwrite(mask, scene.mask.astype(np.uint8))
            flags += ["--masks", mask]
        if model in flags:
            run(*COMMAND, "fit", image, "--model", model)
        if taught in flags:
            strokes = workloads.ruled(scene.truth, 200)
            bs.fit(scene.image, scribbles=strokes, n_classes=scene.n_classes).save(taught)
        ours, _ = run(*COMMAND, "segment", image, *flags)
        script = (sys.executable, HERE / "baseline.py", image, folder / "labels.tif")
        theirs, _ = run(*script, scene.axes, scene.n_classes)
        yield {"Image": name, "`bayesseg segment`, s": f"{ours:.2f}", "Script, s": f"{theirs:.2f}"}
    if wants(name := "Grouped batch of 12 wells, with cells, spots and kinds"):
        workloads.write_plate(rng(), plate := folder / "plate")
        flags = ("--pattern", "{well}_{channel}", *_cell_flags(*workloads.STAINS))
        ours, _ = run(*COMMAND, "segment", plate, "--out", folder / "wells", *flags)
        yield {"Image": name, "`bayesseg segment`, s": f"{ours:.2f}", "Script, s": ""}


def _cell_flags(nuclei: str, cells: str, spots: str, marker: str) -> tuple[str, ...]:
    flags = {"--channels": nuclei, "--cell-channel": cells, "--spot-channel": spots}
    return ("--objects", *chain(*flags.items()), "--kinds-by", marker)


def start(wants: Callable, folder: Path) -> Iterator[dict]:
    def row(name: str, seconds: float, compiled: object = "") -> dict:
        return {"Step": name, "Seconds": f"{seconds:.2f}", "Kernels compiled": compiled}

    for name, command in {
        "Python, `import napari_bayesseg`": (sys.executable, "-c", "import napari_bayesseg"),
        "`bayesseg --help`": (*COMMAND, "--help"),
    }.items():
        if wants(name):
            yield row(name, np.median([run(*command)[0] for _ in range(3)]))
    if wants("First result, later process, dtype, layout, compile"):
        cache, image = str(folder / "compiled"), folder / "first.npy"
        np.save(image, workloads.flat(np.random.default_rng(0), workloads.SMALL).image)
        for name in ("First result, with an empty cache", "First result of a later process"):
            seconds, found = probe("first_result", image, NUMBA_CACHE_DIR=cache)
            yield row(name, seconds, found["compiled"])
        for name, step in probe("variations", image, NUMBA_CACHE_DIR=cache)[1].items():
            yield row(name, *step)


def memory(wants: Callable, rng: Callable, folder: Path) -> Iterator[dict]:
    plane, path = (6400, 6400), folder / "large.npy"
    for name, shape in {
        "Plain": plane,
        "Volume": (160, 506, 506),
        "RGB": (*plane, 3),
        "Textures": plane,
    }.items():
        if wants(name):
            scene = workloads.SCENES[name](rng())
            np.save(path, workloads.mirrored(scene.image, shape))
            ours, theirs = (
                probe(job, path, scene.axes)[1] for job in ("memory", "baseline_memory")
            )
            yield {
                "Image, 41 MP": name,
                "Bytes a pixel": figure(ours["bytes"]),
                "Baseline's": figure(theirs["bytes"]),
            }
