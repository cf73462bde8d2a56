"""Starting a program, waiting on it, and ending it with all that it started."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

PATIENCE_S = 600
# A mount namespace of the command's own, so that nothing else on the machine sees what it mounts.
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
_UNSHARED = "TESTBED_UNSHARED"


def can_mount() -> bool:
    try:
        return not subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", "/tmp"], capture_output=True).returncode
    except FileNotFoundError:
        return False


def is_unshared() -> bool:
    return _UNSHARED in os.environ


def unshare() -> None:
    """Start this script again in a mount namespace of its own, where that is allowed."""
    if not is_unshared() and can_mount():
        os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv], os.environ | {_UNSHARED: "1"})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(processes: Sequence[psutil.Process]) -> None:
    """`kill -9`, and wait until they are dead."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while any(map(_running, processes)):
        time.sleep(0.01)


def named(processes: Iterable[psutil.Process], words: str) -> list[psutil.Process]:
    """Those whose command line starts with these words."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(words):
                found.append(process)
    return found


class Program:
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str], cwd: Path | None = None) -> None:
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd or log.parent,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def until[T](self, condition: Callable[[], T | None], pause_s: float = 0.05) -> T:
        """The condition's first true value. The program must stay alive meanwhile."""
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"What was awaited never came. {self.log.name} ends:\n{self.output[-4000:]}")
            time.sleep(pause_s)
        return value

    def finish(self, code: int = 0) -> str:
        """What it printed, once it has exited with this code."""
        if (found := self.process.wait(PATIENCE_S)) != code:
            raise RuntimeError(f"The exit code is {found}, not {code}. {self.log.name} ends:\n{self.output[-4000:]}")
        return self.output

    def family(self) -> list[psutil.Process]:
        """The program and its descendants. Its session has those whose parents have died."""
        found: set[psutil.Process] = set()
        for pid in psutil.pids() if self.process.returncode is None else ():
            with suppress(psutil.NoSuchProcess, ProcessLookupError, PermissionError):
                if os.getsid(pid) == self.process.pid:
                    member = psutil.Process(pid)
                    found |= {member, *member.children(recursive=True)}
        return list(filter(_running, found))

    def kill(self) -> None:
        while family := self.family():
            kill(family)
        self.process.wait()
