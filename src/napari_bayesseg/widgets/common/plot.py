"""A small plot for a dock."""

import html
from typing import Any

import pyqtgraph as pg

from .controls import GREY, explained

PLOT_HEIGHT = 110


class Plot(pg.PlotWidget):
    """A small fixed plot."""

    def __init__(self, help: str) -> None:
        super().__init__(background=None, enableMenu=False)
        self.setMinimumHeight(PLOT_HEIGHT)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        for side in ("left", "bottom"):
            self.getAxis(side).setTextPen(GREY)
            self.getAxis(side).enableAutoSIPrefix(False)
        self._curves: list[Any] = []
        explained(self, help)

    def sizeHint(self) -> Any:
        return self.minimumSize()

    def draw(self, curves: list[dict[str, Any]], bottom: str, left: str) -> None:
        """Replace the curves, each given as keywords of `pyqtgraph.PlotDataItem`."""
        # Items are kept and reused: Qt crashes if the collector frees one on a worker thread.
        while len(self._curves) < len(curves):
            self._curves.append(self.plot())
        plain: dict[str, Any] = {"pen": None, "symbol": None, "fillLevel": None, "x": [], "y": []}
        for number, item in enumerate(self._curves):
            item.setData(**{**plain, **(curves[number] if number < len(curves) else {})})
        self.setLabel("bottom", html.escape(bottom), color=GREY)
        self.setLabel("left", html.escape(left), color=GREY)
