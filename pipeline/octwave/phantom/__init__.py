"""Simulated scans with exact labels."""

from octwave.phantom.cohort import write_cohort, write_visits
from octwave.phantom.scans import FLUIDS, Phantom, random_bscan, simulate

__all__ = ["FLUIDS", "Phantom", "random_bscan", "simulate", "write_cohort", "write_visits"]
