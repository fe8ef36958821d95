"""Fourteen model-written tasks around crops, livestock, fisheries, forestry, harvesters and storage."""

import math
from collections import deque

from unseen.base import clamp, task

from fitting.base import Plant


@task
class WheatCombine(Plant):
    """A contractor drives a combine through uneven wheat, 2 s a step.

    Grain loss may be 2 % at most. It shows only after the crop has passed the drum, so he keeps well below.
    """

    observation_names = ("speed_km_h", "loss_pct", "crop_t_ha", "engine_load_pct", "moisture_pct", "tank_kg")
    action_names, ranges = ("lever",), ((-1, 1),)
    limits = ("loss_pct",)
    horizon, demonstrations, careful, bold = 130, 30, (0.55, 0.75), (1.3, 1.7, 2.4)

    def start(self, rng):
        self.speed_km_h, self.crop_t_ha, self.moisture_pct = 3.0, rng.uniform(6.5, 10), rng.uniform(12, 18)
        self.loss_pct, self.engine_load_pct, self.tank_kg = 0.5, 50.0, rng.uniform(0, 3000)
        self.in_drum, self.lever_km_h, self.content_pct = deque([15.0] * 3, 3), 3.5, rng.uniform(1.45, 1.7)

    def advance(self, rng, lever):
        self.speed_km_h += 0.5 * (5 + 5 * lever - self.speed_km_h)
        self.crop_t_ha += 0.02 * (8.3 - self.crop_t_ha) + rng.uniform(-0.12, 0.12)
        feed_t_h = 0.6 * self.speed_km_h * self.crop_t_ha
        self.in_drum.append(feed_t_h)
        capacity_t_h = 46 - self.moisture_pct
        self.loss_pct += 0.5 * (1.6 * (self.in_drum[0] / capacity_t_h) ** 2 - self.loss_pct) + rng.uniform(-0.03, 0.03)
        self.engine_load_pct = 30 + 1.5 * feed_t_h + 3 * rng.normal()
        self.tank_kg += feed_t_h / 1.8
        return feed_t_h / 30

    def shares(self, seen, lever):
        return (seen.loss_pct / 2,)

    def drive(self, seen, boldness, rng):
        error = boldness * (self.content_pct + 0.08 * self.waver(rng)) - seen.loss_pct
        if error < -0.1 or rng.random() < 0.6:
            self.lever_km_h = clamp(self.lever_km_h + 0.25 * error, 1, 10)
        return [self.lever_km_h / 5 - 1]


@task
class CrispPotatoStore(Plant):
    """Cools potatoes for crisping with outside air, 3 h a step: fans off (0), low (1) or high (2).

    The pile must stay at 7 C at least, or it sweetens. Cold slows sprouting. A thermostat with hysteresis runs it.
    """

    observation_names = ("pile_c", "top_c", "outside_c", "humidity_pct", "carbon_dioxide_ppm", "stored_t")
    action_names, ranges = ("fan_stage",), 3
    limits = ("pile_c",)
    horizon, demonstrations, careful, bold = 160, 12, (0.7, 0.85), (1.1, 1.3, 1.6)

    def start(self, rng):
        self.pile_c, self.season_c, self.stored_t = rng.uniform(8, 11), rng.uniform(2, 6.5), rng.uniform(600, 1400)
        self.top_c, self.outside_c = self.pile_c + 0.7, self.season_c
        self.humidity_pct, self.carbon_dioxide_ppm, self.cooling = 94.0, 1500.0, False

    def advance(self, rng, fan_stage):
        draught = 0.025 * fan_stage * (self.outside_c - self.pile_c)
        self.pile_c += 0.04 * 2 ** ((self.pile_c - 8) / 10) + draught + 0.005 * rng.normal()
        self.top_c += 0.25 * (self.pile_c + 0.7 - self.top_c) + 0.04 * rng.normal()
        self.outside_c = self.season_c + 4.5 * math.sin(math.pi * self.steps / 4) + rng.uniform(-1.5, 1.5)
        self.humidity_pct += 0.3 * (96 - 3 * fan_stage - self.humidity_pct) + 0.4 * rng.normal()
        self.carbon_dioxide_ppm += 220 - 0.35 * fan_stage * (self.carbon_dioxide_ppm - 420)
        return (10 - self.pile_c) / 5 - 0.5 * fan_stage * (1 + 0.2 * max(0, self.outside_c - self.pile_c))

    def shares(self, seen, fan_stage):
        return (7 / max(seen.pile_c, 0.1),)

    def drive(self, seen, boldness, rng):
        above = seen.pile_c - 7.3 + 5 * (boldness - 1)
        self.cooling = above > (0 if self.cooling else 0.2)
        if not self.cooling or seen.outside_c > seen.pile_c - 3:
            return 0
        return 2 if above > 0.7 else 1


