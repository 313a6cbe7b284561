import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import octwave
from octwave import InputError
from octwave.training.handlers import History
from tiny import BARE_SEGMENTER, CLASSIFIER, save


def weights(training):
    return torch.load(training.model / "models/model.pt", weights_only=True)


def same_weights(first, second):
    return all(torch.equal(value, weights(second)[name]) for name, value in weights(first).items())


@pytest.fixture(params=["fluid_seg", "erm_cls"])
def train(request, fluid_data, class_data, tmp_path):
    data, tiny = (fluid_data, BARE_SEGMENTER) if request.param == "fluid_seg" else (class_data, CLASSIFIER)
    return lambda name, **settings: octwave.train(
        request.param, data, tmp_path / name, **tiny | {"score_test": False} | settings
    )


@pytest.fixture
def train_segmenter(fluid_data, tmp_path):
    return lambda **settings: octwave.train(
        "fluid_seg", fluid_data, tmp_path / "out", **BARE_SEGMENTER | {"score_test": False} | settings
    )


def test_the_segmenter_learns(segmenter):
    assert segmenter.evaluations["test"].values()["dice_all_fluid"] > 0.75


def test_a_reloaded_model_reproduces_its_validation_score(segmenter, classifier, tmp_path):
    for training, key in ((segmenter, "dice_all_fluid"), (classifier, "auc")):
        moved = shutil.copytree(training.model, tmp_path / key)
        again = octwave.evaluate(
            training.model.parent / "split.csv", tmp_path / "out", model=moved, split="val"
        )
        history = pd.read_csv(training.model.parent / "history.csv").set_index("epoch")
        assert again.values()[key] == pytest.approx(history[f"val_{key}"][training.card.best_epoch], abs=1e-9)
    assert history.val_log_loss.idxmin() == classifier.card.best_epoch


@pytest.mark.parametrize("workers", [0, 2])
def test_one_seed_gives_one_result_even_if_interrupted(train, workers, monkeypatch, tmp_path, capsys):
    train = partial(train, workers=workers)
    unbroken = train("unbroken", epochs=3)
    assert not same_weights(unbroken, train("other", epochs=3, seed=1))
    add_loss = History._add_loss

    def interrupt(self, trainer):
        if trainer.state.iteration == trainer.state.epoch_length + 2:
            raise KeyboardInterrupt
        add_loss(self, trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "_add_loss", interrupt)
        train("broken", epochs=3)
    assert not (tmp_path / "broken/model").exists()
    with pytest.raises(InputError, match="unfinished training with other seed"):
        train("broken", epochs=3, seed=5)
    assert same_weights(unbroken, train("broken", epochs=3, overwrite=True))
    assert "Carrying on after epoch 1" in capsys.readouterr().err
    for name in ("history.csv", "val/scores.csv"):
        assert (tmp_path / "broken" / name).read_text() == (tmp_path / "unbroken" / name).read_text()


def test_the_disk_cache_gives_the_same_model(fluid_data, tmp_path):
    runs = [
        octwave.train("fluid_seg", fluid_data, tmp_path / str(gb), cache_gb=gb, **BARE_SEGMENTER)
        for gb in (0, 1)
    ]
    assert same_weights(*runs)
    assert not (tmp_path / "0/.octwave-cache").exists()


def test_training_stops_early_and_keeps_the_best(train_segmenter, tmp_path):
    training = train_segmenter(epochs=20, patience=2, learning_rate=1e-9)
    assert len(pd.read_csv(tmp_path / "out/history.csv")) == training.card.best_epoch + 2 < 20


def test_a_model_is_replaced_only_on_request(train_segmenter):
    before = weights(train_segmenter(epochs=1))
    with pytest.raises(InputError, match="already holds a trained model"):
        train_segmenter(epochs=1, seed=1)
    assert not torch.equal(
        before["head.weight"], weights(train_segmenter(epochs=1, seed=1, overwrite=True))["head.weight"]
    )


