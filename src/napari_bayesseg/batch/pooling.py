"""One model fitted over a sample of a batch."""

from dataclasses import asdict
from typing import Any, NamedTuple

from ..errors import InputError
from ..inputs.image import Image
from ..model import Model
from ..progress import Progress
from ..segmentation import fit
from .jobs import ImageJob
from .masks import combined
from .recipe import Recipe

# The sample's images share this much memory. Larger ones are opened lazily.
_SAMPLE_BYTES = 2**29
# Steps of the golden ratio spread evenly, and never fall in with a plate's rows or fields.
_GOLDEN = (5**0.5 - 1) / 2


class PooledFit(NamedTuple):
    """A model, the jobs that it was fitted on, and why any others of the sample were left out."""

    model: Model | None
    used: list[ImageJob]
    errors: list[str]


class _SampledImage(NamedTuple):
    job: ImageJob
    image: Image
    mask: Any


def fit_pooled(jobs: list[ImageJob], recipe: Recipe, progress: Progress) -> PooledFit:
    """Fit on up to `fit_sample` of the jobs. The model is None if none of them can be read."""
    errors: list[str] = []
    sample = _read_sample(jobs, recipe, errors, progress.part(0, 0.3))
    sample = _commonest_kind(sample, errors)
    fitting = progress.part(0.3, 1)
    try:
        model = _fit(sample, recipe, fitting)
    except InputError:
        # Some faults show only as the pixels are used. Find out whose they are.
        sample = [member for member in sample if _fits_alone(member, recipe, errors, fitting)]
        if not sample:
            raise
        model = _fit(sample, recipe, fitting)
    return PooledFit(model, [member.job for member in sample], errors)


def _read_sample(
    jobs: list[ImageJob], recipe: Recipe, errors: list[str], progress: Progress
) -> list[_SampledImage]:
    size = min(recipe.batch.fit_sample, len(jobs))
    sample: dict[int, _SampledImage] = {}
    for number in sorted(range(len(jobs)), key=lambda number: number * _GOLDEN % 1):
        progress(len(sample) / size, "Reading a sample")
        job = jobs[number]
        try:
            image = job.read(recipe, job.is_large or job.nbytes > _SAMPLE_BYTES / size)
            sample[number] = _SampledImage(
                job, recipe.chosen_channels(image), combined(job.masks, image)
            )
        except InputError as error:
            errors.append(str(error))
        if len(sample) == size:
            break
    return [sample[number] for number in sorted(sample)]


def _commonest_kind(sample: list[_SampledImage], errors: list[str]) -> list[_SampledImage]:
    """A model has one set of channels, so a stray overview picture must not stop the fit."""
    kinds = [_channels(member.image) for member in sample]
    commonest = max(kinds, key=kinds.count, default=None)
    for member, kind in zip(sample, kinds, strict=True):
        if kind != commonest:
            errors.append(f"{member.job.keys['file']} has other channels than most of the images.")
    return [member for member, kind in zip(sample, kinds, strict=True) if kind == commonest]


def _channels(image: Image) -> tuple[int, int]:
    lengths = dict(zip(image.axes, image.data.shape, strict=True))
    return lengths.get("C", 1), min(lengths.get("S", 1), 3)


def _fit(sample: list[_SampledImage], recipe: Recipe, progress: Progress) -> Model | None:
    if not sample:
        return None
    _, images, masks = map(list, zip(*sample, strict=True))
    return fit(images, mask=masks, progress=progress, **asdict(recipe.settings))


def _fits_alone(
    member: _SampledImage, recipe: Recipe, errors: list[str], progress: Progress
) -> bool:
    try:
        _fit([member], recipe, progress.part(0, 0))
    except InputError as error:
        errors.append(f"{member.job.keys['file']}: {error}")
        return False
    return True
