"""Sista and Kashyap: a Bayesian descent over partitions of blocks, from coarse to fine."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..engine.blocks import (
    NONE,
    Block,
    Spacing,
    block_shape,
    block_sums,
    boundary,
    enlarge,
    grid_shape,
    majority,
)
from ..engine.costs import cheapest, pixel_costs
from ..engine.fitting import Fitted, cycle
from ..engine.gaussians import Gaussians
from ..engine.grid import Box, Shape
from ..engine.moments import block_moments, class_moments, n_moments
from ..engine.partition import Partition, spread_labels
from ..engine.sample import quantile, thin
from ..engine.threads import thread_map
from ..errors import InputError
from ..inputs.frame import Frame
from ..progress import Progress
from ..settings import Settings
from .base import Fit, Method
from .mixture import Mixture, with_terms
from .sample import Sample, block_units, stack, unit_means

PARAMETER_COST = math.log(256)  # the paper's uniform prior, over the range of an 8-bit image
STARTS = 10
MOST_UNITS = 16384  # blocks that H_s is taken over
_TRIAL_UNITS = 1024  # starts compete on this many blocks, and the winner goes on with all
_MOST_STEPS = 60
_SETTLED = 2e-4  # nats for each block: a step that gains less moves a handful of blocks


class Descent(Method):
    """H_s chooses the count and the surface at the coarsest scale. Finer scales move the edges."""

    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """The classes of the lowest H_s."""
        surfaces = {"constant": sample.planes}
        if settings.surface != "constant":
            n_terms = 7 if len(sample.planes[0]) > 1 else 3
            facets = [with_terms(w.planes, w.place, n_terms) for w in sample.windows]
            surfaces = {"facet": stack(facets)} | (surfaces if settings.surface == "auto" else {})
        best: dict[int, tuple[float, Gaussians, np.ndarray]] = {}
        block = sample.block(settings.block_size)
        dispersion = 1.0 if settings.n_classes else _dispersion(sample.planes, block)
        for i, planes in enumerate(surfaces.values()):
            units = block_units(planes, block, MOST_UNITS)
            counts = sample.counts(settings, units.shape[1])
            part = progress.part(0.4 * i, 0.4 * i + 0.4)
            for count, (score, found) in scores(units, sample, counts, dispersion, part).items():
                if count not in best or score < best[count][0]:
                    best[count] = score, found, planes
        if not best:
            raise InputError(
                f"The descent found no way to keep {settings.n_classes} classes apart in this "
                "image. Lower `n_classes` or `block_size`."
            )
        _, gaussians, planes = min(best.values(), key=lambda entry: entry[0])
        progress(0.8, "Refining the boundaries")
        table = {count: entry[0] for count, entry in best.items()}
        gaussians, labels = _refine(sample, planes, gaussians, settings)
        return Fit(Mixture.of(gaussians), labels, table, int(units[0].sum()))

    def margin(self, mixture: Mixture, settings: Settings, frame: Frame) -> Shape:
        """Two of the coarsest blocks, which is as far as a boundary and the vote reach."""
        return (max(4, 2 * settings.block_size),) * 3

    def predict(
        self, costs: np.ndarray, box: Box, mixture: Mixture, settings: Settings, frame: Frame
    ) -> np.ndarray:
        """The finest scale, after the paper's clean-up."""
        *_, (_, _, labels) = label_scales(costs, settings.block_size, frame.spacing, frame.shape[0])
        return (clean_up(labels, len(costs), frame.spacing) if settings.clean_up else labels)[box]

    def beliefs(
        self, costs: np.ndarray, box: Box, mixture: Mixture, settings: Settings, frame: Frame
    ) -> np.ndarray:
        """The descent has none, and gives 1 to its label."""
        labels = self.predict(costs, box, mixture, settings, frame)
        return np.equal.outer(range(len(costs)), labels).astype(np.float32)

    def scales(self, settings: Settings) -> list[int]:
        """From the coarsest block down to single pixels."""
        return block_sizes(settings.block_size)


