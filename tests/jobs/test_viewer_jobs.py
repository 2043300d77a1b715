"""Four lab jobs from start to finish in a real viewer, on small generated images."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage
from viewing import cell, click, discs, dock, run, select_rows, set_tick, settle, succeed

import napari_bayesseg as bs

HAEMATOXYLIN, DAB = np.array([0.65, 0.70, 0.29]), np.array([0.27, 0.57, 0.78])
LOOKS = {"glass": 0 * DAB, "counterstain": 0.5 * HAEMATOXYLIN, "DAB": 0.9 * DAB}


def rows_like(classes, name):
    """The classes that a user would take for this material, going by their colour."""
    density = -np.log10(classes[["mean_red", "mean_green", "mean_blue"]].to_numpy() / 240)
    distances = np.linalg.norm(density[:, None] - list(LOOKS.values()), axis=2)
    return np.flatnonzero(distances.argmin(axis=1) == list(LOOKS).index(name)).tolist()


def write_slide(path, seed, positive):
    """Tissue on glass with a share of it stained, as an RGB pyramid. Returns that share."""
    rng, shape = np.random.default_rng(seed), (512, 640)
    tissue = discs([(256, 340)], shape, 220)
    blobs = ndimage.gaussian_filter(rng.normal(size=shape), 14)
    stained = tissue & (blobs > np.quantile(blobs[tissue], 1 - positive))
    amounts = [(tissue & ~stained, 0.5, HAEMATOXYLIN), (stained, 0.9, DAB)]
    density = sum(
        ndimage.gaussian_filter(where * rng.normal(mean, 0.15, shape), 1)[..., None] * colour
        for where, mean, colour in amounts
    )
    pixels = rng.normal(240 * 10**-density, 3).clip(0, 255)
    if positive > 0.2:
        pixels[20:60, 20:90] = rng.normal((20, 90, 40), 3, (40, 70, 3))  # a pen mark
    half = pixels.reshape(256, 2, 320, 2, 3).mean(axis=(1, 3))
    options = {"photometric": "rgb", "tile": (128, 128)}
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(pixels.astype(np.uint8), subifds=1, metadata=sizes, **options)
        file.write(half.astype(np.uint8), subfiletype=1, **options)
    return stained.sum() / tissue.sum()


def test_percent_dab_positive_area(make_napari_viewer, qtbot, tmp_path):
    viewer, slides, masks = make_napari_viewer(), tmp_path / "slides", tmp_path / "masks"
    slides.mkdir()
    masks.mkdir()
    shares = {"negative": 0, "weak": 0.05, "positive": 0.4}
    for seed, name in enumerate(shares):
        shares[name] = write_slide(slides / f"{name}.ome.tif", seed, shares[name])
        viewer.open(slides / f"{name}.ome.tif", plugin="napari-bayesseg")
    widget = dock(viewer)
    assert widget.source.summary.text() == "Y, X, RGB; pixels of 0.5 µm."
    widget.source.level.value = 1
    widget.settings["colour"].value = "density"
    widget.source.new_annotation("exclude").add_rectangles([[[10, 10], [70, 100]]])
    viewer.layers.select_all()
    run(qtbot, widget, "Fit on selected layers")

    view = widget.results.classes.table
    for name in LOOKS:
        if len(rows := rows_like(view.table, name)) > 1:
            select_rows(view, rows)
            run(qtbot, widget, "Merge")
        (row,) = rows_like(view.table, name)
        view.model().setData(cell(view, row, "name"), name)
        succeed(qtbot, widget)
    set_tick(view, *rows_like(view.table, "glass"), "total", False)
    succeed(qtbot, widget)
    widget.models.save(tmp_path / "dab.json")
    widget.results.save_region(masks / "positive_mask.tif")
    succeed(qtbot, widget)

    batch = dock(viewer, "Batch")
    entries = {"inputs": slides, "out": tmp_path / "out", "model": tmp_path / "dab.json"}
    for name, path in {**entries, "masks": masks}.items():
        batch.text[name].value = str(path)
    batch.batch_settings.set("level", 1)
    run(qtbot, batch)
    found = batch.result.classes.query("name == 'DAB'").set_index("file")["fraction"]
    assert found["negative.ome.tif"] < 0.005
    for name, share in shares.items():
        assert found[f"{name}.ome.tif"] == pytest.approx(share, abs=0.02)
    whole = bs.read_image(slides / "weak.ome.tif", level=1).data
    tiled = widget.model.segment(da.from_array(whole, (64, 64, 3))).classes
    assert tiled.set_index("name")["fraction"]["DAB"] == pytest.approx(
        found["weak.ome.tif"], abs=0.001
    )


def write_field(path, seed, count):
    """A vignetted field with hot pixels: `count` separate nuclei in channel 0 of two."""
    rng, shape = np.random.default_rng(seed), (256, 256)
    places = np.mgrid[20:240:30, 20:240:30].reshape(2, -1).T
    centres = rng.permutation(places)[:count] + rng.uniform(-4, 4, (count, 2))
    nuclei = sum((rng.uniform(250, 500) * discs([c], shape, 8) for c in centres), np.zeros(shape))
    y, x = np.indices(shape) / 256 - 0.45
    light = 1 / (1 + 1.5 * (y**2 + x**2)) ** 2
    photons = np.stack([80 + ndimage.gaussian_filter(nuclei, 1), np.full(shape, 150)]) * light
    pixels = (100 + rng.poisson(photons)).astype(np.uint16)
    pixels[0, *rng.integers(0, 256, (2, 4))] = 4095
    metadata = {"axes": "CYX", "unit": "um"}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1.6, 1.6), metadata=metadata)


def test_nuclei_per_well(make_napari_viewer, qtbot, tmp_path):
    viewer, plate = make_napari_viewer(), tmp_path / "plate"
    plate.mkdir()
    counts = {"A01": 0, "A02": 6, "A03": 50, "B01": 0, "B02": 1, "B03": 40}
    for seed, (well, count) in enumerate(counts.items()):
        write_field(plate / f"{well}_s1.tif", seed, count)
    (plate / "C01_s1.tif").write_bytes((plate / "A03_s1.tif").read_bytes()[:5000])
    for well in ("A01", "A02", "A03"):
        viewer.open(plate / f"{well}_s1.tif", plugin="napari")
    widget = dock(viewer)
    assert widget.source.axes.value == "CYX"
    widget.source.channels.ticked = [0]
    viewer.layers.select_all()
    run(qtbot, widget, "Fit on selected layers")
    view = widget.results.classes.table
    for row in range(1, len(view.table)):
        set_tick(view, row, "object", True)
        succeed(qtbot, widget)

    objects = dock(viewer, "Objects")
    objects.settings["diameter"].value = "10"
    objects.settings["border"].value = "drop"
    run(qtbot, objects)
    assert len(objects.found.table) == pytest.approx(50, rel=0.05)

    batch = dock(viewer, "Batch")
    click(batch, "Copy from Segment and Objects")
    entries = {"inputs": plate, "out": tmp_path / "out", "pattern": "{well}_s{field}"}
    for name, text in entries.items():
        batch.text[name].value = str(text)
    click(batch, "Run")
    assert "6 of 7" in settle(qtbot, batch)
    wells = batch.result.images.set_index("well")
    for well, count in counts.items():
        assert wells["n_objects"][well] == pytest.approx(count, rel=0.05), well
    assert wells["error"]["C01"]
    assert pd.isna(wells["n_objects"]["C01"])


def test_confocal_stack(make_napari_viewer, qtbot, tmp_path):
    viewer, rng = make_napari_viewer(), np.random.default_rng(0)
    shape, spacing = (30, 120, 130), (1.0, 0.2, 0.2)
    centres = [(z, y, x) for z in (5, 15, 24) for y in (30, 90) for x in (32, 95)]
    beads = ndimage.gaussian_filter(discs(centres, shape, 2.6, spacing) * 1.0, (0.5, 1, 1))
    light = np.geomspace(1, 0.4, shape[0])[:, None, None]
    photons = np.stack([(30 + 300 * beads) * light, (20 + 120 * beads) * light], axis=1)
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 1.0}
    pixels = (100 + rng.poisson(photons)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(5, 5), metadata=metadata)

    first, second = viewer.open(tmp_path / "a.tif", plugin="napari-bayesseg")
    viewer.layers.selection = {first, second}
    widget = dock(viewer)
    assert widget.source.summary.text() == "Z, Y, X; pixels of 1 x 0.2 x 0.2 µm; 2 of 2 channels."
    click(widget, "Run")
    click(widget, "Cancel")
    widget.results.extras["uncertainty"].value = True
    run(qtbot, widget)
    for name in ("labels", "uncertainty"):
        layer = viewer.layers[f"{first.name} {name}"]
        assert np.allclose(layer.data_to_world((29, 5, 100)), first.data_to_world((29, 5, 100)))
    assert widget.result.n_classes == 2
    widget.source.new_annotation("scribbles").data[5, 29:32, 30:35] = 2
    run(qtbot, widget)

    objects = dock(viewer, "Objects")
    run(qtbot, objects)
    table = objects.found.table.sort_values("centroid_z")
    volumes, raw = table["volume_um3"].to_numpy(), table[f"mean_{first.name}"].to_numpy()
    assert len(volumes) == 12
    assert volumes[-4:].mean() == pytest.approx(volumes[:4].mean(), rel=0.1)
    assert raw[-4:].mean() < 0.8 * raw[:4].mean()
    widget.results.save_labels(tmp_path / "labels.ome.tif")
    succeed(qtbot, widget)
    assert bs.read_image(tmp_path / "labels.ome.tif").spacing == pytest.approx(spacing)


def test_bleaching_time_lapse(make_napari_viewer, qtbot, tmp_path):
    viewer, rng = make_napari_viewer(), np.random.default_rng(0)
    dim, bright = (discs([centre], (96, 128), 22) for centre in [(45, 32), (50, 92)])
    photons = ndimage.gaussian_filter(40 + 160.0 * dim + 360.0 * bright, 1)
    frames = 100 + rng.poisson(photons * np.geomspace(1, 0.4, 30)[:, None, None])
    viewer.add_image(da.from_array(frames.astype(np.uint16), (1, -1, -1)), name="lapse")
    widget = dock(viewer)
    widget.source.axes.value = "TYX"
    viewer.dims.set_point(0, 0)
    widget.settings["follow_intensity"].value = True
    run(qtbot, widget, "Fit on this frame")

    labels = viewer.layers["lapse labels"].data
    assert np.all(labels[:, 45, 32] == 2)
    assert np.all(labels[:, 50, 92] == 3)
    widget.results.save_classes(tmp_path / "frames.csv")
    succeed(qtbot, widget)
    areas = pd.read_csv(tmp_path / "frames.csv").pivot(index="frame", columns="label")["pixels"]
    assert len(areas) == 30
    assert np.all((areas.max() - areas.min()) / areas.iloc[0] < 0.03)
    time = widget.results.time
    widget.results.tabs.setCurrentWidget(time.page.native)
    time.column.value = "pixels"
    assert time.plot.listDataItems()[2].yData.tolist() == areas[3].tolist()
