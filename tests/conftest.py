"""Small phantom data sets, and the models trained on them once for all tests."""

import json
import shutil
from pathlib import Path

import pytest

import octwave
from octwave.bundle.tasks import LAYERS
from octwave.bundle.trained import OWN_LAYERS
from octwave.bundle.writing import copy_layers
from octwave.phantom import write_cohort
from tiny import CLASSIFIER, SEGMENTER


def pytest_collection_modifyitems(items):
    for test in items:
        if {"segmenter", "classifier"} & set(test.fixturenames):
            test.add_marker("slow")
    # The long files go first, so that neither worker is left alone with one at the end.
    items.sort(key=lambda test: test.path.parent.name not in ("training", "safety", "studies", "serving"))


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store') / 'mlflow.db'}"


@pytest.fixture(scope="session", autouse=True)
def _track_in_one_store(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.chdir(Path(store.removeprefix("sqlite:///")).parent)
        yield


def as_real(manifest):
    """Drop the column that marks phantoms, so that the data stands in for a user's."""
    lines = manifest.read_text().splitlines()
    manifest.write_text("".join(line.rpartition(",")[0] + "\n" for line in lines))
    return manifest


@pytest.fixture(scope="session")
def fluid_data(tmp_path_factory):
    return as_real(write_cohort(tmp_path_factory.mktemp("fluid"), masks=True, patients=30, size=(97, 163)))


@pytest.fixture(scope="session")
def class_data(tmp_path_factory):
    return as_real(write_cohort(tmp_path_factory.mktemp("classes"), masks=False, patients=20, size=(97, 163)))


@pytest.fixture(scope="session")
def segmenter(fluid_data, tmp_path_factory):
    settings = SEGMENTER | {"epochs": 4, "bscans_per_epoch": 400, "patch_size": 96, "learning_rate": 0.01}
    return octwave.train("fluid_seg", fluid_data, tmp_path_factory.mktemp("segmenter"), **settings)


@pytest.fixture(scope="session")
def classifier(class_data, tmp_path_factory):
    return octwave.train("erm_cls", class_data, tmp_path_factory.mktemp("classifier"), **CLASSIFIER)


@pytest.fixture(scope="session")
def exact_model(tmp_path_factory):
    """A bundle that calls mid-grey IRF and nothing else, so that measurements can be checked exactly."""
    shutil.unpack_archive(
        Path(__file__).parent / "bundle/stored/format-1.zip", folder := tmp_path_factory.mktemp("exact")
    )
    octwave.migrate(model := folder / "fluid_seg")
    metadata = json.loads((model / "configs/metadata.json").read_text())
    metadata["octwave"] |= {"demonstration": False, "notes": []}
    (model / "configs/metadata.json").write_text(json.dumps(metadata))
    path = model / "configs/inference.json"
    swapped = {"channels": "plain", "min_lesion_px": 0, "network": {"_target_": "tiny.MidGreyIsFluid"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | swapped))
    copy_layers(LAYERS.shipped_model, model)
    path = model / OWN_LAYERS / "configs/inference.json"
    swapped = {"image_size": [96, 64], "network": {"_target_": "tiny.BrightBandIsRetina"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | swapped))
    return model


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # the MONAI Label environment lacks it

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url)
    )
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    yield page
    assert page.evaluate("[...document.images].every((image) => image.hidden || image.naturalWidth > 0)")
    assert not trouble
