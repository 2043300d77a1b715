"""Sum-product loopy belief propagation under a Potts prior, and the estimate of its strength."""

import math
from typing import Any

import numpy as np

from .blocks import NONE, Spacing
from .costs import DEEPEST, to_likelihoods
from .grid import Box, Shape, divide, extent, grow, within
from .jit import inline, kernel
from .lanes import WIDTH, Lanes, filled, if_greater, load, store
from .sample import whole_vectors, widened
from .threads import scratch

f32, u64 = np.float32, np.uint64
Starts = tuple[Any, ...]
# Parts whose messages stay in cache. That of a plane has these rows, shared among the classes.
_ROWS, _COLUMNS, _VOLUME_PART = 512, 448, (16, 16, 128)
_UNROLLED = 8  # classes, up to which each count has a kernel of its own

# A line holds one message for each class and each pixel of a row. The first two lines are all 1,
# for a neighbour that is missing or has not spoken yet, and a bin for messages to such a one.
_ONES, _BIN, _FIRST = 0, 1, 2
_RIGHTWARD, _LEFTWARD, _ALONG_Y, _ALONG_Z = range(4)  # the lines of a row


class Field:
    """The messages of one grid, kept from one set of likelihoods to the next.

    Likelihoods are float32 (class, z, y, x). A row stores what its pixels sent to the right and to
    the left, and the latest message on its edges to y + 1 and z + 1, whichever way that went: a
    sweep never needs both. Excluded pixels send nothing.

    A field with a `buffer` borrows this thread's of that name, and lasts until it is next lent.
    """

    def __init__(
        self, valid: np.ndarray, n_classes: int, spacing: Spacing, buffer: str = ""
    ) -> None:
        self.valid, self.width = widened(valid, False), valid.shape[2]
        depth, height, width = self.valid.shape
        shape = (_FIRST + (depth * height + 1) * (3 + (depth > 1)), n_classes, width + 2 * WIDTH)
        self.messages = scratch(buffer, shape) if buffer else np.empty(shape, f32)
        self.couplings = couplings(spacing, depth)
        self.sweeps = 0

    def sweep(
        self, likelihoods: np.ndarray, beta: float, count: int, beliefs: np.ndarray | None = None
    ) -> np.ndarray:
        """Update every message `count` times, at least once, down the grid and up it in turn.

        Returns the class of largest belief, or `NONE` at excluded pixels. `beliefs`, shaped like
        the likelihoods, is filled with marginals that sum to 1, or are all 0 at excluded pixels.
        """
        gains = tuple(np.expm1(beta * self.couplings[::-1], dtype=f32)[: 2 + (len(self.valid) > 1)])
        likelihoods, labels = widened(likelihoods, 1), np.empty(self.valid.shape, np.uint8)
        out = likelihoods[:0] if beliefs is None else widened(beliefs, 0)
        work = scratch("cavities", (len(likelihoods), likelihoods.shape[3]))
        arrays = likelihoods, self.valid, self.messages, work, labels, out
        first, self.sweeps = self.sweeps, self.sweeps + max(count, 1)
        self.messages[_ONES] = 1
        few = (0,) * len(likelihoods) if 1 < len(likelihoods) <= _UNROLLED else ()
        _sweep(likelihoods.shape, few, gains, first, self.sweeps, *(a.ravel() for a in arrays))
        if beliefs is not None and out is not beliefs:
            beliefs[...] = out[..., : self.width]
        return labels[..., : self.width]

    def disagreement(self, beliefs: np.ndarray, beta: float) -> np.ndarray:
        """Of some neighbours along x: the expected number whose classes differ, and the number."""
        # Every 7th row is plenty for one number, and is out of step with block and tile sizes.
        rows = beliefs.reshape(len(beliefs), -1, self.width)[:, ::7].swapaxes(0, 1)
        lines = self.messages[_FIRST:].reshape(
            self.valid[..., 0].size + 1, -1, *self.messages.shape[1:]
        )
        sent = lines[1 - self.sweeps % 2 :: 7, ..., WIDTH : WIDTH + self.width][: len(rows)]
        one = rows[..., :-1] / sent[:, _LEFTWARD, :, 1:]
        other = rows[..., 1:] / sent[:, _RIGHTWARD, :, :-1]
        alike, total = (one * other).sum(1), one.sum(1) * other.sum(1)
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
    rows = max(_ROWS >> (count - 1).bit_length(), 8 * reach[1])
    for part in divide(box, (1, rows, _COLUMNS) if shape[0] == 1 else _VOLUME_PART):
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


