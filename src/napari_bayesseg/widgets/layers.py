"""Putting overlays into the viewer, and remembering which layers are ours to update."""

import atexit
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import napari.layers
import numpy as np
from napari.settings import get_settings

from ..errors import InputError
from ..inputs.image import Image
from ..inputs.placement import Window, as_labels, as_shown, placement
from .changes import Version, version
from .overlays import Overlay


@dataclass(eq=False)
class Made:
    """How one of our layers came about.

    Attributes
    ----------
    shown : array
        What the layer was given. If it holds anything else, the user has replaced it.
    about : object
        What the widget that made the layer wants to find again, such as its `Outcome`.
    """

    image: Image
    overlay: Overlay
    shown: Any
    about: Any = None
    painted: bool = False


@dataclass(frozen=True, eq=False)
class Carry:
    """Says that new overlays are an edit of earlier ones, whose layers go on with any painting.

    Attributes
    ----------
    about : object
        The `Made.about` of the earlier layers.
    merged : tuple of int
        The classes that have become one, under the lowest of their labels.
    """

    about: Any
    merged: tuple[int, ...] = ()

    def relabelled(self, labels: Any) -> Any:
        """Painted classes as they are numbered after the edit."""
        if not self.merged:
            return labels
        return np.where(np.isin(labels, self.merged), min(self.merged), labels)


_made: WeakKeyDictionary[Any, Made] = WeakKeyDictionary()


def made(layer: Any) -> Made | None:
    """The record of a layer that the plugin added, or None for any other."""
    return None if layer is None else _made.get(layer)


def is_input_image(layer: Any) -> bool:
    """Whether this is an Image layer that is not one of our results."""
    return isinstance(layer, napari.layers.Image) and layer not in _made


def ours(viewer: Any, source: Any, groups: Collection[str]) -> list[tuple[Any, Made]]:
    """Our layers over the Image layer `source`, in those groups, oldest first."""
    return [
        (layer, record)
        for layer, record in list(_made.items())
        if record.image.layer is source
        and record.overlay.group in groups
        and layer in viewer.layers
    ]


def is_edited(layer: Any) -> bool:
    """Whether the user has changed our layer, by brush or from the console."""
    record = _made[layer]
    if record.painted or layer.data_raw is not record.shown:
        return True
    original = record.overlay.original
    return original is not None and not np.array_equal(record.overlay.levels[0], original)


def labels_of(layer: Any) -> Any:
    """What our Labels layer holds now, on the grid of the result's labels."""
    return as_labels(layer.data[0] if layer.multiscale else layer.data, _made[layer].image)


def painting(layer: Any) -> Version | None:
    """The version of our layer if the user has changed it. None if not, or if there is no layer."""
    return version(layer) if layer is not None and is_edited(layer) else None


def painted_copy(layer: Any) -> Any:
    """The labels of our layer, safe from further strokes. None wherever `painting` is."""
    return labels_of(layer).copy() if layer is not None and is_edited(layer) else None


def in_use(viewer: Any, source: Any, group: str, current: Any) -> tuple[Any, Any]:
    """Of our layers of a group, the one that the user means, and its `about`. Or two Nones.

    A visible one comes first, then the selected one, the one about `current`, and the newest.
    """
    active = viewer.layers.selection.active
    found = ours(viewer, source, [group])

    def rank(pair: tuple[Any, Made]) -> tuple[bool, ...]:
        layer, record = pair
        return layer.visible, layer.visible and layer is active, record.about is current

    if not found:
        return None, None
    layer, record = max(reversed(found), key=rank)
    return layer, record.about


def kept_note(layer: Any) -> str:
    """What to say of a painted layer that a new result has taken over from."""
    return (
        f"You painted on {layer.name!r}, so it was kept and hidden. To save it, show and select it."
    )


def require_present(viewer: Any, layer: Any) -> None:
    """Refuse to show a result whose image has gone."""
    if layer not in viewer.layers:
        raise InputError(f"{layer.name!r} was removed, so its result was dropped.")


def put_all(
    viewer: Any,
    image: Image,
    overlays: Sequence[Overlay],
    groups: Collection[str],
    about: Any,
    carry: Carry | None = None,
) -> Iterator[None]:
    """Make `overlays` the layers of those groups, yielding after each so the window can draw."""
    keys = {(overlay.group, overlay.key) for overlay in overlays}
    for layer, record in ours(viewer, image.layer, groups):
        stale = (record.overlay.group, record.overlay.key) not in keys
        if stale and layer in viewer.layers and not is_edited(layer):
            viewer.layers.remove(layer)
            yield
    for overlay in overlays:
        if carry is None or not _carried(viewer, image, overlay, about, carry):
            put(viewer, image, overlay, about)
        yield


def put(
    viewer: Any, image: Image, overlay: Overlay, about: Any = None, window: Window | None = None
) -> Any:
    """Update the overlay's layer, or add one if there is none or the user has edited it."""
    require_present(viewer, image.layer)
    levels = [as_shown(level, image) for level in overlay.levels]
    shown = levels if len(levels) > 1 else levels[0]
    record = Made(image, overlay, shown, about)
    keywords = {**placement(image, window), **overlay.style}
    layer = _updatable(viewer, image, overlay)
    if layer is not None and (layer.ndim, layer.multiscale) != (levels[0].ndim, len(levels) > 1):
        viewer.layers.remove(layer)
        layer = None
    if hasattr(levels[0], "dask"):
        _lazy.begin(viewer)
    if layer is None:
        layer = _new_layer(record, keywords)
        _made[layer] = record
        viewer.layers.append(layer)
    else:
        _update(layer, record, keywords)
    record.shown = layer.data_raw  # napari wraps a pyramid
    if hasattr(levels[0], "dask"):
        _lazy.layers.add(layer)
    return layer


