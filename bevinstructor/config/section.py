"""The base of all settings, and the types of their values."""

import difflib
from os.path import expanduser
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from bevinstructor.storage import Location, locate


def _split_list(value: Any) -> Any:
    return [item.strip(" '\"") for item in value.strip("[]").split(",")] if isinstance(value, str) else value


def _place(value: Any) -> Location:
    if value == "???":
        raise ValueError("the recipe leaves this to you. Name a folder for it.")
    if not isinstance(value, str | Location):
        raise ValueError(f"{value!r} is no path. Name a folder, in quotes if it looks like a number.")
    return locate(value)


Listed = BeforeValidator(_split_list)  # typed as a,b or [a, b]
Place = Annotated[Location, PlainValidator(_place), PlainSerializer(str)]
Name = Annotated[str, AfterValidator(expanduser)]  # a name or a path
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "bf16", "fp32"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        known = list(cls.model_fields)
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                fix = f"Did you mean {close[0]!r}?" if close else f"The keys here are {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}. {fix}")
            if isinstance(values[key], bool) and cls.model_fields[key].annotation in (int, float):
                raise ValueError(f"{key} is {values[key]}. Give a number.")
        return values


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width is {width}, which {heads} heads do not divide. Make it a multiple of heads.")
