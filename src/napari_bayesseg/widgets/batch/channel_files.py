"""From the channels of the viewer's layers to those of the files that a batch reads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from ...batch.patterns import CHANNEL, NamePattern
from ...errors import InputError
from ...files.formats import stem
from ..objects.channels import Channel
from ..opening import FILE_CHANNEL

_WORD = r"[^_\-. ]"


def files_of(channels: Sequence[Channel]) -> list[Path]:
    """The files of one field's channels. Raises `InputError` if a batch could not read them so."""
    layers = list(dict.fromkeys(channel.layer for channel in channels))
    paths = list(dict.fromkeys(layer.source.path for layer in layers))
    if len(layers) > 1:
        if unsaved := [layer for layer in layers if not layer.source.path]:
            raise InputError(f"{unsaved[0].name!r} did not come from a file, as a batch needs.")
        in_one = len(paths) == 1 and all(FILE_CHANNEL in layer.metadata for layer in layers)
        if not in_one and len(paths) < len(channels):
            raise InputError(
                "A batch takes its channels from one file, or from one file each. Open the field "
                "with the BayesSeg reader, and choose the channels again."
            )
    return [Path(path) for path in paths if path]


def groups(pattern: str, files: Sequence[Path]) -> bool:
    """Whether the pattern takes these files for different channels of one field."""
    with suppress(InputError):
        names = NamePattern(pattern)
        if CHANNEL in names.columns and all(found := [names.match(path) for path in files]):
            fields = {names.without_channel(path) for path in files}
            return len(fields) == 1 and len({x[CHANNEL] for x in found if x}) == len(files)
    return False


def guessed_pattern(files: Sequence[Path]) -> str:
    """A pattern that groups the files of one field. Raises `InputError` if none is plain."""
    stems = [stem(path) for path in files]
    before = _shared_start(stems)
    after = _shared_start([name[::-1] for name in stems])[::-1]
    # The channel is the number that the names differ in, as in D03f00d1, or else a whole word.
    numbered = all(name[len(before) :][:1].isdigit() for name in stems)
    before = re.sub(r"\d+$" if numbered else f"{_WORD}+$", "", before)
    after = re.sub(r"^\d+" if numbered else f"^{_WORD}+", "", after)
    start = "*" * (len(before) > 1) + before[-1:]
    pattern = f"{start}{{{CHANNEL}}}{after[:1]}" + re.sub(f"{_WORD}+", "*", after[1:])
    if not groups(pattern, files):
        raise InputError(
            f"The channels are in the files {', '.join(path.name for path in files)}. Enter a Name "
            "pattern that fits them, such as {well}_{channel}, and copy again."
        )
    return pattern


def _shared_start(names: Sequence[str]) -> str:
    letters = takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    return "".join(column[0] for column in letters)


def in_batch(value: Any, pattern: str) -> Any:
    """A `Channel` as `run_batch` knows it under this pattern. Anything else stays as it is."""
    if not isinstance(value, Channel):
        return value
    layer = value.layer
    if layer.source.path and groups(pattern, [path := Path(layer.source.path)]):
        return (NamePattern(pattern).match(path) or {})[CHANNEL]
    return layer.metadata.get(FILE_CHANNEL, value.index)
