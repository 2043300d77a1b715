"""Labels as OME-TIFF and OME-Zarr, streamed if they are lazy."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..errors import InputError
from ..inputs.image import MICROMETRE, Coordinates
from ..progress import Progress
from .atomic import PARTIAL_PREFIX
from .container import CREATOR
from .formats import explained

_TILE = 512
# A pyramid ends when a plane fits on a screen.
_TOP_OF_PYRAMID = 512
# Stored chunks, for a plane and for a volume: quick to fetch while panning, and not too many.
_ZARR_SIDE = {False: 1024, True: 128}
_STAGE = "Writing labels"


def is_ours(path: Path) -> bool:
    """Whether `Labels.write` made this file."""
    try:
        with explained(path):
            if path.is_dir():
                import zarr

                return zarr.open_group(path, mode="r").attrs.get("creator") == CREATOR
            with tifffile.TiffFile(path) as file:
                return file.pages.first.software == CREATOR
    except InputError:  # What cannot be read is not known to be ours.
        return False


@dataclass(frozen=True)
class Labels:
    """Labels that are ready to be written.

    Attributes
    ----------
    data : NumPy or dask array
    axes : str
        Letters of ``TZYX``, in that order.
    grid : dict
        The `Coordinates` of each axis. OME-TIFF takes only the steps that are in micrometres.
    classes : tuple of ClassInfo
    """

    data: Any
    axes: str
    grid: dict[str, Coordinates]
    classes: tuple[Any, ...]

    def write(self, path: Path, progress: Progress) -> None:
        """Write in the format that the suffix names."""
        if path.suffix.lower() == ".zarr":
            self._write_zarr(path, progress)
        elif isinstance(self.data, np.ndarray):
            self._write_tiff(path, self.data, progress)
        else:
            # TIFF takes tiles plane by plane, so chunks that span planes wait on disk.
            with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as folder:
                staged = _store(self.data, Path(folder), self.axes, "YX", progress.part(0, 0.8))
                self._write_tiff(path, staged, progress.part(0.8, 1))

    def _write_tiff(self, path: Path, data: Any, progress: Progress) -> None:
        metadata: dict[str, Any] = {"axes": self.axes, "Name": "labels"}
        sizes = {a: along.step for a, along in self.grid.items() if along.unit == MICROMETRE}
        metadata |= {f"PhysicalSize{axis}": size for axis, size in sizes.items()}
        calibrated = {"Y", "X"} <= sizes.keys()
        tile = tuple(min(_TILE, 16 * math.ceil(n / 16)) for n in data.shape[-2:])
        tifffile.imwrite(
            path,
            _tiles(data, tile, progress),
            shape=data.shape,
            dtype=data.dtype,
            tile=tile,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            bigtiff=math.prod(data.shape) * data.dtype.itemsize > 2**31,
            ome=True,
            metadata=metadata,
            software=CREATOR,
            maxworkers=1,
            # Plain ImageJ reads the pixel size from these, and Fiji's Bio-Formats from the OME-XML.
            resolution=(1e4 / sizes["X"], 1e4 / sizes["Y"]) if calibrated else None,
            resolutionunit="centimeter" if calibrated else None,
        )

    def _write_zarr(self, path: Path, progress: Progress) -> None:
        import zarr

        group = zarr.create_group(path)
        # Labelling happens as the first level is written, so it takes most of the time.
        level = _store(self.data, path / "0", self.axes, "ZYX", progress.part(0, 0.9))
        factors = [np.ones(len(self.axes), int)]
        while max(level.shape[-2:]) > _TOP_OF_PYRAMID:
            steps = self._halving(level.shape, factors[-1])
            share = progress.part(1 - 0.1 / len(factors), 1 - 0.1 / (len(factors) + 1))
            level = _store(
                _thinned(level, steps), path / str(len(factors)), self.axes, "ZYX", share
            )
            factors.append(factors[-1] * steps)
        group.attrs.update({"creator": CREATOR, "ome": self._ome_attributes(factors)})

    def _halving(self, shape: tuple[int, ...], factors: np.ndarray) -> tuple[int, ...]:
        """Halve Y and X, and Z too once voxels are no longer much taller than wide."""
        sizes = {a: self.grid[a].step * f for a, f in zip(self.axes, factors, strict=True)}
        halved = "ZYX" if sizes.get("Z", math.inf) < 2 * sizes["X"] else "YX"
        return tuple(
            2 if a in halved and n > 1 else 1 for a, n in zip(self.axes, shape, strict=True)
        )

    def _ome_attributes(self, factors: list[np.ndarray]) -> dict[str, Any]:
        steps, starts, units = zip(*(self.grid[axis] for axis in self.axes), strict=True)
        axes = [
            {"name": axis.lower(), "type": "time" if axis == "T" else "space"}
            | ({"unit": "micrometer" if unit == MICROMETRE else unit} if unit else {})
            for axis, unit in zip(self.axes, units, strict=True)
        ]
        # Every level starts with the same pixel, so all share one translation.
        shift = [{"type": "translation", "translation": list(starts)}] * any(starts)
        scales = [[{"type": "scale", "scale": (factor * steps).tolist()}] for factor in factors]
        datasets = [
            {"path": str(i), "coordinateTransformations": scale + shift}
            for i, scale in enumerate(scales)
        ]
        legend = {
            "colors": [
                {"label-value": c.label, "rgba": [*bytes.fromhex(c.colour[1:]), 255]}
                for c in self.classes
            ],
            "properties": [{"label-value": c.label, "name": c.name} for c in self.classes],
        }
        return {
            "version": "0.5",
            "multiscales": [{"name": "labels", "axes": axes, "datasets": datasets}],
            "image-label": legend if self.classes else {},
        }


def _tiles(data: Any, tile: tuple[int, ...], progress: Progress) -> Iterator[np.ndarray]:
    rows = list(itertools.product(np.ndindex(data.shape[:-2]), range(0, data.shape[-2], tile[0])))
    for done, (plane, top) in enumerate(rows):
        progress(done / len(rows), _STAGE)
        band = data[(*plane, slice(top, top + tile[0]))]
        for left in range(0, data.shape[-1], tile[1]):
            yield band[:, left : left + tile[1]]


def _store(data: Any, path: Path, axes: str, spanned: str, progress: Progress) -> Any:
    """Write a Zarr array whose chunks extend along the axes `spanned`. Return it to read from."""
    import zarr

    lazy = not isinstance(data, np.ndarray)
    # Each stored chunk must lie within one block, or two tasks would write to the same file.
    if lazy and any(set(sizes[:-1]) - {sizes[0]} or sizes[-1] > sizes[0] for sizes in data.chunks):
        data = data.rechunk(data.chunksize)
    side = _ZARR_SIDE["Z" in axes and "Z" in spanned]
    blocks = data.chunksize if lazy else data.shape
    chunks = tuple(
        _divisor(block, length, side) if axis in spanned else 1
        for axis, block, length in zip(axes, blocks, data.shape, strict=True)
    )
    array = zarr.create_array(
        path, shape=data.shape, dtype=data.dtype, chunks=chunks, dimension_names=list(axes.lower())
    )
    if lazy:
        _store_blocks(data, path, progress)
        return array
    progress(0, _STAGE)
    array[...] = data
    return data


def _store_blocks(data: Any, path: Path, progress: Progress) -> None:
    import dask
    from dask.array.core import slices_from_chunks

    from .blocks import compute_blocks

    put = dask.delayed(_put, pure=False)
    pairs = zip(slices_from_chunks(data.chunks), data.to_delayed().flat, strict=True)
    compute_blocks([put(path, *pair) for pair in pairs], progress, _STAGE)


def _divisor(block: int, length: int, side: int) -> int:
    """A chunk length near `side` that blocks of this length do not cut."""
    if block == length:
        return min(side, length)
    divisors = [n for n in range(side // 2, 2 * side) if block % n == 0]
    return min(divisors, key=lambda n: abs(n - side), default=block)


def _put(path: Path, window: tuple[slice, ...], block: np.ndarray) -> None:
    import zarr

    zarr.open_array(path, mode="r+")[window] = block


def _thinned(level: Any, steps: tuple[int, ...]) -> Any:
    """Every second pixel: labels have no order, so they cannot be averaged."""
    if not isinstance(level, np.ndarray):
        import dask.array as da

        blocks = [chunk * step for chunk, step in zip(level.chunks, steps, strict=True)]
        level = da.from_array(level, blocks, name=False)
    return level[tuple(slice(None, None, step) for step in steps)]
