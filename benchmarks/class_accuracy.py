"""Class count and class error, beside k-means and a Gaussian mixture.

    python benchmarks/class_accuracy.py                      generated families of scenes
    python benchmarks/class_accuracy.py FOLDER [FOLDER ...]  pairs NAME.tif and NAME_truth.tif

A truth holds one number for each class, and a last axis that it lacks is taken as RGB. The peers
are told the count, and each image counts the blur that did best on it, judged with its truth.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pages
import pandas as pd
import tifffile
from baseline import blurred
from families import FAMILIES
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits
from workloads import Scene, scenes

import napari_bayesseg as bs

BLURS = (0, 1, 2, 4)
SAMPLE = 10_000  # pixels that a peer is fitted on: a class of 0.1% still has ten of them
PEERS = {
    "k-means": lambda count: KMeans(count, n_init=3, random_state=0),
    "Mixture": lambda count: GaussianMixture(count, random_state=0),
}


def peer_errors(scene: Scene) -> dict[str, float]:
    """Each peer's least class error over the blurs."""
    errors = dict.fromkeys(PEERS, 1.0)
    for sigma in BLURS:
        smooth = blurred(scene.image, scene.axes, sigma).astype(float)
        smooth = np.moveaxis(smooth, 0, -1) if "C" in scene.axes else smooth
        values = smooth.reshape(scene.truth.size, -1)
        sample = np.random.default_rng(0).choice(values, SAMPLE)
        for name, make in PEERS.items():
            labels = make(scene.n_classes).fit(sample).predict(values)
            errors[name] = min(errors[name], scenes.class_error(labels, scene.truth))
    return errors


def score(scene: Scene) -> dict[str, float]:
    found, told = (
        bs.segment(scene.image, axes=scene.axes, n_classes=count, **scene.settings)
        for count in (None, scene.n_classes)
    )
    # These images are too small to repay the peers' thread pools.
    with threadpool_limits(1):
        peers = peer_errors(scene)
    error = scenes.class_error(found.labels, scene.truth)
    return {
        "excess": found.n_classes - scene.n_classes,
        "No settings": error,
        "Count given": scenes.class_error(told.labels, scene.truth),
        **peers,
        "Better peer": min(peers.values()),
    }


def summary(name: str, scores: pd.DataFrame) -> dict:
    excess, errors = scores.excess, scores.drop(columns="excess")
    return {
        "Images": name,
        "Count right": f"{sum(excess == 0)} of {len(scores)}",
        "Too few, too many": f"{sum(excess < 0)}, {sum(excess > 0)}",
        **{column: f"{value:.3f}" for column, value in errors.mean().items()},
        "Images lost": sum(errors["No settings"] > errors["Better peer"]),
    }


def rows(groups: dict[str, Iterable[Scene]]) -> Iterator[dict]:
    every = []
    for name, group in groups.items():
        every.append(pd.DataFrame(map(score, group)))
        yield summary(name, every[-1])
    if len(every) > 1:
        yield summary("**All**", pd.concat(every, ignore_index=True))


def read_pair(truth_path: Path) -> Scene:
    numbers = tifffile.imread(truth_path)
    truth = 1 + np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)
    image = tifffile.imread(truth_path.with_name(truth_path.name.replace("_truth", "")))
    return Scene(image, truth, "ZYX"[-truth.ndim :] + "S" * (image.ndim > truth.ndim))


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--scenes", type=int, default=10, help="how many of each family")
    parser.add_argument("--seed", type=int, default=0, help="the first scene's; the rest count up")
    arguments = parser.parse_args()
    groups = {}
    for folder in arguments.folders:
        if not (paths := sorted(folder.glob("*_truth.tif"))):
            parser.error(f"{folder} holds no file named *_truth.tif")
        groups[folder.resolve().name] = map(read_pair, paths)
    if not groups:
        seeds = range(arguments.seed, arguments.seed + arguments.scenes)
        groups = {n: map(make, map(np.random.default_rng, seeds)) for n, make in FAMILIES.items()}
    text = pages.table(rows(groups))
    if arguments.write:
        pages.publish("accuracy.md", "real" if arguments.folders else "generated", text)


if __name__ == "__main__":
    main()
