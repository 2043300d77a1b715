"""The Python call and the shell command that do what the Segment widget's controls ask for."""

import math
import os
import shlex
import subprocess
from typing import Any

from ...errors import InputError
from ...files.reading import describe
from ...inputs.layers import image_from_layer
from ...inputs.regions import region_labels
from ...model import ClassInfo, Model
from ...settings import Settings
from ..common.layer_input import LayerInput, file_stem
from ..opening import FILE_CHANNEL
from .request import ModelRecord, SegmentRequest
from .strokes import has_strokes, stroke_grid
from .teaching import drawn_numbers

WIDGET = 'viewer.window.add_plugin_dock_widget("napari-bayesseg", "Segment")[1]'


def python_call(request: SegmentRequest, viewer: Any) -> str:
    """Lines for napari's console. Names are quoted by ``repr``, so they stay text."""
    return script(*result_lines(request, viewer), "bs.add_to_viewer(viewer, result)")


def script(*lines: str) -> str:
    """The lines under the import that they need."""
    return "\n".join(["import napari_bayesseg as bs", "", *lines, ""])


def result_lines(request: SegmentRequest, viewer: Any) -> list[str]:
    """Lines that make ``image`` and its ``result``."""
    lines, keywords = _input_lines(request.source, "")
    arguments = ["image", *(f"{name}={value}" for name, value in keywords.items())]
    kept, caller = request.kept, "model"
    if request.teach:
        lines += _teaching_lines(request, request.source, keywords, request.earlier)
    elif kept is None:
        caller = "bs"
    elif kept.request and _can_be_taught_again(kept, viewer):
        lines += _teaching_lines(kept.request, request.source, keywords, kept.model)
    else:
        saved = f"bs.load_model({str(kept.path)!r})"
        lines.append(f"model = {saved if kept.path else WIDGET + '.model'}")
    if request.correct and kept is not None:
        lines.append(f"model = model.corrected({', '.join(arguments)})")
    if not request.teach:
        arguments += keyword_code(_changed_settings(request))
    lines.append(f"result = {caller}.segment({', '.join(arguments)})")
    return lines


