"""Simulated scans with exact labels."""

from octwave.phantom.cohort import write_cohort
from octwave.phantom.retina import FLUIDS, Phantom, simulate

__all__ = ["FLUIDS", "Phantom", "simulate", "write_cohort"]
