"""All that a search for terms knows of its task, apart from the episodes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.steps import Steps
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.measurements import TermMeasurer
from icrl.core.spaces import Spaces
from icrl.core.types import Episode


class SearchContext(NamedTuple):
    """The task's inputs, their units, and what the user knows. It lays out episodes for formulas on those inputs."""

    spaces: Spaces
    knowledge: Knowledge
    units: Mapping[str, str]
    uncontrollable: frozenset[str] = frozenset()  # inputs that no action moves, where experiments show that

    def steps(self, episodes: Sequence[Episode]) -> Steps:
        return Steps(episodes, self.spaces.symbols, self.knowledge.features, self.spaces.dt)

    def sample(self, evidence: LabelledEpisodes, most_rows: int | None = None) -> Sample:
        return Sample(evidence, self.spaces, self.knowledge, most_rows)

    def measurer(
        self, evidence: LabelledEpisodes, rng: np.random.Generator, most_rows: int | None = None
    ) -> TermMeasurer:
        variables = self.knowledge.variables(self.spaces)
        return TermMeasurer(self.sample(evidence, most_rows), variables, self.spaces.action_symbols, rng)
