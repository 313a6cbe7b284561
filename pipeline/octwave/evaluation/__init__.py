"""Scoring a trained model, or one set of masks, against reference labels."""
