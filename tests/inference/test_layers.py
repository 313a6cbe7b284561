"""The shipped layer model at work, on phantoms that it never saw."""

import itertools
import shutil
from dataclasses import astuple
from datetime import date
from pathlib import Path

import highdicom
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import octwave
from oct_files import Exam, write_opt
from octwave import InputError
from octwave.bundle.tasks import LAYERS, SEGMENTATION
from octwave.bundle.trained import OWN_LAYERS, TrainedModel
from octwave.inference.layers import WithinLayersd, fluid_regions
from octwave.io import read_mask, read_scan
from octwave.networks.boundaries import LayerOutputs
from octwave.phantom import simulate
from tiny import save, summary

pytestmark = pytest.mark.slow

SHAPE, FOVEA = (19, 282, 384), (0.9, -0.6)
LINE = simulate(7, (1, 282, 512))
SPACING = LINE.spacing.axial, LINE.spacing.lateral


@pytest.fixture(scope="module")
def model():
    return octwave.load_model()


@pytest.fixture(scope="module")
def wet():
    return simulate(3, SHAPE, fluids=("IRF",), fovea=FOVEA)


def exam(phantom, **header):
    return Exam(phantom.pixels, *astuple(phantom.spacing), **header)


def true_cst(phantom):
    ilm, _, bm = phantom.layers
    return 1000 * phantom.spacing.axial * (bm - ilm)[phantom.eccentricity < 0.5].mean()


def test_the_boundaries_are_the_likeliest_ordered_ones():
    logits = 30 * torch.randn(6, 9, 40, generator=torch.Generator().manual_seed(0))
    above = logits[:4].softmax(dim=0).cumsum(dim=0)[:3].clamp(1e-4, 1 - 1e-4)
    ordered = torch.tensor(list(itertools.combinations_with_replacement(range(10), 3)))
    is_above = (torch.arange(9) < ordered[..., None])[..., None]
    best = ordered[torch.where(is_above, above, 1 - above).log().sum(dim=(1, 2)).argmax(dim=0)].T
    found = LayerOutputs.of(logits).boundaries()
    assert (found.diff(dim=0) >= -1e-5).all() and (found - best).abs().max() <= 3
    clean = torch.nn.functional.one_hot((torch.arange(9)[:, None] >= best[:, None]).sum(dim=0), 6)
    torch.testing.assert_close(LayerOutputs.of(40.0 * clean.movedim(-1, 0)).boundaries(), best.float())


def test_the_lines_lie_within_a_row_or_so_of_the_true_ones(model):
    found = model.segment(LINE.pixels).layers
    assert np.abs(np.subtract(found, LINE.layers)).mean(axis=(1, 2)) == pytest.approx(0, abs=1.5)
    turned = model.segment(LINE.pixels[0, ::-1]).layers
    np.testing.assert_allclose(turned, 282 - np.array(found)[:, 0], atol=1e-3)
    np.testing.assert_allclose(turned.thickness(282), found.thickness(282)[0], atol=1e-3)
    assert np.mean(turned.regions(282)[::-1] == found.regions(282)) > 0.9999


def test_thickness_is_centred_on_the_fovea_and_reaches_every_output(wet, tmp_path):
    dry = simulate(3, SHAPE, fluids=(), fovea=FOVEA)
    files = (
        write_opt(tmp_path / "a.dcm", exam(wet)),
        write_opt(tmp_path / "b.dcm", exam(dry, acquired=date(2025, 1, 1))),
    )
    first, _ = octwave.segment(files, out := tmp_path / "out", dicom=True)
    table, truth = pd.read_csv(out / "summary.csv"), [true_cst(wet), true_cst(dry)]
    assert table.fovea_source.tolist() == ["found"] * 2
    assert (table.fovea_column - 192.5).tolist() == pytest.approx([FOVEA[0] / wet.spacing.lateral] * 2, abs=9)
    assert (table.fovea_bscan - 10).tolist() == pytest.approx([FOVEA[1] / wet.spacing.slice] * 2, abs=0.45)
    assert table.cst_um.tolist() == pytest.approx(truth, rel=0.04) and truth[0] > truth[1] + 50

    rows = pd.read_csv(out / "measurements.csv").query("`class` == 'retina' and region == 'central'")
    change = pd.read_csv(out / "followup/change.csv").query("`class` == 'retina'")
    for each in (rows, change):
        assert (set(each.unit), each.value.tolist()) == (
            {"um"},
            pytest.approx(table.cst_um.tolist(), abs=0.01),
        )
    assert change.change.iloc[1] == pytest.approx(table.cst_um.diff()[1], abs=0.01)
    group = highdicom.sr.srread(out / first.dicom[1]).content.get_image_measurement_groups()[-1]
    values = {each.name.value: (each.value, each.unit.value) for each in group.get_measurements()}
    assert values["57109-1"] == (pytest.approx(first.thickness.cst_um), "um")
    assert values["57111-7"] == (pytest.approx(first.thickness.etdrs_um["inner_nasal"]), "um")
    regions = read_mask(out / first.layers, read_scan(files[0]))
    assert np.mean(regions == wet.layers.regions(282)) > 0.98


def test_a_line_has_a_central_thickness_and_a_given_fovea_wins(model):
    dry = simulate(7, (1, 282, 512), fluids=(), fovea=(-1, 0))
    found, given = (model.segment(dry.pixels, spacing=SPACING, fovea=each) for each in (None, (400, 1)))
    assert found.thickness.cst_um == pytest.approx(true_cst(dry), abs=8)
    assert (found.fovea_source, given.fovea_source, given.fovea) == ("found", "given", (400, 1))
    assert given.thickness.cst_um > found.thickness.cst_um + 20
    assert model.segment(dry.pixels).thickness.cst_um is None
    aside = simulate(7, (1, 282, 512), fluids=(), fovea=(0, 2.5))
    assert model.segment(aside.pixels).fovea_source == "centre"


