"""Stored values of any depth -> display intensities from 0 to 255."""

import numpy as np

# What one 8-bit grey level becomes when a picture is saved as 0-1 floats or with 16, 12 or 10 bits.
_FLOAT_STEPS = (1 / 255,)
_INTEGER_STEPS = (1, 257, 256, 4095 / 255, 16, 1023 / 255, 4)


def to_grey(colour: np.ndarray) -> np.ndarray:
    """The luma of (..., 3) RGB integers, which leaves grey pixels exactly as they are."""
    return np.rint(colour @ np.array([0.299, 0.587, 0.114], np.float32)).astype(colour.dtype)


def to_display(stack: np.ndarray) -> np.ndarray:
    """Scale (B-scans, rows, columns) by one factor: to uint8 where that loses nothing, else to float32."""
    if stack.dtype == np.uint8:
        return np.require(stack, requirements=["C", "W"])
    # Throughout, one B-scan at a time: a float copy of a whole volume would take hundreds of MB.
    low = min(0.0, *(float(_finite(bscan).min()) for bscan in stack))
    span = max(float(_finite(bscan).max()) for bscan in stack) - low
    is_float = stack.dtype.kind == "f"
    for step in _FLOAT_STEPS * is_float + _INTEGER_STEPS:
        rounding = 0.501 / step if step > 1 else 0.001
        if span / step < 255.5 and all(_is_whole((_finite(b) - low) / step, rounding) for b in stack):
            return _rescaled(stack, low, step, np.uint8)
    full_scale = 1 if span <= 1 else max(255, 2 ** int(np.ceil(span)).bit_length() - 1)
    return _rescaled(stack, low, full_scale / 255, np.float32)


def _finite(bscan: np.ndarray) -> np.ndarray:
    return np.nan_to_num(bscan.astype(np.float32), copy=False, posinf=0, neginf=0)


def _is_whole(levels: np.ndarray, tolerance: float) -> bool:
    return bool(np.abs(levels - np.rint(levels)).max() <= tolerance)


def _rescaled(stack: np.ndarray, low: float, step: float, dtype: type[np.generic]) -> np.ndarray:
    display = np.empty(stack.shape, dtype)
    for index, bscan in enumerate(stack):
        levels = np.minimum((_finite(bscan) - low) / step, 255)
        display[index] = np.rint(levels) if dtype is np.uint8 else levels
    return display
