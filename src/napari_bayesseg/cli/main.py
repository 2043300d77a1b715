"""The commands. Each imports what it needs only when it runs, so that ``--help`` is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..batch.settings import HELP, BatchSettings
from ..errors import InputError
from ..files.atomic import absolute
from ..objects.settings import AnalysisSettings
from ..settings import Settings
from .options import from_arguments, from_settings, given, with_options
from .terminal import SOME_FAILED, making_way, reporting, say

# A plate with a wrong setting would otherwise fill the terminal with one error.
_ERRORS_SHOWN = 10

app = typer.Typer(
    help="Segment microscope images with no training and no tuning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

Inputs = Annotated[
    list[Path], typer.Argument(help=HELP["inputs"], metavar="IMAGE_OR_FOLDER", readable=False)
]
_READING = from_arguments("Reading", "masks", "channels", "axes", "spacing")
_CLUSTER = from_arguments("Cluster", "scheduler", "workers")
_OBJECTS = "Objects (with --objects)"
_CLASSES = from_settings(Settings, "Finding classes")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"napari-bayesseg {version('napari-bayesseg')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None: ...


@app.command()
def demo(
    sample: Annotated[
        Literal[
            "immunohistochemistry", "cell", "microaneurysms", "mosaic", "shaded_nuclei", "stack"
        ],
        typer.Option(help="The image to segment."),
    ] = "immunohistochemistry",
    out: Annotated[
        Path | None, typer.Option(help="Write the results here, and open no window.")
    ] = None,
) -> None:
    """Open napari on a segmented sample. With no display, write its labels and tables."""
    from . import demonstration

    if out is None and demonstration.can_open_napari():
        demonstration.show(sample)
        return
    with reporting() as progress:
        written = demonstration.write(sample, out or Path("bayesseg-demo"), progress)
    say(f"Segmented the sample image '{sample}', and wrote:")
    for path in written:
        say(f"  {path}")


@app.command()
@with_options(
    from_arguments("Batch", "pattern"),
    from_settings(BatchSettings, "Batch", only=("fit_sample", "level", "subfolders", "slices")),
    _READING,
    _CLASSES,
    _CLUSTER,
)
def fit(
    inputs: Inputs,
    model: Annotated[Path, typer.Option(help="The .json file to save the model in.")],
    **options: Any,
) -> None:
    """Find one set of classes in several images, and save it as a model.

    Give it the range of the experiment, such as a dense, a sparse and an empty field.
    """
    with reporting() as progress:
        from ..batch.run import fit_files

        if model.suffix.lower() != ".json":
            raise InputError(f"A model cannot be saved as {model.name}. End the name in .json.")
        fitted, used, errors = fit_files(inputs, progress=progress, **given(options))
        if fitted is None:
            raise InputError(errors[0])
        fitted.save(making_way(absolute(model)))
    names = ", ".join(f"{info.label} ({info.name})" for info in fitted.classes)
    say(f"Saved {model}, fitted on {len(used)} of the images. Its classes: {names}.")
    _finish([f"Left out: {error}" for error in errors])


@app.command()
@with_options(
    from_arguments("Batch", "pattern"),
    from_settings(BatchSettings, "Batch"),
    _READING,
    _CLASSES,
    from_arguments(_OBJECTS, "foreground"),
    from_settings(AnalysisSettings, _OBJECTS),
    _CLUSTER,
)
def segment(
    inputs: Inputs,
    out: Annotated[Path, typer.Option(help=HELP["out"], metavar="FOLDER")],
    model: Annotated[Path | None, typer.Option(help=HELP["model"], metavar="FILE")] = None,
    **options: Any,
) -> None:
    """Segment images, and write their labels, tables and a report with thumbnails.

    An image that cannot be used gets a row with its error, the rest go on, and the exit code is 1.
    """
    with reporting("Stopped. Run the same command again to go on from here.") as progress:
        from ..batch.run import run_batch

        result = run_batch(inputs, out, model=model, progress=progress, **given(options))
    say(f"{result.summary} See {result.report}")
    failed = result.images.query("error != ''")[["file", "error"]].to_numpy()
    _finish([error if error.startswith(file) else f"{file}: {error}" for file, error in failed])


def _finish(errors: list[str]) -> None:
    for error in errors[:_ERRORS_SHOWN]:
        say(error, error=True)
    if len(errors) > _ERRORS_SHOWN:
        say(f"... and {len(errors) - _ERRORS_SHOWN} more.", error=True)
    if errors:
        raise typer.Exit(SOME_FAILED)
