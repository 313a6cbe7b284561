"""From tissue to the picture that a scanner exports: lost light, blur, speckle, noise, display curve."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from octwave.phantom.anatomy import Canvas
from octwave.phantom.chance import Chance


def photograph(canvas: Canvas, device: Chance, noise: np.random.Generator) -> np.ndarray:
    """An 8-bit picture. `device` chooses the scanner, and `noise` is new for every B-scan."""
    pixel_mm = np.array([canvas.axial, canvas.retina.lateral])
    spread_mm = np.array([device.scale(0.0022, 0.0055), device.scale(0.005, 0.013)])
    brightness = ndimage.gaussian_filter(canvas.brightness, spread_mm / pixel_mm, truncate=3)
    # Averaging frames does not remove the grain of the tissue itself.
    grain = canvas.noise(device.scale(0.005, 0.011), device.scale(0.012, 0.024))
    mottle = canvas.noise(0.025, 0.05)
    brightness *= 1 + device.scale(0.035, 0.095) * grain + device.scale(0.012, 0.045) * mottle
    brightness *= _light(canvas, device)

    frames = device.scale(1, 5) if device.happens(0.45) else device.scale(4, 40)
    floor = device.between(0.13, 0.255) ** 4
    speckle = noise.standard_gamma(frames, brightness.shape, np.float32) / frames
    intensity = (np.square(np.square(brightness)) + floor) * speckle
    grey = _display(intensity, floor, brightness <= np.percentile(brightness[::3, ::3], 5), device)
    if not device.happens(0.35):  # most exports are resampled, which coarsens the noise
        grey = ndimage.gaussian_filter(grey, (device.between(0.3, 0.8), device.between(0.3, 0.7)), truncate=3)
    return (255 * grey).clip(0, 255).astype(np.uint8)


def _light(canvas: Canvas, device: Chance) -> np.ndarray:
    """The share of brightness left after the tissue above, roll-off with depth, the pupil and floaters."""
    retina = canvas.retina
    loss = device.scale(0.7, 1.4) * canvas.axial * np.cumsum(canvas.opacity, axis=0)
    loss += device.between(-0.1, 0.2) * (canvas.z - float(np.median(canvas.top[0])))
    loss += device.scale(0.01, 0.06) * retina.noise(1.2) + device.scale(0.003, 0.025) * retina.noise(0.02)
    if device.happens(0.3):
        loss += device.between(0.1, 0.7) * (2 * retina.x / retina.width + device.between(-0.4, 0.4)) ** 4 / 2
    if device.happens(0.12):
        loss += device.between(0.15, 0.7) * retina.patch(retina.somewhere(), device.scale(0.08, 0.7))
    return np.exp(-loss)


def _display(intensity: np.ndarray, floor: float, empty: np.ndarray, device: Chance) -> np.ndarray:
    """Grey levels from 0 to about 1, on one of the vendors' curves. `empty` pixels set the background."""
    if device.happens(0.4):  # logarithmic, as on Zeiss, Topcon and Optovue scanners
        grey = np.log(intensity / floor + device.scale(0.3, 4))
    else:  # Heidelberg's fourth root, whose vitreous is peppered if the floor was subtracted first
        subtracted = floor * device.between(0.3, 1.1) if device.happens(0.55) else 0
        grey = np.sqrt(np.sqrt((intensity - subtracted).clip(0)))
    dark, bright = float(grey[empty].mean()), float(np.percentile(grey[::3, ::3], 99.6))
    background = device.between(0.18, 0.33) if device.happens(0.12) else device.between(0.01, 0.18)
    grey = background + (device.between(0.7, 1.1) - background) * (grey - dark) / (bright - dark)
    return grey.clip(0) ** device.scale(0.88, 1.3)


def export(pixels: np.ndarray, labels: np.ndarray, chance: Chance) -> tuple[np.ndarray, np.ndarray]:
    """Add what registration and viewers leave behind: wedges, margins, frame lines, icons and JPEG blocks."""
    rows, columns = pixels.shape
    picture, covered = Image.fromarray(pixels), Image.new("1", (columns, rows))

    def cover(corners: list[tuple[float, float]], grey: int) -> None:
        ImageDraw.Draw(picture).polygon(corners, grey)
        ImageDraw.Draw(covered).polygon(corners, 1)

    blank = 255 if chance.happens(0.5) else 0
    for edge in (0, rows):
        if chance.happens(0.12):
            left, right = (edge + rows * chance.between(-0.12, 0.12) for _ in range(2))
            beyond = 2 * edge - rows / 2
            cover([(0, beyond), (0, left), (columns, right), (columns, beyond)], blank)
    for edge, inwards in ((0, 1), (columns, -1)):
        if chance.happens(0.1):
            top, bottom = (edge + inwards * chance.scale(2, 40) for _ in range(2))
            cover([(edge, 0), (top, 0), (bottom, rows), (edge, rows)], blank)
    if chance.happens(0.08):
        frame = (0, 0, columns - 1, rows - 1)
        ImageDraw.Draw(picture).rectangle(frame, outline=int(chance.between(100, 255)))
    if chance.happens(0.25):
        _stamp_icon(ImageDraw.Draw(picture), pixels.shape, chance)
    if chance.happens(0.4):
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(chance.between(55, 95)))
        picture = Image.open(file)
    return np.array(picture), np.where(np.asarray(covered), 0, labels)


def _stamp_icon(draw: ImageDraw.ImageDraw, shape: tuple[int, ...], chance: Chance) -> None:
    """A box with a line and letters, as viewers draw to show where a B-scan lies."""
    side, grey, width = chance.between(25, 90), int(chance.between(160, 255)), 1 + chance.happens(0.3)
    left, top = chance.between(0, shape[1] - side), shape[0] - side * chance.between(0.6, 1.6)
    draw.rectangle((left, top, left + side * chance.scale(0.8, 1.6), top + side), outline=grey, width=width)
    level = top + side * chance.between(0.2, 0.8)
    draw.line((left, level, left + side, level), grey, width)
    for letter, place in {
        "S": (left + side / 2, top - 16),
        "N": (left - 14, level),
        "3": (left + 4, top + 3),
    }.items():
        draw.text(place, letter, grey)
