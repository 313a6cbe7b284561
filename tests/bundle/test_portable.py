"""Trained models, and the shipped one, under MONAI's own bundle commands."""

import json
import shutil

import monai.bundle
import pytest
import torch

from octwave.bundle.tasks import SEGMENTATION
from octwave.bundle.trained import METADATA, TrainedModel, read_weights
from octwave.bundle.writing import write_card
from octwave.data.channels import CHANNEL_COUNTS
from octwave.phantom import simulate
from tiny import save, summary

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")

INFERENCE = "configs/inference.json"
SCAN = simulate(7).pixels[0]


@pytest.fixture(params=["segmenter", "classifier", "shipped"])
def moved(request, tmp_path):
    model = (
        SEGMENTATION.shipped_model
        if request.param == "shipped"
        else request.getfixturevalue(request.param).model
    )
    return shutil.copytree(model, tmp_path / "another site" / "renamed")


def read(path):
    return json.loads(path.read_text())


def test_the_metadata_has_what_monais_specification_requires(moved):
    metadata = read(moved / METADATA)
    texts = "schema version monai_version pytorch_version numpy_version task description authors copyright"
    assert all(isinstance(metadata[key], str) for key in texts.split())
    assert "octwave" in metadata["required_packages_version"]
    contract = metadata["network_data_format"]
    for tensor in (contract["inputs"]["image"], contract["outputs"]["pred"]):
        assert {"type", "format", "spatial_shape", "dtype", "value_range"} <= tensor.keys()
        assert list(tensor["channel_def"]) == [str(number) for number in range(tensor["num_channels"])]


@pytest.mark.parametrize("network", ["network_def", "network"])
def test_verify_net_in_out_passes_and_can_fail(moved, monkeypatch, network):
    monkeypatch.chdir(moved)
    monai.bundle.verify_net_in_out(network, str(METADATA), INFERENCE)
    wrong = {"_meta_::network_data_format::outputs::pred::num_channels": 9}
    with pytest.raises(ValueError, match="output channel number"):
        monai.bundle.verify_net_in_out(network, str(METADATA), INFERENCE, **wrong)


def test_it_runs_from_another_folder(moved, tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "work/scan.png", SCAN).parent)
    monai.bundle.run(
        config_file=str(moved / INFERENCE), data="scan.png", output_dir="out", logging_file=False
    )
    assert summary(tmp_path / "work/out").status.tolist() == ["ok"]


def test_monai_loads_the_network_with_its_weights(moved):
    network = monai.bundle.load(moved.name, bundle_dir=moved.parent, workflow_type="inference", device="cpu")
    torch.testing.assert_close(dict(network.state_dict()), read_weights(moved))


def assert_true_contract(model):
    image = read(model / METADATA)["network_data_format"]["inputs"]["image"]
    parser = monai.bundle.ConfigParser(read(model / INFERENCE) | {"bundle_root": SEGMENTATION.shipped_model})
    given = parser.get_parsed_content("preprocessing")({"image": SCAN})["image"]
    assert len(set(image["channel_def"].values())) == image["num_channels"] == len(given)
    assert all(
        side in ("*", true) for side, true in zip(image["spatial_shape"], given.shape[1:], strict=True)
    )
    low, high = image["value_range"] or (-torch.inf, torch.inf)
    assert low <= given.min() <= given.max() <= high
    return image


def test_the_stated_input_is_what_the_network_gets(moved):
    is_resized = TrainedModel(moved).card.task == "erm_cls"
    assert assert_true_contract(moved)["spatial_shape"] == ([64, 96] if is_resized else ["*", "*"])


@pytest.mark.parametrize("channels", CHANNEL_COUNTS)
def test_each_kind_of_channels_is_stated(segmenter, tmp_path, channels):
    settings = {"channels": channels, "image_size": [65, 96]}
    card = segmenter.card.model_copy(update={"settings": segmenter.card.settings | settings})
    write_card(tmp_path, card, CHANNEL_COUNTS[channels])
    (tmp_path / INFERENCE).write_text(json.dumps(read(segmenter.model / INFERENCE) | settings))
    image = assert_true_contract(tmp_path)
    assert "*" not in image["spatial_shape"]
    assert ("DTCWT" in image["channel_def"]["0"]) == (channels != "plain")


def test_the_shipped_configs_keep_in_step_with_a_new_models(segmenter):
    shipped, new = read(SEGMENTATION.shipped_model / INFERENCE), read(segmenter.model / INFERENCE)
    for key in json.loads((SEGMENTATION.folder / "inference.json").read_text()):
        assert shipped[key] == new[key], key


def test_a_config_run_from_its_own_folder_takes_its_own_weights(segmenter, tmp_path, monkeypatch):
    monkeypatch.chdir(segmenter.model / "configs")
    scan = save(tmp_path / "scan.png", SCAN)
    monai.bundle.run(config_file="inference.json", data=str(scan), output_dir=tmp_path, logging_file=False)
    assert TrainedModel(segmenter.model).identity in (tmp_path / "index.html").read_text()
