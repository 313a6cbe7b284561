"""Blinks, and scans that cannot be trusted."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

import octwave
from oct_files import Exam, noise, write_opt, write_tiff
from octwave.phantom import simulate
from tiny import save, slab, summary

VOXEL_NL = 0.004 * 0.05 * 0.25 * 1000


def raster(first=6, last=19, count=25):
    """A lesion of 200 pixels in each of the B-scans from `first` to `last`, across the centre."""
    fluid = np.zeros((count, 96, 120), bool)
    fluid[first:last, 40:50, 50:70] = True
    return Exam(slab(fluid), 0.004, 0.05, 6.25 / count)


def with_blink(exam, bscans, kind="black"):
    pixels = exam.pixels.copy()
    if kind == "partial":
        pixels[bscans, :, 52:68] = 20
    elif kind == "dim":
        pixels[bscans] //= 8
    else:
        pixels[bscans] = 0 if kind == "black" else noise((96, 120))
    return replace(exam, pixels=pixels, acquired=date(2024, 6, 1))


@pytest.fixture
def segment(exact_model, tmp_path):
    def run(*exams, write=write_opt, suffix="dcm", **options):
        paths = [write(tmp_path / f"{number}.{suffix}", exam) for number, exam in enumerate(exams)]
        return octwave.segment(paths, tmp_path / "out", model=exact_model, **options)

    return run


@pytest.mark.parametrize("kind", ["black", "noise", "partial", "dim"])
def test_a_blink_is_not_fluid_resolving(segment, tmp_path, kind):
    whole, blink = segment(raster(), with_blink(raster(), [12, 13], kind))
    fluid = blink.fluids["IRF"]
    assert (blink.status, blink.unusable) == ("ok", [13, 14]) and "bridged" in blink.notes[0]
    assert (fluid.nl.value, fluid.lesions.value) == (pytest.approx(13 * 200 * VOXEL_NL), 1)
    assert fluid.etdrs_nl["central"] is None
    assert fluid.etdrs_nl["outer_superior"].value == whole.fluids["IRF"].etdrs_nl["outer_superior"].value
    assert blink.coverage["central"] < 0.5
    change = pd.read_csv(tmp_path / "out/followup/change.csv").query("`class` == 'IRF'")
    assert change.value.tolist() == pytest.approx([13 * 200 * VOXEL_NL] * 2)
    assert change.change.isna().all() and "not seen" in change.note.iloc[1]


def test_a_lesion_wholly_under_a_blink_is_not_dry(segment, tmp_path):
    segment(with_blink(raster(12, 14), [12, 13]))
    row = summary(tmp_path / "out").iloc[0]
    assert (row.status, row.irf_px, row.irf_nl, row.irf_lesions) == ("ok", "", "", "")


def test_one_lost_bscan_of_a_dense_raster_is_bridged_everywhere(segment, tmp_path):
    exam = raster(12, 38, count=50)
    whole, blink = segment(exam, with_blink(exam, [25]))
    assert blink.fluids["IRF"].etdrs_nl["central"].value == pytest.approx(
        whole.fluids["IRF"].etdrs_nl["central"].value
    )
    assert blink.coverage["central"] < 0.9 and "bridged" in blink.notes[0]
    assert pd.read_csv(tmp_path / "out/followup/change.csv").change.dropna().tolist() == pytest.approx(
        [0] * 4
    )


def test_a_stack_without_a_spacing_is_bridged_too(segment):
    (result,) = segment(with_blink(raster(), [12, 13]), write=write_tiff, suffix="tif")
    assert result.fluids["IRF"].px.value == 13 * 200


def test_a_flagged_scan_keeps_its_mask_and_page_but_no_amount(segment, tmp_path):
    (result,) = segment(with_blink(raster(), [0, 1, 2, 3]))
    out = tmp_path / "out"
    assert result.status == "flagged" and (out / result.mask).exists()
    assert "4 of 25 B-scans are not usable" in (out / result.report).read_text()
    assert set(summary(out).filter(regex="_(px|mm2|nl|lesions)$").iloc[0]) == {""}
    assert pd.read_csv(out / "measurements.csv")[["value", "low", "high"]].isna().all(axis=None)
    assert "nL" not in (out / "index.html").read_text()


@pytest.mark.parametrize(
    "steps",
    [(0.04, 0.5, 2.5), (0.04, 0.05, 0.25), (0.004, 0.5, 0.25), (0.004, 0.05, 2.5), (0.0004, 0.005, 0.025)],
)
def test_an_impossible_spacing_is_flagged_and_leaves_only_pixels(segment, tmp_path, steps):
    (result,) = segment(Exam(raster().pixels, *steps))
    row = summary(tmp_path / "out").iloc[0]
    assert (row.status, row.irf_px, row.irf_mm2, row.irf_nl) == ("flagged", "2600", "", "")
    assert "spacing" in result.error
    assert set(pd.read_csv(tmp_path / "out/measurements.csv").dropna(subset="value").unit) == {
        "px",
        "lesions",
    }


def test_a_flagged_scan_gets_no_class_and_a_blink_is_left_out_of_a_pool(classifier, tmp_path):
    pixels = simulate(0, (5, 96, 128)).pixels
    pixels[1] = 0
    scans = save(tmp_path / "blank.png", pixels[1]), write_opt(tmp_path / "a.dcm", Exam(pixels))
    blank, pooled = octwave.classify(scans, tmp_path / "out", model=classifier.model, pool=3)
    row = summary(tmp_path / "out").iloc[0]
    assert (row.status, row.label, row.p_membrane) == ("flagged", "", "")
    assert (tmp_path / "out" / blank.report).exists()
    assert (pooled.status, pooled.bscans) == ("ok", [3, 4])
