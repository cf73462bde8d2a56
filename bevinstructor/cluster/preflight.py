"""Checking, before any weights load, that each node reaches what its workers will need."""

import secrets
from collections.abc import Callable

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bevinstructor.cluster.failures import own_error
from bevinstructor.cluster.local import is_private
from bevinstructor.cluster.resources import Request, live_nodes
from bevinstructor.errors import InputError
from bevinstructor.files import publish_json, read_json
from bevinstructor.storage import Location, reach, remove


def _check(inputs: Callable[[], object], probe: Location) -> None:
    reach(probe)
    if not probe.exists():
        out = probe.parent.parent
        raise InputError(f"It does not see the driver's {out}. Put the output on a shared folder or a store.")
    publish_json(probe.with_name(f"{secrets.token_hex(4)}.json"), read_json(probe))
    inputs()


def check_nodes(request: Request, out: Location, inputs: Callable[[], object]) -> None:
    """Every node that could take a worker must share `out` and be able to write there, and `inputs` must pass on it."""
    if is_private():
        inputs()
        return
    nodes = {name: node for name, node in live_nodes().items() if request.room([node["Resources"]])}
    probe = out / f".probe-{secrets.token_hex(4)}" / "driver.json"
    publish_json(probe, "probe")
    try:
        task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_check)
        checks = {
            name: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(name, soft=False)).remote(
                inputs, probe
            )
            for name in nodes
        }
        for name, check in checks.items():
            node = f"Node {nodes[name]['NodeManagerHostname']} ({nodes[name]['NodeManagerAddress']}, {name[:8]})"
            try:
                ray.get(check)
                continue
            except ray.exceptions.RayTaskError as error:
                fix = "Install the driver's packages there, or use ray_jobs/runtime_env.yaml."
                problem = own_error(error) or f"{error.cause!r}. {fix}"
            except ray.exceptions.RuntimeEnvSetupError as error:
                problem = f"Its runtime environment could not be set up.\n{error}"
            except ray.exceptions.RayError:
                continue  # the node or the process has gone, which the workers' restarts deal with
            raise InputError(f"{node} cannot do this job. {problem}")
    finally:
        remove(probe.parent)
