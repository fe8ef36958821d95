"""The settings that say how recordings are read. They stand apart, since a monitor needs no others."""

import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import input_name
from icrl.settings.fields import Positive, Section, lowered, plain_key, requirement

SPAN = re.compile(r"(\d*\.?\d+)? *(ms|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?)?")  # such as 8h
COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


def _columns(value: Any) -> Any:
    """Split a list of columns at its commas, and spell each as an input's name. A `*` stands for anything."""
    texts = [value] if isinstance(value, str | int) else value
    if not isinstance(texts, list | tuple):
        return value
    pieces = (piece for text in texts for piece in COMMA_OUTSIDE_BRACKETS.split(str(text)))
    return ["*".join(map(input_name, piece.split("*"))) for piece in pieces]


def _span(value: str) -> str:
    found = SPAN.fullmatch(value.strip().lower())
    if found is None or found[0] == "" or float(found[1] or 1) == 0:
        raise ValueError("Write a number above 0 and one of ms, s, min, h and d, such as 8h")
    return found[0]


def _encoding(value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError("Name a text encoding, such as cp1252, latin-1 or utf-16") from None
    return value


Columns = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_columns)]


class ColumnSettings(Section):
    """These say which column of a recording plays which role, where its name does not show that."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    observation: Columns = ()
    """The recordings' columns that hold the observation, in order, such as `gap,speed` or `joint_*`."""
    action: Columns = ()
    """The columns that hold the action, or `none`."""
    reward: Columns = ()
    """The column that holds the reward, or `none`."""
    episode: Columns = ()
    """The columns whose labels together tell episodes apart, or `none`."""
    done: Columns = ()
    """The columns whose flags end an episode, or `none`."""
    step: Columns = ()
    """The column that counts the steps, or `none`."""
    time: Columns = ()
    """The column that holds the time, or `none`."""
    ignore: Columns = ()
    """The columns to leave out."""
    extra: Columns = ()
    """The columns to keep beside the data, without making them inputs."""
    max_gap: Positive | None = None
    """The longest pause within an episode, in the time's unit or else in steps. By default, inferred from the log."""
    span: Annotated[str, AfterValidator(_span)] | None = None
    """Begin an episode at each multiple of this time, such as `8h` or `1d`. A bare number is as for `max_gap`."""
    split: Columns = ()
    """Begin an episode wherever one of these changes, such as a batch or a mode. `file` is the file's name."""
    tag: Columns = ()
    """In a table with one value a row, the columns that name the signal, or `none`."""
    value: Columns = ()
    """In a table with one value a row, the column that holds the value."""
    max_age: Positive | None = None
    """How long a signal's last value is held, in the time's unit. By default, for three of its sampling intervals."""
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], BeforeValidator(lowered)] | None = None
    """`dmy`, `mdy` or `ymd`, for dates that can be read in two ways."""
    observed: Annotated[Literal["before", "after"], BeforeValidator(lowered)] | None = None
    """In a pickle with Malik et al.'s keys, whether a row's observation is from `before` its action or `after` it."""
    encoding: Annotated[str, BeforeValidator(lowered), AfterValidator(_encoding)] | None = None
    """The encoding of text files, such as `cp1252` or `utf-16`. By default, UTF-8."""
    sheet: str | None = None
    """The sheet of an Excel workbook."""

    @property
    def names(self) -> set[str]:
        """Every column that one of these settings names."""
        return {name for columns in vars(self).values() if isinstance(columns, tuple) for name in columns}


def named_columns(columns: Mapping[str, Any] | None) -> ColumnSettings:
    """Validate the roles that a Python caller gave. One that is None counts as left out."""
    given = {plain_key(role): value for role, value in (columns or {}).items() if value is not None}
    if unknown_roles := given.keys() - ColumnSettings.model_fields.keys():
        known = [f"columns.{role}" for role in ColumnSettings.model_fields]
        raise unknown("key", f"columns.{min(unknown_roles)}", known)
    try:
        return ColumnSettings(**given)
    except ValidationError as error:
        role = str(error.errors()[0]["loc"][0])
        raise InputError(f"bad value {reprlib.repr(given[role])} for 'columns.{role}'. {requirement(error)}.") from None
