"""A TIFF's compressed tiles or strips as a Zarr array, for reading windows."""

from typing import Any

import zarr
from zarr.storage import WrapperStore


def as_zarr(series: Any) -> Any:
    """One level of a series."""
    return zarr.open_array(_WholeChunks(series.aszarr(level=0)), mode="r")


class _WholeChunks(WrapperStore):
    """zarr 3.5 asks for only the rows of a chunk that it needs, and tifffile gives whole ones."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._store.get(key, prototype)
        if chunk is None or byte_range is None:
            return chunk
        return chunk[byte_range.start : byte_range.end]
