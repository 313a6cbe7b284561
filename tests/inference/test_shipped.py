"""The model that comes with octwave, on phantoms that it never saw."""

import json

import highdicom
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import octwave
from oct_files import Exam, write_opt
from octwave import InputError
from octwave.bundle.tasks import SEGMENTATION
from octwave.bundle.trained import WEIGHTS
from octwave.phantom import simulate, write_cohort
from tiny import BUNDLES, bundle_command, run, save, summary

SIZE = (282, 512)


def dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())


def test_it_is_small_and_names_no_file():
    assert (SEGMENTATION.shipped_model / WEIGHTS).stat().st_size < 10e6
    card = json.loads((SEGMENTATION.shipped_model / "configs/metadata.json").read_text())
    assert "CC BY 4.0" in card["data_source"]
    for file in [*SEGMENTATION.shipped_model.rglob("*.json"), *SEGMENTATION.shipped_model.rglob("*.md")]:
        assert not any(trace in file.read_text() for trace in ("/tmp/", "/home/", "/work/", ".jpg", ".csv"))


def test_segment_needs_no_model_and_finds_each_fluid(tmp_path):
    wet, dry = simulate(7, (1, *SIZE)), simulate(7, (1, *SIZE), fluids=())
    scans = [save(tmp_path / f"{name}.png", each.pixels[0]) for name, each in {"a": wet, "b": dry}.items()]
    octwave.segment(scans, tmp_path / "out")
    mask = np.array(Image.open(tmp_path / "out/masks/a.png"))
    assert min(dice(mask == value, wet.labels[0] == value) for value in (1, 2, 3)) > 0.7
    assert summary(tmp_path / "out").loc[1, ["irf_px", "srf_px", "ped_px"]].tolist() == ["0", "0", "0"]

    config = BUNDLES / "fluid_seg/inference.json"
    assert (
        run(bundle_command(config, "--data", scans[0], "--output_dir", tmp_path / "bundle")).returncode == 0
    )
    np.testing.assert_array_equal(Image.open(tmp_path / "bundle/masks/a.png"), mask)


def test_a_known_pixel_size_far_from_the_trained_one_gives_the_true_areas(tmp_path):
    phantom = simulate(7, (1, 1001, 1801))
    spacing = phantom.spacing.axial, phantom.spacing.lateral
    (result,) = octwave.segment(
        save(tmp_path / "a.png", phantom.pixels[0]), tmp_path / "out", spacing=spacing
    )
    assert dice(np.array(Image.open(tmp_path / "out" / result.mask)) > 0, phantom.labels[0] > 0) > 0.85
    true_mm2 = np.sum(phantom.labels == 3) * np.prod(spacing)
    assert result.fluids["PED"].mm2.value == pytest.approx(true_mm2, rel=0.15)


@pytest.mark.parametrize("spacing", ["0.0117,0.0039", "0.039,0.117", "0.001,0.001"])
def test_a_mistaken_spacing_is_named_and_leaves_the_outlines_alone(tmp_path, spacing):
    scan = save(tmp_path / "a.png", simulate(7, (1, *SIZE)).pixels[0])
    (plain,), (mistaken,) = (
        octwave.segment(scan, tmp_path / "out", spacing=each) for each in (None, spacing)
    )
    assert mistaken.fluids["IRF"].px == plain.fluids["IRF"].px
    assert "spacing" in (mistaken.error or mistaken.notes[0])


def test_ped_is_marked_as_not_validated_in_every_output(tmp_path):
    phantom = simulate(7, (3, *SIZE))
    exam = Exam(phantom.pixels)
    out = tmp_path / "out"
    (result,) = octwave.segment(write_opt(tmp_path / "a.dcm", exam), out, dicom=True)
    assert summary(out).not_validated.tolist() == ["PED"]
    validated = pd.read_csv(out / "measurements.csv").groupby("class").validated.unique()
    assert validated.map(list).to_dict() == {"IRF": [True], "SRF": [True], "PED": [False], "retina": [True]}
    for page in (out / "index.html", out / result.report):
        assert 'PED <span class="caveat">not validated' in page.read_text()
        assert 'RF <span class="caveat">' not in page.read_text()
    seg, sr = (out / file for file in result.dicom)
    names = ["IRF", "SRF", "PED (not validated)"]
    assert [each.SegmentLabel for each in highdicom.seg.segread(seg).SegmentSequence] == names
    groups = highdicom.sr.srread(sr).content.get_image_measurement_groups()
    assert [each.tracking_identifier for each in groups] == names
    assert [[e.value.meaning for e in each.get_qualitative_evaluations()] for each in groups] == [
        [],
        [],
        ["Not validated"],
    ]


def test_ped_is_scored_only_where_the_reference_outlines_it(tmp_path):
    manifest = write_cohort(tmp_path / "data", masks=True, patients=5, size=SIZE)
    assert octwave.evaluate(manifest, tmp_path / "all").values()["dice_ped"] > 0.7
    for file in manifest.parent.glob("*_mask.png"):
        save(file, np.array(Image.open(file)) % 3)
    evaluation = octwave.evaluate(manifest, tmp_path / "two")
    assert "dice_ped" not in evaluation.values()
    assert evaluation.values()["dice_all_fluid"] > 0.75
    assert any("No reference mask shows PED" in note for note in evaluation.notes)


def test_diagnoses_give_the_share_of_scans_with_fluid(tmp_path):
    scans = [("dry", ()), ("dry", ()), ("dry", ("PED",)), ("wet", ("SRF",)), ("wet", ())]
    for seed, (diagnosis, fluids) in enumerate(scans):
        save(tmp_path / f"data/{diagnosis}/{seed}.png", simulate(seed, (1, *SIZE), fluids=fluids).pixels[0])
    evaluation = octwave.evaluate(tmp_path / "data", tmp_path / "out")
    expected = {"found_irf_or_srf_dry": 0, "found_irf_or_srf_wet": 1 / 2, "found_ped_dry": 1 / 3}
    assert {name: evaluation.values()[name] for name in expected} == pytest.approx(expected)
    assert (evaluation.cases.srf_px > 0).tolist() == [False, False, False, True, False]
    assert "IRF or SRF" in evaluation.report.read_text()


def test_the_classifier_has_no_shipped_model(tmp_path):
    with pytest.raises(InputError, match="--model is missing"):
        octwave.classify(tmp_path, tmp_path / "out")
