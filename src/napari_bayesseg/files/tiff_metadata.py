"""Pixel sizes and channel names, from wherever each kind of TIFF keeps them."""

import math
import re
from typing import Any

import tifffile

from .container import calibration

Metadata = tuple[dict[str, float], tuple[str, ...]]

# Programs write these by habit, and no printer or screen passes the finest.
_USUAL_DPI = (72, 96, 150, 300)
_FINEST_PRINT_DPI = 2400
_MICROMETRES_PER_INCH = 25400


def read_metadata(file: Any, series: Any) -> Metadata:
    """Micrometres for each calibrated axis at full resolution, and the channels' names."""
    sizes, channel_names = _stated(file, series)
    dpi = _MICROMETRES_PER_INCH / sizes.get("X", math.inf)
    # Converters carry a printer's resolution over into a microscope's metadata.
    printed = any(math.isclose(dpi, usual, rel_tol=1e-3) for usual in _USUAL_DPI)
    return {} if printed else sizes, channel_names


def _stated(file: Any, series: Any) -> Metadata:
    if series.kind in ("mmstack", "ndtiff"):
        return _micromanager(file, series)
    if series.kind == "ome":
        return _ome(file, series)
    if file.is_imagej:
        return _imagej(file.imagej_metadata, series.keyframe), ()
    if file.is_lsm:
        voxel = {axis: (file.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "ZYX"}
        return calibration(**voxel), ()
    if file.is_svs and (size := re.search(r"\|\s*MPP = ([\d.]+)", series.keyframe.description)):
        return calibration(Y=(size[1], "um"), X=(size[1], "um")), ()
    return _resolution_tags(series.keyframe), ()


def _ome(file: Any, series: Any) -> Metadata:
    images = _as_list(tifffile.xml2dict(file.ome_metadata)["OME"]["Image"])
    named = [image for image in images if str(image.get("Name")) == series.name]
    pixels = (named[0] if len(named) == 1 else images[file.series.index(series)])["Pixels"]
    sizes = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "ZYX"
    }
    names = [channel.get("Name", "") for channel in _as_list(pixels.get("Channel", []))]
    return calibration(**sizes), tuple(map(str, names))


def _as_list(elements: Any) -> list[dict[str, Any]]:
    return elements if isinstance(elements, list) else [elements]


def _imagej(metadata: dict[str, Any], page: Any) -> dict[str, float]:
    """ImageJ leaves out a depth of 1, and a unit for Y or Z that is the same as X's."""
    unit = metadata.get("unit")
    width, height = (1 / dots if dots else 0 for dots in page.resolution)
    return calibration(
        Z=(abs(metadata.get("spacing", 1)), metadata.get("zunit", unit)),
        Y=(height, metadata.get("yunit", unit)),
        X=(width, unit),
    )


def _micromanager(file: Any, series: Any) -> Metadata:
    summary = file.micromanager_metadata["Summary"]
    plane = series.keyframe.tags.valueof("MicroManagerMetadata") or {}
    size = plane.get("PixelSizeUm") or summary.get("PixelSize_um")
    step = abs(summary.get("z-step_um") or 0)
    sizes = calibration(Z=(step, "um"), Y=(size, "um"), X=(size, "um"))
    return sizes, tuple(map(str, summary.get("ChNames") or ()))


def _resolution_tags(page: Any) -> dict[str, float]:
    """Scanners such as Hamamatsu's and Akoya's calibrate through the tags meant for printing."""
    if page.resolutionunit == tifffile.RESUNIT.NONE:
        return {}
    across, down = page.get_resolution(tifffile.RESUNIT.INCH)
    if min(across, down) <= _FINEST_PRINT_DPI:
        return {}
    return {"Y": _MICROMETRES_PER_INCH / down, "X": _MICROMETRES_PER_INCH / across}
