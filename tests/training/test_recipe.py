import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import octwave
from octwave.bundle.trained import OWN_LAYERS, TrainedModel
from octwave.data.fingerprints import fingerprint
from octwave.phantom import simulate, write_cohort
from octwave.training.optimization import FluidLoss
from octwave.training.pretraining.mixture import (
    BACKGROUND_OR_PED,
    AllowingUnoutlinedPED,
    MarkUnoutlinedPEDd,
    mixed_cohort,
    source_sampler,
)
from octwave.training.pretraining.sources import model_label
from tiny import SEGMENTER, save

DIAGNOSES = [("NO", "NO", "train"), ("AMD", "MNV", "train"), ("DME", "ME", "train"), ("DME", "ME", "test")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The whole recipe, on stand-ins for its two data sets."""
    folder = tmp_path_factory.mktemp("recipe")
    outlined = pd.read_csv(write_cohort(folder / "k", masks=True, patients=9, size=(97, 163))).iloc[:, :3]
    for name in outlined.label:
        save(folder / "k" / name, np.array(Image.open(folder / "k" / name)) % 3)
    shutil.move(folder / "k" / outlined.image[0], folder / "k/DME-1.png")
    outlined.loc[0, "image"] = "DME-1.png"
    outlined.assign(split=np.repeat(["train", "val", "test"], 6)).to_csv(
        folder / "k/manifest.csv", index=False
    )
    rows = [
        (save(folder / f"o/{n}.png", simulate(500 + n, (1, 97, 163)).pixels[0]).name, f"p{n}", *diagnosis)
        for n, diagnosis in enumerate(DIAGNOSES)
    ]
    columns = ["image", "patient", "label", "condition", "split"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "o/manifest.csv", index=False)
    octwave.pretrain(folder / "k", folder / "o", folder / "out", phantoms=8, **SEGMENTER | {"epochs": 1})
    return folder


def test_the_student_learns_from_training_rows_alone_and_says_what_is_not_validated(folder):
    student = TrainedModel(folder / "out/student")
    card = student.card
    assert (card.trained_classes, card.unvalidated, card.seldom_outlined) == (
        ("IRF", "SRF", "PED"),
        ("PED",),
        ("PED",),
    )
    assert not card.demonstration and "CC BY 4.0" in card.credit
    assert (card.counts["train"]["scans"], card.counts["test"]["scans"]) == (6 + 3, 0)
    seen = [
        fingerprint(np.array(Image.open(folder / f"o/{n}.png"))) in student.fingerprints("train")
        for n in range(4)
    ]
    assert seen == [True, True, True, False]
    assert not any(str(folder) in file.read_text() for file in student.path.rglob("*.json"))


def test_the_fluid_model_carries_the_layer_model_of_the_same_recipe(folder):
    layers = TrainedModel(folder / "out/layers/student")
    assert TrainedModel(folder / "out/student/model" / OWN_LAYERS).identity == layers.identity
    assert octwave.pretrain(folder / "k", folder / "o", folder / "out", layers_only=True) == layers.path


def test_a_second_call_repeats_nothing(folder):
    weights = folder / "out/student/model/models/model.pt"
    written = weights.stat().st_mtime_ns
    assert octwave.pretrain(folder / "k", folder / "o", folder / "out") == weights.parents[1]
    assert weights.stat().st_mtime_ns == written


def test_sources_are_drawn_by_their_shares_and_only_outlined_ones_may_hide_a_ped(folder):
    shares = {"outlined": 0.2, "phantoms": 0.3, "normal": 0.5, "amd": 0}
    cohort = mixed_cohort(folder / "k", folder / "out/sources", shares, 0).part("train")
    drawn = pd.Series([cohort.cases[index].source for index in source_sampler(cohort, shares, 20_000)])
    assert {"amd": 0, **drawn.value_counts(normalize=True)} == pytest.approx(shares, abs=0.02)

    mark, label = MarkUnoutlinedPEDd(cohort), torch.tensor([0.0, 1.0])
    for number, case in enumerate(cohort.cases):
        hides = case.source == "outlined" and case.image.name != "DME-1.png"
        assert mark({"case": number, "label": label})["label"].tolist() == [BACKGROUND_OR_PED * hides, 1]


def test_an_unoutlined_ped_costs_nothing_but_false_fluid_does():
    def loss(predicted, background):
        logits = 50 * torch.nn.functional.one_hot(torch.tensor([[[1, predicted]]]), 4).movedim(-1, 1).float()
        objective = AllowingUnoutlinedPED(FluidLoss(0.5, union_weight=1, cross_entropy_weight=1))
        return objective(logits, torch.tensor([[[[1.0, background]]]])).item()

    assert [loss(each, BACKGROUND_OR_PED) for each in (0, 3)] == pytest.approx([0, 0], abs=1e-4)
    assert min(loss(2, BACKGROUND_OR_PED), loss(3, 0)) > 20


@pytest.mark.parametrize(
    ("label", "condition", "kept"), [("AMD", "MNV", [1, 2, 3]), ("AMD", "drusen", [3]), ("DME", "ME", [1, 2])]
)
def test_model_labels_lie_on_the_scan_and_respect_its_diagnosis(label, condition, kept):
    def teacher(bscan, spacing):
        return {"pred": torch.eye(4)[np.rint(bscan / 80).astype(int)].movedim(-1, 0)}

    truth = np.zeros((90, 150), np.uint8)
    for value in (1, 2, 3):
        truth[25 * value - 20 : 25 * value, 10:60] = value
    found = model_label(
        SimpleNamespace(predict=teacher), 80 * truth, {"label": label, "condition": condition}
    )
    for value in (1, 2, 3):
        assert np.mean(found[truth == value] == value) == pytest.approx(float(value in kept), abs=0.15)
    assert not found[:, 65:].any()
