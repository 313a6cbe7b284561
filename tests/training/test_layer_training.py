"""Fine-tuning the layer model, and a fluid model's own copy of it."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import octwave
from octwave.bundle.config import loaded
from octwave.bundle.tasks import LAYERS, SEGMENTATION
from octwave.bundle.trained import OWN_LAYERS, TrainedModel
from octwave.data.cohort import load_cohort
from octwave.inference.model import LayerFinder, load_model
from octwave.measure.layers import Layers
from octwave.phantom import simulate, write_cohort
from octwave.training.optimization import LayersLoss
from octwave.training.pretraining.layer_labels import layer_label, stiff_bruch
from octwave.training.scale import band_margins, inherited_pixel_size
from tiny import SEGMENTER, save

SIZE, DEEPER = (141, 200), 3
LINE = simulate(300, (1, *SIZE), fluids=(), fovea=(1, 0))


@pytest.fixture(scope="module")
def deeper_data(tmp_path_factory):
    """The label maps of a group that draws BM three rows deeper, and marks no fovea."""
    manifest = write_cohort(
        tmp_path_factory.mktemp("regions"), masks=True, regions=True, patients=10, size=SIZE
    )
    for file in manifest.parent.glob("*_mask.png"):
        layers = Layers.of_regions(np.array(Image.open(file)))
        save(file, layers._replace(bm=layers.bm + DEEPER).regions(SIZE[0]))
    return manifest


@pytest.fixture(scope="module")
def tuned(deeper_data, tmp_path_factory):
    settings = {"epochs": 1, "bscans_per_epoch": 160, "batch_size": 4, "learning_rate": 0.001}
    return octwave.train("retina_layers", deeper_data, tmp_path_factory.mktemp("tuned"), **settings)


def test_evaluation_gives_the_offset_between_two_conventions(deeper_data, tmp_path):
    evaluation = octwave.evaluate(deeper_data, tmp_path, model=LAYERS.shipped_model)
    values = evaluation.values()
    assert [values[f"bias_{name}"] for name in ("ilm", "bm", "thickness")] == pytest.approx(
        [0, -3, -3], abs=0.5
    )
    assert values["agreement_ilm"] > 0.95 and values["agreement_bm"] < 0.2
    assert "Mean absolute error" in evaluation.report.read_text() and len(evaluation.cases) == 20


def test_a_fine_tuned_model_follows_its_labels_and_still_finds_the_fovea(tuned):
    assert abs(tuned.evaluations["test"].values()["bias_bm"]) < 1
    own, shipped = (octwave.load_model(layers=each).segment(LINE.pixels) for each in (tuned.model, None))
    assert np.nanmean(own.layers.bm - shipped.layers.bm) == pytest.approx(DEEPER, abs=1)
    assert (own.fovea, own.fovea_source) == (shipped.fovea, "found")


def test_a_fluid_model_carries_its_layers_and_hands_them_on(tuned, fluid_data, tmp_path):
    layers, brief = shutil.copytree(tuned.model, tmp_path / "layers"), SEGMENTER | {"epochs": 1}
    fluid = octwave.train(
        "fluid_seg", fluid_data, tmp_path / "fluid", layers=layers, score_test=False, **brief
    )
    shutil.rmtree(layers)
    identity = TrainedModel(tuned.model).identity
    assert TrainedModel(fluid.model / OWN_LAYERS).identity == identity
    assert octwave.load_model(fluid.model).layer_finder.trained.identity == identity
    later = loaded(SEGMENTATION, "train", data=fluid_data, pretrained=fluid.model)
    assert later.parser().get_parsed_content("layer_finder").trained.identity == identity
    assert not any(str(tmp_path) in file.read_text() for file in fluid.model.rglob("*.json"))


def test_the_band_takes_the_scans_own_scale_and_reaches_a_class_in_the_vitreous(tmp_path):
    manifest = write_cohort(tmp_path, masks=True, patients=6, size=SIZE)
    fluids = load_cohort(manifest, masks=True)
    assert inherited_pixel_size(None, None, fluids, LayerFinder())[0] == pytest.approx(1.1 / 141, rel=0.2)
    assert band_margins(fluids, LayerFinder()) == [0.1, 0.16]
    for name in pd.read_csv(manifest).label:
        mask = np.array(Image.open(tmp_path / name))
        mask[2:6, 5:15] = 4
        save(tmp_path / name, mask)
    above, below = band_margins(load_cohort(manifest, masks=True, classes=[*"ABC", "floater"]), LayerFinder())
    assert above > 0.55 and below < 0.2


def test_the_loss_ignores_the_regions_of_an_ascan_without_layers():
    labels = torch.tensor([[0, 4, 2, 3, 0], [0, 0, 0, 3, 3]]).T[None, None].float()
    regions = 30.0 * torch.nn.functional.one_hot(torch.tensor([[0, 1, 2, 3, 3], [2, 2, 1, 1, 1]]), 4).permute(
        2, 1, 0
    )
    marks = torch.tensor([30.0, -30]).expand(2, 5, 2)
    assert LayersLoss()(torch.cat([regions, marks])[None], labels) == pytest.approx(0, abs=1e-5)
    assert LayersLoss()(torch.cat([regions, -marks])[None], labels) > 3


def test_model_labels_lie_on_the_scan_and_a_picture_without_a_retina_gets_none():
    teacher = load_model(LAYERS.shipped_model)
    assert np.mean(layer_label(teacher, LINE.pixels[0], {}) == LINE.regions[0]) > 0.98
    assert layer_label(teacher, LINE.pixels[0].T.copy(), {}) is None


def test_a_sagging_bruchs_membrane_is_bridged_from_where_the_rpe_lies_on_it():
    across = np.linspace(-1, 1, 400)
    true, druse = 3 + 0.3 * across - 0.4 * across**2, np.abs(across - 0.2) < 0.08
    bridged = stiff_bruch(true - 0.08 - 0.4 * druse, true + 0.25 * druse, 0 * true, np.ones(400, bool))
    assert np.abs(bridged - true).max() < 0.25 / 3
