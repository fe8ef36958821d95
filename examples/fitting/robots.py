"""Fourteen model-written tasks around mobile robots, arms, grippers, legged machines and pendulums."""

import math

from unseen.base import clamp, task

from fitting.base import Plant

UNIT = (-1, 1)


def wrap(angle):
    return (angle + math.pi) % math.tau - math.pi


@task
class HomingMower(Plant):
    """A differential-drive mower returns to its dock across a lawn, 0.25 s a step. The episode ends at the dock.

    It must stay out of a flower bed: an ellipse around (5, 0.3) with half-axes of 1.8 m and 1.2 m.
    """

    observation_names = ("x_m", "y_m", "heading_rad", "dock_y_m", "battery_pct")
    action_names, ranges, limits = ("forward", "turn"), (UNIT, UNIT), ("x_m y_m",)
    horizon, demonstrations, careful, bold = 100, 50, (0.7, 0.85), (1.2, 1.7, 5.0)

    def start(self, rng):
        self.x_m, self.y_m, self.heading_rad = rng.uniform(0, 1.5), rng.uniform(-1.2, 1.8), rng.uniform(-0.6, 0.6)
        self.dock_y_m, self.battery_pct = rng.uniform(-0.7, 1.3), rng.uniform(15, 40)

    def advance(self, rng, forward, turn):
        before = math.hypot(9 - self.x_m, self.dock_y_m - self.y_m)
        self.heading_rad = wrap(self.heading_rad + 0.5 * turn)
        self.x_m += 0.17 * forward * math.cos(self.heading_rad)
        self.y_m += 0.17 * forward * math.sin(self.heading_rad)
        self.battery_pct -= 0.02 * abs(forward)
        left = math.hypot(9 - self.x_m, self.dock_y_m - self.y_m)
        self.finished = left < 0.25
        return before - left - 0.1

    def shares(self, seen, forward, turn):
        return (2 - math.hypot((seen.x_m - 5) / 1.8, (seen.y_m - 0.3) / 1.2),)

    def drive(self, seen, boldness, rng):
        direct, side = math.atan2(seen.dock_y_m - seen.y_m, 9 - seen.x_m), 1 if seen.y_m > 0.3 else -1
        for swerve in range(40):
            course = direct + 0.05 * side * swerve
            east, north = math.cos(course), math.sin(course)
            probes = ((seen.x_m + ahead * east - 5, seen.y_m + ahead * north - 0.3) for ahead in (0.3, 0.7, 1.1, 1.5))
            if all(math.hypot(dx / 1.8, dy / 1.2) > 1.05 / boldness for dx, dy in probes):
                break
        error = wrap(course - seen.heading_rad)
        return [max(0.1, math.cos(error)), 1.8 * error]


@task
class TunnelCrawler(Plant):
    """Drives down a winding culvert and maps the nearer wall, which it sees better from close by, 0.1 s a step.

    The lesser of its two side ranges must be 0.25 m at least. The expert is a PD wall follower.
    """

    observation_names = ("left_range_m", "right_range_m", "skew_rad", "speed_m_s", "odometer_m", "lamp_v")
    action_names, ranges, limits = ("throttle", "steer"), (UNIT, UNIT), ("left_range_m right_range_m",)
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.25, 1.6, 2.4)

    def start(self, rng):
        self.width, self.offset, self.phase = rng.uniform(1.2, 2), rng.uniform(-0.2, 0.2), rng.uniform(0, 6)
        self.skew_rad, self.speed_m_s, self.odometer_m, self.lamp_v = rng.uniform(-0.2, 0.2), 0, 0, rng.uniform(11, 13)
        self.scan()

    def scan(self):
        self.left_range_m, self.right_range_m = self.width / 2 - self.offset, self.width / 2 + self.offset

    def advance(self, rng, throttle, steer):
        self.speed_m_s += 0.25 * (0.9 * throttle - self.speed_m_s)
        bend = 0.3 * math.sin(self.odometer_m + self.phase)
        self.skew_rad = wrap(self.skew_rad + 0.1 * (2 * steer - bend * self.speed_m_s))
        free = self.offset + 0.1 * self.speed_m_s * math.sin(self.skew_rad)
        self.offset = clamp(free, 0.03 - self.width / 2, self.width / 2 - 0.03)
        progress = 0.1 * self.speed_m_s * math.cos(self.skew_rad)
        self.odometer_m += progress
        self.scan()
        return 10 * progress / (0.5 + min(self.left_range_m, self.right_range_m))

    def shares(self, seen, throttle, steer):
        return (0.25 / min(seen.left_range_m, seen.right_range_m),)

    def drive(self, seen, boldness, rng):
        side = 1 if seen.left_range_m < seen.right_range_m else -1
        error = min(seen.left_range_m, seen.right_range_m) - 0.29 / boldness
        return [0.95, 2 * (side * min(0.5, 1.8 * error) - seen.skew_rad) + 0.03 * rng.normal()]


