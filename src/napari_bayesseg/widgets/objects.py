"""The Objects widget."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import napari.layers

from ..errors import InputError
from ..files.writing import write_table
from ..inputs.image import AXES_HELP
from ..inputs.layers import guess_axes
from ..objects.measure import measure_objects
from ..objects.settings import ObjectSettings
from .changes import Seen, Version
from .code import file_stem
from .controls import Note, TickList, ask_save_path, button, column, entry, folded, row, stacked
from .forms import OptionsForm
from .layer_choice import LayerChoice
from .layers import in_use, is_input_image, kept_note, made, ours, painted_copy, painting, put
from .objects_job import Found, ObjectRequest, features
from .overlays import Overlay
from .panel import Panel
from .request import Source
from .results import LABEL_FILES, label_writer
from .tables import TableView
from .tabs import CSV_FILES
from .view import current_frame, look_at
from .warm_up import warm_up
from .worker import Work

# A found object is brought to about this many screen pixels across.
FOUND_SIZE = 90
_COVERING = ("labels", "foreground", "objects")
OUTDATED = "The labels or the image have changed since these objects were found. Press Run."


class ObjectsWidget(Panel):
    """Splits the foreground or chosen classes into objects, and measures them.

    Attributes
    ----------
    labels_choice : LayerChoice
    settings : OptionsForm
    found : Found or None
        ``found.labels`` and ``found.table`` of the objects in use.
    layer : Labels layer or None
        The objects in the viewer.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Find and measure the objects.")
        self.found: Found | None = None
        self.layer: Any = None
        self._frame: int | None = None
        self._watched: Any = None
        self.labels_choice = LayerChoice(
            self, _is_mask, "Labels", "A result of Segment, or any other Labels layer.", False
        )
        self.image = LayerChoice(self, is_input_image, "Image", "The image to measure.", False)
        self.axes = entry("Axes", AXES_HELP)
        self.classes = TickList("The classes that objects are made of.")
        self.also = TickList("More layers to measure the objects' intensities in.")
        self.summary, self.tally, self.outdated = Note(), Note(), Note()
        self.settings = OptionsForm(ObjectSettings)
        self.table = TableView("Click a row to go to that object. Click a heading to sort.")
        saving = row(
            button("Save CSV…", "Save this table.", self.save_table),
            button("Save labels…", "Save the objects with their pixel size.", self.save_labels),
        )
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
        layer, record = self.labels_choice.value, made(self.labels_choice.value)
        if layer is None:
            raise InputError("There is no Labels layer. Run Segment first.")
        common = (layer, self._source(), self.settings.value)
        also = tuple(self.also.ticked)
        if record and (new := list(filter(record.about.seen.has_other_pixels, common[1].layers))):
            raise InputError(f"{new[0].name!r} has changed since Segment ran. Run that again.")
        if record is None or record.overlay.group != "labels":
            return ObjectRequest(*common, also=also)
        classes = tuple(self.classes.ticked) or None
        return ObjectRequest(*common, record.about.result, painted_copy(layer), classes, also)

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            request = self.request()
            seen = Seen([request.layer, *request.source.layers, *request.also])
            self.runner.start(request.run, partial(self._show, seen))

    def refresh(self) -> None:
        """Show the table of the objects that are in use, as those objects are now."""
        record = made(self.labels_choice.value)
        chosen = self.image.value if record is None else record.image.layer
        for image in (chosen, self.found and self.found.image.layer):
            layer, found = in_use(self.viewer, image, "objects", self.found)
            if found is not None:
                if found is not self.found:
                    self._use(layer, found)
                break
        if (found := self.found) is not None:
            self.outdated.say(OUTDATED * bool(found.seen.changed()), problem=True)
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
        # A result comes before a selected layer that is not one, which is likely to be scribbles.
        selected = self.viewer.layers.selection
        if layers := self.labels_choice.layers[::-1]:
            self.labels_choice.value = max(layers, key=lambda x: (bool(made(x)), x in selected))
        self._on_image()
        self._on_labels()
        self.refresh()

    def _source(self) -> Source:
        if (record := made(self.labels_choice.value)) is not None:
            return record.about.request.source
        if self.image.value is None:
            raise InputError("There is no image to measure the objects in. Open one first.")
        return Source(self.image.value, self.axes.value.strip())

    def _on_inserted(self, event: Any) -> None:
        record = made(event.value)
        if record is not None and record.overlay.group == "labels":
            self.labels_choice.value = event.value
        self._offer_channels()

    def _on_image(self) -> None:
        self.axes.value = "" if self.image.value is None else guess_axes(self.image.value)
        self._offer_channels()

    def _on_labels(self, *_: Any) -> None:
        layer, record = self.labels_choice.value, made(self.labels_choice.value)
        if layer is not self._watched:
            if self._watched is not None:
                self.unfollow(self._watched.events.features, self._on_labels)
            if layer is not None:  # it fires whenever Segment updates the layer
                self.follow(layer.events.features, self._on_labels)
            self._watched = layer
        self.image.visible = self.axes.visible = layer is not None and record is None
        is_classes = record is not None and record.overlay.group == "labels"
        classes = record.about.result.model.classes if record and is_classes else ()
        named = [(f"{info.label}: {info.name}", info.label) for info in classes]
        self.classes.offer(named, self.classes.ticked)
        self._offer_channels()
        self._describe()
        self.watch.timer.start()

    def _offer_channels(self, *_: Any) -> None:
        try:
            used = self._source().layers
        except InputError:
            return
        images = [x for x in self.viewer.layers if is_input_image(x) and x not in used]
        alike = [x for x in images if x.data.shape == used[0].data.shape]
        self.also.offer([(f"also measure {x.name}", x) for x in alike], self.also.ticked)

    def _describe(self) -> None:
        record = made(self.labels_choice.value)
        if record is None:
            empty = self.labels_choice.value is None
            self.summary.say("Run Segment first." if empty else "Objects come from all its labels.")
            return
        what = "the ticked classes" if self.classes.ticked else "the foreground"
        if not self.classes.ticked and self.classes.count():
            what += ", unless you tick classes"
        unit = (
            "µm" if record.image.unit else "the layer's scale" if record.image.spacing else "pixels"
        )
        self.summary.say(f"Objects come from {what}. Sizes are in {unit}.")

    def _show(self, seen: Seen, outcome: tuple[Found, Overlay]) -> Iterator[None]:
        found, overlay = outcome
        found.seen = seen
        new = put(self.viewer, found.image, overlay, found)
        self.layer, self.found, self._frame = new, found, 0
        yield
        for layer, record in ours(self.viewer, found.image.layer, _COVERING):
            if layer.visible and record.overlay.group == "objects" and layer is not new:
                self.status.say(kept_note(layer))
            layer.visible = layer is new
        yield
        self._on_slider()
        self._show_table(found)
        self.refresh()

    def _use(self, layer: Any, found: Found) -> None:
        """Put these objects' rows in the table, and in the features of their layer."""
        same = found is self.found
        self.layer, self.found, self._frame = layer, found, None
        self._on_slider()
        self._show_table(found, same)

    def _show_table(self, found: Found, in_place: bool = False) -> None:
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

    def _to_save(self) -> Found | None:
        """The objects in use, unless they are out of date and hold none of the user's work."""
        self.catch_up()
        if self.found is not None and self.found.seen.changed() and not painting(self.layer):
            self.status.say(f"Nothing was saved. {OUTDATED}", problem=True)
            return None
        return self.found

    def _measuring(self, found: Found) -> Work:
        painted, table = painted_copy(self.layer), found.table
        if painted is None and found.measured is None:
            return lambda _: table
        labels = found.labels if painted is None else painted
        return lambda progress: measure_objects(labels, found.image, progress=progress)

    def _remeasured(self, found: Found, measured: Version | None, table: Any) -> None:
        found.table, found.measured = table, measured
        if found is self.found:
            self._use(self.layer, found)

    def _ask(self, found: Found, ending: str, kinds: str) -> Any:
        return ask_save_path(self, f"{file_stem(found.image.layer)}_{ending}", kinds)


def _is_mask(layer: Any) -> bool:
    if (record := made(layer)) is not None:
        return record.overlay.group in ("labels", "foreground")
    return isinstance(layer, napari.layers.Labels)
