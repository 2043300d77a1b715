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

from ...errors import InputError
from ...inputs.deferred import as_lazy
from ...inputs.image import Image
from ...inputs.layers import image_from_layer
from ...inputs.placement import Window
from ...model import Model
from ...progress import Progress
from ...result import Segmentation
from ...segmentation import Teacher
from ..common.changes import LayerVersions
from ..common.layer_input import AnnotatedImage, LayerInput
from ..common.layer_spec import LayerSpec
from ..common.layers import is_edited, result_layers, show_layer
from ..common.view import visible_window
from ..common.worker import Runner
from .layer_specs import class_style, uncertainty_spec
from .messages import classes_found
from .request import SegmentRequest
from .teaching import named_like

WATCH_MS = 20
# A little more than a large screen shows.
MOST_PIXELS = 2**22
# A frame up to this size is labelled whole, which is about as quick and makes panning free.
WHOLE_PIXELS = 2**21
# Up to this size an image's features stay in memory from one stroke to the next.
TAUGHT_PIXELS = 2**23
_COVERING = ("labels", "foreground", "uncertainty", "objects")


class TeacherCache:
    """The `Teacher` of the image that is being drawn on, which outlasts each stroke's request."""

    def __init__(self, source: LayerInput) -> None:
        self._source = replace(source, scribbles=None)
        self._versions = LayerVersions([*source.layers, *self._source.annotations])
        self._teacher: Teacher | None = None

    def serves(self, source: LayerInput) -> bool:
        """Whether only the strokes differ."""
        return replace(source, scribbles=None) == self._source and not self._versions.changed()

    def teacher(self, annotated: AnnotatedImage) -> Teacher:
        """Made at the first call, on the worker."""
        if self._teacher is None:
            self._teacher = Teacher(annotated.image, mask=annotated.mask)
        return self._teacher


class WindowLabeller:
    """Labels windows of one request, keeping the model and the last frame. Runs on the worker."""

    def __init__(self, request: SegmentRequest, cache: TeacherCache, uncertainty: bool) -> None:
        self.request, self._cache, self._uncertainty = request, cache, uncertainty
        self._model: Model | None = None
        self._levels: dict[int, AnnotatedImage] = {}
        self._last: tuple[Any, Any] = (None, None)

    def __call__(self, level: int, window: Window, progress: Progress) -> tuple[Model, Any, Any]:
        """The model, and the window's labels and uncertainty. That is None unless asked for."""
        axes = self._read(level).image.label_axes
        frame = window[axes.index("T")].start if "T" in axes else None
        if self._last[0] != (level, frame):
            self._last = ((level, frame), self._segment(level, frame, progress))
        result = self._last[1]
        box = tuple(slice(0, 1) if a == "T" else side for a, side in zip(axes, window, strict=True))
        labels = np.array(result.labels_in(box, progress))
        uncertainty = np.array(result.uncertainty[box]) if self._uncertainty else None
        return self._model or result.model, labels, uncertainty

    def _segment(self, level: int, frame: int | None, progress: Progress) -> Segmentation:
        request, whole = self.request, self._read(self.request.source.level)
        annotated = _bounded(self._read(level).frame(frame or 0))
        is_whole = (level, frame) == (request.source.level, None)
        if self._model is None and self._is_live(whole):
            settings = request.keywords([whole.scribbles])
            result = self._cache.teacher(whole).segment(whole.scribbles, progress, **settings)
            self._model = named_like(result.model, request.earlier)
            if is_whole:
                return result
        if self._model is None and is_whole:
            result = request.segment(annotated, progress)
            self._model = result.model
            return result
        self._model = self._model or request.model(whole, progress)
        return annotated.segment(self._model, request.settings.follow_intensity, progress)

    def _is_live(self, whole: AnnotatedImage) -> bool:
        """Whether a `Teacher` can do the fit: all the strokes are on this image, in memory."""
        request, image = self.request, whole.image
        fits = isinstance(image.data, np.ndarray) and math.prod(image.label_shape) <= TAUGHT_PIXELS
        return request.teach and tuple(request.fit_on) == (request.source,) and fits

    def _read(self, level: int) -> AnnotatedImage:
        if level not in self._levels:
            self._levels[level] = replace(self.request.source, level=level).read()
        return self._levels[level]


