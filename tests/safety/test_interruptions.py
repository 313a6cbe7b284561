"""Kills, full disks and rival runs lose nothing."""

import errno
import os
import shutil
import sys
from pathlib import Path

import alembic.op
import pandas as pd
import pytest
import torch
from ignite.engine import Events
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import octwave
from octwave import InputError
from octwave.bundle.config import loaded
from octwave.bundle.tasks import CLASSIFICATION
from octwave.bundle.trained import read_weights
from octwave.inference.batches import SegmentBatch
from octwave.phantom import write_visits
from octwave.runtime.files import locked, write_text
from octwave.runtime.folders import OutputFolder, Shard
from octwave.training import tracking
from octwave.training.handlers import History
from octwave.training.workspace import Workspace
from tiny import BARE_SEGMENTER, flags, run, save, square_lesion

TRAINING = BARE_SEGMENTER | {"epochs": 3, "score_test": False}


def killed_until_done(stride, folder, *words):
    command = [sys.executable, Path(__file__).with_name("killed.py"), stride, folder, *words, "-o", folder]
    done = run(list(map(str, command)))
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 3


def tensors_equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def runs_of(store, experiment):
    client = MlflowClient(store)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def curve(store, run_id):
    points = MlflowClient(store).get_metric_history(run_id, "train_loss")
    return sorted((point.step, point.value) for point in points)


@pytest.fixture(scope="module")
def few(fluid_data):
    pd.read_csv(fluid_data).head(16).to_csv(path := fluid_data.with_name("few.csv"), index=False)
    return path


@pytest.fixture(scope="module")
def unbroken(few, tmp_path_factory):
    return octwave.train("fluid_seg", few, tmp_path_factory.mktemp("unbroken"), **TRAINING)


@pytest.fixture
def train(few, tmp_path):
    return lambda **settings: octwave.train("fluid_seg", few, tmp_path, **TRAINING | settings)


@pytest.fixture
def finishes_as_if_unbroken(train, unbroken, store):
    def check():
        resumed = train()
        assert tensors_equal(read_weights(resumed.model), read_weights(unbroken.model))
        assert curve(store, resumed.mlflow_run_id) == curve(store, unbroken.mlflow_run_id)

    return check


def fail_at(monkeypatch, owner, name, is_due, error):
    original = getattr(owner, name)

    def failing(*arguments, **options):
        if is_due(*arguments, **options):
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


def test_a_killed_training_ends_as_an_unbroken_one(few, unbroken, store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", own := f"sqlite:///{tmp_path / 'mlflow.db'}")
    killed_until_done(4, out := tmp_path / "out", "train", "fluid_seg", "--data", few, *flags(TRAINING))
    assert tensors_equal(read_weights(out / "model"), read_weights(unbroken.model))
    (logged,) = runs_of(own, "fluid_seg")
    assert logged.info.status == "FINISHED"
    assert curve(own, logged.info.run_id) == curve(store, unbroken.mlflow_run_id)
    assert not list(out.rglob(".unfinished-*"))


def test_a_killed_batch_ends_as_an_unbroken_one(tmp_path):
    visits = write_visits(tmp_path / "visits", (3, 96, 128))
    octwave.segment(visits, tmp_path / "unbroken")
    killed_until_done(2, tmp_path / "out", "segment", visits)
    files = [
        {file.relative_to(folder) for file in folder.rglob("*")}
        for folder in (tmp_path / "unbroken", tmp_path / "out")
    ]
    assert files[0] == files[1]
    for name in ("summary.csv", "measurements.csv", "followup/change.csv"):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "unbroken" / name).read_text()


