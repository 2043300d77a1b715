"""The Python call and the shell command that do what the Segment widget's controls ask for."""

import math
import os
import shlex
import subprocess
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.formats import stem
from ..files.reading import describe
from ..inputs.layers import image_from_layer
from ..settings import Settings
from .opening import FILE_CHANNEL
from .request import Request, Source

WIDGET = 'viewer.window.add_plugin_dock_widget("napari-bayesseg", "Segment")[1]'


def python_call(request: Request, model_path: Path | None) -> str:
    """Lines for napari's console. Names are quoted by ``repr``, so they stay text."""
    source = request.source
    lines = ["import napari_bayesseg as bs", "", f"image = {_image(source)}"]
    arguments = ["image"]
    regions = [_region(source, name) for name in ("include", "exclude")]
    if any(regions):
        lines.append("mask = " + " & ".join(filter(None, regions)))
        arguments.append("mask=mask")
    if source.scribbles is not None:
        lines.append(f"scribbles = bs.region_labels({_layer(source.scribbles)}, image)")
        arguments.append("scribbles=scribbles")
    arguments += _keywords(_changed_settings(request))
    if request.model is not None:
        saved = f"bs.load_model({str(model_path)!r})"
        lines.append(f"model = {saved if model_path else WIDGET + '.model'}")
    caller = "bs" if request.model is None else "model"
    lines.append(f"result = {caller}.segment({', '.join(arguments)})")
    return "\n".join([*lines, "bs.add_to_viewer(viewer, result)", ""])


def shell_command(request: Request, model_path: Path | None) -> str:
    """The ``bayesseg segment`` command for the file that the image came from."""
    source, path = request.source, request.source.layer.source.path
    if not path:
        raise InputError(f"{source.layer.name!r} did not come from a file, so use Copy Python.")
    if request.model is not None and model_path is None:
        raise InputError("The command needs the classes as a file. Press Save model first.")
    if source.scribbles is not None and request.model is None:
        raise InputError("A command cannot hold scribbles. Run, tick Keep, and Save model first.")
    options = {"out": "results", **file_reading(source), **_changed_settings(request)}
    if request.model is not None:
        options["model"] = model_path
    if source.include is not None or source.exclude is not None:
        # Where "Save region" suggests. A missing file is an error, not a run without the region.
        options["masks"] = f"{file_stem(source.layer)}_mask.tif"
    words = ["bayesseg", "segment", path]
    for name, value in options.items():
        words += _flag(name.replace("_", "-"), value)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def file_reading(source: Source) -> dict[str, Any]:
    """The keywords of `run_batch` that read a file as this source reads its layers."""
    layer, path = source.layer, source.layer.source.path
    if any(
        other.source.path != path or FILE_CHANNEL not in other.metadata for other in source.others
    ):
        raise InputError(
            "A batch takes its channels from one file. Open that file with the BayesSeg reader, "
            "or as one layer, and choose the channels again."
        )
    image = image_from_layer(layer, source.axes)
    axes, channels = image.axes.replace("Q", ""), source.channels
    spacing = source.spacing or (image.spacing if image.unit else None)
    info = describe(path) if path else None
    if info is not None and FILE_CHANNEL in layer.metadata and "C" in info.axes:
        channels = tuple(item.metadata[FILE_CHANNEL] for item in source.layers)
        axes = axes[: info.axes.index("C")] + "C" + axes[info.axes.index("C") :]
    # Each file keeps its own axes and pixel size, unless the user has overruled this one's.
    if info is None or axes == info.axes:
        axes = ""
    if info is None or (info.spacing and spacing and _alike(spacing, info.spacing)):
        spacing = source.spacing
    chosen = {"axes": axes, "spacing": spacing, "channels": channels, "level": source.level}
    return {name: value for name, value in chosen.items() if value}


def file_stem(layer: Any) -> str:
    """What to call files made from a layer: the name that a batch would use."""
    return stem(Path(layer.source.path)) if layer.source.path else layer.name


def _alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(map(math.isclose, first, second))


def _changed_settings(request: Request) -> dict[str, Any]:
    """The settings that differ from what the call would use without them."""
    usual = Settings() if request.model is None else request.model.settings
    if request.model is not None:
        # The file may have been saved with either choice, so it is spelled out.
        follow = request.settings.follow_intensity
        return {"follow_intensity": follow} if follow or usual.follow_intensity else {}
    return {k: v for k, v in asdict(request.settings).items() if v != getattr(usual, k)}


def _image(source: Source) -> str:
    keywords = {name: value for name, value in source.keywords.items() if value}
    layers = ", ".join(map(_layer, source.layers))
    return f"bs.stack_channels([{layers}], {', '.join(_keywords(keywords))})"


def _region(source: Source, name: str) -> str:
    if (layer := getattr(source, name)) is None:
        return ""
    flags = ", exclude=True" * (name == "exclude") + ", through=False" * (not source.through)
    return f"bs.region_mask({_layer(layer)}, image{flags})"


def _layer(layer: Any) -> str:
    return f"viewer.layers[{layer.name!r}]"


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in values.items()]


def _flag(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    return [f"--{name}", ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