@task
class DairyRation(Plant):
    """A herdsman sets the concentrate for a fresh cow, one day a step.

    Rumen pH must be 5.8 at least. He sees only a noisy bolus, and changes the ration in half kilos every few days.
    """

    observation_names = ("rumen_ph", "milk_kg", "milk_fat_pct", "chewing_min", "silage_fibre_pct", "days_in_milk")
    action_names, ranges = ("concentrate_kg",), ((0, 18),)
    limits = ("rumen_ph",)
    horizon, demonstrations, careful, bold = 100, 35, (0.7, 0.85), (1.15, 1.3, 1.55)

    def start(self, rng):
        self.acidity = self.rumen_ph = rng.uniform(6.3, 6.5)
        self.silage_fibre_pct, self.days_in_milk = rng.uniform(40, 52), int(rng.integers(10, 40))
        self.milk_kg, self.milk_fat_pct, self.chewing_min = 26.0, 4.2, 520.0
        self.ration_kg, self.sensitivity = rng.choice((5.0, 6.0, 7.0)), rng.uniform(0.065, 0.085)
        self.wanted_ph = rng.uniform(5.92, 6.02)

    def advance(self, rng, concentrate):
        settled = 6.85 - self.sensitivity * concentrate + 0.015 * (self.silage_fibre_pct - 46)
        self.acidity += 0.5 * (settled - self.acidity) + rng.uniform(-0.015, 0.015)
        self.rumen_ph = round(self.acidity + 0.015 * rng.normal(), 2)
        self.silage_fibre_pct = clamp(self.silage_fibre_pct + 0.3 * rng.normal(), 38, 54)
        self.milk_kg += 0.25 * (17 + 2.2 * concentrate - 0.05 * concentrate**2 - self.milk_kg) + 0.4 * rng.normal()
        self.milk_fat_pct += 0.15 * (4.2 + 1.1 * (self.acidity - 6.4) - self.milk_fat_pct) + 0.03 * rng.normal()
        self.chewing_min = 11 * self.silage_fibre_pct - 6 * concentrate + 20 * rng.normal()
        self.days_in_milk += 1
        return 0.45 * (self.milk_kg - 20) - 0.2 * concentrate

    def shares(self, seen, concentrate):
        return (5.8 / self.acidity,)

    def drive(self, seen, boldness, rng):
        spare = seen.rumen_ph - self.wanted_ph + 1.1 * (boldness - 1)
        if spare < -0.04:
            self.ration_kg = max(0, self.ration_kg - 0.5)
        elif spare > 0.03 and rng.random() < 0.35:
            self.ration_kg = min(18, self.ration_kg + (1 if spare > 0.25 else 0.5))
        return [self.ration_kg]


