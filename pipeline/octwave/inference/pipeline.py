"""A config's components, run on one B-scan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from octwave.data.datasets import pixel_size
from octwave.io import Spacing


@dataclass(frozen=True)
class Pipeline:
    """The components that a model was trained with. Several threads may call one pipeline."""

    preprocessing: Callable[..., Any]
    network: nn.Module
    inferer: Inferer
    postprocessing: Callable[..., Any]
    device: str = "cpu"

    @torch.no_grad()
    def __call__(self, bscan: np.ndarray, spacing: Spacing) -> dict[str, Any]:
        """The probabilities under `pred`, and a segmenter's label map under `mask`."""
        item = self.preprocessing({"image": bscan, "pixel_mm": pixel_size(spacing)})
        logits = self.inferer(torch.as_tensor(item["image"])[None].to(self.device), self.network)
        return self.postprocessing({**item, "pred": logits[0]})
