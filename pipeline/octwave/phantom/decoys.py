"""Findings that are dark, or cast shadows, and yet are no fluid. Lengths are in mm."""

import numpy as np
from scipy import ndimage

from octwave.phantom.anatomy import Canvas, Layer, Retina


def vessels(retina: Retina) -> None:
    """Retinal vessels in cross-section, each with a shadow down the A-scans."""
    chance, half_height = retina.chance, np.zeros_like(retina.x)
    for _ in range(round(retina.width * chance.between(0.2, 1.4))):
        centre = chance.rng.uniform(-0.5, 0.5) * retina.width + chance.between(-1, 1) * retina.y
        radius = chance.scale(0.012, 0.05)
        half_height = np.maximum(half_height, np.sqrt((radius**2 - (retina.x - centre) ** 2).clip(0)))
    half_height *= 0.7 * (retina.eccentricity > 0.45)
    retina.thickness[Layer.GCL] += 0.5 * retina.smooth(half_height, 0.06)

    @retina.paint
    def blood(canvas: Canvas) -> None:
        inset = half_height - np.abs(canvas.z - canvas.top[Layer.GCL] - 0.6 * half_height)
        canvas.blend(inset / 0.006, chance.between(0.55, 0.8))
        behind = np.abs(canvas.z - canvas.top[Layer.GCL] - 2 * half_height) < half_height
        canvas.opacity += chance.scale(3, 13) * behind


def exudates(retina: Retina) -> None:
    """Hyperreflective foci, and clumps of lipid with shadows."""
    chance = retina.chance
    swollen = retina.x[retina.thickness[Layer.INL : Layer.RPE].sum(axis=0).argmax()]
    region = retina.patch(swollen + chance.between(-1.2, 1.2), chance.scale(0.5, 2.5))

    @retina.paint
    def lipid(canvas: Canvas) -> None:
        unlikely = 3 * (1 - region) + canvas.relative_depth(Layer.IPL, Layer.ELM).clip(-2, 2) ** 4
        unlikely += 0.6 * (canvas.labels > 0)
        foci = canvas.noise(0.014, 0.024)
        canvas.blend(3 * (foci - unlikely - chance.between(1.3, 2.3)), chance.between(0.75, 1.05), opacity=6)
        if chance.happens(0.55):
            clumps = canvas.noise(0.05, 0.09) + 0.45 * foci - unlikely - chance.between(1.1, 2.1)
            canvas.blend(4 * clumps, chance.between(0.85, 1.15), opacity=chance.scale(4, 22))
            canvas.labels[clumps > 0.15] = 0


def bleed(retina: Retina) -> None:
    """Blood or infarcted fibres in the inner retina, which dim everything below."""
    chance = retina.chance
    mound = retina.patch(retina.somewhere(), chance.scale(0.12, 0.9)) * np.exp(0.25 * retina.noise(0.12))
    retina.thickness[Layer.GCL] += chance.between(0.01, 0.08) * retina.smooth(mound, 0.08)
    retina.fade(Layer.NFL, Layer.IPL, chance.between(0.65, 0.9), mound)
    retina.opacity[Layer.GCL : Layer.INL] += chance.scale(2, 10) * mound


def atrophy(retina: Retina) -> None:
    """Lost photoreceptors and RPE, through which the choroid shines."""
    chance = retina.chance
    lost = retina.patch(retina.somewhere(), chance.scale(0.2, 1.6))
    lost = (lost * (1.2 + 0.3 * retina.noise(0.12))).clip(0, 1)
    retina.thickness[Layer.ONL : Layer.SRF] *= 1 - chance.between(0.4, 0.9) * retina.smooth(lost, 0.06)
    retina.thickness[Layer.RPE] *= 1 - chance.between(0.4, 0.95) * lost
    retina.fade(Layer.ELM, Layer.IZ, 0.45, lost)


def membrane(retina: Retina) -> None:
    """An epiretinal membrane, which flattens the pit and bridges the wrinkles that it makes."""
    chance = retina.chance
    extent = retina.patch(retina.fovea_x + chance.between(-1, 1), chance.between(1.5, 3.5))
    retina.thickness[Layer.IPL : Layer.ELM] += chance.between(0, 0.02) * np.exp(
        -(retina.eccentricity**2) / 0.4
    )
    wrinkles = np.abs(retina.noise(chance.scale(0.07, 0.22))) * extent
    retina.thickness[Layer.NFL] += chance.scale(0.005, 0.03) * wrinkles

    @retina.paint
    def sheet(canvas: Canvas) -> None:
        peaks = ndimage.minimum_filter1d(canvas.top[0], int(0.3 / retina.lateral) + 1)
        taut = ndimage.maximum_filter1d(peaks, int(0.2 / retina.lateral) + 1)
        lift = 0 if chance.happens(0.65) else chance.between(0.005, 0.045)
        depth = retina.smooth(taut, 0.08) - lift * extent * (1 + 0.4 * retina.noise(0.5))
        brightness = chance.between(0.6, 1) * (3 * extent - 1).clip(0, 1)
        canvas.line(np.minimum(depth, canvas.top[0]), chance.between(0.005, 0.01), brightness)


