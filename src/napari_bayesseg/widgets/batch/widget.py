"""The Batch widget."""

import os
from dataclasses import asdict
from functools import partial
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from ...batch.run import run_batch
from ...batch.settings import HELP, BatchSettings, parse_list
from ...batch.summary import BatchResult
from ...errors import InputError
from ...model import Model, load_model
from ...objects.settings import ObjectSettings
from ...settings import Settings
from ..common.controls import ask_folder, ask_open_path, button, column, entry, folded, row, stacked
from ..common.forms import OptionsForm, parse_spacing, spacing_text
from ..common.panel import Panel
from ..common.saving import MODEL_FILES
from ..common.tables import TableView
from ..common.words import count_of
from ..objects.widget import ObjectsWidget
from ..segment.code import file_reading
from ..segment.widget import SegmentWidget

_LABELS = {
    "inputs": "Images",
    "out": "Output folder",
    "model": "Model",
    "pattern": "Name pattern",
    "masks": "Masks",
    "channels": "Channels",
    "axes": "Axes",
    "spacing": "Pixel size (µm)",
    "scheduler": "Dask scheduler",
}
# Between several files in one line. It is rare in names, and Windows forbids it.
SEPARATOR = " | "
FITTED = "fitted over the images"


class BatchWidget(Panel):
    """Segments files or folders, and writes labels, tables and a report.

    Attributes
    ----------
    text : dict of LineEdit
        By the name of `run_batch`'s argument, such as ``widget.text["out"].value = "results"``.
    batch_settings, settings, object_settings : OptionsForm
    result : BatchResult or None
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Segment every image. An unfinished run is resumed.")
        self.result: BatchResult | None = None
        self._model: Model | None = None
        self._model_text = ""
        self.text = text = {name: entry(label, HELP[name]) for name, label in _LABELS.items()}
        text["model"].native.setPlaceholderText(FITTED)
        text["pattern"].native.setPlaceholderText("such as {well}_s{field}")
        self.batch_settings = OptionsForm(BatchSettings)
        self.settings, self.object_settings = OptionsForm(Settings), OptionsForm(ObjectSettings)
        self.table = TableView(
            "One row for each image: failed and doubtful ones first.",
            keys=("file",),
            preferred=("error", "doubtful", "n_objects"),
        )
        opening = row(
            button("Open report", "Look through a thumbnail of each image.", self.open_report),
            button("Open folder", "Show the tables and the labels.", self.open_folder),
        )
        opening.native.layout().addWidget(self.table.more)
        self._results = stacked(self.table, opening)
        self._results.visible = False
        paths = [self._path_row(name) for name in ("inputs", "out", "model")]
        reading = [text[name] for name in ("channels", "axes", "spacing", "scheduler")]
        self.arrange(
            column(*paths, text["pattern"], *self.batch_settings.take("objects")),
            button(
                "Copy from Segment and Objects",
                "Take the model, channels and settings that those widgets have now.",
                self.copy_from_widgets,
            ),
            self.run_controls(),
            folded("Files", column(self._path_row("masks"), *reading), self.batch_settings.rest()),
            folded("Settings", self.settings.rest()),
            folded("Objects", self.object_settings.rest()),
            growing=self._results.native,
        )
        text["model"].changed.connect(self._on_model)

    def keywords(self) -> dict[str, Any]:
        """The arguments of `run_batch`. Raises `InputError` if the controls cannot be used."""
        text = {
            name: control.value.strip().strip('"') or None for name, control in self.text.items()
        }
        if not text["inputs"] or not text["out"]:
            raise InputError("A batch needs images and an output folder. Choose both.")
        keywords: dict[str, Any] = {**text, **asdict(self.batch_settings.value)}
        keywords["inputs"] = text["inputs"].split(SEPARATOR)
        keywords["spacing"] = parse_spacing(text["spacing"] or "")
        keywords["channels"] = text["channels"] and parse_list(text["channels"])
        if text["model"] == self._model_text:
            keywords["model"] = self._model
        settings = asdict(self.settings.value)
        if keywords["model"] is not None:
            settings = {"follow_intensity": settings["follow_intensity"]}
        objects = asdict(self.object_settings.value) if keywords["objects"] else {}
        return keywords | settings | objects

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            keywords = self.keywords()
            self.runner.start(lambda progress: run_batch(**keywords, progress=progress), self._show)
            # The run deletes the tables and the report that are on show.
            self.result, self._results.visible = None, False
            # Left ticked, it would throw away this run's work if Run were pressed to resume.
            self.batch_settings.set("restart", False)

    def cancel(self) -> None:
        """Do what the Cancel button does."""
        self.runner.cancel("Cancelled. Run goes on from here.")

    def copy_from_widgets(self) -> None:
        """Take the model and the settings of the open Segment and Objects widgets."""
        docked = {type(widget): widget for widget in self.viewer.window.dock_widgets.values()}
        with self.reporting():
            if (segment := docked.get(SegmentWidget)) is None:
                raise InputError("The Segment widget is not open. Segment an image there first.")
            model, reading = segment.model, file_reading(segment.source.value)
            self._model = model
            self._model_text = f"{count_of(model.n_classes)} from Segment"
            self.text["model"].value, self.settings.value = self._model_text, model.settings
            self.text["channels"].value = ", ".join(map(str, reading.get("channels", ())))
            self.text["axes"].value = reading.get("axes", "")
            self.text["spacing"].value = spacing_text(reading.get("spacing"))
            self.batch_settings.set("level", reading.get("level", 0))
            copied = "the model"
            if (objects := docked.get(ObjectsWidget)) is not None:
                self.object_settings.value = objects.settings.value
                self.batch_settings.set("objects", True)
                copied += " and the object settings"
                if objects.chosen_classes() is not None:
                    self._model = model.with_foreground(objects.classes.ticked)
            self.status.say(f"Copied {copied}.")

    def open_report(self) -> None:
        """Open the last run's report in the browser."""
        if self.result is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.result.report)))

    def open_folder(self) -> None:
        """Open the last run's output folder."""
        if self.result is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.result.out)))

    def _path_row(self, name: str) -> Any:
        ways = {"inputs": ("Folder", "Files"), "model": ("File",)}.get(name, ("Folder",))
        buttons = [button(f"{way}…", HELP[name], partial(self._browse, name, way)) for way in ways]
        return row(self.text[name], *buttons, label=_LABELS[name])

    def _browse(self, name: str, way: str) -> None:
        chosen: Any
        if way == "Files":
            chosen = SEPARATOR.join(QFileDialog.getOpenFileNames(self.native, "Choose images")[0])
        else:
            chosen = ask_folder(self) if way == "Folder" else ask_open_path(self, MODEL_FILES)
        if chosen:
            self.text[name].value = str(chosen)

    def _on_model(self, text: str) -> None:
        """A model brings its settings. Show them, since one of them can still be changed."""
        if os.path.isfile(text):
            with self.reporting():
                self.settings.value = load_model(text).settings
                self.status.say("")
        self.settings.enable(not text.strip(), but="follow_intensity")

    def _show(self, result: BatchResult) -> None:
        self.result, images = result, result.images
        trouble = 2 * (images["error"] != "") + images["doubtful"].fillna(False).astype(int)
        self.table.load(images.iloc[(-trouble).argsort(kind="stable")])
        self._results.visible = True
        self.status.say(result.summary, problem=result.n_failed > 0)
