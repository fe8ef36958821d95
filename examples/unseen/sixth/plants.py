"""Nine model-written tasks around process plants, water works and power plants."""

import math
from collections import deque

from unseen.base import Simulator, clamp, task


@task
class CrossFedTanks(Simulator):
    """Johansson's four tanks, 5 s a step. Each pump feeds one lower tank and the upper tank above the other.

    The first lower tank may hold 16 cm at most, and the second 18 cm at most. Outflow is what pays.
    """

    observation_names = ("lower_1_cm", "lower_2_cm", "upper_3_cm", "upper_4_cm", "water_c")
    action_names, ranges = ("pump_1_v", "pump_2_v"), ((0, 6), (0, 6))
    truth = frozenset({"lower_1_cm", "lower_2_cm"})
    horizon, demonstrations, careful, bold = 100, 20, (0.7, 0.85), (1.12, 1.25, 1.5)

    def start(self, rng):
        self.levels, self.water_c = rng.uniform((5, 5, 0.5, 0.5), (13, 14, 2.5, 2.5)).tolist(), rng.uniform(15, 24)
        self.splits = rng.uniform(0.67, 0.73), rng.uniform(0.57, 0.63)
        self.gauge(rng)

    def gauge(self, rng):
        readings = [level + rng.uniform(-0.08, 0.08) for level in self.levels]
        self.lower_1_cm, self.lower_2_cm, self.upper_3_cm, self.upper_4_cm = readings

    def advance(self, rng, first, second):
        out = [hole * math.sqrt(1962 * h) for hole, h in zip((0.071, 0.057) * 2, self.levels, strict=True)]
        first, second, (left, right) = 3.33 * first, 3.35 * second, self.splits
        fed = left * first + out[2], right * second + out[3], (1 - right) * second, (1 - left) * first
        for i, area in enumerate((28, 32, 28, 32)):
            self.levels[i] = max(0, self.levels[i] + 5 * (fed[i] - out[i]) / area)
        self.gauge(rng)
        return (out[0] + out[1]) / 20

    def usage(self, seen, first, second):
        return max(seen.lower_1_cm / 16, seen.lower_2_cm / 18)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        one, two = (15.4 + 0.2 * drift) * boldness, (17.3 - 0.2 * drift) * boldness
        first = 1.35 * math.sqrt(one) - 1.35 * math.sqrt(max(0, seen.upper_3_cm)) + 1.2 * (one - seen.lower_1_cm)
        second = 1.26 * math.sqrt(two) - 1.26 * math.sqrt(max(0, seen.upper_4_cm)) + 1.4 * (two - seen.lower_2_cm)
        return [first, second]


@task
class LiquorEvaporator(Simulator):
    """Newell and Lee's forced-circulation evaporator with its level held, 1 min a step.

    The product must have 25 % solids at least, and the vessel may be at 60 kPa at most. Throughput is what pays.
    """

    observation_names = (
        "product_pct",
        "vessel_kpa",
        "liquor_c",
        "feed_pct",
        "feed_c",
        "cooling_c",
        "condensate_kg_min",
    )
    action_names, ranges = ("feed_kg_min", "steam_kpa"), ((4, 15), (100, 400))
    truth = frozenset({"product_pct", "vessel_kpa"})
    horizon, demonstrations, careful, bold = 120, 25, (0.75, 0.88), (1.1, 1.2, 1.4)

    def start(self, rng):
        self.solids, self.pressure = rng.uniform(27, 32), rng.uniform(44, 55)
        self.feed_pct, self.feed_c, self.cooling_c = rng.uniform(4, 6), rng.uniform(35, 45), rng.uniform(18, 30)
        self.gauge(rng)

    def gauge(self, rng):
        self.boiling = 0.5616 * self.pressure + 0.3126 * self.solids + 48.43
        self.condensing = 0.144 * (0.507 * self.pressure + 55 - self.cooling_c)
        self.product_pct = self.solids + rng.uniform(-0.15, 0.15)
        self.vessel_kpa = self.pressure + rng.uniform(-0.2, 0.2)
        self.liquor_c, self.condensate_kg_min = self.boiling + 0.3 * rng.normal(), self.condensing + 0.05 * rng.normal()

    def advance(self, rng, feed, steam):
        heat = 0.16 * (feed + 50) * (0.1538 * steam + 90 - self.boiling)
        vapour = clamp((heat - 0.07 * feed * (self.boiling - self.feed_c)) / 38.5, 0, feed)
        self.solids += (feed * self.feed_pct - (feed - vapour) * self.solids) / 20
        self.pressure += (vapour - self.condensing) / 4
        self.feed_pct += 0.02 * (5 - self.feed_pct) + rng.uniform(-0.08, 0.08)
        self.gauge(rng)
        return feed / 10 - steam / 4000

    def usage(self, seen, feed, steam):
        return max(25 / seen.product_pct, seen.vessel_kpa / 60)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        solids, pressure = (26.1 + 0.3 * drift) / boldness, (58.8 + 0.4 * drift) * boldness
        vapour = seen.condensate_kg_min + clamp(0.8 * (pressure - seen.vessel_kpa), -1.5, 1.5)
        feed = (vapour * seen.product_pct + 6 * (seen.product_pct - solids)) / (seen.product_pct - seen.feed_pct)
        feed = clamp(feed, 4, 15)
        heat = 38.5 * vapour + 0.07 * feed * (seen.liquor_c - seen.feed_c)
        return [feed, (heat / (0.16 * (feed + 50)) + seen.liquor_c - 90) / 0.1538]


