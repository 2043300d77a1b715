"""Many filters at many scales, and the few combinations of them that strokes have chosen.

The bank holds what the automatic features do, brightness and texture. It adds local histograms,
and ridges for thin things. A combination of filters is linear, so the coarse ones are
combined on their own grids, and only the result is enlarged. None depends on how the specimen is
turned.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.combining import add_mixed
from ..engine.costs import mix
from ..engine.derivatives import derivatives
from ..engine.filters import TRUNCATE, blur, interpolate, shrink
from ..engine.sample import thin, usable_pixels
from ..engine.threads import thread_map
from ..engine.tones import tones
from .features import FeatureSet
from .preprocessor import Matrix

f32 = np.float32
PIXELS = 3000  # of a frame, that stand for it
TONES = 5
_N_SHAPES = 51  # filters of shape and texture, at all four scales
_FINE = 0.8  # the least blur, in pixels
_FAINT = 0.04  # of the detail's deviation, over the scale: less detail counts as none
# Of curvatures and slopes; of log energy, balance and alignment.
SHAPE_LEEWAY, POOLED_LEEWAY = 0.4, (0.6, 0.15, 0.15)


class _Group(NamedTuple):
    """Some filters (filter, z, y, x) of one `scale`, on a grid whose cells are `step` pixels wide.

    `leeway` is how far focus and noise may move a filter's mean.
    """

    filters: np.ndarray
    scale: float
    step: int
    leeway: float | tuple[float, ...] = 0


class Responses(NamedTuple):
    """An image's filters, from the finest grid to the coarsest."""

    groups: list[_Group]

    @property
    def scales(self) -> np.ndarray:
        """Each filter's scale, in pixels."""
        return np.concatenate([np.full(len(group.filters), group.scale) for group in self.groups])

    @property
    def leeway(self) -> np.ndarray:
        """How far focus and noise may move each filter's mean."""
        return np.concatenate([np.broadcast_to(g.leeway, len(g.filters)) for g in self.groups])

    def usable(self, index: np.ndarray) -> np.ndarray:
        """Those of some pixels' flat indices that are not excluded."""
        return index[~np.isnan(self.groups[0].filters[0].take(index))]

    def at(self, index: np.ndarray) -> np.ndarray:
        """All filters (filter, pixel) at these flat indices, each from its nearest cell."""
        z, y, x = np.unravel_index(index, self.groups[0].filters.shape[1:])
        shapes = {group.step: group.filters.shape[1:] for group in self.groups}
        cells = {n: np.ravel_multi_index((z, y // n, x // n), shapes[n]) for n in shapes}
        return np.vstack(
            [g.filters.reshape(len(g.filters), -1).take(cells[g.step], 1) for g in self.groups]
        )

    def sample(self, most: int) -> np.ndarray:
        """`at` evenly spread pixels, of those that are not excluded."""
        return self.at(self.usable(thin(self.groups[0].filters[0].size, most)))

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Combinations of the filters, at every pixel. The last column of `weights` is added."""
        *columns, constant = np.split(weights, np.cumsum([len(g.filters) for g in self.groups]), 1)
        step = self.groups[-1].step
        total = np.empty((len(weights), *self.groups[-1].filters.shape[1:]), f32)
        total[...] = constant[..., None, None]
        for group, some in zip(self.groups[::-1], columns[::-1], strict=True):
            if group.step < step:
                total, step = interpolate(total, (1, 2, 2), group.filters.shape[1:]), group.step
            add_mixed(total, group.filters, some)
        return total


def margin(spacing: Spacing) -> np.ndarray:
    """How many pixels along z, y and x the filters depend on, each way."""
    return TRUNCATE * np.array([4, 31, 31]) / spacing


@dataclass(frozen=True)
class Bank:
    """The filters, set for one kind of image.

    Attributes
    ----------
    grey : the weights of the planes in the image whose tones, shape and texture are read
    knots : the greys at which the tones peak, between a darkest and a brightest
    """

    grey: tuple[float, ...]
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.knots) != TONES + 2 or not np.abs([*self.grey, *self.knots]).max() < 1e12:
            raise ValueError("the grey or its tones are out of range")

    @classmethod
    def fit(cls, windows: list[np.ndarray]) -> "Bank":
        """The grey is the sum of the planes that shows the most detail, with deviation 1."""
        halved = [blur(shrink(planes, 2), (0, 0.5, 0.5)) for planes in windows]
        most = 8192 // len(windows) + 1
        detail = np.hstack([usable_pixels(p - blur(p, (0, 2, 2)), most) for p in halved])
        variances, axes = np.linalg.eigh(detail.astype(float) @ detail.T / max(detail.shape[1], 1))
        grey = axes[:, -1] * np.sign(axes[:, -1].sum() or 1) / np.sqrt(variances[-1] + 1e-6)
        seen = grey @ np.hstack([usable_pixels(part, most) for part in halved])
        ranks = np.quantile(seen if seen.size else [0], np.linspace(0.005, 0.995, TONES + 2))
        # Quantiles alone would pass over a rare class, and even steps would crowd the common ones.
        knots = (ranks + np.linspace(ranks[0], ranks[-1], TONES + 2)) / 2
        return cls(tuple(grey.tolist()), tuple(knots.tolist()))

    @property
    def size(self) -> int:
        """The number of filters. The first are the planes at the least blur."""
        return 4 * len(self.grey) + 3 * TONES + _N_SHAPES

    def respond(self, planes: np.ndarray, spacing: Spacing) -> Responses:
        """Filter some planes. Excluded pixels are NaN in the first filters, and filled in after."""
        fine = filled = _blur(planes, _FINE, 1, spacing)
        if (excluded := np.isnan(planes[-1])).any():
            near = np.nan_to_num(blur(planes, np.divide((2, 4, 4), spacing), fill=True))
            planes, filled = np.where(excluded, near, planes), np.where(excluded, near, fine)
        level, before = mix(planes, np.array([self.grey]))[0], 0.0
        jobs = [partial(_brightness, filled)]
        for sigma, step in ((1, 1), (2, 1), (4, 2), (8, 4)):
            finer = shrink(level, min(step, 2))
            level, before = _blur(finer, (sigma**2 - before**2) ** 0.5, step, spacing), sigma
            jobs.append(partial(_shapes, level, finer, sigma, step))
            if sigma == 1:
                jobs.append(partial(_tones, level, np.array(self.knots)))
        groups = [_Group(fine, _FINE, 1)]
        groups += chain.from_iterable(thread_map(lambda job: list(job(spacing)), jobs))
        return Responses(sorted(groups, key=lambda group: group.step))


def _blur(cells: np.ndarray, sigma: float, step: int, spacing: Spacing) -> np.ndarray:
    """A blur by `sigma` pixels on a grid. Wide ones stay thin, or tiles would be mostly margin."""
    along_z = min(sigma, 2) * (sigma < 6)
    return blur(cells, np.divide((along_z, sigma / step, sigma / step), spacing))


def _brightness(cells: np.ndarray, spacing: Spacing) -> Iterator[_Group]:
    for sigma, step in ((2, 2), (5, 4), (12, 8)):
        cells = shrink(cells, 2)
        yield _Group(_blur(cells, sigma, step, spacing), sigma, step)


def _tones(level: np.ndarray, knots: np.ndarray, spacing: Spacing) -> Iterator[_Group]:
    """A mean cannot tell a middle grey from a mix of dark and bright. A histogram can."""
    cells = tones(level, knots)
    yield _Group(cells, 1, 1)
    for sigma, step in ((3, 2), (8, 4)):
        cells = shrink(cells, 2)
        yield _Group(_blur(cells, sigma, step, spacing), sigma, step)


def _shapes(
    level: np.ndarray, finer: np.ndarray, sigma: float, step: int, spacing: Spacing
) -> Iterator[_Group]:
    """Curvature and slope. Then energy, the balance of ridges and valleys, and alignment."""
    faint = _FAINT / sigma
    shape, products = derivatives(level, finer, faint * step)
    yield _Group(shape, sigma, step, SHAPE_LEEWAY / sigma)
    grid = 2 * step
    if step == 1:
        near = np.log(_blur(products[:3], 1.8, grid, spacing) + faint)
        yield _Group(near, 2, grid, POOLED_LEEWAY[0])
    for window, coarse in ((4, 4), (10, 4), (24, 8))[sigma > 4 :]:
        coarse = max(coarse, grid)
        products = _blur(shrink(products, coarse // grid), 0.9 * window, coarse, spacing)
        (energy, valley, ridge, yy, xx, xy), grid = products, coarse
        pooled = (
            np.log(energy + faint),
            (valley - ridge) / (valley + ridge + faint * step**2 / sigma),
            np.hypot(yy - xx, 2 * xy) / (yy + xx + (faint * step) ** 2),
        )
        yield _Group(np.array(pooled), window, grid, POOLED_LEEWAY)


@dataclass(frozen=True)
class TaughtFeatures(FeatureSet):
    """Combinations of the bank's filters. The first is the grey, with variance 1 where taught.

    Attributes
    ----------
    bank : Bank
    weights : (feature, filter + 1), the last of which is a constant
    usual : the mean of each filter in the images that were taught on
    """

    bank: Bank
    weights: Matrix
    usual: tuple[float, ...]
    kind: Literal["taught"] = "taught"
    name: ClassVar[str] = "strokes"

    def __post_init__(self) -> None:
        if not (
            self.matrix.ndim == 2 and np.abs(np.r_[self.matrix.ravel(), self.usual]).max() < 1e12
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
        fits = n_planes == len(self.bank.grey) and len(self.usual) == self.bank.size
        return len(self.matrix) if fits else 0

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        return margin(spacing)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x)."""
        return self.bank.respond(planes, spacing).combined(self.matrix)

    def survey(self, windows: list[np.ndarray], spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
        """A sample of a frame's features, and how far focus and noise have moved each.

        Its filters' means are taken to be the usual ones, but only within their leeway. What is
        beyond that comes from other shares of the classes, and must stay.
        """
        parts = []
        for planes in windows:
            responses = self.bank.respond(planes, spacing)
            parts.append(responses.sample(PIXELS // len(windows) + 1))
        values, weights, leeway = np.hstack(parts), self.matrix[:, :-1], responses.leeway
        moved = (values.sum(1, float) / max(values.shape[1], 1) - self.usual).clip(-leeway, leeway)
        return weights @ values + self.matrix[:, -1:], (weights @ moved)[:, None]
