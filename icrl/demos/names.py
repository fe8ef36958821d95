"""The names that loggers and other projects give to each role. They are matched to input names without units."""

import re

from icrl.demos.table import without_unit

ID_SUFFIX = r"(_?(id|ids|index|idx|number|num|no|nr))?"
EPISODE = re.compile(rf"(episode|ep|eps|trajectory|traj){ID_SUFFIX}")
# Each may be the episode, or a group of episodes.
GROUP = re.compile(
    rf"id|(run|trial|demo|rollout|track|trip|session|subject|person|participant|driver|operator|vehicle|car|seed){ID_SUFFIX}"
)
STEP = re.compile(rf"(step|timestep|time_step){ID_SUFFIX}|t_?(id|index|idx|number|num|no|nr)")
DOUBTFUL_CLOCK = re.compile(rf"t|(frame|tick){ID_SUFFIX}")  # T is also a temperature
SECONDS = r"(s|sec|secs|seconds|ms|us|ns)"
TIME = re.compile(
    rf"((sim|wall|elapsed|unix|utc)_)?(time|timestamp|time_stamp|datetime|date_time|elapsed)s?(_{SECONDS}|_utc)?"
    rf"|seconds|t_{SECONDS}|rosbagtimestamp"
)
DATE = re.compile(r"date")
TIMER = re.compile(rf"{TIME.pattern}|t|date|.+_time")
REWARD = re.compile(r"rewards?|rews?")
REWARD_LIKE = re.compile(r"(.+_)?(rewards?|rews?)(_.+|\d+)?")
# A column that sums up rewards, or repeats an earlier one.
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
    r"|log_?probs?"
)
ROS_HEADER = re.compile(r"(.+_)?header_(seq|stamp(_\w+)?)|nsecs")
ABOUT_THE_STEP = re.compile("|".join(one.pattern for one in (ABOUT_THE_ACTION, REWARD_LIKE, ROS_HEADER)))
# These are not inputs, if their values agree with their names.
COUNTER = re.compile(r"unnamed_\d+|index(_level_\d+)?|row|record|data_point|seq")
STAMP = re.compile(rf"{TIME.pattern}|date|stamp|secs|timestamp_sample")
WORKER = re.compile(r"(task|agent)_index|unroll_id")
NEXT = re.compile(r"(?:next|new)_(.+)|((?:obs|observations?|states?))_next(_?\d+)?")
WORDED = re.compile(r"states?_\D.*")  # such as state_of_charge, where `state` is no prefix
# What each topic says of its own samples.
ABOUT_THE_SAMPLE = re.compile(rf"{STAMP.pattern}|{COUNTER.pattern}|{ROS_HEADER.pattern}|header|(.+_)?frame_id")
# The columns of a long table, which has one signal's value in each row.
TAG = re.compile(rf"(tag|signal|sensor|channel|variable|parameter|metric|field)(_?name|{ID_SUFFIX})")
VALUE = re.compile(r"value|val|reading")
UNIT = re.compile(r"units?|uom")
QUALITY = re.compile(r"quality|status")
ROLES = (EPISODE, STEP, TIME, REWARD, ENDS, STARTS, OBSERVATION, ACTION)


def has_role(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in ROLES)


def is_label(title: str) -> bool:
    return any(pattern.fullmatch(without_unit(title)) for pattern in (EPISODE, GROUP))


def is_clock(title: str) -> bool:
    return any(pattern.fullmatch(without_unit(title)) for pattern in (STEP, TIME))


def places_a_row(title: str) -> bool:
    """Return whether this column says where a row belongs: to which episode, time or signal."""
    return is_label(title) or is_clock(title) or bool(TAG.fullmatch(without_unit(title)))
