"""What the commands show: a progress bar, messages, and errors with no traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import typer

from ..errors import InputError
from ..files.atomic import writing_to
from ..progress import Callback

SOME_FAILED, REFUSED, INTERRUPTED = 1, 2, 130


def say(text: object, *, error: bool = False) -> None:
    """Print a line. A character that the terminal lacks is escaped."""
    encoding = (sys.stderr if error else sys.stdout).encoding or "utf-8"
    typer.echo(str(text).encode(encoding, "backslashreplace").decode(encoding), err=error)


def making_way(path: Path) -> Path:
    """The path, free to be written: a file that is there takes another name, which is said."""
    if path.is_file():
        names = (path.with_name(f"earlier-{number}-{path.name}") for number in count(1))
        with writing_to(path):
            kept = path.rename(next(name for name in names if not name.exists()))
        say(f"The earlier {path.name} is now {kept}.")
    return path


@contextmanager
def reporting(on_interrupt: str = "Stopped.") -> Iterator[Callback]:
    """Give a callback that draws a bar, and turn errors into a sentence and an exit code."""
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True)
    stage = progress.TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    columns = (
        progress.BarColumn(30),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        *columns,
        stage,
        console=console,
        transient=True,
        expand=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=1)
    try:
        with bar:
            yield lambda fraction, stage: bar.update(task, completed=fraction, description=stage)
    except InputError as error:
        say(f"Error: {error}", error=True)
        raise typer.Exit(REFUSED) from None
    except KeyboardInterrupt:
        say(on_interrupt, error=True)
        raise typer.Exit(INTERRUPTED) from None
