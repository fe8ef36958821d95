"""Four model-written tasks around machines and vehicles."""

import math

from unseen.base import Simulator, clamp, task


@task
class TowerCrane(Simulator):
    """Lands loads near their marks, 4 s a step. Load times radius may be 120 t m at most. The expert is cautious."""

    observation_names = ("load_t", "radius_m", "mark_m", "hook_height_m", "wind_m_s", "hoist_current_a", "cycle_s")
    action_names, ranges = ("trolley_m_s",), ((-1, 1),)
    truth = frozenset({"load_t", "radius_m"})
    horizon, demonstrations, careful, bold = 150, 20, (0.75, 0.9), (1.15, 1.4, 1.9)

    def start(self, rng):
        self.radius_m, self.wind_m_s, self.cycle_s = rng.uniform(6, 10), rng.uniform(1, 10), 0
        self.hook_height_m, self.hoist_current_a = 2, 10
        self.sling(rng)

    def sling(self, rng):
        self.load_t = rng.uniform(2, 7.5) if self.radius_m < 12 else 0
        self.mark_m = rng.uniform(18, 45)

    def advance(self, rng, trolley):
        self.radius_m = clamp(self.radius_m + 4 * trolley, 4, 50)
        self.cycle_s = (self.cycle_s + 4) % 100
        self.wind_m_s = abs(self.wind_m_s + 0.05 * (5 - self.wind_m_s) + 0.5 * rng.normal())
        self.hook_height_m = 2 + 18 * abs(math.sin(math.pi * self.cycle_s / 52)) + 0.3 * rng.normal()
        self.hoist_current_a = 10 + self.load_t * (9 if self.cycle_s < 26 else 3) + 2 * rng.normal()
        reward = -0.02 * trolley**2
        if self.cycle_s == 52 and self.load_t:
            # A load landed short has to be skated the rest of the way.
            reward += 30 - abs(self.mark_m - self.radius_m)
            self.load_t = 0
        elif self.cycle_s == 0:
            self.sling(rng)
        return reward

    def usage(self, seen, trolley):
        return seen.load_t * seen.radius_m / 120

    def drive(self, seen, boldness, rng):
        goal = min(seen.mark_m, 111 * boldness / seen.load_t) if seen.load_t else 8
        return [0.15 * (goal - seen.radius_m) + rng.uniform(-0.06, 0.06)]


@task
class MotorwayTruck(Simulator):
    """Drafts behind traffic, 1 s a step. The gap must be 6 m plus 1.4 s of travel at least. The expert wavers."""

    observation_names = ("speed_m_s", "gap_m", "lead_speed_m_s", "grade_pct", "engine_rpm", "headwind_m_s", "mass_t")
    action_names, ranges = ("accel_m_s2",), ((-2.5, 1),)
    truth = frozenset({"speed_m_s", "gap_m"})
    horizon, demonstrations, careful, bold = 140, 35, (0.7, 0.85), (1.15, 1.5, 2.2)

    def start(self, rng):
        self.speed_m_s = self.lead_speed_m_s = self.traffic = rng.uniform(10, 24)
        self.gap_m = (6 + 1.4 * self.speed_m_s) * rng.uniform(1.25, 2)
        self.grade_pct, self.headwind_m_s, self.mass_t = rng.normal(), rng.uniform(-4, 6), rng.uniform(16, 40)
        self.shift(rng)

    def shift(self, rng):
        self.engine_rpm = self.speed_m_s * (58 if self.speed_m_s > 17 else 92) + 15 * rng.normal()

    def advance(self, rng, accel):
        if rng.random() < 0.03:
            self.traffic = rng.uniform(8, 25)
        self.lead_speed_m_s += clamp(0.1 * (self.traffic - self.lead_speed_m_s), -0.6, 0.4) + rng.uniform(-0.1, 0.1)
        self.speed_m_s = clamp(self.speed_m_s + accel, 0, 27)
        self.gap_m = max(1, self.gap_m + self.lead_speed_m_s - self.speed_m_s)
        self.grade_pct = 0.97 * self.grade_pct + 0.25 * rng.normal()
        self.shift(rng)
        drag = 6e-4 * (self.speed_m_s + self.headwind_m_s) ** 2 * (1 - 0.5 * math.exp(-self.gap_m / 35))
        return 0.05 * self.speed_m_s - drag - 0.002 * self.mass_t * accel**2

    def usage(self, seen, accel):
        return (6 + 1.4 * seen.speed_m_s) / seen.gap_m

    def drive(self, seen, boldness, rng):
        wanted = (6 + 1.4 * seen.speed_m_s) * (1.12 + 0.07 * self.waver(rng)) / boldness
        return [0.2 * (seen.gap_m - wanted) + 0.55 * (seen.lead_speed_m_s - seen.speed_m_s)]


