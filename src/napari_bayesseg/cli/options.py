"""Command-line options, generated from the settings that Python and the widgets use."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from ..batch.settings import HELP, parse_list, parse_name
from ..errors import InputError
from ..objects.settings import TEXT_SETTINGS
from ..settings import Options

Command = TypeVar("Command", bound=Callable[..., Any])

# The type and the placeholder of each argument of `run_batch` that is not a field of a setting.
_ARGUMENTS: dict[str, tuple[type, str]] = {
    "foreground": (str, "2,3"),
    "pattern": (str, "TEXT"),
    "masks": (Path, "PATH"),
    "channels": (str, "0,2|DAPI"),
    "axes": (str, "ZYX"),
    "spacing": (str, "Z,Y,X"),
    "scheduler": (str, "ADDRESS"),
    "workers": (int, "N"),
}


def from_settings(
    kind: type[Options], panel: str, only: Collection[str] | None = None
) -> list[inspect.Parameter]:
    """An option for each field of `kind`, listed under the heading `panel`."""
    return [_from_field(item, panel) for item in fields(kind) if only is None or item.name in only]


def from_arguments(panel: str, *names: str) -> list[inspect.Parameter]:
    """An option for each of these arguments of `run_batch`."""
    return [
        _parameter(name, kind, help=HELP[name], metavar=placeholder, rich_help_panel=panel)
        for name, (kind, placeholder) in _ARGUMENTS.items()
        if name in names
    ]


def with_options(*groups: list[inspect.Parameter]) -> Callable[[Command], Command]:
    """Offer these options in place of a command's ``**options``."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [parameter for group in groups for parameter in group]
        command.__dict__["__signature__"] = signature.replace(parameters=own + added)
        return command

    return extend


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, as `run_batch` takes them."""
    keywords = {name: value for name, value in options.items() if value is not None}
    for name in keywords.keys() & {"channels", "foreground", "kinds_by"}:
        keywords[name] = parse_list(keywords[name])
    for name in keywords.keys() & {"cell_channel", "spot_channel"}:
        keywords[name] = parse_name(keywords[name])
    if "spacing" in keywords:
        try:
            keywords["spacing"] = [float(word) for word in keywords["spacing"].split(",")]
        except ValueError:
            raise InputError(
                f"--spacing is {options['spacing']!r}, but it needs numbers with commas between "
                "them, such as 2,0.65,0.65."
            ) from None
    return keywords


def _from_field(item: Field[Any], panel: str) -> inspect.Parameter:
    text, default = item.metadata["help"], item.default
    if isinstance(default, bool):
        text += " On by default." * default
    elif default is not None:
        text += f" Default: {default}."
    kind = str if item.name in TEXT_SETTINGS else item.type
    return _parameter(item.name, kind, help=text, rich_help_panel=panel)


def _parameter(name: str, kind: Any, **details: Any) -> inspect.Parameter:
    """None stands for an option that was left out, so each default lives in its settings alone."""
    annotation = Annotated[kind | None, typer.Option(show_default=False, **details)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