def test_a_killed_study_ends_as_an_unbroken_one(few, store, tmp_path):
    (design := tmp_path / "killed.yaml").write_text("bundle: fluid_seg\narms: {plain: {channels: plain}}")
    settings = BARE_SEGMENTER | {"folds": 2, "max_folds": 1, "jobs": 1}
    octwave.study(design, few, tmp_path / "unbroken", **settings, experiment="unbroken")
    killed_until_done(9, tmp_path / "out", "study", design, "--data", few, *flags(settings))
    models = (read_weights(tmp_path / name / "arms/plain/fold0/model") for name in ("unbroken", "out"))
    assert tensors_equal(*models)
    assert [each.info.status for each in runs_of(store, "killed")].count("FINISHED") == 2


def test_a_store_whose_creation_was_cut_short_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    log = tracking.RunLog("cut", None, None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, alembic.op, "add_column", lambda *_, **__: True, KeyboardInterrupt)
        log.run(None, {}, {}).__enter__()
    with log.run(None, {}, {}) as run_id:
        assert log.client.get_run(run_id).info.status == "RUNNING"


def test_a_killed_run_is_closed_and_never_merges_with_the_next(train, store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, "set_terminated", lambda *_: None)  # as a killed process would not
        fail_at(patch, History, "_add_row", lambda _, trainer: trainer.state.epoch == 2, KeyboardInterrupt)
        train(experiment="abandoned")
    train(experiment="abandoned", seed=1, overwrite=True)
    found = {each.info.status: each for each in runs_of(store, "abandoned")}
    lengths = {status: len(curve(store, each.info.run_id)) for status, each in found.items()}
    assert lengths == {"KILLED": 1, "FINISHED": 3}


@pytest.mark.parametrize("file", ["last.pt", "model.pt"])
def test_a_full_disk_is_named_and_keeps_the_best_weights(
    train, finishes_as_if_unbroken, tmp_path, monkeypatch, file
):
    def is_due(path, _):
        return path.name.endswith(file) and (tmp_path / "checkpoints/last.pt").exists()

    with monkeypatch.context() as patch, pytest.raises(OSError, match="the disk is full"):
        fail_at(patch, Path, "write_bytes", is_due, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        train()
    assert "head.weight" in torch.load(tmp_path / "checkpoints/best.pt")
    assert not (tmp_path / "model").exists()
    finishes_as_if_unbroken()


def test_a_full_disk_ends_a_batch_at_once(tmp_path, monkeypatch):
    scan = save(tmp_path / "a.png", square_lesion())
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    fail_at(monkeypatch, Path, "write_bytes", lambda path, _: path.name.endswith(".a.html"), full)
    with pytest.raises(OSError, match="the disk is full"):
        octwave.segment(scan, tmp_path / "out")


def test_a_server_that_fails_midway_loses_no_epoch(train, finishes_as_if_unbroken, monkeypatch):
    def is_due(_, run_id, metrics=(), **__):
        return any(each.step == 2 for each in metrics)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"MLflow failed .*refused"):
        fail_at(patch, MlflowClient, "log_batch", is_due, MlflowException("refused"))
        fail_at(patch, MlflowClient, "set_terminated", lambda *_: True, MlflowException("still down"))
        train()
    finishes_as_if_unbroken()


@pytest.mark.parametrize("step", [3, 4], ids=["within an epoch", "at its last step"])
def test_weights_that_diverge_never_replace_the_best(train, tmp_path, monkeypatch, step):
    def spoil(trainer):
        if trainer.state.iteration == step:
            next(trainer.network.parameters()).data.fill_(torch.nan)

    def attach(self, trainer):
        trainer.add_event_handler(Events.ITERATION_COMPLETED, spoil)

    monkeypatch.setattr("octwave.training.handlers.EpochSeeder.attach", attach)
    with pytest.raises(InputError, match=r"became nan in epoch 2.*checkpoints/best.pt"):
        train(keep_last=True)
    assert all(value.isfinite().all() for value in torch.load(tmp_path / "checkpoints/best.pt").values())


