"""Saves, which go on beside a widget's other work. Nothing but Cancel stops one."""

import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from ...errors import Cancelled
from ...files.writing import write_labels
from ...inputs.image import Image
from ...progress import Progress
from .worker import POLL_MS, REPORT_SECONDS, Runner, Work, WorkerThread, error_message

CSV_FILES = "Table (*.csv)"
MODEL_FILES = "Model (*.json)"
LABEL_FILES = "OME-TIFF (*.ome.tif);;OME-Zarr (*.ome.zarr)"


def label_writer(labels: Any, image: Image, path: Any) -> Work:
    """Work that saves labels with the axes, pixel size and place of their image."""
    return lambda progress: write_labels(labels, path, like=image, progress=progress)


class SaveThread(WorkerThread):
    """Writes one file, even if its widget or the window is closed meanwhile.

    Attributes
    ----------
    problem : str
        Why there is no file, or an empty string once there is.
    """

    def __init__(
        self,
        path: Path,
        write: Work,
        then: Callable[[Any], None] | None,
        after: WorkerThread | None,
    ) -> None:
        super().__init__(self._attempt, after)
        self.path, self.then, self._write = path, then, write
        self.written: Any = None
        self.problem = f"Cancelled, so {path.name} was not saved."

    def is_wanted(self) -> bool:
        return not self.cancelled

    def _attempt(self, progress: Progress) -> None:
        try:
            self.written, self.problem = self._write(progress), ""
        except Cancelled:
            pass
        except Exception as error:
            self.problem = f"{self.path.name} was not saved. {error_message(error)}"
            # The status line may be gone or written over. napari takes this from any thread.
            show_error(self.problem)


class SavingRunner(Runner):
    """A runner that also saves files, one after another in the order that they were asked for."""

    saved = Signal(str, bool)
    """A line for the status when a save has ended, and whether it is a problem."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._saves: list[SaveThread] = []
        self._due = 0.0
        self._save_timer = QTimer(self)
        self._save_timer.setInterval(POLL_MS)
        self._save_timer.timeout.connect(self._poll_saves)

    @property
    def busy(self) -> bool:
        """Whether a job or a save is under way."""
        return self.running or bool(self._saves)

    def save(self, path: Path, write: Work, then: Callable[[Any], None] | None = None) -> None:
        """Call ``write(progress)`` on a thread, and `then` with what it returns."""
        _delay_quitting()
        self._saves.append(SaveThread(path, write, then, self._saves[-1] if self._saves else None))
        self._saves[-1].start()
        self._save_timer.start()

    def cancel(self, reason: str = "Cancelled.") -> None:
        """Drop the job or, only if there is none, the saves."""
        if self.running:
            super().cancel(reason)
        else:
            for save in self._saves:
                save.cancelled = True

    def _poll_saves(self) -> None:
        save = self._saves[0]
        if save.is_alive():
            if not self.running and time.monotonic() >= self._due:
                self._due = time.monotonic() + REPORT_SECONDS
                self.progressed.emit(save.report[0], f"Saving {save.path.name}")
            return
        del self._saves[0]
        if not self._saves:
            self._save_timer.stop()
        if save.then is not None and not save.problem:
            save.then(save.written)
        failed = bool(save.problem) and not save.cancelled
        self.saved.emit(save.problem or f"Saved {save.path}.", failed)


@cache
def _delay_quitting() -> None:
    """Python shuts its thread pools, which saves use, before it waits for other threads."""
    application: Any = QCoreApplication.instance()
    application.aboutToQuit.connect(_wait_for_saves)


def _wait_for_saves() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, SaveThread):
            thread.join()
