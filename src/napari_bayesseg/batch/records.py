"""What is kept of each finished image. Writing its record is what makes an image finished."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..files.atomic import PARTIAL_PREFIX, atomic_write, remove
from ..files.formats import is_zarr
from ..files.lazy import stamp
from .fingerprints import fingerprint
from .jobs import ImageJob, label_names, thumbnail_name
from .ledger import RECORDS, Ledger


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
    classes, objects, spots : str
        Its rows of those tables, as CSV. Kept as text, they are joined with no rounding.
    fingerprints : list of str, or None
        The job's. Version 0.1.0 kept none.
    """

    name: str
    stamp: list[int]
    source: str
    run: str
    row: dict[str, Any]
    outputs: list[str]
    classes: str
    objects: str
    fingerprints: list[str] | None = None
    spots: str = ""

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

    def is_of(self, job: ImageJob) -> bool:
        """Whether it was made from this very file, which may since have been moved or renamed."""
        source = Path(self.source)
        return (
            bool(job.stamp)
            and self.stamp[:2] == job.stamp[:2]
            and (self.fingerprints or job.fingerprints)[:1] == job.fingerprints[:1]
            and (source == job.path or not os.path.exists(source) or source.samefile(job.path))
        )

    def answers(self, job: ImageJob) -> bool:
        """Whether it is what the job would give: neither the file nor its masks have changed."""
        # The stamp alone does not show a change to a store's chunks.
        if self.fingerprints is None and is_zarr(job.path):
            return False
        return (
            self.is_of(job)
            and self.fingerprints in (None, job.fingerprints)
            and (self.stamp, self.row.get("mask", "")) == (job.stamp, job.mask_names)
            and all(self.row.get(key) == value for key, value in job.keys.items())
        )

    def stands(self) -> bool:
        """Whether its file is still where it was, and unchanged."""
        source = Path(self.source)
        now = fingerprint(source)
        unchanged = bool(now) and (self.fingerprints or [now])[0] == now
        return unchanged and self.stamp[:2] == stamp(source)[:2]

    def following(self, job: ImageJob, out: Path) -> "Record":
        """The record of a job that it answers, saved again if the file has moved."""
        record = replace(self, source=str(job.path), fingerprints=job.fingerprints)
        if record != self:
            record.save(out)
        return record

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


def discard(ledger: Ledger, name: str) -> None:
    """Delete an image's record, and those of its outputs that are as the batch wrote them."""
    remove(ledger.out / RECORDS / f"{name}.json")
    for output in (thumbnail_name(name), *label_names(name)):
        ledger.delete(output)
