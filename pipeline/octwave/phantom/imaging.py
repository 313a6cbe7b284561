"""The scanner's part of a phantom: attenuation, blur, speckle, noise, display curve and export artefacts."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from octwave.phantom.anatomy import Canvas
from octwave.phantom.sampler import Sampler


def acquire(canvas: Canvas, device: Sampler, noise: np.random.Generator, fading: float = 1) -> np.ndarray:
    """Return the 8-bit B-scan of a canvas. `device` chooses the scanner, and `noise` is new for each.

    `fading` raises the noise against the signal, as a cataract does.
    """
    pixel_mm = np.array(canvas.pixel_mm)
    spread_mm = np.array([device.log_uniform(0.0022, 0.0055), device.log_uniform(0.005, 0.013)])
    # The optics blur the reflectivity itself, so on the display a bright layer looks thicker than it is.
    spread_px = spread_mm / pixel_mm * (0.7, 1)
    reflectivity = ndimage.gaussian_filter1d(np.square(np.square(canvas.brightness)), spread_px[0], axis=0)
    brightness = ndimage.gaussian_filter(np.sqrt(np.sqrt(reflectivity)), spread_px, truncate=3)
    # Averaging frames does not remove the grain of the tissue itself.
    grain = canvas.noise(device.log_uniform(0.005, 0.011), device.log_uniform(0.012, 0.024))
    mottle = canvas.noise(0.025, 0.05)
    brightness *= 1 + device.log_uniform(0.035, 0.095) * grain + device.log_uniform(0.012, 0.045) * mottle
    brightness *= _transmission(canvas, device)

    frames = device.log_uniform(1, 5) if device.happens(0.45) else device.log_uniform(4, 40)
    floor = (device.uniform(0.13, 0.255) * fading) ** 4
    speckle = noise.standard_gamma(frames, brightness.shape, np.float32) / frames
    intensity = (np.square(np.square(brightness)) + floor) * speckle
    grey = _display(intensity, floor, brightness <= np.percentile(brightness[::3, ::3], 5), device)
    if not device.happens(0.35):  # most exports are resampled, which coarsens the noise
        grey = ndimage.gaussian_filter(grey, (device.uniform(0.3, 0.8), device.uniform(0.3, 0.7)), truncate=3)
    return (255 * grey).clip(0, 255).astype(np.uint8)


def block_beam(canvas: Canvas, sampler: Sampler) -> None:
    """Put out the signal of some A-scans, as a lid, the iris or a dense floater does."""
    retina = canvas.retina
    centre, reach = sampler.uniform(-0.6, 0.6) * retina.width, sampler.log_uniform(0.03, 0.4) * retina.width
    light = (0.5 + (np.abs(retina.x - centre) - reach) / sampler.log_uniform(0.02, 0.8)).clip(0, 1)
    canvas.brightness *= light
    canvas.labels[:, light < 0.25] = 0
    retina.has_layers &= light >= 0.25


def _transmission(canvas: Canvas, device: Sampler) -> np.ndarray:
    """Return the share of brightness left after the tissue above, roll-off, the pupil and floaters."""
    retina = canvas.retina
    loss = device.log_uniform(0.7, 1.4) * canvas.axial * np.cumsum(canvas.opacity, axis=0)
    loss += device.uniform(-0.1, 0.2) * (canvas.z - float(np.median(canvas.top[0])))
    broad = device.log_uniform(0.01, 0.06) * retina.noise(1.2)
    loss += broad + device.log_uniform(0.003, 0.025) * retina.noise(0.02)
    if device.happens(0.3):
        loss += device.uniform(0.1, 0.7) * (2 * retina.x / retina.width + device.uniform(-0.4, 0.4)) ** 4 / 2
    if device.happens(0.12):
        loss += device.uniform(0.15, 0.7) * retina.patch(retina.random_x(), device.log_uniform(0.08, 0.7))
    return np.exp(-loss)


def _display(intensity: np.ndarray, floor: float, empty: np.ndarray, device: Sampler) -> np.ndarray:
    """Return grey levels from 0 to about 1, on a vendor's curve. `empty` pixels set the background."""
    if device.happens(0.4):  # logarithmic, as on Zeiss, Topcon and Optovue scanners
        grey = np.log(intensity / floor + device.log_uniform(0.3, 4))
    else:  # Heidelberg's fourth root, whose vitreous is peppered if the floor was subtracted first
        subtracted = floor * device.uniform(0.3, 1.1) if device.happens(0.55) else 0
        grey = np.sqrt(np.sqrt((intensity - subtracted).clip(0)))
    dark, bright = float(grey[empty].mean()), float(np.percentile(grey[::3, ::3], 99.6))
    background = device.uniform(0.18, 0.33) if device.happens(0.12) else device.uniform(0.01, 0.18)
    grey = background + (device.uniform(0.7, 1.1) - background) * (grey - dark) / (bright - dark)
    return grey.clip(0) ** device.log_uniform(0.88, 1.3)


