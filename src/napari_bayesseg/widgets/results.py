"""The lower half of the Segment widget: one outcome's notes, tables, plots and exports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QTabWidget

from ..errors import InputError
from ..files.writing import write_labels, write_table
from ..inputs.image import Image
from ..progress import Progress
from ..result import Segmentation
from .code import file_stem
from .controls import Note, ask_save_path, button, row, stacked, tick
from .layers import is_edited, labels_of, ours, put_all
from .outcome import Outcome, class_table
from .overlays import EXTRAS, Overlay, overlays
from .panel import Panel
from .preview import count_of
from .tabs import CSV_FILES, ClassTab, HistogramTab, ScoreTab, TimeTab
from .worker import Work

LABEL_FILES = "OME-TIFF (*.ome.tif);;OME-Zarr (*.ome.zarr)"


def label_writer(labels: Any, image: Image, path: Any) -> Work:
    """Work that saves labels with the axes and pixel size of their image."""
    where: dict[str, Any] = {"axes": image.label_axes, "spacing": image.spacing, "unit": image.unit}
    return lambda progress: write_labels(labels, path, progress=progress, **where)


class Results:
    """Shows an `Outcome`, and computes what is asked of it later."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self.outcome: Outcome | None = None
        self._measure_next = False
        self.notes = Note()
        self.scores = ScoreTab(panel)
        self.classes = ClassTab(panel, self.measure, self.save_classes)
        self.histogram, self.time = HistogramTab(panel), TimeTab()
        self.extras = {name: tick(*words) for name, words in EXTRAS.items()}
        for box in self.extras.values():
            box.changed.connect(self._follow_up)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.scores.page.native, "Scores")
        self.tabs.addTab(self.classes.page.native, "Classes")
        self.tabs.addTab(self.histogram.page.native, "Histogram")
        self._time_index = self.tabs.addTab(self.time.page.native, "Time")
        self.tabs.addTab(self._more_page().native, "More")
        self.tabs.currentChanged.connect(self._show_plots)
        self.page = stacked(self.notes, self.tabs)
        self.page.visible = False
        panel.runner.started.connect(self._on_started)
        panel.runner.ended.connect(self._on_ended)

    @property
    def wanted(self) -> set[str]:
        """The layers on request that are ticked."""
        return {name for name, box in self.extras.items() if box.value}

    def show(self, outcome: Outcome | None) -> None:
        """Show an outcome, or nothing."""
        self.outcome = outcome
        self._measure_next = outcome is not None and outcome.classes is None and outcome.is_quick
        if outcome is not None:
            self._say_notes(outcome)
            self.scores.show(outcome)
            self.classes.show(outcome)
            self.tabs.setTabVisible(self._time_index, "T" in outcome.result.axes)
            self._show_plots()
        self.page.visible = outcome is not None

    def measure(self, path: Any = None) -> None:
        """Compute the class table of the labels as they are now, and save it if given a path."""
        if (outcome := self.outcome) is None or self._panel.is_busy():
            return
        result = self._as_painted(outcome)

        def work(progress: Progress) -> Any:
            table = class_table(result(), progress)
            if path is not None:
                write_table(table, path)
            return table

        self._panel.runner.start(work, partial(self._show_classes, outcome, path))

    def save_classes(self, path: Any = None) -> None:
        """Save the class table. Without `path`, ask for one."""
        if path := path or self._ask("classes.csv", CSV_FILES):
            self.measure(path)

    def save_labels(self, path: Any = None) -> None:
        """Save the labels, with anything painted on them. Without `path`, ask for one."""
        if self.outcome is not None:
            result = self._as_painted(self.outcome)
            path = path or self._ask("labels.ome.tif", LABEL_FILES)
            self._panel.save(path, lambda progress: write_labels(result(), path, progress=progress))

    def save_region(self, path: Any = None) -> None:
        """Save the pixels that counted, as a mask for a batch. Without `path`, ask for one."""
        with self._panel.reporting():
            result = self.outcome.result if self.outcome else None
            if result is None or result.mask is None:
                raise InputError("This result has no region. Choose Include or Exclude, and Run.")
            path = path or self._ask("mask.tif", "TIFF (*.tif)")
            self._panel.save(path, label_writer(result.mask, result.image, path))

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

    def _as_painted(self, outcome: Outcome) -> Callable[[], Segmentation]:
        """A function for the worker that gives the result with the labels now in the viewer."""
        result = outcome.result
        for layer, record in ours(self._panel.viewer, outcome.image.layer, ["labels"]):
            if record.about is outcome and is_edited(layer):
                painted = labels_of(layer)
                return lambda: result.with_labels(np.array(painted))
        return lambda: result

    def _say_notes(self, outcome: Outcome) -> None:
        result = outcome.result
        chosen = outcome.scores[outcome.scores["chosen"]].iloc[0]
        why = chosen["reason"] if chosen["n_classes"] == result.n_classes else "some were merged"
        count = count_of(result.n_classes) + f" ({why})" * bool(why)
        lines = [f"{outcome.image.name}: {count}.", *outcome.notes]
        if "shading" in outcome.extras and result.shading is None:
            lines.append("No uneven light was found, so there is no light field.")
        if outcome.classes is None and not outcome.is_quick:
            lines.append("Labels are computed as you look. Measure, under Classes, goes over all.")
        self.notes.say(" ".join(lines))

    def _show_plots(self, *_: Any) -> None:
        for tab in (self.histogram, self.time):
            if self.outcome is not None and self.tabs.currentWidget() is tab.page.native:
                tab.show(self.outcome)

    def _show_classes(self, outcome: Outcome, path: Any, table: Any) -> None:
        outcome.classes, outcome.notes = table, list(outcome.result.notes)
        if outcome is self.outcome:
            self.show(outcome)
        if path is not None:
            self._panel.status.say(f"Saved {path}.")

    def _on_started(self) -> None:
        # An edit would start from a model that is about to be replaced.
        self.classes.table.setEnabled(False)

    def _on_ended(self, problem: str) -> None:
        self.classes.table.setEnabled(True)
        if not problem:
            self._follow_up()

    def _follow_up(self) -> None:
        """Start whatever the outcome still lacks, once the worker is free."""
        outcome, wanted = self.outcome, self.wanted
        if outcome is None or self._panel.runner.busy:
            return
        if wanted != outcome.extras:
            work = partial(overlays, outcome.image, outcome.results, wanted - outcome.extras)
            self._panel.runner.start(work, partial(self._show_extras, outcome, wanted))
        elif self._measure_next:
            self._measure_next = False
            self.measure()

    def _show_extras(
        self, outcome: Outcome, wanted: set[str], new: list[Overlay]
    ) -> Iterator[None]:
        changed, outcome.extras = wanted ^ outcome.extras, wanted
        yield from put_all(self._panel.viewer, outcome.image, new, changed, outcome)
        if outcome is self.outcome:
            self._say_notes(outcome)
