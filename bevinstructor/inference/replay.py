"""CUDA graphs: a decoding step's thousand small kernels are recorded once, and then launched as one."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from bevinstructor.data.tensors import send

WORTH_RECORDING = 4  # times that a shape is met; recording costs about as many steps, and some shapes soon pass
Recording = tuple[Callable[[], object], Tensor]  # what replays it, and where its result appears


class Replayer:
    """Runs a step, through a recording on a GPU.

    A replay runs no Python. So beyond its inputs, a step may depend only on what its key names, and on tensors that
    stay where they are until `forget`. Running it twice must do no harm.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.recording = device, device.type == "cuda"
        self.seen = Counter[Hashable]()
        self.forget()

    def forget(self) -> None:
        self.recorded: dict[Hashable, tuple[list[Tensor], Recording]] = {}
        self.pool: Any = None  # the recordings share their working memory

    def _record(self, step: Callable[[], Tensor]) -> Recording:
        with torch.cuda.device(self.device):
            graph, stream = torch.cuda.CUDAGraph(), _side_stream(self.device)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                step()  # libraries make their handles and workspaces at first use, which cannot be recorded
            torch.cuda.current_stream().wait_stream(stream)
            # While this thread records, NCCL's watchdog and the thread that loads batches may still call CUDA.
            with torch.cuda.graph(graph, self.pool, stream, capture_error_mode="thread_local"):
                result = step()
        self.pool = graph.pool()
        return graph.replay, result

    def run(self, step: Callable[..., Tensor], inputs: Sequence[Tensor], key: Hashable) -> Tensor:
        """`inputs` are on the host. The result is good until the next run."""
        sent, key = [send(tensor, self.device) for tensor in inputs], (key, *(tensor.shape for tensor in inputs))
        self.seen[key] += 1
        if not self.recording or self.seen[key] < WORTH_RECORDING:
            return step(*sent)
        if key not in self.recorded:
            self.recorded[key] = sent, self._record(lambda: step(*sent))
        places, (replay, result) = self.recorded[key]
        for place, tensor in zip(places, sent, strict=True):
            place.copy_(tensor)
        replay()
        return result


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)
