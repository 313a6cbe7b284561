"""The shipped models' training data, as components of the overlays named `shipped.json`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from monai.transforms import Transform
from monai.utils import convert_to_tensor
from torch import nn
from torch.utils.data import Sampler, WeightedRandomSampler

from octwave.data.cases import Case, lookalikes, open_cases
from octwave.data.cohort import Cohort
from octwave.data.datasets import bscan_weights
from octwave.data.problems import label_problems, leaks
from octwave.data.records import Record, read_records
from octwave.measure.layers import REGIONS
from octwave.phantom import FLUIDS
from octwave.runtime.errors import InputError, raise_problems

OUTLINED = "outlined"
BACKGROUND_OR_PED = 255
CHUNK = 100
CREDIT = (
    "Simulated scans; scans of Kermany et al., Cell 172(5):1122, 2018, with outlines by E. A. Koshaev, "
    "master's thesis, LETI, 2025; and model-labelled scans of OCTDL, Kulyabin et al., Scientific Data "
    "11:365, 2024. Both data sets are CC BY 4.0."
)
LAYERS_CREDIT = (
    "Simulated scans; and model-labelled scans of Kermany et al., Cell 172(5):1122, 2018, and of OCTDL, "
    "Kulyabin et al., Scientific Data 11:365, 2024. Both data sets are CC BY 4.0."
)
LAYERS_NOTES = (
    "The layers were learned from simulated and model-labelled scans, and validated on phantoms.",
    "BM is uncertain under scars and fibrovascular PEDs, where it can sag into the choroid. The RPE can "
    "follow subretinal material or a dense exudate. The ILM can dive into a cyst with a very thin roof, "
    "span a wide macular hole, or rise into a noisy vitreous. The lines can run on through a disc that has "
    "no cup, and are wrong in a picture that is cut off above the RPE. In a single B-scan, another dip can "
    "be taken for the fovea.",
)
PED_NOTE = "PED was learned from simulated and model-labelled scans alone, and is not validated."


def mixed_cohort(outlined: Path, sources: Path, shares: Mapping[str, float], workers: int) -> Cohort:
    """The train and val rows of `outlined`, and `sources/<name>/manifest.csv` for each other share."""
    cases = _cases(_manifests(sources, shares) | {OUTLINED: outlined}, FLUIDS, workers)
    return Cohort(cases, FLUIDS, notes=(PED_NOTE,), credit=CREDIT)


def layers_cohort(sources: Path, shares: Mapping[str, float], workers: int) -> Cohort:
    """The train and val rows of `sources/<name>/manifest.csv`, for each share."""
    cases = _cases(_manifests(sources, shares), REGIONS, workers)
    return Cohort(cases, REGIONS, notes=LAYERS_NOTES, credit=LAYERS_CREDIT)


def _manifests(sources: Path, shares: Mapping[str, float]) -> dict[str, Path]:
    if not isinstance(sources, Path):  # only a Path is kept out of the trained model's config
        raise InputError("the overlay shipped needs the sources that `octwave pretrain` writes; run that")
    return {name: sources / name for name, share in shares.items() if share}


def _cases(manifests: Mapping[str, Path], classes: Sequence[str], workers: int) -> list[Case]:
    jobs = []
    for source, manifest in manifests.items():
        records = [record for record in read_records(manifest, masks=True) if record.split != "test"]
        jobs += [delayed(_open)(records[n : n + CHUNK], source) for n in range(0, len(records), CHUNK)]
    cases = [case for chunk in Parallel(max(workers, 1))(jobs) for case in chunk]
    real = [case for case in cases if not case.simulated]
    raise_problems(leaks(real, lookalikes(real)) + label_problems(real, classes))
    return cases


def _open(records: Sequence[Record], source: str) -> list[Case]:
    # No one scores a model on its phantoms, so their fingerprints would only add to its size.
    return [
        replace(case, source=source, fingerprints=() if case.simulated else case.fingerprints)
        for case in open_cases(records)
    ]


def source_sampler(cohort: Cohort, shares: Mapping[str, float], count: int) -> Sampler[int]:
    """Draw `count` B-scans an epoch, from each source by its share."""
    sources = np.array([case.source for case in cohort.cases for _ in case.fluid])
    weights = np.zeros(len(sources))
    for source in set(sources):
        own = bscan_weights([case for case in cohort.cases if case.source == source])
        weights[sources == source] = shares[source] * own / own.sum()
    return WeightedRandomSampler(weights.tolist(), count)


class MarkUnoutlinedPEDd(Transform):
    """Relabel the background of outlined scans, whose PEDs nobody outlined. DME scans have none."""

    def __init__(self, cohort: Cohort) -> None:
        self.may_hide_ped = [
            case.source == OUTLINED and not case.image.name.startswith("DME") for case in cohort.cases
        ]

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if not self.may_hide_ped[data["case"]]:
            return dict(data)
        return {**data, "label": data["label"].masked_fill(data["label"] == 0, BACKGROUND_OR_PED)}


class AllowingUnoutlinedPED(nn.Module):
    """A loss for which PED counts as background wherever the label is `BACKGROUND_OR_PED`."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labels = convert_to_tensor(labels, track_meta=False)
        either = labels == BACKGROUND_OR_PED
        background, fluids, ped = logits.split([1, 2, 1], dim=1)
        background = torch.where(either, torch.logaddexp(background, ped), background)
        merged = torch.cat([background, fluids, ped.masked_fill(either, -1e4)], dim=1)
        return self.loss(merged, labels.masked_fill(either, 0))
