"""An MLflow tracking server, and SeaweedFS as an S3 store."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from s3fs import S3FileSystem

from bevinstructor.files import write_json
from bevinstructor.training.mlflow_store import Store
from testbed.processes import Program, free_port, is_listening

BUCKET = "bucket"


class Mlflow:
    """Keeps its address and its runs when it is stopped and started again."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        self.client = Store(self.uri).client()

    def _healthy(self) -> bool:
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{self.uri}/health", timeout=5):
            return True
        return False

    def start(self) -> None:
        command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]
        stores = [f"--backend-store-uri=sqlite:///{self.folder}/mlflow.db", f"--artifacts-destination={self.folder}"]
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.program = Program([*command, *stores], self.folder / "mlflow.log", os.environ | quiet)
        self.program.until(self._healthy, 0.2)

    def stop(self) -> None:
        self.program.kill()

    def runs(self, experiment: str) -> list[Any]:
        found = self.client.get_experiment_by_name(experiment)
        return list(self.client.search_runs([found.experiment_id])) if found else []

    def steps(self, run: Any, metric: str = "speaker/train/text_loss") -> list[int]:
        """A step that was logged twice is listed twice."""
        return sorted(row.step for row in self.client.get_metric_history(run.info.run_id, metric))


@contextmanager
def start_mlflow(folder: Path) -> Iterator[Mlflow]:
    server = Mlflow(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@contextmanager
def start_s3(folder: Path) -> Iterator[dict[str, str]]:
    """Needs `weed` on PATH. Yields the variables with which a client reaches the empty `BUCKET`."""
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    user = {"name": "user", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    write_json(folder / "users.json", {"identities": [user]})
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = """
        -ip=127.0.0.1 -dir=. -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0
        -filer.localSocket=filer.sock -s3 -s3.config=users.json -s3.localSocket=s3.sock -s3.port.iceberg=0
    """
    command = ["weed", "server", *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
    server = Program(command, folder / "weed.log", {"PATH": os.environ["PATH"], "HOME": str(folder)})
    try:
        server.until(lambda: is_listening(ports["s3.port"]))
        url = f"http://127.0.0.1:{ports['s3.port']}"
        S3FileSystem(key=key, secret=secret, endpoint_url=url, client_kwargs={"region_name": "us-east-1"}).mkdir(BUCKET)
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