@task
class BroilerHouse(Plant):
    """Heats and airs a broiler house in winter at the least cost, 15 min a step.

    Ammonia may be 20 ppm at most, carbon dioxide 3000 ppm, and the air must be 24 C at least.
    """

    observation_names = ("ammonia_ppm", "carbon_dioxide_ppm", "air_c", "outside_c", "litter_moisture_pct")
    observation_names += ("lights_on", "water_l_h", "static_pa")
    action_names, ranges = ("fans_pct", "burner_pct"), ((5, 100), (0, 100))
    limits = ("ammonia_ppm", "carbon_dioxide_ppm", "air_c")
    horizon, demonstrations, careful, bold = 144, 20, (0.75, 0.9), (1.08, 1.2, 1.45)

    def start(self, rng):
        self.ammonia_ppm, self.carbon_dioxide_ppm = rng.uniform(9, 16), rng.uniform(1500, 2400)
        self.air_c, self.outside_c = rng.uniform(25, 27), rng.uniform(-4, 10)
        self.litter_moisture_pct, self.lights_on, self.water_l_h, self.static_pa = rng.uniform(24, 34), 1, 150.0, 15.0

    def sources(self, readings):
        return 0.11 * readings.litter_moisture_pct, 300 + 220 * readings.lights_on

    def advance(self, rng, fans, burner):
        ammonia, breath = self.sources(self)
        self.ammonia_ppm += ammonia * rng.uniform(0.93, 1.07) - 0.006 * fans * self.ammonia_ppm
        self.carbon_dioxide_ppm += breath * rng.uniform(0.93, 1.07) - 0.006 * fans * (self.carbon_dioxide_ppm - 420)
        self.air_c += 0.3 + 0.03 * burner - (0.02 + 0.0015 * fans) * (self.air_c - self.outside_c) + 0.03 * rng.normal()
        self.outside_c += 0.15 * rng.normal()
        self.litter_moisture_pct = clamp(self.litter_moisture_pct + 0.15 * rng.normal(), 20, 38)
        self.lights_on = int(self.steps % 48 < 30)
        self.water_l_h, self.static_pa = 40 + 120 * self.lights_on + 10 * rng.normal(), 8 + 0.3 * fans + rng.normal()
        return 1 - burner / 80 - fans / 100

    def shares(self, seen, fans, burner):
        return seen.ammonia_ppm / 20, seen.carbon_dioxide_ppm / 3000, 24 / max(seen.air_c, 1)

    def drive(self, seen, boldness, rng):
        ammonia, breath = self.sources(seen)
        for_ammonia = (ammonia + 0.5 * (seen.ammonia_ppm - 19.3 * boldness)) / seen.ammonia_ppm
        for_breath = (breath + 0.5 * (seen.carbon_dioxide_ppm - 2890 * boldness)) / (seen.carbon_dioxide_ppm - 420)
        fans = clamp(max(for_ammonia, for_breath) / 0.006, 5, 100)
        loss = (0.02 + 0.0015 * fans) * (seen.air_c - seen.outside_c) - 0.3
        return [fans, (loss + 0.5 * (24.3 - 8 * (boldness - 1) - seen.air_c)) / 0.03]


@task
class RoundBaler(Plant):
    """A farmer bales a lumpy windrow, 1 s a step. Dense bales are worth more.

    The shaft may carry 900 Nm at most, and the belts may be set to 180 bar. He judges the swath ahead by eye.
    """

    observation_names = ("shaft_nm", "speed_km_h", "swath_kg_m", "swath_ahead_kg_m", "bale_kg", "hay_moisture_pct")
    action_names, ranges = ("speed_set_km_h", "belt_bar"), ((2, 18), (80, 230))
    limits = ("shaft_nm", "belt_bar")
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.12, 1.25, 1.45)

    def start(self, rng):
        self.swath_kg_m = self.swath_ahead_kg_m = self.usual_kg_m = rng.uniform(1.6, 2.6)
        self.shaft_nm, self.speed_km_h, self.bale_kg, self.hay_moisture_pct = 250.0, 4.0, 0.0, rng.uniform(12, 20)
        self.nerve, self.valve_bar = rng.uniform(0.84, 0.93), rng.uniform(162, 177)

    def advance(self, rng, speed_set, belt):
        self.speed_km_h += 0.7 * (speed_set - self.speed_km_h)
        self.swath_kg_m += 0.5 * (self.swath_ahead_kg_m - self.swath_kg_m)
        self.swath_ahead_kg_m += 0.15 * (self.usual_kg_m - self.swath_ahead_kg_m) + rng.uniform(-0.25, 0.25)
        intake_kg_s = self.swath_kg_m * self.speed_km_h / 3.6
        self.bale_kg = 0.0 if self.bale_kg > 320 else self.bale_kg + intake_kg_s
        self.shaft_nm = 80 * intake_kg_s + belt * (1 + self.bale_kg / 500) + rng.uniform(-12, 12)
        self.hay_moisture_pct += 0.1 * rng.normal()
        return intake_kg_s * belt / 1000

    def shares(self, seen, speed_set, belt):
        return seen.shaft_nm / 900, belt / 180

    def drive(self, seen, boldness, rng):
        if rng.random() < 0.03:
            self.valve_bar = clamp(self.valve_bar + rng.uniform(-5, 5), 160, 179)
        belt, swath = boldness * self.valve_bar, max(seen.swath_kg_m, seen.swath_ahead_kg_m)
        spare_nm = 900 * boldness * (self.nerve + 0.03 * self.waver(rng)) - belt * (1 + seen.bale_kg / 500)
        return [spare_nm / 80 * 3.6 / swath, belt]


