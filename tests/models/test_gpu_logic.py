"""What a GPU does differently, as far as a CPU can check it. test_devices.py runs the real kernels."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from bevinstructor.inference import cache
from bevinstructor.inference.replay import Replayer
from bevinstructor.models import contexts
from bevinstructor.models.attention import set_recompute
from bevinstructor.models.runtime import place
from tests.models import bare

CPU, META = torch.device("cpu"), torch.device("meta")


def plain_varlen(q, k, v, bounds_q, bounds_k, longest_q, longest_k, *, window_size):
    """What PyTorch documents of the kernel, and what the kernel demands."""
    assert bounds_q.dtype == torch.int32 and torch.equal(bounds_q, bounds_k) and window_size == (-1, 0)
    assert longest_q == longest_k == bounds_q.diff().max() and bounds_q[-1] == len(q)
    assert q.shape == k.shape == v.shape and q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    parts = [[x[start:end].transpose(0, 1) for x in (q, k, v)] for start, end in pairwise(bounds_q.tolist())]
    return torch.cat([F.scaled_dot_product_attention(*part, is_causal=True).transpose(0, 1) for part in parts])


def test_variable_length_attention_gives_the_blocks_results(monkeypatch):
    def results():
        return bare.step(bare.speaker(), bare.route(), CPU), bare.logits(bare.speaker())

    expected, said = results(), bare.say(bare.speaker(), [4, 7, 5])
    monkeypatch.setattr(contexts, "has_varlen", lambda *_: True)
    monkeypatch.setattr(contexts, "varlen_attn", plain_varlen)
    monkeypatch.delattr(contexts.PackedContext, "_in_blocks")
    assert_close(results(), expected, atol=1e-4, rtol=1e-3)
    assert bare.say(bare.speaker(), [4, 7, 5]) == said


class NoWaiting(TorchDispatchMode):
    """On the meta device, reading a value fails by itself. This also refuses what a GPU would do by reading one."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        aten, tensors = torch.ops.aten, [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if any(x.is_meta for x in tensors):
            assert op.overloadpacket not in (aten.nonzero, aten.masked_select) and op != aten.repeat_interleave.Tensor
            assert not any(x.is_cpu and x.dim() for x in tensors), op
            if op.overloadpacket in (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_):
                assert not any(x is not None and x.dtype == torch.bool for x in args[1]), op
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize("recompute", [False, True])
def test_a_training_step_reads_nothing_back(recompute, monkeypatch):
    """Through PyTorch's own `varlen_attn`, whose signature and shapes this checks."""
    monkeypatch.setattr(contexts, "has_varlen", lambda *_: True)
    model, seen = place(bare.speaker(), META, torch.bfloat16), bare.route()
    set_recompute(model, recompute)
    with NoWaiting():
        _, grads = bare.step(model, seen, META)
    assert grads.is_meta and len(grads) == sum(p.numel() for p in model.parameters() if p.requires_grad)


@pytest.mark.parametrize("int8", [False, True])
def test_a_decoding_step_reads_nothing_back(int8):
    model = place(bare.speaker(), META, torch.bfloat16)
    model.language.fold(int8)
    slots = cache.SlotCache(model.language, 4, 2)
    with NoWaiting(), torch.no_grad():
        prompts = torch.stack(model.language.prompt_pairs(bare.tokens(model, 3))).unbind(2)
        slots.admit([text._replace(target=()) for text in bare.TEXTS[:3]], prompts)
        slots.keep([0, 2])
        assert model.language.logits(slots.step([[(0, 5), (0, 6)]] * 2)).shape == (4, 99)


class Tape(TorchDispatchMode):
    """Replays as a CUDA graph does: the same kernels on the same memory, with no Python between them."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.lift_fresh.default)
        out = op(*args, **(kwargs or {}))
        self.calls.append((op, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, out))))
        return out

    def replay(self):
        self.replays += 1
        for op, args, kwargs, out in self.calls:
            for kept, new in zip(tree_leaves(out), tree_leaves(op(*args, **kwargs)), strict=True):
                if kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


@pytest.mark.parametrize("strategy", ["greedy", "beam"])
def test_replayed_steps_write_what_fresh_ones_do(strategy, monkeypatch):
    tapes, settings = [], {"strategy": strategy, "beams": 2, "batch": 16}

    class Taping(Replayer):
        def __init__(self, device):
            super().__init__(device)
            self.recording = True

        def _record(self, step):
            step()
            with Tape() as tape:
                result = step()
            tapes.append(tape)
            return tape.replay, result

    model = bare.speaker()
    model.language.fold()
    expected = bare.say(model, bare.LENGTHS, **settings)
    monkeypatch.setattr(cache, "Replayer", Taping)
    assert bare.say(model, bare.LENGTHS, **settings) == expected
    assert 2 < len(tapes) < sum(tape.replays for tape in tapes) / 5
