"""The Segment widget."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtWidgets import QApplication

from ..errors import InputError
from ..inputs.layers import image_from_layer
from ..model import Model
from ..result import Segmentation
from ..settings import Settings
from .changes import Seen, outdate
from .code import python_call, shell_command
from .controls import button, column, folded, row, tick
from .forms import OptionsForm
from .layers import (
    Carry,
    bring_forward,
    in_use,
    is_edited,
    kept_note,
    ours,
    put_all,
    require_present,
)
from .model_form import ModelForm
from .outcome import Edit, Fitted, Outcome, edited, segmented, with_choice
from .overlays import GROUPS, Overlay
from .panel import Panel
from .preview import Preview
from .request import Request, Source
from .results import Results
from .source_form import SourceForm
from .view import current_frame
from .warm_up import warm_up


class SegmentWidget(Panel):
    """Finds the classes of an image, and shows them as Labels layers with their tables.

    Attributes
    ----------
    source : SourceForm
    settings : OptionsForm
        Such as ``widget.settings["method"].value = "hmrf"``.
    models : ModelForm
    results : Results
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Segment the image.")
        self._running: Request | None = None
        self._before_edit: tuple[Fitted | None, bool] = (None, False)
        self.source = source = SourceForm(self)
        self.settings = OptionsForm(Settings)
        self.models = ModelForm(self, self.settings, self.fit_selected, self.fit_frame)
        self.results = Results(self, lambda: source.value)
        self.preview = Preview(self.native, self.viewer, self.request)
        self.preview_box = tick(
            "Preview", "Label what is in view as you change the settings, pan or draw."
        )
        copying = row(
            button("Copy Python", "Copy the code that does what Run would do.", self.copy_python),
            button("Copy command", "Copy the shell command for the file.", self.copy_command),
        )
        main = self.settings.take("method", "n_classes", "follow_intensity")
        self.arrange(
            column(source.image, source.axes, source.level, *main),
            source.summary,
            self.models.keep,
            self.run_controls(self.preview_box),
            source.fold,
            folded("Settings", self.settings.rest(), copying),
            self.models.fold,
            growing=self.results.page.native,
        )
        self._connect()
        self._on_change()
        self._on_switch()
        warm_up()

    @property
    def result(self) -> Segmentation | None:
        """The result on show."""
        return self.results.outcome.result if self.results.outcome else None

    @property
    def model(self) -> Model:
        """The current model, with any edits."""
        return self.models.current()

    def request(self) -> Request:
        """What the controls ask for. Raises `InputError` if they cannot be used."""
        return Request(self.source.value, self.settings.value, self.models.kept)

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            request = self.request()
            self._start(request, self.models.fitted if request.model else None)

    def fit_selected(self) -> None:
        """Fit one model to the selected layers, keep it, and apply it to the chosen image."""
        with self.reporting():
            self._start(replace(self.request(), model=None, fit_on=self.source.selected()))

    def fit_frame(self) -> None:
        """Fit a model to the time point on show, keep it, and apply it to every frame."""
        with self.reporting():
            source = self.source.value
            frame = current_frame(self.viewer, image_from_layer(source.layer, source.axes))
            self._start(replace(self.request(), model=None, fit_frame=frame))

    def choose_count(self, n_classes: int) -> None:
        """Fit again what the result on show was fitted to, with this many classes."""
        self.runner.finish_showing()
        if (outcome := self.results.outcome) is not None:
            fitted = outcome.fitted
            settings = replace(outcome.request.settings, n_classes=n_classes)
            self.models.keep.value = False
            self.settings.value = settings
            request = replace(outcome.request, model=None, settings=settings)
            if fitted.request is None:
                self._start(request)
            else:
                fit_on = fitted.request.fit_on or [fitted.request.source]
                fit_on = () if list(fit_on) == [request.source] else fit_on
                request = replace(request, fit_on=fit_on, fit_frame=fitted.request.fit_frame)
                self._start(request, scores=None if fitted.seen.changed() else fitted.scores)

    def apply_edit(self, model: Model, merged: tuple[int, ...] = ()) -> None:
        """Keep an edited version of the model on show, and show its result with any painting."""
        self.runner.finish_showing()
        outcome = self.results.outcome
        if outcome is not None and (self._running is None or not self.is_busy()):
            self._before_edit = (self.models.fitted, self.models.keep.value)
            self.models.hold(replace(outcome.fitted, model=model, path=None), keep=True)
            request = replace(outcome.request, model=model, fit_on=(), fit_frame=None)
            self._start(request, self.models.fitted, edit=Edit(model, Carry(outcome, merged)))

    def refresh(self) -> None:
        """Show the result whose labels are in use, as those labels are now."""
        if (outcome := self._in_use()) is not self.results.outcome:
            self._show(outcome)
        self.results.refresh()
        self.preview.recheck()

    def copy_python(self) -> None:
        """Copy the Python for the current settings."""
        with self.reporting():
            self._copy(python_call(self.request(), self._model_path()), "napari's console")

    def copy_command(self) -> None:
        """Copy the shell command for the current settings."""
        with self.reporting():
            self._copy(shell_command(self.request(), self._model_path()), "a terminal")

    def shut_down(self) -> None:
        """Stop all work but the saves, because the widget has been closed."""
        super().shut_down()
        self.preview.switch(False)

    def adopt(self, source: Source, outcome: Outcome) -> None:
        """Set the controls to what a result from the console was made with."""
        self.abandon_run()
        self.preview_box.value = False
        self.source.enter(source, outcome.image.channel_names or ())
        self.models.hold(outcome.fitted, keep=False)
        self.settings.value = outcome.request.settings

    def show_outcome(
        self, outcome: Outcome, layers: list[Overlay], edit: Edit | None = None
    ) -> Iterator[None]:
        """Put a finished run into the viewer, in steps between which the window can draw."""
        source, viewer = outcome.request.source, self.viewer
        require_present(viewer, source.layer)
        bring_forward(viewer, [*source.layers, *source.guides])
        if source.layer is self.source.image.value:
            self._show(outcome)
        yield
        carry = edit.carry if edit else None
        yield from put_all(viewer, outcome.image, layers, GROUPS, outcome, carry)
        if edit is None or edit.moves_foreground:
            for layer, _ in ours(viewer, source.layer, ["labels"]):
                outdate(layer)
            for layer, _ in ours(viewer, source.layer, ["objects"]):
                layer.visible = False  # they were made from the earlier labels
        for layer, record in ours(viewer, source.layer, ["labels"]):
            if record.about is not outcome and layer.visible:
                layer.visible = False
                if is_edited(layer):
                    self.status.say(
                        f"{kept_note(layer)} To have Run follow those strokes, press New beside "
                        "Scribbles."
                    )
        self._show(self._in_use())
        self.results.refresh()

    def _connect(self) -> None:
        self.source.switched.connect(self._on_switch)
        self.source.changed.connect(self._on_change)
        self.settings.changed.connect(self._on_change)
        self.results.scores.chosen.connect(self.choose_count)
        self.results.classes.edited.connect(self.apply_edit)
        self.preview_box.changed.connect(self.preview.switch)
        self.preview.said.connect(self.status.say)
        self.runner.ended.connect(self._on_run_ended)
        self.follow(self.viewer.layers.events.removed, self._on_removed)

    def _start(
        self,
        request: Request,
        fitted: Fitted | None = None,
        scores: Any = None,
        edit: Edit | None = None,
    ) -> None:
        if edit is None:
            how: Any = segmented
            seen = Seen(request.layers)
        else:
            how, seen = partial(edited, edit.carry.about), edit.carry.about.seen
        scores = self._whole_scores(request) if scores is None else scores
        work = partial(how, request, self.results.wanted)
        self.runner.start(work, partial(self._finish, seen, fitted, scores, edit))
        self._running, self.results.edit, self.preview_box.value = request, edit, False
        # An edit would start from a model that is about to be replaced.
        self.results.classes.allow_edits(False)

    def _whole_scores(self, request: Request) -> Any:
        """The table on show, if this request differs from its own only in a count from it."""
        outcome, count = self.results.outcome, request.settings.n_classes
        if outcome is None or request.source.guides or outcome.fitted.request is None:
            return None
        before = outcome.fitted.request
        before = replace(before, settings=replace(before.settings, n_classes=count))
        same = before == request and count in set(outcome.scores["n_classes"])
        return outcome.scores if same and not outcome.fitted.seen.changed() else None

    def _finish(
        self, seen: Seen, fitted: Fitted | None, scores: Any, edit: Edit | None, found: Any
    ) -> Iterator[None]:
        outcome, layers = found
        request, model = outcome.request, outcome.result.model
        if edit is None and (changed := [x for x in seen.changed() if x in request.source.layers]):
            raise InputError(f"{changed[0].name!r} changed during the run. Press Run again.")
        if fitted is None:
            scores = model.scores if scores is None else with_choice(scores, model.scores)
            fitted = Fitted(model, scores, request, seen=seen)
            self.models.hold(fitted, keep=bool(request.fit_on) or request.fit_frame is not None)
        outcome.fitted, outcome.seen, self.results.edit = fitted, seen, None
        yield from self.show_outcome(outcome, layers, edit)

    def _in_use(self) -> Outcome | None:
        current = self.results.outcome
        return in_use(self.viewer, self.source.image.value, "labels", current)[1] or current

    def _show(self, outcome: Outcome | None) -> None:
        if outcome is not self.results.outcome:
            self.results.show(outcome)
        if self.models.kept is None:
            self.models.hold(outcome.fitted if outcome else self.models.fitted, keep=False)

    def _on_switch(self) -> None:
        self._show(in_use(self.viewer, self.source.image.value, "labels", None)[1])
        self.results.refresh()
        self.preview.invalidate()

    def _on_change(self) -> None:
        follow, has_time = self.settings["follow_intensity"], "T" in self.source.axes.value.upper()
        follow.visible = has_time or follow.value or self.models.kept is not None
        self.models.frame_button.visible = has_time
        self.preview.invalidate()

    def _on_removed(self, event: Any) -> None:
        if self._running is not None and event.value in self._running.source.layers:
            self.runner.stop(f"Cancelled, because {event.value.name!r} was removed.")

    def _on_run_ended(self, problem: str) -> None:
        results, was_run = self.results, self._running is not None
        if results.edit is not None:  # it never reached the tables, so the model must not keep it
            self.models.hold(*self._before_edit)
        self._running = results.edit = None
        results.classes.allow_edits(True)
        if not problem:
            results.follow_up()
        elif was_run:
            results.show(results.outcome)  # a click may have marked another row of the scores

    def _model_path(self) -> Any:
        return self.models.fitted.path if self.models.fitted else None

    def _copy(self, text: str, where: str) -> None:
        clipboard: Any = QApplication.clipboard()
        clipboard.setText(text)
        self.status.say(f"Copied. Paste it into {where}.")
