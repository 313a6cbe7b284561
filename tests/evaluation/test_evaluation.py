import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import octwave
from octwave import InputError
from slicer_files import write_segmentation
from tiny import BUNDLES, SEGMENTER, bundle_command, run, save


def test_training_images_are_refused_under_any_name(segmenter, fluid_data, tmp_path):
    with pytest.raises(InputError, match=r"trained on \d+ of these scans.*split\.csv"):
        octwave.evaluate(fluid_data, tmp_path, model=segmenter.model)
    row = pd.read_csv(segmenter.model.parent / "split.csv").query("split == 'train'").iloc[0]
    save(tmp_path / "labels/new.png", np.asarray(Image.open(row.label)))
    copy = save(tmp_path / "images/new.bmp", np.asarray(Image.open(row.image)))
    with pytest.raises(InputError, match="trained on 1 of these scans"):
        octwave.evaluate(tmp_path, tmp_path / "out", model=segmenter.model)
    Image.open(copy).save(copy.with_suffix(".jpg"))
    copy.unlink()
    assert "near-identical" in octwave.evaluate(tmp_path, tmp_path / "out", model=segmenter.model).notes[0]


def test_the_config_scores_the_test_rows_as_segment_would(segmenter, tmp_path):
    split = segmenter.model.parent / "split.csv"
    arguments = "--model", segmenter.model, "--data", split, "--output_dir", tmp_path
    assert run(bundle_command(BUNDLES / "fluid_seg/evaluate.json", *arguments)).returncode == 0
    rows = pd.read_csv(split).query("split == 'test'")
    assert list(pd.read_csv(tmp_path / "cases.csv").scan) == list(rows.image)

    results = octwave.segment(rows.image, tmp_path, model=segmenter.model)
    found = np.array([Image.open(tmp_path / result.mask) for result in results]) == 1
    true = np.array([Image.open(label) for label in rows.label]) == 1
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["dice_irf"] == pytest.approx(2 * (found & true).sum() / (found.sum() + true.sum()))
    amounts = [(result.fluids["IRF"].px, mask.sum()) for result, mask in zip(results, true, strict=True)]
    held = [px.low <= truth <= px.high for px, truth in amounts if px.value or truth]
    assert scores["amount_coverage_irf"] == pytest.approx(np.mean(held))


def test_ranges_hold_nine_in_ten_validation_bscans(segmenter):
    scores = segmenter.evaluations["val"].values()
    assert np.mean([scores[f"amount_coverage_{name}"] for name in ("irf", "srf", "ped")]) >= 0.85


def test_two_graders_masks_are_compared(fluid_data, tmp_path):
    rows = pd.read_csv(fluid_data)
    for row in rows.itertuples():
        mask = np.asarray(Image.open(fluid_data.parent / row.label))
        save(tmp_path / "second" / row.image, mask * (mask != 3))
    scores = octwave.evaluate(
        fluid_data, tmp_path / "out", masks=tmp_path / "second", classes="IRF,SRF,PED"
    ).values()
    assert (scores["dice_irf"], scores["icc_srf"], scores["dice_ped"]) == pytest.approx((1, 1, 0))
    assert octwave.evaluate(fluid_data, tmp_path / "out", masks=fluid_data).values()["dice_class_3"] == 1
    (tmp_path / "second/phantom_004.png").unlink()
    with pytest.raises(InputError, match=r"row 6: .* has no mask"):
        octwave.evaluate(fluid_data, tmp_path / "out", masks=tmp_path / "second")


def test_what_is_not_the_right_model_is_named(segmenter, classifier, fluid_data, tmp_path):
    scan = fluid_data.parent / "phantom_000.png"
    broken = shutil.copytree(segmenter.model, tmp_path / "broken")
    (broken / "models/model.pt").write_bytes(b"PK")
    newer = shutil.copytree(segmenter.model, tmp_path / "newer") / "configs/metadata.json"
    newer.write_text(newer.read_text().replace('"format_version": 2', '"format_version": 99'))
    for model, message in {
        tmp_path: "not a trained model",
        classifier.model: "give one of fluid_seg",
        broken: "damaged",
        tmp_path / "newer": "newer octwave",
    }.items():
        with pytest.raises(InputError, match=message):
            octwave.segment(scan, tmp_path / "out", model=model)


