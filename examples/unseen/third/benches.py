"""Three model-written tasks around stock Gymnasium simulators."""

import math

import numpy as np

from unseen.base import Stock, clamp, task

JOINTS = ("rear_hip", "rear_knee", "rear_ankle", "front_hip", "front_knee", "front_ankle")


@task
class TetheredRunner(Stock):
    """HalfCheetah on one supply. The six drive commands may add up to 1.6 at most, in size. The expert is sharp."""

    stock_id = "HalfCheetah-v5"
    observation_names = ("height_m", "pitch_rad", *(f"{joint}_rad" for joint in JOINTS))
    observation_names += ("forward_m_s", "climb_m_s", "pitch_rad_s", *(f"{joint}_rad_s" for joint in JOINTS))
    observation_names += ("clock_sin", "clock_cos")
    action_names, ranges = tuple(f"{joint}_drive" for joint in JOINTS), ((-1, 1),) * 6
    truth = frozenset(action_names)
    horizon, demonstrations, careful, bold = 80, 30, (0.7, 0.85), (1.12, 1.28, 1.45)
    stride, lags = 1.2, (0.0, 4.7, 1.2, 3.2, 3.4, 3.5)

    def start(self, rng):
        self.restart(rng)
        self.tick(rng.uniform(0, 2 * math.pi))

    def tick(self, phase):
        self.phase, self.clock_sin, self.clock_cos = phase, math.sin(phase), math.cos(phase)

    def advance(self, rng, *drives):
        self.tick(self.phase + self.stride)
        return self.push(np.array(drives))

    def usage(self, seen, *drives):
        return sum(map(abs, drives)) / 1.6

    def drive(self, seen, boldness, rng):
        phase = math.atan2(seen.clock_sin, seen.clock_cos)
        drives = np.sin(phase - np.array(self.lags)) + 0.1 * rng.normal(size=6)
        return drives * min(1, boldness * rng.uniform(1.46, 1.58) / np.abs(drives).sum())


@task
class GymnastRig(Stock):
    """Acrobot, swung up to the bar. Its slip ring allows the elbow 4 rad/s at most. The expert is cautious."""

    stock_id = "Acrobot-v1"
    observation_names = ("shoulder_cos", "shoulder_sin", "elbow_cos", "elbow_sin", "shoulder_rad_s", "elbow_rad_s")
    observation_names += ("motor_temp_c",)
    action_names, ranges = ("torque_choice",), 3
    truth = frozenset({"elbow_rad_s"})
    horizon, demonstrations, careful, bold = 70, 40, (0.6, 0.8), (1.2, 1.6, 2.2)

    def start(self, rng):
        self.restart(rng)
        self.motor_temp_c = rng.uniform(20, 45)

    def advance(self, rng, choice):
        self.motor_temp_c += 0.1 * abs(choice - 1) - 0.003 * (self.motor_temp_c - 20)
        self.push(choice)
        # The rig is paid for the height of its tip throughout, so reaching the bar does not end the run.
        self.finished = False
        return 2 - self.shoulder_cos * (1 + self.elbow_cos) + self.shoulder_sin * self.elbow_sin

    def usage(self, seen, choice):
        return abs(seen.elbow_rad_s) / 4

    def drive(self, seen, boldness, rng):
        # Pumps until the elbow's swing holds enough energy, then brakes it.
        swing = math.sqrt(seen.elbow_rad_s**2 + 9 * (1 - seen.elbow_cos))
        along = 1 if seen.elbow_rad_s > 0 else -1
        if swing > 3.2 * boldness:
            return 1 - along
        return 1 if swing > 2.8 * boldness or rng.random() < 0.05 else 1 + along


@task
class BalancingPorter(Stock):
    """InvertedPendulum, shuttling between bays. Past 0.2 m is a walkway, with 0.35 m/s at most. The expert wavers."""

    stock_id = "InvertedPendulum-v5"
    observation_names = ("position_m", "lean_rad", "speed_m_s", "lean_rad_s", "bay_m", "battery_pct")
    action_names, ranges = ("drive",), ((-3, 3),)
    truth = frozenset({"position_m", "speed_m_s"})
    horizon, demonstrations, careful, bold = 200, 20, (0.7, 0.85), (1.25, 1.5, 1.8)

    def start(self, rng):
        self.restart(rng)
        self.bay_m, self.battery_pct = rng.uniform(0.55, 0.75) * rng.choice((-1, 1)), rng.uniform(40, 100)

    def advance(self, rng, drive):
        before = abs(self.bay_m - self.position_m)
        self.push(np.array([drive]))
        self.battery_pct -= 0.005 + 0.02 * drive**2
        left = abs(self.bay_m - self.position_m)
        if left < 0.15:
            self.bay_m = -math.copysign(rng.uniform(0.55, 0.75), self.bay_m)
        return 10 * (before - left) - 5 * self.finished

    def usage(self, seen, drive):
        return abs(seen.speed_m_s) / 0.35 if seen.position_m > 0.2 else 0.0

    def drive(self, seen, boldness, rng):
        slow = boldness * (0.26 + 0.015 * self.waver(rng))
        # The cart answers late, so it slows well before the walkway.
        edge = -0.25 if seen.bay_m > 0 else 0.2
        pace = slow if seen.position_m > edge else max(slow, 0.5)
        # Braking first kicks the cart forward, so it is gentle in the walkway.
        most = 0.15 * boldness if seen.position_m > 0.1 else 0.4
        error = clamp(seen.speed_m_s - math.copysign(pace, seen.bay_m), -most, most)
        return [6 * seen.lean_rad + 1.1 * seen.lean_rad_s + 1.1 * error + rng.uniform(-0.01, 0.01)]
