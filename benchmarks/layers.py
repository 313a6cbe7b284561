"""The layer model's figures: thickness against a device, boundary errors, the fovea, and stretched pictures.

From the repository's root: python -m benchmarks.layers DATA [PART ...]
DATA holds the folders spectralis-volumes, formats, kermany-fluid and macular-edema.
"""

import argparse
from collections.abc import Iterator
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.accuracy import OUTLINED, UNSEEN_SEEDS
from eyepy.io import HeVolReader
from PIL import Image

import octwave
from octwave.inference.model import Model
from octwave.io import Scan, read_scan
from octwave.measure.etdrs import SECTORS
from octwave.measure.layers import BOUNDARIES
from octwave.phantom import random_bscan, random_volume

FOVEA_TOLERANCE_MM = 0.15
VOLUMES = 100
WET_PX = 1000


def volumes(data: Path) -> Iterator[tuple[str, Scan]]:
    for file in sorted(data.glob("spectralis-volumes/*/*.xml")):
        yield file.parent.name, read_scan(file)


def errors(label: str, differences_um: np.ndarray) -> str:
    error, bias = np.nanmean(np.abs(differences_um)), np.nanmean(differences_um)
    return f"{label} | mean absolute {error:.1f} µm | bias {bias:+.1f} µm"


def thickness(data: Path, model: Model) -> Iterator[str]:
    """The device's grid is centred on the scan, so ours is too."""
    device = pd.read_csv(data / "spectralis-volumes/device_thickness_um.csv", index_col="volume")
    for name, scan in volumes(data):
        count, _, columns = scan.pixels.shape
        result = model.segment(scan, fovea=((columns + 1) / 2, (count + 1) / 2))
        off = np.array([result.thickness.etdrs_um[each] - device.loc[name, each] for each in SECTORS])
        amounts = ", ".join(f"{kind} {fluid.nl.value:.1f} nL" for kind, fluid in result.fluids.items())
        yield f"{errors(name, off)} | CST {off[0]:+.1f} µm | worst {np.abs(off).max():.1f} µm | {amounts}"


def boundaries(data: Path, model: Model) -> Iterator[str]:
    """The others count rows from the first one's centre, which is half a row below our 0."""
    for name in ("line.vol", "circle.vol"):
        scan, device = read_scan(data / "formats" / name), HeVolReader(data / "formats" / name).parsed_file
        ilm, _, bm = model.segment(scan).layers
        theirs = np.array(device.bscans[0].layer_segmentations[:2])
        for boundary, ours, own in zip(
            ("ILM", "BM"), (ilm, bm), np.where(theirs < 1e4, theirs, np.nan), strict=True
        ):
            yield errors(f"{name}, {boundary}", 1000 * scan.spacing.axial * (ours[0] - own - 0.5))
    scan = dict(volumes(data))["drusen-1"]
    layers, eyeseg = model.segment(scan).layers, np.load(data / "spectralis-volumes/drusen-1-eyeseg.npz")
    for name in ("rpe", "bm"):
        yield errors(
            f"eyeseg, {name}", 1000 * scan.spacing.axial * (getattr(layers, name) - eyeseg[name] - 0.5)
        )
    off, absent = [], []
    for phantom in map(random_bscan, UNSEEN_SEEDS):
        found, true = (
            np.array(each)[:, 0] for each in (model.segment(phantom.pixels).layers, phantom.layers)
        )
        off.append(1000 * phantom.spacing.axial * (found - true))
        absent.append(np.isnan([found[0], true[0]]))
    for name, each in zip(BOUNDARIES, np.concatenate(off, axis=1), strict=True):
        yield errors(f"phantoms, {name}", each)
    ours, truly = np.concatenate(absent, axis=1)
    yield f"phantoms | A-scans missed {ours[~truly].mean():.3f} | invented {(~ours[truly]).mean():.3f}"


def fovea(data: Path, model: Model) -> Iterator[str]:
    rows = []
    for phantom in map(random_volume, UNSEEN_SEEDS[:VOLUMES]):
        result = model.segment(phantom.pixels, spacing=astuple(phantom.spacing))
        off = np.subtract(result.fovea or np.nan, phantom.fovea) * astuple(phantom.spacing)[1:]
        rows.append((phantom.labels.any(), result.fovea_source == "found", np.hypot(*off)))
    table = pd.DataFrame(rows, columns=["wet", "found", "mm"])
    for name, own in {"all": table, "wet": table[table.wet]}.items():
        right = own.found & (own.mm <= FOVEA_TOLERANCE_MM)
        yield (
            f"{len(own)} phantom volumes, {name} | within {FOVEA_TOLERANCE_MM} mm {right.sum()} | "
            f"not found {(~own.found).sum()} | median {own.mm.median():.3f} mm | "
            f"worst found {own.mm[own.found].max():.2f} mm"
        )
    for name, scan in volumes(data):
        whole, (count, _, columns), moves = model.segment(scan).fovea, scan.pixels.shape, []
        for first, left in ((0, 0), (0, columns // 4), (count // 4, 0), (count // 4, columns // 4)):
            part = scan.pixels[first : first + 3 * count // 4 + 1, :, left : left + 3 * columns // 4]
            found = model.segment(replace(scan, pixels=part, positions_mm=None)).fovea
            moves.append(np.hypot(*(np.add(found, (left, first)) - whole) * astuple(scan.spacing)[1:]))
        yield f"{name}, cropped towards each corner | the fovea moves by up to {max(moves):.3f} mm"


def stretching(data: Path, model: Model) -> Iterator[str]:
    """IRF and SRF as a share of the picture, against the native one's, where that has over `WET_PX`."""

    def wet_px(picture: Image.Image, rows: float = 1, columns: float = 1) -> float:
        size = round(picture.width * columns), round(picture.height * rows)
        mask = model.segment(np.asarray(picture.resize(size, Image.Resampling.BICUBIC))).mask
        return np.isin(mask, (1, 2)).mean() * picture.width * picture.height

    changes = {
        "a third of the rows": (1 / 3, 1),
        "three times the columns": (1, 3),
        "twice the columns": (1, 2),
    }
    for name in OUTLINED:
        files = pd.read_csv(data / name / "manifest.csv").query("split == 'test'").image
        pictures = [Image.open(data / name / file).convert("L") for file in files]
        wet = [(picture, px) for picture in pictures if (px := wet_px(picture)) > WET_PX]
        for label, factors in changes.items():
            native, found = np.array([(px, wet_px(picture, *factors)) for picture, px in wet]).T
            near = np.sum(np.abs(found / native - 1) <= 0.2)
            ratio = found.sum() / native.sum()
            yield f"{name}, {label} | within 20% in {near} of {len(wet)} | in sum {ratio:.2f}"


def main() -> None:
    parts = {part.__name__: part for part in (thickness, boundaries, fovea, stretching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--layers", type=Path, help="a layer model, in place of the shipped one")
    given = parser.parse_args()
    octwave.tune_process()
    model = octwave.load_model(layers=given.layers)
    for part in given.parts or parts:
        for line in parts[part](given.data, model):
            print(line, flush=True)


if __name__ == "__main__":
    main()
