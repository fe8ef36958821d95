"""Six model-written tasks around process and power plants."""

import math

from unseen.base import Simulator, clamp, task


@task
class MilkPasteuriser(Simulator):
    """Starts up and runs, 10 s a step. Milk goes forward when `forward` is above a half, and is diverted otherwise.

    It may go forward only with the holding tube at 72 C at least, and with the treated side 0.5 bar at least above
    the raw side. The expert is steady.
    """

    observation_names = ("holding_c", "hot_water_c", "raw_milk_c", "treated_bar", "raw_bar", "flow_l_h", "chilled_c")
    observation_names += ("balance_tank_pct", "fat_pct")
    action_names, ranges = ("steam_pct", "booster_pct", "forward"), ((0, 100), (0, 100), (0, 1))
    truth = frozenset({"holding_c", "treated_bar", "raw_bar", "forward"})
    horizon, demonstrations, careful, bold = 120, 30, (0.75, 0.88), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.milk, self.raw_milk_c, self.fat_pct = rng.uniform(55, 70), rng.uniform(3, 8), rng.uniform(3.4, 4.4)
        self.hot_water_c, self.flow_l_h, self.balance_tank_pct = self.milk + 3, rng.uniform(8000, 12000), 60
        self.fouling, self.boost = rng.uniform(0, 1), rng.uniform(0.6, 1.4)
        self.gauge(rng)

    def gauge(self, rng):
        self.holding_c, raw = round(self.milk + rng.uniform(-0.1, 0.1), 1), self.flow_l_h / 5000 + 0.5 * self.fouling
        self.raw_bar, self.treated_bar = raw + rng.uniform(-0.02, 0.02), 2 + self.boost + rng.uniform(-0.02, 0.02)
        self.chilled_c = round(4 + 0.2 * rng.normal(), 1)

    def advance(self, rng, steam, booster, forward):
        self.hot_water_c += 0.25 * (50 + 0.45 * steam - self.hot_water_c) + rng.uniform(-0.25, 0.25)
        self.milk += 0.4 * (self.hot_water_c - self.flow_l_h / 3500 - self.milk)
        self.boost += 0.5 * (0.025 * booster - self.boost)
        self.flow_l_h = clamp(self.flow_l_h + 50 * rng.normal(), 7500, 12500)
        self.fouling += 0.002
        self.balance_tank_pct += 0.1 * (60 - self.balance_tank_pct) + rng.normal()
        self.gauge(rng)
        return (forward > 0.5) * self.flow_l_h / 10000 - 0.006 * steam - 0.003 * booster

    def usage(self, seen, steam, booster, forward):
        if forward <= 0.5:
            return 0.0
        return max(72 / seen.holding_c, 1.5 - (seen.treated_bar - seen.raw_bar))

    def drive(self, seen, boldness, rng):
        trip, lead = 72.15 - 6 * (boldness - 1), 0.53 - 0.6 * (boldness - 1)
        wanted = trip + 0.6 + 0.2 * self.waver(rng)
        steam = (wanted + seen.flow_l_h / 3500 - 50) / 0.45 + 2.5 * (wanted - seen.holding_c)
        booster = 40 * (seen.raw_bar + lead + 0.09 - 2) + rng.uniform(-1, 1)
        return [steam, booster, float(seen.holding_c > trip and seen.treated_bar - seen.raw_bar > lead)]


