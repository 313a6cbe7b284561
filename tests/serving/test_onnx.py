import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from monai.bundle import ConfigParser
from monai.transforms import Resize

import octwave
from octwave import InputError
from octwave.bundle.tasks import LAYERS
from octwave.bundle.trained import METADATA
from octwave.data.channels import CHANNEL_COUNTS
from octwave.io import Spacing
from octwave.phantom import simulate
from octwave.serving.onnx import export_onnx
from octwave.serving.onnx.module import BScanModule
from octwave.serving.onnx.resize import smoothly_resized
from octwave.serving.onnx.steps import chain_of
from tiny import save

LOAD = {"_target_": "octwave.components.LoadBScand"}
BARE = {"preprocessing": {"_target_": "Compose", "transforms": [LOAD]}}


def edited(training, folder, **changes):
    model = shutil.copytree(training.model, folder / "model")
    path = model / "configs/inference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return model


def unlike_scans(rows, columns):
    """Three scans with their retinas at other depths, and with other brightness and noise."""
    random = np.random.default_rng(0)
    scans = []
    for seed, (above, gain, noise) in enumerate([(0, 1, 0), (70, 0.5, 2), (30, 0.8, 15)]):
        retina = simulate(20 + seed, (1, rows - 70, columns)).pixels[0]
        scan = gain * np.pad(retina, ((above, 70 - above), (0, 0)), mode="edge")
        scans.append(random.normal(scan, noise).clip(0, 255).astype(np.uint8))
    return np.stack(scans)


def probabilities(file, scans, **more):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    return session.run(["probabilities"], {"image": scans[:, None].astype(np.float32), **more})[0]


def properties(file):
    return {each.key: each.value for each in onnx.load(file).metadata_props}


