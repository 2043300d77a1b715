"""What the three widgets share: a scrolling column, and Run with its progress and Cancel."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from magicgui.widgets import Container
from qtpy.QtCore import QSize, Qt
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication, QFrame, QMainWindow, QProgressBar, QScrollArea, QSizePolicy

from ...errors import InputError
from ...inputs.layers import unwrapped
from .changes import LayerWatch
from .controls import Note, button, row, stacked
from .saving import SavingRunner
from .words import duration
from .worker import Runner, Work, error_message

# Leaves half of a 1366-pixel screen to the canvas.
DOCK_WIDTH = 370
SCROLL_BAR_WIDTH = 16
# Before this, the rate of progress says little about the time that is left.
SETTLING_SECONDS = 5

Kind = TypeVar("Kind")


class _ScrollArea(QScrollArea):
    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        body: Any = self.widget()
        width = body.minimumSizeHint().width() + SCROLL_BAR_WIDTH
        return QSize(max(width, DOCK_WIDTH), super().minimumSizeHint().height())


class Panel(Container):
    """A dock widget with one run at a time, and saves that no run disturbs.

    What it shows follows the layers: see `refresh`.

    Attributes
    ----------
    runner : SavingRunner
        ``runner.busy`` is True until a run's layers and tables are in place, and files are saved.
    background : Runner
        Keeps tables in step with painting, without taking over the buttons.
    status : Note
    """

    def __init__(self, viewer: Any, run_help: str) -> None:
        super().__init__(labels=False)
        self.margins = (4, 2, 0, 2)
        self.viewer = unwrapped(viewer)
        self.runner, self.background = SavingRunner(self.native), Runner(self.native)
        self.watch = LayerWatch(self.native, self._on_pause)
        self.status = Note()
        self.run_button = button("Run", run_help, self.run)
        self.cancel_button = button("Cancel", "Stop the work that is under way.", self.cancel)
        self.cancel_button.enabled = False
        self._bar = QProgressBar()
        self._bar.hide()
        self._began = 0.0
        self._followed: list[tuple[Any, Any]] = []
        self.native.destroyed.connect(partial(_disconnect, self._followed))
        self.runner.started.connect(self._on_started)
        self.runner.progressed.connect(self._on_progress)
        self.runner.ended.connect(self._on_ended)
        self.runner.saved.connect(self._on_saved)
        self.background.ended.connect(self._say_problem)
        self.follow(self.viewer.layers.events, self.watch.notice)
        self.follow(self.viewer.layers.selection.events.active, self.watch.notice)
        self.follow(self.viewer.layers.events.removing, self._make_canvas_current)
        self.native_parent_changed.connect(self._on_parent_changed)

    def run(self) -> None:
        """Do what the Run button does."""
        raise NotImplementedError

    def cancel(self) -> None:
        """Do what the Cancel button does."""
        self.runner.cancel()

    def refresh(self) -> None:
        """Bring what is shown up to date with the layers, whatever has been done to them."""

    def synchronise(self) -> None:
        """Make the layers and the tables agree now. Call it before taking anything from them."""
        self.runner.finish_showing()
        self.refresh()

    def stop_run(self) -> None:
        """Stop the run that is under way, but no save."""
        self.runner.finish_showing()
        self.runner.stop("Cancelled.")

    def run_controls(self, beside_run: Sequence[Any] = (), last: Sequence[Any] = ()) -> Container:
        """Run, Cancel and any other controls, over the progress bar and the status line."""
        buttons = row(self.run_button, *beside_run, self.cancel_button, *last)
        return stacked(buttons, self._bar, self.status)

    def arrange(self, *parts: Any, growing: Any) -> None:
        """Lay out the widget. `growing` comes last and takes the room that is left."""
        self._body = stacked(*parts)
        self._body.native.layout().addWidget(growing, 1)
        self._body.native.layout().addStretch()
        scroller = _ScrollArea()
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setWidgetResizable(True)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(self._body.native)
        self.native.layout().addWidget(scroller)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show a problem with the user's input or files in the status line."""
        try:
            yield
        except (InputError, OSError) as error:
            self.status.say(error_message(error), problem=True)

    def save(self, path: Any, write: Work, then: Callable[[Any], None] | None = None) -> None:
        """Call ``write(progress)`` on a thread, unless the user gave no path.

        The user goes on working, so `write` must hold a copy of whatever can be painted on.
        """
        if path is not None:
            self.runner.save(Path(path), write, then)
            self.status.say(f"Saving {path}…")
            if not self.runner.running:
                self._began = time.monotonic()
                self._on_progress(0, "Saving")
            self._show_busy()

    def copy(self, text: str, where: str) -> None:
        """Put code on the clipboard, and say where to paste it."""
        clipboard: Any = QApplication.clipboard()
        clipboard.setText(text)
        self.status.say(f"Copied. Paste it into {where}.")

    def is_busy(self) -> bool:
        """Whether a run is under way; if so, tell the user to wait."""
        if self.runner.running:
            self.status.say("Wait for the run to end, or cancel it first.", problem=True)
        return self.runner.running

    def follow(self, event: Any, method: Callable[..., None]) -> None:
        """Call `method` on one of napari's events, for as long as the widget is open."""
        event.connect(method)
        self._followed.append((event, method))

    def unfollow(self, event: Any, method: Callable[..., None]) -> None:
        """Undo `follow`."""
        event.disconnect(method)
        self._followed[:] = [pair for pair in self._followed if pair != (event, method)]

    def shut_down(self) -> None:
        """Stop all work but the saves, because the widget has been closed."""
        self.runner.stop("Cancelled.")
        self.background.stop("")
        self.watch.timer.stop()
        _disconnect(self._followed)

    def _make_canvas_current(self, _: Any) -> None:
        """Make the canvas's GL context the current one, before a layer is removed.

        napari 0.10 then flushes its GL commands into whichever context is current, and crashes at
        the next draw if that was Qt's own, as it is when several layers go at once.
        """
        window: Any = self.native
        while window is not None and not isinstance(window, QMainWindow):
            window = window.parentWidget()
        main: Any = window and window.centralWidget()
        if main is not None and (canvas := main.findChild(QOpenGLWidget)):
            canvas.makeCurrent()

    def _on_parent_changed(self) -> None:
        if self.native.parent() is None:
            self.shut_down()

    def _on_started(self) -> None:
        self._began = time.monotonic()
        self.status.say("")
        self._show_busy()

    def _on_progress(self, fraction: float, stage: str) -> None:
        elapsed = time.monotonic() - self._began
        if elapsed > SETTLING_SECONDS and 0.1 < fraction < 1:
            stage += f", about {duration(elapsed * (1 - fraction) / fraction)} left"
        self._bar.setFormat(stage)
        self._bar.setValue(round(100 * fraction))
        self._bar.show()  # not before the first report: quick work is done without moving the dock

    def _on_ended(self, problem: str) -> None:
        self._show_busy()
        self._say_problem(problem)
        self.watch.timer.start()

    def _on_saved(self, text: str, problem: bool) -> None:
        self._show_busy()
        self.status.say(text, problem)

    def _on_pause(self) -> None:
        if not self.runner.showing:
            self.refresh()

    def _say_problem(self, problem: str) -> None:
        if problem:
            self.status.say(problem, problem=not problem.startswith("Cancelled"))

    def _show_busy(self) -> None:
        self.run_button.enabled = not self.runner.running
        self.cancel_button.enabled = self.runner.busy
        if not self.runner.busy:
            self._bar.hide()


def open_widget(viewer: Any, kind: type[Kind]) -> Kind | None:
    """The docked widget of this class, if there is one."""
    return next((x for x in viewer.window.dock_widgets.values() if isinstance(x, kind)), None)


def _disconnect(followed: list[tuple[Any, Any]], *_: object) -> None:
    while followed:
        event, method = followed.pop()
        event.disconnect(method)
