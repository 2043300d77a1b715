"""The model that the Segment widget holds: where it came from, and whether Run keeps it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...model import Model, load_model
from ...settings import Settings
from ..common.controls import ask_open_path, ask_save_path, button, folded, row, tick
from ..common.forms import OptionsForm
from ..common.layer_input import LayerInput
from ..common.panel import Panel
from ..common.saving import MODEL_FILES
from ..common.words import count_of
from .request import ModelRecord
from .teaching import is_taught


class ModelForm:
    """The Keep box, and the buttons that fit, save and load."""

    def __init__(
        self,
        panel: Panel,
        settings: OptionsForm[Settings],
        fit_selected: Callable[[], None],
        fit_frame: Callable[[], None],
    ) -> None:
        self._panel, self._settings = panel, settings
        self.record: ModelRecord | None = None
        self._last_taught: ModelRecord | None = None
        self.keep = tick(
            "",
            "Run applies these classes instead of finding new ones, so that a class means the "
            "same in every image. Untick it to change the settings or fit again.",
        )
        self.keep.visible = False
        self.keep.changed.connect(self._on_keep)
        self.frame_button = button(
            "Fit on this frame",
            "Find the classes in the time point on show, and apply them to all.",
            fit_frame,
        )
        selected = button(
            "Fit on selected layers",
            "Find one set of classes for all the images selected in the layer list, such as a "
            "positive, a weak and a negative one.",
            fit_selected,
        )
        save = button("Save model…", "Save the classes, for other images or a batch.", self.save)
        load = button("Load model…", "Apply classes that were saved earlier.", self.load)
        self.fold = folded("Model", row(selected, self.frame_button), row(save, load))

    @property
    def kept(self) -> ModelRecord | None:
        """The model that Run applies, or None if it fits a new one."""
        return self.record if self.keep.value else None

    def hold(self, record: ModelRecord | None, keep: bool) -> None:
        """Make this the current model."""
        self.record = record
        self.keep.visible = record is not None
        if record is not None:
            self.keep.text = f"Keep the {count_of(record.model.n_classes)} {record.origin}"
            if keep and (record.taught_here or is_taught(record.model)):
                self._last_taught = record
        self.keep.value = keep
        self._on_keep()

    def taught_before(self, sources: Sequence[LayerInput]) -> Model | None:
        """The model that these images' strokes teach again: one they taught, or a loaded one."""
        record = self._last_taught
        if record is None or record.request is None:
            return record.model if record else None
        shared = {x.scribbles for x in record.request.fit_on} & {x.scribbles for x in sources}
        return record.model if shared else None

    def current(self) -> Model:
        """The model as it would be saved, with the current choice about bleaching."""
        if self.record is None:
            raise InputError("There is no model yet. Press Run, or fit on selected layers.")
        return self.record.model.with_follow_intensity(self._settings["follow_intensity"].value)

    def save(self, path: Any = None) -> None:
        """Save the current model. Without `path`, ask for one."""
        with self._panel.reporting():
            self._panel.synchronise()
            model, record = self.current(), self.record
            if path := path or ask_save_path(self._panel, "model.json", MODEL_FILES):
                model.save(path)
                # A run may have ended, with another model, while the dialog was open.
                if record is not None and record is self.record:
                    self.record = replace(record, path=Path(path).absolute())
                self._panel.status.say(f"Saved {path}.")

    def load(self, path: Any = None) -> None:
        """Load a model and keep it. Without `path`, ask for one."""
        with self._panel.reporting():
            if path := path or ask_open_path(self._panel, MODEL_FILES):
                model = load_model(path)
                self._panel.stop_run()
                self._settings.set("follow_intensity", model.settings.follow_intensity)
                self.hold(ModelRecord(model, path=Path(path).absolute()), keep=True)
                self._panel.status.say(f"Loaded {Path(path).name}. Press Run to apply it.")

    def _on_keep(self) -> None:
        if (record := self.kept) is not None:
            # A count that was clicked or taught must not be left behind for the next fit.
            own = {name: self._settings[name].value for name in ("n_classes", "follow_intensity")}
            self._settings.value = replace(record.model.settings, **own)
        self._settings.enable(record is None, but="follow_intensity")
        self._settings.changed.emit()
