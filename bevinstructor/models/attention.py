"""Attention, and the transformer block of the visual encoder.

B rows, H heads, Q queries, K keys, C a head's width, D the model's width.
"""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

# Not cuDNN's kernel, which builds a plan for each new shape, and ours change with every batch.
GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def hide(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask to add to attention scores."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def attend(q_BHQC: Tensor, k_BHKC: Tensor, v_BHKC: Tensor, bias: Tensor | None = None, short: bool = False) -> Tensor:
    """On a CPU, plain products are several times faster than the fused kernel backwards, and for `short` queries."""
    if not q_BHQC.is_cpu or not (short or torch.is_grad_enabled()):
        with nullcontext() if q_BHQC.is_cpu else sdpa_kernel(GPU_KERNELS):
            return F.scaled_dot_product_attention(q_BHQC, k_BHKC, v_BHKC, bias)
    scale = q_BHQC.shape[-1] ** -0.5
    scores = q_BHQC @ k_BHKC.mT
    scores = scores * scale if bias is None else torch.add(bias, scores, alpha=scale)
    return scores.softmax(-1) @ v_BHKC


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or not torch.is_grad_enabled():
            return super().forward(x)
        # The CPU kernel sums the weights' gradients in the input's type, and a bf16 sum stops growing after 256 rows.
        return F.layer_norm(x.float(), self.normalized_shape, self.weight.float(), self.bias.float()).to(x.dtype)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and self.training and self.p):
            return super().forward(x)
        # The CPU kernel draws a number for each value, on one thread. Here each draw serves four.
        draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: x.numel()].view(x.shape) >= int(self.p * 2**16) - 2**15
        return x * kept.to(x.dtype).div_(1 - self.p)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = Norm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, x_BQD: Tensor, memory_BKD: Tensor | None, bias: Tensor | None) -> Tensor:
        x_BQD = self.norm(x_BQD)
        q = self.query(x_BQD).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        pairs = self.key_value(x_BQD if memory_BKD is None else memory_BKD).unflatten(-1, (2, self.heads, -1))
        k, v = pairs.permute(2, 0, 3, 1, 4).unbind()
        return self.out(attend(q, k, v, bias).transpose(1, 2).flatten(2))


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(Norm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class Block(nn.Module):
    """Pre-norm self-attention, attention to a memory if it has one, and a feed-forward layer."""

    def __init__(self, width: int, heads: int, reads_memory: bool, dropout: float) -> None:
        super().__init__()
        self.own = Attention(width, heads)
        self.cross = Attention(width, heads) if reads_memory else None
        self.feed_forward = feed_forward(width)
        self.drop = Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor | None, bias: Tensor | None, memory_bias: Tensor | None) -> Tensor:
        x = x + self.drop(self.own(x, None, bias))
        if self.cross is not None:
            x = x + self.drop(self.cross(x, memory, memory_bias))
        return x + self.drop(self.feed_forward(x))


class Recomputable(nn.Module):
    """A stack of layers that can recompute their activations in the backward pass, to save memory."""

    recompute = False

    def run(self, layer: nn.Module, *inputs: object) -> Tensor:
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(layer, *inputs, use_reentrant=False)
        return layer(*inputs)


def set_recompute(model: nn.Module, recompute: bool) -> None:
    for module in model.modules():
        if isinstance(module, Recomputable):
            module.recompute = recompute


class Transformer(Recomputable):
    def __init__(self, width: int, heads: int, blocks: int, *, reads_memory: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, heads, reads_memory, dropout) for _ in range(blocks))
        self.norm = Norm(width)

    def forward(
        self, x: Tensor, memory: Tensor | None = None, bias: Tensor | None = None, memory_bias: Tensor | None = None
    ) -> Tensor:
        for block in self.blocks:
            x = self.run(block, x, memory, bias, memory_bias)
        return self.norm(x)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, whose own backward pass on a CPU would sum a repeated row's gradients in bf16."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def embedding(*shape: int, std: float = 0.2) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * std)
