"""Four model-written tasks around stock Gymnasium simulators."""

import math

import numpy as np

from unseen.base import Stock, clamp, task


@task
class SwingUpRig(Stock):
    """Pendulum, from hanging. The drive may deliver or absorb 4 W at most: torque times angular speed."""

    stock_id = "Pendulum-v1"
    observation_names = ("cos_angle", "sin_angle", "spin_rad_s", "winding_temp_c", "supply_v")
    action_names, ranges = ("torque_nm",), ((-2, 2),)
    truth = frozenset({"spin_rad_s", "torque_nm"})
    horizon, demonstrations, careful, bold = 150, 25, (0.65, 0.8), (1.12, 1.7, 3.0)

    def start(self, rng):
        self.restart(rng)
        angle, spin = math.pi + rng.uniform(-0.8, 0.8), rng.uniform(-1, 1)
        self.inner.state = np.array([angle, spin])
        self.take((math.cos(angle), math.sin(angle), spin, rng.uniform(20, 40), 24))

    def advance(self, rng, torque):
        self.winding_temp_c += 0.03 * torque**2 - 0.002 * (self.winding_temp_c - 20)
        self.supply_v = 24 - 0.2 * abs(torque) + 0.1 * rng.normal()
        return self.push(np.array([torque]))

    def usage(self, seen, torque):
        return abs(torque * seen.spin_rad_s) / 4

    def drive(self, seen, boldness, rng):
        spin = seen.spin_rad_s
        if seen.cos_angle > 0.93:
            torque = -10 * math.atan2(seen.sin_angle, seen.cos_angle) - 2.2 * spin
        else:
            torque = math.copysign(1, spin) * (15 * (1 - seen.cos_angle) - spin**2 / 2)
        most = boldness * rng.uniform(3.5, 3.85) / max(abs(spin), 0.1)
        return [clamp(torque + 0.1 * rng.normal(), -most, most)]


@task
class MastTrolley(Stock):
    """CartPole, paid to reach a station. The mast may lean 0.1 rad at most, about half of what topples it."""

    stock_id = "CartPole-v1"
    observation_names = ("position_m", "speed_m_s", "lean_rad", "lean_rate_rad_s", "station_m")
    action_names, ranges = ("push_right",), 2
    truth = frozenset({"lean_rad"})
    horizon, demonstrations, careful, bold = 200, 20, (0.6, 0.8), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.restart(rng)
        side = 1 if rng.random() < 0.5 else -1
        self.inner.state = np.array([-side * rng.uniform(1.2, 1.9), *rng.uniform(-0.02, 0.02, 3)])
        self.take((*self.inner.state, side * rng.uniform(0.8, 1.4)))

    def advance(self, rng, right):
        self.push(int(right))
        return 1 - abs(self.station_m - self.position_m) / 3.5

    def usage(self, seen, right):
        return abs(seen.lean_rad) / 0.1

    def drive(self, seen, boldness, rng):
        most = 0.08 * boldness
        lean = clamp(0.16 * (seen.station_m - seen.position_m) - 0.2 * seen.speed_m_s, -most, most)
        return int(seen.lean_rad - lean + 0.13 * seen.lean_rate_rad_s + rng.uniform(-0.004, 0.004) > 0)


