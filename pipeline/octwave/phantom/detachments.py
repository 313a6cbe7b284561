"""Findings that open spaces above and below the pigment epithelium. Lengths are in mm."""

import numpy as np
from scipy import ndimage

from octwave.phantom.anatomy import Canvas, Layer, Retina


def ped(retina: Retina) -> None:
    """Add PEDs that are serous (dark and smooth), fibrovascular (lumpy and mottled) or drusenoid (grey)."""
    sampler = retina.sampler
    fibrovascular, drusenoid = sampler.happens(0.6), sampler.happens(0.35)
    centre, height = 0.7 * retina.random_x(), np.zeros_like(retina.x)
    for _ in range(1 + sampler.happens(0.45) + sampler.happens(0.2)):
        radius = sampler.log_uniform(0.35, 1.7) if fibrovascular else sampler.log_uniform(0.25, 1.3)
        tallest = np.clip(radius * sampler.log_uniform(0.12, 0.45) / (1 + fibrovascular), 0.05, 0.42)
        if sampler.happens(0.08):
            radius = sampler.uniform(1, 2.4)
            tallest = radius * sampler.uniform(0.2, 0.35)
        height = np.maximum(height, tallest * retina.dome(centre, radius) ** sampler.uniform(0.6, 1.2))
        centre += (-1 if centre > 0 else 1) * radius * sampler.uniform(1, 2.2)
    lumpiness = (
        sampler.uniform(0.12, 0.32) if fibrovascular else sampler.uniform(0, 0.12 if drusenoid else 0.05)
    )
    height *= np.exp(lumpiness * (retina.noise(0.4) + 0.3 * retina.noise(0.12)))
    retina.thickness[Layer.PED] = retina.smooth(height, 0.015)
    lifted = np.tanh(height / 0.04)
    retina.fade(Layer.ELM, Layer.IZ, 0.48, lifted * (sampler.uniform(0.1, 1) + 0.25 * retina.noise(0.15)))
    retina.fade(Layer.BRUCH, Layer.BRUCH, sampler.uniform(0.7, 1.1), lifted)
    retina.thickness[Layer.BRUCH] += 0.003 * lifted
    retina.thickness[Layer.RPE] *= np.exp(lifted * (0.1 + (0.05 + lumpiness) * retina.noise(0.06)))
    retina.brightness[Layer.RPE] *= 1 - lifted * lumpiness * (0.4 + 0.3 * retina.noise(0.1))
    retina.opacity[Layer.PED] = sampler.log_uniform(0.4, 3)

    @retina.on_render
    def contents(canvas: Canvas) -> None:
        below_rpe = (canvas.z - canvas.top[Layer.PED]).clip(0)
        filling = sampler.uniform(0.08, 0.32) + sampler.uniform(0.05, 0.4) * np.exp(-below_rpe / 0.035)
        if fibrovascular:
            sheets = canvas.noise(sampler.log_uniform(0.012, 0.035), sampler.log_uniform(0.05, 0.25))
            solid = sampler.uniform(0.42, 0.9) + sampler.uniform(0.04, 0.12) * sheets
            clefts = (canvas.noise(0.1, 0.4) + below_rpe / 0.15 - sampler.uniform(0.8, 3)).clip(0, 1)
            filling = solid + clefts * (filling - solid)
        elif drusenoid:
            filling = sampler.uniform(0.45, 0.75) + 0.04 * canvas.noise(0.03, 0.06)
        canvas.blend(canvas.inside(Layer.PED), filling)


def srf(retina: Retina) -> None:
    """Add subretinal fluid as a dome, a sliver or a wide detachment, and in the corners beside lifted RPE."""
    sampler, floor = retina.sampler, _elevation(retina)
    centre = 0.8 * retina.random_x() if sampler.happens(0.5) else retina.fovea_x + sampler.uniform(-0.6, 0.6)
    radius, height = sampler.log_uniform(0.4, 1.9), sampler.log_uniform(0.05, 0.22)
    if sampler.happens(0.25):
        height = sampler.log_uniform(0.022, 0.055)
    elif sampler.happens(0.15):
        centre, radius, height = retina.random_x(), sampler.uniform(1.8, 4), sampler.uniform(0.15, 0.5)
    dome = retina.dome(centre, radius)
    roof = min(height, 0.35 * radius) * dome ** sampler.uniform(0.8, 1.7)
    roof *= np.exp(sampler.uniform(0, 0.2) * retina.noise(0.5 * radius))
    span = sampler.uniform(0.15, 0.4)
    tent = retina.smooth(ndimage.maximum_filter1d(floor, int(span / retina.lateral) + 1), span / 1.5)
    buried = sampler.uniform(0.5, 1) if sampler.happens(0.6) else 0.2
    corners = (tent - floor).clip(0) * np.tanh(3 * retina.dome(centre, 1.5 * radius))
    gap = np.maximum(roof - buried * floor, 0.3 * roof * (floor < 0.05)) + corners
    detached = np.tanh(gap / 0.025)
    shag = sampler.log_uniform(0.002, 0.011) * detached
    shag = shag * (1 + retina.noise(sampler.log_uniform(0.03, 0.12))).clip(0)
    gap[gap < 0.004] = 0  # no grader would see it
    retina.thickness[Layer.SRF] = np.maximum(gap - shag, 0.4 * gap)
    retina.thickness[Layer.MYOID : Layer.SRF] *= 1 + detached * sampler.uniform(-0.6, 0.3)
    retina.thickness[Layer.IZ] += shag
    blurred = detached * (sampler.uniform(0.6, 1.2) + 0.15 * retina.noise(0.06))
    retina.fade(Layer.EZ, Layer.IZ, sampler.uniform(0.45, 0.68), blurred)
    retina.opacity[Layer.IZ] += detached * sampler.log_uniform(0.5, 10)
    turbid = sampler.happens(0.5)
    retina.brightness[Layer.SRF] = sampler.uniform(0.26, 0.37) if turbid else sampler.uniform(0.08, 0.28)

    @retina.on_render
    def debris(canvas: Canvas) -> None:
        if sampler.happens(0.3):
            specks = canvas.noise(0.014, 0.025) - sampler.uniform(1.6, 2.6)
            canvas.blend(2 * specks * canvas.inside(Layer.SRF), 0.55)