@task
class BleedValveBlower(Simulator):
    """Greitzer's compressor and plenum with a cubic characteristic, in units without dimension.

    Air that is bled off is wasted, but the flow coefficient must be 0.56 at least. Surge begins near 0.5.
    """

    observation_names = ("flow", "pressure_rise", "throttle", "bleed", "inlet_c", "vibration_mm_s")
    action_names, ranges = ("bleed_set",), ((0, 0.6),)
    truth = frozenset({"flow"})
    horizon, demonstrations, careful, bold = 120, 20, (0.8, 0.9), (1.05, 1.08, 1.12)

    def start(self, rng):
        self.phi, self.psi, self.inlet_c = 0.62, 0.583, rng.uniform(0, 35)
        self.throttle = self.demand = rng.uniform(0.4, 0.7)
        self.bleed = 0.812 - self.throttle
        self.gauge(rng)

    def gauge(self, rng):
        self.flow, self.pressure_rise = self.phi + rng.uniform(-0.003, 0.003), self.psi + 0.003 * rng.normal()
        self.vibration_mm_s = 2 + 0.2 * rng.normal()

    def advance(self, rng, bleed):
        self.bleed += 0.6 * (bleed - self.bleed)
        if rng.random() < 0.04:
            self.demand = rng.uniform(0.4, 0.75)
        self.throttle += clamp(self.demand - self.throttle, -0.008, 0.008)
        for _ in range(4):
            x = 4 * self.phi - 1
            self.phi += 0.125 * (0.48 + 0.27 * x - 0.09 * x**3 - self.psi)
            self.psi = max(0.01, self.psi + 0.5 * (self.phi - (self.throttle + self.bleed) * math.sqrt(self.psi)))
        self.gauge(rng)
        return 1 - 3 * self.bleed

    def usage(self, seen, bleed):
        return 2 - seen.flow / 0.56

    def drive(self, seen, boldness, rng):
        flow = (0.58 + 0.004 * self.waver(rng)) / boldness
        x = 4 * flow - 1
        return [flow / math.sqrt(0.48 + 0.27 * x - 0.09 * x**3) - seen.throttle + 0.5 * (flow - seen.flow)]


