"""Everything that decides a batch's results, apart from the images."""

from dataclasses import asdict, dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.atomic import PathLike, absolute
from ..inputs.image import MICROMETRE, Image
from ..model import Model
from ..objects.channels import checked_channels, choose
from ..objects.settings import AnalysisSettings
from ..settings import Settings
from .patterns import CHANNEL
from .settings import BatchSettings


@dataclass(frozen=True)
class Recipe:
    """The arguments of `run_batch`, checked. It is sent to workers, so it pickles.

    Attributes
    ----------
    model : Model or None
        None until one is fitted, and where each image is fitted alone.
    """

    batch: BatchSettings
    settings: Settings
    objects: AnalysisSettings
    model: Model | None = None
    pattern: str | None = None
    masks: Path | None = None
    channels: tuple[int | str, ...] | None = None
    axes: str | None = None
    spacing: tuple[float, ...] | None = None

    @classmethod
    def from_keywords(
        cls,
        options: dict[str, Any],
        model: Model | None = None,
        pattern: str | None = None,
        masks: PathLike | None = None,
        channels: Any = None,
        axes: str | None = None,
        spacing: Any = None,
    ) -> "Recipe":
        """Share a user's `options` out among the three kinds of setting."""
        kinds = (BatchSettings, AnalysisSettings)
        batch, objects = (
            {f.name: options[f.name] for f in fields(k) if f.name in options} for k in kinds
        )
        rest = {name: value for name, value in options.items() if name not in batch | objects}
        recipe = cls(
            BatchSettings(**batch),
            Settings.from_keywords(rest),
            AnalysisSettings(**objects),
            model,
            pattern or None,
            absolute(masks) if masks else None,
            checked_channels(channels),
            axes or None,
            _checked_spacing(spacing),
        )
        if recipe.objects != AnalysisSettings() and not recipe.batch.objects:
            raise InputError("Settings for objects were given, but `objects` is off. Turn it on.")
        return recipe if model is None else recipe._under(model, rest)

    def _under(self, model: Model, asked: dict[str, Any]) -> "Recipe":
        """A model brings its own settings. Only following the intensity can be changed."""
        follow = asked.get("follow_intensity", model.settings.follow_intensity)
        settings = replace(model.settings, follow_intensity=follow)
        usual = (asdict(settings), asdict(Settings()))
        clashes = [name for name, value in asked.items() if all(value != u[name] for u in usual)]
        if clashes or self.batch.fit_each:
            raise InputError(
                f"`{[*clashes, 'fit_each'][0]}` was given together with a model, which has fixed "
                "its classes already. Leave out one or the other."
            )
        return replace(self, settings=settings)

    @property
    def groups_channels(self) -> bool:
        """Whether each channel has a file of its own."""
        return f"{{{CHANNEL}}}" in str(self.pattern)

    @property
    def finds_kinds(self) -> bool:
        """Whether the objects are sorted into kinds."""
        return self.objects.kinds_by is not None

    def describe(self) -> dict[str, Any]:
        """What must be equal for two runs to share a folder, the model aside."""
        chosen = {**asdict(self.batch), **asdict(self.settings), **asdict(self.objects)}
        for name in ("restart", "subfolders"):
            del chosen[name]
        reading = {"pattern": self.pattern, "masks": bool(self.masks), "axes": self.axes}
        reading["channel_files"] = self.groups_channels or None
        lists = {"channels": self.channels, "spacing": self.spacing, "kinds_by": chosen["kinds_by"]}
        lists_as_json = {name: value and list(value) for name, value in lists.items()}
        return {"version": version("napari-bayesseg"), **chosen, **reading, **lists_as_json}

    def calibrated(self, image: Image) -> Image:
        """The image with the user's pixel size in place of the file's."""
        return replace(image, spacing=self.spacing, unit=MICROMETRE) if self.spacing else image

    def chosen_channels(self, image: Image) -> Image:
        """The image with only the channels that are to be segmented."""
        return image if self.channels is None else choose(image, self.channels)


def _checked_spacing(spacing: Any) -> tuple[float, ...] | None:
    """Checked as an image would check it, before any is read."""
    if spacing is None:
        return None
    axes = "ZYX" if hasattr(spacing, "__len__") and len(spacing) > 2 else "YX"
    return Image(np.empty((1,) * len(axes)), axes, spacing).spacing
