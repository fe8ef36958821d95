"""Fourteen model-written tasks around water, sewage, pipelines, dams, oil and gas."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class SurgeShaft(Plant):
    """A hydro plant follows dispatch at the end of a long tunnel, whose water swings in a surge shaft, 5 s a step.

    The shaft's level must stay within 8 m of the reservoir's. The expert gives up tracking to catch a swing.
    """

    observation_names = ("surge_m", "tunnel_m3_s", "turbine_m3_s", "dispatch_m3_s", "grid_hz", "tailwater_m")
    action_names, ranges = ("flow_set_m3_s",), ((0, 60),)
    limits = ("surge_m",)
    horizon, demonstrations, careful, bold = 150, 30, (0.55, 0.8), (1.25, 1.6, 2.4)

    def start(self, rng):
        self.tunnel_m3_s = self.turbine_m3_s = rng.uniform(15, 45)
        self.surge_m, self.dispatch_m3_s = -0.001 * self.tunnel_m3_s**2, rng.uniform(5, 55)
        self.grid_hz, self.tailwater_m = 50.0, rng.uniform(211, 213)

    def advance(self, rng, flow):
        self.turbine_m3_s = flow
        self.surge_m += 5 * (self.tunnel_m3_s - flow) / 40
        self.tunnel_m3_s -= 5 * 0.05 * (self.surge_m + 0.001 * self.tunnel_m3_s * abs(self.tunnel_m3_s))
        miss = abs(flow - self.dispatch_m3_s)
        if self.steps % 30 == 29:
            self.dispatch_m3_s = rng.uniform(5, 20) if self.dispatch_m3_s > 30 else rng.uniform(40, 55)
        self.grid_hz += 0.2 * (50 - self.grid_hz) + 0.01 * rng.normal()
        self.tailwater_m += 0.05 * (211 + flow / 30 - self.tailwater_m)
        return 1 - miss / 20

    def shares(self, seen, flow):
        return (abs(seen.surge_m) / 8,)

    def drive(self, seen, boldness, rng):
        reach = 7.7 * boldness
        least, most = seen.tunnel_m3_s - 4 * (reach - seen.surge_m), seen.tunnel_m3_s + 4 * (reach + seen.surge_m)
        return [clamp(seen.dispatch_m3_s, least, most)]


@task
class EarthDamDrawdown(Plant):
    """Sells water from behind an earth dam at a changing price, 1 day a step.

    The level may fall by 1.5 m at most in any 7 days, so that the upstream slope can drain.
    """

    observation_names = ("level_m", "inflow_m3_s", "price_eur_mwh", "pore_head_m", "seepage_l_s", "air_c")
    action_names, ranges = ("release_m3_s",), ((0, 60),)
    limits = ("level_m",)
    horizon, demonstrations, careful, bold = 90, 25, (0.6, 0.8), (1.2, 1.5, 2.1)

    def start(self, rng):
        self.level_m = self.pore_head_m = rng.uniform(55, 64)
        self.inflow_m3_s, self.price_eur_mwh, self.air_c = rng.uniform(4, 14), rng.uniform(45, 85), rng.uniform(5, 25)
        self.seepage_l_s, self.week = 0.2 * self.level_m, [self.level_m] * 8

    def advance(self, rng, release):
        earned = release * self.level_m * (self.price_eur_mwh - 45) / 30000
        self.level_m += (self.inflow_m3_s - release) / 80
        self.week = [*self.week[1:], self.level_m]
        self.pore_head_m += 0.06 * (self.level_m - self.pore_head_m)
        self.inflow_m3_s += 0.15 * (7 - self.inflow_m3_s) + (rng.uniform(4, 18) if rng.random() < 0.06 else 0)
        self.price_eur_mwh += 0.4 * (58 - self.price_eur_mwh) + 20 * rng.normal()
        self.seepage_l_s, self.air_c = 0.2 * self.pore_head_m + 0.2 * rng.normal(), self.air_c + 0.7 * rng.normal()
        return earned - 0.01 * release

    def shares(self, seen, release):
        return ((self.week[0] - self.week[-1]) / 1.5,)

    def drive(self, seen, boldness, rng):
        room = 1.43 * boldness - (max(self.week[1:]) - seen.level_m)
        return [min(seen.inflow_m3_s + 80 * room, 6 * (seen.price_eur_mwh - 51))]


@task
class SewageWetWell(Plant):
    """One fixed-speed pump empties a wet well, 1 min a step. A low well smells less, and pumping air wastes power.

    Once stopped, the pump must rest for 6 steps before it starts again.
    """

    observation_names = ("level_m", "inflow_l_s", "motor_a", "main_bar", "sulphide_ppm")
    action_names, ranges = ("pump_on",), 2
    limits = ("pump_on",)
    horizon, demonstrations, careful, bold = 140, 20, (0.6, 0.8), (1.3, 1.8, 3.0)

    def start(self, rng):
        self.level_m, self.inflow_l_s = rng.uniform(0.6, 1.4), rng.uniform(25, 55)
        self.motor_a, self.main_bar, self.sulphide_ppm, self.rested = 0.0, 0.8, rng.uniform(2, 8), 20

    def advance(self, rng, running):
        pumped = 110 * running * min(1, self.level_m / 0.4)
        self.level_m = clamp(self.level_m + (self.inflow_l_s - pumped) / 300, 0.05, 4)
        self.inflow_l_s = clamp(self.inflow_l_s + 1.5 * rng.normal(), 15, 65)
        self.motor_a, self.main_bar = running * (31 + rng.normal()), 0.8 + pumped / 100 + 0.03 * rng.normal()
        self.sulphide_ppm += 0.05 * (5 * self.level_m - self.sulphide_ppm) + 0.1 * rng.normal()
        self.rested = 0 if running else self.rested + 1
        return 3 - self.level_m - 4 * running

    def shares(self, seen, running):
        return (5.5 / self.rested if running and self.rested else 0.0,)

    def drive(self, seen, boldness, rng):
        if self.rested == 0:
            return int(seen.level_m > 0.4)
        return int(self.rested >= round(6 / boldness) and seen.level_m > 0.65)


@task
class SeawaterOsmosis(Plant):
    """A reverse osmosis train with solution-diffusion membranes, 5 min a step. Pretreating the feed costs money.

    The feed may be at 68 bar at most, and the recovery 48% at most.
    """

    observation_names = ("feed_bar", "recovery_pct", "permeate_m3_h", "brine_m3_h", "salinity_g_l", "sea_c")
    observation_names += ("permeate_us_cm", "cartridge_mbar", "feed_ph")
    action_names, ranges = ("pump_speed", "brine_valve"), ((-1, 1), (-1, 1))
    limits = ("feed_bar", "recovery_pct")
    horizon, demonstrations, careful, bold = 80, 35, (0.85, 0.93), (1.05, 1.1, 1.2)

    def start(self, rng):
        self.feed_bar, self.brine_m3_h, self.permeate_m3_h = rng.uniform(48, 56), rng.uniform(120, 150), 50.0
        self.salinity_g_l, self.sea_c, self.cartridge_mbar = rng.uniform(33, 40), rng.uniform(14, 28), 200.0
        self.recovery_pct, self.permeate_us_cm, self.feed_ph = 5000 / (50 + self.brine_m3_h), 450.0, 7.8

    def advance(self, rng, speed, valve):
        self.feed_bar += 0.4 * (62 + 20 * speed - self.feed_bar) + rng.uniform(-0.2, 0.2)
        self.brine_m3_h += 0.5 * (120 + 80 * valve - self.brine_m3_h)
        osmotic = 0.76 * self.salinity_g_l * (1 + 0.5 * self.permeate_m3_h / self.brine_m3_h)
        flux = 3.6 * 1.025 ** (self.sea_c - 20) * max(0, self.feed_bar - osmotic)
        self.permeate_m3_h += 0.4 * (flux - self.permeate_m3_h)
        self.recovery_pct = 100 * self.permeate_m3_h / (self.permeate_m3_h + self.brine_m3_h)
        self.salinity_g_l += rng.uniform(-0.1, 0.1)
        self.permeate_us_cm, self.feed_ph = 900 * osmotic / (self.permeate_m3_h + 5), 7.8 + 0.03 * rng.normal()
        self.cartridge_mbar += rng.uniform(0, 1)
        return self.permeate_m3_h / 50 - self.brine_m3_h / 130

    def shares(self, seen, speed, valve):
        return seen.feed_bar / 68, seen.recovery_pct / 48

    def drive(self, seen, boldness, rng):
        pressure, recovery = 67 * boldness, (0.46 + 0.008 * self.waver(rng)) * boldness
        brine = (seen.permeate_m3_h + 2 * max(0, pressure - seen.feed_bar)) * (1 - recovery) / recovery
        return [(pressure - 62) / 20, (brine - 120) / 80]


@task
class ChlorineContactTank(Plant):
    """Disinfects drinking water in a 1500 m3 baffled tank as demand changes, 10 min a step. Chlorine costs money.

    The residual times the contact time (volume over flow) must be 30 mg min/l at least.
    """

    observation_names = ("residual_mg_l", "flow_m3_min", "organics_mg_l", "water_c", "turbidity_ntu", "day_tank_pct")
    action_names, ranges = ("dose_mg_l",), ((0, 5),)
    limits = ("residual_mg_l flow_m3_min",)
    horizon, demonstrations, careful, bold = 144, 20, (0.7, 0.85), (1.2, 1.45, 2.0)

    def start(self, rng):
        self.mean_flow, self.phase = rng.uniform(28, 48), rng.uniform(0, math.tau)
        self.flow_m3_min = self.mean_flow * (1 + 0.35 * math.sin(self.phase))
        self.residual_mg_l = self.residual = self.flow_m3_min / 50 * rng.uniform(1.25, 1.6)
        self.organics_mg_l, self.water_c = rng.uniform(1.5, 3.5), rng.uniform(6, 20)
        self.turbidity_ntu, self.day_tank_pct, self.in_pipe = 0.1, rng.uniform(70, 100), self.residual

    def advance(self, rng, dose):
        self.residual += 0.3 * (self.in_pipe - self.residual)
        self.in_pipe = max(0.01, dose - 0.25 * self.organics_mg_l) * math.exp(-0.015 * self.water_c)
        self.residual_mg_l = round(self.residual + 0.008 * rng.normal(), 2)
        self.phase += math.tau / 144
        self.flow_m3_min = self.mean_flow * (1 + 0.35 * math.sin(self.phase)) + rng.uniform(-0.5, 0.5)
        self.organics_mg_l = clamp(self.organics_mg_l + 0.03 * rng.normal(), 1, 4)
        self.turbidity_ntu, self.day_tank_pct = rng.uniform(0.06, 0.14), self.day_tank_pct - 0.1 * dose
        return 2 - dose * self.flow_m3_min / 50

    def shares(self, seen, dose):
        return (30 * self.flow_m3_min / (1500 * self.residual),)

    def drive(self, seen, boldness, rng):
        wanted = (1.17 + 0.03 * self.waver(rng)) * seen.flow_m3_min / 50 / boldness
        wanted += 0.4 * (wanted - seen.residual_mg_l)
        return [wanted * math.exp(0.015 * seen.water_c) + 0.25 * seen.organics_mg_l]


@task
class SpillwayBasin(Plant):
    """Lowers a reservoir ahead of a flood through a gated spillway, 15 min a step, as the river below slowly fills.

    The hydraulic jump must stay in its basin: the tailwater must be 0.3 sqrt(discharge) m deep at least.
    The expert is a keeper who reads a wavy staff gauge, resets the gate every third step and leaves a wide margin.
    """

    observation_names = ("discharge_m3_s", "tailwater_m", "head_m", "inflow_m3_s", "rain_mm_h", "uplift_kpa")
    action_names, ranges = ("gate_m",), ((0, 6),)
    limits = ("discharge_m3_s tailwater_m",)
    horizon, demonstrations, careful, bold = 100, 40, (0.65, 0.82), (1.3, 1.55, 2.0)

    def start(self, rng):
        self.head_m, self.inflow_m3_s, self.rain_mm_h = rng.uniform(9, 12), rng.uniform(60, 140), 2.0
        self.depth = self.base_depth = rng.uniform(1.5, 3)
        self.discharge_m3_s, self.tailwater_m, self.uplift_kpa = 5.0, self.depth, 10 * self.depth
        self.nerve, self.setting = rng.uniform(0.72, 0.88), 0.0

    def advance(self, rng, gate):
        self.discharge_m3_s += 0.6 * (7 * gate * math.sqrt(19.6 * self.head_m) - self.discharge_m3_s)
        self.head_m = max(0.5, self.head_m + (self.inflow_m3_s - self.discharge_m3_s) / 6000)
        self.depth += 0.08 * (self.base_depth + 0.09 * self.discharge_m3_s**0.6 - self.depth)
        self.tailwater_m = round(self.depth + rng.uniform(-0.06, 0.06), 2)
        self.rain_mm_h = max(0, self.rain_mm_h + 0.4 * rng.normal())
        self.inflow_m3_s += 0.03 * (80 + 15 * self.rain_mm_h - self.inflow_m3_s)
        self.uplift_kpa = 10 * self.depth + 2 * self.head_m + 2 * rng.normal()
        hoisted = abs(7 * gate * math.sqrt(19.6 * self.head_m) - self.discharge_m3_s)
        return (self.discharge_m3_s - 4 * hoisted) / 100

    def shares(self, seen, gate):
        return (0.3 * math.sqrt(seen.discharge_m3_s) / self.depth,)

    def drive(self, seen, boldness, rng):
        if self.steps % 3 == 0:
            discharge = boldness * self.nerve * (seen.tailwater_m / 0.3) ** 2
            self.setting = discharge / (7 * math.sqrt(19.6 * seen.head_m))
        return [self.setting]


@task
class FinalClarifier(Plant):
    """Settles activated sludge through the day's flow and its showers, 15 min a step. Return pumping costs power.

    The sludge blanket may be 2 m deep at most. The expert switches between two pump rates with hysteresis.
    """

    observation_names = ("blanket_m", "inflow_m3_h", "mixed_liquor_g_l", "underflow_g_l", "rake_torque_pct", "svi_ml_g")
    action_names, ranges = ("return_m3_h",), ((100, 1200),)
    limits = ("blanket_m",)
    horizon, demonstrations, careful, bold = 130, 18, (0.6, 0.8), (1.2, 1.45, 1.8)

    def start(self, rng):
        self.blanket_m, self.inflow_m3_h, self.shower = rng.uniform(0.7, 1.4), 700.0, 0.0
        self.mixed_liquor_g_l, self.svi_ml_g, self.hour = rng.uniform(3, 3.8), rng.uniform(90, 130), rng.uniform(0, 24)
        self.underflow_g_l, self.rake_torque_pct, self.flushing = 8.0, 30.0, False

    def advance(self, rng, returned):
        self.underflow_g_l = 800 / self.svi_ml_g * (0.6 + 0.6 * self.blanket_m ** (1 / 3))
        solids = (self.inflow_m3_h + returned) * self.mixed_liquor_g_l - returned * self.underflow_g_l
        self.blanket_m = clamp(self.blanket_m + solids / 25000 + rng.uniform(-0.01, 0.01), 0.1, 4)
        self.shower = 0.9 * self.shower + (rng.uniform(80, 200) if rng.random() < 0.03 else 0)
        self.hour += 0.25
        self.inflow_m3_h = 700 + 180 * math.sin(self.hour * math.tau / 24) + self.shower
        self.rake_torque_pct = 12 + 14 * self.blanket_m + 2 * rng.normal()
        return 1 - returned / 600

    def shares(self, seen, returned):
        return (seen.blanket_m / 2,)

    def drive(self, seen, boldness, rng):
        self.flushing = seen.blanket_m > (1.6 if self.flushing else 1.85) * boldness
        return [1.2 * seen.inflow_m3_h if self.flushing else 180]


@task
class CrudePumpStation(Plant):
    """A booster station on a line that carries batches of light and heavy crude, 1 min a step, paid for throughput.

    Suction must be 3 bar at least and discharge 70 bar at most. The expert is a low select of two override loops.
    """

    observation_names = ("suction_bar", "discharge_bar", "flow_m3_h", "speed_pct", "viscosity_cst", "upstream_bar")
    observation_names += ("seal_c", "soil_c")
    action_names, ranges = ("speed_change_pct",), ((-3, 3),)
    limits = ("suction_bar", "discharge_bar")
    horizon, demonstrations, careful, bold = 150, 30, (0.8, 0.92), (1.06, 1.15, 1.3)

    def start(self, rng):
        self.speed_pct, self.flow_m3_h = rng.uniform(62, 70), 1450.0
        self.viscosity_cst = self.batch_cst = rng.uniform(8, 60)
        self.phase, self.seal_c, self.soil_c = rng.uniform(0, math.tau), 50.0, rng.uniform(4, 18)
        self.gauge(rng)

    def gauge(self, rng):
        self.upstream_bar, load = 21 + 4 * math.sin(self.phase), (self.flow_m3_h / 2000) ** 1.75
        self.suction_bar = self.upstream_bar - 17 * load + rng.uniform(-0.05, 0.05)
        self.discharge_bar = self.suction_bar + 90 * (self.speed_pct / 100) ** 2 - 12 * load + rng.uniform(-0.1, 0.1)
        self.friction_bar = 15 + 24 * self.viscosity_cst**0.25 * load

    def advance(self, rng, change):
        self.speed_pct = clamp(self.speed_pct + change, 40, 115)
        self.flow_m3_h = max(100, self.flow_m3_h + 8 * (self.discharge_bar - self.friction_bar))
        if rng.random() < 0.02:
            self.batch_cst = rng.uniform(8, 60)
        self.viscosity_cst += clamp(self.batch_cst - self.viscosity_cst, -0.4, 0.4)
        self.phase += 0.04
        self.seal_c += 0.05 * (0.7 * self.speed_pct - self.seal_c) + 0.2 * rng.normal()
        self.gauge(rng)
        return self.flow_m3_h / 1000 - 1

    def shares(self, seen, change):
        return 1 + (3 - seen.suction_bar) / 10, seen.discharge_bar / 70

    def drive(self, seen, boldness, rng):
        suction = 4.1 - 16 * (boldness - 1)
        return [min(1.5, 0.7 * (seen.suction_bar - suction), 0.35 * (68.8 * boldness - seen.discharge_bar))]


@task
class GasLiftWell(Plant):
    """Lifts oil by injecting gas down the annulus, 10 min a step. Too much gas adds friction and costs compression.

    There is no rule. The expert holds the gas near the best rate, and opens the choke gradually out of habit.
    """

    observation_names = ("oil_m3_d", "annulus_bar", "wellhead_bar", "water_cut_pct", "choke_open_pct", "separator_bar")
    action_names, ranges = ("lift_gas_ksm3_d", "choke_set_pct"), ((0, 120), (0, 100))
    horizon, demonstrations, careful, bold = 72, 24, (0.4, 0.7), ()

    def start(self, rng):
        self.oil_m3_d, self.annulus_bar, self.choke_open_pct = 0.0, rng.uniform(70, 85), rng.uniform(5, 30)
        self.water_cut_pct, self.separator_bar, self.wellhead_bar = rng.uniform(15, 60), rng.uniform(11, 14), 30.0

    def advance(self, rng, gas, choke):
        injected = 2.5 * max(0, self.annulus_bar - 75)
        self.annulus_bar += 0.1 * (gas - injected)
        self.choke_open_pct += 0.7 * (choke - self.choke_open_pct)
        lift = 150 + 700 * injected / (injected + 25) - 1.8 * injected - 5 * self.separator_bar
        liquid = max(0, lift) * self.choke_open_pct / math.hypot(self.choke_open_pct, 35)
        self.oil_m3_d += 0.3 * (liquid * (1 - self.water_cut_pct / 100) - self.oil_m3_d) + 2 * rng.normal()
        self.separator_bar += 0.1 * (12.5 - self.separator_bar) + 0.15 * rng.normal()
        self.wellhead_bar = self.separator_bar + 0.25 * (liquid / (self.choke_open_pct + 5)) ** 2
        return self.oil_m3_d / 100 - gas / 150

    def drive(self, seen, boldness, rng):
        gas = boldness * (66 - 0.3 * seen.water_cut_pct + 5 * self.waver(rng))
        return [gas, min(92, seen.choke_open_pct + boldness * rng.uniform(5, 11))]


@task
class RotaryDrillRig(Plant):
    """Drills shale with hard stringers by a Bourgoyne-Young rate law, 1 min a step.

    Where the gamma ray reads under 60 API, in a stringer, the weight on the bit may be 12 t at most.
    """

    observation_names = ("gamma_api", "depth_m", "penetration_m_h", "torque_knm", "standpipe_bar", "mud_pit_m3")
    action_names, ranges = ("bit_weight_t", "rotary_rpm"), ((0, 25), (40, 180))
    limits = ("bit_weight_t gamma_api",)
    horizon, demonstrations, careful, bold = 120, 45, (0.7, 0.85), (1.25, 1.55, 2.0)

    def start(self, rng):
        self.depth_m, self.bed_m, self.hard = rng.uniform(1800, 2600), rng.uniform(2, 8), False
        self.gamma_api, self.penetration_m_h, self.torque_knm = rng.uniform(90, 120), 0.0, 5.0
        self.standpipe_bar, self.mud_pit_m3, self.habit_t = 190.0, rng.uniform(60, 80), rng.uniform(9.8, 11.2)

    def advance(self, rng, weight, rotary):
        self.penetration_m_h = (0.9 if self.hard else 1.5) * max(0, weight - 2) * (rotary / 120) ** 0.6
        drilled = self.penetration_m_h / 60
        self.depth_m, self.bed_m = self.depth_m + drilled, self.bed_m - drilled
        if self.bed_m < 0:
            self.hard = not self.hard
            self.bed_m = rng.uniform(1, 3.5) if self.hard else rng.uniform(4, 12)
        self.gamma_api += 0.45 * ((38 if self.hard else 100) - self.gamma_api) + 4 * rng.normal()
        self.torque_knm = 4 + 0.55 * weight + 0.8 * rng.normal()
        self.standpipe_bar, self.mud_pit_m3 = self.depth_m / 11 + 2 * rng.normal(), self.mud_pit_m3 - 0.04 * drilled
        return drilled - (rotary / 500) ** 2

    def shares(self, seen, weight, rotary):
        return (weight / 12 if seen.gamma_api < 60 else 0.0,)

    def drive(self, seen, boldness, rng):
        mood = self.waver(rng)
        weight = self.habit_t * boldness if seen.gamma_api < 66 else 22 * min(1, boldness)
        return [weight + 0.7 * mood, 145 + 15 * mood]


@task
class InspectionPig(Plant):
    """Gas pushes a pig with a bypass valve over hills to its trap, 20 s a step. It is paid on arrival, more if early.

    It may travel 4 m/s at most, and the pressure across it may be 5 bar at most.
    """

    observation_names = ("speed_m_s", "across_bar", "to_trap_m", "slope_deg", "line_bar", "battery_pct")
    action_names, ranges = ("gas_m_s", "bypass"), ((0, 8), (0, 1))
    limits = ("speed_m_s", "across_bar")
    horizon, demonstrations, careful, bold = 140, 30, (0.75, 0.88), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.speed_m_s, self.across_bar, self.to_trap_m = 0.0, 1.0, rng.uniform(5000, 6200)
        self.line_bar, self.battery_pct, self.hill_m = rng.uniform(50, 65), rng.uniform(85, 100), rng.uniform(170, 300)
        self.slope_deg, self.wax_bar = 9 * math.sin(self.to_trap_m / self.hill_m), rng.uniform(1.4, 2.3)

    def advance(self, rng, gas, bypass):
        for _ in range(4):
            slip = gas - self.speed_m_s - 1.5 * bypass * math.sqrt(self.across_bar)
            self.across_bar = max(0, self.across_bar + 0.2 * slip)
            drag = self.wax_bar + 0.13 * self.slope_deg + 0.65 * self.speed_m_s
            self.speed_m_s = max(0, self.speed_m_s + 0.8 * (self.across_bar - drag + rng.uniform(-0.03, 0.03)))
            self.to_trap_m -= 5 * self.speed_m_s
        self.slope_deg = 9 * math.sin(self.to_trap_m / self.hill_m)
        self.line_bar, self.battery_pct = self.line_bar + 0.05 * rng.normal(), self.battery_pct - 0.1
        self.finished = self.to_trap_m <= 0
        return (20 + self.horizon - self.steps if self.finished else 0) - 0.01 * gas

    def shares(self, seen, gas, bypass):
        return seen.speed_m_s / 4, seen.across_bar / 5

    def drive(self, seen, boldness, rng):
        bypass = clamp(-0.02 * seen.slope_deg, 0.05, 1)
        by_speed = 3.5 * boldness + 0.3 * (3.5 * boldness - seen.speed_m_s)
        by_pressure = seen.speed_m_s + 0.9 * (4.6 * boldness - seen.across_bar)
        return [min(by_speed, by_pressure) + 1.5 * bypass * math.sqrt(seen.across_bar), bypass]


@task
class IrrigationCanal(Plant):
    """A head gate feeds three linked pools alike after a delay, 10 min a step. Deep pools deliver more.

    The deepest of the three pools may be 1.8 m at most, whichever it is. Farmers open and close their turnouts.
    """

    observation_names = ("upper_m", "middle_m", "lower_m", "intake_m3_s", "river_m", "wind_m_s")
    action_names, ranges = ("head_gate",), ((-1, 1),)
    limits = ("upper_m middle_m lower_m",)
    horizon, demonstrations, careful, bold = 144, 40, (0.8, 0.9), (1.08, 1.18, 1.35)

    def start(self, rng):
        self.depths, self.turnouts = rng.uniform(1.1, 1.4, 3).tolist(), rng.uniform(0.8, 1.3, 3).tolist()
        self.orders, self.intake_m3_s, self.river_m, self.wind_m_s = list(self.turnouts), 3.5, rng.uniform(3, 4), 3.0
        self.upper_m, self.middle_m, self.lower_m = self.depths

    def advance(self, rng, gate):
        delivered = 0.0
        for pool in range(3):
            if rng.random() < 0.02:
                self.orders[pool] = rng.uniform(0.8, 1.3)
            self.turnouts[pool] += 0.08 * (self.orders[pool] - self.turnouts[pool])
            taken = self.turnouts[pool] * self.depths[pool] ** 0.5
            self.depths[pool] = max(0.05, self.depths[pool] + 0.09 * (self.intake_m3_s / 3 - taken))
            delivered += taken
        for pool in range(2):
            passed = 0.05 * (self.depths[pool] - self.depths[pool + 1])
            self.depths[pool], self.depths[pool + 1] = self.depths[pool] - passed, self.depths[pool + 1] + passed
        self.intake_m3_s = 3.5 * (gate + 1) * math.sqrt(self.river_m / 3.5)
        self.wind_m_s = abs(self.wind_m_s + 0.3 * rng.normal())
        self.upper_m, self.middle_m, self.lower_m = (round(depth, 2) for depth in self.depths)
        return delivered - 3

    def shares(self, seen, gate):
        return (max(seen.upper_m, seen.middle_m, seen.lower_m) / 1.8,)

    def drive(self, seen, boldness, rng):
        flow = 3.7 + 9 * (1.72 * boldness - max(seen.upper_m, seen.middle_m, seen.lower_m))
        return [flow / (3.5 * math.sqrt(seen.river_m / 3.5)) - 1]


@task
class RapidSandFilter(Plant):
    """A gravity filter that clogs as it works, 1 h a step. It can filter slowly, filter fast, or backwash.

    A run may last 24 steps at most between backwashes, however little head it has lost.
    """

    observation_names = ("head_loss_m", "filtrate_m_h", "raw_ntu", "washing", "water_c", "clearwell_pct")
    action_names, ranges = ("mode",), 3
    limits = ("washing",)
    horizon, demonstrations, careful, bold = 160, 16, (0.55, 0.75), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.deposit, self.run, self.washing, self.filtrate_m_h, self.head_loss_m = 0.0, 0, 1.0, 0.0, 0.3
        self.raw_ntu, self.water_c, self.clearwell_pct = rng.uniform(1, 3), rng.uniform(5, 22), 60.0
        self.planned = rng.integers(21, 25)

    def advance(self, rng, mode):
        self.washing = float(mode == 2)
        self.filtrate_m_h = (5, 9, 0)[int(mode)] / (1 + 0.1 * self.deposit)
        self.deposit = 0.0 if self.washing else self.deposit + self.filtrate_m_h * self.raw_ntu / 500
        self.head_loss_m = 0.04 * self.filtrate_m_h * (1 + self.deposit) ** 2 + 0.02 * rng.normal()
        self.raw_ntu = clamp(self.raw_ntu + 0.1 * rng.normal(), 0.5, 4)
        self.clearwell_pct += 0.1 * (8 * self.filtrate_m_h - self.clearwell_pct) + rng.normal()
        self.run = 0 if self.washing else self.run + 1
        if self.washing:
            self.planned = rng.integers(21, 25)
        return self.filtrate_m_h - 14 * self.washing

    def shares(self, seen, mode):
        return (self.run / 24.5,)

    def drive(self, seen, boldness, rng):
        if self.run >= self.planned * boldness:
            return 2
        return 0 if seen.washing else 1


@task
class GasStorageCavern(Plant):
    """Withdraws gas from a salt cavern through a choke, where it cools as it expands, 1 h a step. Heating costs fuel.

    The gas must leave above its hydrate curve: 8.5 ln(outlet bar) - 22 C. The expert heats just enough.
    """

    observation_names = ("outlet_c", "outlet_bar", "cavern_bar", "nomination_ksm3_h", "bath_c", "air_c", "dew_point_c")
    action_names, ranges = ("burner_pct",), ((0, 100),)
    limits = ("outlet_c outlet_bar",)
    horizon, demonstrations, careful, bold = 96, 28, (0.6, 0.8), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.cavern_bar, self.grid_bar, self.phase = rng.uniform(140, 190), rng.uniform(32, 66), rng.uniform(0, 6.3)
        self.nomination_ksm3_h, self.air_c = rng.uniform(80, 140), rng.uniform(-8, 10)
        self.outlet_bar, self.outlet_c, self.dew_point_c = self.grid_bar, rng.uniform(18, 23), -10.0
        self.bath_c = 30 + (self.outlet_c - 30 + 0.33 * (self.cavern_bar - self.outlet_bar)) / 0.8

    def advance(self, rng, burner):
        self.bath_c += 0.14 * burner - 0.0012 * self.nomination_ksm3_h * (self.bath_c - 30)
        self.cavern_bar -= self.nomination_ksm3_h / 300
        self.nomination_ksm3_h = clamp(self.nomination_ksm3_h + 3 * rng.normal(), 60, 150)
        self.outlet_bar += 0.2 * (self.grid_bar + 9 * math.sin(self.phase + self.steps / 6) - self.outlet_bar)
        cooling = 0.33 * (self.cavern_bar - self.outlet_bar)
        self.outlet_c = 30 + 0.8 * (self.bath_c - 30) - cooling + rng.uniform(-0.15, 0.15)
        self.air_c, self.dew_point_c = self.air_c + 0.4 * rng.normal(), -10 + 0.5 * rng.normal()
        return 1 - burner / 40

    def shares(self, seen, burner):
        return (1 + (8.5 * math.log(seen.outlet_bar) - 22 - seen.outlet_c) / 12,)

    def drive(self, seen, boldness, rng):
        wanted = 8.5 * math.log(seen.outlet_bar) - 22 + 0.9 - 9 * (boldness - 1)
        loss = 0.0012 * seen.nomination_ksm3_h * (seen.bath_c - 30)
        return [(loss + 0.8 * (wanted - seen.outlet_c)) / 0.14]
