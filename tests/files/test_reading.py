import sys

import imagecodecs
import ngff_zarr
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from micromanager import write_stack
from reading_checks import assert_reads, noise

import napari_bayesseg as bs
from napari_bayesseg.files.labels import is_ours
from napari_bayesseg.files.reading import ImageFile, describe
from napari_bayesseg.inputs.windows import Windows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "storage",
    [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}],
)
@pytest.mark.parametrize(
    ("unit", "scale"),
    [("\\u00B5m", 1), ("microns", 1), ("nm", 1e-3), ("\\u00C5", 1e-4), ("\\u212B", 1e-4)],
)
def test_imagej_hyperstack(tmp_path, storage, unit, scale):
    pixels, path = noise(2, 3, 4, 40, 50), tmp_path / "a.tif"
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 2.0}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(4, 2), metadata=metadata, **storage)
    assert_reads(path, pixels, "TZCYX", (2 * scale, 0.5 * scale, 0.25 * scale))


@pytest.mark.parametrize(
    "storage",
    [{}, {"compression": "zlib", "rowsperstrip": 256}, {"compression": "zlib", "tile": (512, 512)}],
)
def test_windows_that_cut_through_tiles_and_strips(tmp_path, storage):
    pixels = noise(2, 700, 600)
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"axes": "ZYX"}, **storage)
    store = Windows.of(bs.read_image(tmp_path / "a.ome.tif", lazy=True).data, "ZYX").store
    for window in (np.s_[1:, 500:520, 3:590], np.s_[0, 699], np.s_[:, :10, 550:]):
        np.testing.assert_array_equal(store[window], pixels[window])


def test_ome_scenes_each_have_their_own_units_and_channels(tmp_path):
    first, second, path = noise(2, 30, 40), noise(5, 20, 20), tmp_path / "é =a.ome.tif"
    with tifffile.TiffWriter(path) as file:
        sizes = {f"PhysicalSize{a}{u}": v for a in "YX" for u, v in (("", 250), ("Unit", "nm"))}
        file.write(first, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes})
        file.write(second, metadata={"axes": "ZYX", **{f"PhysicalSize{a}": 3 for a in "ZYX"}})
    image = assert_reads(path, first, "CYX", (0.25, 0.25))
    assert (image.name, image.channel_names) == ("é =a", ("DAPI", "GFP"))
    assert_reads(path, second, "ZYX", (3, 3, 3), scene=1)
    with pytest.raises(bs.InputError, match="from 0 to 1"):
        bs.read_image(path, scene=2)


def test_pyramid_levels_scale_the_pixel_size(tmp_path):
    pixels, path = noise(101, 130, 3, dtype="u1"), tmp_path / "slide.ome.tif"
    with tifffile.TiffWriter(path) as file:
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        file.write(pixels, subifds=1, tile=(32, 32), metadata=sizes)
        file.write(pixels[::4, ::4], subfiletype=1, tile=(32, 32))
        file.write(pixels[::8, ::8], metadata={"Name": "thumbnail"})
    assert_reads(path, pixels, "YXS", (0.5, 0.5))
    assert_reads(path, pixels[::4, ::4], "YXS", (2, 2), level=1)
    assert (describe(path).n_scenes, describe(path).n_levels) == (1, 2)
    with pytest.raises(bs.InputError, match="`level` is 2"):
        bs.read_image(path, level=2)


def test_aperio_slide_leaves_out_its_thumbnail(tmp_path):
    pixels, path = noise(64, 96, 3, dtype="u1"), tmp_path / "slide.svs"
    text = "Aperio Image Library v10\r\n96x64|AppMag = 20|MPP = 0.4990"
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, tile=(32, 32), description=text, metadata=None)
        file.write(pixels[::5, ::5], description=text, metadata=None)
    assert_reads(path, pixels, "YXS", (0.499, 0.499))
    assert describe(path).n_scenes == 1


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (1200, 1200), "resolutionunit": "inch"}, None),
        ({"resolution": (20000, 20000), "resolutionunit": "centimeter"}, (0.5, 0.5)),
        ({"resolution": (300, 300), "imagej": True, "metadata": {"unit": "inch"}}, None),
        ({"resolution": (28.3465, 28.3465), "imagej": True, "metadata": {"unit": "cm"}}, None),
        ({"resolution": (50800, 50800), "imagej": True, "metadata": {"unit": "inch"}}, (0.5, 0.5)),
        (
            {"resolution": (0.01181, 0.01181), "imagej": True, "metadata": {"unit": "um"}},
            (1 / 0.01181,) * 2,
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 84.7, "PhysicalSizeY": 84.7}}, (84.7, 84.7)),
    ],
)
def test_a_printers_resolution_is_no_calibration(tmp_path, options, spacing):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), **options)
    assert_reads(tmp_path / "a.tif", noise(8, 9), "YX", spacing)


