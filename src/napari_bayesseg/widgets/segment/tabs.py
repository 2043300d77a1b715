"""The pages that show a result: scores, classes, histogram and time."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

import pandas as pd
from magicgui.widgets import ComboBox
from psygnal import Signal

from ...errors import InputError
from ...files.writing import write_table
from ..common.controls import ask_save_path, button, explained, row, stacked
from ..common.panel import Panel
from ..common.plot import Plot
from ..common.saving import CSV_FILES
from ..common.tables import TableView
from ..common.worker import Runner
from .job import Outcome
from .layer_specs import class_colours, label_colours
from .plots import draw_histogram, draw_scores, draw_series


def offer(choice: ComboBox, named: list[tuple[str, Any]]) -> None:
    """Replace a drop-down list's entries quietly, keeping the choice if it is still there."""
    with choice.changed.blocked():
        choice.choices = lambda _: named


class ScoreTab:
    """The score of each class count."""

    chosen = Signal(int)
    pointed_at = Signal(int)

    def __init__(self, panel: Panel) -> None:
        self._panel, self._name = panel, ""
        self.plot = Plot(
            "The score of each class count; lower is better. The ring marks the choice."
        )
        self.table = TableView(
            "Click a row to see its classes.", ("n_classes", "H_s", "MDL", "reason"), ("chosen",)
        )
        self.table.picked.connect(self._on_pick)
        self.table.setMouseTracking(True)
        self.table.entered.connect(self._on_hover)
        self.page = stacked(
            self.table, self.plot, button("Save CSV…", "Save this table.", self.save)
        )

    def show(self, outcome: Outcome) -> None:
        """Show an outcome's scores."""
        self._name = outcome.result.image.name
        scores = outcome.record.scores
        self.table.load(scores)
        self.table.select(int(scores["chosen"].to_numpy().argmax()))
        draw_scores(self.plot, scores)

    def save(self, path: Any = None) -> None:
        """Save the table. Without `path`, ask for one."""
        self._panel.synchronise()
        table = self.table.table
        path = path or ask_save_path(self._panel, f"{self._name}_scores.csv", CSV_FILES)
        self._panel.save(path, lambda _: write_table(table, path))

    def _on_hover(self, index: Any) -> None:
        self.pointed_at.emit(int(self.table.table["n_classes"].iloc[self.table.position(index)]))

    def _on_pick(self, position: int) -> None:
        if not self.table.table["chosen"].iloc[position]:
            self.chosen.emit(int(self.table.table["n_classes"].iloc[position]))


