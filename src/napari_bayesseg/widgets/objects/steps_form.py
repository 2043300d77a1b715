"""The controls of the chain: objects, the cells round them, their spots and their kinds."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QComboBox

from ...errors import InputError
from ...objects.settings import TEXT_SETTINGS, AnalysisSettings, ObjectSettings
from ..common.controls import TickList, column, explained, folded
from ..common.forms import OptionsForm
from ..common.layer_choice import NOTHING
from ..common.layer_input import LayerInput
from .channels import Channel, channels_of, counterpart

BY_DISTANCE = "a fixed distance"
_CHOICES: dict[str, tuple[str, str, dict[str, str]]] = {
    "cell_channel": (
        "Cells from",
        "Grow a cell from each nucleus, out to the edge of this cytoplasm or membrane stain.",
        {BY_DISTANCE: BY_DISTANCE},
    ),
    "spot_channel": ("Spots from", "Count this channel's bright spots in each object.", {}),
    "kinds_by": (
        "Kinds by",
        "Sort the objects into kinds, such as negative and positive, by their mean in this "
        "channel. There is no threshold to set.",
        {"number of spots": "n_children", "size": "pixels"},
    ),
}
_LABELLING = [item.name for item in fields(ObjectSettings)]


class StepChoice(ComboBox):
    """Offers nothing, each channel, and the `extras`."""

    def __init__(self, label: str, help: str, extras: dict[str, str]) -> None:
        self._extras = list(extras.items())
        self._channels: Sequence[Channel] = ()
        super().__init__(label=label, choices=self._offered)
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        explained(self, help)

    def offer(self, channels: Sequence[Channel], chosen: Any) -> None:
        """Replace the channels, without `changed`. A choice that has gone becomes nothing."""
        self._channels = channels
        with self.changed.blocked():
            self.native.clear()
            for name, value in self._offered():
                self.native.addItem(name, value)
            self.value = chosen if chosen in self.choices else None

    def reset_choices(self, *_: Any) -> None:
        """napari calls this for every new layer, and magicgui would match the choice by name."""
        self.offer(self._channels, self.value if self.native.count() else None)

    def _offered(self, *_: Any) -> list[tuple[str, Any]]:
        return [(NOTHING, None), *((c.name, c) for c in self._channels), *self._extras]


class StepsForm:
    """Reads as `AnalysisSettings`. A step's settings are shown, and count, only while it is on.

    Attributes
    ----------
    choices : dict of StepChoice
        By the names in `TEXT_SETTINGS`.
    """

    def __init__(self) -> None:
        self.settings = settings = OptionsForm(AnalysisSettings, without=TEXT_SETTINGS)
        self.choices = {name: StepChoice(*_CHOICES[name]) for name in TEXT_SETTINGS}
        self.also = TickList("More layers to measure the objects' intensities in.")
        self._layer: Any = None
        self._numbered = False
        self.main = column(
            *settings.take("diameter", "split_touching"),
            self.choices["cell_channel"],
            *settings.take("cell_distance"),
            self.choices["spot_channel"],
            *settings.take("spots_within"),
            self.choices["kinds_by"],
            *settings.take("kinds_within", "n_kinds"),
        )
        self.fold = folded("More settings and channels", settings.rest(), self.also)
        for choice in self.choices.values():
            choice.changed.connect(self._show_steps)
        self._show_steps()

    @property
    def chosen(self) -> dict[str, Any]:
        """For each of `TEXT_SETTINGS`, a `Channel`, a column's name or None."""
        values = {name: choice.value for name, choice in self.choices.items()}
        return {name: None if value == BY_DISTANCE else value for name, value in values.items()}

    def more_layers(self, source: LayerInput) -> tuple[Any, ...]:
        """The layers to measure in besides the source's: those ticked, and those of the steps."""
        used = [value.layer for value in self.chosen.values() if isinstance(value, Channel)]
        return tuple(x for x in dict.fromkeys([*self.also.ticked, *used]) if x not in source.layers)

    def value(self, source: LayerInput) -> AnalysisSettings:
        """The settings, with channels by position. Raises `InputError` if they cannot be used."""
        channels = channels_of(source, self.more_layers(source))
        named = {
            name: channels.index(value) if isinstance(value, Channel) else value
            for name, value in self.chosen.items()
        }
        unused = {name: getattr(AnalysisSettings, name) for name in self._unused()}
        settings = self.settings.value_with(**named, **unused)
        if self.choices["cell_channel"].value == BY_DISTANCE and not settings.grows_cells:
            raise InputError("Enter a Cell distance, or choose a stain under Cells from.")
        if named["kinds_by"] == "n_children" and named["spot_channel"] is None:
            raise InputError("Kinds by the number of spots need a channel under Spots from.")
        return settings

    def offer(self, source: LayerInput, others: Sequence[Any]) -> None:
        """Offer the channels of a source and of other layers.

        With another image, no choice is left on a layer of the one before.
        """
        channels, old, self._layer = channels_of(source, others), self._layer, source.layer

        def carried(value: Any) -> Any:
            if not isinstance(value, Channel) or old in (None, source.layer):
                return value
            return counterpart(value, old, source.layer, channels)

        for choice in self.choices.values():
            choice.offer(channels, carried(choice.value))
        ticked = [c.layer for x in self.also.ticked if (c := carried(Channel(x, 0)))]
        self.also.offer([(f"also measure {x.name}", x) for x in others], ticked)
        self._show_steps()

    def take_as_numbered(self, numbered: bool) -> None:
        """Hide the settings that make objects, if the labels are objects already."""
        self._numbered = numbered
        self._show_steps()

    def _unused(self) -> list[str]:
        cells, spots, kinds = (self.choices[name].value is not None for name in TEXT_SETTINGS)
        used = dict.fromkeys(_LABELLING, not self._numbered) | {
            "cell_distance": cells,
            "spots_within": cells and spots,
            "spot_diameter": spots,
            "spot_sensitivity": spots,
            "kinds_within": cells and isinstance(self.choices["kinds_by"].value, Channel),
            "n_kinds": kinds,
        }
        return [name for name, is_used in used.items() if not is_used]

    def _show_steps(self, *_: Any) -> None:
        self.settings.hide(self._unused())
        needed = self.choices["cell_channel"].value == BY_DISTANCE
        self.settings["cell_distance"].native.setPlaceholderText("" if needed else "no limit")
