"""The one batch behind Python, the shell and the Batch widget."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..files.atomic import PathLike, absolute
from ..model import Model, load_model
from ..progress import Callback, Progress
from .execute import connected, execute
from .folder import OutputFolder
from .jobs import ImageJob, find_jobs, input_paths
from .pooling import PooledFit, fit_pooled
from .process import Processor
from .recipe import Recipe
from .summary import BatchResult, summarise


def run_batch(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    model: Model | PathLike | None = None,
    foreground: Sequence[int] | None = None,
    pattern: str | None = None,
    masks: PathLike | None = None,
    channels: Sequence[int | str] | int | str | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Callback | None = None,
    **options: Any,
) -> BatchResult:
    """Segment every scene of many files, and write labels, tables and a report.

    An image that cannot be used gets a row with its error, and the rest go on. A run that was
    cancelled, killed or stopped by a full disk resumes when it is repeated. A run is refused if
    it would replace a file that no batch wrote, or that has been changed since.

    Parameters
    ----------
    inputs : path, or list of paths
        Image files, or folders of them.
    out : path
        The output folder. One that holds results of other settings is refused.
    model : Model or path, optional
        Without one, a model is fitted over a sample of the images and saved in `out`.
    foreground : list of int, optional
        The classes of `model` that objects are made of, in place of its own choice.
    pattern : str, optional
        Turns parts of the file names into columns, such as ``"{well}_s{field}"``. Files that
        differ only in ``{channel}`` are the channels of one image, under those names.
    masks : path, optional
        A folder with ``NAME_mask.tif`` or ``NAME_exclude.tif`` for an image called NAME, drawn at
        any pyramid level; or one mask file for every image.
    channels : list of int or str, optional
        The channels to segment, by name or by number from 0. Objects are measured in all.
    axes, spacing : optional
        Override what the files say. `spacing` is in micrometres.
    scheduler : str, optional
        The address of a dask scheduler. By default the active ``Client`` is used, if there is one.
    workers : int, optional
        Start a cluster of this many processes on this machine. A script that does so needs
        ``if __name__ == "__main__":``.
    progress : callable, optional
        Called with the fraction done and the stage. Returning False raises `Cancelled`.
    **options
        The fields of `BatchSettings` (such as ``objects=True``), `Settings` and
        `AnalysisSettings`. Kinds are found once, over the objects of all images.

    Returns
    -------
    BatchResult
    """
    report = Progress(progress)
    model = _given_model(model, foreground)
    recipe = Recipe.from_keywords(options, model, pattern, masks, channels, axes, spacing)
    paths = input_paths(inputs)
    jobs = find_jobs(paths, recipe, report.part(0, 0.02))
    folder = OutputFolder(absolute(out), jobs)
    with connected(scheduler, workers):
        recipe = folder.resume(recipe) or _begin(folder, recipe, jobs, report.part(0.02, 0.08))
        todo = folder.pending(recipe, set(paths))
        folder.ledger.sweep()
        process = Processor(recipe, folder.ledger, folder.checksum)
        records = execute(process, todo, report.part(0.08, 0.99))
    folder.ledger.sweep()
    report(0.99, "Writing the tables")
    result = summarise(folder, recipe, records)
    report(1, "Done")
    return result


def fit_files(
    inputs: PathLike | Iterable[PathLike],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Callback | None = None,
    **keywords: Any,
) -> PooledFit:
    """Fit the model that `run_batch` would, given the same keywords."""
    names = ("pattern", "masks", "channels", "axes", "spacing")
    reading = {name: keywords.pop(name, None) for name in names}
    recipe, report = Recipe.from_keywords(keywords, **reading), Progress(progress)
    jobs = find_jobs(input_paths(inputs), recipe, report.part(0, 0.1))
    with connected(scheduler, workers):
        return fit_pooled(jobs, recipe, report.part(0.1, 1))


def _given_model(model: Model | PathLike | None, foreground: Sequence[int] | None) -> Model | None:
    if model is None and foreground is not None:
        raise InputError("`foreground` names classes of a model. Fit one first, and give it too.")
    loaded = model if model is None or isinstance(model, Model) else load_model(model)
    return loaded if loaded is None or foreground is None else loaded.with_foreground(foreground)


def _begin(
    folder: OutputFolder, recipe: Recipe, jobs: list[ImageJob], progress: Progress
) -> Recipe:
    """Start afresh, with a model fitted over the batch unless there is one or none is wanted."""
    folder.begin(recipe)
    fitted_on: list[ImageJob] = []
    if recipe.model is None and not recipe.batch.fit_each:
        model, fitted_on, _ = fit_pooled(jobs, recipe, progress)
        recipe = replace(recipe, model=model)
    folder.save_run(recipe, fitted_on)
    return recipe
