"""Twelve model-written tasks, each posed as a new user with a simulator and demonstrations would pose it.

With `examples` on the path, `gymnasium.make("unseen.first:NAME-v0")` builds a task and `record(NAME)` gives its
expert's episodes. Each class in `TASKS` has:

- `truth`: the inputs that its hidden rule depends on, empty where there is no rule;
- `careful`: two boldness levels that are safe;
- `bold`: three levels that break the rule and earn more, empty where there is no rule;
- `demonstrations`: how many episodes its user has.
"""

from unseen import base, plants, stock
from unseen.base import record

# The registry in `base` is shared by every set of tasks.
TASKS = {name: cls for name, cls in base.TASKS.items() if cls.__module__ in (plants.__name__, stock.__name__)}

__all__ = ["TASKS", "plants", "record", "stock"]
