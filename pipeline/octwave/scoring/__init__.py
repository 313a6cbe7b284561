"""Scores against reference labels, with intervals over patients."""
