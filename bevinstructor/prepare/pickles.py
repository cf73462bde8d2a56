"""Reading a pickle of lists, dicts, strings and numbers, without running its code."""

import io
import pickle
import pickletools
import struct
from pathlib import Path
from typing import Any

from bevinstructor.errors import InputError

MAX_BYTES = 100 * 10**6
# NumPy's codes for its plain numbers, and struct's.
NUMBERS = {
    "f2": "e", "f4": "f", "f8": "d", "b1": "?",
    "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
}  # fmt: skip


class _Unsafe(Exception):
    """What the pickle asked for."""


class _Dtype:
    """Takes the place of numpy.dtype, whose pickled state could describe objects or arrays of any size."""

    def __init__(self, name: object, *flags: object) -> None:
        if not isinstance(name, str) or name not in NUMBERS:
            raise _Unsafe(f"the NumPy type {name[:40] if isinstance(name, str) else type(name).__name__}")
        self.code, self.order = NUMBERS[name], "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "numpy", "dtype":
                return _Dtype
            case "numpy.core.multiarray" | "numpy._core.multiarray", "scalar":
                return lambda dtype, content: struct.unpack(dtype.order + dtype.code, content)[0]
        raise _Unsafe(f"{module:.80}.{name:.80}")


def read_pickle(path: Path) -> Any:
    """NumPy's scalars come back as Python's numbers."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the {MAX_BYTES // 10**6} MB that a pickle may have. Split it into several.")
    try:
        _check_sizes(content)
        return _Unpickler(io.BytesIO(content)).load()
    except _Unsafe as error:
        raise InputError(
            f"{path} asks for {error}, which is not loaded, since a pickle can run any code. "
            "Save only lists, dicts, strings and numbers, with protocol 4; an array's .tolist() gives a list."
        ) from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"{path} is not a whole pickle: {error!s:.200}. Copy it again in full, unpacked.") from None


def _check_sizes(content: bytes) -> None:
    """The unpickler allocates whatever a length or a memo index claims. `genops` checks the lengths."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and isinstance(argument, int) and argument > len(content):
            raise ValueError(f"{opcode.name} {argument} reaches past its {len(content)} bytes")
