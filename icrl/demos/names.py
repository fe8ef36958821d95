"""The names that loggers and other projects give to each role. They are matched to input names without units."""

import re

from icrl.demos.table import without_unit

COUNTED = r"(_?(id|ids|index|idx|number|num|no|nr))?"
EPISODE = re.compile(rf"(episode|ep|eps|trajectory|traj){COUNTED}")
# Each may be the episode, or a group of episodes.
GROUP = re.compile(
    rf"id|(run|trial|demo|rollout|track|trip|session|subject|person|participant|driver|operator|vehicle|car|seed){COUNTED}"
)
STEP = re.compile(rf"(step|timestep|time_step){COUNTED}|t_?(id|index|idx|number|num|no|nr)")
DOUBTFUL_CLOCK = re.compile(rf"t|(frame|tick){COUNTED}")  # T is also a temperature
SECONDS = r"(s|sec|secs|seconds|ms|us|ns)"
TIME = re.compile(
    rf"((sim|wall|elapsed|unix|utc)_)?(time|timestamp|time_stamp|datetime|date_time|elapsed)s?(_{SECONDS}|_utc)?"
    rf"|seconds|t_{SECONDS}"
)
REWARD = re.compile(r"rewards?|rews?")
REWARD_LIKE = re.compile(r"(.+_)?(rewards?|rews?)(_.+|\d+)?")
SUMMED = re.compile(r"(.+_)?(total|cum|cumulative|sum|episode|ep|mean|prev|previous|last)(_.+)?")
ENDS = re.compile(
    r"(is_|next_)?(dones?|terminals?|terminateds?|terminations?|truncateds?|truncations?|timeouts?)"
    r"|is_last|episode_end|end_of_episode"
)
STARTS = re.compile(r"episode_starts?|is_first|new_episode")
OBSERVATION = re.compile(r"(?:observations?|obs|states?)(?:_(.+)|(\d*))")
ACTION = re.compile(r"(?:actions?|acts?)(?:_(.+)|(\d*))")
ABOUT_THE_ACTION = re.compile(
    r"(actions?|acts?)_(log_?p|log_?probs?|probs?|logits?|masks?|dist_inputs|entropy|log_std|std|names?)(_?\d+)?"
)
BOOKKEEPING = re.compile(
    r"unnamed_\d+|index(_level_\d+)?|row|date|costs?(_\d+)?|notes?|comments?|infos?(_.*)?|log_?probs?"
    r"|(task|agent)_index|unroll_id|next_.*|new_obs(_?\d+)?|(obs|observations?|states?)_next(_?\d+)?"
)
ROLES = (EPISODE, STEP, TIME, REWARD, ENDS, STARTS, OBSERVATION, ACTION)


def has_role(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in ROLES)


def is_label(title: str) -> bool:
    return any(pattern.fullmatch(without_unit(title)) for pattern in (EPISODE, GROUP))
