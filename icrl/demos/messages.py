"""Word a refusal: name its file and its items, and say what a library's own error means."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from icrl.core.errors import InputError


def some(items: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(str, items[:most])) + f" and {len(items) - most} more" * (len(items) > most)


def with_file_name(file: Path, error: InputError) -> InputError:
    return type(error)(f"{file}: {str(error).removeprefix(f'{file}: ')}")


@contextmanager
def naming_file(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise with_file_name(file, error) from None


@contextmanager
def naming_damage(kind: str, repair: str = "Copy or save it again.") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library raises its own
        # Some quote the file at length, with its control characters.
        cause = f"{type(error).__name__}: {repr(str(error)[:200])[1:-1]}"
        raise InputError(f"is truncated or damaged, or is no {kind} ({cause}). {repair}") from None
