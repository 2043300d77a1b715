"""The lower half of the Segment widget: one outcome's notes, tables, plots and exports."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QTabWidget

from ...errors import InputError
from ...files.writing import write_labels, write_table
from ...inputs.layers import image_from_layer
from ...progress import Progress
from ...result import Segmentation
from ..common.changes import LayerVersion
from ..common.controls import Note, ask_save_path, button, row, stacked, tick
from ..common.layer_input import LayerInput, file_stem
from ..common.layer_spec import LayerSpec
from ..common.layers import (
    ClassEdit,
    is_edited,
    labels_of,
    painted_copy,
    painting,
    result_layers,
    show_layer,
    show_layers,
)
from ..common.panel import Panel
from ..common.saving import CSV_FILES, LABEL_FILES, label_writer
from ..common.worker import Work
from .job import Outcome, class_table
from .layer_specs import EXTRAS, foreground_spec, layer_specs
from .messages import description, out_of_date
from .request import ModelRecord
from .tabs import ClassTab, HistogramTab, ScoreTab, TimeTab


class ResultTabs:
    """Shows an `Outcome`, and computes what is asked of it later.

    Attributes
    ----------
    edit : ClassEdit or None
        One that is not yet on show. What is saved meanwhile includes it.
    """

    def __init__(
        self, panel: Panel, source: Callable[[], LayerInput], kept: Callable[[], ModelRecord | None]
    ) -> None:
        self._panel, self._source, self._kept = panel, source, kept
        self.outcome: Outcome | None = None
        self.edit: ClassEdit | None = None
        self.outdated = Note()
        self.notes = Note()
        self.scores = ScoreTab(panel)
        self.classes = ClassTab(panel, self.measure, self.save_classes)
        self.histogram, self.time = HistogramTab(panel), TimeTab()
        self.extras = {name: tick(*words) for name, words in EXTRAS.items()}
        for box in self.extras.values():
            box.changed.connect(self.follow_up)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.scores.page.native, "Scores")
        self.tabs.addTab(self.classes.page.native, "Classes")
        self.tabs.addTab(self.histogram.page.native, "Histogram")
        self._time_index = self.tabs.addTab(self.time.page.native, "Time")
        self.tabs.addTab(self._more_page().native, "More")
        self.tabs.currentChanged.connect(self._show_plots)
        self.page = stacked(self.outdated, self.notes, self.tabs)
        self.page.visible = False
        editor: Any = self.classes.table.itemDelegate()
        editor.closeEditor.connect(lambda *_: panel.watch.timer.start())

    @property
    def wanted(self) -> set[str]:
        """The groups of layers that go with the labels: the scales, and those that are ticked."""
        return {"scales", *(name for name, box in self.extras.items() if box.value)}

    def show(self, outcome: Outcome | None) -> None:
        """Show an outcome, or nothing."""
        self.outcome = outcome
        if outcome is not None:
            self.notes.say(description(outcome))
            self.scores.show(outcome)
            self.classes.show(outcome)
            self.tabs.setTabVisible(0, outcome.result.features != "strokes")
            self.tabs.setTabVisible(self._time_index, "T" in outcome.result.axes)
            self._show_plots()
        self.page.visible = outcome is not None

    def refresh(self) -> None:
        """Say if the result is out of date, and measure any new painting."""
        outcome = self.outcome
        self.say_if_outdated()
        if outcome is not None and not self._panel.runner.running and self._table_is_stale(outcome):
            self._panel.background.start(*self._measuring(outcome))

    def say_if_outdated(self) -> None:
        """Say if a layer has changed since the run, or another model has been kept."""
        kept = None if self._panel.runner.running or self.edit else self._kept()
        self.outdated.say(out_of_date(self.outcome, kept), problem=True)

    def follow_up(self) -> None:
        """Start whatever the outcome still lacks, once the worker is free."""
        outcome, wanted = self.outcome, self.wanted
        if outcome is None or self._panel.runner.running:
            return
        if wanted != outcome.extras:
            work = partial(layer_specs, outcome.image, outcome.results, wanted - outcome.extras)
            self._panel.runner.start(work, partial(self._show_extras, outcome, wanted))
        elif (outcome.classes is None and outcome.is_quick) or (
            self._table_is_stale(outcome) and not self.classes.table.is_editing
        ):
            self._panel.runner.start(*self._measuring(outcome))

    def drop_unfinished(self) -> None:
        """Remove the layers of an earlier result that `follow_up` did not get to update."""
        if (outcome := self.outcome) is not None:
            viewer, groups = self._panel.viewer, self.wanted - outcome.extras
            for _ in show_layers(viewer, outcome.image, [], groups, outcome):
                pass

    def layer_of(self, outcome: Outcome) -> Any:
        """An outcome's layer of classes, or None if it has been removed."""
        found = result_layers(self._panel.viewer, outcome.image.layer, ["labels"])
        return next((layer for layer, record in found if record.owner is outcome), None)

    def measure(self) -> None:
        """Compute the class table of the labels as they are now."""
        self._panel.synchronise()
        if self.outcome is not None and not self._panel.is_busy():
            self._panel.runner.start(*self._measuring(self.outcome))

    def save_classes(self, path: Any = None) -> None:
        """Save the class table of the labels as they are now. Without `path`, ask for one."""
        self._panel.synchronise()
        if self.outcome is not None:
            measure, show = self._measuring(self.outcome)
            then = show if self.edit is None else None
            path = path or self._ask("classes.csv", CSV_FILES)

            def write(progress: Progress) -> Any:
                write_table(table := measure(progress), path)
                return table

            self._panel.save(path, write, then)

    def save_labels(self, path: Any = None) -> None:
        """Save the labels, with anything painted on them. Without `path`, ask for one."""
        self._panel.synchronise()
        if self.outcome is not None:
            result = self._as_shown(self.outcome)
            path = path or self._ask("labels.ome.tif", LABEL_FILES)
            self._panel.save(path, lambda progress: write_labels(result(), path, progress=progress))

    def save_region(self, path: Any = None) -> None:
        """Save Include and Exclude as they are drawn now. Without `path`, ask for one."""
        with self._panel.reporting():
            source = self._source()
            image = image_from_layer(source.layer, source.axes, source.spacing, source.level)
            image = replace(image, unit=source.keywords["unit"] or image.unit)
            mask = source.mask(image)
            given = self.outcome.request.source.given if self.outcome else None
            if mask is None and given is not None:
                image, mask = given.image, given.mask
            if mask is None:
                raise InputError("There is no region. Choose a layer for Include or Exclude.")
            path = path or self._ask("mask.tif", "TIFF (*.tif)")
            self._panel.save(path, label_writer(mask, image, path))

    def _more_page(self) -> Any:
        boxes = list(self.extras.values())
        labels = button("Save labels…", "Save the labels with their pixel size.", self.save_labels)
        region = button(
            "Save region…", "Save Include and Exclude as a mask for Batch.", self.save_region
        )
        page = stacked(row(*boxes[:2]), row(*boxes[2:]), row(labels, region))
        page.native.layout().addStretch()
        return page

    def _ask(self, ending: str, kinds: str) -> Any:
        layer = self.outcome.request.source.layer if self.outcome else None
        return layer and ask_save_path(self._panel, f"{file_stem(layer)}_{ending}", kinds)

    def _table_is_stale(self, outcome: Outcome) -> bool:
        """Whether the class table is of other painting than the layer has now."""
        return outcome.classes is not None and outcome.measured != painting(self.layer_of(outcome))

    def _as_shown(self, outcome: Outcome) -> Callable[[], Segmentation]:
        """A function for the worker that gives the result with the user's changes up to now."""
        painted = painted_copy(self.layer_of(outcome))
        edit = self.edit if self.edit and self.edit.owner is outcome else None

        def result() -> Segmentation:
            edited = outcome.result.with_model(edit.model) if edit else outcome.result
            if painted is None:
                return edited
            return edited.with_labels(edit.relabelled(painted) if edit else painted)

        return result

    def _measuring(self, outcome: Outcome) -> tuple[Work, Callable[[Any], None]]:
        """The work of making the class table, and what shows it."""
        result = self._as_shown(outcome)
        show = partial(self._show_classes, outcome, painting(self.layer_of(outcome)))
        return lambda progress: class_table(result(), progress), show

    def _show_plots(self, *_: Any) -> None:
        for tab in (self.histogram, self.time):
            if self.outcome is not None and self.tabs.currentWidget() is tab.page.native:
                tab.show(self.outcome)

    def _show_classes(self, outcome: Outcome, measured: LayerVersion | None, table: Any) -> None:
        if self.classes.table.is_editing and outcome.classes is not None:
            return  # it is measured again when the typing ends
        outcome.classes, outcome.measured = table, measured
        outcome.notes = list(outcome.result.notes)
        self._update_foreground(outcome)
        if outcome is self.outcome:
            self.show(outcome)
            self._panel.watch.timer.start()

    def _update_foreground(self, outcome: Outcome) -> None:
        """Bring the foreground layer up to what is painted on the labels."""
        viewer, labels = self._panel.viewer, self.layer_of(outcome)
        if labels is None or outcome.is_lazy:
            return
        for layer, record in result_layers(viewer, outcome.image.layer, ["foreground"]):
            if record.owner is outcome and not is_edited(layer):
                mask = np.isin(labels_of(labels), outcome.result.model.object_labels)
                spec = replace(foreground_spec(outcome.image, [mask]), visible=layer.visible)
                show_layer(viewer, outcome.image, spec, outcome)

    def _show_extras(
        self, outcome: Outcome, wanted: set[str], new: list[LayerSpec]
    ) -> Iterator[None]:
        changed, outcome.extras = wanted ^ outcome.extras, wanted
        yield from show_layers(self._panel.viewer, outcome.image, new, changed, outcome)
        if outcome is self.outcome:
            self.notes.say(description(outcome))