def _bounded(annotated: AnnotatedImage) -> AnnotatedImage:
    """A large image as a lazy one, so that only the tiles in view are labelled."""
    image = annotated.image
    if math.prod(image.label_shape) <= WHOLE_PIXELS or not isinstance(image.data, np.ndarray):
        return annotated
    return replace(annotated, image=replace(image, data=as_lazy(image.data)))


class Preview(QObject):
    """Keeps a Labels layer in step with the controls and the view, while it is switched on."""

    said = Signal(str, bool)
    """A line for the status, and whether it is a problem."""
    updated = Signal()

    def __init__(
        self, parent: QObject, viewer: Any, request: Callable[[], SegmentRequest], uncertainty: Any
    ) -> None:
        super().__init__(parent)
        self._viewer, self._request, self._uncertainty = viewer, request, uncertainty
        uncertainty.changed.connect(self.invalidate, max_args=0)
        self._labeller: WindowLabeller | None = None
        self._cache: TeacherCache | None = None
        self._stale, self._view = False, None
        self._layers: list[Any] = []
        self._hidden: list[Any] = []
        self._watched: list[Any] = []
        self._seen = LayerVersions()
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
            self._remove_layers()
            self._cache = None

    def invalidate(self, *_: Any) -> None:
        """Note that the controls, a region or the strokes have changed."""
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

    def _begin(self, request: SegmentRequest) -> None:
        if self._cache is None or not self._cache.serves(request.source):
            self._cache = TeacherCache(request.source)
        self._labeller = WindowLabeller(request, self._cache, self._uncertainty.value)
        self._watched = list(dict.fromkeys(request.layers))
        self._seen = LayerVersions(self._watched)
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
        self._labeller, self._view, self._watched, self._seen = None, None, [], LayerVersions()

    def _follow_view(self, labeller: WindowLabeller) -> None:
        source = labeller.request.source
        level = max(source.level, source.layer.data_level)
        image = image_from_layer(source.layer, source.axes, level=level)
        view: Any = (level, visible_window(self._viewer, image, MOST_PIXELS))
        if view != self._view:
            self._view = view
            self.runner.start(partial(labeller, *view), partial(self._show, image, view[1]))

    def _show(self, image: Image, window: Window, found: tuple[Model, Any, Any]) -> None:
        (model, labels, uncertainty), viewer = found, self._viewer
        specs = [LayerSpec("preview", 0, "preview", "labels", [labels], class_style(model))]
        if uncertainty is not None:
            spec = uncertainty_spec(image, [uncertainty])
            specs.append(replace(spec, group="preview", key=1, name="preview uncertainty"))
        own = [layer for layer, _ in result_layers(viewer, image.layer, ["preview"])]
        if len(self._layers) > len(specs) or not set(self._layers) <= set(own):
            self._remove_layers()
        for layer, _ in result_layers(viewer, image.layer, _COVERING):
            if layer.visible:
                layer.visible = False
                self._hidden.append(layer)
        selection = set(viewer.layers.selection)
        self._layers = [show_layer(viewer, image, spec, window=window) for spec in specs]
        self._layers[0].editable = False
        if selection != set(viewer.layers.selection):  # the user may be drawing a region
            viewer.layers.selection = selection & set(viewer.layers)
        self.said.emit(f"Preview of {image.name}: {classes_found(model)}.", False)
        self.updated.emit()

    def _on_ended(self, problem: str) -> None:
        if problem:
            self._labeller = None
            self._remove_layers()
            self.said.emit(problem, True)

    def _remove_layers(self) -> None:
        for layer in self._layers:
            if layer in self._viewer.layers and not is_edited(layer):
                self._viewer.layers.remove(layer)
        for layer in self._hidden:
            layer.visible = True
        self._layers, self._hidden = [], []
