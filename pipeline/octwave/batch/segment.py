"""A scan to its mask, measurements and report."""

from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from octwave.batch.caveats import judge, limits
from octwave.batch.inputs import Source
from octwave.batch.runner import Batch
from octwave.errors import InputError
from octwave.files import write_table
from octwave.inference.precision import limit_kernel_caches
from octwave.io import Scan, Spacing, write_dicom_seg, write_dicom_sr, write_mask, write_probabilities
from octwave.io.scan import Side
from octwave.measure.change import trends
from octwave.measure.etdrs import regions
from octwave.measure.fluid import Fluid, Thickness, count_lesions, measure_fluid
from octwave.measure.geometry import Footprint
from octwave.measure.maps import Maps
from octwave.measure.results import Segmentation
from octwave.measure.uncertainty import Factors, spread_per_ascan
from octwave.report.pages import write_segmentation, write_trend


@dataclass(kw_only=True)
class SegmentBatch(Batch[Segmentation]):
    spacing: tuple[float, ...] | None = None
    first_bscan: Side | None = None
    fovea: tuple[float, float] | None = None
    probabilities: bool = False
    dicom: bool = False

    def __post_init__(self) -> None:
        limit_kernel_caches()

    def blank(self, **known: Any) -> Segmentation:
        return Segmentation(**known, fluids={name: Fluid() for name in self.trained.card.taught})

    def process(self, scan: Scan, source: Source, name: str, result: Segmentation) -> None:
        scan = self._with_options(scan, result)
        result.shape, result.spacing = scan.pixels.shape, scan.spacing
        result.pattern, result.first_bscan = scan.pattern, scan.first_bscan
        result.fovea = source.fovea or self.fovea
        footprint = Footprint.of(scan, result.fovea)
        mask, spreads, probabilities = self._predict(scan)
        maps = self._measure(scan, mask, spreads, footprint, result)
        result.notes += limits(scan, footprint)
        judge(scan, spreads.sum(axis=(0, 2)), result)

        folder = self.output_dir
        result.mask = write_mask(mask, scan, folder / "masks" / name).relative_to(folder)
        if probabilities is not None:
            written = write_probabilities(probabilities, scan, folder / "probabilities" / name)
            result.probabilities = written.relative_to(folder)
        if self.dicom:
            self._write_dicom(scan, mask, name, result)
        result.maps, result.report = Path("results", f"{name}.npz"), Path("reports", f"{name}.html")
        maps.save(folder / result.maps)
        write_segmentation(folder / result.report, self.trained, result, scan, mask, maps)

    def summarise(self, results: list[Segmentation]) -> dict[str, Any]:
        folder = self.output_dir
        rows = [row for result in results for row in result.measurement_rows()]
        write_table(folder / "measurements.csv", pd.DataFrame(rows, dtype=object))
        for stale in [*folder.glob("followup/eye_*.html"), *folder.glob("followup/change.csv")]:
            stale.unlink()
        pages = {
            Path("followup", f"eye_{n}.html"): trend
            for n, trend in enumerate(trends(results, folder), start=1)
        }
        for page, trend in pages.items():
            write_trend(folder / page, self.trained, trend)
        if pages:
            changes = [row for trend in pages.values() for row in trend.rows()]
            write_table(folder / "followup/change.csv", pd.DataFrame(changes))
        return {"trends": pages}

    def _with_options(self, scan: Scan, result: Segmentation) -> Scan:
        scan = replace(scan, first_bscan=scan.first_bscan or self.first_bscan)
        if not self.spacing:
            return scan
        own = astuple(scan.spacing)
        if any(old and abs(new / old - 1) > 0.01 for new, old in zip(self.spacing, own, strict=False)):
            result.notes.append("--spacing replaces a different spacing that the file gives.")
        if scan.layout.affine is not None and len(scan.pixels) > 1:
            result.notes.append(
                "The mask keeps its source's header, to overlay it, and so lacks the given spacing."
            )
        positions = scan.positions_mm if len(self.spacing) < 3 else None
        return replace(
            scan, spacing=Spacing(*self.spacing, *own[len(self.spacing) :]), positions_mm=positions
        )

    def _predict(self, scan: Scan) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The mask, each class's spread in each A-scan, and on request its probabilities from 0 to 255."""
        bscans, _, columns = shape = scan.pixels.shape
        classes = len(self.trained.card.classes)
        mask, spreads = np.zeros(shape, np.uint8), np.zeros((classes, bscans, columns), np.float32)
        probabilities = np.zeros((classes, *shape), np.uint8) if self.probabilities else None

        def take(index: int, outputs: dict[str, Any]) -> None:
            mask[index], chances = outputs["mask"], np.asarray(outputs["pred"].cpu())[1:]
            spreads[:, index] = [
                spread_per_ascan(chance, mask[index] == n) for n, chance in enumerate(chances, 1)
            ]
            if probabilities is not None:
                probabilities[:, index] = np.rint(255 * chances)
            bar.update()

        with tqdm(total=bscans, desc="B-scans", unit="B-scan", delay=1, leave=False, disable=None) as bar:
            self.predictor.each(scan.pixels, take)
        return mask, spreads, probabilities

    def _measure(
        self,
        scan: Scan,
        mask: np.ndarray,
        spreads: np.ndarray,
        footprint: Footprint | None,
        result: Segmentation,
    ) -> Maps:
        card = self.trained.card
        grid = regions(footprint, scan.eye, scan.first_bscan) if footprint and footprint.y is not None else {}
        result.coverage = {name: region.coverage for name, region in grid.items()}
        maps = Maps({}, footprint)
        for name in card.taught:
            index, factors = card.classes.index(name), card.ranges.get(name, Factors())
            found = mask == index + 1
            maps.thickness[name] = Thickness(
                found.sum(axis=1, dtype=np.int32), spreads[index], factors.amount
            )
            lesions = count_lesions(found, joined=scan.pattern == "raster")
            result.fluids[name] = measure_fluid(maps.thickness[name], lesions, factors, footprint, grid)
        return maps

    def _write_dicom(self, scan: Scan, mask: np.ndarray, name: str, result: Segmentation) -> None:
        if result.status == "flagged":
            result.notes.append(
                "No DICOM objects are written for a flagged scan, since they could not show the flag."
            )
            return
        card = self.trained.card
        model = f"{'DEMONSTRATION ' * card.demonstration}octwave {self.trained.identity}"
        amounts = {
            kind: {
                "area_mm2": fluid.mm2.value if fluid.mm2 else None,
                "volume_nl": fluid.nl.value if fluid.nl else None,
            }
            for kind, fluid in result.fluids.items()
        }
        # A SEG's empty segment would say that an untaught class is absent.
        numbers = np.array(
            [0] + [card.taught.index(kind) + 1 if kind in card.taught else 0 for kind in card.classes],
            np.uint8,
        )
        stem = self.output_dir / "dicom" / name
        for write in (
            lambda: write_dicom_seg(numbers[mask], scan, card.taught, f"{stem}.seg.dcm", model=model),
            lambda: write_dicom_sr(amounts, scan, f"{stem}.sr.dcm", model=model),
        ):
            try:
                result.dicom.append(write().relative_to(self.output_dir))
            except InputError as error:
                result.notes.append(str(error))
