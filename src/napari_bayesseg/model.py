"""A fitted model: its classes by name, its edits, and its file."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .classifier import Classifier
from .errors import InputError
from .files.atomic import atomic_write
from .inputs.source import Source
from .migration import from_version_1
from .progress import Callback, Progress
from .result import Segmentation
from .settings import Settings
from .tiling.sampling import require_channels
from .training.correcting import corrected
from .training.reading import scribbled_frames

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "napari-bayesseg model", 2
_LARGEST_FILE = 2**25  # bytes: twice the largest model that the limits allow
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


@dataclass(frozen=True, repr=False)
class Model:
    """Frozen classes, so that a label means the same in every image. `fit` makes one.

    A model never changes: each edit returns a new one.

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

    def __repr__(self) -> str:
        names = ", ".join(f"{info.label}: {info.name}" for info in self.classes)
        return f"<Model {self.settings.method}, beta {self.beta:.2g}, classes {{{names}}}>"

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

    def segment(
        self,
        image: Any,
        *,
        axes: str | None = None,
        spacing: Any = None,
        mask: Any = None,
        scribbles: Any = None,
        level: int = 0,
        follow_intensity: bool | None = None,
        progress: Callback | None = None,
    ) -> Segmentation:
        """Label an image with these classes. The arguments are those of `bs.segment`.

        Pixels scribbled with one of the model's labels keep it. The classes stay as they are.
        """
        model = self if follow_intensity is None else self.with_follow_intensity(follow_intensity)
        source = Source.of(image, axes, spacing, level, mask, scribbles).snapshot()
        return Segmentation.of(model, source, Progress(progress))

    def corrected(
        self,
        image: Any,
        *,
        scribbles: Any,
        axes: str | None = None,
        spacing: Any = None,
        mask: Any = None,
        level: int = 0,
    ) -> "Model":
        """This model, mended where strokes contradict it, and in the places that look like those.

        Classes keep their numbers, names and colours, and a new number adds a class.
        """
        source = Source.of(image, axes, spacing, level, mask, scribbles)
        require_channels(source, self.n_channels)
        classifier = corrected(self.classifier, scribbled_frames([source]), naming=False)
        known = {info.label: info for info in self.classes}
        classes = (known.get(label) or ClassInfo.default(label) for label in classifier.labels)
        return replace(self, classes=tuple(classes), classifier=classifier)

    def rename(self, label: int, name: str) -> "Model":
        """Give a class a name."""
        self._known([label])
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"The name is {name!r}, but it must be some text.")
        classes = (replace(c, name=name) if c.label == label else c for c in self.classes)
        return replace(self, classes=tuple(classes))

    def merge(self, labels: Iterable[int], name: str | None = None) -> "Model":
        """Make several classes one, under the lowest of their labels. No boundary moves."""
        group = self._known(labels)
        if len(group) < 2:
            raise InputError(f"Merging needs two classes or more, and got {list(group)}.")

        def moved(chosen: tuple[int, ...] | None) -> tuple[int, ...] | None:
            return chosen and tuple(sorted({group[0] if k in group else k for k in chosen}))

        labels = [group[0] if c.label in group else c.label for c in self.classifier.populations]
        merged = replace(
            self,
            classes=tuple(info for info in self.classes if info.label not in group[1:]),
            foreground_labels=moved(self.foreground_labels),
            denominator_labels=moved(self.denominator_labels),
            classifier=self.classifier.relabelled(labels),
        )
        return merged if name is None else merged.rename(group[0], name)

    def with_foreground(self, labels: Iterable[int] | None) -> "Model":
        """Choose the classes that are foreground. None takes those that were found."""
        return replace(self, foreground_labels=None if labels is None else self._known(labels))

    def with_denominator(self, labels: Iterable[int] | None) -> "Model":
        """Choose the classes that fractions are taken of, such as all but the glass."""
        return replace(
            self, denominator_labels=None if labels is None else self._known(labels) or None
        )

    def with_follow_intensity(self, follow: bool) -> "Model":
        """Choose whether each image's overall brightness is matched to the classes."""
        settings = replace(self.settings, follow_intensity=follow)
        return replace(self, classifier=replace(self.classifier, settings=settings))

    def to_json(self) -> str:
        """The text of the model's file."""
        stored = asdict(_Stored(**vars(self)))
        return json.dumps({"format": FORMAT, "version": VERSION, **stored}, indent=1) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, which `load_model` reads."""
        with atomic_write(path) as temporary:
            temporary.write_text(self.to_json(), "utf-8")

    def _known(self, labels: Any) -> tuple[int, ...]:
        """The labels, ascending, if each is a class of this model."""
        labels = list(labels) if isinstance(labels, Iterable) else [labels]
        if unknown := [k for k in labels if np.ndim(k) or k not in self.classifier.labels]:
            raise InputError(
                f"There is no class {unknown[0]!r}. Use the labels {self.classifier.labels}."
            )
        return tuple(sorted(set(map(int, labels))))


@dataclass(frozen=True)
class _Stored:
    """A model's fields as plain data, which pydantic checks on the way in."""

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


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. The file is data only: nothing in it is run."""
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The model's path is {path!r}, but it must name a file that was saved.")
    path = Path(path).expanduser()
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= _LARGEST_FILE else None
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or not a model: it is not JSON ({error}). Save the model again."
        ) from error
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InputError(f"{path} is not a {FORMAT}. Choose a file that Save model wrote.")
    if (version := content.pop("version", None)) not in (1, VERSION):
        raise InputError(
            f"{path} has format version {version!r}, and this release reads versions 1 and "
            f"{VERSION}. If the file is newer, upgrade napari-bayesseg."
        )
    try:
        content = from_version_1(content) if version == 1 else content
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error!r}. Save the model again.") from error
    try:
        stored = TypeAdapter(_Stored).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the model"
        raise InputError(
            f"{path} is damaged at {where}: {first['msg']}. Save the model again."
        ) from error
    return Model(**vars(stored))