def palette_picture(indices, colours):
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(np.asarray(colours, "u1").tobytes())
    return picture


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_a_palette_of_greys_gives_the_greys(tmp_path, name):
    indices, greys = noise(8, 9, dtype="u1"), np.random.default_rng(1).permutation(256)
    palette_picture(indices, greys.repeat(3)).save(tmp_path / name)
    assert_reads(tmp_path / name, greys[indices], "YX")
    palette_picture(indices % 2, [255] * 3 + [0] * 3).save(tmp_path / name)
    assert_reads(tmp_path / name, 255 * (indices % 2 == 0), "YX")


@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
def test_a_palette_of_colours_gives_the_colours(tmp_path, name):
    indices, colours = noise(8, 9, dtype="u1"), noise(256, 3)
    palette_picture(indices, colours).save(tmp_path / name)
    assert_reads(tmp_path / name, colours[indices], "YXS")


def test_a_palette_keeps_its_transparent_entry(tmp_path):
    indices, colours = noise(8, 9, dtype="u1") % 2, np.array([[9, 8, 7, 255], [1, 2, 3, 0]])
    palette_picture(indices, colours[:, :3]).save(tmp_path / "a.png", transparency=1)
    assert_reads(tmp_path / "a.png", colours[indices], "YXS")


def test_a_microscopes_lookup_table_leaves_the_intensities(tmp_path):
    pixels, ramp = noise(8, 9, dtype="u1"), np.arange(256, dtype="u2") * 257
    tifffile.imwrite(tmp_path / "inverted.tif", pixels, imagej=True, colormap=[ramp[::-1]] * 3)
    tifffile.imwrite(
        tmp_path / "green.tif", pixels, metadata=None, colormap=[0 * ramp, ramp, 0 * ramp]
    )
    for name in ("inverted.tif", "green.tif"):
        assert_reads(tmp_path / name, pixels, "YX")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_grey_with_opacity_keeps_its_depth(tmp_path, dtype):
    pixels = noise(8, 9, 2, dtype=dtype) * (1 if dtype == "u1" else 201)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert assert_reads(tmp_path / "a.png", pixels[..., 0], "YX").data.dtype == dtype


def test_samples_that_are_not_colours_are_channels(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9, 3), **options)
    assert_reads(tmp_path / "a.tif", noise(8, 9, 3), "YXC")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3), (8, 9, 4)])
def test_png_keeps_every_bit(tmp_path, shape, dtype):
    pixels = noise(*shape, dtype=dtype)
    (tmp_path / "a.PNG").write_bytes(imagecodecs.png_encode(pixels))
    assert_reads(tmp_path / "a.PNG", pixels, "YXS"[: len(shape)])


def test_jpeg(tmp_path):
    PIL.Image.new("RGB", (16, 8), (200, 100, 50)).save(tmp_path / "a.jpg", dpi=(300, 300))
    image = bs.read_image(tmp_path / "a.jpg")
    assert (image.axes, image.spacing) == ("YXS", None)
    np.testing.assert_allclose(image.data[4, 4], (200, 100, 50), atol=3)


def test_unnamed_axes_are_never_guessed_in_silence(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(1, 5, 8, 9))
    with pytest.warns(UserWarning, match="length 5 has no name"):
        assert bs.read_image(path).axes == "ZYX"
    assert_reads(path, noise(5, 8, 9), "TYX", axes="TYX")
    tifffile.imwrite(path, noise(2, 5, 8, 9))
    with pytest.raises(bs.InputError, match="Name them with `axes`"):
        bs.read_image(path)
    with pytest.raises(bs.InputError, match="needs 4 letters"):
        bs.read_image(path, axes="ZYX")


def test_no_depth_is_invented(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(5, 8, 9), metadata=metadata)
    with pytest.warns(UserWarning, match=r"0\.5 um wide"):
        assert bs.read_image(tmp_path / "a.ome.tif").spacing is None
    assert_reads(tmp_path / "a.ome.tif", noise(5, 8, 9), "TYX", (0.5, 0.5), axes="TYX")


