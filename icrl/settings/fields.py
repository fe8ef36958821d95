"""The kinds of value that settings have, and the base of their sections."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from icrl.core.spaces import input_name


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    # YAML reads 6e6 as text.
    return float(value) if isinstance(value, str) and "e" in value.lower() else value


def _names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [input_name(name) for name in names] if isinstance(names, list | tuple) else value


def as_mapping(value: Any) -> Any:
    """A mapping, or as the flags give it: `NAME=TEXT`, or a list of those."""
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [[part.strip() for part in str(one).split("=", 1)] for one in as_list(value)]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("Write each as a name, = and its value")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("A name is given twice")
    return dict(pairs)


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Level = Annotated[Real, Field(gt=0, lt=1)]
Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_names), Field(min_length=1)]
Layers = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(min_length=1, max_length=8)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def plain_key(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")
