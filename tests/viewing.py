"""Driving the widgets in a real viewer, as a user would."""

import numpy as np
from qtpy.QtCore import QItemSelectionModel, Qt
from qtpy.QtWidgets import QApplication, QPushButton

# Long enough for the first compilation on a slow machine.
PATIENCE_MS = 180_000


def dock(viewer, name="Segment"):
    return viewer.window.add_plugin_dock_widget("napari-bayesseg", name)[1]


def click(widget, text):
    (button,) = [b for b in widget.native.findChildren(QPushButton) if b.text() == text]
    button.click()


def settle(qtbot, widget):
    """Wait for the widget's work, and return its status line."""
    qtbot.waitUntil(lambda: not widget.runner.busy, timeout=PATIENCE_MS)
    return widget.status.text()


def run(qtbot, widget, text="Run"):
    """Press a button, wait, and check that no problem is shown."""
    click(widget, text)
    succeed(qtbot, widget)


def succeed(qtbot, widget):
    status = settle(qtbot, widget)
    assert not (status and widget.status.styleSheet()), status


def headings(view):
    model = view.model()
    return [model.headerData(n, Qt.Orientation.Horizontal) for n in range(model.columnCount())]


def cell(view, row, heading):
    return view.model().index(row, headings(view).index(heading))


def set_tick(view, row, heading, ticked):
    state = Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked
    view.model().setData(cell(view, row, heading), state.value, Qt.ItemDataRole.CheckStateRole)


def toggle(view, row, heading):
    set_tick(view, row, heading, not view.table[heading].iloc[row])


def choose_row(widget, n_classes):
    view = widget.results.scores.table
    view.clicked.emit(cell(view, view.table["n_classes"].tolist().index(n_classes), "n_classes"))


def until(qtbot, condition):
    qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)


def copied_python(viewer, widget, name="result"):
    """Run what Copy Python copies, and return what it calls `name`."""
    click(widget, "Copy Python")
    console = {"viewer": viewer}
    exec(QApplication.clipboard().text(), console)
    return console[name]


def choose_steps(widget, **texts):
    """Pick entries of the Objects widget's lists by the text that they show."""
    for name, text in texts.items():
        box = widget.steps.choices[name].native
        assert box.findText(text) >= 0, text
        box.setCurrentText(text)


def select_rows(view, rows):
    flags = QItemSelectionModel.SelectionFlag
    for row in rows:
        view.selectionModel().select(view.model().index(row, 0), flags.Select | flags.Rows)


def names(viewer):
    return [layer.name for layer in viewer.layers]


def bands(seed=0, levels=(40, 110, 180), shape=(72, 96), noise=8):
    """Upright bands of equal width in noise, and their classes."""
    truth = np.broadcast_to(1 + np.arange(shape[-1]) * len(levels) // shape[-1], shape)
    pixels = np.random.default_rng(seed).normal(np.take(levels, truth - 1), noise)
    return pixels.astype(np.float32), truth


def discs(centres, shape, radius, spacing=1):
    """A mask of discs or balls, with centres in pixels and the radius in units of `spacing`."""
    mask, grid = np.zeros(shape, bool), np.ogrid[tuple(map(slice, shape))]
    steps = np.broadcast_to(spacing, len(shape))
    for centre in centres:
        offsets = zip(grid, centre, steps, strict=True)
        mask |= sum(((along - at) * step) ** 2 for along, at, step in offsets) < radius**2
    return mask
