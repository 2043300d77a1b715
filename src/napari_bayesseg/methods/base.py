"""What every method does: fit a sample, state its margin, and predict a tile."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..engine import potts
from ..engine.grid import Box, Shape
from ..inputs.frame import Frame
from ..preprocessing.colour import Colour
from ..preprocessing.features import RawFeatures
from ..preprocessing.filter_bank import TaughtFeatures
from ..preprocessing.intensity import IntensityFeatures
from ..preprocessing.texture import TextureFeatures
from ..progress import Progress
from ..settings import Settings
from .mixture import Mixture
from .sample import Sample

Features = RawFeatures | IntensityFeatures | TextureFeatures | TaughtFeatures


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's classes, the sample in their terms, and the score of each count.

    Attributes
    ----------
    mixture : Mixture
    labels : the classes of the stacked sample, on the features' grid
    scores : H_s or MDL by count, taken over `pixels` pixels
    """

    mixture: Mixture
    labels: np.ndarray
    scores: dict[int, float]
    pixels: int
    features: Features = field(default_factory=RawFeatures)


class Method(ABC):
    """By default a tile is labelled by belief propagation, with the mixture's beta and sweeps."""

    score: ClassVar[str] = "H_s"
    """The name of what the count minimises."""
    rgb_colours: ClassVar[tuple[Colour, Colour]] = ("raw", "raw")
    """The default colour space of RGB that is mostly dark, and of RGB that is mostly lit."""
    corrects: ClassVar[bool] = False
    """Whether it allows for padding, noise, uneven light and rare classes. The papers do not."""
    teachable: ClassVar[bool] = False
    """Whether strokes on every class take the place of its fit."""

    @abstractmethod
    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """Find the classes of a sample."""

    def margin(self, mixture: Mixture, settings: Settings, frame: Frame) -> Shape:
        """The pixels round a box whose costs its labels depend on."""
        return potts.margin(mixture.sweeps, frame.spacing, frame.shape[0])

    def predict(
        self, costs: np.ndarray, box: Box, mixture: Mixture, settings: Settings, frame: Frame
    ) -> np.ndarray:
        """The classes in a box of `costs` (class, z, y, x), which may be overwritten."""
        self.constrain(costs, mixture, settings, frame.spacing, frame.shape[0])
        return potts.propagate(costs, box, mixture.beta, mixture.sweeps, frame.spacing, False)

    def beliefs(
        self, costs: np.ndarray, box: Box, mixture: Mixture, settings: Settings, frame: Frame
    ) -> np.ndarray:
        """Like `predict`, but the belief (class, z, y, x) in each class."""
        self.constrain(costs, mixture, settings, frame.spacing, frame.shape[0])
        return potts.propagate(costs, box, mixture.beta, mixture.sweeps, frame.spacing, True)

    def constrain(  # noqa: B027 (most methods have nothing to add)
        self,
        costs: np.ndarray,
        mixture: Mixture,
        settings: Settings,
        spacing: tuple[float, float, float],
        depth: int,
    ) -> None:
        """Write into the costs what is settled before beliefs are propagated."""

    def scales(self, settings: Settings) -> list[int]:
        """The block sizes at which the descent labels the image, if it does."""
        return []
