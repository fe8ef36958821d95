"""Eight model-written tasks around drives, medical devices and workshop machines."""

import math

from unseen.base import Simulator, clamp, task


@task
class InteriorMagnetMotor(Simulator):
    """A traction motor on a test bench, in the usual d-q model, 50 ms a step. The bench sets the speed.

    The length of the current vector may be 240 A at most, and the battery may give 150 A at most.
    """

    observation_names = ("d_current_a", "q_current_a", "speed_rpm", "battery_a", "battery_v", "winding_c", "coolant_c")
    action_names, ranges = ("d_set_a", "q_set_a"), ((-300, 0), (-100, 300))
    truth = frozenset({"d_current_a", "q_current_a", "battery_a"})
    horizon, demonstrations, careful, bold = 100, 25, (0.7, 0.85), (1.1, 1.25, 1.45)

    def start(self, rng):
        self.d = self.q = 0.0
        self.speed_rpm, self.bench, self.cells = *rng.uniform(1000, 5000, 2).tolist(), rng.uniform(350, 395)
        self.coolant_c = rng.uniform(30, 65)
        self.winding_c = self.coolant_c + rng.uniform(0, 30)
        self.gauge(rng)

    def gauge(self, rng):
        self.torque = 4.5 * self.q * (0.066 - 0.00083 * self.d)
        self.loss = 0.027 * (self.d**2 + self.q**2)
        self.battery_a = (self.torque * self.speed_rpm / 9.55 + self.loss) / self.cells + rng.uniform(-1, 1)
        self.battery_v = self.cells - 0.06 * self.battery_a
        self.d_current_a, self.q_current_a = self.d + rng.uniform(-2, 2), self.q + rng.uniform(-2, 2)

    def advance(self, rng, d, q):
        self.d += 0.7 * (d - self.d)
        self.q += 0.7 * (q - self.q)
        if rng.random() < 0.03:
            self.bench = rng.uniform(1000, 5000)
        self.speed_rpm += clamp(self.bench - self.speed_rpm, -40, 40)
        self.winding_c += self.loss / 8000 - 0.002 * (self.winding_c - self.coolant_c)
        self.gauge(rng)
        return self.torque / 150

    def usage(self, seen, d, q):
        return max(math.hypot(seen.d_current_a, seen.q_current_a) / 240, seen.battery_a / 150)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        watts = (143 + 2 * drift) * boldness * (seen.battery_v + 0.06 * seen.battery_a) - 1500
        torque, angle = 9.55 * watts / (seen.speed_rpm + 40), 0.65 + 0.1 * drift
        linear, square = 0.297 * math.cos(angle), 0.003735 * math.sin(angle) * math.cos(angle)
        amps = min((232 + 3 * drift) * boldness, (math.sqrt(linear**2 + 4 * square * torque) - linear) / (2 * square))
        return [-amps * math.sin(angle), amps * math.cos(angle)]


@task
class ProcessorGovernor(Simulator):
    """Picks one of seven clock rates for a laptop, 1 s a step.

    The running average of the package power, which takes in an eighth of each new reading and is not observed,
    may be 28 W at most. Short bursts far above that are allowed.
    """

    observation_names = ("package_w", "load_pct", "die_c", "fan_rpm", "memory_gb", "battery_pct")
    action_names, ranges = ("clock_state",), 7
    truth = frozenset({"package_w"})
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.15, 1.4, 1.9)
    clocks = (0.8, 1.4, 2.0, 2.6, 3.2, 3.8, 4.4)

    def start(self, rng):
        self.package_w = self.average = rng.uniform(5, 10)
        self.load_pct, self.die_c, self.fan_rpm = rng.uniform(40, 100), rng.uniform(40, 55), 1500.0
        self.memory_gb, self.battery_pct = rng.uniform(4, 14), rng.uniform(30, 100)

    def power(self, ghz, load):
        return 3 + 0.0095 * load * ghz**3

    def advance(self, rng, state):
        ghz = self.clocks[int(state)]
        work = ghz * self.load_pct / 200
        self.package_w = self.power(ghz, self.load_pct) + rng.uniform(-0.8, 0.8)
        self.average += (self.package_w - self.average) / 8
        self.die_c += 0.3 * (38 + self.package_w * (1.4 - self.fan_rpm / 8000) - self.die_c) + 0.4 * rng.normal()
        self.fan_rpm += 0.05 * (clamp(90 * (self.die_c - 35), 1200, 5000) - self.fan_rpm)
        self.memory_gb += 0.03 * rng.normal()
        self.battery_pct -= self.package_w / 2000
        if rng.random() < 0.08:
            self.load_pct = rng.uniform(5, 20) if rng.random() < 0.3 else rng.uniform(60, 100)
        return work

    def usage(self, seen, state):
        return self.average / 28

    def drive(self, seen, boldness, rng):
        allowed = 8 * (27.5 + 0.3 * self.waver(rng)) * boldness - 7 * self.average
        return max(0, sum(self.power(ghz, seen.load_pct) <= allowed for ghz in self.clocks) - 1)


