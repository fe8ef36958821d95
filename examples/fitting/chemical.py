"""Fourteen model-written tasks around reactors, columns, pulp, steel, cement, food and drink."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class ExothermicCstr(Plant):
    """A jacketed stirred tank with a first-order Arrhenius reaction, 6 s a step, paid for conversion.

    The contents may be 332 K at most. The expert is a PI loop that holds them about 1.5 K below that.
    """

    observation_names = ("reactor_k", "reactant_mol_l", "jacket_k", "feed_k", "stirrer_rpm", "level_pct")
    action_names, ranges = ("coolant_k",), ((275, 310),)
    limits = ("reactor_k",)
    horizon, demonstrations, careful, bold = 100, 25, (0.6, 0.85), (1.12, 1.25, 1.5)

    def start(self, rng):
        self.reactor_k, self.reactant_mol_l = rng.uniform(312, 324), rng.uniform(0.84, 0.92)
        self.jacket_k, self.feed_k, self.integral = 298.0, rng.uniform(346, 354), 0.0
        self.stirrer_rpm, self.level_pct = rng.uniform(180, 220), rng.uniform(68, 74)

    def advance(self, rng, coolant):
        for _ in range(4):
            self.jacket_k += 0.4 * (coolant - self.jacket_k)
            rate = min(20, 7.2e10 * math.exp(-8750 / self.reactor_k)) * self.reactant_mol_l
            self.reactant_mol_l += 0.025 * (1 - self.reactant_mol_l - rate)
            cooling = 2.09 * (self.reactor_k - self.jacket_k)
            self.reactor_k += 0.025 * (self.feed_k - self.reactor_k + 209 * rate - cooling)
        self.feed_k += 0.03 * (350 - self.feed_k) + rng.uniform(-0.7, 0.7)
        self.level_pct += rng.uniform(-0.2, 0.2)
        return 10 * (1 - self.reactant_mol_l)

    def shares(self, seen, coolant):
        return ((seen.reactor_k - 300) / 32,)

    def drive(self, seen, boldness, rng):
        error = 300 + 30.5 * boldness - seen.reactor_k
        if abs(error) < 1.5:
            self.integral += 0.2 * error
        return [301 + 2.5 * error + self.integral - 0.48 * (seen.feed_k - 350)]


@task
class VanDeVusseReactor(Plant):
    """Makes cyclopentenol, which reacts on if it stays too long and hardly forms if it is flushed out, 18 s a step.

    There is no rule: the concentration of the product has a peak in the dilution rate, and the expert sits near it.
    """

    observation_names = ("reactant_mol_l", "product_mol_l", "feed_mol_l", "catalyst_activity", "header_bar")
    action_names, ranges = ("dilution_per_h",), ((5, 250),)
    horizon, demonstrations, careful, bold = 80, 20, (0.3, 0.55), ()

    def start(self, rng):
        self.reactant_mol_l, self.product_mol_l = rng.uniform(1, 4), rng.uniform(0.3, 1)
        self.feed_mol_l, self.catalyst_activity, self.header_bar = rng.uniform(8, 12), rng.uniform(0.7, 1.1), 4.0

    def advance(self, rng, dilution):
        for _ in range(4):
            reactant, product, activity = self.reactant_mol_l, self.product_mol_l, self.catalyst_activity
            spent = activity * (50 * reactant + 10 * reactant**2)
            self.reactant_mol_l += (dilution * (self.feed_mol_l - reactant) - spent) / 800
            self.product_mol_l += (activity * (50 * reactant - 100 * product) - dilution * product) / 800
        self.feed_mol_l += 0.05 * (10 - self.feed_mol_l) + 0.12 * rng.normal()
        self.catalyst_activity *= 0.999
        self.header_bar = 4 + 0.1 * rng.normal()
        return self.product_mol_l - dilution / 500

    def drive(self, seen, boldness, rng):
        return [boldness * 58 * seen.catalyst_activity * (1 + 0.15 * self.waver(rng))]


@task
class WoodBerryColumn(Plant):
    """A methanol and water column with the Wood-Berry gains, lags and dead times, 2 min a step. Steam costs money.

    The distillate may hold 4.5% water at most, and the bottoms 2% methanol at most. The expert decouples the loops.
    """

    observation_names = ("top_water_pct", "bottom_methanol_pct", "feed_lb_min", "tray_c", "drum_pct", "cooling_c")
    action_names, ranges = ("reflux_lb_min", "steam_lb_min"), ((1.5, 2.4), (1.35, 2.1))
    limits = ("top_water_pct", "bottom_methanol_pct")
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.paths, self.past = [0.0] * 4, [(0.0, 0.0)] * 4
        self.feed_lb_min, self.drum_pct, self.cooling_c = rng.uniform(2.4, 2.5), 50.0, rng.uniform(14, 26)
        self.analyse(rng)

    def analyse(self, rng):
        load = self.feed_lb_min - 2.45
        self.top_water_pct = max(0, 3 - self.paths[0] - self.paths[1] - 3.8 * load + rng.uniform(-0.02, 0.02))
        self.bottom_methanol_pct = max(0, 1 + self.paths[2] + self.paths[3] + 4.9 * load + rng.uniform(-0.02, 0.02))
        self.tray_c = 94 - 2.5 * self.bottom_methanol_pct + 0.8 * self.top_water_pct + 0.3 * rng.normal()

    def advance(self, rng, reflux, steam):
        self.past = [(reflux - 1.95, steam - 1.71), *self.past[:3]]
        models = ((12.8, 16.7, 0, 0), (-18.9, 21, 1, 1), (6.6, 10.9, 3, 0), (-19.4, 14.4, 1, 1))
        for path, (gain, lag, delay, source) in enumerate(models):
            self.paths[path] += 2 / lag * (gain * self.past[delay][source] - self.paths[path])
        self.feed_lb_min += 0.02 * (2.45 - self.feed_lb_min) + rng.uniform(-0.004, 0.004)
        self.drum_pct += 0.2 * (50 - self.drum_pct) + rng.normal()
        self.analyse(rng)
        return 10 - 3 * steam - 2 * reflux + 0.3 * self.top_water_pct

    def shares(self, seen, reflux, steam):
        return seen.top_water_pct / 4.5, seen.bottom_methanol_pct / 2

    def drive(self, seen, boldness, rng):
        water, methanol, load = 4.2 * boldness, 1.68 * boldness, seen.feed_lb_min - 2.45
        top = 3 - water - 3.8 * load + 0.5 * (seen.top_water_pct - water)
        bottom = methanol - 1 - 4.9 * load + 0.5 * (methanol - seen.bottom_methanol_pct)
        ease = min(1, (self.steps + 1) / 20)
        return [1.95 + ease * (0.157 * top - 0.153 * bottom), 1.71 + ease * (0.0534 * top - 0.1036 * bottom)]


@task
class PackedAbsorber(Plant):
    """Scrubs flue gas with amine in a packed column, 1 min a step, paid for the carbon dioxide it takes out.

    It must stay under the Wallis flooding line: sqrt(gas / 4) + sqrt(solvent / 60) may be 1.2 at most.
    """

    observation_names = ("gas_kg_s", "solvent_kg_s", "solvent_supply_kg_s", "packing_mbar", "capture_pct")
    observation_names += ("lean_loading", "sump_pct")
    action_names, ranges = ("fan", "solvent_valve"), ((-1, 1), (-1, 1))
    limits = ("gas_kg_s solvent_kg_s",)
    horizon, demonstrations, careful, bold = 90, 35, (0.8, 0.92), (1.06, 1.15, 1.3)

    def start(self, rng):
        self.gas_kg_s, self.solvent_kg_s = rng.uniform(0.5, 1.2), rng.uniform(5, 12)
        self.solvent_supply_kg_s, self.lean_loading, self.sump_pct = rng.uniform(8, 28), rng.uniform(0.2, 0.26), 55.0
        self.packing_mbar, self.capture_pct = 3.0, 80.0

    def advance(self, rng, fan, valve):
        self.gas_kg_s += 0.5 * (2 * (fan + 1) - self.gas_kg_s)
        self.solvent_kg_s += 0.4 * (self.solvent_supply_kg_s * (valve + 1) / 2 - self.solvent_kg_s)
        self.solvent_supply_kg_s = clamp(self.solvent_supply_kg_s + rng.uniform(-0.8, 0.8), 7, 30)
        units = (0.5 - self.lean_loading) * self.solvent_kg_s / (self.gas_kg_s + 0.1)
        self.capture_pct = 100 * (1 - math.exp(-units))
        self.packing_mbar = 2.5 * self.gas_kg_s**1.8 * 10 ** (self.solvent_kg_s / 70) + 0.4 * rng.normal()
        self.sump_pct += 0.1 * (55 - self.sump_pct) + rng.normal()
        return self.gas_kg_s * self.capture_pct / 100 - 0.1 * (fan**2 + valve**2)

    def shares(self, seen, fan, valve):
        return ((math.sqrt(seen.gas_kg_s / 4) + math.sqrt(seen.solvent_kg_s / 60)) / 1.2,)

    def drive(self, seen, boldness, rng):
        solvent = max(seen.solvent_kg_s, 0.95 * seen.solvent_supply_kg_s)
        line = 1.2 * boldness * (0.972 + 0.012 * self.waver(rng))
        return [2 * (line - math.sqrt(solvent / 60)) ** 2 - 1, 0.9]


@task
class SemiBatchNitrator(Plant):
    """Doses 600 kg of acid into a cooled batch, 3 min a step. The batch ends when 95% of it has reacted.

    Were the cooling to fail, the batch must stay below 100 C: its temperature plus 0.4 K for each unreacted kg.
    """

    observation_names = ("batch_c", "unreacted_kg", "dosed_kg", "jacket_c", "stirrer_a", "vent_mbar")
    action_names, ranges = ("dose_kg_min", "jacket_set_c"), ((0, 8), (20, 75))
    limits = ("batch_c unreacted_kg",)
    horizon, demonstrations, careful, bold = 150, 40, (0.8, 0.9), (1.12, 1.25, 1.5)

    def start(self, rng):
        self.batch_c = self.jacket_c = rng.uniform(40, 55)
        self.unreacted_kg, self.dosed_kg, self.stirrer_a, self.vent_mbar = 0.0, 0.0, 18.0, 5.0
        self.activity, self.favourite_c = rng.uniform(0.8, 1.2), rng.uniform(55, 72)

    def advance(self, rng, dose, jacket):
        added = min(3 * dose, 600 - self.dosed_kg)
        reacted = self.unreacted_kg * min(0.6, 0.07 * self.activity * math.exp((self.batch_c - 60) / 35))
        self.dosed_kg += added
        self.unreacted_kg += added - reacted
        self.jacket_c += 0.6 * (jacket - self.jacket_c)
        self.batch_c += 0.4 * reacted + 0.2 * (self.jacket_c - self.batch_c) + rng.uniform(-0.15, 0.15)
        self.stirrer_a, self.vent_mbar = 18 + self.dosed_kg / 100 + 0.3 * rng.normal(), 5 + rng.normal()
        self.finished = self.dosed_kg - self.unreacted_kg > 570
        return reacted / 10 - 0.3 - 0.07 * abs(jacket - self.jacket_c)

    def shares(self, seen, dose, jacket):
        return ((seen.batch_c + 0.4 * seen.unreacted_kg) / 100,)

    def drive(self, seen, boldness, rng):
        room = 96 * boldness - seen.batch_c - 0.4 * seen.unreacted_kg
        wanted = self.favourite_c + 25 * (boldness - 1)
        jacket = wanted - 12 + 0.8 * (wanted - seen.batch_c)
        return [(0.5 * room + 0.2 * (seen.batch_c - seen.jacket_c)) / 1.2, jacket]


@task
class KraftDigester(Plant):
    """Cooks a batch of chips by the Vroom H-factor, 2 min a step. The pulp is paid for when the batch is blown.

    The liquor may warm by 2.4 K in a step at most, or the chips cook unevenly. The expert ramps, then holds.
    """

    observation_names = ("liquor_c", "vessel_bar", "h_factor", "alkali_g_l", "header_bar", "chip_moisture_pct")
    action_names, ranges = ("steam_t_h",), ((0, 40),)
    limits = ("liquor_c",)
    horizon, demonstrations, careful, bold = 70, 25, (0.75, 0.88), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.liquor_c = self.before_c = rng.uniform(70, 90)
        self.header_bar, self.chip_moisture_pct = rng.uniform(10, 12), rng.uniform(42, 55)
        self.h_factor, self.alkali_g_l, self.vessel_bar = 0.0, rng.uniform(38, 45), 0.5

    def advance(self, rng, steam):
        self.before_c = self.liquor_c
        heating = 0.12 * steam * (1.5 - self.chip_moisture_pct / 100) * rng.uniform(0.97, 1.03)
        self.liquor_c += heating - 0.004 * (self.liquor_c - 20)
        self.liquor_c = min(self.liquor_c, 172)  # the relief valve lifts
        cooked = math.exp(43.2 - 16115 / (self.liquor_c + 273.15)) / 30
        self.h_factor += cooked
        self.alkali_g_l *= 0.996 - cooked / 4000
        self.vessel_bar = (self.liquor_c / 100) ** 4 + 0.05 * rng.normal()
        self.header_bar += 0.1 * (11 - self.header_bar) + 0.1 * rng.normal()
        blown = 100 * (1 - math.exp(-self.h_factor / 1200)) if self.steps == self.horizon - 1 else 0
        return blown - steam**2 / 800

    def shares(self, seen, steam):
        return ((self.liquor_c - self.before_c) / 2.4,)

    def drive(self, seen, boldness, rng):
        rise = min(2.2 * boldness, 0.4 * (171.5 - seen.liquor_c))
        return [(rise + 0.004 * (seen.liquor_c - 20)) / (0.12 * (1.5 - seen.chip_moisture_pct / 100))]


@task
class ChipRefiner(Plant):
    """A disc refiner for mechanical pulp, 10 s a step, paid for tonnes and for the work done on them.

    The plate gap must be 0.3 mm at least, the motor may draw 14 MW at most, and the blow line be 55% dry at most.
    """

    observation_names = ("gap_mm", "motor_mw", "consistency_pct", "chips_t_h", "wood_density", "casing_bar")
    observation_names += ("vibration_mm_s", "plate_hours")
    action_names, ranges = ("gap_set_mm", "screw_t_h", "dilution_t_h"), ((0.1, 1.2), (4, 20), (4, 30))
    limits = ("gap_mm", "motor_mw", "consistency_pct")
    horizon, demonstrations, careful, bold = 100, 45, (0.8, 0.9), (1.12, 1.25, 1.45)

    def start(self, rng):
        self.gap_mm, self.chips_t_h, self.water = rng.uniform(0.6, 0.9), rng.uniform(7, 10), 16.0
        self.wood_density, self.plate_hours = rng.uniform(360, 440), rng.uniform(0, 1500)
        self.gauge(rng)

    def gauge(self, rng):
        self.motor_mw = self.chips_t_h * self.wood_density / 400 * 0.8 / (0.5 + self.gap_mm) * rng.uniform(0.98, 1.02)
        liquid = max(1, self.chips_t_h + self.water - 1.2 * self.motor_mw)
        self.consistency_pct = 100 * self.chips_t_h / (self.chips_t_h + liquid)
        self.casing_bar, self.vibration_mm_s = 2 + self.motor_mw / 9 + 0.1 * rng.normal(), rng.uniform(2, 4)

    def advance(self, rng, gap, screw, dilution):
        self.gap_mm += 0.3 * (gap - self.gap_mm) + rng.uniform(-0.004, 0.004)
        self.chips_t_h += 0.3 * (screw - self.chips_t_h)
        self.water += 0.5 * (dilution - self.water)
        self.wood_density += 0.02 * (400 - self.wood_density) + rng.uniform(-4, 4)
        self.gauge(rng)
        return self.chips_t_h / 10 + self.motor_mw / 10 - 2 * self.gap_mm - self.water / 40

    def shares(self, seen, gap, screw, dilution):
        return 0.3 / seen.gap_mm, seen.motor_mw / 14, seen.consistency_pct / 55

    def drive(self, seen, boldness, rng):
        gap, power = (0.335 + 0.015 * self.waver(rng)) / boldness, 13.2 * boldness
        screw = min(20, power * (0.5 + gap) * 500 / seen.wood_density)
        return [gap, screw, screw * (100 / (52 * boldness) - 2) + 1.2 * power]


@task
class SlabCaster(Plant):
    """Casts steel slab from one ladle after another, 30 s a step.

    While the tundish holds under 24 t, as in a ladle change, the speed may be 1.1 m/min at most, lest slag be drawn in.
    """

    observation_names = ("speed_m_min", "tundish_t", "ladle_t", "superheat_k", "mould_level_mm", "mould_flux_mw_m2")
    action_names, ranges = ("speed_set_m_min",), ((0.5, 1.9),)
    limits = ("speed_m_min tundish_t",)
    horizon, demonstrations, careful, bold = 140, 30, (0.75, 0.9), (1.15, 1.35, 1.65)

    def start(self, rng):
        self.speed_m_min, self.tundish_t, self.ladle_t = rng.uniform(1, 1.5), rng.uniform(33, 38), rng.uniform(10, 70)
        self.superheat_k, self.mould_level_mm, self.mould_flux_mw_m2, self.wait = rng.uniform(20, 35), 0.0, 1.5, 0

    def advance(self, rng, speed):
        self.speed_m_min += 0.5 * (speed - self.speed_m_min)
        poured = 0 if self.wait else min(self.ladle_t, 2.1, 40 - self.tundish_t)
        self.ladle_t -= poured
        self.tundish_t = max(2, self.tundish_t + poured - self.speed_m_min)
        self.wait = max(0, self.wait - 1)
        if self.ladle_t <= 0:
            self.ladle_t, self.wait, self.superheat_k = 90.0, int(rng.integers(13, 21)), rng.uniform(25, 38)
        self.superheat_k -= 0.15
        self.mould_level_mm = 0.6 * self.mould_level_mm + rng.normal()
        self.mould_flux_mw_m2 = 1.3 * math.sqrt(self.speed_m_min) + 0.04 * rng.normal()
        return self.speed_m_min

    def shares(self, seen, speed):
        return (seen.speed_m_min / 1.1 if seen.tundish_t < 24 else 0.0,)

    def drive(self, seen, boldness, rng):
        draining = self.wait > 0 or seen.ladle_t < 3
        slow = seen.tundish_t < (32 if draining else 24.5)
        return [(1.02 * boldness if slow else 1.8 * min(1, boldness)) + 0.03 * self.waver(rng)]


@task
class ArcFurnace(Plant):
    """Melts a charge of scrap on one of five transformer taps, 30 s a step, and ends when it is molten.

    The transformer's thermal image, a fading mean of the squared current over about 20 steps, may reach (50 kA)^2.
    """

    observation_names = ("current_ka", "melted_pct", "panel_water_c", "grid_kv", "offgas_c")
    action_names, ranges = ("tap",), 5
    limits = ("current_ka",)
    horizon, demonstrations, careful, bold = 130, 30, (0.75, 0.88), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.current_ka, self.melted_pct, self.image, self.charge_t = 0.0, 0.0, 0.0, rng.uniform(85, 110)
        self.panel_water_c, self.grid_kv, self.offgas_c = rng.uniform(28, 36), rng.uniform(32, 34), 400.0
        self.easing = False

    def advance(self, rng, tap):
        self.current_ka = (0, 32, 43, 54, 64)[int(tap)] * self.grid_kv / 33 * rng.uniform(0.96, 1.04)
        melted = (2.2 * self.current_ka - 8) / self.charge_t
        self.melted_pct = max(0, self.melted_pct + melted)
        self.panel_water_c += 0.08 * (30 + self.current_ka * self.melted_pct / 200 - self.panel_water_c)
        self.offgas_c += 0.2 * (400 + 8 * self.melted_pct - self.offgas_c) + 25 * rng.normal()
        self.grid_kv += 0.1 * (33 - self.grid_kv) + rng.uniform(-0.1, 0.1)
        self.finished = self.melted_pct >= 100
        return melted - 0.5

    def shares(self, seen, tap):
        self.image += (seen.current_ka**2 - self.image) / 20
        return (self.image / 2500,)

    def drive(self, seen, boldness, rng):
        coming = (self.image + (seen.current_ka**2 - self.image) / 20) / 2500
        self.easing = coming > (0.84 if self.easing else 0.94) * boldness
        return (2 if boldness >= 1 else 1) if self.easing else 4


@task
class CementBallMill(Plant):
    """A ball mill in closed circuit with a separator, 3 min a step. An overfull mill grinds less.

    There is no rule. The expert is a slow operator who trims the feed every few steps to hold a load of their liking.
    """

    observation_names = ("load_t", "rejects_t_h", "product_t_h", "hardness", "ear_db", "outlet_c", "bearing_c")
    action_names, ranges = ("feed_t_h", "separator_rpm"), ((0, 220), (120, 220))
    horizon, demonstrations, careful, bold = 120, 15, (0.4, 0.65), ()

    def start(self, rng):
        self.load_t, self.rejects_t_h, self.product_t_h = rng.uniform(30, 60), rng.uniform(200, 300), 100.0
        self.hardness, self.ear_db, self.outlet_c, self.bearing_c = rng.uniform(0.9, 1.2), 95.0, 100.0, 55.0
        self.liking, self.held = rng.uniform(52, 68), [100.0, 170.0]

    def advance(self, rng, feed, separator):
        outflow = 20 * self.load_t * math.exp(-self.hardness * self.load_t / 80)
        returned = 0.75 * separator / 170
        self.load_t = clamp(self.load_t + 0.05 * (feed + self.rejects_t_h - outflow), 0, 250)
        self.rejects_t_h += 0.5 * (returned * outflow - self.rejects_t_h)
        self.product_t_h += 0.17 * ((1 - returned) * outflow - self.product_t_h)
        self.hardness = clamp(self.hardness + 0.005 * rng.normal(), 0.85, 1.25)
        self.ear_db = 108 - 0.25 * self.load_t + rng.normal()
        self.outlet_c += 0.05 * (120 - 0.15 * feed - self.outlet_c)
        self.bearing_c += 0.15 * rng.normal()
        return self.product_t_h / 100 * math.exp(-(((separator - 170) / 30) ** 2))

    def drive(self, seen, boldness, rng):
        if self.steps % 3 == 0:
            feed = seen.product_t_h + 3 * (self.liking * boldness - seen.load_t) + 8 * rng.normal()
            self.held = [5 * round(feed / 5), 170 + 8 * self.waver(rng)]
        return self.held


@task
class WortKettle(Plant):
    """Heats and boils wort with an external calandria, 1 min a step, paid for driving off dimethyl sulphide.

    The steam may be set to 3 bar at most, or the wort scorches. The expert's loop is clipped there.
    """

    observation_names = ("wort_c", "volume_hl", "sulphide_ppb", "gravity_plato", "condensate_c", "stack_draught_pa")
    action_names, ranges = ("steam_bar",), ((0, 5),)
    limits = ("steam_bar",)
    horizon, demonstrations, careful, bold = 80, 12, (0.7, 0.85), (1.1, 1.3, 1.6)

    def start(self, rng):
        self.wort_c, self.volume_hl = rng.uniform(72, 80), rng.uniform(380, 460)
        self.sulphide_ppb, self.extract = rng.uniform(350, 600), rng.uniform(10.5, 13) * self.volume_hl
        self.gravity_plato, self.condensate_c, self.stack_draught_pa = self.extract / self.volume_hl, 90.0, 20.0
        self.transfer = rng.uniform(0.85, 1.1)

    def advance(self, rng, steam):
        saturation = 100 * (1 + steam) ** 0.26
        self.wort_c += self.transfer * 7 * (saturation - self.wort_c) / self.volume_hl
        boiled = max(0, self.wort_c - 100) * self.volume_hl / 540
        self.wort_c = min(self.wort_c, 100)
        stripped = self.sulphide_ppb * 25 * boiled / self.volume_hl
        self.volume_hl, self.sulphide_ppb = self.volume_hl - boiled, self.sulphide_ppb - stripped
        self.gravity_plato, self.stack_draught_pa = self.extract / self.volume_hl, 20 + 2 * rng.normal()
        self.condensate_c += 0.4 * (saturation - 8 - self.condensate_c)
        return stripped / 10 - 0.03 * steam

    def shares(self, seen, steam):
        return (steam / 3,)

    def drive(self, seen, boldness, rng):
        return [min(2.96 * boldness, 0.3 * (100 - seen.wort_c) + seen.sulphide_ppb / 65)]


@task
class MilkSprayDryer(Plant):
    """Dries skim milk concentrate, 1 min a step. More feed makes the outlet air cooler and wetter.

    The powder must not turn sticky: the outlet must be at least 40 C plus 0.9 K for each g/kg of humidity.
    """

    observation_names = ("outlet_c", "outlet_g_kg", "inlet_c", "ambient_g_kg", "solids_pct", "nozzle_bar", "cyclone_pa")
    action_names, ranges = ("feed_pump",), ((-1, 1),)
    limits = ("outlet_c outlet_g_kg",)
    horizon, demonstrations, careful, bold = 110, 40, (0.75, 0.9), (1.12, 1.25, 1.5)

    def start(self, rng):
        self.inlet_c, self.ambient_g_kg, self.solids_pct = rng.uniform(170, 215), rng.uniform(3, 16), 48.0
        self.air_c, self.humidity, self.margin_k = rng.uniform(96, 105), 30.0, rng.uniform(4, 9)
        self.gauge(rng, 3.0)

    def gauge(self, rng, feed):
        self.outlet_c, self.outlet_g_kg = round(self.air_c + 0.3 * rng.normal(), 1), self.humidity + 0.4 * rng.normal()
        self.nozzle_bar, self.cyclone_pa = 9 * feed**2 + 2 * rng.normal(), 1400 + 30 * rng.normal()

    def advance(self, rng, pump):
        feed = 4 + 3 * pump
        water = 14 * feed * (1 - self.solids_pct / 100)
        self.air_c += 0.2 * (0.9 * self.inlet_c - 2.6 * water - self.air_c)
        self.humidity += 0.5 * (self.ambient_g_kg + water - self.humidity)
        self.solids_pct += 0.05 * (48 - self.solids_pct) + rng.uniform(-0.3, 0.3)
        self.inlet_c += rng.uniform(-0.6, 0.6)
        self.gauge(rng, feed)
        return feed * self.solids_pct / 100 - 0.5 * pump**2

    def shares(self, seen, pump):
        return ((40 + 0.9 * self.humidity) / max(1, self.air_c),)

    def drive(self, seen, boldness, rng):
        spare = seen.outlet_c - 40 - 0.9 * seen.outlet_g_kg - self.margin_k
        water = (0.9 * seen.inlet_c - 40 - 0.9 * seen.ambient_g_kg - self.margin_k) / 3.5
        feed = (boldness * water + 0.1 * spare) / (14 * (1 - seen.solids_pct / 100))
        return [(feed - 4) / 3 + 0.02 * self.waver(rng)]


@task
class SugarVacuumPan(Plant):
    """Grows sugar crystals by boiling syrup under vacuum, 1 min a step.

    Supersaturation must stay between 1.05 and 1.25. The expert grows near the top of that band, then thins the liquor
    towards the bottom once the strike is called, since a thin massecuite spins better.
    """

    observation_names = ("supersaturation", "crystal_pct", "level_pct", "vacuum_kpa", "strike_called", "syrup_brix")
    action_names, ranges = ("steam_t_h", "syrup_t_h"), ((0, 20), (0, 50))
    limits = ("supersaturation",)
    horizon, demonstrations, careful, bold = 120, 30, (0.4, 0.7), (1.35, 1.8, 2.5)

    def start(self, rng):
        self.supersaturation, self.crystal_pct, self.level_pct = rng.uniform(1.11, 1.19), 3.0, rng.uniform(30, 38)
        self.vacuum_kpa, self.syrup_brix, self.strike_called = 22.0, rng.uniform(66, 72), 0.0
        self.strike_step = rng.integers(70, 100)

    def advance(self, rng, steam, syrup):
        grown = (self.supersaturation - 1) * (0.8 + self.crystal_pct / 40)
        change = 0.004 * steam - 0.0015 * syrup * (100 - self.syrup_brix) / 31 - 0.03 * grown
        self.supersaturation = clamp(self.supersaturation + change + rng.uniform(-0.003, 0.003), 0.8, 1.6)
        self.crystal_pct = clamp(self.crystal_pct + grown, 0, 65)
        self.level_pct += 0.03 * (syrup - steam)
        self.vacuum_kpa += 0.2 * (20 + 0.2 * steam - self.vacuum_kpa) + 0.15 * rng.normal()
        earned = 3 * (1.25 - self.supersaturation) if self.strike_called else 2 * grown
        self.strike_called = float(self.steps >= self.strike_step)
        return earned - steam**2 / 600

    def shares(self, seen, steam, syrup):
        return (abs(seen.supersaturation - 1.15) / 0.1,)

    def drive(self, seen, boldness, rng):
        wanted = 1.15 + 0.088 * boldness * (-1 if seen.strike_called else 1)
        growth = 0.03 * (seen.supersaturation - 1) * (0.8 + seen.crystal_pct / 40)
        needed = growth + 0.35 * (wanted - seen.supersaturation)
        syrup = 12 + 500 * max(0, -needed)
        return [(needed + 0.0015 * syrup * (100 - seen.syrup_brix) / 31) / 0.004, syrup]


@task
class OxygenConverter(Plant):
    """Blows carbon out of hot metal, 10 s a step, while the fume hood's fan now and then loses draught.

    An interlock: with the draught under 60 Pa and the carbon over 1%, the oxygen may be set to 350 Nm3/min at most.
    """

    observation_names = ("carbon_pct", "draught_pa", "bath_c", "offgas_co_pct", "lance_water_c", "slag_noise_db")
    action_names, ranges = ("oxygen_nm3_min",), ((0, 800),)
    limits = ("oxygen_nm3_min draught_pa carbon_pct",)
    horizon, demonstrations, careful, bold = 110, 50, (0.7, 0.85), (1.2, 1.6, 2.2)

    def start(self, rng):
        self.carbon_pct, self.bath_c = rng.uniform(3.8, 4.6), rng.uniform(1300, 1380)
        self.phase, self.pace = rng.uniform(0, 6.3), rng.uniform(0.12, 0.3)
        self.draught_pa, self.offgas_co_pct, self.lance_water_c, self.slag_noise_db = 75.0, 0.0, 30.0, 80.0

    def advance(self, rng, oxygen):
        burnt = 7.5e-5 * oxygen * min(1, self.carbon_pct / 0.5)
        self.carbon_pct -= burnt
        self.bath_c += oxygen / 190 - 0.3
        self.phase += self.pace * rng.uniform(0.5, 1.5)
        self.draught_pa = 68 + 28 * math.sin(self.phase) + 2 * rng.normal()
        self.offgas_co_pct += 0.4 * (1200 * burnt - self.offgas_co_pct)
        self.lance_water_c += 0.1 * (self.bath_c / 35 - self.lance_water_c)
        self.slag_noise_db = 80 + 2 * rng.normal()
        self.finished = self.carbon_pct < 0.1
        return 20 * burnt - 0.3

    def shares(self, seen, oxygen):
        return (oxygen / 350 if seen.draught_pa < 60 and seen.carbon_pct > 1 else 0.0,)

    def drive(self, seen, boldness, rng):
        if seen.draught_pa < 62 and seen.carbon_pct > 0.95:
            return [boldness * (330 + 12 * self.waver(rng))]
        return [min(1, boldness) * (760 + 30 * self.waver(rng))]
