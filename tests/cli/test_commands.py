import json
import shutil
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

import octwave
from oct_files import Exam, write_vol
from octwave.cli import app
from tiny import SEGMENTER, bundle_command, flags, run, save, square_lesion, summary


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def test_help_and_inspect_load_no_heavy_library():
    script = """
import shutil
import sys, octwave.cli
print(*{"numpy", "torch"} & set(sys.modules))
import octwave.report.inspection
print("torch" in sys.modules)
"""
    assert run([sys.executable, "-c", script]).stdout.split() == ["False"]
    listed = command("--help").output
    assert all(name in listed for name in ("train", "evaluate", "segment", "classify", "inspect", "demo"))


def test_segment_loads_no_library_that_only_training_needs(tmp_path):
    scan = save(tmp_path / "a.png", square_lesion())
    script = (
        "import atexit, sys, octwave.cli; atexit.register(lambda: print(*sys.modules)); octwave.cli.main()"
    )
    done = run([sys.executable, "-c", script, "segment", scan, "-o", tmp_path / "out"])
    assert done.returncode == 0
    assert {"monai", "mlflow", "ignite", "sklearn", "matplotlib"} & set(done.stdout.split()) == {"monai"}


def test_inspect_says_what_a_scan_is_read_as(tmp_path):
    volume = write_vol(tmp_path / "a.vol", Exam(square_lesion(shape=(3, 96, 128)), eye="OS"))
    info = json.loads(command("inspect", volume, "--json").stdout)
    assert (info["shape"], info["eye"]) == ([3, 96, 128], "OS")
    assert info["spacing_mm"] == pytest.approx({"axial": 0.004, "lateral": 0.012, "slice": 0.06})
    picture = save(tmp_path / "b.png", square_lesion())
    info = json.loads(command("inspect", picture, "--json").stdout)
    assert (info["spacing_mm"], info["eye"]) == (dict.fromkeys(("axial", "lateral", "slice")), None)
    assert command("inspect", tmp_path).stdout.count("axial unknown") == 1


def test_inspect_counts_a_data_set(fluid_data, class_data, tmp_path):
    info = octwave.inspect(fluid_data, tmp_path)
    assert (info.scans, info.splits["all"]["patients"], info.sizes) == (60, 30, {"1 x 97 x 163": 60})
    assert (list(info.label_pixels), info.identical) == ([1, 2, 3], [])
    assert Image.open(info.contact_sheet).width == 1600
    assert command("inspect", class_data, "-o", tmp_path).stdout.splitlines()[1].split() == [
        "all",
        "40",
        "20",
        "20",
        "20",
    ]


def test_train_evaluate_and_segment_in_turn(fluid_data, tmp_path):
    out = tmp_path / "run #1"
    assert (
        command(
            "train", "fluid_seg", "--data", fluid_data, "-o", out, *flags(SEGMENTER), "--min-lesion-px", 3
        ).exit_code
        == 0
    )
    assert json.loads((out / "config.json").read_text())["min_lesion_px"] == 3
    scored = command(
        "evaluate", "--model", out / "model", "--data", out / "split.csv", "-o", tmp_path / "scores"
    )
    assert "pooled Dice" in scored.stderr
    scan = fluid_data.parent / "phantom_000.png"
    assert (
        command(
            "segment", scan, "-o", tmp_path, "--model", out, "--spacing", "0.01,0.04", "--eye", "os"
        ).exit_code
        == 0
    )
    assert summary(tmp_path).eye[0] == "OS"


@pytest.mark.parametrize("through", ["octwave", "monai"])
def test_a_failed_scan_sets_the_exit_status_without_a_traceback(classifier, class_data, tmp_path, through):
    (tmp_path / "cut.png").write_bytes((class_data.parent / "phantom_000.png").read_bytes()[:500])
    shutil.copy(class_data.parent / "phantom_000.png", tmp_path / "good.png")
    words = {
        "octwave": [
            sys.executable,
            "-m",
            "octwave",
            "classify",
            ".",
            "-o",
            "out",
            "--model",
            classifier.model,
        ],
        "monai": bundle_command(
            classifier.model / "configs/inference.json", "--data", ".", "--output_dir", "out"
        ),
    }
    done = run(words[through], cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert list(summary(tmp_path / "out").status) == ["failed", "ok"]


@pytest.mark.parametrize(
    "words",
    [
        ["train", "fluid_seg", "--epoch", "5"],
        ["train", "fluid_seg", "5"],
        ["classify", "a.png", "-o", "out"],
        ["inspect", "gone.png"],
    ],
)
def test_errors_are_one_line(words):
    done = command(*words)
    assert (done.exit_code, done.stderr.count("\n"), done.stderr[:7]) == (1, 1, "error: ")


def test_the_demo_ends_in_a_follow_up_page(tmp_path):
    results = octwave.demo(tmp_path, **SEGMENTER)
    assert [result.status for result in results] == ["ok"] * 3
    assert "DEMONSTRATION" in next(tmp_path.glob("followup/*.html")).read_text()
    assert command("demo", "-o", tmp_path).exit_code == 0
