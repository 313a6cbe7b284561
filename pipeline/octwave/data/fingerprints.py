"""Fingerprints of B-scans' pixels, to find the same picture twice. They hold no name or id."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.fft import dctn

SKETCH_SIDE = 32
NEAR_CORRELATION = 0.65
"""Real scans of different patients reach 0.35, and a re-saved or resized copy 0.84 or more."""


class Fingerprint(NamedTuple):
    """`digest` is equal for equal pixels. `sketch` survives compression, resizing and a new contrast."""

    digest: str
    sketch: str


def fingerprint(bscan: np.ndarray) -> Fingerprint | None:
    """`None` for a blank B-scan, which many unrelated volumes share."""
    darkest, brightest = float(bscan.min()), float(bscan.max())
    if darkest == brightest:
        return None
    stretched = (bscan.astype(np.float32) - darkest) * (255 / (brightest - darkest))
    digest = hashlib.sha256(np.round(stretched + 1e-3).astype(np.uint8).tobytes()).hexdigest()[:32]
    small = Image.fromarray(stretched).resize((4 * SKETCH_SIDE, 4 * SKETCH_SIDE), Image.Resampling.BILINEAR)
    signs = dctn(np.asarray(small))[:SKETCH_SIDE, :SKETCH_SIDE] > 0
    return Fingerprint(digest, np.packbits(signs).tobytes().hex())


def near_pairs(first: Sequence[Fingerprint], second: Sequence[Fingerprint]) -> Iterator[tuple[int, int]]:
    """The indices of each pair whose sketches nearly agree; identical pairs are among them."""
    others = _signs(second).T
    for start in range(0, len(first), 1024):
        agreement = _signs(first[start : start + 1024]) @ others
        for row, column in np.argwhere(agreement > NEAR_CORRELATION * SKETCH_SIDE**2):
            yield start + int(row), int(column)


def _signs(fingerprints: Sequence[Fingerprint]) -> np.ndarray:
    packed = np.frombuffer(bytes.fromhex("".join(each.sketch for each in fingerprints)), np.uint8)
    return np.unpackbits(packed).reshape(-1, SKETCH_SIDE**2).astype(np.float32) * 2 - 1
