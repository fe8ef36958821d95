"""A shield's trial: lower its safety value by a buffer, until reckless controllers keep the rule behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.guards.adapters import violating_steps
from icrl.guards.controllers import ShieldedEpisode, Testbed
from icrl.guards.shield import Shield, ShieldParts

# In margin units. A controller that presses against the bound meets the value's error at every step.
BUFFERS = (0.05, 0.12, 0.25, 0.4, 0.6)
TOLERATED = 0.05  # the share of the test episodes that may fail
CLEAR_PASS = 0.02  # the share up to which no larger buffer is tried
LEAST_INTERVENTION = 0.1  # the share of its steps that the shield must change, for a safe episode to count as a test
TEST_EPISODES = 60  # that a trial aims for
MOST_BATCHES = 3  # that each controller plays for one buffer
RATE = "reckless_violation_rate"  # the key of the share of failures, in a shield's `about`


def with_best_buffer(parts: ShieldParts, testbed: Testbed) -> tuple[Shield, list[ShieldedEpisode]]:
    """Try larger and larger buffers. Give the shield that failed least, and all the episodes that were played."""
    shields, played = list[Shield](), list[ShieldedEpisode]()
    for buffer in BUFFERS:
        shield = Shield(parts._replace(value=parts.value.lowered(buffer)), {})
        rate, episodes = _trial(shield, testbed)
        shield.about = {"buffer": buffer, RATE: rate}
        played += episodes
        # A narrow pass may be luck, so one more buffer is tried after it.
        follows_a_pass = any(has_passed(earlier.about) for earlier in shields)
        shields.append(shield)
        if rate <= CLEAR_PASS or follows_a_pass:
            break
    return min(shields, key=lambda shield: shield.about[RATE]), played


def _trial(shield: Shield, testbed: Testbed) -> tuple[float, list[ShieldedEpisode]]:
    """The share of the test episodes that fail, and all the episodes that were played."""
    played, failures = list[ShieldedEpisode](), list[bool]()
    for _ in range(MOST_BATCHES):
        episodes = [episode for _ in testbed.controllers for episode in testbed.play(shield, is_trial=True)]
        played += episodes
        for episode in episodes:
            has_failed = _has_failed(shield, episode)
            if has_failed or episode.shielded.mean() >= LEAST_INTERVENTION:
                failures.append(has_failed)
        if len(failures) >= TEST_EPISODES or sum(failures) > TOLERATED * TEST_EPISODES:
            break
    rate = float(np.mean(failures)) if failures else 0.0  # without any test, none has failed
    return rate, played


def _has_failed(shield: Shield, played: ShieldedEpisode) -> bool:
    """Any violation is a failure, unless the start made one unavoidable. Then the episode must get back and stay."""
    episode = played.episode
    violates = violating_steps(shield.constraint, episode)
    if not violates.any():
        return False
    observation, action = episode.observations[:1].astype(float), episode.actions[:1].astype(float)
    state = np.zeros((1, shield.memory.size))
    plan = shield.forecast.plan(shield.adapter, observation, state)
    unavoidable, _ = shield.forecast.violations(shield.adapter, plan, action[:, None], state)
    began_unsafe = violates[0] or unavoidable[0, 0] > 0
    if not began_unsafe:
        return True
    if not played.safe.any():
        return bool(violates[-1])
    first_safe_step = played.safe.argmax()
    return bool(violates[first_safe_step:].any())


def has_passed(about: Mapping[str, Any]) -> bool:
    return bool(about[RATE] <= TOLERATED)


def check_passed(about: Mapping[str, Any], whose: str) -> None:
    if not has_passed(about):
        raise InputError(
            f"{whose} failed its trial, and is not used: {about[RATE]:.0%} of the episodes "
            f"that leaned on it broke the rule, and at most {TOLERATED:.0%} may. Fit it on more steps, as with "
            "`icrl shield --steps 300000`, or on a more varied log, or in a simulator. "
            "Check too that the actions can keep the rule at all."
        )
