"""The results of the score table's rows, worked out before they are clicked."""

import math
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QObject

from ...progress import Progress
from ..common.layer_spec import LayerSpec
from ..common.worker import Runner
from . import job
from .job import Outcome
from .request import SegmentRequest

# Above this, rows that may never be clicked would take seconds each.
MOST_PIXELS = 2**21


def row_request(outcome: Outcome, n_classes: int) -> SegmentRequest:
    """The fit that made an outcome's score table, with this many classes."""
    source, fit = outcome.request.source, outcome.record.request
    if fit is None:
        return SegmentRequest(source, outcome.request.settings, n_classes=n_classes)
    if fit.source.layer is not source.layer:
        fit = replace(fit, source=source, fit_on=fit.fit_on or (fit.source,))
    scores = outcome.record.scores if outcome.record.is_current else None
    return replace(fit, n_classes=n_classes, scores=scores, teach=False, earlier=None)


class RowCache:
    """Computes likely rows in the background, one at a time. A click never depends on it."""

    def __init__(self, parent: QObject) -> None:
        self.runner = Runner(parent)
        self.runner.ended.connect(self._start_next)
        self._lock = threading.Lock()
        self._waiting: list[SegmentRequest] = []
        self._current: Any = None
        self._results: dict[Any, tuple[Outcome, list[LayerSpec]]] = {}

    def prepare(self, outcome: Outcome, counts: Iterable[int]) -> None:
        """Work out these rows next, if that is quick."""
        fit, scores = outcome.record.request, outcome.record.scores
        is_small = not outcome.is_lazy and math.prod(outcome.image.label_shape) <= MOST_PIXELS
        if is_small and fit is not None and len(fit.fit_on) < 2 and outcome.record.is_current:
            others = set(scores["n_classes"][~scores["chosen"]])
            self._waiting = [row_request(outcome, n) for n in counts if n in others]
            self._start_next()

    def stop(self, unless: SegmentRequest) -> None:
        """Leave the cores to a click, unless its own row is under way."""
        self._waiting = []
        if self._current != _key(unless):
            self.runner.stop("")

    def clear(self) -> None:
        """Stop, and forget every row."""
        self._waiting, self._results = [], {}
        self.runner.stop("")

    def work_for(self, request: SegmentRequest) -> Any:
        """The work of a click. It gives the labels alone, and the other layers follow."""
        key = _key(request)
        if key in self._results and self._results[key][0].versions.changed():
            self.clear()
        return partial(self._take, self._results, request)

    def _take(self, results: dict[Any, Any], request: SegmentRequest, progress: Progress) -> Any:
        with self._lock:
            done = results.pop(_key(request), None)
        return done or job.run_request(request, (), progress)

    def _store(self, results: dict[Any, Any], request: SegmentRequest, progress: Progress) -> None:
        with self._lock:
            results[_key(request)] = job.run_request(request, (), progress)

    def _start_next(self, *_: Any) -> None:
        while self._waiting and not self.runner.running:
            request = self._waiting.pop(0)
            if _key(request) not in self._results:
                self._current = _key(request)
                self.runner.start(partial(self._store, self._results, request), lambda _: None)


def _key(request: SegmentRequest) -> tuple[Any, ...]:
    fit = request.source, request.settings, tuple(request.fit_on), request.fit_frame
    return *fit, request.n_classes
