"""A loaded model, on arrays, scans and files."""

import logging
import os
import threading
import warnings

import numpy as np
import pytest
from PIL import Image

import octwave
from oct_files import Exam, write_opt
from octwave import InputError
from octwave.io import read_scan
from octwave.io.guard import reading
from octwave.phantom import simulate
from tiny import save

PHANTOM = simulate(7, (2, 282, 512))
SPACING = (0.0039, 0.0117)


@pytest.fixture(scope="module")
def model():
    return octwave.load_model()


def test_an_array_a_scan_and_a_file_give_the_batchs_result_and_write_nothing(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bscan = simulate(7, (1, 282, 512)).pixels[0]
    file = save(tmp_path / "a.png", bscan)
    results = [model.segment(each, spacing=SPACING, eye="OS") for each in (bscan, read_scan(file), file)]
    assert list(tmp_path.iterdir()) == [file]
    assert [result.mask.shape for result in results] == [(282, 512), (1, 282, 512), (1, 282, 512)]
    (saved,) = octwave.segment(file, "out", model="shipped", spacing=SPACING)
    for result in results:
        np.testing.assert_array_equal(result.mask.squeeze(), Image.open(tmp_path / "out" / saved.mask))
        assert (result.fluids, result.eye, result.thickness) == (saved.fluids, "OS", saved.thickness)
        layers = Image.open(tmp_path / "out" / saved.layers)
        np.testing.assert_array_equal(result.layers.regions(282).squeeze(), layers)
        assert result.fluids["SRF"].mm2.value == pytest.approx((result.mask == 2).sum() * np.prod(SPACING))
    assert saved.fluids["SRF"].px.value > 0


def test_an_arrays_bscans_may_lie_along_another_axis(model):
    pixels = simulate(7, (3, 282, 512)).pixels
    usual = model.segment(pixels, probabilities=True)
    moved = model.segment(np.moveaxis(pixels, 0, 2), bscan_axis=2, probabilities=True)
    assert usual.mask.any()
    np.testing.assert_array_equal(moved.mask, np.moveaxis(usual.mask, 0, 2))
    np.testing.assert_array_equal(moved.probabilities, np.moveaxis(usual.probabilities, 1, 3))


def test_an_upside_down_arrays_maps_lie_as_it_does(model):
    upright, turned = (
        model.segment(each, probabilities=True) for each in (PHANTOM.pixels, PHANTOM.pixels[:, ::-1])
    )
    np.testing.assert_array_equal(turned.mask[:, ::-1], upright.mask)
    np.testing.assert_array_equal(turned.probabilities[:, :, ::-1], upright.probabilities)


def test_a_files_own_spacing_is_kept(model, tmp_path):
    result = model.segment(write_opt(tmp_path / "a.dcm", Exam(PHANTOM.pixels)), spacing=(0.002, 0.01, 0.1))
    assert result.spacing.axial == 0.004 and "own spacing" in result.notes[0]


def test_the_models_own_settings_are_honoured():
    assert not octwave.load_model(min_lesion_px=10**6).segment(PHANTOM.pixels[0]).mask.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.segment(np.zeros((64, 64, 3), np.uint8)), "grey pixels"),
        (lambda model: model.segment(PHANTOM.pixels, spacing=(3.9, 11.7)), "in mm"),
        (lambda model: model.segment(PHANTOM.pixels, eyes="OD"), "unknown option eyes"),
        (lambda model: model.classify(PHANTOM.pixels), "is a model of fluid_seg"),
        (lambda _: octwave.load_model(eye="OD"), "unknown setting eye"),
        (lambda _: octwave.load_model("nowhere"), "not a trained model"),
    ],
)
def test_a_wrong_call_is_named(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_reading_silences_only_its_own_thread(tmp_path, capfd, caplog):
    def speak(text):
        warnings.warn(text, stacklevel=1)
        logging.getLogger("pydicom").warning(text)

    with warnings.catch_warnings(record=True, action="always") as heard, reading(tmp_path):
        speak("reader")
        other = threading.Thread(target=speak, args=["other"])
        other.start()
        other.join()
        os.write(2, b"stderr")
    assert [str(each.message) for each in heard] == caplog.messages == ["other"]
    assert capfd.readouterr().err == "stderr"


def test_library_calls_leave_the_process_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("octwave.runtime.process.ctypes", None)
    before = dict(os.environ)
    assert octwave.segment(save(tmp_path / "a.png", PHANTOM.pixels[0]), tmp_path / "out")[0].status == "ok"
    assert dict(os.environ) == before
