"""Settings that train in seconds, and scans whose right answer is known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

BUNDLES = Path(__file__).parents[1] / "bundles"
SEGMENTER = {
    "classes": "IRF,SRF,PED",
    "epochs": 2,
    "bscans_per_epoch": 16,
    "batch_size": 8,
    "patch_size": 64,
    "filters": (8, 16, 24),
}
BARE_SEGMENTER = SEGMENTER | {"use_layers": False}  # quicker, for tests of the engine alone
CLASSIFIER = {"epochs": 2, "image_size": (64, 96), "batch_size": 8, "pretrained": None}


class MidGreyIsFluid(torch.nn.Module):
    def forward(self, images):
        is_fluid = ((images - 0.5).abs() < 0.2).float()
        return 20 * torch.cat([1 - is_fluid, is_fluid, 0 * is_fluid, 0 * is_fluid], dim=1)


class BrightBandIsRetina(torch.nn.Module):
    """Layers for a `slab`: its band is the retina, the last rows of that the RPE, and there is no fovea."""

    def forward(self, images):
        is_tissue = torch.nn.functional.avg_pool2d(images, 5, 1, 2, count_include_pad=False) > 0.5
        from_top, from_bottom = is_tissue.cumsum(2), is_tissue.flip(2).cumsum(2).flip(2)
        region = (from_top > 0) * (1 + (from_bottom <= 4) + 1 * (from_bottom == 0))
        has_band = is_tissue.any(2, keepdim=True) & ~is_tissue[:, :, :3].any(2, keepdim=True)
        marks = [has_band.expand_as(region), torch.zeros_like(is_tissue)]
        return 40 * torch.cat([*(region == value for value in range(4)), *marks], dim=1).float() - 20


def slab(fluid):
    """Pixels with a bright band of retina across the middle, and mid-grey where `fluid` is true."""
    pixels = np.full(fluid.shape, 20, np.uint8)
    rows = fluid.shape[-2]
    pixels[..., rows // 3 : 2 * rows // 3, :] = 220
    pixels[fluid] = 120
    return pixels


def square_lesion(side=8, shape=(96, 128)):
    fluid = np.zeros(shape, bool)
    fluid[..., 40 : 40 + side, 50 : 50 + side] = True
    return slab(fluid)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def summary(folder):
    return pd.read_csv(folder / "summary.csv", dtype=str, keep_default_na=False)


def flags(settings):
    words = {
        key: ",".join(map(str, value)) if isinstance(value, tuple) else value
        for key, value in settings.items()
    }
    return [f"--{key}={'none' if value is None else value}" for key, value in words.items()]


def bundle_command(config, *arguments):
    return [sys.executable, "-m", "monai.bundle", "run", "--config_file", str(config), *map(str, arguments)]


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
