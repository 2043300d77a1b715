"""Telling whether layers have changed since a result was made from them."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import napari.layers
import numpy as np
from qtpy.QtCore import QObject, QTimer

# Undo fires no event of its own, so labels are summed too, where that takes no noticeable time.
# Elsewhere it shows in the number of steps that can be redone.
MOST_SUMMED_BYTES = 2**26
PAUSE_MS = 200
_RELEVANT_EVENTS = ("data", "paint", "scale", "units", "visible", "removed", "active", "features")

_counts: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


class LayerVersion(NamedTuple):
    """Two of one layer are equal if it did not change between them."""

    pixels: tuple[int, int]
    calibration: tuple[Any, ...]


def version(layer: Any) -> LayerVersion:
    """The layer's version now."""
    if layer not in _counts:
        _counts[layer] = 0
        for name in ("data", "paint"):
            if name in layer.events:
                layer.events[name].connect(_on_change)
    data, checksum = layer.data, 0
    if isinstance(layer, napari.layers.Labels):
        small = isinstance(data, np.ndarray) and data.nbytes <= MOST_SUMMED_BYTES
        checksum = (
            zlib.crc32(np.ascontiguousarray(data).data) if small else len(layer._redo_history)
        )
    return LayerVersion((_counts[layer], checksum), (*layer.scale, *map(str, layer.units)))


def mark_changed(layer: Any) -> None:
    """Count whatever has been made from this layer as out of date."""
    if layer in _counts:
        _counts[layer] += 1


def _on_change(event: Any) -> None:
    mark_changed(event.source)


class LayerVersions:
    """Some layers as they were when a piece of work began."""

    def __init__(self, layers: Iterable[Any] = ()) -> None:
        self._versions = {layer: version(layer) for layer in layers}

    def __or__(self, later: "LayerVersions") -> "LayerVersions":
        both = LayerVersions()
        both._versions = self._versions | later._versions
        return both

    def changed(self) -> list[Any]:
        """Those whose contents or pixel size are different now."""
        return [layer for layer, then in self._versions.items() if version(layer) != then]

    def is_current(self, layer: Any) -> bool:
        """Whether this is one of them, and has not changed."""
        return layer in self._versions and version(layer) == self._versions[layer]

    def renew(self, layer: Any) -> None:
        """Take a layer as it is now."""
        self._versions[layer] = version(layer)

    def has_other_pixels(self, layer: Any) -> bool:
        """Whether the contents of one of them are different now."""
        return version(layer).pixels != self._versions[layer].pixels


class LayerWatch(QObject):
    """Calls `action` when the user pauses after changing, choosing or removing layers."""

    def __init__(self, parent: QObject, action: Callable[[], None]) -> None:
        super().__init__(parent)
        self._painted: WeakSet[Any] = WeakSet()
        self.timer = QTimer(self)
        self.timer.setSingleShot(True)
        self.timer.setInterval(PAUSE_MS)
        self.timer.timeout.connect(action)

    def notice(self, event: Any) -> None:
        """Take any event of the layer list, of a layer in it, or of the selection."""
        if event.type == "paint":
            self._painted.add(event.sources[0])
        may_be_undo = event.type == "set_data" and event.sources[0] in self._painted
        if may_be_undo or event.type in _RELEVANT_EVENTS:
            self.timer.start()
