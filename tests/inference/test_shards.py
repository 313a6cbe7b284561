from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import octwave
from oct_files import write_fundus_dicom
from octwave import InputError
from octwave.inference.store import ResultStore
from octwave.measure.results import SavedSegmentation
from octwave.runtime.folders import OutputFolder
from tiny import save, square_lesion, summary


@pytest.fixture
def cohort(tmp_path):
    """Scans that all have one name, a damaged one, and a photograph."""
    for side in range(4, 9):
        save(tmp_path / f"scans/patient{side}/oct.png", square_lesion(side))
    (tmp_path / "scans/patient6/broken.png").write_bytes(b"not a picture")
    write_fundus_dicom(tmp_path / "scans/fundus.dcm")
    return tmp_path / "scans"


def test_the_last_shard_writes_the_summary_of_a_single_run(exact_model, cohort, tmp_path):
    octwave.segment(cohort, tmp_path / "alone", model=exact_model)
    out, counts = tmp_path / "shared", []
    for shard in ("3/3", "1/3", "2/3"):
        assert not (out / "summary.csv").exists()
        counts.append(len(octwave.segment(cohort, out, model=exact_model, shard=shard)))
    assert sorted(counts) == [2, 2, 2]
    merged, alone = summary(out), summary(tmp_path / "alone")
    assert merged.drop(columns=["mask", "layers", "report"]).equals(
        alone.drop(columns=["mask", "layers", "report"])
    )
    areas = [np.count_nonzero(Image.open(out / mask)) for mask in merged["mask"] if mask]
    assert areas == [16, 25, 36, 49, 64]
    assert "fundus.dcm" in (out / "index.html").read_text()


def test_shards_of_other_settings_are_not_merged(exact_model, cohort, tmp_path):
    octwave.segment(cohort, tmp_path / "out", model=exact_model, shard="1/2")
    octwave.segment(cohort, tmp_path / "out", model=exact_model, shard="2/2", eye="OD")
    assert not (tmp_path / "out/summary.csv").exists()


def test_workers_at_once_never_take_the_same_name(tmp_path):
    stores = [
        ResultStore(OutputFolder(tmp_path, "segment", ()), SavedSegmentation, "model", "run")
        for _ in range(8)
    ]
    with ThreadPoolExecutor(8) as pool:
        names = list(pool.map(lambda n: stores[n].name(tmp_path / f"{n}/oct.png", None), range(8)))
    assert len(set(names)) == 8


@pytest.mark.parametrize("shard", ["0/4", "5/4", "3", "a/b"])
def test_a_shard_counts_from_one(shard, cohort, tmp_path):
    with pytest.raises(InputError, match="counted from 1"):
        octwave.segment(cohort, tmp_path, shard=shard)
