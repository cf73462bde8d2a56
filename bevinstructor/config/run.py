"""Settings that every kind of training shares."""

from typing import Annotated, Literal, Self

from pydantic import NonNegativeFloat as Amount
from pydantic import NonNegativeInt as Count
from pydantic import PositiveFloat as Positive
from pydantic import PositiveInt as Size
from pydantic import model_validator

from bevinstructor.config.section import Device, Dropout, Listed, Name, Place, Precision, Section


class RuntimeConfig(Section):
    device: Device = "auto"
    precision: Precision = "auto"


class OptimConfig(Section):
    lr: Positive = 1e-4
    betas: Annotated[tuple[Dropout, Dropout], Listed] = (0.9, 0.98)
    weight_decay: Amount = 0.01
    clip: Amount = 1.0  # the gradient's norm; 0 turns clipping off
    schedule: Literal["cosine", "linear", "constant"] = "linear"
    ramp: Dropout = 0.03  # the share of training over which rates rise from zero


class ValidationConfig(Section):
    every: Size = 1000  # steps


class MLflowConfig(Section):
    uri: str | None = None  # null: MLFLOW_TRACKING_URI, or else OUT/mlflow.db
    experiment: str = "bevinstructor"


class ClusterConfig(Section):
    cpus: Size | None = None  # for each worker; null: one beside a GPU, or else an equal share of the cores
    wait_minutes: Amount = 15.0  # for nodes that an autoscaler may add, or that were lost
    restarts: Count = 3  # in a row, when a worker or its node dies


class RunConfig(RuntimeConfig):
    """What every kind of training shares."""

    data: Place
    out: Place
    init: Place | None = None  # a saved model to start from
    resume: bool = False
    workers: Size = 1
    steps: Size = 20_000
    minutes: Positive | None = None  # the schedule speeds up so as to end within this time
    batch: Size = 8  # routes or viewpoints a step, over all workers
    accumulation: Size = 1  # passes that a worker splits its share into
    seed: Count = 0
    activation_checkpointing: bool = False
    deepspeed: Name = "zero2"  # a name in ds_configs/, or a JSON file
    log_every: Size = 10
    checkpoint_every: Size = 200
    optim: OptimConfig = OptimConfig()
    validation: ValidationConfig = ValidationConfig()
    mlflow: MLflowConfig = MLflowConfig()
    cluster: ClusterConfig = ClusterConfig()

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.batch < self.workers * self.accumulation:
            raise ValueError(
                f"batch is {self.batch}, but {self.workers} workers with accumulation {self.accumulation} need at "
                f"least {self.workers * self.accumulation} samples a step. Raise batch, or lower the others."
            )
        return self
