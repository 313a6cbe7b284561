"""The wavelet transform of a feature map, with gradients for its filters."""

from typing import Any

import torch
from torch.nn.functional import conv2d, pad

from octwave.networks.filters import high_pass

ROWS, COLUMNS = 2, 3


def dwt(features: torch.Tensor, low: torch.Tensor) -> torch.Tensor:
    """One level of the 2D wavelet transform (Eq. 12), as stride-2 correlation with zero padding.

    Maps (N, C, rows, columns) to (N, 4C, rows / 2, columns / 2), rounding up: C channels each of
    LL, HL, LH and HH, in the paper's names.
    """
    rows, columns = features.shape[2:]
    if rows % 2 or columns % 2:
        features = pad(features, (0, columns % 2, 0, rows % 2))
    pair = torch.stack([low, high_pass(low)])
    with torch.autocast(features.device.type, enabled=False):
        halves = _Split.apply(features.contiguous(memory_format=torch.channels_last), pair, ROWS)
        return torch.cat([band for half in halves for band in _Split.apply(half, pair, COLUMNS)], dim=1)


class _Split(torch.autograd.Function):
    """Split one axis into its low and high bands.

    On a CPU, autograd's backward pass of a depthwise convolution takes tens of times as long as
    the forward one. This one is made of forward convolutions and a matrix product.
    """

    @staticmethod
    def forward(ctx: Any, features: torch.Tensor, pair: torch.Tensor, axis: int) -> tuple[torch.Tensor, ...]:
        ctx.save_for_backward(features, pair)
        ctx.axis = axis
        return tuple(_correlate(features, taps, axis, stride=2, margin=len(taps) // 2 - 1) for taps in pair)

    @staticmethod
    def backward(ctx: Any, *bands: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        features, pair = ctx.saved_tensors
        bands = tuple(band.contiguous(memory_format=torch.channels_last) for band in bands)
        taps = [_filter_gradient(features, band, pair.shape[1], ctx.axis) for band in bands]
        return _merge(bands, pair, ctx.axis, like=features), torch.stack(taps).to(pair.dtype), None


def _correlate(
    features: torch.Tensor, taps: torch.Tensor, axis: int, *, stride: int, margin: int
) -> torch.Tensor:
    def along(value: int, across: int) -> tuple[int, int]:
        return (value, across) if axis == ROWS else (across, value)

    channels = features.shape[1]
    kernel = taps.to(features.dtype).repeat(channels).view(channels, 1, *along(-1, 1))
    return conv2d(features, kernel, stride=along(stride, 1), padding=along(margin, 0), groups=channels)


def _merge(
    bands: tuple[torch.Tensor, ...], pair: torch.Tensor, axis: int, like: torch.Tensor
) -> torch.Tensor:
    """The transpose of the split. Even and odd positions each meet every other tap."""
    merged, margin = torch.empty_like(like), pair.shape[1] // 2 - 1
    for phase in (0, 1):
        start, first_tap = divmod(phase + margin, 2)
        low, high = (
            _correlate(band, taps[first_tap::2].flip(0), axis, stride=1, margin=margin).narrow(
                axis, start, band.shape[axis]
            )
            for band, taps in zip(bands, pair, strict=True)
        )
        torch.add(low, high, out=merged.unflatten(axis, (-1, 2)).select(axis + 1, phase))
    return merged


def _filter_gradient(features: torch.Tensor, band: torch.Tensor, taps: int, axis: int) -> torch.Tensor:
    """Tap `k` meets output `i` and input `2i + k - margin`: a diagonal of the product of the two."""

    def lines(tensor: torch.Tensor) -> torch.Tensor:
        pixels = tensor.permute(0, 2, 3, 1)
        return pixels.flatten(2) if axis == ROWS else pixels.flatten(0, 1)

    products = torch.bmm(lines(band), lines(features).mT).sum(dim=0)
    padded = pad(products, (taps // 2 - 1, taps // 2 - 1))
    return (
        padded.unfold(1, taps, 2).diagonal().sum(dim=1, dtype=torch.promote_types(band.dtype, torch.float32))
    )
