"""A pandas table on screen. Only the visible cells are formatted, so any length is instant."""

import html
from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QHeaderView, QTableView

from .controls import TICK_STYLE, explained

ROW_HEIGHT = 20
CELL_PADDING = 14
SWATCH_WIDTH = 12
# Longer text is cut short with an ellipsis, and shown whole in the row's tooltip.
WIDEST_TEXT = 100
# Column widths are judged from this many rows.
MEASURED_ROWS = 12

_COLOURED = ("label", "kind")
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()


class _TableModel(QAbstractTableModel):
    edited = Signal(int, str, object)

    def __init__(self, parent: QTableView, editable: Collection[str]) -> None:
        super().__init__(parent)
        self.editable = editable
        self.names: list[str] = []
        self.columns: list[np.ndarray] = []
        self.colours: Mapping[int, str] = {}
        self.order = np.arange(0)

    def load(self, table: pd.DataFrame, colours: Mapping[int, str]) -> None:
        self.beginResetModel()
        self.names = [str(name) for name in table.columns]
        self.columns = [table[name].to_numpy() for name in table.columns]
        self.colours, self.order = colours, np.arange(len(table))
        self.endResetModel()

    def rowCount(self, parent: Any = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: Any = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.names)

    def headerData(self, section: int, orientation: Any, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return self.names[section]
        return None

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        column = index.column()
        if role in (_Role.DisplayRole, _Role.EditRole):
            ticked = self._is_tick(column)
            return None if ticked else _text(self.columns[column][self.order[index.row()]])
        if role == _Role.CheckStateRole and self._is_tick(column):
            ticked = self.columns[column][self.order[index.row()]]
            return Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked
        if role == _Role.DecorationRole and self.colours and self.names[column] in _COLOURED:
            return QColor(self.colours[self.columns[column][self.order[index.row()]]])
        if role == _Role.ToolTipRole:
            values = (_text(column[self.order[index.row()]]) for column in self.columns)
            lines = (f"{name}: {text}" for name, text in zip(self.names, values, strict=True))
            return f"<qt>{'<br>'.join(map(html.escape, lines))}</qt>"
        return None

    def flags(self, index: Any) -> Any:
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        if not index.isValid() or self.names[index.column()] not in self.editable:
            return flags
        ticks = self._is_tick(index.column())
        return flags | (Qt.ItemFlag.ItemIsUserCheckable if ticks else Qt.ItemFlag.ItemIsEditable)

    def setData(self, index: Any, value: Any, role: int = _Role.EditRole) -> bool:
        if role == _Role.CheckStateRole:
            value = Qt.CheckState(value) == Qt.CheckState.Checked
        elif value == self.data(index):
            return False
        self.edited.emit(int(self.order[index.row()]), self.names[index.column()], value)
        return True

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.columns):
            self.beginResetModel()
            ascending = order == Qt.SortOrder.AscendingOrder
            values = pd.Series(self.columns[column])
            self.order = values.sort_values(ascending=ascending, kind="stable").index.to_numpy()
            self.endResetModel()

    def _is_tick(self, column: int) -> bool:
        return self.names[column] in self.editable and self.columns[column].dtype == bool


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)


