"""A sixth set of 24 model-written tasks, written without sight of the inference code or its results.

With `examples` on the path, `gymnasium.make("unseen.sixth:NAME-v0")` builds a task and `record(NAME)` gives its
expert's episodes. The classes in `TASKS` have the attributes that `unseen.first` describes.
"""

from unseen import base
from unseen.base import record
from unseen.sixth import devices, plants, vehicles

# The registry in `base` is shared by every set of tasks.
TASKS = {name: cls for name, cls in base.TASKS.items() if cls.__module__.startswith(f"{__name__}.")}

__all__ = ["TASKS", "devices", "plants", "record", "vehicles"]
