"""Thickness and the fovea, from maps whose answers are known in closed form."""

import math
from pathlib import Path

import numpy as np
import pytest

from octwave.io import Scan, Spacing
from octwave.measure.bruch import bridged_bruch
from octwave.measure.etdrs import regions
from octwave.measure.fovea import Fovea
from octwave.measure.geometry import Footprint
from octwave.measure.layers import Layers
from octwave.measure.thickness import Thickness
from octwave.measure.unseen import Sampling

AXIAL, LATERAL, SLICE = 0.004, 0.0125, 0.0625
X, Y = (np.arange(512) - 255.5) * LATERAL, (np.arange(101)[:, None] - 50) * SLICE


def scan_of(bscans, **facts):
    facts = {"spacing": Spacing(AXIAL, LATERAL, SLICE), "eye": "OD", "first_bscan": "superior"} | facts
    return Scan(pixels=np.zeros((bscans, 200, 512), np.uint8), source=Path("a"), format="", **facts)


def thickness(um, **facts):
    scan = scan_of(len(um), **facts)
    footprint = Footprint.of(scan)
    grid = (
        regions(footprint, scan.eye, Sampling(np.ones(len(um), bool), footprint.lines))
        if scan.is_volume
        else {}
    )
    return Thickness.of(um / (1000 * AXIAL), footprint, scan.pattern, grid)


def test_the_sectors_of_a_tilted_bowl():
    found = thickness(250 + 12 * (X**2 + Y**2) + 10 * X)
    assert found.cst_um == pytest.approx(250 + 12 * 0.5**2 / 2, abs=0.1)
    assert found.macular_volume_mm3 == pytest.approx(9 * math.pi * (0.250 + 0.012 * 9 / 2), rel=1e-3)
    for ring, (near, far) in {"inner": (0.5, 1.5), "outer": (1.5, 3)}.items():
        centroid = 2 / 3 * (far**3 - near**3) / (far**2 - near**2) * math.sin(math.pi / 4) / (math.pi / 4)
        for side, tilt in {"nasal": 10, "temporal": -10, "superior": 0, "inferior": 0}.items():
            expected = 250 + 12 * (near**2 + far**2) / 2 + tilt * centroid
            assert found.etdrs_um[f"{ring}_{side}"] == pytest.approx(expected, abs=0.2)


def test_a_region_that_mostly_lacks_layers_is_unknown_and_a_small_gap_is_not_taken_as_thin():
    found = thickness(np.where((X > 2) | (np.abs(X + 2) < 0.03), np.nan, 300 + 0 * Y))
    assert (found.etdrs_um["outer_nasal"], found.etdrs_um["outer_temporal"]) == (None, pytest.approx(300))
    assert thickness(np.full((101, 512), np.nan)) == Thickness()


def test_a_line_and_a_star_have_a_central_thickness_and_a_circle_has_none():
    cone = 200 + 120 * np.abs(X)[None]
    assert thickness(cone).cst_um == pytest.approx(200 + 120 * 0.25, abs=0.1)
    assert thickness(cone.repeat(6, 0), pattern="radial").cst_um == pytest.approx(200 + 120 / 3, abs=0.1)
    assert (thickness(cone, pattern="circle").cst_um, thickness(cone).macular_volume_mm3) == (None, None)


def test_a_label_map_gives_its_layers_back_and_the_disc_has_none():
    layers = Layers(*np.array([[[3, 0, np.nan]], [[7, 4, np.nan]], [[9, 12, np.nan]]]))
    labels = layers.regions(12, fovea=np.array([[True, False, False]]))
    assert labels[0].T.tolist() == [[0] * 3 + [4] * 4 + [2] * 2 + [3] * 3, [1] * 4 + [2] * 8, [0] * 12]
    labels[0, 5:, 2] = 3
    np.testing.assert_array_equal(Layers.of_regions(labels), layers)
    np.testing.assert_array_equal(layers.thickness(12), [[6, np.nan, np.nan]])


def test_bruchs_membrane_is_bridged_from_neighbours_that_the_eye_has_moved():
    motion = np.random.default_rng(0).normal(0, (9, 2), (101, 2))
    true = 150 + X**2 + motion[:, :1] + motion[:, 1:] * X
    ped = 30 * (1 - X**2 - Y**2).clip(0)
    sagging, usable = true.copy(), np.arange(101) != 60
    sagging[50] += ped[50] / 2
    sagging[60] = np.nan
    bridged = bridged_bruch(Layers(true - 75 - ped, true - 5 - ped, sagging), Y[:, 0], usable).bm
    assert np.abs(bridged - true)[usable].max() < 0.5
    far_apart = bridged_bruch(Layers(true - 75 - ped, true - 5 - ped, sagging), 20 * Y[:, 0], usable).bm
    np.testing.assert_array_equal(far_apart, sagging)


def patch(x, y):
    return 1.0 * (np.hypot(X - x, Y - y) < 0.5)


def test_the_fovea_is_the_centre_of_the_one_clear_patch():
    fovea = Fovea.of(scan_of(101), 0.6 * patch(1, -0.5) + 0.2 * patch(-2, 1))
    assert fovea == (pytest.approx(256.5 + 1 / LATERAL, abs=0.5), pytest.approx(43, abs=0.1), "found")
    assert Fovea.of(scan_of(101), patch(1, 0), (3, 4)) == (3, 4, "given")


@pytest.mark.parametrize("doubtful", [0.1 * patch(1, 1), patch(1, 1) + patch(-1, -1)], ids=["faint", "two"])
def test_in_doubt_the_scans_centre_is_used(doubtful):
    assert Fovea.of(scan_of(101), doubtful) == (pytest.approx(256.5), pytest.approx(51), "centre")
