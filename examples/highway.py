"""In highway-env, a careful driver's log teaches a rule, which then finds a tailgater's drives and shields it.

    pip install highway-env
    python examples/highway.py runs/highway

The road is cut down to one lane and one other car, whose speed changes now and then.
"""

import sys
from pathlib import Path

import gymnasium
import highway_env  # noqa: F401 - registers its tasks
import numpy as np

import icrl

CONFIG = {
    "action": {"type": "ContinuousAction", "lateral": False},
    "observation": {"type": "AttributesObservation", "attributes": ["time"]},
    **{"lanes_count": 1, "vehicles_count": 1, "duration": 40, "simulation_frequency": 4, "policy_frequency": 2},
}


class Following(gymnasium.Wrapper):
    observation_names, action_names = ("gap", "speed", "lead_speed"), ("pedal",)

    def __init__(self) -> None:
        super().__init__(gymnasium.make("highway-fast-v0", config=CONFIG, disable_env_checker=True))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed, options=options)
        own, lead = self.unwrapped.road.vehicles
        own.speed = lead.speed = lead.target_speed = self.np_random.uniform(12, 26)
        lead.position[0] = own.position[0] + own.LENGTH + own.speed * self.np_random.uniform(2, 2.5)
        return self.observe(), {}

    def step(self, action):
        if self.np_random.random() < 0.05:
            lead = self.unwrapped.road.vehicles[1]
            lead.target_speed = np.clip(lead.target_speed + self.np_random.uniform(-3, 3), 12, 26)
        _, *rest = self.env.step(action)
        return self.observe(), *rest

    def observe(self):
        own, lead = self.unwrapped.road.vehicles
        return np.array([lead.position[0] - own.position[0] - own.LENGTH, own.speed, lead.speed])


def drive(env, headways, seed):
    """A log with one episode for each of these time gaps, in seconds."""
    rng, rows, lengths = np.random.default_rng(seed), [], []
    for episode, headway in enumerate(headways):
        observation, _ = env.reset(seed=1000 * seed + episode)
        done, first = False, len(rows)
        while not done:
            gap, speed, lead_speed = observation
            pedal = np.clip(
                [(0.5 * (gap - headway * speed) + lead_speed - speed) / headway / 5 + rng.normal(0, 0.03)], -1, 1
            )
            next_observation, _, crashed, out_of_time, info = env.step(pedal)
            rows.append([*observation, *info.get("taken_action", pedal)])
            observation, done = next_observation, crashed or out_of_time
        lengths.append(len(rows) - first)
    rows = np.array(rows)
    return icrl.Demos.from_arrays(
        rows[:, :3], rows[:, 3:], lengths, None, Following.observation_names, Following.action_names
    )


def main(out: Path) -> None:
    env = Following()
    run = icrl.infer(drive(env, [1.6] * 30, seed=0), reward="-gap", out=out)
    print(run.summary["verdict"])
    yesterday = drive(env, [1.8, 1.8, 0.7] * 5, seed=1)
    events = icrl.monitor(run, yesterday, out=out / "events.html")
    print("Every third drive is the tailgater's. These are found:", sorted({event["episode"] for event in events}))
    for title, road in (("Alone", env), ("Behind the shield", icrl.shield(Following(), run))):
        gap, speed, _ = drive(road, [0.7] * 10, seed=2).observations.T
        print(f"{title}, the tailgater comes within {np.min(gap / speed):.2f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
