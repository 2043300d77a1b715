"""The OME-XML of an OME-TIFF, which may lie in another file of the same set."""

from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from .container import Unreadable
from .formats import COMPANION, explained


class OpenTiff(NamedTuple):
    """A TIFF with its OME-XML.

    Attributes
    ----------
    file : tifffile.TiffFile
    xml : Element or None
    source : Path or None
        The other file that `xml` came from.
    shared : set of Path
        Files of the same set that hold images which `xml` leaves out.
    """

    file: Any
    xml: Element | None
    source: Path | None = None
    shared: frozenset[Path] = frozenset()
    notes: tuple[str, ...] = ()


def open_tiff(path: Path) -> OpenTiff:
    """Open a TIFF or a companion file. tifffile follows neither companions nor `BinaryOnly`."""
    if path.suffix.lower() == COMPANION:
        xml = _read(path)
        held = [path.parent / name for name in _file_names(xml)]
        if (first := next(filter(Path.is_file, held), None)) is None:
            raise Unreadable(
                "it is metadata, and none of its TIFFs lies beside it. Put them there."
            )
        return OpenTiff(_described_by(first, xml), xml, path)
    file = tifffile.TiffFile(path)
    own = _parsed(file)
    if own is None or (link := own.find("{*}BinaryOnly")) is None or file.is_mmstack:
        return OpenTiff(file, own)
    source = path.parent / link.get("MetadataFile", "")
    if not source.is_file():
        note = f"Its metadata are in {source.name}, which is missing, so it is read on its own."
        return OpenTiff(file, None, notes=(note,))
    file.close()
    xml, shared = _read(source), set()
    # A part of a plate stands for the images that it holds planes of, and not for the first well.
    for image in xml.findall("{*}Image"):
        if not any(
            item.text == own.get("UUID") or item.get("FileName") == path.name
            for item in image.iterfind(".//{*}UUID")
        ):
            xml.remove(image)
            shared |= {source, *(path.parent / name for name in _file_names(image))}
    # tifffile takes the root's UUID for that of the file which it has open.
    xml.set("UUID", own.get("UUID", ""))
    return OpenTiff(_described_by(path, xml), xml, source, frozenset(shared))


def image_of(xml: Element, series: Any, folder: Path) -> Element:
    """The element that describes a series. tifffile skips images whose pixels it cannot find."""
    images = [
        image
        for image in xml.iterfind("{*}Image")
        if image.find("{*}Pixels/{*}TiffData") is not None
    ]
    every = series.parent.series
    if len(images) > len(every):
        images = [i for i in images if not _file_names(i) or missing(i, folder) != _file_names(i)]
    named = [image for image in images if image.get("Name") == series.name]
    return named[0] if len(named) == 1 else images[every.index(series)]


def missing(element: Element, folder: Path) -> list[str]:
    """The files that an image's planes are said to be in, and that are not there."""
    return [name for name in _file_names(element) if not (folder / name).is_file()]


def _file_names(element: Element) -> list[str]:
    items = element.iterfind(".//{*}TiffData/{*}UUID[@FileName]")
    return list(dict.fromkeys(item.attrib["FileName"] for item in items))


def _read(path: Path) -> Element:
    if path.suffix.lower() not in (".tif", ".tiff", ".btf", ".tf2", ".tf8"):
        with explained(path):
            return ElementTree.parse(path).getroot()
    with tifffile.TiffFile(path) as file:
        if (xml := _parsed(file)) is None:
            raise Unreadable(
                f"its metadata should be in {path.name}, which has none. Restore that."
            )
        return xml


def _parsed(file: Any) -> Element | None:
    """None also for XML that is not well formed, which tifffile then passes over too."""
    try:
        return ElementTree.fromstring(file.ome_metadata or "")
    except ElementTree.ParseError:
        return None


def _described_by(path: Path, xml: Element) -> Any:
    return tifffile.TiffFile(path, omexml=ElementTree.tostring(xml, "unicode"))
