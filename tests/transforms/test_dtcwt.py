import numpy as np
import pytest
import pytorch_wavelets
import torch
from monai.data import MetaTensor

from direct_forms import reconstruct, shrunk_bands, six_channels
from octwave_transforms import (
    DTCWTContextChannels,
    DTCWTContextChannelsd,
    DTCWTEdgeChannels,
    DTCWTEdgeChannelsd,
)


def picture(rows, columns):
    return 255 * torch.rand(1, rows, columns, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("size", [(32, 48), (33, 31), (50, 70), (131, 18), (5, 3), (1, 2)])
@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("threshold", [0, 25.0, None])
def test_edge_channels_equal_direct_library_calls(size, levels, threshold):
    image = picture(*size)
    low, highs = shrunk_bands(image, levels, threshold)
    whole = reconstruct(low, highs, range(6), size)
    six = list(six_channels(image, levels, threshold))
    expected = {
        1: [whole],
        2: [whole, reconstruct(0 * low, highs, range(6), size)],
        6: six,
        7: [whole, *(whole - each for each in six)],
    }
    for channels, planes in expected.items():
        found = DTCWTEdgeChannels(channels, levels, threshold)(image)
        np.testing.assert_allclose(found, torch.stack(planes), atol=1e-3)


def test_without_a_threshold_the_image_is_reconstructed():
    np.testing.assert_allclose(DTCWTEdgeChannels(1, 2, 0)(picture(33, 31)), picture(33, 31), atol=1e-3)


def test_the_estimated_threshold_removes_noise_at_any_scale():
    clean = torch.zeros(1, 96, 96)
    clean[:, 40:60] = 100
    noisy = clean + 20 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    denoised = DTCWTEdgeChannels(1)(noisy)
    assert (denoised - clean).std() < 0.6 * (noisy - clean).std()
    np.testing.assert_allclose(255 * DTCWTEdgeChannels(1)(noisy / 255), denoised, atol=1e-2)


def test_arrays_blank_images_and_autocast_work():
    assert not DTCWTEdgeChannels()(np.zeros((1, 16, 16), np.uint8)).any()
    with torch.autocast("cpu", torch.bfloat16):
        found = DTCWTEdgeChannelsd("image")({"image": picture(16, 20).numpy(), "other": 3})
    np.testing.assert_array_equal(found["image"], DTCWTEdgeChannels()(picture(16, 20)))
    assert found["other"] == 3


@pytest.mark.parametrize("wrong", [{"channels": 3}, {"levels": 0}, {"threshold": -1}])
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        DTCWTEdgeChannels(**wrong)


def eight_bands(image):
    low, (high,) = pytorch_wavelets.DTCWTForward(J=1)(image[None])
    return torch.cat([high[0, 0].norm(dim=-1), low[0, :, 0::2, 0::2], low[0, :, 1::2, 1::2]])


def test_context_channels_are_the_eight_bands():
    image = picture(24, 40)
    bands = eight_bands(image)
    full = torch.nn.functional.interpolate(bands[None], (24, 40), mode="bilinear")[0]
    np.testing.assert_allclose(DTCWTContextChannels("concatenate")(image), full, atol=1e-3)
    np.testing.assert_allclose(DTCWTContextChannels("separate")(image), full[6:7], atol=1e-3)
    np.testing.assert_allclose(DTCWTContextChannels("separate", band="d3")(image), full[2:3], atol=1e-3)
    mosaics = [np.block([[a, b], [c, d]]) for a, b, c, d in bands.numpy().reshape(2, 4, 12, 20)]
    np.testing.assert_allclose(DTCWTContextChannels("undecimated")(image), mosaics, atol=1e-3)


def test_a_tiled_mask_folds_back_onto_an_odd_grid():
    mask = torch.zeros(1, 33, 47)
    mask[:, 8:20, 10:30] = 1
    transform = DTCWTContextChannelsd("image", "undecimated")
    tiled = transform({"image": picture(33, 47), "label": mask})
    assert tiled["label"].shape[1:] == tiled["image"].shape[1:] == (34, 48)
    prediction = MetaTensor(tiled["label"].as_tensor(), applied_operations=tiled["image"].applied_operations)
    np.testing.assert_array_equal(transform.inverse({"image": prediction})["image"] > 0.5, mask)
