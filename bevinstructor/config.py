"""Typed settings."""

import difflib
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic import NonNegativeFloat as Amount
from pydantic import NonNegativeInt as Count
from pydantic import PositiveFloat as Positive
from pydantic import PositiveInt as Size

from bevinstructor.errors import InputError


def _split_list(value: Any) -> Any:
    return [item.strip(" '\"") for item in value.strip("[]").split(",")] if isinstance(value, str) else value


Listed = BeforeValidator(_split_list)  # typed as a,b or [a, b]
Place = Annotated[Path, AfterValidator(Path.expanduser)]
Name = Annotated[str, AfterValidator(expanduser)]  # a name or a path
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "bf16", "fp32"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        known = list(cls.model_fields)
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                fix = f"Did you mean {close[0]!r}?" if close else f"The keys here are {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}. {fix}")
            if isinstance(values[key], bool) and cls.model_fields[key].annotation in (int, float):
                raise ValueError(f"{key} is {values[key]}. Give a number.")
        return values


def _check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width is {width}, which {heads} heads do not divide. Make it a multiple of heads.")


class BEVConfig(Section):
    enabled: bool | Literal["auto"] = "auto"  # auto: when the data has patch features
    frozen: bool = False  # needs `bev_init` or `init`
    cells: Size = 15  # along a side
    radius_m: Positive = 5.0  # from the grid's centre to its edge
    centre_m: Annotated[tuple[float, float], Listed] = (0.0, 0.0)  # the grid's (x, y) from the agent
    heights: Size = 4  # N_ref
    height_range_m: Annotated[tuple[float, float], Listed] = (-1.2, 2.0)  # about the camera
    width: Size = 768
    heads: Size = 8
    points: Size = 4  # samples a head takes around each reference point
    blocks: Size = 6
    depth_consistency: bool = True  # Eq. 5
    depth_bins: Size = 32
    depth_width: Size = 128
    depth_loss: Amount = 0.1  # its weight, where the data has depth maps

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_heads(self.width, self.heads)
        return self


class AdapterConfig(Section):
    layers: Size = 31  # N_a
    scales: bool = True
    own_projections: bool = True  # each layer learns a correction to its prompts' keys and values
    lora_rank: Count = 0


class ModelConfig(Section):
    llm: Name = "huggyllama/llama-7b"  # a Hugging Face name or a folder
    width: Size = 768  # D
    heads: Size = 12
    max_steps: Size = 32  # viewpoints in a route
    perspective: bool = True
    bev: BEVConfig = BEVConfig()
    fusion: Literal["transformer", "concat", "add"] = "transformer"
    fusion_blocks: Size = 6
    queries: Size = 10  # N_q
    query_blocks: Size = 8
    queries_see_views: bool = True  # the queries read [P, a] beside the fused cells
    action_queries: bool = True  # the step's action is added to its queries
    action_metres: bool = True  # the action carries the move's length and rise
    route_blocks: Count = 2  # attention across steps
    feature_dropout: Dropout = 0.3
    dropout: Dropout = 0.1
    adapter: AdapterConfig = AdapterConfig()
    landmarks: bool = True  # train the landmark task, which refinement needs
    name_target: bool = False  # tell the model REVERIE's target object

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_heads(self.width, self.heads)
        if not self.perspective and self.bev.enabled is False:
            raise ValueError("perspective and bev.enabled are both false, so the model sees nothing. Turn one on.")
        if self.fusion != "transformer" and not (self.perspective and self.bev.enabled):
            raise ValueError(f"fusion is {self.fusion}, which needs both perspective and bev.enabled. Turn both on.")
        return self


class TextConfig(Section):
    max_tokens: Size = 256  # in a training instruction
    overlong: Literal["error", "cut"] = "error"
    per_route: Size | None = None  # instructions drawn from a route each time; null takes all
    tasks: Literal["both", "alternate"] = "both"  # alternate: one of the two tasks is drawn for each step
    mirror: Share = 0.5  # routes shown mirrored, with left and right exchanged in their text
    no_landmarks: Share = 0.15  # instructions trained with no landmarks given
    imperfect_landmarks: Share = 0.5  # instructions trained on landmarks that are not quite their own