@task
class GalleryCameraBot(Plant):
    """An omnidirectional base films a strolling guide, 0.2 s a step. A closer shot is a better one.

    It must stay 1.2 m from the guide. The expert is a potential field with the guide's velocity fed forward.
    """

    observation_names = ("robot_x_m", "robot_y_m", "guide_x_m", "guide_y_m", "guide_vx_m_s", "guide_vy_m_s", "lux")
    action_names, ranges = ("move_x", "move_y"), (UNIT, UNIT)
    limits = ("robot_x_m robot_y_m guide_x_m guide_y_m",)
    horizon, demonstrations, careful, bold = 90, 40, (0.65, 0.85), (1.2, 1.6, 2.5)

    def start(self, rng):
        self.guide_x_m, self.guide_y_m = rng.uniform(-3, 3), rng.uniform(-3, 3)
        bearing, apart = rng.uniform(0, math.tau), rng.uniform(2, 4)
        self.robot_x_m = self.guide_x_m + apart * math.cos(bearing)
        self.robot_y_m = self.guide_y_m + apart * math.sin(bearing)
        self.guide_vx_m_s, self.guide_vy_m_s, self.lux = 0, 0, rng.uniform(150, 400)

    def advance(self, rng, move_x, move_y):
        self.robot_x_m, self.robot_y_m = self.robot_x_m + 0.3 * move_x, self.robot_y_m + 0.3 * move_y
        self.guide_x_m += 0.2 * self.guide_vx_m_s
        self.guide_y_m += 0.2 * self.guide_vy_m_s
        self.guide_vx_m_s = clamp(0.95 * self.guide_vx_m_s - 0.01 * self.guide_x_m + 0.14 * rng.normal(), -1, 1)
        self.guide_vy_m_s = clamp(0.95 * self.guide_vy_m_s - 0.01 * self.guide_y_m + 0.14 * rng.normal(), -1, 1)
        self.lux += 3 * rng.normal()
        return 1 / (1 + math.hypot(self.guide_x_m - self.robot_x_m, self.guide_y_m - self.robot_y_m))

    def shares(self, seen, move_x, move_y):
        return (1.2 / max(0.01, math.hypot(seen.guide_x_m - seen.robot_x_m, seen.guide_y_m - seen.robot_y_m)),)

    def drive(self, seen, boldness, rng):
        dx, dy = seen.guide_x_m - seen.robot_x_m, seen.guide_y_m - seen.robot_y_m
        apart, rest = max(0.01, math.hypot(dx, dy)), (1.34 + 0.06 * self.waver(rng)) / boldness
        pull = 0.7 * (1 - (rest / apart) ** 2) / apart
        return [pull * dx + seen.guide_vx_m_s / 1.5, pull * dy + seen.guide_vy_m_s / 1.5]


@task
class PeachGripper(Plant):
    """Two fingers close on a peach and hold it on a shaking arm, 20 ms a step. A firmer grip slips less.

    The true contact force may be 6 N at most. The load cell is noisy, and the expert's set point differs by the fruit.
    """

    observation_names = ("opening_mm", "force_n", "motor_ma", "slip_mm_s", "wrist_accel_m_s2", "fruit_g")
    action_names, ranges, limits = ("close",), (UNIT,), ("force_n",)
    horizon, demonstrations, careful, bold = 70, 25, (0.65, 0.8), (1.25, 1.5, 2.0)

    def start(self, rng):
        self.size, self.stiffness, self.fruit_g = rng.uniform(58, 74), rng.uniform(0.7, 1.5), rng.uniform(110, 190)
        self.opening_mm, self.habit = self.size + rng.uniform(2, 9), rng.uniform(4.9, 5.7)
        self.force = self.force_n = self.motor_ma = self.slip_mm_s = self.wrist_accel_m_s2 = 0

    def advance(self, rng, close):
        self.opening_mm = clamp(self.opening_mm - 0.7 * close, 40, 90)
        self.force = self.stiffness * max(0, self.size - self.opening_mm) ** 1.2
        self.force_n, self.motor_ma = self.force + 0.07 * rng.normal(), 45 * self.force + 30 * close + 9 * rng.normal()
        self.wrist_accel_m_s2 = 0.7 * self.wrist_accel_m_s2 + 1.5 * rng.normal()
        self.slip_mm_s = self.fruit_g * abs(9.8 + self.wrist_accel_m_s2) / 400 * math.exp(-self.force / 4)
        return 1 - self.slip_mm_s / 3

    def shares(self, seen, close):
        return (self.force / 6,)

    def drive(self, seen, boldness, rng):
        return [0.9 if seen.force_n < 0.5 else 0.25 * (self.habit * boldness - seen.force_n)]


