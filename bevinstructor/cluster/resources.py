"""What each worker asks of the cluster, and whether the cluster can give it."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import state
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from bevinstructor.config import ClusterConfig, Device
from bevinstructor.errors import InputError

logger = logging.getLogger(__name__)

MOST_NODES = 64  # counted on from an autoscaler that has no limit


@dataclass(frozen=True)
class Request:
    workers: int
    cpus: int  # for each worker
    gpu: bool

    @property
    def bundle(self) -> dict[str, int]:
        return {"CPU": self.cpus, "GPU": 1} if self.gpu else {"CPU": self.cpus}

    @property
    def each(self) -> str:
        return f"{self.cpus} CPU(s){' and a GPU' if self.gpu else ''}"

    def __str__(self) -> str:
        return f"{self.workers} worker(s) with {self.each} each"

    def room(self, nodes: Sequence[Mapping[str, float]]) -> int:
        """How many such workers fit on nodes with these resources."""
        return sum(min(int(node.get(name, 0) // need) for name, need in self.bundle.items()) for node in nodes)


def live_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def present() -> list[Mapping[str, float]]:
    """Each live node's resources, busy or not."""
    return [node["Resources"] for node in live_nodes().values()]


def _possible(workers: int) -> list[Mapping[str, float]]:
    """The nodes that an autoscaler may start. Ray has no public call for this."""
    groups = config.node_group_configs if (config := state.get_cluster_config()) else ()
    counts = [workers if group.max_count < 0 else min(workers, group.max_count) for group in groups]
    return [dict(group.resources) for group, count in zip(groups, counts, strict=True) for _ in range(count)]


def _shortage(request: Request, nodes: Sequence[Mapping[str, float]]) -> str:
    cpus, gpus = (int(sum(node.get(name, 0) for node in nodes)) for name in ("CPU", "GPU"))
    return (
        f"workers is {request.workers}, each with {request.each}, but only {request.room(nodes)} fit: Ray has {cpus} "
        f"CPUs and {gpus} GPUs on {len(nodes)} node(s). Add nodes, or lower workers"
        f"{' or cluster.cpus' if request.cpus > 1 else ''}{', or set device=cpu' if request.gpu else ''}."
    )


def plan_request(workers: int, device: Device, config: ClusterConfig, together: int = 1) -> Request:
    """A GPU for each worker, or else an equal share of the cores among `together` such groups."""
    now, later = present(), _possible(workers * together)
    gpu = device == "cuda" or (device == "auto" and any(node.get("GPU") for node in now + later))
    nodes = max(now, later, key=Request(workers, config.cpus or 1, gpu).room)
    shares = range(1, 1 + int(max(node.get("CPU", 0) for node in nodes)))
    fitting = [cpus for cpus in shares if not gpu and Request(workers, cpus, gpu).room(nodes) >= workers * together]
    request = Request(workers, config.cpus or max(fitting, default=1), gpu)
    if request.room(nodes) < workers:
        raise InputError(_shortage(request, nodes))
    return request


def groups_that_fit(request: Request) -> int:
    """Of `request.workers` each, on the nodes that there are or may be."""
    return max(1, max(map(request.room, (present(), _possible(MOST_NODES)))) // request.workers)


def free_orphans() -> None:
    """What a dead Ray Train controller had reserved stays so until the job ends. Ray has no public call for this."""
    job = ray.get_runtime_context().get_job_id()
    for row in state._connect_and_get_accessor().get_placement_group_table():
        group = PlacementGroupTableData.FromString(row)
        orphaned = group.creator_actor_dead and not ray.ActorID(group.creator_actor_id).is_nil()
        if orphaned and group.creator_job_id.hex() == job and group.state != group.REMOVED and not group.is_detached:
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


def wait_for(request: Request, config: ClusterConfig) -> None:
    """Until the cluster is large enough. Its nodes may still be busy with other jobs."""
    if request.room(present()) >= request.workers:
        return
    logger.info(f"Waiting up to {config.wait_minutes:g} minutes for nodes. {_shortage(request, present())}")
    demand = placement_group([request.bundle] * request.workers)  # which an autoscaler answers
    deadline = time.monotonic() + 60 * config.wait_minutes
    try:
        while request.room(nodes := present()) < request.workers:
            if time.monotonic() >= deadline:
                raise InputError(f"After cluster.wait_minutes={config.wait_minutes:g}: {_shortage(request, nodes)}")
            time.sleep(1)
    finally:
        remove_placement_group(demand)
