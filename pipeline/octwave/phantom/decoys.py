"""Findings that mimic fluid, because they are dark or cast shadows. Lengths are in mm."""

import numpy as np
from scipy import ndimage

from octwave.phantom.anatomy import Canvas, Layer, Retina


def vessels(retina: Retina) -> None:
    """Add retinal vessels in cross-section, each with a shadow down the A-scans."""
    sampler, half_height = retina.sampler, np.zeros_like(retina.x)
    for _ in range(round(retina.width * sampler.uniform(0.2, 1.4))):
        centre = sampler.rng.uniform(-0.5, 0.5) * retina.width + sampler.uniform(-1, 1) * retina.y
        radius = sampler.log_uniform(0.012, 0.05)
        half_height = np.maximum(half_height, np.sqrt((radius**2 - (retina.x - centre) ** 2).clip(0)))
    half_height *= 0.7 * (retina.eccentricity > 0.45)
    retina.thickness[Layer.GCL] += 0.5 * retina.smooth(half_height, 0.06)

    @retina.on_render
    def blood(canvas: Canvas) -> None:
        inset = half_height - np.abs(canvas.z - canvas.top[Layer.GCL] - 0.6 * half_height)
        canvas.blend(inset / 0.006, sampler.uniform(0.55, 0.8))
        behind = np.abs(canvas.z - canvas.top[Layer.GCL] - 2 * half_height) < half_height
        canvas.opacity += sampler.log_uniform(3, 13) * behind


def exudates(retina: Retina) -> None:
    """Add hyperreflective foci, and clumps of lipid with shadows."""
    sampler = retina.sampler
    swollen = retina.x[retina.thickness[Layer.INL : Layer.RPE].sum(axis=0).argmax()]
    region = retina.patch(swollen + sampler.uniform(-1.2, 1.2), sampler.log_uniform(0.5, 2.5))

    @retina.on_render
    def lipid(canvas: Canvas) -> None:
        unlikely = 3 * (1 - region) + canvas.relative_depth(Layer.IPL, Layer.ELM).clip(-2, 2) ** 4
        unlikely += 0.6 * (canvas.labels > 0)
        foci = canvas.noise(0.014, 0.024)
        canvas.blend(
            3 * (foci - unlikely - sampler.uniform(1.3, 2.3)), sampler.uniform(0.75, 1.05), opacity=6
        )
        if sampler.happens(0.55):
            clumps = canvas.noise(0.05, 0.09) + 0.45 * foci - unlikely - sampler.uniform(1.1, 2.1)
            canvas.blend(4 * clumps, sampler.uniform(0.85, 1.15), opacity=sampler.log_uniform(4, 22))
            canvas.labels[clumps > 0.15] = 0


def bleed(retina: Retina) -> None:
    """Add blood or infarcted fibres in the inner retina, which dim everything below."""
    sampler = retina.sampler
    mound = retina.patch(retina.random_x(), sampler.log_uniform(0.12, 0.9))
    mound = mound * np.exp(0.25 * retina.noise(0.12))
    retina.thickness[Layer.GCL] += sampler.uniform(0.01, 0.08) * retina.smooth(mound, 0.08)
    retina.fade(Layer.NFL, Layer.IPL, sampler.uniform(0.65, 0.9), mound)
    retina.opacity[Layer.GCL : Layer.INL] += sampler.log_uniform(2, 10) * mound


def atrophy(retina: Retina) -> None:
    """Thin the photoreceptors and the RPE, so that the choroid shines through."""
    sampler = retina.sampler
    lost = retina.patch(retina.random_x(), sampler.log_uniform(0.2, 2.8))
    lost = (lost * (1.2 + 0.3 * retina.noise(0.12))).clip(0, 1)
    retina.thickness[Layer.ONL : Layer.SRF] *= 1 - sampler.uniform(0.4, 0.9) * retina.smooth(lost, 0.06)
    retina.thickness[Layer.RPE] *= 1 - sampler.uniform(0.4, 0.95) * lost
    retina.fade(Layer.ELM, Layer.IZ, 0.45, lost)
    retina.fade(Layer.RPE, Layer.RPE, sampler.uniform(0.6, 1), lost)
    retina.fade(Layer.BRUCH, Layer.BRUCH, sampler.uniform(0.6, 0.95), lost)


