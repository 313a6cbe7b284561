import gzip
import json

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK
from PIL import Image

import octwave
from label.running import LABEL_INFO, SLICER, geometry, read, voxels
from oct_files import BIRTH_DATE, FAMILY_NAME, Exam

SOURCES = {
    "picture": ("picture.png", 0),
    "oblique": ("oblique.nii.gz", 0),
    "stack": ("stack.tif", 0),
    "clinic/device": ("clinic/device.vol", 0),
    "clinic/opt": ("clinic/opt.dcm", 0),
    "series": ("series", 0),
    "both_series0": ("both.e2e", 0),
    "both_series1": ("both.e2e", 1),
}


@pytest.fixture(scope="module")
def segmented(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmented")
    results = octwave.segment({server.studies / source for source, _ in SOURCES.values()}, folder)
    return folder, {
        (result.scan.relative_to(server.studies).as_posix(), result.series): result for result in results
    }


def view(server, image, folder):
    file = folder / server.http.get("/datastore/image/info", params={"image": image}).json()["name"]
    file.write_bytes(server.http.get("/datastore/image", params={"image": image}).content)
    return file


def test_info_lists_the_models_the_scans_and_what_was_skipped(server):
    info = server.client.info()
    assert info["labels"] == ["IRF", "SRF", "PED"]
    assert {name: model["type"] for name, model in info["models"].items()} == {
        "fluid_seg": "segmentation",
        "erm_cls": "classification",
    }
    assert info["trainers"]["fluid_seg"]["config"]["epochs"] == 20
    assert {*SOURCES, "blank"} <= server.client.datastore()["objects"].keys()
    damaged, fundus = info["datastore"]["skipped"]
    assert "damaged.png cannot be read" in damaged
    assert "fundus photograph" in fundus


@pytest.mark.parametrize("image", SOURCES)
def test_a_proposal_is_segments_mask_on_the_viewers_grid(server, segmented, image, tmp_path):
    folder, results = segmented
    expected = results[SOURCES[image]]
    file, params = server.client.infer("fluid_seg", image, dict(SLICER))
    mask = read(file)
    assert file.endswith(".nrrd")
    assert mask.GetPixelID() == SimpleITK.sitkUInt8
    assert voxels(mask).any()
    np.testing.assert_array_equal(voxels(mask), voxels(folder / expected.mask))
    assert geometry(mask) == pytest.approx(geometry(read(view(server, image, tmp_path))), abs=1e-5)
    assert params["label_names"] == {"IRF": 1, "SRF": 2, "PED": 3}
    assert params["fluids"] == expected.model_dump(mode="json")["fluids"]
    assert params["volumes_nl"] == {name: each.nl and each.nl.value for name, each in expected.fluids.items()}
    assert (params["eye"], params["fovea_source"]) == (expected.eye, expected.fovea_source)
    assert params["thickness"] == expected.thickness.model_dump(mode="json")


@pytest.mark.parametrize("extension", [".nrrd", ".seg.nrrd", ".nii.gz", ".nii", ".mha"])
@pytest.mark.parametrize("image", ["picture", "oblique"])
def test_each_format_overlays_the_original_file(server, image, extension, tmp_path):
    source = read(server.studies / SOURCES[image][0])
    file, _ = server.client.infer(
        "fluid_seg", image, {"result_extension": extension, "result_dtype": "uint16"}
    )
    assert read(file).GetPixelID() == SimpleITK.sitkUInt16
    assert geometry(read(file)) == pytest.approx(geometry(source), abs=1e-5)
    np.testing.assert_array_equal(voxels(view(server, image, tmp_path)), voxels(source))


def test_a_dicom_mask_lies_where_its_frames_do(server, tmp_path):
    dataset = pydicom.dcmread(server.studies / "clinic/opt.dcm")
    mask = read(server.client.infer("fluid_seg", "clinic/opt", dict(SLICER))[0])
    shown = voxels(view(server, "clinic/opt", tmp_path))
    for frame, groups in zip(dataset.pixel_array, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        place = [float(mm) for mm in groups.PlanePositionSequence[0].ImagePositionPatient]
        column, row, bscan = mask.TransformPhysicalPointToContinuousIndex(place)
        assert (column, row, bscan) == pytest.approx((0, 0, round(bscan)), abs=1e-3)
        np.testing.assert_array_equal(shown[round(bscan)], frame)
    assert mask.GetSpacing() == pytest.approx((0.02, 0.008, 0.06), rel=1e-4)


def test_other_outputs_and_an_upload_give_the_same_mask(server, tmp_path):
    file, params = server.client.infer("fluid_seg", "picture", {"result_extension": ".png"})
    mask = np.asarray(Image.open(file))
    sent, _ = server.client.infer("fluid_seg", "", {}, file=str(server.studies / "picture.png"))
    np.testing.assert_array_equal(voxels(sent), mask)
    assert server.http.post("/infer/fluid_seg?image=picture&output=json").json() == params
    (tmp_path / "bare.nii.gz").write_bytes(
        server.http.post("/infer/fluid_seg?image=picture&output=image").content
    )
    np.testing.assert_array_equal(voxels(tmp_path / "bare.nii.gz"), mask)
    named, _ = server.client.infer("fluid_seg", "picture", {"result_extension": ".seg.nrrd"})
    assert nrrd.read_header(named)["Segment1_Name"] == "SRF"


@pytest.mark.parametrize("image", ["stack", "picture"])
def test_an_unknown_spacing_stays_unknown_even_in_the_viewers_copy(server, image, tmp_path):
    for file in (None, str(view(server, image, tmp_path))):
        _, params = server.client.infer("fluid_seg", image, {}, file=file)
        assert set(params["volumes_nl"].values()) == {None}
        assert params["spacing"]["lateral"] is None
        assert any("spacing is unknown" in note for note in params["notes"])


def test_empty_rows_and_blank_scans_are_not_taken_for_doubt(server):
    samples = [server.client.next_sample("uncertainty", {}) for _ in server.client.datastore()["objects"]]
    assert 0 < samples[0]["uncertainty"] < 0.02
    assert (samples[-1]["id"], samples[-1]["uncertainty"]) == ("blank", 0)


def test_a_blank_scan_is_flagged(server):
    _, params = server.client.infer("fluid_seg", "blank", {})
    assert params["status"] == "flagged"
    assert params["fluids"]["IRF"]["px"] is None


@pytest.mark.parametrize("image", ["picture", "clinic/device"])
def test_classification_equals_classify(server, classifier, image, tmp_path):
    (expected,) = octwave.classify(server.studies / SOURCES[image][0], tmp_path, model=classifier.model)
    file, params = server.client.infer("erm_cls", image, {})
    assert file is None
    assert json.loads(params)["label"] == expected.label
    assert json.loads(params)["probabilities"] == pytest.approx(expected.probabilities, abs=1e-6)


@pytest.mark.parametrize("image", ["picture", "oblique", "clinic/device", "series"])
def test_a_proposal_comes_back_as_it_went_out_whatever_its_numbering(server, image, tmp_path):
    proposal = read(server.client.infer("fluid_seg", image, dict(SLICER))[0])
    drawn = SimpleITK.ChangeLabel(proposal, {1: 3, 3: 1})
    drawn = SimpleITK.JoinSeries([drawn]) if drawn.GetDimension() == 2 else drawn
    SimpleITK.WriteImage(drawn, tmp_path / "drawn.nii.gz")
    label_info = [{"name": each["name"], "idx": 4 - each["idx"]} for each in reversed(LABEL_INFO)]
    server.client.save_label(image, str(tmp_path / "drawn.nii.gz"), "draft", {"label_info": label_info})
    saved = server.client.download_label(image, "draft")
    np.testing.assert_array_equal(voxels(saved), voxels(proposal))
    assert geometry(read(saved)) == pytest.approx(geometry(proposal), abs=1e-5)


def test_a_volume_from_the_viewer_joins_the_studies_but_replaces_nothing(server, tmp_path):
    pixels = voxels(server.studies / "picture.png")[:, ::-1]
    nibabel.save(nibabel.Nifti1Image(pixels.T, np.eye(4)), tmp_path / "own.nii.gz")
    for _ in range(2):
        assert server.client.upload_image(str(tmp_path / "own.nii.gz"), "My scan") == {"image": "My scan"}
    assert voxels(server.client.infer("fluid_seg", "My scan", {})[0]).any()
    for image, reason in {
        "picture": "another scan",
        "PICTURE": "another scan",
        "../out": "cannot be an id",
    }.items():
        files = {"file": ("own.nii.gz", (tmp_path / "own.nii.gz").read_bytes())}
        reply = server.http.put("/datastore/image", params={"image": image}, files=files)
        assert (reply.status_code, reason in reply.text) == (400, True)


def test_nothing_of_the_patient_is_shown(server, tmp_path):
    shown = [server.client.info(), server.client.datastore(), server.log.read_text()]
    for image in ("clinic/opt", "clinic/device", "both_series0"):
        shown += [server.client.infer(model, image, {}) for model in ("fluid_seg", "erm_cls")]
        shown.append(gzip.decompress(view(server, image, tmp_path).read_bytes())[:352])
    assert not [word for word in (FAMILY_NAME, BIRTH_DATE, Exam.patient) if word in str(shown)]
