"""pytorch-wavelets' DTCWT filters, applied as small matrix products.

The library convolves one channel at a time, which leaves most of a processor's vector lanes empty.
Each of its filters is linear and periodic, so one block of its impulse responses is all of it.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    from pytorch_wavelets import DTCWTForward, DTCWTInverse
    from pytorch_wavelets.dtcwt.lowlevel import coldfilt, colfilter, colifilt

BLOCK = 16  # outputs of one product: a longer block multiplies more zeros
_PROBE = 8 * BLOCK  # so many impulses that the middle block's responses meet no border


class BlockFilter:
    """A filter with mirrored borders, made from a function that applies it to (1, 1, rows, columns)."""

    def __init__(self, filter_columns: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> None:
        with torch.autocast("cpu", enabled=False):
            responses = filter_columns(torch.eye(_PROBE)[None, None])[0, 0]
        block = responses[len(responses) // 2 :][:BLOCK]
        first, *_, last = block.any(dim=0).nonzero().flatten().tolist()
        self.matrix = block[:, first : last + 1].contiguous().to(device, torch.float32)
        self.step = BLOCK * _PROBE // len(responses)
        self.margin = _PROBE // 2 - first

    def __call__(self, plane: torch.Tensor) -> torch.Tensor:
        """Filter each row, and transpose. The product transposes for free, and a second call undoes it."""
        length, window = plane.shape[1], self.matrix.shape[1]
        blocks = math.ceil(length / self.step)
        end = (blocks - 1) * self.step + window - self.margin
        padded = torch.cat([_mirrored(plane, -self.margin, 0), plane, _mirrored(plane, length, end)], dim=1)
        windows = padded.unfold(1, window, self.step).permute(1, 2, 0)
        with torch.autocast(plane.device.type, enabled=False):
            products = torch.bmm(self.matrix.expand(blocks, -1, -1), windows)
        return products.flatten(0, 1)[: length * BLOCK // self.step]


def _mirrored(plane: torch.Tensor, start: int, stop: int) -> torch.Tensor:
    """Columns beyond the plane's border, which a narrow plane reflects more than once."""
    period = 2 * plane.shape[1]
    columns = torch.arange(start, stop, device=plane.device) % period
    return plane.index_select(1, torch.minimum(columns, period - 1 - columns))


class Bank(NamedTuple):
    """One level's filters, each pair as (low-pass, high-pass)."""

    analysis: tuple[BlockFilter, BlockFilter]
    synthesis: tuple[BlockFilter, BlockFilter]


@cache
def bank(level: int, device: torch.device) -> Bank:
    """The finest level, 0, keeps the size; each deeper one halves it, with quarter-shift filters."""

    def of(function: Callable[..., torch.Tensor], *taps: object) -> BlockFilter:
        return BlockFilter(lambda impulses: function(impulses, *taps), device)

    h, g = DTCWTForward(), DTCWTInverse()
    if level == 0:
        return Bank(
            (of(colfilter, h.h0o), of(colfilter, h.h1o)), (of(colfilter, g.g0o), of(colfilter, g.g1o))
        )
    return Bank(
        (of(coldfilt, h.h0b, h.h0a, False), of(coldfilt, h.h1b, h.h1a, True)),
        (of(colifilt, g.g0b, g.g0a, False), of(colifilt, g.g1b, g.g1a, True)),
    )
