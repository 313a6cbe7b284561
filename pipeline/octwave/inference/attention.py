"""Grad-CAM: which part of a B-scan raised a class's score."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from monai.visualize import GradCAM
from torch import nn


class Attention:
    """Grad-CAM of the network's `layer`, mapped back through `preprocessing` onto the scan's own grid."""

    def __init__(self, network: nn.Module, preprocessing: Compose, layer: str = "layer4") -> None:
        self.cam = GradCAM(network, layer, postprocessing=lambda heat: heat / heat.max().clamp(min=1e-12))
        self.device = next(network.parameters()).device
        self.preprocessing = preprocessing

    def __call__(self, bscan: np.ndarray, class_index: int) -> np.ndarray:
        """A map from 0 to 1 of the B-scan's size."""
        image: Any = self.preprocessing({"image": bscan})["image"]
        with torch.enable_grad():
            heat = self.cam(image.as_tensor()[None].to(self.device), class_idx=class_index)
        traced = MetaTensor(heat[0].detach().cpu()).copy_meta_from(image)
        return np.asarray(self.preprocessing.inverse({"image": traced})["image"][0]).clip(0, 1)
