import numpy as np
import pytest
import torch
from PIL import Image

from octwave_transforms import FlattenRetina, FlattenRetinad, RandWrongDisplayd, ZoomToRetinad
from octwave_transforms.band import estimated_pixel_mm

TARGET = (0.004, 0.012)


def curved(rows=400, columns=512):
    """A retina of 0.25 mm with 0.03 mm of RPE, tilted and bent, in a frame of 1.6 x 6.1 mm."""
    across = torch.linspace(-1, 1, columns)
    bm = rows * (0.6 + 0.1 * across - 0.12 * across**2)
    layers = bm - rows / 1.6 * torch.tensor([[0.28], [0.03], [0]])
    return (torch.arange(rows)[:, None] + 0.5 >= layers[:, None]).sum(dim=0, keepdim=True).float(), layers


@pytest.mark.parametrize("size", [(400, 512), (800, 512), (200, 1024)])
@pytest.mark.parametrize("known", [True, False])
def test_any_pixel_size_gives_the_same_flat_band(size, known):
    labels, layers = curved(*size)
    pixel_mm = (1.6 / size[0], 6.144 / size[1]) if known else (0, 0)
    band = FlattenRetinad("image", TARGET)(
        {"image": labels, "label": labels, "layers": layers, "pixel_mm": pixel_mm}
    )
    assert band["image"].shape == band["label"].shape
    assert band["label"].shape[2] == 512
    below, retina = ((band["label"][0, :, 8:-8] == value).sum(dim=0).numpy() for value in (3, 1))
    assert below == pytest.approx(0.16 / TARGET[0], abs=2)
    assert retina == pytest.approx(0.25 / TARGET[0], abs=2)


def test_the_inverse_puts_the_band_back_and_is_empty_beyond_it():
    labels, layers = curved()
    flatten = FlattenRetina(TARGET)
    back = flatten.inverse(flatten(labels, layers, (0.004, 0.006)))
    assert back.shape == labels.shape
    assert (back.round() == labels)[labels < 3].float().mean() > 0.99
    assert not back[0, -60:].any()


def test_the_band_runs_on_through_a_disc_and_keeps_all_of_a_picture_without_layers():
    labels, layers = curved()
    whole = FlattenRetina(TARGET)(labels, layers, TARGET)
    layers[:, 200:280] = torch.nan
    assert (FlattenRetina(TARGET)(labels, layers, TARGET) - whole).abs().mean() < 0.02
    kept = FlattenRetina(TARGET)(labels, layers * torch.nan)
    assert float(kept.sum()) == pytest.approx(float(labels.sum()), rel=1e-3)


def test_a_narrow_cut_is_not_taken_for_a_whole_scan():
    assert estimated_pixel_mm(curved()[1][:, :150]).tolist() == pytest.approx([0.004, 0.013], rel=0.02)


def test_the_zoom_averages_as_pillow_does_and_says_which_rows_it_kept():
    image = torch.zeros(1, 300, 200)
    image[:, 100:200] = 0.5 + torch.rand(100, 200, generator=torch.Generator().manual_seed(0))
    zoomed = ZoomToRetinad((40, 50))({"image": image, "label": image > 0})
    assert zoomed["view"].tolist() == [68, 232, 300, 200]
    expected = Image.fromarray(image[0, 68:232].numpy()).resize((50, 40), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(zoomed["image"][0], expected, atol=1e-5)
    assert zoomed["label"].sum() == 24 * 50


def test_a_wrongly_shown_scan_loses_its_labels():
    item = dict.fromkeys(("image", "label"), curved()[0])
    wrong, same = (RandWrongDisplayd(prob)(item) for prob in (1, 0))
    assert not wrong["label"].any() and not torch.equal(wrong["image"], item["image"])
    assert torch.equal(same["label"], item["label"]) and torch.equal(same["image"], item["image"])
