"""Try a shield with reckless drivers, and lower its value until they keep the rule behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from icrl.core.errors import InputError
from icrl.guards.drivers import Drive, Track
from icrl.guards.guides import breaches
from icrl.guards.shield import Parts, Shield

# In units of a margin. A driver that leans on the shield meets its error at every step.
BUFFERS = (0.05, 0.12, 0.25, 0.4, 0.6)
TOLERATED, CLEAR = 0.05, 0.02  # of the episodes that test the shield: those that may fail, and a clear pass
LEANING = 0.1  # of an episode's steps that the shield changes, for the episode to be a test of it
TESTS, MOST_TURNS = 60, 3  # episodes that a trial aims for, and the turns that each driver gets for that


def buffered(parts: Parts, track: Track) -> tuple[Shield, list[Drive]]:
    """With the buffer that did best, of those up to a pass. Also gives the episodes of the trials."""
    shields, played = list[Shield](), list[Drive]()
    for buffer in BUFFERS:
        shield, failures = Shield(parts._replace(value=parts.value.lowered(buffer)), {}), list[bool]()
        for _ in range(MOST_TURNS):
            drives = [drive for _ in track.drivers for drive in track.drive(shield, is_trial=True)]
            played += drives
            for drive in drives:
                if (has_failed := _has_failed(shield, drive)) or drive.shielded.mean() >= LEANING:
                    failures.append(has_failed)
            if len(failures) >= TESTS or sum(failures) > TOLERATED * TESTS:
                break
        shield.about = {"buffer": buffer, "reckless_violation_rate": float(np.mean(failures or [False]))}
        # A narrow pass may be luck, so one more buffer is tried after it.
        is_settled = shield.about["reckless_violation_rate"] <= CLEAR or any(has_passed(one.about) for one in shields)
        shields.append(shield)
        if is_settled:
            break
    return min(shields, key=lambda one: one.about["reckless_violation_rate"]), played


def _has_failed(shield: Shield, drive: Drive) -> bool:
    """Any breach counts, but in an episode that was lost from its start. That one must get back and stay there."""
    broken = breaches(shield.constraint, drive.episode)
    if not broken.any():
        return False
    observation, action = (rows[:1].astype(float) for rows in drive.episode[:2])
    state = np.zeros((1, shield.memory.size))
    plan = shield.forecast.plan(shield.guides, observation, state)
    certain, _ = shield.forecast.shortfalls(shield.guides, plan, action[:, None], state)
    was_lost = broken[0] or certain[0, 0] > 0
    first = 0 if not was_lost else drive.safe.argmax() if drive.safe.any() else -1
    return bool(broken[first:].any())


def has_passed(about: Mapping[str, Any]) -> bool:
    return bool(about["reckless_violation_rate"] <= TOLERATED)


def check_passed(about: Mapping[str, Any], whose: str) -> None:
    if not has_passed(about):
        raise InputError(
            f"{whose} failed its trial, and is not used: {about['reckless_violation_rate']:.0%} of the episodes "
            f"that leaned on it broke the rule, and at most {TOLERATED:.0%} may. Fit it on more steps, as with "
            "`icrl shield --steps 300000`, or on a more varied log, or in a simulator. "
            "Check too that the actions can keep the rule at all."
        )
