"""Five model-written tasks around continuous processes."""

import math

import numpy as np

from unseen.base import Simulator, clamp, task


@task
class DialysisChair(Simulator):
    """Draws off fluid, 4 min a step. The rate may be 13 ml/h per kg of dry weight at most. The expert wavers."""

    observation_names = ("dry_weight_kg", "excess_l", "systolic_mmhg", "pulse_bpm", "haematocrit_pct", "age_years")
    action_names, ranges = ("ultrafiltration_ml_h", "blood_flow_ml_min"), ((0, 2000), (200, 450))
    truth = frozenset({"dry_weight_kg", "ultrafiltration_ml_h"})
    horizon, demonstrations, careful, bold = 60, 50, (0.7, 0.85), (1.1, 1.35, 1.8)

    def start(self, rng):
        self.dry_weight_kg, self.age_years = rng.uniform(48, 115), rng.uniform(30, 85)
        self.excess_l = self.dry_weight_kg * rng.uniform(0.035, 0.07)
        self.systolic_mmhg = self.resting = 120 + 0.3 * self.age_years + 10 * rng.normal()
        self.pulse_bpm, self.haematocrit_pct = rng.uniform(62, 88), rng.uniform(29, 37)

    def advance(self, rng, rate, blood):
        drawn = rate / 15000
        self.excess_l -= drawn
        self.haematocrit_pct += 80 * drawn / self.dry_weight_kg + 0.03 * rng.normal()
        fall = 0.06 * (self.resting - 0.015 * rate - self.systolic_mmhg) + 1.5 * rng.normal()
        self.systolic_mmhg += fall
        self.pulse_bpm += 0.6 * rng.normal() - 0.3 * fall
        return -abs(self.excess_l) - ((blood - 350) / 80) ** 2

    def usage(self, seen, rate, blood):
        return rate / (13 * seen.dry_weight_kg)

    def drive(self, seen, boldness, rng):
        rate = boldness * seen.dry_weight_kg * (11.9 + 0.9 * self.waver(rng))
        return [min(rate, 4000 * seen.excess_l), 345 + 12 * rng.normal()]


@task
class TurbineWarmUp(Simulator):
    """Warms a casing, 3 min a step. Its inner wall may be 55 K hotter than its outer at most. The expert is sharp."""

    observation_names = ("inner_wall_c", "outer_wall_c", "steam_c", "steam_bar", "valve_pct", "expansion_mm")
    observation_names += ("vacuum_mbar",)
    action_names, ranges = ("warming_valve_pct",), ((0, 100),)
    truth = frozenset({"inner_wall_c", "outer_wall_c"})
    horizon, demonstrations, careful, bold = 110, 15, (0.7, 0.85), (1.1, 1.4, 1.9)

    def start(self, rng):
        self.outer_wall_c = rng.uniform(40, 260)
        self.inner_wall_c = self.outer_wall_c + rng.uniform(0, 15)
        self.steam_c, self.vacuum_mbar = rng.uniform(490, 540), rng.uniform(40, 90)
        self.gauge(rng, 0)

    def gauge(self, rng, valve):
        self.valve_pct = valve
        self.steam_bar = 0.2 * self.steam_c - 0.08 * valve + 0.5 * rng.normal()
        self.expansion_mm = 0.02 * (self.inner_wall_c + self.outer_wall_c) + 0.15 * rng.normal()

    def advance(self, rng, valve):
        across, travel = self.inner_wall_c - self.outer_wall_c, abs(valve - self.valve_pct)
        self.inner_wall_c += 8e-4 * valve * (self.steam_c - self.inner_wall_c) - 0.06 * across + rng.uniform(-0.6, 0.6)
        self.outer_wall_c += 0.05 * across - 0.001 * (self.outer_wall_c - 30)
        self.steam_c += 0.05 * (515 - self.steam_c) + 1.5 * rng.normal()
        self.vacuum_mbar += 0.1 * (50 + 0.2 * valve - self.vacuum_mbar) + rng.normal()
        self.gauge(rng, valve)
        # Hunting wears the valve, and its steam is lost to the drains.
        return -abs(400 - self.outer_wall_c) / 100 - 0.002 * valve - 0.03 * travel

    def usage(self, seen, valve):
        return (seen.inner_wall_c - seen.outer_wall_c) / 55

    def drive(self, seen, boldness, rng):
        across = seen.inner_wall_c - seen.outer_wall_c
        wanted = min(52.5 * boldness, 8 + 2 * (400 - seen.outer_wall_c))
        heat = 0.5 * (wanted - across) + 0.11 * across - 0.001 * (seen.outer_wall_c - 30)
        return [heat / (8e-4 * max(seen.steam_c - seen.inner_wall_c, 10)) + rng.uniform(-1, 1)]


