"""The settings of each config: their types, and their check. The defaults are in the configs."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pywt
import torch
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from octwave.data.channels import CHANNEL_COUNTS, EDGE_BASED
from octwave.data.spelling import ALL_FLUID, score_name
from octwave.io.options import ReadingOptions, listed
from octwave.networks.precision import Precision, best_device
from octwave.networks.resnet import Unit
from octwave.runtime.folders import Shard

SHIPPED = "shipped"


def given_path(value: Any) -> Path:
    """A path as it was given. MONAI rewrites each # in text as its own separator."""
    return value if isinstance(value, Path) else Path(str(value).replace("::", "#"))


def _path(value: Any) -> Path:
    if isinstance(value, float | tuple | list):
        raise ValueError("the command line did not read it as a path; start it with ./")
    return given_path(value).expanduser().absolute()


def _several(value: Any) -> Any:
    return value if value is None or isinstance(value, tuple | list) else [value]


def _fovea(value: Any) -> Any:
    if len(place := listed(value)) != 2:
        raise ValueError("give COLUMN,BSCAN, each counted from 1")
    return place


def _shard(value: Any) -> Shard:
    parts = re.fullmatch(r"(\d+)/(\d+)", str(value))
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ValueError("give K/N for worker K of N, counted from 1, such as 3/8")
    return Shard(int(parts[1]), int(parts[2]))


def _square(value: Any) -> Any:
    sides = listed(value)
    return [*sides, *sides] if len(sides) == 1 else sides


def _device(name: str) -> str:
    if name == "auto":
        return best_device()
    try:
        torch.zeros(1, device=name)
    except Exception as error:
        raise ValueError("this machine has no such device; use auto or cpu") from error
    return name


def _wavelet(name: str) -> str:
    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError("use a PyWavelets name such as haar or db2, or none")
    return name


def _weights(value: Any) -> str | Path:
    if str(value).lower() == "imagenet":
        return "imagenet"
    if not _path(value).is_file():
        raise ValueError("there is no such file; use imagenet, a weights file, or none")
    return _path(value)


def _segmenter(value: Any) -> str | Path:
    return SHIPPED if str(value).lower() == SHIPPED else _path(value)


def _channels(name: str) -> str:
    spellings = {str(count): word for word, count in EDGE_BASED.items()} | {
        key.lower(): key for key in CHANNEL_COUNTS
    }
    if name.lower() not in spellings:
        raise ValueError(f"use one of {', '.join(CHANNEL_COUNTS)}")
    return spellings[name.lower()]


def _class_names(names: tuple[str, ...]) -> tuple[str, ...]:
    keys = {score_name("", name) for name in (*names, ALL_FLUID, "")}
    if len(keys) < len(names) + 2 or not all(name[0].isalnum() for name in names):
        raise ValueError("give each class a name of its own that starts with a letter, such as IRF,SRF")
    return names


LocalPath = Annotated[Path, BeforeValidator(_path)]
Size = Annotated[tuple[Annotated[int, Field(ge=32)], Annotated[int, Field(ge=32)]], BeforeValidator(_square)]
PixelMm = Annotated[float, Field(ge=0.0005, le=0.1)]
PixelSize = Annotated[tuple[PixelMm, PixelMm], BeforeValidator(listed)]
Fraction = Annotated[float, Field(ge=0, le=1)]
SplitChoice = Literal["auto", "train", "val", "test", "all"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
ClassNames = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_class_names)]
Device = Annotated[str, AfterValidator(_device)]
Weights = Annotated[str | Path, BeforeValidator(_weights)]
Wavelet = Annotated[str, AfterValidator(_wavelet)]
Segmenter = Annotated[Path | Literal["shipped"], BeforeValidator(_segmenter)]
LocalPaths = Annotated[list[LocalPath], BeforeValidator(_several), Field(min_length=1)]
GivenShard = Annotated[Shard, BeforeValidator(_shard)]
Fovea = Annotated[tuple[PositiveFloat, PositiveFloat], BeforeValidator(_fovea)]


