"""Running a config's evaluator on the B-scans of one scan."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from ignite.engine import Events
from monai.data import DataLoader, Dataset
from monai.engines import Evaluator


class Predictor:
    """Feeds B-scans through the engine one at a time, so that only their results stay in memory."""

    def __init__(self, evaluator: Evaluator, preprocessing: Callable[..., Any]) -> None:
        self.evaluator = evaluator
        self.preprocessing = preprocessing

    def each(self, bscans: Iterable[np.ndarray], take: Callable[[int, dict[str, Any]], None]) -> None:
        """Call `take` with each B-scan's index and its postprocessed outputs."""
        items = [{"image": bscan} for bscan in bscans]
        state = self.evaluator.state
        self.evaluator.data_loader = DataLoader(Dataset(items, self.preprocessing))
        state.epoch_length = len(items)

        def hand_over() -> None:
            take(state.iteration - 1, {**state.batch[0], **state.output[0]})

        # After an error ignite keeps its dead loop, and the next scan would get no prediction at all.
        self.evaluator._internal_run_generator = None
        with self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, hand_over):
            self.evaluator.run()
        if state.iteration != len(items):
            raise RuntimeError(f"the engine stopped after {state.iteration} of {len(items)} B-scans")
