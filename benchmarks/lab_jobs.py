"""Textures, teaching, cells, spots, kinds and a batch, each beside the usual script for the job.

A contest is its name, our job, the peer's name and the peer's job. features.py times them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import workloads
from learners import Forest, clustered, texture_features
from scipy import ndimage
from skimage import filters, measure, segmentation
from sklearn.mixture import GaussianMixture

import napari_bayesseg as bs

Contests = Iterator[tuple[str, Callable, str, Callable]]


def every(wants: Callable, rng: Callable, folder: Path) -> Contests:
    for name, contests in {
        "Textures": _textures,
        "Teaching": _teaching,
        "Cells, spots and kinds": _cells,
        "Grouped batch": partial(_batch, folder=folder),
    }.items():
        if wants(name):
            yield from contests(rng())


def _textures(rng) -> Contests:
    image = workloads.textures(rng, workloads.MEGAPIXEL).image
    model = bs.fit(image, features="texture")

    def theirs():
        return clustered(texture_features(image, "YX", 8), "k-means", 3, 10_000)

    peer = "Texture features and k-means"
    yield "Textures, 1 MP", lambda: bs.segment(image, features="texture").labels, peer, theirs
    yield "Textures, saved model", lambda: model.segment(image).labels, peer, theirs


def _teaching(rng) -> Contests:
    scene = workloads.textures(rng, (700, 700))
    image, strokes = scene.image, workloads.ruled(scene.truth, 140)
    yield (
        "Teaching, 0.5 MP: first strokes",
        lambda: bs.Teacher(image).segment(strokes).labels,
        "Features and a random forest",
        lambda: Forest(image, "YX").teach(strokes),
    )
    more = strokes.copy()
    more[0] = scene.truth[0]
    teacher, forest, turns = bs.Teacher(image), Forest(image, "YX"), cycle((strokes, more))
    yield (
        "Teaching: a stroke changed",
        lambda: teacher.segment(next(turns)).labels,
        "The forest, on kept features",
        partial(forest.teach, more),
    )


def _cells(rng) -> Contests:
    dna, actin, foci, marker = workloads.cells(rng).image
    nuclei = bs.label_objects(bs.segment(dna))
    yield (
        f"Grow {nuclei.max()} cells in 1 MP",
        partial(bs.grow_objects, nuclei, actin),
        "Otsu and a seeded watershed",
        partial(_grown, nuclei, actin),
    )
    yield (
        "Find their spots",
        partial(bs.find_spots, foci, nuclei),
        "Peaks of a Laplacian of one size",
        partial(_peaks, foci, nuclei),
    )
    table = bs.measure_objects(nuclei, marker).sample(20_000, replace=True, random_state=0)
    table["mean_intensity"] *= rng.lognormal(0, 0.02, len(table))
    yield (
        f"Sort {len(table):,} objects into kinds",
        partial(bs.classify_objects, table, "mean_intensity"),
        "A mixture, told the count",
        partial(_two_kinds, table["mean_intensity"]),
    )


def _batch(rng, folder: Path) -> Contests:
    workloads.write_plate(rng, plate := folder / "plate")
    numbers = count()

    def ours():
        batch = bs.run_batch(
            plate,
            folder / f"batch{next(numbers)}",
            pattern="{well}_{channel}",
            channels="dna",
            objects=True,
            cell_channel="actin",
            spot_channel="foci",
            kinds_by="marker",
        )
        if batch.n_failed:
            raise SystemExit("An image of the batch failed, so the time means nothing.")

    name = "Grouped batch: 12 wells of 4 files, 0.25 MP each"
    yield name, ours, "A loop over these peers", partial(_plate_by_script, plate, folder)


def _plate_by_script(plate: Path, out: Path) -> None:
    tables = []
    for path in sorted(plate.glob("*_dna.tif")):
        dna, actin, foci, marker = (
            tifffile.imread(path.with_name(path.name.replace("dna", stain)))
            for stain in workloads.STAINS
        )
        nuclei = watershed(dna)
        found = {"nuclei": nuclei, "cells": _grown(nuclei, actin), "spots": _peaks(foci, nuclei)}
        for name, labels in found.items():
            tifffile.imwrite(out / f"{name}.tif", labels, compression="zlib")
        columns = measure.regionprops_table(nuclei, marker, ("label", "area", "intensity_mean"))
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables)
    table.assign(kind=_two_kinds(table["intensity_mean"])).to_csv(out / "plain.csv")


def _above_otsu(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = filters.gaussian(image.astype(np.float32), 1)
    return smooth, smooth > filters.threshold_otsu(smooth)


def watershed(image: np.ndarray) -> np.ndarray:
    """Seeds are plain local maxima: `peak_local_max` takes minutes to space out so many."""
    mask = _above_otsu(image)[1]
    depth = ndimage.distance_transform_edt(mask)
    seeds = ndimage.label(mask & (depth == ndimage.maximum_filter(depth, 7)))[0]
    return segmentation.watershed(-depth, seeds, mask=mask)


def _grown(nuclei: np.ndarray, stain: np.ndarray) -> np.ndarray:
    smooth, mask = _above_otsu(stain)
    return segmentation.watershed(-smooth, nuclei, mask=mask | (nuclei > 0))


def _peaks(image: np.ndarray, within: np.ndarray) -> np.ndarray:
    height = -ndimage.gaussian_laplace(image.astype(np.float32), 1.5)
    tall = height > 5 * np.median(np.abs(height))
    return ndimage.label(tall & (within > 0) & (height == ndimage.maximum_filter(height, 3)))[0]


def _two_kinds(values: pd.Series) -> np.ndarray:
    return GaussianMixture(2, random_state=0).fit_predict(np.log(values.to_numpy())[:, None])
