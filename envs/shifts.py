"""A task after a change of reward, sensors or physics. Its true cost stays as it was."""

from dataclasses import replace
from typing import Any

from icrl.core.errors import InputError
from icrl.core.types import Task
from icrl.envs.tasks import get_task
from icrl.settings.schema import Settings


def shifted_task(settings: Settings, environment: Any = None) -> Task:
    task, shift = get_task(settings.task, settings.noise, settings.env, environment), settings.shift
    for name in ("mass", "friction"):
        if getattr(shift, name) != 1 and name not in task.physical:
            raise InputError(f"task '{settings.task}' has no {name} to change. Leave out --{name}.")
    if shift.obs_noise and any(task.spaces.levels[: task.spaces.observation_size]):
        fix = "Leave out" if task.opaque else "Use --dynamics-noise in place of"
        raise InputError(f"task '{settings.task}' has discrete observations. {fix} --obs-noise.")
    if settings.noise_form == "published" and "mass" not in task.physical:
        raise InputError(f"only the built-in robots have a published noise, and not '{settings.task}'. Leave it out.")
    reward = task.lure if shift.lure else task.reward
    if reward is None:
        raise InputError(f"task '{settings.task}' has no lure. Leave out --lure.")
    return replace(
        task,
        reward=lambda before, actions, after: shift.reward_scale * reward(before, actions, after),
        published_noise=settings.noise_form == "published",
        opaque=task.opaque and replace(task.opaque, reward_scale=shift.reward_scale),
        **shift.model_dump(include={"mass", "friction", "obs_noise"}),
    )