def shell_command(request: SegmentRequest) -> str:
    """The ``bayesseg segment`` command for the file that the image came from."""
    source, path, kept = request.source, request.source.layer.source.path, request.kept
    if not path:
        raise InputError(f"{source.layer.name!r} did not come from a file, so use Copy Python.")
    if kept is not None and kept.path is None:
        raise InputError("The command needs the classes as a file. Press Save model first.")
    if request.correct or (source.scribbles is not None and kept is None):
        raise InputError("A command cannot hold strokes. Run, tick Keep, and Save model first.")
    options = {"out": "results", **file_reading(source), **_changed_settings(request)}
    if kept is not None:
        options["model"] = kept.path
    if source.include is not None or source.exclude is not None:
        # Where "Save region" suggests. A missing file is an error, not a run without the region.
        options["masks"] = f"{file_stem(source.layer)}_mask.tif"
    words = ["bayesseg", "segment", path]
    for name, value in options.items():
        words += _flag(name.replace("_", "-"), value)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def file_reading(source: LayerInput) -> dict[str, Any]:
    """The keywords of `run_batch` that read a file as this source reads its layers."""
    layer, path = source.layer, source.layer.source.path
    if any(
        other.source.path != path or FILE_CHANNEL not in other.metadata for other in source.others
    ):
        raise InputError(
            "The command takes its channels from one file. Open that file with the BayesSeg "
            "reader, or as one layer. For one file to a channel, use the Batch widget."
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


def _alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(map(math.isclose, first, second))


def _changed_settings(request: SegmentRequest) -> dict[str, Any]:
    """The settings that differ from what the call would use without them."""
    if request.kept is not None:
        # The file may have been saved with either choice, so it is spelled out.
        follow = request.settings.follow_intensity
        usual = request.kept.model.settings.follow_intensity
        return {"follow_intensity": follow} if follow or usual else {}
    settings = request.keywords(_strokes(request))
    return {name: value for name, value in settings.items() if value != getattr(Settings(), name)}


def _input_lines(source: LayerInput, suffix: str) -> tuple[list[str], dict[str, str]]:
    """Lines that make an image, its mask and its strokes, and the keywords that pass those on."""
    image = f"image{suffix}"
    regions = [_region(source, name, image) for name in ("include", "exclude")]
    values = {"mask": " & ".join(filter(None, regions))}
    if has_strokes(source.scribbles):
        values["scribbles"] = f"bs.region_labels({layer_code(source.scribbles)}, {image})"
    values = {name: value for name, value in values.items() if value}
    lines = [f"{name}{suffix} = {value}" for name, value in values.items()]
    return [f"{image} = {image_code(source)}", *lines], {name: name + suffix for name in values}


def _can_be_taught_again(record: ModelRecord, viewer: Any) -> bool:
    """Whether strokes that are in the viewer give this very model."""
    if record.request is None or record.corrected or record.is_merged or record.path:
        return False
    is_present = set(record.request.layers) <= set(viewer.layers)
    return record.taught_here and record.is_current and is_present


def _teaching_lines(
    request: SegmentRequest, shown: LayerInput, keywords: dict[str, str], named: Model | None
) -> list[str]:
    """Lines that teach a model. Those for `shown`, which gave `keywords`, are written already."""
    lines, images = [], {}
    for number, source in enumerate(request.fit_on, 1):
        if source == shown:
            images["image"] = keywords
        else:
            more, images[f"image_{number}"] = _input_lines(source, f"_{number}")
            lines += more
    arguments = [f"[{', '.join(images)}]"]
    for name in ("mask", "scribbles"):
        if any(name in given for given in images.values()):
            listed = ", ".join(given.get(name, "None") for given in images.values())
            arguments.append(f"{name}=[{listed}]")
    arguments += keyword_code(_changed_settings(request))
    lines.append(f"model = bs.fit({', '.join(arguments)})")
    return lines + (_naming_lines(named, drawn_numbers(_strokes(request))) if named else [])


def _naming_lines(model: Model, drawn: list[int]) -> list[str]:
    """Lines that give a model of the `drawn` labels the names and ticks of this one."""
    named = [c for c in model.classes if c.name != ClassInfo.default(c.label).name]
    calls = [f"rename({c.label}, {c.name!r})" for c in named if c.label in drawn]
    ticks = {"foreground": model.foreground_labels, "denominator": model.denominator_labels}
    for name, labels in ticks.items():
        if labels is not None:
            calls.append(f"with_{name}({[label for label in labels if label in drawn]})")
    return [f"model = model.{call}" for call in calls]


def _strokes(request: SegmentRequest) -> list[Any]:
    taught = request.fit_on if request.teach else ()
    return [region_labels(source.scribbles, stroke_grid(source)) for source in taught]


def image_code(source: LayerInput) -> str:
    """The call that makes a source's image."""
    keywords = {name: value for name, value in source.keywords.items() if value}
    layers = ", ".join(map(layer_code, source.layers))
    return f"bs.stack_channels([{layers}], {', '.join(keyword_code(keywords))})"


def _region(source: LayerInput, name: str, image: str) -> str:
    if (layer := getattr(source, name)) is None:
        return ""
    flags = ", exclude=True" * (name == "exclude") + ", through=False" * (not source.through)
    return f"bs.region_mask({layer_code(layer)}, {image}{flags})"


def layer_code(layer: Any) -> str:
    """A layer as the console finds it."""
    return f"viewer.layers[{layer.name!r}]"


def keyword_code(values: dict[str, Any]) -> list[str]:
    """Each value as a keyword argument."""
    return [f"{name}={value!r}" for name, value in values.items()]


def _flag(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    return [f"--{name}", ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
