"""Reading and hashing files, and writing outputs that appear whole or not at all."""

import errno
import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bevinstructor.errors import InputError


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Repair it, or copy it again in full.") from None


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise InputError(
            f"{path} has format version {found!r}, but this release reads version {known}. Upgrade bevinstructor."
        )


def refuse_existing(path: Path) -> None:
    """An empty folder counts as absent."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and outputs are never overwritten. Choose another, or remove it.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to create, as a file or a folder. It becomes `path` only if the block succeeds."""
    given, path = path, path.resolve()
    folder = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    try:
        yield folder / path.name
        (folder / path.name).replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"Cannot write {given}: {error.strerror}. Make room, or choose another place.") from None
    finally:
        shutil.rmtree(folder)
