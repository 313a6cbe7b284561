"""Random numbers and smooth random fields that stay the same from one B-scan of an eye to the next."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from PIL import Image

ORDINARY_SPREAD = 0.4
Option = TypeVar("Option")


class Chance:
    """The random choices that make one eye or one device.

    An `ordinary` one keeps to the middle of every range, and nothing optional happens to it.
    """

    def __init__(self, seed: int | tuple[int, ...], *, ordinary: bool = False) -> None:
        self.rng = np.random.default_rng(seed)
        self.ordinary = ordinary

    def between(self, low: float, high: float) -> float:
        spread = ORDINARY_SPREAD if self.ordinary else 1
        return low + (high - low) * (0.5 + spread * (self.rng.random() - 0.5))

    def scale(self, low: float, high: float) -> float:
        """A size or a factor, as likely to be halved as doubled."""
        return math.exp(self.between(math.log(low), math.log(high)))

    def happens(self, probability: float) -> bool:
        return self.rng.random() < probability and not self.ordinary

    def key(self) -> int:
        """A seed for draws that must not shift the later ones."""
        return int(self.rng.integers(2**32))

    def pick(self, probabilities: Mapping[Option, float]) -> Option:
        return list(probabilities)[self.rng.choice(len(probabilities), p=list(probabilities.values()))]

    def field(self, shape: tuple[int, int], cells: tuple[float, float], position: float = 0) -> np.ndarray:
        """A slice through smooth 3D noise of about unit deviation, with `cells` blobs down and across.

        The slice lies `position` blobs along the third axis.
        """
        key, lattice = self.key(), [math.ceil(count) + 1 for count in cells]
        plane, fraction = divmod(position, 1)

        def values(offset: int) -> np.ndarray:
            rng = np.random.default_rng((key, int(plane + offset) % 2**32))
            return rng.standard_normal(lattice, np.float32)

        coarse = values(0)
        if fraction:
            coarse = math.sqrt(1 - fraction) * coarse + math.sqrt(fraction) * values(1)
        box = (0, 0, cells[1], cells[0])
        return 1.2 * np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC, box))
