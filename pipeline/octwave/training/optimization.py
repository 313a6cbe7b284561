"""The objectives of the three tasks, and the learning rate over a training."""

import math

import torch
from monai.losses import TverskyLoss
from monai.utils import convert_to_tensor
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, nll_loss
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from octwave.measure.layers import FOVEA, RETINA, RPE_TO_BM
from octwave.networks.boundaries import LayerOutputs
from octwave.networks.filters import PRRelaxFilter, reconstruction_loss


class FluidLoss(nn.Module):
    """Tversky or focal Tversky loss, `(1 - TP / (TP + alpha FN + (1 - alpha) FP)) ** gamma`, over the batch.

    Args:
        alpha: The weight of false negatives, as in the paper. MONAI's `alpha` weighs false positives.
        gamma: 1 for Tversky loss, or the exponent of focal Tversky loss.
        union_weight: The share of the loss for all fluid together; the rest is the mean over classes.
        cross_entropy_weight: The weight of an added cross-entropy, which keeps probabilities meaningful.
    """

    def __init__(
        self,
        alpha: float = 0.7,
        gamma: float = 1.0,
        union_weight: float = 0.0,
        cross_entropy_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.tversky = TverskyLoss(alpha=1 - alpha, beta=alpha, batch=True, reduction="none")
        self.gamma = gamma
        self.union_weight = union_weight
        self.cross_entropy_weight = cross_entropy_weight

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labels = convert_to_tensor(labels, track_meta=False)  # a MetaTensor would slice its batch too
        log_probabilities = logits.contiguous().log_softmax(dim=1)
        probabilities = log_probabilities.exp()
        truth = labels == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
        # All fluid together takes the background's channel.
        predicted = torch.cat([1 - probabilities[:, :1], probabilities[:, 1:]], dim=1)
        truth[:, 0] = ~truth[:, 0]
        losses = self.tversky(predicted, truth.float()).clamp(min=1e-7) ** self.gamma
        overlap = torch.lerp(losses[1:].mean(), losses[0], self.union_weight)
        return overlap + self.cross_entropy_weight * nll_loss(log_probabilities, labels[:, 0].long())


class LayersLoss(nn.Module):
    """Cross-entropies of the regions, of whether each A-scan has layers, and of whether it is in the fovea.

    Args:
        has_fovea: Whether the labels mark the fovea. If not, the third is left out.
        presence_weight: The weight of the second. That of the regions is 1.
        fovea_weight: The weight of the third.
    """

    def __init__(
        self, presence_weight: float = 0.05, fovea_weight: float = 0.12, has_fovea: bool = True
    ) -> None:
        super().__init__()
        self.presence_weight = presence_weight
        self.fovea_weight = fovea_weight * has_fovea

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labels, outputs = convert_to_tensor(labels, track_meta=False)[:, 0], LayerOutputs.of(logits)
        is_fovea = labels == FOVEA
        # A tilted view has 0 below the frame, where the last region goes on.
        regions = labels.masked_fill(is_fovea, RETINA).cummax(dim=1).values.long()
        has_layers = ((regions == RETINA) | (regions == RPE_TO_BM)).any(dim=1).float()
        per_ascan = nll_loss(outputs.regions.log_softmax(dim=1), regions, reduction="none").mean(dim=1)
        return (
            (per_ascan * has_layers).mean()
            + self.presence_weight * binary_cross_entropy_with_logits(outputs.presence, has_layers)
            + self.fovea_weight * binary_cross_entropy_with_logits(outputs.fovea, is_fovea.any(dim=1).float())
        )


class WithReconstructionLoss(nn.Module):
    """A loss plus `alpha` times the PR loss of each PR-Relax filter in a network (Eq. 10)."""

    def __init__(self, loss: nn.Module, network: nn.Module, alpha: float) -> None:
        super().__init__()
        self.loss = loss
        self.filters = [module for module in network.modules() if isinstance(module, PRRelaxFilter)]
        self.alpha = alpha

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return self.loss(logits, labels) + self.alpha * sum(
            reconstruction_loss(each()) for each in self.filters
        )


def warm_cosine(optimizer: Optimizer, steps: int, warmup: float = 0.05) -> LambdaLR:
    """Rise for the share `warmup` of the steps, and fall to zero along a cosine.

    MONAI's `WarmupCosineSchedule` cannot be saved in a checkpoint that loads without running code.
    """
    return LambdaLR(
        optimizer,
        lambda step: min(1, (step + 1) / (warmup * steps)) * (1 + math.cos(math.pi * step / steps)) / 2,
    )
