"""Whole simulated scans: a typical eye with chosen findings, or a random eye on a random scanner."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from octwave.io import Spacing
from octwave.measure.layers import FOVEA_RADIUS_MM, Layers
from octwave.phantom import decoys, detachments, imaging, oedema
from octwave.phantom.anatomy import Canvas, Layer, Retina
from octwave.phantom.sampler import Sampler

FLUIDS = ("IRF", "SRF", "PED")
WIDTH_MM = 6.0
DEPTH_MM = 1.1
BRUCH_DEPTH_MM = 0.86
MAX_ROWS = 560

FLUID_PROBABILITIES = {
    (): 0.24,
    ("IRF",): 0.28,
    ("SRF",): 0.08,
    ("PED",): 0.1,
    ("IRF", "SRF"): 0.1,
    ("IRF", "PED"): 0.04,
    ("SRF", "PED"): 0.11,
    ("IRF", "SRF", "PED"): 0.05,
}
"""How often `random_bscan` draws each combination of fluids."""
OEDEMA_TYPES = {oedema.cystoid: 0.39, oedema.spongy: 0.25, oedema.microcysts: 0.32, oedema.schisis: 0.04}


@dataclass(frozen=True)
class Phantom:
    """Pixels and labels (1 IRF, 2 SRF, 3 PED), both uint8 of shape (B-scans, rows, columns).

    Attributes:
        eccentricity: (B-scans, columns), each A-scan's distance from the fovea in mm.
        fovea: Its column and B-scan, counted from 1. For a single B-scan, the nearest place on it.
    """

    pixels: np.ndarray
    labels: np.ndarray
    spacing: Spacing
    layers: Layers
    eccentricity: np.ndarray
    fovea: tuple[float, float]

    @classmethod
    def of(cls, bscans: Iterable[tuple[np.ndarray, Canvas]], between_bscans: float | None) -> "Phantom":
        parts = []
        for bscan, canvas in bscans:
            parts.append((bscan, canvas.labels, canvas.boundaries(), canvas.retina.eccentricity))
        pixels, labels, boundaries, eccentricity = map(np.array, zip(*parts, strict=True))
        (axial, lateral), last = canvas.pixel_mm, canvas.retina
        column = (last.fovea_x - float(last.x[0])) / lateral + 1
        number = len(pixels) + (last.fovea_y - last.y) / between_bscans if between_bscans and parts[1:] else 1
        spacing = Spacing(axial, lateral, between_bscans if len(pixels) > 1 else None)
        return cls(
            pixels, labels, spacing, Layers(*boundaries.swapaxes(0, 1)), eccentricity, (column, number)
        )

    @property
    def regions(self) -> np.ndarray:
        """The label map of the layers, with the fovea."""
        return self.layers.regions(self.pixels.shape[1], self.eccentricity < FOVEA_RADIUS_MM)


def simulate(
    seed: int,
    shape: tuple[int, int, int] = (1, 192, 384),
    *,
    fluids: Collection[str] = FLUIDS,
    membrane: bool = False,
    severity: float = 1.0,
    fovea: tuple[float, float] | None = None,
) -> Phantom:
    """Simulate a 6 mm raster, or the line through the fovea if `shape` has one B-scan.

    One seed gives one typical eye on a good scanner, whose fluid grows with `severity`.
    `fovea` places it, in mm from the centre along the B-scans and across them.
    """
    bscans, rows, columns = shape
    axial, lateral, between_bscans = DEPTH_MM / rows, WIDTH_MM / columns, WIDTH_MM / bscans
    wanted = {
        detachments.ped: "PED" in fluids,
        detachments.srf: "SRF" in fluids,
        detachments.drape: True,
        oedema.cystoid: "IRF" in fluids,
        decoys.vessels: True,
        decoys.membrane: membrane,
    }

    def bscan(index: int) -> tuple[np.ndarray, Canvas]:
        eye, device = (Sampler((seed, part), typical=True) for part in range(2))
        retina = Retina(eye, columns, lateral, (index - (bscans - 1) / 2) * between_bscans, severity, fovea)
        for finding in filter(wanted.get, wanted):
            finding(retina)
        canvas = Canvas(retina, rows, axial, -BRUCH_DEPTH_MM)
        return imaging.acquire(canvas, device, np.random.default_rng((seed, 2, index))), canvas

    return Phantom.of(map(bscan, range(bscans)), between_bscans)


def random_bscan(seed: int) -> Phantom:
    """Simulate one B-scan with any mix of findings, on any scanner, at any pixel and picture size."""
    sampler = Sampler(seed)
    usual = sampler.happens(0.6)
    axial = sampler.log_uniform(0.0033, 0.0046) if usual else sampler.log_uniform(0.0025, 0.012)
    lateral = sampler.log_uniform(0.0098, 0.0135) if usual else sampler.log_uniform(0.006, 0.026)
    width = sampler.log_uniform(4.5, 9) if sampler.happens(0.7) else sampler.uniform(2.5, 13)
    columns = int(np.clip(width / lateral, 200, 770))
    lateral = max(lateral, width / columns)
    reach = 0.12 if sampler.happens(0.5) else 0.4 if sampler.happens(0.85) else 0.8
    aside = sampler.choice({0.15: 0.45, 0.8: 0.3, 3: 0.25})
    fovea = columns * lateral * sampler.uniform(-reach, reach), sampler.uniform(-aside, aside)
    y = sampler.uniform(-0.5, 0.5) if sampler.happens(0.25) else 0
    retina = Retina(sampler, columns, lateral, y, fovea=fovea)
    _add_findings(retina, sampler.choice(FLUID_PROBABILITIES))
    if sampler.happens(0.15):  # a myopic eye, or a beam that enters the pupil at its edge
        across = 2 * retina.x / retina.width
        retina.bruch += sampler.uniform(-0.4, 0.4) * across - sampler.uniform(-0.1, 0.7) * across**2
    if sampler.happens(0.25):  # the eye moves between A-scans
        retina.bruch += sampler.log_uniform(0.0007, 0.004) * retina.noise(sampler.log_uniform(0.012, 0.1))
    rows, start = _frame(retina, axial)
    canvas = Canvas(retina, rows, axial, start)
    if sampler.happens(0.08):
        imaging.block_beam(canvas, sampler)
    fading = sampler.uniform(1, 1.6) if sampler.happens(0.3) else 1
    pixels = imaging.acquire(canvas, sampler, sampler.rng, fading)
    pixels, covered = imaging.add_export_artefacts(pixels, sampler)
    canvas.cover(covered)
    return Phantom.of([(pixels, canvas)], None)


def random_volume(seed: int, shape: tuple[int, int, int] = (25, 400, 384)) -> Phantom:
    """Simulate a 6 mm raster with any mix of findings, on any scanner, with the fovea up to 1.5 mm aside."""
    bscans, rows, columns = shape
    fovea_x, fovea_y = np.random.default_rng((seed, 3)).uniform(-1.05, 1.05, 2).tolist()

    def bscan(index: int) -> tuple[np.ndarray, Canvas]:
        eye, device = (Sampler((seed, part)) for part in range(2))
        # Findings gather round y = 0, so the fovea stays there and the raster moves.
        y = (index - (bscans - 1) / 2) * WIDTH_MM / bscans - fovea_y
        retina = Retina(eye, columns, WIDTH_MM / columns, y, fovea=(fovea_x, 0))
        _add_findings(retina, eye.choice(FLUID_PROBABILITIES))
        canvas = Canvas(retina, rows, 1.6 / rows, -1.15)
        return imaging.acquire(canvas, device, np.random.default_rng((seed, 2, index))), canvas

    return Phantom.of(map(bscan, range(bscans)), WIDTH_MM / bscans)


def _add_findings(retina: Retina, fluids: Collection[str]) -> None:
    """Add random findings from the RPE inwards, because each rests on those below it."""
    sampler = retina.sampler
    irf, srf, ped = (fluid in fluids for fluid in FLUIDS)
    has_hole = not (srf or ped) and sampler.happens(0.09)
    probabilities = (
        (detachments.ped, ped),
        (detachments.steep_ped, 0.25 * ped),
        (detachments.organised_ped, 0.3 * ped),
        (detachments.drusen, 0.4 if ped else 0.15),
        (detachments.soft_drusen, 0.3 if ped or not irf else 0.05),
        (detachments.deposit, 0.3 if ped else 0.05),
        (detachments.scar, 0.15 if ped else 0.04),
        (detachments.faint_bruch, 0.85),
        (detachments.srf, srf),
        (detachments.drape, 1),
        (decoys.atrophy, 0.15),
        (decoys.aged_choroid, 0.6 if ped else 0.35),
        (decoys.thick_fibres, 0.15),
        (oedema.thickening, 0.15 if fluids else 0.3),
        ((lambda eye: oedema.cystoid(eye, eye.fovea_x)) if has_hole else sampler.choice(OEDEMA_TYPES), irf),
        (sampler.choice(OEDEMA_TYPES), 0.22 * irf),
        (decoys.vessels, 0.95),
        (decoys.exudates, 0.6 if irf else 0.2),
        (decoys.bleed, 0.1),
        (decoys.hole, has_hole),
        (decoys.membrane, 0.17 if fluids else 0.3),
        (decoys.hyaloid, 0.25),
        (decoys.disc, 0.7 if retina.width / 2 + abs(retina.fovea_x) > 4 else 0.1),
    )
    for finding, probability in probabilities:
        if sampler.happens(probability):
            finding(retina)


def _frame(retina: Retina, axial: float) -> tuple[int, float]:
    """Return the number of rows and the depth of the first, chosen to show the retina if it fits."""
    surfaces = retina.surfaces()
    top, bottom = surfaces[Layer.NFL].min() - 0.02, np.percentile(surfaces[Layer.BRUCH], 90) + 0.1
    sampler = retina.sampler
    depth = bottom - top + sampler.log_uniform(0.1, 1.5)
    rows = int(np.clip(depth / axial, 96, MAX_ROWS))
    start = top - sampler.uniform(0.05, 0.8) * (rows * axial - (bottom - top))
    if sampler.happens(0.05):  # the operator let the retina touch the top
        start = top + sampler.uniform(0.03, 0.2)
    return rows, float(start)
