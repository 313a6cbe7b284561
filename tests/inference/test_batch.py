import os
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pydicom
import pytest
import tifffile
import torch
from PIL import Image

import octwave
from oct_files import (
    BIRTH_DATE,
    FAMILY_NAME,
    Exam,
    write_dicom_series,
    write_e2e,
    write_fundus_dicom,
    write_opt,
    write_vol,
)
from octwave import InputError
from octwave.io import find_scans
from octwave.phantom import simulate
from tiny import MidGreyIsFluid, save, square_lesion, summary

VOLUME = Exam(square_lesion(shape=(5, 96, 128)))


@pytest.fixture
def segment(exact_model, tmp_path):
    return lambda *scans, **options: octwave.segment(
        scans, tmp_path / "out", **{"model": exact_model} | options
    )


def test_a_bscan_has_an_area_but_no_volume(segment, tmp_path):
    scan = save(tmp_path / "a.png", square_lesion())
    (result,) = segment(scan, spacing="0.004,0.01", probabilities=True)
    expected = {
        "scan": str(scan),
        "series": "0",
        "status": "ok",
        "mask": "masks/a.png",
        "irf_px": "64",
        "irf_mm2": "0.00256",
        "irf_nl": "",
        "srf_px": "0",
    }
    assert summary(tmp_path / "out").iloc[0][list(expected)].to_dict() == expected
    np.testing.assert_array_equal(Image.open(tmp_path / "out/masks/a.png"), square_lesion() == 120)
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "out" / result.probabilities)[0], 255 * (square_lesion() == 120)
    )


def test_another_container_or_depth_gives_the_same_mask(segmenter, tmp_path):
    pixels = simulate(5, (1, 97, 163)).pixels[0]
    deep, picture = pixels.astype(np.uint16), Image.fromarray(pixels)
    forms = {"a.png": pixels, "b.bmp": pixels, "c.tif": deep * 257, "d.png": deep * 256, "e.png": deep * 16}
    paths = [save(tmp_path / name, form) for name, form in forms.items()]
    for mode in ("RGB", "RGBA", "P"):
        picture.convert(mode).save(tmp_path / f"{mode}.png")
        paths.append(tmp_path / f"{mode}.png")
    results = octwave.segment(paths, tmp_path / "out", model=segmenter.model)
    first, *others = (np.asarray(Image.open(tmp_path / "out" / result.mask)) for result in results)
    assert first.any()
    assert [np.array_equal(first, other) for other in others] == [True] * 7


def test_bad_files_and_equal_names_cost_nothing_else(segment, tmp_path, capsys):
    save(tmp_path / "in/a/scan.png", square_lesion(4))
    save(tmp_path / "in/b/SCAN.png", square_lesion(6))
    cut = write_vol(tmp_path / "in/cut.vol", VOLUME)
    os.truncate(cut, 5000)
    write_fundus_dicom(tmp_path / "in/fundus.dcm")
    before = {path: path.read_bytes() for path in (tmp_path / "in").rglob("*.*")}
    results = segment(tmp_path / "in", tmp_path / "gone.png")
    rows = summary(tmp_path / "out")
    assert list(zip(rows.status, rows.irf_px, strict=True)) == [
        ("ok", "16"),
        ("ok", "36"),
        ("failed", ""),
        ("failed", ""),
    ]
    assert "truncated" in rows.error[2]
    assert "does not exist" in rows.error[3]
    assert [np.count_nonzero(Image.open(tmp_path / "out" / each.mask)) for each in results[:2]] == [16, 36]
    assert "skipped: " + str(tmp_path / "in/fundus.dcm") in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (tmp_path / "in").rglob("*.*")}


def test_an_error_in_the_network_does_not_spoil_the_next_scan(segment, tmp_path, monkeypatch):
    forward = MidGreyIsFluid.forward

    def fail_on_narrow_scans(self, images):
        if images.shape[-1] < 128:
            raise MemoryError
        return forward(self, images)

    monkeypatch.setattr(MidGreyIsFluid, "forward", fail_on_narrow_scans)
    widths = {"a": 128, "b": 100, "c": 128}
    segment(*(save(tmp_path / f"{name}.png", square_lesion(shape=(96, n))) for name, n in widths.items()))
    assert list(summary(tmp_path / "out").irf_px) == ["64", "", "64"]


