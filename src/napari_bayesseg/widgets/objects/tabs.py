"""The results of the Objects widget: a line of totals, and a tab for each step."""

from functools import partial
from typing import Any

import pandas as pd
from psygnal import Signal
from qtpy.QtWidgets import QTabBar

from ...objects.analysis import Analysis, kind_columns
from ...objects.settings import AnalysisSettings
from ..common.controls import Note, row, stacked
from ..common.plot import Plot
from ..common.tables import TableView
from .job import MeasuredObjects
from .kinds import draw_kinds, kind_colours, kind_labels, kind_table, kind_words

_FINDING = "Click a row to go to it. Click a heading to sort."
_PREFERRED = {
    "objects": ("kind", "n_children", "area", "volume", "mean", "pixels"),
    "cells": ("cell_area", "cell_volume", "cytoplasm_mean", "cell_mean"),
    "spots": ("parent", "area", "volume", "mean"),
}


def table_of(step: str, analysis: Analysis, settings: AnalysisSettings) -> pd.DataFrame:
    """What a step's tab holds. A cell is on the row of its object."""
    if step == "kinds":
        return kind_table(analysis.table, kind_columns(analysis.table, settings)[0])
    return analysis.spot_table if step == "spots" else analysis.table


def labels_of_step(step: str, analysis: Analysis, axes: str) -> Any:
    """What a step's layer holds."""
    return kind_labels(analysis, axes) if step == "kinds" else getattr(analysis, step)


class StepTabs:
    """Tabs for the steps that were run. With objects alone there is only their table.

    Attributes
    ----------
    views : dict of TableView
        By step: "objects", "cells", "spots" and "kinds".
    """

    picked = Signal(int, str)
    """A row of a step's table."""

    def __init__(self, *buttons: Any) -> None:
        self.outdated, self.tally = Note(), Note()
        self.views = {
            step: TableView(_FINDING, ("frame", "label"), preferred)
            for step, preferred in _PREFERRED.items()
        }
        for step, view in self.views.items():
            view.picked.connect(partial(self._pick, step))
        self.views["kinds"] = TableView("Kind 1 is the lowest.", ("kind",))
        self.plot = Plot("How many objects have each value, in the colours of their kinds.")
        self._bar = QTabBar()
        self._bar.setDrawBase(False)
        saving = row(*buttons)
        for step, view in self.views.items():
            self._bar.addTab(step.capitalize())
            saving.native.layout().addWidget(view.more)
        views = self.views.values()
        self.page = stacked(self.outdated, self.tally, self._bar, self.plot, *views, saving)
        self.page.visible = False
        self._bar.currentChanged.connect(self._on_tab)
        self._on_tab()

    @property
    def step(self) -> str:
        """The step whose tab is open."""
        return list(self.views)[self._bar.currentIndex()]

    @step.setter
    def step(self, step: str) -> None:
        self._bar.setCurrentIndex(list(self.views).index(step))

    def show(self, found: MeasuredObjects, in_place: bool = False) -> None:
        """Fill the tabs. `in_place` keeps each table's order and position."""
        table, settings = found.table, found.settings
        steps = settings.label_names + ["kinds"] * ("kind" in table)
        if self.step not in steps:
            self.step = "objects"
        for index, (step, view) in enumerate(self.views.items()):
            self._bar.setTabVisible(index, step in steps)
            if step == "kinds" and step in steps:
                view.load(table_of(step, found.analysis, settings), kind_colours(table))
                draw_kinds(self.plot, table, kind_columns(table, settings)[0])
            elif step in steps:
                (view.reload if in_place else view.load)(table_of(step, found.analysis, settings))
        self._bar.setVisible(len(steps) > 1)
        self.tally.say(_totals(found))
        self.page.visible = True

    def _pick(self, step: str, position: int) -> None:
        self.picked.emit(position, step)

    def _on_tab(self, *_: Any) -> None:
        self.plot.setVisible(self.step == "kinds")
        for step, view in self.views.items():
            view.setVisible(step == self.step)
            view.more.setVisible(step == self.step)


def _totals(found: MeasuredObjects) -> str:
    tables = {"object": found.table, "spot": found.analysis.spot_table}
    counts = [f"{len(t):,} {n}" + "s" * (len(t) != 1) for n, t in tables.items() if t is not None]
    frames = " over all frames" * ("T" in found.image.axes)
    kinds = kind_words(found.table) if "kind" in found.table else ""
    return f"{found.image.name}: {' and '.join(counts)}{frames}. {kinds}".strip()
