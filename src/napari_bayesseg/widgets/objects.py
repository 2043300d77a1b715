"""The Objects widget."""

from collections.abc import Iterator
from typing import Any

import napari.layers

from ..errors import InputError
from ..files.writing import write_table
from ..inputs.image import AXES_HELP
from ..inputs.layers import guess_axes
from ..objects.measure import measure_objects
from ..objects.settings import ObjectSettings
from .code import file_stem
from .controls import Note, TickList, ask_save_path, button, column, entry, folded, row, stacked
from .forms import OptionsForm
from .layer_choice import LayerChoice
from .layers import is_edited, is_input_image, labels_of, made, ours, put
from .objects_job import Found, ObjectRequest, features
from .overlays import Overlay
from .panel import Panel
from .request import Source
from .results import LABEL_FILES, label_writer
from .tables import TableView
from .tabs import CSV_FILES
from .view import current_frame, look_at
from .warm_up import warm_up

# A found object is brought to about this many screen pixels across.
FOUND_SIZE = 90


class ObjectsWidget(Panel):
    """Splits the foreground or chosen classes into objects, and measures them.

    Attributes
    ----------
    labels_choice : LayerChoice
    settings : OptionsForm
    found : Found or None
        ``found.labels`` and ``found.table`` of the last run.
    layer : Labels layer or None
        The objects in the viewer.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Find and measure the objects.")
        self.found: Found | None = None
        self.layer: Any = None
        self._frame = 0
        self._watched: Any = None
        self.labels_choice = LayerChoice(
            self, _is_mask, "Labels", "A result of Segment, or any other Labels layer.", False
        )
        self.image = LayerChoice(self, is_input_image, "Image", "The image to measure.", False)
        self.axes = entry("Axes", AXES_HELP)
        self.classes = TickList("The classes that objects are made of.")
        self.also = TickList("More layers to measure the objects' intensities in.")
        self.summary, self.tally = Note(), Note()
        self.settings = OptionsForm(ObjectSettings)
        self.table = TableView("Click a row to go to that object. Click a heading to sort.")
        saving = row(
            button("Save CSV…", "Save this table.", self.save_table),
            button("Save labels…", "Save the objects with their pixel size.", self.save_labels),
        )
        self._results = stacked(self.tally, self.table, saving)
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
        if record is None or record.overlay.group != "labels":
            return ObjectRequest(*common, also=also)
        painted = labels_of(layer).copy() if is_edited(layer) else None
        classes = tuple(self.classes.ticked) or None
        return ObjectRequest(*common, record.about.result, painted, classes, also)

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            self.runner.start(self.request().run, self._show)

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
        if self.found is not None:
            found, painted = self.found, self._painted()
            path = path or self._ask(found, "objects.csv", CSV_FILES)

            def work(progress: Any) -> None:
                table = found.table
                if painted is not None:
                    table = measure_objects(painted, found.image, progress=progress)
                write_table(table, path)

            self.save(path, work)

    def save_labels(self, path: Any = None) -> None:
        """Save the objects, with anything painted on them. Without `path`, ask for one."""
        if self.found is not None:
            image, painted = self.found.image, self._painted()
            labels = self.found.labels if painted is None else painted
            path = path or self._ask(self.found, "objects.ome.tif", LABEL_FILES)
            self.save(path, label_writer(labels, image, path))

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

    def _show(self, outcome: tuple[Found, Overlay]) -> Iterator[None]:
        found, overlay = outcome
        self.layer = put(self.viewer, found.image, overlay, found)
        self.found, self._frame = found, 0
        yield
        for layer, _ in ours(self.viewer, found.image.layer, ["labels", "foreground", "objects"]):
            layer.visible = layer is self.layer
        self._on_slider()
        yield
        self.table.load(found.table)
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

    def _painted(self) -> Any:
        return labels_of(self.layer).copy() if is_edited(self.layer) else None

    def _ask(self, found: Found, ending: str, kinds: str) -> Any:
        return ask_save_path(self, f"{file_stem(found.image.layer)}_{ending}", kinds)


def _is_mask(layer: Any) -> bool:
    if (record := made(layer)) is not None:
        return record.overlay.group in ("labels", "foreground")
    return isinstance(layer, napari.layers.Labels)
