"""The tables and the report, put together from the records."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2
import pandas as pd

from ..files.formats import natural_key
from ..files.writing import write_csv, write_table
from ..model import Model
from .folder import CLASSES, IMAGES, OBJECTS, REPORT, SPOTS, OutputFolder
from .jobs import thumbnail_name
from .kinds import with_kinds
from .ledger import SET_ASIDE
from .recipe import Recipe
from .records import Record

_COUNTS = ("n_classes", "n_objects", "n_spots", "n_positive")


@dataclass(frozen=True, eq=False)
class BatchResult:
    """What `run_batch` did.

    Attributes
    ----------
    out : Path
        The output folder.
    images : DataFrame
        A row for each image, as in images.csv. `error` is empty where all went well.
    model : Model or None
        None if each image was fitted alone.
    n_resumed : int
        How many of the images an earlier run had finished.
    n_left_out : int
        How many images of earlier runs have no rows, because their files are gone or have changed.
    """

    out: Path
    images: pd.DataFrame
    model: Model | None
    n_resumed: int
    n_left_out: int

    @property
    def classes(self) -> pd.DataFrame:
        """classes.csv: a row for each class in each frame, and one for each image that failed."""
        return self._read(CLASSES)

    @property
    def objects(self) -> pd.DataFrame | None:
        """objects.csv, with a row for each object, or None if objects were not asked for."""
        return self._read(OBJECTS) if (self.out / OBJECTS).exists() else None

    @property
    def spots(self) -> pd.DataFrame | None:
        """spots.csv, with a row for each spot, or None if spots were not asked for."""
        return self._read(SPOTS) if "n_spots" in self.images else None

    @property
    def report(self) -> Path:
        """The HTML page with a thumbnail of each image."""
        return self.out / REPORT

    @property
    def n_failed(self) -> int:
        """How many images have an error in place of results."""
        return int((self.images["error"] != "").sum())

    @property
    def n_doubtful(self) -> int:
        """How many images are unlike the model."""
        return int(self.images["doubtful"].sum())

    @property
    def summary(self) -> str:
        """A sentence or two for the user."""
        total = len(self.images)
        counts = {
            "done earlier": self.n_resumed,
            "doubtful": self.n_doubtful,
            "failed": self.n_failed,
        }
        details = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        segmented = f"Segmented {total - self.n_failed} of {total} image{'s' * (total != 1)}"
        sentences = [f"{segmented} ({details})." if details else f"{segmented}."]
        if self.n_left_out:
            sentences.append(f"Left out {self.n_left_out} done earlier, now gone or changed.")
        if (self.out / SET_ASIDE).is_dir():
            sentences.append(f"Earlier files that were replaced are in {SET_ASIDE}.")
        return " ".join(sentences)

    def _read(self, name: str) -> pd.DataFrame:
        words = [*self.images.select_dtypes(exclude=["number", "bool"]), "name"]
        return pd.read_csv(self.out / name, converters=dict.fromkeys(words, str))


def summarise(folder: OutputFolder, recipe: Recipe, new: list[Record]) -> BatchResult:
    """Write the tables and the report. They do not depend on the order of the work."""
    records = [*folder.records.values(), *new]
    records.sort(key=lambda r: (natural_key(Path(r.row["file"])), r.row["scene"]))
    records = with_kinds(records, recipe.objects) if recipe.finds_kinds else records
    result = BatchResult(
        folder.path, _images(records), recipe.model, len(folder.records), folder.n_left_out
    )
    with folder.ledger.writing(CLASSES) as path:
        write_csv([record.classes for record in records], path)
    wanted = recipe.objects.label_names * recipe.batch.objects
    for field, name in (("objects", OBJECTS), ("spots", SPOTS)):
        if field in wanted:
            tables = [text for record in records if (text := getattr(record, field))]
            with folder.ledger.writing(name) as path:
                write_csv(tables or ["file,scene,frame,label\r\n"], path)
    with folder.ledger.writing(IMAGES) as path:
        write_table(result.images, path)
    with folder.ledger.writing(REPORT) as path:
        path.write_text(_report(result, recipe, records), encoding="utf-8", errors="replace")
    return result


def _images(records: list[Record]) -> pd.DataFrame:
    fullest = sorted((record.row for record in records), key=len, reverse=True)
    names = dict.fromkeys([*(name for row in fullest for name in row), "doubtful"])
    table = pd.DataFrame([record.row for record in records], columns=list(names))
    kinds = {**{name: "Int64" for name in _COUNTS if name in names}, "doubtful": "boolean"}
    return table.astype(kinds)


def _report(result: BatchResult, recipe: Recipe, records: list[Record]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    finished = [record for record in records if not record.failed]
    finished.sort(key=lambda r: -(1 + r.row["misfit"]) * r.row["doubtful"])
    return environment.get_template(REPORT).render(
        summary=result.summary,
        classes=recipe.model.classes if recipe.model else (),
        settings=recipe.describe(),
        failed=[record.row for record in records if record.failed],
        finished=[
            (r.row, quote(thumbnail_name(r.name), errors="surrogateescape")) for r in finished
        ],
    )
