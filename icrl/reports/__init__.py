"""One page, and tables, for a run or a study."""
