"""An ellipsoid of known size, from the file to the table."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import octwave
from oct_files import (
    ALL_VOLUMES,
    FULLY_DESCRIBED,
    WITH_SPACING,
    Exam,
    opt_dataset,
    save_dicom,
    write_opt,
    write_zeiss,
)
from octwave.io import read_mask, read_scan
from octwave.measure.fluid import count_lesions
from tiny import slab, square_lesion, summary

RADII = 0.39, 0.12, 0.345  # across, in depth, and from one B-scan to the next
TRUE_NL = 4 / 3 * math.pi * math.prod(RADII) * 1000
RIGHT, UP = (1.0, 0), (0, 2.25)


def exam_with_ellipsoids(*centres, shape=(61, 96, 150), width=6.0, positions=None, **header):
    """A centre is in mm to the right and upwards (superior) in fundus view."""
    bscans, rows, columns = shape
    exam = Exam(None, 1.2 / rows, width / columns, width / (bscans - 1), positions=positions, **header)
    offsets = np.array(positions) if positions else np.arange(bscans) * exam.slice
    up = (offsets[-1] / 2 - offsets)[:, None, None] * (1 if exam.first_bscan == "superior" else -1)
    depth = (np.arange(rows)[:, None] + 0.3 - rows / 2) * exam.axial
    right = (np.arange(columns) + 0.5 - columns / 2) * exam.lateral
    place = (right - 1j * up) * exam.heading
    right, up = place.real, -place.imag
    inside = [
        ((right - x) / RADII[0]) ** 2 + (depth / RADII[1]) ** 2 + ((up - y) / RADII[2]) ** 2 < 1
        for x, y in centres
    ]
    return replace(exam, pixels=slab(np.any(inside, axis=0)))


def sectors(result):
    grid = result.fluids["IRF"].etdrs_nl
    return {name: amount and amount.value for name, amount in grid.items() if amount is None or amount.value}


def expected_sectors(eye, rel=0.02):
    side = "nasal" if eye == "OD" else "temporal"
    volumes = {f"inner_{side}": 1, "outer_superior": 1, "central_3mm": 1, "central_6mm": 2}
    return pytest.approx({name: count * TRUE_NL for name, count in volumes.items()}, rel=rel)


@pytest.mark.slow
@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("order", ["superior", "inferior"])
@pytest.mark.parametrize("name", ALL_VOLUMES)
def test_volume_and_sector_through_every_format(exact_model, tmp_path, name, eye, order):
    exam = exam_with_ellipsoids(RIGHT, UP, eye=eye, first_bscan=order)
    path = ALL_VOLUMES[name](tmp_path / name, exam)
    options = {} if name in FULLY_DESCRIBED else {"eye": eye, "first_bscan": order}
    if name not in WITH_SPACING:
        options["spacing"] = exam.axial, exam.lateral, exam.slice
    (result,) = octwave.segment(path, tmp_path / "out", model=exact_model, **options)
    assert (result.status, result.eye, len(result.notes)) == ("ok", eye, name == "scan.E2E")
    assert float(summary(tmp_path / "out").irf_nl[0]) == pytest.approx(2 * TRUE_NL, rel=0.02)
    assert sectors(result) == expected_sectors(eye)
    assert result.fluids["IRF"].lesions.value == 2
    np.testing.assert_array_equal(
        read_mask(tmp_path / "out" / result.mask, read_scan(path)), exam.pixels == 120
    )


@pytest.mark.parametrize(("eye", "order"), [("OD", "inferior"), ("OS", "superior")])
def test_a_zeiss_cube_and_a_folder_of_slices(exact_model, tmp_path, eye, order):
    cube = exam_with_ellipsoids(RIGHT, UP, shape=(61, 1024, 150), eye=eye, first_bscan=order)
    stack = exam_with_ellipsoids(RIGHT, UP, eye=eye, first_bscan=order)
    (tmp_path / "slices").mkdir()
    for number, bscan in enumerate(stack.pixels):
        Image.fromarray(bscan).save(tmp_path / f"slices/{number}.png")
    for path, exam in {write_zeiss(tmp_path, cube): cube, tmp_path / "slices": stack}.items():
        options = {"spacing": (exam.axial, exam.lateral, exam.slice), "eye": eye, "first_bscan": order}
        (result,) = octwave.segment(path, tmp_path / "out", model=exact_model, volume=True, **options)
        assert sectors(result) == expected_sectors(eye)


@pytest.mark.slow
@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("name", FULLY_DESCRIBED)
def test_a_lesion_keeps_its_sector_whichever_way_the_raster_runs(exact_model, tmp_path, name, eye):
    ways = [(turn, order) for turn in (90, 180, 270, 7, 45, 120) for order in ("superior", "inferior")]
    paths = []
    for turn, order in ways:
        (folder := tmp_path / f"{turn}-{order}").mkdir()
        exam = exam_with_ellipsoids(RIGHT, UP, shape=(31, 96, 100), eye=eye, first_bscan=order, turn=turn)
        paths.append((FULLY_DESCRIBED[name](folder / name, exam), exam))
    results = octwave.segment([path for path, _ in paths], tmp_path / "out", model=exact_model)
    for result, (path, exam) in zip(results, paths, strict=True):
        assert sectors(result) == expected_sectors(eye, rel=0.08), path
        mask = read_mask(tmp_path / "out" / result.mask)
        np.testing.assert_array_equal(mask, exam.pixels == 120)


def test_a_slanting_raster_on_a_distorted_localizer_has_no_named_sectors(exact_model, tmp_path):
    dataset = opt_dataset(exam_with_ellipsoids(RIGHT, turn=30), geometry="localizer")
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        location = frame.OphthalmicFrameLocationSequence[0]
        location.ReferenceCoordinates = (np.array(location.ReferenceCoordinates) / (4, 1, 4, 1)).tolist()
    path = save_dicom(tmp_path / "a.dcm", dataset)
    (result,) = octwave.segment(path, tmp_path / "out", model=exact_model, first_bscan="superior")
    known = {name for name, amount in result.fluids["IRF"].etdrs_nl.items() if amount}
    assert known == {"central", "central_1mm", "central_3mm", "central_6mm"}
    assert result.fluids["IRF"].nl.value == pytest.approx(TRUE_NL, rel=0.02)


def test_a_vertical_raster_without_positions_knows_only_superior_and_inferior(exact_model, tmp_path):
    exam = exam_with_ellipsoids(RIGHT, UP, turn=270)
    dataset = opt_dataset(exam)
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        del frame.PlanePositionSequence
    (result,) = octwave.segment(save_dicom(tmp_path / "a.dcm", dataset), tmp_path / "out", model=exact_model)
    found = sectors(result)
    assert found["outer_superior"] == pytest.approx(TRUE_NL, rel=0.02)
    assert (found["inner_nasal"], found["inner_temporal"]) == (None, None)


def test_uneven_bscans_count_by_their_own_positions(exact_model, tmp_path):
    positions = tuple(np.r_[np.arange(0, 1.2, 0.04), np.arange(1.2, 6.01, 0.4)])
    path = write_opt(tmp_path / "uneven.dcm", exam_with_ellipsoids(UP, positions=positions))
    (result,) = octwave.segment(path, tmp_path / "out", model=exact_model)
    assert sectors(result)["outer_superior"] == pytest.approx(TRUE_NL, rel=0.02)


def test_a_gap_between_bscans_is_not_scanned(exact_model, tmp_path):
    positions = tuple(np.r_[np.arange(0, 1.8, 0.1), np.arange(4.3, 6.01, 0.1)])
    path = write_opt(tmp_path / "gap.dcm", exam_with_ellipsoids(UP, positions=positions))
    (result,) = octwave.segment(path, tmp_path / "out", model=exact_model)
    assert (sectors(result)["central"], result.fluids["IRF"].nl) == (None, None)
    assert sectors(result)["outer_superior"] == pytest.approx(TRUE_NL, rel=0.02)


def test_a_dense_raster_asks_for_its_axis(exact_model, tmp_path):
    path = ALL_VOLUMES["scan.nii"](tmp_path / "a.nii", Exam(square_lesion(shape=(9, 96, 128)), slice=0.011))
    assert "--bscan-axis" in octwave.segment(path, tmp_path / "out", model=exact_model)[0].error
    assert octwave.segment(path, tmp_path / "out", model=exact_model, bscan_axis=2)[0].shape == (9, 96, 128)


def test_the_grid_follows_a_given_fovea_and_leaves_what_is_not_scanned_unknown(exact_model, tmp_path):
    path = write_opt(tmp_path / "scan.dcm", exam_with_ellipsoids(RIGHT))
    (result,) = octwave.segment(path, tmp_path / "out", model=exact_model, fovea="100.5,31")
    found = sectors(result)
    assert found["central"] == pytest.approx(TRUE_NL, rel=0.02)
    assert {name for name in found if found[name] is None} == {"outer_nasal", "central_6mm"}
    assert "centred on the given fovea" in (tmp_path / "out" / result.report).read_text()
    table = pd.read_csv(tmp_path / "out/measurements.csv").set_index(["class", "region"]).value.sort_index()
    assert math.isnan(table["IRF", "outer_nasal"].item())
    assert table["IRF", "outer_temporal"].item() == 0


def test_an_unknown_eye_order_or_spacing_is_never_invented(exact_model, tmp_path):
    exam = exam_with_ellipsoids(RIGHT)
    paths = [ALL_VOLUMES[name](tmp_path / name, exam) for name in ("scan.nii", "scan.tif")]
    spaced, bare = octwave.segment(paths, tmp_path / "out", model=exact_model)
    known = {name for name, amount in spaced.fluids["IRF"].etdrs_nl.items() if amount}
    assert known == {"central", "central_1mm", "central_3mm", "central_6mm"}
    assert "--eye" in spaced.notes[0]
    assert "--spacing" in bare.notes[0]
    row = summary(tmp_path / "out").iloc[1]
    assert (row.eye, row.irf_px, row.irf_mm2, row.irf_nl) == ("", str((exam.pixels == 120).sum()), "", "")


def test_change_is_over_the_area_that_all_visits_cover(exact_model, tmp_path):
    write_opt(tmp_path / "wide.dcm", exam_with_ellipsoids(RIGHT, UP, (-1, 0)))
    write_opt(tmp_path / "small.dcm", exam_with_ellipsoids(RIGHT, width=3.0, first_bscan="inferior"))
    rows = ["image;patient;eye;date", "small.dcm;007;right;13/03/2024", "wide.dcm;007;OD;01/02/2024"]
    (tmp_path / "visits.csv").write_text("\n".join(rows))
    octwave.segment(tmp_path / "visits.csv", tmp_path / "out", model=exact_model)
    change = pd.read_csv(tmp_path / "out/followup/change.csv", dtype={"patient": str}).query(
        "`class` == 'IRF'"
    )
    assert (change.date.tolist(), change.patient.tolist()) == (["2024-02-01", "2024-03-13"], ["007"] * 2)
    assert change.value.tolist() == pytest.approx([2 * TRUE_NL, TRUE_NL], rel=0.02)
    assert change.change.iloc[1] == pytest.approx(-TRUE_NL, rel=0.04)


def test_lesions_join_across_a_raster_but_not_across_a_star():
    found = np.zeros((3, 8, 8), bool)
    found[0:2, 1, 1] = found[1, 2, 2] = found[2, 6, 6] = True
    assert (count_lesions(found, np.zeros((3, 8))), count_lesions(found)) == (2, 3)


def test_lesions_join_at_their_height_above_bruchs_membrane():
    found, floors = np.zeros((2, 40, 8), bool), np.array([[20.0], [35]]).repeat(8, axis=1)
    found[0, 10:13, 2:5] = found[1, 25:28, 2:5] = True  # one lesion, in B-scans that the eye moved between
    assert (count_lesions(found, floors), count_lesions(found, 0 * floors)) == (1, 2)
    found[1] = found[0]
    assert (count_lesions(found, floors), count_lesions(found, 0 * floors)) == (2, 1)
