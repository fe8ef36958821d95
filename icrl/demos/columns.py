"""Which columns of a table hold the episode, the observation, the action and the reward."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, part_names

EPISODE = re.compile(r"(episode|ep|trajectory|traj)(_?(id|index|idx|number|num|no|nr))?")
STEP = re.compile(r"(step|timestep|time_step|t)(_?(id|index|idx|number|num|no|nr))?")
REWARD = re.compile(r"rewards?|rew")
OBSERVATION = re.compile(r"(?:observations?|obs|states?)(?:_(.+)|(\d*))")
ACTION = re.compile(r"(?:actions?|act)(?:_(.+)|(\d*))")
BOOKKEEPING = re.compile(
    r"|unnamed_\d+|index|row|time|timestamp|date|done|terminal|terminated|truncated|costs?(_\d+)?|notes?|comments?|next_.*"
)


class Columns(NamedTuple):
    episode: int
    step: int | None
    reward: int | None
    observations: dict[str, int]  # by their names, without any prefix
    actions: dict[str, int]


def find_columns(header: Sequence[str], spaces: Spaces | None) -> Columns:
    """`header` holds input names. A task's own names come first, then prefixes, and then all that is left."""
    name, count = Counter(filter(None, header)).most_common(1)[0]
    if count > 1:
        raise InputError(f"has two columns named '{name}'. Rename one.")
    seen, done = _prefixed(header, OBSERVATION, "observation"), _prefixed(header, ACTION, "action")
    if spaces is not None:
        plain = {name: at for at, name in enumerate(header)}
        for names in (spaces.observation_names, part_names(spaces.parts)):
            seen = _all_of(names, plain | seen) or seen
        done = _all_of(spaces.action_names, plain | done) or done
    taken = {*seen.values(), *done.values()}
    episode, step, reward = (_only(header, kind, taken) for kind in (EPISODE, STEP, REWARD))
    if episode is None:
        raise InputError("has no column for the episode. Add one named 'episode'.")
    if not done:
        wanted = f", or name them {', '.join(spaces.action_names)}" if spaces else ", or give --task"
        raise InputError(f"has no columns for the action. Begin their names with 'action'{wanted}.")
    taken |= {episode, *(at for at in (step, reward) if at is not None)}
    seen = seen or {name: at for at, name in enumerate(header) if at not in taken and not BOOKKEEPING.fullmatch(name)}
    if not seen:
        raise InputError("has no columns for the observation. Begin their names with 'obs'.")
    return Columns(episode, step, reward, seen, done)


def _prefixed(header: Sequence[str], pattern: re.Pattern[str], stem: str) -> dict[str, int]:
    rests = {at: match[1] or match[2] for at, name in enumerate(header) if (match := pattern.fullmatch(name))}
    if all(rest.isdecimal() for rest in rests.values()):
        rests = dict(sorted(rests.items(), key=lambda pair: int(pair[1])))
    found = {f"{stem}_{rest or 0}" if rest.isdecimal() or not rest else rest: at for at, rest in rests.items()}
    if len(found) < len(rests):
        raise InputError(f"has two names for one column of the {stem}. Remove one.")
    return found


def _all_of(names: Sequence[str], places: dict[str, int]) -> dict[str, int]:
    return {name: places[name] for name in names} if places.keys() >= set(names) else {}


def _only(header: Sequence[str], pattern: re.Pattern[str], taken: set[int]) -> int | None:
    found = [at for at, name in enumerate(header) if at not in taken and pattern.fullmatch(name)]
    if len(found) > 1:
        raise InputError(f"has both '{header[found[0]]}' and '{header[found[1]]}'. Remove or rename one.")
    return found[0] if found else None
