"""MONAI transforms for retinal OCT. They take channel-first (C, rows, columns) arrays or tensors."""

from octwave_transforms.augment import (
    RandOCTContrast,
    RandOCTContrastd,
    RandOCTDecoys,
    RandOCTDecoysd,
    RandOCTTexture,
    RandOCTTextured,
    RandRetinaView,
    RandRetinaViewd,
    RandTurbidFluid,
    RandTurbidFluidd,
    RandWrongDisplay,
    RandWrongDisplayd,
)
from octwave_transforms.band import FlattenRetina, FlattenRetinad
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
from octwave_transforms.zoom import ZoomToRetina, ZoomToRetinad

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
    "FlattenRetina",
    "FlattenRetinad",
    "NormalizeOCTIntensity",
    "NormalizeOCTIntensityd",
    "RandOCTContrast",
    "RandOCTContrastd",
    "RandOCTDecoys",
    "RandOCTDecoysd",
    "RandOCTGaussianNoise",
    "RandOCTGaussianNoised",
    "RandOCTTexture",
    "RandOCTTextured",
    "RandRetinaView",
    "RandRetinaViewd",
    "RandTurbidFluid",
    "RandTurbidFluidd",
    "RandWrongDisplay",
    "RandWrongDisplayd",
    "ResampleToPixel",
    "ResampleToPixeld",
    "RetinaCrop",
    "RetinaCropd",
    "WaveletDenoise",
    "WaveletDenoised",
    "ZoomToRetina",
    "ZoomToRetinad",
]
