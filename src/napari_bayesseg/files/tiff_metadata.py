"""Pixel sizes and channel names, from wherever each kind of TIFF keeps them."""

import math
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import tifffile

from .container import calibration

Sizes = dict[str, float]

# Programs write these by habit, and no printer or screen passes the finest.
_USUAL_DPI = (72, 96, 150, 300)
_FINEST_PRINT_DPI = 2400
_MICROMETRES_PER_INCH = 25400


def pixel_sizes(file: Any, series: Any, ome: Element | None) -> Sizes:
    """Micrometres for each calibrated axis at full resolution. `ome` is the series' `Image`.

    A file may hold the metadata of several programs, and the first that knows the width is taken.
    """
    return next((sizes for sizes in _stated(file, series, ome) if "X" in sizes), {})


def channel_names(file: Any, series: Any, ome: Element | None) -> tuple[str, ...]:
    """The names that the file gives, if any."""
    if series.kind in ("mmstack", "ndtiff"):
        return tuple(map(str, file.micromanager_metadata["Summary"].get("ChNames") or ()))
    channels = () if ome is None else ome.iterfind("{*}Pixels/{*}Channel")
    return tuple(channel.get("Name", "") for channel in channels)


def _stated(file: Any, series: Any, ome: Element | None) -> Iterator[Sizes]:
    page = series.keyframe
    if ome is not None:
        pixels = ome.findall("{*}Pixels")[0]
        keys = {axis: f"PhysicalSize{axis}" for axis in "ZYX"}
        yield calibration(
            **{a: (pixels.get(k), pixels.get(f"{k}Unit", "um")) for a, k in keys.items()}
        )
    if file.is_micromanager:
        # Its ImageJ description and its tags name a unit even where no size is known.
        yield _micromanager(file, page)
        return
    if file.is_imagej:
        yield _imagej(file.imagej_metadata, page)
    if file.is_lsm:
        yield calibration(**{axis: (file.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "ZYX"})
    if file.is_svs and (size := re.search(r"\|\s*MPP = ([\d.]+)", page.description)):
        yield calibration(Y=(size[1], "um"), X=(size[1], "um"))
    if file.is_metaseries:
        yield _metaseries(file.metaseries_metadata.get("PlaneInfo", {}))
    if file.is_stk:
        yield _metamorph(file.stk_metadata)
    yield _micromanager(file, page)
    # Bio-Formats fills the tags with 1 um where it knows no size.
    if not file.is_ome:
        yield _resolution_tags(page)


def _imagej(metadata: dict[str, Any], page: Any) -> Sizes:
    """ImageJ leaves out a depth of 1, and a unit for Y or Z that is the same as X's."""
    units = {
        axis: _unescaped(str(metadata.get(key, metadata.get("unit"))))
        for axis, key in zip("ZYX", ("zunit", "yunit", "unit"), strict=True)
    }
    width, height = (1 / dots if dots else 0 for dots in page.resolution)
    sizes = calibration(
        Z=(abs(metadata.get("spacing", 1)), units["Z"]),
        Y=(height, units["Y"]),
        X=(width, units["X"]),
    )
    # ImageJ takes these two units from the tags of any picture that it opens, and saves them.
    dpi = _MICROMETRES_PER_INCH / sizes.get("X", math.inf)
    if units["X"] == "inch" and dpi <= _FINEST_PRINT_DPI:
        return {}
    usual = any(math.isclose(dpi, usual, rel_tol=1e-3) for usual in _USUAL_DPI)
    return {} if units["X"] == "cm" and usual else sizes


def _unescaped(text: str) -> str:
    """ImageJ writes whatever is not ASCII as Java does."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)


def _metamorph(metadata: dict[str, Any]) -> Sizes:
    if not metadata.get("SpatialCalibration"):
        return {}
    steps = {axis: metadata.get(f"{axis}Calibration") for axis in "YX"}
    steps["Z"] = abs(next(iter(metadata.get("ZDistance", ())), 0))
    return calibration(**{a: (step, metadata.get("CalibrationUnits")) for a, step in steps.items()})


def _metaseries(plane: dict[str, Any]) -> Sizes:
    """What MetaMorph has written since version 7, and MetaXpress."""
    if not plane.get("spatial-calibration-state"):
        return {}
    unit = plane.get("spatial-calibration-units")
    return calibration(**{a: (plane.get(f"spatial-calibration-{a.lower()}"), unit) for a in "YX"})


def _micromanager(file: Any, page: Any) -> Sizes:
    """From the plane's tag, the summary, or the JSON that single planes hold as ImageJ's Info."""
    summary = (file.micromanager_metadata or {}).get("Summary")
    info = (file.imagej_metadata or {}).get("Info")
    text = f"{page.tags.valueof('MicroManagerMetadata')} {summary} {info}"
    size, step = _first_number("PixelSize(?:Um|_um)", text), _first_number("z-step_um", text)
    return calibration(Z=(step, "um"), Y=(size, "um"), X=(size, "um"))


def _first_number(key: str, text: str) -> float:
    """The first that is not 0, without its sign. Some versions put numbers in quotes."""
    found = re.findall(rf"""\b{key}["']\s*:\s*["']?-?(\d*\.?\d+(?:[eE][-+]?\d+)?)""", text)
    return next(filter(None, map(float, found)), 0)


def _resolution_tags(page: Any) -> Sizes:
    """Scanners such as Hamamatsu's and Akoya's calibrate through the tags meant for printing."""
    if page.resolutionunit == tifffile.RESUNIT.NONE:
        return {}
    across, down = page.get_resolution(tifffile.RESUNIT.INCH)
    if min(across, down) <= _FINEST_PRINT_DPI:
        return {}
    return {"Y": _MICROMETRES_PER_INCH / down, "X": _MICROMETRES_PER_INCH / across}
