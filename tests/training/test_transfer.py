import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import octwave
from octwave import InputError
from octwave.bundle.trained import TrainedModel
from octwave.phantom import simulate, write_cohort
from tiny import save

BARELY = {"epochs": 1, "bscans_per_epoch": 2, "batch_size": 2, "learning_rate": 1e-9, "score_test": False}


def test_classes_start_from_their_namesakes_whatever_their_number(tmp_path):
    manifest = write_cohort(tmp_path / "data", masks=True, patients=10, size=(282, 512))
    for file in manifest.parent.glob("*_mask.png"):
        save(file, np.array([0, 0, 2, 1], np.uint8)[np.array(Image.open(file))])
    training = octwave.train(
        "fluid_seg", manifest, tmp_path / "out", pretrained="shipped", classes="ped,SRF", **BARELY
    )
    scores = training.evaluations["val"].values()
    assert min(scores["dice_ped"], scores["dice_srf"]) > 0.5
    assert (training.card.settings["pretrained"], training.card.settings["channels"]) == ("shipped", "plain")
    assert "CC BY 4.0" in training.card.credit


@pytest.mark.parametrize(("zooms", "kept"), [((0.0117, 0.0039, 0.1), [0.0039, 0.0115]), ((1, 1, 1), None)])
def test_without_layers_the_pixel_size_is_kept_only_for_scans_with_a_spacing(tmp_path, zooms, kept):
    for seed in range(4):
        phantom = simulate(seed, (3, 97, 163))
        for name, voxels in {"images": phantom.pixels, "labels": phantom.labels}.items():
            (tmp_path / name).mkdir(exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([*zooms, 1])), tmp_path / name / f"{seed}.nii")
    training = octwave.train(
        "fluid_seg", tmp_path, tmp_path / "out", pretrained="shipped", use_layers=False, **BARELY
    )
    assert json.loads((training.model / "configs/inference.json").read_text())["resample_to"] == kept


def test_a_model_of_ones_own_can_gain_a_class_and_remembers_its_scans(segmenter, tmp_path):
    manifest = write_cohort(tmp_path / "data", masks=True, patients=8, size=(99, 165))
    training = octwave.train(
        "fluid_seg", manifest, tmp_path / "out", pretrained=segmenter.model, classes="a,b,c,d", **BARELY
    )
    assert training.evaluations["val"].values()["dice_all_fluid"] > 0.6
    earlier, later = (set(TrainedModel(each.model).fingerprints("train")) for each in (segmenter, training))
    assert earlier < later
    assert not any(str(segmenter.model) in file.read_text() for file in training.model.rglob("*.json"))


def test_what_cannot_go_with_the_pretrained_model_is_named(segmenter, classifier, fluid_data, tmp_path):
    swapped = shutil.copyfile(segmenter.model.parent / "split.csv", tmp_path / "swapped.csv")
    pd.read_csv(swapped).replace({"train": "val", "val": "train"}).to_csv(swapped, index=False)
    for data, settings, message in [
        (fluid_data, {"pretrained": "shipped", "channels": "two"}, "--channels cannot be 'two'"),
        (fluid_data, {"pretrained": classifier.model}, "is a model of erm_cls"),
        (fluid_data, {"pretrained": tmp_path}, "not a trained model"),
        (swapped, {"pretrained": segmenter.model}, "the pretrained model was trained on this scan"),
    ]:
        with pytest.raises(InputError, match=message):
            octwave.train("fluid_seg", data, tmp_path / "out", **BARELY | settings)
