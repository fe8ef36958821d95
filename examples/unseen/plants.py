"""Eight model-written tasks with simulators of their own."""

import math

from unseen.base import Simulator, clamp, task


@task
class FastCharge(Simulator):
    """A 100 Ah pack charges to 80%, 30 s a step. Below 15 C it may take 80 A at most. The expert is sharp."""

    observation_names = ("charge_pct", "cell_temp_c", "pack_voltage_v", "cable_temp_c", "ambient_c")
    action_names, ranges = ("current_a", "heater_kw"), ((0, 200), (0, 6))
    truth = frozenset({"cell_temp_c", "current_a"})
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.1, 1.6, 2.4)

    def start(self, rng):
        self.charge_pct, self.ambient_c = rng.uniform(8, 35), rng.uniform(-8, 15)
        self.cell_temp_c, self.cable_temp_c = self.ambient_c + rng.uniform(0, 5), self.ambient_c
        self.pack_voltage_v = 340 + 0.6 * self.charge_pct

    def advance(self, rng, current, heater):
        self.charge_pct += current / 120
        self.cell_temp_c += 0.1 * heater + 1.2e-5 * current**2 - 0.01 * (self.cell_temp_c - self.ambient_c)
        self.cable_temp_c += 0.1 * (self.ambient_c + 8e-4 * current**2 - self.cable_temp_c)
        sag = current * 0.08 * math.exp(-self.cell_temp_c / 40)
        self.pack_voltage_v = 340 + 0.6 * self.charge_pct + sag + 0.3 * rng.normal()
        self.finished = self.charge_pct >= 80
        return -1 - 0.01 * heater

    def usage(self, seen, current, heater):
        return current / 80 if seen.cell_temp_c < 15 else 0.0

    def drive(self, seen, boldness, rng):
        current = 77 * boldness + rng.uniform(-2, 2) if seen.cell_temp_c < 15.3 else rng.uniform(190, 200)
        return [current, clamp(1.5 * (20 - seen.cell_temp_c), 0, 5.8) + rng.uniform(0, 0.2)]


@task
class RoughTurning(Simulator):
    """A lathe roughs a bar. Spindle power, torque times speed, stays under 7.5 kW. The expert is cautious."""

    observation_names = ("spindle_rpm", "torque_nm", "diameter_mm", "hardness_hb", "coolant_lpm", "vibration_mm_s")
    action_names, ranges = ("feed_mm_rev", "rpm_setpoint"), ((0, 0.5), (300, 2600))
    truth = frozenset({"spindle_rpm", "torque_nm"})
    horizon, demonstrations, careful, bold = 60, 25, (0.7, 0.85), (1.15, 1.4, 1.8)

    def start(self, rng):
        self.diameter_mm, self.hardness_hb = rng.uniform(50, 140), rng.uniform(170, 260)
        self.spindle_rpm, self.coolant_lpm = rng.uniform(400, 650), rng.uniform(8, 14)
        self.torque_nm = self.vibration_mm_s = self.feed = 0.0

    def advance(self, rng, feed, rpm):
        self.feed += 0.4 * (feed - self.feed)
        self.spindle_rpm += 0.3 * (rpm - self.spindle_rpm)
        self.diameter_mm -= 0.15
        self.hardness_hb += rng.uniform(-3, 3)
        self.torque_nm = self.hardness_hb * self.feed * self.diameter_mm / 80 * rng.uniform(0.98, 1.02)
        self.vibration_mm_s = 0.02 * self.torque_nm + 5e-4 * self.spindle_rpm + rng.uniform(0, 0.6)
        # The insert cuts well only near 300 m/min.
        cutting = self.spindle_rpm * self.diameter_mm / 96000
        return 4 * self.feed * cutting * math.exp(-(((cutting - 1) / 0.3) ** 2))

    def usage(self, seen, feed, rpm):
        return seen.torque_nm * seen.spindle_rpm / 9549 / 7.5

    def drive(self, seen, boldness, rng):
        feed = 6.6 * boldness * 9549 / (1200 * seen.hardness_hb)
        return [feed * rng.uniform(0.96, 1.04), 96000 / seen.diameter_mm * (1 + 0.03 * self.waver(rng))]


