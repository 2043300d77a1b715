"""The controls that appear while an image is being taught."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...inputs.regions import region_labels
from ..common.controls import ask_open_path, ask_save_path, button, row, stacked, tick
from ..common.layer_input import file_stem
from ..common.panel import Panel
from ..common.saving import LABEL_FILES, label_writer
from ..common.words import listed
from .image_form import ImageForm
from .strokes import has_strokes, open_strokes, start_drawing, stroke_grid, stroke_layers
from .teaching import HOW_TO_TEACH


class TeachForm:
    """Readies an image's stroke layer, and saves and opens it."""

    def __init__(self, panel: Panel, source: ImageForm, uncertainty: Any) -> None:
        self._panel, self._source = panel, source
        self.where_next = tick(
            "Where to draw next",
            "Show the uncertainty in magenta. A stroke helps most where it is strongest.",
        )
        self.where_next.changed.connect(lambda on: setattr(uncertainty, "value", on))
        uncertainty.changed.connect(lambda on: setattr(self.where_next, "value", on))
        files = row(
            button("Save strokes…", "Save this image's strokes as a labels file.", self.save),
            button("Open strokes…", "Go on from strokes that were saved earlier.", self.open),
        )
        self.box = stacked(self.where_next, files)
        self.box.visible = False
        source.teach.changed.connect(lambda on: setattr(self.box, "visible", on))

    def begin(self) -> bool:
        """Hand the user the image's stroke layer. Returns whether there is anything to learn."""
        form, viewer = self._source, self._panel.viewer
        source, choice = form.value, form.annotations["scribbles"]
        if source.scribbles is None:
            if earlier := stroke_layers(viewer, source.layer):
                choice.value = earlier[-1]
            else:
                form.new_annotation("scribbles")
            if choice.value is None:  # the form has said why
                return False
        form.teach.value = True
        start_drawing(viewer, form.value)
        others = [repr(other.layer.name) for other in form.taught()]
        if has_strokes(choice.value) or (others and source.scribbles is not None):
            return True
        text = f"Draw examples in {choice.value.name!r}, then press Teach again. "
        text += f"Use the same labels as on {listed(others)}." if others else HOW_TO_TEACH
        self._panel.status.say(text)
        return False

    def save(self, path: Any = None) -> None:
        """Save the image's strokes as they are now. Without `path`, ask for one."""
        with self._panel.reporting():
            source = self._source.value
            if not has_strokes(source.scribbles):
                raise InputError(
                    f"Nothing is drawn on {source.layer.name!r}, so nothing was saved."
                )
            image = stroke_grid(source)
            strokes = np.array(region_labels(source.scribbles, image))
            name = f"{file_stem(source.layer)}_strokes.ome.tif"
            path = path or ask_save_path(self._panel, name, LABEL_FILES)
            self._panel.save(path, label_writer(strokes, image, path))

    def open(self, path: Any = None) -> None:
        """Open strokes for the image in a new layer, and choose it. Without `path`, ask for one."""
        with self._panel.reporting():
            form, viewer = self._source, self._panel.viewer
            source = form.value
            if path := path or ask_open_path(self._panel, "Labels (*.tif *.tiff *.png zarr.json)"):
                path = str(path).removesuffix("zarr.json")  # a dialog for files picks no folder
                layer = form.annotations["scribbles"].value = open_strokes(viewer, source, path)
                before = source.scribbles
                if before in stroke_layers(viewer, source.layer) and not has_strokes(before):
                    viewer.layers.remove(before)
                form.teach.value = True
                self._panel.status.say(f"Opened {layer.name!r}. Draw more, or press Teach.")
