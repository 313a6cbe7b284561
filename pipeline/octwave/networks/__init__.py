"""The two papers' networks."""

from octwave.networks.resnet import UwUResNet18
from octwave.networks.trans_unet import TransUNet
from octwave.networks.uwu import UwU

__all__ = ["TransUNet", "UwU", "UwUResNet18"]
