"""One more Ray node on this machine: join.py ADDRESS CPUS FOLDER

It starts as those of `ray.cluster_utils.Cluster` do, which unlike `ray start --address` can stay on loopback.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    address, cpus, folder = sys.argv[1:]
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    sizes = {"num_cpus": int(cpus), "num_gpus": 0, "object_store_memory": 100 * 2**20}
    # In the head's folder, this node would unpack a job's code anew, from under the job's driver.
    params = RayParams(gcs_address=address, node_ip_address="127.0.0.1", temp_dir=folder, **ports, **sizes)
    node = Node(params, head=False)
    print(f"Joined as {node.node_id}", flush=True)
    signal.pause()