def aged_choroid(retina: Retina) -> None:
    """Thin and darken the choroid, and let light through the RPE in streaks."""
    sampler = retina.sampler
    retina.thickness[Layer.CHOROID] *= sampler.log_uniform(0.15, 1)
    retina.brightness[Layer.CAPILLARIS : Layer.SCLERA] *= sampler.uniform(0.7, 1)
    retina.brightness[Layer.SCLERA] *= sampler.uniform(0.8, 1.3)
    retina.brightness[: Layer.ELM] *= sampler.uniform(0.75, 1.05)
    worn = retina.patch(0.5 * retina.random_x(), sampler.log_uniform(0.6, 3))
    streaks = sampler.uniform(0, 0.8) * worn * retina.noise(sampler.log_uniform(0.025, 0.12))
    retina.opacity[Layer.RPE] *= np.exp(streaks.clip(-2, 0.6))
    retina.brightness[Layer.RPE] *= 1 + 0.1 * streaks
    retina.fade(Layer.ELM, Layer.IZ, 0.5, worn * (sampler.uniform(0, 0.9) + 0.3 * retina.noise(0.1)))


def thick_fibres(retina: Retina) -> None:
    """Add the bright bundles of nerve fibres that lie along the arcades and round the disc."""
    sampler = retina.sampler
    bundles = (0.5 + 0.5 * retina.noise(sampler.log_uniform(0.8, 2.5))).clip(0.05) * np.tanh(
        (retina.eccentricity / 2.5) ** 2
    )
    retina.thickness[Layer.NFL] += sampler.uniform(0.04, 0.15) * bundles
    retina.brightness[Layer.NFL] *= sampler.uniform(1, 1.3)


def membrane(retina: Retina) -> None:
    """Add an epiretinal membrane, which flattens the pit and bridges the wrinkles that it makes."""
    sampler = retina.sampler
    extent = retina.patch(retina.fovea_x + sampler.uniform(-1, 1), sampler.uniform(1.5, 3.5))
    fovea = np.exp(-(retina.eccentricity**2) / 0.4)
    retina.thickness[Layer.IPL : Layer.ELM] += sampler.uniform(0, 0.02) * fovea
    wrinkles = np.abs(retina.noise(sampler.log_uniform(0.07, 0.22))) * extent
    retina.thickness[Layer.NFL] += sampler.log_uniform(0.005, 0.03) * wrinkles

    @retina.on_render
    def sheet(canvas: Canvas) -> None:
        peaks = ndimage.minimum_filter1d(canvas.top[0], int(0.3 / retina.lateral) + 1)
        taut = ndimage.maximum_filter1d(peaks, int(0.2 / retina.lateral) + 1)
        lift = 0 if sampler.happens(0.65) else sampler.uniform(0.005, 0.045)
        depth = retina.smooth(taut, 0.08) - lift * extent * (1 + 0.4 * retina.noise(0.5))
        brightness = sampler.uniform(0.6, 1) * (3 * extent - 1).clip(0, 1)
        canvas.line(np.minimum(depth, canvas.top[0]), sampler.uniform(0.005, 0.01), brightness)


