import numpy as np
import pytest
from scipy import ndimage

from napari_bayesseg import samples


@pytest.mark.parametrize(
    ("make", "axes"),
    [(samples.cell, "YX"), (samples.immunohistochemistry, "YXS"), (samples.microaneurysms, "YX")],
)
def test_real_samples_come_with_axes_and_no_truth(make, axes):
    image, truth = make()
    assert (image.axes, truth) == (axes, None)
    assert image.data.std() > 0


@pytest.mark.parametrize(
    ("make", "bright_segments"),
    [(samples.mosaic, 2), (samples.shaded_nuclei, 60), (samples.stack, 20)],
)
def test_generated_samples_follow_their_seed_and_their_truth(make, bright_segments):
    image, truth = make(1)
    assert np.array_equal(image.data, make(1).image.data)
    assert not np.array_equal(image.data, make(2).image.data)
    means = ndimage.mean(image.data, truth, np.unique(truth))
    assert truth.min() == 1 and np.all(np.diff(means) > 0)
    assert ndimage.label(truth == truth.max())[1] == bright_segments