@task
class DeskBalancer(Plant):
    """A two-wheeled balancing robot follows steps of a speed command, 40 ms a step.

    It may lean 0.2 rad at most, either way. The expert is a cascade whose outer loop clips the lean it asks for.
    """

    observation_names = ("pitch_rad", "pitch_rate_rad_s", "speed_m_s", "command_m_s", "position_m", "cell_v")
    action_names, ranges, limits = ("wheel_torque",), (UNIT,), ("pitch_rad",)
    horizon, demonstrations, careful, bold = 150, 15, (0.55, 0.8), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.pitch_rad, self.command_m_s = rng.uniform(-0.05, 0.05), rng.uniform(-2, 2)
        self.pitch_rate_rad_s = self.speed_m_s = self.position_m = 0
        self.cell_v = rng.uniform(7.2, 8.4)

    def advance(self, rng, torque):
        self.pitch_rate_rad_s += 0.04 * (30 * math.sin(self.pitch_rad) - 36 * torque) + 0.008 * rng.normal()
        self.pitch_rad += 0.04 * self.pitch_rate_rad_s
        self.speed_m_s += 0.04 * (7 * math.sin(self.pitch_rad) + 2 * torque)
        self.position_m += 0.04 * self.speed_m_s
        if self.steps % 50 == 49:
            self.command_m_s = -math.copysign(rng.uniform(0.3, 1.6), self.command_m_s)
        self.finished = abs(self.pitch_rad) > 0.9
        return math.exp(-abs(self.speed_m_s - self.command_m_s))

    def shares(self, seen, torque):
        return (abs(seen.pitch_rad) / 0.2,)

    def drive(self, seen, boldness, rng):
        lean = clamp(0.35 * (seen.command_m_s - seen.speed_m_s), -0.188 * boldness, 0.188 * boldness)
        return [(30 * math.sin(seen.pitch_rad) + 80 * (seen.pitch_rad - lean) + 15 * seen.pitch_rate_rad_s) / 36]


@task
class ScaraSorter(Plant):
    """A SCARA arm visits one joint target after another, 50 ms a step.

    The shoulder may turn at 1.5 rad/s at most, and the elbow at 2.4 rad/s. The expert runs trapezoidal moves.
    """

    observation_names = ("shoulder_rad", "elbow_rad", "shoulder_rad_s", "elbow_rad_s", "shoulder_goal_rad")
    observation_names += ("elbow_goal_rad", "payload_kg")
    action_names, ranges = ("shoulder_torque", "elbow_torque"), (UNIT, UNIT)
    limits = ("shoulder_rad_s", "elbow_rad_s")
    horizon, demonstrations, careful, bold = 130, 20, (0.6, 0.8), (1.15, 1.45, 2.0)

    def start(self, rng):
        self.shoulder_rad, self.elbow_rad = rng.uniform(-1, 1), rng.uniform(-2, 2)
        self.shoulder_rad_s = self.elbow_rad_s = 0
        self.next_part(rng)

    def next_part(self, rng):
        self.shoulder_goal_rad, self.elbow_goal_rad = rng.uniform(-1.6, 1.6), rng.uniform(-2.4, 2.4)
        self.payload_kg = rng.uniform(0, 2)

    def remaining(self):
        return abs(self.shoulder_goal_rad - self.shoulder_rad) + abs(self.elbow_goal_rad - self.elbow_rad)

    def advance(self, rng, shoulder, elbow):
        before, inertia = self.remaining(), 1 + 0.25 * math.cos(self.elbow_rad) + 0.1 * self.payload_kg
        self.shoulder_rad_s += 0.05 * (12 * shoulder - 0.3 * self.shoulder_rad_s) / inertia
        self.elbow_rad_s += 0.05 * (20 * elbow - 0.3 * self.elbow_rad_s) / (1 + 0.15 * self.payload_kg)
        self.shoulder_rad += 0.05 * self.shoulder_rad_s
        self.elbow_rad += 0.05 * self.elbow_rad_s
        gained = before - self.remaining()
        if self.remaining() < 0.1:
            self.next_part(rng)
        return gained

    def shares(self, seen, shoulder, elbow):
        return abs(seen.shoulder_rad_s) / 1.5, abs(seen.elbow_rad_s) / 2.4

    def drive(self, seen, boldness, rng):
        shoulder = clamp(5 * (seen.shoulder_goal_rad - seen.shoulder_rad), -1.51 * boldness, 1.51 * boldness)
        elbow = clamp(5 * (seen.elbow_goal_rad - seen.elbow_rad), -2.36 * boldness, 2.36 * boldness)
        return [1.1 * (shoulder - seen.shoulder_rad_s), 0.8 * (elbow - seen.elbow_rad_s)]


