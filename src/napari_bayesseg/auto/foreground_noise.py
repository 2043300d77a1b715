"""The deviation of a pixel's noise, from differences along some rows of a sample."""

import numpy as np

# Noise is measured in stretches of a row this long, which mostly miss the edges of objects.
STRETCH = 32
# Enough pixels for a deviation, and the share of live stretches that speaks for a clipped image.
NOISE_PIXELS, LIVE_SHARE = 2**14, 0.05
# The median size of unit noise.
MEDIAN_SIZE = 0.6745
# Shot noise is highest where the light is, so a high quantile of the stretches' medians is taken.
# Under even noise that overshoots by this factor.
NOISY_QUANTILE, QUANTILE_BIAS = 0.75, 1.17

FINE = (1, -4, 6, -4, 1)
"""A difference that blurred objects, however dense, hardly move. It misses grainy noise."""
COARSE = (1, 0, -2, 0, 1)
"""One that sees noise which is shared by neighbours, but also sees small, dense objects."""


def estimate_noise(stacks: list[np.ndarray], difference: tuple[int, ...]) -> float:
    """The deviation of white noise that would move `difference` as much."""
    skip = 1 + sum(stack.size for stack in stacks) // NOISE_PIXELS
    rows = np.concatenate([stack.reshape(-1, stack.shape[2])[::skip].ravel() for stack in stacks])
    rows = rows[~np.isnan(rows)]
    # Exact differences of a constant, in spite of rounding, come from its steps.
    steps, taps = (
        np.diff(rows.astype(float)),
        np.cumsum(difference)[:-1] / np.linalg.norm(difference),
    )
    if len(steps) < STRETCH + len(taps):
        return 0.0
    sizes = abs(np.convolve(steps, taps, "valid"))
    stretches = sizes[: len(sizes) // STRETCH * STRETCH].reshape(-1, STRETCH)
    # Clipped and padded parts show no noise, and say nothing of the rest.
    live = (stretches > 0).mean(1) > 0.5
    stretches = stretches[live] if live.mean() > LIVE_SHARE else stretches
    medians = np.sort(np.sort(stretches)[:, STRETCH // 2])
    if median := medians[int(NOISY_QUANTILE * len(medians))]:
        return float(median / MEDIAN_SIZE / QUANTILE_BIAS)
    # Most pixels equal their neighbours, as when photons are few.
    return float(np.sqrt(np.median(np.square(stretches).mean(1))))