class ClassTab:
    """The class table, in which classes are also edited."""

    edited = Signal(object, tuple)
    """Carries the edited model, and the labels that were merged."""

    def __init__(self, panel: Panel, measure: Callable[[], None], save: Callable[[], None]) -> None:
        self._panel = panel
        self._model: Any = None
        self.table = TableView(
            "Double-click a name to change it. Tick 'object' for the classes that Objects counts, "
            "and 'total' for those that fractions are shares of.",
            keys=("frame", "label", "name", "object", "total"),
            preferred=("fraction", "area", "volume", "pixels"),
            editable=("name", "object", "total"),
        )
        self.table.edited.connect(self._on_edit)
        self._merge = button(
            "Merge", "Join the selected rows into one class. Ctrl-click to select.", self.merge
        )
        buttons = row(
            self._merge,
            button("Measure", "Measure the whole image, with anything you painted.", measure),
            button("Save CSV…", "Save this table.", save),
        )
        buttons.native.layout().addWidget(self.table.more)
        self.page = stacked(self.table, buttons)

    def show(self, outcome: Outcome) -> None:
        """Show an outcome's classes: only their names if they have not been measured."""
        model = self._model = outcome.result.model
        table = outcome.classes
        if table is None:
            table = pd.DataFrame(map(asdict, model.classes)).drop(columns="colour")
        table, labels = table.copy(), table["label"]
        after = table.columns.get_loc("name") + 1
        table.insert(after, "total", labels.isin(model.denominator_labels or labels))
        table.insert(after, "object", labels.isin(model.object_labels))
        if "fraction" in table:  # the number most often wanted stays in view in a narrow dock
            table.insert(after, "fraction", table.pop("fraction"))
        self.table.load(table, label_colours(model))

    def allow_edits(self, allowed: bool) -> None:
        """Enable or grey out the table and Merge."""
        self.table.setEnabled(allowed)
        self._merge.enabled = allowed

    def merge(self) -> None:
        """Merge the selected classes."""
        with self._panel.reporting():
            labels = sorted(set(self.table.table["label"].iloc[self.table.selected()].tolist()))
            if len(labels) < 2:
                raise InputError("Merging needs two or more classes. Ctrl-click their rows first.")
            self.edited.emit(self._model.merge(labels), tuple(labels))

    def _on_edit(self, position: int, column: str, value: Any) -> None:
        model, label = self._model, int(self.table.table["label"].iloc[position])
        every = {info.label for info in model.classes}
        with self._panel.reporting():
            if column == "name":
                self.edited.emit(model.rename(label, value), ())
            elif column == "object":
                labels = _ticked(model.object_labels, label, value)
                self.edited.emit(model.with_foreground(labels), ())
            else:
                labels = _ticked(model.denominator_labels or every, label, value)
                self.edited.emit(model.with_denominator(labels or None), ())


def _ticked(labels: Collection[int], label: int, is_ticked: bool) -> set[int]:
    return {*labels, label} if is_ticked else {*labels} - {label}


class HistogramTab:
    """A channel's histogram under the fitted classes, computed when it is looked at."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._outcome: Outcome | None = None
        self.plot = Plot("Grey: the image's intensities. Colours: what each class accounts for.")
        self.channel = explained(ComboBox(), "The channel whose histogram is shown.")
        self.channel.changed.connect(self._compute)
        self.page = stacked(self.plot, self.channel)
        self.runner = Runner(self.page.native)
        self.runner.ended.connect(self._on_ended)

    def show(self, outcome: Outcome) -> None:
        """Show an outcome's histogram."""
        self._outcome = outcome
        names = outcome.result.channel_names
        offer(self.channel, [(f"{n}: {name}", n) for n, name in enumerate(names)])
        self.channel.visible = len(names) > 1
        self._compute()

    def _compute(self) -> None:
        if self._outcome is not None:
            result, channel = self._outcome.result, self.channel.value
            self.plot.draw([], "intensity", "pixels")
            self.runner.start(
                lambda _: result.histogram(channel),
                lambda found: draw_histogram(self.plot, found, class_colours(result.model)),
            )

    def _on_ended(self, problem: str) -> None:
        if problem:
            self._panel.status.say(problem, problem=True)


class TimeTab:
    """Any column of the class table, frame by frame."""

    def __init__(self) -> None:
        self._outcome: Outcome | None = None
        self.plot = Plot("Each class over time, in the colours of the labels.")
        self.column = explained(ComboBox(), "The measurement to plot.")
        self.column.changed.connect(self._draw)
        self.page = stacked(self.plot, self.column)

    def show(self, outcome: Outcome) -> None:
        """Plot an outcome's class table, if it has one with frames."""
        self._outcome = outcome
        if outcome.classes is not None and "frame" in outcome.classes:
            names = outcome.classes.select_dtypes("number").columns.drop(["frame", "label"])
            offer(self.column, [(name, name) for name in names])
        self._draw()

    def _draw(self) -> None:
        outcome = self._outcome
        if outcome is None or outcome.classes is None or "frame" not in outcome.classes:
            self.plot.draw([], "frame", "")
        else:
            colours = class_colours(outcome.result.model)
            draw_series(self.plot, outcome.classes, self.column.value, colours)