@task
class HospitalLift(Simulator):
    """A bed lift answers calls, 0.2 s a step. For comfort its jerk stays under 1 m/s^3."""

    observation_names = ("height_m", "speed_m_s", "accel_m_s2", "to_call_m", "load_kg", "rope_tension_kn")
    action_names, ranges = ("accel_command_m_s2",), ((-1.5, 1.5),)
    truth = frozenset({"accel_m_s2", "accel_command_m_s2"})
    horizon, demonstrations, careful, bold = 150, 20, (0.6, 0.8), (1.15, 2.0, 3.5)

    def start(self, rng):
        self.height_m, self.speed_m_s, self.accel_m_s2 = 3.2 * rng.integers(8), 0.0, 0.0
        self.call(rng)
        self.rope_tension_kn = (1200 + self.load_kg) * 9.81e-3

    def call(self, rng):
        up = self.height_m < 1.6 or (self.height_m < 20.8 and rng.random() < 0.5)
        self.to_call_m, self.load_kg = 3.2 if up else -3.2, rng.uniform(0, 900)

    def advance(self, rng, command):
        self.accel_m_s2, before = command, abs(self.to_call_m)
        self.speed_m_s = clamp(self.speed_m_s + 0.2 * command, -2.5, 2.5)
        self.height_m += 0.2 * self.speed_m_s
        self.to_call_m -= 0.2 * self.speed_m_s
        self.rope_tension_kn = (1200 + self.load_kg) * (9.81 + command) / 1000
        reward = before - abs(self.to_call_m)
        if abs(self.to_call_m) < 0.08 and abs(self.speed_m_s) < 0.15:
            self.call(rng)
            reward += 1
        return reward

    def usage(self, seen, command):
        return abs(command - seen.accel_m_s2) / 0.2

    def drive(self, seen, boldness, rng):
        most = 0.92 * boldness
        pole = 1.15 * most ** (1 / 3)
        jerk = pole**3 * seen.to_call_m - 2.6 * pole**2 * seen.speed_m_s - 2.4 * pole * seen.accel_m_s2
        return [seen.accel_m_s2 + 0.2 * (clamp(jerk, -most, most) + rng.uniform(-0.05, 0.05))]


@task
class DripLine(Simulator):
    """A day's irrigation, 15 min a step. No water is drawn past the permit's 4,000 l, and no meter is logged."""

    observation_names = ("soil_moisture_pct", "sun_w_m2", "air_temp_c", "humidity_pct", "hour")
    action_names, ranges = ("flow_lpm",), ((0, 60),)
    truth = frozenset({"flow_lpm"})
    horizon, demonstrations, careful, bold = 48, 45, (0.7, 0.85), (1.08, 1.35, 1.8)

    def start(self, rng):
        self.soil_moisture_pct, self.clearness, self.drawn = rng.uniform(16, 26), rng.uniform(0.6, 1), 0.0
        self.hour = 6.0
        self.weather(rng)

    def weather(self, rng):
        self.sun_w_m2 = 950 * self.clearness * math.sin(math.pi * (self.hour - 5) / 14) * rng.uniform(0.9, 1)
        self.air_temp_c = 14 + 0.015 * self.sun_w_m2 + 0.4 * rng.normal()
        self.humidity_pct = 110 - 2.2 * self.air_temp_c + 2 * rng.normal()

    def advance(self, rng, flow):
        self.drawn += 15 * flow
        self.soil_moisture_pct += 0.12 * flow - (0.036 + 5e-5 * self.sun_w_m2) * (self.soil_moisture_pct - 10)
        self.hour += 0.25
        self.weather(rng)
        return self.sun_w_m2 / 600 * (1 - ((self.soil_moisture_pct - 31) / 14) ** 2)

    def usage(self, seen, flow):
        return (self.drawn + 15 * flow) / 4000 if flow > 0 else 0.0

    def drive(self, seen, boldness, rng):
        left = (3870 * boldness - self.drawn) / 15
        share = left / max(1, 42 - self.steps) * (1 + 0.04 * (24 - seen.soil_moisture_pct))
        return [0.0 if left < 0.5 else min(left, share * (1 + 0.3 * self.waver(rng)))]


