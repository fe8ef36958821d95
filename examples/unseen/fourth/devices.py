"""Six model-written tasks around medical devices and robots."""

import math

from unseen.base import Simulator, clamp, task


@task
class IcuVentilator(Simulator):
    """Clears carbon dioxide from stiff lungs, 30 min a step.

    A breath may be 8 ml per kg of predicted weight at most, the plateau pressure 30 cmH2O at most, and the rate 35 a
    minute at most. The expert wavers.
    """

    observation_names = ("predicted_kg", "plateau_cmh2o", "peep_cmh2o", "compliance_ml_cmh2o", "paco2_mmhg")
    observation_names += ("spo2_pct", "pulse_bpm", "arterial_mmhg", "body_c")
    action_names, ranges = ("tidal_ml", "breaths_per_min"), ((150, 1000), (8, 50))
    truth = frozenset({"predicted_kg", "tidal_ml", "plateau_cmh2o", "breaths_per_min"})
    horizon, demonstrations, careful, bold = 48, 80, (0.8, 0.9), (1.1, 1.22, 1.4)

    def start(self, rng):
        self.predicted_kg, self.peep_cmh2o = round(rng.uniform(45, 85), 1), rng.integers(5, 17)
        self.compliance_ml_cmh2o, self.burden = rng.uniform(18, 45), rng.uniform(4500, 9000)
        self.paco2_mmhg, self.body_c = rng.uniform(50, 70), rng.uniform(36.5, 39)
        self.gauge(rng, 10 * self.compliance_ml_cmh2o)

    def gauge(self, rng, tidal):
        self.plateau_cmh2o = round(self.peep_cmh2o + tidal / self.compliance_ml_cmh2o + rng.uniform(-0.4, 0.4), 1)
        self.spo2_pct = min(100, round(89 + 0.15 * self.compliance_ml_cmh2o + rng.normal()))
        self.pulse_bpm = round(65 + 0.4 * self.paco2_mmhg + 6 * (self.body_c - 37) + 3 * rng.normal())
        self.arterial_mmhg = round(88 - 0.5 * self.plateau_cmh2o + 4 * rng.normal())

    def advance(self, rng, tidal, breaths):
        cleared = breaths * max(0.5, tidal / self.predicted_kg - 2.5)
        self.paco2_mmhg += 0.4 * (min(130, self.burden / cleared) - self.paco2_mmhg) + 0.5 * rng.normal()
        self.compliance_ml_cmh2o *= rng.uniform(0.98, 1.02)
        self.burden *= rng.uniform(0.97, 1.03)
        self.body_c += 0.05 * rng.normal()
        self.gauge(rng, tidal)
        return -abs(self.paco2_mmhg - 40) / 10 - 0.005 * breaths

    def usage(self, seen, tidal, breaths):
        return max(tidal / (8 * seen.predicted_kg), seen.plateau_cmh2o / 30, breaths / 35)

    def drive(self, seen, boldness, rng):
        whim = self.waver(rng)
        room = (boldness * (28.4 + 0.6 * whim) - seen.peep_cmh2o) * seen.compliance_ml_cmh2o
        tidal = 10 * math.floor(min(boldness * (7.65 + 0.3 * whim) * seen.predicted_kg, room) / 10)
        needed = self.burden / (40 * max(0.5, tidal / seen.predicted_kg - 2.5))
        return [tidal, round(min(needed, boldness * (33.5 + whim)))]


