"""Pictures that end up among B-scans, but show no retina. They teach the input check."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from octwave.phantom.imaging import add_export_artefacts
from octwave.phantom.sampler import Sampler

Shape = tuple[int, int]


def non_retinal_picture(seed: int) -> np.ndarray:
    """Simulate a cornea, a fundus picture, a page or noise, as an 8-bit grey picture."""
    sampler = Sampler((seed, 4))
    draw = sampler.choice({_cornea: 0.4, _fundus: 0.25, _page: 0.12, _noise: 0.23})
    grey = draw(sampler, (int(sampler.uniform(200, 500)), int(sampler.uniform(300, 600))))
    return add_export_artefacts((255 * grey).clip(0, 255).astype(np.uint8), sampler)[0]


def _grid(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Depth from 0 to 1, and the place across from -1 to 1."""
    return np.linspace(0, 1, shape[0])[:, None], np.linspace(-1, 1, shape[1])[None]


def _speckled(sampler: Sampler, brightness: np.ndarray) -> np.ndarray:
    frames = sampler.log_uniform(2, 60)
    speckle = sampler.rng.standard_gamma(frames, brightness.shape) / frames
    grey = (brightness + sampler.log_uniform(0.02, 0.25)) * speckle
    return ndimage.gaussian_filter(grey, sampler.uniform(0, 1))


def _cornea(sampler: Sampler, shape: Shape) -> np.ndarray:
    """An arch of even stroma between thin bright lines, at times over the iris."""
    z, x = _grid(shape)
    uniform, x = sampler.uniform, x - sampler.uniform(-0.3, 0.3)
    front = uniform(0.05, 0.4) + sampler.log_uniform(0.06, 0.8) * x**2 + uniform(-0.08, 0.08) * x
    depth = (z - front) / (sampler.log_uniform(0.06, 0.45) * (1 + uniform(0, 0.6) * x**2))
    stroma = uniform(0.2, 0.7) * (1 - uniform(0, 0.5) * depth.clip(0, 1))
    stroma = stroma * (1 + uniform(0, 0.25) * sampler.noise_field(shape, (80, uniform(10, 80))))
    grey = stroma * (np.abs(depth - 0.5) < 0.5) * np.where(depth < 0.1, uniform(0.4, 1.2), 1)
    for level, brightest in ((0, 0.9), (0.11, 0.3), (1, 0.6)):
        grey = grey + uniform(0, brightest) * np.exp(-(((depth - level) / uniform(0.015, 0.06)) ** 2))
    grey *= np.exp(-uniform(0, 1.5) * x**2)
    if sampler.happens(0.4):
        below = z - uniform(0.6, 0.9) - 0.02 * sampler.noise_field((1, shape[1]), (1, 12))
        grey += uniform(0.4, 0.9) * (np.abs(x) > uniform(0.15, 0.5)) * (np.abs(below) < uniform(0.02, 0.07))
    if sampler.happens(0.3):  # the apex mirrors the beam
        grey += uniform(0.2, 0.8) * (np.abs(x) < uniform(0.003, 0.02))
    return _speckled(sampler, grey)


def _fundus(sampler: Sampler, shape: Shape) -> np.ndarray:
    """A photograph or a localizer: a disc, a dark macula and vessels."""
    z, x = _grid(shape)
    y, uniform = 2 * z - 1, sampler.uniform
    disc = uniform(-0.9, 0.9), uniform(-0.2, 0.2)
    grey = uniform(0.3, 0.7) + uniform(0.01, 0.1) * sampler.noise_field(shape, (uniform(2, 9),) * 2)
    grey = grey + uniform(-0.3, 0.5) * np.exp(-((np.hypot(x - disc[0], y - disc[1]) / 0.15) ** 4))
    grey -= uniform(0, 0.25) * np.exp(-(x**2 + y**2) / 0.08)
    vessels = Image.new("F", shape[::-1])
    for _ in range(int(uniform(6, 22))):
        heading = uniform(0, 2 * np.pi) + np.cumsum(sampler.rng.normal(uniform(-0.08, 0.08), 0.15, 40))
        path = np.add(disc, 0.05 * np.cumsum([np.cos(heading), np.sin(heading)], axis=1).T)
        ImageDraw.Draw(vessels).line(((path + 1) / 2 * shape[::-1]).ravel().tolist(), 1, int(uniform(1, 7)))
    grey *= 1 - uniform(0.15, 0.6) * ndimage.gaussian_filter(np.asarray(vessels), 1)
    if sampler.happens(0.5):
        grey *= np.hypot(x * uniform(1, 1.4), y) < uniform(0.9, 1.2)
    return grey + sampler.rng.normal(0, sampler.log_uniform(0.003, 0.08), shape)


def _page(sampler: Sampler, shape: Shape) -> np.ndarray:
    """A report or a chart: boxes, rules and text."""
    page = Image.new("L", shape[::-1], 255 * sampler.happens(0.6))
    draw = ImageDraw.Draw(page)
    for _ in range(int(sampler.uniform(3, 30))):
        (left, right), (top, bottom) = (sorted(sampler.rng.uniform(0, side, 2)) for side in shape[::-1])
        grey = int(sampler.uniform(0, 255))
        shapes: dict[Callable[..., None], float] = {draw.rectangle: 0.3, draw.ellipse: 0.2, draw.line: 0.5}
        sampler.choice(shapes)((left, top, right, bottom), fill=grey)
        draw.text((left, bottom), f"{sampler.seed()} " * 3, 255 - grey, font_size=sampler.uniform(9, 24))
    return np.asarray(page) / 255


def _noise(sampler: Sampler, shape: Shape) -> np.ndarray:
    """A blink, with or without a haze, or mere texture."""
    cells = sampler.log_uniform(1, 40), sampler.log_uniform(1, 40)
    haze = sampler.log_uniform(0.01, 0.4) * sampler.noise_field(shape, cells).clip(0)
    return _speckled(sampler, haze * sampler.happens(0.6))
