"""A training's output folder."""

import os
import shutil
from contextlib import ExitStack, suppress
from itertools import chain, count, filterfalse
from pathlib import Path
from typing import Any, Self

from octwave.bundle.config import Resolved
from octwave.runtime.errors import InputError
from octwave.runtime.folders import OutputFolder, Recipe, differences, digest, recipe
from octwave.runtime.ranks import from_first, rank, rank_count

# These do not change what is learned, so a resumed training may differ in them.
INCIDENTAL = {"overwrite", "device", "cache_gb", "score_test", "experiment", "run_name", "log_pictures"}
_ATTEMPT = "checkpoints/unfinished"
_OUTPUTS = (
    "model",
    "checkpoints",
    "phantoms",
    "val",
    "test",
    "split.csv",
    "near_duplicates.csv",
    "config.json",
    "history.csv",
)


def _output_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, "train", _OUTPUTS, ["checkpoints"])


class Workspace:
    """The folder `output_dir`, or else the first of `runs/<task>`, `runs/<task>-2`, ... that is free.

    One in which the same command was cut short comes first. Other runs are kept out until this context ends.
    """

    def __init__(self, resolved: Resolved) -> None:
        if int(os.environ.get("WORLD_SIZE", 1)) > rank_count():
            raise InputError(
                "under torchrun, each process would train alone; add the overlay distributed.json"
            )
        self.task, settings = resolved.task, resolved.settings
        self.overwrite = settings.overwrite
        # Unlike the recipe, this is known before any scan is read.
        self._command = digest(recipe(resolved.config, {*INCIDENTAL, "resolved"}))
        self._held = resolved.claims
        given, first = settings.output_dir, settings.bundle_root / "runs" / self.task.name
        self.folder = from_first(lambda: self._take(given) if given else self._take_numbered(first))
        if rank():  # the other ranks keep only a cache and phantoms, in a folder of their own
            self.folder = _cache(self.folder) / f"rank{rank()}"
            shutil.rmtree(self.folder, ignore_errors=True)
        self.model, self.cache = self.folder / "model", _cache(self.folder)
        self.checkpoints = self.folder / "checkpoints"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
        if self.folder.parent.name == _cache(self.folder).name:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _take(self, folder: Path) -> Path:
        with ExitStack() as held:
            held.enter_context(_output_folder(folder).claimed())
            if (folder / "model").exists() and not self.overwrite:
                raise InputError(
                    f"{folder} already holds a trained model; give another --output_dir, or --overwrite true"
                )
            shutil.rmtree(_cache(folder), ignore_errors=True)
            self._held.enter_context(held.pop_all())
        return folder

    def _take_numbered(self, first: Path) -> Path:
        attempts = {
            path: _output_folder(path).recall(_ATTEMPT)
            for path in sorted(first.parent.glob(f"{first.name}*/"))
        }
        own = [path for path, attempt in attempts.items() if attempt.get("command") == self._command]
        if self.overwrite and not own:
            return self._take(first)
        numbered = chain([first], (first.with_name(f"{first.name}-{number}") for number in count(2)))
        folders = chain(own, filterfalse(attempts.get, numbered))
        while True:
            with suppress(InputError):
                return self._take(next(folders))

    def data_or_phantoms(self, data: Path | None) -> Path:
        return data or self.task.write_phantoms(self.folder / "phantoms")

    def unfinished(self) -> dict[str, Any]:
        """The `mlflow_run_id` and the `recipe` of a training that has begun here, or nothing."""
        return _output_folder(self.folder).recall(_ATTEMPT)

    def carries_on(self, learning: Recipe) -> bool:
        """Whether a training of the recipe `learning` was cut short here. Any other's checkpoints go."""
        checkpoints = [self.checkpoints / name for name in ("last.pt", "best.pt")]
        if earlier := self.unfinished():
            changed = differences(earlier["recipe"], learning)
            if not changed:
                return True
            if any(map(Path.exists, checkpoints)) and not self.overwrite:
                raise InputError(
                    f"{self.folder} holds an unfinished training with other {', '.join(changed)}; "
                    "repeat its settings to carry on, or give another --output_dir, or discard it "
                    f"with --output_dir {self.folder} --overwrite true"
                )
        for file in checkpoints:
            file.unlink(missing_ok=True)
        return False

    def begin(self, run_id: str, learning: Recipe) -> None:
        attempt = {"mlflow_run_id": run_id, "command": self._command, "recipe": learning}
        _output_folder(self.folder).remember(_ATTEMPT, attempt)

    def publish(self, draft: Path) -> None:
        """Make a finished bundle the folder's model. An older one goes only once the new one is whole."""
        replaced = self.folder / ".model.replaced"
        if self.model.exists():
            shutil.rmtree(replaced, ignore_errors=True)
            self.model.rename(replaced)
        draft.rename(self.model)
        _output_folder(self.folder).forget(_ATTEMPT)
        for leftover in (replaced, self.cache):
            shutil.rmtree(leftover, ignore_errors=True)


def _cache(folder: Path) -> Path:
    return folder / ".octwave-cache"