def bring_forward(viewer: Any, layers: Sequence[Any]) -> None:
    """Raise these layers, and ours over them, if another image covers them."""
    order = list(viewer.layers)
    related = [
        index
        for index, layer in enumerate(order)
        if layer in layers or (layer in _made and _made[layer].image.layer in layers)
    ]
    above = [
        layer for index, layer in enumerate(order) if index > related[0] and index not in related
    ]
    images = [layer for layer in above if isinstance(layer, napari.layers.Image)]
    if any(layer.visible and layer.blending != "additive" for layer in images):
        viewer.layers.move_multiple(related, len(order))


def _carried(viewer: Any, image: Image, overlay: Overlay, about: Any, carry: Carry) -> bool:
    """Bring the earlier layer up to an edit, if there is one with something to keep."""
    require_present(viewer, image.layer)
    earlier = [
        (layer, record)
        for layer, record in ours(viewer, image.layer, [overlay.group])
        if record.about is carry.about and record.overlay.key == overlay.key
    ]
    if not earlier:
        return False
    layer, before = earlier[-1]
    original, keywords = before.overlay.original, {**placement(image), **overlay.style}
    if overlay.group in ("labels", "scales") and not carry.merged:
        overlay = replace(overlay, levels=before.overlay.levels, original=original)
        _update(layer, replace(before, overlay=overlay, about=about), keywords)
        return True
    if original is None or not is_edited(layer) or labels_of(layer).shape != original.shape:
        return False
    mine = labels_of(layer)
    strokes = carry.relabelled(mine) if overlay.group == "labels" else mine
    labels = np.where(mine != original, strokes, overlay.original)
    same = np.array_equal(labels, mine)
    shown = layer.data_raw if same else as_shown(labels, image)
    overlay = replace(overlay, levels=[mine if same else labels])
    if not same:
        # This clears napari's history, in which Undo would bring back classes that are gone.
        mode, layer.editable = layer.mode, False
        layer.editable, layer.mode = True, mode
    _update(layer, Made(image, overlay, shown, about, painted=True), keywords)
    return True


def _updatable(viewer: Any, image: Image, overlay: Overlay) -> Any:
    for layer, record in ours(viewer, image.layer, [overlay.group]):
        if record.overlay.key == overlay.key and not is_edited(layer):
            return layer
    return None


def _new_layer(record: Made, keywords: dict[str, Any]) -> Any:
    overlay = record.overlay
    keywords = {**keywords, "name": overlay.name, "visible": overlay.visible}
    keywords |= {"multiscale": len(overlay.levels) > 1}
    if overlay.kind == "image":
        return napari.layers.Image(record.shown, rgb=False, **keywords)
    layer = napari.layers.Labels(record.shown, **keywords)
    layer.events.paint.connect(_note_paint)
    layer.editable = isinstance(record.shown, np.ndarray)
    return layer


def _update(layer: Any, record: Made, keywords: dict[str, Any]) -> None:
    """Set only what differs, since each change redraws. The user's opacity is left alone."""
    overlay, before = record.overlay, _made.pop(layer)
    _made[layer] = record
    if record.shown is not before.shown:
        layer.data = record.shown
    for name, value in keywords.items():
        if name in overlay.style:
            differs = name != "opacity" and not _same(before.overlay.style.get(name), value)
        else:
            current = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            differs = not _same(current, value)
        if differs:
            setattr(layer, name, value)
    if layer.name == before.overlay.name:
        layer.name = overlay.name
    if overlay.visible and not layer.visible:
        layer.visible = True
    if overlay.kind == "labels":
        layer.editable = isinstance(record.shown, np.ndarray)


def _same(old: Any, new: Any) -> bool:
    if hasattr(new, "colors"):
        old, new = old.colors, new.colors
    if hasattr(new, "equals"):
        return bool(new.equals(old))
    return bool(np.array_equal(old, new) if isinstance(new, np.ndarray) else old == new)


def _note_paint(event: Any) -> None:
    _made[event.source].painted = True


class _LazyLayers:
    """Has napari draw off the GUI thread while any of our layers is computed as one pans.

    That is one of the user's saved preferences, so it is put back afterwards.
    """

    def __init__(self) -> None:
        self.layers: WeakSet[Any] = WeakSet()
        self._switched = False
        atexit.register(self._restore)

    def begin(self, viewer: Any) -> None:
        viewer.layers.events.removed.connect(self._on_removed)
        if not get_settings().experimental.async_:
            get_settings().experimental.async_ = self._switched = True

    def _on_removed(self, event: Any) -> None:
        if event.value in self.layers:
            self.layers.discard(event.value)
            if not self.layers:
                self._restore()

    def _restore(self) -> None:
        if self._switched:
            get_settings().experimental.async_ = self._switched = False


_lazy = _LazyLayers()
