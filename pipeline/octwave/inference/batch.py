"""The loop over a batch's scans, in which a bad one costs nothing else."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

import pandas as pd
from tqdm import tqdm

from octwave.bundle.config import Resolved
from octwave.bundle.references import with_dependencies
from octwave.data.visits import Source, list_sources
from octwave.inference.findings import scan_facts
from octwave.inference.model import MAX_THREADS, Model, thread_count
from octwave.inference.store import SUMMARIES, Findings, R, ResultStore
from octwave.io import NotABScanError, Scan
from octwave.report.pages import write_index
from octwave.runtime.console import say
from octwave.runtime.errors import InputError, is_disk_full, one_line
from octwave.runtime.files import protect_inputs, write_table
from octwave.runtime.folders import digest, recipe
from octwave.runtime.version import __version__

# These say where a batch reads, runs and writes. They do not change a scan's result.
_INCIDENTAL = (
    "data",
    "volume",
    "shard",
    "device",
    "output_dir",
    "model",
    "layers",
    "bundle_root",
    "resolved",
)


@dataclass(kw_only=True)
class Batch(ABC, Generic[R]):
    """A model run on the scans of a config's `data`. Subclasses say what is done with one scan."""

    MAX_THREADS: ClassVar[int] = MAX_THREADS
    COLUMNS: ClassVar[Sequence[str]]  # of a manifest

    model: Model
    resolved: Resolved

    def __post_init__(self) -> None:
        self.settings = self.resolved.settings
        self.folder = self.settings.output_dir

    @abstractmethod
    def empty(self, **known: Any) -> R:
        """A result without findings."""

    @abstractmethod
    def process(self, model: Model, scan: Scan, source: Source, name: str) -> R:
        """Run a scan, and write its files under `name`. Several scans run at once."""

    def summarise(self, results: list[R], earlier: list[R]) -> tuple[list[R], dict[str, Any]]:
        """Write what concerns the whole batch and the folder's `earlier` results.

        Returns:
            The results with any notes that this adds, and what the index shows of it.
        """
        return results, {}

    def run(self) -> list[R]:
        """The results of all scans, or of this shard's."""
        if not self.settings.data:
            raise InputError("--data is missing; give scan files, their folder, or a manifest")
        shard, missing = self.settings.shard, list[int]()
        with ResultStore.opened(
            self.folder, self.resolved.task.command, type(self.empty(scan="")), shard, *self._keys()
        ) as store:
            protect_inputs(self.settings.data, (self.folder / name for name in SUMMARIES))
            sources = list_sources(self.settings.data, volume=self.settings.volume, known=self.COLUMNS)
            findings = own = self._findings(sources, store)
            if shard:
                findings, missing = store.merged(shard, sources, own)
            results, skipped = _flattened(findings)
            if not missing:
                results = self._write_summary(results, skipped, store)
        if shard:
            results, skipped = _flattened(own)
        self._tell(results, skipped, missing)
        return results

    def _keys(self) -> tuple[str, str]:
        """Hashes of what ran: the model's components alone, and the whole config."""
        config = self.resolved.config
        maker = self.model.trained.identity, self.model.layer_finder.trained.identity, __version__
        model = recipe(with_dependencies(config, ["loaded_model"]), _INCIDENTAL)
        columns = self.empty(scan="").row()
        return digest(maker, model), digest(maker, recipe(config, _INCIDENTAL), list(columns))

    def _write_summary(self, results: list[R], skipped: list[str], store: ResultStore[R]) -> list[R]:
        if not results:
            raise InputError(f"none of the files is a B-scan: {skipped[0]}")
        results, shown = self.summarise(results, store.others(results))
        write_table(self.folder / "summary.csv", pd.DataFrame([each.row() for each in results], dtype=object))
        write_index(self.folder, self.model.trained, results, skipped, **shown)
        return results

    def _findings(self, sources: Sequence[Source], store: ResultStore[R]) -> list[Findings[R]]:
        """What this worker's sources give. The next file is read while earlier scans are in the network."""
        count, given = thread_count(self.MAX_THREADS), {source.path for source in sources}
        if shard := self.settings.shard:
            sources = sources[shard.number - 1 :: shard.workers]
        jobs: deque[tuple[Findings[R], Future[R]]] = deque()
        findings: list[Findings[R]] = []

        def collect(still_running: int) -> None:
            while len(jobs) > still_running:
                owner, job = jobs.popleft()
                owner.results.append(job.result())

        with ThreadPoolExecutor(count + 1) as finishers, self.model.threaded(self.MAX_THREADS) as model:
            for source in tqdm(sources, desc="Scans", unit="file", delay=1, disable=None):
                findings.append(own := Findings[R]())
                scans = []
                try:
                    scans = source.scans(self.settings.reading)
                except NotABScanError as error:
                    own.skipped = str(error)
                except InputError as error:
                    listed = {name: getattr(source, name) for name in ("patient", "eye", "date", "time")}
                    own.results.append(self._failed(error, scan=source.path, **listed))
                    if source.path.parent not in given:  # a damaged slice stands for its series' folder
                        store.withdraw(source.path.parent)
                names = [store.name(source.path, scan.series if len(scans) > 1 else None) for scan in scans]
                store.withdraw(source.path, but=names)
                for scan, name in zip(scans, names, strict=True):
                    jobs.append((own, finishers.submit(self._result, model, scan, source, store, name)))
                    # A volume keeps all threads busy by itself, and several would fill the memory.
                    collect(count if len(scan.pixels) == 1 else 1)
            collect(0)
        return findings

    def _result(self, model: Model, scan: Scan, source: Source, store: ResultStore[R], name: str) -> R:
        try:
            return store.kept_or_made(name, scan, source, lambda: self.process(model, scan, source, name))
        except Exception as error:  # whatever one scan does, the others go on
            if is_disk_full(error):
                raise
            return self._failed(error, **scan_facts(scan))

    def _failed(self, error: Exception, **known: Any) -> R:
        return self.empty(**known, status="failed", error=one_line(error))

    def _tell(self, results: list[R], skipped: list[str], missing_shards: list[int]) -> None:
        statuses = [result.status for result in results]
        lines = [f"skipped: {reason}" for reason in skipped]
        lines += [f"{each.status}: {each.scan.name}: {each.error}" for each in results if each.error]
        lines += dict.fromkeys(note for result in results for note in result.notes)
        counts = (
            f"{statuses.count(each)} {each}" for each in ("ok", "flagged", "failed") if each in statuses
        )
        left = ", ".join(map(str, missing_shards))
        waiting = f"The last shard writes the summary. Not finished with these files and options: {left}."
        say(
            *filter(
                None, [*lines, ", ".join(counts), waiting if left else f"Open {self.folder / 'index.html'}"]
            )
        )


def _flattened(findings: Sequence[Findings[R]]) -> tuple[list[R], list[str]]:
    results = [result for each in findings for result in each.results]
    return results, [each.skipped for each in findings if each.skipped]
