"""Make the pictures in docs/images from real runs on the bundled samples.

python docs/make_pictures.py        (without a screen: xvfb-run -a python ...)
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication, QMainWindow

from napari_bayesseg import samples
from napari_bayesseg.settings import Settings
from napari_bayesseg.widgets.opening import layer_data

FOLDER = Path(__file__).parent / "images"
PLUGIN = "napari-bayesseg"
WINDOW = (1240, 730)
COLOURS = 128


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def run(widget, action=None):
    (action or widget.run)()
    while widget.runner.busy:
        pause(20)
    if widget.status.text() and widget.status.styleSheet():
        raise SystemExit(widget.status.text())


def add(viewer, image):
    return [viewer.add_image(data, **keywords) for data, keywords, _ in layer_data([image])]


def show_objects(viewer, segment):
    """The Objects widget in the place of Segment."""
    segment.native.parent().hide()
    return viewer.window.add_plugin_dock_widget(PLUGIN, "Objects")[1]


def show_classes(segment):
    segment.results.tabs.setCurrentWidget(segment.results.classes.page.native)


def save(viewer, name, whole=False):
    """The whole window, or just the canvas and the dock."""
    pause(300)
    viewer.reset_view()
    pause(500)
    pixels = viewer.screenshot(canvas_only=False, flash=False)[..., :3]
    if not whole:
        window = next(
            x
            for x in QApplication.topLevelWidgets()
            if isinstance(x, QMainWindow) and x.isVisible()
        )
        canvas = window.centralWidget().geometry()
        box = np.array([canvas.top(), canvas.bottom(), canvas.left()]) * window.devicePixelRatio()
        top, bottom, left = box.astype(int)
        pixels = pixels[top:bottom, left:]
    # A palette makes the file a third of the size.
    picture = Image.fromarray(pixels).quantize(COLOURS, Image.Quantize.FASTOCTREE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


def first_result(viewer, segment):
    viewer.open_sample(PLUGIN, "immunohistochemistry")
    run(segment)
    save(viewer, "screenshot", whole=True)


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


def objects(viewer, segment):
    viewer.open_sample(PLUGIN, "shaded_nuclei")
    run(segment)
    run(show_objects(viewer, segment))
    save(viewer, "objects")


def dab(viewer, segment):
    add(viewer, samples.immunohistochemistry().image)
    segment.settings.value = Settings(
        n_classes=8, features="intensity", colour="density", shading=False
    )
    run(segment)
    colours = segment.result.classes.set_index("label").filter(like="mean_")
    stains = np.where(colours["mean_red"] > colours["mean_blue"], "DAB", "counterstain")
    materials = np.where(colours.mean(axis=1) > 205, "unstained", stains)
    model = segment.model
    for name in np.unique(materials):
        labels = colours.index[materials == name].tolist()
        model = model.merge(labels, name) if len(labels) > 1 else model.rename(labels[0], name)
        run(segment, partial(segment.apply_edit, model, tuple(labels) * (len(labels) > 1)))
    stained = [info.label for info in model.classes if info.name != "unstained"]
    run(segment, partial(segment.apply_edit, model.with_denominator(stained)))
    show_classes(segment)
    save(viewer, "recipe-dab")


def cells(viewer, segment):
    dna, actin, foci, marker = add(viewer, replace(samples.stained_cells().image, name="A01"))
    dna.colormap, actin.colormap, foci.visible, marker.visible = "gray", "gray", False, False
    dna.opacity = actin.opacity = 0.3
    segment.source.image.value = dna
    run(segment)
    widget = show_objects(viewer, segment)
    for choice, layer in zip(widget.steps.choices.values(), (actin, foci, marker), strict=True):
        choice.native.setCurrentText(layer.name)
    run(widget)
    widget.results.step = "kinds"
    save(viewer, "recipe-cells")


def strokes(viewer, segment):
    image, truth = samples.stained_cells()
    dna, actin, *_ = add(
        viewer, replace(image, data=image.data[:2], channel_names=("dna", "actin"))
    )
    segment.source.image.value, segment.source.channels.ticked = dna, [actin]
    run(segment, segment.teach)
    layer = segment.source.annotations["scribbles"].value
    lines = np.isin(np.arange(len(truth)) % 150, (99, 100, 101))
    layer.data = truth * lines[:, None]
    run(segment, segment.teach)
    show_classes(segment)
    save(viewer, "recipe-strokes")


def stack(viewer, segment):
    add(viewer, samples.stack().image)
    run(segment)
    run(show_objects(viewer, segment))
    save(viewer, "recipe-stack")


def phases(viewer, segment):
    add(viewer, samples.foam().image)
    segment.settings.value = Settings(n_classes=3)
    run(segment)
    show_classes(segment)
    save(viewer, "recipe-phases")


def main():
    for picture in (first_result, dab, objects, cells, strokes, stack, time_lapse, phases):
        viewer = napari.Viewer()
        viewer.window.resize(*WINDOW)
        _, segment = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment")
        pause(300)
        picture(viewer, segment)
        viewer.close()


if __name__ == "__main__":
    main()
