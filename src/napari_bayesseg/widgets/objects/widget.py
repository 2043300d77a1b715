"""The Objects widget."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import napari.layers
import numpy as np

from ...errors import InputError
from ...files.writing import write_table
from ...inputs.image import AXES_HELP
from ...inputs.layers import guess_axes
from ...model import Model
from ...objects.analysis import Analysis
from ...progress import Progress
from ..common.changes import MOST_SUMMED_BYTES, LayerVersion, LayerVersions
from ..common.controls import Note, TickList, ask_save_path, button, column, entry, tick
from ..common.layer_choice import LayerChoice
from ..common.layer_input import LayerInput, file_stem
from ..common.layer_spec import DERIVED_GROUPS, LayerSpec
from ..common.layers import (
    in_use,
    is_edited,
    is_input_image,
    kept_note,
    painted_copy,
    painting,
    record_of,
    result_layers,
    show_layer,
    show_layers,
)
from ..common.panel import Panel
from ..common.saving import CSV_FILES, LABEL_FILES, label_writer
from ..common.view import current_frame, look_at
from ..common.warm_up import warm_up
from ..common.words import listed
from ..common.worker import Work
from .code import python_chain
from .job import MeasuredObjects, ObjectRequest
from .layer_specs import derived_specs, features, outline_width
from .steps_form import StepsForm
from .tabs import StepTabs, labels_of_step, table_of

# A found object is brought to about this many screen pixels across.
FOUND_SIZE = 90
_COVERING = ("labels", "foreground", "objects", *DERIVED_GROUPS)
_FROM_ALL = "Objects come from all its labels. Different numbers are never joined."
OUTDATED = "The labels or the image have changed since these objects were found. Press Run."


class ObjectsWidget(Panel):
    """Makes objects of a result, finds their cells, spots and kinds, and measures them all.

    Attributes
    ----------
    labels_choice : LayerChoice
    steps : StepsForm
    settings : OptionsForm
    results : StepTabs
    found : MeasuredObjects or None
        ``found.table`` and ``found.analysis`` of the objects in use.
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
        self.numbered = tick(
            "Measure the labels as they are",
            "For finished objects, such as those of Cellpose: each keeps its number and outline. "
            "Untick it for a mask that is still to be split, or to drop objects by size.",
        )
        self.summary, self.steps = Note(), StepsForm()
        self.results = StepTabs(
            button("Save CSV…", "Save this table, with all its columns.", self.save_table),
            button("Save labels…", "Save this tab's layer with its pixel size.", self.save_labels),
        )
        self.settings, self.table = self.steps.settings, self.results.views["objects"]
        copying = button("Copy Python", "Copy the code that gives this table.", self.copy_python)
        self.arrange(
            column(self.labels_choice, self.image, self.axes),
            self.numbered,
            self.classes,
            self.summary,
            self.steps.main,
            self.run_controls(last=[copying]),
            self.steps.fold,
            growing=self.results.page.native,
        )
        self._connect()
        warm_up(objects=True)

    def request(self) -> ObjectRequest:
        """What the controls ask for. Raises `InputError` if they cannot be used."""
        layer, record = self.labels_choice.value, record_of(self.labels_choice.value)
        if layer is None:
            raise InputError("There is no Labels layer. Run Segment first.")
        source = self.source()
        self._offer_channels()
        request = ObjectRequest(
            layer, source, self.steps.value(source), self.steps.more_layers(source)
        )
        if record and (new := list(filter(record.owner.versions.has_other_pixels, source.layers))):
            raise InputError(f"{new[0].name!r} has changed since Segment ran. Run that again.")
        if record is None or record.spec.group != "labels":
            return replace(request, numbered=self._is_numbered())
        classes = self.chosen_classes()
        if not self.classes.ticked:
            raise InputError(f"No class of {layer.name!r} is ticked. Tick those that are objects.")
        result, painted = record.owner.result, painted_copy(layer)
        return replace(request, result=result, painted=painted, classes=classes)

    def source(self) -> LayerInput:
        """The image of the chosen labels. Raises `InputError` if there is none."""
        if (record := record_of(self.labels_choice.value)) is not None:
            return record.owner.request.source
        if self.image.value is None:
            raise InputError("There is no image to measure the objects in. Open one first.")
        return LayerInput(self.image.value, self.axes.value.strip())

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
            self.runner.start(request.run, partial(self._show, request, versions))

    def copy_python(self) -> None:
        """Copy the Python from the image to the table, or from the objects if they are painted."""
        with self.reporting():
            self.synchronise()
            request, found = self.request(), self.found
            is_ours = found is not None and found.image.layer is request.source.layer
            is_painted = is_ours and self.layer in self.viewer.layers and is_edited(self.layer)
            code = python_chain(request, self.viewer, self.layer if is_painted else None)
            self.copy(code, "napari's console")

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
            self.results.outdated.say(OUTDATED * bool(found.versions.changed()), problem=True)
            if (now := painting(self.layer)) != found.measured:
                work = partial(_with_layers, found, self._analysing(found))
                self.background.start(work, partial(self._remeasured, found, now))

    def find(self, position: int, step: str = "objects") -> None:
        """Go to what is in this row of a step's table."""
        if self.found is None or self.layer not in list(self.viewer.layers):
            return
        image, entry = self.found.image, self.results.views[step].table.iloc[position]
        columns = ["frame" if a == "T" else f"centroid_{a.lower()}" for a in image.label_axes]
        look_at(self.viewer, image, [entry.get(name, 0) for name in columns])
        width = entry["pixels"] ** (1 / len(image.space_axes)) * self.layer.extent.step[-1]
        self.viewer.scene.camera.zoom = max(self.viewer.scene.camera.zoom, FOUND_SIZE / width)
        self.layer.selected_label = int(entry["parent" if step == "spots" else "label"])

    def save_table(self, path: Any = None) -> None:
        """Save the open tab's table, measured again after any painting. Asks for `path`."""
        if found := self._to_save():
            step, analyse = self.results.step, self._analysing(found)
            path = path or self._ask(found, f"{step}.csv", CSV_FILES)

            def write(progress: Progress) -> None:
                write_table(table_of(step, analyse(progress), found.settings), path)

            self.save(path, write)

    def save_labels(self, path: Any = None) -> None:
        """Save the open tab's labels, following any painting. Without `path`, ask for one."""
        if found := self._to_save():
            step, analyse = self.results.step, self._analysing(found)
            painted = painted_copy(self.layer)
            path = path or self._ask(found, f"{step}.ome.tif", LABEL_FILES)

            def write(progress: Progress) -> None:
                labels = found.labels if painted is None else painted
                if step != "objects":
                    analysis, progress = analyse(progress.part(0, 0.5)), progress.part(0.5, 1)
                    labels = labels_of_step(step, analysis, found.image.label_axes)
                label_writer(labels, found.image, path)(progress)

            self.save(path, write)

    def _connect(self) -> None:
        self.labels_choice.changed.connect(self._on_labels)
        self.image.changed.connect(self._on_image)
        self.classes.changed.connect(self._describe)
        self.axes.changed.connect(self._offer_channels)
        self.numbered.changed.connect(self._describe)
        self.results.picked.connect(self.find)
        events = self.viewer.layers.events
        self.follow(events.inserted, self._on_inserted)
        self.follow(events.removed, self._offer_channels)
        self.follow(events.renamed, self._offer_channels)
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

    def _is_numbered(self) -> bool:
        return bool(self.numbered.value) and record_of(self.labels_choice.value) is None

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
        is_foreign = layer is not None and record is None
        self.image.visible = self.axes.visible = self.numbered.visible = is_foreign
        self.numbered.value = is_foreign and not _has_one_value(layer)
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
        with suppress(InputError):
            source = self.source()
            images = [x for x in self.viewer.layers if is_input_image(x) and x not in source.layers]
            self.steps.offer(source, [x for x in images if x.data.shape == source.layer.data.shape])

    def _describe(self, *_: Any) -> None:
        self.steps.take_as_numbered(self._is_numbered())
        record = record_of(self.labels_choice.value)
        if record is None:
            empty = self.labels_choice.value is None
            words = "Each number is one object." if self._is_numbered() else _FROM_ALL
            self.summary.say("Run Segment first." if empty else words)
            return
        classes = self._model.classes if self._model else ()
        names = [info.name for info in classes if info.label in self.classes.ticked]
        what = listed(names) if names else "no class yet" if classes else "all its labels"
        unit = (
            "µm" if record.image.unit else "the layer's scale" if record.image.spacing else "pixels"
        )
        self.summary.say(f"Objects come from {what}. Sizes are in {unit}.")

    def _show(
        self,
        request: ObjectRequest,
        versions: LayerVersions,
        outcome: tuple[MeasuredObjects, list[LayerSpec]],
    ) -> Iterator[None]:
        found, (*derived, spec) = outcome
        found.versions = versions
        self.background.stop("")
        yield from show_layers(self.viewer, found.image, derived, DERIVED_GROUPS, found)
        new = show_layer(self.viewer, found.image, spec, found)
        self.layer, self.found, self._frame = new, found, 0
        # Outlines let the kinds and the spots show through.
        if bool(derived) != bool(new.contour):
            new.contour = outline_width(found.image) * bool(derived)
        if derived:
            self.viewer.layers.selection.active = new
        self._finish_derived(found)
        yield
        request.layer.visible = False
        for layer, record in result_layers(self.viewer, found.image.layer, _COVERING):
            if layer.visible and record.spec.group == "objects" and layer is not new:
                self.status.say(kept_note(layer))
            layer.visible = record.owner is found
        yield
        self._on_slider()
        self.results.show(found)
        self.refresh()

    def _finish_derived(self, found: MeasuredObjects) -> None:
        """These layers follow the objects, so it is the objects that are painted on."""
        for layer, record in result_layers(self.viewer, found.image.layer, DERIVED_GROUPS):
            layer.editable = False
            if record.spec.group == "cells" and not layer.contour:
                layer.contour = outline_width(found.image)

    def _follow_objects(self, found: MeasuredObjects, specs: list[LayerSpec]) -> None:
        """Bring the layers of cells, spots and kinds that are still there up to date."""
        by_group = {spec.group: spec for spec in specs}
        for layer, record in result_layers(self.viewer, found.image.layer, DERIVED_GROUPS):
            if spec := by_group.pop(record.spec.group, None):
                show_layer(self.viewer, found.image, replace(spec, visible=layer.visible), found)
            elif record.owner is not found:
                layer.visible = False
        self._finish_derived(found)

    def _use(self, layer: Any, found: MeasuredObjects) -> None:
        """Put these objects' rows in the tables, and in the features of their layer."""
        same = found is self.found
        self.layer, self.found, self._frame = layer, found, None
        self._on_slider()
        self.results.show(found, same)
        derived = result_layers(self.viewer, found.image.layer, DERIVED_GROUPS)
        if any(record.owner is not found for _, record in derived) and not same:
            work = partial(_with_layers, found, self._analysing(found))
            self.background.start(work, partial(self._remeasured, found, painting(layer)))

    def _on_slider(self, *_: Any) -> None:
        """Labels start again in each frame, so the layer carries the rows of the one on show."""
        found = self.found
        if found is not None and {self.layer, found.image.layer} <= set(self.viewer.layers):
            frame = current_frame(self.viewer, found.image)
            if frame != self._frame:
                self._frame, self.layer.features = frame, features(found.table, frame)

    def _to_save(self) -> MeasuredObjects | None:
        """The objects in use, unless they are out of date and hold none of the user's work."""
        self.synchronise()
        if self.found is not None and self.found.versions.changed() and not painting(self.layer):
            self.status.say(f"Nothing was saved. {OUTDATED}", problem=True)
            return None
        return self.found

    def _analysing(self, found: MeasuredObjects) -> Work:
        """Work that gives the analysis of the objects as they are now."""
        analysis = found.analysis
        if painting(self.layer) == found.measured:
            return lambda _: analysis
        return partial(found.analysed, painted_copy(self.layer))

    def _remeasured(
        self,
        found: MeasuredObjects,
        measured: LayerVersion | None,
        outcome: tuple[Analysis, list[LayerSpec]],
    ) -> None:
        found.analysis, found.measured = outcome[0], measured
        if found is self.found:
            self._use(self.layer, found)
            if found.image.layer in self.viewer.layers:
                self._follow_objects(found, outcome[1])

    def _ask(self, found: MeasuredObjects, ending: str, kinds: str) -> Any:
        return ask_save_path(self, f"{file_stem(found.image.layer)}_{ending}", kinds)


def _with_layers(
    found: MeasuredObjects, analyse: Work, progress: Progress
) -> tuple[Analysis, list[LayerSpec]]:
    analysis = analyse(progress)
    return analysis, derived_specs(found.image, analysis)


def _has_one_value(layer: Any) -> bool:
    """Whether a Labels layer is a plain mask, as far as can be told at once."""
    data = layer.data
    if not isinstance(data, np.ndarray) or data.nbytes > MOST_SUMMED_BYTES:
        return False
    return bool(np.count_nonzero(data == data.max()) == np.count_nonzero(data))


def _roles(model: Model) -> tuple[Any, ...]:
    return [info.label for info in model.classes], model.object_labels


def _is_mask(layer: Any) -> bool:
    if (record := record_of(layer)) is not None:
        return record.spec.group in ("labels", "foreground")
    return isinstance(layer, napari.layers.Labels)