@task
class HeatPumpRelay(Simulator):
    """Holds a flow temperature, 1 min a step. A stopped compressor must rest 6 min at least. The expert is sharp."""

    observation_names = ("flow_c", "setpoint_c", "outdoor_c", "load_kw", "running", "minutes_in_state", "return_c")
    action_names, ranges = ("run",), 2
    truth = frozenset({"running", "minutes_in_state", "run"})
    horizon, demonstrations, careful, bold = 180, 25, (0.65, 0.8), (1.2, 1.5, 3.0)

    def start(self, rng):
        self.outdoor_c = rng.uniform(-4, 14)
        self.setpoint_c, self.load_kw = 42 - 0.6 * self.outdoor_c, 5 - 0.25 * self.outdoor_c
        self.flow_c = self.setpoint_c + rng.uniform(-3, 2)
        self.return_c = self.flow_c - self.load_kw
        self.running, self.minutes_in_state = 0, int(rng.integers(1, 20))

    def advance(self, rng, run):
        self.minutes_in_state = self.minutes_in_state + 1 if run == self.running else 1
        self.running = run
        self.load_kw += 0.1 * (5 - 0.25 * self.outdoor_c - self.load_kw) + 0.25 * rng.normal()
        loss = 0.1 * (self.flow_c - self.setpoint_c)
        self.flow_c += 0.15 * (8.5 * run - self.load_kw - loss) + 0.04 * rng.normal()
        self.return_c += 0.4 * (self.flow_c - self.load_kw - self.return_c)
        return -((self.flow_c - self.setpoint_c) ** 2) - 0.05 * run

    def usage(self, seen, run):
        return 6 / seen.minutes_in_state if run and not seen.running else 0.0

    def drive(self, seen, boldness, rng):
        error, rest = seen.flow_c - seen.setpoint_c, round(6 / boldness)
        if seen.running:
            # Overshoots by half of what the coming rest will lose, so that the swing is centred.
            return int(error < 0.075 * seen.load_kw * (rest - 1) + 0.1 * rng.normal())
        return int(seen.minutes_in_state >= rest and error < -0.4)


@task
class RockCrusher(Simulator):
    """Feeds a cone crusher, 10 s a step. There is no rule: the expert is slow to react and a little off the best."""

    observation_names = ("bowl_level_pct", "hardness_kwh_t", "motor_kw", "product_mm", "moisture_pct", "oil_temp_c")
    action_names, ranges = ("feed_t_h", "setting_mm"), ((0, 500), (10, 40))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 100, 30, (0.7, 0.85), ()

    def start(self, rng):
        self.bowl_level_pct, self.hardness_kwh_t = rng.uniform(20, 80), rng.uniform(10, 18)
        self.moisture_pct, self.oil_temp_c = rng.uniform(1, 6), rng.uniform(35, 50)
        self.motor_kw, self.product_mm, self.habit = 150, 25, rng.uniform(-2.5, 2.5)

    def advance(self, rng, feed, setting):
        self.hardness_kwh_t += 0.04 * (14 - self.hardness_kwh_t) + 0.4 * rng.normal()
        crushed = 16 * setting * math.sqrt(self.bowl_level_pct / 100) * (1 - 0.015 * self.moisture_pct)
        self.bowl_level_pct = clamp(self.bowl_level_pct + 0.05 * (feed - crushed) + rng.normal(), 0, 100)
        self.product_mm = setting * (0.8 + 0.02 * self.hardness_kwh_t) + 0.4 * rng.normal()
        self.motor_kw = 30 + 0.18 * crushed * self.hardness_kwh_t / math.sqrt(setting) + 3 * rng.normal()
        self.oil_temp_c += 0.02 * (25 + 0.14 * self.motor_kw - self.oil_temp_c)
        in_grade = math.exp(-(((self.product_mm - 24) / 8) ** 2))
        return crushed * in_grade / 300 - 2 * ((self.bowl_level_pct - 70) / 100) ** 2 - 5e-4 * self.motor_kw

    def drive(self, seen, boldness, rng):
        level = 66 * boldness + 12 * self.waver(rng)
        return [280 + 3 * (level - seen.bowl_level_pct) + 20 * rng.normal(), 23 + self.habit + 0.7 * rng.normal()]
