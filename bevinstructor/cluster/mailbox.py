"""Carries rank 0's reports to the driver. Killing it is also how the driver stops the workers."""

import asyncio
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class _Mailbox:
    def __init__(self) -> None:
        self.queue: asyncio.Queue[str | None] = asyncio.Queue()
        self.handed_out = False

    async def send(self, message: str, wait: bool) -> None:
        """With `wait`, returns once the driver has dealt with the message and asked for the next."""
        self.queue.put_nowait(message)
        if wait:
            await self.queue.join()

    async def wake(self) -> None:
        """Ends a `receive` early."""
        self.queue.put_nowait(None)

    async def receive(self, seconds: float) -> str | None:
        if self.handed_out:
            self.queue.task_done()
        try:
            message, self.handed_out = await asyncio.wait_for(self.queue.get(), seconds), True
        except TimeoutError:
            message, self.handed_out = None, False
        return message


def open_mailbox() -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=here)(_Mailbox).remote()
