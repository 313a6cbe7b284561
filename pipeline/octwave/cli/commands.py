"""The commands and their options."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from octwave import api
from octwave.runtime.errors import InputError, any_failed, fixable_cause
from octwave.runtime.version import __version__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
_TAKES_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}

Scans = Annotated[
    list[Path], Argument(metavar="SCAN...", help="Files, folders, or manifests of visits.", readable=False)
]
OutputDir = Annotated[
    Path, Option("--output-dir", "--output_dir", "-o", metavar="DIR", help="Where the results go.")
]
AnyOutputDir = Annotated[
    Path | None, Option("--output-dir", "--output_dir", "-o", metavar="DIR", help="By default under runs/.")
]
Data = Annotated[Path | None, Option(help="A manifest or a folder. Without it, phantoms.")]
_MODEL = Option(
    metavar="DIR", help="The model folder of a training, or shipped, which is the default for fluid."
)
Model = Annotated[Path | None, _MODEL]
Eye = Annotated[str | None, Option(metavar="OD|OS", help="The eye, for files that do not say.")]
FirstBScan = Annotated[
    str | None,
    Option(metavar="superior|inferior", help="Where the first B-scan lies, for files that do not say."),
]
Volume = Annotated[bool, Option("--volume", help="Read a folder of pictures as one stack.")]
BScanAxis = Annotated[
    int | None, Option(metavar="0|1|2", help="A volume's B-scan axis, where it is ambiguous.")
]
Shard = Annotated[
    str | None, Option(metavar="K/N", help="Be worker K of N. The last to finish writes the summary.")
]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"octwave {__version__}")
        raise typer.Exit


@app.callback()
def common_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Measure retinal fluid and thickness in OCT scans, and classify them. For research use only."""


@app.command(context_settings=_TAKES_SETTINGS)
def segment(
    scans: Scans,
    output_dir: OutputDir,
    model: Model = None,
    spacing: Annotated[
        str | None, Option(metavar="AXIAL,LATERAL[,SLICE]", help="In mm, for files that do not say.")
    ] = None,
    eye: Eye = None,
    first_bscan: FirstBScan = None,
    fovea: Annotated[
        str | None,
        Option(metavar="COLUMN,BSCAN", help="The grid's centre, counted from 1. By default it is found."),
    ] = None,
    layers: Annotated[
        Path | None, Option(metavar="DIR", help="A model of retina_layers, for the lines.")
    ] = None,
    volume: Volume = False,
    bscan_axis: BScanAxis = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Also write probability maps.")] = False,
    dicom: Annotated[bool, Option("--dicom", help="Also write DICOM SEG and SR for DICOM input.")] = False,
    shard: Shard = None,
    device: Device = "auto",
) -> None:
    """Measure fluid and retinal thickness, with a report for each scan.

    Any other key of inference.json, or of the model, is a setting too: --min_lesion_px 100.
    """
    options = dict(locals())
    with _errors_as_one_line():
        _exit_if_any_failed(api.segment(**_with_settings(options)))


@app.command(context_settings=_TAKES_SETTINGS)
def classify(
    scans: Scans,
    output_dir: OutputDir,
    model: Model = None,
    pool: Annotated[int, Option(help="Average over this many central B-scans.")] = 1,
    through_fovea: Annotated[
        bool, Option("--through-fovea", "--through_fovea", help="Take them round the fovea, not the centre.")
    ] = False,
    eye: Eye = None,
    volume: Volume = False,
    bscan_axis: BScanAxis = None,
    shard: Shard = None,
    device: Device = "auto",
) -> None:
    """Give class probabilities, with a Grad-CAM picture."""
    options = dict(locals())
    with _errors_as_one_line():
        _exit_if_any_failed(api.classify(**_with_settings(options)))


@app.command(context_settings=_TAKES_SETTINGS)
def train(
    context: typer.Context,
    task: Annotated[str, Argument(metavar="erm_cls|fluid_seg|retina_layers")],
    data: Data = None,
    output_dir: AnyOutputDir = None,
    overlay: Annotated[
        list[Path] | None, Option(help="A config to lay over train.json, paper or distributed.")
    ] = None,
) -> None:
    """Train a bundle. Any key of its train.json is a setting: --epochs 10."""
    with _errors_as_one_line():
        api.train(task, data, output_dir, overlays=overlay or (), **_settings(context.args))


@app.command(context_settings=_TAKES_SETTINGS)
def evaluate(
    context: typer.Context,
    data: Annotated[Path, Option(help="A manifest or a folder with the reference labels.")],
    output_dir: OutputDir,
    model: Annotated[list[Path] | None, _MODEL] = None,
    masks: Annotated[Path | None, Option(help="A second set of masks to score, in place of a model.")] = None,
    split: Annotated[
        str, Option(help="train, val, test or all. auto is test if the data has splits.")
    ] = "auto",
) -> None:
    """Score a model, or a second set of masks, against reference labels."""
    with _errors_as_one_line():
        if model and len(model) > 1:
            raise InputError("evaluate scores one model at a time; give --model once")
        one = model[0] if model else None
        api.evaluate(data, output_dir, model=one, masks=masks, split=split, **_settings(context.args))


