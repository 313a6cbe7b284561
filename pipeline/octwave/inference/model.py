"""A trained model, ready to run on scans. It returns whole results, and writes nothing."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn
from tqdm import tqdm

from octwave.bundle.config import built, loaded
from octwave.bundle.settings import SHIPPED, ScanOptions
from octwave.bundle.tasks import CLASSIFICATION, LAYERS, SEGMENTATION, Stage, Task
from octwave.bundle.trained import OWN_LAYERS, ModelCard, TrainedModel
from octwave.data.datasets import pixel_mm
from octwave.inference.findings import Prediction, classification, segmentation
from octwave.io import Scan, Spacing
from octwave.measure.geometry import Footprint
from octwave.measure.layers import FOVEA, REGIONS, Layers
from octwave.measure.results import Classification, Segmentation
from octwave.runtime.errors import InputError, checked
from octwave_transforms import CleanBordersd

MAX_THREADS = 4  # more would wait for Python's global lock
_LOADING = threading.Lock()
ScanLike = Scan | np.ndarray | str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Model:
    """A trained bundle with its own components. Several threads may use one model at once.

    Attributes:
        layer_finder: Finds the layers, where the preprocessing has not.
        threads: The pool that runs a scan's B-scans. Without one, each call has its own.
    """

    trained: TrainedModel
    preprocessing: Callable[..., Any] = field(repr=False)
    network: nn.Module = field(repr=False)
    inferer: Inferer = field(repr=False)
    postprocessing: Callable[..., Any] = field(repr=False)
    layer_finder: "LayerFinder" = field(default_factory=lambda: LayerFinder(), repr=False)
    device: str = "cpu"
    threads: Executor | None = field(default=None, repr=False)

    @property
    def card(self) -> ModelCard:
        return self.trained.card

    @torch.no_grad()
    def predict(self, bscan: np.ndarray, spacing: Spacing) -> dict[str, Any]:
        """One B-scan's probabilities under `pred`, and a segmenter's label map under `mask`.

        A layer model, or one that uses layers, gives `layers` and `fovea` too.
        """
        item = self.preprocessing({"image": bscan, "pixel_mm": pixel_mm(spacing)})
        logits = self.inferer(torch.as_tensor(item["image"])[None].to(self.device), self.network)
        return self.postprocessing({**item, "pred": logits[0]})

    def outputs(self, bscan: np.ndarray, spacing: Spacing) -> dict[str, Any]:
        """What `predict` gives of a segmenter or a layer model, always with `layers` and `fovea`."""
        outputs = self.predict(bscan, spacing)
        if "layers" not in outputs:
            return outputs | self.layer_finder(bscan)
        if self.trained.task == LAYERS and REGIONS[FOVEA - 1] not in self.card.trained_classes:
            return outputs | {"fovea": self.layer_finder(bscan)["fovea"]}  # its own was left to drift
        return outputs

    def without_cleaning(self) -> "Model":
        """The model for pictures whose borders are clean already, or are to stay as they are."""
        steps = Compose([self.preprocessing]).flatten().transforms
        return replace(
            self, preprocessing=Compose([step for step in steps if type(step) is not CleanBordersd])
        )

    def segment(self, scan: ScanLike, **options: Any) -> Segmentation:
        """Outline and measure the fluid and the layers in a file, a `Scan` or an array.

        The mask has the shape of the scan's pixels, (B-scans, rows, columns), or that of the array.

        Args:
            options: `spacing`, `eye`, `first_bscan`, `bscan_axis`, `fovea` and `probabilities`, as for the
                command `segment`.
        """
        is_layers = self.trained.task == LAYERS
        given = self._options(LAYERS if is_layers else SEGMENTATION, options, "fovea", "probabilities")
        read = given.reading.scan(scan)
        Footprint.of(read, given.fovea)  # a fovea outside the scan is refused before the work

        def predict(bscan: np.ndarray) -> Prediction:
            return Prediction.of(
                bscan, self.outputs(bscan, read.spacing), given.probabilities and not is_layers
            )

        result = segmentation(read, self._map(predict, read.pixels), self.card, given.fovea)
        if self.layer_finder.trained.card.demonstration:
            result.notes.append(
                "The layers come from a demonstration model, which knows only simulated scans."
            )
        if isinstance(scan, Scan | str | PathLike):
            return result
        # An array's maps lie as the array does, even if it is upside down or a single B-scan.
        maps = {name: getattr(result, name) for name in ("mask", "probabilities")}
        placed: dict[str, Any] = {
            name: given.reading.like_array(read.layout.to_source(each), np.ndim(scan))
            for name, each in maps.items()
            if each is not None
        }
        layers = result.layers.turned(read.pixels.shape[1]) if read.layout.upside_down else result.layers
        if placed["mask"].ndim == 2:
            layers = Layers(*(depths[0] for depths in layers))
        return result.model_copy(update=placed | {"layers": layers})

    def classify(self, scan: ScanLike, **options: Any) -> Classification:
        """The class probabilities of a file, a `Scan` or an array.

        Args:
            options: `pool`, `through_fovea`, `eye` and `bscan_axis`, as for the command `classify`.
        """
        given = self._options(CLASSIFICATION, options, "pool", "through_fovea")
        read = given.reading.scan(scan)

        def probabilities(bscans: np.ndarray) -> list[np.ndarray]:
            return list(
                self._map(lambda each: self.predict(each, read.spacing)["pred"].cpu().numpy(), bscans)
            )

        def layers(bscans: np.ndarray) -> Iterator[dict[str, torch.Tensor]]:
            return self._map(self.layer_finder, bscans)

        return classification(read, probabilities, layers, self.card, given.pool, given.through_fovea)

    def _options(self, task: Task, options: dict[str, Any], *own: str) -> ScanOptions:
        self.trained.require(task)
        known = (*ScanOptions().reading.model_dump(exclude={"volume"}), *own)
        for name in options.keys() - set(known):
            raise InputError(f"unknown option {name}; the options are {', '.join(known)}")
        return checked(ScanOptions, options)

    def _map(self, work: Callable[[np.ndarray], Any], bscans: np.ndarray) -> Iterator[Any]:
        with nullcontext(self.threads) if self.threads else thread_pool(len(bscans)) as threads:
            done = threads.map(work, bscans)
            yield from tqdm(done, "B-scans", len(bscans), leave=False, unit="B-scan", delay=1, disable=None)

    @contextmanager
    def threaded(self, most: int = MAX_THREADS) -> Iterator["Model"]:
        """The model with a pool of its own, which the scans of a batch or a server share."""
        with thread_pool(most) as threads:
            yield replace(self, threads=threads)


class LayerFinder:
    """Gives a B-scan's `layers` and `fovea`, by a model of `retina_layers`.

    Args:
        given: That model. The default is the copy that the model `owner` carries, or else the shipped one.
    """

    def __init__(
        self,
        given: str | Path | None = None,
        owner: str | Path | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._given, self._owner = given, owner
        # Other threads, which cache a data set, would take `cuda` for the first GPU.
        own_device = f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device
        self._machine = {"device": own_device, "precision": precision}

    @cached_property
    def trained(self) -> TrainedModel:
        if not self._given and self._owner and (own := TrainedModel(self._owner).path / OWN_LAYERS).is_dir():
            return TrainedModel(own, LAYERS)
        return TrainedModel(self._given or SHIPPED, LAYERS)

    @cached_property
    def uncleaning_model(self) -> Model:
        return self.model.without_cleaning()

    @cached_property
    def model(self) -> Model:
        with _LOADING:
            return _layer_model(self.trained.path, self.trained.identity, **self._machine)

    def __call__(self, bscan: np.ndarray, *, clean_borders: bool = True) -> dict[str, Any]:
        outputs = (self.model if clean_borders else self.uncleaning_model).outputs(bscan, Spacing())
        return {name: outputs[name] for name in ("layers", "fovea")}


@lru_cache(maxsize=4)
def _layer_model(path: Path, identity: str, **machine: str) -> Model:
    """A layer model, loaded once for all the models that share it."""
    with torch.random.fork_rng([]):  # building a network must not shift a training's draws
        return load_model(path, "inference", **machine)


def load_model(path: str | Path, stage: Stage = "inference", **settings: Any) -> Model:
    """The model of the stage's config. `settings` are `device`, `precision`, `layers` and the model's own."""
    trained = TrainedModel(path)
    known = ["device", "precision", "layers", *trained.components]
    for name in settings.keys() - set(known):
        own = [each for each in known if each in trained.task.settings["train"].model_fields]
        raise InputError(f"unknown setting {name}; this model's settings are {', '.join(own)}")
    resolved = loaded(trained.task, stage, model=trained.path, **settings)
    with built(resolved.parser(), "loaded_model") as (model,):
        if settings.get("layers"):
            model.layer_finder.trained.require(LAYERS)  # a wrong one is named now, not at the first scan
        return model


def thread_count(most: int = MAX_THREADS) -> int:
    """As many threads as share torch's own about evenly."""
    available = torch.get_num_threads()
    return available // math.ceil(available / min(most, MAX_THREADS))


@contextmanager
def thread_pool(most: int = MAX_THREADS) -> Iterator[ThreadPoolExecutor]:
    """Threads that share torch's cores. With one, NumPy's and SciPy's steps would leave the others idle."""
    available, count = torch.get_num_threads(), thread_count(most)
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(available // count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(available)
