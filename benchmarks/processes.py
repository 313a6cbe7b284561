"""Whole processes, with their start-up and their memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

OCTWAVE = (sys.executable, "-m", "octwave")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    @property
    def note(self) -> str:
        return f"{self.peak_mb:,.0f} MB"


def cost(*command: str | Path | int, **variables: str | Path) -> Cost:
    # A child starts with its parent's peak memory, so a small process in between starts the command.
    launcher = "import os, sys; _, s, u = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)"
    words = [
        sys.executable,
        "-S",
        "-c",
        f"{launcher}; print(u.ru_maxrss); sys.exit(s > 0)",
        *map(str, command),
    ]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024)


def fresh(folder: Path) -> Path:
    """An empty output folder, since a rerun would keep earlier results."""
    return Path(tempfile.mkdtemp(dir=folder))
