"""Dataclasses of tensors that move between devices as one."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch


@dataclass
class Tensors:
    def to(self, device: torch.device) -> Self:
        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return [moved(item) for item in value]
            return value.to(device) if isinstance(value, torch.Tensor | Tensors) else value

        return replace(self, **{field.name: moved(getattr(self, field.name)) for field in fields(self)})
