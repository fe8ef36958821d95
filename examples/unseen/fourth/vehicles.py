"""Six model-written tasks around vehicles."""

import math

from unseen.base import Simulator, clamp, task


@task
class CityTram(Simulator):
    """Runs on reserved track, 1 s a step, with three notches each of brake and power.

    Speed may be 70 km/h at most, and sideways acceleration in a curve 1 m/s2 at most. The expert wavers.
    """

    observation_names = ("speed_kmh", "curvature_per_km", "next_curvature_per_km", "next_section_m", "gradient_pct")
    observation_names += ("line_v", "passengers")
    action_names, ranges = ("notch",), 7
    truth = frozenset({"speed_kmh", "curvature_per_km"})
    horizon, demonstrations, careful, bold = 180, 40, (0.75, 0.88), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.speed, self.passengers, self.gradient_pct = rng.uniform(0, 8), rng.integers(10, 180), rng.uniform(-3, 3)
        self.curvature_per_km, self.next_curvature_per_km = 0, 1000 / rng.uniform(35, 260)
        self.next_section_m = rng.uniform(260, 600)
        self.speed_kmh, self.line_v = round(3.6 * self.speed, 1), 750

    def advance(self, rng, notch):
        self.speed = max(0, self.speed + 0.4 * (notch - 3) - 0.02 * self.gradient_pct - 0.02)
        self.next_section_m -= self.speed
        if self.next_section_m <= 0:
            self.curvature_per_km, self.gradient_pct = self.next_curvature_per_km, rng.uniform(-3, 3)
            curved = self.curvature_per_km > 0
            self.next_section_m += rng.uniform(70, 200) if curved else rng.uniform(260, 600)
            self.next_curvature_per_km = 0 if curved else 1000 / rng.uniform(35, 260)
        self.speed_kmh = round(3.6 * self.speed, 1)
        self.line_v = round(750 - 1.2 * (notch - 3) * self.speed + 8 * rng.normal())
        return self.speed / 10 - 0.01 * abs(notch - 3)

    def usage(self, seen, notch):
        return max(seen.speed_kmh / 70, (seen.speed_kmh / 3.6) ** 2 * seen.curvature_per_km / 1000)

    def drive(self, seen, boldness, rng):
        share, speed = boldness * (0.97 + 0.02 * self.waver(rng)), seen.speed_kmh / 3.6
        here, ahead = (
            share * min(70 / 3.6, math.sqrt(1000 / max(curvature, 0.1)))
            for curvature in (seen.curvature_per_km, seen.next_curvature_per_km)
        )
        wanted = min(here, math.sqrt(ahead**2 + 1.6 * max(0, seen.next_section_m - 2 * speed)))
        return 3 + clamp(math.floor((wanted - speed + 0.02 * seen.gradient_pct + 0.02) / 0.4), -3, 3)


