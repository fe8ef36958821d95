"""How a log is to be read where a rule runs on its clock."""

from fnmatch import fnmatchcase
from typing import Any

from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

BY_FILE = "file"  # as a value of --split


class ClockedLogSettings(ColumnSettings):
    """What runs on a log's own clock needs no even ticks, so a few lost rows cut no episode."""

    mark: str | None = None  # the column that says where an episode went wrong
    labels: tuple[str, ...] = ()  # those that name groups of episodes


class MonitoredLogSettings(ClockedLogSettings):
    """For a log that is to be checked against a rule."""

    usual: ColumnSettings  # the run's flags, which hold where the log has their columns
    spaces: Any  # the run's, if there is one
    needed: tuple[str, ...]  # the rule's inputs and groups, as it spells them
    rule: Any  # its `Specification`
    needs_clock: bool

    def for_table(self, table: Table) -> "MonitoredLogSettings":
        def is_there(pattern: str) -> bool:
            return any(fnmatchcase(one, pattern) or table.bare(one) == pattern for one in table.columns)

        roles = ("action", "episode", "done", "step", "time", "split", "tag", "value")
        kept = {role: getattr(self.usual, role) for role in roles}
        kept = {role: some for role, some in kept.items() if some == ("none",) or all(map(is_there, some))}
        kept |= {key: getattr(self.usual, key) for key in ("max_gap", "max_age", "span")}
        return self.model_copy(update={role: value for role, value in kept.items() if not getattr(self, role)})
