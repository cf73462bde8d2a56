"""One writer for an output folder."""

import _thread
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from upath import UPath

from bevinstructor.errors import InputError
from bevinstructor.storage import Location, remove, store_errors

RENEW_S = 3.0
EXPIRE_S = 15.0


def _busy(folder: Location) -> InputError:
    return InputError(f"Another process is writing in {folder}. Wait for it, or choose another out.")


@contextmanager
def _lease(file: UPath) -> Iterator[None]:
    """A store has no locks, so the holder keeps rewriting a file. One that stays the same was left by a crash."""
    released, lost, mine = threading.Event(), threading.Event(), secrets.token_hex(8)

    def renew() -> None:
        while not released.wait(RENEW_S):
            with suppress(Exception):  # the work itself reports a store that is down
                if file.exists() and not file.read_text().startswith(mine):
                    lost.set()
                    return _thread.interrupt_main()
                file.write_text(f"{mine} {time.time()}")

    with store_errors(file.parent, "write"):
        with suppress(FileNotFoundError):
            seen, deadline = file.read_bytes(), time.monotonic() + EXPIRE_S
            while time.monotonic() < deadline:
                time.sleep(1)
                if file.read_bytes() != seen:
                    raise _busy(file.parent)
        file.write_text(mine)
        time.sleep(0.5)  # of two that start together, the later write wins
        if file.read_text() != mine:
            raise _busy(file.parent)
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        if lost.is_set():
            raise InputError(f"Another process took {file.parent} over while this one could not reach it.")
        with suppress(InputError):
            remove(file)


@contextmanager
def hold(folder: Location) -> Iterator[None]:
    """Creates the folder. Refuses one that a live process holds."""
    with ExitStack() as stack:
        if isinstance(folder, Path):
            try:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / ".lock").acquire(blocking=False))
            except Timeout:
                raise _busy(folder) from None
            except OSError as error:
                raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another out.") from None
        else:
            stack.enter_context(_lease(folder / ".lock"))
        yield
