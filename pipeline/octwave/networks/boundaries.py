"""What the six outputs of a layer network mean, and the boundaries that follow from them."""

from typing import NamedTuple

import torch

LAYER_OUTPUTS = ("above ILM", "retina", "RPE to BM", "below BM", "has layers", "fovea")
_REACH = 3  # rows on each side of a boundary, whose probabilities place it within a row


class LayerOutputs(NamedTuple):
    """A layer network's logits. A leading batch axis is kept.

    Attributes:
        regions: (4, rows, columns), the region of each pixel.
        presence: (columns), whether an A-scan has layers.
        fovea: (columns), whether it lies within 0.5 mm of the fovea's centre.
    """

    regions: torch.Tensor
    presence: torch.Tensor
    fovea: torch.Tensor

    @classmethod
    def of(cls, logits: torch.Tensor) -> "LayerOutputs":
        logits = logits.contiguous()
        regions, presence, fovea = logits[..., :4, :, :], logits[..., 4, :, :], logits[..., 5, :, :]
        # Any row may show that there are layers, but only the retina's own rows show the fovea.
        retina = regions.detach().softmax(dim=-3)[..., 1, :, :] + 0.01
        return cls(regions, presence.logsumexp(dim=-2), (fovea * retina).sum(dim=-2) / retina.sum(dim=-2))

    def boundaries(self) -> torch.Tensor:
        """(3, columns): the likeliest ILM, RPE and BM of one B-scan, in rows from its top edge.

        Each is where the running sum of the log-odds of lying above it peaks. Those odds rise from one
        boundary to the next in every pixel, so the peaks are in order.
        """
        above = self.regions.softmax(dim=0).cumsum(dim=0)[:3]
        running = above.clamp(1e-4, 1 - 1e-4).logit().cumsum(dim=1)
        best, last_above = running.max(dim=1, keepdim=True)
        edge = torch.where(best > 0, last_above + 1, 0)
        near = edge + torch.arange(-_REACH, _REACH, device=edge.device)[:, None]
        inside = near.clamp(0, above.shape[1] - 1)
        shares = torch.where(near == inside, above.gather(1, inside), (near < 0).float())
        return edge[:, 0] - _REACH + shares.sum(dim=1)
