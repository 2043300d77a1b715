"""The output folder: which run it belongs to, and what is left to do in it."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.atomic import PARTIAL_PREFIX, atomic_write, remove, writing_to
from ..model import Model, load_model
from .jobs import THUMBNAILS, Job
from .recipe import Recipe
from .records import RECORDS, discard, load_records

RUN, MODEL, REPORT = "run.json", "model.json", "report.html"
IMAGES, CLASSES, OBJECTS = "images.csv", "classes.csv", "objects.csv"
_SUMMARIES = (IMAGES, CLASSES, OBJECTS, REPORT)


class OutputFolder:
    """Results of one recipe. Opening it changes nothing on disk.

    Attributes
    ----------
    records : dict
        The finished images, by name.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with writing_to(path):
            self.records = load_records(path)

    def resume(self, recipe: Recipe, jobs: list[Job]) -> Recipe | None:
        """The recipe with the earlier run's model, or None if there is nothing to go on from."""
        if recipe.batch.restart or all(record.failed for record in self.records.values()):
            return None
        earlier = self._earlier_run()
        for name, value in recipe.describe().items():
            if (before := earlier["settings"].get(name)) != value:
                raise self._refusal(f"made with {name} = {before!r}, and this run has {value!r}")
        if recipe.model is None and not recipe.batch.fit_each:
            done = {record.source for record in self.records.values()}
            if not earlier["fitted_on"] or not (self.path / MODEL).exists():
                raise self._refusal("of a saved model, and this run would fit a new one")
            if not any(str(job.path) in done or self._is_done(job) for job in jobs):
                raise self._refusal("of a model that was fitted on other images")
            recipe = replace(recipe, model=load_model(self.path / MODEL))
        if earlier["checksum"] != checksum(recipe):
            raise self._refusal("of another model")
        return recipe

    def begin(self, recipe: Recipe) -> None:
        """Clear the folder for a new run, which shows before the fit whether it can be written."""
        if not recipe.batch.restart and not (self.path / RECORDS).is_dir():
            for name in (*_SUMMARIES, RUN, MODEL):
                if (self.path / name).exists() and not (
                    name == MODEL and self._holds(recipe.model)
                ):
                    raise self._refusal(f"of something else ({name})")
        for name in self.records:
            discard(self.path, name)
        self.records = {}
        with writing_to(self.path):
            (self.path / RECORDS).mkdir(parents=True, exist_ok=True)
        for name in (*_SUMMARIES, RUN, *([] if self._holds(recipe.model) else [MODEL])):
            remove(self.path / name)

    def save_run(self, recipe: Recipe, fitted_on: list[Job]) -> None:
        """Record the model, the settings and the version."""
        if recipe.model is not None and not self._holds(recipe.model):
            recipe.model.save(self.path / MODEL)
        run = {
            "settings": recipe.describe(),
            "fitted_on": [job.name for job in fitted_on],
            "checksum": checksum(recipe),
        }
        with atomic_write(self.path / RUN) as partial:
            partial.write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")

    def pending(self, recipe: Recipe, jobs: list[Job]) -> list[Job]:
        """The jobs still to do. Results that are out of date are deleted, and the tables too."""
        run, done = checksum(recipe), set()
        for job in jobs:
            record = self.records.get(job.name)
            if record and self._is_done(job) and record.run == run and record.is_whole(self.path):
                done.add(job.name)
        held = {
            name.casefold(): record for name, record in self.records.items() if not record.failed
        }
        todo = [job for job in jobs if job.name not in done]
        for job in todo:
            record = held.get(job.name.casefold())
            if record and record.source != str(job.path) and not self._is_done(job):
                raise self._refusal(
                    f"for {record.source}, which those for {job.path} would replace"
                )
        names, sources = {job.name for job in todo}, {str(job.path) for job in jobs if job.info}
        stale = [
            name
            for name, record in self.records.items()
            if name not in done
            and (name in names or record.source in sources or record.failed or record.run != run)
        ]
        if todo or stale:
            for name in _SUMMARIES:
                remove(self.path / name)
        for name in stale:
            discard(self.path, name)
            del self.records[name]
        return todo

    def sweep(self) -> None:
        """Delete what killed processes left half written."""
        for folder in (self.path, self.path / RECORDS, self.path / THUMBNAILS):
            for path in folder.glob(f"{PARTIAL_PREFIX}*"):
                remove(path)

    def _is_done(self, job: Job) -> bool:
        """Whether a record is of this very file, which may since have moved with its folder."""
        record = self.records.get(job.name)
        if record is None or (record.stamp, record.row["file"]) != (job.stamp, job.keys["file"]):
            return False
        source = Path(record.source)
        return source == job.path or not source.exists() or source.samefile(job.path)

    def _holds(self, model: Model | None) -> bool:
        try:
            return model is not None and load_model(self.path / MODEL).to_json() == model.to_json()
        except InputError:
            return False

    def _earlier_run(self) -> dict[str, Any]:
        try:
            run = json.loads((self.path / RUN).read_bytes())
            return {
                "settings": dict(run["settings"]),
                "fitted_on": run["fitted_on"],
                "checksum": run["checksum"],
            }
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._refusal(f"whose {RUN} is missing or damaged") from error

    def _refusal(self, whose: str) -> InputError:
        return InputError(
            f"{self.path} holds results {whose}. Choose another output folder, or turn on "
            "`restart` to delete them and start again."
        )


def checksum(recipe: Recipe) -> str:
    """Equal for two recipes if, and only if, their results may share a table."""
    text = json.dumps([recipe.describe(), recipe.model and recipe.model.to_json()])
    return hashlib.sha256(text.encode()).hexdigest()
