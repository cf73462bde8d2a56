"""A model under DeepSpeed ZeRO."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed import utils as zero
from torch import Tensor, nn

from bevinstructor.config import RunConfig
from bevinstructor.training.ds_config import read_ds_config
from bevinstructor.training.ranks import summed
from bevinstructor.training.task import Batch

MOMENTS = ("exp_avg", "exp_avg_sq")


class Engine:
    def __init__(
        self,
        model: nn.Module,
        learning_rate: Callable[[str], float],
        config: RunConfig,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.device, self.own_loss_is_finite = device, True
        self.trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        start = {name: p.detach().float().cpu().clone() for name, p in self.trained.items()}
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in self.trained.items():
            decays = parameter.dim() > 1 and name.endswith(".weight")  # not gates, scales, norms or embeddings
            groups.setdefault((learning_rate(name), config.optim.weight_decay * decays), []).append(parameter)
        self.adam = torch.optim.AdamW(
            [{"params": params, "lr": lr, "weight_decay": decay} for (lr, decay), params in groups.items()],
            betas=config.optim.betas,
            fused=True,
        )
        self.peak_rates = [lr for lr, _ in groups]
        # On a CPU, DeepSpeed would probe every op, and spend most of a minute compiling an optional one.
        deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}
        deepspeed.init_distributed(dist.get_backend())
        self.deepspeed, *_ = deepspeed.initialize(
            model=model, optimizer=self.adam, config=self._settings(config, dtype)
        )
        self._set_weights(start)  # the master weights would otherwise start from their bf16 roundings
        self._link_moments()

    def _link_moments(self) -> None:
        """Left to itself, DeepSpeed maps moments to parameters only after a step, and only for the first group."""
        for group in self.adam.param_groups:
            (partition,) = group["params"]
            moments = {key: torch.zeros_like(partition) for key in MOMENTS}
            self.adam.state[partition] = {"step": torch.zeros((), device=partition.device), **moments}
        self.deepspeed.optimizer._lazy_init_hp_params_optimizer_state()

    def _settings(self, config: RunConfig, dtype: torch.dtype) -> dict[str, Any]:
        settings = read_ds_config(config.deepspeed)
        # The bucket is allocated anew for each pass, so it is no larger than all the gradients.
        zero_settings, size = settings["zero_optimization"], sum(p.numel() for p in self.trained.values())
        if isinstance(bucket := zero_settings.get("reduce_bucket_size"), int | float):
            zero_settings["reduce_bucket_size"] = min(bucket, size + 1)
        return settings | {
            "train_micro_batch_size_per_gpu": 1,  # batches are made and counted outside DeepSpeed
            "gradient_accumulation_steps": config.accumulation,
            "gradient_clipping": config.optim.clip,
            "timers": {"throughput": {"enabled": False}},  # it would wait for the GPU twice in every pass
            "bf16": settings.get("bf16", {}) | {"enabled": dtype == torch.bfloat16},
        }

    def accumulate(self, batches: Sequence[Batch], weights: Mapping[str, float]) -> dict[str, float]:
        """Backpropagate the mean of each loss over all ranks' targets. Returns those means.

        Nothing is read back from the device until the last backward pass has been queued.
        """
        counts = summed([sum(batch.counts[name] for batch in batches) for name in weights], self.device)
        divisors, own = counts.clamp(min=1).float(), torch.zeros_like(counts)
        # DeepSpeed averages over ranks and over the accumulated passes, so both are multiplied back in.
        passes = dist.get_world_size() * len(batches)
        for index, batch in enumerate(batches):
            if index:
                self.deepspeed.step()  # only counts the last pass
            losses, loss = self.deepspeed(*batch.to(self.device).inputs), 0
            for place, (name, weight) in enumerate(weights.items()):
                if name in losses:
                    mean = losses[name] / divisors[place]
                    loss += weight * mean
                    own[place] += mean.detach()
            self.deepspeed.backward(passes * loss)
        owns, means, counted = torch.stack([own, summed(own, self.device), counts]).tolist()
        self.own_loss_is_finite = all(map(math.isfinite, owns))
        return {name: mean for name, mean, n in zip(weights, means, counted, strict=True) if n or math.isnan(mean)}

    def update(self, rate: float) -> float:
        """Take the step, at `rate` times the peak learning rates. Returns the gradient's norm before clipping."""
        for group, peak in zip(self.adam.param_groups, self.peak_rates, strict=True):
            group["lr"] = rate * peak
        self.deepspeed.step()
        return math.nan if self.deepspeed.optimizer.overflow else float(self.deepspeed.get_global_grad_norm())

    def _gather(self, read: Callable[[nn.Parameter], Tensor]) -> dict[str, Tensor]:
        """Whole fp32 tensors from the ranks' partitions. All ranks take part; only rank 0 keeps them."""
        whole = ((name, read(parameter)) for name, parameter in self.trained.items())
        return {name: tensor.cpu() for name, tensor in whole if dist.get_rank() == 0}

    def weights(self) -> dict[str, Tensor]:
        return self._gather(zero.safe_get_full_fp32_param)

    def moments(self) -> dict[str, Tensor]:
        return {
            f"{key}/{name}": tensor
            for key in MOMENTS
            for name, tensor in self._gather(partial(zero.safe_get_full_optimizer_state, optim_state_key=key)).items()
        }

    def _set_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, parameter in self.trained.items():
            zero.safe_set_full_fp32_param(parameter, weights[name])
            parameter.data.copy_(weights[name])

    def restore(self, weights: Mapping[str, Tensor], moments: Mapping[str, Tensor], updates: int) -> None:
        self._set_weights(weights)
        for state in self.adam.state.values():
            state["step"].fill_(updates)
        for name, parameter in self.trained.items():
            for key in MOMENTS:
                zero.safe_set_full_optimizer_state(parameter, moments[f"{key}/{name}"], key)
