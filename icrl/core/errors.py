"""The ways in which a command stops on purpose."""

import difflib
import signal
from collections.abc import Iterable
from importlib.util import find_spec


class InputError(ValueError):
    """Bad input. The message names the file or key, the fault and the fix."""


class InputWarning(UserWarning):
    """Input was taken, but something in it was guessed, sorted or left out."""


class DivergedError(RuntimeError):
    """A simulation or a loss stopped being finite, so the run has no result."""


class SimulatorLostError(DivergedError):
    """A user's environment hung, or kept dying. Once that is mended, the run can go on."""


class NotRestorableError(Exception):
    """A simulator cannot take up the episodes of a checkpoint."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run. The message says how to go on."""

    def __init__(self, message: str = "", signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def require(module: str, extra: str) -> None:
    """Raise an error that names the extra to install, if this optional module is missing."""
    if find_spec(module) is None:
        raise InputError(f"this needs the package {module}. In icrl's folder, run: pip install '.[{extra}]'")


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, which suggests the nearest one that does."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    fix = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
    return InputError(f"unknown {kind} '{name}'. {fix}")
