"""How a log is to be read where a rule runs on its clock."""

from fnmatch import fnmatchcase
from typing import Any

from icrl.demos.table import Table
from icrl.settings.schema import ColumnSettings

# Among the extras of such a log: the rows that had no time, and those after a pause that alone ended an episode.
TIMELESS, RESUMED = "timeless", "resumed"
CLOSING_MARK = "closing mark"  # and the mark of each episode's last row, which may be no step


class Bridging(ColumnSettings):
    """What runs on a log's own clock needs no even ticks, so a few lost rows cut no episode."""

    mark: str | None = None  # the column that says where an episode went wrong


class Expected(Bridging):
    """For a log that is to be checked against a rule."""

    usual: ColumnSettings  # the run's flags, which hold where the log has their columns
    spaces: Any  # the run's, if there is one
    needed: tuple[str, ...]  # the rule's inputs and groups, as it spells them
    rule: Any  # its `Specification`
    needs_clock: bool

    def for_table(self, table: Table) -> "Expected":
        def is_there(pattern: str) -> bool:
            return any(fnmatchcase(one, pattern) or table.bare(one) == pattern for one in table.columns)

        kept = {role: getattr(self.usual, role) for role in ("action", "episode", "done", "step", "time")}
        kept = {role: some for role, some in kept.items() if some == ("none",) or all(map(is_there, some))}
        kept |= {"max_gap": self.usual.max_gap}
        return self.model_copy(update={role: value for role, value in kept.items() if not getattr(self, role)})