def hyaloid(retina: Retina) -> None:
    """Add the back of the vitreous, afloat or still pulling at the fovea, with haze in front of it."""
    sampler = retina.sampler

    @retina.on_render
    def face(canvas: Canvas) -> None:
        gap = sampler.log_uniform(0.04, 0.35) * np.exp(0.3 * retina.noise(1.2))
        depth = retina.smooth(ndimage.minimum_filter1d(canvas.top[0], len(gap) // 4), 0.6) - gap
        if sampler.happens(0.5):
            attached = np.exp(-(retina.eccentricity - 0.15).clip(0) / sampler.log_uniform(0.3, 1.5))
            depth += attached * (canvas.top[0] - depth)
        depth = np.minimum(depth, canvas.top[0])
        canvas.blend(canvas.z < depth, sampler.uniform(0, 0.24) * (1 + 0.2 * canvas.noise(0.12, 0.5)))
        brightness = sampler.uniform(0.25, 0.7) * (1 + 0.2 * retina.noise(0.3))
        canvas.line(depth, sampler.log_uniform(0.004, 0.02), brightness)
        if sampler.happens(0.3):  # a second sheet, or a mirror image, which closes a dark space
            height = sampler.uniform(0.1, 0.5)
            arch = height * retina.dome(retina.random_x(), sampler.log_uniform(0.6, 2.5)) ** 0.6
            canvas.line(depth - arch, sampler.log_uniform(0.006, 0.05), sampler.uniform(0.25, 0.6))


def hole(retina: Retina) -> None:
    """Add a full-thickness or lamellar macular hole. Call it after any cysts, which stay behind its wall."""
    sampler, lamellar = retina.sampler, retina.sampler.happens(0.35)
    neck, undercut = sampler.log_uniform(0.06, 0.35), sampler.log_uniform(0.05, 0.4)
    distance = np.hypot(retina.x - retina.fovea_x, retina.y)
    retina.thickness[Layer.ONL] += sampler.uniform(0.02, 0.1) * np.exp(-((distance / (neck + 0.5)) ** 2))
    floor = Layer.HENLE if lamellar else Layer.IZ

    @retina.on_render
    def cavity(canvas: Canvas) -> None:
        depth = canvas.relative_depth(Layer.NFL, floor)
        flare = np.where(depth < -0.2, 0.3 * (depth + 0.2) ** 2, 0.7 * undercut * (depth + 0.2) ** 2)
        outside = distance - neck - flare + 0.008 * canvas.noise(0.03, 0.05)
        reach = canvas.inside(Layer.NFL, floor)
        wall = (canvas.z < canvas.top[floor + 1] + 0.03) & (outside < 0.07) & (canvas.labels > 0)
        canvas.blend(wall, 0.48)
        canvas.blend(reach * (0.5 - outside / 0.015), 0, opacity=0)
        canvas.labels[wall] = 0
        first_tissue = ((canvas.z >= canvas.top[0]) & ~(reach & (outside < 0))).argmax(axis=0)
        is_open = canvas.z[first_tissue, 0] > canvas.top[0] + canvas.axial
        canvas.surface[is_open] = np.minimum(first_tissue * canvas.axial, canvas.top[Layer.RPE])[is_open]


def disc(retina: Retina) -> None:
    """Add the optic disc, where all layers but the nerve fibres end. It is cupped, or full and raised."""
    sampler, thickness, radius = retina.sampler, retina.thickness, retina.sampler.log_uniform(0.35, 0.95)
    centre = retina.nasal * (max(retina.width / 2, 3) + sampler.uniform(-0.8, 0.4))
    if retina.width / 2 + abs(retina.fovea_x) > 4:
        centre = retina.fovea_x - np.sign(retina.fovea_x) * sampler.uniform(3.5, 4.9)
    beyond = np.hypot(retina.x - centre, retina.y) - radius
    retina.has_layers &= beyond > 0
    head, rim = (0.5 - beyond / sampler.log_uniform(0.03, 0.2)).clip(0, 1), (1 - beyond / 0.4).clip(0, 1)
    if sampler.happens(0.35):  # the outer retina and the RPE end before Bruch's membrane does
        thickness[Layer.HENLE : Layer.BRUCH] *= (4 * (beyond - sampler.log_uniform(0.05, 0.6))).clip(0.1, 1)
    before = thickness[: Layer.BRUCH].sum(axis=0)
    thickness[Layer.GCL : Layer.ELM] *= (1 - rim**2).clip(1e-3)
    thickness[Layer.ELM : Layer.SCLERA] *= (1 - head).clip(1e-3)
    thickness[Layer.NFL] += before - thickness[: Layer.BRUCH].sum(axis=0)
    mound = retina.patch(centre + radius * sampler.uniform(-0.8, 0.8), radius + sampler.uniform(0.1, 0.6))
    thickness[Layer.NFL] += sampler.log_uniform(0.02, 0.3) * mound * np.exp(0.2 * retina.noise(0.15))
    if sampler.happens(0.55):
        cup = retina.patch(centre + radius * sampler.uniform(-0.3, 0.3), radius * sampler.uniform(0.3, 0.8))
        thickness[Layer.NFL] *= 1 - sampler.uniform(0.4, 1) * cup
        retina.bruch += sampler.uniform(0, 0.5) * cup
    # The two sides of the opening often lie at different depths.
    retina.bruch += sampler.uniform(-0.1, 0.1) * np.tanh((retina.x - centre) / radius)
    retina.bruch += sampler.uniform(-0.04, 0.12) * retina.patch(centre, 1.6 * radius)
    retina.fade(Layer.SCLERA, Layer.SCLERA, sampler.uniform(0.4, 0.8), head)
    retina.fade(Layer.NFL, Layer.NFL, sampler.uniform(0.52, 0.75), rim)
    shadows = sampler.log_uniform(1, 6) * retina.noise(sampler.log_uniform(0.04, 0.15)).clip(0)
    retina.opacity[Layer.NFL] += rim**2 * (sampler.uniform(0, 1.2) + shadows)

    @retina.on_render
    def lumens(canvas: Canvas) -> None:
        inside = head * (canvas.z > canvas.top[0] + 0.02)
        canvas.brightness *= 1 + sampler.uniform(0.03, 0.15) * inside * canvas.noise(0.07, 0.05)
        darkness = 2 * (canvas.noise(0.12, 0.14) - sampler.uniform(0.6, 2)) * inside
        canvas.blend(darkness, np.minimum(canvas.brightness, sampler.uniform(0.15, 0.4)))
        canvas.labels[:, beyond < 0] = 0