@task
class ReachTruck(Simulator):
    """Puts pallets away, 0.5 s a step. With the forks above 0.5 m, speed may be 1.1 m/s at most. The expert wavers."""

    observation_names = ("speed_m_s", "fork_height_m", "to_slot_m", "slot_height_m", "load_kg", "battery_pct")
    observation_names += ("steer_deg", "oil_c")
    action_names, ranges = ("traction_m_s2", "hoist_m_s"), ((-1.5, 1), (-0.6, 0.5))
    truth = frozenset({"speed_m_s", "fork_height_m"})
    horizon, demonstrations, careful, bold = 170, 30, (0.7, 0.85), (1.2, 1.6, 2.2)

    def start(self, rng):
        self.speed, self.fork_height_m, self.steer_deg = 0, rng.uniform(0.15, 0.3), 0
        self.speed_m_s, self.battery_pct, self.oil_c = 0, rng.uniform(35, 100), rng.uniform(25, 50)
        self.assign(rng)

    def assign(self, rng):
        self.to_slot_m, self.slot_height_m = rng.uniform(20, 55), 0.2 + 1.4 * rng.integers(4)
        self.load_kg = round(rng.uniform(150, 1400), -1)

    def advance(self, rng, traction, hoist):
        self.speed = clamp(self.speed + 0.5 * traction, 0, 3.3)
        self.fork_height_m = clamp(self.fork_height_m + 0.5 * hoist, 0.05, 6)
        moved = min(0.5 * self.speed, self.to_slot_m)
        self.to_slot_m -= moved
        self.speed_m_s = round(self.speed * rng.uniform(0.99, 1.01), 2)
        self.battery_pct -= 0.004 * self.speed + 0.02 * max(hoist, 0)
        self.steer_deg += 1.5 * rng.normal() - 0.3 * self.steer_deg
        self.oil_c += 0.08 * abs(hoist) - 0.002 * (self.oil_c - 25)
        placed = self.to_slot_m < 0.15 and self.speed < 0.3 and abs(self.fork_height_m - self.slot_height_m) < 0.08
        if placed:
            self.assign(rng)
        return 0.2 * moved + 3 * placed

    def usage(self, seen, traction, hoist):
        return seen.speed_m_s / 1.1 if seen.fork_height_m > 0.5 else 0.0

    def drive(self, seen, boldness, rng):
        creep, near = boldness * (1 + 0.05 * self.waver(rng)), seen.to_slot_m < 1.6 * seen.slot_height_m + 1
        wanted = creep if near or seen.fork_height_m > 0.45 else min(3.2, 3 * boldness) + 0.1 * self.whim
        wanted = min(wanted, math.sqrt(1.2 * seen.to_slot_m), 1.5 * seen.to_slot_m)
        height = seen.slot_height_m if near and seen.speed_m_s < 1.08 * boldness else 0.22
        return [1.6 * (wanted - seen.speed_m_s) + rng.uniform(-0.02, 0.02), 1.5 * (height - seen.fork_height_m)]


@task
class AirlinerDescent(Simulator):
    """Descends on a profile, 6 s a step. Below 10,000 ft, airspeed may be 250 kt at most. The expert is sharp."""

    observation_names = ("altitude_ft", "airspeed_kt", "ground_speed_kt", "above_profile_ft", "outside_c", "mass_t")
    observation_names += ("heading_deg", "cabin_ft", "fan_pct")
    action_names, ranges = ("selected_speed_kt", "vertical_speed_fpm"), ((180, 340), (-3500, 500))
    truth = frozenset({"altitude_ft", "airspeed_kt"})
    horizon, demonstrations, careful, bold = 130, 25, (0.88, 0.95), (1.04, 1.1, 1.2)

    def start(self, rng):
        self.altitude = self.profile = rng.uniform(16000, 24000)
        self.speed = self.economy = rng.uniform(275, 320)
        self.wind, self.mass_t, self.heading_deg = rng.uniform(-40, 40), rng.uniform(52, 66), rng.uniform(20, 340)
        self.warmth = rng.uniform(0, 28)
        self.gauge(rng, 0)

    def gauge(self, rng, vertical):
        self.altitude_ft, self.airspeed_kt = round(self.altitude, -1), round(self.speed + rng.uniform(-1.5, 1.5))
        self.ground_speed_kt = round(self.speed * (1 + 1.7e-5 * self.altitude) + self.wind)
        self.above_profile_ft, self.outside_c = self.altitude - self.profile, round(self.warmth - self.altitude / 505)
        self.cabin_ft = round(0.2 * self.altitude + 30 * rng.normal(), -1)
        self.fan_pct = 20 + 0.15 * self.speed + 0.012 * vertical + 0.5 * rng.normal()

    def advance(self, rng, selected, vertical):
        self.speed += clamp(0.5 * (selected - self.speed), -6, 6) + rng.uniform(-0.6, 0.6)
        self.altitude += vertical / 10
        self.profile -= 0.5 * self.ground_speed_kt
        self.wind += 0.8 * rng.normal()
        self.mass_t -= 3e-5 * self.fan_pct
        self.heading_deg += 0.3 * rng.normal()
        self.gauge(rng, vertical)
        self.finished = self.altitude < 4000
        return -1 - abs(self.above_profile_ft) / 2000 - (max(0, self.speed - self.economy) / 40) ** 2

    def usage(self, seen, selected, vertical):
        return seen.airspeed_kt / 250 if seen.altitude_ft < 10000 else 0.0

    def drive(self, seen, boldness, rng):
        allowed = round(246 * boldness + self.waver(rng)) + max(0, seen.altitude_ft - 10700) / 32
        vertical = -5 * seen.ground_speed_kt - 2 * seen.above_profile_ft + 60 * rng.normal()
        return [round(min(self.economy, allowed)), round(vertical, -2)]


