"""Time and peak memory of `bayesseg segment` on an OME-Zarr volume that is generated first.

    python benchmarks/large_volume.py --gigabytes 8
    python benchmarks/large_volume.py --gigabytes 8 --filled 0.05 --objects

The volume has three classes in noise, and takes about 0.8 of its size on disk. Other options
go to the command.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import psutil
from scipy import ndimage

import napari_bayesseg as bs

# The pattern repeats at a length that no chunk shares, so that chunks differ and cut through it.
PERIOD = 200
CHUNK = 128
STEP, NOISE = 100, 50


def pattern(filled):
    smooth = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(PERIOD,) * 3), 8, mode="wrap"
    )
    return (
        np.digitize(smooth, np.quantile(smooth, (1 - filled, 1 - 0.4 * filled))).astype(np.uint8)
        + 1
    )


def truth_in(classes, box):
    return classes[np.ix_(*(np.arange(*ends) % PERIOD for ends in box))]


def write_volume(path, side, classes):
    def block(block_info=None):
        box = block_info[None]["array-location"]
        truth = truth_in(classes, box)
        noise = np.random.default_rng(np.ravel(box)).standard_normal(truth.shape, np.float32)
        return (1000 + np.float32(STEP) * truth + NOISE * noise).astype(np.uint16)

    chunks = da.core.normalize_chunks(CHUNK, (side,) * 3)
    volume = da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), np.uint16))
    bs.write_labels(volume, path, axes="ZYX", spacing=(1, 1, 1))


def measure(command):
    """Seconds, and the peak resident bytes of the process together with its children."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--filled", type=float, default=0.5, help="the share of the foreground")
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    arguments, options = parser.parse_known_args()
    side, classes = round((arguments.gigabytes * 1e9 / 2) ** (1 / 3)), pattern(arguments.filled)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        volume, out = Path(folder, "volume.ome.zarr"), Path(folder, "out")
        write_volume(volume, side, classes)
        command = [sys.executable, "-m", "napari_bayesseg", "segment", volume, "--out", out]
        seconds, peak = measure([*command, *options])
        table = pd.read_csv(out / "classes.csv")
        n_objects = pd.read_csv(out / "images.csv").get("n_objects")
        labels = bs.read_image(next(out.glob("*_labels.*")), lazy=True).data
        box = [(side // 3, min(side, side // 3 + 300))] * 3
        found = np.asarray(labels[tuple(slice(*ends) for ends in box)])
    print(table[["label", "pixels", "fraction"]].to_string(index=False))
    print(
        f"{side}^3 voxels ({2 * side**3 / 1e9:.2f} GB): {seconds:.0f} s, peak {peak / 1e9:.2f} GB"
    )
    if n_objects is not None:
        print(f"{n_objects[0]} objects")
    print(f"wrong in a block of {found.shape}: {np.mean(found != truth_in(classes, box)):.3%}")


if __name__ == "__main__":
    main()
