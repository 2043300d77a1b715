"""The lower half of the Segment widget: one outcome's notes, tables, plots and exports."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtWidgets import QTabWidget

from ..errors import InputError
from ..files.writing import write_labels, write_table
from ..inputs.image import Image
from ..inputs.layers import image_from_layer
from ..progress import Progress
from ..result import Segmentation
from .changes import Version
from .code import file_stem
from .controls import Note, ask_save_path, button, row, stacked, tick
from .layers import ours, painted_copy, painting, put_all
from .outcome import Edit, Outcome, class_table
from .overlays import EXTRAS, Overlay, overlays
from .panel import Panel
from .preview import count_of
from .request import Source
from .tabs import CSV_FILES, ClassTab, HistogramTab, ScoreTab, TimeTab
from .worker import Work

LABEL_FILES = "OME-TIFF (*.ome.tif);;OME-Zarr (*.ome.zarr)"


def label_writer(labels: Any, image: Image, path: Any) -> Work:
    """Work that saves labels with the axes and pixel size of their image."""
    where: dict[str, Any] = {"axes": image.label_axes, "spacing": image.spacing, "unit": image.unit}
    return lambda progress: write_labels(labels, path, progress=progress, **where)


class Results:
    """Shows an `Outcome`, and computes what is asked of it later.

    Attributes
    ----------
    edit : Edit or None
        One that is not yet on show. What is saved meanwhile includes it.
    """

    def __init__(self, panel: Panel, source: Callable[[], Source]) -> None:
        self._panel, self._source = panel, source
        self.outcome: Outcome | None = None
        self.edit: Edit | None = None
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
        """The layers on request that are ticked."""
        return {name for name, box in self.extras.items() if box.value}

    def show(self, outcome: Outcome | None) -> None:
        """Show an outcome, or nothing."""
        self.outcome = outcome
        if outcome is not None:
            self._say_notes(outcome)
            self.scores.show(outcome)
            self.classes.show(outcome)
            self.tabs.setTabVisible(self._time_index, "T" in outcome.result.axes)
            self._show_plots()
        self.page.visible = outcome is not None

    def refresh(self) -> None:
        """Say if the image or a region has changed since the run, and measure any new painting."""
        outcome = self.outcome
        changed = outcome.seen.changed() if outcome else []
        text = f"{changed[0].name!r} has changed since this result. Press Run." if changed else ""
        self.outdated.say(text, problem=True)
        if outcome is not None and not self._panel.runner.running and self._lags(outcome):
            self._panel.background.start(*self._measuring(outcome))

    def follow_up(self) -> None:
        """Start whatever the outcome still lacks, once the worker is free."""
        outcome, wanted = self.outcome, self.wanted
        if outcome is None or self._panel.runner.running:
            return
        if wanted != outcome.extras:
            work = partial(overlays, outcome.image, outcome.results, wanted - outcome.extras)
            self._panel.runner.start(work, partial(self._show_extras, outcome, wanted))
        elif (outcome.classes is None and outcome.is_quick) or (
            self._lags(outcome) and not self.classes.table.is_editing
        ):
            self._panel.runner.start(*self._measuring(outcome))

    def measure(self) -> None:
        """Compute the class table of the labels as they are now."""
        self._panel.catch_up()
        if self.outcome is not None and not self._panel.is_busy():
            self._panel.runner.start(*self._measuring(self.outcome))

    def save_classes(self, path: Any = None) -> None:
        """Save the class table of the labels as they are now. Without `path`, ask for one."""
        self._panel.catch_up()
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
        self._panel.catch_up()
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

    def _layer(self, outcome: Outcome) -> Any:
        found = ours(self._panel.viewer, outcome.image.layer, ["labels"])
        return next((layer for layer, record in found if record.about is outcome), None)

    def _lags(self, outcome: Outcome) -> bool:
        """Whether the class table is of other painting than the layer has now."""
        return outcome.classes is not None and outcome.measured != painting(self._layer(outcome))

    def _as_shown(self, outcome: Outcome) -> Callable[[], Segmentation]:
        """A function for the worker that gives the result with the user's changes up to now."""
        painted = painted_copy(self._layer(outcome))
        edit = self.edit if self.edit and self.edit.carry.about is outcome else None

        def result() -> Segmentation:
            edited = outcome.result.with_model(edit.model) if edit else outcome.result
            if painted is None:
                return edited
            return edited.with_labels(edit.carry.relabelled(painted) if edit else painted)

        return result

    def _measuring(self, outcome: Outcome) -> tuple[Work, Callable[[Any], None]]:
        """The work of making the class table, and what shows it."""
        result = self._as_shown(outcome)
        show = partial(self._show_classes, outcome, painting(self._layer(outcome)))
        return lambda progress: class_table(result(), progress), show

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

    def _show_classes(self, outcome: Outcome, measured: Version | None, table: Any) -> None:
        if self.classes.table.is_editing and outcome.classes is not None:
            return  # it is measured again when the typing ends
        outcome.classes, outcome.measured = table, measured
        outcome.notes = list(outcome.result.notes)
        if outcome is self.outcome:
            self.show(outcome)
            self._panel.watch.timer.start()

    def _show_extras(
        self, outcome: Outcome, wanted: set[str], new: list[Overlay]
    ) -> Iterator[None]:
        changed, outcome.extras = wanted ^ outcome.extras, wanted
        yield from put_all(self._panel.viewer, outcome.image, new, changed, outcome)
        if outcome is self.outcome:
            self._say_notes(outcome)
