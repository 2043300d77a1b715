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
from ..objects.analysis import Analysis, analyse_objects, kind_columns
from ..progress import Callback, Progress
from ..result import Segmentation
from ..segmentation import segment
from .jobs import ImageJob, thumbnail_name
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

    def __call__(self, job: ImageJob, progress: Callback | None = None) -> Record:
        """Do one job. Only cancelling, and a folder that takes no more, stop a batch."""
        try:
            return self._process(job, Progress(progress))
        except (Cancelled, WriteError):
            raise
        except InputError as error:
            return self.fail(job, str(error))
        except Exception as error:
            return self.fail(job, f"It failed unexpectedly: {type(error).__name__}: {error}")

    def fail(self, job: ImageJob, error: str) -> Record:
        """Record an error in place of the job's results."""
        discard(self.ledger, job.name)
        row = {**job.keys, "error": error}
        return self._save(job, row, [], as_csv(row))

    def _process(self, job: ImageJob, progress: Progress) -> Record:
        progress(0, "Reading")
        image = job.read(self.recipe)
        outputs = job.outputs(self.recipe)
        share = 0.5 if self.recipe.batch.objects else 1
        result = self._classes(job, image, outputs[0], progress.part(0, share))
        classes, found = _keyed(result.classes, job), None
        if self.recipe.batch.objects:
            found = self._objects(result, image, outputs[1:], progress.part(share, 1))
            classes["n_objects"] = _count_by_frame(found.table, result.classes)
        objects = found and (found.objects if found.cells is None else found.cells)
        backdrop = self._backdrop(job, result.image) if job.is_large else result.image
        with self.ledger.writing(thumbnail_name(job.name)) as path:
            write_overlay(
                path, backdrop, result.labels, result.model.classes, objects, _THUMBNAIL_SIDE
            )
        row = _row(job, result, found, outputs[0])
        classes_csv = as_csv(classes | {"doubtful": row["doubtful"], "error": ""})
        tables = (found.table, found.spot_table) if found else ()
        texts = [as_csv(_keyed(table, job)) for table in tables if table is not None]
        return self._save(job, row, outputs, classes_csv, *texts)

    def _classes(self, job: ImageJob, image: Image, name: str, progress: Progress) -> Segmentation:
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
        self, result: Segmentation, image: Image, names: list[str], progress: Progress
    ) -> Analysis:
        """All of the chain but the kinds, which wait for the whole plate."""
        settings = self.recipe.objects
        files = dict(zip(settings.label_names, names, strict=True))

        def store(name: str, labels: Any, progress: Progress) -> Any:
            return self._write(labels, result, files[name], progress)

        steps: dict[str, Any] = {
            n: value for n, value in asdict(settings).items() if "kinds" not in n
        }
        found = analyse_objects(result, image, store=store, progress=progress, **steps)
        kind_columns(found.table, settings)  # an image that lacks them fails now, and alone
        return found

    def _write(self, labels: Any, result: Segmentation, name: str, progress: Progress) -> Any:
        """Save labels and return them: lazy ones from the file, so that they are computed once."""
        with self.ledger.writing(name) as path:
            write_labels(labels, path, like=result, progress=progress)
        array = result.labels if labels is result else labels
        if isinstance(array, np.ndarray):
            return array
        with ImageFile(self.ledger.out / name) as file:
            stored = file.read(lazy=True)
        same = stored.axes == result.axes
        return stored.data if same else arrange(stored.data, stored.axes, result.axes)

    def _backdrop(self, job: ImageJob, image: Image) -> Image:
        """The coarsest level of a pyramid that still fills a thumbnail."""
        with ImageFile(job.path) as file:
            for level in range(file.describe(job.scene).n_levels - 1, self.recipe.batch.level, -1):
                info = file.describe(job.scene, level)
                side = max(info.shape[info.axes.index(axis)] for axis in "YX")
                if side >= _THUMBNAIL_SIDE and len(info.shape) == len(
                    file.describe(job.scene).shape
                ):
                    coarse = job.read(self.recipe, True, level)
                    return self.recipe.chosen_channels(replace(coarse, spacing=None))
        return image

    def _save(
        self,
        job: ImageJob,
        row: dict[str, Any],
        outputs: list[str],
        classes: str,
        objects: str = "",
        spots: str = "",
    ) -> Record:
        endings, source = [name.removeprefix(job.name) for name in outputs], str(job.path)
        record = Record(
            job.name,
            job.stamp,
            source,
            self.run,
            row,
            endings,
            classes,
            objects,
            job.fingerprints,
            spots,
        )
        record.save(self.ledger.out)
        return record


def _keyed(table: pd.DataFrame, job: ImageJob) -> dict[str, Any]:
    """The table's columns, led by the job's and by the frame, which is 0 for a still image."""
    return {**job.keys, "frame": 0, **dict(table.items())}


def _count_by_frame(objects: pd.DataFrame, classes: pd.DataFrame) -> Any:
    """For each row of `classes`, the number of objects in its frame."""
    if "frame" not in classes:
        return len(objects)
    frames = classes["frame"].to_numpy()
    return np.bincount(objects["frame"].to_numpy(int), minlength=frames.max() + 1)[frames]


def _row(
    job: ImageJob, result: Segmentation, found: Analysis | None, labels: str
) -> dict[str, Any]:
    return {
        **job.keys,
        "n_classes": int(result.n_classes),
        **({} if found is None else {"n_objects": len(found.table)}),
        **({"n_spots": len(found.spot_table)} if found and found.spot_table is not None else {}),
        "misfit": round(float(result.misfit), 4),
        "doubtful": bool(result.doubtful),
        **({"mask": job.mask_names} if job.masks else {}),
        "labels": labels,
        "notes": " ".join([*job.notes, *result.notes]),
        "error": "",
    }
