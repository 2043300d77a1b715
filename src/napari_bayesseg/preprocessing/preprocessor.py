"""From an image's own values to the float32 planes that the engine sees."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..engine.costs import mix, rescale
from ..engine.sample import thin
from ..errors import InputError
from ..inputs.frame import Patch
from ..settings import MAX_CHANNELS
from .colour import DARKEST, Colour, luv, white_level
from .noise import whitening

f32 = np.float32
Matrix = tuple[tuple[float, ...], ...]
_PIXELS = 16384
_LIT = 0.67  # of the glass: even stained tissue lets this through in its brightest colour
_FARTHEST = 1e4  # deviations from the median, so that no square overflows
_LEAST_VARIANCE = 1e-6  # of a channel's


@dataclass(frozen=True)
class Preprocessor:
    """A colour space, ``(value - offset) / scale`` for each `kept` channel, and then any `mixing`.

    `floors` are the least variances of a class, in the scaled channels. `white` is the value of
    full light. A grey image has one channel, even if it was saved as RGB. A colour image is
    `lit` if it is mostly bright, as a stained section is and fluorescence is not.
    """

    n_channels: int
    rgb: bool
    colour: Colour
    white: float
    kept: tuple[int, ...]
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    floors: tuple[float, ...]
    mixing: Matrix | None = None
    lit: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.kept) == len(self.offsets) == len(self.scales) == len(self.floors):
            raise ValueError("each kept channel needs an offset, a scale and a floor")
        if not 0 <= min(self.kept) <= max(self.kept) < self.n_channels <= MAX_CHANNELS:
            raise ValueError("the kept channels are not among the image's")
        if min(self.white, *self.scales, *self.floors) <= 0:
            raise ValueError("white, scales and floors must be positive")
        if (self.rgb and self.n_channels != 3) or (self.colour == "luv" and not self.rgb):
            raise ValueError("colour needs three channels")
        if self.matrix.shape[1] != len(self.kept) or not np.abs(self.matrix).max() < 1e12:
            raise ValueError("the mixing does not match the channels")

    @classmethod
    def fit(
        cls, patches: list[Patch], rgbs: list[bool], colour: str, rgb_colours: tuple[Colour, Colour]
    ) -> "Preprocessor":
        """Choose the scales from parts of images, which may each be RGB.

        If `colour` is "auto", true colour takes one of `rgb_colours`: the second if it is `lit`.
        """
        counts, grey = sorted({len(patch.raw) for patch in patches}), any(rgbs) and is_grey(patches)
        if len(counts) > 1 and not grey:
            raise InputError(
                f"The images have {' or '.join(map(str, counts))} channels, but one model needs "
                "the same channels in all. Fit each kind on its own."
            )
        if colour == "luv" and not all(rgbs):
            raise InputError(
                "`colour` is 'luv', which needs an RGB image (axis S). Use 'raw' for channels."
            )
        n_channels, rgb = 1 if grey else counts[0], all(rgbs) and not grey
        raw = _pixels(patches, n_channels, _PIXELS)
        if not raw.size or (raw == raw[:, :1]).all(1).any():  # a rare signal, or a dead channel?
            raw = np.concatenate([raw, _extremes(patches, n_channels)], axis=1)
        if not raw.size:
            raise InputError(
                "No pixel can be used: all are masked, transparent, NaN or infinite (past 1e100) "
                "in some channel. Check the image and its mask."
            )
        white = white_level(float(raw.max()))
        usual, brightest = np.quantile(raw.max(0), (0.5, 0.995))
        lit = rgb and bool(usual > _LIT * brightest)
        space: Colour = "density" if colour == "density" else "raw"
        if rgb and colour in ("auto", "luv"):
            space = "luv" if colour == "luv" else rgb_colours[lit]
        values = luv(raw, white).astype(float) if space == "luv" else raw
        if space == "density":
            values = _scaled(raw, "density", white, np.zeros(len(raw)), np.ones(len(raw))).astype(
                float
            )
        kept = np.flatnonzero(values.max(1) > values.min(1)).tolist() or [0]
        offsets, scales, floors = zip(*(_scaling(values[channel]) for channel in kept), strict=True)
        return cls(n_channels, rgb, space, white, tuple(kept), offsets, scales, floors, None, lit)

    def in_noise_units(self, patches: list[Patch]) -> "Preprocessor":
        """This preprocessor, with the mixing that gives these patches noise of variance 1."""
        matrix = whitening([self.planes(patch) for patch in patches], np.array(self.floors))
        return replace(self, mixing=as_matrix(matrix))

    @cached_property
    def matrix(self) -> np.ndarray:
        """The mixing (plane, kept channel), or the identity."""
        return np.eye(len(self.kept)) if self.mixing is None else np.array(self.mixing, ndmin=2)

    @cached_property
    def unmixing(self) -> np.ndarray:
        """From the planes back to the scaled channels: (kept channel, plane)."""
        return np.linalg.pinv(self.matrix)

    @property
    def floor(self) -> np.ndarray:
        """The least variance of a class in each plane."""
        return (self.matrix**2 * self.floors).sum(1)

    @property
    def brighter(self) -> np.ndarray:
        """The weights with which the planes add up to brightness."""
        if self.colour == "luv":
            return self.unmixing[0]
        return self.unmixing.mean(0) * (-1 if self.colour == "density" else 1)

    @property
    def unit_cost(self) -> float:
        """Added to a pixel's cost in the scaled channels, this gives it in their own units."""
        return sum(map(math.log, self.scales))

    def planes(self, patch: Patch) -> np.ndarray:
        """(plane, z, y, x), NaN at excluded pixels."""
        values = patch.raw[: self.n_channels]
        values = luv(values, self.white) if self.colour == "luv" else values
        values = values if len(self.kept) == len(values) else values[list(self.kept)]
        out = _scaled(
            values, self.colour, self.white, np.array(self.offsets), np.array(self.scales)
        )
        if patch.valid is not None:
            np.copyto(out, np.nan, where=~patch.valid)
        return out if self.mixing is None else mix(out, self.matrix)


def as_matrix(array: np.ndarray) -> Matrix:
    """A 2D array as plain data."""
    return tuple(map(tuple, array.tolist()))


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


def _scaled(
    values: np.ndarray, colour: Colour, white: float, offsets: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """``(value - offset) / scale`` as float32, of the values or of their optical density."""
    out, column = np.empty(values.shape, f32), (slice(None),) + (None,) * (values.ndim - 1)
    with np.errstate(all="ignore"):  # excluded pixels may hold anything
        if colour == "density":
            np.divide(
                values, white, out=out, dtype=np.result_type(values, f32), casting="same_kind"
            )
            rescale(out, offsets * math.log(10), 1 / (scales * math.log(10)), DARKEST, _FARTHEST)
        elif np.result_type(values, f32) == f32 and 1e-20 < scales.min() <= scales.max() < 1e20:
            np.copyto(out, values)
            rescale(out, offsets, 1 / scales, 0, _FARTHEST)
        else:  # float32 would lose values that lie far from zero
            np.divide(values - offsets[column], scales[column], out=out, casting="same_kind")
            rescale(out, 0 * scales, np.ones(len(out)), 0, _FARTHEST)
    return out