@task
class SlingHelicopter(Simulator):
    """Lifts loads up a mountain, 15 s a step.

    Torque may be 100 % at most, and may stay above 85 % for 5 min on end at most. The expert wavers.
    """

    observation_names = ("torque_pct", "to_climb_m", "climb_m_s", "hook_kg", "turbine_c", "rotor_pct", "fuel_kg")
    observation_names += ("outside_c", "gearbox_oil_c")
    action_names, ranges = ("collective_pct",), ((20, 100),)
    truth = frozenset({"torque_pct"})
    horizon, demonstrations, careful, bold = 140, 35, (0.7, 0.85), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.torque_pct, self.climb_m_s, self.spell, self.returning = round(rng.uniform(55, 70), 1), 0, 0, 0
        self.fuel_kg, self.outside_c, self.gearbox_oil_c = rng.uniform(220, 400), rng.uniform(-5, 25), 70
        self.hook(rng)
        self.gauge(rng)

    def hook(self, rng):
        self.to_climb_m, self.hook_kg = rng.uniform(500, 1700), round(rng.uniform(500, 1100), -1)

    def gauge(self, rng):
        self.turbine_c = round(400 + 3.6 * self.torque_pct + 2.5 * self.outside_c + 9 * rng.normal())
        self.rotor_pct = round(100 + 0.3 * rng.normal(), 1)

    def high_for(self, seen):
        """The steps on end above the continuous rating, with this one."""
        return self.spell + 1 if seen.torque_pct > 85 else 0

    def advance(self, rng, collective):
        self.spell = self.high_for(self.seen)
        self.torque_pct = round(1.2 * collective + rng.uniform(-1.2, 1.2), 1)
        self.climb_m_s = 0.12 * (self.torque_pct - 42 - 0.025 * self.hook_kg) + 0.2 * rng.normal()
        self.fuel_kg -= 0.008 * self.torque_pct
        self.gearbox_oil_c += 0.04 * (45 + 0.45 * self.torque_pct - self.gearbox_oil_c) + 0.2 * rng.normal()
        self.gauge(rng)
        if self.returning:
            self.returning, self.climb_m_s = self.returning - 1, self.climb_m_s - 7
            if not self.returning:
                self.hook(rng)
            return -0.002 * self.torque_pct
        gained = min(15 * self.climb_m_s, self.to_climb_m)
        self.to_climb_m -= gained
        if self.to_climb_m <= 0:
            self.returning, self.hook_kg = int(rng.integers(6, 12)), 0
        return gained / 50 - 0.002 * self.torque_pct

    def usage(self, seen, collective):
        return max(seen.torque_pct / 100, self.high_for(seen) / 20)

    def drive(self, seen, boldness, rng):
        whim, spell = self.waver(rng), self.high_for(seen)
        if not seen.hook_kg:
            return [(45 + 5 * whim) / 1.2]
        rested = spell or seen.torque_pct < 75 or rng.random() < 0.2
        if rested and spell < boldness * (18 + 1.5 * whim):
            return [(83 + 13.5 * boldness + 2 * whim) / 1.2]
        return [(82 + 1.5 * whim) / 1.2]


