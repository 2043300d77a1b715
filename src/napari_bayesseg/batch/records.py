"""What is kept of each finished image. Writing its record is what makes an image finished."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..files.atomic import PARTIAL_PREFIX, atomic_write, remove
from ..files.labels import is_ours
from .jobs import LABEL_ENDINGS, THUMBNAILS

RECORDS = ".records"


@dataclass(frozen=True)
class Record:
    """One image's share of the tables.

    Attributes
    ----------
    name, stamp
        The job's.
    source : str
        The path of the image.
    run : str
        A checksum of the settings and the model that it was made with.
    row : dict
        Its row of images.csv.
    outputs : list of str
        The endings of its label files.
    classes, objects : str
        Its rows of those tables, as CSV. Kept as text, they are joined with no rounding.
    """

    name: str
    stamp: list[int]
    source: str
    run: str
    row: dict[str, Any]
    outputs: list[str]
    classes: str
    objects: str

    @property
    def failed(self) -> bool:
        """Whether the image gave an error in place of results."""
        return bool(self.row["error"])

    def is_whole(self, out: Path) -> bool:
        """Whether it succeeded, and its labels are still there."""
        paths = [out / f"{self.name}{ending}" for ending in self.outputs]
        return not self.failed and all(
            p.is_dir() or (p.is_file() and p.stat().st_size) for p in paths
        )

    def save(self, out: Path) -> None:
        """Write the record into the output folder."""
        with atomic_write(out / RECORDS / f"{self.name}.json") as partial:
            partial.write_text(json.dumps(asdict(self)), encoding="utf-8")


def load_records(out: Path) -> dict[str, Record]:
    """The records by name. One that is damaged counts as work not yet done."""
    records = {}
    for path in (out / RECORDS).glob("*.json"):
        if path.name.startswith(PARTIAL_PREFIX):
            continue
        try:
            stored = json.loads(path.read_bytes())
            records[path.stem] = Record(**{**stored, "name": path.stem})
        except (OSError, ValueError, TypeError):
            continue
    return records


def thumbnail_path(name: str) -> Path:
    """Where an image's thumbnail lies, within the output folder."""
    return Path(THUMBNAILS, f"{name}.jpg")


def discard(out: Path, name: str) -> None:
    """Delete an image's record and outputs, but never a file that someone else has written."""
    remove(out / RECORDS / f"{name}.json")
    remove(out / thumbnail_path(name))
    for ending in LABEL_ENDINGS:
        if (path := out / f"{name}{ending}").exists() and is_ours(path):
            remove(path)
