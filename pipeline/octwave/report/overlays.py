"""Label maps and heat maps drawn over B-scans, and pictures as text for a page."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

# The Okabe-Ito colours, which stay apart under each kind of colour blindness.
COLOURS = ("#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#F0E442", "#0072B2", "#D55E00")
LINE_COLOURS = {"ILM": "#FF5A5A", "RPE": "#F0E442", "BM": "#2FD6A3"}
_THICKNESS_COLOURS = ("#2B4C9B", "#3FA7D6", "#59CD90", "#F4E25A", "#F79D4B", "#DE3C3C", "#FFF0F0")
_LINE_POINTS = 300
_PALETTE = [0, 0, 0, 0] + [
    part for each in COLOURS for alpha in (70, 255) for part in (*ImageColor.getrgb(each), alpha)
]


def colour(value: int) -> str:
    return COLOURS[(value - 1) % len(COLOURS)]


def grey(bscan: np.ndarray) -> Image.Image:
    return Image.fromarray(bscan.astype(np.uint8, copy=False))


def label_layer(labels: np.ndarray) -> Image.Image:
    """A transparent picture in which each class is tinted and outlined."""
    around = np.pad(labels, 1)
    is_edge = (around[:-2, 1:-1] != labels) | (around[2:, 1:-1] != labels)
    is_edge |= (around[1:-1, :-2] != labels) | (around[1:-1, 2:] != labels)
    layer = Image.fromarray((labels > 0) * ((labels - 1) % len(COLOURS) * 2 + 1 + is_edge))
    layer.putpalette(_PALETTE, "RGBA")
    return layer


def overlay(bscan: np.ndarray, labels: np.ndarray) -> Image.Image:
    return Image.alpha_composite(grey(bscan).convert("RGBA"), label_layer(labels).convert("RGBA")).convert(
        "RGB"
    )


def heat_overlay(bscan: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An RGB picture that is the more orange, the nearer `heat` is to 1."""
    opacity = 0.55 * heat[..., None] ** 2
    return ((1 - opacity) * bscan[..., None] + opacity * np.array(ImageColor.getrgb(COLOURS[0]))).astype(
        np.uint8
    )


def height_picture(share: np.ndarray, value: int) -> Image.Image:
    """White where `share` is 0, through the class's colour, to dark at 1. Any fluid at all is visible."""
    stops = np.array([(255, 255, 255), ImageColor.getrgb(colour(value)), (30, 30, 50)])
    shade = np.where(share > 0, 0.15 + 0.85 * share, 0)
    return Image.fromarray(
        np.stack([np.interp(shade, (0, 0.55, 1), part) for part in stops.T], -1).astype(np.uint8)
    )


def thickness_picture(share: np.ndarray) -> Image.Image:
    """From blue where `share` is 0, through green and red, to white at 1, as devices draw thickness."""
    stops = np.array([ImageColor.getrgb(each) for each in _THICKNESS_COLOURS])
    places = np.linspace(0, 1, len(stops))
    colours = [np.interp(np.nan_to_num(share), places, part) for part in stops.T]
    return Image.fromarray(np.stack([*colours, 255 * np.isfinite(share)], -1).astype(np.uint8))


def line_path(depths: np.ndarray) -> str:
    """A boundary as an SVG path in the B-scan's pixels, broken where it is NaN."""
    step = len(depths) // _LINE_POINTS + 1
    places = np.arange(step // 2, len(depths), step)
    is_known = np.isfinite(depths[places])
    starts = is_known & ~np.r_[False, is_known[:-1]]
    points = zip(
        starts[is_known].tolist(), places[is_known].tolist(), depths[places][is_known].tolist(), strict=True
    )
    return "".join(f"{'M' if start else ' '}{x}.5 {y:.1f}" for start, x, y in points)


def data_url(picture: Image.Image, kind: str = "png") -> str:
    file = io.BytesIO()
    picture.save(file, kind, quality=80, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