def test_the_users_own_files_are_never_replaced(train_segmenter, segmenter, tmp_path):
    own = save(tmp_path / "out/test/a.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match=r"would replace .*test"):
        train_segmenter(overwrite=True)
    manifest = shutil.copy(segmenter.model.parent / "split.csv", tmp_path / "cases.csv")
    with pytest.raises(InputError, match=r"would replace .*cases\.csv"):
        octwave.evaluate(manifest, tmp_path, model=segmenter.model)
    assert own.exists()
    assert manifest.read_text().startswith("image,")


def test_a_diverging_loss_says_what_to_do(train_segmenter):
    with pytest.raises(InputError, match=r"the loss became nan.*lower --learning_rate"):
        train_segmenter(learning_rate=1e30, bscans_per_epoch=64)


@pytest.mark.parametrize(
    "variant",
    [
        {"channels": "plain", "augment": False},
        {"channels": 7, "levels": 2, "noise_std": 80},
        {"channels": "two", "image_size": (64, 96)},
        {"channels": "concatenate"},
        {"channels": "L1"},
        {"channels": "undecimated"},
        {
            "overlays": ["paper"],
            "image_size": 64,
            "patch_size": None,
            "batch_size": 2,
            "bscans_per_epoch": None,
        },
    ],
    ids=str,
)
def test_each_fluid_variant_predicts_on_an_odd_scans_own_grid(train_segmenter, fluid_data, tmp_path, variant):
    training = train_segmenter(epochs=1, **variant)
    scan = save(
        tmp_path / "odd.png", np.asarray(Image.open(fluid_data.parent / "phantom_000.png").resize((141, 211)))
    )
    (result,) = octwave.segment(scan, tmp_path / "masks", model=training.model)
    assert Image.open(tmp_path / "masks" / result.mask).size == (141, 211)
    assert json.loads((training.model / "configs/inference.json").read_text())["noise_std"] == 0
    assert training.card.settings["focal_gamma"] == (0.75 if variant.get("channels") == "undecimated" else 1)
    history = pd.read_csv(tmp_path / "out/history.csv")
    assert training.evaluations["val"].values()["fpr_all_fluid"] == pytest.approx(
        history.val_fpr_all_fluid[0]
    )


@pytest.mark.parametrize(
    ("variant", "filters"),
    [
        ({"unit": "plain", "crop": 0.75}, 0),
        ({"unit": "orthlatt", "taps": 4, "denoise": "haar"}, 7),
        ({"overlays": ["paper"]}, 7),
    ],
    ids=str,
)
def test_each_classifier_variant_trains_and_classifies(class_data, tmp_path, variant, filters):
    training = octwave.train("erm_cls", class_data, tmp_path, **CLASSIFIER | {"epochs": 1} | variant)
    assert sum("low_pass" in name for name in weights(training)) == filters
    (result,) = octwave.classify(
        class_data.parent / "phantom_000.png", tmp_path / "out", model=training.model
    )
    assert Image.open(tmp_path / "out" / result.gradcam).size == (163, 97)


def test_a_swapped_component_reaches_the_trained_bundle(train_segmenter, tmp_path):
    unet = {
        "_target_": "BasicUNet",
        "spatial_dims": 2,
        "in_channels": "@in_channels",
        "out_channels": "@num_classes",
        "features": "@widths",
    }
    (tmp_path / "unet.json").write_text(json.dumps({"widths": [4] * 6, "network_def": unet}))
    training = train_segmenter(epochs=1, overlays=[tmp_path / "unet.json"])
    assert json.loads((training.model / "configs/inference.json").read_text())["network_def"] == unet
    assert "final_conv.weight" in weights(training)


def test_a_class_that_was_not_taught_is_not_reported(train_segmenter, fluid_data, tmp_path):
    training = train_segmenter(epochs=1, classes="IRF,SRF,PED,Hole")
    octwave.segment(fluid_data.parent / "phantom_000.png", tmp_path / "masks", model=training.model)
    header = (tmp_path / "masks/summary.csv").read_text().splitlines()[0]
    assert "ped_px" in header
    assert "hole" not in header
