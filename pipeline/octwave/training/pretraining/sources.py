"""Training scans that no person outlined: phantoms, and real scans with model-made labels."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from tqdm import tqdm

from octwave.data.records import COLUMNS, lists_masks, read_records
from octwave.data.spelling import name_key
from octwave.data.table import Row, read_rows
from octwave.inference.model import Model
from octwave.inference.postprocess import FluidMaskd
from octwave.io import Spacing, read_scan, write_mask
from octwave.phantom import non_retinal_picture, random_bscan
from octwave.phantom.anatomy import IRF_LABEL, PED_LABEL, SRF_LABEL
from octwave.phantom.cohort import SOURCE_COLUMN
from octwave.runtime.errors import InputError
from octwave.runtime.files import write_table

MANIFEST = "manifest.csv"
NON_RETINAL_EVERY = 20
TEACHER_ZOOMS = (1.0, 1.3, 1.6)
RULED_OUT = {
    "amd": [],
    "drusen": [IRF_LABEL, SRF_LABEL],
    "erm": [SRF_LABEL, PED_LABEL],
    "rao": [IRF_LABEL, SRF_LABEL, PED_LABEL],
}
"""By OCTDL's condition, or else its diagnosis. Any other diagnosis rules out PED alone."""


def write_phantoms(folder: Path, seeds: Sequence[int], *, regions: bool = False, val: int = 0) -> Path:
    """Write a random B-scan and its mask for each seed, unless that is done, and return their manifest.

    The masks are of fluid, or of the layers' `regions`. The last `val` of them are for validation.
    """
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        progress = tqdm(seeds, "Simulating", disable=None)
        rows = Parallel(-1)(delayed(_write_phantom)(folder, seed, regions) for seed in progress)
        splits = ["train"] * (len(rows) - val) + ["val"] * val
        write_table(folder / MANIFEST, pd.DataFrame(rows).assign(split=splits))
    return folder / MANIFEST


def _write_phantom(folder: Path, seed: int, regions: bool) -> Row:
    if regions and seed % NON_RETINAL_EVERY == NON_RETINAL_EVERY - 1:
        mask = 0 * (pixels := non_retinal_picture(seed))
    else:
        phantom = random_bscan(seed)
        pixels, mask = phantom.pixels[0], (phantom.regions if regions else phantom.labels)[0]
    name = f"phantom_{seed}"
    row = {"image": f"{name}.png", "label": f"{name}_mask.png", "patient": name, SOURCE_COLUMN: "yes"}
    for column, picture in (("image", pixels), ("label", mask)):
        Image.fromarray(picture).save(folder / row[column], compress_level=1)
    return row


def training_rows(manifest: Path) -> list[Row]:
    """The rows of a manifest's train split, with absolute paths as `image` and, for a mask, as `outline`."""
    records = read_records(manifest, masks=lists_masks(manifest), known=(*COLUMNS, "condition"))
    return [
        row
        | {"image": str(record.image), "split": record.split}
        | ({"outline": str(record.label)} if isinstance(record.label, Path) else {})
        for row, record in zip(read_rows(manifest).values(), records, strict=True)
        if record.split == "train"
    ]


def octdl_groups(manifest: Path) -> dict[str, list[Row]]:
    """OCTDL's training rows as `normal`, `amd` and `other`."""
    if missing := {*COLUMNS, "condition"} - set(next(iter(read_rows(manifest).values()))):
        raise InputError(f"{manifest} has no column named {min(missing)}; give OCTDL's manifest")
    groups: dict[str, list[Row]] = {"normal": [], "amd": [], "other": []}
    for row in training_rows(manifest):
        groups[{"no": "normal", "amd": "amd"}.get(name_key(row["label"]), "other")].append(row)
    return groups


def write_labelled(
    folder: Path, rows: Sequence[Row], label: Callable[[np.ndarray, Row], np.ndarray | None]
) -> bool:
    """Write a mask for each row's B-scan that gets one, and their manifest, unless that is done.

    Tell whether any got one.
    """
    if (folder / MANIFEST).exists():
        return True
    folder.mkdir(parents=True, exist_ok=True)
    listed = []
    for number, row in enumerate(tqdm(rows, f"Labelling {folder.name}", disable=None)):
        scan = read_scan(Path(row["image"]))
        if (mask := label(scan.pixels[0], row)) is not None:
            listed.append(row | {"label": write_mask(mask[None], scan, folder / str(number)).name})
    if listed:
        write_table(folder / MANIFEST, pd.DataFrame(listed, columns=["image", "patient", "split", "label"]))
    return bool(listed)


def no_fluid(bscan: np.ndarray, row: Row) -> np.ndarray:
    return np.zeros(bscan.shape, np.uint8)


def model_label(teacher: Model, bscan: np.ndarray, row: Row) -> np.ndarray:
    """The teacher's mean opinion of mirrored and enlarged copies, less what the diagnosis rules out."""
    opinions = []
    for number, zoom in enumerate(TEACHER_ZOOMS):
        step = (-1) ** number
        enlarged = _resized(bscan[:, ::step], np.multiply(bscan.shape, zoom))
        probabilities = teacher.predict(enlarged, Spacing())["pred"].cpu().numpy()[..., ::step]
        opinions.append([_resized(each, bscan.shape) for each in probabilities])
    mean = np.mean(opinions, axis=0)
    by_diagnosis = RULED_OUT.get(name_key(row["label"]), [PED_LABEL])
    mean[RULED_OUT.get(name_key(row["condition"]), by_diagnosis)] = 0
    return FluidMaskd()({"pred": mean})["mask"]


def _resized(picture: np.ndarray, shape: Iterable[float]) -> np.ndarray:
    rows, columns = map(round, shape)
    return np.asarray(Image.fromarray(picture).resize((columns, rows), Image.Resampling.BILINEAR))