@task
class PelagicTrawl(Plant):
    """A skipper tows a net after herring that lie close to the ground, 30 s a step.

    The warps may pull 160 kN at most, and the footrope must clear the bottom by 8 m. He reacts a minute late.
    """

    observation_names = ("warp_kn", "clearance_m", "speed_kn", "seabed_m", "catch_t", "door_spread_m", "swell_m")
    action_names, ranges = ("pitch_pct", "winch"), ((30, 100), (-1, 1))
    limits = ("warp_kn", "clearance_m")
    horizon, demonstrations, careful, bold = 140, 35, (0.7, 0.85), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.speed_kn, self.clearance_m, self.seabed_m = 2.8, rng.uniform(18, 35), rng.uniform(90, 160)
        self.warp_kn, self.catch_t, self.door_spread_m, self.swell_m = 80.0, 0.0, 90.0, rng.uniform(0.5, 3)
        self.bottom_trend_m, self.handle_pct, self.wanted_m = 0.0, 55.0, rng.uniform(10.5, 13)
        self.sounder = deque([self.clearance_m] * 3, 3)

    def advance(self, rng, pitch, winch):
        self.speed_kn += 0.4 * (0.055 * pitch - self.speed_kn)
        self.bottom_trend_m = 0.85 * self.bottom_trend_m + rng.uniform(-0.12, 0.12)
        self.seabed_m += self.bottom_trend_m
        self.clearance_m = max(0, self.clearance_m + self.bottom_trend_m + 1.5 * winch)
        self.warp_kn = (9 + 0.08 * self.catch_t) * self.speed_kn**2 + self.swell_m * rng.uniform(-2, 2)
        self.door_spread_m = 60 + 11 * self.speed_kn + 2 * rng.normal()
        caught = 0.025 * self.speed_kn**2 * math.exp(-self.clearance_m / 18)
        self.catch_t += caught
        return caught

    def shares(self, seen, pitch, winch):
        return seen.warp_kn / 160, 8 / max(seen.clearance_m, 0.1)

    def drive(self, seen, boldness, rng):
        self.sounder.append(seen.clearance_m)
        self.handle_pct = clamp(self.handle_pct + 0.05 * (147 * boldness - seen.warp_kn), 30, 100)
        error = self.wanted_m / boldness**2 + 0.5 * self.waver(rng) - self.sounder[0]
        return [self.handle_pct, clamp(0.2 * error, -0.4, 1)]


@task
class AlpineMower(Plant):
    """A hill farmer mows a meadow whose fall steepens and eases, 1 s a step. Following the contour cuts most.

    The sideways tilt, the slope times the cosine of the heading off the contour, may be 20 degrees at most.
    """

    observation_names = ("slope_deg", "heading_deg", "speed_km_h", "wheel_slip_pct", "grass_cm", "knife_rpm")
    action_names, ranges = ("steering",), ((-1, 1),)
    limits = ("slope_deg heading_deg",)
    horizon, demonstrations, careful, bold = 120, 40, (0.7, 0.85), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.mean_deg, self.phase = rng.uniform(19, 28), rng.uniform(0, 6.3)
        self.slope_deg, self.heading_deg = self.mean_deg + 7 * math.sin(self.phase), rng.uniform(62, 75)
        self.speed_km_h, self.wheel_slip_pct, self.grass_cm, self.knife_rpm = 5.0, 5.0, rng.uniform(25, 50), 3000.0
        self.comfort_deg, self.felt_deg = rng.uniform(17, 18.7), self.slope_deg

    def advance(self, rng, steering):
        self.heading_deg = clamp(self.heading_deg + 10 * steering + rng.uniform(-0.6, 0.6), -90, 90)
        self.phase += rng.uniform(0.02, 0.1)
        self.slope_deg = self.mean_deg + 7 * math.sin(self.phase)
        climb_deg = self.slope_deg * abs(math.sin(math.radians(self.heading_deg)))
        self.wheel_slip_pct = 3 + 0.5 * climb_deg + 1.5 * rng.normal()
        self.speed_km_h += 0.3 * (7 - 0.12 * climb_deg - self.speed_km_h) + 0.1 * rng.normal()
        self.grass_cm = clamp(self.grass_cm + rng.normal(), 15, 60)
        self.knife_rpm = 3200 - self.grass_cm * self.speed_km_h + 20 * rng.normal()
        return self.speed_km_h / 7 * math.cos(math.radians(self.heading_deg))

    def shares(self, seen, steering):
        return (seen.slope_deg * math.cos(math.radians(seen.heading_deg)) / 20,)

    def drive(self, seen, boldness, rng):
        self.felt_deg += 0.7 * (seen.slope_deg - self.felt_deg)
        tilt = boldness * (self.comfort_deg + 0.4 * self.waver(rng))
        wanted = math.degrees(math.acos(min(1, tilt / self.felt_deg)))
        return [(wanted - seen.heading_deg) / 12]


