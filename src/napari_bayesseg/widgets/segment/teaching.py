"""Which classes strokes teach, and what a model keeps when it is taught again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError
from ...model import Model

HOW_TO_TEACH = (
    "Draw with label 1 on one kind of region and label 2 on another, and so on. Change the label "
    "in the layer controls, or with the = and - keys."
)


def is_taught(model: Model) -> bool:
    """Whether the model's classes are the numbers that were drawn."""
    return model.features == "strokes"


def drawn_numbers(scribbles: Sequence[Any]) -> list[int]:
    """The labels, ascending, in any of these arrays. An entry may be None."""
    drawn = (np.unique(marks[marks > 0]) for marks in scribbles if marks is not None)
    return sorted({number for numbers in drawn for number in np.asarray(numbers).tolist()})


def count_drawn(scribbles: Sequence[Any]) -> int:
    """How many classes the strokes teach. Raises `InputError` if there are too few."""
    numbers = drawn_numbers(scribbles)
    if len(numbers) < 2:
        found = f"Only label {numbers[0]} is drawn" if numbers else "Nothing is drawn yet"
        raise InputError(f"{found}, and teaching needs two labels or more. {HOW_TO_TEACH}")
    return len(numbers)


def named_like(model: Model, earlier: Model | None) -> Model:
    """The model with the names, colours and ticks that its labels had in an earlier one."""
    if earlier is None:
        return model
    before = {info.label: info for info in earlier.classes}
    labels = {info.label for info in model.classes}
    model = replace(model, classes=tuple(before.get(c.label, c) for c in model.classes))
    if earlier.foreground_labels is not None:
        new = set(model.object_labels) - set(before)
        model = model.with_foreground(labels & set(earlier.foreground_labels) | new)
    if earlier.denominator_labels is not None:
        model = model.with_denominator(labels - (set(before) - set(earlier.denominator_labels)))
    return model
