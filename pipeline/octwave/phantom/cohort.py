"""A data set of phantoms on disk, in the form that a user's own takes."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from octwave.phantom.retina import FLUIDS, simulate

SOURCE_COLUMN = "octwave_phantom"
"""Marks a manifest's rows as simulated, so that a model trained on them is known as a demonstration."""


def write_cohort(
    folder: Path, *, masks: bool, patients: int = 60, size: tuple[int, int] = (192, 384)
) -> Path:
    """Write two B-scans for each patient, and return their manifest.

    The labels are fluid masks, or else the classes `membrane` and `no_membrane`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(2 * patients):
        patient = seed // 2
        membrane = patient % 2 == 1
        present = np.random.default_rng(patient).random(len(FLUIDS)) < (0.6 if masks else 0.15)
        fluids = [fluid for fluid, is_present in zip(FLUIDS, present, strict=True) if is_present]
        phantom = simulate(seed, (1, *size), fluids=fluids, membrane=membrane)
        image, mask = f"phantom_{seed:03}.png", f"phantom_{seed:03}_mask.png"
        Image.fromarray(phantom.pixels[0]).save(folder / image)
        if masks:
            Image.fromarray(phantom.labels[0]).save(folder / mask)
        label = mask if masks else "membrane" if membrane else "no_membrane"
        rows.append(
            {"image": image, "label": label, "patient": f"phantom_{patient:03}", SOURCE_COLUMN: "yes"}
        )
    manifest = folder / "manifest.csv"
    pd.DataFrame(rows).to_csv(manifest, index=False)
    return manifest
