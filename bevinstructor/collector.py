"""Python's garbage collector, in a process that is ours to set up."""

import gc

FULL_AFTER = 200  # collections of the middle generation, where Python's default is 10


def spare_collector() -> None:
    """PyTorch and its kin make a million objects that never die. Each full collection walks them all, which slows
    their import. Young objects are collected as often as before.

    The collection at exit stays: without it, extensions such as Triton print their objects as leaks.
    """
    gc.set_threshold(*gc.get_threshold()[:2], FULL_AFTER)