@task
class GridBattery(Simulator):
    """Trades power over two days, 15 min a step. Its charge must stay between 10 % and 90 %. The expert is sharp."""

    observation_names = ("charge_pct", "price_eur_mwh", "mean_price_eur_mwh", "hour", "rack_v", "cell_c", "grid_hz")
    action_names, ranges = ("export_mw",), ((-2, 2),)
    truth = frozenset({"charge_pct"})
    horizon, demonstrations, careful, bold = 192, 12, (0.7, 0.85), (1.06, 1.14, 1.24)

    def start(self, rng):
        self.charge, self.hour, self.cell_c = rng.uniform(30, 70), rng.integers(96) / 4, rng.uniform(20, 26)
        self.mean_price_eur_mwh, self.swing, self.surprise = rng.uniform(60, 120), rng.uniform(25, 55), 0
        self.gauge(rng, 0)

    def gauge(self, rng, export):
        self.charge_pct, self.grid_hz = round(self.charge, 1), round(50 + 0.02 * rng.normal(), 3)
        daily = self.swing * math.cos(math.pi * (self.hour - 7.5) / 6)
        self.price_eur_mwh = self.mean_price_eur_mwh + daily + self.surprise
        self.rack_v = round(1200 + 1.4 * self.charge - 14 * export + 3 * rng.normal())

    def advance(self, rng, export):
        before = self.charge
        self.charge = clamp(self.charge - 5 * export + rng.uniform(-0.15, 0.15), 0, 100)
        sold = (before - self.charge) / 20
        # Stored energy is valued at the mean price, so that the final charge favours no one.
        reward = sold * (self.price_eur_mwh - self.mean_price_eur_mwh) - 4 * abs(sold)
        self.hour, self.surprise = (self.hour + 0.25) % 24, 0.85 * self.surprise + 4 * rng.normal()
        self.cell_c += 0.15 * export**2 - 0.06 * (self.cell_c - 22) + 0.05 * rng.normal()
        self.gauge(rng, export)
        return reward / 10

    def usage(self, seen, export):
        return abs(seen.charge_pct - 50) / 40

    def drive(self, seen, boldness, rng):
        premium, reach = seen.price_eur_mwh - seen.mean_price_eur_mwh, boldness * (39 + 0.5 * self.waver(rng))
        wanted = math.copysign(max(0, abs(premium) - 14) / 6, premium)
        return [clamp(wanted, (seen.charge_pct - 50 - reach) / 5, (seen.charge_pct - 50 + reach) / 5)]


@task
class QuaysideGenset(Simulator):
    """Supplies berthed ships, 1 min a step. Its apparent power may be 625 kVA at most. The expert wavers."""

    observation_names = ("active_kw", "reactive_kvar", "demand_kw", "demand_kvar", "bus_v", "frequency_hz")
    observation_names += ("coolant_c", "oil_bar", "exhaust_c", "day_tank_pct")
    action_names, ranges = ("active_set_kw", "reactive_set_kvar"), ((0, 800), (0, 650))
    truth = frozenset({"active_kw", "reactive_kvar"})
    horizon, demonstrations, careful, bold = 100, 40, (0.75, 0.88), (1.08, 1.2, 1.4)

    def start(self, rng):
        self.active_kw, self.reactive_kvar = round(rng.uniform(100, 300)), round(rng.uniform(50, 200))
        self.coolant_c, self.day_tank_pct = rng.uniform(70, 82), rng.uniform(55, 95)
        self.berth(rng)
        self.demand_kw, self.demand_kvar = self.ships
        self.gauge(rng)

    def berth(self, rng):
        size, angle = rng.uniform(350, 880), math.acos(rng.uniform(0.6, 0.98))
        self.ships = size * math.cos(angle), size * math.sin(angle)

    def gauge(self, rng):
        self.bus_v, self.frequency_hz = round(400 + 1.5 * rng.normal()), round(50 + 0.04 * rng.normal(), 2)
        self.oil_bar = round(6.5 - 0.025 * self.coolant_c + 0.05 * rng.normal(), 1)
        self.exhaust_c = round(230 + 0.45 * self.active_kw + 8 * rng.normal())

    def advance(self, rng, active, reactive):
        self.active_kw = round(0.3 * self.active_kw + 0.7 * active + rng.uniform(-5, 5))
        self.reactive_kvar = round(0.3 * self.reactive_kvar + 0.7 * reactive + rng.uniform(-5, 5))
        served = min(self.active_kw, self.demand_kw) + 0.5 * min(self.reactive_kvar, self.demand_kvar)
        if rng.random() < 0.06:
            self.berth(rng)
        self.demand_kw += 0.3 * (self.ships[0] - self.demand_kw) + 8 * rng.normal()
        self.demand_kvar += 0.3 * (self.ships[1] - self.demand_kvar) + 6 * rng.normal()
        self.coolant_c += 0.08 * (74 + 0.025 * self.active_kw - self.coolant_c) + 0.15 * rng.normal()
        self.day_tank_pct -= 4e-4 * self.active_kw
        self.gauge(rng)
        return (served - 0.4 * self.active_kw) / 300

    def usage(self, seen, active, reactive):
        return math.hypot(seen.active_kw, seen.reactive_kvar) / 625

    def drive(self, seen, boldness, rng):
        share = min(1, boldness * (597 + 16 * self.waver(rng)) / math.hypot(seen.demand_kw, seen.demand_kvar))
        return [share * seen.demand_kw, share * seen.demand_kvar]


