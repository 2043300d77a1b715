"""From numbered objects to a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..progress import Callback

if TYPE_CHECKING:
    import pandas as pd


def measure_objects(
    objects: Any,
    image: Any = None,
    *,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
) -> "pd.DataFrame":
    """One row for each object: its label and its pixels."""
    import pandas as pd

    labels, pixels = np.unique(np.asarray(objects), return_counts=True)
    return pd.DataFrame({"label": labels[labels > 0], "pixels": pixels[labels > 0]})
