"""Sum-product loopy belief propagation under a Potts prior, and the estimate of its strength."""

import math
from typing import Any

import numpy as np

from .blocks import Spacing
from .costs import DEEPEST, to_likelihoods
from .grid import Box, Shape, divide, extent, grow, within
from .jit import inline, kernel
from .sample import whole_vectors
from .threads import scratch

f32, u64 = np.float32, np.uint64
Starts = tuple[Any, ...]
_PLANE_PART, _VOLUME_PART = (1, 256, 448), (16, 16, 256)  # whose messages stay in cache

# Rows of a sweep's work space. Four totals and a product lie between a spare row and the cavities.
_TOTALS, _PRODUCT, _CAVITIES = 1, 5, 6


class Field:
    """The messages of one grid, kept from one set of likelihoods to the next.

    Likelihoods are float32 (class, z, y, x). Messages are stored as (z, y, slot, class, x), so
    that a row's work is a few contiguous loops. Slots 0 and 1 hold what a pixel has received
    from the left and the right. Slots 2 and 3 hold the latest message on its edges to y - 1 and
    z - 1, whichever way that went: a sweep never needs both. Excluded pixels send nothing.
    With two classes a message is one number: its value for the second over that for the first.

    A field with a `buffer` borrows this thread's of that name, and lasts until it is next lent.
    """

    def __init__(
        self, valid: np.ndarray, n_classes: int, spacing: Spacing, buffer: str = ""
    ) -> None:
        depth, height, width = valid.shape
        stored = 1 if n_classes == 2 else n_classes
        shape = (depth + (depth > 1), height + 1, 3 + (depth > 1), stored, width)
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
        n_classes, width = len(likelihoods), likelihoods.shape[-1]
        out = likelihoods[:0] if beliefs is None else np.ascontiguousarray(beliefs)
        work = scratch("cavities", (_CAVITIES + 4 * n_classes + 1, width))
        arrays = likelihoods, self.valid, self.messages, work, labels, out
        first, self.sweeps = self.sweeps, self.sweeps + max(count, 1)
        sweeps = _sweep_ratios if n_classes == 2 else _sweep_vectors
        sweeps(likelihoods.shape, gains, first, self.sweeps, *(a.ravel() for a in arrays))
        if beliefs is not None and out is not beliefs:
            beliefs[...] = out
        return labels

    def disagreement(self, beliefs: np.ndarray, beta: float) -> np.ndarray:
        """Of some neighbours along x: the expected number whose classes differ, and the number."""
        # Every 5th row is plenty for one number, and is out of step with block and tile sizes.
        depth, height, _ = self.valid.shape
        received = self.messages[:depth, :height:5, :2].transpose(2, 3, 0, 1, 4)
        if len(beliefs) == 2:
            received = np.concatenate([np.ones_like(received), received], axis=1)
        left, right = received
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
    # The most that all of a pixel's neighbours can add to a cost, and a little for rounding.
    sway = f32(2 * beta * couplings(spacing, shape[0]).sum() + 0.01)
    may_settle = count == 2 and not marginals and sway < DEEPEST
    for part in divide(box, _PLANE_PART if shape[0] == 1 else _VOLUME_PART):
        z, y, x = within(part, box)
        if may_settle:
            corner, settled = tuple(side.start for side in part), np.empty(extent(part), np.uint8)
            if _label_settled(costs, corner, sway, settled):
                out[z, y, x] = settled
                continue
        outer = grow(part, reach, tuple(shape))
        likelihoods = scratch("likelihoods", (count, *whole_vectors(extent(outer))))
        width = extent(outer)[2]
        likelihoods[..., :width], likelihoods[..., width:] = costs[:, *outer], np.nan
        least = to_likelihoods(likelihoods)
        beliefs = scratch("beliefs", likelihoods.shape) if marginals else None
        field = Field(least == least, count, spacing, "messages")
        labels = field.sweep(likelihoods, beta, sweeps, beliefs)
        found = labels if beliefs is None else beliefs
        inner = within(part, outer)
        out[..., z, y, x] = found[..., inner[0], inner[1], inner[2]]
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


