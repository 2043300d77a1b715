"""LIF, CZI and ND2."""

import itertools

import liffile
import nd2
import numpy as np
import pytest
from pylibCZIrw import czi
from reading_checks import assert_reads, noise
from vendor_files import leica_series, write_lif, write_nd2

import napari_bayesseg as bs
from napari_bayesseg.files.reading import ImageFile, describe

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIZES = {"Z": 2, "Y": 0.5, "X": 0.25}


def scene_names(path):
    with ImageFile(path) as file:
        return [scene.name for scene in file.scenes]


@pytest.mark.parametrize("stored", ["TZCYX", "TCZYX", "TYCZX"])
def test_lif_in_any_order_of_scanning(tmp_path, stored):
    pixels = noise(3, 2, 4, 8, 9)
    scanned = pixels.transpose(["TCZYX".index(axis) for axis in stored])
    path = write_lif(tmp_path / "a.lif", leica_series("s", scanned, stored, SIZES))
    np.testing.assert_array_equal(liffile.imread(path), scanned)
    assert assert_reads(path, pixels, "TCZYX", (2, 0.5, 0.25)).channel_names == ("Green", "Red")


def test_lif_colours_wavelengths_and_series_that_share_a_name(tmp_path):
    colour, spectra = noise(8, 9, 3, dtype="u1"), noise(5, 2, 8, 9)
    series = [
        (colour[..., ::-1], "YXS"),
        (spectra, "LCYX"),
        (spectra[:, 0], "LYX"),
        (spectra[0], "AYX"),
    ]
    path = write_lif(tmp_path / "a.lif", *(leica_series("s", *item) for item in series))
    assert_reads(path, colour, "YXS")
    assert_reads(path, spectra.swapaxes(0, 1).reshape(10, 8, 9), "CYX", scene=1)
    assert_reads(path, spectra[:, 0], "CYX", scene=2)
    assert_reads(path, spectra[0, 1], "YX", scene=4)


def test_lif_scans_without_y(tmp_path):
    pixels = noise(3, 2, 8, 9)
    series = [leica_series("xzt", pixels, "TCZX", SIZES), leica_series("xt", pixels[0, 0], "TX")]
    path = write_lif(tmp_path / "a.lif", *series)
    with pytest.warns(UserWarning, match="rows are depths"):
        assert_reads(path, pixels, "TCYX", (2, 0.25))
    with pytest.warns(UserWarning, match="rows are times"):
        assert_reads(path, pixels[0, 0], "YX", scene=1)


def tile_scan(path, tiles, corners, swap=0, flip_x=0, flip_y=0):
    listed = ""
    for row, column in corners:
        y, x = row * SIZES["Y"] * (-1) ** flip_y, column * SIZES["X"] * (-1) ** flip_x
        x, y = (y, x) if swap else (x, y)
        listed += f'<Tile PosX="{0.03 + x * 1e-6}" PosY="{0.02 + y * 1e-6}"/>'
    flags = f'FlipX="{flip_x}" FlipY="{flip_y}" SwapXY="{swap}"'
    attachment = f'<Attachment Name="TileScanInfo" {flags}>{listed}</Attachment>'
    return write_lif(path, leica_series("scan", tiles, "MCYX", SIZES, attachment))


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=3)))
def test_lif_tiles_overlap_as_the_stage_says(tmp_path, flags):
    whole, corners = noise(2, 38, 84), [(0, 0), (0, 27), (0, 54), (18, 54), (18, 27), (18, 0)]
    tiles = [whole[:, row : row + 20, column : column + 30] for row, column in corners]
    assert_reads(tile_scan(tmp_path / "a.lif", tiles, corners, *flags), whole, "CYX", (0.5, 0.25))


def test_lif_positions_that_lie_apart_or_are_unknown_are_scenes(tmp_path):
    tiles = noise(3, 2, 20, 30)
    path = tile_scan(tmp_path / "a.lif", tiles, [(0, 0), (9000, 500), (0, 30)])
    assert scene_names(path) == ["scan position 0", "scan position 1"]
    assert_reads(path, np.concatenate(tiles[::2], axis=-1), "CYX", (0.5, 0.25))
    assert_reads(path, tiles[1], "CYX", (0.5, 0.25), scene=1)
    assert describe(tile_scan(tmp_path / "b.lif", tiles, [(0, 0)] * 3)).n_scenes == 3