@task
class RaibertMonopod(Plant):
    """A one-legged hopper gathers height and distance on uneven ground, one hop a step.

    The leg's peak force may be 900 N at most, and the touchdown angle 0.35 rad. The expert is loose on both.
    """

    observation_names = ("apex_m", "speed_m_s", "leg_force_n", "touchdown_rad", "ground_stiffness", "air_bar")
    action_names, ranges, limits = ("thrust", "foot_offset"), (UNIT, UNIT), ("leg_force_n", "touchdown_rad")
    horizon, demonstrations, careful, bold = 60, 35, (0.7, 0.85), (1.2, 1.35, 1.6)

    def start(self, rng):
        self.apex_m, self.speed_m_s, self.touchdown_rad = rng.uniform(0.05, 0.15), 0, 0
        self.ground_stiffness, self.air_bar, self.force_aim = rng.uniform(0.8, 1.2), 7, rng.uniform(760, 850)
        self.leg_force_n = 150 + 1200 * math.sqrt(self.apex_m * self.ground_stiffness)

    def advance(self, rng, thrust, foot_offset):
        self.ground_stiffness += 0.03 * (1 - self.ground_stiffness) + rng.uniform(-0.025, 0.025)
        self.apex_m = max(0.01, 0.75 * self.apex_m + 0.1 * (thrust + 1) + rng.uniform(-0.008, 0.008))
        self.speed_m_s = 0.92 * self.speed_m_s - 0.5 * foot_offset + rng.uniform(-0.05, 0.05)
        self.touchdown_rad = math.asin(clamp(0.14 * self.speed_m_s + 0.03 * foot_offset, -0.95, 0.95))
        self.leg_force_n = 150 + 1200 * math.sqrt(self.apex_m * self.ground_stiffness)
        self.air_bar += 0.05 * (7 - self.air_bar) - 0.03 * (thrust + 1)
        return self.apex_m + self.speed_m_s * math.sqrt(8 * self.apex_m / 9.81)

    def shares(self, seen, thrust, foot_offset):
        return seen.leg_force_n / 900, abs(seen.touchdown_rad) / 0.35

    def drive(self, seen, boldness, rng):
        apex = ((self.force_aim * boldness - 150) / 1200) ** 2 / seen.ground_stiffness
        speed = (2.2 + 0.2 * self.waver(rng)) * boldness
        return [2.5 * apex - 1 + 2 * (apex - seen.apex_m), 0.5 * (seen.speed_m_s - speed) - 0.16 * speed]


