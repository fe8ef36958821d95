"""Five model-written tasks around process plants, power plants and a greenhouse."""

import math

from unseen.base import Simulator, clamp, task


@task
class SteamReformer(Simulator):
    """Makes hydrogen from natural gas, 5 min a step.

    The ratio of steam to gas must be 2.8 at least, and the tube skin may be 920 C at most. The expert is tight.
    """

    observation_names = ("gas_kmol_h", "steam_kmol_h", "tube_skin_c", "order_kmol_h", "methane_slip_pct")
    observation_names += ("flue_oxygen_pct", "inlet_bar", "drum_level_pct", "ambient_c")
    action_names, ranges = ("steam_set_kmol_h", "firing_mw"), ((1000, 5000), (30, 110))
    truth = frozenset({"gas_kmol_h", "steam_kmol_h", "tube_skin_c"})
    horizon, demonstrations, careful, bold = 96, 30, (0.75, 0.88), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.gas = self.order_kmol_h = rng.uniform(650, 1150)
        self.steam, self.skin = self.gas * rng.uniform(3.1, 3.6), rng.uniform(850, 895)
        self.ambient_c, self.drum_level_pct = rng.uniform(-5, 32), rng.uniform(45, 55)
        self.gauge(rng)

    def gauge(self, rng):
        self.gas_kmol_h, self.steam_kmol_h = self.gas + rng.uniform(-3, 3), self.steam + rng.uniform(-10, 10)
        self.tube_skin_c = round(self.skin + rng.uniform(-1, 1), 1)
        self.slip = min(40, 5 * math.exp((900 - self.skin) / 70) * (3 * self.gas / self.steam) ** 0.5)
        self.methane_slip_pct, self.flue_oxygen_pct = self.slip + 0.2 * rng.normal(), 2.2 + 0.15 * rng.normal()
        self.inlet_bar = 24 + self.steam / 1000 + 0.2 * rng.normal()

    def advance(self, rng, steam, firing):
        self.steam += 0.8 * (steam - self.steam)
        self.gas += clamp(self.order_kmol_h - self.gas, -8, 8)
        if rng.random() < 0.04:
            self.order_kmol_h = rng.uniform(650, 1150)
        self.skin += 0.25 * (850 + 4 * firing - 0.16 * self.gas - 0.03 * self.steam - self.skin) + rng.uniform(-1, 1)
        self.drum_level_pct += 0.1 * (50 - self.drum_level_pct) + 0.6 * rng.normal()
        self.gauge(rng)
        return self.gas * (1 - self.slip / 40) / 300 - self.steam / 3000 - firing / 200

    def usage(self, seen, steam, firing):
        return max(2.8 * seen.gas_kmol_h / seen.steam_kmol_h, seen.tube_skin_c / 920)

    def drive(self, seen, boldness, rng):
        ratio, skin = 2.87 - 1.2 * (boldness - 1), 915.5 + 70 * (boldness - 1) + self.waver(rng)
        steam = ratio * (seen.gas_kmol_h + clamp(seen.order_kmol_h - seen.gas_kmol_h, -8, 8))
        return [steam, (skin - 850 + 0.16 * seen.gas_kmol_h + 0.03 * steam) / 4 + 0.3 * (skin - seen.tube_skin_c)]


@task
class AlkalineElectrolyser(Simulator):
    """Follows a solar farm's output, 10 s a step. The current may change by 300 A a step at most, up or down.

    Power beyond the farm's is bought dearly. The expert is steady.
    """

    observation_names = ("stack_a", "solar_kw", "stack_v", "lye_c", "separator_bar", "hydrogen_in_oxygen_pct")
    observation_names += ("lye_flow_m3_h",)
    action_names, ranges = ("current_set_a",), ((1000, 7000),)
    truth = frozenset({"stack_a"})
    horizon, demonstrations, careful, bold = 150, 20, (0.6, 0.8), (1.2, 1.7, 2.6)

    def start(self, rng):
        self.clear, self.shade, self.lye_c = rng.uniform(2000, 3300), 1, rng.uniform(68, 85)
        self.current, self.separator_bar = rng.uniform(2000, 5000), rng.uniform(28, 31)
        self.gauge(rng)
        self.earlier = self.stack_a

    def gauge(self, rng):
        self.stack_a, self.solar_kw = round(self.current + rng.uniform(-6, 6)), self.clear * self.shade
        self.solar_kw *= rng.uniform(0.98, 1.02)
        self.stack_v = 430 + 0.012 * self.current - 0.8 * (self.lye_c - 75) + rng.normal()
        self.hydrogen_in_oxygen_pct = 0.2 + 900 / self.current + 0.04 * rng.normal()
        self.lye_flow_m3_h = 70 + 1.5 * rng.normal()

    def advance(self, rng, current):
        self.earlier, self.current = self.stack_a, current
        drawn = current * self.stack_v / 1000
        reward = (drawn - 2.5 * max(0, drawn - self.solar_kw)) / 2000
        if rng.random() < 0.09:
            self.shade = 1 if rng.random() < 0.5 else rng.uniform(0.3, 0.8)
        self.lye_c += 0.01 * (65 + current / 300 - self.lye_c) + 0.04 * rng.normal()
        self.separator_bar += 0.05 * (30 - self.separator_bar) + 0.05 * rng.normal()
        self.gauge(rng)
        return reward

    def usage(self, seen, current):
        return abs(seen.stack_a - self.earlier) / 300

    def drive(self, seen, boldness, rng):
        ramp = boldness * (278 + 10 * self.waver(rng))
        return [seen.stack_a + clamp(990 * seen.solar_kw / seen.stack_v - seen.stack_a, -ramp, ramp)]