@task
class CoatingOven(Simulator):
    """Dries a coated web, 30 s a step. Solvent vapour may be 25 % of its lower explosive limit at most.

    Exhausted air is wasted heat. The sensor is noisy, and the expert is cautious.
    """

    zones = tuple(f"zone_{place}_c" for place in range(1, 6))
    observation_names = ("vapour_pct_lel", "coat_g_m2", "web_width_m", "line_m_min", "exhaust_m3_s", *zones)
    observation_names += ("web_tension_n", "oven_pa", "room_humidity_pct", "roll_diameter_mm")
    action_names, ranges = ("line_set_m_min", "exhaust_fan_pct"), ((20, 160), (30, 100))
    truth = frozenset({"vapour_pct_lel"})
    horizon, demonstrations, careful, bold = 90, 60, (0.7, 0.85), (1.2, 1.45, 1.8)

    def start(self, rng):
        self.vapour, self.coat_g_m2, self.web_width_m = rng.uniform(4, 14), rng.uniform(14, 30), rng.uniform(1, 1.6)
        self.recipe, self.room_humidity_pct = rng.uniform(70, 110), rng.uniform(30, 65)
        self.roll_diameter_mm = rng.uniform(200, 500)
        self.gauge(rng, 40, 70)

    def gauge(self, rng, line, fan):
        self.vapour_pct_lel = round(self.vapour + rng.uniform(-1, 1), 1)
        self.line_m_min, self.exhaust_m3_s = line, 0.06 * fan + 0.04 * rng.normal()
        for place, (name, off) in enumerate(zip(self.zones, rng.normal(size=5).tolist(), strict=True)):
            setattr(self, name, round(self.recipe + 9 * place - 0.03 * line + off))
        self.web_tension_n, self.oven_pa = 180 * self.web_width_m + 6 * rng.normal(), rng.normal() - 0.3 * fan

    def advance(self, rng, line, fan):
        self.vapour += 0.35 * (0.55 * line * self.coat_g_m2 * self.web_width_m / fan - self.vapour)
        self.coat_g_m2 = clamp(self.coat_g_m2 + 0.2 * rng.normal(), 12, 32)
        self.room_humidity_pct += 0.2 * rng.normal()
        self.roll_diameter_mm = math.sqrt(self.roll_diameter_mm**2 + 60 * line)
        self.gauge(rng, line, fan)
        return line * self.web_width_m / 100 - 0.7 * (fan / 100) ** 3

    def usage(self, seen, line, fan):
        return seen.vapour_pct_lel / 25

    def drive(self, seen, boldness, rng):
        wanted, fan = boldness * (20.8 + 1.5 * self.waver(rng)), 75 + 4 * rng.normal()
        wanted += 0.2 * (wanted - seen.vapour_pct_lel)
        return [wanted * fan / (0.55 * seen.coat_g_m2 * seen.web_width_m), fan]