def test_threads_change_no_result(segmenter, tmp_path):
    scans = [save(tmp_path / f"{n}.png", simulate(n, (1, 90 + 7 * n, 163)).pixels[0]) for n in range(6)]
    scans.insert(2, write_opt(tmp_path / "volume.dcm", Exam(simulate(0, (9, 97, 163)).pixels, 0.011, 0.037)))
    usual, tables = torch.get_num_threads(), []
    for threads in (1, 4, usual):
        torch.set_num_threads(threads)
        octwave.segment(scans, tmp_path / str(threads), model=segmenter.model)
        assert torch.get_num_threads() == threads
        tables.append(summary(tmp_path / str(threads)))
    assert list(tables[0].scan) == list(map(str, scans)) and "0" not in set(tables[0].srf_px)
    pd.testing.assert_frame_equal(*tables[:2])


def test_a_wildcards_odd_files_cost_nothing_else(segment, tmp_path):
    (tmp_path / "notes.txt").write_text("ask about the left eye")
    scans = save(tmp_path / os.fsdecode(b"M\xfcller.png"), square_lesion()), tmp_path / "notes.txt"
    for _ in range(2):
        assert [result.status for result in segment(*scans)] == ["ok", "failed"]


def test_an_anonymisers_id_joins_no_visits(segment, tmp_path):
    exams = [replace(VOLUME, patient="Anonymous", acquired=date(2024, month, 1)) for month in (1, 2)]
    results = segment(*(write_opt(tmp_path / f"{number}.dcm", exam) for number, exam in enumerate(exams)))
    assert [result.patient for result in results] == [None, None]
    assert not (tmp_path / "out/followup").exists()


def test_a_file_of_several_scans_has_a_row_for_each_eye(segment, tmp_path):
    segment(write_e2e(tmp_path / "both.E2E", VOLUME, replace(VOLUME, eye="OS")), eye="OD")
    rows = summary(tmp_path / "out")
    assert (list(rows.series), list(rows.eye), rows["mask"].nunique()) == (["0", "1"], ["OD", "OS"], 2)


def test_a_rerun_keeps_only_what_still_holds(segment, exact_model, tmp_path):
    scan, mask = save(tmp_path / "a.png", square_lesion(4)), tmp_path / "out/masks/a.png"

    def is_redone(**options):
        os.utime(mask, (0, 0))
        segment(scan, **options)
        return mask.stat().st_mtime > 0

    first = segment(scan)
    assert not is_redone()
    assert segment(scan) == first
    stamp = scan.stat()
    os.utime(save(scan, square_lesion(5)), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert is_redone()
    assert is_redone(eye="OS")
    assert is_redone(eye="OS", spacing=(0.004, 0.01))
    assert not is_redone(eye="OS", spacing="0.004,0.01")
    segment(scan)
    other = shutil.copytree(exact_model, tmp_path / "other")
    assert not is_redone(model=other)
    with (other / "models/model.pt").open("ab") as weights:
        weights.write(b"0")
    assert is_redone(model=other)
    (tmp_path / "out/reports/a.html").unlink()
    assert is_redone(model=other)


def test_results_beside_the_scans_replace_nothing_and_are_not_read_again(exact_model, tmp_path):
    save(tmp_path / "a.png", square_lesion())
    own = save(tmp_path / "masks/a.png", np.ones((4, 4), np.uint8))
    for _ in range(2):
        result, other = octwave.segment(tmp_path, tmp_path, model=exact_model)
    assert other.scan == own
    assert np.asarray(Image.open(own)).shape == (4, 4)
    assert np.count_nonzero(Image.open(tmp_path / result.mask)) == 64


def test_an_unusable_picture_is_flagged_and_never_dry(segment, tmp_path):
    segment(
        save(tmp_path / "blank.png", np.zeros((96, 128), np.uint8)),
        save(tmp_path / "dot.png", np.ones((1, 1), np.uint8)),
    )
    rows = summary(tmp_path / "out")
    assert (list(rows.status), list(rows.irf_px)) == (["flagged"] * 2, [""] * 2)
    assert "blank" in rows.error[0]


def test_a_blink_leads_the_list_to_review(segment, tmp_path):
    pixels = square_lesion(shape=(12, 96, 128))
    pixels[7] = 20
    (result,) = segment(write_opt(tmp_path / "a.dcm", Exam(pixels)))
    assert (result.status, result.review[0]) == ("ok", 8)


def test_names_and_birth_dates_stay_out_and_text_stays_text(segment, tmp_path, capfd):
    formula = "=cmd|'<img src=x>'"
    segment(
        write_opt(tmp_path / "a.dcm", replace(VOLUME, patient=formula)), write_vol(tmp_path / "b.vol", VOLUME)
    )
    written = "".join(path.read_text(errors="ignore") for path in (tmp_path / "out").rglob("*.*")) + str(
        capfd.readouterr()
    )
    for secret in (FAMILY_NAME, BIRTH_DATE, "1931-04-17"):
        assert secret not in written
    assert summary(tmp_path / "out").patient[0] == f"'{formula}"
    assert "<img src=x>" not in (tmp_path / "out/index.html").read_text()


def test_dicom_objects_hold_the_result_or_a_note_says_why_not(segment, tmp_path):
    placed, unplaced = segment(
        write_opt(tmp_path / "a.dcm", VOLUME),
        write_opt(tmp_path / "b.dcm", VOLUME, geometry="localizer"),
        dicom=True,
    )
    seg, report = (pydicom.dcmread(tmp_path / "out" / file) for file in placed.dicom)
    assert ([each.SegmentLabel for each in seg.SegmentSequence], seg.pixel_array.sum()) == (
        ["IRF", "SRF", "PED"],
        5 * 64,
    )
    numbers = [float(each.value) for each in report.iterall() if each.keyword == "NumericValue"]
    assert numbers[1] == pytest.approx(5 * 64 * 0.004 * 0.012 * 0.06 * 1000)
    assert [file.name for file in unplaced.dicom] == ["b.sr.dcm"]
    assert "lacks the geometry for a DICOM SEG" in unplaced.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": "3.9,11.7"}, "in mm"),
        ({"spacing": "0.004"}, "AXIAL,LATERAL"),
        ({"eye": "both"}, "'OD' or 'OS'"),
        ({"fovea": "3"}, "COLUMN,BSCAN"),
    ],
)
def test_a_wrong_option_is_named(segment, options, message):
    with pytest.raises(InputError, match=message):
        segment("a.png", **options)


