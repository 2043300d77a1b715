"""Make the pictures in docs/images from real runs on the bundled samples.

python docs/make_pictures.py        (without a screen: xvfb-run -a python ...)
"""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_bayesseg import samples

FOLDER = Path(__file__).parent / "images"
PLUGIN = "napari-bayesseg"
WINDOW = (1240, 730)


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def run(widget, action=None):
    (action or widget.run)()
    while widget.runner.busy:
        pause(20)
    if widget.status.text():
        raise SystemExit(widget.status.text())


def save(viewer, name):
    pause(500)
    pixels = viewer.screenshot(canvas_only=False, flash=False)[..., :3]
    # A palette makes the file a third of the size.
    picture = Image.fromarray(pixels).quantize(256, Image.Quantize.FASTOCTREE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


def first_result(viewer, segment):
    viewer.open_sample(PLUGIN, "immunohistochemistry")
    run(segment)
    save(viewer, "screenshot")


def time_lapse(viewer, segment):
    """The shaded nuclei, with the signal above the camera's offset fading to 40%."""
    signal = np.maximum(samples.shaded_nuclei().image.data[:256, :256] - 100.0, 0)
    frames = 100 + np.random.default_rng(0).poisson(
        signal * np.geomspace(1, 0.4, 40)[:, None, None]
    )
    viewer.add_image(frames.astype(np.uint16), name="bleaching", axis_labels="TYX")
    viewer.dims.set_point(0, 0)
    segment.settings["follow_intensity"].value = True
    run(segment, segment.fit_frame)
    segment.results.tabs.setCurrentWidget(segment.results.time.page.native)
    segment.results.time.column.value = "mean_intensity"
    viewer.dims.set_point(0, 39)
    save(viewer, "time")
    segment.models.keep.value = segment.settings["follow_intensity"].value = False


def objects(viewer, segment):
    viewer.open_sample(PLUGIN, "shaded_nuclei")
    run(segment)
    run(viewer.window.add_plugin_dock_widget(PLUGIN, "Objects")[1])
    save(viewer, "objects")


def main():
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW)
    _, segment = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment")
    pause(500)
    for picture in (first_result, time_lapse, objects):
        picture(viewer, segment)
        viewer.layers.clear()
    viewer.close()


if __name__ == "__main__":
    main()
