"""Simulated scans with exact labels."""

from octwave.phantom.cohort import write_cohort, write_visits
from octwave.phantom.retina import FLUIDS, Phantom, simulate

__all__ = ["FLUIDS", "Phantom", "simulate", "write_cohort", "write_visits"]
