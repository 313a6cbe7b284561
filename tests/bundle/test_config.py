"""Settings are resolved once, and what ran decides what a rerun keeps."""

import json
import re
import shutil

import monai.bundle
import pytest
import torch
from monai.bundle import ConfigWorkflow
from typer.testing import CliRunner

import octwave
from octwave import InputError, components
from octwave.bundle.config import built, loaded
from octwave.bundle.tasks import SEGMENTATION, TASKS
from octwave.bundle.trained import read_weights
from octwave.bundle.workflow import run_bundle
from octwave.cli import app
from octwave.phantom import simulate
from tiny import BUNDLES, SEGMENTER, save, summary

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture
def scan(tmp_path):
    return save(tmp_path / "a.png", simulate(7, (1, 282, 512)).pixels[0])


def fluid_px(folder):
    return summary(folder).filter(like="_px").astype(int).sum(axis=None)


@pytest.mark.parametrize("config", ["model/configs/inference.json", "inference.json"])
def test_a_models_own_setting_reruns_a_scan(scan, tmp_path, config):
    def run(**settings):
        places = {"data": str(scan), "output_dir": str(tmp_path / "out")}
        monai.bundle.run(
            config_file=str(BUNDLES / "fluid_seg" / config), logging_file=False, **places, **settings
        )
        return fluid_px(tmp_path / "out")

    assert (first := run()) > 0
    assert (run(min_lesion_px=100000), run()) == (0, first)


@pytest.mark.parametrize(
    "overlay",
    [
        {"network": {"_target_": "tiny.MidGreyIsFluid"}},
        {
            "preprocessing": {
                "_target_": "Compose",
                "transforms": [{"_target_": "octwave.components.LoadBScand"}],
            }
        },
    ],
    ids=["network", "transform"],
)
def test_an_overlay_reruns_a_scan(scan, tmp_path, overlay):
    (tmp_path / "overlay.json").write_text(json.dumps(overlay))
    amounts = []
    for overlays in ([], [tmp_path / "overlay.json"]):
        run_bundle(SEGMENTATION, "inference", *overlays, data=scan, output_dir=tmp_path / "out")
        amounts.append(fluid_px(tmp_path / "out"))
    assert amounts[0] != amounts[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_lesion_px": -1}, "--min_lesion_px cannot be -1"),
        ({"min_lesion": 5}, "did you mean --min_lesion_px"),
        ({"epochs": 5}, "unknown setting --epochs"),
        ({"noise_std": 160}, "only for training and evaluation"),
        ({"resample_to": [1, 1]}, "--resample_to cannot be"),
        ({"bundle_root": "missing"}, "missing is not a trained model"),
        ({"data": "b.png"}, "give the scans first"),
        ({"postprocessing": {"_target_": "Compose"}, "min_lesion_px": 9}, "--min_lesion_px has no effect"),
    ],
)
def test_a_models_own_settings_are_checked(scan, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        octwave.segment(scan, tmp_path / "out", **settings)


def test_an_overlays_own_key_reruns_a_scan_whatever_its_name(scan, tmp_path):
    config = str(SEGMENTATION.shipped_model / "configs/inference.json")
    given = {"data": str(scan), "output_dir": str(tmp_path / "out")}
    given["postprocessing::transforms::3::min_pixels"] = "@_size"
    amounts = []
    for size in (10, 100000):
        monai.bundle.run(config_file=config, logging_file=False, _size=size, **given)
        amounts.append(fluid_px(tmp_path / "out"))
    assert amounts[0] > amounts[1] == 0


def test_a_network_that_is_given_as_an_object_always_reruns_a_scan(scan, tmp_path):
    network = octwave.load_model().network
    octwave.segment(scan, tmp_path / "out", network=network)
    assert fluid_px(tmp_path / "out") > 0
    network.head.bias.data.chunk(4)[0].add_(1000)  # the background's
    octwave.segment(scan, tmp_path / "out", network=network)
    assert fluid_px(tmp_path / "out") == 0


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ('{"train::max_epochs": 7}', "train::max_epochs has no effect"),
        ('{"validate::key_metrik": 7}', "validate::key_metrik has no effect; .* key_metric"),
        ('{"train": {"handlers": []}}', "train is a section"),
        ('{"epochs": 7,}', "not a valid JSON"),
    ],
)
def test_a_mistaken_overlay_is_named(tmp_path, overlay, message):
    (tmp_path / "overlay.json").write_text(overlay)
    with pytest.raises(InputError, match=message):
        octwave.train("fluid_seg", output_dir=tmp_path, overlays=[tmp_path / "overlay.json"])


