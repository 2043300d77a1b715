"""The output folder: which run it belongs to, and what is left to do in it."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.atomic import writing_to
from ..files.labels import is_ours
from ..model import Model, load_model
from ..objects.settings import AnalysisSettings
from ..settings import Settings
from .jobs import ImageJob, label_names, thumbnail_name
from .ledger import RECORDS, Ledger
from .recipe import Recipe
from .records import Record, discard, load_records
from .settings import BatchSettings

RUN, MODEL, REPORT = "run.json", "model.json", "report.html"
IMAGES, CLASSES, OBJECTS, SPOTS = "images.csv", "classes.csv", "objects.csv", "spots.csv"
_SUMMARIES = (IMAGES, CLASSES, OBJECTS, REPORT)
# Other versions whose runs this one may finish, because it reads their records and models.
_RESUMED_VERSIONS = ("0.1.0",)


class OutputFolder:
    """Results of one recipe. Each step refuses before it changes any of them.

    Attributes
    ----------
    records : dict
        The finished images, by name.
    checksum : str
        Of the run's settings and model. Results share a table only if they share this.
    n_left_out : int
        How many finished images `pending` has found to be gone or changed.
    """

    def __init__(self, path: Path, jobs: list[ImageJob]) -> None:
        self.path, self.ledger, self._jobs = path, Ledger(path), jobs
        self.checksum, self.n_left_out = "", 0
        self._notes: tuple[str, ...] = ()
        self._by_stamp: dict[tuple[int, ...], list[ImageJob]] = {}
        for job in jobs:
            self._by_stamp.setdefault(tuple(job.stamp[:2]), []).append(job)
        with writing_to(path):
            self.records = load_records(path)

    def resume(self, recipe: Recipe) -> Recipe | None:
        """The recipe with the earlier run's model, or None if there is nothing to go on from."""
        if recipe.batch.restart or all(record.failed for record in self.records.values()):
            return None
        settings, fitted_on, self.checksum = self._earlier_run()
        self._require_same(settings, recipe.describe())
        if recipe.model is None and not recipe.batch.fit_each:
            if not fitted_on or not (self.path / MODEL).exists():
                raise self._refusal("of a saved model, and this run would fit a new one")
            paths = {str(job.path) for job in self._jobs}
            if not any(r.source in paths or self._is_input(r) for r in self.records.values()):
                raise self._refusal("of a model that was fitted on other images")
            recipe = replace(recipe, model=load_model(self.path / MODEL))
        texts = [_text(recipe.model)]
        if self._holds(recipe.model):  # another version may spell the same model differently
            texts.append((self.path / MODEL).read_text("utf-8"))
        if self.checksum not in [_checksum(settings, text) for text in texts]:
            raise self._refusal("of another model")
        return recipe

    def begin(self, recipe: Recipe) -> None:
        """Clear the folder for a new run, which shows before the fit whether it can be written."""
        kept = [MODEL] * self._holds(recipe.model)
        needed = [*_summaries(recipe), RUN, MODEL, *_outputs(recipe, self._jobs)]
        self._require_free([name for name in needed if name not in kept])
        if not self.ledger.exists():
            self.ledger.create()
        for name in self.records:
            discard(self.ledger, name)
        self.records = {}
        for name in self.ledger.names():
            if name not in kept:
                self.ledger.delete(name)

    def save_run(self, recipe: Recipe, fitted_on: list[ImageJob]) -> None:
        """Record the model, the settings and the version."""
        if recipe.model is not None and not self._holds(recipe.model):
            with self.ledger.writing(MODEL) as path:
                recipe.model.save(path)
        settings, names = recipe.describe(), [job.name for job in fitted_on]
        self.checksum = _checksum(settings, _text(recipe.model))
        run = {"settings": settings, "fitted_on": names, "checksum": self.checksum}
        with self.ledger.writing(RUN) as path:
            path.write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")

    def pending(self, recipe: Recipe, inputs: set[Path]) -> list[ImageJob]:
        """The jobs still to do. Afterwards `records` holds only what is true of the files today.

        Results that will be made again are deleted, and the tables too. Those of an image that is
        gone cannot be made again, so they stay on disk, and count once more if it comes back.
        """
        done = {job.name: job for job in self._jobs if self._is_done(job)}
        todo = [job for job in self._jobs if job.name not in done]
        others = {name: record for name, record in self.records.items() if name not in done}
        sources = {str(job.path) for job in self._jobs if job.info}
        names = {job.name.casefold(): job for job in todo}
        stale = []
        for name, record in others.items():
            job = names.get(name.casefold())
            redone = record.source in sources or (job and record.source == str(job.path))
            # A field that has lost its first channel's file now goes by another of its files.
            if job and job.channel_files and job.error and not Path(record.source).exists():
                redone = True
            if redone or record.failed or record.run != self.checksum or self._is_input(record):
                stale.append(name)
            elif job is not None:
                raise self._refusal(
                    f"for {record.source}, which those for {job.path} would replace"
                )
        self._require_free([*_summaries(recipe), *_outputs(recipe, todo)])
        for name in _summaries(recipe):
            self.ledger.delete(name)
        for name in stale:
            discard(self.ledger, name)
            del others[name]
        standing = [r for r in others.values() if not _was_seen(r, inputs, recipe) and r.stands()]
        self.n_left_out = len(others) - len(standing)
        standing += [self.records[name].following(job, self.path) for name, job in done.items()]
        self.records = {record.name: record for record in standing}
        return [replace(job, notes=job.notes + self._notes) for job in todo]

    def _require_free(self, names: list[str]) -> None:
        with writing_to(self.path):
            if (self.path / RECORDS).is_dir() and not self.ledger.exists():
                self._inherit()
        self.ledger.require_free(names)

    def _inherit(self) -> None:
        """Take over a folder of version 0.1.0, with the files of images that it left half done."""
        images = {*self.records, *(job.name for job in self._jobs)}
        labels = [x for name in images for x in label_names(name) if is_ours(self.path / x)]
        names = [*_SUMMARIES, RUN, MODEL, *map(thumbnail_name, images), *labels]
        self.ledger.create(name for name in names if (self.path / name).exists())

    def _is_done(self, job: ImageJob) -> bool:
        record = self.records.get(job.name)
        return (
            record is not None
            and record.run == self.checksum
            and record.answers(job)
            and record.is_whole(self.path)
        )

    def _is_input(self, record: Record) -> bool:
        """Whether the record's file is among this run's, under whatever name."""
        return any(map(record.is_of, self._by_stamp.get(tuple(record.stamp[:2]), ())))

    def _holds(self, model: Model | None) -> bool:
        try:
            return model is not None and load_model(self.path / MODEL).to_json() == model.to_json()
        except InputError:
            return False

    def _earlier_run(self) -> tuple[dict[str, Any], list[str], str]:
        try:
            run = json.loads((self.path / RUN).read_bytes())
            return dict(run["settings"]), run["fitted_on"], run["checksum"]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise self._refusal(f"whose {RUN} is missing or damaged") from error

    def _require_same(self, earlier: dict[str, Any], now: dict[str, Any]) -> None:
        # A setting that the earlier version lacked counts as left at its default.
        before = Recipe(BatchSettings(), Settings(), AnalysisSettings()).describe() | earlier
        if before["version"] in _RESUMED_VERSIONS and before["version"] != now["version"]:
            self._notes = (f"Done by version {now['version']}, in a run of {before['version']}.",)
            before["version"] = now["version"]
        for name, value in now.items():
            if before[name] != value:
                raise self._refusal(
                    f"made with {name} = {before[name]!r}, and this run has {value!r}"
                )

    def _refusal(self, whose: str) -> InputError:
        return InputError(
            f"{self.path} holds results {whose}. Choose another output folder, or turn on "
            "`restart` to delete them and start again."
        )


def _summaries(recipe: Recipe) -> list[str]:
    return [*_SUMMARIES, *[SPOTS] * ("spots" in recipe.objects.label_names)]


def _outputs(recipe: Recipe, jobs: list[ImageJob]) -> list[str]:
    readable = [job for job in jobs if not job.error]
    return [name for job in readable for name in (*job.outputs(recipe), thumbnail_name(job.name))]


def _was_seen(record: Record, inputs: set[Path], recipe: Recipe) -> bool:
    """Whether this run came across the record's file. If that gave no job, it is a mask, say."""
    source = Path(record.source)
    depth = None if recipe.batch.subfolders else 0 if recipe.batch.slices else 1
    return not inputs.isdisjoint([source, *source.parents[:depth]])


def _text(model: Model | None) -> str | None:
    return None if model is None else model.to_json()


def _checksum(settings: dict[str, Any], model_text: str | None) -> str:
    return hashlib.sha256(json.dumps([settings, model_text]).encode()).hexdigest()
