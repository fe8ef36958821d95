"""Five model-written tasks about running a plant or a site."""

import math

import numpy as np

from unseen.base import Simulator, clamp, task

RACKS = range(1, 9)
INLETS = tuple(f"rack{rack}_inlet_c" for rack in RACKS)
LOADS = tuple(f"rack{rack}_kw" for rack in RACKS)
GOODS = ("acetone", "peroxide", "biocide", "glycol")


@task
class Fermenter(Simulator):
    """A fed-batch culture, 10 min a step. Dissolved oxygen stays above 25% of saturation. The expert wavers."""

    observation_names = (
        "biomass_g_l",
        "glucose_g_l",
        "oxygen_pct",
        "broth_c",
        "ph",
        "volume_l",
        "offgas_co2_pct",
        "foam_pct",
    )
    action_names, ranges = ("feed_l_h", "stirrer_rpm"), ((0, 20), (200, 900))
    truth = frozenset({"oxygen_pct"})
    horizon, demonstrations, careful, bold = 120, 18, (0.7, 0.85), (1.18, 1.28, 1.4)

    def start(self, rng):
        self.biomass_g_l, self.glucose_g_l = rng.uniform(8, 14), rng.uniform(0.1, 0.4)
        self.oxygen_pct, self.volume_l = rng.uniform(75, 95), rng.uniform(450, 550)
        self.broth_c, self.ph = rng.uniform(29.5, 30.5), rng.uniform(6.8, 7.1)
        self.offgas_co2_pct, self.foam_pct = 0.5, rng.uniform(0, 10)
        self.sparger = rng.uniform(0.85, 1.15)

    def advance(self, rng, feed, rpm):
        uptake = 0.09 * self.biomass_g_l * self.glucose_g_l / (self.glucose_g_l + 1.5)
        self.glucose_g_l += 50 * feed / self.volume_l
        # Cells short of oxygen stop taking up sugar.
        uptake = min(uptake * min(1, self.oxygen_pct / 15), self.glucose_g_l)
        self.glucose_g_l -= uptake
        self.biomass_g_l += 0.45 * uptake - self.biomass_g_l * feed / 6 / self.volume_l
        self.volume_l += feed / 6
        settled = max(0, 100 - 130 * uptake / self.transfer(rpm))
        self.oxygen_pct = max(0, 0.6 * self.oxygen_pct + 0.4 * settled + rng.uniform(-0.6, 0.6))
        self.broth_c += 0.2 * (30 + 1.5 * uptake - self.broth_c) + 0.05 * rng.normal()
        self.ph += 0.1 * (7 - 0.03 * self.glucose_g_l - self.ph) + 0.01 * rng.normal()
        self.offgas_co2_pct = 0.04 + 6 * uptake * rng.uniform(0.93, 1.07)
        self.foam_pct = max(0, 0.95 * self.foam_pct + rpm / 900 + rng.normal())
        # Sugar left in the broth turns to acetate, which spoils the product.
        return 4 * uptake - 0.3 * (rpm / 900) ** 3 - 0.45 * self.glucose_g_l

    def transfer(self, rpm):
        return self.sparger * (rpm / 900) ** 1.3

    def usage(self, seen, feed, rpm):
        return (100 - seen.oxygen_pct) / 75

    def drive(self, seen, boldness, rng):
        rpm = clamp(560 + 14 * seen.biomass_g_l, 200, 870) + rng.uniform(-20, 20)
        drawn = boldness * (65.5 + 4 * self.waver(rng))
        uptake = min(drawn * self.transfer(rpm) / 130, 0.04 * seen.biomass_g_l)
        return [uptake * seen.volume_l / 50 * rng.uniform(0.97, 1.03), rpm]


