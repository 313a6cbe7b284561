"""From a network's outputs on B-scans to a scan's result: amounts or a class, flags and notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from octwave.bundle.trained import DEMONSTRATION, ModelCard
from octwave.inference.postprocess import without_specks
from octwave.inference.quality import Assessment, assess, volume_issues
from octwave.io import Scan
from octwave.io.geometry import is_usual, spacing_fault
from octwave.measure.bruch import bridged_bruch
from octwave.measure.etdrs import regions
from octwave.measure.fluid import Fluid, FluidMap, Outline
from octwave.measure.fovea import Fovea
from octwave.measure.geometry import Footprint
from octwave.measure.layers import RPE_TO_BM, Layers
from octwave.measure.maps import Maps
from octwave.measure.results import Classification, Segmentation
from octwave.measure.thickness import Thickness
from octwave.measure.uncertainty import UNSUSPECTED_PX, Factors, spread_per_ascan
from octwave.measure.unseen import Sampling

MAX_UNUSABLE_SHARE = 0.1
MAX_UNNOTED_MARGINS, MAX_UNNOTED_GAPS = 0.1, 0.01  # of the A-scans
MAX_CENTRAL_GAPS = 0.05
REVIEW_COUNT = 5
REVIEW_MIN_SPREAD_PX = UNSUSPECTED_PX + 10


class Prediction(NamedTuple):
    """What is kept of one B-scan's outputs, since a volume's probabilities would fill the memory.

    Attributes:
        pixels: (classes, columns), each class's pixels in each A-scan.
        spread: Likewise, how many of them may be wrong.
        probabilities: On request, each class's probability from 0 to 255.
        layers: (3, columns), the boundaries.
        fovea: Each A-scan's probability of lying in the central millimetre.
        under_rpe: The mask's values that the model holds between the RPE and BM.
    """

    mask: np.ndarray
    pixels: np.ndarray
    spread: np.ndarray
    probabilities: np.ndarray | None
    layers: np.ndarray
    fovea: np.ndarray
    under_rpe: list[int]
    min_lesion_px: int
    quality: Assessment

    @classmethod
    def of(cls, bscan: np.ndarray, outputs: dict[str, Any], keep_probabilities: bool) -> "Prediction":
        layers, fovea = (np.asarray(outputs[name]) for name in ("layers", "fovea"))
        mask, fluids = np.zeros(bscan.shape, np.uint8), np.zeros((0, *bscan.shape))
        if "mask" in outputs:
            mask, fluids = outputs["mask"], np.asarray(outputs["pred"].cpu())[1:]
        pixels = np.array([(mask == value + 1).sum(axis=0, dtype=np.int32) for value in range(len(fluids))])
        spread = np.array(list(map(spread_per_ascan, fluids, pixels)), np.float32)
        probabilities = np.rint(255 * fluids).astype(np.uint8) if keep_probabilities else None
        smallest = outputs.get("min_lesion_px", 0)
        under_rpe = [n for n, each in enumerate(outputs.get("fluid_regions", ()), 1) if each == RPE_TO_BM]
        return cls(
            mask, pixels, spread, probabilities, layers, fovea, under_rpe, smallest, assess(bscan, layers)
        )

    def trim_to(self, bm: np.ndarray) -> None:
        """Take a PED away, in place, below a BM that the neighbouring B-scans have raised."""
        raised = np.flatnonzero(bm < self.layers[2])
        is_kept = np.arange(len(self.mask))[:, None] + 0.5 < bm[raised]
        for value in self.under_rpe:
            if (lesions := self.mask == value)[:, raised].any():
                kept = lesions.copy()
                kept[:, raised] &= is_kept
                kept = without_specks(kept.view(np.uint8), self.min_lesion_px) > 0
                self.mask[lesions & ~kept] = 0
                self.pixels[value - 1] = kept.sum(axis=0)
            if self.probabilities is not None:
                self.probabilities[value - 1][:, raised] *= is_kept


def segmentation(
    scan: Scan, predictions: Iterable[Prediction], card: ModelCard, given_fovea: tuple[float, float] | None
) -> Segmentation:
    """A scan's result, from each B-scan's prediction. An unusable scan keeps only its mask and layers."""
    each = list(predictions)
    issues = volume_issues([one.quality for one in each])
    usable, layers = (
        np.array([not issue for issue in issues]),
        Layers(*np.stack([one.layers for one in each], 1)),
    )
    if scan.offsets_mm is not None and usable.any():
        layers = bridged_bruch(layers, scan.offsets_mm, usable)
        for one, bm in zip(each, layers.bm, strict=True):
            one.trim_to(bm)
    masks, pixels, spreads, probabilities, _, foveas, *_ = zip(*each, strict=True)
    mask = np.stack(masks).astype(np.uint8, copy=False)
    del masks, each
    pixels, spreads = np.stack(pixels, axis=1), np.stack(spreads, axis=1)
    trained = [*map(card.classes.index, card.fluids)]
    known: dict[str, Any] = _facts(scan, card) | {
        **{
            name: getattr(scan, name)
            for name in ("spacing", "pattern", "first_bscan", "along", "format", "centre_mm")
        },
        "shape": scan.pixels.shape,
        "mask": mask,
        "layers": layers,
        "probabilities": None if probabilities[0] is None else np.stack(probabilities, axis=1),
        "unvalidated": card.unvalidated,
        "unusable": (np.flatnonzero(~usable) + 1).tolist(),
        "review": _to_review(usable, spreads[trained]),
    }
    if flag := _picture_flag(scan, issues):
        return Segmentation(
            **known, status="flagged", error=flag, fluids={name: Fluid() for name in card.fluids}
        )
    fovea = Fovea.of(scan, Sampling(usable, scan.offsets_mm).bridged(np.stack(foveas)), given_fovea)
    footprint = None if (flag := _spacing_flag(scan)) else Footprint.of(scan, fovea[:2])
    sampling = Sampling(usable, footprint.lines if footprint else None)
    known["notes"] += [*_unseen_notes(sampling), *_gap_notes(layers, usable)]
    known["notes"] += () if flag else _limits(scan, footprint)
    if scan.pattern != "circle":
        known |= {"fovea": fovea[:2], "fovea_source": fovea.source}
    thickness = layers.thickness(mask.shape[1])
    thickness = (
        sampling.bridged(thickness) if scan.is_volume else np.where(usable[:, None], thickness, np.nan)
    )
    grid = regions(footprint, scan.eye, sampling) if footprint and footprint.y is not None else {}
    gaps = layers.gaps() & usable[:, None]
    seen_grid = {name: each.without(gaps, footprint.ascan_mm2()) for name, each in grid.items() if footprint}
    sees_all = sampling.sees_all and not _hides_the_centre(gaps, fovea, scan)
    seen, fluids, maps = mask if usable.all() else mask[usable], {}, {}
    floors = layers.bm[usable] if scan.is_volume else None
    for name, index in zip(card.fluids, trained, strict=True):
        factors = card.ranges.get(name, Factors())
        maps[name] = FluidMap(
            sampling.bridged(pixels[index]), sampling.bridged(spreads[index]), factors.amount
        )
        fluid = Fluid.of(Outline(seen == index + 1, maps[name], footprint, factors, floors), seen_grid)
        is_known = sees_all or (sampling.can_be_bridged and maps[name].pixels.any())
        fluids[name] = fluid if is_known else Fluid(etdrs_nl=fluid.etdrs_nl)
    return Segmentation(
        **known,
        status="flagged" if flag else "ok",
        error=flag,
        fluids=fluids,
        thickness=Thickness.of(thickness, footprint, scan.pattern, grid) if footprint else Thickness(),
        maps=Maps(maps, footprint, thickness),
        coverage={name: region.coverage for name, region in seen_grid.items()},
        fully_seen=sees_all,
    )


def classification(
    scan: Scan,
    predict: Callable[[np.ndarray], Sequence[np.ndarray]],
    find_layers: Callable[[np.ndarray], Iterable[dict[str, Any]]],
    card: ModelCard,
    pool: int,
    through_fovea: bool,
) -> Classification:
    """A scan's result, from the mean probabilities of the usable ones among `pool` B-scans.

    They lie round the centre B-scan, or round the one through the fovea.
    """
    known, middle = _facts(scan, card), len(scan.pixels) // 2
    if through_fovea and scan.is_volume:
        fovea = Fovea.of(scan, np.stack([each["fovea"] for each in find_layers(scan.pixels)]))
        if fovea.source == "found":
            middle = round(fovea.bscan) - 1
        else:
            known["notes"].append("No fovea was found, so the scan's centre is classified.")
    first = max(middle - pool // 2, 0)
    pooled = scan.pixels[first : first + pool]
    found = zip(pooled, find_layers(pooled), strict=True)
    issues = [assess(bscan, np.asarray(each["layers"])).issue for bscan, each in found]
    known["shown"] = middle + 1
    usable = [index for index, issue in enumerate(issues, first) if not issue]
    if scan.flag or 2 * len(usable) <= len(issues):
        unknown = dict.fromkeys(card.classes)
        return Classification(
            **known, status="flagged", error=_picture_flag(scan, issues), probabilities=unknown
        )
    if len(usable) < len(issues):
        known["notes"].append("Unusable B-scans are left out of the mean.")
    mean = np.mean(predict(scan.pixels[usable]), axis=0)
    return Classification(
        **known,
        label=card.classes[mean.argmax()],
        probabilities=dict(zip(card.classes, mean.tolist(), strict=True)),
        bscans=[index + 1 for index in usable],
    )


def scan_facts(scan: Scan) -> dict[str, Any]:
    """The fields of a result that say which scan it is of."""
    same = {name: getattr(scan, name) for name in ("series", "patient", "eye", "time")}
    return {"scan": scan.source, "date": scan.acquired, **same}


def _facts(scan: Scan, card: ModelCard) -> dict[str, Any]:
    return scan_facts(scan) | {"notes": [*[DEMONSTRATION] * card.demonstration, *scan.notes]}


def _picture_flag(scan: Scan, issues: Sequence[str | None]) -> str | None:
    """Why nothing that is found in a scan can be trusted, if that is so."""
    reasons, count = list(filter(None, issues)), len(issues)
    if scan.flag:
        return f"the picture is not usable: {scan.flag}"
    if len(reasons) > MAX_UNUSABLE_SHARE * count:
        part = f"{len(reasons)} of {count} B-scans are" if count > 1 else "the B-scan is"
        return f"{part} not usable: {reasons[0]}"
    return None


def _spacing_flag(scan: Scan) -> str | None:
    fault = spacing_fault(scan)
    return fault and (
        f"no retinal scan has this spacing: {fault}. Only amounts in pixels are given; "
        "correct --spacing, or replace the file's own in a manifest"
    )


def _hides_the_centre(gaps: np.ndarray, fovea: Fovea, scan: Scan) -> bool:
    """Whether a lesion could hide in A-scans without layers near the fovea. The disc lies further out."""
    count, columns = gaps.shape
    across = np.abs(np.arange(1, columns + 1) - fovea.column) < columns / 6
    down = np.abs(np.arange(1, count + 1) - fovea.bscan) <= count / 6
    return scan.pattern == "raster" and gaps[np.ix_(down | (count < 4), across)].mean() > MAX_CENTRAL_GAPS


def _to_review(usable: np.ndarray, spreads: np.ndarray) -> list[int]:
    """The B-scans to look at, counted from 1: the unusable ones, then the most doubtful."""
    spread_px = np.mean(spreads, axis=0).sum(axis=1) if len(spreads) else np.zeros(len(usable))
    doubtful = [index for index in np.argsort(-spread_px) if spread_px[index] > REVIEW_MIN_SPREAD_PX]
    return [int(index) + 1 for index in dict.fromkeys([*np.flatnonzero(~usable), *doubtful])][:REVIEW_COUNT]


def _unseen_notes(sampling: Sampling) -> Iterator[str]:
    if sampling.usable.all() and sampling.sees_all:
        return
    cause = "Some B-scans are unusable, as in a blink."
    if sampling.usable.all():
        cause = "Some B-scans are missing, and pixels and areas count only those that are there."
    if sampling.sees_all:
        yield f"{cause} Amounts over them are bridged from their neighbours."
    elif sampling.can_be_bridged:
        yield (
            f"{cause} Totals over them are bridged from their neighbours. A lesion could hide there, so a "
            "total of 0 is unknown, and so are the regions that they cross."
        )
    else:
        yield f"{cause} The gap is too wide to bridge, so totals and the regions that it crosses are unknown."


def _gap_notes(layers: Layers, usable: np.ndarray) -> Iterator[str]:
    if (
        np.isnan(layers.bm[usable]).mean() > MAX_UNNOTED_MARGINS
        or layers.gaps()[usable].mean() > MAX_UNNOTED_GAPS
    ):
        yield (
            "Some A-scans have no layers, as in the disc, a margin or a shadow. "
            "Nothing is measured there, so check the lines."
        )


def _limits(scan: Scan, footprint: Footprint | None) -> Iterator[str]:
    if not is_usual(scan.spacing):
        yield "The spacing is unusual for a retina, though possible. Check its order: AXIAL,LATERAL in mm."
    if footprint is None:
        yield "The spacing is unknown, so results are in pixels. Give --spacing AXIAL,LATERAL[,SLICE] in mm."
    elif scan.pattern != "raster":
        yield f"A {scan.pattern} scan has no volume and no ETDRS grid."
    elif footprint.y is None:
        if len(scan.pixels) > 1:
            yield "The slice distance is unknown, so the volume is too. Give --spacing AXIAL,LATERAL,SLICE."
    else:
        if not scan.eye:
            yield "The eye is unknown, so the nasal and temporal sectors are too. Give --eye OD or OS."
        if footprint.across is None and scan.is_horizontal:
            yield (
                "The order of the B-scans is unknown, so the superior and inferior sectors are too. "
                "Give --first-bscan superior or inferior."
            )
        elif footprint.across is None:
            yield "The file does not show how its lines lie on the retina, so some sectors are unknown."
