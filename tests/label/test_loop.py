"""Open a scan, get a proposal, correct it, retrain, and see the model improve, with MONAI Label's client."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import SimpleITK
from mlflow import MlflowClient

import octwave
from label.running import LABEL_INFO, SLICER, contents, read, serving, voxels, wait_for
from oct_files import Exam, write_opt
from octwave.bundle.trained import TrainedModel
from octwave.io import Spacing, read_scan
from octwave.phantom import simulate
from tiny import SEGMENTER, save

SIZE = (97, 163)
PICTURES = [f"Surname{number:02}" for number in range(12)]
QUICK = {"max_epochs": 3, "bscans_per_epoch": 320, "learning_rate": 0.01}
ENDLESS = {"epochs": 1000, "bscans_per_epoch": 64}


@pytest.fixture(scope="module")
def weak_model(fluid_data, tmp_path_factory):
    return octwave.train("fluid_seg", fluid_data, tmp_path_factory.mktemp("weak"), **SEGMENTER).model


def write_clinic(studies):
    """Two pictures of each of six patients, and a volume of a seventh. Returns the true masks."""
    phantoms = {name: simulate(500 + n, (1, *SIZE), severity=1.5) for n, name in enumerate(PICTURES)}
    for name, phantom in phantoms.items():
        save(studies / f"{name}.png", phantom.pixels[0])
    rows = "".join(f"{name}.png,MRN{n // 2}\n" for n, name in enumerate(PICTURES))
    (studies / "manifest.csv").write_text(f"image,patient\n{rows}")
    phantoms["volume"] = simulate(600, (3, *SIZE), severity=1.5)
    write_opt(
        studies / "volume.dcm", Exam(phantoms["volume"].pixels, 0.011, 0.037, patient="MRN9"), geometry=None
    )
    return {name: phantom.labels for name, phantom in phantoms.items()}


def submit(server, image, truth, folder):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(truth), folder / "drawn.nii.gz")
    server.client.save_label(image, str(folder / "drawn.nii.gz"), params={"label_info": LABEL_INFO})


def propose(server, image, **params):
    file, reply = server.client.infer("fluid_seg", image, SLICER | params)
    return voxels(read(file)), reply


def dice(mask, truth):
    return (
        2 * np.count_nonzero(np.logical_and(mask, truth)) / (np.count_nonzero(mask) + np.count_nonzero(truth))
    )


def sides(server, round_id):
    return pd.read_csv(server.studies / ".octwave/rounds" / round_id / "scans.csv", index_col="id")


def uncertainty(model, path):
    scan = read_scan(path)
    fluids = np.stack([model.predict(bscan, scan.spacing)["pred"][1:] for bscan in scan.pixels], axis=1)
    return np.mean(1 - np.max([1 - fluids.sum(axis=0), *fluids], axis=0))


def start_endless(server):
    server.client.train_start("fluid_seg", dict(ENDLESS))
    wait_for(lambda: server.client.info()["train_stats"]["fluid_seg"]["epoch"])
    (worker,) = psutil.Process(server.process.pid).children()
    return worker


def test_the_loop(weak_model, store, tmp_path):
    studies, tracking = tmp_path / "studies", MlflowClient(store)
    truths = write_clinic(studies)
    originals = contents(studies)

    def last_run():
        return tracking.search_runs([tracking.get_experiment_by_name("fluid_seg").experiment_id])[0]

    with serving(studies, tmp_path, "--model", weak_model) as server:
        client = server.client
        assert client.info()["datastore"]["total"] == len(truths)

        model = octwave.load_model(weak_model)
        scores = {name: uncertainty(model, next(studies.glob(f"{name}.*"))) for name in truths}
        wait_for(lambda: len(json.loads((studies / ".octwave/uncertainty.json").read_text())) == len(truths))
        samples = [client.next_sample("uncertainty", {}) for _ in truths]
        assert [each["id"] for each in samples] == sorted(scores, key=scores.get, reverse=True)
        assert voxels(samples[0]["path"]).shape[-2:] == SIZE

        before = {image: propose(server, image) for image in (PICTURES[0], "volume")}
        assert [mask.shape for mask, _ in before.values()] == [SIZE, (3, *SIZE)]
        propose(server, PICTURES[-1], save_label=True)
        first_labels = [*PICTURES[:8], "volume"]
        for image in first_labels:
            submit(server, image, truths[image], tmp_path)
        assert client.next_sample("uncertainty", {})["id"] in PICTURES[8:]

        unheeded = {"output_dir": str(tmp_path / "elsewhere"), "seed": "$1 / 0", "bundle_path": str(tmp_path)}
        assert client.train_start("fluid_seg", QUICK | unheeded)["status"] == "RUNNING"
        assert server.http.post("/train/fluid_seg").status_code == 429
        first = server.await_training()
        assert first["status"] == "DONE", first["details"]
        assert first["result"]["accepted"], first["details"]
        assert not (tmp_path / "elsewhere").exists()
        split = sides(server, first["id"])
        assert sorted(split.index) == sorted(first_labels)
        assert (split.groupby("patient").split.nunique() == 1).all()
        assert set(split.split) == {"train", "val"}

        new_model = Path(studies, ".octwave/rounds", first["id"], "model")
        for image, (old_mask, old_reply) in before.items():
            mask, reply = propose(server, image)
            assert reply["model_id"] == TrainedModel(new_model).identity != old_reply["model_id"]
            assert dice(mask, truths[image]) > dice(old_mask, truths[image])
            (result,) = octwave.segment(next(studies.glob(f"{image}.*")), tmp_path / image, model=new_model)
            np.testing.assert_array_equal(mask, voxels(tmp_path / image / result.mask))
            np.testing.assert_array_equal(propose(server, image, model_filename="start")[0], old_mask)

        run = tracking.get_run(first["result"]["mlflow_run_id"])
        assert (run.info.status, run.data.params["epochs"]) == ("FINISHED", "3")
        artifacts = Path(run.info.artifact_uri.removeprefix("file://"))
        travelling = [
            file.read_bytes() for file in (*new_model.rglob("*"), *artifacts.rglob("*")) if file.is_file()
        ]
        for content in (repr(run).encode(), *travelling):
            assert not [word for word in (b"Surname", b"MRN9", bytes(studies)) if word in content]

        for image in PICTURES[8:]:
            submit(server, image, truths[image], tmp_path)
        assert client.next_sample("uncertainty", {}) == {}
        client.train_start("fluid_seg", {"epochs": 1, "bscans_per_epoch": 32, "learning_rate": 0.5})
        second = server.await_training()
        assert "validates worse" in second["message"], second["details"]
        assert sides(server, second["id"]).split[split.index].equals(split.split)
        assert propose(server, "volume")[1]["model_id"] == reply["model_id"]

        worker = start_endless(server)
        assert client.train_stop()["status"] == "STOPPED"
        assert not worker.is_running()
        assert last_run().info.status == "KILLED"

        start_endless(server).kill()
        killed = server.await_training()
        assert killed["status"] == "ERROR"
        left = [path.name for path in Path(studies, ".octwave/rounds", killed["id"]).iterdir()]
        assert not [name for name in left if name.startswith(("model", "outcome", "scans-"))]

    with serving(
        studies, tmp_path, "--model", weak_model, "--spacing", "0.004,0.01", "--eye", "OS"
    ) as server:
        info, (_, picture) = server.client.info(), propose(server, PICTURES[0])
        assert info["datastore"]["completed"] == len(truths)
        assert info["train_stats"]["fluid_seg"]["served_model"] == first["id"]
        assert picture["model_id"] == reply["model_id"]
        assert (Spacing(**picture["spacing"]), picture["eye"]) == (Spacing(0.004, 0.01), "OS")
        assert propose(server, "volume")[1]["spacing"] == reply["spacing"]

        worker = start_endless(server)
        server.process.kill()
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        assert last_run().info.status == "KILLED"
    assert contents(studies) == originals
