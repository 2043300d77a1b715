"""The model that the Segment widget holds: where it came from, and whether Run keeps it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..model import Model, load_model
from ..settings import Settings
from .controls import ask_open_path, ask_save_path, button, folded, row, tick
from .forms import OptionsForm
from .outcome import Fitted
from .panel import Panel
from .preview import count_of

MODEL_FILES = "Model (*.json)"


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
        self.fitted: Fitted | None = None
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
    def kept(self) -> Model | None:
        """The model that Run applies, or None if it fits a new one."""
        return self.fitted.model if self.fitted and self.keep.value else None

    def hold(self, fitted: Fitted | None, keep: bool) -> None:
        """Make this the current model."""
        self.fitted = fitted
        self.keep.visible = fitted is not None
        if fitted is not None:
            self.keep.text = f"Keep the {count_of(fitted.model.n_classes)} from {fitted.origin}"
        self.keep.value = keep
        self._on_keep()

    def current(self) -> Model:
        """The model as it would be saved, with the current choice about bleaching."""
        if self.fitted is None:
            raise InputError("There is no model yet. Press Run, or fit on selected layers.")
        return self.fitted.model.with_follow_intensity(self._settings["follow_intensity"].value)

    def save(self, path: Any = None) -> None:
        """Save the current model. Without `path`, ask for one."""
        with self._panel.reporting():
            self._panel.catch_up()
            model, fitted = self.current(), self.fitted
            if path := path or ask_save_path(self._panel, "model.json", MODEL_FILES):
                model.save(path)
                # A run may have ended, with another model, while the dialog was open.
                if fitted is not None and fitted is self.fitted:
                    self.fitted = replace(fitted, path=Path(path).absolute())
                self._panel.status.say(f"Saved {path}.")

    def load(self, path: Any = None) -> None:
        """Load a model and keep it. Without `path`, ask for one."""
        with self._panel.reporting():
            if path := path or ask_open_path(self._panel, MODEL_FILES):
                model = load_model(path)
                self._panel.abandon_run()
                self._settings.value = model.settings
                self.hold(Fitted(model, model.scores, path=Path(path).absolute()), keep=True)
                self._panel.status.say(f"Loaded {Path(path).name}. Press Run to apply it.")

    def _on_keep(self) -> None:
        if (model := self.kept) is not None:
            follow = self._settings["follow_intensity"].value
            self._settings.value = replace(model.settings, follow_intensity=follow)
        self._settings.enable(model is None, but="follow_intensity")
        self._settings.changed.emit()
