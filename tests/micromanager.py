"""Test files in the layout that Micro-Manager documents."""

import json
import struct


def write_stack(path, planes, **summary):
    """`planes` maps (channel, slice, frame, position) to pixels."""
    text = json.dumps({"MicroManagerVersion": "2.0", "PixelSize_um": 0.65, **summary}).encode()
    text += b" " * (len(text) % 2)
    body, index, start = b"", b"", 40 + len(text)
    for number, (place, pixels) in enumerate(planes.items(), 1):
        at, (height, width), extra = start + len(body), pixels.shape, b'{"Camera":"a"}'
        end = at + 162 + pixels.nbytes
        tags = [
            (256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1),
            (262, 3, 1, 1), (273, 4, 1, at + 162), (277, 3, 1, 1), (278, 3, 1, height),
            (279, 4, 1, pixels.nbytes), (282, 5, 1, end), (283, 5, 1, end), (296, 3, 1, 3),
            (51123, 2, len(extra), end + 8),
        ]  # fmt: skip
        following = end + 8 + len(extra) if number < len(planes) else 0
        body += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        body += struct.pack("<I", following) + pixels.tobytes() + struct.pack("<II", 1, 1) + extra
        index += struct.pack("<5I", *place, at)
    header = (start, 54773648, start + len(body), 483765892, 0, 99384722, 0, 2355492, len(text))
    index = struct.pack("<II", 3453623, len(planes)) + index
    path.write_bytes(b"II*\0" + struct.pack("<9I", *header) + text + body + index + bytes(200))
