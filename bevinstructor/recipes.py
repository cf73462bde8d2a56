"""Settings read from a recipe or a YAML file, and changed by dotted overrides."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from bevinstructor.config import Config, Section
from bevinstructor.errors import InputError

RECIPES = Path(__file__).parent / "configs"
S = TypeVar("S", bound=Section)


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _read(name: str, beside: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe or a file, laid over the one that its `base` key names."""
    recipes = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    path = recipes.get(name, beside / name).resolve()
    if not path.is_file():
        raise InputError(f"{name!r} is neither a YAML file nor a recipe. The recipes are {', '.join(recipes)}.")
    if path in seen:
        raise InputError(f"{path} is its own base. Remove `base` from {seen[-1]}.")
    try:
        values = YAML(typ="safe").load(path.read_bytes())
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `base: r2r_cpu`.")
    base = _read(str(values.pop("base")), path.parent, (*seen, path)) if "base" in values else {}
    return _merge(base, values)


def _nested(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not text:
        raise InputError(f"{override!r} is not an override. Write key=value, such as steps=100.")
    # Values stay text until their field's type reads them, so that out=007 names the folder 007.
    value: Any = None if text == "null" else text
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def override(kind: type[S], values: dict[str, Any], overrides: Sequence[str], origin: str) -> S:
    try:
        return kind.model_validate(reduce(_merge, map(_nested, overrides), values))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "missing":
                problems.append(f"{key} is not set. Add {key}=...")
            elif problem["type"] == "value_error":
                problems.append(f"{key + ': ' if key else ''}{problem['ctx']['error']}")
            else:
                problems.append(f"{key} is {problem['input']!r}. {problem['msg']}.")
        raise InputError(f"{origin}: " + "\n".join(problems)) from None


def load_config(name: str, overrides: Sequence[str] = ()) -> Config:
    return override(Config, _read(name, Path.cwd()), overrides, name)


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat = {}
    for key, value in values.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
