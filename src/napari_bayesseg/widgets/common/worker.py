"""Work off the GUI thread, with progress, and a Cancel that does not wait for the work.

The thread never touches Qt: the GUI polls it with a timer. So a window that closes during
a run leaves nothing to call back into, and a job that is stuck in a compilation can simply be
abandoned; it ends at its next progress report.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ...errors import InputError
from ...progress import Progress

POLL_MS = 5
# Each move of the bar redraws the window, which without a graphics card takes the job's cores.
REPORT_SECONDS = 0.3
# Quick steps of showing an outcome share one redraw, up to this long.
TURN_SECONDS = 0.025

Work = Callable[[Progress], Any]
Show = Callable[[Any], Iterator[None] | None]
"""Takes the work's outcome on the GUI thread. A generator lets the window draw at each yield."""


def error_message(error: BaseException) -> str:
    """What to tell the user about an exception."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'} could not be used: {error.strerror or error}."
    if isinstance(error, MemoryError):
        return "The memory ran out. Close other images, or open this one lazily."
    logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}. Help > Show logs has the details."


class WorkerThread(threading.Thread):
    """One piece of work on its own thread. It waits for the job that it replaces to end."""

    def __init__(self, work: Work, after: "WorkerThread | None" = None) -> None:
        super().__init__(name="bayesseg-job")
        self._work, self._after = [work], after
        self.cancelled = False
        self.report = (0.0, "Starting")
        self.outcome: Any = None
        self.errors: list[Exception] = []

    def run(self) -> None:
        work = self._work.pop()
        try:
            if self._after is not None:
                self._after.join()
            self._after, progress = None, Progress(self._on_progress)
            progress(*self.report)
            self.outcome = work(progress)
        except Exception as error:
            if not self.cancelled:
                self.errors.append(error)

    def is_wanted(self) -> bool:
        """Whether the work should go on."""
        return not self.cancelled and threading.main_thread().is_alive()

    def _on_progress(self, fraction: float, stage: str) -> bool:
        self.report = (fraction, stage)
        return self.is_wanted()


class Runner(QObject):
    """Runs one job at a time, and hands its outcome to the GUI thread."""

    started = Signal()
    progressed = Signal(float, str)
    ended = Signal(str)
    """Carries the problem as a sentence, or an empty string after success."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._threads: list[
            WorkerThread
        ] = []  # the latest one, in a list that outlives this object
        self._steps: Iterator[None] | None = None
        self._showing = False
        self._timer = QTimer(self)
        self._timer.setInterval(POLL_MS)
        self._timer.timeout.connect(self._step)
        self.destroyed.connect(partial(_cancel_threads, self._threads))

    @property
    def running(self) -> bool:
        """Whether an outcome is still awaited or being shown."""
        return self._steps is not None

    @property
    def busy(self) -> bool:
        """Whether anything is left to wait for."""
        return self.running

    @property
    def showing(self) -> bool:
        """Whether an outcome is half shown."""
        return self._showing

    def finish_showing(self) -> None:
        """Show the rest of a half-shown outcome now."""
        while self._showing and not getattr(self._steps, "gi_running", False):
            self._step()

    def start(self, work: Work, show: Show) -> None:
        """Start `work`, in place of any that is under way. It must not touch the widgets."""
        self.finish_showing()
        _cancel_threads(self._threads)
        job = WorkerThread(work, after=self._threads.pop() if self._threads else None)
        self._threads.append(job)
        self._steps, self._showing = self._follow(job, show), False
        job.start()
        self._timer.start()
        self.started.emit()

    def cancel(self, reason: str = "Cancelled.") -> None:
        """Drop the job at once. Layers that are half updated are finished instead."""
        if not self._showing:
            self.stop(reason)

    def stop(self, reason: str) -> None:
        """Drop the job, even if its outcome is being shown."""
        if self.running:
            self._timer.stop()
            self._steps, self._showing = None, False
            _cancel_threads(self._threads)
            self.ended.emit(reason)

    def _follow(self, job: WorkerThread, show: Show) -> Iterator[None]:
        due = time.monotonic() + REPORT_SECONDS
        while job.is_alive():
            if time.monotonic() >= due:
                due = time.monotonic() + REPORT_SECONDS
                self.progressed.emit(*job.report)
            yield
        if job.errors:
            raise job.errors.pop()
        self._showing, outcome, job.outcome = True, job.outcome, None
        due = 0.0  # the first step has a turn to itself: it lays out tables, which takes long
        for _ in show(outcome) or ():
            if time.monotonic() >= due:
                yield
                due = time.monotonic() + TURN_SECONDS

    def _step(self) -> None:
        steps = self._steps
        # napari runs the event loop inside some of its calls, which brings the timer back here.
        if steps is None or getattr(steps, "gi_running", False):
            return
        try:
            next(steps)
        except Exception as error:
            if steps is self._steps:
                self.stop("" if isinstance(error, StopIteration) else error_message(error))


def _cancel_threads(jobs: list[WorkerThread], *_: object) -> None:
    for job in jobs:
        job.cancelled, job.outcome = True, None