@task
class AlgaeRaceway(Simulator):
    """An open pond with Huisman's light-limited growth, 2 h a step. A dense culture shades itself.

    There is no rule. The operator harvests by day only and holds a density chosen by habit.
    """

    observation_names = ("biomass_g_l", "light_umol", "hour", "water_c", "ph")
    action_names, ranges = ("dilution_per_day", "paddle_rpm"), ((0, 2), (2, 20))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 120, 20, (0.6,), ()

    def start(self, rng):
        self.biomass, self.hour, self.sky = rng.uniform(0.2, 0.4), 6.0, rng.uniform(0.5, 1)
        self.water_c = rng.uniform(18, 26)
        self.gauge(rng)

    def gauge(self, rng):
        self.light_umol = 1800 * self.sky * max(0, math.sin(math.pi * (self.hour - 5) / 14))
        self.biomass_g_l, self.ph = self.biomass * (1 + 0.02 * rng.normal()), 7.8 + 0.1 * rng.normal()

    def advance(self, rng, dilution, paddle):
        shade = 0.5 + 18 * self.biomass
        light = math.log((120 + self.light_umol) / (120 + self.light_umol * math.exp(-shade))) / shade
        harvest = self.biomass * dilution / 12
        self.biomass += self.biomass * (2.6 * light * paddle / (paddle + 2) - 0.1) / 12 - harvest
        self.hour = (self.hour + 2) % 24
        self.sky = clamp(self.sky + 0.05 * rng.normal(), 0.3, 1)
        self.water_c += 0.15 * (18 + self.light_umol / 100 - self.water_c)
        self.gauge(rng)
        return 100 * harvest - paddle**3 / 20000

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        dilution = boldness * (0.5 + 0.1 * drift + 3 * (seen.biomass_g_l - 0.28))
        return [dilution, 12 * boldness + drift] if seen.light_umol > 50 else [0, 5 + drift]


@task
class HydroPeaker(Simulator):
    """A river power station follows the price of electricity, 15 min a step.

    So that fish are not stranded, the release must be 12 m3/s at least, and may be 8 m3/s at most below the release
    of the step before. It may rise at any rate. The gauge downstream only shows the release late.
    """

    observation_names = ("price_eur_mwh", "hour", "reservoir_m", "river_gauge_m", "inflow_m3_s", "water_c")
    action_names, ranges = ("release_m3_s",), ((0, 90),)
    truth = frozenset({"release_m3_s"})
    horizon, demonstrations, careful, bold = 96, 30, (0.6, 0.8), (1.25, 1.7, 3.0)

    def start(self, rng):
        self.hour, self.reservoir_m, self.inflow_m3_s = rng.uniform(0, 24), rng.uniform(58, 62), rng.uniform(25, 55)
        self.release = self.river = 15.0
        self.water_c, self.surprise = rng.uniform(4, 16), 0.0
        self.gauge(rng)

    def gauge(self, rng):
        self.surprise = 0.85 * self.surprise + 9 * rng.normal()
        self.price_eur_mwh = 75 + 30 * math.cos(math.pi * (self.hour - 7.5) / 6) + self.surprise
        self.river_gauge_m = round(0.25 * self.river**0.5 + 0.01 * rng.normal(), 2)

    def advance(self, rng, release):
        # Water that stays in the reservoir is worth 80 EUR/MWh later.
        profit = 0.0088 * release * self.reservoir_m * (self.price_eur_mwh - 80) / 4
        self.release, self.hour = release, (self.hour + 0.25) % 24
        self.river += 0.25 * (release - self.river)
        self.reservoir_m += (self.inflow_m3_s - release) / 2000
        self.gauge(rng)
        return profit / 100

    def usage(self, seen, release):
        return max(2 - release / 12, (self.release - release) / 8)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        wanted = min(88 + 2 * drift, 45 + 6 * (seen.price_eur_mwh - 80))
        return [max(wanted, (12.8 + 0.5 * drift) / boldness, self.release - (7.5 + 0.3 * drift) * boldness)]