@pytest.fixture(scope="module")
def six_channels(segmenter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("six")
    model = edited(segmenter, folder, untaught=[2])
    return model, export_onnx(model, folder / "out")


@pytest.mark.parametrize(("size", "pixel_mm"), [((171, 150), ()), ((256, 129), (0.006, 0.02))])
def test_a_segmenter_treats_each_scan_of_a_batch_as_the_bundle_does(six_channels, size, pixel_mm):
    model, exported = six_channels
    config = json.loads((model / "configs/inference.json").read_text())
    config |= {"model": model, "clean_borders": False, "device": "cpu", "precision": "fp32"}
    pipeline = ConfigParser(config).get_parsed_content("loaded_model").predict
    scans = unlike_scans(*size)
    found = probabilities(exported.path, scans, **{"pixel_mm": np.float32(pixel_mm)} if pixel_mm else {})
    expected = np.stack([pipeline(scan, Spacing(*pixel_mm))["pred"] for scan in scans])
    assert config["channels"] == "six"
    assert (expected[:, 1:].sum(axis=1) == 0).any(), "no row was cropped"
    assert expected[:, 1:].max() > 0.3
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert not found[:, 2].any()


def test_a_blank_scan_gives_probabilities(six_channels):
    found = probabilities(six_channels[1].path, np.stack([np.zeros((32, 33)), np.full((32, 33), 90)]))
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(found[0], found[1])


def test_the_file_stands_alone_and_says_what_it_leaves_out(six_channels):
    model, exported = six_channels
    assert list(exported.path.parent.iterdir()) == [exported.path]
    onnx.checker.check_model(exported.path, full_check=True)
    image, _ = onnx.load(exported.path).graph.input
    sides = [side.dim_param or side.dim_value for side in image.type.tensor_type.shape.dim]
    assert sides == ["batch", 1, "rows", "columns"]
    stated = properties(exported.path)
    assert json.loads(stated["classes"]) == ["background", "IRF", "SRF", "PED"]
    assert list(json.loads(stated["steps_outside"])) == ["CleanBordersd", "FluidMaskd"]
    assert "DTCWTEdgeChannelsd" in stated["steps_inside"]
    assert "research purposes only" in stated["intended_use"]
    content = exported.path.read_bytes()
    for trace in (model.parent, sys.prefix, octwave.__path__[0], "module.py", "site-packages"):
        assert str(trace).encode() not in content


def test_a_classifier_gives_what_classify_does(classifier, tmp_path, capfd):
    settings = {"clean_borders": False, "crop": 0.5, "denoise": "db2", "temperature": 0.05}
    model = edited(classifier, tmp_path, **settings)
    metadata = json.loads((model / METADATA).read_text())
    metadata["octwave"]["demonstration"] = True
    (model / METADATA).write_text(json.dumps(metadata))
    exported = octwave.export(tmp_path / "onnx", model=model)
    assert "DEMONSTRATION" in exported.summary()
    assert capfd.readouterr() == ("", "")
    assert exported.steps_outside == {}
    assert properties(exported.path)["demonstration"] == "true"

    scans = unlike_scans(333, 415)
    files = [save(tmp_path / f"scans/{number}.png", scan) for number, scan in enumerate(scans)]
    results = octwave.classify(files, tmp_path / "out", model=model, precision="fp32")
    expected = np.log([[each.probabilities[name] for name in exported.classes] for each in results])
    assert np.ptp(expected, axis=0).max() > 0.01, "the scans look alike to the model"
    np.testing.assert_allclose(np.log(probabilities(exported.path, scans)), expected, atol=2e-4)


@pytest.mark.parametrize(("image_size", "use_layers"), [(None, True), (None, False), ((65, 96), True)])
@pytest.mark.parametrize("channels", ["plain", "seven", "concatenate", "undecimated", "L1"])
def test_the_traced_module_is_the_pipeline(segmenter, tmp_path, channels, image_size, use_layers):
    network = {"_target_": "torch.nn.Conv2d", "in_channels": CHANNEL_COUNTS[channels], "out_channels": 4}
    settings = {"channels": channels, "image_size": image_size, "use_layers": use_layers}
    model = edited(segmenter, tmp_path, network=network | {"kernel_size": 1}, **settings)
    pipeline, scan = octwave.load_model(model, precision="fp32"), unlike_scans(171, 75)[1]
    chain = chain_of(pipeline)
    with torch.no_grad():
        found, *_ = BScanModule(chain)(torch.tensor(scan[None]).float(), torch.zeros(2), [])
    expected = replace(pipeline, preprocessing=chain.preprocessing).predict(scan, Spacing())["pred"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_layer_model_gives_its_boundaries(tmp_path):
    exported, scans = export_onnx(LAYERS.shipped_model, tmp_path), unlike_scans(171, 150)
    scans[2, :, :40] = 0
    (found,) = onnxruntime.InferenceSession(exported.path).run(None, {"image": np.float32(scans[:, None])})
    expected = (
        octwave.load_model(LAYERS.shipped_model, precision="fp32", clean_borders=False).segment(scans).layers
    )
    assert exported.classes == ("ILM", "RPE", "BM") and np.isnan(found[2, :, :30]).all()
    np.testing.assert_allclose(found.swapaxes(0, 1), expected, atol=0.01)


@pytest.mark.parametrize("size", [(64, 96), (40, 50), (65, 400), (500, 97), (301, 777)])
def test_resizing_is_monais(size):
    pixels = torch.rand(1, *size, generator=torch.Generator().manual_seed(0))
    expected = Resize((64, 96), mode="bilinear", anti_aliasing=True)(pixels)
    np.testing.assert_allclose(smoothly_resized(pixels, (64, 96)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "key", "steps"),
    [
        ("Flipd", "preprocessing", [LOAD, {"_target_": "Flipd", "keys": "image"}]),
        (
            "Resized",
            "preprocessing",
            [LOAD, {"_target_": "Resized", "keys": "image", "spatial_size": [64, 64]}],
        ),
        ("AsDiscreted", "postprocessing", [{"_target_": "AsDiscreted", "keys": "pred"}]),
    ],
)
def test_an_unknown_step_is_refused_by_name(segmenter, tmp_path, name, key, steps):
    model = edited(segmenter, tmp_path, **{key: {"_target_": "Compose", "transforms": steps}})
    with pytest.raises(InputError, match=f"the model's {name} has no ONNX form"):
        export_onnx(model, tmp_path / "out")


def test_an_unknown_inferer_is_refused(segmenter, tmp_path):
    model = edited(segmenter, tmp_path, inferer={"_target_": "SlidingWindowInferer", "roi_size": [64, 64]})
    with pytest.raises(InputError, match="SlidingWindowInferer has no ONNX form"):
        export_onnx(model, tmp_path / "out")


def test_swin_needs_a_fixed_size(segmenter, tmp_path):
    swin = {
        "_target_": "SwinUNETR",
        "in_channels": 6,
        "out_channels": 4,
        "feature_size": 12,
        "spatial_dims": 2,
    }
    with pytest.raises(InputError, match=r"SwinUNETR chooses its windows .* --image_size"):
        export_onnx(edited(segmenter, tmp_path, network=swin), tmp_path / "out")


class ChangesWithSize(torch.nn.Module):
    def forward(self, images):
        return torch.cat([0 * images] * 3 + [images if images.shape[2] % 2 else -images], dim=1)


class UsesNumPy(torch.nn.Module):
    def forward(self, images):
        return torch.from_numpy(images.numpy().repeat(4, axis=1))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (ChangesWithSize, "failed its check .*an output differs by 1"),
        (UsesNumPy, "cannot export .*UsesNumPy"),
    ],
)
def test_a_failure_leaves_no_file(segmenter, tmp_path, monkeypatch, capfd, network, message):
    monkeypatch.setattr("tiny.Faulty", network, raising=False)
    model = edited(segmenter, tmp_path, network={"_target_": "tiny.Faulty"}, **BARE)
    with pytest.raises(InputError, match=message):
        export_onnx(model, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r'pip install "\.\[export\]"'):
        export_onnx(tmp_path, tmp_path)
