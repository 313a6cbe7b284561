import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

from octwave.inference.postprocess import FluidMaskd
from octwave.inference.quality import complaint
from octwave.phantom import simulate


def mask_of(labels, min_pixels):
    chances = torch.nn.functional.one_hot(torch.as_tensor(labels), 3).movedim(-1, 0).float()
    return FluidMaskd(min_pixels)({"pred": chances})["mask"]


def test_specks_go_or_join_the_fluid_around_them():
    labels = np.zeros((12, 20), int)
    labels[1:7, 1:7], labels[9:11, 10:12] = 1, 2
    expected = np.where(labels == 1, 1, 0)
    labels[3:5, 3:5] = 2
    np.testing.assert_array_equal(mask_of(labels, 5), expected)
    np.testing.assert_array_equal(mask_of(labels, 4), labels)


@pytest.mark.parametrize("seed", range(5))
def test_no_speck_is_left(seed):
    mask = mask_of(np.random.default_rng(seed).integers(0, 3, (40, 50)), 6)
    for value in (1, 2):
        assert np.bincount(ndimage.label(mask == value, np.ones((3, 3)))[0].ravel()).min() >= 6


def test_fluid_of_doubtful_kind_is_still_fluid():
    assert FluidMaskd(0)({"pred": torch.tensor([0.4, 0.25, 0.35]).view(3, 1, 1)})["mask"].item() == 2


@pytest.mark.parametrize("shape", [(1, 192, 384), (1, 1024, 200), (1, 97, 163), (1, 496, 1536)])
def test_bscans_of_any_shape_are_usable(shape):
    assert [complaint(simulate(seed, shape).pixels[0]) for seed in range(3)] == [None] * 3


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (np.zeros((200, 300)), "blank"),
        (np.full((200, 300), 255), "blank"),
        (np.random.default_rng(0).integers(0, 256, (200, 300)), "noise"),
        (np.linspace(0, 255, 200)[:, None] * np.ones(300), "no upright retina"),
        (np.ones((3, 500)), "too small"),
        (data.camera(), "no upright retina"),
        (data.retina()[::3, ::3].mean(axis=2), "no upright retina"),
        (simulate(0).pixels[0].T, "no upright retina"),
    ],
    ids=["black", "white", "noise", "ramp", "strip", "photograph", "fundus", "sideways"],
)
def test_other_pictures_are_not(picture, reason):
    assert reason in complaint(picture)
