"""TIFF's ways of storing pixels and pixel sizes, and OME-TIFF's of naming and sharing them out."""

import json
import struct

import numpy as np
import pytest
import tifffile
from reading_checks import assert_reads, noise

import napari_bayesseg as bs
from napari_bayesseg.files.reading import ImageFile, describe
from napari_bayesseg.inputs.windows import Windows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OME = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'


@pytest.mark.parametrize(
    ("shape", "axes", "storage"),
    [
        ((50, 70, 3), "YXS", {"compression": "jpeg", "tile": (16, 32)}),
        ((50, 70, 3), "YXS", {"compression": "jpeg", "rowsperstrip": 16}),
        ((3, 50, 70), "SYX", {"compression": "lzw", "photometric": "rgb", "rowsperstrip": 7}),
        ((2, 3, 50, 70), "TSYX", {"tile": (32, 16), "photometric": "rgb"}),
        ((5, 50, 70), "ZYX", {"compression": "zlib", "tile": (2, 16, 16), "volumetric": True}),
        ((5, 50, 70), "ZYX", {"compression": "zstd", "predictor": True, "byteorder": ">"}),
        ((5, 1, 70), "ZYX", {"compression": "packbits"}),
    ],
)
def test_any_window_is_what_tifffile_decodes(tmp_path, rng, shape, axes, storage):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(*shape, dtype="u1"), metadata={"axes": axes}, **storage)
    pixels = tifffile.imread(path)
    assert_reads(path, pixels, axes)
    store = Windows.of(bs.read_image(path, lazy=True).data, axes).store
    for _ in range(20):
        window = tuple(slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in shape)
        np.testing.assert_array_equal(store[window], pixels[window])