def test_each_fluid_lies_in_its_region_and_other_classes_anywhere():
    layers = torch.tensor([[2.0, torch.nan], [5, torch.nan], [7, torch.nan]])
    limit = WithinLayersd(fluid_regions(["irf", "Ped", "floater"]))
    found = limit({"pred": torch.full((4, 9, 2), 0.25), "layers": layers})["pred"]
    assert [each[:, 0].nonzero().ravel().tolist() for each in found[1:]] == [[2, 3, 4], [5, 6], [*range(9)]]
    assert not found[1:3, :, 1].any() and found[3].all() and (found.sum(dim=0) == 1).all()


def test_a_volumes_ped_lies_between_its_own_lines(model):
    phantom = simulate(5, (25, 200, 256), fluids=("PED",))
    result = model.segment(phantom.pixels[9:16], spacing=astuple(phantom.spacing), probabilities=True)
    regions = result.layers.regions(200)
    assert set(regions[result.mask == 3]) == set(regions[result.probabilities[2] > 0]) == {2}
    assert result.fluids["PED"].px.value == np.sum(result.mask == 3)


def test_retina_in_a_shadow_is_unseen_and_never_dry(model):
    phantom = simulate(3, (13, 192, 256), fluids=("SRF",), fovea=(0, 0))
    pixels = phantom.pixels.copy()
    pixels[:, :, 104:152] = np.tile(pixels[:, :24, 104:152], (1, 8, 1))
    result = model.segment(pixels, spacing=astuple(phantom.spacing), fovea=(128, 7))
    assert (result.fluids["SRF"].etdrs_nl["central"], result.fluids["IRF"].nl) == (None, None)
    assert result.thickness.cst_um is None and result.coverage["central"] < 0.2
    assert not result.fully_seen and any("no layers" in note for note in result.notes)


def test_a_thickness_at_the_scans_centre_is_not_compared_with_one_at_a_fovea_beside_it(tmp_path):
    for name, fovea in {"a": (1.2, 0), "b": (0, 2.5)}.items():
        save(tmp_path / f"{name}.png", simulate(7, (1, 282, 512), fluids=(), fovea=fovea).pixels[0])
    (tmp_path / "visits.csv").write_text(
        "image,patient,eye,date\na.png,1,OD,2024-01-01\nb.png,1,OD,2024-02-01"
    )
    octwave.segment(tmp_path / "visits.csv", tmp_path / "out", spacing=SPACING)
    rows = pd.read_csv(tmp_path / "out/followup/change.csv").query("unit == 'um'")
    assert rows.value.notna().tolist() == [True, False] and "No fovea was found" in rows.note.iloc[1]


def test_a_dark_space_in_the_vitreous_is_no_fluid(model):
    mirrored = np.vstack([LINE.pixels[0, 215:60:-1] // 2, LINE.pixels[0]])
    result = model.segment(mirrored)
    regions = result.layers.regions(len(mirrored))
    assert set(regions[np.isin(result.mask, (1, 2))]) == {1} and set(regions[result.mask == 3]) == {2}
    assert not result.mask[:155].any()


@pytest.mark.parametrize("size", [(94, 512), (282, 1024), (282, 1536)])
def test_without_a_spacing_a_stretched_picture_gives_the_same_share_of_fluid(model, size):
    stretched = np.asarray(Image.fromarray(LINE.pixels[0]).resize(size[::-1], Image.Resampling.BICUBIC))
    native, found = (model.segment(each) for each in (LINE.pixels[0], stretched))
    assert np.mean(found.mask > 0) == pytest.approx(np.mean(native.mask > 0), rel=0.1)
    assert found.fluids["SRF"].mm2 is None and found.fluids["SRF"].px.value == np.sum(found.mask == 2)


def test_a_model_without_layers_gets_the_same_thickness(model, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "bundle/stored/format-1.zip", tmp_path)
    old, new = (
        each.segment(LINE.pixels, spacing=SPACING)
        for each in (octwave.load_model(tmp_path / "fluid_seg"), model)
    )
    assert old.thickness.cst_um == pytest.approx(new.thickness.cst_um, abs=1)


def test_the_layer_model_alone_measures_thickness_and_no_fluid(model, tmp_path):
    file = save(tmp_path / "a.png", LINE.pixels[0])
    (result,) = octwave.segment(file, tmp_path / "out", model=LAYERS.shipped_model, spacing=SPACING)
    assert (result.status, result.fluids, result.mask) == ("ok", {}, None)
    assert float(summary(tmp_path / "out").cst_um[0]) == pytest.approx(true_cst(LINE), rel=0.04)
    with pytest.raises(InputError, match="finds the layers itself"):
        octwave.segment(file, tmp_path / "other", model=LAYERS.shipped_model, layers="shipped")
    with pytest.raises(InputError, match="model of fluid_seg; give one of retina_layers"):
        octwave.segment(file, tmp_path / "other", layers=SEGMENTATION.shipped_model)


def test_the_shipped_fluid_model_carries_the_shipped_layers():
    own = TrainedModel(SEGMENTATION.shipped_model / OWN_LAYERS)
    assert own.identity == TrainedModel(LAYERS.shipped_model).identity


def test_classify_can_take_the_bscan_through_the_fovea(classifier, wet, tmp_path):
    file = write_opt(tmp_path / "a.dcm", exam(wet))
    (centre,), (fovea,) = (
        octwave.classify(file, tmp_path, model=classifier.model, through_fovea=each) for each in (False, True)
    )
    assert (centre.bscans, fovea.bscans) == ([10], [8])
