"""Any array as a dask array whose windows are read only when they are asked for."""

from typing import Any

from ..files.lazy import lazy_array


def as_lazy(data: Any) -> Any:
    """Any array as a dask array. ``from_array`` alone would copy a NumPy array, and hash it."""
    if hasattr(data, "dask"):
        return data
    return lazy_array(data.__getitem__, tuple(data.shape), data.dtype)
