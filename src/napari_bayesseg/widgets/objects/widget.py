"""The Objects widget."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import napari.layers

from ...errors import InputError
from ...files.writing import write_table
from ...inputs.image import AXES_HELP
from ...inputs.layers import guess_axes
from ...model import Model
from ...objects.measure import measure_objects
from ...objects.settings import ObjectSettings
from ..common.changes import LayerVersion, LayerVersions
from ..common.controls import (
    Note,
    TickList,
    ask_save_path,
    button,
    column,
    entry,
    folded,
    row,
    stacked,
)
from ..common.forms import OptionsForm
from ..common.layer_choice import LayerChoice
from ..common.layer_input import LayerInput, file_stem
from ..common.layer_spec import LayerSpec
from ..common.layers import (
    in_use,
    is_input_image,
    kept_note,
    painted_copy,
    painting,
    record_of,
    result_layers,
    show_layer,
)
from ..common.panel import Panel
from ..common.saving import CSV_FILES, LABEL_FILES, label_writer
from ..common.tables import TableView
from ..common.view import current_frame, look_at
from ..common.warm_up import warm_up
from ..common.words import listed
from ..common.worker import Work
from .job import MeasuredObjects, ObjectRequest, features

# A found object is brought to about this many screen pixels across.
FOUND_SIZE = 90
_COVERING = ("labels", "foreground", "objects")
OUTDATED = "The labels or the image have changed since these objects were found. Press Run."


class ObjectsWidget(Panel):
    """Splits the object classes of a result into separate objects, and measures them.

    Attributes
    ----------
    labels_choice : LayerChoice
    settings : OptionsForm
    found : MeasuredObjects or None
        ``found.labels`` and ``found.table`` of the objects in use.
    layer : Labels layer or None
        The objects in the viewer.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Find and measure the objects.")
        self.found: MeasuredObjects | None = None
        self.layer: Any = None
        self._frame: int | None = None
        self._model: Model | None = None
        self.labels_choice = LayerChoice(
            self, _is_mask, "Labels", "A result of Segment, or any other Labels layer.", False
        )
        self.image = LayerChoice(self, is_input_image, "Image", "The image to measure.", False)
        self.axes = entry("Axes", AXES_HELP)
        self.classes = TickList("The classes that objects are made of.")
        self.also = TickList("More layers to measure the objects' intensities in.")
        self.summary, self.tally, self.outdated = Note(), Note(), Note()
        self.settings = OptionsForm(ObjectSettings)
        self.table = TableView(
            "Click a row to go to that object. Click a heading to sort.",
            keys=("frame", "label"),
            preferred=("area", "volume", "mean", "pixels"),
        )
        saving = row(
            button("Save CSV…", "Save this table.", self.save_table),
            button("Save labels…", "Save the objects with their pixel size.", self.save_labels),
        )
        saving.native.layout().addWidget(self.table.more)
        self._results = stacked(self.outdated, self.tally, self.table, saving)
        self._results.visible = False
        self.arrange(
            column(self.labels_choice, self.image, self.axes),
            self.classes,
            self.summary,
            column(*self.settings.take("diameter", "split_touching")),
            self.run_controls(),
            folded("Holes, sizes, border, channels", self.settings.rest(), self.also),
            growing=self._results.native,
        )
        self._connect()
        warm_up(objects=True)

    def request(self) -> ObjectRequest:
        """What the controls ask for. Raises `InputError` if they cannot be used."""
        layer, record = self.labels_choice.value, record_of(self.labels_choice.value)
        if layer is None:
            raise InputError("There is no Labels layer. Run Segment first.")
        common = (layer, self._source(), self.settings.value)
        also = tuple(self.also.ticked)
        if record and (
            new := list(filter(record.owner.versions.has_other_pixels, common[1].layers))
        ):
            raise InputError(f"{new[0].name!r} has changed since Segment ran. Run that again.")
        if record is None or record.spec.group != "labels":
            return ObjectRequest(*common, also=also)
        classes = self.chosen_classes()
        if not self.classes.ticked:
            raise InputError(f"No class of {layer.name!r} is ticked. Tick those that are objects.")
        return ObjectRequest(*common, record.owner.result, painted_copy(layer), classes, also)

    def chosen_classes(self) -> tuple[int, ...] | None:
        """The classes that are ticked here, unless they are the model's own object classes."""
        self._offer_classes()
        ticked = tuple(self.classes.ticked)
        return None if self._model is None or ticked == self._model.object_labels else ticked

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            request = self.request()
            versions = LayerVersions([request.layer, *request.source.layers, *request.also])
            self.runner.start(request.run, partial(self._show, versions))

    def refresh(self) -> None:
        """Show the table of the objects that are in use, as those objects are now."""
        self._offer_classes()
        record = record_of(self.labels_choice.value)
        chosen = self.image.value if record is None else record.image.layer
        for image in (chosen, self.found and self.found.image.layer):
            layer, found = in_use(self.viewer, image, "objects", self.found)
            if found is not None:
                if found is not self.found:
                    self._use(layer, found)
                break
        if (found := self.found) is not None:
            self.outdated.say(OUTDATED * bool(found.versions.changed()), problem=True)
            if (now := painting(self.layer)) != found.measured:
                self.background.start(self._measuring(found), partial(self._remeasured, found, now))

    def find(self, position: int) -> None:
        """Go to the object in this row of the table."""
        if self.found is None or self.layer not in list(self.viewer.layers):
            return
        image, entry = self.found.image, self.found.table.iloc[position]
        columns = ["frame" if a == "T" else f"centroid_{a.lower()}" for a in image.label_axes]
        look_at(self.viewer, image, [entry.get(name, 0) for name in columns])
        width = entry["pixels"] ** (1 / len(image.space_axes)) * self.layer.extent.step[-1]
        self.viewer.scene.camera.zoom = max(self.viewer.scene.camera.zoom, FOUND_SIZE / width)
        self.layer.selected_label = int(entry["label"])

    def save_table(self, path: Any = None) -> None:
        """Save the table, measured again if the objects were painted on. Asks for `path`."""
        if found := self._to_save():
            table = self._measuring(found)
            path = path or self._ask(found, "objects.csv", CSV_FILES)
            self.save(path, lambda progress: write_table(table(progress), path))

    def save_labels(self, path: Any = None) -> None:
        """Save the objects, with anything painted on them. Without `path`, ask for one."""
        if found := self._to_save():
            painted = painted_copy(self.layer)
            path = path or self._ask(found, "objects.ome.tif", LABEL_FILES)
            labels = found.labels if painted is None else painted
            self.save(path, label_writer(labels, found.image, path))

    def _connect(self) -> None:
        self.labels_choice.changed.connect(self._on_labels)
        self.image.changed.connect(self._on_image)
        self.classes.changed.connect(self._describe)
        self.table.picked.connect(self.find)
        events = self.viewer.layers.events
        self.follow(events.inserted, self._on_inserted)
        self.follow(events.removed, self._offer_channels)
        self.follow(self.viewer.dims.events.point, self._on_slider)
        # A result comes before a selected layer that is not one, which is likely to be strokes.
        selected = self.viewer.layers.selection
        if layers := self.labels_choice.layers[::-1]:
            self.labels_choice.value = max(
                layers, key=lambda x: (bool(record_of(x)), x in selected)
            )
        self._on_image()
        self._on_labels()
        self.refresh()

    def _source(self) -> LayerInput:
        if (record := record_of(self.labels_choice.value)) is not None:
            return record.owner.request.source
        if self.image.value is None:
            raise InputError("There is no image to measure the objects in. Open one first.")
        return LayerInput(self.image.value, self.axes.value.strip())

    def _on_inserted(self, event: Any) -> None:
        record = record_of(event.value)
        if record is not None and record.spec.group == "labels":
            self.labels_choice.value = event.value
        self._offer_channels()

    def _on_image(self) -> None:
        self.axes.value = "" if self.image.value is None else guess_axes(self.image.value)
        self._offer_channels()

    def _on_labels(self, *_: Any) -> None:
        layer, record = self.labels_choice.value, record_of(self.labels_choice.value)
        self.image.visible = self.axes.visible = layer is not None and record is None
        self._offer_classes()
        self._offer_channels()
        self._describe()
        self.watch.timer.start()

    def _offer_classes(self) -> None:
        """List the classes of the chosen labels. Ticks last until Segment changes the classes."""
        record, before = record_of(self.labels_choice.value), self._model
        is_classes = record is not None and record.spec.group == "labels"
        model = self._model = record.owner.result.model if record and is_classes else None
        if model is before:
            return
        named = [(f"{c.label}: {c.name}", c.label) for c in model.classes] if model else []
        ticked = model.object_labels if model else ()
        if model and before and _roles(model) == _roles(before):
            ticked = tuple(self.classes.ticked)
        self.classes.offer(named, ticked)
        self._describe()

    def _offer_channels(self, *_: Any) -> None:
        try:
            used = self._source().layers
        except InputError:
            return
        images = [x for x in self.viewer.layers if is_input_image(x) and x not in used]
        alike = [x for x in images if x.data.shape == used[0].data.shape]
        self.also.offer([(f"also measure {x.name}", x) for x in alike], self.also.ticked)

    def _describe(self) -> None:
        record = record_of(self.labels_choice.value)
        if record is None:
            empty = self.labels_choice.value is None
            self.summary.say("Run Segment first." if empty else "Objects come from all its labels.")
            return
        classes = self._model.classes if self._model else ()
        names = [info.name for info in classes if info.label in self.classes.ticked]
        what = listed(names) if names else "no class yet" if classes else "all its labels"
        unit = (
            "µm" if record.image.unit else "the layer's scale" if record.image.spacing else "pixels"
        )
        self.summary.say(f"Objects come from {what}. Sizes are in {unit}.")

    def _show(
        self, versions: LayerVersions, outcome: tuple[MeasuredObjects, LayerSpec]
    ) -> Iterator[None]:
        found, spec = outcome
        found.versions = versions
        new = show_layer(self.viewer, found.image, spec, found)
        self.layer, self.found, self._frame = new, found, 0
        yield
        for layer, record in result_layers(self.viewer, found.image.layer, _COVERING):
            if layer.visible and record.spec.group == "objects" and layer is not new:
                self.status.say(kept_note(layer))
            layer.visible = layer is new
        yield
        self._on_slider()
        self._show_table(found)
        self.refresh()

    def _use(self, layer: Any, found: MeasuredObjects) -> None:
        """Put these objects' rows in the table, and in the features of their layer."""
        same = found is self.found
        self.layer, self.found, self._frame = layer, found, None
        self._on_slider()
        self._show_table(found, same)

    def _show_table(self, found: MeasuredObjects, in_place: bool = False) -> None:
        (self.table.reload if in_place else self.table.load)(found.table)
        count, frames = len(found.table), "T" in found.image.axes
        words = f"{count:,} object" + "s" * (count != 1) + " over all frames" * frames
        self.tally.say(f"{found.image.name}: {words}.")
        self._results.visible = True

    def _on_slider(self, *_: Any) -> None:
        """Labels start again in each frame, so the layer carries the rows of the one on show."""
        found = self.found
        if found is not None and {self.layer, found.image.layer} <= set(self.viewer.layers):
            frame = current_frame(self.viewer, found.image)
            if frame != self._frame:
                self._frame, self.layer.features = frame, features(found, frame)

    def _to_save(self) -> MeasuredObjects | None:
        """The objects in use, unless they are out of date and hold none of the user's work."""
        self.synchronise()
        if self.found is not None and self.found.versions.changed() and not painting(self.layer):
            self.status.say(f"Nothing was saved. {OUTDATED}", problem=True)
            return None
        return self.found

    def _measuring(self, found: MeasuredObjects) -> Work:
        painted, table = painted_copy(self.layer), found.table
        if painted is None and found.measured is None:
            return lambda _: table
        labels = found.labels if painted is None else painted
        return lambda progress: measure_objects(labels, found.image, progress=progress)

    def _remeasured(
        self, found: MeasuredObjects, measured: LayerVersion | None, table: Any
    ) -> None:
        found.table, found.measured = table, measured
        if found is self.found:
            self._use(self.layer, found)

    def _ask(self, found: MeasuredObjects, ending: str, kinds: str) -> Any:
        return ask_save_path(self, f"{file_stem(found.image.layer)}_{ending}", kinds)


def _roles(model: Model) -> tuple[Any, ...]:
    return [info.label for info in model.classes], model.object_labels


def _is_mask(layer: Any) -> bool:
    if (record := record_of(layer)) is not None:
        return record.spec.group in ("labels", "foreground")
    return isinstance(layer, napari.layers.Labels)
