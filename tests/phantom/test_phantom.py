import numpy as np
import pytest
from scipy import ndimage

from octwave.phantom import FLUIDS, decoys, detachments, oedema, random_bscan, simulate
from octwave.phantom.anatomy import Canvas, Layer, Retina
from octwave.phantom.sampler import Sampler


@pytest.fixture(scope="module")
def bscans():
    return [random_bscan(seed) for seed in range(120)]


def draw(seed, *findings):
    retina = Retina(Sampler(seed), columns=400, lateral=0.015)
    for finding in findings:
        finding(retina)
    return Canvas(retina, rows=300, axial=0.005, start=-1.1)


def test_a_seed_gives_one_scan(bscans):
    again = random_bscan(7)
    np.testing.assert_array_equal(again.pixels, bscans[7].pixels)
    np.testing.assert_array_equal(again.labels, bscans[7].labels)
    np.testing.assert_array_equal(simulate(7).pixels, simulate(7).pixels)
    assert len({bscan.pixels.tobytes() for bscan in bscans}) == len(bscans)


def test_pictures_and_pixels_have_the_sizes_of_real_ones(bscans):
    for bscan in bscans:
        count, rows, columns = bscan.pixels.shape
        assert bscan.labels.shape == bscan.pixels.shape
        assert bscan.labels.dtype == bscan.pixels.dtype == np.uint8
        assert count == 1 and 96 <= rows <= 560 and 200 <= columns <= 770
    microns = 1000 * np.array([(bscan.spacing.axial, bscan.spacing.lateral) for bscan in bscans])
    np.testing.assert_allclose(np.median(microns, axis=0), (4, 12.5), rtol=0.1)
    assert (microns.max(axis=0) > 2.5 * microns.min(axis=0)).all()


def test_each_class_and_dry_scans_have_their_share(bscans):
    present = np.array([np.isin((1, 2, 3), bscan.labels) for bscan in bscans])
    np.testing.assert_allclose(present.mean(axis=0), (0.47, 0.33, 0.3), atol=0.1)
    assert (~present.any(axis=1)).mean() == pytest.approx(0.24, abs=0.08)


def test_each_fluid_lies_between_its_layers(bscans):
    regions = np.concatenate([each.layers.regions(each.pixels.shape[1]).ravel() for each in bscans])
    labels = np.concatenate([each.labels.ravel() for each in bscans])
    assert (
        min(np.mean(regions[labels == label] == region) for label, region in ((1, 1), (2, 1), (3, 2))) > 0.99
    )


def test_irf_lies_above_srf_and_srf_above_ped(bscans):
    for bscan in bscans:
        labels = bscan.labels[0]
        assert ((labels == 0) | (labels == np.maximum.accumulate(labels, axis=0))).all()


@pytest.mark.parametrize("label", [1, 2])
def test_fluid_is_darker_than_its_surroundings(bscans, label):
    darker = []
    for bscan in bscans:
        pixels, fluid = bscan.pixels[0], bscan.labels[0] == label
        if fluid.any():
            around = ndimage.binary_dilation(fluid, iterations=4) & (bscan.labels[0] == 0)
            darker.append(pixels[fluid].mean() < pixels[around].mean())
    assert np.mean(darker) > 0.95


@pytest.mark.parametrize(
    "finding",
    [
        *(decoys.atrophy, decoys.bleed, decoys.disc, decoys.exudates, decoys.hole, decoys.hyaloid),
        *(decoys.membrane, decoys.vessels, detachments.deposit, detachments.drusen, oedema.thickening),
    ],
)
def test_a_decoy_shows_and_is_not_labelled(finding):
    canvas = draw(1, finding)
    assert np.abs(canvas.brightness - draw(1).brightness).max() > 0.2
    assert not canvas.labels.any()


@pytest.mark.parametrize("seed", range(4))
def test_the_cysts_at_the_rim_of_a_hole_are_fluid_and_the_hole_is_not(seed):
    canvas = draw(seed, lambda retina: oedema.cystoid(retina, retina.fovea_x), decoys.hole)
    centre = np.abs(canvas.retina.x - canvas.retina.fovea_x).argmin()
    cavity = canvas.inside(Layer.NFL, Layer.HENLE)[:, centre]
    assert not canvas.brightness[cavity, centre].any()
    assert not canvas.labels[cavity, centre].any()
    assert (canvas.labels == 1).any()


@pytest.mark.parametrize("fluids", [(), ("IRF",), ("SRF",), ("PED",), FLUIDS])
def test_an_ordinary_eye_has_just_the_fluids_asked_for(fluids):
    for seed in range(10):
        phantom = simulate(seed, (1, 97, 163), fluids=fluids, membrane=seed % 2 == 1)
        assert tuple(FLUIDS[label - 1] for label in np.unique(phantom.labels)[1:]) == fluids


@pytest.mark.parametrize("seed", [0, 1007])
def test_every_fluid_grows_with_severity(seed):
    volumes = [
        np.bincount(simulate(seed, (13, 97, 163), severity=severity).labels.ravel(), minlength=4)[1:]
        for severity in (0, 0.45, 0.8, 1.2)
    ]
    assert not volumes[0].any()
    assert (np.diff(volumes, axis=0) > 0).all()


def test_neighbouring_bscans_show_one_eye_with_new_speckle():
    volume = simulate(2, (121, 64, 96))
    for label in (1, 2, 3):
        fluid = volume.labels == label
        assert (fluid[1:] & fluid[:-1]).sum() > 0.7 * fluid.sum()
    np.testing.assert_array_equal(volume.labels[60], simulate(2, (1, 64, 96)).labels[0])
    assert abs(np.corrcoef(volume.pixels[:2, :8].reshape(2, -1))[0, 1]) < 0.2
