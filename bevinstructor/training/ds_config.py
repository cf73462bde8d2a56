"""DeepSpeed's JSON settings."""

from pathlib import Path
from typing import Any

from bevinstructor.errors import InputError
from bevinstructor.files import read_json

SHIPPED = Path(__file__).parent.parent / "ds_configs"
# DeepSpeed's key, and ours that decides it.
OURS = {
    "train_batch_size": "batch",
    "train_micro_batch_size_per_gpu": "batch",
    "gradient_accumulation_steps": "accumulation",
    "gradient_clipping": "optim.clip",
    "optimizer": "optim",
    "scheduler": "optim.schedule",
    "fp16": "precision",
}


def ds_config_path(name: str) -> Path:
    return {path.stem: path for path in SHIPPED.glob("*.json")}.get(name, Path(name))


def read_ds_config(name: str) -> dict[str, Any]:
    path = ds_config_path(name)
    settings = read_json(path)
    zero = settings.get("zero_optimization") if isinstance(settings, dict) else None
    if not isinstance(zero, dict) or zero.get("stage") not in (1, 2) or "offload_optimizer" in zero:
        raise InputError(f"{path} has zero_optimization = {zero}. Set its stage to 1 or 2, without offloading.")
    for key in settings.keys() & OURS.keys():
        raise InputError(f"{path} sets {key}, which the recipe's `{OURS[key]}` decides. Remove it from the file.")
    return settings
