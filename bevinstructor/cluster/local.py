"""Joining the user's Ray cluster, or starting a private one that stays on this machine."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME

_TOKEN = secrets.token_hex(32)  # Ray keeps the first token that a process sees
# Only for a Ray of our own, and some are read when Ray is first imported.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # A CPU step is faster when glibc keeps freed tensors' pages and oneDNN keeps its kernel for every shape.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "8192",
    "LRU_CACHE_CAPACITY": "8192",
}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def has_cluster() -> bool:
    """`ray job submit` sets RAY_ADDRESS for its jobs."""
    ray = sys.modules.get("ray")
    return bool(os.environ.get("RAY_ADDRESS")) or (ray is not None and ray.is_initialized())


@contextmanager
def ray_session(workers: int) -> Iterator[None]:
    if has_cluster():
        import ray

        if not ray.is_initialized():
            ray.init()
        yield
        return

    with tempfile.TemporaryDirectory(prefix="bev") as scratch:
        # Without this file in its home, Ray asks cloud metadata addresses where it is running.
        (Path(scratch) / "ray_bootstrap_config.yaml").write_text("{}")
        private = {**PRIVATE, "HOME": scratch, "HF_HOME": HF_HOME, "RAY_AUTH_TOKEN": _TOKEN}
        with _environment(private):
            import ray
            import torch

            ray.init(
                address="local",
                num_cpus=max(workers, torch.get_num_threads()),
                include_dashboard=False,
                object_store_memory=100 * 2**20,  # data comes from disk, not through Ray
                log_to_driver=False,
                logging_level=logging.WARNING,
                _temp_dir=scratch,
            )
            try:
                yield
            finally:
                ray.shutdown()
