"""From files and folders to a list of images, each with an output name of its own."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.atomic import PathLike, absolute
from ..files.formats import explained, is_image, is_zarr, natural_key, stem
from ..files.labels import is_ours
from ..files.lazy import stamp
from ..files.reading import FileInfo, ImageFile
from ..inputs.channels import stack_channels
from ..inputs.image import Image
from ..progress import Progress
from .fingerprints import fingerprint
from .masks import Mask, MaskFiles
from .patterns import CHANNEL, NamePattern
from .recipe import Recipe

LABEL_ENDINGS = tuple(
    f"_{kind}.ome.{suffix}"
    for kind in ("labels", "objects", "cells", "spots")
    for suffix in ("tif", "zarr")
)
THUMBNAILS = "report_files"
# Columns of the tables, which a pattern cannot take for itself.
_RESERVED = (
    *("file", "scene", "scene_name", "frame", "label", "name", "pixels", "fraction", "area"),
    *("volume", "misfit", "gain", "doubtful", "error", "notes", "mask", "labels", "diameter"),
    *("eccentricity", "n_classes", "n_objects", "n_spots", "n_children", "parent"),
)
_KINDS = ("kind", "n_positive", "percent_positive")
# File systems allow 255 bytes, and the endings need some.
_LONGEST_NAME = 200


@dataclass(frozen=True)
class ImageJob:
    """One scene of one file.

    Attributes
    ----------
    keys : dict
        The columns that lead each of its rows: file, scene, and those of the name pattern.
    name : str
        What its outputs are called. No other job's is the same, even in another case.
    info : FileInfo or None
        None if the file cannot be opened, and then `error` says why.
    stamp : list of int
        Changes when the file or its masks do.
    fingerprints : list of str
        Of the file, its other channels and its masks, for the changes that `stamp` misses.
    channel_files : dict
        Where each channel has a file of its own, the job of each by name. The first is at `path`.
    """

    path: Path
    scene: int
    keys: dict[str, Any]
    name: str
    info: FileInfo | None = None
    error: str = ""
    stamp: list[int] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    masks: tuple[Mask, ...] = ()
    notes: tuple[str, ...] = ()
    channel_files: dict[str, "ImageJob"] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        """The size of the image in memory."""
        return self.info.nbytes * max(1, len(self.channel_files)) if self.info else 0

    @property
    def is_large(self) -> bool:
        """Whether the image is done chunk by chunk."""
        return self.info is not None and self.info.is_large

    @property
    def mask_names(self) -> str:
        """Its masks, as images.csv lists them."""
        return " ".join(mask.path.name for mask in self.masks)

    def outputs(self, recipe: Recipe) -> list[str]:
        """The name of its file of labels, and then those of any objects, cells and spots."""
        as_zarr = {"auto": self.is_large, "tiff": False, "zarr": True}[recipe.batch.format]
        kinds = ["labels", *recipe.objects.label_names * recipe.batch.objects]
        return [f"{self.name}_{kind}.ome.{'zarr' if as_zarr else 'tif'}" for kind in kinds]

    def read(self, recipe: Recipe, lazy: bool | None = None, level: int | None = None) -> Image:
        """The image with all of its channels, at the recipe's level unless another is given."""
        if self.error:
            raise InputError(self.error)
        if self.channel_files:
            files, lazy = self.channel_files.items(), self.is_large if lazy is None else lazy
            parts = [replace(job.read(recipe, lazy, level), name=name) for name, job in files]
            return replace(stack_channels(parts), name=self.name)
        level = recipe.batch.level if level is None else level
        with ImageFile(self.path) as file:
            return recipe.calibrated(file.read(self.scene, level, recipe.axes, lazy))


def label_names(name: str) -> list[str]:
    """Every name that an image's labels and objects may have."""
    return [name + ending for ending in LABEL_ENDINGS]


def thumbnail_name(name: str) -> str:
    """Where an image's thumbnail lies, within the output folder."""
    return f"{THUMBNAILS}/{name}.jpg"


