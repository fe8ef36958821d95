"""Find a constraint's inputs among those of an environment."""

from collections.abc import Collection

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, part_names
from icrl.demos.data import is_numbered


def places(
    ours: Spaces, theirs: Spaces, needed: Collection[str], whose: str, why: str = "the rule needs"
) -> dict[str, int]:
    """Where each of our inputs that they have stands among theirs.

    Names decide. The order does only where there are as many, and one side has no names of its own: it only numbers
    them, or has the keys of the Dict that the run was learned on.
    """
    found = dict[str, int]()
    for own, other, keyed, first in (
        (ours.observation_names, theirs.observation_names, part_names(ours.parts), 0),
        (ours.action_names, theirs.action_names, part_names(ours.action_parts, "action"), theirs.observation_size),
    ):
        if (
            len(own) == len(other)
            and set(own) != set(other)
            and (is_numbered(own) or is_numbered(other) or other == keyed)
        ):
            found |= {name: first + at for at, name in enumerate(own)}
        else:
            found |= {name: theirs.input_names.index(name) for name in own if name in theirs.input_names}
    if missing := [name for name in needed if name not in found]:
        raise InputError(
            f"{whose} lacks the input{'s' * (len(missing) > 1)} {', '.join(missing[:30])}, which {why}. "
            f"It has {', '.join(theirs.input_names[:30])}. Give them the same names, or infer the rule without them."
        )
    return found