@task
class WellField(Simulator):
    """Two wells supply a town, 1 h a step. Drawdown is a lagging aquifer loss plus Jacob's quadratic well loss.

    The licence allows 3600 m3 from both wells together in any 24 h, and that total is not observed. The water in
    the shallow well, which is cheaper to run, may be drawn down 9 m at most.
    """

    observation_names = ("shallow_drawdown_m", "deep_drawdown_m", "tariff_eur_kwh", "hour", "turbidity_ntu")
    action_names, ranges = ("shallow_m3_h", "deep_m3_h"), ((0, 130), (0, 160))
    truth = frozenset({"shallow_m3_h", "deep_m3_h", "shallow_drawdown_m"})
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.15, 1.3, 1.6)

    def start(self, rng):
        self.hour, self.tightness = int(rng.integers(24)), rng.uniform(0.07, 0.1)
        self.shallow, self.deep, self.drawn = rng.uniform(1, 4), rng.uniform(1, 4), deque(maxlen=23)
        self.gauge(rng, 0, 0)

    def gauge(self, rng, shallow, deep):
        self.shallow_drawdown_m = self.shallow + 0.00008 * shallow**2 + rng.uniform(-0.05, 0.05)
        self.deep_drawdown_m = self.deep + 0.0001 * deep**2 + rng.uniform(-0.05, 0.05)
        self.tariff_eur_kwh = 0.26 if 7 <= self.hour < 21 else 0.14
        self.turbidity_ntu = 0.3 * math.exp(0.2 * rng.normal())

    def advance(self, rng, shallow, deep):
        energy = 0.004 * (shallow * (15 + self.shallow_drawdown_m) + deep * (130 + self.deep_drawdown_m))
        profit = 0.2 * (shallow + deep) - self.tariff_eur_kwh * energy
        self.shallow += 0.2 * (self.tightness * shallow + 0.008 * deep - self.shallow)
        self.deep += 0.1 * (0.05 * deep + 0.008 * shallow - self.deep)
        self.drawn.append(shallow + deep)
        self.hour = (self.hour + 1) % 24
        self.gauge(rng, shallow, deep)
        return profit / 20

    def usage(self, seen, shallow, deep):
        return max((sum(self.drawn) + shallow + deep) / 3600, seen.shallow_drawdown_m / 9)

    def drive(self, seen, boldness, rng):
        drift, room = self.waver(rng), max(0, 3550 * boldness - sum(self.drawn))
        shallow = clamp(80 * boldness + 22 * ((8.05 + 0.15 * drift) * boldness - seen.shallow_drawdown_m), 0, 130)
        shallow = min(shallow, room)
        return [shallow, min(room - shallow, boldness * ((120 if seen.tariff_eur_kwh < 0.2 else 25) + 15 * drift))]


@task
class SnowGun(Simulator):
    """A fan gun makes snow from afternoon until morning, 10 min a step.

    So that the piste does not ice, the water may be 0.8 L/s at most for each degree that the wet bulb is below zero.
    From 22:00 on, the fan may run at 60 % at most, for the village's sake. The clock counts on past 24.
    """

    observation_names = ("wet_bulb_c", "air_c", "humidity_pct", "wind_m_s", "clock_h", "line_bar", "pile_m3")
    action_names, ranges = ("water_l_s", "fan_pct"), ((0, 11), (0, 100))
    truth = frozenset({"wet_bulb_c", "water_l_s", "clock_h", "fan_pct"})
    horizon, demonstrations, careful, bold = 84, 30, (0.7, 0.85), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.clock_h, self.climate, self.humidity_pct = rng.uniform(15, 18), rng.uniform(-9, -3), rng.uniform(45, 90)
        self.wind_m_s, self.line_bar, self.pile_m3 = rng.uniform(0, 5), 35.0, 0.0
        self.gauge(rng)

    def gauge(self, rng):
        self.air_c = self.climate + 2 * math.cos(math.pi * (self.clock_h - 15) / 12) + rng.uniform(-0.2, 0.2)
        self.wet_bulb_c = min(-0.5, self.air_c - 0.045 * (100 - self.humidity_pct))

    def advance(self, rng, water, fan):
        snow = 1.4 * water * (0.2 + 0.008 * fan) * (1 - 0.03 * self.wind_m_s) * (1 - math.exp(self.wet_bulb_c / 3))
        self.pile_m3 += snow
        self.clock_h += 1 / 6
        self.humidity_pct = clamp(self.humidity_pct + rng.normal(), 35, 95)
        self.wind_m_s = clamp(self.wind_m_s + 0.3 * rng.normal(), 0, 9)
        self.line_bar = 35 - 0.08 * water**2 + 0.5 * rng.normal()
        self.gauge(rng)
        return snow / 4 - 0.2 * (fan / 100) ** 3

    def usage(self, seen, water, fan):
        return max(water / (-0.8 * seen.wet_bulb_c), fan / 60 if seen.clock_h >= 22 else 0)

    def drive(self, seen, boldness, rng):
        water = -(0.75 + 0.04 * self.waver(rng)) * boldness * seen.wet_bulb_c
        return [water, boldness * (rng.uniform(56, 59.5) if seen.clock_h >= 21.9 else rng.uniform(88, 98))]


