"""Sum-product loopy belief propagation under a Potts prior, and the estimate of its strength."""

import threading

import numpy as np

from .blocks import NONE, Spacing
from .jit import inline, kernel

f32 = np.float32
_scratch = threading.local()


def scratch(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 buffer that this thread reuses: fresh pages would cost more than a sweep."""
    size = int(np.prod(shape))
    if len(getattr(_scratch, name, ())) < size + 16:
        setattr(_scratch, name, np.empty(size + 16, f32))
    buffer = getattr(_scratch, name)
    start = -buffer.ctypes.data % 64 // 4  # vector loads are fastest from a cache line's start
    return buffer[start : start + size].reshape(shape)


class Field:
    """The messages of one grid, kept from one set of likelihoods to the next.

    Likelihoods are float32 (class, z, y, x). Messages are stored by the pixel that receives
    them, as (z, y, side, class, x), so that a row's work is a few contiguous loops. The sides
    are x-1, x+1, y-1, y+1 and, in 3D, z-1 and z+1. Excluded pixels send nothing.

    A `transient` field borrows the thread's buffer, and so lasts until the next one is made.
    """

    def __init__(
        self, valid: np.ndarray, n_classes: int, spacing: Spacing, transient: bool = False
    ) -> None:
        depth, height, width = valid.shape
        shape = (depth, height, 6 if depth > 1 else 4, n_classes, width)
        self.messages = scratch("messages", shape) if transient else np.empty(shape, f32)
        self.messages.fill(1)
        self.valid = np.ascontiguousarray(valid)
        self.couplings = couplings(spacing, depth)
        self.sweeps = 0

    def sweep(self, likelihoods: np.ndarray, beta: float, count: int) -> None:
        """Update every message `count` times, down the grid and up it in turn."""
        gains = np.expm1(beta * self.couplings).astype(f32)
        for _ in range(count):
            _sweep(likelihoods, self.valid, gains, self.sweeps % 2, self.messages)
            self.sweeps += 1

    def beliefs(self, likelihoods: np.ndarray) -> np.ndarray:
        """Marginals (class, z, y, x) that sum to 1, or are all 0 at excluded pixels."""
        out = np.empty_like(likelihoods)
        self._read(likelihoods, out)
        return out

    def labels(self, likelihoods: np.ndarray) -> np.ndarray:
        """The class of the largest belief, or `NONE` at excluded pixels."""
        return self._read(likelihoods, likelihoods[:0])

    def _read(self, likelihoods: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
        labels = np.empty(self.valid.shape, np.uint8)
        _read(likelihoods, self.valid, self.messages, np.uint8(NONE), labels, beliefs)
        return labels

    def disagreement(self, beliefs: np.ndarray, beta: float) -> float:
        """The expected share of neighbours within a plane whose classes differ."""
        differing = pairs = 0.0
        # Every 5th row is plenty for one number, and is out of step with block and tile sizes.
        rows, below = np.s_[:, :, :-1:5], np.s_[:, :, 1::5]
        received = self.messages.transpose(2, 3, 0, 1, 4)
        for axis, side, first, second in (
            (2, 0, np.s_[:, :, ::5, :-1], np.s_[:, :, ::5, 1:]),
            (1, 2, rows, below),
        ):
            one, other = beliefs[first] / received[side + 1][first], beliefs[second]
            other = other / received[side][second]
            alike, total = (one * other).sum(0), one.sum(0) * other.sum(0)
            both = total > 0
            same = alike[both] / total[both]
            differing += ((1 - same) / (1 + np.expm1(beta * self.couplings[axis]) * same)).sum()
            pairs += len(same)
        return float(differing / max(pairs, 1))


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


@inline
def _product(likelihood: np.ndarray, received: np.ndarray, k: int, out: np.ndarray) -> None:
    """One row of one class's belief, not normalised."""
    a, b, c, d = received[0, k], received[1, k], received[2, k], received[3, k]
    for x in range(len(out)):
        out[x] = likelihood[x] * a[x] * b[x] * c[x] * d[x]
    if len(received) == 6:
        a, b = received[4, k], received[5, k]
        for x in range(len(out)):
            out[x] *= a[x] * b[x]


@kernel
def _sweep(
    likelihoods: np.ndarray, valid: np.ndarray, gains: np.ndarray, back: int, messages: np.ndarray
) -> None:
    # With h the belief less what the receiver sent, a Potts message is 1 + gain * h / sum(h).
    # A sweep sends along its own way in y and z only: the return sweep renews the others
    # before they are read. Along x it sends both ways, and reaches one pixel further each time.
    n_classes, depth, height, width = likelihoods.shape
    n_ways = 4 if depth > 1 else 3
    belief = np.empty(width, np.float32)
    cavities = np.empty((n_ways, n_classes, width), np.float32)
    totals = np.empty((n_ways, width), np.float32)
    step = 1 - 2 * back
    for row in range(depth * height):
        z, y = divmod(depth * height - 1 - row if back else row, height)
        received, usable = messages[z, y], valid[z, y]
        totals.fill(0)
        for k in range(n_classes):
            _product(likelihoods[k, z, y], received, k, belief)
            for way in range(n_ways):
                echo = received[way if way < 2 else 2 * way - 1 - back, k]
                cavity, total = cavities[way, k], totals[way]
                for x in range(width):
                    cavity[x] = belief[x] / echo[x]
                    total[x] += cavity[x]
        for way in range(n_ways):
            to_z, to_y = z + step * (way == 3), y + step * (way == 2)
            if not (0 <= to_z < depth and 0 <= to_y < height):
                continue
            gain, total = gains[min(3 - way, 2)], totals[way]
            for x in range(width):
                total[x] = gain * f32(usable[x]) / total[x]
            side = 1 - way if way < 2 else 2 * way - 2 + back
            source, target, n = np.uint64(way == 0), np.uint64(way == 1), width - (way < 2)
            for k in range(n_classes):
                cavity, message = cavities[way, k], messages[to_z, to_y, side, k]
                for x in range(np.uint64(n)):
                    message[x + target] = f32(1) + cavity[x + source] * total[x + source]


@kernel
def _read(
    likelihoods: np.ndarray,
    valid: np.ndarray,
    messages: np.ndarray,
    none: int,
    labels: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    n_classes, depth, height, width = likelihoods.shape
    rows = np.empty((n_classes, width), np.float32)
    most = np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            best, usable = labels[z, y], valid[z, y]
            for x in range(width):
                most[x] = f32(-1) if usable[x] else f32(np.inf)
                best[x] = none
            for k in range(n_classes):
                belief = rows[k]
                _product(likelihoods[k, z, y], messages[z, y], k, belief)
                for x in range(width):
                    higher = belief[x] > most[x]
                    best[x] = np.uint8(k) if higher else best[x]
                    most[x] = belief[x] if higher else most[x]
            most.fill(0)
            for k in range(len(beliefs)):
                belief = rows[k]
                for x in range(width):
                    most[x] += belief[x]
            for k in range(len(beliefs)):
                belief, out = rows[k], beliefs[k, z, y]
                for x in range(width):
                    out[x] = belief[x] / most[x] * f32(usable[x])
