"""Every setting's default, range and help text, for Python, the widgets and the shell alike."""

from dataclasses import Field, dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self, get_args, get_origin

from .errors import InputError

MAX_CLASSES = 32
MAX_CHANNELS = 64
MAX_LABEL = 255


def option(default: Any, label: str, help: str, limits: tuple[float, float] | None = None) -> Any:
    """A field of an `Options` class. Numbers need `limits`; a default of None means automatic."""
    return field(default=default, metadata={"label": label, "help": help, "limits": limits})


@dataclass(frozen=True)
class Options:
    """Fields made by `option`, checked against their types and limits on creation."""

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Build from a user's keyword arguments, naming any that do not exist."""
        names = [item.name for item in fields(cls)]
        if unknown := sorted(set(keywords) - set(names)):
            raise InputError(f"There is no setting {unknown[0]!r}. Use one of: {', '.join(names)}.")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            # A default needs no check, which spares most runs of the shell the import of pydantic.
            if type(value) is not type(item.default) or value != item.default:
                object.__setattr__(self, item.name, _checked(item, value))


def _checked(item: Field[Any], value: Any) -> Any:
    """The value as a plain Python object, if it is allowed."""
    validator, needed = _validator(item)
    try:
        is_numpy_scalar = getattr(value, "ndim", None) == 0
        return validator.validate_python(value.item() if is_numpy_scalar else value)
    except ValueError:
        raise InputError(
            f"`{item.name}` is {value!r}, but it must be {needed}. Change it or leave it out."
        ) from None


@cache
def _validator(item: Field[Any]) -> tuple[Any, str]:
    """A field's validator, and what it allows in words."""
    # pydantic's core alone takes a fraction of the time to import that its models do.
    from pydantic_core import SchemaValidator, core_schema

    kind, limits = item.type, item.metadata["limits"]
    if limits is None:
        choices = get_args(kind) if get_origin(kind) is Literal else (False, True)
        needed = "one of " + ", ".join(map(repr, choices))
        return SchemaValidator(core_schema.literal_schema(list(choices))), needed
    low, high = limits
    if int in (kind, *get_args(kind)):
        whole = core_schema.int_schema(ge=int(low), le=int(high), strict=True)
        return SchemaValidator(whole), f"a whole number from {low:g} to {high:g}"
    real = core_schema.float_schema(ge=low, le=high, strict=True)
    return SchemaValidator(real), f"a number from {low:g} to {high:g}"


@dataclass(frozen=True)
class Settings(Options):
    """The keywords of `fit` and `segment` that a model records."""

    method: Literal["auto", "descent", "mdl", "hmrf"] = option(
        "auto",
        "Method",
        "auto suits microscope images: it allows for blur and uneven light. The others follow "
        "the papers as published: descent (blocks, coarse to fine), mdl (each pixel alone) and "
        "hmrf (mdl, then smoothing).",
    )
    n_classes: int | None = option(
        None,
        "Classes",
        "How many kinds of region the image holds, background included. Found from the image "
        "unless you set it.",
        (1, MAX_CLASSES),
    )
    features: Literal["auto", "intensity", "texture"] = option(
        "auto",
        "Classes differ in",
        "intensity is brightness and colour, as in fluorescence and stains. texture is the grain "
        "of a region, as in phase contrast, wounds and metals. For the auto method.",
    )
    max_classes: int = option(
        8, "Most classes", "The largest class count that is considered.", (1, MAX_CLASSES)
    )
    beta: float | None = option(
        None,
        "Smoothing",
        "How strongly neighbouring pixels are drawn to one class (beta). Higher removes specks "
        "and fine detail; 0 judges each pixel alone. Found from the image unless you set it.",
        (0, 10),
    )
    shading: bool = option(
        True,
        "Uneven light",
        "Allow for light that falls off across the field or with depth, where the image shows "
        "it. For the auto method.",
    )
    polarity: Literal["auto", "bright", "dark"] = option(
        "auto",
        "Objects are",
        "Whether the foreground is bright on dark (fluorescence) or dark on light (stains).",
    )
    colour: Literal["auto", "raw", "luv", "density"] = option(
        "auto",
        "Colour space",
        "density (optical density) suits brightfield stains, luv is perceived colour, and raw "
        "keeps the recorded values. auto chooses by the image and the method.",
    )
    follow_intensity: bool = option(
        False,
        "Follow bleaching",
        "Match each frame's or image's overall brightness to the classes. This corrects "
        "bleaching, but it also hides a real loss of signal. Measurements stay raw.",
    )
    block_size: Literal[1, 2, 4, 8, 16, 32] = option(
        4,
        "Coarsest block",
        "Width in pixels of the blocks at the coarsest scale. Larger blocks see through more "
        "noise, but lose objects smaller than a block.",
    )
    surface: Literal["auto", "constant", "facet"] = option(
        "auto",
        "Class surface",
        "For the descent method: each class has one brightness (constant), or one that slopes "
        "across the image (facet). auto takes whichever scores better.",
    )
    clean_up: bool = option(
        True,
        "5 x 5 clean-up",
        "For the descent method: end with a majority vote in 5 x 5 windows. It removes specks, "
        "and also lines up to 2 pixels wide.",
    )