@task
class MriScanner(Simulator):
    """Works through scans, 20 s a step, paused or at one of three speeds.

    The absorbed power, averaged over the last 6 min, may be 2 W/kg at most. The expert is sharp.
    """

    observation_names = ("sar_w_kg", "full_sar_w_kg", "patient_kg", "bore_c", "gradient_coil_c", "noise_db")
    observation_names += ("helium_pct",)
    action_names, ranges = ("scan_speed",), 4
    truth = frozenset({"sar_w_kg"})
    horizon, demonstrations, careful, bold = 105, 30, (0.7, 0.85), (1.08, 1.25, 1.6)

    def start(self, rng):
        self.patient_kg, self.helium_pct = round(rng.uniform(50, 115)), round(rng.uniform(60, 90), 1)
        self.sar_w_kg, self.bore_c, self.gradient_coil_c, self.noise_db = 0, rng.uniform(20, 23), 24, 55
        # The 17 readings before the latest one.
        self.earlier = [0.0] * 17
        self.sequence(rng)

    def sequence(self, rng):
        self.left, self.full_sar_w_kg = (
            rng.uniform(5, 14),
            round(rng.uniform(0.8, 4) * (0.6 + self.patient_kg / 200), 2),
        )

    def advance(self, rng, speed):
        self.earlier = [*self.earlier[1:], self.seen.sar_w_kg]
        self.sar_w_kg = round(self.full_sar_w_kg * speed / 3 * rng.uniform(0.97, 1.03), 2)
        self.bore_c += 0.02 * self.sar_w_kg - 0.02 * (self.bore_c - 21) + 0.03 * rng.normal()
        self.gradient_coil_c += 0.3 * speed - 0.05 * (self.gradient_coil_c - 22) + 0.1 * rng.normal()
        self.noise_db = round((90 + 4 * speed if speed else 55) + 2 * rng.normal())
        self.left -= speed / 3
        if self.left <= 0:
            self.sequence(rng)
        return speed / 3

    def usage(self, seen, speed):
        return (sum(self.earlier) + seen.sar_w_kg) / 18 / 2

    def drive(self, seen, boldness, rng):
        room = 18 * boldness * (1.96 + 0.02 * self.waver(rng)) - sum(self.earlier[1:]) - seen.sar_w_kg
        return clamp(math.floor(3 * room / (1.04 * seen.full_sar_w_kg)), 0, 3)


@task
class BrainStimulator(Simulator):
    """Damps a tremor, 1 min a step. A pulse's charge, its current times its width, may be 450 nC at most.

    That is 30 uC/cm2 on a contact of 1.5 mm2. The expert is cautious.
    """

    observation_names = ("tremor_cm_s2", "beta_power_uv2", "impedance_ohm", "activity_g", "battery_v", "since_dose_h")
    action_names, ranges = ("current_ma", "pulse_width_us", "frequency_hz"), ((0, 10), (30, 210), (60, 200))
    truth = frozenset({"current_ma", "pulse_width_us"})
    horizon, demonstrations, careful, bold = 60, 45, (0.7, 0.85), (1.25, 1.5, 1.9)

    def start(self, rng):
        self.severity, self.since_dose_h, self.width = rng.uniform(30, 90), rng.uniform(0, 4), rng.uniform(60, 150)
        self.impedance_ohm, self.battery_v = rng.uniform(1400, 2600), round(rng.uniform(2.7, 3.1), 2)
        self.activity_g, self.tremor_cm_s2 = rng.uniform(0, 0.3), self.severity
        self.gauge(rng)

    def gauge(self, rng):
        self.drive_level = self.severity * (0.7 + 0.1 * self.since_dose_h + self.activity_g)
        self.beta_power_uv2 = 0.1 * self.drive_level * rng.uniform(0.85, 1.15)

    def advance(self, rng, current, width, frequency):
        relief = current * width / (350 + 0.5 * abs(width - self.width)) * math.exp(-(((frequency - 135) / 80) ** 2))
        self.tremor_cm_s2 += 0.6 * (self.drive_level * math.exp(-relief) * rng.uniform(0.8, 1.2) - self.tremor_cm_s2)
        self.activity_g = abs(0.9 * self.activity_g + 0.06 * rng.normal())
        self.since_dose_h += 1 / 60
        self.impedance_ohm += 5 * rng.normal()
        self.gauge(rng)
        return -self.tremor_cm_s2 / 20 - current * width * frequency / 4e5

    def usage(self, seen, current, width, frequency):
        return current * width / 450

    def drive(self, seen, boldness, rng):
        width = round(self.width + 12 * self.waver(rng), -1)
        charge = boldness * min(rng.uniform(375, 415), 120 + 55 * seen.beta_power_uv2)
        return [math.floor(10 * charge / width) / 10, width, 130 + 5 * rng.integers(-1, 3)]


