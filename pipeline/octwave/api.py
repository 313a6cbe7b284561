"""The commands as functions. Each runs the same bundle config as its command.

They raise `InputError` for a file or a setting that cannot be used. Heavy libraries are imported on
the first call, so that `import octwave` and `octwave --help` are quick.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octwave.runtime.errors import InputError, checked
from octwave.runtime.process import import_monai

if TYPE_CHECKING:
    from octwave.bundle.tasks import Stage
    from octwave.evaluation.results import Evaluation
    from octwave.inference.model import Model
    from octwave.measure.results import SavedClassification, SavedSegmentation
    from octwave.report.inspection import DatasetInfo, FolderInfo, ScanInfo
    from octwave.serving.onnx import OnnxExport
    from octwave.studies.run import Study
    from octwave.training.run import Training

File = str | PathLike[str]
LOOPBACK = "127.0.0.1"


def load_model(path: File = "shipped", **settings: Any) -> Model:
    """A trained model, whose `segment` and `classify` take a file, a `Scan` or an array, and write nothing.

    Args:
        path: A trained model's folder, or `shipped`.
        settings: `device`, `precision`, `layers`, and the model's own settings, such as `min_lesion_px=100`.
    """
    import_monai()
    from octwave.inference import model

    return model.load_model(Path(path), **settings)


def migrate(model: File) -> bool:
    """Rewrite a model of an earlier format in place, for plain MONAI. Tell whether that was needed."""
    import_monai()
    from octwave.bundle.trained import TrainedModel

    return TrainedModel(Path(model)).migrate()


def train(
    task: str,
    data: File | None = None,
    output_dir: File | None = None,
    *,
    overlays: Sequence[File] = (),
    **settings: Any,
) -> Training:
    """Train `erm_cls`, `fluid_seg` or `retina_layers`, on phantoms if there is no `data`.

    Args:
        overlays: Config files laid over `train.json`, `paper` for the paper's protocol, or
            `distributed` under torchrun, where only the first process gets the result.
        settings: Any keys of `train.json`, such as `epochs=10`.
    """
    paths = {name: Path(path) for name, path in {"data": data, "output_dir": output_dir}.items() if path}
    return _run(task, "train", *map(Path, overlays), **paths, **settings)


def evaluate(
    data: File, output_dir: File, *, model: File | None = None, masks: File | None = None, **settings: Any
) -> Evaluation:
    """Score a `model`, by default the shipped one, or a second set of `masks` against the labels of `data`.

    Args:
        settings: Any keys of `evaluate.json`, such as `split="val"`. Masks take `split` and `classes`.
    """
    import_monai()
    if model and masks:
        raise InputError("give either --model to score a model, or --masks to score a second set of masks")
    if masks:
        from octwave.bundle.settings import MaskComparisonOptions
        from octwave.evaluation.masks import compare_masks

        return compare_masks(
            Path(masks), Path(data), Path(output_dir), checked(MaskComparisonOptions, settings)
        )
    from octwave.bundle.trained import TrainedModel

    trained = TrainedModel(Path(model or settings.get("bundle_root") or "shipped"))
    places = {"model": trained.path, "data": Path(data), "output_dir": Path(output_dir)}
    return _run(trained.card.task, "evaluate", **places, **settings)


def segment(
    scans: File | Iterable[File], output_dir: File, *, model: File | None = None, **settings: Any
) -> list[SavedSegmentation]:
    """Measure the fluid and the thickness in files, folders or manifests. A bad scan gets a `failed` result.

    Args:
        model: A trained model's folder, or `shipped`, which is the default. A layer model gives no fluid.
        settings: Any keys of `inference.json`, such as `eye="OD"`, or the model's own settings.
    """
    import_monai()
    from octwave.bundle.tasks import LAYERS, SEGMENTATION
    from octwave.bundle.trained import TrainedModel

    is_layers = model and TrainedModel(Path(model)).task == LAYERS
    return _infer((LAYERS if is_layers else SEGMENTATION).name, scans, output_dir, model, settings)


def classify(
    scans: File | Iterable[File], output_dir: File, *, model: File | None = None, **settings: Any
) -> list[SavedClassification]:
    """Give each scan's class probabilities. A bad scan gets a `failed` result.

    Args:
        settings: Any keys of `inference.json`, such as `pool=5`.
    """
    return _infer("erm_cls", scans, output_dir, model, settings)


def inspect(
    path: File, output_dir: File = "runs/inspect", **options: Any
) -> ScanInfo | FolderInfo | DatasetInfo:
    """Tell what a scan, a folder or a data set is read as. A contact sheet goes to `output_dir`.

    Args:
        options: `volume` and `bscan_axis`, as for `segment`.
    """
    from octwave.io.options import ReadingOptions
    from octwave.report.inspection import inspect_path

    return inspect_path(Path(path), Path(output_dir), checked(ReadingOptions, options))


def export(output_dir: File, *, model: File | None = None) -> OnnxExport:
    """Write a model, by default the shipped one, as a checked ONNX file. It needs the extra `export`."""
    import_monai()
    from octwave.serving.onnx import export_onnx

    return export_onnx(Path(model or "shipped"), Path(output_dir))


def study(name: File, data: File | None = None, output_dir: File | None = None, **settings: Any) -> Study:
    """Compare variants of a bundle on the same patient folds. A failed arm gets a row with its error.

    Args:
        name: One of octwave's studies, such as `channels`, or a YAML file.
        settings: `folds`, `max_folds`, `arms`, `jobs`, `quick`, and any keys of the bundle's `train.json`.
    """
    import_monai()
    from octwave.studies.run import run_study

    return run_study(
        Path(name), Path(data) if data else None, Path(output_dir) if output_dir else None, settings
    )


def label(
    studies: File,
    output_dir: File | None = None,
    *,
    model: File | None = None,
    classifier: File | None = None,
    host: str = LOOPBACK,
    port: int = 8000,
    allow_unauthenticated: bool = False,
    device: str = "auto",
    **reading: Any,
) -> None:
    """Serve the scans in `studies` to MONAI Label's viewers, until interrupted. It needs the extra `label`.

    Args:
        output_dir: Where labels and fine-tuned models go; by default into `studies`.
        model: The segmenter to start from, or `None` for the shipped model.
        allow_unauthenticated: Permit a `host` beyond loopback without MONAI Label's authentication.
        reading: `spacing`, `eye`, `first_bscan`, `volume` and `bscan_axis`, as for `segment`.
    """
    from octwave.label_app.upstream import import_monai_label

    import_monai_label()
    from octwave.label_app.folders import Folders
    from octwave.label_app.server import serve

    serve(
        Folders(*(Path(path).expanduser().resolve() for path in (studies, output_dir or studies))),
        model=Path(model) if model else None,
        classifier=Path(classifier) if classifier else None,
        host=host,
        port=port,
        allow_unauthenticated=allow_unauthenticated,
        device=device,
        **reading,
    )


def demo(output_dir: File = "runs/demo", **settings: Any) -> list[SavedSegmentation]:
    """Train a segmenter on phantoms, offline, and follow a simulated eye over three visits."""
    from octwave.bundle.trained import METADATA
    from octwave.phantom import write_visits

    folder = Path(output_dir)
    model = folder / "training" / "model"
    if not (model / METADATA).exists():
        train("fluid_seg", output_dir=model.parent, **settings)
    return segment(write_visits(folder / "visits"), folder, model=model, first_bscan="superior")


def pretrain(
    kermany: File,
    octdl: File,
    output_dir: File,
    *,
    frames: File | None = None,
    phantoms: int | None = None,
    layers_only: bool = False,
    **settings: Any,
) -> Path:
    """Train the shipped models anew from their public data sets, and return the last one's folder.

    Args:
        frames: The manifest of whole Kermany frames.
        phantoms: The number of simulated B-scans for each model, in place of the recipe's own.
        layers_only: Stop after the layer model.
        settings: Any keys of `train.json`. The layer model takes those of the schedule and the machine.
    """
    import_monai()
    from octwave.training.pretraining import recipe

    given = {"kermany": kermany, "octdl": octdl, "frames": frames}
    manifests = {name: Path(path).absolute() for name, path in given.items() if path}
    return recipe.pretrain(manifests, Path(output_dir).absolute(), phantoms, layers_only, settings)


def _infer(
    task: str, scans: File | Iterable[File], output_dir: File, model: File | None, settings: dict[str, Any]
) -> Any:
    data = [Path(scans)] if isinstance(scans, str | PathLike) else [Path(scan) for scan in scans]
    if "data" in settings:
        raise InputError("--data is not needed; give the scans first")
    if model:
        settings["model"] = Path(model)
    return _run(task, "inference", data=data, output_dir=Path(output_dir), **settings)


def _run(task: str, stage: Stage, *overlays: Path, **settings: Any) -> Any:
    import_monai()
    from octwave.bundle.tasks import task_named
    from octwave.bundle.workflow import run_bundle

    return run_bundle(task_named(task), stage, *overlays, **settings)
