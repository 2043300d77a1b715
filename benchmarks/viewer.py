"""Time the widgets in a real viewer: runs beside plain Python, the preview, stalls and memory.

    python benchmarks/viewer.py             (without a screen: xvfb-run -a python ...)
    python benchmarks/viewer.py --cold      also compile from nothing, as after installation

A stall is the longest gap between ticks of a 5 ms timer on the GUI thread. It includes napari's
own drawing, which is slow without a graphics card, so the same is measured for napari alone.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial

import numpy as np
import psutil
import timing
from qtpy.QtCore import QEventLoop, QTimer

REPEATS = 5


def wait(done, then_ms=0):
    """Run the event loop until ``done()``. Returns the seconds taken and the longest stall."""
    ticks, loop, timer = [time.perf_counter()], QEventLoop(), QTimer()
    ended = []

    def tick():
        ticks.append(time.perf_counter())
        if not ended and done():
            ended.append(ticks[-1])
        if ended and ticks[-1] - ended[0] >= then_ms / 1000:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(5)
    loop.exec()
    timer.stop()
    return ended[0] - ticks[0], max(np.diff(ticks))


def timed(action, done):
    """`wait`, with the action inside the timing and the drawing that follows it in the stall."""
    acted = []
    QTimer.singleShot(0, lambda: (action(), acted.append(True)))
    return wait(lambda: acted and done(), then_ms=150)


def run(widget):
    outcome = timed(widget.run, lambda: not widget.runner.busy)
    if widget.status.text():
        raise SystemExit(widget.status.text())
    return outcome


def preview(widget, action):
    updates = []
    link = widget.preview.updated.connect(lambda: updates.append(True))
    outcome = timed(action, lambda: updates)
    widget.preview.updated.disconnect(link)
    return outcome


def report(name, outcomes, python=None):
    seconds, stalls = zip(*outcomes, strict=True)
    beside = "" if python is None else f"{statistics.median(python):.3f}"
    print(
        f"| {name} | {statistics.median(seconds):.3f} | {beside} | {max(stalls):.3f} |", flush=True
    )


def images():
    from napari_bayesseg import samples

    nuclei, stack = samples.shaded_nuclei().image.data, samples.stack().image.data
    return {
        "1 megapixel": (np.tile(nuclei, (2, 2)), "YX"),
        "17 megapixels": (np.tile(nuclei, (8, 8)), "YX"),
        "RGB, 4 megapixels": (np.tile(samples.immunohistochemistry().image.data, (4, 4, 1)), "YXS"),
        "Volume, 7 megavoxels": (np.tile(stack, (2, 2, 2)), "ZYX"),
        "200 frames of 128 x 128": (np.tile(nuclei[:128, :128], (200, 1, 1)), "TYX"),
    }


def show(viewer, widget, pixels, axes):
    viewer.layers.clear()
    layer = viewer.add_image(pixels)
    widget.source.axes.value = axes
    wait(lambda: True, then_ms=300)
    return layer


def time_start(viewer, pixels):
    viewer.add_image(pixels)
    wait(lambda: True, then_ms=500)
    _, widget = viewer.window.add_plugin_dock_widget("napari-bayesseg", "Segment")
    wait(lambda: True, then_ms=300)
    widget.run()
    wait(lambda: True, then_ms=100)
    report("Cancel, just after opening", [timed(widget.cancel, lambda: not widget.runner.busy)])
    report("First Run after opening", [run(widget)])
    # Afterwards, so that the first Run bears the cost of napari's first Labels layer.
    labels = np.ones(pixels.shape, np.uint8)
    adding = [timed(lambda: viewer.add_labels(labels), lambda: True) for _ in range(REPEATS)]
    report("napari alone, adding a Labels layer", adding)
    return widget


def time_runs(viewer, widget):
    import napari_bayesseg as bs

    for name, (pixels, axes) in images().items():
        show(viewer, widget, pixels, axes)

        def python(pixels=pixels, axes=axes):
            bs.segment(pixels, axes=axes).compute("scales", "classes", "notes")

        python()
        report(f"{name}, adding the layers", [run(widget)])
        again = [run(widget) for _ in range(REPEATS)]
        report(f"{name}, again", again, [timing.once(python) for _ in range(REPEATS)])


def time_preview(viewer, widget, pixels):
    show(viewer, widget, pixels, "YX")
    preview(widget, widget.preview_box.native.click)
    betas = np.linspace(0.5, 2, REPEATS)
    changes = [preview(widget, lambda b=b: widget.settings.set("beta", b)) for b in betas]
    report("Preview of 1 megapixel, after a setting", changes)
    widget.settings.set("beta", None)
    show(viewer, widget, np.tile(pixels, (8, 8)), "YX")
    camera = viewer.scene.camera
    preview(widget, lambda: setattr(camera, "zoom", 8 * camera.zoom))
    wait(lambda: not widget.preview.runner.busy, then_ms=1000)
    stops = [(0, 1000 * n, 1200 * n) for n in range(1, REPEATS + 1)]
    pans = [preview(widget, lambda c=c: setattr(camera, "center", c)) for c in stops]
    report("Preview of 1 megapixel in 67, after a pan", pans)
    widget.preview_box.value = False


def time_rows(viewer, widget, pixels):
    show(viewer, widget, pixels, "YX")
    run(widget)
    layer = viewer.layers[-1]
    for name, is_ready in [("the next row", True), ("a row that is not ready", False)]:
        clicks = []
        for count in (3, 4, 5, 4, 3) if is_ready else (7, 2, 5, 2, 4):
            wait(lambda: not widget.runner.busy, then_ms=400)
            wait(lambda: not widget.rows.runner.busy)
            if not is_ready:
                widget.rows.clear()
            click, before = partial(widget.choose_count, count), layer.data
            clicks.append(timed(click, lambda before=before: layer.data is not before))
        report(f"1 megapixel, from a click on {name} to its labels", clicks)
    wait(lambda: not widget.runner.busy)


def time_strokes(viewer, widget, pixels):
    show(viewer, widget, pixels, "YX")
    widget.teach()
    strokes, order = viewer.layers.selection.active, np.argsort(pixels, axis=None)

    def stroke(label, quantile):
        strokes.paint(np.unravel_index(order[int(quantile * len(order))], pixels.shape), label)

    for label, quantile in [(1, 0.1), (1, 0.3), (2, 0.99), (2, 0.98)]:
        stroke(label, quantile)
    preview(widget, widget.preview_box.native.click)
    drawn = [preview(widget, partial(stroke, 1, q)) for q in np.linspace(0.15, 0.6, REPEATS)]
    report("Preview of 1 megapixel, after a stroke", drawn)
    widget.preview_box.value = False


def time_objects(viewer, widget, pixels):
    import napari_bayesseg as bs

    def python():
        bs.measure_objects(bs.label_objects(widget.result), widget.result)

    show(viewer, widget, pixels, "YX")
    run(widget)
    _, objects = viewer.window.add_plugin_dock_widget("napari-bayesseg", "Objects")
    run(objects)
    again = [run(objects) for _ in range(REPEATS)]
    name = f"{len(objects.found.table):,} objects, again"
    report(name, again, [timing.once(python) for _ in range(REPEATS)])


def watch_memory(viewer, widget, pixels, runs=100):
    show(viewer, widget, pixels, "YX")
    held = []
    for _ in range(10 + runs):
        widget.run()
        wait(lambda: not widget.runner.busy)
        held.append(psutil.Process().memory_info().rss / 1e6)
    print(f"\nMemory over {runs} runs on 1 megapixel: {held[9]:.0f} MB, then {held[-1]:.0f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cold", action="store_true", help="start with nothing compiled")
    with tempfile.TemporaryDirectory() as folder:
        if parser.parse_args().cold:
            os.environ["NUMBA_CACHE_DIR"] = folder
        import napari

        viewer = napari.Viewer()
        viewer.window.resize(1366, 730)
        megapixel = images()["1 megapixel"][0]
        print("| Job | Widget (s) | Python (s) | Longest stall (s) |\n|---|---|---|---|")
        widget = time_start(viewer, megapixel)
        time_runs(viewer, widget)
        time_rows(viewer, widget, megapixel)
        time_preview(viewer, widget, megapixel)
        time_strokes(viewer, widget, megapixel)
        time_objects(viewer, widget, np.tile(megapixel, (2, 2)))
        watch_memory(viewer, widget, megapixel)
        viewer.close()


if __name__ == "__main__":
    main()
