"""Which files of an output folder a batch wrote. Every output is written and deleted here."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files.atomic import PARTIAL_PREFIX, atomic_write, remove, writing_to
from .fingerprints import content_digest

RECORDS = ".records"
SET_ASIDE = "from-0.1.0"
# Version 0.1.0 kept no checksums, so any file of its folders may since have been corrected.
_UNKNOWN = "unknown"
_NAMED = 3


@dataclass(frozen=True)
class Ledger:
    """A checksum of each output, in a file of its own so that workers need no lock.

    An entry is written before its output appears. However a run is killed, it leaves no output
    that the next run would take for the user's. Names are relative to `out`.
    """

    out: Path

    def exists(self) -> bool:
        """Whether a batch has begun here."""
        return self._entries.is_dir()

    def create(self, inherited: Iterable[str] = ()) -> None:
        """Start the ledger. The `inherited` files may be moved to `SET_ASIDE`, but not deleted."""
        with atomic_write(self._entries) as partial:
            partial.mkdir()
            for name in inherited:
                _enter(partial / name, _UNKNOWN)

    def names(self) -> list[str]:
        """All that a batch has written and not deleted."""
        entries = (path for path in self._entries.rglob("*") if path.is_file())
        return [path.relative_to(self._entries).as_posix() for path in entries]

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to go on if writing under these names would destroy someone's work."""
        if taken := [name for name in names if not self._is_free(name)]:
            more = f" and {len(taken) - _NAMED} more" * (len(taken) > _NAMED)
            raise InputError(
                f"{self.out} holds {', '.join(taken[:_NAMED])}{more}, which a batch did not write "
                "or someone has changed since. This run would replace that work. Move or rename "
                "it, or choose another output folder."
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a temporary path, whose file or store becomes the output `name` if all goes well."""
        path = self.out / name
        with writing_to(path), self._scratch() as scratch:
            staged = scratch / path.name
            yield staged
            digest = content_digest(staged)
            self.delete(name)
            self.require_free([name])
            _enter(self._entries / name, digest)
            path.parent.mkdir(exist_ok=True)
            staged.rename(path)

    def delete(self, name: str) -> None:
        """Delete an output, unless it is not a batch's or has been changed."""
        path = self.out / name
        if not self._is_free(name):
            return
        with writing_to(path):
            if os.path.lexists(path) and self._entry(name) == _UNKNOWN:
                (self.out / SET_ASIDE / name).parent.mkdir(parents=True, exist_ok=True)
                path.rename(self.out / SET_ASIDE / name)
            elif os.path.lexists(path):
                # A store leaves in one step: half of one would pass for the user's.
                with self._scratch() as scratch:
                    path.rename(scratch / path.name)
            (self._entries / name).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Delete what killed runs left half written."""
        for path in (self.out / RECORDS).glob(f"{PARTIAL_PREFIX}*"):
            remove(path)

    @property
    def _entries(self) -> Path:
        return self.out / RECORDS / ".written"

    def _entry(self, name: str) -> str | None:
        path = self._entries / name
        return path.read_text("ascii", "replace") if path.is_file() else None

    def _is_free(self, name: str) -> bool:
        """Whether nothing has this name, or only what a batch may clear away."""
        path = self.out / name
        if not os.path.lexists(path):
            return True
        with writing_to(path):
            if (entry := self._entry(name)) == _UNKNOWN:
                return not os.path.lexists(self.out / SET_ASIDE / name)
            return entry is not None and entry == content_digest(path)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=self.out / RECORDS))
        try:
            yield folder
        finally:
            remove(folder)


def _enter(path: Path, digest: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(digest, "ascii")