class DecodeConfig(Section):
    strategy: Literal["greedy", "sample", "beam"] = "greedy"
    refine: Count | None = None  # null: 1 if the model learned landmarks, else 0
    beams: Size = 4
    length_penalty: Amount = 1.0  # beams are ranked by log-probability / length ** length_penalty
    temperature: Positive = 1.0
    top_k: Size = 50
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    seed: Count = 0
    max_tokens: Size = 160
    batch: Size = 64  # rows decoded together

    def refinements(self, model: ModelConfig) -> int:
        if self.refine and not model.landmarks:
            raise InputError(
                f"refine is {self.refine}, but the model has model.landmarks=false, so it cannot name landmarks. "
                "Set refine to 0, or train with model.landmarks=true."
            )
        return int(model.landmarks) if self.refine is None else self.refine


class GenerateConfig(DecodeConfig):
    control: Literal["wrong_route", "wrong_images"] | None = None
    llm: Name | None = None  # another copy of the model's base
    device: Device = "auto"
    precision: Precision = "auto"


class OptimConfig(Section):
    lr: Positive = 1e-4
    encoder_lr: Positive | None = None  # these three default to lr
    gate_lr: Positive | None = None
    scale_lr: Positive | None = None
    betas: Annotated[tuple[Dropout, Dropout], Listed] = (0.9, 0.98)
    weight_decay: Amount = 0.01
    clip: Amount = 1.0  # the gradient's norm; 0 turns clipping off
    schedule: Literal["cosine", "linear", "constant"] = "linear"
    ramp: Dropout = 0.03  # the share of training over which rates rise from zero


class WarmupConfig(Section):
    """The encoder first learns under a small decoder of its own, where a step is far cheaper."""

    steps: Count = 0
    lr: Positive = 5e-4
    blocks: Size = 2
    time_share: Annotated[float, Field(gt=0, lt=1)] = 0.35  # of `minutes`, at most


class SplitsConfig(Section):
    train: Annotated[tuple[str, ...], Field(min_length=1), Listed] = ("R2R_train",)
    val: str = "R2R_val_seen"


class ValidationConfig(Section):
    every: Size = 1000  # steps
    routes: Size = 512  # at most
    select: Literal["cider", "loss"] = "cider"


class MLflowConfig(Section):
    uri: str | None = None  # null: MLFLOW_TRACKING_URI, or else OUT/mlflow.db
    experiment: str = "bevinstructor"


class Config(Section):
    data: Place
    out: Place
    init: Place | None = None  # a saved model to start from
    bev_init: Place | None = None  # a saved model to take the BEV encoder from
    resume: bool = False
    workers: Size = 1
    steps: Size = 20_000
    minutes: Positive | None = None  # the schedule speeds up so as to end within this time
    batch: Size = 8  # routes a step, over all workers
    accumulation: Size = 1  # passes that a worker splits its share into
    seed: Count = 0
    device: Device = "auto"
    precision: Precision = "auto"
    activation_checkpointing: bool = False
    deepspeed: Name = "zero2"  # a name in ds_configs/, or a JSON file
    log_every: Size = 10
    checkpoint_every: Size = 200
    splits: SplitsConfig = SplitsConfig()
    model: ModelConfig = ModelConfig()
    text: TextConfig = TextConfig()
    optim: OptimConfig = OptimConfig()
    warmup: WarmupConfig = WarmupConfig()
    validation: ValidationConfig = ValidationConfig()
    decode: DecodeConfig = DecodeConfig()
    mlflow: MLflowConfig = MLflowConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.batch < self.workers * self.accumulation:
            raise ValueError(
                f"batch is {self.batch}, but {self.workers} workers with accumulation {self.accumulation} need at "
                f"least {self.workers * self.accumulation} routes a step. Raise batch, or lower the others."
            )
        self.decode.refinements(self.model)
        return self