class Options(BaseModel):
    """Values that a user gives. Those that concern reading a scan are handed on together, as `reading`."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True)

    bscan_axis: Literal[0, 1, 2] | None = None

    @property
    def reading(self) -> ReadingOptions:
        return ReadingOptions(**{name: value for name, value in self if name in ReadingOptions.model_fields})

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_bare_flag(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation not in (
            bool,
            bool | None,
        ):
            raise ValueError("it is not a switch; give it a value")
        return value


class ScanOptions(Options, ReadingOptions):
    """The options of a model's `segment` and `classify`."""

    fovea: Fovea | None = None
    probabilities: bool = False
    pool: PositiveInt = 1
    through_fovea: bool = False


class MaskComparisonOptions(Options, extra="forbid"):
    split: SplitChoice = "auto"
    classes: ClassNames | None = None


class Settings(Options):
    """The settings that every config has."""

    data: LocalPath | None
    output_dir: LocalPath | None
    device: Device
    precision: Precision


class TrainSettings(Settings):
    bundle_root: LocalPath
    overwrite: bool
    seed: Seed
    split_seed: Seed
    folds: Annotated[int, Field(ge=2)] | None
    fold: NonNegativeInt
    epochs: PositiveInt
    patience: PositiveInt | None
    keep_last: bool
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    augment: bool
    clean_borders: bool
    workers: NonNegativeInt
    cache_gb: NonNegativeFloat
    score_test: bool
    experiment: str
    run_name: str | None
    log_pictures: bool | None

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"--fold {self.fold} needs --folds {self.fold + 1} or more; folds count from 0")
        return self


class ClassifierSettings(TrainSettings):
    crop_to_retina: bool
    unit: Unit
    taps: Literal[2, 4, 6, 8]
    shared_filter: bool
    stem_unit: bool
    pr_weight: NonNegativeFloat
    pretrained: Weights | None
    balance_classes: bool
    crop: float | None
    denoise: Wavelet | None
    denoise_mode: Literal["sum", "reconstruct"]
    image_size: Size


class OutliningSettings(TrainSettings):
    """The settings of both trainings on masks."""

    pretrained: Segmenter | None
    bscans_per_epoch: PositiveInt | None
    filters: Annotated[tuple[PositiveInt, ...], BeforeValidator(listed), Field(min_length=2)]
    pixel_fold: PositiveInt
    average_window: Fraction


class LayersSettings(OutliningSettings):
    image_size: Size


class SegmenterSettings(OutliningSettings):
    classes: ClassNames | None
    use_layers: bool
    layers: Segmenter | None
    crop_to_retina: bool
    channels: Annotated[str, AfterValidator(_channels)]
    levels: Annotated[int, Field(ge=1, le=4)]
    threshold: NonNegativeFloat | None
    noise_std: NonNegativeFloat
    pixel_size: PixelSize | None
    image_size: Size | None
    patch_size: Size | None
    tversky_alpha: Fraction
    focal_gamma: PositiveFloat
    union_weight: Fraction
    cross_entropy_weight: NonNegativeFloat
    min_lesion_px: NonNegativeInt

    @model_validator(mode="after")
    def _layers_are_used(self) -> Self:
        if self.layers and not self.use_layers:
            raise ValueError("--layers has no effect with --use_layers false; leave one out")
        return self


class LearnedSettings(BaseModel):
    """The settings that a trained model takes from its data."""

    temperature: PositiveFloat
    resample_to: PixelSize | None


class EvaluateSettings(Settings):
    model: LocalPath
    output_dir: LocalPath
    split: SplitChoice
    noise_std: NonNegativeFloat
    layers: Segmenter | None = None
    quiet: bool


class InferenceSettings(Settings, ReadingOptions):
    model: LocalPath
    data: LocalPaths | None  # type: ignore[assignment]
    output_dir: LocalPath
    shard: GivenShard | None
    layers: Segmenter | None = None


class SegmentSettings(InferenceSettings):
    fovea: Fovea | None
    probabilities: bool
    dicom: bool


class ClassifySettings(InferenceSettings):
    pool: PositiveInt
    through_fovea: bool