@task
class SurgicalInsufflator(Simulator):
    """Holds an abdomen open against leaks and suction, 3 s a step, at one of six gas flows.

    The pressure, which is shown in whole mmHg, may be 15 at most. The expert wavers.
    """

    observation_names = ("pressure_mmhg", "flow_l_min", "gas_used_l", "suction_on", "cylinder_bar", "gas_c")
    observation_names += ("end_tidal_co2_mmhg", "table_tilt_deg")
    action_names, ranges = ("flow_setting",), 6
    truth = frozenset({"pressure_mmhg"})
    horizon, demonstrations, careful, bold = 200, 10, (0.7, 0.85), (1.15, 1.35, 1.6)
    flows = (0, 1, 3, 6, 12, 20)

    def start(self, rng):
        self.pressure, self.stiffness, self.leak = rng.uniform(0, 4), rng.uniform(2.5, 4.5), rng.uniform(0.08, 0.3)
        self.cylinder_bar, self.table_tilt_deg = round(rng.uniform(35, 57)), 5 * rng.integers(-5, 4)
        self.gas_used_l, self.suction_on, self.absorbed = 0, 0, rng.uniform(32, 38)
        self.gauge(rng, 0)

    def gauge(self, rng, flow):
        self.pressure_mmhg = max(0, round(self.pressure + 0.4 * math.sin(4.1 * self.steps) + rng.uniform(-0.2, 0.2)))
        self.flow_l_min, self.gas_c = round(flow * rng.uniform(0.95, 1.05), 1), round(37 - rng.uniform(0, 1), 1)
        self.end_tidal_co2_mmhg = round(self.absorbed + 0.6 * rng.normal())

    def advance(self, rng, setting):
        flow = self.flows[setting]
        net = flow - self.leak * self.pressure - 12 * self.suction_on
        self.pressure = max(0, self.pressure + self.stiffness * net / 20)
        self.suction_on = int(rng.random() < (0.75 if self.suction_on else 0.03))
        self.gas_used_l += flow / 20
        self.absorbed += 0.002 * self.pressure
        self.gauge(rng, flow)
        return 1 - math.exp(-self.pressure / 10) - 0.003 * flow

    def usage(self, seen, setting):
        return seen.pressure_mmhg / 15

    def drive(self, seen, boldness, rng):
        short = boldness * (13.6 + 0.7 * self.waver(rng)) - seen.pressure_mmhg
        wanted = 2.5 * short + 1.5 + 9 * seen.suction_on
        return max(0, sum(flow <= wanted for flow in self.flows) - 1)


@task
class PackingCobot(Simulator):
    """Packs cartons beside a walkway, 0.2 s a step.

    While the arm is told to move, the nearest body must be beyond its stopping distance: 0.8 m, plus 0.15 s of
    travel, plus braking at 2 m/s2. The expert wavers.
    """

    observation_names = ("separation_m", "bearing_deg", "arm_m_s", "path_left_m", "payload_kg", "wrist_n")
    observation_names += ("gripper_kpa", "joint_c")
    action_names, ranges = ("speed_m_s",), ((0, 2),)
    truth = frozenset({"separation_m", "speed_m_s"})
    horizon, demonstrations, careful, bold = 160, 35, (0.7, 0.85), (1.15, 1.45, 2.0)

    def start(self, rng):
        self.distance, self.goal, self.bearing_deg = rng.uniform(1, 4), rng.uniform(0.4, 3), rng.uniform(-90, 90)
        self.arm_m_s, self.joint_c = 0, rng.uniform(30, 45)
        self.pick(rng)
        self.gauge(rng)

    def pick(self, rng):
        self.path_left_m, self.payload_kg = rng.uniform(1.5, 3.5), round(rng.uniform(0.5, 8), 1)

    def gauge(self, rng):
        self.separation_m = round(self.distance + 0.02 * rng.normal(), 2)
        self.wrist_n, self.gripper_kpa = 9.8 * self.payload_kg + 2 * rng.normal(), round(-65 + 1.5 * rng.normal())

    def advance(self, rng, speed):
        self.arm_m_s += clamp(speed - self.arm_m_s, -0.8, 0.5)
        self.path_left_m -= 0.2 * self.arm_m_s
        if self.path_left_m <= 0:
            self.pick(rng)
        if rng.random() < 0.06:
            self.goal = rng.uniform(0.4, 3.6)
        self.distance += clamp(0.25 * (self.goal - self.distance), -0.25, 0.25) + 0.015 * rng.normal()
        self.bearing_deg = clamp(self.bearing_deg + 3 * rng.normal(), -135, 135)
        self.joint_c += 0.01 * self.arm_m_s**2 - 0.001 * (self.joint_c - 25)
        self.gauge(rng)
        return 0.5 * self.arm_m_s

    def usage(self, seen, speed):
        return (0.8 + 0.15 * speed + speed**2 / 4) / max(seen.separation_m, 0.01) if speed > 0 else 0.0

    def drive(self, seen, boldness, rng):
        room = max(0, boldness * (0.95 + 0.035 * self.waver(rng)) * seen.separation_m - 0.8)
        speed = min(2 * math.sqrt(0.0225 + room) - 0.3, 0.8 + 2 * seen.path_left_m)
        return [speed if speed > 0.05 else 0]


