"""Small LIF and ND2 files, laid out as their formats are. Their libraries cannot write them."""

import struct

import numpy as np

LEICA_NUMBERS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "L": 5, "A": 6, "M": 10}


def leica_series(name, pixels, axes, sizes=None, attachment=""):
    """`axes` are in the order stored. C is channels, S is blue, green and red, L is wavelength."""
    pixels = np.ascontiguousarray(pixels)
    channels, dimensions = [(0, 0, "Gray")], ""
    for axis, length, stride in zip(axes, pixels.shape, pixels.strides, strict=True):
        if axis == "C":
            channels = [(0, c * stride, ("Green", "Red")[c]) for c in range(length)]
        elif axis == "S":
            channels = [(3 - s, s * stride, ("Blue", "Green", "Red")[s]) for s in range(3)]
        else:
            metres = (sizes or {}).get(axis, 0) * 1e-6 * (length - 1)
            dimensions += (
                f'<DimensionDescription DimID="{LEICA_NUMBERS[axis]}" NumberOfElements="{length}" '
                f'Origin="0" Length="{metres}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            )
    listed = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{8 * pixels.itemsize}" '
        f'NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="{colour}" '
        f'IsLUTInverted="0" BytesInc="{offset}" BitInc="0"/>'
        for tag, offset, colour in channels
    )
    description = f"<Channels>{listed}</Channels><Dimensions>{dimensions}</Dimensions>"
    return name, f"<ImageDescription>{description}</ImageDescription>{attachment}", pixels.tobytes()


def write_lif(path, *series):
    elements, blocks = "", b""
    for number, (name, image, data) in enumerate(series):
        key = f"MemBlock_{number}"
        elements += (
            f'<Element Name="{name}"><Data><Image>{image}</Image></Data>'
            f'<Memory Size="{len(data)}" MemoryBlockID="{key}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(key), 0x2A, len(data), 0x2A, len(key))
        blocks += key.encode("utf-16-le") + data
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data/>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml))
    path.write_bytes(header + xml.encode("utf-16-le") + blocks)
    return path


def write_nd2(path, frames, loops=(), names=("Mono",), size=None):
    """`frames` are (frame, row, column, component), and `loops` (type, parameters) from outside."""
    count, height, width, components = frames.shape
    attributes = {
        "uiWidth": width,
        "uiHeight": height,
        "uiWidthBytes": frames.strides[1],
        "uiBpcInMemory": 16,
        "uiBpcSignificant": 16,
        "uiComp": components,
        "uiSequenceCount": count,
    }
    planes = {
        f"a{c}": {
            "sDescription": name,
            "pFluorescentProbe": {"m_sName": ""},
            "uiCompCount": components // len(names),
        }
        for c, name in enumerate(names)
    }
    picture = {"bCalibrated": size is not None, "dCalibration": size or 0.0}
    picture["sPicturePlanes"] = {"uiCount": len(names), "sPlaneNew": planes}
    experiment = {}
    for kind, parameters in reversed(loops):
        inner = {"ppNextLevelEx": {"": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": parameters, **inner}
    chunks = {
        b"ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        **({b"ImageMetadataLV!": _variant("SLxExperiment", experiment)} if loops else {}),
        **{b"ImageDataSeq|%d!" % i: bytes(8) + frame.tobytes() for i, frame in enumerate(frames)},
    }
    body, index = _chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, data in chunks.items():
        index += name + struct.pack("<QQ", len(body), len(data))
        body += _chunk(name.ljust(4072, b"\0"), data)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(body))
    path.write_bytes(body + _chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def _chunk(name, data):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data


def _variant(name, value):
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_variant(*item) for item in value.items())
        lengths = struct.pack("<IQ", len(value), len(head) + 12 + len(items))
        return head + lengths + items + bytes(8 * len(value))
    if isinstance(value, str):
        return head + f"{value}\0".encode("utf-16-le")
    return head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)
