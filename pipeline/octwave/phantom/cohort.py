"""Phantoms on disk, in the form that a user's own scans take."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from PIL import Image

from octwave.phantom.scans import FLUIDS, simulate
from octwave.runtime.files import replacing, write_table

SOURCE_COLUMN = "octwave_phantom"
"""Marks a manifest's rows as simulated, so that a model trained on them is known as a demonstration."""


def write_cohort(
    folder: Path,
    *,
    masks: bool,
    regions: bool = False,
    patients: int = 60,
    size: tuple[int, int] = (192, 384),
) -> Path:
    """Write two B-scans for each patient, and return their manifest.

    The labels are masks of the fluid or of the layers' `regions`, or else the classes `membrane` and
    `no_membrane`.
    """
    rows = []
    for seed in range(2 * patients):
        patient = seed // 2
        membrane = patient % 2 == 1
        present = np.random.default_rng(patient).random(len(FLUIDS)) < (0.6 if masks else 0.15)
        fluids = [fluid for fluid, is_present in zip(FLUIDS, present, strict=True) if is_present]
        phantom = simulate(seed, (1, *size), fluids=fluids, membrane=membrane)
        image, mask = f"phantom_{seed:03}.png", f"phantom_{seed:03}_mask.png"
        _write_picture(folder / image, phantom.pixels[0])
        if masks:
            _write_picture(folder / mask, (phantom.regions if regions else phantom.labels)[0])
        label = mask if masks else "membrane" if membrane else "no_membrane"
        rows.append(
            {"image": image, "label": label, "patient": f"phantom_{patient:03}", SOURCE_COLUMN: "yes"}
        )
    manifest = folder / "manifest.csv"
    write_table(manifest, pd.DataFrame(rows))
    return manifest


def _write_picture(path: Path, pixels: np.ndarray) -> None:
    with replacing(path) as draft:
        Image.fromarray(pixels).save(draft)


def write_visits(folder: Path, shape: tuple[int, int, int] = (25, 192, 384)) -> Path:
    """Write three volumes of one eye whose fluid recedes, and return their manifest."""
    rows = []
    for date, severity in {"2025-01-13": 1.2, "2025-02-10": 0.8, "2025-03-17": 0.45}.items():
        phantom, name = simulate(1007, shape, severity=severity), f"phantom_{date}.nii.gz"
        volume = nibabel.Nifti1Image(phantom.pixels.T, affine=None)
        volume.header.set_zooms((phantom.spacing.lateral, phantom.spacing.axial, phantom.spacing.slice))
        with replacing(folder / name) as draft:
            nibabel.save(volume, draft)
        rows.append({"image": name, "patient": "phantom", "eye": "OD", "date": date})
    write_table(folder / "visits.csv", pd.DataFrame(rows))
    return folder / "visits.csv"
