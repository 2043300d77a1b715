"""Sum-product loopy belief propagation under a Potts prior, and the estimate of its strength."""

import math

import numpy as np

from .blocks import Spacing
from .costs import to_likelihoods
from .grid import Box, Shape, divide, extent, grow, within
from .jit import bare
from .sample import whole_vectors
from .threads import scratch

f32 = np.float32
_PLANE_PART, _VOLUME_PART = (1, 256, 448), (16, 16, 256)  # whose messages stay in cache


class Field:
    """The messages of one grid, kept from one set of likelihoods to the next.

    Likelihoods are float32 (class, z, y, x). Messages are stored as (z, y, slot, class, x), so
    that a row's work is a few contiguous loops. Slots 0 and 1 hold what a pixel has received
    from the left and the right. Slots 2 and 3 hold the latest message on its edges to y - 1 and
    z - 1, whichever way that went: a sweep never needs both. Excluded pixels send nothing.

    A field with a `buffer` borrows this thread's of that name, and lasts until it is next lent.
    """

    def __init__(
        self, valid: np.ndarray, n_classes: int, spacing: Spacing, buffer: str = ""
    ) -> None:
        depth, height, width = valid.shape
        shape = (depth + (depth > 1), height + 1, 3 + (depth > 1), n_classes, width)
        self.messages = scratch(buffer, shape) if buffer else np.empty(shape, f32)
        self.valid = np.ascontiguousarray(valid)
        self.couplings = couplings(spacing, depth)
        self.sweeps = 0

    def sweep(
        self, likelihoods: np.ndarray, beta: float, count: int, beliefs: np.ndarray | None = None
    ) -> np.ndarray:
        """Update every message `count` times, at least once, down the grid and up it in turn.

        Returns the class of largest belief, or `NONE` at excluded pixels. `beliefs`, shaped like
        the likelihoods, is filled with marginals that sum to 1, or are all 0 at excluded pixels.
        """
        gains = np.expm1(beta * self.couplings).astype(f32)
        labels = np.empty(self.valid.shape, np.uint8)
        out = likelihoods[:0] if beliefs is None else beliefs
        cavities = scratch("cavities", (4, len(likelihoods), likelihoods.shape[-1]))
        totals = scratch("totals", (5, likelihoods.shape[-1]))
        first, self.sweeps = self.sweeps, self.sweeps + max(count, 1)
        work = self.messages, labels, out, cavities, totals
        _sweeps(likelihoods, self.valid, gains, first, self.sweeps, *work)
        return labels

    def disagreement(self, beliefs: np.ndarray, beta: float) -> np.ndarray:
        """Of some neighbours along x: the expected number whose classes differ, and the number."""
        # Every 5th row is plenty for one number, and is out of step with block and tile sizes.
        depth, height, _ = self.valid.shape
        left, right = self.messages[:depth, :height:5, :2].transpose(2, 3, 0, 1, 4)
        one, other = (beliefs[:, :, ::5] / right)[..., :-1], (beliefs[:, :, ::5] / left)[..., 1:]
        alike, total = (one * other).sum(0), one.sum(0) * other.sum(0)
        same = alike[total > 0] / total[total > 0]
        differing = (1 - same) / (1 + f32(np.expm1(beta * self.couplings[2])) * same)
        return np.array([differing.sum(dtype=float), len(same)])


def margin(sweeps: int, spacing: Spacing, depth: int) -> Shape:
    """How far a label can depend on other pixels, in effect: evidence fades within a few."""
    reach = max(8, sweeps) if depth == 1 else max(2, sweeps - 1)
    return math.ceil(reach / max(1, spacing[0] ** 0.5)), reach, max(reach, 8)


def propagate(
    costs: np.ndarray, box: Box, beta: float, sweeps: int, spacing: Spacing, marginals: bool
) -> np.ndarray:
    """The likeliest class within `box`, or else the `marginals` (class, z, y, x), part by part."""
    count, *shape = costs.shape
    reach = margin(sweeps, spacing, shape[0])
    out = np.empty((count, *extent(box)), f32) if marginals else np.empty(extent(box), np.uint8)
    for part in divide(box, _PLANE_PART if shape[0] == 1 else _VOLUME_PART):
        outer = grow(part, reach, tuple(shape))
        likelihoods = scratch("likelihoods", (count, *whole_vectors(extent(outer))))
        width = extent(outer)[2]
        likelihoods[..., :width], likelihoods[..., width:] = costs[:, *outer], np.nan
        least = to_likelihoods(likelihoods)
        beliefs = scratch("beliefs", likelihoods.shape) if marginals else None
        field = Field(least == least, count, spacing, "messages")
        labels = field.sweep(likelihoods, beta, sweeps, beliefs)
        found = labels if beliefs is None else beliefs
        out[..., *within(part, box)] = found[..., *within(part, outer)]
    return out


def couplings(spacing: Spacing, depth: int) -> np.ndarray:
    """The share of beta on each axis: far neighbours count less, by the area of the shared face."""
    steps = np.array([spacing[0] if depth > 1 else np.inf, *spacing[1:]])
    return steps.min() / steps


def bethe_beta(disagreement: float, n_classes: int, degree: float) -> float:
    """The beta at which the prior alone, on a tree of this degree, has this disagreement.

    Past the critical point the prior orders by itself, so the equation is solved along the
    ordered branch, which is explicit in the ratio of the favoured class's message to the others.
    """
    others, ratio = n_classes - 1, 1 + np.geomspace(1e-3, 1e3, 200)
    cavity = ratio ** (degree - 1)
    gain = (ratio - 1) * (cavity + others) / (cavity - ratio)
    same = (cavity**2 + others) / (cavity + others) ** 2
    rates = (1 - same) / (1 + gain * same)
    if disagreement >= rates[0]:
        return float(np.log(max(others * (1 - disagreement) / max(disagreement, 1e-9), 1)))
    return float(np.interp(-disagreement, -rates, np.log1p(gain)))


