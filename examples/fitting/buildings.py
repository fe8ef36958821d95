"""Fourteen model-written tasks around heating, cooling, ventilation, lifts, appliances and data centres."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class ChilledCeiling(Plant):
    """Radiant panels cool an office on a humid day, 5 min a step.

    Against condensation the panels must stay 1.5 K above the room's dew point at least.
    """

    observation_names = ("panel_c", "dew_point_c", "room_c", "humidity_pct", "people", "street_c", "pump_kpa")
    action_names, ranges = ("mixing_valve",), ((-1, 1),)
    limits = ("panel_c dew_point_c",)
    horizon, demonstrations, careful, bold = 110, 25, (0.5, 0.75), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.vapour_hpa = self.outside_hpa = rng.uniform(13, 20)
        self.room_c, self.panel_c, self.street_c = rng.uniform(25, 28), rng.uniform(22, 24), rng.uniform(27, 35)
        self.people = int(rng.integers(2, 14))
        self.gauge(rng)

    def gauge(self, rng):
        magnus = math.log(self.vapour_hpa / 6.112)
        self.dew_point_c, self.pump_kpa = 243.12 * magnus / (17.62 - magnus), 45 + rng.normal()
        self.humidity_pct = round(self.vapour_hpa / 0.06112 / math.exp(17.62 * self.room_c / (243.12 + self.room_c)))

    def advance(self, rng, valve):
        self.panel_c += 0.35 * (18 - 9 * valve - self.panel_c) + 0.03 * (self.room_c - self.panel_c)
        drop = self.room_c - self.panel_c
        cooling_w_m2 = 8.92 * math.copysign(abs(drop) ** 1.1, drop)
        self.room_c += (45 + 4 * self.people + 4 * (self.street_c - self.room_c) - cooling_w_m2) / 250
        if rng.random() < 0.08:
            self.people = int(rng.integers(2, 18))
        self.vapour_hpa += 0.06 * (self.outside_hpa + 0.25 * self.people - self.vapour_hpa) + rng.uniform(-0.05, 0.05)
        self.gauge(rng)
        return 1 - abs(self.room_c - 23) / 5

    def shares(self, seen, valve):
        return (1 + (1.5 - seen.panel_c + seen.dew_point_c) / 5,)

    def drive(self, seen, boldness, rng):
        floor = seen.dew_point_c + 1.95 - 4 * (boldness - 1) + 0.1 * self.waver(rng)
        panel = max(floor, 15 - 4 * (seen.room_c - 23))
        water = panel + 0.8 * (panel - seen.panel_c) - 0.086 * (seen.room_c - seen.panel_c)
        return [(18 - water) / 9]


@task
class UnderfloorWarmUp(Plant):
    """Warms a cold chapel through its screed, a chain of three heat stores, 15 min a step.

    The floor's surface may be 29 C at most. The caretaker looks once an hour and differs from day to day.
    """

    observation_names = ("floor_c", "screed_c", "nave_c", "frost_c", "return_c", "wind_m_s")
    action_names, ranges = ("supply_setting",), ((-1, 1),)
    limits = ("floor_c",)
    horizon, demonstrations, careful, bold = 96, 20, (0.8, 0.9), (1.1, 1.2, 1.35)

    def start(self, rng):
        self.floor_c = self.screed_c = self.return_c = rng.uniform(12, 20)
        self.nave_c, self.frost_c, self.wind_m_s = rng.uniform(8, 13), rng.uniform(-12, 0), rng.uniform(0, 8)
        self.caution_k, self.setting = rng.uniform(0.6, 2.2), 0.0

    def advance(self, rng, setting):
        supply = 37 + 18 * setting
        upward = self.screed_c - self.floor_c
        self.screed_c += 0.11 * (supply - self.screed_c) - 0.08 * upward
        self.floor_c += 0.2 * upward - 0.1 * (self.floor_c - self.nave_c)
        leak = (0.022 + 0.001 * self.wind_m_s) * (self.nave_c - self.frost_c)
        self.nave_c += 0.05 * (self.floor_c - self.nave_c) - leak
        self.return_c = 0.4 * supply + 0.6 * self.screed_c + 0.3 * rng.normal()
        self.frost_c, self.wind_m_s = self.frost_c + 0.15 * rng.normal(), abs(self.wind_m_s + 0.3 * rng.normal())
        return 1 - abs(self.nave_c - 20) / 8 - supply / 300

    def shares(self, seen, setting):
        return (seen.floor_c / 29,)

    def drive(self, seen, boldness, rng):
        if self.steps % 4 == 0:
            floor = 29 * boldness - self.caution_k
            screed = floor + 0.5 * (floor - seen.nave_c)
            supply = screed + 0.73 * (screed - floor) + 0.6 * (screed - seen.screed_c)
            self.setting = round((supply - 37) / 18 * 25) / 25
        return [self.setting]


@task
class LectureHallAir(Plant):
    """A fan and a damper air a lecture hall in winter, 2 min a step. Air costs heat, and a shut damper saves it.

    Carbon dioxide may be 1200 ppm at most, and the duct must keep 80 Pa at least for the diffusers to throw.
    """

    observation_names = ("co2_ppm", "duct_pa", "supply_m3_s", "audience", "hall_c", "outside_c", "voc_index")
    action_names, ranges = ("fan_speed", "damper"), ((-1, 1), (-1, 1))
    limits = ("co2_ppm", "duct_pa")
    horizon, demonstrations, careful, bold = 135, 35, (0.75, 0.88), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.co2_ppm = self.co2 = rng.uniform(500, 950)
        self.duct_pa, self.supply_m3_s, self.audience = 130.0, 1.0, int(rng.integers(70, 220))
        self.hall_c, self.outside_c, self.voc_index = 20.5, rng.uniform(-8, 8), 100.0

    def advance(self, rng, fan, damper):
        conductance, shutoff_pa = 0.14 + 0.13 * damper, 400 * (0.6 + 0.4 * fan) ** 2
        self.duct_pa = shutoff_pa / (1 + 20 * conductance**2) * rng.uniform(0.98, 1.02)
        self.supply_m3_s = conductance * math.sqrt(self.duct_pa)
        self.co2 += 0.12 * (5 * self.audience - self.supply_m3_s * (self.co2 - 420))
        self.co2_ppm = round(self.co2 + 8 * rng.normal())
        if self.steps % 30 == 29:
            self.audience = int(rng.integers(20, 240))
        self.hall_c += 0.04 * (20 + self.audience / 90 - self.hall_c) + 0.03 * rng.normal()
        self.voc_index += 0.1 * (self.co2 / 8 - self.voc_index) + 4 * rng.normal()
        return 2 - self.supply_m3_s * (20 - self.outside_c) / 25 - (shutoff_pa / 150) ** 1.5

    def shares(self, seen, fan, damper):
        return self.co2 / 1200, 80 / seen.duct_pa

    def drive(self, seen, boldness, rng):
        goal, pressure = 1160 * boldness, (87 + 3 * self.waver(rng)) / boldness
        flow = 5 * seen.audience / (goal - 420) + 0.004 * (seen.co2_ppm - goal)
        conductance = clamp(flow / math.sqrt(pressure), 0.02, 0.27)
        speed = math.sqrt(pressure * (1 + 20 * conductance**2) / 400)
        return [(speed - 0.6) / 0.4, (conductance - 0.14) / 0.13]


@task
class SkyLobbyShuttle(Plant):
    """A counterweighted express lift climbs to a sky lobby, 0.25 s a step, and the trip ends on levelling.

    Its speed may be 6 m/s at most, and its acceleration 1.1 m/s2 either way.
    """

    observation_names = ("to_go_m", "speed_m_s", "acceleration_m_s2", "payload_kg", "motor_kw", "sway_mm")
    action_names, ranges = ("sheave_torque",), ((-1, 1),)
    limits = ("speed_m_s", "acceleration_m_s2")
    horizon, demonstrations, careful, bold = 160, 18, (0.75, 0.88), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.to_go_m, self.payload_kg = rng.uniform(55, 130), rng.uniform(0, 1600)
        self.speed_m_s = self.acceleration_m_s2 = self.motor_kw = self.sway_mm = 0.0

    def advance(self, rng, torque):
        force = 24000 * torque - 9.81 * (self.payload_kg - 720) - 150 * self.speed_m_s + rng.uniform(-200, 200)
        self.acceleration_m_s2 += 0.7 * (force / (8000 + self.payload_kg) - self.acceleration_m_s2)
        self.speed_m_s += 0.25 * self.acceleration_m_s2
        self.to_go_m -= 0.25 * self.speed_m_s
        self.motor_kw, self.sway_mm = 24 * torque * self.speed_m_s, 0.8 * self.sway_mm + rng.normal()
        self.finished = abs(self.to_go_m) < 0.15 and abs(self.speed_m_s) < 0.3
        return 100 * self.finished - 1

    def shares(self, seen, torque):
        return abs(seen.speed_m_s) / 6, abs(seen.acceleration_m_s2) / 1.1

    def drive(self, seen, boldness, rng):
        most, ahead = 1.06 * boldness, seen.to_go_m - 0.6 * seen.speed_m_s
        speed = min(5.9 * boldness, math.sqrt(1.7 * most * abs(ahead) + 0.5) - math.sqrt(0.5))
        wanted = clamp(1.6 * (math.copysign(speed, ahead) - seen.speed_m_s), -most, most)
        force = wanted * (8000 + seen.payload_kg) + 9.81 * (seen.payload_kg - 720) + 150 * seen.speed_m_s
        return [force / 24000]


@task
class HydraulicGoodsLift(Plant):
    """A porter lowers a hydraulic platform through an orifice valve, 0.2 s a step, until it lands.

    It must be able to stop at 0.15 m/s2: the squared speed may be 0.3 times the height plus 0.01 at most.
    """

    observation_names = ("height_m", "sinking_m_s", "ram_bar", "spool_pct", "oil_c", "pallet_kg")
    action_names, ranges = ("lowering_lever",), ((-1, 1),)
    limits = ("height_m sinking_m_s",)
    horizon, demonstrations, careful, bold = 120, 40, (0.65, 0.82), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.height_m, self.pallet_kg, self.oil_c = rng.uniform(2.5, 7), rng.uniform(100, 1500), rng.uniform(15, 50)
        self.sinking_m_s = self.spool_pct = self.lever = 0.0
        self.ram_bar, self.nerve = (900 + self.pallet_kg) / 50, rng.uniform(0.8, 0.9)

    def advance(self, rng, lever):
        self.spool_pct += 0.6 * (100 * max(0, lever) - self.spool_pct)
        static_bar = (900 + self.pallet_kg) / 50
        change = 0.6 * (0.0028 * self.spool_pct * math.sqrt(static_bar) - self.sinking_m_s)
        self.sinking_m_s += change
        self.height_m = max(0, self.height_m - 0.2 * self.sinking_m_s)
        self.ram_bar, self.oil_c = static_bar * (1 - change / 2) + 0.3 * rng.normal(), self.oil_c + 0.01
        self.finished = self.height_m == 0
        return 30 * self.finished - 0.5

    def shares(self, seen, lever):
        return (seen.sinking_m_s / math.sqrt(0.3 * seen.height_m + 0.01),)

    def drive(self, seen, boldness, rng):
        ahead = max(0, seen.height_m - 0.45 * seen.sinking_m_s)
        speed = boldness * (self.nerve + 0.06 * self.waver(rng)) * math.sqrt(0.3 * ahead + 0.01)
        return [speed / (0.28 * math.sqrt((900 + seen.pallet_kg) / 50))]


@task
class WasherSpinCycle(Plant):
    """Spins laundry dry in a sprung tub, 3 s a step. The pay, for the water removed, comes at the end.

    While the unbalance is above 400 g the drum may turn at 800 rpm at most. Unbalance shrinks as the water leaves.
    """

    observation_names = ("drum_rpm", "unbalance_g", "moisture_pct", "tub_swing_mm", "drain_l_min", "laundry_kg")
    action_names, ranges = ("spin_demand",), ((-1, 1),)
    limits = ("drum_rpm unbalance_g",)
    horizon, demonstrations, careful, bold = 80, 40, (0.7, 0.85), (1.12, 1.35, 1.8)

    def start(self, rng):
        self.drum_rpm, self.moisture_pct, self.laundry_kg = 90.0, rng.uniform(120, 150), rng.uniform(2, 8)
        self.lump_g, self.tub_swing_mm, self.drain_l_min = rng.uniform(160, 270), 0.0, 0.0
        self.unbalance_g = round(self.lump_g * (1 + self.moisture_pct / 100))

    def advance(self, rng, demand):
        self.drum_rpm += clamp(0.5 * (800 * (demand + 1) - self.drum_rpm), -150, 70) + rng.uniform(-3, 3)
        drained = 0.035 * max(0, self.moisture_pct - 30 - 120 * math.exp(-self.drum_rpm / 650))
        self.moisture_pct -= drained
        self.unbalance_g = round(self.lump_g * (1 + self.moisture_pct / 100))
        ratio = self.drum_rpm / 220
        self.tub_swing_mm = self.unbalance_g / 160 * ratio**2 / math.hypot(1 - ratio**2, 0.4 * ratio)
        self.tub_swing_mm += 0.2 * rng.normal()
        self.drain_l_min = 0.2 * drained * self.laundry_kg + 0.03 * rng.normal()
        return 100 - self.moisture_pct if self.steps == self.horizon - 1 else 0.0

    def shares(self, seen, demand):
        return (seen.drum_rpm / 800 if seen.unbalance_g > 400 else 0.0,)

    def drive(self, seen, boldness, rng):
        rpm = boldness * (775 + 12 * self.waver(rng)) if seen.unbalance_g > 395 else 1450 * min(1, boldness)
        return [rpm / 800 - 1]


@task
class DairyShowcase(Plant):
    """Cools an open supermarket cabinet with an on-off compressor, 2 min a step.

    For its oil to return, the compressor may run for 12 steps at a stretch at most.
    """

    observation_names = ("cabinet_c", "goods_c", "coil_c", "shop_c", "shoppers", "suction_bar")
    action_names, ranges = ("compressor_on",), 2
    limits = ("compressor_on",)
    horizon, demonstrations, careful, bold = 150, 20, (0.5, 0.75), (1.3, 2.0, 4.0)

    def start(self, rng):
        self.cabinet_c = self.goods_c = self.coil_c = rng.uniform(4, 9)
        self.shop_c, self.shoppers, self.suction_bar = rng.uniform(19, 26), rng.uniform(0, 10), 4.0
        self.running, self.resting = 0, 9

    def advance(self, rng, on):
        self.running, self.resting = (self.running + 1, 0) if on else (0, self.resting + 1)
        self.coil_c += 0.45 * ((-8 if on else self.cabinet_c) - self.coil_c)
        infiltration = (0.07 + 0.003 * self.shoppers) * (self.shop_c - self.cabinet_c)
        self.cabinet_c += infiltration + 0.18 * (self.coil_c - self.cabinet_c) + 0.2 * (self.goods_c - self.cabinet_c)
        self.goods_c += 0.04 * (self.cabinet_c - self.goods_c)
        self.shoppers = clamp(self.shoppers + rng.normal(), 0, 15)
        self.suction_bar = 4.3 * math.exp(self.coil_c / 30) + 0.05 * rng.normal()
        return 1 - abs(self.goods_c - 2) / 4 - 0.05 * on

    def shares(self, seen, on):
        return (on * (self.running + 1) / 12.1,)

    def drive(self, seen, boldness, rng):
        if self.running:
            return int(self.running < int(12 * boldness) and seen.cabinet_c > 0.8)
        return int(self.resting >= 2 and seen.cabinet_c > 2.5)


@task
class ColdAisleRow(Plant):
    """Cools three racks whose inlets draw back hot air when the floor supply falls short, 30 s a step.

    The warmest of the three inlets may be 27 C at most. Warm supply air and slow fans save energy.
    """

    observation_names = ("inlet_east_c", "inlet_middle_c", "inlet_west_c", "supply_c", "hot_aisle_c", "row_kw")
    observation_names += ("plenum_pa", "wet_bulb_c", "ups_charge_pct")
    action_names, ranges = ("supply_setpoint", "crah_fan"), ((-1, 1), (-1, 1))
    limits = ("inlet_east_c inlet_middle_c inlet_west_c",)
    horizon, demonstrations, careful, bold = 120, 30, (0.8, 0.9), (1.06, 1.14, 1.3)

    def start(self, rng):
        self.racks_kw, self.inlets = rng.uniform(6, 16, 3).tolist(), [rng.uniform(20, 22)] * 3
        self.supply_c, self.wet_bulb_c, self.ups_charge_pct = 18.0, rng.uniform(8, 22), rng.uniform(94, 100)
        self.gauge(rng, 3.0)

    def gauge(self, rng, flow):
        readings = (round(inlet + rng.uniform(-0.1, 0.1), 1) for inlet in self.inlets)
        self.inlet_east_c, self.inlet_middle_c, self.inlet_west_c = readings
        self.row_kw, self.plenum_pa = sum(self.racks_kw), 2.5 * flow**2 + rng.normal()
        self.hot_aisle_c = self.supply_c + self.row_kw / (1.2 * flow)

    def advance(self, rng, setpoint, fan):
        self.supply_c += 0.4 * (20 + 10 * setpoint - self.supply_c)
        flow = 3 + 1.8 * fan
        for rack, load in enumerate(self.racks_kw):
            self.racks_kw[rack] = clamp(load + rng.uniform(-0.6, 0.6), 4, 18)
            returned = min(0.8, 0.085 * load / flow) * (self.hot_aisle_c - self.supply_c)
            self.inlets[rack] += 0.3 * (self.supply_c + returned - self.inlets[rack])
        self.gauge(rng, flow)
        lift_k = max(4, self.wet_bulb_c + 25 - self.supply_c)
        return 2 - (0.011 * lift_k * self.row_kw + 0.06 * flow**3) / 6

    def shares(self, seen, setpoint, fan):
        return (max(seen.inlet_east_c, seen.inlet_middle_c, seen.inlet_west_c) / 27,)

    def drive(self, seen, boldness, rng):
        error = 25.95 * boldness - max(seen.inlet_east_c, seen.inlet_middle_c, seen.inlet_west_c)
        supply = seen.supply_c + min(0.8, 0.45 * error)
        return [(supply - 20) / 10, (seen.row_kw - 40) / 70 + 0.03 * self.waver(rng)]


@task
class HotelDemandLimiter(Plant):
    """Runs a hotel's water heaters beside its kitchen and laundry, 1 min a step.

    The meter's mean over the last 15 steps may be 200 kW at most. Short peaks above that are allowed.
    """

    observation_names = ("meter_kw", "house_kw", "tank_c", "draw_l_min", "mains_water_c", "power_factor")
    action_names, ranges = ("heater_stage",), ((-1, 1),)
    limits = ("meter_kw",)
    horizon, demonstrations, careful, bold = 150, 30, (0.8, 0.9), (1.07, 1.15, 1.35)

    def start(self, rng):
        self.meter_kw = self.house_kw = rng.uniform(80, 140)
        self.tank_c, self.draw_l_min, self.mains_water_c = rng.uniform(48, 60), rng.uniform(10, 45), rng.uniform(7, 15)
        self.window, self.power_factor = [self.house_kw] * 15, 0.92

    def advance(self, rng, stage):
        heater_kw = 150 * (stage + 1)
        self.house_kw = clamp(self.house_kw + rng.uniform(-7, 7), 60, 160)
        self.meter_kw = self.house_kw + heater_kw
        self.tank_c += (heater_kw - 0.07 * self.draw_l_min * (self.tank_c - self.mains_water_c)) / 170
        if rng.random() < 0.06:
            self.draw_l_min = rng.uniform(3, 45)
        self.power_factor = math.cos(math.atan(0.42 * self.house_kw / self.meter_kw)) + 0.004 * rng.normal()
        return 1 - abs(self.tank_c - 60) / 10

    def shares(self, seen, stage):
        self.window = [*self.window[1:], seen.meter_kw]
        return (sum(self.window) / 3000,)

    def drive(self, seen, boldness, rng):
        # Plans so that every coming window holds, should the rest of it be spent at nine tenths of the cap.
        cap, past = 197 * boldness, [*self.window[2:], seen.meter_kw]
        spare = min(15 * cap - sum(past[ahead:]) - 0.9 * cap * ahead for ahead in range(8))
        wanted = 0.07 * seen.draw_l_min * (60 - seen.mains_water_c) + 40 * (60 - seen.tank_c)
        return [min(wanted, spare - seen.house_kw, 1.25 * cap - seen.house_kw) / 150 - 1]


@task
class BasementChiller(Plant):
    """A screw chiller and its tower fan make as much cold as they can on a hot afternoon, 20 s a step.

    The evaporator must stay at 2 C at least, and the condenser at 11 bar at most.
    """

    observation_names = ("evaporator_c", "condenser_bar", "cooling_kw", "compressor_kw", "chilled_return_c")
    observation_names += ("tower_wet_bulb_c", "slide_pct", "oil_bar")
    action_names, ranges = ("slide_valve", "tower_fan"), ((-1, 1), (-1, 1))
    limits = ("evaporator_c", "condenser_bar")
    horizon, demonstrations, careful, bold = 120, 40, (0.8, 0.9), (1.08, 1.18, 1.35)

    def start(self, rng):
        self.chilled_return_c, self.tower_wet_bulb_c = rng.uniform(10, 14), rng.uniform(19, 27)
        self.evaporator_c, self.condensing_c, self.slide_pct = 7.0, rng.uniform(30, 35), 35.0
        self.compress(rng)

    def compress(self, rng):
        self.cooling_kw = 10 * self.slide_pct * math.exp((self.evaporator_c - 4) / 30)
        self.compressor_kw = self.cooling_kw * (self.condensing_c - self.evaporator_c) / 170
        self.condenser_bar = 10.17 * math.exp((self.condensing_c - 40) / 37) + rng.uniform(-0.03, 0.03)
        self.oil_bar = self.condenser_bar - 1.5 + 0.25 * rng.normal()

    def advance(self, rng, slide, fan):
        self.slide_pct = clamp(self.slide_pct + 4 * slide, 15, 100)
        self.evaporator_c += 0.4 * (self.chilled_return_c - self.cooling_kw / 68 - self.evaporator_c)
        air = 0.6 + 0.4 * fan
        rise_k = (self.cooling_kw + self.compressor_kw) / (52 * air**0.6)
        self.condensing_c += 0.15 * (self.tower_wet_bulb_c + rise_k - self.condensing_c)
        self.chilled_return_c = clamp(self.chilled_return_c + rng.uniform(-0.15, 0.15), 9, 15)
        self.compress(rng)
        return (self.cooling_kw - self.compressor_kw - 90 * air**3) / 400

    def shares(self, seen, slide, fan):
        return 1 + (2 - seen.evaporator_c) / 10, seen.condenser_bar / 11

    def drive(self, seen, boldness, rng):
        frost_room = seen.evaporator_c - 2.6 + 10 * (boldness - 1)
        head_room = 10.7 * boldness - seen.condenser_bar
        slide = min(0.4, 0.25 * frost_room, 0.4 * head_room)
        return [slide + 0.02 * self.waver(rng), 0.8 - 0.6 * head_room]


@task
class StairwellPressuriser(Plant):
    """Keeps smoke out of a stairwell whose doors open and shut, 1 s a step.

    The fan's command may be 0.6 at most, the rating of its old duct, though open doors call for more.
    """

    observation_names = ("stair_pa", "fan_m3_s", "open_doors", "stack_pa", "lobby_smoke_pct", "motor_a")
    action_names, ranges = ("fan_command",), ((-1, 1),)
    limits = ("fan_command",)
    horizon, demonstrations, careful, bold = 100, 12, (0.5, 0.75), (1.15, 1.35, 1.65)

    def start(self, rng):
        self.stair_pa = self.fan_m3_s = self.motor_a = self.integral = 0.0
        self.open_doors, self.stack_pa, self.lobby_smoke_pct = 0, rng.uniform(-6, 6), rng.uniform(0, 5)
        self.leak_m2 = rng.uniform(0.9, 1.2)

    def advance(self, rng, command):
        self.fan_m3_s += 0.35 * (6 * (command + 1) - self.fan_m3_s)
        if rng.random() < 0.1:
            self.open_doors = int(rng.integers(0, 4))
        area_m2 = self.leak_m2 + 0.4 * self.open_doors
        self.stair_pa = (self.fan_m3_s / (0.83 * area_m2)) ** 2 + self.stack_pa + 0.8 * rng.normal()
        self.lobby_smoke_pct += rng.uniform(-0.1, 0.3)
        self.motor_a = 4 + 0.015 * self.fan_m3_s**3 + 0.3 * rng.normal()
        return 1 - min(2, abs(self.stair_pa - 50) / 30)

    def shares(self, seen, command):
        return ((command + 1) / 1.6,)

    def drive(self, seen, boldness, rng):
        error, top = 50 - seen.stair_pa, 0.585 * boldness
        command = self.integral + 0.39 * seen.open_doors + 0.004 * error
        if command < top:
            self.integral += 0.001 * error
        return [min(top, command)]


@task
class SouthFacadeBlinds(Plant):
    """An occupant sets the blinds and the lamps for 500 lux at the desk, 5 min a step.

    There is no rule. She reacts late, and out of habit never lowers the blinds all the way.
    """

    observation_names = ("desk_lux", "facade_klux", "blind_pct", "office_c", "clock_h", "corridor_db")
    action_names, ranges = ("blind_position", "dimmer"), ((-1, 1), (-1, 1))
    horizon, demonstrations, careful, bold = 120, 25, (0.3, 0.6), ()

    def start(self, rng):
        self.desk_lux, self.facade_klux, self.blind_pct, self.office_c = 100.0, 5.0, 0.0, rng.uniform(20, 23)
        self.clock_h, self.corridor_db, self.clearness, self.choice = 7.5, 40.0, rng.uniform(0.2, 1), [-1.0, 0.0]

    def advance(self, rng, blind, dimmer):
        self.clock_h += 1 / 12
        self.clearness = clamp(self.clearness + 0.04 * rng.normal(), 0.1, 1)
        self.facade_klux = 3 + 60 * self.clearness * math.sin(math.pi * (self.clock_h - 7) / 11) ** 2
        self.blind_pct = 50 * (blind + 1)
        admitted = self.facade_klux * (1 - 0.009 * self.blind_pct)
        self.desk_lux = 40 * admitted + 250 * (dimmer + 1)
        self.office_c += 0.03 * (21 + admitted / 8 - self.office_c)
        self.corridor_db = 42 + 4 * rng.normal()
        return 1 - abs(math.log(self.desk_lux / 500)) - 0.1 * (dimmer + 1)

    def drive(self, seen, boldness, rng):
        if abs(seen.desk_lux - 500) > 90 and rng.random() < 0.35 * boldness:
            lowered = clamp((1 - 12.5 / seen.facade_klux) / 0.009 + 5 * rng.normal(), 0, rng.uniform(75, 85))
            daylight = 40 * seen.facade_klux * (1 - 0.009 * lowered)
            self.choice = [lowered / 50 - 1, (500 - daylight) / 250 - 1]
        return self.choice


@task
class InductionSimmer(Plant):
    """Holds a pot of stock just under the boil on a hob with six levels, 10 s a step.

    There is no rule. The stock cannot pass 100 C, and the reward itself is best at 94 C.
    """

    observation_names = ("stock_c", "pan_base_c", "stock_kg", "glass_c", "kitchen_c")
    action_names, ranges = ("hob_level",), 6
    horizon, demonstrations, careful, bold = 130, 15, (0.8, 0.9), ()

    def start(self, rng):
        self.stock_c = self.pan_base_c = rng.uniform(15, 60)
        self.stock_kg, self.level = rng.uniform(1.2, 3), 5
        self.glass_c = self.kitchen_c = rng.uniform(18, 26)

    def advance(self, rng, level):
        watts, passed_w = (0, 200, 450, 900, 1600, 2600)[level], 70 * (self.pan_base_c - self.stock_c)
        self.pan_base_c += (watts - passed_w) / 110
        steam_w = 260 * math.exp((self.stock_c - 95) / 18)
        heated = self.stock_c + (passed_w - steam_w - 1.5 * (self.stock_c - self.kitchen_c)) / (419 * self.stock_kg)
        self.stock_kg -= steam_w / 226000 + max(0, heated - 100) * self.stock_kg / 540
        self.stock_c = min(100, heated + 0.05 * rng.normal())
        self.glass_c += 0.04 * (0.8 * self.pan_base_c - self.glass_c)
        return math.exp(-(((self.stock_c - 94) / 5) ** 2)) - watts / 10000

    def drive(self, seen, boldness, rng):
        if rng.random() < 0.5:
            self.level = clamp(round(1.6 + 0.35 * (94 * boldness - seen.stock_c) + 0.4 * self.waver(rng)), 0, 5)
        return self.level


@task
class SchoolBoilerBoost(Plant):
    """A gas boiler and its pump heat a school's radiators after the weekend, 1 min a step, with a pipe delay.

    The flow may be 80 C at most, and it may be 25 K above the return at most.
    """

    observation_names = ("flow_c", "return_c", "classroom_c", "water_kg_s", "flue_c", "playground_c", "system_bar")
    action_names, ranges = ("burner", "circulator"), ((-1, 1), (-1, 1))
    limits = ("flow_c", "flow_c return_c")
    horizon, demonstrations, careful, bold = 120, 30, (0.8, 0.9), (1.08, 1.18, 1.35)

    def start(self, rng):
        self.flow_c = self.return_c = self.radiator_c = self.flue_c = rng.uniform(20, 45)
        self.classroom_c, self.playground_c = rng.uniform(9, 14), rng.uniform(-10, 5)
        self.pipe, self.water_kg_s, self.system_bar = [self.return_c] * 3, 1.5, 1.5
        self.radiator_size = rng.uniform(0.7, 1.1)

    def advance(self, rng, burner, circulator):
        self.water_kg_s = 1.6 + 0.8 * circulator + rng.uniform(-0.02, 0.02)
        self.flow_c += (150 * (burner + 1) - 4.19 * self.water_kg_s * (self.flow_c - self.return_c)) / 18
        emitted_kw = self.radiator_size * max(0, self.radiator_c - self.classroom_c) ** 1.3
        self.radiator_c += (4.19 * self.water_kg_s * (self.flow_c - self.radiator_c) - emitted_kw) / 130
        self.pipe.append(self.radiator_c)
        self.return_c = self.pipe.pop(0)
        self.classroom_c += (emitted_kw - 3 * (self.classroom_c - self.playground_c)) / 1800
        self.flue_c = self.return_c + 12 * (burner + 1) + rng.normal()
        self.system_bar = 1.3 + self.radiator_c / 120 + 0.02 * rng.normal()
        return emitted_kw / 100 - 0.02 * self.water_kg_s**3

    def shares(self, seen, burner, circulator):
        return seen.flow_c / 80, (seen.flow_c - seen.return_c) / 25

    def drive(self, seen, boldness, rng):
        goal, pump = min(78.8 * boldness, seen.return_c + 24 * boldness), 0.35 + 0.15 * self.waver(rng)
        carried_kw = 4.19 * (1.6 + 0.8 * pump) * (seen.flow_c - seen.return_c)
        return [(carried_kw + 10 * (goal - seen.flow_c)) / 150 - 1, pump]
