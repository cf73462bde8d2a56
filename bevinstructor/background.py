"""Work that goes on beside the caller's."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one never holds up an error or the process's exit."""
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
