"""The served models: their registry, their inference tasks, and the ranking of scans by uncertainty."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple
from uuid import uuid4

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from pydantic import BaseModel

from octwave.bundle.settings import SHIPPED
from octwave.bundle.tasks import SEGMENTATION
from octwave.bundle.trained import WEIGHTS, TrainedModel
from octwave.inference.model import Model
from octwave.inference.quality import assess
from octwave.io import Scan, Spacing
from octwave.label_app.datastore import FINAL, Datastore
from octwave.label_app.folders import READERS_MARK, Entry, read_state
from octwave.label_app.guards import NotFoundError
from octwave.label_app.viewer_files import Extension, write_on_grid
from octwave.measure.results import Result
from octwave.runtime.errors import InputError
from octwave.runtime.files import write_json

SERVED, START = "served", "start"
PATIENCE_S = 10
# A result's other fields include the patient, the date and the file, which no reply shows.
_REPLY_FIELDS = {
    *("status", "error", "notes", "eye", "label", "probabilities", "bscans"),
    *(
        "shape",
        "spacing",
        "pattern",
        "first_bscan",
        "fluids",
        "unvalidated",
        "review",
        "coverage",
        "unusable",
    ),
    *("thickness", "fovea", "fovea_source"),
}
Reply = tuple[Path | None, dict[str, Any]]


class ModelRegistry:
    """The server's segmenters: the one that it started from, and one from each round of training.

    It remembers which round is served for each starting model, so that another `--model` starts afresh.
    """

    def __init__(self, work: Path, start: Path | None, load: Callable[[Path], Model]) -> None:
        self.rounds = work / "rounds"
        self._start = TrainedModel(start or SHIPPED, SEGMENTATION)
        is_default = self._start.is_shipped and str(start or SHIPPED).lower() == SHIPPED
        self._key = SHIPPED if is_default else self._start.lasting_identity
        self._load = lru_cache(maxsize=3)(load)
        self._file = work / "served.json"
        self.served_name: str = read_state(self._file).get(self._key, START)
        self.served = self.get(self.served_name)

    def names(self) -> list[str]:
        return [SERVED, *self._paths()]

    def get(self, name: str) -> Model:
        if name == SERVED:
            return self.served
        if (path := self._paths().get(name)) is None:
            raise NotFoundError(f"{self.rounds} has no model {name!r}; use one of {', '.join(self.names())}")
        return self._load(path)

    def serve(self, name: str) -> None:
        model = self.get(name)
        write_json(self._file, read_state(self._file) | {self._key: name})
        self.served_name, self.served = name, model

    def _paths(self) -> dict[str, Path]:
        rounds = {path.parent.name: path for path in sorted(self.rounds.glob("*/model"))}
        return {START: self._start.path} | rounds


class InferRequest(NamedTuple):
    """A request to an inference task.

    Attributes:
        scan: The scan as its file gives it.
        image: Its id, unless it was sent with the request.
        folder: Where the reply's file goes.
    """

    scan: Scan
    image: str | None
    params: dict[str, Any]
    folder: Path


class ProposalParams(BaseModel):
    """The params of a proposal that have an effect. Clients send many more."""

    model_filename: str = SERVED
    result_extension: Extension = ".nii.gz"
    result_dtype: Literal["uint8", "uint16", "int16", "int32", "float32"] = "uint8"
    save_label: bool = False
    label_tag: str = "original"


class ProposeFluid(InferTask):
    """The task that replies with a segmenter's mask and measurements."""

    def __init__(self, registry: ModelRegistry, datastore: Datastore) -> None:
        names = {name: value for value, name in enumerate(registry.served.card.classes, 1)}
        super().__init__(InferType.SEGMENTATION, names, 3, "Retinal fluid, in B-scans and volumes")
        self.registry = registry
        self.datastore = datastore

    def is_valid(self) -> bool:
        return True

    def config(self) -> dict[str, Any]:
        return {"model_filename": self.registry.names()}

    def get_path(self, validate: bool = True) -> str:
        return str(self.registry.served.trained.path / WEIGHTS)

    def __call__(self, request: InferRequest) -> Reply:
        scan, image, params = request.scan, request.image, ProposalParams.model_validate(request.params)
        if params.save_label and (params.label_tag == FINAL or not image):
            raise InputError(
                "save_label needs a scan of the studies, and a tag other than final, which is for people"
            )
        model = self.registry.get(params.model_filename)
        result = model.segment(self.datastore.catalogue.completed(scan, image))
        volumes = {name: fluid.nl and fluid.nl.value for name, fluid in result.fluids.items()}
        reply = {"label_names": self.labels, "volumes_nl": volumes, **_reply(result, model)}
        if missing := [name for name in model.card.classes if name not in model.card.trained_classes]:
            reply["notes"].append(
                f"This model does not propose {' or '.join(missing)}; outline any yourself."
            )
        # Clients save the mask under this name, and would overwrite the one before.
        file = request.folder / f"mask_{uuid4().hex[:8]}{params.result_extension}"
        dtype = "uint8" if file.suffix == ".png" else params.result_dtype
        write_on_grid(result.mask.astype(dtype, copy=False), scan, file, list(self.labels))
        if params.save_label and image:
            self.datastore.labels.save(image, params.label_tag, result.mask, scan, {"params": reply})
        return file, reply


