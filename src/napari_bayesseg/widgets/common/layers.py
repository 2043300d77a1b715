"""Adding and updating result layers, without ever overwriting what the user has painted."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import napari.layers
import numpy as np

from ...errors import InputError
from ...inputs.image import Image
from ...inputs.placement import Window, as_labels, as_shown, placement
from ...model import Model
from .changes import LayerVersion, version
from .layer_spec import LayerSpec


@dataclass(eq=False)
class LayerRecord:
    """How one of our layers came about.

    Attributes
    ----------
    shown : array
        What the layer was given. If it holds anything else, the user has replaced it.
    owner : object
        What the widget that made the layer wants to find again, such as its `Outcome`.
    """

    image: Image
    spec: LayerSpec
    shown: Any
    owner: Any = None
    painted: bool = False


@dataclass(frozen=True, eq=False)
class ClassEdit:
    """A renaming, merge or tick. The layers of the edited result go on, with any painting.

    Attributes
    ----------
    owner : object
        The `LayerRecord.owner` of those layers.
    model : Model
        The model after the edit.
    merged : tuple of int
        The classes that have become one, under the lowest of their labels.
    """

    owner: Any
    model: Model
    merged: tuple[int, ...] = ()

    @property
    def changes_objects(self) -> bool:
        """Whether objects would come out differently."""
        before = self.owner.result.model
        return bool(self.merged) or self.model.object_labels != before.object_labels

    def relabelled(self, labels: Any) -> Any:
        """Painted classes as they are numbered after the edit."""
        if not self.merged:
            return labels
        return np.where(np.isin(labels, self.merged), min(self.merged), labels)


_records: WeakKeyDictionary[Any, LayerRecord] = WeakKeyDictionary()


def record_of(layer: Any) -> LayerRecord | None:
    """The record of a layer that the plugin added, or None for any other."""
    return None if layer is None else _records.get(layer)


def is_input_image(layer: Any) -> bool:
    """Whether this is an Image layer that is not one of our results."""
    return isinstance(layer, napari.layers.Image) and layer not in _records


def result_layers(
    viewer: Any, source: Any, groups: Collection[str]
) -> list[tuple[Any, LayerRecord]]:
    """Our layers over the Image layer `source`, in those groups, oldest first."""
    return [
        (layer, record)
        for layer, record in list(_records.items())
        if record.image.layer is source and record.spec.group in groups and layer in viewer.layers
    ]


def is_edited(layer: Any) -> bool:
    """Whether the user has changed our layer, by brush or from the console."""
    record = _records[layer]
    if record.painted or layer.data_raw is not record.shown:
        return True
    original = record.spec.original
    return original is not None and not np.array_equal(record.spec.levels[0], original)


def labels_of(layer: Any) -> Any:
    """What our Labels layer holds now, on the grid of the result's labels."""
    return as_labels(layer.data[0] if layer.multiscale else layer.data, _records[layer].image)


def painting(layer: Any) -> LayerVersion | None:
    """The version of our layer if the user has changed it. None if not, or if there is no layer."""
    return version(layer) if layer is not None and is_edited(layer) else None


def painted_copy(layer: Any) -> Any:
    """The labels of our layer, safe from further strokes. None wherever `painting` is."""
    return labels_of(layer).copy() if layer is not None and is_edited(layer) else None


def release_painting(layer: Any) -> None:
    """Let the next result overwrite a painted layer, whose painting is kept elsewhere."""
    record = _records[layer]
    record.spec = replace(record.spec, original=None)
    record.shown, record.painted = layer.data_raw, False
    _clear_undo(layer)


def in_use(viewer: Any, source: Any, group: str, current: Any) -> tuple[Any, Any]:
    """Of our layers of a group, the one that the user means, and its `owner`. Or two Nones.

    A visible one comes first, then the selected one, the one about `current`, and the newest.
    """
    active = viewer.layers.selection.active
    found = result_layers(viewer, source, [group])

    def rank(pair: tuple[Any, LayerRecord]) -> tuple[bool, ...]:
        layer, record = pair
        return layer.visible, layer.visible and layer is active, record.owner is current

    if not found:
        return None, None
    layer, record = max(reversed(found), key=rank)
    return layer, record.owner


def kept_note(layer: Any) -> str:
    """What to say of a painted layer that a new result has taken over from."""
    return (
        f"You painted on {layer.name!r}, so it was kept and hidden. To save it, show and select it."
    )


def require_present(viewer: Any, layer: Any) -> None:
    """Refuse to show a result whose image has gone."""
    if layer not in viewer.layers:
        raise InputError(f"{layer.name!r} was removed, so its result was dropped.")


def show_layers(
    viewer: Any,
    image: Image,
    specs: Sequence[LayerSpec],
    groups: Collection[str],
    owner: Any,
    edit: ClassEdit | None = None,
) -> Iterator[None]:
    """Make `specs` the layers of those groups, yielding after each so the window can draw."""
    keys = {(spec.group, spec.key) for spec in specs}
    for layer, record in result_layers(viewer, image.layer, groups):
        stale = (record.spec.group, record.spec.key) not in keys
        if stale and layer in viewer.layers and not is_edited(layer):
            viewer.layers.remove(layer)
            yield
    for spec in specs:
        if edit is None or not _apply_edit(viewer, image, spec, owner, edit):
            show_layer(viewer, image, spec, owner)
        yield


