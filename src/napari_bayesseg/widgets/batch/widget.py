"""The Batch widget."""

import os
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from ...batch.run import run_batch
from ...batch.settings import HELP, BatchSettings, parse_list
from ...batch.summary import BatchResult
from ...errors import InputError
from ...model import Model, load_model
from ...objects.settings import TEXT_SETTINGS, AnalysisSettings
from ...settings import Settings
from ..common.controls import ask_folder, ask_open_path, button, column, entry, folded, row, stacked
from ..common.forms import OptionsForm, parse_spacing, spacing_text
from ..common.panel import Panel, open_widget
from ..common.saving import MODEL_FILES
from ..common.tables import TableView
from ..common.words import count_of
from ..objects.channels import channels_of
from ..objects.widget import ObjectsWidget
from ..segment.code import file_reading
from ..segment.widget import SegmentWidget
from .channel_files import files_of, groups, guessed_pattern, in_batch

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
_NAMING = ("channels", *TEXT_SETTINGS)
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
        self._copied: dict[str, list[Any]] = {}
        self._fields: list[list[Path]] = []
        for item in fields(AnalysisSettings):
            if item.name in TEXT_SETTINGS:
                text[item.name] = entry(item.metadata["label"], item.metadata["help"])
        text["model"].native.setPlaceholderText(FITTED)
        text["pattern"].native.setPlaceholderText("such as {well}_s{field}_{channel}")
        self.batch_settings = OptionsForm(BatchSettings)
        self.settings = OptionsForm(Settings)
        self.object_settings = OptionsForm(AnalysisSettings, without=TEXT_SETTINGS)
        self.object_settings["cell_distance"].native.setPlaceholderText("")
        take = self.object_settings.take
        steps = column(
            text["cell_channel"],
            *take("cell_distance"),
            text["spot_channel"],
            *take("spots_within", "spot_diameter", "spot_sensitivity"),
            text["kinds_by"],
            *take("kinds_within", "n_kinds"),
        )
        self.table = TableView(
            "One row for each image: failed and doubtful ones first.",
            keys=("file",),
            preferred=("error", "n_objects", "percent_positive", "doubtful", "n_spots"),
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
            folded("Cells, spots, kinds", steps),
            growing=self._results.native,
        )
        text["model"].changed.connect(self._on_model)
        text["pattern"].changed.connect(self._show_copied)
        for name in _NAMING:
            text[name].changed.connect(partial(self._forget, name), max_args=0)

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
        keywords["channels"] = self._named("channels")
        for name in TEXT_SETTINGS:
            del keywords[name]
        if not all(groups(text["pattern"] or "", x) for x in self._fields):
            raise InputError(
                "The channels were copied from one file each, so the Name pattern needs {channel}, "
                f"as in {{well}}_{{channel}}, and must fit {self._fields[0][0].name}."
            )
        if text["model"] == self._model_text:
            keywords["model"] = self._model
        settings = asdict(self.settings.value)
        if keywords["model"] is not None:
            settings = {"follow_intensity": settings["follow_intensity"]}
        objects = asdict(self._analysis()) if keywords["objects"] else {}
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
        segment, objects = (open_widget(self.viewer, x) for x in (SegmentWidget, ObjectsWidget))
        with self.reporting():
            if segment is None:
                raise InputError("The Segment widget is not open. Segment an image there first.")
            model, source = segment.model, segment.source.value
            own = channels_of(source)
            fields_used, analysis = [own], None
            if objects is not None:
                measured = objects.source()
                analysis = objects.steps.value(measured)
                fields_used.append(channels_of(measured, objects.steps.more_layers(measured)))
                if objects.chosen_classes() is not None:
                    model = model.with_foreground(objects.classes.ticked)
            several = [files for files in map(files_of, fields_used) if len(files) > 1]
            pattern = typed = self.text["pattern"].value.strip()
            if several and not all(groups(typed, files) for files in several):
                pattern = guessed_pattern(several[-1])
            one_each = len(files_of(own)) > 1
            reading = file_reading(
                replace(source, others=(), channels=None) if one_each else source
            )

            self._model = model
            self._model_text = f"{count_of(model.n_classes)} from Segment"
            self.text["model"].value, self.settings.value = self._model_text, model.settings
            self.text["axes"].value = reading.get("axes", "")
            self.text["spacing"].value = spacing_text(reading.get("spacing"))
            self.batch_settings.set("level", reading.get("level", 0))
            self.text["pattern"].value, self._fields = pattern, several
            segmented = [own[index] for index in source.channels or range(len(own))]
            needed = several or "channels" in reading or groups(pattern, files_of(own))
            self._copied["channels"] = segmented if needed else []
            copied = "the model"
            if objects is not None and analysis is not None:
                self.object_settings.value = analysis
                self.batch_settings.set("objects", True)
                chosen = objects.steps.chosen.items()
                self._copied |= {name: [value] * (value is not None) for name, value in chosen}
                copied += " and the object settings"
            self._show_copied()
            changed = f" The Name pattern is now {pattern}, to join each field's files."
            self.status.say(f"Copied {copied}." + changed * (pattern != typed))

    def open_report(self) -> None:
        """Open the last run's report in the browser."""
        if self.result is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.result.report)))

    def open_folder(self) -> None:
        """Open the last run's output folder."""
        if self.result is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.result.out)))

    def _named(self, name: str) -> list[Any] | None:
        """The channels or columns in an entry. Copied ones stay exact, even if called 1 or a,b."""
        if name in self._copied:
            pattern = self.text["pattern"].value.strip()
            return [in_batch(value, pattern) for value in self._copied[name]] or None
        text = self.text[name].value.strip()
        return parse_list(text) if text else None

    def _analysis(self) -> AnalysisSettings:
        named: dict[str, Any] = {name: self._named(name) for name in TEXT_SETTINGS}
        return self.object_settings.value_with(
            **{name: x[0] if x and len(x) == 1 else x for name, x in named.items()}
        )

    def _show_copied(self, *_: Any) -> None:
        """What the copied channels are called depends on the pattern."""
        for name in self._copied:
            with self.text[name].changed.blocked():
                self.text[name].value = ", ".join(map(str, self._named(name) or ()))

    def _forget(self, name: str) -> None:
        """What the user types takes the place of what was copied."""
        self._copied.pop(name, None)
        if name == "channels":
            self._fields = []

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
