"""Turning parts of a file's name into columns."""

import glob
import re
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import InputError
from ..files.formats import stem

# Matching takes longer with each gap, and no naming scheme needs more.
_MAX_GAPS = 10
CHANNEL = "channel"
"""The part of a pattern that tells the files of one field apart."""
_EXAMPLE = "such as {well}_s{field} for A01_s2.tif"


class NamePattern:
    """A pattern such as ``{well}_s{field}``. A field takes as little as it can, and ``*`` as much.

    With ``/`` in it, a pattern also covers the folders just above the file.
    """

    def __init__(self, text: str, reserved: Collection[str] = ()) -> None:
        parts = re.split(r"(\{[^{}]*\}|\*+)", text) if isinstance(text, str) else [""]
        literals, gaps = parts[::2], parts[1::2]
        self.columns = [gap[1:-1] for gap in gaps if gap.startswith("{")]
        if fault := _fault(literals, gaps, self.columns, reserved):
            raise InputError(f"The pattern {text!r} {fault}. Write one {_EXAMPLE}.")
        self._depth = "".join(literals).count("/")
        self._expression = re.compile(_joined(parts, re.escape, "([^/]+?)", "[^/]*"))
        self._glob = _joined(parts, glob.escape, "?*", "*")

    def match(self, path: Path) -> dict[str, str] | None:
        """The text of each column. The pattern may leave out the suffix, or spell it."""
        found = self._search(path)
        return found and dict(zip(self.columns, found.groups(), strict=True))

    def without_channel(self, path: Path) -> str:
        """The path of a file that fits, less the text of its `CHANNEL`."""
        found = self._search(path)
        assert found is not None
        start, stop = found.span(1 + self.columns.index(CHANNEL))
        above = path.parts[: -1 - self._depth]
        return "/".join([*above, found.string[:start] + found.string[stop:]])

    def _search(self, path: Path) -> re.Match[str] | None:
        folders = path.parts[-1 - self._depth : -1]
        for name in (stem(path), path.name):
            text = "/".join([*folders, name])
            # A glob fails at once, where the expression would try every way to share the name out.
            if fnmatchcase(text, self._glob) and (found := self._expression.fullmatch(text)):
                return found
        return None


def _joined(parts: list[str], escape: Callable[[str], str], field: str, star: str) -> str:
    """The pattern in another syntax. Its parts are text and gaps in turn."""
    return "".join(
        (field if part.startswith("{") else star) if i % 2 else escape(part)
        for i, part in enumerate(parts)
    )


def _fault(
    literals: list[str], gaps: list[str], columns: list[str], reserved: Collection[str]
) -> str | None:
    if not columns:
        return "has no column name in braces"
    if any(brace in literal for literal in literals for brace in "{}"):
        return "has a brace without its partner"
    if not all(column.isidentifier() for column in columns):
        return "needs one word between each pair of braces"
    if taken := [c for i, c in enumerate(columns) if c in reserved or c in columns[:i]]:
        return f"makes a second column called {taken[0]}"
    if not all(literals[1:-1]):
        return "has nothing to show where one part ends and the next begins"
    if len(gaps) > _MAX_GAPS:
        return f"has more than {_MAX_GAPS} parts"
    return None