def test_micromanager_positions_are_scenes_and_a_stopped_run_keeps_its_frames(tmp_path):
    pixels = noise(2, 3, 2, 8, 10)
    paths = [tmp_path / f"run_MMStack_Pos{position}.ome.tif" for position in range(2)]
    summary = {"Frames": 5, "Channels": 2, "Positions": 2, "ChNames": ["DAPI", "GFP"]}
    for position, path in enumerate(paths):
        planes = {(c, 0, t, position): pixels[position, t, c] for t, c in np.ndindex(3, 2)}
        write_stack(path, planes, **summary)
    with ImageFile(paths[0]) as file:
        assert [scene.home for scene in file.scenes] == paths
    with pytest.warns(UserWarning, match="stopped after 3 of 5 frames"):
        image = assert_reads(paths[0], pixels[1], "TCYX", (0.65, 0.65), scene=1)
    assert image.channel_names == ("DAPI", "GFP")


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    pixels, path = noise(1, 2, 6, 40, 48), tmp_path / "a.ome.zarr"
    scale, units = {"z": 2000, "y": 500, "x": 500}, dict.fromkeys("zyx", "nanometer")
    image = ngff_zarr.to_ngff_image(pixels, tuple("tczyx"), scale, axes_units=units)
    method = ngff_zarr.Methods.ITKWASM_BIN_SHRINK
    pyramid = ngff_zarr.to_multiscales(image, [{"z": 1, "y": 2, "x": 2}], method, chunks=16)
    ngff_zarr.to_ngff_zarr(path, pyramid, version=version)
    assert_reads(path, pixels[0], "CZYX", (2, 0.5, 0.5))
    assert_reads(path, np.asarray(pyramid.images[1].data[0]), "CZYX", (2, 1, 1), level=1)


def test_every_field_of_a_plate_is_a_scene(tmp_path):
    wells = [{"path": "A/2"}, {"path": "A/10"}]
    plate = zarr.create_group(tmp_path / "p.zarr", attributes={"ome": {"plate": {"wells": wells}}})
    for number, well in enumerate(wells):
        plate.create_group(well["path"], attributes={"ome": {"well": {"images": [{"path": "0"}]}}})
        bs.write_labels(noise(8, 9) + number, tmp_path / "field.zarr")
        (tmp_path / "field.zarr").rename(tmp_path / "p.zarr" / well["path"] / "0")
    with ImageFile(tmp_path / "p.zarr") as file:
        assert [scene.name for scene in file.scenes] == ["A/2/0", "A/10/0"]
    assert_reads(tmp_path / "p.zarr", noise(8, 9) + 1, "YX", scene=1)


def test_large_files_open_lazily_and_absurd_ones_are_refused(tmp_path):
    options = {"chunks": (64, 64, 64), "dtype": ">i2", "dimension_names": "zyx", "overwrite": True}
    zarr.create_array(tmp_path / "a.zarr", shape=(2000,) * 3, **options)
    data = bs.read_image(tmp_path / "a.zarr").data
    assert data.chunksize == (256, 256, 256) and data[5, 5, 5].compute() == 0
    zarr.create_array(tmp_path / "a.zarr", shape=(10**9,) * 3, **options)
    with pytest.raises(bs.InputError, match="claims the shape"):
        bs.read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("side", [9000, 200_000, 2**31 - 1])
def test_a_tiff_header_that_claims_a_huge_image(tmp_path, side, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(8, 9), metadata=None, compression=compression)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(side)
    with pytest.raises(bs.InputError):
        bs.read_image(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "flavour",
    [{"imagej": True}, {"ome": True}, {}, {"metadata": None}],
    ids=["imagej", "ome", "shaped", "plain"],
)
def test_a_truncated_tiff_is_refused_unless_all_of_it_is_there(tmp_path, flavour, compression):
    pixels, path = noise(6, 20, 20), tmp_path / "a.tif"
    options = {"metadata": {"axes": "ZYX", "unit": "um"}, **flavour}
    tifffile.imwrite(path, pixels, compression=compression, **options)
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        try:
            image = bs.read_image(path, axes="ZYX" if "metadata" in flavour else None)
        except bs.InputError as error:
            assert "a.tif" in str(error)
        else:
            np.testing.assert_array_equal(image.data, pixels)