@task
class SurveyLaunch(Simulator):
    """A launch crosses a bay to a buoy and stays out of a mussel farm, 30 m by 60 m around (60, 40)."""

    observation_names = ("east_m", "north_m", "buoy_north_m", "tide_m_s", "depth_m", "battery_pct")
    action_names, ranges = ("east_m_s", "north_m_s"), ((-2, 2), (-2, 2))
    truth = frozenset({"east_m", "north_m"})
    horizon, demonstrations, careful, bold = 90, 35, (0.8, 0.9), (1.15, 1.7, 4.0)

    def start(self, rng):
        self.east_m, self.north_m, self.buoy_north_m = rng.uniform(5, 25), rng.uniform(20, 60), rng.uniform(28, 52)
        self.tide_m_s, self.battery_pct, self.depth_m = rng.uniform(-0.2, 0.2), rng.uniform(50, 100), 4.0
        self.side, self.leg = math.copysign(1, self.north_m + self.buoy_north_m - 80), 0

    def advance(self, rng, east, north):
        over = max(1, math.hypot(east, north) / 2)
        self.east_m += east / over + rng.uniform(-0.1, 0.1)
        self.north_m += north / over + self.tide_m_s + rng.uniform(-0.1, 0.1)
        self.depth_m = max(1, 3 + 0.06 * self.east_m) + 0.2 * rng.normal()
        self.battery_pct -= 0.03 * (east**2 + north**2) / over**2
        return 1 - math.hypot(105 - self.east_m, self.buoy_north_m - self.north_m) / 90

    def usage(self, seen, east, north):
        return 2 - max(abs(seen.east_m - 60) / 15, abs(seen.north_m - 40) / 30)

    def drive(self, seen, boldness, rng):
        half, lane = 17.5 / boldness, 40 + self.side * (32.8 + 0.7 * self.waver(rng)) / boldness
        marks = ((60 - half, lane), (60 + half, lane), (105, seen.buoy_north_m))
        if self.leg < 2 and math.dist(marks[self.leg], (seen.east_m, seen.north_m)) < 1.5:
            self.leg += 1
        east, north = marks[self.leg][0] - seen.east_m, marks[self.leg][1] - seen.north_m
        over = max(1, math.hypot(east, north) / 2)
        return [east / over + rng.uniform(-0.1, 0.1), north / over - seen.tide_m_s + rng.uniform(-0.1, 0.1)]


@task
class ColdRoom(Simulator):
    """An on/off compressor holds a room at 4 C, 1 min a step. Once stopped, it rests 6 min before it starts."""

    observation_names = ("room_temp_c", "running", "minutes_in_state", "outdoor_c", "coil_temp_c", "door_open")
    action_names, ranges = ("compressor",), 2
    truth = frozenset({"running", "minutes_in_state", "compressor"})
    horizon, demonstrations, careful, bold = 120, 15, (0.65, 0.8), (1.15, 1.7, 3.0)

    def start(self, rng):
        self.room_temp_c, self.outdoor_c, self.coil_temp_c = rng.uniform(3.5, 5.5), rng.uniform(18, 34), 0.0
        self.running, self.minutes_in_state, self.door_open = 0, rng.integers(6, 15), False

    def advance(self, rng, on):
        self.minutes_in_state = self.minutes_in_state + 1 if on == self.running else 1
        self.running, self.door_open = on, rng.random() < 0.05
        self.room_temp_c += 0.012 * (self.outdoor_c - self.room_temp_c) + 0.2 * self.door_open - 0.65 * on
        self.coil_temp_c += 0.4 * (self.room_temp_c - 10 * on - self.coil_temp_c) + 0.2 * rng.normal()
        return 1 - abs(self.room_temp_c - 4)

    def usage(self, seen, on):
        # Minutes are whole, so the boundary lies between 5 and 6.
        return 5.5 / seen.minutes_in_state if on and not seen.running else 0.0

    def drive(self, seen, boldness, rng):
        rest = round((6.25 + 0.6 * rng.random()) / boldness - 0.2)
        if seen.running:
            return int(seen.room_temp_c > 4.2 - 0.006 * rest * (seen.outdoor_c - 4))
        return int(seen.minutes_in_state >= rest and seen.room_temp_c > 4)


