"""The `octwave` command: thin wrappers over the Python API."""

from octwave.cli.commands import app

__all__ = ["app"]
