"""Many filters at many scales, and the few combinations of them that strokes have chosen.

The bank holds what the automatic features do, brightness and texture, and adds ridges and
openings for thin things. A combination of filters is linear, so the coarse ones are combined on
their own grids, and only the result is enlarged. None depends on how the specimen is turned.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import mix
from ..engine.derivatives import derivatives
from ..engine.filters import TRUNCATE, blur, dilate, erode, interpolate, shrink
from ..engine.sample import thin, usable_pixels
from .features import FeatureSet
from .preprocessor import Matrix

f32 = np.float32
STEPS = (1, 2, 4, 8)  # of the grids that filters are kept on
_FINE = 0.8  # the least blur, in pixels
_FAINT = 0.04  # of the detail's deviation, over the scale: less detail counts as none
# Of curvatures and slopes; of log energy, balance and alignment; of local extremes.
SHAPE_LEEWAY, POOLED_LEEWAY, RANGE_LEEWAY = 0.4, (0.6, 0.15, 0.15), 0.6


class Responses(NamedTuple):
    """For each of `STEPS`, the filters (filter, z, y, x) on that grid.

    Each filter has a scale in pixels, and the `leeway` by which focus and noise may move its mean.
    """

    grids: list[np.ndarray]
    scales: np.ndarray
    leeway: np.ndarray

    def at(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        """All filters (filter, pixel) at these pixels, each from its nearest cell."""
        z, y, x = index
        pairs = zip(self.grids, STEPS, strict=True)
        return np.vstack([grid[:, z, y // step, x // step] for grid, step in pairs])

    def sample(self, most: int) -> np.ndarray:
        """`at` evenly spread pixels, of those that are not excluded."""
        finest = self.grids[0][0]
        values = self.at(np.unravel_index(thin(finest.size, most), finest.shape))
        return values[:, ~np.isnan(values[0])]

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Combinations of the filters, at every pixel. The last column of `weights` is added."""
        columns = np.split(weights, np.cumsum([len(grid) for grid in self.grids]), axis=1)
        total = None
        for grid, some in zip(self.grids[::-1], columns[-2::-1], strict=True):
            part = mix(grid, some)
            if total is None:
                part += columns[-1].astype(f32)[..., None, None]
            else:
                part += interpolate(total, (1, 2, 2), part.shape[1:])
            total = part
        assert total is not None
        return total


def margin(spacing: Spacing) -> np.ndarray:
    """How many pixels along z, y and x the filters depend on, each way."""
    return TRUNCATE * np.array([4, 29, 29]) / spacing


def _along_z(sigma: float) -> float:
    """Wide windows stay thin, or a stack's tiles would be mostly margin."""
    return min(sigma, 2) * (sigma < 6)


