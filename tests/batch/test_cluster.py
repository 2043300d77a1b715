import os
import socket

import numpy as np
import psutil
import pytest
from distributed import Client
from plates import field, plate, read_lazily, save, tables

import napari_bayesseg as bs


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def killing_a_worker(cluster, when):
    """A progress callback that kills one worker, once, and the list of those killed."""
    cluster.wait_for_workers(2, timeout=60)
    victim, killed = next(iter(cluster.run(os.getpid).values())), []

    def progress(fraction, stage):
        if not killed and when(fraction, stage):
            psutil.Process(victim).kill()
            killed.append(victim)

    return progress, killed


def assert_no_thread_pools(cluster):
    def names():
        import threading

        return [thread.name for thread in threading.enumerate() if "bayesseg" in thread.name]

    cluster.wait_for_workers(2, timeout=60)
    assert not any(cluster.run(names).values())


def test_files_survive_the_loss_of_a_worker(tmp_path, cluster, model):
    counts = {f"w{number}": None if number == 5 else number % 7 for number in range(24)}
    wells = plate(tmp_path / "in", counts)
    bs.run_batch(wells, tmp_path / "here", model=model, objects=True)
    progress, killed = killing_a_worker(cluster, lambda fraction, _: 0.3 < fraction < 0.95)
    address = cluster.scheduler.address
    bs.run_batch(
        wells, tmp_path / "there", model=model, objects=True, scheduler=address, progress=progress
    )
    assert killed and tables(tmp_path / "there") == tables(tmp_path / "here")
    assert_no_thread_pools(cluster)


def test_chunks_survive_the_loss_of_a_worker(tmp_path, cluster, model, monkeypatch):
    path = save(tmp_path / "large.tif", np.tile(field(100, side=384), (2, 2)))
    whole = bs.run_batch(path, tmp_path / "here", model=model)
    read_lazily(monkeypatch, chunk_pixels=128 * 128)
    progress, killed = killing_a_worker(
        cluster, lambda done, stage: "Writing" in stage and done > 0.15
    )
    address = cluster.scheduler.address
    lazy = bs.run_batch(path, tmp_path / "there", model=model, scheduler=address, progress=progress)
    assert killed and list(lazy.classes["pixels"]) == list(whole.classes["pixels"])
    np.testing.assert_array_equal(
        bs.read_image(tmp_path / "there/large_labels.ome.zarr").data,
        bs.read_image(tmp_path / "here/large_labels.ome.tif").data,
    )
    assert_no_thread_pools(cluster)


def test_the_active_client_is_used(wells, out, cluster, model):
    with Client(cluster.scheduler.address):
        stages = []
        bs.run_batch(wells, out, model=model, progress=lambda _, stage: stages.append(stage))
    assert "0 of 4 images are done" in stages


def test_a_scheduler_that_does_not_answer(wells, out, monkeypatch):
    monkeypatch.setattr("napari_bayesseg.batch.execute._CONNECT_SECONDS", 0.3)
    with socket.socket() as silent, pytest.raises(bs.InputError, match="No dask scheduler"):
        silent.bind(("127.0.0.1", 0))
        bs.run_batch(wells, out, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
