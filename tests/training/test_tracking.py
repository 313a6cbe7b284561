import os
import socket
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, Popen

import pandas as pd
import pytest
import requests
from mlflow import MlflowClient

import octwave
from octwave import InputError
from octwave.bundle.trained import TrainedModel
from tiny import BARE_SEGMENTER, BUNDLES, CLASSIFIER, SEGMENTER, bundle_command, flags, run


def only_run(uri):
    client = MlflowClient(uri)
    (found,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return found


def artifacts(client, run_id):
    return {each.path for each in client.list_artifacts(run_id)}


@pytest.fixture
def no_set_up():
    unset = ("MLFLOW_TRACKING_URI",)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {name: value for name, value in os.environ.items() if name not in unset} | {"PATH": path}


def test_a_run_holds_settings_curves_versions_and_model(segmenter, classifier, store):
    client = MlflowClient(store)
    logged = client.get_run(segmenter.mlflow_run_id)
    assert logged.info.status == "FINISHED"
    assert logged.data.params == {name: str(value) for name, value in segmenter.card.settings.items()}
    assert (logged.data.params["epochs"], logged.data.params["channels"]) == ("4", "six")
    assert {"version.torch", "version.monai", "data_fingerprint"} <= logged.data.tags.keys()
    curve = [
        point.value for point in client.get_metric_history(segmenter.mlflow_run_id, "val_dice_all_fluid")
    ]
    assert curve == pytest.approx(
        pd.read_csv(segmenter.model.parent / "history.csv").val_dice_all_fluid.tolist()
    )
    scores = logged.data.metrics
    assert (
        scores["test_dice_all_fluid_low"] < scores["test_dice_all_fluid"] < scores["test_dice_all_fluid_high"]
    )
    assert artifacts(client, segmenter.mlflow_run_id) == {"config.json", "examples.png", "model"}
    assert artifacts(client, classifier.mlflow_run_id) == {"config.json", "confusion.png", "model"}
    model = TrainedModel(client.download_artifacts(segmenter.mlflow_run_id, "model"))
    assert model.identity == TrainedModel(segmenter.model).identity


@pytest.mark.parametrize(("task", "tiny"), [("fluid_seg", SEGMENTER), ("erm_cls", CLASSIFIER)])
def test_the_bare_command_makes_a_marked_demonstration_that_runs_anywhere(task, tiny, tmp_path, no_set_up):
    done = run(
        bundle_command(BUNDLES / task / "train.json", *flags(tiny), "--augment", "false"),
        cwd=tmp_path,
        env=no_set_up,
    )
    assert done.returncode == 0, done.stderr
    assert "phantoms" in done.stderr
    logged = only_run(f"sqlite:///{tmp_path / 'mlflow.db'}")
    assert (logged.data.tags["demonstration"], logged.data.params["augment"]) == ("true", "False")

    model = (tmp_path / "runs" / task / "model").rename(tmp_path / "handed_over")
    scan = tmp_path / "runs" / task / "phantoms/phantom_000.png"
    done = run(
        bundle_command(model / "configs/inference.json", "--data", scan, "--output_dir", "out"), cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    for file in (
        "out/summary.csv",
        "out/index.html",
        "out/reports/phantom_000.html",
        "handed_over/docs/README.md",
    ):
        assert "DEMONSTRATION" in (tmp_path / file).read_text()


@pytest.mark.parametrize(("task", "tiny"), [("fluid_seg", BARE_SEGMENTER), ("erm_cls", CLASSIFIER)])
def test_mlflow_run_makes_one_run(task, tiny, tmp_path, no_set_up):
    for name in ("mlflow", "bundles"):
        (tmp_path / name).mkdir()
        for each in (BUNDLES.parent / name).iterdir():
            (tmp_path / name / each.name).symlink_to(each)
    parameters = [word for flag in flags(tiny) for word in ("-P", flag[2:])]
    done = run(
        ["mlflow", "run", "mlflow", "-e", task, "--env-manager", "local", *parameters],
        cwd=tmp_path,
        env=no_set_up,
    )
    assert done.returncode == 0, done.stderr
    logged = only_run(f"sqlite:///{tmp_path / 'mlflow.db'}")
    assert (logged.info.status, logged.data.params["seed"]) == ("FINISHED", "0")
    assert "train_loss" in logged.data.metrics


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_server_gets_no_scan_pictures(fluid_data, tmp_path, port, monkeypatch, no_set_up):
    uri = f"http://127.0.0.1:{port}"
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    quiet = no_set_up | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = Popen(command, cwd=tmp_path, env=quiet, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    try:
        for _ in range(240):
            time.sleep(0.5)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        requests.get(f"{uri}/health", timeout=60).raise_for_status()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        training = octwave.train("fluid_seg", fluid_data, tmp_path / "out", **SEGMENTER)
        assert artifacts(MlflowClient(uri), training.mlflow_run_id) == {"config.json", "model"}
    finally:
        os.killpg(server.pid, 9)
        server.wait()


def test_an_unreachable_server_ends_before_training(fluid_data, tmp_path, monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{ours.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with pytest.raises(InputError, match="check MLFLOW_TRACKING_URI"):
            octwave.train("fluid_seg", fluid_data, tmp_path, **SEGMENTER)