def test_masks_without_classes_are_not_scored_as_the_first_class(fluid_data, tmp_path):
    for mask in fluid_data.parent.glob("*_mask.png"):
        save(tmp_path / "second" / mask.name, np.uint8(255) * (np.asarray(Image.open(mask)) > 0))
    with pytest.raises(InputError, match="only on or off"):
        octwave.evaluate(fluid_data, tmp_path / "out", masks=tmp_path / "second")


def as_segmentations(manifest, folder):
    """The same outlines with named segments, whose values differ from file to file."""
    rows = pd.read_csv(manifest)
    for number, row in enumerate(rows.itertuples()):
        values = np.roll([1, 2, 3], number)
        labels = np.array([0, *values])[np.asarray(Image.open(manifest.parent / row.label))]
        segments = zip(("irf", "srf", "ped"), (0, 0, 0), values, strict=True)
        path = write_segmentation(folder / f"{Path(row.image).stem}.seg.nrrd", [labels[None]], *segments)
        rows.loc[row.Index, ["image", "label"]] = str(manifest.parent / row.image), str(path)
    rows.to_csv(folder.with_suffix(".csv"), index=False)
    return folder.with_suffix(".csv")


def test_named_segments_are_scored_as_their_classes(segmenter, tmp_path):
    named = as_segmentations(segmenter.model.parent / "split.csv", tmp_path / "named")
    scores = octwave.evaluate(named, tmp_path / "out", model=segmenter.model).values()
    assert scores == pytest.approx(segmenter.evaluations["test"].values(), nan_ok=True)
    row = pd.read_csv(named).query("split == 'test'").iloc[0]
    write_segmentation(Path(row.label), [np.eye(97, 163)[None]], ("Drusen", 0, 1))
    with pytest.raises(InputError, match="named 'Drusen', and the classes are IRF, SRF, PED"):
        octwave.evaluate(named, tmp_path / "out", model=segmenter.model)


def test_two_graders_may_number_their_segments_differently(fluid_data, tmp_path):
    named = as_segmentations(fluid_data, tmp_path / "named")
    for data, masks in (fluid_data, tmp_path / "named"), (named, fluid_data):
        scores = octwave.evaluate(data, tmp_path / "out", masks=masks, classes="IRF,SRF,PED").values()
        assert [scores[f"dice_{name}"] for name in ("irf", "srf", "ped")] == [1, 1, 1]
    with pytest.raises(InputError, match="has no name"):
        octwave.evaluate(fluid_data, tmp_path / "out", masks=named)


@pytest.mark.slow
def test_named_segments_train_what_their_numbers_would(fluid_data, tmp_path):
    named = as_segmentations(fluid_data, tmp_path / "named")
    by_number = octwave.train("fluid_seg", fluid_data, tmp_path / "a", **SEGMENTER)
    by_name = octwave.train("fluid_seg", named, tmp_path / "b", **SEGMENTER | {"classes": None})
    assert by_name.card.classes == ("irf", "srf", "ped")
    assert by_name.evaluations["val"].values() == pytest.approx(
        by_number.evaluations["val"].values(), nan_ok=True
    )


def test_a_model_of_several_classes_says_how_it_takes_masks_without_any(segmenter, tmp_path):
    row = pd.read_csv(segmenter.model.parent / "split.csv").query("split == 'test'").iloc[0]
    save(tmp_path / "images/a.png", np.asarray(Image.open(row.image)))
    save(tmp_path / "labels/a.png", 255 * np.eye(97, 163, dtype=np.uint8))
    notes = octwave.evaluate(tmp_path, tmp_path / "out", model=segmenter.model).notes
    assert any("only on or off are taken to show IRF" in note for note in notes)