def scores(
    units: np.ndarray, sample: Sample, counts: Sequence[int], dispersion: float, progress: Progress
) -> dict[int, tuple[float, Gaussians]]:
    """H_s, equation (9), and the classes of the best start, for each count that has one."""
    table, n_channels = {}, len(sample.floor)
    for i, found in enumerate(thread_map(partial(search, units, sample.floor, STARTS), counts)):
        progress((i + 1) / len(counts), "Scoring class counts")
        if found is not None:
            n_terms = found.gaussians.whiteners.shape[2] - n_channels
            n_parameters = counts[i] * n_channels * (n_terms + (n_channels + 1) / 2)
            prior = log_partitions(units.shape[1], counts[i]) + n_parameters * PARAMETER_COST
            cost = found.cost + sample.unit_cost * units[0].sum()
            table[counts[i]] = cost + dispersion * prior, found.gaussians
    return table


def _dispersion(planes: np.ndarray, block: Block) -> float:
    """How many pixels make one independent observation: 1 in white noise, as the paper assumes.

    It is the ratio by which neighbouring blocks differ more than their pixels would explain.
    """
    moments = block_moments(planes, block)
    units, count = moments.reshape(len(moments), -1), len(planes)
    with np.errstate(all="ignore"):
        means = unit_means(units, count)
        squares = units[[i * (i + 3) // 2 for i in range(1, count + 1)]] / units[0]
        white = ((squares - means**2) / (units[0] - 1)).sum(0).reshape(moments.shape[1:])
        steps = np.square(np.diff(means.reshape(count, *white.shape))).sum(0)
        ratio = quantile(steps / (white[..., 1:] + white[..., :-1]), 0.5)
    # The median of chi-squared, after Wilson and Hilferty.
    dispersion = ratio / (1 - 2 / (9 * count)) ** 3
    return dispersion if 1 < dispersion < np.inf else 1.0


def log_partitions(n: int, s: int) -> float:
    """ln of the number of ways to divide `n` blocks among `s` classes: a Stirling number."""
    if n > 40 * s:  # the other terms of the sum are below rounding
        return n * math.log(s) - math.lgamma(s + 1)
    onto = sum((-1) ** j * math.comb(s, j) * (s - j) ** n for j in range(s + 1))
    return math.log(onto) - math.lgamma(s + 1)


def search(units: np.ndarray, floor: np.ndarray, starts: int, count: int) -> Fitted | None:
    """The lowest minimum of J from several seeded starts, or None if each lost a class."""
    rng = np.random.default_rng(count)
    trial = units.take(thin(units.shape[1], _TRIAL_UNITS), axis=1)
    means, found = unit_means(trial, len(floor)), []
    for start in range(starts if count > 1 else 1):
        # Random partitions find classes that differ in variance or slope, and spread seeds
        # find small ones.
        random = rng.permutation(trial.shape[1]) % count
        partition = Partition(
            trial, random if start % 2 else spread_labels(means, count, rng), count
        )
        fitted = descend(partition, floor)
        if partition.complete:
            found.append(fitted)
    if not found:
        return None
    best = min(found, key=lambda fitted: fitted.cost)
    if trial.shape == units.shape:
        return best
    partition = Partition(units, np.zeros(units.shape[1]), count)
    partition.step(best.gaussians)
    best = descend(partition, floor)
    return best if partition.complete else None


def descend(partition: Partition, floor: np.ndarray) -> Fitted:
    """Alternate equations (5) and (6). The history is J / 2, and never rises."""
    tolerance = _SETTLED * len(partition.labels)
    return cycle(partition.moments, partition.step, floor, _MOST_STEPS, tolerance)


def block_sizes(coarsest: int) -> list[int]:
    """The scales, from the coarsest down to single pixels."""
    return [coarsest >> level for level in range(coarsest.bit_length())]


def label_scales(
    costs: np.ndarray, block_size: int, spacing: Spacing, depth: int
) -> Iterator[tuple[int, Block, np.ndarray]]:
    """Size, block and the blocks' labels at each scale, from frozen classes' pixel costs.

    Only blocks inside a boundary block of the scale above may change class. `depth` is the
    whole frame's, so that every tile has the same blocks.
    """
    excluded, coarse = np.isnan(costs[0]), None
    gaps = excluded.any()
    known = np.where(excluded, np.float32(0), costs) if gaps else costs
    for size in block_sizes(block_size):
        block = block_shape(size, spacing, depth)
        labels = cheapest(block_sums(known, block) if size > 1 else costs)
        if coarse is not None:
            inherited, free = _inherit(*coarse, block, labels.shape)
            labels = inherited + free * (labels - inherited)
        if gaps:
            labels[block_sums((~excluded)[None].astype(np.float32), block)[0] == 0] = NONE
        coarse = labels, block
        yield size, block, labels


def clean_up(labels: np.ndarray, n_classes: int, spacing: Spacing) -> np.ndarray:
    """The paper's 5 x 5 "average", as a vote: a mean would invent class 2 between 1 and 3."""
    z, y, x = (min(2, round(2 / step)) for step in spacing)
    return majority(labels, n_classes, (z, y, x))


def _inherit(
    labels: np.ndarray, coarse: Block, fine: Block, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Labels on the next finer grid, and which of its blocks are free to change."""
    factor = tuple(a // b for a, b in zip(coarse, fine, strict=True))
    return enlarge(labels, factor, shape), enlarge(boundary(labels), factor, shape)


def _refine(
    sample: Sample, planes: np.ndarray, gaussians: Gaussians, settings: Settings
) -> tuple[Gaussians, np.ndarray]:
    """Descend again at each finer scale on the boundary blocks, with the rest kept in the fit."""
    count, depth = len(gaussians.counts), planes.shape[1]
    costs = pixel_costs(planes, gaussians)
    _, block, labels = next(label_scales(costs, settings.block_size, sample.spacing, depth))

    def moments_of(labels: np.ndarray, block: Block) -> np.ndarray:
        pixels = enlarge(labels, block, planes.shape[1:])
        return class_moments(planes, np.equal.outer(np.arange(count), pixels).astype(np.float32))

    for size in block_sizes(settings.block_size)[1:]:
        coarse, block = block, sample.block(size)
        labels, free = _inherit(labels, coarse, block, grid_shape(planes.shape[1:], block))
        units = _free_units(planes, block, free)
        held = units[0] > 0
        fixed = moments_of(np.where(free, np.uint8(NONE), labels), block)
        partition = Partition(units.compress(held, axis=1), labels[free][held], count, fixed)
        descend(partition, sample.floor)
        moved = np.full(len(held), NONE, np.uint8)
        moved[held] = partition.labels
        labels[free] = moved
    if settings.clean_up:
        labels = clean_up(labels, count, sample.spacing)
    moments = moments_of(labels, block)
    if moments[:, 0].all():
        gaussians = Gaussians.from_moments(moments, sample.floor)
    return gaussians, labels


def _free_units(planes: np.ndarray, block: Block, free: np.ndarray) -> np.ndarray:
    """The moments (moment, block) of the free blocks alone, gathered into a row of blocks."""
    ends = [(0, -n % size) for n, size in zip(planes.shape[1:], block, strict=True)]
    whole = np.pad(planes, [(0, 0), *ends], constant_values=np.nan)
    split = whole.reshape(len(planes), *np.c_[free.shape, block].ravel())
    row = split.transpose(0, 2, 4, 1, 3, 5, 6)[:, :, :, free].reshape(len(planes), *block[:2], -1)
    return block_moments(row, block).reshape(n_moments(len(planes)), -1)