def test_damage_that_shows_only_when_a_chunk_is_read(tmp_path):
    bs.write_labels(noise(8, 9), tmp_path / "a.zarr")
    (tmp_path / "a.zarr/0/c/0/0").write_bytes(b"damaged")
    with pytest.raises(bs.InputError, match=r"a\.zarr cannot be read"):
        bs.read_image(tmp_path / "a.zarr", lazy=True).data.compute()


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.nd2", "a.lif", "a.zarr", "a.doc"])
def test_a_file_that_is_not_an_image(tmp_path, name):
    with pytest.raises(bs.InputError, match="There is no file"):
        bs.read_image(tmp_path / name)
    (tmp_path / name).write_text("not an image at all")
    with pytest.raises(bs.InputError, match=name):
        bs.read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module", "library"),
    [("a.czi", "zeiss", "pylibCZIrw"), ("a.lif", "leica", "liffile"), ("a.nd2", "nikon", "nd2")],
)
def test_a_missing_reader_says_what_to_install(tmp_path, monkeypatch, name, module, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"napari_bayesseg.files.{module}", raising=False)
    (tmp_path / name).touch()
    with pytest.raises(bs.InputError, match=f"pip install {library}`"):
        bs.read_image(tmp_path / name)


def test_damaged_is_said_only_of_damaged_files(tmp_path, monkeypatch):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(3, 20, 20), imagej=True)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(bs.InputError, match="It is damaged"):
        bs.read_image(path)
    tifffile.imwrite(path, noise(8, 9), compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.THUNDERSCAN)
    PIL.Image.new("L", (64, 64)).save(tmp_path / "a.png")
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 100)
    zarr.create_group(tmp_path / "a.zarr")
    for name, cause in (
        ("a.tif", "THUNDERSCAN"),
        ("a.png", "too many pixels"),
        ("a.zarr", "no image"),
    ):
        with pytest.raises(bs.InputError, match=cause) as caught:
            bs.read_image(tmp_path / name)
        assert "damaged" not in str(caught.value)


def test_the_librarys_log_is_quiet_for_us_and_not_for_others(tmp_path, caplog):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(8, 9), extratags=[(65000, "s", 0, "some long text", True)])
    with tifffile.TiffFile(path) as file:
        at = file.pages.first.tags[65000].offset
    path.write_bytes(path.read_bytes()[: at + 2] + b"\x63\0" + path.read_bytes()[at + 4 :])
    assert_reads(path, noise(8, 9), "YX")
    assert not is_ours(path) and caplog.records == []
    tifffile.imread(path)
    assert "invalid data type" in caplog.text


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_lazy_image_never_reads_the_file_that_replaced_its_own(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), compression=compression)
    old = bs.read_image(tmp_path / "a.tif", lazy=True).data
    np.testing.assert_array_equal(old, noise(8, 9))
    tifffile.imwrite(tmp_path / "a.tif", noise(12, 9) + 1, compression=compression)
    with pytest.raises(bs.InputError, match="changed since it was opened"):
        old.compute()
    assert_reads(tmp_path / "a.tif", noise(12, 9) + 1, "YX")


@pytest.fixture
def slices(tmp_path):
    for number, plane in enumerate(noise(12, 8, 9, dtype="i2")):
        tifffile.imwrite(tmp_path / f"scan 2_{number}.tif", plane, byteorder=">")
    (tmp_path / "._scan 2_0.tif").write_text("left by macOS")
    (tmp_path / "scan.log").touch()
    return tmp_path


def test_a_folder_of_slices_is_a_stack_in_numerical_order(slices):
    assert_reads(slices, noise(12, 8, 9), "ZYX", axes="ZYX")
    PIL.Image.new("L", (4, 4)).save(slices / "preview.bmp")
    assert "1 of the folder's images" in describe(slices).notes[0]


def test_a_folder_that_is_not_one_stack(slices):
    tifffile.imwrite(slices / "scan 2_12.tif", noise(9, 9, dtype="i2"))
    with pytest.raises(bs.InputError, match=r"The slice scan 2_12\.tif"):
        bs.read_image(slices, axes="ZYX")
    (slices / "scan 2_4.tif").unlink()
    with pytest.raises(bs.InputError, match=r"gap after scan 2_3\.tif"):
        bs.read_image(slices)
    tifffile.imwrite(slices / "scan 3_0.tif", noise(8, 9))
    with pytest.raises(bs.InputError, match="not one series"):
        bs.read_image(slices)