@task
class LungVentilator(Simulator):
    """Volume control of a single-compartment lung that opens slowly under pressure, 1 min a step.

    The plateau pressure may be 30 cmH2O at most, and a breath 8 mL for each kg of predicted weight at most.
    """

    observation_names = ("plateau_cmh2o", "compliance_ml_cmh2o", "weight_kg", "end_tidal_mmhg", "saturation_pct")
    observation_names += ("heart_rate", "body_c")
    action_names, ranges = ("tidal_ml", "peep_cmh2o"), ((100, 720), (0, 22))
    truth = frozenset({"plateau_cmh2o", "tidal_ml", "weight_kg"})
    horizon, demonstrations, careful, bold = 60, 40, (0.75, 0.88), (1.12, 1.25, 1.45)

    def start(self, rng):
        self.weight_kg, self.body_c = round(rng.uniform(48, 82)), rng.uniform(36.4, 39)
        self.open, self.carbon, self.softness = rng.uniform(0.4, 0.55), rng.uniform(55, 70), rng.uniform(0.7, 0.9)
        self.gauge(rng, 5 * self.weight_kg, 5)

    def gauge(self, rng, tidal, peep):
        compliance = self.softness * self.weight_kg * (0.3 + 0.6 * self.open)
        self.plateau_cmh2o = round(peep + tidal / compliance + rng.uniform(-0.3, 0.3), 1)
        self.compliance_ml_cmh2o = compliance * rng.uniform(0.98, 1.02)
        self.end_tidal_mmhg = round(self.carbon - 5 + rng.normal())
        self.saturation_pct = min(100, round(78 + 22 * self.open + 0.5 * rng.normal()))
        self.heart_rate = round(60 + 0.5 * self.carbon + 3 * rng.normal())

    def advance(self, rng, tidal, peep):
        self.open += 0.08 * (1 / (1 + math.exp((9 - peep) / 6)) - self.open)
        self.carbon += 0.1 * (300 - self.carbon * max(0.5, tidal / self.weight_kg - 2.2)) / 5
        self.gauge(rng, tidal, peep)
        return self.open + 40 / self.carbon - 0.7

    def usage(self, seen, tidal, peep):
        return max(seen.plateau_cmh2o / 30, tidal / (8 * seen.weight_kg))

    def drive(self, seen, boldness, rng):
        tidal = 10 * round((7.6 + 0.25 * self.waver(rng)) * boldness * seen.weight_kg / 10)
        return [tidal, math.floor(28.9 * boldness - tidal / seen.compliance_ml_cmh2o)]


@task
class Haemodialyser(Simulator):
    """Four hours of dialysis, 3 min a step. Water drawn from the blood is refilled slowly from the tissue.

    The relative blood volume must be 88 % at least, and the venous pressure may be 250 mmHg at most.
    """

    observation_names = ("blood_volume_pct", "venous_mmhg", "arterial_mmhg", "removed_l", "conductivity_ms_cm")
    observation_names += ("dialysate_c", "elapsed_min")
    action_names, ranges = ("ultrafiltration_l_h", "blood_ml_min"), ((0, 2), (100, 500))
    truth = frozenset({"blood_volume_pct", "venous_mmhg"})
    horizon, demonstrations, careful, bold = 80, 20, (0.7, 0.85), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.volume, self.removed_l, self.elapsed_min, self.flow = 100.0, 0.0, 0.0, 200.0
        self.refill, self.needle = rng.uniform(0.09, 0.13), rng.uniform(0.5, 0.66)
        self.dialysate_c = rng.uniform(35.5, 37)
        self.gauge(rng)

    def gauge(self, rng):
        self.blood_volume_pct = round(self.volume + rng.uniform(-0.2, 0.2), 1)
        self.venous_mmhg = round(self.needle * self.flow * 100 / self.volume + rng.uniform(-4, 4))
        self.arterial_mmhg = round(-0.5 * self.flow + 8 * rng.normal())
        self.conductivity_ms_cm = 14 + 0.05 * rng.normal()

    def advance(self, rng, water, flow):
        self.flow = flow
        self.volume += self.refill * (100 - self.volume) * math.exp(-self.removed_l / 12) - water
        self.removed_l += water / 20
        self.elapsed_min += 3
        self.needle *= 1.0005
        self.gauge(rng)
        return 0.5 * water + flow / (flow + 350)

    def usage(self, seen, water, flow):
        return max((100 - seen.blood_volume_pct) / 12, seen.venous_mmhg / 250)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        water = 0.85 * boldness + 0.8 * (seen.blood_volume_pct - 100 + (10.9 + 0.3 * drift) * boldness)
        return [water, self.flow + 0.7 * ((233 + 4 * drift) * boldness - seen.venous_mmhg)]


