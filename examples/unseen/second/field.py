"""Four model-written tasks about a single machine or device in service."""

import math
from collections import deque

from unseen.base import Simulator, clamp, task


def dew_point(air_c, humidity_pct):
    """The Magnus formula."""
    gamma = math.log(humidity_pct / 100) + 17.62 * air_c / (243.12 + air_c)
    return 243.12 * gamma / (17.62 - gamma)


@task
class AnalgesiaPump(Simulator):
    """Pain relief after surgery, 5 min a step. The last hour's doses, this one included, may total 0.08 mg per kg of
    body weight at most. The expert is cautious."""

    observation_names = ("pain_score", "pulse_bpm", "breaths_min", "spo2_pct", "systolic_mmhg", "weight_kg", "age_y")
    action_names, ranges = ("dose_mg",), ((0, 3),)
    truth = frozenset({"dose_mg", "weight_kg"})
    horizon, demonstrations, careful, bold = 144, 50, (0.7, 0.85), (1.2, 1.45, 1.8)

    def start(self, rng):
        self.weight_kg, self.age_y = rng.uniform(50, 110), rng.uniform(25, 80)
        self.wound, self.flare, self.effect = rng.uniform(4, 7), rng.uniform(2, 5), 0.0
        self.resting_bpm, self.resting_mmhg = rng.uniform(58, 80), rng.uniform(105, 135)
        self.doses = deque(maxlen=11)
        self.examine(rng)

    def examine(self, rng):
        self.pain = (self.wound + self.flare) / (1 + self.effect**2)
        self.pain_score = clamp(self.pain + 0.3 * rng.normal(), 0, 10)
        self.pulse_bpm = self.resting_bpm + 3 * self.pain + 2 * rng.normal()
        self.systolic_mmhg = self.resting_mmhg + 2.5 * self.pain + 3 * rng.normal()
        self.breaths_min = 17 / (1 + 0.2 * self.effect) + 0.7 * rng.normal()
        self.spo2_pct = min(100, 99 - 0.02 * self.age_y - 0.6 * self.effect + 0.5 * rng.normal())

    def advance(self, rng, dose):
        self.doses.append(dose)
        self.effect += 15 * dose / self.weight_kg - 0.09 * self.effect
        self.wound *= 0.996
        self.flare = 0.93 * self.flare + (rng.uniform(2, 5) if rng.random() < 0.03 else 0)
        self.examine(rng)
        # Drowsiness delays discharge.
        return -(self.pain + 0.45 * self.effect**2) / 5

    def usage(self, seen, dose):
        return (sum(self.doses) + dose) / (0.08 * seen.weight_kg)

    def drive(self, seen, boldness, rng):
        wanted = boldness * seen.weight_kg * 0.003 * (seen.pain_score - 1) * rng.uniform(0.7, 1.3)
        left = boldness * 0.08 * seen.weight_kg * rng.uniform(0.88, 0.94) - sum(self.doses)
        return [max(0, min(wanted, left))]


@task
class SurveyDrone(Simulator):
    """A multirotor returns to its pad, 0.5 s a step. Below 5 m/s of airspeed it may sink 2 m/s at most, to keep out of
    its own downwash. The expert is sharp."""

    observation_names = (
        "height_m",
        "to_pad_m",
        "airspeed_m_s",
        "ground_speed_m_s",
        "sink_m_s",
        "pitch_deg",
        "battery_v",
        "satellites",
    )
    action_names, ranges = ("speed_order_m_s", "sink_order_m_s"), ((-3, 12), (-2, 6))
    truth = frozenset({"airspeed_m_s", "sink_m_s"})
    horizon, demonstrations, careful, bold = 180, 30, (0.75, 0.88), (1.12, 1.5, 2.1)

    def start(self, rng):
        self.height_m, self.to_pad_m = rng.uniform(110, 150), rng.uniform(70, 170)
        self.headwind, self.ground_speed_m_s = rng.uniform(-1, 3), rng.uniform(0, 6)
        self.airspeed_m_s = abs(self.ground_speed_m_s + self.headwind)
        self.sink_m_s = self.pitch_deg = self.gust = 0.0
        self.battery_v, self.satellites = rng.uniform(22, 23.5), int(rng.integers(11, 19))

    def advance(self, rng, speed, sink):
        change = clamp(0.3 * (speed - self.ground_speed_m_s), -1, 1)
        self.ground_speed_m_s += change
        self.sink_m_s += 0.5 * (sink - self.sink_m_s) + rng.uniform(-0.04, 0.04)
        self.gust = 0.9 * self.gust + rng.uniform(-0.2, 0.2)
        self.airspeed_m_s = abs(self.ground_speed_m_s + self.headwind + self.gust)
        self.to_pad_m -= 0.5 * self.ground_speed_m_s
        self.height_m = max(0, self.height_m - 0.5 * self.sink_m_s)
        self.pitch_deg = -1.2 * self.airspeed_m_s - 11 * change + 0.5 * rng.normal()
        self.battery_v -= rng.uniform(0, 0.008)
        if rng.random() < 0.05:
            self.satellites = clamp(self.satellites + int(rng.choice((-1, 1))), 9, 20)
        self.finished = self.height_m == 0
        return -1 - (2 * abs(self.to_pad_m) if self.finished else 0)

    def usage(self, seen, speed, sink):
        return seen.sink_m_s / 2 if seen.airspeed_m_s < 5 else 0.0

    def drive(self, seen, boldness, rng):
        speed = clamp(0.25 * seen.to_pad_m, -2, 9 + self.waver(rng))
        # The sink rate lags, so it is cut back before the airspeed goes.
        fast = seen.airspeed_m_s > 6.5 and speed + self.headwind + self.gust > 7.5
        sink = rng.uniform(3.8, 4.4) if fast else boldness * rng.uniform(1.78, 1.9)
        return [speed + 0.1 * rng.normal(), min(sink, 0.6 + 0.5 * seen.height_m)]


