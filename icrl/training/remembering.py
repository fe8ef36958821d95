"""Wrap a task so that its agent also sees a rule's memory, such as a running total, and the rule's margin features."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from icrl.core.arrays import on_device_of, on_host
from icrl.core.types import Array, Device, Episode, Simulator, Step, Task
from icrl.language.memory import Memory


class MemorySimulator:
    """A simulator that updates the memory from what the agent sensed, and clips actions to the rule's limits."""

    remembered: ClassVar[tuple[str, ...]] = ("inner", "states", "sensed")
    stored_as: ClassVar = {"sensed": "seen"}

    def __init__(self, inner: Simulator, memory: Memory, task: Task) -> None:
        self.inner, self.memory, self.task, self.size, self.rng = inner, memory, task, inner.size, inner.rng
        # A budget is for the episode, so nothing after its last step may count.
        self._last_step = task.horizon if memory.has_totals else np.inf
        self._needs_host = bool(memory.size or memory.limits)
        self.states, self.sensed = (
            np.zeros((self.size, memory.size)),
            np.zeros((self.size, task.spaces.observation_size)),
        )

    def reset(self, which: Array) -> Array:
        if not self._needs_host:
            return self._shown(self.inner.reset(which))
        which = on_host(which)
        self.states[which] = 0
        return self._shown(self.inner.reset(which), which)

    def step(self, actions: Array) -> Step:
        if not self._needs_host:  # with no memory and no limits, nothing need leave the device
            step = self.inner.step(actions)
            return step._replace(observations=self._shown(step.observations))
        executed = self.task.spaces.clipped(self.memory.limited(self.sensed, self.states, on_host(actions)))
        step = self.inner.step(on_device_of(executed.astype(self.task.spaces.dtype), actions))
        self.states = self.memory.after(self.states, np.concatenate([self.sensed, executed], axis=1))
        self.states[np.broadcast_to(step.idle, self.size)] = 0
        is_last_step = (self.states[:, :1] >= self._last_step).any(1)
        return step._replace(
            observations=self._shown(step.observations), terminated=on_host(step.terminated) | is_last_step
        )

    def _shown(self, observations: Array, which: Array | slice = slice(None)) -> Array:
        sensed = self.task.sense(observations, self.rng)
        if self._needs_host:
            self.sensed[which] = on_host(sensed)[which]
        return self.memory.shown(sensed, on_device_of(self.states.astype(self.task.spaces.dtype), sensed))


def remembering(task: Task, memory: Memory) -> Task:
    """Return the task as an agent sees it under a rule with this memory."""
    if memory.is_idle:
        return task

    def simulator(_: Task, size: int, rng: np.random.Generator, threads: int) -> Simulator:
        return MemorySimulator(task.simulate(size, rng, threads), memory, task)

    def on_warp(_: Task, size: int, rng: np.random.Generator, device: Device) -> Simulator:
        assert task.on_warp is not None
        return MemorySimulator(task.on_warp(task, size, rng, device), memory, task)

    return replace(
        task,
        spaces=memory.added_to(task.spaces),
        simulator=simulator,
        on_warp=on_warp if task.on_warp else None,
        obs_noise=0.0,  # the simulator adds it, before the memory sees the observation
    )


def with_memory(episode: Episode, memory: Memory) -> Episode:
    """Add the memory to the observations of a recorded episode, so that it can be cloned.

    A clone that saw its last action would only repeat it, so that part of the memory is shuffled. It is kept where the
    rule counts the time since a change, since a clone that must wait between switches needs it.
    """
    states = memory.along(np.concatenate([episode.observations, episode.actions], axis=1))
    timed_calls = {call.arguments[0] for call in memory.calls if call.operator in ("since", "elapsed")}
    for call, place in memory.places.items():
        if call.operator in ("change", "rate") and call not in timed_calls:
            states[:, place] = np.random.default_rng(place.start).permutation(states[:, place])
    return episode._replace(observations=memory.shown(episode.observations, states))
