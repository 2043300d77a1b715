"""What a lab uses today: a blur and multi-Otsu. As a script, it does the same from file to file.

python benchmarks/baseline.py IMAGE.tif LABELS.tif AXES CLASSES
"""

import sys

import numpy as np
from skimage import filters


def blurred(image: np.ndarray, axes: str, sigma: float) -> np.ndarray:
    """Each channel and frame blurred on its own."""
    widths = [sigma * (axis in "ZYX") for axis in axes]
    return filters.gaussian(image.astype(np.float32), widths)


def blur_multiotsu(image: np.ndarray, axes: str, n_classes: int, sigma: float = 1) -> np.ndarray:
    """Labels from 0. Channels are averaged, and one set of thresholds serves every frame."""
    channels = tuple(i for i, axis in enumerate(axes) if axis in "CS")
    grey = image.mean(channels, np.float32) if channels else image
    smooth = blurred(grey, axes.replace("C", "").replace("S", ""), sigma)
    # The search tries every set of thresholds, which takes hours for 8 classes on 256 bins.
    bins = 256 if n_classes <= 4 else 32
    return np.digitize(smooth, filters.threshold_multiotsu(smooth.ravel(), n_classes, bins))


if __name__ == "__main__":
    import tifffile

    source, target, axes, count = sys.argv[1:]
    labels = blur_multiotsu(tifffile.imread(source), axes, int(count))
    tifffile.imwrite(target, labels.astype(np.uint8), compression="zlib")
