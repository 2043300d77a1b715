"""The batch steps of three lab jobs, scaled down: slides, a plate and a micro-CT scan."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from plates import field, plate, read_lazily
from scipy import ndimage
from typer.testing import CliRunner

import napari_bayesseg as bs
from napari_bayesseg.cli.main import app

# Optical density in red, green and blue.
HAEMATOXYLIN, DAB, INK = np.array([[0.4, 0.42, 0.18], [0.32, 0.6, 0.85], [1.2, 1.0, 1.2]])


def blobs(rng, shape, size):
    """A smooth field whose values are spread evenly from 0 to 1."""
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), size)
    return smooth.argsort(axis=None).argsort().reshape(shape) / smooth.size


def write_slide(path, positive, seed, pen=False):
    """An RGB pyramid, and the share of its tissue that is stained with DAB."""
    rng, shape = np.random.default_rng(seed), (640, 768)
    tissue, stained = blobs(rng, shape, 40) < 0.7, blobs(rng, shape, 14) < positive
    density = tissue[..., None] * np.where(stained[..., None], DAB, HAEMATOXYLIN)
    if pen:
        density[:64], tissue[:96] = INK, False
    light = 240 * 10 ** -ndimage.gaussian_filter(density, (1, 1, 0))
    pixels = rng.normal(light, 6).clip(0, 255).astype(np.uint8)
    with tifffile.TiffWriter(path) as file:
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        file.write(pixels, subifds=1, tile=(64, 64), metadata=sizes)
        file.write(pixels[::2, ::2], subfiletype=1, tile=(64, 64))
    return stained[tissue].mean()


def merged_and_named(model, image):
    """As a user would by eye: each class goes to the material that its colour is nearest."""
    materials = {"glass": 0 * DAB, "counterstain": HAEMATOXYLIN, "DAB": DAB}
    colours = model.segment(image).classes.set_index("label").filter(like="mean_")
    distances = {
        name: ((colours - 240 * 10**-density) ** 2).sum(axis=1)
        for name, density in materials.items()
    }
    nearest = pd.DataFrame(distances).idxmin(axis=1)
    for name in materials:
        labels = list(nearest.index[nearest == name])
        model = model.merge(labels, name) if len(labels) > 1 else model.rename(labels[0], name)
    return model


def test_percent_dab_on_slides(tmp_path, monkeypatch):
    slides, shares = tmp_path / "slides", {"negative": 0, "positive": 0.4, "weak": 0.05}
    slides.mkdir()
    truth = [
        write_slide(slides / f"{name}.ome.tif", share, seed, pen=name == "negative")
        for seed, (name, share) in enumerate(shares.items())
    ]
    pen_mark = np.broadcast_to(np.arange(80)[:, None] < 12, (80, 96))
    bs.write_labels(pen_mark, tmp_path / "masks" / "negative_exclude.tif")
    images = [bs.read_image(slides / f"{name}.ome.tif", level=1) for name in ("positive", "weak")]
    model = bs.fit(images, colour="density")
    model = merged_and_named(model, images[0])
    tissue = [info.label for info in model.classes if info.name != "glass"]
    model = model.with_denominator(tissue)

    def percent(out):
        result = bs.run_batch(slides, out, model=model, level=1, masks=tmp_path / "masks")
        return 100 * result.classes.query("name == 'DAB'")["fraction"].to_numpy()

    whole = percent(tmp_path / "whole")
    assert whole[0] < 0.5
    np.testing.assert_allclose(whole, 100 * np.array(truth), atol=2)
    read_lazily(monkeypatch, chunk_pixels=128 * 128)
    np.testing.assert_allclose(percent(tmp_path / "tiled"), whole, atol=0.1)


def test_nuclei_per_well(tmp_path):
    counts = {"A01_s1": 90, "A01_s2": 40, "A02_s1": 0, "A02_s2": 1, "A03_s1": None, "A03_s2": 0}
    wells = plate(tmp_path / "plate", counts, side=240)
    model = bs.fit([field(count, seed=9, side=240) for count in (80, 5, 0)])
    options = {"objects": True, "diameter": 8, "pattern": "{well}_s{field}"}
    result = bs.run_batch(wells, tmp_path / "out", model=model, **options)
    rows = result.classes.groupby(["well", "field"]).first()
    found = rows["n_objects"]
    assert list(found["A01"]) == pytest.approx([90, 40], rel=0.05)
    assert [*found["A02"], found["A03", "2"]] == [0, 1, 0]
    assert np.isnan(found["A03", "1"]) and "cannot be read" in rows["error"]["A03", "1"]
    assert len(result.objects) == found.sum()


@pytest.fixture
def scanned(tmp_path, monkeypatch):
    """The truth and the struts of a micro-CT scan, which the shell has fitted and labelled."""
    rng, shape = np.random.default_rng(0), (64, 160, 160)
    z, y, x = np.indices(shape)
    truth = np.digitize(blobs(rng, shape, 9), (0.5, 0.72)) + 1
    struts = (
        (y % 32 < 2)
        & (z % 16 >= 7)
        & (z % 16 < 9)
        & ndimage.binary_erosion(truth == 1, iterations=3)
    )
    truth[struts] = 3
    radius = np.hypot(y - 79.5, x - 79.5) / 80
    truth[radius > 1] = 0
    density = ndimage.gaussian_filter(np.array([2000.0, 2000, 6000, 11000])[truth], 0.6)
    scan = rng.normal(density * (0.9 + 0.1 * radius**2) - 3000, 500) * (truth > 0)
    (tmp_path / "scan").mkdir()
    for number, plane in enumerate(scan.astype(">i2")):
        tifffile.imwrite(
            tmp_path / "scan" / f"slice{number}.tif", plane, byteorder=">", tile=(32, 32)
        )

    read_lazily(monkeypatch, chunk_pixels=64**3)
    reading = [str(tmp_path / "scan"), "--slices", "--axes", "ZYX", "--spacing", "5,5,5"]
    model, out = ["--model", str(tmp_path / "bone.json")], tmp_path / "out"
    for command in (["fit", "--n-classes", "3"], ["segment", "--out", str(out)]):
        assert CliRunner().invoke(app, [*command, *reading, *model]).exit_code == 0
    return truth, struts


def test_phase_fractions_of_a_micro_ct_scan(tmp_path, scanned):
    classes = pd.read_csv(tmp_path / "out" / "classes.csv")
    expected = np.bincount(scanned[0].ravel())[1:]
    np.testing.assert_allclose(classes["fraction"], expected / expected.sum(), atol=0.01)


def test_a_micro_ct_scan_keeps_its_struts_and_has_no_seams(tmp_path, scanned):
    (truth, struts), out = scanned, tmp_path / "out"
    labels = np.asarray(bs.read_image(out / "scan_labels.ome.zarr").data)
    classes = pd.read_csv(out / "classes.csv")
    np.testing.assert_allclose(classes["volume_um3"], 125 * classes["pixels"])
    assert np.mean(labels[struts & (truth > 0)] > 1) > 0.9
    whole = bs.read_image(tmp_path / "scan", axes="ZYX", lazy=False)
    unseamed = bs.load_model(tmp_path / "bone.json").segment(whole).labels
    assert np.mean(labels != unseamed) < 1e-4