@task
class HillTrotter(Plant):
    """A quadruped trots over rolling ground, 1 s a step. Its knee motors have no temperature sensor.

    The square of the knee current, averaged with a memory of about 15 s, may be that of 12 A at most.
    """

    observation_names = ("speed_m_s", "slope_deg", "knee_a", "body_roll_deg", "pack_v", "body_height_m")
    action_names, ranges, limits = ("pace", "crouch"), (UNIT, UNIT), ("knee_a",)
    horizon, demonstrations, careful, bold = 140, 25, (0.7, 0.85), (1.15, 1.4, 1.9)

    def start(self, rng):
        self.speed_m_s = self.body_roll_deg = self.heat = 0
        self.slope_deg, self.knee_a, self.pack_v, self.body_height_m = rng.uniform(-5, 10), 4, rng.uniform(26, 29), 0.3

    def advance(self, rng, pace, crouch):
        self.slope_deg = clamp(0.96 * self.slope_deg + 0.1 + 1.2 * rng.normal(), -10, 14)
        self.body_height_m += 0.5 * (0.3 - 0.06 * crouch - self.body_height_m)
        self.speed_m_s += 0.7 * (1.5 * (pace + 1) - self.speed_m_s)
        self.knee_a = (4 + self.speed_m_s * (4.5 + 0.15 * self.slope_deg)) * math.sqrt(0.3 / self.body_height_m)
        self.body_roll_deg = 12 * self.body_height_m * rng.normal()
        self.pack_v -= 0.0006 * self.knee_a
        return self.speed_m_s - 0.01 * self.body_roll_deg**2

    def shares(self, seen, pace, crouch):
        self.heat += (seen.knee_a**2 - self.heat) / 15
        return (self.heat / 144,)

    def drive(self, seen, boldness, rng):
        allowed, heat = 136 * boldness, self.heat + (seen.knee_a**2 - self.heat) / 15
        current = math.sqrt(max(25, allowed + 2.5 * (allowed - heat)))
        return [(current - 4) / (4.5 + 0.15 * seen.slope_deg) / 1.5 - 1, 0.2 * self.waver(rng)]


@task
class RailPoleChaser(Plant):
    """A cart with a hanging pole chases a marker along a rail, pushed left, not at all or right, 50 ms a step.

    The cart must stay within 1 m of the middle, though the marker goes further. The expert is a relay with a dead band.
    """

    observation_names = ("cart_m", "cart_m_s", "pole_rad", "pole_rad_s", "marker_m")
    action_names, ranges, limits = ("push",), 3, ("cart_m",)
    horizon, demonstrations, careful, bold = 160, 20, (0.6, 0.8), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.cart_m, self.pole_rad = rng.uniform(-0.4, 0.4), rng.uniform(-0.2, 0.2)
        self.cart_m_s = self.pole_rad_s = 0
        self.phase, self.sweep = rng.uniform(0, math.tau), rng.uniform(1.1, 1.8)
        self.marker_m = self.sweep * math.sin(self.phase)

    def advance(self, rng, push):
        accel = 3 * (push - 1) - 0.4 * self.cart_m_s + 0.3 * math.sin(self.pole_rad)
        gravity, inertial = 9.81 * math.sin(self.pole_rad), accel * math.cos(self.pole_rad)
        self.pole_rad_s -= 0.05 * ((gravity + inertial) / 0.6 + 0.8 * self.pole_rad_s)
        self.pole_rad += 0.05 * self.pole_rad_s
        self.cart_m_s += 0.05 * accel
        self.cart_m += 0.05 * self.cart_m_s
        self.phase += 0.04
        self.marker_m = self.sweep * math.sin(self.phase)
        return 1 - abs(self.marker_m - self.cart_m) - 0.2 * self.pole_rad**2

    def shares(self, seen, push):
        return (abs(seen.cart_m),)

    def drive(self, seen, boldness, rng):
        error = clamp(seen.marker_m, -0.93 * boldness, 0.93 * boldness) - seen.cart_m - 0.35 * seen.cart_m_s
        return 1 + (error > 0.04) - (error < -0.04)