@bare
def _sweeps(
    likelihoods: np.ndarray,
    valid: np.ndarray,
    gains: np.ndarray,
    first: int,
    stop: int,
    messages: np.ndarray,
    labels: np.ndarray,
    beliefs: np.ndarray,
    cavities: np.ndarray,
    totals: np.ndarray,
) -> None:
    for done in range(first, stop):
        wanted = labels[: len(labels) * (done == stop - 1)]
        _sweep(likelihoods, valid, gains, done, messages, wanted, beliefs, cavities, totals)


@bare
def _sweep(
    likelihoods: np.ndarray,
    valid: np.ndarray,
    gains: np.ndarray,
    done: int,
    messages: np.ndarray,
    labels: np.ndarray,
    beliefs: np.ndarray,
    cavities: np.ndarray,
    totals: np.ndarray,
) -> None:
    # With h the belief less what the receiver sent, a Potts message is 1 + gain * h / sum(h).
    # A sweep sends only ahead in y and z. Along x it sends both ways, and so reaches one pixel
    # further each time. Starting and reading a row while it is in cache saves two passes.
    n_classes, depth, height, width = likelihoods.shape
    back, deep = done % 2, int(depth > 1)
    for row in range(depth * height):
        z, y = divmod(depth * height - 1 - row if back else row, height)
        here, usable = messages[z, y], valid[z, y]
        behind, ahead = messages[z, y + back, 2], messages[z, y + 1 - back, 2]
        under, over = messages[z + back * deep, y, -1], messages[z + (1 - back) * deep, y, -1]
        if done == 0:
            here[: 2 + (y == 0)].fill(1)
            ahead.fill(1)
            if deep:
                over.fill(1)
                under[: n_classes * (z == 0)].fill(1)
        totals[: 3 + deep].fill(0)
        for k in range(n_classes):
            rest, left, right = likelihoods[k, z, y], here[0, k], here[1, k]
            if deep:
                _depth_cavity(
                    rest,
                    left,
                    right,
                    behind[k],
                    ahead[k],
                    under[k],
                    over[k],
                    cavities[3, k],
                    totals,
                )
                rest = totals[4]
            _plane_cavities(rest, left, right, behind[k], ahead[k], k, cavities, totals)
        for way in range(3 + deep):
            if way > 1 and not 0 <= (y, z)[way - 2] + 1 - 2 * back < (height, depth)[way - 2]:
                continue
            gain, total = gains[min(3 - way, 2)], totals[way]
            for x in range(width):
                total[x] = gain * f32(usable[x]) / total[x]
            outbox = here[1 - way] if way < 2 else ahead if way == 2 else over
            source, target, n = np.uint64(way == 0), np.uint64(way == 1), width - (way < 2)
            for k in range(n_classes):
                cavity, message = cavities[way, k], outbox[k]
                for x in range(np.uint64(n)):
                    message[x + target] = f32(1) + cavity[x + source] * total[x + source]
        if len(labels):
            _read(cavities[0], here, usable, totals, labels[z, y])
            for k in range(len(beliefs)):
                belief, out, total = cavities[0, k], beliefs[k, z, y], totals[2]
                for x in range(width):
                    out[x] = belief[x] * total[x]


@bare
def _depth_cavity(
    likelihood: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    behind: np.ndarray,
    ahead: np.ndarray,
    under: np.ndarray,
    over: np.ndarray,
    cavity: np.ndarray,
    totals: np.ndarray,
) -> None:
    """One class's belief less `over`. Leave the likelihood times both z messages in totals[4]."""
    for x in range(len(left)):
        part = likelihood[x] * under[x]
        value = part * (left[x] * right[x]) * (behind[x] * ahead[x])
        cavity[x], totals[4, x] = value, part * over[x]
        totals[3, x] += value


@bare
def _plane_cavities(
    rest: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    behind: np.ndarray,
    ahead: np.ndarray,
    k: int,
    cavities: np.ndarray,
    totals: np.ndarray,
) -> None:
    """One class's belief less the message from the left, from the right, and from ahead."""
    to_left, to_right, onward = cavities[0, k], cavities[1, k], cavities[2, k]
    for x in range(len(left)):
        part, a, b, c = rest[x] * behind[x], left[x], right[x], ahead[x]
        to_left[x], to_right[x], onward[x] = part * c * b, part * c * a, part * a * b
        totals[0, x] += part * c * b
        totals[1, x] += part * c * a
        totals[2, x] += part * a * b


@bare
def _read(
    beliefs: np.ndarray,
    received: np.ndarray,
    usable: np.ndarray,
    work: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Complete a row's beliefs, label it, and leave the factor that normalises it in work[2]."""
    most, best, total = work[0], work[1], work[2]
    work[:3].fill(0)
    for k in range(len(beliefs)):
        belief, message = beliefs[k], received[0, k]
        for x in range(len(labels)):
            belief[x] *= message[x]
            total[x] += belief[x]
        for x in range(len(labels)):
            value, record, higher = belief[x], most[x], f32(belief[x] > most[x])
            best[x] += higher * (f32(k) - best[x])
            most[x] = value if value > record else record
    for x in range(len(labels)):
        total[x] = f32(usable[x]) / total[x]
    for x in range(len(labels)):
        labels[x] = np.int32(best[x]) | (np.int32(usable[x]) - 1)
