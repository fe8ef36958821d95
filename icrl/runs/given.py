"""The terms that a user gave a run in a `.rule` file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import as_path
from icrl.core.errors import InputError
from icrl.core.randomness import random_stream
from icrl.core.spaces import symbol
from icrl.core.types import Episode, Metrics, RandomAgent, Task, dt_of
from icrl.demos.data import Demos
from icrl.demos.units import check_units
from icrl.language.printer import text
from icrl.language.reading import is_rule_file, read_rule
from icrl.language.specification import Input, Specification
from icrl.settings import catalog
from icrl.settings.schema import Settings
from icrl.training.scoring import play

RANDOM_EPISODES = 8


def is_taken_as_written(settings: Settings, demos: Demos | None) -> bool:
    """Whether the run has a rule file, and adds nothing to it: it is a transfer, or has no demonstrations."""
    if settings.source is not None:
        return settings.rule_file is not None and is_rule_file(Path(settings.source))
    lacks_demos = demos is None and settings.demos is None and catalog.is_environment(settings.task)
    return settings.rule_file is not None and lacks_demos


def written_rule(settings: Settings, task: Task) -> Rule:
    """The rule of the run's file. Random steps give its terms their scales, which shape what the agent pays."""
    assert settings.rule_file is not None
    given = read_rule(as_path(settings.rule_file))
    episodes = task.opaque.random_episodes if task.opaque else ()
    if not episodes:
        played = play(task, RandomAgent(task.spaces), RANDOM_EPISODES, random_stream(settings.seed, "inference"))
        episodes = [scored.episode for scored in played]
    return Rule(task.spaces, episodes=episodes, given=given)


def carried_over(earlier: Rule | None) -> Specification | None:
    """What a run is given by an earlier one: its given terms, definitions and units. Ranges are measured anew."""
    if earlier is None:
        return None
    units = {name: Input(unit) for name, unit in earlier.specification.units.items()}
    return replace(earlier.specification, terms=earlier.given.terms, declared=units)


def check_given(given: Specification, demos: Demos) -> None:
    """Refuse a log whose units differ from the rule's."""
    try:
        check_units({symbol(name): unit for name, unit in demos.units.items()}, given.units, "the rule")
    except InputError as error:
        raise InputError(f"the log {error}") from None


def given_terms(rule: Rule, expert: Sequence[Episode]) -> list[Metrics]:
    """Each given term with the share of the expert's episodes that break it, for the summary."""
    terms = rule.given.terms
    if not (terms and expert):
        return [{"term": text(term), "expert_breaks": None} for term in terms]
    margins = (rule.margin_of_episode(episode.observations, episode.actions, dt_of(episode)) for episode in expert)
    shares = np.mean([(rows < 0).any(0) for rows in margins], axis=0).tolist()
    return [{"term": text(term), "expert_breaks": share} for term, share in zip(terms, shares, strict=False)]