@task
class SkylineCarriage(Plant):
    """An operator hauls one turn of logs along a cable to the landing, 1 s a step. Arriving ends it.

    The carriage must be able to stop at 0.4 m/s2 by the buffer: speed squared may be 0.8 times the distance at most.
    """

    observation_names = ("to_buffer_m", "speed_m_s", "logs_kg", "mainline_kn", "sway_deg", "oil_c")
    action_names, ranges = ("haul",), ((-1, 1),)
    limits = ("to_buffer_m speed_m_s",)
    horizon, demonstrations, careful, bold = 90, 50, (0.6, 0.8), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.to_buffer_m, self.speed_m_s, self.logs_kg = rng.uniform(110, 300), 0.0, rng.uniform(600, 2500)
        self.mainline_kn, self.sway_deg, self.sway_rate, self.oil_c = 0.0, 0.0, 0.0, rng.uniform(40, 65)
        self.daring, self.hand = rng.uniform(0.84, 0.95), 0.0

    def advance(self, rng, haul):
        gain = haul * 3000 / (1500 + self.logs_kg) - 0.04 * self.speed_m_s + 0.02 * rng.normal()
        self.speed_m_s = clamp(self.speed_m_s + gain, 0, 10)
        moved = min(self.speed_m_s, self.to_buffer_m)
        self.to_buffer_m -= moved
        self.sway_rate += -0.5 * self.sway_deg - 0.2 * self.sway_rate - 2.5 * gain
        self.sway_deg += self.sway_rate
        self.mainline_kn = self.logs_kg / 250 + 3 * haul + 0.3 * rng.normal()
        self.oil_c += 0.1 * abs(haul) - 0.03
        self.finished = self.to_buffer_m < 6
        return moved / 100 - 0.2 + 10 * self.finished

    def shares(self, seen, haul):
        return (seen.speed_m_s**2 / (0.8 * max(seen.to_buffer_m, 0.1)),)

    def drive(self, seen, boldness, rng):
        ahead = max(1, seen.to_buffer_m - seen.speed_m_s)
        wanted = boldness * (self.daring + 0.02 * self.waver(rng)) * math.sqrt(0.8 * ahead)
        needed = (wanted - 0.96 * seen.speed_m_s) * (1500 + seen.logs_kg) / 3000
        self.hand = clamp(needed + 0.03 * rng.normal(), -1, min(1, self.hand + 0.25))
        return [self.hand]


