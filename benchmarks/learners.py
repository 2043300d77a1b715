"""The peers that learn from an image: clustering on blurs or textures, and a random forest."""

import numpy as np
from baseline import blurred
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture

CLUSTERERS = {
    "k-means": lambda count: KMeans(count, n_init=3, random_state=0),
    "Mixture": lambda count: GaussianMixture(count, random_state=0),
}
GRAINS = (0.7, 1.5, 3)  # pixels: the widths of detail whose strength describes a texture


def blur_features(image: np.ndarray, axes: str, sigma: float) -> np.ndarray:
    """A row for each pixel, of its blurred channels."""
    smooth = blurred(image, axes, sigma)
    if "C" in axes:
        return smooth.reshape(len(smooth), -1).T
    return smooth.reshape(-1, smooth.shape[-1] if "S" in axes else 1)


def texture_features(image: np.ndarray, axes: str, reach: float) -> np.ndarray:
    """A row for each pixel: its channels and the strength of each grain, averaged over `reach`."""
    grey = image.mean(-1, np.float32) if "S" in axes else image.astype(np.float32)
    levels = [grey, *(ndimage.gaussian_filter(grey, grain) for grain in GRAINS)]
    columns = list(blur_features(image, axes, reach).T)
    for detail in np.abs(np.diff(levels, axis=0)):
        strength = ndimage.gaussian_filter(detail, reach)
        columns.append(np.log(strength + 0.01 * strength.mean() + 1e-12).ravel())
    return np.stack([(c - c.mean()) / (c.std() or 1) for c in columns], 1)


def clustered(features: np.ndarray, peer: str, count: int, sample: int) -> np.ndarray:
    """Each row's cluster, from a fit on `sample` rows."""
    features = features.astype(float)
    chosen = np.random.default_rng(0).choice(features, sample)
    return CLUSTERERS[peer](count).fit(chosen).predict(features)


class Forest:
    """100 trees on brightness, edges and curvature at five scales, the kinds that ilastik offers.

    Like `bs.Teacher`, it keeps an image's features between strokes.
    """

    def __init__(self, image: np.ndarray, axes: str) -> None:
        self.features = multiscale_basic_features(
            image.astype(np.float32),
            sigma_min=0.7,
            sigma_max=10,
            num_sigma=5,
            channel_axis=-1 if "S" in axes else None,
        )
        self.trees = RandomForestClassifier(100, n_jobs=-1, random_state=0)

    def teach(self, strokes: np.ndarray) -> np.ndarray:
        drawn = strokes > 0
        self.trees.fit(self.features[drawn], strokes[drawn])
        return np.where(drawn, strokes, self.label(self))

    def label(self, other: "Forest") -> np.ndarray:
        """The image of `other` in the classes that were last taught here."""
        *shape, depth = other.features.shape
        return self.trees.predict(other.features.reshape(-1, depth)).reshape(shape)