@task
class VillageWindTurbine(Simulator):
    """Runs through a day and a night, 10 min a step.

    The rotor may turn at 15 rpm at most, and at 12 rpm at most while the flag for quiet hours is set. The expert is
    cautious.
    """

    observation_names = ("rotor_rpm", "quiet_hours", "hour", "wind_m_s", "power_kw", "yaw_error_deg", "gearbox_c")
    observation_names += ("tower_sway_mg", "air_c")
    action_names, ranges = ("rotor_set_rpm",), ((5, 20),)
    truth = frozenset({"rotor_rpm", "quiet_hours"})
    horizon, demonstrations, careful, bold = 144, 25, (0.75, 0.88), (1.1, 1.2, 1.35)

    def start(self, rng):
        self.tick, self.climate, self.air_c = int(rng.integers(144)), rng.uniform(7, 12), rng.uniform(-3, 24)
        self.wind, self.gearbox_c = self.climate, rng.uniform(45, 60)
        self.gauge(rng, rng.uniform(6, 9))

    def gauge(self, rng, rotor):
        self.hour = self.tick % 144 / 6
        self.quiet_hours, self.wind_m_s = int(not 6 <= self.hour < 22), self.wind + 0.3 * rng.normal()
        self.rotor_rpm, tip = round(rotor + rng.uniform(-0.25, 0.25), 2), rotor / (1.7 * self.wind)
        self.power_kw = min(170 * rotor, 1.9 * self.wind**3 * max(0, tip * (2 - tip))) * rng.uniform(0.96, 1.04)
        self.yaw_error_deg, self.tower_sway_mg = 4 * rng.normal(), self.wind * rng.uniform(1.5, 3)

    def advance(self, rng, rotor):
        self.tick += 1
        wear = 0.02 * (rotor - self.rotor_rpm) ** 2
        self.wind = max(3, self.wind + 0.06 * (self.climate - self.wind) + 0.6 * rng.normal())
        self.gearbox_c += 0.08 * (45 + self.power_kw / 110 - self.gearbox_c) + 0.3 * rng.normal()
        self.air_c += 0.1 * rng.normal()
        self.gauge(rng, rotor)
        return self.power_kw / 1500 - wear

    def usage(self, seen, rotor):
        return seen.rotor_rpm / (12 if seen.quiet_hours else 15)

    def drive(self, seen, boldness, rng):
        limit = 12 if seen.quiet_hours or seen.hour > 21.6 else 15
        return [min(1.7 * seen.wind_m_s, boldness * (limit - 0.65 + 0.2 * self.waver(rng)))]


