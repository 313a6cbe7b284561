"""What every benchmark shares: a row of the table, and a fair way to time rivals."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch


@dataclass(frozen=True)
class Row:
    """One measured piece of work, beside its baseline where it has one."""

    work: str
    baseline: float | None
    ours: float
    unit: str = "ms"
    note: str = ""


def side_by_side(*calls: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each call's median time in milliseconds, after a warm-up.

    The calls take turns, so that a drift in the machine's speed falls on all of them alike.
    """
    for call in calls:
        call()
    times = [[_milliseconds(call) for call in calls] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def synchronised(device: str, *calls: Callable[[], object]) -> list[Callable[[], object]]:
    """The calls, each made to wait for the work that it queued on a CUDA device."""

    def finish(call: Callable[[], object]) -> None:
        call()
        if torch.device(device).type == "cuda":
            torch.cuda.synchronize(device)

    return [partial(finish, call) for call in calls]


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)