def show_layer(
    viewer: Any, image: Image, spec: LayerSpec, owner: Any = None, window: Window | None = None
) -> Any:
    """Update the spec's layer, or add one if there is none or the user has edited it."""
    require_present(viewer, image.layer)
    levels = [as_shown(level, image) for level in spec.levels]
    shown = levels if len(levels) > 1 else levels[0]
    record = LayerRecord(image, spec, shown, owner)
    keywords = {**placement(image, window), **spec.style}
    layer = _updatable(viewer, image, spec)
    if layer is not None and (layer.ndim, layer.multiscale) != (levels[0].ndim, len(levels) > 1):
        viewer.layers.remove(layer)
        layer = None
    if layer is None:
        layer = _new_layer(record, keywords)
        _records[layer] = record
        _insert(viewer, layer)
    else:
        _update(layer, record, keywords)
    record.shown = layer.data_raw  # napari wraps a pyramid
    return layer


def bring_forward(viewer: Any, layers: Sequence[Any]) -> None:
    """Raise these layers, and ours over them, if another image covers them."""
    order = list(viewer.layers)
    related = [
        index
        for index, layer in enumerate(order)
        if layer in layers or (layer in _records and _records[layer].image.layer in layers)
    ]
    above = [
        layer for index, layer in enumerate(order) if index > related[0] and index not in related
    ]
    images = [layer for layer in above if isinstance(layer, napari.layers.Image)]
    if any(layer.visible and layer.blending != "additive" for layer in images):
        viewer.layers.move_multiple(related, len(order))


def _apply_edit(viewer: Any, image: Image, spec: LayerSpec, owner: Any, edit: ClassEdit) -> bool:
    """Bring the earlier layer up to an edit, if there is one with something to keep."""
    require_present(viewer, image.layer)
    earlier = [
        (layer, record)
        for layer, record in result_layers(viewer, image.layer, [spec.group])
        if record.owner is edit.owner and record.spec.key == spec.key
    ]
    if not earlier:
        return False
    layer, before = earlier[-1]
    original, keywords = before.spec.original, {**placement(image), **spec.style}
    if spec.group in ("labels", "scales") and not edit.merged:
        spec = replace(spec, levels=before.spec.levels, original=original)
        _update(layer, replace(before, spec=spec, owner=owner), keywords)
        return True
    if original is None or not is_edited(layer) or labels_of(layer).shape != original.shape:
        return False
    mine = labels_of(layer)
    strokes = edit.relabelled(mine) if spec.group == "labels" else mine
    labels = np.where(mine != original, strokes, spec.original)
    same = np.array_equal(labels, mine)
    shown = layer.data_raw if same else as_shown(labels, image)
    spec = replace(spec, levels=[mine if same else labels])
    if not same:
        _clear_undo(layer)  # Undo would bring back classes that are gone
    _update(layer, LayerRecord(image, spec, shown, owner, painted=True), keywords)
    return True


def _clear_undo(layer: Any) -> None:
    """napari drops a layer's history when it stops being editable."""
    mode, layer.editable = layer.mode, False
    layer.editable, layer.mode = True, mode


def _updatable(viewer: Any, image: Image, spec: LayerSpec) -> Any:
    for layer, record in result_layers(viewer, image.layer, [spec.group]):
        if record.spec.key == spec.key and not is_edited(layer):
            return layer
    return None


def _new_layer(record: LayerRecord, keywords: dict[str, Any]) -> Any:
    spec = record.spec
    keywords = {**keywords, "name": spec.name, "visible": spec.visible}
    keywords |= {"multiscale": len(spec.levels) > 1}
    if spec.kind == "image":
        return napari.layers.Image(record.shown, rgb=False, **keywords)
    layer = napari.layers.Labels(record.shown, **keywords)
    layer.events.paint.connect(_note_paint)
    layer.editable = isinstance(record.shown, np.ndarray)
    return layer


def _insert(viewer: Any, layer: Any) -> None:
    """Add a layer, but leave a layer of strokes that is being drawn on selected and in view."""
    active = viewer.layers.selection.active
    is_strokes = isinstance(active, napari.layers.Labels) and active not in _records
    is_drawn_on = is_strokes and active.mode != "pan_zoom"
    viewer.layers.insert(len(viewer.layers) - (is_drawn_on and active is viewer.layers[-1]), layer)
    if is_drawn_on:
        viewer.layers.selection.active = active


def _update(layer: Any, record: LayerRecord, keywords: dict[str, Any]) -> None:
    """Set only what differs, since each change redraws. The user's opacity is left alone."""
    spec, before = record.spec, _records.pop(layer)
    _records[layer] = record
    if record.shown is not before.shown:
        layer.data = record.shown
    for name, value in keywords.items():
        if name in spec.style:
            differs = name != "opacity" and not _same(before.spec.style.get(name), value)
        else:
            current = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            differs = not _same(current, value)
        if differs:
            setattr(layer, name, value)
    if layer.name == before.spec.name:
        layer.name = spec.name
    if spec.visible and not layer.visible:
        layer.visible = True
    if spec.kind == "labels":
        layer.editable = isinstance(record.shown, np.ndarray)
        layer.events.features()  # tells other widgets, even if only the model is new


def _same(old: Any, new: Any) -> bool:
    if hasattr(new, "colors"):
        old, new = getattr(old, "colors", None), new.colors
    if hasattr(new, "equals"):
        return bool(new.equals(old))
    return bool(np.array_equal(old, new) if isinstance(new, np.ndarray) else old == new)


def _note_paint(event: Any) -> None:
    _records[event.source].painted = True