def add_export_artefacts(pixels: np.ndarray, sampler: Sampler) -> tuple[np.ndarray, np.ndarray]:
    """Add what registration and viewers leave behind: wedges, margins, frame lines, icons and JPEG blocks.

    Return the picture, and the mask of what is covered.
    """
    rows, columns = pixels.shape
    picture, covered = Image.fromarray(pixels), Image.new("1", (columns, rows))

    def cover(corners: list[tuple[float, float]], grey: int) -> None:
        ImageDraw.Draw(picture).polygon(corners, grey)
        ImageDraw.Draw(covered).polygon(corners, 1)

    blank = 255 if sampler.happens(0.5) else 0
    for edge in (0, rows):
        if sampler.happens(0.18):
            left, right = (edge + rows * sampler.uniform(-0.12, 0.12) for _ in range(2))
            left, right = (end + (rows - 2 * edge) * sampler.uniform(0, 0.08) for end in (left, right))
            beyond = 2 * edge - rows / 2
            cover([(0, beyond), (0, left), (columns, right), (columns, beyond)], blank)
    for edge, inwards in ((0, 1), (columns, -1)):
        if sampler.happens(0.1):
            top, bottom = (edge + inwards * sampler.log_uniform(2, 70) for _ in range(2))
            cover([(edge, 0), (top, 0), (bottom, rows), (edge, rows)], blank)
    if sampler.happens(0.08):
        frame = (0, 0, columns - 1, rows - 1)
        ImageDraw.Draw(picture).rectangle(frame, outline=int(sampler.uniform(100, 255)))
    if sampler.happens(0.25):
        _stamp_icon(ImageDraw.Draw(picture), pixels.shape, sampler)
    if sampler.happens(0.4):
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(sampler.uniform(55, 95)))
        picture = Image.open(file)
    return np.array(picture), np.asarray(covered)


def _stamp_icon(draw: ImageDraw.ImageDraw, shape: tuple[int, ...], sampler: Sampler) -> None:
    """Draw a box with a line and letters, as viewers do to show where a B-scan lies."""
    side, grey, width = sampler.uniform(25, 90), int(sampler.uniform(160, 255)), 1 + sampler.happens(0.3)
    left, top = sampler.uniform(0, shape[1] - side), shape[0] - side * sampler.uniform(0.6, 1.6)
    draw.rectangle(
        (left, top, left + side * sampler.log_uniform(0.8, 1.6), top + side), outline=grey, width=width
    )
    level = top + side * sampler.uniform(0.2, 0.8)
    draw.line((left, level, left + side, level), grey, width)
    letters = {"S": (left + side / 2, top - 16), "N": (left - 14, level), "3": (left + 4, top + 3)}
    for letter, place in letters.items():
        draw.text(place, letter, grey)