@kernel
def _sweep(
    shape: Shape,
    few: tuple[int, ...],
    gains: tuple[np.float32, ...],
    first: int,
    stop: int,
    likelihoods: np.ndarray,
    valid: np.ndarray,
    messages: np.ndarray,
    work: np.ndarray,
    labels: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """With h the belief less what the receiver sent, a Potts message is 1 + gain * h / sum(h).

    A sweep sends only ahead in y and z. Along x it sends both ways, and so reaches one pixel
    further each time. Arrays are flat, and a row is named by where it starts: a view of each
    would have its references counted. `gains` are along x, y and any z. `few` is empty or as
    long as the classes: a tuple's length is known to the compiler, which then unrolls their loops.
    """
    n_classes, (depth, height, width) = len(few) or shape[0], shape[1:]
    pitch, pixels, deep, one = width + 2 * WIDTH, len(valid), len(gains) > 2, filled(1)
    for done in range(first, stop):
        for step in range(depth * height):
            row, inbox, (rightward, leftward, ahead, over) = _visit(shape, done, step)
            for x in range(0, width, WIDTH):
                to_right = to_left = onward = upward = filled(0)
                for k in range(n_classes):
                    own, at = load(likelihoods, k * pixels + row + x), k * pitch + x
                    if deep:
                        own *= load(messages, inbox[4] + at)
                        upward += _cavities(own, messages, inbox, at)[4]
                        own *= load(messages, inbox[5] + at)
                    _, right, left, on, _ = _cavities(own, messages, inbox, at)
                    to_right, to_left, onward = to_right + right, to_left + left, onward + on
                speaks = load(valid, row + x)
                to_right = speaks * filled(gains[0]) / to_right
                to_left = speaks * filled(gains[0]) / to_left
                onward = speaks * filled(gains[1]) / onward
                if deep:
                    upward = speaks * filled(gains[-1]) / upward
                for k in range(n_classes):
                    own, at = load(likelihoods, k * pixels + row + x), k * pitch + x
                    if deep:
                        own *= load(messages, inbox[4] + at)
                        up = _cavities(own, messages, inbox, at)[4]
                        own *= load(messages, inbox[5] + at)
                        store(messages, over + at, one + up * upward)
                    rest, right, left, on, _ = _cavities(own, messages, inbox, at)
                    store(messages, rightward + at, one + right * to_right)
                    store(messages, leftward + at, one + left * to_left)
                    store(messages, ahead + at, one + on * onward)
                    if done == stop - 1:
                        store(work, k * width + x, rest)
            for k in range(n_classes):
                messages[rightward + k * pitch - 1] = messages[leftward + k * pitch + width] = 1
            for x in range(0, width if done == stop - 1 else 0, WIDTH):
                total = most = best = filled(0)
                for k in range(n_classes):
                    at = k * pitch + x
                    heard = load(messages, rightward + at - 1) * load(messages, leftward + at + 1)
                    belief = load(work, k * width + x) * heard
                    store(work, k * width + x, belief)
                    best = if_greater(belief, most, filled(k), best)
                    total, most = total + belief, if_greater(belief, most, belief, most)
                speaks = load(valid, row + x)
                store(labels, row + x, if_greater(speaks, filled(0), best, filled(NONE)))
                for k in range(n_classes if len(beliefs) else 0):
                    store(beliefs, k * pixels + row + x, load(work, k * width + x) * speaks / total)


@inline
def _visit(shape: Shape, done: int, step: int) -> tuple[int, Starts, Starts]:
    """Where a sweep's next row starts, the lines that it reads, and those that it writes.

    It reads from the left, right, behind, ahead, under and over, as this sweep travels. Messages
    along x move by one row with each sweep, into the lines that the last row has just read.
    """
    n_classes, depth, height, width = shape
    back, lines, line = done % 2, 3 + (depth > 1), n_classes * (width + 2 * WIDTH)
    row = depth * height - 1 - step if back else step
    z, y = divmod(row, height)
    here = _FIRST + row * lines
    below = here + _ALONG_Y if y + 1 < height else _BIN
    above = here + _ALONG_Y - lines if y else _BIN
    deeper = here + _ALONG_Z if z + 1 < depth else _BIN
    higher = here + _ALONG_Z - height * lines if z else _BIN
    behind, ahead, under, over = (
        (below, above, deeper, higher) if back else (above, below, higher, deeper)
    )
    old, new = here + lines * (1 - back), here + lines * back
    inbox = (
        _start(old + _RIGHTWARD, done, line) - 1,
        _start(old + _LEFTWARD, done, line) + 1,
        _start(behind, 1, line),
        _start(ahead, done, line),
        _start(under, 1, line),
        _start(over, done, line),
    )
    outbox = (
        (new + _RIGHTWARD) * line + WIDTH,
        (new + _LEFTWARD) * line + WIDTH,
        ahead * line + WIDTH,
        over * line + WIDTH,
    )
    return row * width, inbox, outbox


@inline
def _start(index: int, sent: int, line: int) -> int:
    """Where to read a line, which is all 1 if nothing has been `sent` or there is no sender."""
    return (index if sent and index != _BIN else _ONES) * line + WIDTH


@inline
def _cavities(own: Lanes, messages: np.ndarray, inbox: Starts, at: int) -> tuple[Lanes, ...]:
    """A class's belief less both messages along x, and less that from right, left, ahead, over.

    `own` holds the likelihood and any messages along z. With a branch here, numba would count
    references to the array, at three times the cost.
    """
    left, right = load(messages, inbox[0] + at), load(messages, inbox[1] + at)
    own, ahead = own * load(messages, inbox[2] + at), load(messages, inbox[3] + at)
    rest = own * ahead
    return rest, rest * left, rest * right, own * left * right, rest * left * right