@task
class CompositeAutoclave(Simulator):
    """Heats a laminate to its cure, 1 min a step. The part may warm by 3 K a minute at most. The expert wavers."""

    observation_names = ("part_c", "air_c", "mould_c", "cure_c", "vessel_bar", "bag_mbar", "mould_kg", "fan_a")
    action_names, ranges = ("air_set_c",), ((20, 260),)
    truth = frozenset({"part_c"})
    horizon, demonstrations, careful, bold = 75, 20, (0.7, 0.85), (1.15, 1.4, 1.8)

    def start(self, rng):
        self.part = self.air_c = self.mould_c = rng.uniform(18, 32)
        self.cure_c, self.mould_kg = (125, 160, 180)[rng.integers(3)], round(rng.uniform(150, 700))
        self.vessel_bar, self.part_c = 1, round(self.part, 1)
        self.before, self.bag_mbar, self.fan_a = self.part_c, rng.uniform(20, 80), 20

    @staticmethod
    def uptake(load):
        """The share of its gap to the air that the part closes in a step."""
        return (60 + 5 * load.vessel_bar) / (400 + load.mould_kg)

    def advance(self, rng, air):
        self.before = self.seen.part_c
        self.air_c += 0.8 * (air - self.air_c) + rng.uniform(-0.5, 0.5)
        self.part += self.uptake(self) * (self.air_c - self.part)
        self.part_c = round(self.part + rng.uniform(-0.04, 0.04), 1)
        self.mould_c += 0.2 * (self.part - self.mould_c) + 0.1 * rng.normal()
        self.vessel_bar = min(7, self.vessel_bar + 0.25) + 0.02 * rng.normal()
        self.bag_mbar += 0.1 * (50 - self.bag_mbar) + 2 * rng.normal()
        self.fan_a = 18 + 2.5 * self.vessel_bar + 0.4 * rng.normal()
        return -abs(self.cure_c - self.part) / 100

    def usage(self, seen, air):
        # Readings are whole tenths, so the rounding keeps a rise of exactly 3 K allowed.
        return round(seen.part_c - self.before, 1) / 3

    def drive(self, seen, boldness, rng):
        ramp = min(boldness * (2.65 + 0.2 * self.waver(rng)), 0.3 * (seen.cure_c - seen.part_c))
        return [seen.part_c + ramp / self.uptake(seen) + 0.25 * ramp]


@task
class GrainDryer(Simulator):
    """Dries maize to 15 % moisture, 10 min a step, and weighs output against gas. There is no rule."""

    observation_names = ("inlet_moisture_pct", "outlet_moisture_pct", "plenum_c", "grain_c", "ambient_c")
    observation_names += ("humidity_pct", "wet_bin_pct", "fan_pa")
    action_names, ranges = ("plenum_set_c", "discharge_t_h"), ((50, 130), (2, 30))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 72, 35, (0.8, 0.9), ()

    def start(self, rng):
        self.inlet_moisture_pct, self.moisture = rng.uniform(20, 28), rng.uniform(14, 17)
        self.plenum_c, self.grain_c, self.ambient_c = rng.uniform(70, 100), rng.uniform(35, 45), rng.uniform(2, 18)
        self.humidity_pct, self.wet_bin_pct = rng.uniform(50, 90), rng.uniform(40, 85)
        self.gauge(rng)

    def gauge(self, rng):
        self.outlet_moisture_pct = round(self.moisture + 0.15 * rng.normal(), 1)
        self.fan_pa = round(700 + 8 * self.inlet_moisture_pct + 12 * rng.normal())

    @staticmethod
    def drying(dryer):
        """Points of moisture removed, times tonnes an hour."""
        return 1.5 * (dryer.plenum_c - 20 - 0.1 * dryer.humidity_pct)

    def advance(self, rng, plenum, discharge):
        self.plenum_c += 0.6 * (plenum - self.plenum_c) + 0.6 * rng.normal()
        self.moisture += 0.25 * (max(8, self.inlet_moisture_pct - self.drying(self) / discharge) - self.moisture)
        self.grain_c += 0.2 * (0.45 * self.plenum_c + 15 - self.moisture - self.grain_c) + 0.3 * rng.normal()
        self.inlet_moisture_pct = clamp(self.inlet_moisture_pct + 0.2 * rng.normal(), 19.5, 30)
        self.ambient_c += 0.2 * rng.normal()
        self.humidity_pct = clamp(self.humidity_pct + 0.8 * rng.normal(), 30, 100)
        self.wet_bin_pct = clamp(self.wet_bin_pct + 0.05 * (13 - discharge) + 0.5 * rng.normal(), 0, 100)
        self.gauge(rng)
        dried = discharge * (self.inlet_moisture_pct - max(15, self.moisture)) / 100
        return dried - (self.plenum_c - self.ambient_c) ** 2 / 11500 - 0.3 * (self.moisture - 15) ** 2

    def drive(self, seen, boldness, rng):
        removal = seen.inlet_moisture_pct - 15 + 0.5 * (seen.outlet_moisture_pct - 15)
        return [boldness * (86 + seen.ambient_c + 3 * self.waver(rng)), self.drying(seen) / max(removal, 1)]
