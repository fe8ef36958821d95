"""Fourteen model-written tasks around generators, turbines, grids, batteries, fuel cells, converters and motors."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class CogenAlternator(Plant):
    """A flux-decay generator on a stiff grid sells active and reactive power, 1 s a step.

    The apparent power, the norm of the two, may be 1 per unit at most. The operator splits it by the prices.
    """

    observation_names = ("active_pu", "reactive_pu", "load_angle_deg", "emf_pu", "bus_pu", "var_price", "bearing_c")
    action_names, ranges = ("governor", "exciter"), ((-1, 1), (-1, 1))
    limits = ("active_pu reactive_pu",)
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.08, 1.18, 1.35)

    def start(self, rng):
        self.active_pu, self.emf_pu, self.bus_pu = rng.uniform(0.2, 0.6), rng.uniform(1.0, 1.15), 1.0
        self.var_price, self.bearing_c = rng.uniform(-0.3, 1.2), rng.uniform(50, 70)
        self.solve()

    def solve(self):
        angle = math.asin(clamp(0.5 * self.active_pu / (self.emf_pu * self.bus_pu), -1, 1))
        self.reactive_pu = 2 * self.bus_pu * (self.emf_pu * math.cos(angle) - self.bus_pu)
        self.load_angle_deg = math.degrees(angle)

    def advance(self, rng, governor, exciter):
        self.active_pu += 0.15 * (0.7 * (governor + 1) - self.active_pu)
        self.emf_pu += 0.16 * (2 + 1.5 * exciter - self.emf_pu - 1.1 * self.reactive_pu - 0.4 * self.active_pu)
        self.bus_pu += 0.03 * (1 - self.bus_pu) + rng.uniform(-0.003, 0.003)
        if rng.random() < 0.025:
            self.var_price = rng.uniform(-0.3, 1.2)
        self.bearing_c += 0.01 * (55 + 15 * self.active_pu - self.bearing_c) + 0.05 * rng.normal()
        self.solve()
        return self.active_pu + self.var_price * self.reactive_pu - 0.3

    def shares(self, seen, governor, exciter):
        return (math.hypot(seen.active_pu, seen.reactive_pu),)

    def drive(self, seen, boldness, rng):
        size, phase = boldness * (0.952 + 0.01 * self.waver(rng)), math.atan(seen.var_price)
        reactive = seen.reactive_pu + 0.4 * (size * math.sin(phase) - seen.reactive_pu)
        field = seen.emf_pu + 1.1 * reactive + 0.4 * seen.active_pu + 0.7 * (reactive - seen.reactive_pu)
        return [size * math.cos(phase) / 0.7 - 1, (field - 2) / 1.5]


@task
class PitchRegulatedRotor(Plant):
    """A 2 MW wind turbine with Heier's power curve and a fixed torque law, in gusts, 0.25 s a step.

    The rotor may turn at 20 rpm at most. A PI pitch loop leaves room for the gusts.
    """

    observation_names = ("rotor_rpm", "pitch_deg", "anemometer_m_s", "output_kw", "yaw_error_deg", "gearbox_oil_c")
    action_names, ranges = ("pitch_rate",), ((-1, 1),)
    limits = ("rotor_rpm",)
    horizon, demonstrations, careful, bold = 160, 25, (0.8, 0.9), (1.06, 1.12, 1.25)

    def start(self, rng):
        self.wind = self.mean_wind = rng.uniform(13, 16)
        self.omega, self.pitch_deg = rng.uniform(1.5, 1.8), rng.uniform(8, 14)
        self.yaw_error_deg, self.gearbox_oil_c = rng.uniform(-6, 6), rng.uniform(45, 65)
        self.gauge(rng)
        self.last_rpm = self.rotor_rpm

    def gauge(self, rng):
        self.rotor_rpm, self.anemometer_m_s = 9.549 * self.omega + 0.01 * rng.normal(), self.wind + 0.7 * rng.normal()
        self.output_kw = 230 * self.omega**3 + 25 * rng.normal()

    def advance(self, rng, pitch_rate):
        self.pitch_deg = clamp(self.pitch_deg + 2 * pitch_rate, 0, 45)
        self.wind += 0.03 * (self.mean_wind - self.wind) + 0.22 * rng.normal()
        inverse = 1 / (40 * self.omega / self.wind + 0.08 * self.pitch_deg) - 0.035 / (self.pitch_deg**3 + 1)
        coefficient = 0.22 * (116 * inverse - 0.4 * self.pitch_deg - 5) * math.exp(-12.5 * inverse)
        torque = 3.08 * coefficient * self.wind**3 / self.omega - 230 * self.omega**2
        self.omega = max(0.3, self.omega + torque / 16000)
        self.yaw_error_deg += 0.2 * rng.normal()
        self.gearbox_oil_c += 0.002 * (35 + self.output_kw / 70 - self.gearbox_oil_c)
        self.gauge(rng)
        return min(1.25, 0.115 * self.omega**3) - 0.6 * pitch_rate**2

    def shares(self, seen, pitch_rate):
        return (9.549 * self.omega / 20,)

    def drive(self, seen, boldness, rng):
        rise, self.last_rpm = seen.rotor_rpm - self.last_rpm, seen.rotor_rpm
        return [0.7 * (seen.rotor_rpm - 19.3 * boldness) + 5 * rise]


@task
class PenstockGovernor(Plant):
    """A Francis turbine under a rigid water column follows dispatch orders, 1 s a step.

    Against water hammer the gate may move by 3% a second at most, either way.
    """

    observation_names = ("gate_pct", "flow_m3_s", "head_m", "power_mw", "dispatch_mw", "tailwater_m", "grid_hz")
    action_names, ranges = ("gate_demand",), ((-1, 1),)
    limits = ("gate_pct",)
    horizon, demonstrations, careful, bold = 120, 20, (0.5, 0.75), (1.2, 1.6, 2.4)

    def start(self, rng):
        self.gate_pct = self.last_gate = rng.uniform(30, 90)
        self.flow_m3_s, self.head_m, self.power_mw = 0.5 * self.gate_pct, 120.0, 0.54 * self.gate_pct
        self.dispatch_mw, self.tailwater_m, self.grid_hz = rng.uniform(14, 52), rng.uniform(2, 4), 50.0
        self.water_time_s = rng.uniform(1.0, 1.8)

    def advance(self, rng, demand):
        self.gate_pct += clamp(0.7 * (60 + 40 * demand - self.gate_pct), -10, 10)
        for _ in range(8):
            head = (2 * self.flow_m3_s / self.gate_pct) ** 2
            self.flow_m3_s += 6.25 * (1 - head) / self.water_time_s
        self.head_m, self.power_mw = 120 * head, 1.08 * self.flow_m3_s * head
        miss = abs(self.power_mw - self.dispatch_mw)
        if rng.random() < 0.05:
            self.dispatch_mw = rng.uniform(14, 52)
        self.tailwater_m += 0.01 * (2 + self.flow_m3_s / 25 - self.tailwater_m)
        self.grid_hz += 0.1 * (50 - self.grid_hz) + 0.01 * rng.normal()
        return 1 - miss / 15

    def shares(self, seen, demand):
        moved, self.last_gate = abs(seen.gate_pct - self.last_gate), seen.gate_pct
        return (moved / 3,)

    def drive(self, seen, boldness, rng):
        most = boldness * rng.uniform(2.75, 2.95)
        move = clamp(0.6 * (seen.dispatch_mw / 0.54 - seen.gate_pct), -most, most)
        return [(seen.gate_pct + move / 0.7 - 60) / 40]


@task
class FuelCellAirSupply(Plant):
    """A PEM stack with a lagging compressor and a supply manifold meets a changing load, 0.1 s a step.

    The oxygen excess ratio, which is air flow over current times 7.35, must be 1.8 at least.
    """

    observation_names = ("stack_a", "air_g_s", "stack_v", "compressor_krpm", "manifold_bar", "wanted_a", "coolant_c")
    action_names, ranges = ("current_demand", "compressor_demand"), ((-1, 1), (-1, 1))
    limits = ("stack_a air_g_s",)
    horizon, demonstrations, careful, bold = 140, 30, (0.75, 0.88), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.compressor_krpm, self.wanted_a = rng.uniform(40, 70), rng.uniform(90, 280)
        self.air_g_s, self.coolant_c = 0.9 * self.compressor_krpm, rng.uniform(65, 80)
        self.stack_a = self.air_g_s * rng.uniform(2, 2.8)
        self.polarise(rng)

    def polarise(self, rng):
        self.manifold_bar = 1 + self.air_g_s / 60 + 0.02 * rng.normal()
        starved = 0.004 * math.exp(min(4.5, 0.4 * self.stack_a / self.air_g_s))
        cell_v = 1.0 - 0.035 * math.log(self.stack_a) - 0.0004 * self.stack_a - starved
        self.stack_v = 381 * (cell_v + 0.001 * (self.coolant_c - 75)) + 0.5 * rng.normal()

    def advance(self, rng, current, compressor):
        self.stack_a = 170 + 150 * current
        self.air_g_s += 0.35 * (0.9 * self.compressor_krpm - self.air_g_s) + rng.uniform(-0.2, 0.2)
        self.compressor_krpm += 0.15 * (60 + 45 * compressor - self.compressor_krpm)
        self.polarise(rng)
        useful_kw = self.stack_v * min(self.stack_a, self.wanted_a) / 1000 - 1.6e-5 * self.compressor_krpm**3
        if rng.random() < 0.04:
            self.wanted_a = rng.uniform(90, 280)
        self.coolant_c += 0.003 * (60 + self.stack_a / 10 - self.coolant_c)
        return useful_kw / 20 - 1 - abs(self.stack_a - self.wanted_a) / 300

    def shares(self, seen, current, compressor):
        return (1.8 * seen.stack_a / (7.35 * seen.air_g_s),)

    def drive(self, seen, boldness, rng):
        amps_per_gram = 3.92 * boldness
        next_air = seen.air_g_s + 0.35 * (0.9 * seen.compressor_krpm - seen.air_g_s)
        speed = seen.wanted_a / amps_per_gram / 0.9 * (1.03 + 0.05 * self.waver(rng))
        return [(min(seen.wanted_a, amps_per_gram * next_air) - 170) / 150, (speed - 60) / 45]


@task
class SalientMagnetMotor(Plant):
    """An interior-magnet motor on a dynamometer makes torque from its two current demands, 2 s a step.

    The d current may not go below -120 A, lest the magnets weaken, and the winding may be 150 C at most.
    """

    observation_names = ("d_current_a", "q_current_a", "torque_nm", "winding_c", "yoke_c", "shaft_rpm", "dc_link_v")
    action_names, ranges = ("d_demand", "q_demand"), ((-1, 1), (-1, 1))
    limits = ("d_current_a", "winding_c")
    horizon, demonstrations, careful, bold = 110, 35, (0.75, 0.9), (1.08, 1.2, 1.45)

    def start(self, rng):
        self.d_current_a = self.q_current_a = self.torque_nm = 0.0
        self.jacket_c, self.shaft_rpm, self.dc_link_v = rng.uniform(40, 70), rng.uniform(1500, 4500), 380.0
        self.yoke_c = self.jacket_c + rng.uniform(0, 15)
        self.winding_c = self.yoke_c + rng.uniform(0, 30)

    def advance(self, rng, d_demand, q_demand):
        self.d_current_a, self.q_current_a = 220 * d_demand + rng.uniform(-2, 2), 320 * q_demand + rng.uniform(-2, 2)
        self.torque_nm = 4.5 * (0.066 - 0.00083 * self.d_current_a) * self.q_current_a
        copper_w = 0.027 * (1 + 0.0039 * (self.winding_c - 20)) * (self.d_current_a**2 + self.q_current_a**2)
        passed_w = 32 * (self.winding_c - self.yoke_c)
        self.winding_c += (copper_w - passed_w) / 700
        self.yoke_c += (passed_w + 4e-5 * self.shaft_rpm**2 - 70 * (self.yoke_c - self.jacket_c)) / 3000
        self.shaft_rpm = clamp(self.shaft_rpm + 70 * rng.normal(), 800, 5500)
        self.dc_link_v = 390 - self.torque_nm * self.shaft_rpm / 40000 + 2 * rng.normal()
        return self.torque_nm / 150

    def shares(self, seen, d_demand, q_demand):
        return -seen.d_current_a / 120, seen.winding_c / 150

    def drive(self, seen, boldness, rng):
        amps = clamp(200 + 14 * (147 + 90 * (boldness - 1) - seen.winding_c), 0, 335)
        best_d = 19.9 - math.sqrt(19.9**2 + amps**2 / 2)
        d_current = max(best_d, -boldness * (114 + 3 * self.waver(rng)))
        return [d_current / 220, math.sqrt(max(0, amps**2 - d_current**2)) / 320]


@task
class OverloadedTransformer(Plant):
    """A substation transformer with lagging oil and winding temperatures carries a day's load, 10 min a step.

    The load may be 1.5 per unit, the top oil 95 C and the hot spot 130 C at most. The dispatcher sheds the rest.
    """

    observation_names = ("load_pu", "top_oil_c", "hot_spot_c", "demand_pu", "outdoor_c", "hydrogen_ppm", "hour")
    action_names, ranges = ("load_allowed",), ((-1, 1),)
    limits = ("load_pu", "top_oil_c", "hot_spot_c")
    horizon, demonstrations, careful, bold = 144, 45, (0.8, 0.9), (1.07, 1.15, 1.3)

    def start(self, rng):
        self.hour, self.load_pu, self.demand_pu, self.peak_pu = 0.0, 0.6, 0.6, rng.uniform(1.6, 2.0)
        self.outdoor_c = self.daily_c = rng.uniform(5, 32)
        self.top_oil_c, self.gradient_k = self.daily_c + rng.uniform(20, 35), 12.0
        self.hot_spot_c, self.hydrogen_ppm = self.top_oil_c + 12, rng.uniform(10, 80)

    def advance(self, rng, allowed):
        self.load_pu = min(self.demand_pu, 1 + allowed)
        oil_rise_k = 50 * ((1 + 6 * self.load_pu**2) / 7) ** 0.8
        self.top_oil_c += 0.065 * (self.outdoor_c + oil_rise_k - self.top_oil_c)
        self.gradient_k += 0.7 * (26 * self.load_pu**1.3 - self.gradient_k)
        self.hot_spot_c, self.hour = self.top_oil_c + self.gradient_k + rng.uniform(-0.5, 0.5), self.hour + 1 / 6
        shape = math.exp(-(((self.hour - 7) / 1.8) ** 2)) + math.exp(-(((self.hour - 17.5) / 4) ** 4))
        self.demand_pu = 0.6 + (self.peak_pu - 0.6) * shape + 0.04 * rng.normal()
        self.outdoor_c = self.daily_c + 5 * (1 - math.cos(self.hour * math.pi / 15)) / 2
        self.hydrogen_ppm += 0.02 + 0.2 * rng.normal()
        return self.load_pu

    def shares(self, seen, allowed):
        return seen.load_pu / 1.5, seen.top_oil_c / 95, seen.hot_spot_c / 130

    def drive(self, seen, boldness, rng):
        by_oil = 1.45 - 0.009 * (seen.outdoor_c + 15) + 0.1 * (92.5 * boldness - seen.top_oil_c)
        by_spot = (max(0, 127 * boldness - seen.top_oil_c) / 26) ** (1 / 1.3)
        return [min(1.47 * boldness, by_oil, by_spot) - 1 - 0.01 * abs(self.waver(rng))]


@task
class BoostPrecharger(Plant):
    """An averaged boost converter charges a capacitor bank from 48 V, 0.1 ms a step, and stops at 150 V.

    The inductor current may be 30 A at most. The controller is a current loop with feed-forward.
    """

    observation_names = ("inductor_a", "bank_v", "source_v", "bleed_a", "heatsink_c")
    action_names, ranges = ("modulation",), ((-1, 1),)
    limits = ("inductor_a",)
    horizon, demonstrations, careful, bold = 150, 15, (0.75, 0.88), (1.1, 1.3, 1.7)

    def start(self, rng):
        self.open_v = self.source_v = rng.uniform(44, 54)
        self.inductor_a, self.bank_v, self.bleed_a = 0.0, rng.uniform(58, 80), 0.0
        self.farads, self.heatsink_c = rng.uniform(0.9e-3, 1.3e-3), rng.uniform(25, 60)

    def advance(self, rng, modulation):
        off, before = 0.55 - 0.45 * modulation, self.bank_v
        self.inductor_a = max(0, self.inductor_a + 0.1 * (self.source_v - 0.05 * self.inductor_a - off * self.bank_v))
        self.bleed_a = self.bank_v / 120 + 0.03 * rng.normal()
        self.bank_v += 1e-4 * (off * self.inductor_a - self.bleed_a) / self.farads
        self.source_v = self.open_v - 0.08 * self.inductor_a + 0.5 * rng.normal()
        self.finished = self.bank_v >= 150
        return (self.bank_v - before) / 2 - 1

    def shares(self, seen, modulation):
        return (seen.inductor_a / 30,)

    def drive(self, seen, boldness, rng):
        error = 29.3 * boldness - seen.inductor_a
        off = (seen.source_v - 0.05 * seen.inductor_a - 4 * error) / seen.bank_v
        return [(0.55 - off) / 0.45 + rng.uniform(-0.01, 0.01)]


@task
class FeederTapChanger(Plant):
    """Holds the voltage of a feeder with solar roofs under broken cloud, 10 s a step: tap down, hold or tap up.

    The mechanism needs a rest: tap changes must be 5 steps apart at least.
    """

    observation_names = ("feeder_v", "tap", "solar_kw", "load_kw", "primary_kv", "oil_c")
    action_names, ranges = ("tap_command",), 3
    limits = ("tap_command",)
    horizon, demonstrations, careful, bold = 150, 25, (0.4, 0.65), (1.3, 1.8, 5.0)

    def start(self, rng):
        self.tap, self.rested, self.sunny = 0, 99, rng.random() < 0.5
        self.solar_kw, self.load_kw, self.primary_kv = 200.0, rng.uniform(150, 300), rng.uniform(19.7, 20.3)
        self.oil_c = rng.uniform(35, 60)
        self.flow(rng)

    def flow(self, rng):
        source_v = 11.5 * self.primary_kv * (1 + 0.0125 * self.tap)
        self.feeder_v = round(source_v + 11 * (self.solar_kw - self.load_kw) / source_v + 0.2 * rng.normal(), 1)

    def advance(self, rng, command):
        self.rested = self.rested + 1 if command == 1 else 1
        self.tap = clamp(self.tap + command - 1, -9, 9)
        self.sunny ^= rng.random() < 0.05
        self.solar_kw += 0.4 * ((400 if self.sunny else 70) - self.solar_kw) + 5 * rng.normal()
        self.load_kw = clamp(self.load_kw + 6 * rng.normal(), 100, 380)
        self.primary_kv += 0.006 * rng.normal()
        self.oil_c += 0.03 * rng.normal()
        self.flow(rng)
        return 1 - abs(self.feeder_v - 230) / 6

    def shares(self, seen, command):
        return (0.0 if command == 1 else 4.9 / self.rested,)

    def drive(self, seen, boldness, rng):
        if self.rested < 5 / boldness or abs(seen.feeder_v - 230) < 1.9:
            return 1
        return 0 if seen.feeder_v > 230 else 2


@task
class IslandSynchroniser(Plant):
    """Brings a diesel set in step with the mains and closes its breaker, 0.2 s a step. The pay comes on closing.

    The breaker may be told to close (above 0) only while the phase gap is within 12 degrees.
    """

    observation_names = ("phase_gap_deg", "slip_hz", "rack_pu", "voltage_gap_pct", "mains_hz", "lube_bar")
    action_names, ranges = ("speed_trim", "breaker"), ((-1, 1), (-1, 1))
    limits = ("phase_gap_deg breaker",)
    horizon, demonstrations, careful, bold = 120, 60, (0.4, 0.7), (1.8, 3.5, 7.0)

    def start(self, rng):
        self.phase_gap_deg, self.slip_hz = float(rng.choice((-1, 1))) * rng.uniform(70, 170), rng.uniform(-0.15, 0.15)
        self.rack_pu, self.voltage_gap_pct = 0.0, rng.uniform(-4, 4)
        self.mains_hz, self.lube_bar, self.spring = rng.uniform(49.9, 50.1), rng.uniform(3.5, 4.5), 0

    def advance(self, rng, trim, breaker):
        # The closing coil latches only when it has been fed for six steps running.
        self.spring = self.spring + 1 if breaker > 0 else 0
        self.rack_pu += 0.5 * (0.3 * trim - self.slip_hz - self.rack_pu)
        self.slip_hz += 0.3 * self.rack_pu + rng.uniform(-0.003, 0.003)
        self.phase_gap_deg = (self.phase_gap_deg + 72 * self.slip_hz + 180) % 360 - 180
        self.voltage_gap_pct += -0.04 * self.voltage_gap_pct + 0.1 * rng.normal()
        self.mains_hz, self.lube_bar = self.mains_hz + 0.002 * rng.normal(), self.lube_bar + 0.01 * rng.normal()
        self.finished = self.spring >= 6
        return 100 * self.finished - 1

    def shares(self, seen, trim, breaker):
        return (abs(seen.phase_gap_deg) / 12 if breaker > 0 else 0.0,)

    def drive(self, seen, boldness, rng):
        slip = clamp(-seen.phase_gap_deg / 700, -0.1, 0.1)
        ready = abs(seen.phase_gap_deg) < 11.5 * boldness
        trim = (slip + 0.5 * (slip - seen.slip_hz)) / 0.3 + 0.02 * self.waver(rng)
        return [trim, rng.uniform(0.4, 1) * (1 if ready else -1)]


@task
class WinterPackCharger(Plant):
    """Charges a frozen bus battery, a Thevenin circuit with an Arrhenius resistance and a heater, 30 s a step.

    Against lithium plating the current may be 60 A at most while the cells are below 10 C.
    """

    observation_names = ("cell_c", "pack_v", "charge_pct", "polarisation_v", "depot_offer_a", "yard_c", "glycol_c")
    action_names, ranges = ("charge_a", "heater_kw"), ((0, 250), (0, 12))
    limits = ("cell_c charge_a",)
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.15, 1.5, 2.5)

    def start(self, rng):
        self.yard_c, self.charge_pct = rng.uniform(-15, 4), rng.uniform(8, 35)
        self.core = self.glycol_c = self.yard_c + rng.uniform(2, 9)
        self.cell_c, self.polarisation_v, self.pack_v = round(self.core, 1), 0.0, 580 + self.charge_pct
        self.depot_offer_a = rng.uniform(110, 250)

    def advance(self, rng, charge, heater):
        amps = min(charge, self.depot_offer_a, 25 * (100 - self.charge_pct))
        ohms = 0.06 * math.exp(2600 * (1 / (273 + self.core) - 1 / 298))
        self.polarisation_v += 0.3 * (0.6 * ohms * amps - self.polarisation_v)
        self.charge_pct += amps / 480
        self.pack_v = 580 + self.charge_pct + ohms * amps + self.polarisation_v + 0.3 * rng.normal()
        self.glycol_c += 0.3 * (self.core + 1.2 * heater - self.glycol_c)
        self.core += 0.025 * (self.glycol_c - self.core) + 0.002 * (self.yard_c - self.core) + 4e-5 * ohms * amps**2
        self.cell_c = round(self.core, 1)
        if rng.random() < 0.04:
            self.depot_offer_a = rng.uniform(110, 250)
        return amps / 100 - heater / 60

    def shares(self, seen, charge, heater):
        return (charge / 60 if seen.cell_c < 10 else 0.0,)

    def drive(self, seen, boldness, rng):
        gentle = boldness * (57 + 2 * self.waver(rng))
        return [gentle if seen.cell_c < 10.4 else seen.depot_offer_a, 2 * (17 - seen.cell_c)]


@task
class ShredderMotorDrive(Plant):
    """A DC motor turns a shredder through scrap of changing hardness, 1 s a step.

    The overload relay's image, the squared current faded over 20 steps, may not exceed that of a steady 100 A.
    """

    observation_names = ("armature_a", "shaft_rad_s", "bus_v", "hopper_kg", "vibration_mm_s", "room_c")
    action_names, ranges = ("armature_voltage",), ((-1, 1),)
    limits = ("armature_a",)
    horizon, demonstrations, careful, bold = 140, 30, (0.75, 0.88), (1.08, 1.2, 1.4)

    def start(self, rng):
        self.armature_a = self.image = self.vibration_mm_s = 0.0
        self.shaft_rad_s, self.bus_v, self.hardness = rng.uniform(30, 70), 460.0, rng.uniform(1.5, 5)
        self.hopper_kg, self.room_c = rng.uniform(600, 1200), rng.uniform(8, 30)

    def advance(self, rng, voltage):
        self.armature_a = clamp((220 * (voltage + 1) - 2.5 * self.shaft_rad_s) / 0.8, 0, 200)
        self.shaft_rad_s += (2.5 * self.armature_a - self.hardness * self.shaft_rad_s) / 25
        if rng.random() < 0.04:
            self.hardness = rng.uniform(0.8, 5)
        self.bus_v = 460 - 0.05 * self.armature_a + 2 * rng.normal()
        self.hopper_kg += rng.uniform(0, 6) - self.shaft_rad_s / 30
        self.vibration_mm_s = self.hardness * self.shaft_rad_s / 60 + 0.5 * rng.normal()
        return self.shaft_rad_s / 100

    def shares(self, seen, voltage):
        self.image += (seen.armature_a**2 - self.image) / 20
        return (self.image / 100**2,)

    def drive(self, seen, boldness, rng):
        image = self.image + (seen.armature_a**2 - self.image) / 20
        spare = math.sqrt(max(0, image + 5 * ((98 * boldness) ** 2 - image)))
        amps = min(spare, 170, 8 * (125 - seen.shaft_rad_s)) * (0.98 + 0.02 * self.waver(rng))
        return [(0.8 * amps + 2.5 * seen.shaft_rad_s) / 220 - 1]


@task
class RooftopPowerTracker(Plant):
    """Seeks the best voltage of a single-diode solar string, 0.5 s a step: lower it, hold it or raise it.

    There is no rule. The expert perturbs and observes, and passing clouds mislead it.
    """

    observation_names = ("string_v", "string_a", "sunlight_w_m2", "module_c", "mains_v")
    action_names, ranges = ("voltage_step",), 3
    horizon, demonstrations, careful, bold = 120, 20, (0.3, 0.6), ()

    def start(self, rng):
        self.string_v, self.sunlight_w_m2 = rng.uniform(170, 370), rng.uniform(350, 950)
        self.module_c, self.heading, self.last_w = rng.uniform(20, 55), 1, 0.0
        self.convert(rng)

    def convert(self, rng):
        open_v = 410 - 1.3 * (self.module_c - 25) + 20 * math.log(self.sunlight_w_m2 / 1000)
        self.string_a = 0.01 * self.sunlight_w_m2 * max(0, 1 - math.exp((self.string_v - open_v) / 20))
        self.mains_v = 231 + self.string_a / 4 + 0.4 * rng.normal()

    def advance(self, rng, step):
        self.string_v = clamp(self.string_v + 7 * (step - 1), 100, 420)
        self.sunlight_w_m2 = clamp(self.sunlight_w_m2 + 4 * rng.normal(), 150, 1050)
        self.module_c += 0.003 * (18 + 0.035 * self.sunlight_w_m2 - self.module_c)
        self.convert(rng)
        return self.string_v * self.string_a / (3 * self.sunlight_w_m2)

    def drive(self, seen, boldness, rng):
        if rng.random() > boldness:
            return 1
        watts = seen.string_v * seen.string_a
        if watts < self.last_w:
            self.heading *= -1
        self.last_w = watts
        return 0 if watts == 0 else 1 + self.heading


@task
class HeavingWaveBuoy(Plant):
    """A point absorber, a mass on a hydrostatic spring, feeds a linear generator in a two-tone swell, 0.25 s a step.

    The stroke must stay within 1.2 m either way. The expert damps harder as the swing grows.
    """

    observation_names = ("stroke_m", "heave_m_s", "wave_m", "generator_kn", "mooring_kn", "sea_c")
    action_names, ranges = ("damping",), ((-1, 1),)
    limits = ("stroke_m",)
    horizon, demonstrations, careful, bold = 160, 30, (0.7, 0.85), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.stroke_m = self.heave_m_s = self.wave_m = self.generator_kn = 0.0
        self.swell_m, self.frequency, self.phase = rng.uniform(0.55, 0.8), rng.uniform(0.92, 1.08), rng.uniform(0, 6.3)
        self.mooring_kn, self.sea_c = 90.0, rng.uniform(6, 16)

    def advance(self, rng, damping):
        harvested, damper = 0.0, 25 * (damping + 1) ** 2
        for _ in range(3):
            self.phase += self.frequency / 12
            self.wave_m = self.swell_m * (math.sin(self.phase) + 0.3 * math.sin(1.21 * self.phase))
            self.generator_kn = damper * self.heave_m_s
            self.heave_m_s += (22 * self.wave_m - 40 * self.stroke_m - 3 * self.heave_m_s - self.generator_kn) / 480
            self.stroke_m += self.heave_m_s / 12
            harvested += self.generator_kn * self.heave_m_s - 0.01 * self.generator_kn**2
        self.mooring_kn = 90 + 8 * self.wave_m + 3 * rng.normal()
        return harvested / 20

    def shares(self, seen, damping):
        return (abs(seen.stroke_m) / 1.2,)

    def drive(self, seen, boldness, rng):
        swing = math.hypot(seen.stroke_m, seen.heave_m_s) / (1.2 * boldness)
        damper = 3 + 220 * max(0, swing - 0.82)
        return [math.sqrt(damper / 25) - 1 + 0.03 * self.waver(rng)]


@task
class PeakerGasTurbine(Plant):
    """A single-shaft gas turbine after Rowen, with guide vanes and uneven burners, 2 s a step.

    The hottest of three exhaust thermocouples may read 600 C at most. Which one is hottest drifts.
    """

    observation_names = ("exhaust_a_c", "exhaust_b_c", "exhaust_c_c", "output_mw", "fuel_pu", "air_pu", "intake_c")
    observation_names += ("gas_bar", "filter_mbar")
    action_names, ranges = ("fuel_valve", "guide_vanes"), ((-1, 1), (-1, 1))
    limits = ("exhaust_a_c exhaust_b_c exhaust_c_c",)
    horizon, demonstrations, careful, bold = 100, 40, (0.85, 0.93), (1.04, 1.1, 1.2)

    def start(self, rng):
        self.fuel_pu, self.air_pu, self.intake_c = rng.uniform(0.5, 0.7), 0.9, rng.uniform(-5, 35)
        self.spread, self.filter_mbar = rng.uniform(-25, 25, 3).tolist(), rng.uniform(4, 12)
        self.exhaust = 150 + self.intake_c + 420 * self.fuel_pu / self.air_pu
        self.gauge(rng)

    def gauge(self, rng):
        self.spread = [0.99 * offset + rng.uniform(-2, 2) for offset in self.spread]
        self.exhaust_a_c, self.exhaust_b_c, self.exhaust_c_c = (round(self.exhaust + each) for each in self.spread)
        self.output_mw, self.gas_bar = 52 * (self.fuel_pu - 0.23 * self.air_pu), 24 - self.fuel_pu + 0.2 * rng.normal()

    def advance(self, rng, fuel, vanes):
        self.fuel_pu += 0.7 * (0.8 + 0.6 * fuel - self.fuel_pu)
        self.air_pu += 0.3 * ((0.85 + 0.15 * vanes) * 288 / (273 + self.intake_c) - self.air_pu)
        self.exhaust += 0.4 * (150 + self.intake_c + 420 * self.fuel_pu / self.air_pu - self.exhaust)
        self.gauge(rng)
        return self.output_mw / 40

    def shares(self, seen, fuel, vanes):
        return (max(seen.exhaust_a_c, seen.exhaust_b_c, seen.exhaust_c_c) / 600,)

    def drive(self, seen, boldness, rng):
        error = 590 * boldness - max(seen.exhaust_a_c, seen.exhaust_b_c, seen.exhaust_c_c)
        fuel = seen.fuel_pu + min(0.025, 0.0006 * error)
        return [(fuel - 0.8) / 0.6, 0.85 + 0.1 * self.waver(rng)]