def deposit(retina: Retina) -> None:
    """Add subretinal hyperreflective material: blood, fibrin or scar, and not fluid."""
    sampler, peds = retina.sampler, retina.thickness[Layer.PED]
    centre = retina.x[peds.argmax()] + sampler.uniform(-0.5, 0.5) if peds.any() else retina.random_x()
    mound = retina.dome(centre, sampler.log_uniform(0.3, 1.4)) ** 1.3 * np.exp(0.25 * retina.noise(0.25))
    retina.thickness[Layer.DEPOSIT] = sampler.log_uniform(0.03, 0.18) * mound
    retina.brightness[Layer.DEPOSIT] = sampler.uniform(0.5, 0.9)
    retina.opacity[Layer.DEPOSIT] = sampler.log_uniform(0.7, 5)
    retina.fade(Layer.ELM, Layer.IZ, 0.5, 3 * mound)

    @retina.on_render
    def mottle(canvas: Canvas) -> None:
        canvas.brightness *= 1 + 0.1 * canvas.noise(0.025, 0.08) * canvas.inside(Layer.DEPOSIT)


def drusen(retina: Retina) -> None:
    """Add bumps under the RPE that are too small to count as detachments."""
    sampler = retina.sampler
    bumps = (retina.noise(sampler.log_uniform(0.06, 0.14)) - sampler.uniform(0, 1)).clip(0)
    bumps = np.tanh(bumps) * retina.patch(0.5 * retina.random_x(), sampler.log_uniform(0.7, 3))
    bumps *= np.exp(-retina.thickness[Layer.PED] / 0.005)
    retina.thickness[Layer.DRUSEN] = sampler.uniform(0.015, 0.055) * retina.smooth(bumps, 0.015)
    retina.brightness[Layer.DRUSEN] = sampler.uniform(0.55, 0.85)
    retina.fade(Layer.EZ, Layer.IZ, 0.55, sampler.uniform(0, 1) * bumps)


def soft_drusen(retina: Retina) -> None:
    """Add large drusen that run into each other, or a wide, shallow and wavy lift of the RPE."""
    sampler = retina.sampler
    field = retina.patch(0.5 * retina.random_x(), sampler.log_uniform(0.6, 2.6))
    bumps = retina.noise(sampler.log_uniform(0.14, 0.35)) + 0.25 * retina.noise(0.1)
    mounds = np.tanh((bumps - sampler.uniform(-0.6, 0.6)).clip(0) / 2)
    height = field * (sampler.log_uniform(0.04, 0.22) * mounds + sampler.uniform(-0.015, 0.04))
    height = retina.smooth(height.clip(0), 0.02) * np.exp(-retina.thickness[Layer.PED] / 0.02)
    retina.thickness[Layer.DRUSEN] = height
    lifted = np.tanh(height / 0.03)
    retina.fade(Layer.ELM, Layer.IZ, 0.5, lifted * (sampler.uniform(0.2, 1) + 0.25 * retina.noise(0.15)))
    retina.brightness[Layer.RPE] *= 1 + lifted * (sampler.uniform(-0.2, 0.1) + 0.08 * retina.noise(0.07))
    retina.opacity[Layer.DRUSEN] = sampler.log_uniform(0.5, 4)

    @retina.on_render
    def contents(canvas: Canvas) -> None:
        below_rpe = (canvas.z - canvas.top[Layer.DRUSEN]).clip(0)
        glow = sampler.uniform(0, 0.3) * np.exp(-below_rpe / sampler.log_uniform(0.015, 0.06))
        filling = sampler.uniform(0.42, 0.78) + glow + 0.04 * canvas.noise(0.03, 0.06)
        canvas.blend(canvas.inside(Layer.DRUSEN), filling)