def hyaloid(retina: Retina) -> None:
    """The back of the vitreous, afloat or still pulling at the fovea, with haze in front of it."""
    chance = retina.chance

    @retina.paint
    def face(canvas: Canvas) -> None:
        gap = chance.scale(0.04, 0.35) * np.exp(0.3 * retina.noise(1.2))
        depth = retina.smooth(ndimage.minimum_filter1d(canvas.top[0], len(gap) // 4), 0.6) - gap
        if chance.happens(0.5):
            attached = np.exp(-(retina.eccentricity - 0.15).clip(0) / chance.scale(0.3, 1.5))
            depth += attached * (canvas.top[0] - depth)
        depth = np.minimum(depth, canvas.top[0])
        canvas.blend(canvas.z < depth, chance.between(0, 0.24) * (1 + 0.2 * canvas.noise(0.12, 0.5)))
        brightness = chance.between(0.25, 0.7) * (1 + 0.2 * retina.noise(0.3))
        canvas.line(depth, chance.scale(0.004, 0.02), brightness)
        if chance.happens(0.3):  # a second sheet, or a mirror image, which closes a dark space
            arch = chance.between(0.1, 0.5) * retina.dome(retina.somewhere(), chance.scale(0.6, 2.5)) ** 0.6
            canvas.line(depth - arch, chance.scale(0.006, 0.05), chance.between(0.25, 0.6))


def hole(retina: Retina) -> None:
    """A full-thickness or lamellar macular hole. Add it after any cysts, which stay behind its wall."""
    chance, lamellar = retina.chance, retina.chance.happens(0.35)
    neck, undercut = chance.scale(0.06, 0.35), chance.scale(0.05, 0.4)
    distance = np.hypot(retina.x - retina.fovea_x, retina.y)
    retina.thickness[Layer.ONL] += chance.between(0.02, 0.1) * np.exp(-((distance / (neck + 0.5)) ** 2))
    floor = Layer.HENLE if lamellar else Layer.IZ

    @retina.paint
    def cavity(canvas: Canvas) -> None:
        depth = canvas.relative_depth(Layer.NFL, floor)
        flare = np.where(depth < -0.2, 0.3 * (depth + 0.2) ** 2, 0.7 * undercut * (depth + 0.2) ** 2)
        outside = distance - neck - flare + 0.008 * canvas.noise(0.03, 0.05)
        reach = canvas.inside(Layer.NFL, floor)
        wall = (canvas.z < canvas.top[floor + 1] + 0.03) & (outside < 0.07) & (canvas.labels > 0)
        canvas.blend(wall, 0.48)
        canvas.blend(reach * (0.5 - outside / 0.015), 0, opacity=0)
        canvas.labels[wall] = 0


def disc(retina: Retina) -> None:
    """The optic disc at the nasal edge, where every layer but the nerve fibres ends."""
    chance, radius = retina.chance, retina.chance.between(0.6, 0.95)
    centre = retina.nasal * (max(retina.width / 2, 3) + chance.between(-0.8, 0.4))
    head, cup = retina.patch(centre, radius), retina.patch(centre, radius * chance.between(0.4, 0.8))
    retina.thickness[Layer.NFL] += chance.between(0.08, 0.3) * retina.patch(centre, 1.35 * radius) * (1 - cup)
    retina.thickness[Layer.GCL : Layer.SCLERA] *= (1 - 1.5 * head).clip(1e-3)
    retina.bruch += chance.between(0, 0.4) * cup
    retina.fade(Layer.SCLERA, Layer.SCLERA, chance.between(0.4, 0.7), 2 * head)
    retina.fade(Layer.NFL, Layer.NFL, chance.between(0.55, 0.75), 2 * head)
    retina.opacity[Layer.NFL] += head * (1 + 5 * retina.noise(0.1).clip(0))

    @retina.paint
    def lumens(canvas: Canvas) -> None:
        darkness = (
            2 * (canvas.noise(0.12, 0.14) - chance.between(0.6, 2)) * head * (canvas.z > canvas.top[0] + 0.03)
        )
        canvas.blend(darkness, np.minimum(canvas.brightness, chance.between(0.15, 0.4)))
