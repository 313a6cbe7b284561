"""What `segment` and `classify` write for each scan."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from octwave.data.visits import CLASSIFY_COLUMNS, SEGMENT_COLUMNS, Source
from octwave.inference.attention import Attention
from octwave.inference.batch import Batch
from octwave.inference.followup import write_follow_up
from octwave.inference.model import Model
from octwave.io import Scan, write_dicom_seg, write_dicom_sr, write_mask, write_probabilities
from octwave.measure.fluid import Fluid
from octwave.measure.layers import Layers
from octwave.measure.results import SavedClassification, SavedSegmentation, Segmentation
from octwave.measure.thickness import TABLE_CLASS
from octwave.report.overlays import heat_overlay
from octwave.report.pages import viewer_frame, write_classification, write_segmentation
from octwave.runtime.errors import InputError
from octwave.runtime.files import replacing, write_table


class SegmentBatch(Batch[SavedSegmentation]):
    """Gives each scan its mask, layers, measurements and report."""

    COLUMNS = SEGMENT_COLUMNS

    def empty(self, **known: Any) -> SavedSegmentation:
        card = self.model.card
        return SavedSegmentation(
            **known, fluids={name: Fluid() for name in card.fluids}, unvalidated=card.unvalidated
        )

    def process(self, model: Model, scan: Scan, source: Source, name: str) -> SavedSegmentation:
        assert model.threads
        fovea, folder = source.fovea or self.settings.fovea, self.folder
        found = model.segment(scan, fovea=fovea, probabilities=self.settings.probabilities)
        pictures = {
            "layers": model.threads.submit(_write_layers, found.layers, scan, folder / "layers" / name)
        }
        if found.fluids:
            pictures["mask"] = model.threads.submit(write_mask, found.mask, scan, folder / "masks" / name)
        files = {"maps": folder / "results" / f"{name}.npz", "report": folder / "reports" / f"{name}.html"}
        found.maps.save(files["maps"])
        if found.probabilities is not None:
            files["probabilities"] = write_probabilities(
                found.probabilities, scan, folder / "probabilities" / name
            )
        dicom, notes = (
            self._write_dicom(scan, found, folder / "dicom" / name) if self.settings.dicom else ([], [])
        )
        frames = list(
            model.threads.map(viewer_frame, scan.pixels, found.mask, np.stack(found.layers, axis=1))
        )
        files |= {kind: job.result() for kind, job in pictures.items()}
        places: dict[str, Any] = {kind: path.relative_to(folder) for kind, path in files.items()}
        places |= {"dicom": [path.relative_to(folder) for path in dicom], "notes": [*found.notes, *notes]}
        result = SavedSegmentation(**found.model_dump() | places)
        write_segmentation(files["report"], model.trained, result, scan, frames, found.maps)
        return result

    def summarise(
        self, results: list[SavedSegmentation], earlier: list[SavedSegmentation]
    ) -> tuple[list[SavedSegmentation], dict[str, Any]]:
        rows = [row for result in results for row in result.measurement_rows()]
        write_table(self.folder / "measurements.csv", pd.DataFrame(rows, dtype=object))
        return write_follow_up(self.folder, self.model.trained, results, earlier)

    def _write_dicom(self, scan: Scan, found: Segmentation, stem: Path) -> tuple[list[Path], list[str]]:
        """The DICOM objects that could be written, and why any could not."""
        if found.status == "flagged":
            return [], [
                "No DICOM objects are written for a flagged scan, since they could not show the flag."
            ]
        card, layers = self.model.card, self.model.layer_finder.trained
        is_demonstration = card.demonstration or layers.card.demonstration
        name = f"{'DEMONSTRATION ' * is_demonstration}octwave {self.model.trained.identity}"
        name += f", layers {layers.identity}" if self.settings.layers else ""
        maker: dict[str, Any] = {"model": name, "unvalidated": card.unvalidated}
        amounts = {
            kind: {
                "area_mm2": getattr(fluid.mm2, "value", None),
                "volume_nl": getattr(fluid.nl, "value", None),
            }
            for kind, fluid in found.fluids.items()
        }
        thickness = found.thickness
        retina = thickness.etdrs_um | {"macular_volume_mm3": thickness.macular_volume_mm3}
        if not found.coverage:
            retina["line_centre" if scan.pattern == "raster" else "central"] = thickness.cst_um
        amounts[TABLE_CLASS] = amounts.get(TABLE_CLASS, {}) | retina
        # A SEG's empty segment would say that an untrained class is absent.
        numbers = [0] + [card.fluids.index(kind) + 1 if kind in card.fluids else 0 for kind in card.classes]
        segments = np.array(numbers, np.uint8)[found.mask]
        seg = partial(write_dicom_seg, segments, scan, card.fluids, f"{stem}.seg.dcm", **maker)
        sr = partial(write_dicom_sr, amounts, scan, f"{stem}.sr.dcm", **maker)
        files, notes = [], []
        for write in (seg, sr) if card.fluids else (sr,):
            try:
                files.append(write())
            except InputError as error:
                notes.append(str(error))
        return files, notes


def _write_layers(layers: Layers, scan: Scan, stem: Path) -> Path:
    return write_mask(layers.regions(scan.pixels.shape[1]), scan, stem)


@dataclass(kw_only=True)
class ClassifyBatch(Batch[SavedClassification]):
    """Gives each scan its class probabilities, a Grad-CAM picture and a report."""

    MAX_THREADS = 1  # Grad-CAM hooks into the network, so nothing else may run it meanwhile
    COLUMNS = CLASSIFY_COLUMNS

    attention: Attention

    def empty(self, **known: Any) -> SavedClassification:
        return SavedClassification(**known, probabilities=dict.fromkeys(self.model.card.classes))

    def process(self, model: Model, scan: Scan, source: Source, name: str) -> SavedClassification:
        assert model.threads
        found = model.classify(scan, pool=self.settings.pool, through_fovea=self.settings.through_fovea)
        report, gradcam, picture = Path("reports", f"{name}.html"), None, None
        if not self.attention.has_layer:
            note = f"There is no Grad-CAM picture, since the network has no layer {self.attention.layer}."
            found = found.model_copy(update={"notes": [*found.notes, note]})
        elif found.label is not None:
            centre = scan.pixels[found.shown - 1]
            heat = model.threads.submit(
                self.attention, centre, model.card.classes.index(found.label)
            ).result()
            picture, gradcam = heat_overlay(centre, heat), Path("gradcam", f"{name}.png")
            with replacing(self.folder / gradcam) as draft:
                Image.fromarray(picture).save(draft, compress_level=1)
        result = SavedClassification(**dict(found), report=report, gradcam=gradcam)
        write_classification(self.folder / report, model.trained, result, scan, picture)
        return result
