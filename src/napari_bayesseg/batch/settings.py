"""The default, range and help text of each setting of `run_batch`."""

from dataclasses import dataclass
from typing import Literal

from ..inputs.image import AXES_HELP
from ..settings import Options, option

HELP = {
    "inputs": "Image files, or folders of them.",
    "out": "The folder for labels, tables and the report. Running again resumes an unfinished run.",
    "model": "A saved model to apply to every image. Without one, a model is fitted over a sample "
    "of the images and saved with the results, so that classes compare across images.",
    "foreground": "The numbers of the model's classes that objects are made of, such as pores. "
    "Unless you or the model choose, objects are what stands out from the background.",
    "pattern": "Turns parts of each file name into columns: {well}_s{field} reads A01_s2.tif as "
    "well A01, field 2. A * stands for any text. Files that differ only in {channel} are the "
    "channels of one image.",
    "masks": "A folder that holds NAME_mask.tif (nonzero where pixels count) or NAME_exclude.tif "
    "(nonzero where they do not) for an image called NAME; or one mask file for every image.",
    "channels": "The channels to segment, by name, such as DAPI or 488, or by number from 0. All, "
    "unless you choose. Objects are measured in every channel.",
    "axes": f"Overrides the axes that the files name. {AXES_HELP}",
    "spacing": "Overrides the files' pixel size: micrometres for each of Z, Y and X that is there.",
    "scheduler": "The address of a dask scheduler, whose workers see the same files and folders.",
    "workers": "Start a dask cluster of this many processes on this machine.",
}
"""Help for the arguments of `run_batch` that are not fields of `BatchSettings`."""


@dataclass(frozen=True)
class BatchSettings(Options):
    """How files are found, fitted and written."""

    objects: bool = option(
        False, "Measure objects", "Split the foreground into objects, and write a row for each."
    )
    fit_each: bool = option(
        False,
        "Fit each image alone",
        "Find classes in each image separately. Class numbers then do not compare across images, "
        "and a negative control may be split in two.",
    )
    fit_sample: int = option(
        24,
        "Images to fit on",
        "How many images, spread over the batch, a shared model is fitted on.",
        (1, 64),
    )
    level: int = option(
        0, "Pyramid level", "Which level of a pyramid to read. 0 is full resolution.", (0, 32)
    )
    subfolders: bool = option(False, "Look in subfolders", "Also take images from subfolders.")
    slices: bool = option(
        False, "Folders are stacks", "Read each folder as one stack of numbered slices."
    )
    format: Literal["auto", "tiff", "zarr"] = option(
        "auto",
        "Label format",
        "OME-TIFF opens in Fiji. OME-Zarr has a pyramid and suits images larger than memory. "
        "auto writes OME-Zarr for those, and OME-TIFF for the rest.",
    )
    restart: bool = option(
        False,
        "Start again",
        "Delete the results that an earlier run left in the output folder, instead of resuming. "
        "Files that you added or changed are never deleted.",
    )


def parse_list(text: str) -> list[int | str]:
    """Typed channels or classes, such as ``0, DAPI``, as `run_batch` takes them."""
    return [parse_name(word) for word in text.split(",")]


def parse_name(text: str) -> int | str:
    """One typed channel. A number with a leading zero, such as ``01``, is a name."""
    word = text.strip()
    return int(word) if word.isdecimal() and word == str(int(word)) else word