def test_a_training_holds_its_folder_from_its_first_moment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def workspace(**settings):
        return Workspace(loaded(CLASSIFICATION, "train", **settings))

    with workspace() as first, workspace() as second:
        assert (first.folder.name, second.folder.name) == ("erm_cls", "erm_cls-2")
        with pytest.raises(InputError, match="another run is using"):
            workspace(output_dir=first.folder, overwrite=True)
    assert workspace().folder == first.folder


def test_each_command_finds_its_own_unfinished_folder(few, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        fail_at(patch, History, "_add_row", lambda _, trainer: trainer.state.epoch == 2, KeyboardInterrupt)
        for seed in (0, 1):
            with pytest.raises(KeyboardInterrupt):
                octwave.train("fluid_seg", few, **TRAINING, seed=seed)
    assert octwave.train("fluid_seg", few, **TRAINING, seed=1).model.parent.name == "fluid_seg-2"
    assert "Carrying on after epoch 1" in capsys.readouterr().err
    assert (tmp_path / "runs/fluid_seg/checkpoints/last.pt").exists()


def test_names_that_no_table_can_hold_do_not_fail_a_finished_training(few, tmp_path):
    for row in pd.read_csv(few).itertuples():
        for folder, file in {"images": row.image, "labels": row.label}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            shutil.copy(few.with_name(file), tmp_path / folder / os.fsdecode(b"M\xfcller%d.png" % row.Index))
    assert octwave.train("fluid_seg", tmp_path, tmp_path / "out", **BARE_SEGMENTER).card.scores["val"]


def test_only_the_shards_of_one_batch_share_a_folder(tmp_path):
    with (
        OutputFolder(tmp_path, "segment", ()).claimed(Shard(1, 2)),
        OutputFolder(tmp_path, "segment", ()).claimed(Shard(2, 2)),
    ):
        for rival in (None, Shard(1, 2), Shard(1, 3)):
            with (
                pytest.raises(InputError, match="another run is using"),
                OutputFolder(tmp_path, "segment", ()).claimed(rival),
            ):
                pass


@pytest.mark.parametrize("file", ["summary.csv", "reports/a.html", "followup/change.csv"])
def test_the_users_own_files_are_not_replaced_by_results(tmp_path, file):
    with pytest.raises(InputError, match="no scans"):
        octwave.segment(tmp_path, tmp_path / "out")
    write_text(tmp_path / "out" / file, "mine")
    with pytest.raises(InputError, match=f"would replace .*{file}"):
        octwave.segment(save(tmp_path / "a.png", square_lesion()), tmp_path / "out")


def test_a_refused_training_frees_its_folder(train):
    with pytest.raises(InputError, match="holds the value") as kept_alive:
        train(classes="IRF")
    with pytest.raises(InputError, match="holds the value"):
        train(classes="IRF")
    assert kept_alive.traceback


def test_results_are_not_written_into_a_folder_in_use(few, tmp_path):
    scan = save(tmp_path / "a.png", square_lesion())
    with locked(tmp_path / "out", "busy"):
        with pytest.raises(InputError, match="another run is using"):
            octwave.segment(scan, tmp_path / "out")
        with pytest.raises(InputError, match="another run is using"):
            octwave.evaluate(few, tmp_path / "out", masks=few)


def test_another_commands_results_are_never_replaced(classifier, tmp_path):
    scan = save(tmp_path / "a.png", square_lesion())
    octwave.segment(scan, tmp_path / "out")
    with pytest.raises(InputError, match=r"would replace .*summary.csv, which `octwave classify` did not"):
        octwave.classify(scan, tmp_path / "out", model=classifier.model)
    assert "irf_px" in (tmp_path / "out/summary.csv").read_text()


def test_a_summary_never_outlives_the_results_that_it_lists(tmp_path, monkeypatch):
    scan = save(tmp_path / "a.png", square_lesion())
    octwave.segment(scan, tmp_path / "out")
    fail_at(monkeypatch, SegmentBatch, "process", lambda *_: True, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        octwave.segment(scan, tmp_path / "out", eye="OD")
    assert not (tmp_path / "out/summary.csv").exists()