@app.command()
def inspect(
    path: Path,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    output_dir: OutputDir = Path("runs/inspect"),
    volume: Volume = False,
    bscan_axis: BScanAxis = None,
) -> None:
    """Show what a scan, or a data set, is read as."""
    from octwave.cli.descriptions import describe

    with _errors_as_one_line():
        info = api.inspect(path, output_dir, volume=volume, bscan_axis=bscan_axis)
    typer.echo(info.model_dump_json(indent=2) if as_json else describe(info))
    if getattr(info, "problems", None):
        raise typer.Exit(1)


@app.command(context_settings=_TAKES_SETTINGS)
def study(
    context: typer.Context,
    name: Annotated[
        str,
        Argument(help="preprocessing, wavelet-units, architectures, channels, subbands, noise, or a file."),
    ],
    data: Data = None,
    output_dir: AnyOutputDir = None,
) -> None:
    """Compare variants of a bundle on the same patient folds.

    \b
    --quick        Only check the set-up, in about a minute.
    --folds N      The number of folds; by default 3.
    --max_folds N  Train only the first N of them.
    --arms A,B     Train only these, and their baselines.
    --jobs N       Trainings side by side.
    Any key of the bundle's train.json is a setting of all arms: --epochs 10.
    """
    with _errors_as_one_line():
        if name.startswith("-"):
            raise InputError(f"give the study's name before {name}")
        results = api.study(name, data, output_dir, **_settings(context.args)).results
    _exit_if_any_failed(list(results.itertuples()))


@app.command()
def export(output_dir: OutputDir, model: Model = None) -> None:
    """Write a model as ONNX, with its preprocessing, and check it against PyTorch."""
    with _errors_as_one_line():
        exported = api.export(output_dir, model=model)
    typer.echo(exported.summary())


@app.command()
def migrate(model: Annotated[Path, Argument(help="The model folder of a training.")]) -> None:
    """Rewrite a model of an earlier format in place, so that plain MONAI can run it."""
    with _errors_as_one_line():
        typer.echo(f"Migrated {model}." if api.migrate(model) else f"{model} is up to date.")


@app.command()
def label(
    studies: Annotated[Path, Option(metavar="DIR", help="The folder of scans. They are never changed.")],
    output_dir: Annotated[
        Path | None,
        Option(
            "--output-dir",
            "--output_dir",
            "-o",
            metavar="DIR",
            help="For labels and models. By default the studies folder.",
        ),
    ] = None,
    model: Model = None,
    classifier: Annotated[Path | None, Option(metavar="DIR", help="Also serve this classifier.")] = None,
    port: Annotated[int, Option(help="0 takes any free one.")] = 8000,
    host: Annotated[str, Option(help="Any other than loopback needs authentication.")] = api.LOOPBACK,
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Let anyone who reaches --host read the scans.")
    ] = False,
    spacing: Annotated[
        str | None, Option(metavar="AXIAL,LATERAL[,SLICE]", help="In mm, for files that do not say.")
    ] = None,
    eye: Eye = None,
    first_bscan: FirstBScan = None,
    volume: Volume = False,
    bscan_axis: BScanAxis = None,
    device: Device = "auto",
) -> None:
    """Serve scans to MONAI Label's viewers, and learn from corrections."""
    options = dict(locals())
    with _errors_as_one_line():
        api.label(**options)


@app.command()
def demo(output_dir: OutputDir = Path("runs/demo")) -> None:
    """Train on phantoms and follow a simulated eye, offline, in about a minute."""
    with _errors_as_one_line():
        _exit_if_any_failed(api.demo(output_dir))


@app.command(context_settings=_TAKES_SETTINGS)
def pretrain(
    context: typer.Context,
    kermany: Annotated[Path, Option(help="The manifest of the outlined Kermany scans.")],
    octdl: Annotated[Path, Option(help="The manifest of OCTDL.")],
    output_dir: OutputDir,
    frames: Annotated[Path | None, Option(help="The manifest of the whole Kermany frames.")] = None,
    layers_only: Annotated[bool, Option("--layers-only", help="Stop after the layer model.")] = False,
) -> None:
    """Train the shipped models anew. Any key of train.json is a setting: --workers 8."""
    with _errors_as_one_line():
        api.pretrain(
            kermany, octdl, output_dir, frames=frames, layers_only=layers_only, **_settings(context.args)
        )


def _exit_if_any_failed(results: Sequence[Any]) -> None:
    if any_failed(results):
        raise typer.Exit(1)


def _with_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the `--KEY VALUE` pairs that came among the scans as further settings."""
    scans: list[str] = []
    words: list[str] = []
    for word in map(str, options["scans"]):
        is_value = bool(words) and words[-1].startswith("--") and "=" not in words[-1]
        (words if word.startswith("-") or is_value else scans).append(word)
    return options | {"scans": scans} | _settings(words)


def _settings(words: list[str]) -> dict[str, Any]:
    """Read `--KEY VALUE` pairs as `python -m monai.bundle run` does."""
    from fire.parser import DefaultParseValue

    settings: dict[str, Any] = {}
    key = None
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            key = name.replace("-", "_")
            settings[key] = DefaultParseValue(value) if equals else True
            key = None if equals else key
        elif key:
            settings[key], key = DefaultParseValue(word), None
        else:
            raise InputError(f"{word!r} belongs to no setting; write settings as --KEY VALUE")
    return settings


@contextmanager
def _errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (cause := fixable_cause(error)):
            raise
        typer.echo(f"error: {cause}", err=True)
        raise typer.Exit(1) from error