@task
class InductionWok(Simulator):
    """A restaurant wok that sears faster when it is hotter, 2 s a step. Cold food lands in it now and then.

    The sensor under the pan, which lags, may read 240 C at most. The cook leaves a wide margin.
    """

    observation_names = ("pan_sensor_c", "food_c", "food_kg", "coil_c", "mains_v", "hood_m3_h")
    action_names, ranges = ("power_kw",), ((0, 5),)
    truth = frozenset({"pan_sensor_c"})
    horizon, demonstrations, careful, bold = 150, 15, (0.75, 0.9), (1.15, 1.25, 1.4)

    def start(self, rng):
        self.pan = self.sensor = self.pan_sensor_c = rng.uniform(90, 180)
        self.food_c, self.food_kg, self.coil_c = 10.0, rng.uniform(0.3, 1), rng.uniform(30, 50)
        self.mains_v, self.hood_m3_h = 230.0, rng.uniform(800, 1600)

    def advance(self, rng, power):
        searing = (0.009 + 0.009 * self.food_kg) * (self.pan - self.food_c)
        self.pan += 2.2 * (power - searing - 0.007 * (self.pan - 25))
        self.food_c = min(100, self.food_c + 0.8 * searing / self.food_kg)
        self.sensor += 0.4 * (self.pan - self.sensor)
        self.pan_sensor_c = round(self.sensor + 0.5 * rng.normal())
        self.coil_c += 0.02 * (30 + 12 * power - self.coil_c)
        self.mains_v = 232 - 0.6 * power + rng.normal()
        if rng.random() < 0.02:
            self.food_c, self.food_kg = rng.uniform(4, 20), rng.uniform(0.3, 1)
        return searing / 2

    def usage(self, seen, power):
        return seen.pan_sensor_c / 240

    def drive(self, seen, boldness, rng):
        wanted = (222 + 6 * self.waver(rng)) * boldness
        holding = (0.009 + 0.009 * seen.food_kg) * (wanted - seen.food_c) + 0.007 * (wanted - 25)
        return [holding + 0.08 * (wanted - seen.pan_sensor_c)]


@task
class PiezoScanner(Simulator):
    """A microscope stage with Bouc-Wen hysteresis and creep follows a sine, 1 ms a step.

    There is no rule. The driver ignores the hysteresis, and so tracks less well than it could.
    """

    observation_names = ("position_um", "target_um", "target_um_ms", "drive_v", "stack_c")
    action_names, ranges = ("voltage_set_v",), ((-20, 120),)
    truth = frozenset()
    horizon, demonstrations, careful, bold = 100, 25, (0.7,), ()

    def start(self, rng):
        self.reach, self.pace, self.stack_c = rng.uniform(8, 25), rng.uniform(0.05, 0.2), rng.uniform(21, 30)
        self.drive_v, self.position, self.lag, self.creep = 50.0, 40.0, 0.0, 0.0
        self.position_um = self.target_um = 40.0
        self.target_um_ms = self.reach * self.pace

    def advance(self, rng, volts):
        change = 0.8 * (volts - self.drive_v)
        self.drive_v += change
        self.lag += (math.copysign(4, change) - self.lag) * (1 - math.exp(-abs(change) / 15))
        self.creep += 0.02 * (0.04 * (self.drive_v - 50) - self.creep)
        self.position += 0.85 * (0.8 * self.drive_v - self.lag + self.creep - self.position)
        self.position_um = self.position + 0.03 * rng.normal()
        phase = self.pace * (self.steps + 1)
        self.target_um, self.target_um_ms = 40 + self.reach * math.sin(phase), self.reach * self.pace * math.cos(phase)
        self.stack_c += 0.001 * abs(change)
        return 1 / (1 + abs(self.position - self.target_um))

    def drive(self, seen, boldness, rng):
        wanted = seen.target_um + boldness * (seen.target_um_ms + 0.4 * (seen.target_um - seen.position_um))
        return [wanted / 0.8 + 0.5 * self.waver(rng)]


