"""The tools that compare.py measures. It runs one of them in a process, and prints JSON.

    python benchmarks/contenders.py NAME SCENE.npz

Every peer is told the class count, and gets the smoothing that does best on a smaller image of the
same kind, judged with that image's truth. The search is not timed.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np
from probes import peak_above
from workloads import wrong

MOST_RUNS, PATIENCE = 9, 1.0  # a quick tool runs again until it has used this many seconds
MIXTURE_SAMPLE = 50_000  # fitting on more pixels costs time and gains nothing
# These bound the slow tools' time; more iterations may lower their error a little.
GRAPH_CUT_CYCLES, DIPY_ITERATIONS, ATROPOS_ITERATIONS = 2, 20, 5


@dataclass(frozen=True)
class Hints:
    """What the truth says of an image. `trial` is another image of its kind."""

    means: np.ndarray
    noise: float
    trial: np.ndarray

    @property
    def count(self) -> int:
        return len(self.means)


def _axes(image: np.ndarray) -> str:
    return "ZYX"[-image.ndim :]


def multi_otsu(hints: Hints, sigma: float) -> Callable:
    from baseline import blur_multiotsu

    return lambda image: blur_multiotsu(image, _axes(image), hints.count, sigma)


def mixture(hints: Hints, sigma: float) -> Callable:
    from baseline import blurred
    from sklearn.mixture import GaussianMixture

    def label(image):
        values = blurred(image, _axes(image), sigma).reshape(-1, 1)
        sample = np.random.default_rng(0).choice(values, MIXTURE_SAMPLE)
        return GaussianMixture(hints.count, random_state=0).fit(sample).predict(values)

    return label


def graph_cuts(hints: Hints, beta: float) -> Callable:
    """It has no way to fit classes, so it is given the true means and noise."""
    from maxflow.fastmin import aexpansion_grid

    def label(image):
        costs = 0.5 * ((image[..., None] - hints.means) / hints.noise) ** 2
        return aexpansion_grid(costs, beta * (1 - np.eye(hints.count)), GRAPH_CUT_CYCLES)

    return label


def dipy_hmrf(hints: Hints, beta: float) -> Callable:
    """It adds a class for the air round a head, and spreads its first means over the range.

    Counting that class as the darkest, and clipping the tails, halves its error or better.
    """
    from dipy.segment.tissue import TissueClassifierHMRF

    def label(image):
        volume = np.atleast_3d(np.interp(image, np.percentile(image, (4, 99.9)), (0.002, 1)))
        classify = TissueClassifierHMRF(verbose=False).classify
        return classify(volume, hints.count - 1, beta, max_iter=DIPY_ITERATIONS)[1]

    return label


def atropos(hints: Hints, smoothing: float) -> Callable:
    import ants

    def label(image):
        values, mask = (ants.from_numpy(a.astype(np.float32)) for a in (image, image >= 0))
        field = f"[{smoothing},{'x'.join('1' * image.ndim)}]"
        found = ants.atropos(
            values, mask, f"KMeans[{hints.count}]", field, f"[{ATROPOS_ITERATIONS},0]"
        )
        return found["segmentation"].numpy()

    return label


def ours(hints: Hints, _: None, saved: bool = False, method: str | None = None) -> Callable:
    """`auto` is told nothing. A saved model is fitted on the trial image."""
    import napari_bayesseg as bs

    axes = _axes(hints.trial)
    segment = bs.fit(hints.trial, axes=axes).segment if saved else bs.segment
    settings = {"method": method, "n_classes": hints.count} if method else {}
    return lambda image: segment(image, axes=axes, **settings).labels


@dataclass(frozen=True)
class Contender:
    """A tool, its package, and the name and candidate values of its smoothing in 2D and in 3D."""

    prepare: Callable
    package: str = "napari-bayesseg"
    setting: str = ""
    planar: tuple = (None,)
    solid: tuple = (None,)


_BLURS = (0.7, 1, 1.5, 2, 3)
CONTENDERS = {
    "bayesseg, no settings": Contender(ours),
    "bayesseg, saved model": Contender(partial(ours, saved=True)),
    "bayesseg hmrf": Contender(partial(ours, method="hmrf")),
    "bayesseg descent": Contender(partial(ours, method="descent")),
    "Blur and multi-Otsu": Contender(multi_otsu, "scikit-image", "blur", _BLURS, _BLURS),
    "Blur and mixture": Contender(mixture, "scikit-learn", "blur", _BLURS, _BLURS),
    "Graph cuts": Contender(graph_cuts, "PyMaxflow", "beta", (1, 1.5, 2, 3), (0.5, 0.75, 1, 1.5)),
    "DIPY HMRF": Contender(dipy_hmrf, "dipy", "beta", (0.4, 0.6, 1, 1.5), (0.3, 0.5, 0.7, 1)),
    "ANTs Atropos": Contender(atropos, "antspyx", "smoothing", (1, 1.4, 2), (0.3, 0.5, 0.8)),
}


def measure(contender: Contender, scene: dict[str, np.ndarray]) -> dict:
    image, truth, trial = scene["image"], scene["truth"], scene["trial"]
    hints = Hints(scene["means"], float(scene["noise"]), trial)
    values = contender.planar if image.ndim == 2 else contender.solid
    best = min(
        values, key=lambda v: wrong(contender.prepare(hints, v)(trial), scene["trial_truth"])
    )
    label, times = contender.prepare(hints, best), []

    def timed():
        start = time.perf_counter()
        labels = label(image)
        times.append(time.perf_counter() - start)
        return labels

    peak, labels = peak_above(timed)
    while len(times) < MOST_RUNS and sum(times) < PATIENCE:
        timed()
    return {
        "package": f"{contender.package} {version(contender.package)}",
        "setting": "" if best is None else f"{contender.setting} {best:g}",
        "seconds": statistics.median(times),
        "bytes": peak,
        "wrong": wrong(labels, truth),
    }


if __name__ == "__main__":
    print(json.dumps(measure(CONTENDERS[sys.argv[1]], dict(np.load(sys.argv[2])))))
