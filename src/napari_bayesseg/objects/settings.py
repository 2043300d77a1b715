"""The default, range and help text of each setting for objects, cells, spots and kinds."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal

from ..errors import InputError
from ..settings import MAX_CLASSES, Options, option

_SIZE_UNIT = "Area, or volume in a stack, in the units of the pixel size (pixels if there is none)."
_LENGTH_UNIT = "in the units of the pixel size (pixels if there is none)"
_LENGTHS = (1e-9, 1e9)

TEXT_SETTINGS = ("cell_channel", "spot_channel", "kinds_by")
"""The fields of `AnalysisSettings` that name channels or columns, and so have no fixed choices."""


@dataclass(frozen=True)
class ObjectSettings(Options):
    """How a mask becomes objects."""

    diameter: float | None = option(
        None,
        "Diameter",
        "Width of a typical object, in the units of the pixel size (pixels if there is none). "
        "Raise it if objects are cut in pieces, and lower it if they stay joined. Found from the "
        "image unless you set it.",
        (1e-9, 1e9),
    )
    split_touching: bool = option(
        True,
        "Split touching",
        "Cut clumps apart where they narrow or have a dark seam. Turn it off for filaments, "
        "networks and pores.",
    )
    fill_holes: bool = option(
        True, "Fill holes", "Count enclosed gaps, such as dark nucleoli, as part of the object."
    )
    min_size: float | None = option(
        None,
        "Smallest size",
        f"Smaller objects are dropped. {_SIZE_UNIT} Unless you set it, only tiny or faint specks "
        "are dropped; 0 keeps everything.",
        (0, 1e18),
    )
    max_size: float | None = option(
        None,
        "Largest size",
        f"Larger objects are dropped. {_SIZE_UNIT} There is no limit unless you set it.",
        (0, 1e18),
    )
    border: Literal["keep", "drop", "drop_sides"] = option(
        "keep",
        "At the border",
        "Keep or drop the objects that the edge of the image or of its mask cuts. In a stack, "
        "drop_sides spares those that touch only the first or last slice.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_size is not None and self.max_size < (self.min_size or 0):
            raise InputError(
                f"`max_size` is {self.max_size:g}, below `min_size` of {self.min_size:g}, so no "
                "object could remain. Raise the one or lower the other."
            )


@dataclass(frozen=True)
class AnalysisSettings(ObjectSettings):
    """The whole chain of `analyse_objects`. Each step after the objects is off until it is set."""

    cell_channel: int | str | None = option(
        None,
        "Cells from",
        "Grow a cell from each object, out to the edge of the cytoplasm or membrane stain in this "
        "channel. Give its name, or its number from 0.",
    )
    cell_distance: float | None = option(
        None,
        "Cell distance",
        f"Grow each object by this distance, {_LENGTH_UNIT}. With a stain, it is the furthest that "
        "a cell may reach.",
        _LENGTHS,
    )
    spot_channel: int | str | None = option(
        None,
        "Spots from",
        "Count the bright spots of this channel in each object. Give its name, or its number "
        "from 0.",
    )
    spots_within: Literal["objects", "cells"] = option(
        "objects", "Spots within", "Count spots in the objects, such as nuclei, or in whole cells."
    )
    spot_diameter: float | None = option(
        None,
        "Spot diameter",
        f"Width of a spot at half its height, {_LENGTH_UNIT}. Found from the image unless you set "
        "it. Set it to compare images that have few spots.",
        _LENGTHS,
    )
    spot_sensitivity: float = option(
        1.0,
        "Spot sensitivity",
        "At 1, noise alone almost never makes a spot. 2 also takes spots half as strong, and 0.5 "
        "only those twice as strong.",
        (0.01, 100),
    )
    kinds_by: int | str | tuple[int | str, ...] | None = option(
        None,
        "Kinds by",
        "Sort the objects into kinds, such as negative and positive, by these columns of the "
        "table. A channel's name or number stands for its mean in each object.",
    )
    kinds_within: Literal["objects", "cells", "cytoplasm"] = option(
        "objects",
        "Kinds within",
        "Take a channel's mean in the objects, such as nuclei, in whole cells, or in the cells "
        "without their nuclei.",
    )
    n_kinds: int | None = option(
        None,
        "Kinds",
        "How many kinds of object there are. Found from the table unless you set it.",
        (1, MAX_CLASSES),
    )

    def __post_init__(self) -> None:
        # `Options` knows only numbers and fixed choices, so the others stand aside for its checks.
        named = {name: _checked_names(name, getattr(self, name)) for name in TEXT_SETTINGS}
        vars(self).update(dict.fromkeys(named))
        super().__post_init__()
        vars(self).update(named)
        needs = {
            "spot_diameter": "spot_channel",
            "spot_sensitivity": "spot_channel",
            "spots_within": "spot_channel",
            "kinds_within": "kinds_by",
            "n_kinds": "kinds_by",
        }
        for name, needed in needs.items():
            if getattr(self, name) != getattr(type(self), name) and named[needed] is None:
                raise InputError(f"`{name}` was given without `{needed}`. Give that too.")
        for name in ("spots_within", "kinds_within"):
            if getattr(self, name) != "objects" and not self.grows_cells:
                raise InputError(
                    f"`{name}` is {getattr(self, name)!r}, which needs cells, but none are grown. "
                    "Give `cell_channel` or `cell_distance`."
                )

    @property
    def grows_cells(self) -> bool:
        """Whether there is a cell round each object."""
        return self.cell_channel is not None or self.cell_distance is not None

    @property
    def label_names(self) -> list[str]:
        """Which labels the chain makes, of ``objects``, ``cells`` and ``spots``."""
        spots = self.spot_channel is not None
        return ["objects", *["cells"] * self.grows_cells, *["spots"] * spots]

    def for_labelling(self) -> dict[str, Any]:
        """The keywords of `label_objects`."""
        return {item.name: getattr(self, item.name) for item in fields(ObjectSettings)}


def checked(name: str, value: Any, setting: str) -> Any:
    """A function's argument `name`, checked as the field `setting` of `AnalysisSettings` is."""
    try:
        steps: dict[str, Any] = {"spot_channel": 0, "kinds_by": 0, setting: value}
        return getattr(AnalysisSettings(**steps), setting)
    except InputError as error:
        raise InputError(str(error).replace(f"`{setting}`", f"`{name}`")) from None


def _checked_names(name: str, value: Any) -> Any:
    several = name == "kinds_by"
    items = value if several and isinstance(value, list | tuple) else [value]
    if value is None:
        return None
    if not items or not all(
        isinstance(i, Integral | str) and not isinstance(i, bool) for i in items
    ):
        raise InputError(f"`{name}` is {value!r}, but it needs a name, or a number from 0.")
    plain = tuple(item if isinstance(item, str) else int(item) for item in items)
    return plain if several else plain[0]
