"""Time every feature, through Python and the shell, beside a blur and multi-Otsu.

python benchmarks/features.py                        every table
python benchmarks/features.py images --only RGB mask some rows of one table
python benchmarks/features.py images --only 40 --profile
"""

import cProfile
import pstats
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import lab_jobs
import numpy as np
import pages
import pandas as pd
import processes
import tifffile
import timing
import workloads
from baseline import blur_multiotsu
from pages import figure
from skimage import measure
from workloads import wrong

import napari_bayesseg as bs


class Bench:
    """The tables. Each is a method that yields the rows that were asked for."""

    def __init__(self, only: list[str], seed: int, profile: bool, folder: Path) -> None:
        self.only, self.seed, self.profile, self.folder = only, seed, profile, folder

    def wants(self, name: str) -> bool:
        return not self.only or any(word.lower() in name.lower() for word in self.only)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def seconds(self, *jobs: Callable) -> list[float]:
        found = timing.seconds(*jobs)
        if self.profile:
            _print_profile(jobs[0])
        return found

    def images(self) -> Iterator[dict]:
        for name in filter(self.wants, workloads.SCENES):
            scene = workloads.SCENES[name](self.rng())
            model = bs.fit(scene.image, axes=scene.axes, mask=scene.mask, **scene.settings)
            pixels = np.asarray(scene.image)
            jobs = (
                partial(timing.labels, bs.segment, scene, **scene.settings),
                partial(timing.labels, model.segment, scene),
                partial(blur_multiotsu, pixels, scene.axes, scene.n_classes),
            )
            ours, theirs = (wrong(job(), scene.truth) for job in jobs[1:])
            whole, saved, baseline = self.seconds(*jobs)
            yield {
                "Image": name,
                "Baseline, ms": figure(1e3 * baseline),
                "Estimated, ms": figure(1e3 * whole),
                "Ratio": f"{whole / baseline:.2f}",
                "Saved model, ms": figure(1e3 * saved),
                "Its ratio": f"{saved / baseline:.2f}",
                "Classes": f"{model.n_classes} of {scene.n_classes}",
                "Wrong": f"{ours:.2%}",
                "Baseline wrong": f"{theirs:.1%}",
            }

    def outputs(self) -> Iterator[dict]:
        return self._beside("Output", self._outputs())

    def jobs(self) -> Iterator[dict]:
        return self._beside("Job", lab_jobs.every(self.wants, self.rng, self.folder))

    def _beside(self, heading: str, contests: Iterator[tuple]) -> Iterator[dict]:
        for name, ours, other, theirs in contests:
            ours()
            mine, baseline = self.seconds(ours, theirs)
            yield {
                heading: name,
                "ms": figure(1e3 * mine),
                "Beside": other,
                "Its ms": figure(1e3 * baseline),
                "Ratio": f"{mine / baseline:.2f}",
            }

    def _outputs(self) -> Iterator[tuple[str, Callable, str, Callable]]:
        wanted = {"Plain": ("probabilities", "uncertainty", "scales", "classes", "notes")}
        wanted |= {"Blur and shading": ("shading",), "dask": ("classes",)}
        wanted |= dict.fromkeys(("40 channels, 1 MP", "400 frames of 100 x 100"), ("classes",))
        for kind, attributes in wanted.items():
            names = {f"`{a}`" + f", {kind}" * (kind != "Plain"): a for a in attributes}
            if chosen := list(filter(self.wants, names)):
                scene = workloads.SCENES[kind](self.rng())
                result = bs.segment(scene.image, axes=scene.axes)
                baseline = partial(blur_multiotsu, np.asarray(scene.image), scene.axes, 4)
                for name in chosen:
                    yield name, partial(_afresh, result, names[name]), "the baseline", baseline
        if self.wants("Write labels as OME-TIFF or OME-Zarr"):
            yield from self._label_files()
        if self.wants("Find, measure or write objects"):
            yield from self._objects()

    def _label_files(self) -> Iterator[tuple[str, Callable, str, Callable]]:
        result, numbers = bs.segment(workloads.flat(self.rng()).image), count()
        plain = partial(
            tifffile.imwrite, self.folder / "plain.tif", result.labels, compression="zlib"
        )
        for name, suffix in (("OME-TIFF", "tif"), ("OME-Zarr, with a pyramid", "zarr")):

            def write(suffix=suffix):
                bs.write_labels(result, self.folder / f"{next(numbers)}.ome.{suffix}")

            yield f"Write labels as {name}", write, "tifffile, zlib", plain

    def _objects(self) -> Iterator[tuple[str, Callable, str, Callable]]:
        image = workloads.nuclei(self.rng()).image
        objects = bs.label_objects(bs.segment(image))
        table, path = bs.measure_objects(objects, image), self.folder / "objects.csv"
        yield (
            f"Find {len(table):,} objects in {image.size / 1e6:.0f} MP",
            lambda: bs.label_objects(bs.segment(image)),
            "Otsu and a watershed",
            partial(lab_jobs.watershed, image),
        )
        yield (
            "Measure them",
            partial(bs.measure_objects, objects, image),
            "`regionprops_table`, area and mean only",
            partial(measure.regionprops_table, objects, image, ("area", "intensity_mean")),
        )
        yield (
            "Write their table",
            partial(bs.write_table, table, path),
            "pandas",
            partial(pd.DataFrame.to_csv, table, self.folder / "plain.csv"),
        )

    def scaling(self) -> Iterator[dict]:
        for name, shapes in {
            "2D, 4 to 42 MP": (workloads.LARGE, (6400, 6562)),
            "Volume, 4 to 42 megavoxels": (workloads.VOLUME, (142, 540, 547)),
        }.items():
            if self.wants(name):
                scene = workloads.flat(self.rng(), shapes[0])
                large = workloads.mirrored(scene.image, shapes[1])
                model = bs.fit(scene.image, axes=scene.axes)
                for job, segment in (("estimated", bs.segment), ("saved model", model.segment)):
                    small, big = (
                        partial(segment, i, axes=scene.axes) for i in (scene.image, large)
                    )
                    alone = (partial(_on_one_thread, job) for job in (small, big))
                    times = self.seconds(small, big, *alone)
                    yield {
                        "Job": f"{name}, {job}",
                        "Large, s": figure(times[1]),
                        "Time for 10 times the pixels": f"{times[1] / times[0]:.1f}",
                        "Gain from threads, small": f"{times[2] / times[0]:.2f}",
                        "Gain from threads, large": f"{times[3] / times[1]:.2f}",
                    }

    def shell(self) -> Iterator[dict]:
        return processes.shell(self.wants, self.rng, self.folder)

    def start(self) -> Iterator[dict]:
        return processes.start(self.wants, self.folder)

    def memory(self) -> Iterator[dict]:
        return processes.memory(self.wants, self.rng, self.folder)


TABLES = ("images", "outputs", "jobs", "scaling", "memory", "shell", "start")


def _afresh(result, attribute: str) -> None:
    """A result keeps what it has computed, so that is forgotten first."""
    result._cache.clear()
    result.compute(attribute)


def _on_one_thread(job: Callable) -> None:
    bs.set_threads(1)
    try:
        job()
    finally:
        bs.set_threads(None)


def _print_profile(job: Callable) -> None:
    """On one thread, since the profiler sees no other."""
    with cProfile.Profile() as profile:
        _on_one_thread(job)
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(40)


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of: {', '.join(TABLES)}")
    parser.add_argument("--only", nargs="+", default=[], help="rows whose name holds one of these")
    parser.add_argument("--profile", action="store_true", help="profile each Python row")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {unknown.pop()}; use {', '.join(TABLES)}")
    if arguments.write and arguments.only:
        parser.error("--write replaces whole tables, so it cannot go with --only")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.only, arguments.seed, arguments.profile, Path(folder))
        for name in arguments.tables or TABLES:
            text = pages.table(getattr(bench, name)())
            if arguments.write:
                pages.publish("performance.md", name, text)
                pages.publish("performance.md", "machine", pages.machine())


if __name__ == "__main__":
    main()
