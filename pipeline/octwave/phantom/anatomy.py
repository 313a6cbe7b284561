"""A healthy macula as a stack of layers, and its picture before any imaging. Lengths are in mm.

Brightness is the fourth root of reflectivity, which is about how scanners display it.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from scipy import ndimage

from octwave.phantom.sampler import Sampler

IRF_LABEL, SRF_LABEL, PED_LABEL = 1, 2, 3


class Layer(IntEnum):
    """The layers from the vitreous outwards. Only disease opens SRF, DEPOSIT, DRUSEN and PED."""

    NFL, GCL, IPL, INL, OPL, HENLE, ONL, ELM, MYOID, EZ, SEGMENTS, IZ = range(12)
    SRF, DEPOSIT, RPE, DRUSEN, PED, BRUCH, CAPILLARIS, CHOROID, SCLERA = range(12, 21)


# Thickness, brightness, and the share of brightness that one mm takes from what lies below.
HEALTHY = {
    Layer.NFL: (0.016, 0.7, 0.9),
    Layer.GCL: (0.028, 0.44, 0.5),
    Layer.IPL: (0.036, 0.51, 0.6),
    Layer.INL: (0.033, 0.39, 0.4),
    Layer.OPL: (0.024, 0.5, 0.6),
    Layer.HENLE: (0.020, 0.37, 0.4),
    Layer.ONL: (0.042, 0.35, 0.4),
    Layer.ELM: (0.008, 0.56, 0.5),
    Layer.MYOID: (0.016, 0.39, 0.5),
    Layer.EZ: (0.013, 1, 1),
    Layer.SEGMENTS: (0.013, 0.55, 1),
    Layer.IZ: (0.011, 0.85, 1),
    Layer.SRF: (0, 0.08, 0.2),
    Layer.DEPOSIT: (0, 0.65, 1.5),
    Layer.RPE: (0.021, 1.08, 13),
    Layer.DRUSEN: (0, 0.7, 1),
    Layer.PED: (0, 0.1, 1),
    Layer.BRUCH: (0.006, 0.98, 1),
    Layer.CAPILLARIS: (0.018, 0.68, 1.5),
    Layer.CHOROID: (0.22, 0.7, 1.6),
    Layer.SCLERA: (5, 0.62, 3),
}


class Retina:
    """The layers under one B-scan, as tables of (layer, A-scan) that findings change.

    The B-scan cuts the eye at `y`. Every B-scan of a volume repeats the same random choices, so their
    number must depend on neither `y` nor `severity`. The `fovea` lies near the centre unless it is given.
    """

    def __init__(
        self,
        sampler: Sampler,
        columns: int,
        lateral: float,
        y: float = 0,
        severity: float = 1,
        fovea: tuple[float, float] | None = None,
    ) -> None:
        self.sampler, self.lateral, self.y, self.severity = sampler, lateral, y, severity
        self.width = columns * lateral
        self.x = (np.arange(columns, dtype=np.float32) + 0.5) * lateral - self.width / 2
        self.thickness, self.brightness, self.opacity = (
            np.outer(values, np.ones(columns)) for values in zip(*HEALTHY.values(), strict=True)
        )
        self.render_steps: list[Callable[[Canvas], None]] = []
        self.fovea_x = sampler.uniform(-0.12, 0.12) * self.width
        self.fovea_y = sampler.uniform(0.15, 2) if sampler.happens(0.45) else 0
        if fovea:
            self.fovea_x, self.fovea_y = fovea
        self.has_layers = np.ones(columns, bool)
        self.eccentricity = np.hypot(self.x - self.fovea_x, y - self.fovea_y)
        self.nasal = -1 if sampler.happens(0.5) else 1
        self._shape_layers()
        self._vary_layers()
        steepness = 3 if sampler.happens(0.25) else 1
        self.bruch = steepness * (
            sampler.uniform(-0.04, 0.04) * self.x
            - sampler.uniform(-0.003, 0.012) * (self.x**2 + y**2)
            + sampler.log_uniform(0.002, 0.012) * self.noise(1.3)
        )
        self.on_render(_blend_neural_layers)
        self.on_render(_choroid)

    def _shape_layers(self) -> None:
        """Thicken the nerve fibres towards the disc, and thin the inner layers at the foveal pit."""
        uniform, thickness, radius = self.sampler.uniform, self.thickness, self.eccentricity
        towards_disc = (self.nasal * (self.x - self.fovea_x)).clip(0, 4)
        arcades = abs(self.y - self.fovea_y)
        thickness[Layer.NFL] += uniform(0.001, 0.006) * towards_disc**2 + uniform(0.005, 0.02) * arcades
        thickness[Layer.GCL] += uniform(0.01, 0.04) * np.exp(-(((radius - 1) / 0.9) ** 2))
        thickness[: Layer.ELM] *= 1.08 - 0.05 * radius.clip(0, 5)
        pit = np.exp(-((radius / uniform(0.3, 0.65)) ** uniform(1.6, 2.6)))
        thickness[: Layer.HENLE] *= 1 - uniform(0.75, 0.99) * pit
        thickness[Layer.ONL] += uniform(0.02, 0.055) * np.exp(-((radius / 0.7) ** 2))
        thickness[Layer.SEGMENTS] += uniform(0.004, 0.016) * np.exp(-((radius / 0.3) ** 2))

    def _vary_layers(self) -> None:
        """Make this eye differ from the textbook one."""
        sampler = self.sampler
        size, roughness = sampler.log_uniform(0.82, 1.2), sampler.log_uniform(0.03, 0.13)
        contrast = sampler.uniform(0.7, 1.3)
        inner = self.brightness[Layer.GCL : Layer.ELM]
        inner += (contrast - 1) * (inner - inner.mean())
        self.brightness[: Layer.ELM] *= sampler.log_uniform(0.85, 1.2)
        for layer in Layer:
            self.thickness[layer] *= size * sampler.log_uniform(0.83, 1.2) * np.exp(0.04 * self.noise(0.8))
            self.brightness[layer] *= sampler.log_uniform(0.93, 1.07) * (1 + 0.03 * self.noise(0.25))
        self.ripple(Layer.NFL, Layer.ONL, 1.5 * roughness)
        self.ripple(Layer.ELM, Layer.RPE, roughness)
        self.thickness[Layer.CHOROID] *= sampler.log_uniform(0.4, 1.8) * np.exp(0.12 * self.noise(0.5))
        self.brightness[Layer.CAPILLARIS :] *= sampler.log_uniform(0.8, 1.2)
        if sampler.happens(0.35):  # with age, and on coarser scanners, the outer bands merge
            self.fade(Layer.SEGMENTS, Layer.IZ, 0.75, 0.7 + 0.3 * self.noise(0.4))
        self.opacity[Layer.RPE] *= sampler.log_uniform(0.5, 1.6) * (1 + roughness * self.noise(0.04))
        if sampler.happens(0.4):  # the surface glints
            self.brightness[Layer.NFL] *= 1 + 0.2 * (self.noise(sampler.log_uniform(0.03, 0.2)) - 0.5).clip(0)
        if sampler.happens(0.3):  # Henle's fibres light up where the beam meets them squarely
            self.brightness[Layer.HENLE] += 0.08 * self.noise(1.2).clip(-0.5, 2)
        if sampler.happens(0.2):  # a very dark ONL, which is no fluid
            self.brightness[Layer.HENLE : Layer.ELM] *= sampler.uniform(0.7, 0.9)

    def noise(self, size: float) -> np.ndarray:
        """Draw smooth noise along the B-scan, with bumps about `size` wide."""
        return self.sampler.noise_field((1, len(self.x)), (1, self.width / size), self.y / size)[0]

    def random_x(self) -> float:
        return self.sampler.uniform(-0.42, 0.42) * self.width

    def dome(self, centre: float, radius: float) -> np.ndarray:
        """Return a parabolic cap that is `severity` high, and 0 outside."""
        return (self.severity - ((self.x - centre) ** 2 + self.y**2) / radius**2).clip(0)

    def patch(self, centre: float, radius: float) -> np.ndarray:
        """Return a profile that is 1 inside a region, and falls smoothly to 0 outside."""
        return np.exp(-((((self.x - centre) ** 2 + self.y**2) / radius**2) ** 2))

    def smooth(self, profile: np.ndarray, size: float) -> np.ndarray:
        return ndimage.gaussian_filter1d(profile, size / self.lateral, mode="nearest")

    def fade(self, first: Layer, last: Layer, brightness: float, share: np.ndarray) -> None:
        """Move layers towards one brightness, so that they can no longer be told apart."""
        layers = self.brightness[first : last + 1]
        layers += share.clip(0, 1) * (brightness - layers)

    def ripple(self, first: Layer, last: Layer, strength: float | np.ndarray) -> None:
        """Make the boundaries between layers wavy, and keep the thickness of them all together."""
        layers = self.thickness[first : last + 1]
        total = layers.sum(axis=0)
        for layer in layers:
            layer *= np.exp(strength * self.noise(self.sampler.log_uniform(0.06, 0.4)))
        layers *= total / layers.sum(axis=0)

    def on_render(self, step: "Callable[[Canvas], None]") -> None:
        """Register a step that adds detail to the canvas, once all findings have moved the layers."""
        self.render_steps.append(step)

    def surfaces(self) -> np.ndarray:
        """Return the depth of each layer's top, and of the last one's bottom."""
        depths = np.cumsum(np.pad(self.thickness, ((1, 0), (0, 0))), axis=0)
        return (depths - depths[Layer.BRUCH] + self.bruch).astype(np.float32)


class Canvas:
    """The retina on a grid of pixels whose first row lies at depth `start`."""

    def __init__(self, retina: Retina, rows: int, axial: float, start: float) -> None:
        self.retina, self.axial, self.height = retina, axial, rows * axial
        self.pixel_mm = axial, retina.lateral
        self.top = retina.surfaces() - np.float32(start)
        self.z = (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * axial
        self.brightness = self._rasterise(retina.brightness * self._glancing_loss())
        self.opacity = self._rasterise(retina.opacity)
        self.labels = np.zeros(self.brightness.shape, np.uint8)
        self.labels[self.inside(Layer.SRF)] = SRF_LABEL
        self.labels[self.inside(Layer.PED)] = PED_LABEL
        self.surface = self.top[Layer.NFL].copy()
        for step in retina.render_steps:
            step(self)

    def _glancing_loss(self) -> np.ndarray:
        """Return the share of brightness that layers keep. Mirror-like ones reflect less where they slope."""
        slope = np.gradient(self.retina.smooth(self.top[:-1], 0.04), self.retina.lateral, axis=1)
        mirrors = np.isin(list(Layer), (Layer.NFL, Layer.ELM, Layer.EZ, Layer.IZ))[:, None]
        return 1 - 0.3 * mirrors * np.tanh((slope / 0.3) ** 2)

    def _rasterise(self, table: np.ndarray) -> np.ndarray:
        """Average a table over each pixel, so that layers thinner than one do not flicker."""
        totals = np.cumsum(np.pad(table * self.retina.thickness, ((1, 0), (0, 0))), axis=0)
        edges = np.arange(len(self.z) + 1) * self.axial
        integral = np.array([np.interp(edges, *ascan) for ascan in zip(self.top.T, totals.T, strict=True)])
        return np.ascontiguousarray(np.diff(integral).T / self.axial, np.float32)

    def boundaries(self) -> np.ndarray:
        """Return the rows of the ILM, the RPE's top and Bruch's membrane, with NaN where none shows."""
        depths = np.array([self.surface, self.top[Layer.RPE], self.top[Layer.BRUCH]])
        rows = (depths / self.axial).clip(0, len(self.z))
        is_in_frame = (rows[0] < len(self.z) - 2) & (rows[2] > 2)
        return np.where(is_in_frame & self.retina.has_layers, rows, np.nan)

    def cover(self, covered: np.ndarray) -> None:
        """Take the labels away from pixels that an export has painted over."""
        self.labels[covered] = 0
        retina = self.inside(Layer.NFL, Layer.BRUCH)
        self.retina.has_layers &= (covered & retina).sum(axis=0) < 0.6 * retina.sum(axis=0)

    def inside(self, first: Layer, last: Layer | None = None) -> np.ndarray:
        """Return the mask of one layer, or of all from `first` to `last`."""
        return (self.z >= self.top[first]) & (self.z < self.top[(last or first) + 1])

    def relative_depth(self, first: Layer, last: Layer) -> np.ndarray:
        """Return each pixel's depth, from -1 at the top of `first` to 1 at the bottom of `last`."""
        top, bottom = self.top[first], self.top[last + 1]
        return (2 * self.z - top - bottom) / (bottom - top + 1e-4)

    def noise(self, height: float, width: float) -> np.ndarray:
        """Draw smooth noise with blobs of about this size."""
        retina = self.retina
        cells = self.height / height, retina.width / width
        return retina.sampler.noise_field((len(self.z), len(retina.x)), cells, retina.y / width)

    def blend(self, share: np.ndarray, brightness: float | np.ndarray, opacity: float | None = None) -> None:
        share = share.astype(np.float32).clip(0, 1)
        self.brightness += share * (brightness - self.brightness)
        if opacity is not None:
            self.opacity += share * (opacity - self.opacity)

    def line(self, depth: np.ndarray, thickness: float, brightness: np.ndarray | float) -> None:
        """Draw a thin sheet, at least a pixel thick."""
        distance = np.abs(self.z - depth.astype(np.float32)) / max(thickness, 1.2 * self.axial)
        np.maximum(self.brightness, brightness * (1.3 - distance).clip(0, 1), out=self.brightness)


