"""From an image's own values to the float32 planes that the engine sees."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..engine.costs import mix
from ..engine.sample import thin
from ..errors import InputError
from ..settings import MAX_CHANNELS, Settings
from .frame import Patch

f32 = np.float32
_PIXELS = 16384
_FARTHEST = 1e4  # deviations from the median, so that no square overflows
_LEAST_VARIANCE = 1e-6  # of a channel's
_DARKEST = 1 / 256  # of white: darker pixels have no measurable optical density
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)


@dataclass(frozen=True)
class Features:
    """A colour transform, then ``(value - offset) / scale`` for each channel that is `kept`.

    `floors` are the least variances of a class, in those scaled units. `white` is the value of
    full light. A grey image has one channel, even if it was saved as RGB.
    """

    n_channels: int
    rgb: bool
    colour: Literal["raw", "luv", "density"]
    white: float
    kept: tuple[int, ...]
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    floors: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.kept) == len(self.offsets) == len(self.scales) == len(self.floors):
            raise ValueError("each kept channel needs an offset, a scale and a floor")
        if not 0 <= min(self.kept) <= max(self.kept) < self.n_channels <= MAX_CHANNELS:
            raise ValueError("the kept channels are not among the image's")
        if min(self.white, *self.scales, *self.floors) <= 0:
            raise ValueError("white, scales and floors must be positive")
        if (self.rgb and self.n_channels != 3) or (self.colour == "luv" and not self.rgb):
            raise ValueError("colour needs three channels")

    @classmethod
    def fit(cls, patches: list[Patch], rgbs: list[bool], settings: Settings) -> "Features":
        """Choose the transform and the scales from parts of images, which may each be RGB."""
        counts = sorted({len(patch.raw) for patch in patches})
        rgb, n_channels = all(rgbs), 1 if any(rgbs) and is_grey(patches) else counts[0]
        if len(counts) > 1 and not (any(rgbs) and is_grey(patches)):
            raise InputError(
                f"The images have {' or '.join(map(str, counts))} channels, but one model needs "
                "the same channels in all. Fit each kind on its own."
            )
        if settings.colour == "luv" and not rgb:
            raise InputError(
                "`colour` is 'luv', which needs an RGB image (axis S). Use 'raw' for channels."
            )
        rgb &= n_channels == 3
        colour = settings.colour
        if colour in ("auto", "luv"):
            published = colour == "luv" or settings.method in ("mdl", "hmrf")
            colour = "luv" if rgb and published else "raw"
        raw = _pixels(patches, n_channels, _PIXELS)
        if not raw.size or (raw == raw[:, :1]).all(1).any():  # a rare signal, or a dead channel?
            raw = np.concatenate([raw, _extremes(patches, n_channels)], axis=1)
        if not raw.size:
            raise InputError(
                "No pixel can be used: all are masked, transparent, NaN or infinite (past 1e100) "
                "in some channel. Check the image and its mask."
            )
        top = float(raw.max())
        white = float(next((level for level in _WHITES if level / 256 < top <= level), top))
        white = white if white > 0 else 1.0
        values = _transformed(raw, colour, white).astype(float)
        kept = np.flatnonzero(values.max(1) > values.min(1)).tolist() or [0]
        offsets, scales, floors = zip(*(_scaling(values[channel]) for channel in kept), strict=True)
        return cls(n_channels, rgb, colour, white, tuple(kept), offsets, scales, floors)

    @property
    def unit_cost(self) -> float:
        """Added to a pixel's cost in scaled units, this gives it in the channels' own."""
        return sum(map(math.log, self.scales))

    def planes(self, patch: Patch) -> np.ndarray:
        """(kept channel, z, y, x), NaN at excluded pixels."""
        values = _transformed(patch.raw[: self.n_channels], self.colour, self.white)
        out = np.empty((len(self.kept), *values.shape[1:]), f32)
        for plane, *channel in zip(out, self.kept, self.offsets, self.scales, strict=True):
            _scale(values[int(channel[0])], channel[1], channel[2], plane)
        return _excluding(out, patch)

    def light(self, patch: Patch) -> np.ndarray:
        """What the foreground is found in: RGB as fractions of white, or the scaled channels."""
        if self.rgb:
            return _excluding(_fractions(patch.raw, self.white), patch)
        planes = self.planes(patch)
        return np.negative(planes, out=planes) if self.colour == "density" else planes


def is_grey(patches: list[Patch]) -> bool:
    """Whether all channels are the same."""
    return all(
        np.array_equal(patch.raw[0, :, ::step], channel[:, ::step], patch.raw.dtype.kind == "f")
        for step in (16, 1)
        for patch in patches
        for channel in patch.raw[1:]
    )


def _pixels(patches: list[Patch], n_channels: int, most: int) -> np.ndarray:
    """Evenly spread values (channel, pixel) that count."""
    found = []
    for raw, valid, *_ in patches:
        share = most // len(patches) + 1
        index = thin(raw[0].size, share) if valid is None else np.flatnonzero(valid)
        at = np.unravel_index(index[thin(len(index), share)], raw.shape[1:])
        found.append(raw[:n_channels][:, *at].astype(float))
    return np.concatenate(found, axis=1)


def _extremes(patches: list[Patch], n_channels: int) -> np.ndarray:
    """The pixels (channel, pixel) at which each channel is least and greatest."""
    found = [np.empty((n_channels, 0))]
    for raw, valid, *_ in patches:
        rows = (
            raw[:n_channels].reshape(n_channels, -1) if valid is None else raw[:n_channels, valid]
        )
        if rows.size:
            found.append(rows[:, np.r_[rows.argmin(1), rows.argmax(1)]].astype(float))
    return np.concatenate(found, axis=1)


def _scaling(values: np.ndarray) -> tuple[float, float, float]:
    """Offset, scale and variance floor. The scale is the deviation, less the wildest values."""
    values = np.sort(values)
    offset, tail = float(values[len(values) // 2]), len(values) // 500
    for centred in (values.clip(values[tail], values[-1 - tail]) - offset, values - offset):
        if (reach := np.abs(centred).max()) > 0:
            scale = float(reach * (centred / reach).std())
            steps = np.diff(values)
            # Rounding to the smallest step adds this variance, and no class can be known better.
            # With few values the step may be the contrast itself, and then says nothing.
            step = steps[steps > 0].min() / scale
            return offset, scale, max(_LEAST_VARIANCE, min(float(step), 10.0) ** 2 / 12)
    return offset, abs(offset) or 1.0, _LEAST_VARIANCE


def _scale(values: np.ndarray, offset: float, scale: float, out: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        if values.dtype.itemsize <= 2 and 1e-20 < scale < 1e20:  # float32 holds these exactly
            np.subtract(values, f32(offset), out=out, dtype=f32)
            out *= f32(1 / scale)
        else:
            centred = np.subtract(values, offset, dtype=float)
            np.divide(centred, scale, out=out, casting="same_kind")
    out.clip(f32(-_FARTHEST), f32(_FARTHEST), out=out)


def _excluding(planes: np.ndarray, patch: Patch) -> np.ndarray:
    if patch.valid is not None:
        np.copyto(planes, np.nan, where=~patch.valid)
    return planes


def _fractions(raw: np.ndarray, white: float) -> np.ndarray:
    out = np.empty(raw.shape, f32)
    _scale(raw, 0, white, out)
    return out


def _transformed(raw: np.ndarray, colour: str, white: float) -> np.ndarray:
    if colour == "raw":
        return raw
    light = _fractions(raw, white)
    return -np.log10(np.maximum(light, f32(_DARKEST))) if colour == "density" else luv(light)


def luv(rgb: np.ndarray) -> np.ndarray:
    """CIE L*u*v* (3, ...) of sRGB fractions (3, ...), under D65.

    This is `skimage.color.rgb2luv` on float32 planes, which is several times as fast.
    """
    rgb = np.maximum(rgb, 0)
    linear = np.exp(f32(2.4) * np.log((rgb + f32(0.055)) * f32(1 / 1.055)))
    np.copyto(linear, rgb * f32(1 / 12.92), where=rgb <= 0.04045)
    rows = np.array([[4, 0, 0], [0, 1, 0], [1, 15, 3]]) @ _SRGB_TO_XYZ
    out, (white_u, white_y, white_total) = mix(linear, rows), rows.sum(1).astype(f32)
    u, y, total = out[0].copy(), out[1].copy(), out[2] + f32(1e-20)
    out[0] = np.where(y > 0.008856, 116 * np.cbrt(y) - 16, f32(903.3) * y)
    out[1] = 13 * out[0] * (u / total - white_u / white_total)
    out[2] = 117 * out[0] * (y / total - white_y / white_total)
    return out
