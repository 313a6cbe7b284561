"""The shipped model's figures: overlap, detection, robustness and fine-tuning, all by `octwave evaluate`.

From the repository's root: python -m benchmarks.accuracy DATA OUTPUT_DIR [PART ...]
DATA holds the folders kermany-fluid, macular-edema and octdl, each with its manifest.csv.
"""

import argparse
import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

import octwave
from octwave.bundle.tasks import SEGMENTATION
from octwave.training.pretraining.sources import write_phantoms

OUTLINED = ("kermany-fluid", "macular-edema")
UNSEEN_SEEDS = range(10**6, 10**6 + 200)
Change = Callable[[Image.Image, bool], Image.Image]
"""It takes a picture, and whether that is a mask."""


def rescaled(rows: float, columns: float, picture: Image.Image, is_mask: bool) -> Image.Image:
    size = round(picture.width * columns), round(picture.height * rows)
    return picture.resize(size, Image.Resampling.NEAREST if is_mask else Image.Resampling.BILINEAR)


def with_gamma(gamma: float, picture: Image.Image, is_mask: bool) -> Image.Image:
    return picture if is_mask else picture.point(lambda grey: round(255 * (grey / 255) ** gamma))


def compressed(picture: Image.Image, is_mask: bool) -> Image.Image:
    picture.save(file := io.BytesIO(), "png" if is_mask else "jpeg", quality=50)
    return Image.open(file)


def with_empty_rows(picture: Image.Image, is_mask: bool) -> Image.Image:
    return ImageOps.expand(picture, (0, 150, 0, 250))


CHANGES: dict[str, Change] = {
    "rescaled 0.7x": partial(rescaled, 0.7, 0.7),
    "rescaled 1.5x": partial(rescaled, 1.5, 1.5),
    "rows doubled": partial(rescaled, 2, 1),
    "columns doubled": partial(rescaled, 1, 2),
    "gamma 0.6": partial(with_gamma, 0.6),
    "gamma 1.6": partial(with_gamma, 1.6),
    "JPEG quality 50": compressed,
    "400 black rows added": with_empty_rows,
}


def scored(label: str, data: Path, folder: Path, *names: str, **settings: Any) -> str:
    values = octwave.evaluate(data, folder / label, quiet=True, **settings).values(intervals=True)
    cells = [
        f"{name} {values[name]:.3f} ({values[f'{name}_low']:.3f} to {values[f'{name}_high']:.3f})"
        for name in names or ["dice_all_fluid"]
    ]
    return " | ".join([label, *cells])


def overlap(data: Path, folder: Path, **settings: Any) -> Iterator[str]:
    scores = ("dice_all_fluid", "patient_dice_all_fluid", "sensitivity_all_fluid")
    yield scored(OUTLINED[0], data / OUTLINED[0], folder, *scores, "dice_irf", "dice_srf", **settings)
    yield scored(OUTLINED[1], data / OUTLINED[1], folder, *scores, **settings)
    for name in OUTLINED:
        yield scored(f"{name}, fp32", data / name, folder, precision="fp32", **settings)
    yield scored("octdl", data / "octdl", folder, "found_irf_or_srf_no", "found_irf_or_srf_dme", **settings)
    phantoms = write_phantoms(folder / "phantoms", UNSEEN_SEEDS, val=len(UNSEEN_SEEDS))
    yield scored(
        "simulated", phantoms, folder, "dice_irf", "dice_srf", "dice_ped", **settings | {"split": "val"}
    )


def robustness(data: Path, folder: Path, **settings: Any) -> Iterator[str]:
    for name in OUTLINED:
        rows = pd.read_csv(data / name / "manifest.csv").query(f"split == '{settings['split']}'")
        for label, change in CHANGES.items():
            copies = folder / "copies" / f"{name}, {label}"
            copies.mkdir(parents=True, exist_ok=True)
            files = {column: [f"{column}_{n}.png" for n in range(len(rows))] for column in ("image", "label")}
            for column, names in files.items():
                for source, copy in zip(rows[column], names, strict=True):
                    change(Image.open(data / name / source).convert("L"), column == "label").save(
                        copies / copy
                    )
            rows.assign(**files).to_csv(copies / "manifest.csv", index=False)
            yield scored(copies.name, copies, folder, **settings)


def fine_tuning(data: Path, folder: Path, model: Path, split: str) -> Iterator[str]:
    """Five training patients, drawn at random. One or two of them are held out to choose the epoch."""
    source = data / OUTLINED[1]
    rows = pd.read_csv(source / "manifest.csv").query("split == 'train'").drop(columns="split")
    rows = rows.assign(**{column: [source / file for file in rows[column]] for column in ("image", "label")})
    five = np.random.default_rng(0).choice(rows.patient.unique(), 5, replace=False)
    rows[rows.patient.isin(five)].to_csv(folder / "five.csv", index=False)
    for label, start in {"fine-tuned": {"pretrained": model}, "from nothing": {"epochs": 40}}.items():
        trained = octwave.train("fluid_seg", folder / "five.csv", folder / label, use_layers=False, **start)
        yield scored(f"{label} on five patients", source, folder, model=trained.model, split=split)


def main() -> None:
    parts = {part.__name__: part for part in (overlap, robustness, fine_tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--model", type=Path, default=SEGMENTATION.shipped_model)
    parser.add_argument("--split", default="test", help="use val while you compare models")
    given = parser.parse_args()
    given.output_dir.mkdir(parents=True, exist_ok=True)
    for part in given.parts or parts:
        for line in parts[part](
            given.data.absolute(), given.output_dir, model=given.model, split=given.split
        ):
            print(line, flush=True)


if __name__ == "__main__":
    main()
