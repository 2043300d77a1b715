"""One image from its file to its labels, its thumbnail and its record."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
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
from .jobs import Job
from .masks import combined
from .recipe import Recipe
from .records import Record, discard, thumbnail_path

_THUMBNAIL_SIDE = 256


@dataclass(frozen=True)
class Processor:
    """Applies a recipe to jobs, in this process or in a cluster's."""

    recipe: Recipe
    out: Path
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
        discard(self.out, job.name)
        row = {**job.keys, "error": error}
        return self._save(job, row, [], as_csv(pd.DataFrame([row])), "")

    def _process(self, job: Job, progress: Progress) -> Record:
        # The share of the time that classes take, where objects follow them.
        share = 0.5 if self.recipe.batch.objects else 1
        progress(0, "Reading")
        whole = job.read(self.recipe)
        image = self.recipe.chosen_channels(whole)
        lazy = not isinstance(image.data, np.ndarray)
        # A lazy image is labelled only as it is written.
        labelled = share * (0.05 if lazy else 0.7)
        result = self._segment(image, combined(job.masks, whole), progress.part(0, labelled))
        zarr = self.recipe.batch.format == "zarr" or (self.recipe.batch.format == "auto" and lazy)
        suffix = ".ome.zarr" if zarr else ".ome.tif"
        outputs = [f"_labels{suffix}"]
        writing = progress.part(labelled, 0.8 * share)
        labels = self._write(result, result, f"{job.name}{outputs[0]}", writing)
        result = result.with_labels(labels) if lazy else result
        result.compute("classes", "notes", progress=progress.part(0.8 * share, share))
        classes, table, objects = _keyed(result.classes, job), None, None
        if self.recipe.batch.objects:
            outputs.append(f"_objects{suffix}")
            name = f"{job.name}{outputs[1]}"
            objects, table = self._objects(result, whole, name, progress.part(share, 1))
            table = _keyed(table, job)
            counts = table["frame"].value_counts()
            classes["n_objects"] = counts.reindex(classes["frame"], fill_value=0).to_numpy()
        picture = self._backdrop(job, image) if lazy else image
        path = self.out / thumbnail_path(job.name)
        write_overlay(path, picture, labels, result.model.classes, objects, _THUMBNAIL_SIDE)
        row = _row(job, result, table, f"{job.name}{outputs[0]}")
        classes = classes.assign(doubtful=row["doubtful"], error="")
        return self._save(
            job, row, outputs, as_csv(classes), "" if table is None else as_csv(table)
        )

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
        path = write_labels(labels, self.out / name, progress=progress, **grid)
        array = result.labels if labels is result else labels
        if isinstance(array, np.ndarray):
            return array
        with ImageFile(path) as file:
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

    def _save(self, job: Job, row: dict[str, Any], outputs: list[str], *tables: str) -> Record:
        record = Record(job.name, job.stamp, str(job.path), self.run, row, outputs, *tables)
        record.save(self.out)
        return record


def _keyed(table: pd.DataFrame, job: Job) -> pd.DataFrame:
    """The table led by the job's columns, and by the frame, which is 0 for a still image."""
    keys = job.keys if "frame" in table else {**job.keys, "frame": 0}
    return pd.concat([pd.DataFrame(keys, index=table.index), table], axis=1)


def _row(
    job: Job, result: Segmentation, objects: pd.DataFrame | None, labels: str
) -> dict[str, Any]:
    return {
        **job.keys,
        "n_classes": int(result.n_classes),
        **({} if objects is None else {"n_objects": len(objects)}),
        "misfit": round(float(result.misfit), 4),
        "doubtful": bool(result.doubtful),
        **({"mask": " ".join(mask.path.name for mask in job.masks)} if job.masks else {}),
        "labels": labels,
        "notes": " ".join([*job.notes, *result.notes]),
        "error": "",
    }
