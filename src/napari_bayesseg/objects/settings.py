"""The default, range and help text of each setting of `label_objects`."""

from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..settings import Options, option

_SIZE_UNIT = "Area, or volume in a stack, in the units of the pixel size (pixels if there is none)."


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
        "Cut clumps apart where they narrow. Turn it off for filaments, networks and pores.",
    )
    fill_holes: bool = option(
        True, "Fill holes", "Count enclosed gaps, such as dark nucleoli, as part of the object."
    )
    min_size: float | None = option(
        None,
        "Smallest size",
        f"Smaller objects are dropped. {_SIZE_UNIT} Unless you set it, only crumbs far below the "
        "typical size are dropped; 0 keeps everything.",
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
        "Keep or drop the objects that the edge of the image cuts. In a stack, drop_sides spares "
        "those that touch only the first or last slice.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_size is not None and self.max_size < (self.min_size or 0):
            raise InputError(
                f"`max_size` is {self.max_size:g}, below `min_size` of {self.min_size:g}, so no "
                "object could remain. Raise the one or lower the other."
            )
