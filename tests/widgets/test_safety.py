"""Whatever the user does during a run, nothing crashes and no result lands on the wrong image."""

import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from viewing import PATIENCE_MS, bands, click, dock, names, run, settle, succeed

from napari_bayesseg.widgets.common.worker import WorkerThread
from napari_bayesseg.widgets.segment import job


@pytest.fixture
def gate(monkeypatch):
    """Holds each run where it cannot see a cancel, as a compilation would, until it is set."""
    opened, real = threading.Event(), job.run_request

    def held(*arguments):
        opened.wait()
        return real(*arguments)

    monkeypatch.setattr(job, "run_request", held)
    yield opened
    opened.set()


def finish(gate, qtbot):
    gate.set()
    threads = [thread for thread in threading.enumerate() if isinstance(thread, WorkerThread)]
    qtbot.waitUntil(lambda: not any(x.is_alive() for x in threads), timeout=PATIENCE_MS)
    qtbot.wait(50)


def test_cancel_does_not_wait_for_the_work(viewer, widget, gate, qtbot):
    click(widget, "Run")
    click(widget, "Cancel")
    assert widget.run_button.enabled
    assert widget.status.text() == "Cancelled."
    finish(gate, qtbot)
    assert names(viewer) == ["bands"]
    run(qtbot, widget)
    assert "bands labels" in names(viewer)


def test_running_twice_gives_one_result(viewer, widget, gate, qtbot):
    click(widget, "Run")
    click(widget, "Run")
    widget.run()
    gate.set()
    succeed(qtbot, widget)
    assert sum("labels" in name for name in names(viewer)) == 1


def test_deleting_the_image_drops_its_result(viewer, widget, gate, qtbot):
    click(widget, "Run")
    viewer.layers.clear()
    viewer.add_image(bands(1)[0], name="bands")
    finish(gate, qtbot)
    assert "removed" in widget.status.text()
    assert names(viewer) == ["bands"]


def test_deleting_the_image_while_its_layers_are_added(viewer, widget, qtbot):
    click(widget, "Run")
    qtbot.waitUntil(lambda: len(viewer.layers) > 1, timeout=PATIENCE_MS)
    viewer.layers.clear()
    settle(qtbot, widget)
    assert names(viewer) == []


def test_replacing_the_pixels_drops_the_result(viewer, widget, gate, qtbot):
    click(widget, "Run")
    viewer.layers["bands"].data = bands(1)[0][:, ::-1]
    gate.set()
    assert "changed during the run" in settle(qtbot, widget)
    assert names(viewer) == ["bands"]


def test_switching_leaves_the_result_with_its_own_image(viewer, widget, gate, qtbot):
    click(widget, "Run")
    other = viewer.add_image(np.zeros((30, 30)), name="other", translate=(500, 0))
    widget.source.image.value = other
    viewer.layers["bands"].translate = (7, 7)
    gate.set()
    succeed(qtbot, widget)
    assert tuple(viewer.layers["bands labels"].translate) == (7, 7)
    assert widget.result is None
    widget.source.image.value = viewer.layers["bands"]
    assert widget.result.n_classes == 3


def test_closing_the_widget_stops_its_work(viewer, widget, gate, qtbot):
    click(widget, "Run")
    widget.preview_box.value = True
    viewer.window.remove_dock_widget(widget.native)
    finish(gate, qtbot)
    viewer.add_image(bands(1)[0], name="later")
    assert names(viewer) == ["bands", "later"]


def test_a_run_leaves_the_interpreter_as_it_is(widget, gate, qtbot):
    before = sys.getswitchinterval(), gc.get_freeze_count()
    click(widget, "Run")
    qtbot.wait(20)
    assert (sys.getswitchinterval(), gc.get_freeze_count()) == before


def test_closing_the_window_during_a_run(viewer, widget, gate, qtbot, monkeypatch):
    click(widget, "Run")
    viewer.close()
    monkeypatch.setattr(type(viewer), "close", lambda _: None)  # the fixture closes it again
    finish(gate, qtbot)
    assert names(viewer) == []


def test_deleting_several_layers_from_a_drawn_canvas(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.add_image(bands()[0], name="bands")
    widget = dock(viewer)
    run(qtbot, widget)
    for layer in viewer.layers:
        layer.visible = True
    qtbot.wait(200)
    del viewer.layers[1:]
    run(qtbot, widget)
    assert viewer.screenshot(flash=False)[..., :3].std() > 10


def test_an_unexpected_error_is_one_sentence_and_run_still_works(widget, qtbot, monkeypatch):
    def broken(*_):
        raise RuntimeError("the disk fell off")

    monkeypatch.setattr(job, "run_request", broken)
    click(widget, "Run")
    assert "the disk fell off" in settle(qtbot, widget)
    monkeypatch.undo()
    run(qtbot, widget)


def test_repeated_runs_keep_nothing_of_earlier_ones(viewer, widget, qtbot):
    earlier = []
    for _ in range(8):
        run(qtbot, widget)
        earlier += [weakref.ref(widget.result.labels), weakref.ref(viewer.layers[-1].data)]
    assert len(viewer.layers) == 5
    assert sum(reference() is not None for reference in earlier) == 2