def test_a_truncated_lif_keeps_its_whole_series(tmp_path):
    path = write_lif(tmp_path / "a.lif", *[leica_series("s", noise(8, 9), "YX")] * 2)
    path.write_bytes(path.read_bytes()[:-1])
    assert_reads(path, noise(8, 9), "YX")
    with pytest.raises(bs.InputError, match="ends too soon"):
        bs.read_image(path, scene=1)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_czi_colours_and_a_size_of_exactly_one(tmp_path, dtype):
    pixels, path = noise(40, 50, 3, dtype=dtype), tmp_path / "é.czi"
    with czi.create_czi(str(path)) as file:
        file.write(np.ascontiguousarray(pixels[..., ::-1]))
        file.write_metadata(scale_x=1e-6, scale_y=1e-6)
    image = assert_reads(path, pixels, "YXS", (1, 1))
    np.testing.assert_array_equal(bs.read_image(path, lazy=True).data[..., 0], image.data[..., 0])


def test_czi_scenes_have_their_own_tiles_and_depths(tmp_path):
    mosaic, stack, path = noise(2, 20, 50, 1), noise(2, 3, 8, 9, 1), tmp_path / "a.czi"
    with czi.create_czi(str(path)) as file:
        for c, left in itertools.product(range(2), (0, 20)):
            file.write(mosaic[c, :, left : left + 30], (left - 7, -3), {"C": c, "Z": 0})
        for c, z in np.ndindex(2, 3):
            file.write(stack[c, z], (10, 0), {"C": c, "Z": z + 1}, scene=1)
        file.write_metadata(
            channel_names={0: "DAPI", 1: "GFP"}, scale_x=25e-8, scale_y=5e-7, scale_z=2e-6
        )
    assert assert_reads(path, mosaic[..., 0], "CYX", (0.5, 0.25)).channel_names == ("DAPI", "GFP")
    assert_reads(path, stack[..., 0], "CZYX", (2, 0.5, 0.25), scene=1)


def test_a_stopped_czi_keeps_its_whole_frames_and_has_no_size(tmp_path):
    pixels, path = noise(3, 2, 8, 9, 1), tmp_path / "a.czi"
    with czi.create_czi(str(path)) as file:
        for t, c in list(np.ndindex(3, 2))[:-1]:
            file.write(pixels[t, c], plane={"T": t, "C": c})
    with pytest.warns(UserWarning, match="stopped after 2 of 3 frames"):
        assert_reads(path, pixels[:2, ..., 0], "TCYX")


TIMES = (1, {"uiCount": 3, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 3.0})
PLACES = (2, {"Points": {"a": {"dPosName": "A01"}, "b": {"dPosX": 5.0}}})
DEPTHS = (4, {"uiCount": 4, "dZStep": 2.0})


def test_nd2_positions_are_scenes(tmp_path):
    pixels = noise(3, 2, 4, 8, 9, 2)
    frames, loops = pixels.reshape(-1, 8, 9, 2), [TIMES, PLACES, DEPTHS]
    path = write_nd2(tmp_path / "a.nd2", frames, loops, ("DAPI", "GFP"), 1.0)
    assert scene_names(path) == ["A01", "XYPos:1"]
    expected = np.moveaxis(pixels[:, 1], -1, 1)
    np.testing.assert_array_equal(nd2.imread(path)[:, 1].swapaxes(1, 2), expected)
    assert assert_reads(path, expected, "TCZYX", (2, 1, 1), scene=1).channel_names == (
        "DAPI",
        "GFP",
    )
    write_nd2(path, frames[:-1], loops, ("DAPI", "GFP"), 1.0)
    with pytest.warns(UserWarning, match="stopped after 2 of 3 frames"):
        assert_reads(path, expected[:2], "TCZYX", (2, 1, 1), scene=1)


def test_nd2_colours_and_no_size(tmp_path):
    frames = noise(1, 8, 9, 3)
    assert_reads(write_nd2(tmp_path / "a.nd2", frames), frames[0, ..., ::-1], "YXS")
