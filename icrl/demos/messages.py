"""Word the messages about a file: name it, list its items, and say what a library's own error means."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from icrl.core.errors import InputError


def short_list(items: Sequence[object], most: int = 8) -> str:
    """List the first few items, and count the rest."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def with_file_name(file: Path, error: InputError) -> InputError:
    return type(error)(f"{file}: {str(error).removeprefix(f'{file}: ')}")


@contextmanager
def naming_file(file: Path) -> Iterator[None]:
    """Put the file's name before the message of any `InputError` in the block."""
    try:
        yield
    except InputError as error:
        raise with_file_name(file, error) from None


@contextmanager
def naming_damage(kind: str, repair: str = "Copy or save it again.") -> Iterator[None]:
    """Report any unexpected error in the block as a damaged file of this kind."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library raises its own
        # Some quote the file at length, with its control characters.
        cause = f"{type(error).__name__}: {repr(str(error)[:200])[1:-1]}"
        raise InputError(f"is truncated or damaged, or is no {kind} ({cause}). {repair}") from None
