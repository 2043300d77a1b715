"""A batch's time against the sum of reading, labelling and writing its images one by one.

    python benchmarks/batch_overhead.py

The plain loop writes labels and tables. The full loop also checks each image against the model and
writes its thumbnail, as the batch does.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import timing

import napari_bayesseg as bs
from napari_bayesseg import samples
from napari_bayesseg.files.overlay import write_overlay


def write_images(folder, count, side):
    tiles = [samples.shaded_nuclei(seed).image.data for seed in range(4)]
    folder.mkdir()
    for number in range(count):
        repeated = np.tile(tiles[number % len(tiles)], (side // 512 + 1,) * 2)
        tifffile.imwrite(folder / f"{number}.tif", repeated[:side, :side])
    return sorted(folder.iterdir())


def plain_loop(paths, out, model, objects, full=False):
    for path in paths:
        image, found = bs.read_image(path), None
        result = model.segment(image)
        bs.write_labels(result, out / f"{path.stem}_labels.ome.tif")
        bs.write_table(result.classes, out / f"{path.stem}_classes.csv")
        if objects:
            found = bs.label_objects(result)
            bs.write_labels(found, out / f"{path.stem}_objects.ome.tif")
            bs.write_table(bs.measure_objects(found, image), out / f"{path.stem}_objects.csv")
        if full:
            result.compute("notes")
            write_overlay(out / f"{path.stem}.jpg", image, result.labels, model.classes, found, 256)


def full_loop(paths, out, model, objects):
    plain_loop(paths, out, model, objects, full=True)


def as_a_batch(paths, out, model, objects):
    if bs.run_batch(paths, out, model=model, objects=objects).n_failed:
        raise RuntimeError("An image failed, so the time means nothing.")


def seconds(job, paths, model, objects):
    with tempfile.TemporaryDirectory() as out:
        return timing.once(lambda: job(paths, Path(out), model, objects))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("| Images | Objects | Batch, s | Against the full loop | Against the plain loop |")
    print("|---" * 5 + "|")
    for count, side in ((96, 256), (48, 1024), (12, 2048)):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_images(Path(folder, "images"), count, side)
            model = bs.fit([bs.read_image(path) for path in paths[:4]])
            for objects in (False, True):
                seconds(as_a_batch, paths[:2], model, objects)
                rounds = [
                    [
                        seconds(job, paths, model, objects)
                        for job in (plain_loop, full_loop, as_a_batch)
                    ]
                    for _ in range(repeats)
                ]
                plain, full, batch = map(min, zip(*rounds, strict=True))
                cells = (f"{count} of {side} x {side}", "yes" if objects else "no")
                print(
                    "|",
                    " | ".join(cells),
                    f"| {batch:.2f} | {batch / full:.2f} | {batch / plain:.2f} |",
                )


if __name__ == "__main__":
    main()
