"""What a model and its results both know of the classes: their names, roles and scores."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

from .classifier import Classifier
from .settings import Settings

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colours, which most colour-blind eyes tell apart, then Tol's muted ones.
_COLOURS = [
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#f0e442",
    "#56b4e9",
    "#d55e00",
    "#999999",
    "#332288",
    "#88ccee",
    "#44aa99",
    "#117733",
    "#999933",
    "#ddcc77",
    "#cc6677",
    "#882255",
    "#aa4499",
]


@dataclass(frozen=True)
class ClassInfo:
    """A class's number in the labels, its name, and its colour as ``#rrggbb``."""

    label: int
    name: str
    colour: str

    @classmethod
    def default(cls, label: int) -> "ClassInfo":
        """The name and colour that a label has until it is edited."""
        return cls(label, f"class {label}", _COLOURS[(label - 1) % len(_COLOURS)])

    def __post_init__(self) -> None:
        if (
            len(self.colour) != 7
            or self.colour[0] != "#"
            or len(bytes.fromhex(self.colour[1:])) != 3
        ):
            raise ValueError("a colour must be written #rrggbb")


@dataclass(frozen=True)
class Score:
    """One class count, and its H_s or MDL over `pixels` pixels: None if it could not be scored."""

    n_classes: int
    score: float | None
    pixels: int
    chosen: bool
    reason: str


@dataclass(frozen=True)
class ClassSet:
    """All that a model's file holds, as plain data which pydantic checks on the way in.

    Attributes
    ----------
    classes : tuple of ClassInfo
    foreground_labels : tuple of int, or None
        The classes that make up ``result.foreground``. If None, see `object_labels`.
    denominator_labels : tuple of int, or None
        The classes that fractions are taken of. If None, all.
    notes : tuple of str
        What the user should know about the fit.
    """

    classes: tuple[ClassInfo, ...]
    foreground_labels: tuple[int, ...] | None
    denominator_labels: tuple[int, ...] | None
    notes: tuple[str, ...]
    classifier: Classifier
    tried: tuple[Score, ...]

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    def __post_init__(self) -> None:
        if [info.label for info in self.classes] != self.classifier.labels:
            raise ValueError("the classes are not those of the components")
        chosen = {*(self.foreground_labels or ()), *(self.denominator_labels or ())}
        if not chosen <= set(self.classifier.labels):
            raise ValueError("the foreground or the denominator is not among the classes")

    @property
    def settings(self) -> Settings:
        """The settings of the fit."""
        return self.classifier.settings

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def n_channels(self) -> int:
        """The number of channels that an image must have."""
        return self.classifier.preprocessor.n_channels

    @property
    def beta(self) -> float:
        """The strength of the Potts prior; 0 for `descent` and `mdl`, which have none."""
        return self.classifier.mixture.beta

    @property
    def scores(self) -> "pd.DataFrame":
        """One row for each count tried: H_s or MDL, whether it was chosen, and why."""
        import pandas as pd

        table = pd.DataFrame(map(asdict, self.tried), columns=list(Score.__annotations__))
        return table.astype({"score": float}).rename(
            columns={"score": self.classifier.method.score}
        )

    @property
    def features(self) -> str:
        """What the classes differ in: ``"intensity"`` or ``"texture"``."""
        return self.classifier.features.name

    @property
    def object_labels(self) -> tuple[int, ...]:
        """The classes that make up ``result.foreground``: those chosen, or else those found.

        A class that was merged with the background is background.
        """
        if self.foreground_labels is not None:
            return self.foreground_labels
        found = self.classifier.labels_of("object") - self.classifier.labels_of("background")
        return tuple(sorted(found))

    @property
    def background_label(self) -> int | None:
        """The class that surrounds the objects, unless it was chosen as foreground."""
        return min(self.classifier.labels_of("background") - set(self.object_labels), default=None)