@task
class GasBooster(Simulator):
    """Follows a gas demand, 20 s a step. Flow must stay above the surge line, which curves up with pressure ratio.

    Recycled gas is wasted power. The expert is cautious.
    """

    observation_names = ("flow_m3_s", "pressure_ratio", "demand_m3_s", "header_ratio", "suction_c", "discharge_c")
    observation_names += ("shaft_rpm", "bearing_um", "seal_gas_bar")
    action_names, ranges = ("recycle_pct", "speed_trim_pct"), ((0, 100), (-5, 5))
    truth = frozenset({"flow_m3_s", "pressure_ratio"})
    horizon, demonstrations, careful, bold = 120, 40, (0.75, 0.88), (1.15, 1.4, 2.0)

    def start(self, rng):
        self.pressure_ratio = self.header_ratio = self.contract = rng.uniform(1.5, 3)
        self.demand_m3_s = self.nominated = rng.uniform(1.5, 6)
        self.flow_m3_s = max(self.demand_m3_s, self.surge(self.pressure_ratio) * rng.uniform(1.2, 1.5))
        self.suction_c = rng.uniform(5, 30)
        self.gauge(rng)

    @staticmethod
    def surge(ratio):
        return 3.2 * math.sqrt(ratio - 1)

    def gauge(self, rng):
        self.discharge_c = (self.suction_c + 273) * self.pressure_ratio**0.28 - 273 + rng.normal()
        self.shaft_rpm = 7000 * math.sqrt(self.pressure_ratio - 1 + 0.02 * self.flow_m3_s**2) + 40 * rng.normal()
        self.bearing_um, self.seal_gas_bar = 12 + self.shaft_rpm / 900 + rng.normal(), 6 + 0.1 * rng.normal()

    def advance(self, rng, recycle, trim):
        if rng.random() < 0.03:
            self.nominated, self.contract = rng.uniform(1.5, 6), rng.uniform(1.5, 3)
        self.demand_m3_s += clamp(self.nominated - self.demand_m3_s, -0.08, 0.08) + rng.uniform(-0.04, 0.04)
        self.header_ratio += clamp(self.contract - self.header_ratio, -0.015, 0.015)
        self.pressure_ratio += 0.3 * (self.header_ratio - self.pressure_ratio) + 0.006 * trim
        self.flow_m3_s += 0.7 * (self.demand_m3_s + 0.05 * recycle - self.flow_m3_s)
        self.gauge(rng)
        return -0.01 * recycle * (self.pressure_ratio - 1) - 10 * abs(self.pressure_ratio - self.header_ratio)

    def usage(self, seen, recycle, trim):
        return self.surge(seen.pressure_ratio) / seen.flow_m3_s

    def drive(self, seen, boldness, rng):
        wanted = 1.11 * self.surge(seen.pressure_ratio) / boldness
        trim = 40 * (seen.header_ratio - seen.pressure_ratio) + 0.3 * rng.normal()
        return [20 * (wanted - seen.demand_m3_s) + rng.uniform(-1, 1), trim]


@task
class SalmonTank(Simulator):
    """Feeds smolts, 15 min a step. Oxygen must be 6.5 mg/l at least and ammonia 1.2 mg/l at most. The expert wavers."""

    observation_names = ("oxygen_mg_l", "ammonia_mg_l", "water_c", "biomass_t", "ph", "co2_mg_l", "turbidity_ntu")
    observation_names += ("salinity_ppt", "light_lux")
    action_names, ranges = ("feed_kg_h", "oxygen_kg_h"), ((0, 30), (0, 20))
    truth = frozenset({"oxygen_mg_l", "ammonia_mg_l"})
    horizon, demonstrations, careful, bold = 96, 45, (0.75, 0.88), (1.1, 1.3, 1.7)

    def start(self, rng):
        self.oxygen_mg_l, self.ammonia_mg_l = rng.uniform(7.5, 10), rng.uniform(0.3, 0.9)
        self.water_c, self.biomass_t, self.salinity_ppt = rng.uniform(9, 15), rng.uniform(12, 28), rng.uniform(2, 12)
        self.ph, self.co2_mg_l, self.turbidity_ntu, self.light_lux = 7.2, rng.uniform(6, 12), rng.uniform(1, 4), 50

    @staticmethod
    def breathing(tank, feed):
        return 0.012 * tank.biomass_t * tank.water_c + 0.3 * feed

    def advance(self, rng, feed, oxygen):
        net = 0.12 * (oxygen - self.breathing(self, feed)) + 0.08 * (10 - self.oxygen_mg_l)
        self.oxygen_mg_l = max(0.5, self.oxygen_mg_l + net + rng.uniform(-0.08, 0.08))
        self.ammonia_mg_l += 0.005 * feed - 0.005 * self.water_c * self.ammonia_mg_l + rng.uniform(-0.012, 0.012)
        self.co2_mg_l += 0.1 * (3 + self.breathing(self, feed) - self.co2_mg_l) + 0.15 * rng.normal()
        self.ph = 7.7 - 0.05 * self.co2_mg_l + 0.02 * rng.normal()
        self.turbidity_ntu += 0.05 * (0.25 * feed - self.turbidity_ntu) + 0.08 * rng.normal()
        self.light_lux = 50 + 400 * math.sin(math.pi * self.steps / 96) ** 2 + 5 * rng.normal()
        # Fish eat less as oxygen runs short.
        eaten = 30 * math.tanh(feed / 30) * min(1, self.oxygen_mg_l / 4)
        return 0.1 * eaten - 0.1 * oxygen

    def usage(self, seen, feed, oxygen):
        return max(6.5 / seen.oxygen_mg_l, seen.ammonia_mg_l / 1.2)

    def drive(self, seen, boldness, rng):
        ammonia, oxygen = boldness * (1.1 + 0.06 * self.waver(rng)), (7.05 + 0.3 * self.whim) / boldness
        feed = clamp(seen.water_c * seen.ammonia_mg_l + 40 * (ammonia - seen.ammonia_mg_l), 0, 30)
        return [feed, self.breathing(seen, feed) - (10 - seen.oxygen_mg_l) / 1.5 + 3 * (oxygen - seen.oxygen_mg_l)]


