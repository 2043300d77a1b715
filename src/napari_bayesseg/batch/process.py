"""One image from its file to its labels, its thumbnail and its record."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import Cancelled, InputError
from ..files.atomic import WriteError
from ..files.overlay import write_overlay
from ..files.reading import ImageFile
from ..files.writing import as_csv, write_labels
from ..inputs.axes import arrange
from ..inputs.image import Image
from ..objects.measure import measure_objects
from ..objects.split import label_objects
from ..progress import Callback, Progress
from ..result import Segmentation
from ..segmentation import segment
from .jobs import Job, thumbnail_name
from .ledger import Ledger
from .masks import combined
from .recipe import Recipe
from .records import Record, discard

_THUMBNAIL_SIDE = 256


@dataclass(frozen=True)
class Processor:
    """Applies a recipe to jobs, in this process or in a cluster's."""

    recipe: Recipe
    ledger: Ledger
    run: str

    def __call__(self, job: Job, progress: Callback | None = None) -> Record:
        """Do one job. Only cancelling, and a folder that takes no more, stop a batch."""
        try:
            return self._process(job, Progress(progress))
        except (Cancelled, WriteError):
            raise
        except InputError as error:
            return self.fail(job, str(error))
        except Exception as error:
            return self.fail(job, f"It failed unexpectedly: {type(error).__name__}: {error}")

    def fail(self, job: Job, error: str) -> Record:
        """Record an error in place of the job's results."""
        discard(self.ledger, job.name)
        row = {**job.keys, "error": error}
        return self._save(job, row, [], as_csv(row), "")

    def _process(self, job: Job, progress: Progress) -> Record:
        progress(0, "Reading")
        image = job.read(self.recipe)
        outputs = job.outputs(self.recipe)
        share = 0.5 if self.recipe.batch.objects else 1
        result = self._classes(job, image, outputs[0], progress.part(0, share))
        classes, objects, measured = _keyed(result.classes, job), None, None
        if self.recipe.batch.objects:
            objects, measured = self._objects(result, image, outputs[1], progress.part(share, 1))
            classes["n_objects"] = _count_by_frame(measured, result.classes)
        backdrop = self._backdrop(job, result.image) if job.is_large else result.image
        with self.ledger.writing(thumbnail_name(job.name)) as path:
            write_overlay(
                path, backdrop, result.labels, result.model.classes, objects, _THUMBNAIL_SIDE
            )
        row = _row(job, result, measured, outputs[0])
        classes_csv = as_csv(classes | {"doubtful": row["doubtful"], "error": ""})
        objects_csv = "" if measured is None else as_csv(_keyed(measured, job))
        return self._save(job, row, outputs, classes_csv, objects_csv)

    def _classes(self, job: Job, image: Image, name: str, progress: Progress) -> Segmentation:
        # A lazy image is labelled only as it is written.
        labelled = 0.05 if job.is_large else 0.7
        chosen, mask = self.recipe.chosen_channels(image), combined(job.masks, image)
        result = self._segment(chosen, mask, progress.part(0, labelled))
        labels = self._write(result, result, name, progress.part(labelled, 0.8))
        result = result.with_labels(labels) if job.is_large else result
        return result.compute("classes", "notes", progress=progress.part(0.8, 1))

    def _segment(self, image: Image, mask: Any, progress: Progress) -> Segmentation:
        model, settings = self.recipe.model, self.recipe.settings
        if self.recipe.batch.fit_each:
            return segment(image, mask=mask, progress=progress, **asdict(settings))
        if model is None:
            raise InputError("No image could be read when the model was to be fitted. Run again.")
        follow = settings.follow_intensity
        return model.segment(image, mask=mask, progress=progress, follow_intensity=follow)

    def _objects(
        self, result: Segmentation, image: Image, name: str, progress: Progress
    ) -> tuple[Any, pd.DataFrame]:
        settings = asdict(self.recipe.objects)
        objects = label_objects(result, progress=progress.part(0, 0.5), **settings)
        objects = self._write(objects, result, name, progress.part(0.5, 0.8))
        return objects, measure_objects(objects, image, progress=progress.part(0.8, 1))

    def _write(self, labels: Any, result: Segmentation, name: str, progress: Progress) -> Any:
        """Save labels and return them: lazy ones from the file, so that they are computed once."""
        grid: dict[str, Any] = {"axes": result.axes, "spacing": result.spacing, "unit": result.unit}
        with self.ledger.writing(name) as path:
            write_labels(labels, path, progress=progress, **grid)
        array = result.labels if labels is result else labels
        if isinstance(array, np.ndarray):
            return array
        with ImageFile(self.ledger.out / name) as file:
            stored = file.read(lazy=True)
        same = stored.axes == result.axes
        return stored.data if same else arrange(stored.data, stored.axes, result.axes)

    def _backdrop(self, job: Job, image: Image) -> Image:
        """The coarsest level of a pyramid that still fills a thumbnail."""
        with ImageFile(job.path) as file:
            for level in range(file.describe(job.scene).n_levels - 1, self.recipe.batch.level, -1):
                info = file.describe(job.scene, level)
                side = max(info.shape[info.axes.index(axis)] for axis in "YX")
                if side >= _THUMBNAIL_SIDE and len(info.shape) == len(image.axes):
                    coarse = file.read(job.scene, level, self.recipe.axes, lazy=True)
                    return self.recipe.chosen_channels(replace(coarse, spacing=None))
        return image

    def _save(
        self, job: Job, row: dict[str, Any], outputs: list[str], classes: str, objects: str
    ) -> Record:
        endings, source = [name.removeprefix(job.name) for name in outputs], str(job.path)
        record = Record(
            job.name, job.stamp, source, self.run, row, endings, classes, objects, job.fingerprints
        )
        record.save(self.ledger.out)
        return record


def _keyed(table: pd.DataFrame, job: Job) -> dict[str, Any]:
    """The table's columns, led by the job's and by the frame, which is 0 for a still image."""
    return {**job.keys, "frame": 0, **dict(table.items())}


def _count_by_frame(objects: pd.DataFrame, classes: pd.DataFrame) -> Any:
    """For each row of `classes`, the number of objects in its frame."""
    if "frame" not in classes:
        return len(objects)
    frames = classes["frame"].to_numpy()
    return np.bincount(objects["frame"].to_numpy(int), minlength=frames.max() + 1)[frames]


def _row(
    job: Job, result: Segmentation, objects: pd.DataFrame | None, labels: str
) -> dict[str, Any]:
    return {
        **job.keys,
        "n_classes": int(result.n_classes),
        **({} if objects is None else {"n_objects": len(objects)}),
        "misfit": round(float(result.misfit), 4),
        "doubtful": bool(result.doubtful),
        **({"mask": job.mask_names} if job.masks else {}),
        "labels": labels,
        "notes": " ".join([*job.notes, *result.notes]),
        "error": "",
    }