class TableView(QTableView):
    """A sortable table that shows as many columns as fit its width.

    Row numbers in its signals are positions in `table`, however it is sorted.

    Parameters
    ----------
    keys : sequence of str
        The columns that are always shown.
    preferred : sequence of str
        The beginnings of the names of the columns that are shown next.

    Attributes
    ----------
    more : QComboBox
        Brings any other column into view. The caller places it.
    """

    picked = Signal(int)

    def __init__(
        self,
        help: str,
        keys: Sequence[str],
        preferred: Sequence[str] = (),
        editable: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.table = pd.DataFrame()
        self._keys, self._preferred = keys, list(preferred)
        self._widths: dict[str, int] = {}
        self.more = explained(QComboBox(), "Show a column that there was no room for.")
        self.more.setPlaceholderText("Columns")
        self.more.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.more.setMinimumContentsLength(5)
        self.more.textActivated.connect(self.show_column)
        self._model = _TableModel(self, editable)
        self.edited = self._model.edited
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrap(False)
        self.setMinimumHeight(5 * ROW_HEIGHT)
        rows: Any = self.verticalHeader()
        rows.hide()
        rows.setMinimumSectionSize(ROW_HEIGHT)
        rows.setDefaultSectionSize(ROW_HEIGHT)
        self._headings = cast(QHeaderView, self.horizontalHeader())
        self._headings.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self._headings.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.setStyleSheet(TICK_STYLE)
        self._headings.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(self._pick)
        self.activated.connect(self._pick)
        explained(self, help)

    def sizeHint(self) -> Any:
        return self.minimumSize()

    def load(self, table: pd.DataFrame, colours: Mapping[int, str] | None = None) -> None:
        """Show `table`, with a swatch beside each label if there are `colours`."""
        self.table = table
        self._model.load(table, colours or {})
        self._headings.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        # resizeColumnsToContents asks Python for every role of every cell, which takes too long.
        measure = self.fontMetrics().horizontalAdvance
        self._widths = {}
        for name, values in table.head(MEASURED_ROWS).items():
            widest = min(max(map(measure, map(_text, values)), default=0), WIDEST_TEXT)
            swatch = SWATCH_WIDTH * (bool(colours) and name in _COLOURED)
            self._widths[str(name)] = max(measure(str(name)), widest + swatch) + CELL_PADDING
        self.more.clear()
        self.more.addItems([name for name in self._widths if name not in self._keys])
        self.more.view().setMinimumWidth(max(self._widths.values(), default=0) + 2 * CELL_PADDING)
        self._fit_columns()

    def show_column(self, name: str) -> None:
        """Give this column the first claim on the room that the keys leave."""
        self._preferred = [name, *(other for other in self._preferred if other != name)]
        self._fit_columns()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _fit_columns(self) -> None:
        widths, room = self._widths, cast(Any, self.viewport()).width()
        shown = [name for name in self._keys if name in widths]
        exact = [name for name in self._preferred[:1] if name in widths]
        liked = [name for start in self._preferred for name in widths if name.startswith(start)]
        for name in dict.fromkeys([*exact, *liked, *widths]):
            fits = sum(widths[other] for other in shown) + widths[name] <= room
            if name not in shown and (fits or name in exact):
                shown.append(name)
        stretch = room / max(sum(widths[name] for name in shown), 1)
        for position, name in enumerate(widths):
            self.setColumnHidden(position, name not in shown)
            if name in shown:
                self.setColumnWidth(position, int(widths[name] * stretch))
        self.more.setCurrentIndex(-1)

    def reload(self, table: pd.DataFrame) -> None:
        """Show new values for the same columns, sorted and scrolled as before."""
        bar: Any = self.verticalScrollBar()
        column, order = self._headings.sortIndicatorSection(), self._headings.sortIndicatorOrder()
        position = bar.value()
        self.load(table)
        self.sortByColumn(column, order)
        bar.setValue(position)

    @property
    def is_editing(self) -> bool:
        """Whether the user is typing in a cell, which `load` would throw away."""
        return self.state() == QAbstractItemView.State.EditingState

    def position(self, index: Any) -> int:
        """The row of `table` that a cell on screen belongs to."""
        return int(self._model.order[index.row()])

    def selected(self) -> list[int]:
        """The selected rows."""
        return sorted(set(map(self.position, self.selectedIndexes())))

    def select(self, position: int) -> None:
        """Highlight a row and scroll to it, without `picked`."""
        self.selectRow(int(np.flatnonzero(self._model.order == position)[0]))

    def _pick(self, index: Any) -> None:
        self.picked.emit(self.position(index))
