"""The two ways in which a command fails on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file or key, the fault and the fix."""


class DivergedError(RuntimeError):
    """A simulation or a loss stopped being finite, so the run has no result."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    fix = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
    return InputError(f"unknown {kind} '{name}'. {fix}")
