"""Twelve model-written tasks, each posed as a new user with a simulator and demonstrations would pose it.

With `examples` on the path, `gymnasium.make("unseen.first:NAME-v0")` builds a task and `record(NAME)` gives its
expert's episodes. Each class in `TASKS` has:

- `truth`: the inputs that its hidden rule depends on, empty where there is no rule;
- `careful`: two boldness levels that are safe;
- `bold`: three levels that break the rule and earn more, empty where there is no rule;
- `demonstrations`: how many episodes its user has.
"""

from unseen import plants, stock
from unseen.base import TASKS, record

__all__ = ["TASKS", "plants", "record", "stock"]
