"""What every reader of files must do."""

import os
import pickle

import dask.array as da
import numpy as np
import psutil
import pytest

import napari_bayesseg as bs


def noise(*shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def assert_reads(path, pixels, axes, spacing=None, /, **options):
    """At once and lazily, and after a trip to another process. No file stays open."""
    image = bs.read_image(path, **options)
    assert (image.axes, image.unit) == (axes, "um" if spacing else None)
    assert image.spacing == (spacing and pytest.approx(spacing))
    assert isinstance(image.data, np.ndarray) and image.data.dtype.isnative
    np.testing.assert_array_equal(image.data, pixels)
    lazy = pickle.loads(pickle.dumps(bs.read_image(path, lazy=True, **options).data))
    assert isinstance(lazy, da.Array) and lazy.dtype == image.data.dtype
    np.testing.assert_array_equal(lazy, pixels)
    for index in (np.s_[1, ..., 1:], np.s_[::-3, 1::2], np.s_[2:2]):
        np.testing.assert_array_equal(lazy[index], pixels[index])
    assert_closed(path)
    return image


def assert_closed(path):
    """Nothing in the file's folder is open or mapped, which on Windows would lock it."""
    process = psutil.Process()
    held = [*process.open_files(), *getattr(process, "memory_maps", list)()]
    assert [item.path for item in held if item.path.startswith(f"{path.parent}{os.sep}")] == []