def test_a_models_config_refuses_another_models_weights(scan, tmp_path):
    other = shutil.copytree(SEGMENTATION.shipped_model, tmp_path / "other")
    workflow = ConfigWorkflow(
        str(BUNDLES / "fluid_seg/model/configs/inference.json"), logging_file=False, model=other
    )
    with pytest.raises(RuntimeError) as caught:
        workflow.initialize()
    assert "use its own config" in str(caught.value.__cause__)


@pytest.mark.parametrize("given", [{"channels": "six"}, {"filters": [16, 32, 48, 64, 96]}, {"levels": 2}])
def test_a_given_value_that_a_pretrained_model_rules_out_is_refused_even_if_it_is_the_default(
    given, tmp_path
):
    with pytest.raises(InputError, match=f"--{next(iter(given))} cannot be .* the pretrained model has"):
        octwave.train("fluid_seg", output_dir=tmp_path, pretrained="shipped", **given)


def test_a_value_that_is_not_given_is_inherited():
    assert loaded(SEGMENTATION, "train").settings.channels == "six"
    for given in ({}, {"channels": "PLAIN"}):
        settings = loaded(SEGMENTATION, "train", pretrained="shipped", **given).settings
        assert (settings.channels, settings.filters) == ("plain", (16, 32, 64, 96, 128))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_training_has_monais_properties_and_they_decide(task, tmp_path):
    workflow = ConfigWorkflow(str(BUNDLES / task / "train.json"), logging_file=False, workflow_type="train")
    workflow.initialize()
    assert workflow.check_properties() == []
    on_phantoms = workflow.max_epochs
    workflow.dataset_dir = str(tmp_path)
    workflow.initialize()
    assert workflow.max_epochs > on_phantoms
    workflow.max_epochs = 3
    workflow.initialize()
    settings = workflow.parser["resolved"].settings
    assert (settings.data, settings.epochs) == (tmp_path, 3)


@pytest.mark.slow
def test_a_workflow_whose_properties_were_read_still_trains(fluid_data, tmp_path):
    settings = SEGMENTER | {"dataset_dir": str(fluid_data), "output_dir": str(tmp_path)}
    config = str(BUNDLES / "fluid_seg/train.json")
    workflow = ConfigWorkflow(config, logging_file=False, workflow_type="train", **settings)
    workflow.initialize()
    assert workflow.check_properties() == []
    workflow.max_epochs = 1
    workflow.initialize()
    assert workflow.run()[-1].card.settings["epochs"] == 1


@pytest.mark.slow
def test_another_segmenter_trains_and_fine_tunes(fluid_data, tmp_path):
    network = {"_target_": "torch.nn.Conv2d", "in_channels": "@in_channels", "out_channels": "@num_classes"}
    settings = SEGMENTER | {"epochs": 1, "score_test": False}
    own = {"network_def": network | {"kernel_size": 1}}
    first = octwave.train("fluid_seg", fluid_data, tmp_path / "a", **settings | own)
    still = {"pretrained": first.model, "learning_rate": 1e-12}
    second = octwave.train("fluid_seg", fluid_data, tmp_path / "b", **settings | still)
    torch.testing.assert_close(read_weights(second.model), read_weights(first.model))


@pytest.mark.slow
def test_a_classifier_without_the_layer_gives_its_label_without_grad_cam(classifier, scan, tmp_path):
    (result,) = octwave.classify(scan, tmp_path / "out", model=classifier.model, **{"attention::layer": "x"})
    assert (result.status, result.gradcam) == ("ok", None)
    assert result.label and "has no layer x" in result.notes[-1]
    with pytest.raises(InputError, match="--temperature cannot be 0"):
        octwave.classify(scan, tmp_path / "out", model=classifier.model, temperature=0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("segment a.png -o out -model old", "belongs to no setting"),
        ("evaluate --data a.csv -o out --model a --model b", "one model at a time"),
    ],
)
def test_the_command_refuses_what_it_would_drop(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, words.split())
    assert result.exit_code == 1 and message in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_training_runs_without_a_workflow(fluid_data, tmp_path):
    resolved = loaded(SEGMENTATION, "train", dataset_dir=fluid_data, bundle_root=tmp_path, **SEGMENTER)
    with built(resolved.parser(), "workspace", "training") as (_, training):
        assert training.run().model == tmp_path / "runs/fluid_seg/model"


def test_configs_name_only_the_stable_modules_and_each_component_exists():
    text = "".join(file.read_text() for file in BUNDLES.rglob("*.json") if file.name != "metadata.json")
    assert set(re.findall(r"\boctwave\.(\w+)", text)) == {"components", "networks"}
    used = set(re.findall(r"components\.(\w+)", text))
    assert used == set(components.__all__)
    assert all(callable(getattr(components, name)) for name in used)