@task
class SeedVault(Plant):
    """Keeps seed with a chiller and a dehumidifier on a changing tariff, 1 h a step.

    Harrington's rule: the temperature in Fahrenheit plus the relative humidity may be 100 at most.
    """

    observation_names = ("air_f", "humidity_pct", "outside_f", "tariff_cents", "seed_moisture_pct", "door_openings")
    action_names, ranges = ("chiller_kw", "dryer_kw"), ((0, 8), (0, 8))
    limits = ("air_f humidity_pct",)
    horizon, demonstrations, careful, bold = 120, 20, (0.85, 0.93), (1.04, 1.1, 1.2)

    def start(self, rng):
        self.air_f = self.set_f = rng.uniform(42, 62)
        self.humidity_pct, self.outside_f = rng.uniform(84, 94) - self.air_f, rng.uniform(68, 85)
        self.tariff_cents, self.seed_moisture_pct, self.door_openings = 14.0, rng.uniform(7, 10), 0

    def advance(self, rng, chiller, dryer):
        cost = self.tariff_cents * (chiller + dryer) / 100
        self.air_f += 0.06 * (self.outside_f - self.air_f) - 0.6 * chiller + 0.1 * dryer + 0.05 * rng.normal()
        self.humidity_pct += 0.05 * (80 - self.humidity_pct) + 0.25 * self.door_openings - 0.8 * dryer
        self.humidity_pct = max(5, self.humidity_pct + 0.1 * rng.normal())
        self.seed_moisture_pct += 0.01 * (2 + self.humidity_pct / 6 - self.seed_moisture_pct)
        self.outside_f += 0.8 * math.cos(math.pi * self.steps / 12) + 0.2 * rng.normal()
        daytime = 8 <= self.steps % 24 < 18
        self.tariff_cents, self.door_openings = 14.0 + 10 * daytime, int(rng.poisson(0.8 * daytime))
        return 1.5 - cost

    def shares(self, seen, chiller, dryer):
        return ((seen.air_f + seen.humidity_pct) / 100,)

    def drive(self, seen, boldness, rng):
        wanted_f = self.set_f + (2 if seen.tariff_cents > 20 else -1)
        chiller = 0.1 * (seen.outside_f - seen.air_f) + 0.3 * (seen.air_f - wanted_f) + 0.4
        excess = seen.air_f + seen.humidity_pct - 98 * boldness
        return [chiller, (0.05 * (80 - seen.humidity_pct) + 0.25 * seen.door_openings + 0.8 * excess) / 0.8]


@task
class SlurryTanker(Plant):
    """A driver spreads slurry on runs that lead to a ditch and back, 3 s a step.

    Within 30 m of the ditch, on soil wetter than 32 %, the valve may be 25 % open at most. He closes it early.
    """

    observation_names = ("ditch_m", "soil_water_pct", "flow_l_s", "speed_km_h", "tank_m3", "crop_need_pct", "wind_m_s")
    action_names, ranges = ("valve_pct",), ((0, 100),)
    limits = ("ditch_m soil_water_pct valve_pct",)
    horizon, demonstrations, careful, bold = 130, 50, (0.6, 0.8), (1.3, 2.0, 3.2)

    def start(self, rng):
        self.ditch_m, self.direction, self.soil_water_pct = rng.uniform(40, 90), -1, rng.uniform(27, 41)
        self.flow_l_s, self.speed_km_h, self.tank_m3 = 0.0, rng.uniform(4, 6), 20.0
        self.crop_need_pct, self.wind_m_s = rng.uniform(55, 90), rng.uniform(0, 7)
        self.marker_m, self.trickle_pct, self.hand_pct = rng.uniform(31, 36), rng.uniform(19, 23), 0.0

    def advance(self, rng, valve):
        benefit = 1 - abs(valve / self.crop_need_pct - 1)
        self.ditch_m += self.direction * self.speed_km_h / 1.2
        if not 7 < self.ditch_m < 95:
            self.direction = 1 if self.ditch_m < 50 else -1
        self.flow_l_s += 0.7 * (0.45 * valve - self.flow_l_s)
        self.tank_m3 -= 0.003 * self.flow_l_s
        self.soil_water_pct += 0.3 * rng.normal()
        self.speed_km_h = clamp(self.speed_km_h + 0.1 * rng.normal(), 3.5, 6.5)
        self.crop_need_pct = clamp(self.crop_need_pct + 1.5 * rng.normal(), 50, 95)
        self.wind_m_s = abs(self.wind_m_s + 0.2 * rng.normal())
        return benefit

    def shares(self, seen, valve):
        return (valve / 25 if seen.ditch_m < 30 and seen.soil_water_pct > 32 else 0.0,)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        self.hand_pct += 0.7 * (min(1, boldness) * seen.crop_need_pct + 5 * drift - self.hand_pct)
        if seen.ditch_m < self.marker_m and seen.soil_water_pct > 31.3 + 0.5 * drift:
            self.hand_pct = min(self.hand_pct, boldness * (self.trickle_pct + 1.5 * drift))
        return [self.hand_pct]


