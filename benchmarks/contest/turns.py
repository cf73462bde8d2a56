"""Jobs that take short turns on the machine, so that a drift in its speed slows all of them alike."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil

TURN_S = 0.5


class Job:
    """Work in a new process. It returns the seconds, by the wall clock, of the part that counts."""

    def __init__(self, work: Callable[[], float]) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.root = psutil.Process(self.pool.submit(os.getpid).result())
        self.outcome = self.pool.submit(work)

    def processes(self) -> list[psutil.Process]:
        return [self.root, *self.root.children(recursive=True)]

    def send(self, number: signal.Signals) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def wait_for_process(self, title: str) -> None:
        while not self.outcome.done():
            with suppress(psutil.NoSuchProcess):
                if any(title in " ".join(process.cmdline()) for process in self.processes()):
                    return
            time.sleep(TURN_S)


def take_turns(jobs: Mapping[str, Job]) -> dict[str, float]:
    """Each job's seconds, less the others' turns. A job that has ended still gets its turns, so shares stay even."""
    turns, began = dict.fromkeys(jobs, 0.0), time.perf_counter()
    try:
        for job in jobs.values():
            job.send(signal.SIGSTOP)
        while not all(job.outcome.done() for job in jobs.values()):
            for name, job in jobs.items():
                job.send(signal.SIGCONT)
                start = time.perf_counter()
                time.sleep(TURN_S)
                job.send(signal.SIGSTOP)
                turns[name] += time.perf_counter() - start
    finally:
        for job in jobs.values():
            job.send(signal.SIGCONT)
    whole = time.perf_counter() - began
    for job in jobs.values():
        job.pool.shutdown()
    return {name: job.outcome.result() * turns[name] / whole for name, job in jobs.items()}
