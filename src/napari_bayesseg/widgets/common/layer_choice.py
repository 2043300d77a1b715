"""A drop-down list of the viewer's layers that keeps up with the viewer."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QComboBox

from .controls import explained
from .panel import Panel

NOTHING = "(none)"


class LayerChoice(ComboBox):
    """Offers the layers that `accepts` passes. `changed` fires only when the choice changes."""

    def __init__(
        self, panel: Panel, accepts: Callable[[Any], bool], label: str, help: str, optional: bool
    ) -> None:
        self._viewer, self._accepts, self._optional = panel.viewer, accepts, optional
        super().__init__(label=label, choices=self._offered)
        # Long layer names must not widen the dock.
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        explained(self, help)
        events = panel.viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            panel.follow(event, self.reset_choices)

    @property
    def layers(self) -> list[Any]:
        """The layers on offer."""
        return [layer for layer in self.choices if layer is not None]

    def reset_choices(self, *_: Any) -> None:
        """Follow the viewer. magicgui alone would lose the choice when its layer is renamed."""
        before = self.value if self.native.count() else None
        offered = self._offered()
        if offered == self._listed():
            return
        with self.changed.blocked():
            self.native.clear()
            for name, layer in offered:  # during a renaming, two may have the same name
                self.native.addItem(name, layer)
            if before in [layer for _, layer in offered]:
                self.value = before
        if self.value is not before:
            self.changed.emit(self.value)

    def _listed(self) -> list[tuple[str, Any]]:
        box = self.native
        return [(box.itemText(index), box.itemData(index)) for index in range(box.count())]

    def _offered(self, *_: Any) -> list[tuple[str, Any]]:
        layers = [(layer.name, layer) for layer in self._viewer.layers if self._accepts(layer)]
        return [(NOTHING, None)] * self._optional + layers