def _blend_neural_layers(canvas: Canvas) -> None:
    """Blur the neural layers into each other. The surface and the outer bands stay sharp."""
    rows = 1 + 2 * round(canvas.retina.sampler.uniform(0.004, 0.012) / canvas.axial)
    blurred = ndimage.uniform_filter1d(canvas.brightness, rows, axis=0)
    canvas.blend(canvas.inside(Layer.GCL, Layer.HENLE), blurred)


def _choroid(canvas: Canvas) -> None:
    """Draw small vessels under the capillaris and large ones below. They are dark, but are not fluid."""
    sampler = canvas.retina.sampler
    depth, calibre = canvas.relative_depth(Layer.CHOROID, Layer.CHOROID), sampler.log_uniform(0.045, 0.12)
    small = canvas.noise(0.02, 0.04) - 0.3 * depth
    large = canvas.noise(calibre, 1.5 * calibre) + sampler.uniform(0.2, 1) - 1.5 * (depth - 0.2) ** 2
    large = sampler.log_uniform(0.5, 2) * (large + 0.25 * small)
    lumen = np.maximum(0.7 * small.clip(0, 1), large.clip(0, 1))
    darkness = sampler.uniform(0.3, 0.45) if sampler.happens(0.25) else sampler.uniform(0.55, 0.8)
    canvas.blend(lumen * canvas.inside(Layer.CHOROID), darkness * canvas.brightness, opacity=1.2)