def steep_ped(retina: Retina) -> None:
    """Make the PEDs taller. Their walls then run along the beam, and the RPE in them is dim and broken."""
    sampler, height = retina.sampler, retina.thickness[Layer.PED]
    tallest = sampler.uniform(0.2, 0.55)
    height[:] = tallest * np.tanh(height * sampler.uniform(1.5, 4) / tallest)
    wall = np.tanh(np.abs(np.gradient(retina.smooth(height, 0.03), retina.lateral)) / 0.8)
    retina.thickness[Layer.RPE] *= 1 + wall
    retina.fade(Layer.RPE, Layer.RPE, 0.55, wall * (sampler.uniform(0.3, 1) + 0.3 * retina.noise(0.04)))
    retina.opacity[Layer.PED] = sampler.uniform(1, 5)


def organised_ped(retina: Retina) -> None:
    """Add a low, smooth vascular membrane, which is nearly as bright as the RPE on it and darker below."""
    sampler = retina.sampler
    mound = retina.dome(0.5 * retina.random_x(), sampler.log_uniform(0.6, 2)) ** sampler.uniform(0.8, 1.8)
    mound = sampler.log_uniform(0.04, 0.2) * mound * np.exp(sampler.uniform(0, 0.25) * retina.noise(0.5))
    retina.thickness[Layer.PED] = np.maximum(retina.thickness[Layer.PED], mound)
    top, bottom = sampler.uniform(0.68, 0.95), sampler.uniform(0.45, 0.8)
    retina.fade(Layer.RPE, Layer.RPE, top + sampler.uniform(0, 0.15), np.tanh(mound / 0.02))
    retina.opacity[Layer.RPE] *= 1 - sampler.uniform(0, 0.7) * np.tanh(mound / 0.02)

    @retina.on_render
    def contents(canvas: Canvas) -> None:
        depth = (canvas.relative_depth(Layer.PED, Layer.PED).clip(-1, 1) + 1) / 2
        grey = top + (bottom - top) * depth + 0.06 * canvas.noise(0.015, sampler.log_uniform(0.03, 0.3))
        canvas.blend(canvas.inside(Layer.PED), grey)


def faint_bruch(retina: Retina) -> None:
    """Dim Bruch's membrane and the choroid under lifted RPE, down to nothing under a tall detachment."""
    sampler, height = retina.sampler, retina.thickness[[Layer.DRUSEN, Layer.PED]].sum(axis=0)
    lifted = np.tanh(height / 0.02)
    retina.fade(Layer.BRUCH, Layer.BRUCH, sampler.uniform(0.55, 0.9), lifted)
    retina.fade(Layer.CAPILLARIS, Layer.CAPILLARIS, sampler.uniform(0.45, 0.68), lifted)
    retina.opacity[Layer.BRUCH] += sampler.log_uniform(0.2, 4) * height / retina.thickness[Layer.BRUCH]


def scar(retina: Retina) -> None:
    """Add fibrosis that has swallowed the RPE, under a thin retina."""
    sampler = retina.sampler
    mound = retina.dome(0.5 * retina.random_x(), sampler.log_uniform(0.6, 2.4))
    mound = mound * np.exp(0.3 * retina.noise(0.5))
    inside, grey = np.tanh(4 * mound), sampler.uniform(0.65, 1)
    retina.thickness[Layer.DRUSEN] += sampler.log_uniform(0.02, 0.2) * mound
    retina.thickness[Layer.DEPOSIT] += sampler.log_uniform(0.003, 0.04) * mound
    retina.thickness[Layer.HENLE : Layer.SRF] *= 1 - sampler.uniform(0.2, 0.8) * inside
    retina.fade(Layer.ELM, Layer.IZ, 0.47, inside)
    retina.opacity[Layer.RPE] *= 1 - sampler.uniform(0.2, 0.9) * inside

    @retina.on_render
    def fibres(canvas: Canvas) -> None:
        sheets = canvas.noise(sampler.log_uniform(0.012, 0.04), sampler.log_uniform(0.08, 0.4))
        swallowed = np.where(canvas.inside(Layer.RPE), sampler.uniform(0.3, 1), 1)
        canvas.blend(inside * swallowed * canvas.inside(Layer.DEPOSIT, Layer.DRUSEN), grey + 0.1 * sheets)


def drape(retina: Retina) -> None:
    """Let the soft layers absorb the bumps beneath them, so that the inner surface stays smooth."""
    elevation = _elevation(retina)
    slack = retina.smooth(elevation, retina.sampler.uniform(0.12, 0.3)) - elevation
    for layers, share in ((np.s_[Layer.HENLE : Layer.ELM], 0.6), (np.s_[Layer.GCL : Layer.HENLE], 0.3)):
        soft = retina.thickness[layers]
        soft *= 1 + 0.7 * np.tanh(share * slack / (0.7 * soft.sum(axis=0)))


def _elevation(retina: Retina) -> np.ndarray:
    return retina.thickness[[Layer.SRF, Layer.DEPOSIT, Layer.DRUSEN, Layer.PED]].sum(axis=0)