def input_paths(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several, as a list."""
    return [absolute(p) for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def find_jobs(inputs: list[Path], recipe: Recipe, progress: Progress) -> list[ImageJob]:
    """Every scene of every image in `inputs`, once each, in the order of their names."""
    pattern = (
        NamePattern(recipe.pattern, _RESERVED + _KINDS * recipe.finds_kinds)
        if recipe.pattern
        else None
    )
    mask_files = MaskFiles(recipe.masks) if recipe.masks else None
    paths = _find_files(inputs, recipe, set(mask_files.paths if mask_files else ()))
    # On Windows, files on several drives have no folder in common.
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    jobs: list[ImageJob] = []
    listed, seen = set(paths), set[tuple[Path, str]]()
    for done, path in enumerate(paths):
        progress(done / len(paths), "Looking at the files")
        if path not in listed:
            continue
        keys = {"file": Path(*path.parts[shared:]).as_posix(), "scene": 0}
        job = ImageJob(path, 0, keys, stem(path), fingerprints=[fingerprint(path)])
        jobs += _scenes(job, recipe, listed, seen)
    jobs = _with_columns(jobs, pattern) if pattern else jobs
    jobs = _named(_by_field(jobs, pattern) if pattern and recipe.groups_channels else jobs)
    return _with_masks(jobs, mask_files) if mask_files else jobs


def _find_files(given: list[Path], recipe: Recipe, masks: set[Path]) -> list[Path]:
    if missing := [path for path in given if not os.path.lexists(path)]:
        raise InputError(f"There is no file or folder {missing[0]}. Check the path.")
    found = (file for path in given for file in _expand(path, recipe))
    distinct = {os.path.realpath(path): path for path in found if not _is_result(path)}
    if paths := sorted(set(distinct.values()) - masks, key=natural_key):
        return paths
    raise InputError(
        f"There are no images in {', '.join(map(str, given)) or 'the list of inputs'}. Name image "
        "files or the folder that holds them, or turn on `subfolders`."
    )


def _expand(path: Path, recipe: Recipe) -> Iterator[Path]:
    # A folder that is closed to us goes on as one input, and gets its error row.
    if not os.path.isdir(path) or is_zarr(path) or not os.access(path, os.R_OK | os.X_OK):
        yield path
        return
    children = [child for child in path.iterdir() if not child.name.startswith(".")]
    images = set(filter(is_image, children))
    yield from [path] if recipe.batch.slices and images else images
    if recipe.batch.subfolders:
        for child in children:
            if child not in images and os.path.isdir(child) and not child.is_symlink():
                yield from _expand(child, recipe)


def _is_result(path: Path) -> bool:
    """Results may lie among the images, and must not be taken for images on the next run."""
    return THUMBNAILS in path.parts[-2:] or (path.name.endswith(LABEL_ENDINGS) and is_ours(path))


def _scenes(
    job: ImageJob, recipe: Recipe, listed: set[Path], seen: set[tuple[Path, str]]
) -> list[ImageJob]:
    """Split a file's job by scene. A scene that several files list goes to one of them."""
    try:
        with explained(job.path):
            job = replace(job, stamp=stamp(job.path))
        with ImageFile(job.path) as file:
            listed -= file.continuations()
            if len(file.scenes) <= 1 and all(scene.home == job.path for scene in file.scenes):
                return [_described(job, file, recipe)]
            jobs, before = [], set(seen)
            for number, scene in enumerate(file.scenes):
                if scene.home == job.path or not (
                    scene.home in listed or (scene.home, scene.name) in before
                ):
                    seen.add((scene.home, scene.name))
                    keys = {**job.keys, "scene": number, "scene_name": scene.name}
                    part = replace(job, scene=number, keys=keys, name=f"{job.name}_scene{number}")
                    jobs.append(_described(part, file, recipe))
            return jobs
    except InputError as error:
        return [replace(job, error=str(error))]


def _described(job: ImageJob, file: ImageFile, recipe: Recipe) -> ImageJob:
    try:
        info = file.describe(job.scene, recipe.batch.level, recipe.axes, recipe.spacing)
    except InputError as error:
        return replace(job, error=str(error))
    parts = [number for part in file.scenes[job.scene].parts for number in stamp(part)]
    return replace(job, info=info, notes=info.notes, stamp=job.stamp + parts)


def _named(jobs: list[ImageJob]) -> list[ImageJob]:
    """Where names clash, add the folder and suffix. Where they still do, add a checksum."""
    inputs = [job.path.name for job in jobs]
    taken = [name.removesuffix(e) for name in inputs for e in LABEL_ENDINGS if name.endswith(e)]
    for rename in (_with_folder, _with_checksum):
        counts = Counter(name.casefold() for name in [*taken, *(job.name for job in jobs)])
        jobs = [
            replace(job, name=rename(job))
            if counts[job.name.casefold()] > 1 or len(os.fsencode(job.name)) > _LONGEST_NAME
            else job
            for job in jobs
        ]
    return jobs


def _with_folder(job: ImageJob) -> str:
    folders = [part.rstrip(":") for part in job.keys["file"].split("/")[:-1]]
    return "_".join([*folders, job.name]) if folders else f"{job.name}_{job.path.suffix[1:]}"


def _with_checksum(job: ImageJob) -> str:
    checksum = hashlib.sha256(os.fsencode(f"{job.keys['file']}/{job.scene}")).hexdigest()[:12]
    return f"{os.fsencode(job.name)[-_LONGEST_NAME:].decode(errors='ignore')}_{checksum}"


def _with_columns(jobs: list[ImageJob], pattern: NamePattern) -> list[ImageJob]:
    found = [pattern.match(job.path) for job in jobs]
    if not any(found):
        raise InputError(
            f"The pattern fits none of the names, such as {jobs[0].path.name}. It must cover the "
            "whole name: use * for the parts that do not matter."
        )
    blank, note = dict.fromkeys(pattern.columns, ""), ("Its name does not fit the pattern.",)
    return [
        replace(job, keys=job.keys | (columns or blank), notes=job.notes + note * (not columns))
        for job, columns in zip(jobs, found, strict=True)
    ]


def _by_field(jobs: list[ImageJob], pattern: NamePattern) -> list[ImageJob]:
    """Join the files of each field's channels into one job.

    They agree in their folder and their other columns. If that is not enough to tell the fields
    apart, they agree in all of their paths but the channel.
    """
    fitting = [job for job in jobs if job.keys[CHANNEL]]
    names = sorted({job.keys[CHANNEL] for job in fitting}, key=lambda n: natural_key(Path(n)))
    others = [column for column in pattern.columns if column != CHANNEL]
    for exact in (False, True):
        fields: dict[tuple[Any, ...], list[ImageJob]] = {}
        for job in fitting:
            rest = pattern.without_channel(job.path)
            place = rest if exact else rest.rpartition("/")[0]
            fields.setdefault((place, job.scene, *map(job.keys.get, others)), []).append(job)
        if all(len({j.keys[CHANNEL] for j in files}) == len(files) for files in fields.values()):
            break
    joined = [_joined(files, names, pattern) for files in fields.values()]
    strays = [job for job in jobs if not job.keys[CHANNEL]]
    joined += [replace(job, error="Its name does not fit the pattern.") for job in strays]
    return [replace(j, keys={k: v for k, v in j.keys.items() if k != CHANNEL}) for j in joined]


def _joined(files: list[ImageJob], names: list[str], pattern: NamePattern) -> ImageJob:
    files = sorted(files, key=lambda job: names.index(job.keys[CHANNEL]))
    first, found = files[0], [job.keys[CHANNEL] for job in files]
    errors = [job.error for job in files if job.error]
    if found != names:
        errors.append(
            f"Its field has files for the channels {', '.join(found)}, but it needs one for each "
            f"of {', '.join(names)}."
        )
    name = pattern.without_channel(first.path).rpartition("/")[2].removesuffix(first.path.suffix)
    return replace(
        first,
        name=(name.strip("_-. ") or "image") + first.name.removeprefix(stem(first.path)),
        error=" ".join(errors),
        stamp=[number for job in files for number in job.stamp],
        fingerprints=[mark for job in files for mark in job.fingerprints],
        notes=tuple(dict.fromkeys(note for job in files for note in job.notes)),
        channel_files=dict(zip(found, files, strict=True)),
    )


def _with_masks(jobs: list[ImageJob], files: MaskFiles) -> list[ImageJob]:
    found = files.of([(job.name, stem(job.path), job.path.stem, job.path.name) for job in jobs])
    if not any(found):
        name = jobs[0].name
        raise InputError(
            f"None of the images has a mask. Name the one for {jobs[0].path.name} {name}_mask.tif "
            f"or {name}_exclude.tif, and so on."
        )
    marks = {mask: fingerprint(mask.path) for mask in set().union(*found)}
    return [
        replace(
            job,
            masks=masks,
            stamp=job.stamp + [n for mask in masks for n in stamp(mask.path)],
            fingerprints=job.fingerprints + [marks[mask] for mask in masks],
            notes=job.notes + ("It has no mask, and was used whole.",) * (not masks),
        )
        for job, masks in zip(jobs, found, strict=True)
    ]
