"""Peak memory and time of `octwave segment`, for long batches and for a large volume.

Run on an idle Linux machine: python benchmarks/memory.py MODEL
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from octwave.phantom import simulate


def write_pictures(folder: Path, count: int) -> Path:
    """B-scans that all differ in size, since a new size is what makes a library's caches grow."""
    folder.mkdir()
    bscans = [Image.fromarray(simulate(seed, (1, 496, 768)).pixels[0]) for seed in range(10)]
    for number in range(count):
        size = 512 + 37 * number % 512, 400 + 13 * number % 97
        bscans[number % 10].resize(size).save(folder / f"{number}.png", compress_level=1)
    return folder


def write_volume(path: Path, bscans: int, rows: int, columns: int) -> Path:
    sparse = simulate(0, (16, rows, columns)).pixels
    pixels = sparse[np.arange(bscans) * 16 // bscans]
    nibabel.save(nibabel.Nifti1Image(pixels.T, np.diag([6 / columns, 2 / rows, 6 / bscans, 1])), path)
    return path


def measure(name: str, *arguments: str | Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "octwave", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{name} failed")
    print(f"{name:<45}{time.perf_counter() - start:7.1f} s{usage.ru_maxrss / 1024:8.0f} MB", flush=True)


def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = {f"{count} B-scans": write_pictures(folder / str(count), count) for count in (1, 100, 500)}
        for shape in ((49, 496, 512), (128, 1024, 512)):
            inputs[" x ".join(map(str, shape))] = write_volume(folder / f"{shape[0]}.nii", *shape)
        for label, path in inputs.items():
            measure(label, "segment", path, "--model", model, "-o", folder / label)
        measure(
            f"{label}, with probabilities",
            "segment",
            path,
            "--model",
            model,
            "-o",
            folder / "more",
            "--probabilities",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
