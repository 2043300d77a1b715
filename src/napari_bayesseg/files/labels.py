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
_UNITS: dict[Any, Any] = {MICROMETRE: "micrometer"}
_STAGE = "Writing labels"


def is_ours(path: Path) -> bool:
    """Whether `LabelImage.write` made this file."""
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
class LabelImage:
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
            import zarr

            # TIFF takes tiles plane by plane, so chunks that span planes wait on disk.
            with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as folder:
                data = _regular(self.data)
                chunks = _stored_chunks(data, self.axes, "YX")
                zarr.create_array(folder, shape=data.shape, dtype=data.dtype, chunks=chunks)
                staged = _store(data, Path(folder), progress.part(0, 0.8))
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
        """ngff-zarr lays out the store, and the levels are then filled, each from the one before.

        Its own filling cannot be cancelled, and its pyramid of labels takes the most frequent in
        each block, which takes a hundred times as long as every second pixel does.
        """
        import ngff_zarr
        import zarr

        level, factors = _regular(self.data), self._pyramid()
        multiscales = self._multiscales(factors, _stored_chunks(level, self.axes, "ZYX"))
        ngff_zarr.to_ome_zarr(
            path, multiscales, version="0.5", metadata_only=True, consolidate_metadata=False
        )
        # Labelling happens as the first level is written, so it takes most of the time.
        level = _store(level, path / "0", progress.part(0, 0.9))
        for i in range(1, len(factors)):
            level = _subsampled(level, (factors[i] // factors[i - 1]).tolist())
            level = _store(level, path / str(i), progress.part(1 - 0.1 / i, 1 - 0.1 / (i + 1)))
        attributes = zarr.open_group(path, mode="r+").attrs
        ome: Any = attributes["ome"]
        attributes.update({"creator": CREATOR, "ome": ome | {"image-label": self._legend()}})

    def _pyramid(self) -> list[np.ndarray]:
        """Each level's step along each axis, in pixels of the first.

        Y and X are halved, and Z too once voxels are no longer much taller than wide.
        """
        factors = [np.ones(len(self.axes), int)]
        while max((shape := np.ceil(self.data.shape / factors[-1]))[-2:]) > _TOP_OF_PYRAMID:
            sizes = {a: self.grid[a].step * f for a, f in zip(self.axes, factors[-1], strict=True)}
            halved = "ZYX" if sizes.get("Z", math.inf) < 2 * sizes["X"] else "YX"
            steps = np.where(np.isin(list(self.axes), list(halved)) & (shape > 1), 2, 1)
            factors.append(factors[-1] * steps)
        return factors

    def _multiscales(self, factors: list[np.ndarray], chunks: tuple[int, ...]) -> Any:
        """The pyramid as ngff-zarr takes it: shapes, chunks and coordinates, but no pixels."""
        import dask.array as da
        import ngff_zarr as ngff

        dims: list[Any] = list(self.axes.lower())
        steps, starts, units = zip(*(self.grid[axis] for axis in self.axes), strict=True)
        axes = [
            ngff.Axis(dim, "time" if dim == "t" else "space", _UNITS.get(unit, unit or None))
            for dim, unit in zip(dims, units, strict=True)
        ]
        images, datasets = [], []
        for i, factor in enumerate(factors):
            shape, scale = (-(-np.array(self.data.shape) // factor)).tolist(), factor * steps
            # Every level starts with the same pixel, so all share one translation.
            transforms: list[Any] = [ngff.Scale(scale.tolist()), ngff.Translation(list(starts))]
            datasets.append(ngff.Dataset(str(i), transforms))
            empty = da.empty(shape, dtype=self.data.dtype, chunks=chunks)
            place = (dict(zip(dims, values, strict=True)) for values in (scale, starts))
            images.append(ngff.NgffImage(empty, dims, next(place), next(place)))
        return ngff.NgffMultiscales(images, ngff.Metadata(axes, datasets, None, name="labels"))

    def _legend(self) -> dict[str, Any]:
        """The classes' colours and names, which ngff-zarr has no place for."""
        colours = [
            {"label-value": c.label, "rgba": [*bytes.fromhex(c.colour[1:]), 255]}
            for c in self.classes
        ]
        names = [{"label-value": c.label, "name": c.name} for c in self.classes]
        return {"colors": colours, "properties": names} if self.classes else {}


def _tiles(data: Any, tile: tuple[int, ...], progress: Progress) -> Iterator[np.ndarray]:
    rows = list(itertools.product(np.ndindex(data.shape[:-2]), range(0, data.shape[-2], tile[0])))
    for done, (plane, top) in enumerate(rows):
        progress(done / len(rows), _STAGE)
        band = data[(*plane, slice(top, top + tile[0]))]
        for left in range(0, data.shape[-1], tile[1]):
            yield band[:, left : left + tile[1]]


def _regular(data: Any) -> Any:
    """With blocks of one size, so that stored chunks can be made to lie within them."""
    if isinstance(data, np.ndarray):
        return data
    # A long last block is only cut. To lengthen the rest would hold many of them in memory.
    return data.rechunk(tuple(max(sizes[:-1] or sizes) for sizes in data.chunks))


def _stored_chunks(data: Any, axes: str, spanned: str) -> tuple[int, ...]:
    """Chunks that extend along the axes `spanned`.

    Each must lie within one block of `data`, or two tasks would write to the same file.
    """
    side = _ZARR_SIDE["Z" in axes and "Z" in spanned]
    blocks = data.shape if isinstance(data, np.ndarray) else data.chunksize
    return tuple(
        _divisor(block, length, side) if axis in spanned else 1
        for axis, block, length in zip(axes, blocks, data.shape, strict=True)
    )


def _store(data: Any, path: Path, progress: Progress) -> Any:
    """Fill the Zarr array at `path`. Return what to read it from without computing it again."""
    import zarr

    array = zarr.open_array(path, mode="r+")
    if not isinstance(data, np.ndarray):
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


def _subsampled(level: Any, steps: list[int]) -> Any:
    """Every second pixel: labels have no order, so they cannot be averaged."""
    if not isinstance(level, np.ndarray):
        import dask.array as da

        blocks = [chunk * step for chunk, step in zip(level.chunks, steps, strict=True)]
        level = da.from_array(level, blocks, name=False)
    return level[tuple(slice(None, None, step) for step in steps)]
