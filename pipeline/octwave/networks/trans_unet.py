"""Trans-UNet: a U-Net with a transformer on its deepest map."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from monai.networks.blocks import TransformerBlock
from torch import nn
from torch.nn.functional import interpolate, max_pool2d, pad, pixel_shuffle, pixel_unshuffle

POSITION_GRID = 16


def _two_convolutions(inputs: int, width: int) -> nn.Sequential:
    layers = nn.Sequential()
    for channels in (inputs, width):
        convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
    return layers


def _self_attention_block(width: int, mlp: int, heads: int) -> TransformerBlock:
    block = TransformerBlock(width, mlp, heads, use_flash_attention=True)
    del block.cross_attn, block.norm_cross_attn  # MONAI builds them even when they are not used
    return block


class MapTransformer(nn.Module):
    """Self-attention over a map of any size, with each pixel a token and learned positions."""

    def __init__(self, channels: int, width: int, mlp: int, heads: int, blocks: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(channels, width, 1)
        self.positions = nn.Parameter(torch.zeros(1, width, POSITION_GRID, POSITION_GRID))
        self.blocks = nn.Sequential(*(_self_attention_block(width, mlp, heads) for _ in range(blocks)))
        self.norm = nn.LayerNorm(width)
        self.project = nn.Conv2d(width, channels, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        size = features.shape[2:]
        tokens = self.embed(features) + interpolate(self.positions, size, mode="bilinear")
        tokens = self.norm(self.blocks(tokens.flatten(2).transpose(1, 2)))
        return self.project(tokens.transpose(1, 2).unflatten(2, size))


class TransUNet(nn.Module):
    """The segmenter of the DTCWT fluid paper, for any image size. The transformer is its Table 2's.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of classes, with the background.
        filters: The width of each level.
        fold: The first level sees `fold` x `fold` pixels as channels, and the last unfolds them. At 2,
            no detail is lost and the work is a quarter; the paper's form is 1.
        width: The tokens' size.
        mlp: The hidden size in a transformer block.
        heads: The number of attention heads.
        blocks: The number of transformer blocks.
    """

    def __init__(
        self,
        in_channels: int = 6,
        out_channels: int = 4,
        *,
        filters: Sequence[int] = (16, 32, 48, 64, 96),
        fold: int = 2,
        width: int = 96,
        mlp: int = 384,
        heads: int = 2,
        blocks: int = 2,
    ) -> None:
        super().__init__()
        self.fold = fold
        self.stride = fold * 2 ** (len(filters) - 1)
        steps = pairwise([in_channels * fold**2, *filters])
        self.encoder = nn.ModuleList(_two_convolutions(inputs, outputs) for inputs, outputs in steps)
        self.transformer = MapTransformer(filters[-1], width, mlp, heads, blocks)
        steps = pairwise(reversed(filters))
        self.decoder = nn.ModuleList(_two_convolutions(deep + skip, skip) for deep, skip in steps)
        self.head = nn.Conv2d(filters[0], out_channels * fold**2, 1)
        # Fluid is rare; starting from that spares the first epochs.
        nn.init.constant_(self.head.get_parameter("bias")[fold**2 :], -3.0)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        rows, columns = images.shape[2:]
        if rows % self.stride or columns % self.stride:
            images = pad(images, (0, -columns % self.stride, 0, -rows % self.stride))
        features = pixel_unshuffle(images, self.fold)
        skips: list[torch.Tensor] = []
        for level in self.encoder:
            features = level(max_pool2d(features, 2) if skips else features)
            skips.append(features)
        features = features + self.transformer(skips.pop())
        for level in self.decoder:
            features = level(torch.cat([interpolate(features, scale_factor=2.0), skips.pop()], dim=1))
        return pixel_shuffle(self.head(features), self.fold)[:, :, :rows, :columns]
