"""A fitted model: its classes by name, its edits, and its file."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .class_set import ClassInfo, ClassSet
from .engine.threads import without_blas_threads
from .errors import InputError
from .files.atomic import atomic_write
from .inputs.source import Source
from .migration import from_version_1
from .progress import Callback, Progress
from .result import Segmentation
from .tiling.sampling import require_channels
from .training.correcting import corrected
from .training.reading import scribbled_frames

FORMAT, VERSION = "napari-bayesseg model", 2
_LARGEST_FILE = 2**25  # bytes: twice the largest model that the limits allow


@dataclass(frozen=True, repr=False)
class Model(ClassSet):
    """Frozen classes, so that a label means the same in every image. `fit` makes one.

    A model never changes: each edit returns a new one. `ClassSet` lists its attributes.
    """

    def __repr__(self) -> str:
        names = ", ".join(f"{info.label}: {info.name}" for info in self.classes)
        return f"<Model {self.settings.method}, beta {self.beta:.2g}, classes {{{names}}}>"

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
    ) -> "Segmentation[Model]":
        """Label an image with these classes. The arguments are those of `bs.segment`.

        Pixels scribbled with one of the model's labels keep it. The classes stay as they are.
        """
        model = self if follow_intensity is None else self.with_follow_intensity(follow_intensity)
        source = Source.of(image, axes, spacing, level, mask, scribbles).snapshot()
        return Segmentation.of(model, source, Progress(progress))

    @without_blas_threads()
    def corrected(
        self,
        image: Any,
        *,
        scribbles: Any,
        axes: str | None = None,
        spacing: Any = None,
        mask: Any = None,
        level: int = 0,
        progress: Callback | None = None,
    ) -> "Model":
        """This model, mended where strokes contradict it, and in the places that look like those.

        Classes keep their numbers, names and colours, and a new number adds a class.
        """
        source = Source.of(image, axes, spacing, level, mask, scribbles)
        require_channels(source, self.n_channels)
        classifier = corrected(self.classifier, scribbled_frames([source]), Progress(progress))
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
        stored = asdict(self)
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
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            content = from_version_1(content) if version == 1 else content
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error!r}. Save the model again.") from error
    try:
        return TypeAdapter(Model).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the model"
        raise InputError(
            f"{path} is damaged at {where}: {first['msg']}. Save the model again."
        ) from error