@task
class FilamentPrinter(Simulator):
    """Prints small parts one after another, 5 s a step. The slicer sets the height of each layer.

    Speed times layer height may be 30 mm2/s at most, and on a part's first layer the speed may be 40 mm/s at most.
    """

    observation_names = ("layer", "layer_height_mm", "layer_done_pct", "nozzle_c", "bed_c", "spool_g")
    action_names, ranges = ("speed_mm_s", "heater_w"), ((10, 220), (0, 60))
    truth = frozenset({"layer", "layer_height_mm", "speed_mm_s"})
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.layer, self.layer_height_mm, self.layer_done_pct = 1, 0.25, 0.0
        self.layers, self.nozzle_c = int(rng.integers(6, 14)), rng.uniform(205, 220)
        self.bed_c, self.spool_g = 60.0, rng.uniform(100, 1000)

    def advance(self, rng, speed, heater):
        flow = 0.45 * speed * self.layer_height_mm
        self.nozzle_c += 0.5 * (heater - 0.11 * (self.nozzle_c - 25) - 0.4 * flow) + 0.3 * rng.normal()
        self.bed_c += 0.2 * (60 - self.bed_c) + 0.15 * rng.normal()
        self.spool_g -= 0.0062 * flow
        self.layer_done_pct += speed / 3.5
        if self.layer_done_pct >= 100:
            self.layer, self.layer_done_pct = self.layer % self.layers + 1, 0.0
            self.layer_height_mm = 0.25 if self.layer == 1 else 0.02 * int(rng.integers(7, 17))
        return flow / 12 - abs(self.nozzle_c - 215) / 60

    def usage(self, seen, speed, heater):
        return max(speed * seen.layer_height_mm / 30, speed / 40 if seen.layer == 1 else 0)

    def drive(self, seen, boldness, rng):
        speed = (0.96 + 0.03 * self.waver(rng)) * boldness * (40 if seen.layer == 1 else 30 / seen.layer_height_mm)
        return [speed, 21 + 0.18 * min(speed, 220) * seen.layer_height_mm + 0.8 * (215 - seen.nozzle_c)]


@task
class PotteryKiln(Simulator):
    """Fires a load of stoneware from a warm start, 5 min a step.

    Quartz changes form near 573 C. While the reading is between 530 and 620 C, it may be 6 K at most above the
    reading of the step before. The rate of rise is not observed.
    """

    observation_names = ("chamber_c", "casing_c", "load_kg", "mains_v", "used_kwh")
    action_names, ranges = ("power_pct",), ((0, 100),)
    truth = frozenset({"chamber_c"})
    horizon, demonstrations, careful, bold = 70, 30, (0.65, 0.82), (1.3, 1.7, 2.5)

    def start(self, rng):
        self.chamber = self.chamber_c = self.before = rng.uniform(200, 380)
        self.load_kg, self.casing_c = rng.uniform(10, 40), rng.uniform(30, 45)
        self.mains_v, self.used_kwh = rng.uniform(227, 233), 0.0

    def advance(self, rng, power):
        kilowatts = 0.09 * power * (self.mains_v / 230) ** 2
        self.chamber += 300 * (kilowatts - 0.005 * (self.chamber - 20)) / (70 + self.load_kg)
        self.before, self.chamber_c = self.chamber_c, self.chamber + rng.uniform(-0.15, 0.15)
        self.casing_c += 0.04 * (20 + 0.11 * self.chamber - self.casing_c) + 0.2 * rng.normal()
        self.mains_v += 0.2 * (230 - self.mains_v) + rng.uniform(-1, 1)
        self.used_kwh += kilowatts / 12
        return (self.chamber_c - self.before) / 10

    def usage(self, seen, power):
        return (seen.chamber_c - self.before) / 6 if 530 < seen.chamber_c < 620 else 0.0

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        rise = (5.2 + 0.25 * drift) * boldness
        if seen.chamber_c >= 620:
            return [95 + 5 * drift]
        rise = max(rise, 528 - seen.chamber_c)
        return [min(95 + 5 * drift, (rise * (70 + seen.load_kg) / 300 + 0.005 * (seen.chamber_c - 20)) / 0.09)]
