"""Small building blocks that keep the widgets alike, and users' text plain."""

import html
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, Container, LineEdit, PushButton
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QFileDialog, QLabel, QListWidget, QListWidgetItem, QWidget
from superqt import QCollapsible

GREY = "#8c929b"  # readable on napari's dark and light themes
ARROW_SIZE = 12
ROW_SPACING = 3
MOST_LIST_ROWS = 5
ANY_HEIGHT = 2**24 - 1  # Qt's default maximum
# How much wider a label is once napari has given it its font and padding.
LABEL_GROWTH = 1.25
# napari's theme draws an empty tick box in a list almost in the colour of the list.
TICK_STYLE = f"QAbstractItemView::indicator:unchecked {{ border: 1px solid {GREY}; margin: 1px; }}"
PROBLEM_STYLE = "color: #e8705f"  # readable on napari's dark and light themes


def explained(control: Any, help: str) -> Any:
    """The control with a tooltip. Qt wraps only rich text, so the text is escaped into that."""
    native(control).setToolTip(f"<qt>{html.escape(help)}</qt>")
    return control


def native(control: Any) -> QWidget:
    """The Qt widget of a magicgui widget, or the Qt widget itself."""
    return getattr(control, "native", control)


def button(text: str, help: str, action: Callable[[], object]) -> PushButton:
    """A button that calls `action` with no arguments."""
    control = PushButton(text=text)
    control.changed.connect(action, max_args=0)
    return explained(control, help)


def tick(text: str, help: str, value: bool = False) -> CheckBox:
    """A check box."""
    return explained(CheckBox(text=text, value=value), help)


def entry(label: str, help: str, placeholder: str = "") -> LineEdit:
    """A line of text."""
    control = LineEdit(label=label)
    control.native.setPlaceholderText(placeholder)
    return explained(control, help)


def column(*controls: Any) -> Container:
    """Controls one above the other, beside their labels."""
    box = _box(controls, layout="vertical")
    # magicgui lines the labels up too, but napari's style sheet overrides that.
    labels = box.native.findChildren(QLabel)
    width = max((label.sizeHint().width() for label in labels), default=0)
    width = round(LABEL_GROWTH * width)
    for label in labels:
        label.setStyleSheet(f"min-width: {width}px")
    return box


def row(*controls: Any, label: str = "") -> Container:
    """Controls side by side."""
    return _box(controls, layout="horizontal", labels=False, label=label)


def stacked(*parts: Any) -> Container:
    """Any widgets one above the other, at full width."""
    box = _box((), labels=False)
    for part in parts:
        box.native.layout().addWidget(native(part))
    return box


def _box(controls: Sequence[Any], **keywords: Any) -> Container:
    box = Container(widgets=controls, **keywords)
    box.margins = (0, 0, 0, 0)
    box.native.layout().setSpacing(ROW_SPACING)
    return box


def folded(title: str, *parts: Any) -> QCollapsible:
    """A section that starts closed."""
    box = QCollapsible(title, expandedIcon=_arrow("▼"), collapsedIcon=_arrow("▶"))
    content: Any = box.content()
    layouts: list[Any] = [box.layout(), content.layout()]
    for layout in layouts:
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(ROW_SPACING)
    for part in parts:
        box.addWidget(native(part))

    def show(opened: bool) -> None:
        # Closed, it must not take the keyboard's focus. Open, it must grow with its lists.
        content.setVisible(opened)
        content.setMaximumHeight(ANY_HEIGHT)

    box.setDuration(0)
    box.toggled.connect(show)
    show(False)
    heading = explained(box.toggleButton(), "Show or hide more controls.")
    heading.setStyleSheet("QPushButton { text-align: left; background: transparent; }")
    return box


def _arrow(symbol: str) -> QIcon:
    """superqt would draw it in black, which is lost on napari's dark theme."""
    picture = QPixmap(ARROW_SIZE, ARROW_SIZE)
    picture.fill(Qt.GlobalColor.transparent)
    painter = QPainter(picture)
    painter.setPen(QColor(GREY))
    painter.drawText(picture.rect(), Qt.AlignmentFlag.AlignCenter, symbol)
    painter.end()
    return QIcon(picture)


class Note(QLabel):
    """Wrapped plain text that takes no room while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.hide()

    def say(self, text: str, problem: bool = False) -> None:
        """Show `text`, in a warning colour if it is a problem."""
        if (style := PROBLEM_STYLE * problem) != self.styleSheet():
            self.setStyleSheet(style)
        self.setText(text)
        self.setVisible(bool(text))


class TickList(QListWidget):
    """Things to tick, in a list as tall as they need. It is hidden while there are none."""

    changed = Signal()

    def __init__(self, help: str) -> None:
        super().__init__()
        self._rows: list[tuple[QListWidgetItem, Any]] = []
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet(TICK_STYLE)
        self.itemChanged.connect(self.changed)
        self.hide()
        explained(self, help)

    def offer(self, named: Sequence[tuple[str, Any]], ticked: Sequence[Any]) -> None:
        """Replace the list, without `changed`."""
        self.clear()
        self._rows = [(QListWidgetItem(name), thing) for name, thing in named]
        for item, thing in self._rows:
            item.setCheckState(_state(thing in ticked))
            self.addItem(item)
        self.setFixedHeight(min(len(named), MOST_LIST_ROWS) * max(self.sizeHintForRow(0), 0) + 8)
        self.setVisible(bool(named))

    @property
    def ticked(self) -> list[Any]:
        """The things that are ticked."""
        return [thing for item, thing in self._rows if item.checkState() == _state(True)]

    @ticked.setter
    def ticked(self, things: Sequence[Any]) -> None:
        for item, thing in self._rows:
            item.setCheckState(_state(thing in things))


def _state(ticked: bool) -> Any:
    return Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked


def ask_save_path(parent: Any, name: str, kinds: str) -> Path | None:
    """Ask where to save. The dialog itself confirms before replacing a file."""
    name = "".join("_" if letter in '/\\:*?"<>|' else letter for letter in name)
    path, _ = QFileDialog.getSaveFileName(native(parent), "Save", name, kinds)
    return Path(path) if path else None


def ask_open_path(parent: Any, kinds: str) -> Path | None:
    """Ask for a file to open."""
    path, _ = QFileDialog.getOpenFileName(native(parent), "Open", "", kinds)
    return Path(path) if path else None


def ask_folder(parent: Any) -> Path | None:
    """Ask for a folder."""
    path = QFileDialog.getExistingDirectory(native(parent), "Choose a folder")
    return Path(path) if path else None
