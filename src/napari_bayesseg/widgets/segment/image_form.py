"""The controls that say what to segment: the layer, its axes, channels, regions and strokes."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import napari.layers
from magicgui.widgets import ComboBox
from psygnal import Signal

from ...errors import InputError
from ...inputs.channels import channel_names
from ...inputs.image import AXES_HELP
from ...inputs.layers import guess_axes, image_from_layer
from ..common.controls import Note, TickList, button, column, entry, explained, folded, row, tick
from ..common.forms import parse_spacing, spacing_text
from ..common.layer_choice import LayerChoice
from ..common.layer_input import LayerInput
from ..common.layers import is_input_image, record_of
from ..common.panel import Panel
from .image_defaults import first_guess, kind_of, read_like, same_channels_by_file, summary
from .regions import new_shapes
from .strokes import has_strokes, new_strokes

_LAYER_EVENTS = ("data", "scale", "units", "axis_labels")
_ANNOTATIONS = {
    "include": "Segment only inside this Shapes or Labels layer.",
    "exclude": "Leave out what this Shapes or Labels layer covers, such as folds and pen marks.",
    "scribbles": "A Labels layer with a few strokes as examples: label 1 on one kind of region, 2 "
    "on another. They keep their class.",
}
_TITLES = {"include": "Include", "exclude": "Exclude", "scribbles": "Strokes"}


class ImageForm:
    """Reads as a `LayerInput`. What was entered for a layer comes back with it."""

    changed = Signal()
    switched = Signal()
    """Another image has been chosen."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._viewer = panel, panel.viewer
        self._remembered: dict[Any, LayerInput] = {}
        self._layer: Any = None
        self._guess, self._filling = "", False
        self.image = LayerChoice(
            panel, is_input_image, "Image", "The image to segment.", optional=False
        )
        self.axes = entry("Axes", AXES_HELP)
        self.level = explained(
            ComboBox(label="Level"), "The resolution to work at. Coarser levels are much quicker."
        )
        self.summary = Note()
        self.spacing = entry(
            "Pixel size (µm)",
            "For each of Z, Y and X, in the order of the axes and at full resolution. Leave it "
            "empty to use the size that the layer or its file has.",
        )
        self.channels = TickList("The channels, and other layers, to segment together.")
        self.through = tick(
            "Shapes cover every slice and frame",
            "Untick it to have each shape count only on the slice or frame where it is drawn.",
            value=True,
        )
        self.annotations = {name: self._annotation_choice(name) for name in _ANNOTATIONS}
        self.teach = tick(
            "The strokes are the only classes",
            "Teach ticks this. Untick it to have Run find other classes too, and to leave this "
            "image out of the teaching of others.",
        )
        rows = map(self._annotation_row, _ANNOTATIONS)
        self._rows = column(self.spacing, *rows, self.teach, self.through)
        self.fold = folded("Channels, regions, strokes", self.channels, self._rows)
        self._connect()
        selected = [x for x in self.image.layers if x in self._viewer.layers.selection]
        if selected:
            self.image.value = selected[0]
        self._on_switch()
        paths = {layer.source.path for layer in selected}
        if len(paths) == 1 and None not in paths:  # selected layers of one file are its channels
            self.channels.ticked = [*self.channels.ticked, *selected]

    @property
    def value(self) -> LayerInput:
        """What is entered. Raises `InputError` if it cannot be used."""
        if self._layer is None:
            raise InputError("There is no image. Open one, or try File > Open Sample > BayesSeg.")
        source = self._entered()
        image = image_from_layer(source.layer, source.axes, level=source.level)
        sizes = parse_spacing(self.spacing.value)
        if sizes and len(sizes) == 1 and len(image.space_axes) == 2:
            sizes *= 2  # one number serves for square pixels
        source = replace(source, spacing=sizes)
        own, ticked = len(channel_names(image)), self.channels.ticked
        kept = [item for item in ticked if isinstance(item, int)] if own > 1 else [0]
        if len(kept) == own:
            return source
        if not ticked:
            raise InputError("No channel is ticked. Tick one under Channels, regions, strokes.")
        return replace(source, channels=(*kept, *range(own, own * len(source.layers))))

    def enter(self, source: LayerInput, names: Collection[str]) -> None:
        """Choose a layer, its axes and level, and the layers that have these channel names."""
        self.image.value = source.layer
        self.axes.value, self.level.value = source.axes, source.level
        named = [layer for layer in self.image.layers if layer.name in names]
        self.channels.ticked = [*self.channels.ticked, *named]

    def selected(self) -> list[LayerInput]:
        """A source for each Image layer selected in the viewer, read like the current one."""
        current = self.value
        layers = [x for x in self.image.layers if x in self._viewer.layers.selection]
        if current.others:
            return same_channels_by_file(current, layers, self.image.layers)
        if not layers:
            raise InputError("No image is selected. Ctrl-click some in the layer list first.")
        known = {**self._remembered, current.layer: current}
        return [read_like(current, known.get(layer) or first_guess(layer)) for layer in layers]

    def taught(self) -> tuple[LayerInput, ...]:
        """The images with strokes that teach, if they have the channels of the current one."""
        current = self.value
        known = {**self._remembered, current.layer: current}
        sources = (known[layer] for layer in self._viewer.layers if layer in known)
        present = set(self._viewer.layers)
        return tuple(
            source
            for source in sources
            if source.teach
            and present >= {*source.layers, *source.annotations}
            and has_strokes(source.scribbles)
            and kind_of(source) == kind_of(current)
        )

    def _annotation_choice(self, name: str) -> LayerChoice:
        def accepts(layer: Any) -> bool:
            if (record := record_of(layer)) is not None:
                return name != "scribbles" and record.spec.group in ("foreground", "objects")
            is_shapes = isinstance(layer, napari.layers.Shapes)
            return isinstance(layer, napari.layers.Labels) or (is_shapes and name != "scribbles")

        return LayerChoice(self._panel, accepts, _TITLES[name], _ANNOTATIONS[name], optional=True)

    def _annotation_row(self, name: str) -> Any:
        new = button(
            "New", "Add a layer to draw in, and choose it.", partial(self.new_annotation, name)
        )
        new.max_width = 50
        return row(self.annotations[name], new, label=_TITLES[name])

    def new_annotation(self, name: str) -> Any:
        """Add an empty layer for "include", "exclude" or "scribbles", and choose it."""
        with self._panel.reporting():
            source = self.value
            if name == "scribbles":
                self.annotations[name].value = new_strokes(self._viewer, source)
            else:
                self.annotations[name].value = new_shapes(self._viewer, source, name)
        return self.annotations[name].value

    def _connect(self) -> None:
        self.image.changed.connect(self._on_switch)
        self.axes.changed.connect(self._on_axes)
        self.channels.changed.connect(self._on_change)
        for control in (
            self.level,
            self.spacing,
            self.teach,
            self.through,
            *self.annotations.values(),
        ):
            control.changed.connect(self._on_change)
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            self._panel.follow(event, self._on_layers_changed)

    def _entered(self) -> LayerInput:
        return LayerInput(
            self._layer,
            self.axes.value.replace(",", "").replace(" ", "").upper(),
            level=self.level.value or 0,
            others=tuple(item for item in self.channels.ticked if not isinstance(item, int)),
            through=self.through.value,
            teach=self.teach.value and self.annotations["scribbles"].value is not None,
            **{name: choice.value for name, choice in self.annotations.items()},
        )

    def _on_switch(self) -> None:
        before, layer = None, self.image.value
        if self._layer is not None:
            with suppress(InputError):
                before = self._remembered[self._layer] = self.value
            for name in _LAYER_EVENTS:
                self._panel.unfollow(self._layer.events[name], self._on_layer_edited)
        self._layer = layer
        if layer is None:
            self.axes.value, self.level.visible = "", False
            self.summary.say("Open an image, or try File > Open Sample > BayesSeg.")
        else:
            for name in _LAYER_EVENTS:
                self._panel.follow(layer.events[name], self._on_layer_edited)
            self._guess = guess_axes(layer)
            fresh = first_guess(layer)
            if before is not None:
                fresh = read_like(before, fresh, spacing=False)
            self._fill(self._remembered.get(layer) or fresh)
        self.switched.emit()

    def _fill(self, source: LayerInput) -> None:
        self._filling = True
        self.axes.value, self.spacing.value = source.axes, spacing_text(source.spacing)
        self.through.value, self.teach.value = source.through, source.teach
        self._offer_levels(source.level)
        for name, choice in self.annotations.items():
            choice.value = next((x for x in choice.choices if x is getattr(source, name)), None)
        self._offer_channels(source.channels, source.others)
        self._filling = False
        self._on_change()

    def _offer_levels(self, level: int) -> None:
        sizes = [" x ".join(map(str, shape)) for shape in self._layer.level_shapes]
        self.level.native.clear()
        self.level.choices = lambda _: [(f"{n}: {size}", n) for n, size in enumerate(sizes)]
        self.level.value, self.level.visible = min(level, len(sizes) - 1), len(sizes) > 1

    def _offer_channels(self, kept: Any, others: Collection[Any]) -> None:
        layer = self._layer
        own: list[tuple[str, Any]] = []
        with suppress(InputError):
            names = channel_names(image_from_layer(layer, self._entered().axes))
            own = [(name, n) for n, name in enumerate(names)] if len(names) > 1 else []
        alike = [
            x for x in self.image.layers if x is not layer and x.data.shape == layer.data.shape
        ]
        ticked = [*(range(len(own)) if kept is None else kept), *others]
        self.channels.offer(own + [(f"+ {other.name}", other) for other in alike], ticked)

    def _on_axes(self) -> None:
        if not self._filling and self._layer is not None:
            self._offer_channels(None, self._entered().others)
            self._on_change()

    def _on_layers_changed(self, event: Any) -> None:
        layers = list(self._viewer.layers)
        self._remembered = {x: source for x, source in self._remembered.items() if x in layers}
        # A renaming does not say which layer it was.
        if self._layer in layers and is_input_image(getattr(event, "value", self._layer)):
            kept = [item for item in self.channels.ticked if isinstance(item, int)]
            self._offer_channels(kept, self._entered().others)
            self._on_change()

    def _on_layer_edited(self, _: Any) -> None:
        if (guess := guess_axes(self._layer)) != self._guess:
            self.axes.value = self._guess = guess
        self._offer_levels(self.level.value or 0)
        self._on_change()

    def _on_change(self) -> None:
        if self._filling or self._layer is None:
            return
        has_layer = self.teach.enabled = self.annotations["scribbles"].value is not None
        self.teach.value &= has_layer
        try:
            source = self.value
            own = image_from_layer(source.layer, source.axes)
            self.spacing.native.setPlaceholderText(spacing_text(own.spacing) or "not known")
            self.through.visible = len(own.label_shape) > 2
            self.summary.say(summary(source, self.image.layers))
        except InputError as error:
            self.summary.say(str(error), problem=True)
        self.changed.emit()