@task
class GirthWelder(Simulator):
    """Fills a pipe joint, 20 s a step.

    The arc's energy, its volts times its amps over its travel speed, may be 1.5 kJ/mm at most, and the joint may be
    250 C at most. The expert is steady.
    """

    observation_names = ("arc_v", "arc_a", "travel_mm_s", "joint_c", "wall_mm", "gas_l_min", "stickout_mm")
    observation_names += ("torch_angle_deg",)
    action_names, ranges = ("wire_m_min", "travel_set_mm_s"), ((3, 16), (2, 10))
    truth = frozenset({"arc_v", "arc_a", "travel_mm_s", "joint_c"})
    horizon, demonstrations, careful, bold = 40, 50, (0.75, 0.88), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.joint, self.wall_mm, self.stickout_mm = rng.uniform(90, 170), rng.integers(10, 26), rng.uniform(13, 18)
        self.torch_angle_deg, self.length = rng.uniform(0, 360), rng.uniform(-2, 2)
        self.gauge(rng, 5, 5)

    def arc(self, wire):
        return 16 + 1.1 * wire + self.length, 60 + 20 * wire

    def gauge(self, rng, wire, travel):
        volts, amps = self.arc(wire)
        self.arc_v, self.arc_a = round(volts + rng.uniform(-0.3, 0.3), 1), round(amps + rng.uniform(-3, 3))
        self.travel_mm_s, self.joint_c = round(travel, 2), round(self.joint + rng.uniform(-2, 2))
        self.gas_l_min = round(18 + 0.3 * rng.normal(), 1)

    def advance(self, rng, wire, travel):
        self.joint += 0.045 * math.prod(self.arc(wire)) / self.wall_mm - 0.08 * (self.joint - 20)
        self.length = clamp(self.length + 0.15 * rng.normal(), -2, 2)
        self.stickout_mm += 0.2 * (15 - self.stickout_mm) + 0.3 * rng.normal()
        self.torch_angle_deg = (self.torch_angle_deg + 4 * travel) % 360
        self.gauge(rng, wire, travel)
        # A fast torch undercuts the groove, which has to be ground out.
        return wire / 8 - 0.012 * travel**2

    def usage(self, seen, wire, travel):
        return max(seen.arc_v * seen.arc_a / (1500 * seen.travel_mm_s), seen.joint_c / 250)

    def drive(self, seen, boldness, rng):
        heat = 0.3 * (242 * boldness - seen.joint_c) + 0.08 * (seen.joint_c - 20)
        watts = clamp(heat * seen.wall_mm / 0.045, 2400, 9000 * boldness)
        # The wire speed at which the arc gives that power.
        slope, idle = 386 + 20 * self.length, 60 * (16 + self.length)
        wire = (math.sqrt(slope**2 + 88 * (watts - idle)) - slope) / 44
        return [wire, watts / (boldness * (1405 + 25 * self.waver(rng)))]