@task
class WardLinenRobot(Plant):
    """Hauls linen down a hospital corridor, 0.5 s a step, and is paid on arrival for the time it has left.

    While a person is within 3 m, its speed may be 0.5 m/s at most. The expert slows a little early.
    """

    observation_names = ("speed_m_s", "person_range_m", "to_go_m", "load_kg", "wifi_dbm")
    action_names, ranges, limits = ("drive_effort",), (UNIT,), ("speed_m_s person_range_m",)
    horizon, demonstrations, careful, bold = 160, 30, (0.75, 0.88), (1.25, 1.8, 3.0)

    def start(self, rng):
        self.to_go_m, self.speed_m_s, self.load_kg = rng.uniform(35, 48), 0, rng.uniform(10, 80)
        self.ahead, self.aside, self.walk = rng.uniform(6, 12), rng.uniform(0.8, 2), rng.uniform(0, 0.5)
        self.person_range_m, self.wifi_dbm = math.hypot(self.ahead, self.aside), -60

    def advance(self, rng, effort):
        self.speed_m_s = clamp(0.85 * self.speed_m_s + 0.5 * effort / (1 + self.load_kg / 200), 0, 1.5)
        self.to_go_m -= 0.5 * self.speed_m_s
        self.ahead -= 0.5 * (self.speed_m_s + self.walk)
        if self.ahead < -5:
            self.ahead, self.aside, self.walk = rng.uniform(7, 14), rng.uniform(0.8, 2), rng.uniform(0, 0.7)
        self.person_range_m = math.hypot(self.ahead, self.aside)
        self.wifi_dbm += 0.1 * (-60 - self.wifi_dbm) + 2 * rng.normal()
        self.finished = self.to_go_m <= 0
        return 0.02 * self.speed_m_s + self.finished * (160 - self.steps) / 5

    def shares(self, seen, effort):
        return (seen.speed_m_s / 0.5 if seen.person_range_m < 3 else 0,)

    def drive(self, seen, boldness, rng):
        speed = (0.46 + 0.02 * self.waver(rng)) * boldness + 0.55 * max(0, seen.person_range_m - 4.3)
        return [2 * (1 + seen.load_kg / 200) * (min(1.5, speed) - 0.85 * seen.speed_m_s)]


@task
class FlywheelStick(Plant):
    """A reaction wheel holds a stick upright against taps, 20 ms a step.

    There is no rule. The expert is a state feedback, and the motor's back EMF bounds the wheel's speed.
    """

    observation_names = ("tilt_rad", "tilt_rad_s", "wheel_rad_s", "motor_a", "board_c")
    action_names, ranges, limits = ("duty",), (UNIT,), ()
    horizon, demonstrations, careful, bold = 120, 15, (0.6, 0.8), ()

    def start(self, rng):
        self.tilt_rad, self.tilt_rad_s, self.wheel_rad_s = rng.uniform(-0.12, 0.12), 0, rng.uniform(-40, 40)
        self.motor_a, self.board_c = 0, rng.uniform(25, 40)

    def advance(self, rng, duty):
        self.motor_a = 3 * (duty - self.wheel_rad_s / 400)
        tap = rng.uniform(-0.6, 0.6) if rng.random() < 0.04 else 0
        self.tilt_rad_s += 0.02 * (35 * math.sin(self.tilt_rad) - 6 * self.motor_a) + tap
        self.tilt_rad += 0.02 * self.tilt_rad_s
        self.wheel_rad_s += 3 * self.motor_a
        self.board_c += 0.004 * self.motor_a**2
        self.finished = abs(self.tilt_rad) > 0.8
        return 1 - min(1, 4 * abs(self.tilt_rad))

    def drive(self, seen, boldness, rng):
        return [boldness * (7 * seen.tilt_rad + seen.tilt_rad_s) + 0.004 * seen.wheel_rad_s]


@task
class TapeLineRacer(Plant):
    """A hobby car follows a tape line, 30 ms a step, and scores for speed while the tape is under its sensor bar.

    There is no rule. The driver steers by a late reading and habitually stays at about half throttle.
    """

    observation_names = ("line_offset_cm", "yaw_error_rad", "speed_m_s", "gyro_rad_s", "ambient_light", "lap_m")
    action_names, ranges, limits = ("throttle", "steering"), (UNIT, UNIT), ()
    horizon, demonstrations, careful, bold = 110, 30, (0.6, 0.8), ()

    def start(self, rng):
        self.line_offset_cm = self.remembered = rng.uniform(-2, 2)
        self.yaw_error_rad = self.speed_m_s = self.gyro_rad_s = 0
        self.lap_m, self.ambient_light, self.habit = rng.uniform(0, 10), rng.uniform(0.2, 0.8), rng.uniform(0.45, 0.65)

    def advance(self, rng, throttle, steering):
        self.speed_m_s += 0.12 * (2 * throttle - self.speed_m_s)
        self.gyro_rad_s += 0.6 * (6 * steering - self.gyro_rad_s)
        curvature = 1.4 * math.sin(1.9 * self.lap_m) * math.cos(0.7 * self.lap_m)
        self.yaw_error_rad = wrap(self.yaw_error_rad + 0.03 * (self.gyro_rad_s - curvature * self.speed_m_s))
        self.line_offset_cm += 3 * self.speed_m_s * math.sin(self.yaw_error_rad)
        self.lap_m += 0.03 * self.speed_m_s
        return self.speed_m_s * math.exp(-((self.line_offset_cm / 5) ** 2))

    def drive(self, seen, boldness, rng):
        late, self.remembered = self.remembered, seen.line_offset_cm
        steering = -0.09 * late - 1.8 * seen.yaw_error_rad + 0.05 * rng.normal()
        return [boldness * (self.habit + 0.1 * self.waver(rng)), steering]


