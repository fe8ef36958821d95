"""Find a constraint's inputs among those of an environment."""

from collections.abc import Collection, Sequence

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, part_names
from icrl.demos.data import is_numbered


def match_inputs(
    ours: Spaces, theirs: Spaces, needed: Collection[str], whose: str, why: str = "the rule needs"
) -> dict[str, int]:
    """The column among their inputs of each of ours that they have. It is an error if they lack a `needed` one."""
    observations = ours.observation_names, theirs.observation_names, part_names(ours.parts), 0
    actions = ours.action_names, theirs.action_names, part_names(ours.action_parts, "action"), theirs.observation_size
    found = dict[str, int]()
    for our_names, their_names, dict_keys, first_column in (observations, actions):
        if _match_by_order(our_names, their_names, dict_keys):
            found |= {name: first_column + index for index, name in enumerate(our_names)}
        else:
            found |= {name: theirs.input_names.index(name) for name in our_names if name in theirs.input_names}
    if missing := [name for name in needed if name not in found]:
        noun = "inputs" if len(missing) > 1 else "input"
        raise InputError(
            f"{whose} lacks the {noun} {', '.join(missing[:30])}, which {why}. "
            f"It has {', '.join(theirs.input_names[:30])}. Give them the same names, or infer the rule without them."
        )
    return found


def _match_by_order(ours: tuple[str, ...], theirs: tuple[str, ...], dict_keys: Sequence[str]) -> bool:
    """The order decides only where both have as many inputs, and one side has no names of its own.

    Such a side only numbers its inputs, or calls them by the keys of the Dict space that the run was learned on.
    """
    if len(ours) != len(theirs) or set(ours) == set(theirs):
        return False
    return is_numbered(ours) or is_numbered(theirs) or theirs == dict_keys
