"""Wavelet denoising, as in the ERM paper."""

from typing import Literal

import numpy as np
import pywt
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys, look_up_option

from octwave_transforms._base import InvertibleTwin, double_size, float_pixels, traced, with_meta

Mode = Literal["sum", "reconstruct"]


class WaveletDenoise(InvertibleTransform):
    """Drop the diagonal band HH of one level of the discrete wavelet transform.

    Args:
        wavelet: A PyWavelets name. The paper uses `haar` and `db2`.
        mode: `sum` gives LL + LH + HL at half size (Eq. 2), and its inverse resamples to the input's
            grid. `reconstruct` inverts the transform without HH, at full size.

    Example:
        >>> tuple(WaveletDenoise("haar")(torch.ones(1, 8, 6)).shape)
        (1, 4, 3)
    """

    def __init__(self, wavelet: str = "db2", mode: Mode = "sum") -> None:
        self.wavelet = pywt.Wavelet(wavelet)
        self.mode = look_up_option(mode, ("sum", "reconstruct"))

    def __call__(self, img: NdarrayOrTensor) -> torch.Tensor:
        pixels = float_pixels(img)
        rows, columns = pixels.shape[1:]
        ll, (lh, hl, _) = pywt.dwt2(pixels.cpu().numpy(), self.wavelet)
        if self.mode == "sum":
            denoised = ll + lh + hl
        else:
            denoised = pywt.idwt2((ll, (lh, hl, None)), self.wavelet)[:, :rows, :columns]
        return traced(self, torch.from_numpy(denoised).to(pixels.device), img)

    def inverse(self, data: torch.Tensor) -> torch.Tensor:
        rows, columns = self.pop_transform(data)[TraceKeys.ORIG_SIZE]
        if self.mode == "reconstruct":
            return data
        # The low-pass filter delays the image by its centre of mass.
        low_pass = self.wavelet.dec_lo
        delay = round(float(np.average(range(len(low_pass)), weights=low_pass)) - 0.5)
        full = double_size(float_pixels(data))
        return with_meta(full[:, delay : delay + rows, delay : delay + columns], data)


class WaveletDenoised(InvertibleTwin):
    """Dictionary twin of `WaveletDenoise`."""

    def __init__(
        self,
        keys: KeysCollection,
        wavelet: str = "db2",
        mode: Mode = "sum",
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, WaveletDenoise(wavelet, mode), allow_missing_keys)
