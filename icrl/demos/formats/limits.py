"""How much a log may hold. A reader checks what a file says of itself before it reads the samples."""

from icrl.core.errors import InputError

MAX_JSON_BYTES = 2**28  # parsed JSON takes several times its size
MAX_COLUMNS = 2**16
MAX_DEPTH = 16
MAX_ARRAY = 256  # A longer array in a bus's message is bulk, such as a scan or a map.


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS:,} fields. Keep fewer signals.")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()


def too_deep() -> InputError:
    return InputError(f"is nested deeper than the limit of {MAX_DEPTH} levels. Save its signals with less nesting.")