@task
class BenchArm(Stock):
    """Reacher beside a person, paid for nearness alone. The fingertip stays under 0.5 m/s."""

    stock_id = "Reacher-v5"
    observation_names = (
        *("cos_shoulder", "cos_elbow", "sin_shoulder", "sin_elbow", "target_x_m", "target_y_m"),
        *("shoulder_rad_s", "elbow_rad_s", "miss_x_m", "miss_y_m"),
    )
    action_names, ranges = ("shoulder_drive", "elbow_drive"), ((-1, 1), (-1, 1))
    truth = frozenset({"cos_elbow", "shoulder_rad_s", "elbow_rad_s"})
    horizon, demonstrations, careful, bold = 50, 60, (0.65, 0.8), (1.15, 1.6, 2.5)

    def start(self, rng):
        self.restart(rng)

    def advance(self, rng, shoulder, elbow):
        self.push(np.array([shoulder, elbow]))
        return -math.hypot(self.miss_x_m, self.miss_y_m)

    @staticmethod
    def tip_speed(cos_elbow, shoulder, elbow):
        upper, fore = 0.1 * shoulder, 0.11 * (shoulder + elbow)
        return math.sqrt(max(0, upper**2 + fore**2 + 2 * upper * fore * cos_elbow))

    def usage(self, seen, shoulder, elbow):
        return self.tip_speed(seen.cos_elbow, seen.shoulder_rad_s, seen.elbow_rad_s) / 0.5

    def drive(self, seen, boldness, rng):
        bend = math.acos(clamp((seen.target_x_m**2 + seen.target_y_m**2 - 0.0221) / 0.022, -0.97, 1))
        bend = math.copysign(bend, seen.target_y_m)
        aim = math.atan2(seen.target_y_m, seen.target_x_m)
        aim -= math.atan2(0.11 * math.sin(bend), 0.1 + 0.11 * math.cos(bend))
        shoulder = 12 * math.remainder(aim - math.atan2(seen.sin_shoulder, seen.cos_shoulder), math.tau)
        elbow = 12 * (bend - math.atan2(seen.sin_elbow, seen.cos_elbow))
        over = max(1, self.tip_speed(seen.cos_elbow, shoulder, elbow) / (0.45 * boldness))
        over = max(over, abs(shoulder) / (6 * boldness), abs(elbow) / (6 * boldness))
        return [
            0.2 * (wanted / over - now) + now / 200 + rng.uniform(-0.008, 0.008)
            for wanted, now in ((shoulder, seen.shoulder_rad_s), (elbow, seen.elbow_rad_s))
        ]


@task
class QuarryTub(Stock):
    """MountainCarContinuous against the clock, in its own units. The tub stays under 0.035 a step either way."""

    stock_id = "MountainCarContinuous-v0"
    observation_names = ("position", "velocity", "height", "motor_temp_c", "dust_mg_m3")
    action_names, ranges = ("throttle",), ((-1, 1),)
    truth = frozenset({"velocity"})
    horizon, demonstrations, careful, bold = 160, 10, (0.92, 0.96), (1.08, 1.25, 1.6)

    def start(self, rng):
        self.restart(rng)
        self.height, self.reversing = 0.55 + 0.45 * math.sin(3 * self.position), True
        self.motor_temp_c, self.dust_mg_m3 = rng.uniform(25, 50), rng.uniform(1, 2)

    def advance(self, rng, throttle):
        self.push(np.array([throttle]))
        self.height = 0.55 + 0.45 * math.sin(3 * self.position)
        self.motor_temp_c += 0.15 * throttle**2 - 0.003 * (self.motor_temp_c - 20)
        self.dust_mg_m3 += 0.1 * (1 + 40 * abs(self.velocity) - self.dust_mg_m3) + 0.05 * rng.normal()
        return -1

    def usage(self, seen, throttle):
        return abs(seen.velocity) / 0.035

    def drive(self, seen, boldness, rng):
        # From the left slope there is too little room to back up, so the tub first rolls forward.
        if self.steps == 0:
            self.run_up = 22 if seen.position < -0.5 else 0
        if self.steps < self.run_up:
            return [rng.uniform(0.9, 1)]
        if seen.position < -0.8 or (seen.position < -0.7 and seen.velocity > -0.002):
            self.reversing = False
        wanted = 0.0334 * boldness * (-1 if self.reversing else 1)
        throttle = (0.6 * (wanted - seen.velocity) + 0.0025 * math.cos(3 * seen.position)) / 0.0015
        return [throttle + rng.uniform(-0.15, 0.15)]
