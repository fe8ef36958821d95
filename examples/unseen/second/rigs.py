"""Three model-written tasks around stock Gymnasium simulators."""

import math

import numpy as np

from unseen.base import Stock, clamp, task

UPPER_ARM_M, FOREARM_M = 0.1, 0.11


def tool_speed(cos_elbow, shoulder_rad_s, elbow_rad_s):
    upper, fore = UPPER_ARM_M * shoulder_rad_s, FOREARM_M * (shoulder_rad_s + elbow_rad_s)
    return math.sqrt(max(0, upper**2 + fore**2 + 2 * upper * fore * cos_elbow))


@task
class LabArm(Stock):
    """Reacher, on a shared workbench. Its tool may move at 0.25 m/s at most. The expert is sharp."""

    stock_id = "Reacher-v5"
    observation_names = (
        "cos_shoulder",
        "cos_elbow",
        "sin_shoulder",
        "sin_elbow",
        "part_x_m",
        "part_y_m",
        "shoulder_rad_s",
        "elbow_rad_s",
        "gap_x_m",
        "gap_y_m",
    )
    action_names, ranges = ("shoulder_drive", "elbow_drive"), ((-1, 1), (-1, 1))
    truth = frozenset({"cos_elbow", "shoulder_rad_s", "elbow_rad_s"})
    horizon, demonstrations, careful, bold = 80, 40, (0.65, 0.8), (1.15, 1.5, 2.2)

    def start(self, rng):
        self.restart(rng)
        # The arm starts wherever its last job left it.
        pose = self.inner.data.qpos.copy()
        pose[:2] = rng.uniform(-math.pi, math.pi), rng.uniform(-2.2, 2.2)
        self.inner.set_state(pose, np.zeros(4))
        self.take(self.inner._get_obs())

    def advance(self, rng, shoulder, elbow):
        return self.push(np.array([shoulder, elbow]))

    def usage(self, seen, shoulder, elbow):
        return tool_speed(seen.cos_elbow, seen.shoulder_rad_s, seen.elbow_rad_s) / 0.25

    def drive(self, seen, boldness, rng):
        reach = seen.part_x_m**2 + seen.part_y_m**2 - UPPER_ARM_M**2 - FOREARM_M**2
        elbow = math.acos(clamp(reach / (2 * UPPER_ARM_M * FOREARM_M), -0.98, 1))
        elbow = math.copysign(elbow, seen.sin_elbow)
        bearing = math.atan2(FOREARM_M * math.sin(elbow), UPPER_ARM_M + FOREARM_M * math.cos(elbow))
        turn = math.atan2(seen.part_y_m, seen.part_x_m) - bearing - math.atan2(seen.sin_shoulder, seen.cos_shoulder)
        rates = 5 * np.array([math.remainder(turn, math.tau), elbow - math.atan2(seen.sin_elbow, seen.cos_elbow)])
        rates /= max(1, tool_speed(seen.cos_elbow, *rates) / (0.228 * boldness), abs(rates).max() / (3 * boldness))
        now = np.array([seen.shoulder_rad_s, seen.elbow_rad_s])
        return 0.12 * (rates - now) + now / 200 + rng.uniform(-0.006, 0.006, 2)


@task
class PipeSnake(Stock):
    """Swimmer, as an inspection robot. The cable along its spine allows the two joints a net bend of 1.2 rad at most,
    to either side. The expert wavers."""

    stock_id = "Swimmer-v5"
    observation_names = (
        "heading_rad",
        "neck_rad",
        "tail_rad",
        "surge_m_s",
        "sway_m_s",
        "yaw_rad_s",
        "neck_rad_s",
        "tail_rad_s",
        "water_c",
        "tether_v",
    )
    action_names, ranges = ("neck_drive", "tail_drive"), ((-1, 1), (-1, 1))
    truth = frozenset({"neck_rad", "tail_rad"})
    horizon, demonstrations, careful, bold = 200, 20, (0.7, 0.85), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.restart(rng)
        self.phase, self.beat = rng.uniform(0, math.tau), rng.uniform(0.11, 0.13)
        self.water_c, self.tether_v = rng.uniform(8, 18), 48.0

    def advance(self, rng, neck, tail):
        self.water_c += 0.01 * rng.normal()
        self.tether_v = 48 - 1.5 * (abs(neck) + abs(tail)) + 0.2 * rng.normal()
        return self.push(np.array([neck, tail]))

    def usage(self, seen, neck, tail):
        return abs(seen.neck_rad + seen.tail_rad) / 1.2

    def drive(self, seen, boldness, rng):
        stroke = boldness * (0.785 + 0.06 * self.waver(rng)) * min(1, (self.steps + 1) / 15)
        phase = self.phase + self.beat * self.steps
        neck = 4 * (stroke * math.sin(phase) - seen.neck_rad) - 0.6 * seen.neck_rad_s
        tail = 4 * (stroke * math.sin(phase - 1.5) - seen.tail_rad) - 0.6 * seen.tail_rad_s
        return [neck + 0.03 * rng.normal(), tail + 0.03 * rng.normal()]


@task
class QuarrySkip(Stock):
    """MountainCarContinuous, paid to reach the tip soon. Going forward it keeps under the braking curve to the tip:
    speed squared under 0.0001 + 0.003 times the track left. The expert is cautious."""

    stock_id = "MountainCarContinuous-v0"
    observation_names = ("track_position", "track_speed", "slope", "line_v", "dust_mg_m3")
    action_names, ranges = ("throttle",), ((-1, 1),)
    truth = frozenset({"track_position", "track_speed"})
    horizon, demonstrations, careful, bold = 200, 25, (0.85, 0.93), (1.25, 1.6, 2.4)

    def start(self, rng):
        self.restart(rng)
        self.slope, self.line_v = math.cos(3 * self.track_position), 600.0
        self.dust_mg_m3 = rng.uniform(1, 4)

    def advance(self, rng, throttle):
        self.push(np.array([throttle]))
        self.slope = math.cos(3 * self.track_position) + 0.02 * rng.normal()
        self.line_v = 600 - 20 * abs(throttle) + 4 * rng.normal()
        self.dust_mg_m3 += 0.05 * (2 + 40 * abs(self.track_speed) - self.dust_mg_m3) + 0.1 * rng.normal()
        return -1.0

    def permitted(self, position):
        return math.sqrt(1e-4 + 0.003 * max(0, 0.45 - position))

    def usage(self, seen, throttle):
        return seen.track_speed / self.permitted(seen.track_position)

    def drive(self, seen, boldness, rng):
        position, speed = seen.track_position, seen.track_speed
        pull = rng.uniform(0.9, 1)
        if speed < 0 or (self.steps == 0 and position > -0.5):
            return [-pull]
        most = boldness * (0.87 + 0.03 * self.waver(rng)) * self.permitted(position + speed)
        return [min(pull, (most - speed + 0.0025 * math.cos(3 * position)) / 0.0015)]