def grey_weights(windows: list[np.ndarray]) -> np.ndarray:
    """The sum of the planes that shows the most detail, scaled so that this has deviation 1."""
    halved = [shrink(planes, 2) for planes in windows]
    bands = (blur(part, (0, 0.5, 0.5)) - blur(part, (0, 2, 2)) for part in halved)
    detail = np.hstack([usable_pixels(band, 8192 // len(windows) + 1) for band in bands])
    variances, axes = np.linalg.eigh(detail.astype(float) @ detail.T / max(detail.shape[1], 1))
    return axes[:, -1] * np.sign(axes[:, -1].sum() or 1) / np.sqrt(variances[-1] + 1e-6)


def respond(planes: np.ndarray, grey: np.ndarray, spacing: Spacing) -> Responses:
    """Filter some planes. Shape and texture are read from the sum ``grey @ planes``.

    Excluded pixels are NaN in the finest filters, and are filled in for the rest.
    """
    found: dict[int, list[tuple[np.ndarray, float, Any]]] = {step: [] for step in STEPS}
    excluded = np.isnan(planes[-1])

    def sigmas(sigma: float, step: int) -> np.ndarray:
        return np.divide((_along_z(sigma), sigma / step, sigma / step), spacing)

    def keep(parts: np.ndarray, scale: float, step: int, leeway: Any = 0) -> None:
        found[step].append((parts, scale, np.broadcast_to(leeway, len(parts))))

    fine = blur(planes, sigmas(_FINE, 1))
    keep(fine, _FINE, 1)
    if excluded.any():
        near = np.nan_to_num(blur(planes, sigmas(4, 1), fill=True))
        planes, fine = np.where(excluded, near, planes), np.where(excluded, near, fine)
    for sigma, step in ((2, 2), (5, 4), (12, 8)):
        keep(blur(shrink(fine, step), sigmas(sigma, step)), sigma, step)

    level, before, step = mix(planes, grey[None])[0], 0.0, 1
    for sigma in (1, 2, 4, 8):
        if sigma > 2:
            level, step = shrink(level, 2), 2 * step
        previous, level = level, blur(level, sigmas((sigma**2 - before**2) ** 0.5, step))
        before, faint = sigma, _FAINT / sigma
        shape, products = derivatives(level, previous, faint * step)
        keep(shape, sigma, step, SHAPE_LEEWAY / sigma)
        # Energy, the balance of ridges and valleys, and alignment, over ever wider windows.
        grid = step
        for window, coarse in ((4, 4), (10, 4), (24, 8)):
            products = blur(shrink(products, coarse // grid), sigmas(0.9 * window, coarse))
            (energy, valley, ridge, yy, xx, xy), grid = products, coarse
            pooled = (
                np.log(energy + faint),
                (valley - ridge) / (valley + ridge + faint * step**2 / sigma),
                np.hypot(yy - xx, 2 * xy) / (yy + xx + (faint * step) ** 2),
            )
            keep(np.array(pooled), window, grid, POOLED_LEEWAY)
        if sigma == 2:
            halved = shrink(level, 2)
            for reach in (4, 8):
                sides = sigmas(reach, 2) * (0, 1, 1)
                low, high = erode(halved, sides), dilate(halved, sides)
                keep(
                    np.array([low, high, dilate(low, sides), erode(high, sides)]),
                    reach,
                    2,
                    RANGE_LEEWAY,
                )
    grids = [np.concatenate([parts for parts, *_ in found[step]]) for step in STEPS]
    scales = [scale for step in STEPS for parts, scale, _ in found[step] for _ in parts]
    leeway = np.concatenate([leeway for step in STEPS for *_, leeway in found[step]])
    return Responses(grids, np.array(scales), leeway)


@dataclass(frozen=True)
class TaughtFeatures(FeatureSet):
    """Combinations of the bank's filters.

    Attributes
    ----------
    grey : the weights of the planes in the image whose shape and texture are read
    weights : (feature, filter + 1), the last of which is a constant
    usual : the mean of each filter in the images that were taught on
    """

    grey: tuple[float, ...]
    weights: Matrix
    usual: tuple[float, ...]
    kind: Literal["taught"] = "taught"
    name: ClassVar[str] = "strokes"

    def __post_init__(self) -> None:
        if not (
            self.matrix.ndim == 2
            and np.abs(np.r_[self.matrix.ravel(), self.grey, self.usual]).max() < 1e12
        ):
            raise ValueError("the weights of the filters are out of range")

        if len(self.usual) + 1 != self.matrix.shape[1]:
            raise ValueError("the usual values do not match the filters")

    @cached_property
    def matrix(self) -> np.ndarray:
        """`weights` as an array."""
        return np.array(self.weights)

    def size(self, n_planes: int) -> int:
        """The number of features."""
        n_filters = 4 * n_planes + 4 * (3 + 9) + 8
        fits = n_planes == len(self.grey) and self.matrix.shape[1] == n_filters + 1
        return len(self.matrix) if fits else 0

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        return margin(spacing)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x)."""
        return respond(planes, np.array(self.grey), spacing).combined(self.matrix)

    def shift(self, windows: list[np.ndarray], spacing: Spacing) -> np.ndarray:
        """How far a frame's focus and noise have moved each feature, judged on some windows.

        Its filters' means are taken to be the usual ones, but only within their leeway. What is
        beyond that comes from other shares of the classes, and must stay.
        """
        sums, count = np.zeros(len(self.usual)), 0
        for planes in windows:
            responses = respond(planes, np.array(self.grey), spacing)
            values = responses.sample(4096 // len(windows))
            sums, count = sums + values.sum(1), count + values.shape[1]
        moved = (sums / max(count, 1) - self.usual).clip(-responses.leeway, responses.leeway)
        return self.matrix[:, :-1] @ moved
