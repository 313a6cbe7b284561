"""The learning rate over a training."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def warm_cosine(optimizer: Optimizer, steps: int, warmup: float = 0.05) -> LambdaLR:
    """Rise for the share `warmup` of the steps, and fall to zero along a cosine.

    MONAI's `WarmupCosineSchedule` cannot be saved in a checkpoint that loads without running code.
    """
    return LambdaLR(
        optimizer,
        lambda step: min(1, (step + 1) / (warmup * steps)) * (1 + math.cos(math.pi * step / steps)) / 2,
    )