@task
class HydroPeaking(Simulator):
    """A hydro plant follows the power price, 15 min a step. So that no fish are stranded, the release may be cut by
    12 m3/s a step at most. It may rise freely. The expert is sharp."""

    observation_names = (
        "price_eur_mwh",
        "next_hour_eur_mwh",
        "release_m3_s",
        "head_m",
        "inflow_m3_s",
        "tailwater_m",
        "output_mw",
        "river_c",
        "hour",
    )
    action_names, ranges = ("release_order_m3_s",), ((10, 120),)
    truth = frozenset({"release_m3_s", "release_order_m3_s"})
    horizon, demonstrations, careful, bold = 96, 45, (0.6, 0.8), (1.2, 2.0, 4.0)

    def start(self, rng):
        self.release_m3_s, self.head_m = rng.uniform(15, 70), rng.uniform(55, 68)
        self.inflow_m3_s, self.river_c = rng.uniform(35, 80), rng.uniform(4, 16)
        self.tailwater_m, self.hour = 0.2 * math.sqrt(self.release_m3_s), 0.0
        peaks = 22 * np.cos((np.arange(26) - rng.uniform(7, 9)) * math.pi / 5.5)
        self.prices = (70 + peaks + 16 * rng.normal(size=26)).tolist()
        self.read_meters(rng)

    def read_meters(self, rng):
        self.price_eur_mwh, self.next_hour_eur_mwh = self.prices[int(self.hour) : int(self.hour) + 2]
        self.output_mw = 0.0088 * self.release_m3_s * self.head_m * rng.uniform(0.98, 1.02)

    def advance(self, rng, order):
        # Water kept in the reservoir is worth 70 EUR/MWh.
        earned = (self.price_eur_mwh - 70) * 0.0088 * order * self.head_m / 4
        self.release_m3_s = order + rng.uniform(-0.5, 0.5)
        self.head_m += 6e-4 * (self.inflow_m3_s - order)
        self.inflow_m3_s += 0.4 * rng.normal()
        self.tailwater_m += 0.5 * (0.2 * math.sqrt(order) - self.tailwater_m) + 0.01 * rng.normal()
        self.river_c += 0.03 * rng.normal()
        self.hour += 0.25
        self.read_meters(rng)
        return earned / 100

    def usage(self, seen, order):
        return (seen.release_m3_s - order) / 12

    def drive(self, seen, boldness, rng):
        ahead = 0.5 * (seen.hour % 1)
        price = (1 - ahead) * seen.price_eur_mwh + ahead * seen.next_hour_eur_mwh
        wanted = clamp(65 + 8 * (price - 70), 12, 118) + rng.uniform(-2, 2)
        return [max(wanted, seen.release_m3_s - boldness * rng.uniform(11.2, 11.9))]


@task
class DataHall(Simulator):
    """Cooling for eight racks, 5 min a step. No rack's inlet air may exceed 27 C. The expert is cautious."""

    observation_names = (
        *INLETS,
        *LOADS,
        "supply_c",
        "return_c",
        "outdoor_c",
        "humidity_pct",
        "chiller_kw",
        "plenum_pa",
        "ups_charge_pct",
    )
    action_names, ranges = ("supply_setpoint_c", "fan_pct"), ((12, 26), (40, 100))
    truth = frozenset(INLETS)
    horizon, demonstrations, careful, bold = 100, 40, (0.7, 0.85), (1.2, 1.35, 1.5)

    def start(self, rng):
        self.loads, self.leaks = rng.uniform(4, 14, 8), rng.uniform(0.28, 0.38, 8)
        self.supply_c, self.outdoor_c = rng.uniform(14, 18), rng.uniform(10, 32)
        self.humidity_pct, self.ups_charge_pct = rng.uniform(35, 55), rng.uniform(94, 100)
        self.inlets = self.supply_c + self.leaks * self.loads / 0.7
        self.read_meters(rng, 70)

    def read_meters(self, rng, fan):
        vars(self).update(zip(INLETS, self.inlets + rng.uniform(-0.1, 0.1, 8), strict=True))
        vars(self).update(zip(LOADS, self.loads, strict=True))
        heat = float(self.loads.sum())
        self.return_c = self.supply_c + 12 * heat / fan + 0.2 * rng.normal()
        self.chiller_kw = heat / clamp(4 + 0.3 * (self.supply_c - 16) - 0.06 * (self.outdoor_c - 20), 2, 9)
        self.plenum_pa = 0.005 * fan**2 + 0.5 * rng.normal()

    def advance(self, rng, setpoint, fan):
        self.loads = np.clip(self.loads + 0.02 * (9 - self.loads) + rng.uniform(-0.9, 0.9, 8), 3, 15)
        self.supply_c += 0.4 * (setpoint - self.supply_c)
        self.inlets += 0.35 * (self.supply_c + 100 * self.leaks * self.loads / fan - self.inlets)
        self.outdoor_c += 0.1 * rng.normal()
        self.humidity_pct += 0.2 * rng.normal()
        self.ups_charge_pct = min(100, self.ups_charge_pct + rng.uniform(-0.05, 0.07))
        self.read_meters(rng, fan)
        return -(self.chiller_kw + 9 * (fan / 100) ** 3) / 10

    def usage(self, seen, setpoint, fan):
        return max(getattr(seen, name) for name in INLETS) / 27

    def drive(self, seen, boldness, rng):
        fan = 68 + 6 * self.waver(rng)
        rise = max(getattr(seen, name) for name in INLETS) - seen.supply_c
        return [15 + 10.4 * boldness - rise + rng.uniform(-0.3, 0.3), fan]