def test_bits_and_tiles_that_were_left_out(tmp_path):
    mask = noise(20, 30) > 100
    tifffile.imwrite(tmp_path / "a.tif", mask, rowsperstrip=3)
    assert_reads(tmp_path / "a.tif", mask, "YX")
    tiles = iter([noise(16, 16), None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(32, 16), dtype="u2", tile=(16, 16))
    assert_reads(tmp_path / "a.tif", np.pad(noise(16, 16), ((0, 16), (0, 0))), "YX")


@pytest.mark.parametrize("name", ["Overview", "Map", "Label", "label image", "Probability"])
def test_a_series_is_a_scene_whatever_its_name(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(noise(20, 20))
        file.write(noise(8, 9), metadata={"Name": name})
    assert_reads(tmp_path / "a.ome.tif", noise(8, 9), "YX", scene=1)


def test_names_that_look_like_numbers_stay_as_written(tmp_path):
    names = {"axes": "CYX", "Channel": {"Name": ["007", "1e3"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(2, 8, 9), metadata=names)
    assert describe(tmp_path / "a.ome.tif").channel_names == ("007", "1e3")


@pytest.mark.parametrize(
    "options",
    [
        {"extratags": [(51123, "s", 0, json.dumps({"PixelSize_um": 0.325}), True)]},
        {"extratags": [(51123, "s", 0, json.dumps({"PixelSizeUm": "0.325"}), True)], "ome": True},
        {
            "imagej": True,
            "metadata": {"Info": '{"PixelSizeUm": 0, "Summary": {"PixelSize_um": 0.325}}'},
        },
    ],
)
def test_micromanagers_pixel_size_in_a_single_plane(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), **options)
    assert_reads(tmp_path / "a.tif", noise(8, 9), "YX", (0.325, 0.325))


@pytest.mark.parametrize(("state", "spacing"), [("on", (0.65, 0.32)), ("off", None)])
def test_metamorphs_xml(tmp_path, state, spacing):
    props = [
        ("state", "bool", state),
        ("x", "float", 0.32),
        ("y", "float", 0.65),
        ("units", "string", "um"),
    ]
    text = "".join(
        '<prop id="spatial-calibration-{}" type="{}" value="{}"/>'.format(*p) for p in props
    )
    text = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
    tifffile.imwrite(
        tmp_path / "a.tif", noise(8, 9), description=text, software="MetaSeries", metadata=None
    )
    assert_reads(tmp_path / "a.tif", noise(8, 9), "YX", spacing)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the tags before they are mended
@pytest.mark.parametrize(("state", "spacing"), [(1, (1.5, 0.25, 6.25)), (0, None)])
def test_metamorphs_stack(tmp_path, state, spacing):
    """The first private tag lists properties by number, and the second each plane's depth."""
    path, pixels = tmp_path / "a.stk", noise(2, 8, 9)
    planes = (3, 2, 2454000, 1, 2454000, 1) * 2
    tags = [(33628, "2I", 4, (0,) * 8, True), (33629, "2I", 6, planes, True)]
    tifffile.imwrite(path, pixels, extratags=tags, metadata=None)
    with tifffile.TiffFile(path) as file:
        listing, depths = (file.pages.first.tags[code] for code in (33628, 33629))
    data = bytearray(path.read_bytes())
    end = len(data)
    struct.pack_into("<HI", data, listing.offset + 2, 4, 4)
    struct.pack_into("<8I", data, listing.valueoffset, 3, state, 4, end, 5, end + 8, 6, end + 16)
    struct.pack_into("<I", data, depths.offset + 4, 2)
    path.write_bytes(data + struct.pack("<5I", 25, 4, 1, 4, 3) + b"um\0")
    assert_reads(path, pixels, "ZYX", spacing)


def test_modulo_wavelengths_and_lifetimes_are_channels(tmp_path):
    pixels, path = noise(2, 3, 5, 8, 9), tmp_path / "a.ome.tif"
    tifffile.imwrite(path, pixels, metadata={"axes": "TCEYX"})
    assert_reads(path, pixels.reshape(2, 15, 8, 9), "TCYX")
    tifffile.imwrite(path, pixels, metadata={"axes": "CTHYX"})
    assert_reads(path, pixels.swapaxes(1, 2).reshape(10, 3, 8, 9), "CTYX")


@pytest.mark.parametrize("axis", "APRQ")
def test_other_modulo_axes_are_scenes(tmp_path, axis):
    pixels, path = noise(2, 2, 3, 2, 8, 9), tmp_path / "a.ome.tif"
    tifffile.imwrite(path, pixels, compression="zlib", metadata={"axes": f"TZ{axis}CYX"})
    assert describe(path).n_scenes == 3
    assert_reads(path, pixels[:, :, 2], "TZCYX", scene=2)


def write_set(folder, stacks, holder):
    """A file for each plane of each stack. `holder` has the metadata: if None, every file."""
    images, planes = "", {}
    for well, stack in stacks.items():
        names = [f"{well}_z{z}.ome.tif" for z in range(len(stack))]
        planes |= dict(zip(names, stack, strict=True))
        data = "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
            f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
            for z, name in enumerate(names)
        )
        images += (
            f'<Image ID="Image:{well}" Name="{well}"><Pixels DimensionOrder="XYZCT" Type="uint16" '
            f'SizeX="{stack.shape[2]}" SizeY="{stack.shape[1]}" SizeZ="{len(stack)}" SizeC="1" '
            f'SizeT="1" PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeZ="2">{data}'
            "</Pixels></Image>"
        )
    folder.mkdir(exist_ok=True)
    link = f'<BinaryOnly MetadataFile="{holder}" UUID="urn:uuid:{holder}"/>'
    for name, plane in planes.items():
        text = OME.format(name, images if holder in (name, None) else link)
        tifffile.imwrite(folder / name, plane, description=text, metadata=None)
    if holder and holder not in planes:
        (folder / holder).write_text(OME.format(holder, images))


HOLDERS = [None, "A_z0.ome.tif", "A_z1.ome.tif", "set.companion.ome"]


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_file_of_a_set_opens_the_whole_image(tmp_path, holder):
    write_set(tmp_path, {"A": noise(3, 8, 9)}, holder)
    for path in [*tmp_path.iterdir(), tmp_path]:
        assert_reads(path, noise(3, 8, 9), "ZYX", (2, 0.5, 0.5))
    with ImageFile(tmp_path / "A_z0.ome.tif") as file:
        assert file.continuations() == set(tmp_path.iterdir()) - {tmp_path / "A_z0.ome.tif"}


def test_a_part_opens_its_own_well(tmp_path):
    write_set(tmp_path, {"A": noise(2, 8, 9), "B": noise(3, 8, 9) + 1}, "set.companion.ome")
    assert describe(tmp_path / "set.companion.ome").n_scenes == 2
    (tmp_path / "A_z1.ome.tif").unlink()
    assert_reads(tmp_path / "B_z2.ome.tif", noise(3, 8, 9) + 1, "ZYX", (2, 0.5, 0.5))


def test_a_missing_file_of_a_set_is_named(tmp_path):
    write_set(tmp_path, {"A": noise(3, 8, 9)}, "set.companion.ome")
    (tmp_path / "A_z1.ome.tif").unlink()
    with pytest.raises(bs.InputError, match=r"in A_z1\.ome\.tif, which is missing"):
        bs.read_image(tmp_path / "A_z0.ome.tif")
    (tmp_path / "set.companion.ome").unlink()
    with pytest.warns(UserWarning, match=r"set\.companion\.ome, which is missing"):
        assert_reads(tmp_path / "A_z2.ome.tif", noise(3, 8, 9)[2], "YX")


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_batch_counts_each_plane_of_a_set_once(tmp_path, holder):
    stacks = {"A": noise(3, 20, 24), "B": noise(2, 20, 24), "C": noise(1, 20, 24)}
    write_set(tmp_path / "in", stacks, holder)
    found = bs.run_batch(tmp_path / "in", tmp_path / "out", fit_each=True, n_classes=2)
    pixels = found.classes.groupby("file")["pixels"].sum().to_dict()
    assert pixels == {f"{well}_z0.ome.tif": stack.size for well, stack in stacks.items()}
    assert len(found.images) == 3


def test_a_batch_redoes_a_set_when_a_later_file_changes(tmp_path):
    stack, means = noise(3, 20, 24), []
    write_set(tmp_path / "in", {"A": stack}, "set.companion.ome")
    for _ in range(2):
        found = bs.run_batch(tmp_path / "in", tmp_path / "out", fit_each=True, n_classes=1)
        means.append(found.classes["mean_intensity"].item())
        tifffile.memmap(tmp_path / "in/A_z2.ome.tif")[:] = stack[2] + 30
        (tmp_path / "in/A_z2.ome.tif").touch()
    assert means[1] - means[0] == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, bool])
def test_white_is_zero_reads_as_the_picture(tmp_path, dtype):
    stored, path = (np.arange(48).reshape(6, 8) % 5).astype(dtype), tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="miniswhite", software="a scanner")
    for lazy in (False, True):
        assert np.array_equal(bs.read_image(path, lazy=lazy).data, ~stored)


def test_masks_of_imagej_and_of_tifffile_are_not_inverted(tmp_path):
    mask, path = np.eye(8, dtype=bool), tmp_path / "a.tif"
    tifffile.imwrite(path, mask)
    assert np.array_equal(bs.read_image(path).data, mask)
    options = {"photometric": "miniswhite", "description": "ImageJ=1.54f\n", "metadata": None}
    tifffile.imwrite(path, mask * np.uint8(255), **options)
    assert np.array_equal(bs.read_image(path).data > 0, mask)
