"""Reading and hashing files, and writing outputs that appear whole or not at all."""

import errno
import hashlib
import json
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bevinstructor.errors import InputError
from bevinstructor.storage import Location, fetched, reach, refuse_job_copy, resolved, store_errors, sync, upload


def read_json(path: Location) -> Any:
    try:
        with store_errors(path, "read"):
            content = path.read_bytes()
        return json.loads(content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Repair it, or copy it again in full.") from None


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def sha256(path: Location) -> str:
    with fetched(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(path: Location, found: object, known: int) -> None:
    if found != known:
        raise InputError(
            f"{path} has format version {found!r}, but this release reads version {known}. Upgrade bevinstructor."
        )


def refuse_existing(path: Location) -> None:
    """An empty folder counts as absent."""
    refuse_job_copy(path)
    reach(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and outputs are never overwritten. Choose another, or remove it.")


def refuse_existing_file(path: Location) -> None:
    reach(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the file to write, such as {path / 'instructions.json'}.")
    refuse_existing(path)


@contextmanager
def staged(path: Location) -> Iterator[Path]:
    """Yield a local path to create, as a file or a folder. It becomes `path` only if the block succeeds."""
    target = resolved(path)
    beside = target.parent if isinstance(target, Path) else Path(tempfile.gettempdir())
    folder = beside / f".{target.name}.{secrets.token_hex(4)}.partial"
    made = folder / target.name
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Make room, or choose another place.") from None
    try:
        yield made
        if isinstance(target, Path):
            for part in (*made.rglob("*"), made):
                sync(part)
            made.replace(target)
            sync(beside)
        else:
            upload(made, target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        where = path if isinstance(path, Path) else f"{path} by way of {beside} (TMPDIR)"
        raise InputError(f"Cannot write {where}: {error.strerror}. Make room, or choose another place.") from None
    finally:
        shutil.rmtree(folder)


def publish_json(path: Location, value: Any) -> None:
    """Replaces any earlier file in one step."""
    with staged(path) as partial:
        write_json(partial, value)


def copy_files(files: Iterable[Location], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in files:
        with store_errors(file, "read"):
            content = file.read_bytes()
        (folder / file.name).write_bytes(content)