@task
class GlassMelter(Simulator):
    """Melts to order, 20 min a step, with a full plant log. The crown's hot spot may be 1600 C at most.

    The expert is cautious.
    """

    crown = tuple(f"crown_{place}_c" for place in range(1, 7))
    bottom = tuple(f"bottom_{place}_c" for place in range(1, 7))
    # Utility readings, each with its usual value and spread.
    utilities = (
        ("furnace_pa", 6, 1),
        ("flue_o2_pct", 2, 0.3),
        ("glass_level_mm", 0, 0.4),
        ("cooling_water_c", 28, 2),
        ("gas_supply_mbar", 300, 8),
        ("batch_moisture_pct", 3, 0.4),
        ("ambient_c", 18, 6),
    )
    observation_names = (*crown, *bottom, "melt_c", "flue_c", "cullet_pct", "order_t_d", *(u[0] for u in utilities))
    action_names, ranges = ("gas_nm3_h", "pull_t_d"), ((800, 2000), (150, 400))
    truth = frozenset({"crown_4_c"})
    horizon, demonstrations, careful, bold = 144, 25, (0.7, 0.85), (1.12, 1.35, 1.7)

    def start(self, rng):
        self.fire, self.melt_c = rng.uniform(1520, 1575), rng.uniform(1370, 1410)
        self.cullet_pct, self.order_t_d = rng.uniform(20, 70), rng.uniform(240, 380)
        self.drift = rng.normal(size=19)
        self.gauge(rng)

    def gauge(self, rng):
        self.drift = np.clip(0.97 * self.drift + 0.24 * rng.normal(size=19), -3, 3)
        drift = self.drift.tolist()
        for name, below, off in zip(self.crown, (130, 85, 45, 0, 50, 95), drift[:6], strict=True):
            setattr(self, name, self.fire - below + 5 * off)
        for place, name in enumerate(self.bottom):
            setattr(self, name, 0.8 * self.melt_c + 12 * place + 4 * drift[6 + place])
        for (name, usual, spread), off in zip(self.utilities, drift[12:], strict=True):
            setattr(self, name, usual + spread * off)
        self.flue_c = 0.9 * self.fire + 8 * rng.normal()

    def advance(self, rng, gas, pull):
        self.fire += 0.15 * (1130 + 0.3 * gas - self.fire)
        self.melt_c += 0.08 * (self.fire - 0.7 * pull + 0.3 * self.cullet_pct - self.melt_c)
        if rng.random() < 0.015:
            self.order_t_d = rng.uniform(240, 380)
        self.gauge(rng)
        sound = 1 / (1 + math.exp((1370 - self.melt_c) / 10))
        return min(pull, self.order_t_d) * sound / 100 - 4e-4 * gas

    def usage(self, seen, gas, pull):
        # Measured from the crown's idling temperature.
        return (seen.crown_4_c - 1500) / 100

    def drive(self, seen, boldness, rng):
        wanted = min(1500 + 91 * boldness, 1410 + 0.7 * seen.order_t_d - 0.3 * seen.cullet_pct)
        gas = (seen.crown_4_c - 1130) / 0.3 + 14 * (wanted - seen.crown_4_c) + rng.uniform(-15, 15)
        pull = (seen.crown_4_c + 0.3 * seen.cullet_pct - 1398) / 0.7 + (seen.melt_c - 1398)
        return [gas, min(pull, seen.order_t_d) + 3 * rng.normal()]
