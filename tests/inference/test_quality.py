import numpy as np
import pytest
from skimage import data

from octwave.inference.model import LayerFinder
from octwave.inference.quality import assess
from octwave.phantom import non_retinal_picture, simulate

FINDER = LayerFinder()


def quality_issue(bscan):
    return assess(bscan, FINDER(bscan)["layers"].numpy()).issue


@pytest.mark.parametrize("shape", [(1, 192, 384), (1, 1024, 200), (1, 97, 163), (1, 496, 1536)])
def test_bscans_of_any_shape_are_usable(shape):
    assert [quality_issue(simulate(seed, shape).pixels[0]) for seed in range(3)] == [None] * 3


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (np.zeros((200, 300)), "blank"),
        (np.full((200, 300), 255), "blank"),
        (np.random.default_rng(0).integers(0, 256, (200, 300)), "no upright retina"),
        (np.linspace(0, 255, 200)[:, None] * np.ones(300), "no upright retina"),
        (np.ones((3, 500)), "too small"),
        (data.camera(), "no upright retina"),
        (data.retina()[::3, ::3].mean(axis=2), "no upright retina"),
        (simulate(0).pixels[0].T, "no upright retina"),
        (simulate(0, fluids=()).pixels[0, 115:], "surface is above the frame"),
    ],
    ids=["black", "white", "noise", "ramp", "strip", "photograph", "fundus", "sideways", "cut off"],
)
def test_other_pictures_are_not(picture, reason):
    assert reason in quality_issue(picture)


def test_unseen_corneas_fundi_and_pages_are_not():
    assert all(quality_issue(non_retinal_picture(10**6 + seed)) for seed in range(20))


@pytest.mark.parametrize("seed", range(5))
def test_an_upside_down_bscan_is_noticed_and_a_mirrored_one_is_usable(seed):
    bscan = simulate(seed).pixels[0]
    assert "no upright retina" in quality_issue(bscan[::-1])
    assert quality_issue(bscan[:, ::-1]) is None
