"""Controls generated from an `Options` class, so that defaults and help are written once."""

import re
from collections.abc import Collection
from dataclasses import Field, fields
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from magicgui.widgets import ComboBox, Container, LineEdit, SpinBox
from psygnal import Signal

from ...errors import InputError
from ...settings import Options
from .controls import column, entry, explained, tick

AUTOMATIC = "automatic"

Kind = TypeVar("Kind", bound=Options)


class OptionsForm(Generic[Kind]):
    """One magicgui control for each field, reached as ``form["name"]``.

    The caller has controls of its own for the fields in `without`.
    """

    changed = Signal()

    def __init__(self, kind: type[Kind], without: Collection[str] = ()) -> None:
        self._kind = kind
        self._fields = {item.name: item for item in fields(kind) if item.name not in without}
        self._controls = {name: _control(item) for name, item in self._fields.items()}
        self._unplaced = list(self._fields)
        for control in self._controls.values():
            control.changed.connect(self._emit)
        self.value = kind()

    def __getitem__(self, name: str) -> Any:
        return self._controls[name]

    def take(self, *names: str) -> list[Any]:
        """Controls for the caller to place; `rest` then leaves them out."""
        self._unplaced = [name for name in self._unplaced if name not in names]
        return [self._controls[name] for name in names]

    def rest(self) -> Container:
        """A column of the controls that have not been taken."""
        return column(*self.take(*self._unplaced))

    @property
    def value(self) -> Kind:
        """The options as entered. Raises `InputError` if they are not allowed."""
        return self.value_with()

    @value.setter
    def value(self, options: Kind) -> None:
        for name in self._fields:
            self.set(name, getattr(options, name))

    def value_with(self, **given: Any) -> Kind:
        """As `value`, but the controls of the options that are given are not read."""
        entered = {n: _read(self[n], item) for n, item in self._fields.items() if n not in given}
        return self._kind(**entered, **given)

    def hide(self, names: Collection[str]) -> None:
        """Show all controls but these."""
        for name, control in self._controls.items():
            control.visible = name not in names

    def set(self, name: str, value: Any) -> None:
        """Enter one option, with None for automatic."""
        control = self._controls[name]
        if isinstance(control, LineEdit):
            control.value = "" if value is None else f"{value:.10g}"
        else:
            control.value = value

    def enable(self, enabled: bool, but: str) -> None:
        """Enable or grey out all controls but one."""
        for name, control in self._controls.items():
            control.enabled = enabled or name == but

    def _emit(self) -> None:
        self.changed.emit()


def parse_number(text: str, label: str) -> float:
    """A typed number, with a decimal point or comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{label} is {text!r}, but it needs a number, such as 0.5.") from None


def parse_spacing(text: str) -> tuple[float, ...] | None:
    """Typed pixel sizes such as ``1, 0.2, 0.2`` or ``0,5 x 0,5``; None if there are none."""
    text = re.sub("[uµμ]m", " ", text).strip(" ,")
    # Beside a decimal point, or where there are several in one word, commas must be separators.
    words = re.split(r",?[\s;x\u00d7]+", text)
    if "." in text or any(word.count(",") > 1 for word in words):
        words = [part for word in words for part in word.split(",")]
    return tuple(parse_number(word, "The pixel size") for word in words if word) or None


def spacing_text(spacing: Any) -> str:
    """Pixel sizes as `parse_spacing` reads them."""
    return ", ".join(f"{size:.10g}" for size in spacing or ())


def _control(item: Field[Any]) -> Any:
    label, help, limits = (item.metadata[key] for key in ("label", "help", "limits"))
    if get_origin(item.type) is Literal:
        return explained(ComboBox(choices=get_args(item.type), label=label), help)
    if limits is None:
        return tick(label, help)
    if int not in (item.type, *get_args(item.type)):
        return entry(label, help, AUTOMATIC if item.default is None else "")
    if item.default is None:
        numbers = [(str(number), number) for number in range(limits[0], limits[1] + 1)]
        return explained(ComboBox(choices=[(AUTOMATIC, None), *numbers], label=label), help)
    return explained(SpinBox(value=limits[0], min=limits[0], max=limits[1], label=label), help)


def _read(control: Any, item: Field[Any]) -> Any:
    if not isinstance(control, LineEdit):
        return control.value
    text = control.value.strip()
    return parse_number(text, item.metadata["label"]) if text else item.default