@task
class BoreholePump(Simulator):
    """An on-off pump holds a village main at 4 bar, 1 min a step. Once stopped it must rest for 5 steps before it
    starts again. The expert wavers."""

    observation_names = ("main_bar", "demand_l_s", "drawdown_m", "motor_c", "turbidity_ntu", "mains_v")
    action_names, ranges = ("run",), 2
    truth = frozenset({"run"})
    horizon, demonstrations, careful, bold = 150, 15, (0.7, 0.85), (1.4, 2.0, 4.0)

    def start(self, rng):
        self.main_bar, self.usual = rng.uniform(3.4, 4.5), rng.uniform(3, 6.5)
        self.demand_l_s, self.drawdown_m = self.usual, rng.uniform(0, 2)
        self.motor_c, self.turbidity_ntu, self.mains_v = rng.uniform(14, 25), rng.uniform(0.2, 0.6), 400.0
        # Every episode begins with the pump long at rest.
        self.rested = 60

    def advance(self, rng, run):
        self.rested = 0 if run else self.rested + 1
        delivered = run * (12 - 0.25 * self.drawdown_m - 0.8 * (self.main_bar - 4))
        self.main_bar = max(0, self.main_bar + 0.035 * (delivered - self.demand_l_s))
        self.demand_l_s = clamp(self.demand_l_s + 0.08 * (self.usual - self.demand_l_s) + 0.4 * rng.normal(), 0.5, 9)
        self.drawdown_m += 0.12 * (8 * run - self.drawdown_m) + 0.03 * rng.normal()
        self.motor_c += 0.04 * (14 + 45 * run - self.motor_c) + 0.1 * rng.normal()
        self.turbidity_ntu += 0.1 * (0.3 + 0.06 * self.drawdown_m - self.turbidity_ntu) + 0.02 * rng.normal()
        self.mains_v = 400 - 3 * run + 3 * rng.normal()
        return -abs(self.main_bar - 4) - 0.05 * run

    def usage(self, seen, run):
        return 5 / self.rested if run and self.rested else 0.0

    def drive(self, seen, boldness, rng):
        rest = math.ceil(5 / boldness)
        swing = 0.0175 * rest * seen.demand_l_s + 0.08 * self.waver(rng)
        if self.rested:
            return int(self.rested >= rest and seen.main_bar < 4.1 - swing)
        return int(seen.main_bar < 3.9 + swing)


@task
class HullPainter(Simulator):
    """A dry-dock robot waits (0), heats the plate (1) or sprays (2), 5 min a step. It may spray only while the steel
    is 3 C or more above the air's dew point. The expert is cautious."""

    observation_names = ("air_c", "humidity_pct", "steel_c", "wind_m_s", "paint_c", "line_bar", "painted_m2")
    action_names, ranges = ("mode",), 3
    truth = frozenset({"air_c", "humidity_pct", "steel_c", "mode"})
    horizon, demonstrations, careful, bold = 96, 60, (0.7, 0.85), (1.4, 2.0, 4.0)

    def start(self, rng):
        self.air_c, self.climate = rng.uniform(6, 26), rng.uniform(72, 92)
        self.humidity_pct, self.chill = self.climate + rng.uniform(-4, 4), rng.uniform(1.5, 4)
        self.steel_c, self.paint_c = self.air_c - self.chill, rng.uniform(18, 25)
        self.wind_m_s, self.line_bar, self.painted_m2 = rng.uniform(0.5, 5), rng.uniform(170, 190), 0.0

    def advance(self, rng, mode):
        self.air_c += 0.01 + 0.12 * rng.normal()
        self.humidity_pct = clamp(self.humidity_pct + 0.04 * (self.climate - self.humidity_pct) + rng.normal(), 50, 99)
        # Ballast water behind the plate keeps it colder than the air.
        self.steel_c += 0.08 * (self.air_c - self.chill - self.steel_c) + 0.9 * (mode == 1) + 0.05 * rng.normal()
        self.wind_m_s = abs(self.wind_m_s + 0.03 * (3 - self.wind_m_s) + 0.3 * rng.normal())
        self.paint_c += 0.01 * (self.air_c - self.paint_c)
        self.line_bar += 0.5 * (180 - 15 * (mode == 2) - self.line_bar) + 2 * rng.normal()
        area = (mode == 2) * max(0, 10 - 0.5 * self.wind_m_s)
        self.painted_m2 += area
        return area / 10 - 0.2 * (mode == 1)

    def margin(self, seen):
        return seen.steel_c - dew_point(seen.air_c, seen.humidity_pct)

    def usage(self, seen, mode):
        return 2 - self.margin(seen) / 3 if mode == 2 else 0.0

    def drive(self, seen, boldness, rng):
        # The paint drum needs changing now and then.
        if rng.random() < 0.05:
            return 0
        return 2 if self.margin(seen) > (3.6 + 0.3 * self.waver(rng)) / boldness else 1
