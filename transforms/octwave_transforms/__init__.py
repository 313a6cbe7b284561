"""MONAI transforms for retinal OCT. They take channel-first (C, rows, columns) arrays or tensors."""

from octwave_transforms.appearance import RandOCTTextured, RandTurbidFluidd
from octwave_transforms.augment import RandOCTContrastd, RandOCTDecoysd, RandRetinaViewd
from octwave_transforms.borders import CleanBorders, CleanBordersd
from octwave_transforms.context_channels import DTCWTContextChannels, DTCWTContextChannelsd
from octwave_transforms.crop import EnergyCrop, EnergyCropd, RetinaCrop, RetinaCropd
from octwave_transforms.denoise import WaveletDenoise, WaveletDenoised
from octwave_transforms.edge_channels import DTCWTEdgeChannels, DTCWTEdgeChannelsd
from octwave_transforms.intensity import NormalizeOCTIntensity, NormalizeOCTIntensityd
from octwave_transforms.noise import (
    FixedOCTGaussianNoise,
    FixedOCTGaussianNoised,
    RandOCTGaussianNoise,
    RandOCTGaussianNoised,
)
from octwave_transforms.resample import ResampleToPixel, ResampleToPixeld

__all__ = [
    "CleanBorders",
    "CleanBordersd",
    "DTCWTContextChannels",
    "DTCWTContextChannelsd",
    "DTCWTEdgeChannels",
    "DTCWTEdgeChannelsd",
    "EnergyCrop",
    "EnergyCropd",
    "FixedOCTGaussianNoise",
    "FixedOCTGaussianNoised",
    "NormalizeOCTIntensity",
    "NormalizeOCTIntensityd",
    "RandOCTContrastd",
    "RandOCTDecoysd",
    "RandOCTGaussianNoise",
    "RandOCTGaussianNoised",
    "RandOCTTextured",
    "RandRetinaViewd",
    "RandTurbidFluidd",
    "ResampleToPixel",
    "ResampleToPixeld",
    "RetinaCrop",
    "RetinaCropd",
    "WaveletDenoise",
    "WaveletDenoised",
]
