"""Edges as a lens leaves them: a pixel on a slope is a blend, and says little about its class.

Each pixel's covariance is widened along the local slope. On a rim every class then fits about
as well as its distance allows, so the edge falls half-way and a middle class gains too little
to pay for a second boundary.
"""

from statistics import NormalDist

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.gaussians import DEAD, Gaussians
from ..engine.slopes import soften_and_slope

f32 = np.float32
_WIDENING = 1.4  # blur widths
_WIDE = 1.8  # pixels of blur past which a ring has room to gather evidence, and needs more widening
_SOFTENING = 0.6  # a blurred image holds no single-pixel detail, so averaging only removes noise
_NOISE_STEP = 3.0  # deviations: a larger step between neighbours is not noise
_SLOPE_NOISE = 0.2  # the mean square of the slope of noise whose variance is 1
_EVERY, _WIDEST = 6, 4.0  # lines between those that are searched for edges; pixels of blur
_CLEAR_EDGE = 12  # times the grain: a squared height that noise alone all but never reaches
_SHARP = 0.75  # of an edge's height, in one step: such an edge has no rim
_STRAY_LIGHT = 0.26  # of the distance to the nearest class: the least deviation of a class
_WIDER, _SAME_MEAN = 1.2, 0.2  # a ratio of deviations past chance; of the wider deviation
_STRAY, _TRUST = 18.0, 3.0  # a pixel six deviations from every class has only a weak vote


def edge_blur(planes: np.ndarray, grain: float) -> float:
    """The deviation in pixels of the blur across strong edges, or 0 if they are sharp or absent.

    `grain` is the variance between neighbouring pixels in the noisiest class.
    """
    across = planes[:, :, ::_EVERY], planes[:, :, :, ::_EVERY].swapaxes(2, 3)
    heights, rises = map(np.hstack, zip(*(_edges(lines, grain) for lines in across), strict=True))
    heights, rises = heights[risen := np.fmax.reduce(rises) > 0], rises[:, risen]
    if len(heights) < 4:
        return 0.0
    rises = rises[:, heights >= np.median(heights)]
    one, three = np.median(rises[:2] / np.fmax.reduce(rises), axis=1).clip(0.1, 0.999).tolist()
    if one > _SHARP:
        return 0.0
    # Noise steepens the middle step of the edges that stand out, so wide ones are told by three.
    deviate = NormalDist().inv_cdf
    return min(_WIDEST, max(0.4 / one, 1.5 / deviate((1 + three) / 2) * (three < _SHARP)))


def _edges(lines: np.ndarray, grain: float) -> tuple[np.ndarray, np.ndarray]:
    """Squared heights of edges along the last axis, and their rises over 1, 3, 7 and 11 steps."""
    rows = lines.reshape(len(lines), -1, lines.shape[3])
    at = [rows[..., i : max(0, rows.shape[2] - 11) + i] for i in range(12)]
    edge = (at[6] + at[7] + at[8] - at[5] - at[4] - at[3]) / f32(3)
    height = (edge**2).sum(0)
    peak = (height[:, 1:-1] > height[:, :-2]) & (height[:, 1:-1] >= height[:, 2:])
    row, x = np.nonzero(peak & (height[:, 1:-1] > (_CLEAR_EDGE + 2 * len(lines)) * grain))
    pick = np.s_[:, row, x + 1]
    rises = [((at[5 + n][pick] - at[6 - n][pick]) * edge[pick]).sum(0) for n in (1, 2, 4, 6)]
    return height[row, x + 1], np.array(rises)


class Edges:
    """Planes in units of the noise, made ready for any classes. `blur` may be 0."""

    def __init__(self, planes: np.ndarray, blur: float, grain: float, spacing: Spacing) -> None:
        self.planes, self.slopes, self.blur = planes, None, blur
        if blur:
            # Thick slices blend at least what lies within half a slice.
            depth_share = min(1, max(1 / spacing[0], 0.5 / blur))
            noise = _SLOPE_NOISE * grain * (len(planes) + 1) / 2
            self.planes, self.slopes = soften_and_slope(
                planes, _SOFTENING, _NOISE_STEP * grain**0.5, depth_share, noise
            )

    def deciding(self, gaussians: Gaussians, out: np.ndarray | None = None) -> np.ndarray:
        """Likelihoods (class, z, y, x) of `tolerant` classes, allowing for rims and hot pixels."""
        planes = self.planes
        if len(planes) == 1 and np.isfinite(ends := _decided_range(gaussians)).any():
            planes = planes.clip(*ends)
        reach = f32(self._reach(len(gaussians.offsets)))
        costs = pixel_costs(
            planes, gaussians, None if self.slopes is None else self.slopes * reach, out
        )
        alive = gaussians.offsets[gaussians.offsets < DEAD]
        to_likelihoods(costs, alive.max() + len(planes) + _STRAY, _TRUST)
        return costs

    def likelihoods(self, gaussians: Gaussians) -> np.ndarray:
        """`deciding` for classes as they were fitted."""
        return self.deciding(tolerant(gaussians))

    def _reach(self, n_classes: int) -> float:
        """Over how many pixels a rim is uncertain, less the half pixel that can hold no ring.

        Two classes have no ring to fear, and their small objects keep their size with less.
        """
        if n_classes <= 2:
            return max(0, self.blur - 0.5)
        return max(0, _WIDENING * self.blur * max(1, self.blur / _WIDE) - 0.5)


class Witness(Edges):
    """`Edges` as evidence for a fit, in which a pixel on a rim says little about its class."""

    def __init__(self, planes: np.ndarray, blur: float, grain: float, spacing: Spacing) -> None:
        super().__init__(planes, blur, grain, spacing)
        self.weights: np.ndarray | None = None
        if self.slopes is not None:
            self.weights = 1 / (1 + (self.slopes**2).sum(0) * f32(self._reach(3) ** 2 / grain))


def tolerant(gaussians: Gaussians, share: float = _STRAY_LIGHT) -> Gaussians:
    """The classes, each at least as wide as a share of the way to its nearest neighbour.

    Otherwise a quiet background would give up any faint halo to a class that is merely wide.
    """
    means, covariances = gaussians.means, gaussians.covariances
    if len(means) == 1:
        return gaussians
    distances = ((means[:, None] - means) ** 2).sum(2)
    np.fill_diagonal(distances, np.inf)
    distances[:, gaussians.counts < 1e-6] = 1e12
    variances, axes = np.linalg.eigh(covariances)
    variances = np.maximum(variances, share**2 * distances.min(1, keepdims=True))
    covariances = axes * variances[:, None] @ axes.mT
    wider = Gaussians.from_parameters(means[..., None], covariances, gaussians.counts)
    return wider._replace(offsets=np.maximum(wider.offsets, gaussians.offsets))


def _decided_range(gaussians: Gaussians) -> tuple[np.float32, np.float32]:
    """Values past these count as these. Else a wide, bright class would own the darkest pixels."""
    deviations = 1 / gaussians.whiteners[:, 0, 1]
    means, ends = -gaussians.whiteners[:, 0, 0] * deviations, []
    for sign in (-1, 1):
        last = np.argmax(sign * means)
        wider = deviations > _WIDER * deviations[last]
        # A wider class of the same mean is told by its tails, and so keeps them.
        same = np.abs(means - means[last]) < np.maximum(deviations[last], _SAME_MEAN * deviations)
        bounded = wider.any() and not (wider & same).any()
        ends.append(f32(means[last] + sign * (deviations[last] if bounded else np.inf)))
    return ends[0], ends[1]
