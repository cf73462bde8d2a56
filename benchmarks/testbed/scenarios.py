"""The faults. Each starts a training, strikes it, and leaves a job running that should complete it.

Each returns the facts that show where its fault fell.
"""

import errno
import os
import re
import resource
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from bevinstructor.data.dataset import Dataset
from testbed.processes import is_unshared, kill, named
from testbed.watched import Watched

Facts = dict[str, Any]


def expect(condition: object, claim: str) -> None:
    if not condition:
        raise RuntimeError(f"It is not so that {claim}.")


def _stops_with(run: Watched, message: str) -> re.Match[str]:
    """The job must fail with that one message, tell MLflow, and leave a sound checkpoint."""
    printed = run.job.finish(1)
    found = re.search(f"Error: {message}", printed)
    expect(found and "Traceback" not in printed, f"the one message is {message!r}:\n{printed[-2000:]}")
    expect(run.statuses() == ["FAILED"], "MLflow has one failed run")
    tensors = [*run.tensors().values(), *run.tensors("moments").values()]
    expect(all(tensor.isfinite().all() for tensor in tensors), "the checkpoint is finite")
    assert found
    return found


def _crash(run: Watched) -> None:
    run.submit()
    with run.frozen():
        expect(drivers := run.cluster.drivers(), "the driver was found")
        kill(drivers)
    run.job.finish(1)
    expect(not (run.out / "model").exists(), "training died with its driver")


def _restarts(run: Watched) -> None:
    run.job.until(lambda: "start again from the last checkpoint" in run.job.output)


def worker(run: Watched, _: ExitStack) -> Facts:
    run.submit()
    with run.frozen() as workers:
        kill(workers[-1:])
    _restarts(run)
    return {}


def controller(run: Watched, _: ExitStack) -> Facts:
    """Ray Train's own processes, which Ray may kill when the driver's node runs short of memory."""
    run.submit()
    with run.frozen():
        family = run.cluster.head.family()
        expect(controllers := named(family, "ray::TrainController"), "the controller was found")
        kill(named(family, "ray::PlacementGroupCleaner") + controllers)
    _restarts(run)
    return {}


def driver(run: Watched, _: ExitStack) -> Facts:
    _crash(run)
    run.submit()
    return {}


def node(run: Watched, _: ExitStack) -> Facts:
    """The replacement joins only once the driver has missed the node."""
    run.submit()
    with run.frozen():
        run.cluster.remove_node(run.cluster.nodes[-1])
    try:
        run.job.until(lambda: "minutes for nodes" in run.job.output)
    finally:
        run.cluster.add_node()
    return {}


def checkpoint(run: Watched, _: ExitStack) -> Facts:
    run.submit()
    with run.frozen(run.half_written) as workers:
        kill(workers)
        expect(left := run.half_written(), "the kill fell within a write")
    _restarts(run)
    return {"half_written": sorted(path.name for path in left)}


def disk(run: Watched, cleanup: ExitStack) -> Facts:
    """There is room for small files and for half of a checkpoint's weights."""
    filler = run.out / "filler"
    if mounted := is_unshared():
        run.out.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", run.out], check=True)
        cleanup.callback(lambda: subprocess.run(["umount", "--lazy", run.out], check=True))
    run.submit()
    with run.frozen() as workers:
        room = sum(tensor.nbytes for tensor in run.tensors().values()) // 2
        if mounted:
            filler.write_bytes(bytes(shutil.disk_usage(run.out).free - room))
        else:
            for process in workers:
                process.rlimit(resource.RLIMIT_FSIZE, (room, room))
    _stops_with(run, rf"Cannot write \S+/step-\d+: {os.strerror(errno.ENOSPC if mounted else errno.EFBIG)}")
    expect(run.saved() == run.struck_after and not run.half_written(), "only the last whole checkpoint is left")
    filler.unlink(missing_ok=True)
    run.submit()
    return {"by": "a full tmpfs" if mounted else "RLIMIT_FSIZE"}


def resize(run: Watched, _: ExitStack) -> Facts:
    _crash(run)
    run.submit("workers=1")
    return {"workers": [2, 1]}


def mlflow(run: Watched, _: ExitStack) -> Facts:
    """The server stays away until two more checkpoints have been written."""
    run.submit()
    with run.frozen():
        run.mlflow.stop()
    began, every = run.struck_after, run.config.checkpoint_every
    with ExitStack() as held:
        try:
            held.enter_context(run.frozen(lambda: run.saved() >= began + 2 * every))
            run.job.until(lambda: "is kept for later" in run.job.output)
        finally:
            run.mlflow.start()
    return {"down_from_checkpoint": began}


def nan(run: Watched, _: ExitStack) -> Facts:
    """One panorama of the store is spoilt under the workers, which map it, and is repaired before the resume."""
    data = Dataset(run.config.data)
    routes = list(data.routes(run.config.splits.train[0]))
    key = routes[0].steps[0].key
    views = np.load(str(data.folder / data.manifest.store.arrays["views"].name), mmap_mode="r+")
    row = data.store.rows([key])[0]
    run.submit()
    with ExitStack() as repair:
        repair.callback(views.__setitem__, row, views[row].copy())
        with run.frozen():
            views[row] = np.nan
        found = _stops_with(run, r"Training diverged at speaker step (\d+): the loss is not finite.* samples: (.*)\.")
    step, samples = int(found[1]), found[2].split(", ")
    visitors = {f"route {route.id} in {route.scan}" for route in routes if any(each.key == key for each in route.steps)}
    expect(visitors & set(samples), f"{samples} has one of {visitors}")
    expect(run.saved() < step and max(run.logged()) < step, "that step is in no checkpoint and no log")
    run.submit()
    return {"stopped_at": step, "samples": samples}


SCENARIOS: dict[str, Callable[[Watched, ExitStack], Facts]] = {
    each.__name__: each for each in (worker, controller, driver, node, checkpoint, disk, resize, mlflow, nan)
}
