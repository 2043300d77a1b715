"""Training samples, as the first paper allows: scribbled pixels name classes and keep them."""

import numpy as np

from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..errors import InputError
from ..settings import MAX_CLASSES
from .common import Data

_CLAIM = 0.25  # of a label's pixels: fewer in a class are a stroke that strayed over an edge
_APART = 3.0  # deviations from a class's mean at which a stroke shows some other class
_PRIOR_PIXELS = 8  # a short stroke borrows this much weight of its class's covariance


def pin(likelihoods: np.ndarray, known: np.ndarray, labels: np.ndarray) -> None:
    """Rule out, in place, the components that contradict a scribble. `labels` are theirs."""
    where = known > 0
    allowed = np.asarray(labels)[:, None] == known[where]
    evidence = np.where(allowed, np.maximum(likelihoods[:, where], 1e-6), 0)
    likelihoods[:, where] = np.where(allowed.any(0), evidence, likelihoods[:, where])


def claim(
    data: Data, gaussians: Gaussians, assigned: np.ndarray, known: np.ndarray, count: int | None
) -> tuple[Gaussians, np.ndarray]:
    """Give each scribbled label its components: those it covers, or new ones from its own pixels.

    `assigned` is the component of each pixel of the sample. Returns the components and their
    labels, which are 0 where no scribble names them. If `count` is given, the smallest of those
    make way.
    """
    names = np.unique(known[data.valid & (known > 0)])
    if len(names) > (count or MAX_CLASSES):
        raise InputError(
            f"The scribbles name {len(names)} classes, and at most {count or MAX_CLASSES} are "
            "allowed. Raise `n_classes`, or use fewer labels: they name classes, not objects."
        )
    size = len(gaussians.counts)
    strokes = [data.valid & (known == name) for name in names]
    shares = np.array([np.bincount(assigned[s], minlength=size) / s.sum() for s in strokes])
    tops = shares.argmax(1)
    members = np.array(
        [stroke & (assigned == top) for stroke, top in zip(strokes, tops, strict=True)]
    )
    own = Gaussians.from_moments(class_moments(data.planes, members.astype("f4")), data.floor)
    gaps = own.means - gaussians.means[tops]
    distances = np.einsum("ki,kij,kj->k", gaps, np.linalg.inv(gaussians.covariances[tops]), gaps)
    apart = distances > _APART**2 + len(data.floor) - 1
    labels = np.where(shares.max(0) >= _CLAIM, names[shares.argmax(0)], 0)
    labels[tops] = 0
    rivals = np.bincount(tops[~apart], minlength=size)
    alone = ~apart & (rivals[tops] == 1)
    labels[tops[alone]] = names[alone]
    keep = rivals < 2
    if count is not None:
        free = np.flatnonzero(keep & (labels == 0))
        keep[free[np.argsort(-gaussians.counts[free])[count - len(names) :]]] = False
    weight = (own.counts / (own.counts + _PRIOR_PIXELS))[:, None, None]
    covariances = weight * own.covariances + (1 - weight) * gaussians.covariances[tops]
    fresh = Gaussians.from_parameters(own.surfaces, covariances, own.counts).take(~alone)
    parts = zip(gaussians.take(keep), fresh, strict=True)
    return Gaussians(*map(np.concatenate, parts)), np.r_[labels[keep], names[~alone]].astype(int)
