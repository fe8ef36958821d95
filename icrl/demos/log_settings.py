"""The column settings for a log that a rule is learned from or checked against."""

from fnmatch import fnmatchcase
from typing import Any

from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

BY_FILE = "file"  # as a value of --split


class ClockedLogSettings(ColumnSettings):
    """For work that runs on the log's own clock. It needs no even ticks, so a few lost rows do not cut an episode."""

    mark: str | None = None  # the column that says where an episode went wrong
    labels: tuple[str, ...] = ()  # the columns that name groups of episodes


class MonitoredLogSettings(ClockedLogSettings):
    """For a log that is to be checked against a rule."""

    usual: ColumnSettings  # the run's flags, which hold where the log has their columns
    spaces: Any  # the run's, if there is one
    needed: tuple[str, ...]  # the rule's inputs and groups, as it spells them
    rule: Any  # its `Specification`
    needs_clock: bool

    def for_table(self, table: Table) -> "MonitoredLogSettings":
        """Fill in what the user did not give from the run's flags, where this table has the columns that they name."""

        def is_there(pattern: str) -> bool:
            return any(fnmatchcase(one, pattern) or table.bare_name(one) == pattern for one in table.columns)

        inherited = {key: getattr(self.usual, key) for key in ("max_gap", "max_age", "span")}
        for role in ("action", "episode", "done", "step", "time", "split", "tag", "value"):
            patterns = getattr(self.usual, role)
            if patterns == ("none",) or all(map(is_there, patterns)):
                inherited[role] = patterns
        return self.model_copy(update={key: value for key, value in inherited.items() if not getattr(self, key)})
