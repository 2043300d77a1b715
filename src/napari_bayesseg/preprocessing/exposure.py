"""Following overall brightness: the gain and offset that carry a frame onto frozen classes."""

import numpy as np

_GAINS = np.geomspace(1 / 16, 16, 81)
_QUANTILES = 64
MATCH_COST, GAIN_COST = (
    0.05,
    0.6,
)  # nats a block that a match must save: in all, and per ln(gain)**2
_POINTS = 192
_GAIN_PRIOR = 0.02  # nats a block for each e-fold of gain: with no evidence, the gain stays at 1
_APART = 6  # deviations: a nearer class would gain from the mere tail of the noise
_STRAY = 0.02  # of blocks fit no class, such as those on an edge


def match(
    blocks: np.ndarray, deviation: float, means: np.ndarray, proportions: np.ndarray
) -> np.ndarray:
    """Gain and offset (2, channel) such that a class of mean m is seen at ``gain * m + offset``.

    `blocks` (channel, n) are evenly lit, with noise of this `deviation`, and `means` is (class,
    channel). Bleaching leaves the camera's offset alone, so both a gain and an offset are needed.
    """
    if not blocks.size:
        return np.array([np.ones(len(blocks)), np.zeros(len(blocks))])
    pairs = zip(np.sort(blocks).astype(float), means.T, strict=True)
    return np.array([_channel(*pair, proportions, (2 * deviation) ** 2) for pair in pairs]).T


def quantiles(blocks: np.ndarray) -> np.ndarray:
    """The histogram of each channel of some blocks (channel, n), as evenly spaced quantiles."""
    if not blocks.size:
        return np.zeros((len(blocks), _QUANTILES))
    ranks = (np.arange(_QUANTILES) + 0.5) * blocks.shape[1] / _QUANTILES
    return np.sort(blocks)[:, ranks.astype(int)].astype(float)


def match_histogram(blocks: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
    """The gain and offset that give blocks the mean and spread of `reference`, if that is wiser.

    It is for another exposure or a paler stain, after which the histogram has the shape that it
    had. A field that only holds other shares of the same classes is likelier as it is.
    """
    seen = quantiles(blocks)
    gain = (seen.std(1) + 1e-6) / (reference.std(1) + 1e-6)
    offset = seen.mean(1) - gain * reference.mean(1)
    width = 0.15 * reference.std(1)[:, None, None] + 1e-6

    def cost(values: np.ndarray) -> float:
        distances = (values[:, :, None] - reference[:, None]) / width
        return float(-np.log(np.mean((1 + distances**2 / 4) ** -2.5, axis=2)).mean())

    matched = cost((seen - offset[:, None]) / gain[:, None]) + np.log(gain).mean()
    # Stretching saves up to ln(gain) even on mere noise, so the doubt must grow faster than that,
    # or an empty field would be stretched until it showed every class.
    doubt = MATCH_COST + GAIN_COST * np.square(np.log(gain)).mean()
    return np.array([gain, offset]) if matched + doubt < cost(seen) else None


def _channel(
    ordered: np.ndarray, levels: np.ndarray, proportions: np.ndarray, floor: float
) -> tuple[float, float]:
    # The densest stretch of the histogram is some class. Try each class there, with each gain.
    span = max(1, len(ordered) // 10)
    widths = ordered[span - 1 :] - ordered[: len(ordered) - span + 1]
    mode = ordered[widths.argmin() + span // 2]
    noise = max(2 * widths.min(), floor**0.5)
    # Quantiles that crowd towards both ends keep a rare class in view.
    cuts = np.unique((len(ordered) * (1 - np.cos(np.linspace(0, np.pi, _POINTS))) / 2).astype(int))
    points, weights = ordered[(cuts[:-1] + cuts[1:]) // 2] - mode, np.diff(cuts) / len(ordered)
    stray = _STRAY / (np.ptp(points) + noise)

    def costs(anchor: int, gains: np.ndarray) -> np.ndarray:
        centres = gains[:, None] * (levels - levels[anchor])
        spreads = np.hypot(noise, 0.1 * centres)[..., None]
        peaks = np.exp(-0.5 * np.minimum(((points - centres[..., None]) / spreads) ** 2, 80))
        density = (proportions[:, None] * peaks / (2.5 * spreads)).sum(1) + stray
        # A gain that hides every class within the noise explains any empty frame; it is no match.
        hidden = np.abs(centres).max(1) < min(_APART * noise, np.ptp(levels))
        return (
            -(np.log(density) * weights).sum(1) + _GAIN_PRIOR * np.abs(np.log(gains)) + 9 * hidden
        )

    table = np.array([costs(anchor, _GAINS) for anchor in range(len(levels))])
    anchor, best = np.unravel_index(table.argmin(), table.shape)
    finer = _GAINS[best] * np.geomspace(1 / 1.07, 1.07, 15)
    gain = float(finer[costs(int(anchor), finer).argmin()])
    return gain, float(mode - gain * levels[anchor])