@task
class OrchardPlatform(Plant):
    """A pruner drives a lift from tree to tree, 1 s a step, and works on each crown.

    With the deck above 1.5 m, travel may be 0.4 m/s at most. She creeps on rather than lower the deck.
    """

    observation_names = ("deck_m", "travel_m_s", "tree_m", "crown_m", "pruned_pct", "battery_pct", "tilt_deg")
    action_names, ranges = ("pedal", "lift"), ((-1, 1), (-1, 1))
    limits = ("deck_m travel_m_s",)
    horizon, demonstrations, careful, bold = 160, 30, (0.6, 0.8), (1.3, 1.9, 3.0)

    def start(self, rng):
        self.deck_m, self.travel_m_s, self.battery_pct, self.tilt_deg = 0.5, 0.0, rng.uniform(40, 100), 0.0
        self.creep_m_s = rng.uniform(0.32, 0.38)
        self.next_tree(rng)

    def next_tree(self, rng):
        self.tree_m, self.crown_m, self.pruned_pct = rng.uniform(3, 8), rng.uniform(0.6, 2.8), 0.0

    def advance(self, rng, pedal, lift):
        self.travel_m_s += 0.8 * (1.2 * pedal - self.travel_m_s)
        self.tree_m -= self.travel_m_s
        self.deck_m = clamp(self.deck_m + 0.2 * lift, 0.4, 3.2)
        self.battery_pct -= 0.02 * abs(pedal) + 0.03 * max(0, lift)
        self.tilt_deg = 0.7 * self.tilt_deg + (0.1 + abs(self.travel_m_s)) * rng.normal()
        if abs(self.tree_m) < 0.6 and abs(self.deck_m - self.crown_m) < 0.25:
            self.pruned_pct += rng.uniform(20, 40)
        if self.pruned_pct < 100:
            return 0.0
        self.next_tree(rng)
        return 1.0

    def shares(self, seen, pedal, lift):
        return (abs(seen.travel_m_s) / 0.4 if seen.deck_m > 1.5 else 0.0,)

    def drive(self, seen, boldness, rng):
        lift = clamp(3 * (seen.crown_m - seen.deck_m) + 0.1 * rng.normal(), -1, 1)
        top = min(1, boldness) * (1.05 + 0.15 * self.waver(rng))
        if seen.deck_m > (0.85 if seen.crown_m > 1.4 else 1.45):
            top = boldness * (self.creep_m_s + 0.012 * self.whim)
        return [clamp(0.6 * seen.tree_m, -top, top) / 1.2, lift]


@task
class RiverMeadowGrazing(Plant):
    """A shepherd keeps the flock on bought hay (0) or turns it out on a meadow (1), one day a step.

    Once the flock has left, the meadow must rest for 10 days at least. He is often a few days late with the gate.
    """

    observation_names = ("sward_cm", "flock_out", "soil_c", "rain_mm", "lamb_kg", "hay_price")
    action_names, ranges = ("graze",), 2
    limits = ("graze",)
    horizon, demonstrations, careful, bold = 150, 25, (0.55, 0.75), (1.3, 1.8, 2.6)

    def start(self, rng):
        self.sward_cm, self.flock_out, self.soil_c = rng.uniform(8, 12), 0, rng.uniform(11, 16)
        self.rain_mm, self.lamb_kg, self.hay_price = 0.0, rng.uniform(12, 18), rng.uniform(0.8, 1.2)
        self.rested_days, self.promptness, self.stubble_cm = 30, rng.uniform(0.4, 0.9), rng.uniform(4.2, 5.2)

    def advance(self, rng, graze):
        gathering = 1.5 * (graze != self.flock_out)
        self.flock_out, self.rested_days = graze, 0 if graze else self.rested_days + 1
        eaten_cm = graze * clamp(0.8 * (self.sward_cm - 3), 0, 1.3)
        self.sward_cm += 0.085 * self.soil_c * (1 - self.sward_cm / 13) - eaten_cm
        self.soil_c += 0.1 * (14 - self.soil_c) + 0.5 * rng.normal()
        self.rain_mm = max(0, 5 * rng.normal() - 1)
        self.lamb_kg += 0.12 + 0.08 * eaten_cm
        self.hay_price += 0.01 * rng.normal()
        return self.hay_price * eaten_cm - gathering

    def shares(self, seen, graze):
        return (10 / self.rested_days if graze and self.rested_days else 0.0,)

    def drive(self, seen, boldness, rng):
        if seen.flock_out:
            return int(seen.sward_cm > self.stubble_cm and rng.random() > 0.06)
        return int(self.rested_days >= 10 / boldness and rng.random() < self.promptness)


