"""A training's output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from octwave.errors import InputError
from octwave.phantom import write_cohort


class Workspace:
    """The folder `output_dir`, or else the first of `runs/<task>`, `runs/<task>-2`, ... that is free."""

    def __init__(self, task: str, output_dir: Path | None, overwrite: bool) -> None:
        self.task = task
        self.overwrite = overwrite
        numbered = (Path("runs", task if n == 1 else f"{task}-{n}").absolute() for n in count(1))
        self.folder = output_dir or next(path for path in numbered if overwrite or _is_free(path))
        self.model = self.folder / "model"
        self.checkpoints = self.folder / "checkpoints"
        self.cache = self.folder / ".cache"
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file; give --output_dir a folder")
        if self.model.exists() and not overwrite:
            raise InputError(
                f"{self.folder} already holds a trained model; give another --output_dir, or --overwrite true"
            )
        with self.claimed():
            shutil.rmtree(self.cache, ignore_errors=True)

    def data_or_phantoms(self, data: Path | None) -> Path:
        return data or write_cohort(self.folder / "phantoms", masks=self.task == "fluid_seg")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainings out. The system frees the lock if this process is killed."""
        try:
            lock = _lock(self.folder).acquire()
        except Timeout as error:
            raise InputError(f"another training is using {self.folder}; give another --output_dir") from error
        with lock:
            yield

    def publish(self, draft: Path) -> None:
        """Make a finished bundle the folder's model. An older one goes only once the new one is whole."""
        replaced = self.folder / ".model.replaced"
        shutil.rmtree(replaced, ignore_errors=True)
        if self.model.exists():
            self.model.rename(replaced)
        draft.rename(self.model)
        for leftover in (replaced, self.cache):
            shutil.rmtree(leftover, ignore_errors=True)


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / ".lock", timeout=0)


def _is_free(folder: Path) -> bool:
    try:
        with _lock(folder):
            return not (folder / "model").exists()
    except Timeout:
        return False
