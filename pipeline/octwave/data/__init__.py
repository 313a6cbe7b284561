"""Manifests and folders to checked cohorts, split by patient."""
