"""From a result or a mask to numbered objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..inputs.axes import arrange
from ..inputs.image import default_axes
from ..progress import Callback
from .settings import ObjectSettings


def label_objects(
    source: Any,
    *,
    classes: Sequence[int] | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
    **settings: Any,
) -> Any:
    """Number the connected parts of a result's foreground, or of a mask, in each frame."""
    from scipy import ndimage

    ObjectSettings.from_keywords(settings)
    if hasattr(source, "foreground"):
        axes = source.axes
        source = source.foreground if classes is None else np.isin(source.labels, classes)
    axes = axes or default_axes(source.shape)
    frames = arrange(np.asarray(source), axes, "TZYX")
    return arrange(np.stack([ndimage.label(frame)[0] for frame in frames]), "TZYX", axes)