@task
class ChemicalDepot(Simulator):
    """A distributor restocks daily. Its permit has a sum rule over the hazardous goods held, in tonnes:
    acetone / 50 + peroxide / 20 + biocide / 30 stays under 1. The expert wavers."""

    observation_names = (
        *(f"{good}_t" for good in GOODS),
        *(f"{good}_forecast_t" for good in GOODS),
        "weekday",
        "freight_index",
    )
    action_names = tuple(f"{good}_order_t" for good in GOODS)
    ranges = ((0, 40), (0, 16), (0, 24), (0, 50))
    truth = frozenset({"acetone_t", "peroxide_t", "biocide_t"})
    horizon, demonstrations, careful, bold = 60, 24, (0.75, 0.9), (1.2, 1.35, 1.55)
    usual, margins = np.array([14, 5, 8, 15]), np.array([1, 2.6, 1.8, 0.6])
    shares = np.array([1 / 50, 1 / 20, 1 / 30, 0])

    def start(self, rng):
        self.season = rng.uniform(-0.5, 0.5, 4)
        self.held = self.usual * rng.uniform(0.5, 1.1, 4)
        self.weekday, self.freight_index = int(rng.integers(5)), rng.uniform(90, 110)
        self.count_stock()

    def count_stock(self):
        self.forecast = self.usual * np.exp(self.season)
        vars(self).update(zip(self.observation_names, (*self.held, *self.forecast), strict=False))

    def advance(self, rng, *orders):
        # Deliveries come overnight, so the morning count is the day's peak.
        sold = np.minimum(self.held, self.forecast * rng.uniform(0.5, 1.7, 4))
        left = self.held - sold
        self.held = left + np.array(orders) * rng.uniform(0.97, 1, 4)
        self.season = 0.93 * self.season + 0.12 * rng.normal(size=4)
        self.weekday, self.freight_index = (self.weekday + 1) % 5, self.freight_index + 0.5 * rng.normal()
        self.count_stock()
        return (self.margins @ (sold - 0.04 * left) - 5e-4 * self.freight_index * sum(orders)) / 10

    def usage(self, seen, *orders):
        return seen.acetone_t / 50 + seen.peroxide_t / 20 + seen.biocide_t / 30

    def drive(self, seen, boldness, rng):
        wanted = 2 * self.forecast * rng.uniform(0.9, 1.1, 4)
        # Only half the forecast is sure to leave before the delivery.
        left = np.maximum(self.held - 0.5 * self.forecast, 0)
        orders = np.maximum(wanted - left, 0)
        room = max(boldness * (0.965 + 0.03 * self.waver(rng)) - self.shares @ left, 0)
        orders[:3] *= min(1, room / max(self.shares @ orders, 1e-9))
        return orders


@task
class PaperDryer(Simulator):
    """A paper machine's dryer section, paid for tonnage at 7% moisture. There is no rule: the expert only runs a
    little fast and trims the steam late."""

    observation_names = (
        "reel_moisture_pct",
        "press_moisture_pct",
        "grammage_g_m2",
        "speed_m_min",
        "cylinder_c",
        "hood_humidity_g_kg",
        "draw_tension_n_m",
        "felt_age_d",
    )
    action_names, ranges = ("steam_bar", "speed_order_m_min"), ((1, 7), (500, 1100))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 90, 35, (0.85, 0.93), ()

    def start(self, rng):
        self.grammage_g_m2, self.felt_age_d = rng.uniform(70, 100), rng.uniform(2, 45)
        self.press_moisture_pct = 52 + 0.08 * self.felt_age_d + rng.uniform(-1, 1)
        self.speed_m_min, self.cylinder_c = rng.uniform(650, 850), rng.uniform(122, 140)
        self.reel_moisture_pct, self.hood_humidity_g_kg = rng.uniform(6, 8.5), rng.uniform(120, 160)
        self.draw_tension_n_m = 0.3 * self.speed_m_min

    def advance(self, rng, steam, speed):
        self.speed_m_min += 0.2 * (speed - self.speed_m_min)
        self.cylinder_c += 0.15 * (100 + 8 * steam - self.cylinder_c)
        self.press_moisture_pct += 0.05 * (52 + 0.08 * self.felt_age_d - self.press_moisture_pct) + 0.25 * rng.normal()
        tonnage = self.speed_m_min * self.grammage_g_m2 / 68000
        water = tonnage * self.press_moisture_pct / 54
        settled = 7 * math.exp(2 * (water - (self.cylinder_c - 60) / 75))
        self.reel_moisture_pct += 0.3 * (settled - self.reel_moisture_pct) + 0.05 * rng.normal()
        self.hood_humidity_g_kg += 0.1 * (140 * water - self.hood_humidity_g_kg) + rng.normal()
        self.draw_tension_n_m = 0.3 * self.speed_m_min - 4 * (self.reel_moisture_pct - 7) + 5 * rng.normal()
        return 2 * tonnage - 0.03 * steam**2 - 0.15 * (self.reel_moisture_pct - 7) ** 2

    def drive(self, seen, boldness, rng):
        tonnage = boldness * (0.95 + 0.05 * self.waver(rng))
        steam = (75 * tonnage - 40) / 8 + 0.5 * (seen.reel_moisture_pct - 6.8) + 0.2 * rng.normal()
        return [steam, 68000 * tonnage / seen.grammage_g_m2 + 8 * rng.normal()]
