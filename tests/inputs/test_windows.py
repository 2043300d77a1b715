import threading

import dask.array as da
import numpy as np
import zarr
from plates import field

import napari_bayesseg as bs
from napari_bayesseg.inputs.convert import as_array
from napari_bayesseg.inputs.deferred import as_lazy
from napari_bayesseg.inputs.windows import Windows

BOX = np.s_[0:1, 10:60, 20:90]


def test_every_read_of_a_locked_store_holds_the_lock():
    image, lock, held = field(40, side=200), threading.Lock(), []

    class Store:
        shape, dtype, ndim = image.shape, image.dtype, 2

        def __getitem__(self, key):
            held.append(lock.locked())
            return image[key]

    model = bs.fit(data := da.from_array(Store(), 64, lock=lock, name=False, meta=image[:0, :0]))
    np.testing.assert_array_equal(model.segment(data).labels, model.segment(image).labels)
    assert held and all(held)


def test_a_users_own_way_of_reading_is_kept():
    image = field(4)
    data = da.from_array(zarr.array(image), 32, getitem=lambda store, key, *_: store[key] // 2)
    np.testing.assert_array_equal(
        Windows.of(data, "YX").read(0, [BOX])[0][0], image[None][BOX] // 2
    )


def test_files_and_zarr_arrays_are_read_directly_until_they_are_changed(tmp_path):
    image = field(4)
    stored = bs.read_image(bs.write_labels(image, tmp_path / "a.ome.zarr"), lazy=True).data
    for data in (stored, as_array(zarr.array(image), "The image"), as_lazy(image)):
        windows = Windows.of(data, "YX")
        assert not windows.computed
        np.testing.assert_array_equal(windows.read(0, [BOX])[0][0], image[None][BOX])
        data[:] = 7
        assert (Windows.of(data, "YX").read(0, [BOX])[0] == 7).all()


def test_tasks_read_a_stored_dask_array_themselves_and_share_a_computed_one():
    image = field(40, side=200)
    data = da.from_zarr(zarr.array(image, chunks=(64, 64)))
    assert not Windows.of(data, "YX").computed
    for computed in (data + 1, data.persist(), da.ones(image.shape, chunks=64)):
        assert Windows.of(computed, "YX").computed
    model = bs.fit(image)
    np.testing.assert_array_equal(model.segment(data).labels, model.segment(image).labels)