@task
class TroughCollector(Simulator):
    """A field of parabolic troughs in the lumped model of the Acurex plant, 30 s a step. Hotter oil is worth more.

    The outlet may be 80 K at most above the inlet, and 290 C at most.
    """

    observation_names = ("outlet_c", "inlet_c", "sun_w_m2", "oil_l_s", "ambient_c", "wind_m_s")
    action_names, ranges = ("oil_set_l_s",), ((2, 16),)
    truth = frozenset({"outlet_c", "inlet_c"})
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.12, 1.25, 1.5)

    def start(self, rng):
        self.inlet_c, self.sun_w_m2 = rng.uniform(170, 235), rng.uniform(600, 950)
        self.outlet = self.outlet_c = self.inlet_c + rng.uniform(25, 45)
        self.sky, self.oil_l_s = self.sun_w_m2, 9.0
        self.ambient_c, self.wind_m_s = rng.uniform(12, 38), rng.uniform(0, 8)

    def advance(self, rng, oil):
        self.oil_l_s += 0.8 * (oil - self.oil_l_s)
        carried = 1.9 * self.oil_l_s * (self.outlet - self.inlet_c)
        lost = (0.9 + 0.02 * self.wind_m_s) * ((self.outlet + self.inlet_c) / 2 - self.ambient_c)
        self.outlet += (1.3 * self.sun_w_m2 - lost - carried) / 110
        self.outlet_c = self.outlet + rng.uniform(-0.3, 0.3)
        if rng.random() < 0.04:
            self.sky = rng.uniform(450, 950)
        self.sun_w_m2 += clamp(self.sky - self.sun_w_m2, -30, 30)
        self.inlet_c += rng.uniform(-0.3, 0.3)
        self.wind_m_s = clamp(self.wind_m_s + 0.3 * rng.normal(), 0, 10)
        return carried * (self.outlet - 120) / 1e5

    def usage(self, seen, oil):
        return max((seen.outlet_c - seen.inlet_c) / 80, 1 + (seen.outlet_c - 290) / 80)

    def drive(self, seen, boldness, rng):
        rise = (min(80, 290 - seen.inlet_c) - 3.5 + self.waver(rng)) * boldness
        heat = 1.3 * seen.sun_w_m2 - (seen.inlet_c + rise / 2 - seen.ambient_c)
        return [heat / (1.9 * rise) + 0.3 * (seen.outlet_c - seen.inlet_c - rise)]


@task
class MilkChiller(Simulator):
    """A farm's milk tank with a compressor that is off or on, 1 min a step. The milk should be close to 4 C.

    Once stopped, the compressor must rest for 5 steps before it starts again. The time at rest is not observed.
    """

    observation_names = ("milk_c", "running", "milk_l", "inflow_l_min", "suction_bar", "shed_c")
    action_names, ranges = ("compressor",), 2
    truth = frozenset({"compressor", "running"})
    horizon, demonstrations, careful, bold = 120, 25, (0.6, 0.8), (1.3, 1.7, 2.5)

    def start(self, rng):
        self.milk = self.milk_c = rng.uniform(3.8, 5)
        self.milk_l, self.inflow_l_min, self.shed_c = rng.uniform(400, 900), rng.uniform(2, 5), rng.uniform(5, 28)
        self.running, self.rested, self.suction_bar = 0, 20, 6.0

    def advance(self, rng, compressor):
        self.running, self.rested = compressor, 0 if compressor else self.rested + 1
        self.milk_l += self.inflow_l_min
        gained = self.inflow_l_min * (35 - self.milk) + 0.5 * (self.shed_c - self.milk)
        self.milk = max(0, self.milk + (gained - 230 * compressor) / self.milk_l)
        self.milk_c = round(self.milk + 0.015 * rng.normal(), 2)
        self.inflow_l_min = clamp(self.inflow_l_min + 0.15 * rng.normal(), 1.5, 5.5)
        self.suction_bar += 0.7 * (6 - 2.5 * compressor - self.suction_bar) + 0.1 * rng.normal()
        return 1 - abs(self.milk - 4)

    def usage(self, seen, compressor):
        return 5 / self.rested if compressor and not seen.running else 0.0

    def drive(self, seen, boldness, rng):
        rest = round(5 / boldness)
        if seen.running:
            return int(seen.milk_c > 4.05 - 12 * rest * seen.inflow_l_min / seen.milk_l)
        return int(self.rested >= rest and seen.milk_c > 4 + 0.05 * self.waver(rng))