@kernel
def _label_settled(costs: np.ndarray, corner: Shape, sway: np.float32, labels: np.ndarray) -> bool:
    """Label a box by the cheaper of two classes, unless some pixel's costs are within `sway`."""
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            plane, row, doubtful = corner[0] + z, corner[1] + y, np.int32(0)
            for x in range(width):
                column = u64(corner[2] + x)
                one, other = costs[0, plane, row, column], costs[1, plane, row, column]
                usable = (one == one) | (other == other)
                doubtful |= np.int32(usable & (not abs(one - other) > sway))
                labels[z, y, x] = np.int32(other < one) | (np.int32(usable) - 1)
            if doubtful:
                return False
    return True


# The sweeps take flat arrays, and name a row by where it starts. A view of each row would have
# its references counted, which costs a third of the time where rows are short. Starts are unsigned,
# since a loop that must allow for negative indices does not vectorise.
#
# A sweep sends only ahead in y and z. Along x it sends both ways, and so reaches one pixel further
# each time. Starting and reading a row while it is in cache saves two passes.


@kernel
def _sweep_vectors(
    shape: Shape,
    gains: np.ndarray,
    first: int,
    stop: int,
    likelihoods: np.ndarray,
    valid: np.ndarray,
    messages: np.ndarray,
    work: np.ndarray,
    labels: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """With h the belief less what the receiver sent, a Potts message is 1 + gain * h / sum(h)."""
    n_classes, depth, height, width = shape
    n, size, deep = u64(width), u64(n_classes * width), depth > 1
    pixels, totals, cavities = u64(len(valid)), u64(_TOTALS) * n, u64(_CAVITIES) * n
    for done in range(first, stop):
        for step in range(depth * height):
            row, slots, sends = _visit(shape, n_classes, done, step)
            if done == 0:
                _start(messages, slots, size, step < height, step % height == 0, deep)
            _fill(work, totals, u64(3 + deep) * n, 0)
            for k in range(u64(n_classes)):
                if deep:
                    _depth_cavity(likelihoods, k * pixels + row, messages, slots, work, k, n, size)
                    _plane_cavities(work, u64(_PRODUCT) * n, messages, slots, work, k, n, size)
                else:
                    _plane_cavities(
                        likelihoods, k * pixels + row, messages, slots, work, k, n, size
                    )
            for way in range(3 + deep):
                if not sends[way]:
                    continue
                gain, total = gains[min(3 - way, 2)], totals + u64(way) * n
                for x in range(n):
                    work[total + x] = gain * f32(valid[row + x]) / work[total + x]
                # Whole rows vectorise best, so the end that has no sender is put right afterwards.
                shift = (1, -1, 0, 0)[way]
                outbox, scale = slots[(1, 0, 3, 5)[way]], u64(np.int64(total) + shift)
                for k in range(u64(n_classes)):
                    message = outbox + k * n
                    cavity = u64(np.int64(cavities + u64(way) * size + k * n) + shift)
                    for x in range(n):
                        messages[message + x] = f32(1) + work[cavity + x] * work[scale + x]
                    if shift:
                        messages[message + u64((width - 1) * (shift > 0))] = 1
            if done == stop - 1:
                _read(work, messages, slots[0], valid, labels, row, n, n_classes)
                for k in range(u64(n_classes if len(beliefs) else 0)):
                    out, belief = k * pixels + row, cavities + k * n
                    for x in range(n):
                        beliefs[out + x] = work[belief + x] * work[totals + x]


@kernel
def _sweep_ratios(
    shape: Shape,
    gains: np.ndarray,
    first: int,
    stop: int,
    likelihoods: np.ndarray,
    valid: np.ndarray,
    messages: np.ndarray,
    work: np.ndarray,
    labels: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """The same sweeps for two classes, with half the messages and no sums over the classes."""
    _, depth, height, width = shape
    n, pixels, deep = u64(width), u64(len(valid)), depth > 1
    weights = f32(1) + gains[0], f32(1) + gains[1], f32(1) + gains[2]
    for done in range(first, stop):
        for step in range(depth * height):
            row, slots, sends = _visit(shape, 1, done, step)
            left, right, _, ahead, _, over = slots
            if done == 0:
                _start(messages, slots, n, step < height, step % height == 0, deep)
            if deep:
                _depth_ratios(likelihoods, valid, row, messages, slots, work, weights[0], n)
                rest = u64(_PRODUCT) * n
                _plane_ratios(
                    work, rest, likelihoods, valid, row, messages, slots, work, weights, n
                )
            else:
                rest = pixels + row
                _plane_ratios(
                    likelihoods, rest, likelihoods, valid, row, messages, slots, work, weights, n
                )
            for x in range(n):
                messages[right + x] = work[x + u64(1)]
            for x in range(n):
                messages[left + x] = work[n + x - u64(1)]
            messages[left] = messages[right + n - u64(1)] = 1
            if not sends[2]:
                _fill(messages, ahead, n, 1)
            if deep and not sends[3]:
                _fill(messages, over, n, 1)
            if done < stop - 1:
                continue
            for x in range(n):
                second = work[n + n + x] * messages[left + x]
                label = np.int32(second > likelihoods[row + x])
                labels[row + x] = label | (np.int32(valid[row + x]) - 1)
            for x in range(n if len(beliefs) else u64(0)):
                one, other = likelihoods[row + x], work[n + n + x] * messages[left + x]
                scale = f32(valid[row + x]) / (one + other)
                beliefs[row + x], beliefs[pixels + row + x] = one * scale, other * scale


@inline
def _visit(shape: Shape, stored: int, done: int, step: int) -> tuple[Any, Starts, tuple[bool, ...]]:
    """Where a sweep's next row starts, where its messages do, and which ways it has neighbours.

    The messages are from the left, right, behind, ahead, under and over, as this sweep travels.
    The ways are left, right, ahead and over.
    """
    _, depth, height, width = shape
    back, deep = done % 2, int(depth > 1)
    row = depth * height - 1 - step if back else step
    z = row // height
    y = row - z * height
    slot = stored * width
    line = (3 + deep) * slot
    plane = (height + 1) * line
    here = z * plane + y * line
    slots = (
        u64(here),
        u64(here + slot),
        u64(here + 2 * slot + back * line),
        u64(here + 2 * slot + (1 - back) * line),
        u64(here + 3 * slot + back * plane),
        u64(here + 3 * slot + (1 - back) * plane),
    )
    sends = True, True, 0 <= y + 1 - 2 * back < height, 0 <= z + 1 - 2 * back < depth
    return u64(row * width), slots, sends


@inline
def _fill(array: np.ndarray, start: Any, count: Any, value: float) -> None:
    for x in range(count):
        array[start + x] = value


@inline
def _start(
    messages: np.ndarray, slots: Starts, size: Any, first_plane: bool, first_row: bool, deep: bool
) -> None:
    """Set to 1 the messages that the first sweep would read before anything has sent them."""
    left, _, _, ahead, under, over = slots
    _fill(messages, left, u64(2 + first_row) * size, 1)
    _fill(messages, ahead, size, 1)
    _fill(messages, over, u64(deep) * size, 1)
    _fill(messages, under, u64(deep and first_plane) * size, 1)


@inline
def _depth_cavity(
    likelihoods: np.ndarray,
    row: Any,
    messages: np.ndarray,
    slots: Starts,
    work: np.ndarray,
    k: Any,
    n: Any,
    size: Any,
) -> None:
    """Class k's belief less `over`. The product is its likelihood times both z messages."""
    left, right, behind, ahead, under, over = slots
    at, product = k * n, u64(_PRODUCT) * n
    cavity, total = u64(_CAVITIES) * n + u64(3) * size + at, u64(_TOTALS + 3) * n
    for x in range(n):
        i = at + x
        part = likelihoods[row + x] * messages[under + i]
        value = part * (messages[left + i] * messages[right + i])
        value *= messages[behind + i] * messages[ahead + i]
        work[product + x], work[cavity + x] = part * messages[over + i], value
        work[total + x] += value


@inline
def _plane_cavities(
    rest: np.ndarray,
    start: Any,
    messages: np.ndarray,
    slots: Starts,
    work: np.ndarray,
    k: Any,
    n: Any,
    size: Any,
) -> None:
    """Class k's belief less the message from the left, from the right, and from ahead.

    `rest` holds, from `start`, its likelihood times any z messages.
    """
    at = k * n
    left, right, behind, ahead = slots[0] + at, slots[1] + at, slots[2] + at, slots[3] + at
    cavity, total = u64(_CAVITIES) * n + at, u64(_TOTALS) * n
    for x in range(n):
        part = rest[start + x] * messages[behind + x]
        a, b, c = messages[left + x], messages[right + x], messages[ahead + x]
        to_left, to_right, onward = part * c * b, part * c * a, part * a * b
        work[cavity + x] = to_left
        work[cavity + size + x] = to_right
        work[cavity + size + size + x] = onward
        work[total + x] += to_left
        work[total + n + x] += to_right
        work[total + n + n + x] += onward


@inline
def _read(
    work: np.ndarray,
    messages: np.ndarray,
    left: Any,
    valid: np.ndarray,
    labels: np.ndarray,
    row: Any,
    n: Any,
    n_classes: int,
) -> None:
    """Complete a row's beliefs, label it, and leave what normalises it as the first total."""
    total = u64(_TOTALS) * n
    most, best = total + n, total + n + n
    _fill(work, total, u64(3) * n, 0)
    for k in range(n_classes):
        belief, message = u64(_CAVITIES + k) * n, left + u64(k) * n
        for x in range(n):
            value, record = work[belief + x] * messages[message + x], work[most + x]
            work[belief + x] = value
            work[total + x] += value
            work[best + x] += f32(value > record) * (f32(k) - work[best + x])
            work[most + x] = value if value > record else record
    for x in range(n):
        work[total + x] = f32(valid[row + x]) / work[total + x]
    for x in range(n):
        labels[row + x] = np.int32(work[best + x]) | (np.int32(valid[row + x]) - 1)


@inline
def _depth_ratios(
    likelihoods: np.ndarray,
    valid: np.ndarray,
    row: Any,
    messages: np.ndarray,
    slots: Starts,
    work: np.ndarray,
    weight: np.float32,
    n: Any,
) -> None:
    """Send a row's messages over. The product is the second likelihood times both z messages."""
    left, right, behind, ahead, under, over = slots
    second, product = row + u64(len(valid)), u64(_PRODUCT) * n
    for x in range(n):
        part = likelihoods[second + x] * messages[under + x]
        other = part * (messages[left + x] * messages[right + x])
        other *= messages[behind + x] * messages[ahead + x]
        sent = _ratio(likelihoods[row + x], other, weight, valid[row + x])
        work[product + x], messages[over + x] = part * messages[over + x], sent


@inline
def _plane_ratios(
    rest: np.ndarray,
    start: Any,
    likelihoods: np.ndarray,
    valid: np.ndarray,
    row: Any,
    messages: np.ndarray,
    slots: Starts,
    work: np.ndarray,
    weights: tuple[Any, ...],
    n: Any,
) -> None:
    """Send a row's messages ahead. `rest` is as in `_plane_cavities`, for the second class.

    The first three rows of `work` receive the messages to the left, those to the right, and the
    second class's belief less the message from the left.
    """
    left, right, behind, ahead, _, _ = slots
    for x in range(n):
        one, usable = likelihoods[row + x], valid[row + x]
        a, b, c = messages[left + x], messages[right + x], messages[ahead + x]
        part = rest[start + x] * messages[behind + x]
        messages[ahead + x] = _ratio(one, part * a * b, weights[1], usable)
        work[x] = _ratio(one, part * c * b, weights[2], usable)
        work[n + x] = _ratio(one, part * c * a, weights[2], usable)
        work[n + n + x] = part * c * b


@inline
def _ratio(one: np.float32, other: np.float32, weight: np.float32, usable: bool) -> np.float32:
    """The message of a pixel with this cavity, where `weight` is exp(beta)."""
    ratio = (one + weight * other) / (weight * one + other)
    return ratio if usable else f32(1)
