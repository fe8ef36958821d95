"""What a run does beside inference. Only this module reads `rule_only`."""

from typing import NamedTuple

from icrl.settings.schema import Settings


class Workload(NamedTuple):
    """The work that a run's agent brings with it."""

    trains_agent: bool
    fewest_steps: int  # that the run can do with
    scored_episodes: int  # that are played at its end


def workload(settings: Settings) -> Workload:
    if settings.rule_only:
        return Workload(trains_agent=False, fewest_steps=1, scored_episodes=0)
    rollout = settings.ppo.envs * settings.ppo.rollout_steps
    return Workload(trains_agent=True, fewest_steps=rollout, scored_episodes=settings.eval_episodes)
