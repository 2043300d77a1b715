"""What the Segment widget says about a result."""

from collections.abc import Iterable

from napari.settings import get_settings

from ...model import Model
from ..common.words import count_of, listed
from .job import Outcome
from .request import ModelRecord
from .teaching import is_taught


def classes_found(model: Model) -> str:
    """Such as ``3 classes that differ in texture``."""
    count = count_of(model.n_classes)
    if is_taught(model):
        return f"{count} taught by strokes"
    return count if model.n_classes == 1 else f"{count} that differ in {model.features}"


def description(outcome: Outcome) -> str:
    """The classes, why there are that many, which are objects, and the result's notes."""
    result = outcome.result
    lines = [f"{outcome.image.name}: {classes_found(result.model)}{_why(outcome)}."]
    lines += [*_roles(outcome), *outcome.notes]
    if "shading" in outcome.extras and result.shading is None:
        lines.append("No uneven light was found, so there is no flat field.")
    if outcome.classes is None and not outcome.is_quick:
        lines.append("Labels are computed as you look. Measure, under Classes, goes over all.")
    if outcome.is_lazy and not get_settings().experimental.async_:
        lines.append("For smoother panning, turn on asynchronous rendering in the Preferences.")
    return " ".join(lines)


def out_of_date(outcome: Outcome | None, kept: ModelRecord | None) -> str:
    """Why the result is no longer what Run would give, or nothing."""
    if outcome is None:
        return ""
    if not (changed := outcome.versions.changed()):
        is_other = kept is not None and kept.model is not outcome.record.model
        return "This result is from another model than the kept one. Press Run." * is_other
    is_teaching = outcome.request.teach and any(
        changed[0] is source.scribbles for source in outcome.request.fit_on
    )
    button = "Teach" if is_teaching else "Run"
    return f"{changed[0].name!r} has changed since this result. Press {button}."


def _why(outcome: Outcome) -> str:
    record, model = outcome.record, outcome.result.model
    if record.request is not None and record.taught_here:
        layers = [source.layer for source in record.request.fit_on]
        is_alone = layers == [outcome.image.layer]
        return "" if is_alone else " on " + listed(repr(layer.name) for layer in layers)
    if is_taught(model):
        return ""
    if record.request is not outcome.request:
        return f" ({record.origin})"
    scores = record.scores
    chosen = scores[scores["chosen"]].iloc[0]
    if record.is_merged:
        return " (some were merged)"
    name = "H_s" if "H_s" in scores else "MDL"
    ranked = scores.dropna(subset=name).sort_values(name)["n_classes"].tolist()
    if ranked[:1] == [model.n_classes] and len(ranked) > 1:
        return f" (lowest {name}; the next best is {ranked[1]})"
    if len(ranked) > 1:
        why = "your choice" if outcome.request.n_classes else chosen["reason"]
        return f" ({why}; {name} is lowest at {ranked[0]})"
    return f" ({chosen['reason']})" * bool(chosen["reason"])


def _roles(outcome: Outcome) -> Iterable[str]:
    model, table = outcome.result.model, outcome.classes
    names = {info.label: info.name for info in model.classes}
    if objects := model.object_labels:
        share = ""
        if table is not None and (total := table["pixels"].sum()):
            part = table["pixels"][table["label"].isin(objects)].sum() / total
            share = f", {100 * part:.3g}% of the pixels"
        yield f"Objects: {listed(names[label] for label in objects)}{share}."
    if model.background_label is not None:
        yield f"Background, not coloured: {names[model.background_label]}."