class Classify(InferTask):
    """The task that replies with a classifier's probabilities."""

    def __init__(self, model: Model, datastore: Datastore) -> None:
        super().__init__(InferType.CLASSIFICATION, model.card.classes, 2, "The scan's class")
        self.model = model
        self.catalogue = datastore.catalogue

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        return str(self.model.trained.path / WEIGHTS)

    def __call__(self, request: InferRequest) -> Reply:
        if request.params.get("model_filename", SERVED) != SERVED:
            raise InputError("the classifier has only one model; leave out model_filename")
        result = self.model.classify(self.catalogue.completed(request.scan, request.image))
        return None, _reply(result, self.model)


def _reply(result: Result, model: Model) -> dict[str, Any]:
    return result.model_dump(mode="json", include=_REPLY_FIELDS) | {"model_id": model.trained.identity}


class MostUncertain(Strategy):
    """The strategy that offers the unlabelled scan of which the served model is least sure.

    It scores scans in the background, a B-scan at a time, so that a viewer's request never waits for long.
    """

    def __init__(self, registry: ModelRegistry, datastore: Datastore) -> None:
        super().__init__("The unlabelled scan that the model is least sure of")
        self.registry = registry
        self.datastore = datastore
        self.catalogue = datastore.catalogue
        self._file = datastore.folders.work / "uncertainty.json"
        self._scores: dict[str, tuple[str, float]] = read_state(self._file)
        self._offers: Counter[str] = Counter()
        self._scorer: threading.Thread | None = None
        self._lock = threading.Lock()
        self._closed = False

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        """The next scan. One that was offered and not labelled goes to the back, so it can be skipped."""
        self.update().join(PATIENCE_S)
        scores = {image: self._scores.get(image, ("", None))[1] for image in datastore.get_unlabeled_images()}
        if not scores:
            return None
        image = min(scores, key=lambda image: (self._offers[image], -(scores[image] or 0)))
        self._offers[image] += 1
        return {"id": image, "uncertainty": scores[image], "not_yet_scored": len(self._stale())}

    def update(self) -> threading.Thread:
        """Start to score whatever is new or was scored by an earlier model, whose score stands until then."""
        with self._lock:
            if not (self._scorer and self._scorer.is_alive()):
                self._scorer = threading.Thread(target=self._score_stale)
                self._scorer.start()
            return self._scorer

    def close(self) -> None:
        self._closed = True
        self.update().join()

    def _key(self, entry: Entry, model: Model) -> str:
        """All that a score depends on. Newer readers matter only where they change the digest."""
        stamp, spacing = entry.stamp.removesuffix(READERS_MARK), self.catalogue.reading.spacing
        return f"{model.trained.lasting_identity} {stamp} {entry.digest} {spacing}"

    def _stale(self) -> dict[str, Entry]:
        return {
            image: entry
            for image, entry in self.catalogue.entries().items()
            if self._scores.get(image, ("", 0))[0] != self._key(entry, self.registry.served)
            and not self.datastore.labels.is_final(image)
        }

    def _score_stale(self) -> None:
        while not self._closed and (stale := self._stale()):
            for image, entry in stale.items():
                model, score = self.registry.served, 0.0
                with suppress(Exception):  # whatever one scan does, the others are ranked
                    scan = self.catalogue.completed(self.catalogue.scan(image), image)
                    score = float(np.mean([self._score(model, each, scan.spacing) for each in scan.pixels]))
                if self._closed:
                    return
                self._scores[image] = self._key(entry, model), score
                write_json(self._file, self._scores)

    def _score(self, model: Model, bscan: np.ndarray, spacing: Spacing) -> float:
        """The share of a B-scan's pixels that the network expects to have wrong, or 0 if it is unusable."""
        if self._closed:
            return 0.0
        assert model.threads
        outputs = model.threads.submit(model.outputs, bscan, spacing).result()
        if assess(bscan, np.asarray(outputs["layers"])).issue:
            return 0.0
        return float((1 - outputs["pred"].amax(dim=0)).mean())