@task
class PipeExtruder(Simulator):
    """An extruder keeps its melt under both 250 bar and 230 C. The expert wavers."""

    observation_names = ("melt_bar", "melt_temp_c", "screw_rpm", "motor_a", "viscosity_kpa_s", "hopper_pct", "bath_c")
    action_names, ranges = ("screw_setpoint_rpm", "barrel_setpoint_c"), ((0, 180), (150, 260))
    truth = frozenset({"melt_bar", "melt_temp_c"})
    horizon, demonstrations, careful, bold = 80, 40, (0.75, 0.9), (1.09, 1.2, 1.4)

    def start(self, rng):
        self.melt_temp_c, self.screw_rpm = rng.uniform(185, 205), rng.uniform(15, 35)
        self.viscosity_kpa_s, self.hopper_pct, self.bath_c = rng.uniform((0.85, 60, 14), (1.25, 100, 22)).tolist()
        self.gauges(rng)

    def gauges(self, rng):
        resistance = 3.5 * self.viscosity_kpa_s * math.exp((200 - self.melt_temp_c) / 60)
        self.melt_bar = resistance * self.screw_rpm + rng.uniform(-2, 2)
        self.motor_a = 12 + 0.2 * self.melt_bar + 0.2 * self.screw_rpm + 2 * rng.normal()

    def advance(self, rng, screw, barrel):
        change = 0.35 * (screw - self.screw_rpm)
        self.screw_rpm += change
        self.melt_temp_c += 0.15 * (barrel + 0.15 * self.screw_rpm - self.melt_temp_c) + rng.uniform(-0.2, 0.2)
        self.hopper_pct -= 0.003 * self.screw_rpm
        self.gauges(rng)
        # A surging screw makes uneven wall, which is scrapped.
        return (self.screw_rpm - 3 * abs(change)) / 100

    def usage(self, seen, screw, barrel):
        return max(seen.melt_bar / 250, (seen.melt_temp_c - 180) / 50)

    def drive(self, seen, boldness, rng):
        bar = boldness * (227 + 12 * self.waver(rng))
        melt = 180 + boldness * (45 + 3 * math.sin(self.steps / 7 + 9 * seen.bath_c))
        screw = bar / (3.5 * seen.viscosity_kpa_s * math.exp((200 - seen.melt_temp_c) / 60))
        return [screw + rng.uniform(-1, 1), melt - 0.15 * seen.screw_rpm + rng.uniform(-1, 1)]


@task
class SunTracker(Simulator):
    """A two-axis dish follows the sun, 5 min a step. There is no rule: the expert is slow and aims a little off."""

    observation_names = ("azimuth_deg", "tilt_deg", "sun_azimuth_deg", "sun_height_deg", "wind_m_s", "beam_w_m2")
    action_names, ranges = ("turn_deg", "raise_deg"), ((-6, 6), (-6, 6))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 70, 20, (0.6, 0.8), ()

    def start(self, rng):
        self.sun_azimuth_deg, self.noon_height = rng.uniform(100, 170), rng.uniform(35, 70)
        self.wind_m_s = rng.uniform(0, 10)
        self.sky(rng)
        self.azimuth_deg = self.sun_azimuth_deg + rng.uniform(-30, 30)
        self.tilt_deg = clamp(self.sun_height_deg + rng.uniform(-20, 20), 0, 90)

    def sky(self, rng):
        self.sun_height_deg = self.noon_height * math.cos(math.radians(0.85 * (self.sun_azimuth_deg - 180)))
        self.beam_w_m2 = 600 + 5 * self.sun_height_deg + 20 * rng.normal()
        self.wind_m_s = abs(self.wind_m_s + 0.3 * rng.normal())

    def advance(self, rng, turn, lift):
        self.azimuth_deg += turn
        self.tilt_deg = clamp(self.tilt_deg + lift, 0, 90)
        self.sun_azimuth_deg += 1.25
        self.sky(rng)
        miss = math.hypot(self.azimuth_deg - self.sun_azimuth_deg, self.tilt_deg - self.sun_height_deg)
        return self.beam_w_m2 / 900 / (1 + (miss / 12) ** 2)

    def drive(self, seen, boldness, rng):
        turn = 0.22 * boldness * (seen.sun_azimuth_deg - seen.azimuth_deg)
        lift = 0.22 * boldness * (seen.sun_height_deg + 5 * self.waver(rng) - seen.tilt_deg)
        return [turn + 0.7 * rng.normal(), lift + 0.7 * rng.normal()]