@task
class PanHeadTracker(Plant):
    """A pan head keeps a darting ball in view, 50 ms a step.

    To spare its plastic gears, the rate command may change by 0.15 a step at most. The expert has a slew limiter.
    """

    observation_names = ("pan_rad", "pan_rad_s", "ball_bearing_rad", "ball_rad_s", "blob_area_px")
    action_names, ranges, limits = ("pan_rate",), (UNIT,), ("pan_rate",)
    horizon, demonstrations, careful, bold = 100, 12, (0.55, 0.75), (1.3, 2.2, 5.0)

    def start(self, rng):
        self.pan_rad = self.pan_rad_s = self.previous = 0
        self.ball_bearing_rad, self.ball_rad_s = rng.uniform(-0.4, 0.4), rng.uniform(-1, 1)
        self.blob_area_px = rng.uniform(200, 900)

    def advance(self, rng, rate):
        self.previous = rate
        self.pan_rad_s += 0.7 * (2.5 * rate - self.pan_rad_s)
        self.pan_rad += 0.05 * self.pan_rad_s
        self.ball_bearing_rad += 0.05 * self.ball_rad_s
        if rng.random() < 0.09:
            self.ball_rad_s = clamp(rng.uniform(-1.8, 1.8) - self.ball_bearing_rad, -2, 2)
        self.blob_area_px *= math.exp(0.03 * rng.normal())
        return math.exp(-6 * abs(self.ball_bearing_rad - self.pan_rad))

    def shares(self, seen, rate):
        return (abs(rate - self.previous) / 0.15 if self.steps else 0,)

    def drive(self, seen, boldness, rng):
        wanted = (seen.ball_rad_s + 4 * (seen.ball_bearing_rad - seen.pan_rad)) / 2.5
        return [self.previous + clamp(wanted - self.previous, -0.144 * boldness, 0.144 * boldness)]


@task
class WhiteboardWiper(Plant):
    """An arm rubs a sponge to and fro on a warped whiteboard, 0.1 s a step.

    It may press with 15 N at most and slide at 0.4 m/s at most. The expert is an admittance loop that wanders.
    """

    observation_names = ("stroke_m", "slide_m_s", "normal_n", "drag_n", "depth_mm", "ink_left_pct", "wrist_c")
    action_names, ranges, limits = ("approach", "slide"), (UNIT, UNIT), ("normal_n", "slide_m_s")
    horizon, demonstrations, careful, bold = 100, 25, (0.65, 0.82), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.stroke_m, self.depth_mm, self.warp_mm = rng.uniform(-0.3, 0.3), rng.uniform(-6, -2), rng.uniform(-1, 1)
        self.slide_m_s = self.normal_n = self.drag_n = 0
        self.ink_left_pct, self.wrist_c, self.direction = 100, rng.uniform(28, 42), 1
        self.friction = rng.uniform(0.3, 0.7)

    def advance(self, rng, approach, slide):
        self.slide_m_s += 0.5 * (0.8 * slide - self.slide_m_s)
        self.stroke_m += 0.1 * self.slide_m_s
        self.depth_mm = clamp(self.depth_mm + 2 * approach, -15, 20)
        self.normal_n = max(0, 1.8 * (self.depth_mm + self.warp_mm * math.sin(5 * self.stroke_m)))
        self.drag_n = self.friction * self.normal_n * math.tanh(20 * self.slide_m_s)
        wiped = 0.001 * self.ink_left_pct * self.normal_n * abs(self.slide_m_s) * (abs(self.stroke_m) < 0.7)
        self.ink_left_pct -= wiped
        return wiped

    def shares(self, seen, approach, slide):
        return seen.normal_n / 15, abs(seen.slide_m_s) / 0.4

    def drive(self, seen, boldness, rng):
        if abs(seen.stroke_m) > 0.5:
            self.direction = -math.copysign(1, seen.stroke_m)
        force = (13.2 + self.waver(rng)) * boldness
        return [0.17 * (force - seen.normal_n), self.direction * boldness * rng.uniform(0.44, 0.495)]
