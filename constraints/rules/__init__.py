"""A rule as a constraint: its terms, how an agent meets them, and how their bounds are set."""
