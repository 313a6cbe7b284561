"""Simulated scans with exact labels."""

from octwave.phantom.cohort import write_cohort, write_visits
from octwave.phantom.non_retinal import non_retinal_picture
from octwave.phantom.scans import FLUIDS, Phantom, random_bscan, random_volume, simulate

__all__ = [
    "FLUIDS",
    "Phantom",
    "non_retinal_picture",
    "random_bscan",
    "random_volume",
    "simulate",
    "write_cohort",
    "write_visits",
]