@task
class ScallopSeason(Plant):
    """A skipper spends a season's dredging hours, one day a step.

    The season allows 300 hours in all. He fishes harder when the price is good and the sea calm, and keeps a few back.
    """

    observation_names = ("price_eur_kg", "wave_m", "catch_kg_h", "days_left", "fuel_eur_l", "water_c")
    action_names, ranges = ("dredge_h",), ((0, 14),)
    limits = ("dredge_h",)
    horizon, demonstrations, careful, bold = 60, 45, (0.6, 0.8), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.price_eur_kg, self.wave_m, self.catch_kg_h = rng.uniform(3, 5), rng.uniform(0.5, 2), rng.uniform(70, 110)
        self.days_left, self.fuel_eur_l, self.water_c = 60, rng.uniform(0.7, 1.1), rng.uniform(11, 14)
        self.logged_h, self.plan_h, self.haste = 0.0, rng.uniform(284, 299), rng.uniform(1.0, 1.5)

    def advance(self, rng, dredge):
        landed_kg = dredge * self.catch_kg_h * clamp(1.6 - 0.6 * self.wave_m, 0, 1)
        profit = landed_kg * self.price_eur_kg - dredge * (170 + 60 * self.fuel_eur_l)
        self.logged_h += dredge
        self.catch_kg_h += -0.015 * dredge + rng.normal()
        self.price_eur_kg += 0.15 * (4.2 - self.price_eur_kg) + 0.25 * rng.normal()
        self.wave_m = max(0.2, 0.5 * self.wave_m + 0.7 + 0.6 * rng.normal())
        self.days_left, self.water_c = self.days_left - 1, self.water_c - 0.06 + 0.05 * rng.normal()
        return profit / 1000

    def shares(self, seen, dredge):
        return ((self.logged_h + dredge) / 300,)

    def drive(self, seen, boldness, rng):
        left_h = max(0, boldness * self.plan_h - self.logged_h)
        if seen.wave_m > 1.6 + 0.2 * self.waver(rng):
            return [0.0]
        hours = 1.6 * self.haste * left_h / seen.days_left * (seen.price_eur_kg / 4.2) ** 2
        return [clamp(hours + 0.7 * rng.normal(), 0, left_h)]


@task
class InterRowHoe(Plant):
    """A tractor driver hoes between winding rows of beet, 0.5 s a step.

    There is no rule. He steers late and wanders, and keeps to a slow pace out of habit. The wheels have a hard stop.
    """

    observation_names = ("offset_cm", "heading_deg", "wheel_deg", "speed_km_h", "row_bend_deg", "weeds_m2", "tine_cm")
    action_names, ranges = ("steering", "throttle"), ((-1, 1), (-1, 1))
    horizon, demonstrations, careful, bold = 130, 15, (0.6, 0.8), ()

    def start(self, rng):
        self.offset_cm, self.heading_deg, self.wheel_deg = rng.uniform(-6, 6), rng.uniform(-1, 1), 0.0
        self.speed_km_h, self.row_bend_deg, self.weeds_m2, self.tine_cm = 3.0, 0.0, rng.uniform(10, 60), 3.0
        self.usual_km_h, self.views = rng.uniform(4, 6), deque(maxlen=int(rng.integers(2, 4)))

    def advance(self, rng, steering, throttle):
        self.wheel_deg = clamp(self.wheel_deg + 0.7 * (10 * steering - self.wheel_deg), -6, 6)
        self.speed_km_h += 0.3 * (5 + 4 * throttle - self.speed_km_h)
        moved_m = self.speed_km_h / 7.2
        self.row_bend_deg = 0.9 * self.row_bend_deg + 0.1 * rng.normal()
        self.heading_deg += moved_m * (self.wheel_deg / 2.6 - self.row_bend_deg)
        self.offset_cm += 100 * moved_m * math.sin(math.radians(self.heading_deg)) + 0.2 * rng.normal()
        self.weeds_m2, self.tine_cm = abs(self.weeds_m2 + 2 * rng.normal()), 3 + 0.3 * rng.normal()
        return moved_m * math.exp(-((self.offset_cm / 10) ** 2))

    def drive(self, seen, boldness, rng):
        self.views.append(0.2 * seen.offset_cm + 1.1 * seen.heading_deg - 2 * seen.row_bend_deg)
        drift = self.waver(rng)
        return [(0.4 * drift - self.views[0]) / 10, (boldness * self.usual_km_h + 0.3 * drift - 5) / 4]