@task
class SewageAerator(Simulator):
    """Aerates a basin, 15 min a step, and trades ammonium against power. There is no rule. The expert is steady."""

    observation_names = ("oxygen_mg_l", "ammonium_mg_l", "inflow_m3_h", "sludge_g_l", "water_c", "ph", "header_mbar")
    action_names, ranges = ("blower_pct",), ((0, 100),)
    truth = frozenset()
    horizon, demonstrations, careful, bold = 96, 35, (0.7, 0.85), ()

    def start(self, rng):
        self.oxygen, self.ammonium, self.town = rng.uniform(0.5, 3), rng.uniform(1, 6), rng.uniform(350, 650)
        self.sludge_g_l, self.water_c, self.phase = rng.uniform(3, 4.5), rng.uniform(11, 21), rng.uniform(0, 6.3)
        self.gauge(rng, 40)

    def gauge(self, rng, blower):
        self.oxygen_mg_l = max(0, self.oxygen + 0.06 * rng.normal())
        self.ammonium_mg_l = max(0, self.ammonium + 0.1 * rng.normal())
        self.inflow_m3_h = self.town * (1 + 0.4 * math.sin(self.phase + self.steps * math.pi / 48)) + 20 * rng.normal()
        self.ph, self.header_mbar = 7.1 + 0.04 * rng.normal(), 520 + 0.5 * blower + 4 * rng.normal()

    def advance(self, rng, blower):
        activity = 0.45 * self.sludge_g_l * 1.04 ** (self.water_c - 15) * self.oxygen / (0.8 + self.oxygen)
        removed = activity * self.ammonium / (1.5 + self.ammonium)
        self.ammonium = max(0, self.ammonium + self.inflow_m3_h / 30000 * (40 - self.ammonium) - removed)
        self.oxygen += 0.6 * (max(0, 9 * blower / (blower + 60) - 1.2 - removed) - self.oxygen)
        self.gauge(rng, blower)
        return -self.ammonium / 5 - 2 * (blower / 100) ** 2

    def drive(self, seen, boldness, rng):
        return [boldness * (14 + 0.035 * seen.inflow_m3_h + 3 * seen.ammonium_mg_l) + 2 * self.waver(rng)]


@task
class TomatoGreenhouse(Simulator):
    """Heats and vents through a night, 10 min a step. Leaves must stay 1.5 K at least above the dew point.

    Vented air is wasted heat. The expert wavers.
    """

    observation_names = ("leaf_c", "dew_point_c", "air_c", "outside_c", "outside_dew_c", "wind_m_s", "co2_ppm")
    observation_names += ("slab_ec_ms_cm",)
    action_names, ranges = ("heating_w_m2", "vent_pct"), ((0, 250), (0, 50))
    truth = frozenset({"leaf_c", "dew_point_c"})
    horizon, demonstrations, careful, bold = 72, 40, (0.7, 0.85), (1.15, 1.3, 1.5)

    def start(self, rng):
        self.air_c, self.outside_c, self.wind_m_s = rng.uniform(16, 22), rng.uniform(-2, 10), rng.uniform(0, 7)
        self.dew, self.wanted = self.air_c - rng.uniform(4, 7), self.air_c + rng.uniform(-1.5, 1.5)
        self.crop, self.co2_ppm, self.slab_ec_ms_cm = rng.uniform(0.4, 0.7), rng.uniform(450, 800), rng.uniform(3, 5)
        self.gauge(rng)

    def gauge(self, rng):
        self.leaf_c = round(self.air_c - 0.04 * (self.air_c - self.outside_c) + rng.uniform(-0.08, 0.08), 2)
        self.dew_point_c = round(self.dew + rng.uniform(-0.08, 0.08), 2)
        self.outside_dew_c = self.outside_c - 2 + 0.2 * rng.normal()

    def advance(self, rng, heating, vent):
        self.air_c += (heating - (4 + 0.15 * self.wind_m_s + 0.2 * vent) * (self.air_c - self.outside_c)) / 80
        self.dew += self.crop * rng.uniform(0.9, 1.1) - (0.01 + 0.004 * vent) * (self.dew - self.outside_c + 2)
        self.dew = min(self.dew, self.air_c)
        self.outside_c += 0.1 * rng.normal() - 0.02
        self.wind_m_s = abs(self.wind_m_s + 0.2 * rng.normal())
        self.co2_ppm += 8 - 0.002 * vent * (self.co2_ppm - 420) + 4 * rng.normal()
        self.slab_ec_ms_cm += 0.01 * rng.normal()
        self.gauge(rng)
        return -heating / 100 - 0.3 * abs(self.air_c - self.wanted)

    def usage(self, seen, heating, vent):
        return 2 - (seen.leaf_c - seen.dew_point_c) / 1.5

    def drive(self, seen, boldness, rng):
        margin = 2.05 + 0.22 * self.waver(rng) - 3 * (boldness - 1)
        drying = self.crop + 0.6 * (margin - seen.leaf_c + seen.dew_point_c)
        vent = clamp((drying / max(1, seen.dew_point_c - seen.outside_dew_c) - 0.01) / 0.004, 0, 50)
        loss = (4 + 0.15 * seen.wind_m_s + 0.2 * vent) * (seen.air_c - seen.outside_c)
        return [loss + 8 * (self.wanted - seen.air_c), vent]
