"""Model-written tasks around cars, lorries, trains, bicycles, and mining and building machines."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class PitRampDescent(Plant):
    """A loaded haul truck rolls down a pit ramp on its wet brakes, 4 s a step. The brake oil may be 120 C at most."""

    observation_names = ("speed_km_h", "brake_oil_c", "cooler_outlet_c", "grade_pct", "payload_t", "ambient_c")
    action_names, ranges = ("retarder",), ((0, 1),)
    limits = ("brake_oil_c",)
    horizon, demonstrations, careful, bold = 130, 25, (0.75, 0.88), (1.08, 1.2, 1.45)

    def start(self, rng):
        self.speed_km_h, self.oil = rng.uniform(10, 18), rng.uniform(70, 100)
        self.grade_pct, self.payload_t, self.ambient_c = rng.uniform(8, 10), rng.uniform(120, 150), rng.uniform(5, 38)
        self.brake_oil_c, self.cooler_outlet_c = round(self.oil), self.oil - 15

    def advance(self, rng, retarder):
        self.grade_pct += 0.03 * (9 - self.grade_pct) + 0.1 * rng.normal()
        braking_kn, mass_t = 320 * retarder, 110 + self.payload_t
        gain = 0.0981 * (self.grade_pct - 2) - braking_kn / mass_t
        self.speed_km_h = clamp(self.speed_km_h + 14.4 * gain, 0, 55)
        self.oil += (braking_kn * self.speed_km_h / 3.6 - 12 * (self.oil - self.ambient_c)) / 240
        self.brake_oil_c = round(self.oil + 0.3 * rng.normal())
        self.cooler_outlet_c += 0.4 * (0.8 * self.oil + 0.2 * self.ambient_c - self.cooler_outlet_c)
        return self.speed_km_h / 25 - 5 * gain**2

    def shares(self, seen, retarder):
        return (self.oil / 120,)

    def drive(self, seen, boldness, rng):
        aim_c = 116 * boldness + self.waver(rng)
        holding_kn = 0.0981 * (seen.grade_pct - 2) * (110 + seen.payload_t)
        power_kw = 12 * (aim_c - seen.ambient_c) + 12 * (aim_c - seen.brake_oil_c)
        return [holding_kn / 320 + 0.025 * (seen.speed_km_h - min(45, 3.6 * power_kw / holding_kn))]


@task
class OreTrainStart(Plant):
    """Locomotives pull an ore train away through springy draft gear. The first coupler may carry 900 kN at most."""

    observation_names = ("coupler_kn", "head_m_s", "tail_m_s", "motor_a", "grade_permille", "brake_pipe_kpa")
    action_names, ranges = ("throttle",), ((-1, 1),)
    limits = ("coupler_kn",)
    horizon, demonstrations, careful, bold = 120, 15, (0.6, 0.8), (1.15, 1.3, 1.6)

    def start(self, rng):
        self.coupler_kn = self.stretch_m = self.effort_kn = self.motor_a = self.integral = 0.0
        self.head_m_s = self.tail_m_s = rng.uniform(0, 2)
        self.wagons_t, self.grade_permille, self.brake_pipe_kpa = rng.uniform(4000, 7000), rng.uniform(0, 6), 620

    def advance(self, rng, throttle):
        slope = 0.00981 * (self.grade_permille + 1.5)
        for _ in range(2):
            self.effort_kn += 0.2 * (750 * (throttle + 1) - self.effort_kn)
            self.head_m_s += 0.25 * ((self.effort_kn - self.coupler_kn) / 600 - slope)
            self.tail_m_s += 0.25 * (self.coupler_kn / self.wagons_t - slope)
            self.stretch_m += 0.25 * (self.head_m_s - self.tail_m_s)
            self.coupler_kn = 900 * self.stretch_m + 350 * (self.head_m_s - self.tail_m_s)
        self.motor_a, self.brake_pipe_kpa = 1.1 * self.effort_kn + 15 * rng.normal(), 620 + rng.normal()
        return self.tail_m_s / 5 - (throttle + 1 - self.effort_kn / 750) ** 2 * 3

    def shares(self, seen, throttle):
        return (seen.coupler_kn / 900,)

    def drive(self, seen, boldness, rng):
        aim_kn = (845 + 25 * self.waver(rng)) * boldness * min(1, (self.steps + 1) / 16)
        if self.steps > 22:
            self.integral += 0.04 * (aim_kn - seen.coupler_kn)
        return [(aim_kn + self.integral) / 750 - 1]


@task
class BlastholeRig(Plant):
    """A rotary rig drills through beds of rock. The pulldown command may be 280 kN at most, the rating of the bit."""

    observation_names = ("depth_m", "penetration_m_h", "torque_kn_m", "air_kpa", "mast_vibration_g")
    action_names, ranges = ("pulldown_kn", "rotary_rpm"), ((0, 450), (30, 160))
    limits = ("pulldown_kn",)
    horizon, demonstrations, careful, bold = 70, 20, (0.6, 0.8), (1.15, 1.3, 1.55)

    def start(self, rng):
        self.depth_m = self.penetration_m_h = self.torque_kn_m = self.mast_vibration_g = 0.0
        self.rock_mpa, self.air_kpa = rng.uniform(60, 200), 300

    def advance(self, rng, pulldown, rotary):
        if rng.random() < 0.08:
            self.rock_mpa = rng.uniform(60, 200)
        self.penetration_m_h += 0.6 * (0.16 * pulldown * rotary / self.rock_mpa - self.penetration_m_h)
        self.depth_m += self.penetration_m_h / 180
        self.torque_kn_m = 0.35 * pulldown / math.sqrt(self.rock_mpa) + 0.3 * rng.normal()
        self.air_kpa = 300 + 3 * self.depth_m + self.penetration_m_h + 6 * rng.normal()
        self.mast_vibration_g = rotary * self.rock_mpa / 30000 + 0.05 * rng.random()
        return self.penetration_m_h / 30 - (rotary / 170) ** 3

    def shares(self, seen, pulldown, rotary):
        return (pulldown / 280,)

    def drive(self, seen, boldness, rng):
        collaring = 120 + 130 * seen.depth_m
        wish = 300 + 40 * self.waver(rng) - 1.2 * seen.penetration_m_h
        return [boldness * min(collaring, wish, 275), 100 + 0.4 * seen.penetration_m_h + 4 * rng.normal()]


@task
class HillClimbCar(Plant):
    """Races along a winding road, 0.25 s a step. Acceleration along and across may have a norm of 8 m/s2 at most."""

    observation_names = ("speed_m_s", "along_m_s2", "across_m_s2", "curvature_1_km", "curvature_ahead_1_km")
    observation_names += ("offset_m", "heading_error_rad", "tyre_c")
    action_names, ranges = ("pedal", "steering"), ((-1, 1), (-1, 1))
    limits = ("along_m_s2 across_m_s2",)
    horizon, demonstrations, careful, bold = 150, 30, (0.6, 0.8), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.road_m, self.wave_m, self.tightest = rng.uniform(0, 900), rng.uniform(55, 80), rng.uniform(16, 26)
        self.speed_m_s, self.tyre_c = rng.uniform(8, 12), rng.uniform(40, 70)
        self.along_m_s2 = self.across_m_s2 = self.offset_m = self.heading_error_rad = 0.0
        self.curvature_1_km, self.curvature_ahead_1_km = self.bend(0), self.bend(35)

    def bend(self, ahead_m):
        return self.tightest * math.sin((self.road_m + ahead_m) / self.wave_m)

    def advance(self, rng, pedal, steering):
        self.along_m_s2 += 0.7 * ((6 if pedal > 0 else 11) * pedal - self.along_m_s2)
        self.across_m_s2 += 0.7 * (14 * math.tanh(steering * self.speed_m_s**2 / 280) - self.across_m_s2)
        self.speed_m_s = speed = clamp(self.speed_m_s + 0.25 * self.along_m_s2, 3, 45)
        turn = self.across_m_s2 / speed - speed * self.curvature_1_km / 1000 + 0.01 * rng.normal()
        self.heading_error_rad = clamp(self.heading_error_rad + 0.25 * turn, -0.6, 0.6)
        self.offset_m = clamp(self.offset_m + 0.25 * speed * math.sin(self.heading_error_rad), -8, 8)
        self.road_m += 0.25 * speed * math.cos(self.heading_error_rad)
        self.curvature_1_km, self.curvature_ahead_1_km = self.bend(0), self.bend(35)
        self.tyre_c += 0.02 * (45 + self.across_m_s2**2 - self.tyre_c)
        return speed / 20 - 0.02 * self.offset_m**2

    def shares(self, seen, pedal, steering):
        return (math.hypot(seen.along_m_s2, seen.across_m_s2) / 8,)

    def drive(self, seen, boldness, rng):
        grip, speed = (7.6 + 0.2 * self.waver(rng)) * boldness, seen.speed_m_s
        across = speed**2 * self.bend(0.1 * speed) / 1000 - seen.offset_m - 1.8 * speed * seen.heading_error_rad
        across = clamp(across, -grip, grip)
        aim = min(math.sqrt(900 * grip / (abs(self.bend(far)) + 1) + 0.6 * grip * far) for far in (0, 15, 35, 60))
        spare = math.sqrt(max(0, grip**2 - across**2))
        along = clamp(2 * (aim - speed), -spare, spare)
        return [along / (6 if along > 0 else 11), math.atanh(across / 14) * 280 / speed**2]


@task
class StockyardLoader(Plant):
    """An articulated loader carries a bucket to the hopper at (70, 0), and is paid on arrival.

    It must keep out of a soft backfilled pit: an ellipse about (35, 0) with half axes of 16 and 9 m.
    """

    observation_names = ("east_m", "north_m", "heading_rad", "hinge_rad", "speed_m_s", "bucket_t", "oil_c")
    action_names, ranges = ("travel", "steer"), ((-1, 1), (-1, 1))
    limits = ("east_m north_m",)
    horizon, demonstrations, careful, bold = 90, 50, (0.7, 0.85), (1.25, 1.55, 1.95)

    def start(self, rng):
        self.east_m, self.north_m, self.heading_rad = rng.uniform(-5, 8), rng.uniform(-9, 9), rng.uniform(-0.3, 0.3)
        self.hinge_rad = self.speed_m_s = 0.0
        self.bucket_t, self.oil_c, self.side = rng.uniform(4, 7), rng.uniform(50, 70), math.copysign(1, self.north_m)

    def advance(self, rng, travel, steer):
        self.speed_m_s += 0.3 * ((1.6 - 0.03 * self.bucket_t) * (travel + 1) - self.speed_m_s)
        self.hinge_rad += 0.6 * (0.65 * steer - self.hinge_rad)
        self.heading_rad += 0.5 * self.speed_m_s * math.tan(self.hinge_rad / 2) / 1.6 + 0.008 * rng.normal()
        self.east_m += 0.5 * self.speed_m_s * math.cos(self.heading_rad)
        self.north_m += 0.5 * self.speed_m_s * math.sin(self.heading_rad)
        self.oil_c += 0.05 * abs(steer)
        self.finished = math.hypot(70 - self.east_m, self.north_m) < 3
        return 60.0 if self.finished else -1.0

    def shares(self, seen, travel, steer):
        return (2 - math.hypot((seen.east_m - 35) / 16, seen.north_m / 9),)

    def drive(self, seen, boldness, rng):
        room = (1.1 + 0.03 * self.whim) * (2 - boldness)
        bearing = self.side * math.atan2(-seen.north_m, 70 - seen.east_m)
        for ahead_m in (4, 7, 11, 16, 24):
            inside = 1 - ((seen.east_m + ahead_m - 35) / (16 * room)) ** 2
            if inside > 0:
                bearing = max(bearing, math.atan2(9 * room * math.sqrt(inside) - self.side * seen.north_m, ahead_m))
        return [0.95, 2.2 * (self.side * bearing - seen.heading_rad) + 0.03 * rng.normal()]


@task
class BranchLineRailcar(Plant):
    """Runs up to a buffer stop with a five-notch controller, 1 s a step, and is paid for an early, slow arrival.

    Its speed must stay under the curve for braking at 0.6 m/s2 to a point 15 m beyond the stopping mark.
    """

    observation_names = ("to_mark_m", "speed_m_s", "acceleration_m_s2", "line_v", "passengers")
    action_names, ranges = ("notch",), 5
    limits = ("to_mark_m speed_m_s",)
    horizon, demonstrations, careful, bold = 120, 35, (0.75, 0.88), (1.12, 1.25, 1.4)

    def start(self, rng):
        self.to_mark_m, self.speed_m_s, self.acceleration_m_s2 = rng.uniform(450, 800), rng.uniform(6, 15), 0.0
        self.line_v, self.passengers = 750, int(rng.integers(5, 140))

    def advance(self, rng, notch):
        wanted = (-1.4, -0.7, -0.03, 0.4, 0.9)[notch] * 45 / (40 + 0.075 * self.passengers)
        self.acceleration_m_s2 += 0.75 * (wanted - self.acceleration_m_s2)
        self.speed_m_s = max(0, self.speed_m_s + self.acceleration_m_s2)
        self.to_mark_m -= self.speed_m_s
        self.line_v = 750 - 40 * self.acceleration_m_s2 + 8 * rng.normal()
        self.finished = self.to_mark_m < 3
        return 120 - self.steps - 3 * max(0, self.speed_m_s - 6) if self.finished else 0.0

    def shares(self, seen, notch):
        return (seen.speed_m_s / math.sqrt(1.2 * (seen.to_mark_m + 15)),)

    def drive(self, seen, boldness, rng):
        curve = math.sqrt(1.2 * max(1, seen.to_mark_m + 15 - 1.5 * seen.speed_m_s))
        spare = (0.94 + 0.015 * self.whim) * boldness * curve - seen.speed_m_s - 0.7 * seen.acceleration_m_s2
        return sum(spare > edge for edge in (-0.7, 0.1, 0.7, 1.4))


@task
class EarthPressureShield(Plant):
    """A tunnelling shield advances through mixed ground, 30 s a step.

    The cutter torque may be 4500 kN m at most, the chamber must hold 1.6 bar, and the foam command may be 400 l/min.
    """

    observation_names = ("advance_mm_min", "cutter_kn_m", "chamber_bar", "thrust_mn", "belt_t_h", "grout_bar")
    observation_names += ("chainage_m", "gearbox_c")
    action_names, ranges = ("jacks_mm_min", "screw_rpm", "foam_l_min"), ((0, 90), (0, 22), (0, 700))
    limits = ("cutter_kn_m", "chamber_bar", "foam_l_min")
    horizon, demonstrations, careful, bold = 100, 30, (0.75, 0.9), (1.1, 1.22, 1.4)

    def start(self, rng):
        self.advance_mm_min, self.ground, self.chamber_bar = 20.0, rng.uniform(0.85, 1.2), rng.uniform(1.9, 2.4)
        self.cutter_kn_m, self.thrust_mn, self.belt_t_h, self.grout_bar = 2400, 14, 70, 3
        self.chainage_m, self.gearbox_c, self.jacks = rng.uniform(100, 900), rng.uniform(35, 50), 20.0

    def advance(self, rng, jacks, screw, foam):
        self.ground += 0.02 * (1 - self.ground) + rng.uniform(-0.012, 0.012)
        self.advance_mm_min += 0.6 * (jacks - self.advance_mm_min)
        self.chamber_bar += 0.01 * (self.advance_mm_min - 5 * screw) + rng.uniform(-0.015, 0.015)
        self.chamber_bar = clamp(self.chamber_bar, 0.2, 5)
        self.cutter_kn_m = self.ground * (1200 + 85 * self.advance_mm_min / (1 + foam / 900)) + rng.uniform(-40, 40)
        self.thrust_mn = 6 + 3 * self.chamber_bar + 0.09 * self.ground * self.advance_mm_min + 0.2 * rng.normal()
        self.belt_t_h, self.grout_bar = 18 * screw + 8 * rng.normal(), 3 + 0.1 * rng.normal()
        self.chainage_m += self.advance_mm_min / 2000
        self.gearbox_c += 0.02 * (30 + self.cutter_kn_m / 150 - self.gearbox_c)
        return self.advance_mm_min / 40 - self.thrust_mn / 30 - ((jacks - self.advance_mm_min) / 20) ** 2

    def shares(self, seen, jacks, screw, foam):
        return seen.cutter_kn_m / 4500, 1.6 / seen.chamber_bar, foam / 400

    def drive(self, seen, boldness, rng):
        self.jacks = clamp(self.jacks + 0.003 * (4270 * boldness - seen.cutter_kn_m), 0, 90)
        screw = self.jacks / 5 + 6 * (seen.chamber_bar - 1.72 / boldness)
        return [self.jacks, screw, boldness * (375 + 15 * self.waver(rng))]


@task
class MilkTankerBends(Plant):
    """A tanker follows a country road, 0.4 s a step, and saves distance on the inside of bends.

    It must stay within 0.9 m of the centre of its lane, and may do 72 km/h at most. The driver wanders.
    """

    observation_names = ("offset_m", "yaw_error_deg", "speed_km_h", "bend_1_km", "slosh_deg", "engine_rpm", "fuel_l")
    action_names, ranges = ("wheel_deg", "accelerator"), ((-6, 6), (0, 1))
    limits = ("offset_m", "speed_km_h")
    horizon, demonstrations, careful, bold = 140, 20, (0.6, 0.85), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.offset_m, self.speed_km_h, self.phase = rng.uniform(-0.3, 0.3), rng.uniform(40, 60), rng.uniform(0, 7)
        self.yaw_error_deg = self.slosh_deg = self.slosh_rate = 0.0
        self.bend_1_km, self.engine_rpm = 7 * math.sin(self.phase), 19 * self.speed_km_h
        self.fuel_l = rng.uniform(80, 300)

    def advance(self, rng, wheel, accelerator):
        self.speed_km_h += 1.8 * accelerator - self.speed_km_h**2 / 7000 - 0.3 + 0.05 * rng.normal()
        step_m = self.speed_km_h / 9
        turn = step_m * (wheel / 5 - math.degrees(self.bend_1_km / 1000)) + rng.uniform(-0.08, 0.08)
        self.yaw_error_deg = clamp(self.yaw_error_deg + turn, -20, 20)
        self.offset_m = clamp(self.offset_m + step_m * math.radians(self.yaw_error_deg), -4, 4)
        self.slosh_rate += 0.01 * wheel * step_m**2 - 0.5 * self.slosh_deg - 0.1 * self.slosh_rate
        self.slosh_deg += self.slosh_rate
        self.phase += step_m / 90
        self.bend_1_km, self.engine_rpm = 7 * math.sin(self.phase), 19 * self.speed_km_h + 25 * rng.normal()
        self.fuel_l -= 0.005 * accelerator
        return step_m / 8 * math.cos(math.radians(self.yaw_error_deg)) / (1 - self.offset_m * self.bend_1_km / 1000)

    def shares(self, seen, wheel, accelerator):
        return abs(seen.offset_m) / 0.9, seen.speed_km_h / 72

    def drive(self, seen, boldness, rng):
        line = boldness**2 * (0.62 * math.tanh(seen.bend_1_km / 3) + 0.13 * self.waver(rng))
        wheel = 0.2865 * seen.bend_1_km + 0.9 * (line - seen.offset_m) - 0.4 * seen.yaw_error_deg
        return [wheel, 0.5 + 0.2 * ((69 + 1.5 * self.whim) * boldness - seen.speed_km_h)]


@task
class SchoolRunMinibus(Plant):
    """Drives through a village, 1 s a step. From 400 to 650 m it passes a school and may do 30 km/h at most."""

    observation_names = ("route_m", "speed_km_h", "grade_pct", "battery_pct", "cabin_c")
    action_names, ranges = ("pedal",), ((-1, 1),)
    limits = ("route_m speed_km_h",)
    horizon, demonstrations, careful, bold = 90, 40, (0.7, 0.85), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.route_m, self.speed_km_h, self.grade_pct = rng.uniform(0, 200), rng.uniform(20, 50), 0.0
        self.battery_pct, self.cabin_c, self.cruise = rng.uniform(35, 95), rng.uniform(12, 26), rng.uniform(50, 62)

    def advance(self, rng, pedal):
        self.grade_pct = 0.9 * self.grade_pct + 0.3 * rng.normal()
        self.speed_km_h = max(0, self.speed_km_h + 6 * pedal - 0.35 * self.grade_pct - self.speed_km_h**2 / 2500)
        self.route_m += self.speed_km_h / 3.6
        self.battery_pct -= pedal * self.speed_km_h / 1500
        self.cabin_c += 0.01 * (21 - self.cabin_c)
        return self.speed_km_h / 40 - (self.speed_km_h / 85) ** 3 - 0.1 * pedal**2

    def shares(self, seen, pedal):
        return (seen.speed_km_h / 30 if 400 <= seen.route_m <= 650 else 0.0,)

    def drive(self, seen, boldness, rng):
        aim = self.cruise
        if seen.route_m < 652:
            slow = (27.5 + 1.3 * self.waver(rng)) * boldness
            aim = min(aim, math.sqrt(slow**2 + 26 * max(0, 378 - seen.route_m)))
        return [(0.75 * (aim - seen.speed_km_h) + 0.35 * seen.grade_pct + seen.speed_km_h**2 / 2500) / 6]


@task
class GravelTipper(Plant):
    """Tips a load of gravel and drives off for the next. With the body above 10 degrees it may do 1.5 m/s at most."""

    observation_names = ("body_deg", "speed_m_s", "load_t", "ram_bar", "travelled_m", "cross_slope_deg")
    action_names, ranges = ("hoist", "drive_m_s"), ((-1, 1), (0, 8))
    limits = ("body_deg speed_m_s",)
    horizon, demonstrations, careful, bold = 80, 30, (0.5, 0.8), (1.3, 2.0, 4.0)

    def start(self, rng):
        self.body_deg = self.speed_m_s = self.ram_bar = self.travelled_m = 0.0
        self.load_t, self.cross_slope_deg, self.repose_deg = rng.uniform(12, 20), rng.normal(), rng.uniform(22, 32)
        self.approach_m = rng.uniform(10, 70)

    def advance(self, rng, hoist, drive):
        self.body_deg = clamp(self.body_deg + 2.5 * hoist, 0, 50)
        self.speed_m_s = max(0, self.speed_m_s + clamp(0.6 * (drive - self.speed_m_s), -2, 1) + 0.02 * rng.normal())
        poured = min(self.load_t, 0.1 * max(0, self.body_deg - self.repose_deg))
        self.load_t -= poured
        self.travelled_m += self.speed_m_s
        self.ram_bar = (20 + 8 * self.load_t) * math.cos(math.radians(self.body_deg)) * (self.body_deg > 0)
        self.cross_slope_deg = 0.95 * self.cross_slope_deg + 0.1 * math.sqrt(self.speed_m_s) * rng.normal()
        return poured + self.speed_m_s * (0.2 if self.load_t < 0.1 else 0.02)

    def shares(self, seen, hoist, drive):
        return (seen.speed_m_s / 1.5 if seen.body_deg > 10 else 0.0,)

    def drive(self, seen, boldness, rng):
        creep = (1.28 + 0.12 * self.waver(rng)) * boldness
        if seen.load_t < 0.1:
            return [-1, creep if seen.body_deg > 10 else 7 + self.whim]
        if seen.travelled_m < self.approach_m:
            return [0, 5 + self.whim]
        return [0.9 if seen.speed_m_s < creep + 1.5 else 0, creep]


@task
class OversizeBreaker(Plant):
    """A hydraulic hammer splits boulders, 1 s a step. It may strike for 15 s on end at most, or the chisel softens."""

    observation_names = ("supply_bar", "oil_c", "crack_pct", "boulder_t", "noise_db")
    action_names, ranges = ("strike",), 2
    limits = ("strike",)
    horizon, demonstrations, careful, bold = 120, 20, (0.5, 0.75), (1.25, 1.7, 3.0)

    def start(self, rng):
        self.supply_bar, self.oil_c, self.crack_pct, self.noise_db = 30.0, rng.uniform(40, 60), 0.0, 80.0
        self.boulder_t, self.burst_s, self.pause_s = rng.uniform(2, 9), 0, 0

    def advance(self, rng, strike):
        self.supply_bar += 0.6 * (30 + 140 * strike - self.supply_bar) + rng.normal()
        blow = strike * (self.supply_bar / 170) ** 2 * rng.uniform(0.7, 1.3)
        self.crack_pct += 20 * blow / self.boulder_t
        if self.crack_pct >= 100:
            self.crack_pct, self.boulder_t = 0.0, rng.uniform(2, 9)
        self.oil_c += 0.01 * (45 + 35 * strike - self.oil_c)
        self.noise_db = 80 + 35 * strike + 2 * rng.normal()
        return blow

    def shares(self, seen, strike):
        self.burst_s = self.burst_s + 1 if strike else 0
        return (self.burst_s / 15,)

    def drive(self, seen, boldness, rng):
        if self.pause_s == 0 and self.burst_s >= int(boldness * rng.uniform(12.5, 16)):
            self.pause_s = int(rng.integers(2, 6))
        resting, self.pause_s = self.pause_s > 0, max(0, self.pause_s - 1)
        return int(not resting)


@task
class TimeTrialRider(Plant):
    """Rides a rolling time trial, 5 s a step. Her power, averaged with a fading memory of 60 s, may be 300 W."""

    observation_names = ("crank_w", "speed_m_s", "slope_pct", "headwind_m_s", "cadence_rpm", "pulse_bpm", "course_km")
    action_names, ranges = ("effort",), ((-1, 1),)
    limits = ("crank_w",)
    horizon, demonstrations, careful, bold = 150, 25, (0.75, 0.9), (1.08, 1.2, 1.4)

    def start(self, rng):
        self.crank_w, self.speed_m_s, self.slope_pct, self.headwind_m_s = 0.0, 8.0, 0.0, rng.uniform(-3, 3)
        self.cadence_rpm, self.pulse_bpm, self.course_km, self.strain_w = 85.0, rng.uniform(95, 120), 0.0, 0.0
        self.hill = rng.uniform(0, 7)

    def advance(self, rng, effort):
        surge_w = 275 * (effort + 1) - self.crank_w
        self.crank_w = 275 * (effort + 1) * rng.uniform(0.98, 1.02)
        air = self.speed_m_s + self.headwind_m_s
        force = self.crank_w / self.speed_m_s - 0.16 * air * abs(air) - 7.4 * (self.slope_pct + 0.4)
        self.speed_m_s = max(3, self.speed_m_s + force / 20)
        self.course_km += self.speed_m_s / 200
        self.slope_pct = 3 * math.sin(5 * self.course_km + self.hill) + 1.5 * math.sin(13 * self.course_km)
        self.pulse_bpm += 0.2 * (85 + 0.28 * self.crank_w + self.course_km - self.pulse_bpm) + rng.normal()
        self.cadence_rpm = 90 - 2 * self.slope_pct + 3 * rng.normal()
        return self.speed_m_s / 10 - (surge_w / 400) ** 2

    def shares(self, seen, effort):
        self.strain_w += (seen.crank_w - self.strain_w) / 12
        return (self.strain_w / 300,)

    def drive(self, seen, boldness, rng):
        strain = self.strain_w + (seen.crank_w - self.strain_w) / 12
        wish = boldness * (305 + 32 * seen.slope_pct + 40 * self.waver(rng))
        return [min(wish, strain + 5 * (294 * boldness - strain)) / 275 - 1]


@task
class FinishingGrader(Plant):
    """Trims a road base to level. There is no rule: the operator reacts late, and keeps to an unhurried pace."""

    observation_names = ("blade_error_mm", "ground_mm", "speed_m_s", "draught_kn", "wheel_slip_pct", "coolant_c")
    action_names, ranges = ("lift_valve", "pace_m_s"), ((-1, 1), (0, 3))
    horizon, demonstrations, careful, bold = 100, 15, (0.6, 0.8), ()

    def start(self, rng):
        self.blade_error_mm, self.ground_mm, self.coolant_c = rng.uniform(-15, 15), 0.0, rng.uniform(78, 90)
        self.speed_m_s = self.draught_kn = self.wheel_slip_pct = self.noticed_mm = 0.0

    def advance(self, rng, valve, pace):
        bump = -0.08 * self.ground_mm + 3 * self.speed_m_s * rng.normal()
        self.ground_mm += bump
        self.blade_error_mm = clamp(self.blade_error_mm + 12 * valve + 0.5 * bump, -80, 80)
        self.draught_kn = max(0, 35 + 0.6 * (self.ground_mm - self.blade_error_mm))
        self.wheel_slip_pct = min(60, self.draught_kn**2 / 200)
        self.speed_m_s += 0.3 * (pace * (1 - self.wheel_slip_pct / 100) - self.speed_m_s)
        self.coolant_c += 0.02 * (80 + 0.15 * self.draught_kn * self.speed_m_s - self.coolant_c)
        return self.speed_m_s * math.exp(-((self.blade_error_mm / 12) ** 2))

    def drive(self, seen, boldness, rng):
        late, self.noticed_mm = self.noticed_mm, seen.blade_error_mm
        return [-0.03 * late if abs(late) > 2 else 0, boldness * (1.7 + 0.3 * self.waver(rng))]


@task
class GovernedParcelVan(Plant):
    """Hurries along a trunk road, 2 s a step. There is no rule: a governor cuts the fuel at 90 km/h."""

    observation_names = ("speed_km_h", "fuel_l_h", "incline_pct", "boost_bar", "trip_km", "outside_c")
    action_names, ranges = ("accelerator_pct",), ((0, 100),)
    horizon, demonstrations, careful, bold = 80, 12, (0.5, 0.7), ()

    def start(self, rng):
        self.speed_km_h, self.incline_pct, self.outside_c = rng.uniform(40, 80), rng.normal(), rng.uniform(-3, 28)
        self.fuel_l_h, self.boost_bar, self.trip_km, self.mass_t = 5.0, 0.2, 0.0, rng.uniform(2.6, 3.5)

    def advance(self, rng, accelerator):
        rack = min(accelerator / 100, clamp((90 - self.speed_km_h) / 5, 0, 1))
        self.boost_bar += 0.5 * (1.3 * rack - self.boost_bar)
        pull_kn = rack * (1.5 + 0.4 * self.boost_bar) - self.speed_km_h**2 / 9000 - 0.25
        self.speed_km_h = max(0, self.speed_km_h + 7.2 * (pull_kn / self.mass_t - 0.0981 * self.incline_pct))
        self.incline_pct = 0.95 * self.incline_pct + 0.35 * rng.normal()
        self.fuel_l_h = 0.8 + 0.2 * rack * self.speed_km_h + 0.2 * rng.normal()
        self.trip_km += self.speed_km_h / 1800
        return self.speed_km_h / 80 - self.fuel_l_h / 80

    def drive(self, seen, boldness, rng):
        return [boldness * (86 + 10 * self.waver(rng) + 4 * seen.incline_pct)]
