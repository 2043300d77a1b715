"""Compile the kernels in the background while the user is still choosing an image."""

from functools import cache

from ... import samples
from ...objects.measure import measure_objects
from ...objects.split import label_objects
from ...progress import Progress
from ...segmentation import segment
from .worker import WorkerThread


@cache
def warm_up(objects: bool = False) -> WorkerThread:
    """Start, once in each process, a small run of the kind that a widget is about to make."""
    job = WorkerThread(_objects if objects else _classes)
    job.start()
    return job


def _classes(progress: Progress) -> None:
    result = segment(samples.shaded_nuclei().image, progress=progress)
    result.compute("scales", "classes", progress=progress)


def _objects(progress: Progress) -> None:
    result = segment(samples.shaded_nuclei().image, progress=progress)
    measure_objects(label_objects(result, progress=progress), result, progress=progress)
