"""A live preview of the visible region.

The classes are fitted to the whole image, as Run fits them, so the preview shows what Run would
give. Panning then only labels what has come into view.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from ..errors import InputError
from ..inputs.deferred import as_lazy
from ..inputs.image import Image
from ..inputs.layers import image_from_layer
from ..inputs.placement import Window
from ..model import Model
from ..progress import Progress
from ..result import Segmentation
from .changes import Seen
from .layers import is_edited, ours, put
from .overlays import Overlay, class_style
from .request import Guided, Request
from .view import visible_window
from .worker import Runner

WATCH_MS = 20
# A little more than a large screen shows.
MOST_PIXELS = 2**22
# A frame up to this size is labelled whole, which is about as quick and makes panning free.
WHOLE_PIXELS = 2**21


class Labeller:
    """Labels windows of one request, keeping the model and the last frame. Runs on the worker."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._model = request.model
        self._levels: dict[int, Guided] = {}
        self._last: tuple[Any, Any] = (None, None)

    def __call__(self, level: int, window: Window, progress: Progress) -> tuple[Model, np.ndarray]:
        axes = self._read(level).image.label_axes
        frame = window[axes.index("T")].start if "T" in axes else None
        if self._last[0] != (level, frame):
            self._last = ((level, frame), self._segment(level, frame, progress))
        result = self._last[1]
        box = tuple(slice(0, 1) if a == "T" else side for a, side in zip(axes, window, strict=True))
        return result.model, np.array(result.labels_in(box, progress))

    def _segment(self, level: int, frame: int | None, progress: Progress) -> Segmentation:
        request, guided = self.request, _bounded(self._read(level).frame(frame or 0))
        if self._model is None and (level, frame) == (request.source.level, None):
            result = request.segment(guided, progress)
            self._model = result.model
            return result
        self._model = self._model or request.fitted(self._read(request.source.level), progress)
        return guided.segment(self._model, request.settings.follow_intensity, progress)

    def _read(self, level: int) -> Guided:
        if level not in self._levels:
            self._levels[level] = replace(self.request.source, level=level).read()
        return self._levels[level]


def _bounded(guided: Guided) -> Guided:
    """A large image as a lazy one, so that only the tiles in view are labelled."""
    image = guided.image
    if math.prod(image.label_shape) <= WHOLE_PIXELS or not isinstance(image.data, np.ndarray):
        return guided
    return replace(guided, image=replace(image, data=as_lazy(image.data)))


class Preview(QObject):
    """Keeps a Labels layer in step with the controls and the view, while it is switched on."""

    said = Signal(str, bool)
    """A line for the status, and whether it is a problem."""
    updated = Signal()

    def __init__(self, parent: QObject, viewer: Any, request: Callable[[], Request]) -> None:
        super().__init__(parent)
        self._viewer, self._request = viewer, request
        self._labeller: Labeller | None = None
        self._stale, self._view = False, None
        self._layer: Any = None
        self._hidden: list[Any] = []
        self._watched: list[Any] = []
        self._seen = Seen()
        self.runner = Runner(self)
        self.runner.ended.connect(self._on_ended)
        self._timer = QTimer(self)
        self._timer.setInterval(WATCH_MS)
        self._timer.timeout.connect(self._watch)

    def switch(self, on: bool) -> None:
        """Start, or stop and take the layer away."""
        self._stale = on
        if on:
            self._timer.start()
        else:
            self._timer.stop()
            self._forget()
            self._remove_layer()

    def invalidate(self, *_: Any) -> None:
        """Note that the controls, a region or the scribbles have changed."""
        self._stale = True

    def recheck(self) -> None:
        """Start again if a layer has changed with no event, as it does on Undo."""
        if self._seen.changed():
            self.invalidate()

    def _watch(self) -> None:
        try:
            if self._stale:
                self._stale = False
                self._forget()
                self._begin(self._request())
            # A fit that is under way is still needed after a pan, so it is not interrupted.
            if self._labeller is not None and not self.runner.busy:
                self._follow_view(self._labeller)
        except InputError as error:
            self._on_ended(str(error))

    def _begin(self, request: Request) -> None:
        self._labeller = Labeller(request)
        self._watched = [*request.source.layers, *request.source.guides]
        self._seen = Seen(self._watched)
        for event in self._events():
            event.connect(self.invalidate)

    def _events(self) -> list[Any]:
        names = ("data", "paint", "scale", "translate", "rotate", "affine")
        groups = [layer.events for layer in self._watched]
        return [group[name] for group in groups for name in names if name in group]

    def _forget(self) -> None:
        self.runner.stop("")
        for event in self._events():
            event.disconnect(self.invalidate)
        self._labeller, self._view, self._watched, self._seen = None, None, [], Seen()

    def _follow_view(self, labeller: Labeller) -> None:
        source = labeller.request.source
        level = max(source.level, source.layer.data_level)
        image = image_from_layer(source.layer, source.axes, level=level)
        view: Any = (level, visible_window(self._viewer, image, MOST_PIXELS))
        if view != self._view:
            self._view = view
            self.runner.start(partial(labeller, *view), partial(self._show, image, view[1]))

    def _show(self, image: Image, window: Window, found: tuple[Model, np.ndarray]) -> None:
        model, labels = found
        viewer = self._viewer
        if self._layer not in [layer for layer, _ in ours(viewer, image.layer, ["preview"])]:
            self._remove_layer()
            covering = ours(viewer, image.layer, ["labels", "foreground", "objects"])
            self._hidden = [layer for layer, _ in covering if layer.visible]
        for layer in self._hidden:
            layer.visible = False
        selection = set(viewer.layers.selection)
        overlay = Overlay("preview", 0, "preview", "labels", [labels], class_style(model))
        self._layer = put(viewer, image, overlay, window=window)
        self._layer.editable = False
        if selection != set(viewer.layers.selection):  # the user may be drawing scribbles
            viewer.layers.selection = selection & set(viewer.layers)
        self.said.emit(f"Preview: {count_of(model.n_classes)}.", False)
        self.updated.emit()

    def _on_ended(self, problem: str) -> None:
        if problem:
            self._labeller = None
            self._remove_layer()
            self.said.emit(problem, True)

    def _remove_layer(self) -> None:
        if self._layer in list(self._viewer.layers) and not is_edited(self._layer):
            self._viewer.layers.remove(self._layer)
        for layer in self._hidden:
            layer.visible = True
        self._layer, self._hidden = None, []


def count_of(n_classes: int) -> str:
    """A class count in words."""
    return "1 class" if n_classes == 1 else f"{n_classes} classes"
