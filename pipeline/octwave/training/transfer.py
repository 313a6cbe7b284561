"""Starting a segmenter from a trained one."""

from pathlib import Path

import torch
from torch import nn

from octwave.bundle.tasks import SEGMENTATION, task_named
from octwave.bundle.trained import TrainedModel, read_weights
from octwave.data.cohort import Cohort
from octwave.evaluation.unseen import seen_cases
from octwave.runtime.console import say
from octwave.runtime.errors import InputError, raise_problems


def start_from_segmenter(
    network: nn.Module, pretrained: str | Path | None, cohort: Cohort, task: str = SEGMENTATION.name
) -> nn.Module:
    """Load the pretrained weights, with an output for each of the cohort's classes.

    A class takes the output of the pretrained class of the same name. Without one, it takes the output of the
    same number, unless another class has taken that. So `cyst,SRF` start from `IRF,SRF`.
    """
    if pretrained is None:
        return network
    trained = TrainedModel(pretrained, task_named(task))
    _refuse_seen_scans(trained, cohort)
    channels = trained.card.settings.get("channels")
    say("Starting from a pretrained model" + (f", with its input channels: {channels}." if channels else "."))
    weights, own = read_weights(trained.path), network.state_dict()
    theirs = ["", *(name.casefold() for name in trained.card.classes)]
    ours = ["", *(name.casefold() for name in cohort.classes)]
    try:
        for key in ("head.weight", "head.bias") if ours != theirs else ():
            old, new = weights[key].chunk(len(theirs)), list(own[key].chunk(len(ours)))
            for number, name in enumerate(ours):
                if name in theirs:
                    new[number] = old[theirs.index(name)]
                elif number < len(theirs) and theirs[number] not in ours:
                    new[number] = old[number]
            weights[key] = torch.cat(new)
        network.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{pretrained} holds another kind of network, or one that cannot take other classes than "
            f"{', '.join(trained.card.classes)}; leave out --pretrained"
        ) from error
    return network


def _refuse_seen_scans(trained: TrainedModel, cohort: Cohort) -> None:
    copies, _ = seen_cases([case for case in cohort.cases if case.split != "train"], trained, "train")
    raise_problems(
        [
            f"{case.origin}: the pretrained model was trained on this scan; move it to the train split"
            for case in copies
        ]
    )
