"""Find a constraint's inputs among those of a log or an environment."""

from collections.abc import Collection, Sequence

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.demos.data import is_numbered


def places(
    spaces: Spaces, names: Sequence[Sequence[str]], needed: Collection[str], whose: str, why: str = "the rule needs"
) -> dict[str, int]:
    """Where each input of `spaces` that they have stands among their observations and actions, laid side by side.

    Names decide. Where one side has only numbers and both have as many, the order does.
    """
    every, found = [*names[0], *names[1]], dict[str, int]()
    for ours, theirs, first in (
        (spaces.observation_names, names[0], 0),
        (spaces.action_names, names[1], len(names[0])),
    ):
        unnamed = is_numbered(tuple(ours)) or is_numbered(tuple(theirs))
        if unnamed and len(ours) == len(theirs):
            found |= {name: first + at for at, name in enumerate(ours)}
        else:
            found |= {name: every.index(name) for name in ours if name in every}
    if missing := [name for name in needed if name not in found]:
        raise InputError(
            f"{whose} lacks the input{'s' * (len(missing) > 1)} {', '.join(missing[:30])}, which {why}. "
            f"It has {', '.join(every[:30])}. Give them the same names, or infer the rule without them."
        )
    return found
