"""The Segment widget.

Every result takes one path: `request` reads the controls, `_start` hands the request to
`job.run_request` on a worker thread, and `show_outcome` puts its layers and tables on screen.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import InputError
from ...inputs.layers import image_from_layer
from ...model import Model
from ...result import Segmentation
from ...settings import Settings
from ..common.changes import LayerVersion, mark_changed, version
from ..common.controls import button, column, folded, row, tick
from ..common.forms import OptionsForm
from ..common.layer_input import LayerInput
from ..common.layer_spec import DERIVED_GROUPS, LayerSpec
from ..common.layers import (
    ClassEdit,
    bring_forward,
    in_use,
    is_edited,
    kept_note,
    release_painting,
    require_present,
    result_layers,
    show_layers,
)
from ..common.panel import Panel
from ..common.view import current_frame
from ..common.warm_up import warm_up
from . import job
from .code import python_call, shell_command
from .image_form import ImageForm
from .job import Outcome
from .layer_specs import GROUPS
from .model_form import ModelForm
from .preview import Preview
from .request import ModelRecord, SegmentRequest
from .results import ResultTabs
from .score_rows import RowCache, row_request
from .strokes import corrections, has_strokes, renumber, with_corrections
from .teach_form import TeachForm
from .teaching import is_taught


class SegmentWidget(Panel):
    """Finds the classes of an image, and shows them as Labels layers with their tables.

    Attributes
    ----------
    source : ImageForm
    settings : OptionsForm
        Such as ``widget.settings["method"].value = "hmrf"``.
    models : ModelForm
    teaching : TeachForm
    results : ResultTabs
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Segment the image, or learn from what you painted on it.")
        self._running: SegmentRequest | None = None
        self._before_edit: tuple[ModelRecord | None, bool] = (None, False)
        self._copied_painting: dict[Any, LayerVersion] = {}
        self.source = source = ImageForm(self)
        self.settings = OptionsForm(Settings)
        self.models = ModelForm(self, self.settings, self.fit_selected, self.fit_frame)
        self.results = ResultTabs(self, lambda: source.value, lambda: self.models.kept)
        self.rows = RowCache(self.native)
        uncertainty = self.results.extras["uncertainty"]
        self.teaching = TeachForm(self, source, uncertainty)
        self.preview = Preview(self.native, self.viewer, self.request, uncertainty)
        self.preview_box = tick(
            "Preview", "Label what is in view as you change the settings, pan or draw."
        )
        teach = button("Teach", "Draw a few examples of each class, and learn them.", self.teach)
        copying = row(
            button("Copy Python", "Copy the code that gives this result.", self.copy_python),
            button("Copy command", "Copy the shell command for the file.", self.copy_command),
        )
        main = self.settings.take("n_classes", "features", "follow_intensity")
        self.arrange(
            column(source.image, source.axes, source.level, *main),
            source.summary,
            self.models.keep,
            self.run_controls([teach], [self.preview_box]),
            self.teaching.box,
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

    def request(self, teach: bool = False) -> SegmentRequest:
        """What the controls ask for. Raises `InputError` if they cannot be used.

        New strokes teach a kept model again if strokes taught it, and otherwise correct it.
        """
        source, settings, kept = self.source.value, self.settings.value, self.models.kept
        taught = self.source.taught()
        if kept is None:
            teach = teach or source.teach
        elif kept.was_taught_by(taught):
            teach = teach or not all(kept.strokes.is_current(x.scribbles) for x in taught)
        if teach:
            earlier, images = self.models.taught_before(taught), taught or (source,)
            return SegmentRequest(source, settings, fit_on=images, teach=True, earlier=earlier)
        if kept is None or not has_strokes(source.scribbles):
            return SegmentRequest(source, settings, kept)
        # A loaded model has most likely been taught by the strokes that were opened with it.
        is_known = source.teach and kept.request is None and not kept.corrected
        correct = not (is_known or kept.strokes.is_current(source.scribbles))
        return SegmentRequest(source, settings, kept, correct)

    def request_on_show(self) -> SegmentRequest:
        """What the controls ask for, with the row of the score table that was chosen for it."""
        request, outcome = self.request(), self.results.outcome
        if outcome is None or request.kept is not None or request.teach:
            return request
        before = outcome.request
        same = (before.source, before.settings) == (request.source, request.settings)
        return replace(request, n_classes=before.n_classes) if same else request

    def run(self) -> None:
        """Do what the Run button does."""
        with self.reporting():
            is_corrected = self._copy_painting()
            request = self.request()
            self._start(replace(request, correct=True) if is_corrected else request)

    def teach(self) -> None:
        """Do what the Teach button does: learn from the strokes, or ask for some."""
        with self.reporting():
            if self.models.kept is not None and self.models.kept.taught_here:
                self._copy_painting()
            else:
                self.models.keep.value = False
            if self.teaching.begin():
                self._start(self.request(teach=True))

    def fit_selected(self) -> None:
        """Fit one model to the selected layers, keep it, and apply it to the chosen image."""
        with self.reporting():
            selected = self.source.selected()
            self._start(SegmentRequest(self.source.value, self.settings.value, fit_on=selected))

    def fit_frame(self) -> None:
        """Fit a model to the time point on show, keep it, and apply it to every frame."""
        with self.reporting():
            source = self.source.value
            frame = current_frame(self.viewer, image_from_layer(source.layer, source.axes))
            self._start(SegmentRequest(source, self.settings.value, fit_frame=frame))

    def choose_count(self, n_classes: int) -> None:
        """Show the classes of a row of the score table. The controls stay as they are."""
        self.runner.finish_showing()
        if (outcome := self.results.outcome) is not None:
            request = row_request(outcome, n_classes)
            self.rows.stop(unless=request)
            self.runner.start(self.rows.work_for(request), self._on_result)
            self._on_start(request, None)

    def apply_edit(self, model: Model, merged: tuple[int, ...] = ()) -> None:
        """Keep an edited version of the model on show, and show its result with any painting."""
        self.runner.finish_showing()
        outcome = self.results.outcome
        if outcome is not None and (self._running is None or not self.is_busy()):
            self._before_edit = (self.models.record, self.models.keep.value)
            record = replace(outcome.record, model=model, path=None)
            self.models.hold(record, keep=True)
            edit = ClassEdit(outcome, model, merged)
            work = partial(job.run_edit, edit, record, self.results.wanted)
            self.runner.start(work, lambda done: self.show_outcome(done[0], done[1], edit))
            self._on_start(outcome.request, edit)

    def refresh(self) -> None:
        """Show the result whose labels are in use, as those labels are now."""
        if (outcome := self._in_use()) is not self.results.outcome:
            self._show_tables(outcome)
        self.results.refresh()
        self.preview.recheck()
        if outcome is not None and not self.rows.runner.running:
            self._prepare_rows(outcome.result.n_classes)

    def copy_python(self) -> None:
        """Copy the Python for the current settings."""
        with self.reporting():
            self.copy(python_call(self.request_on_show(), self.viewer), "napari's console")

    def copy_command(self) -> None:
        """Copy the shell command for the current settings."""
        with self.reporting():
            self.copy(shell_command(self.request_on_show()), "a terminal")

    def shut_down(self) -> None:
        """Stop all work but the saves, because the widget has been closed."""
        super().shut_down()
        self.preview.switch(False)
        self.rows.clear()

    def adopt(self, source: LayerInput, outcome: Outcome) -> None:
        """Set the controls to what a result from the console was made with."""
        self.stop_run()
        self.rows.clear()
        self.preview_box.value = False
        self.source.enter(source, outcome.image.channel_names or ())
        strokes = self.source.annotations["scribbles"].value
        if strokes is not None and outcome.result.scribbles is not None:
            outcome.record.strokes.renew(strokes)
        self.models.hold(outcome.record, keep=False)
        settings, taught = outcome.request.settings, is_taught(outcome.result.model)
        self.settings.value = replace(settings, n_classes=None) if taught else settings

    def show_outcome(
        self, outcome: Outcome, specs: list[LayerSpec], edit: ClassEdit | None = None
    ) -> Iterator[None]:
        """Put a finished run into the viewer, in steps between which the window can draw."""
        source, viewer = outcome.request.source, self.viewer
        require_present(viewer, source.layer)
        self.results.edit = None
        bring_forward(viewer, [*source.layers, *source.annotations])
        is_chosen = source.layer is self.source.image.value
        if is_chosen and not outcome.request.n_classes:  # a clicked row's labels come first
            self._show_tables(outcome)
            yield
        # Layers that are still wanted wait for `ResultTabs.follow_up`, which updates them in place.
        is_followed_up = is_chosen and self.runner.running
        later = self.results.wanted - outcome.extras if is_followed_up else set()
        yield from show_layers(viewer, outcome.image, specs, {*GROUPS} - later, outcome, edit)
        if edit is not None and edit.merged:
            self._renumber_strokes(outcome, edit)
        if edit is None or edit.changes_objects:
            for layer, _ in result_layers(viewer, source.layer, ["labels"]):
                mark_changed(layer)
            for layer, _ in result_layers(viewer, source.layer, ["objects", *DERIVED_GROUPS]):
                layer.visible = False  # they were made from the earlier labels
        for layer, record in result_layers(viewer, source.layer, ["labels"]):
            if record.owner is not outcome and layer.visible:
                layer.visible = False
                if is_edited(layer):
                    self.status.say(kept_note(layer))
        self._show_tables(self._in_use())
        self.results.refresh()

    def _start(self, request: SegmentRequest) -> None:
        self.rows.clear()
        self.runner.start(partial(job.run_request, request, self.results.wanted), self._on_result)
        self._on_start(request, None)

    def _on_result(self, done: tuple[Outcome, list[LayerSpec]]) -> Iterator[None]:
        outcome, request = done[0], done[0].request
        if changed := [x for x in request.versions.changed() if x in request.source.layers]:
            raise InputError(f"{changed[0].name!r} changed during the run. Press Run again.")
        if outcome.record is not request.kept:
            is_shared = bool(request.fit_on) or request.fit_frame is not None
            self.models.hold(outcome.record, keep=is_shared or request.correct)
        for layer, copied in self._copied_painting.items():
            if version(layer) == copied:
                release_painting(layer)
        return self.show_outcome(*done)

    def _copy_painting(self) -> bool:
        """Copy what was painted on the result into the strokes, and keep its model.

        Returns False, having done nothing, if nothing was painted or other classes are asked for.
        """
        self.synchronise()
        source, outcome, kept = self.source.value, self.results.outcome, self.models.kept
        layer: Any = outcome and self.results.layer_of(outcome)
        if outcome is None or (painted := corrections(layer)) is None:
            return False
        before = outcome.request
        if kept is not None:
            same_classes = kept.has_classes_of(outcome.record)
        else:
            is_own_fit = outcome.record.request is before and not source.teach
            same_classes = is_own_fit and before.settings == self.settings.value
        if not (same_classes and source.has_pixels_of(before.source)) or any(
            map(outcome.versions.has_other_pixels, source.layers)
        ):
            return False
        strokes = with_corrections(self.viewer, source, outcome.image, painted)
        self.source.annotations["scribbles"].value = strokes
        self.source.teach.value |= kept is not None and kept.taught_here
        self.models.hold(kept or outcome.record, keep=True)
        if outcome.result.model.background_label is not None or layer.data.all():
            self._copied_painting = {layer: version(layer)}  # else what was erased would be lost
        return True

    def _renumber_strokes(self, outcome: Outcome, edit: ClassEdit) -> None:
        """Otherwise the next run would take the merged classes apart again."""
        record = outcome.record
        sources = [outcome.request.source, *(record.request.fit_on if record.request else ())]
        for layer in {source.scribbles for source in sources} & set(self.viewer.layers):
            current = [x for x in (outcome.versions, record.strokes) if x.is_current(layer)]
            renumber(layer, edit)
            for versions in current:
                versions.renew(layer)

    def _prepare_rows(self, count: int) -> None:
        """Have the score rows about this one ready, unless the cores have better to do."""
        outcome = self.results.outcome
        is_free = not (self.runner.running or self.preview_box.value)
        if is_free and outcome is not None and outcome.image.layer in self.viewer.layers:
            self.rows.prepare(outcome, (count, count + 1, count - 1))

    def _in_use(self) -> Outcome | None:
        current = self.results.outcome
        return in_use(self.viewer, self.source.image.value, "labels", current)[1] or current

    def _show_tables(self, outcome: Outcome | None) -> None:
        if outcome is not self.results.outcome:
            self.results.show(outcome)
        if self.models.kept is None:
            self.models.hold(outcome.record if outcome else self.models.record, keep=False)

    def _connect(self) -> None:
        self.source.switched.connect(self._on_switch)
        self.source.changed.connect(self._on_change)
        self.settings.changed.connect(self._on_change)
        self.results.scores.chosen.connect(self.choose_count)
        self.results.scores.pointed_at.connect(self._prepare_rows)
        self.results.classes.edited.connect(self.apply_edit)
        self.preview_box.changed.connect(self.preview.switch)
        self.preview.said.connect(self.status.say)
        self.runner.ended.connect(self._on_run_ended)
        self.follow(self.viewer.layers.events.removed, self._on_removed)

    def _on_switch(self) -> None:
        self.rows.clear()
        self._show_tables(in_use(self.viewer, self.source.image.value, "labels", None)[1])
        self.results.refresh()
        self.preview.invalidate()

    def _on_change(self) -> None:
        follow, has_time = self.settings["follow_intensity"], "T" in self.source.axes.value.upper()
        follow.visible = has_time or follow.value or self.models.kept is not None
        self.models.frame_button.visible = has_time
        self.results.say_if_outdated()
        self.preview.invalidate()

    def _on_removed(self, event: Any) -> None:
        if self._running is not None and event.value in self._running.source.layers:
            self.runner.stop(f"Cancelled, because {event.value.name!r} was removed.")

    def _on_start(self, request: SegmentRequest, edit: ClassEdit | None) -> None:
        self._running, self.results.edit, self.preview_box.value = request, edit, False
        # An edit would start from a model that is about to be replaced.
        self.results.classes.allow_edits(False)

    def _on_run_ended(self, problem: str) -> None:
        results, was_run = self.results, self._running is not None
        if results.edit is not None:  # it never reached the tables, so the model must not keep it
            self.models.hold(*self._before_edit)
        self._running, results.edit, self._copied_painting = None, None, {}
        results.classes.allow_edits(True)
        if not problem:
            results.follow_up()
            return
        results.drop_unfinished()
        if was_run:
            results.show(results.outcome)  # a click may have marked another row of the scores