def test_classify_takes_the_centre_bscan_or_pools(classifier, tmp_path):
    pixels = np.concatenate([simulate(seed, (1, 97, 163)).pixels for seed in range(5)])
    singles = [save(tmp_path / f"{number}.png", bscan) for number, bscan in enumerate(pixels)]
    volume = write_opt(tmp_path / "volume.dcm", Exam(pixels))
    *each, centre = octwave.classify([*singles, volume], tmp_path / "out", model=classifier.model)
    rows = summary(tmp_path / "out")
    assert (rows.p_membrane.astype(float) + rows.p_no_membrane.astype(float)).tolist() == pytest.approx(
        [1] * 6, abs=1e-5
    )
    assert rows.label[0] == max(each[0].probabilities, key=each[0].probabilities.get)
    assert centre.probabilities == each[2].probabilities
    (pooled,) = octwave.classify(volume, tmp_path / "out", model=classifier.model, pool=3)
    assert pooled.probabilities["membrane"] == pytest.approx(
        np.mean([one.probabilities["membrane"] for one in each[1:4]])
    )


@pytest.mark.parametrize("damage", ["truncated", "slice", "fewer series"])
def test_a_scan_that_is_no_longer_readable_loses_its_old_files(segment, tmp_path, damage):
    (folder := tmp_path / "in").mkdir()
    write_dicom_series(folder, VOLUME) if damage == "slice" else write_e2e(folder / "a.e2e", VOLUME, VOLUME)
    files = [file for result in segment(folder) for file in result.files()]
    if damage == "fewer series":
        write_e2e(folder / "a.e2e", VOLUME)
    else:
        os.truncate(file := max(folder.iterdir()), file.stat().st_size - 500)
    (result,) = segment(folder)
    assert result.status == ("ok" if damage == "fewer series" else "failed")
    assert files and not any((tmp_path / "out" / file).exists() for file in files)


@pytest.mark.parametrize("volume", [False, True])
def test_another_runs_results_under_the_input_are_no_scans(segment, exact_model, tmp_path, volume):
    folder = tmp_path / "in"
    scans = save(folder / "a/a.png", square_lesion()), write_opt(folder / "b.dcm", VOLUME)
    octwave.segment(scans, folder / "last week", model=exact_model, probabilities=True, dicom=True)
    save(folder / "labels/final/a.png", square_lesion())
    (folder / ".octwave").mkdir()
    for given in ([folder], list(folder.glob("[!.]*"))):
        assert len(segment(*given, volume=volume)) == 2
    assert len(octwave.inspect(folder, tmp_path / "inspect").scans) == 2
    assert len(find_scans(folder / "last week/masks")) == 2


def test_a_name_of_four_byte_characters_is_as_good_as_any(segment, tmp_path):
    scans = [save(tmp_path / f"{'😀' * 60}{number}.png", square_lesion(4 + number)) for number in range(2)]
    results = segment(*scans, probabilities=True)
    assert [np.count_nonzero(Image.open(tmp_path / "out" / each.mask)) for each in results] == [16, 25]