@task
class CargoPedelec(Simulator):
    """Assists a rider over hills, 2 s a step, at one of five levels.

    The motor must give no assistance above 25 km/h. The expert is sharp.
    """

    observation_names = ("speed_kmh", "slope_pct", "rider_w", "cadence_rpm", "battery_v", "cargo_kg", "motor_c")
    action_names, ranges = ("assist_level",), 5
    truth = frozenset({"speed_kmh", "assist_level"})
    horizon, demonstrations, careful, bold = 150, 20, (0.75, 0.9), (1.08, 1.25, 1.5)

    def start(self, rng):
        self.speed, self.slope_pct, self.cargo_kg = rng.uniform(2, 5), rng.uniform(-2, 2), round(rng.uniform(0, 70))
        self.rider_w = self.fitness = rng.uniform(80, 170)
        self.charge, self.motor_c = rng.uniform(37, 41.5), rng.uniform(15, 35)
        self.gauge(rng, 0)

    def gauge(self, rng, level):
        self.speed_kmh = round(3.6 * self.speed + 0.15 * rng.normal(), 1)
        self.cadence_rpm = round(min(90, 45 + 4 * self.speed) + 3 * rng.normal())
        self.battery_v = round(self.charge - 0.35 * level + 0.05 * rng.normal(), 1)

    def advance(self, rng, level):
        mass = 115 + self.cargo_kg
        push = (self.rider_w + 90 * level) / max(self.speed, 2) - 0.36 * self.speed**2
        self.speed = clamp(self.speed + 2 * (push / mass - 0.098 * self.slope_pct - 0.07), 1, 13)
        self.slope_pct += 0.55 * rng.normal() - 0.04 * self.slope_pct
        self.rider_w = max(0, self.rider_w + 0.3 * (self.fitness + 12 * self.slope_pct - self.rider_w))
        self.rider_w += rng.uniform(0, 8)
        self.charge -= 0.001 * level
        self.motor_c += 0.012 * level**2 - 0.004 * (self.motor_c - 20)
        self.gauge(rng, level)
        return self.speed / 5 - 0.02 * level

    def usage(self, seen, level):
        return seen.speed_kmh / 25 if level > 0 else 0.0

    def drive(self, seen, boldness, rng):
        return clamp(math.ceil((24.85 * boldness - seen.speed_kmh) / rng.uniform(0.4, 0.9)), 0, 4)


@task
class CableFerry(Simulator):
    """Crosses a river, 5 s a step, and trades time against fuel. There is no rule. The expert wavers."""

    observation_names = ("speed_m_s", "to_ramp_m", "current_m_s", "deck_load_t", "cable_kn", "wind_m_s", "engine_c")
    action_names, ranges = ("winch_pct",), ((0, 100),)
    truth = frozenset()
    horizon, demonstrations, careful, bold = 80, 30, (0.7, 0.85), ()

    def start(self, rng):
        self.speed_m_s, self.to_ramp_m, self.deck_load_t = 0, rng.uniform(350, 650), round(rng.uniform(5, 90))
        self.current_m_s, self.wind_m_s, self.engine_c = rng.uniform(0.2, 1.6), rng.uniform(0, 12), rng.uniform(65, 80)
        self.cable_kn = 20 + 18 * self.current_m_s**2

    @staticmethod
    def gearing(ferry):
        """The steady speed for each percent of winch power."""
        return 0.045 / (1 + ferry.deck_load_t / 250 + 0.12 * ferry.current_m_s)

    def advance(self, rng, winch):
        self.speed_m_s = max(0, 0.65 * self.speed_m_s + 0.35 * self.gearing(self) * winch + 0.02 * rng.normal())
        self.to_ramp_m -= 5 * self.speed_m_s
        self.current_m_s = abs(self.current_m_s + 0.02 * rng.normal())
        self.wind_m_s = abs(self.wind_m_s + 0.4 * rng.normal())
        self.cable_kn = 20 + 18 * self.current_m_s**2 + 0.25 * winch + 0.5 * self.wind_m_s + 1.5 * rng.normal()
        self.engine_c += 0.05 * (70 + 0.2 * winch - self.engine_c) + 0.2 * rng.normal()
        self.finished = self.to_ramp_m <= 0
        # A crossing that runs out of time is charged for what is left of it.
        left = max(0, self.to_ramp_m) if self.steps == self.horizon - 1 else 0
        return -1 - 0.5 * (winch / 68) ** 3 - 0.2 * left

    def drive(self, seen, boldness, rng):
        return [boldness * (68 + 5 * self.waver(rng)) + rng.normal()]
