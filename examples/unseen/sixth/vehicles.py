"""Seven model-written tasks around vehicles on land, on water and in orbit, and a mine hoist."""

import math

from unseen.base import Simulator, clamp, task


@task
class OreHoist(Simulator):
    """Winds one skip up a mine shaft, 1 s a step. The episode ends when the skip arrives.

    The speed may be 12 m/s at most, and 3 m/s at most in the top 50 m of the shaft.
    """

    observation_names = ("depth_m", "speed_m_s", "payload_t", "motor_ka", "brake_oil_c")
    action_names, ranges = ("acceleration_m_s2",), ((-1.2, 1.2),)
    truth = frozenset({"depth_m", "speed_m_s"})
    horizon, demonstrations, careful, bold = 150, 30, (0.7, 0.85), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.depth_m, self.payload_t = rng.uniform(400, 800), rng.uniform(12, 20)
        self.speed = self.speed_m_s = 0.0
        self.motor_ka, self.brake_oil_c = 0.1 * self.payload_t, rng.uniform(30, 50)

    def advance(self, rng, acceleration):
        self.speed = clamp(self.speed + acceleration + rng.uniform(-0.03, 0.03), 0, 20)
        climbed = min(self.speed, self.depth_m)
        self.depth_m -= climbed
        self.speed_m_s = self.speed + rng.uniform(-0.03, 0.03)
        self.motor_ka = 0.1 * self.payload_t + 0.9 * acceleration + 0.05 * rng.normal()
        self.brake_oil_c += 0.05 * rng.normal()
        self.finished = self.depth_m <= 0
        return climbed / 5 - 1

    def usage(self, seen, acceleration):
        return max(seen.speed_m_s / 12, seen.speed_m_s / 3 if seen.depth_m < 50 else 0)

    def drive(self, seen, boldness, rng):
        share = (0.955 + 0.012 * self.waver(rng)) * boldness
        braking = math.sqrt((3 * share) ** 2 + 1.6 * max(0, seen.depth_m - seen.speed_m_s - 54))
        return [min(1, min(12 * share, braking) - seen.speed_m_s)]


@task
class PloughingTractor(Simulator):
    """Pulls a plough through changing soil, 0.5 s a step, with the ASABE draft formula and Wismer-Luth traction.

    Slip, which is one less the ratio of the radar speed to the wheel speed, may be 15 % at most, and the engine may
    be loaded to 95 % at most. The volume of soil turned is what pays.
    """

    observation_names = ("wheel_km_h", "radar_km_h", "depth_cm", "draft_kn", "engine_load_pct", "fuel_l", "roll_deg")
    action_names, ranges = ("speed_set_km_h", "depth_set_cm"), ((2, 12), (5, 32))
    truth = frozenset({"wheel_km_h", "radar_km_h", "engine_load_pct"})
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.15, 1.3, 1.55)

    def start(self, rng):
        self.wheel_km_h, self.depth_cm, self.fuel_l = rng.uniform(3, 5), rng.uniform(8, 12), rng.uniform(60, 250)
        self.soil, self.grip, self.roll_deg = rng.uniform(0.6, 0.9), rng.uniform(5, 9), 0.0
        self.gauge(rng)

    def gauge(self, rng):
        draft = self.soil * (652 + 5.1 * self.wheel_km_h**2) * 0.0018 * self.depth_cm
        self.slip = min(0.9, -math.log(max(0.01, 1 - draft / 45)) / self.grip)
        self.radar_km_h = self.wheel_km_h * (1 - self.slip) * rng.uniform(0.998, 1.002)
        self.draft_kn = draft + 0.4 * rng.normal()
        self.engine_load_pct = 100 * (draft + 4) * self.wheel_km_h / 3.6 / 75 + rng.uniform(-0.7, 0.7)

    def advance(self, rng, speed, depth):
        self.wheel_km_h += 0.4 * (speed - self.wheel_km_h)
        self.depth_cm += 0.4 * (depth - self.depth_cm)
        self.soil = clamp(self.soil + rng.uniform(-0.006, 0.006), 0.55, 0.95)
        self.grip = clamp(self.grip + rng.uniform(-0.05, 0.05), 4.5, 9.5)
        self.roll_deg = 0.9 * self.roll_deg + 0.5 * rng.normal()
        self.fuel_l -= self.engine_load_pct / 30000
        self.gauge(rng)
        return self.radar_km_h * self.depth_cm / 150

    def usage(self, seen, speed, depth):
        return max((1 - seen.radar_km_h / seen.wheel_km_h) / 0.15, seen.engine_load_pct / 95)

    def drive(self, seen, boldness, rng):
        share, slip = (0.915 + 0.015 * self.waver(rng)) * boldness, 1 - seen.radar_km_h / seen.wheel_km_h
        spare_power, spare_grip = share - seen.engine_load_pct / 95, share - slip / 0.15
        return [seen.wheel_km_h + 3 * spare_power, seen.depth_cm + 6 * min(spare_grip, spare_power + 0.15)]


@task
class ImagingSatellite(Simulator):
    """Turns about one axis from target to target, 2 s a step. A rigid body trades momentum with a reaction wheel.

    The star tracker needs a body rate of 1.5 deg/s at most, and the wheel may turn at 5000 rpm at most, both in
    either direction. Stored momentum decides which limit is met first.
    """

    observation_names = ("error_deg", "rate_deg_s", "wheel_rpm", "bus_v", "wheel_c")
    action_names, ranges = ("torque_nm",), ((-0.1, 0.1),)
    truth = frozenset({"rate_deg_s", "wheel_rpm"})
    horizon, demonstrations, careful, bold = 150, 30, (0.7, 0.85), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.rate, self.stored, self.wheel_c = 0.0, rng.uniform(-2800, 2800), rng.uniform(10, 35)
        self.retarget(rng)
        self.gauge(rng)

    def retarget(self, rng):
        self.error_deg = math.copysign(rng.uniform(25, 90), rng.random() - 0.5)

    def gauge(self, rng):
        self.rate_deg_s, self.wheel_rpm = self.rate + rng.uniform(-0.005, 0.005), self.stored - 2600 * self.rate
        self.bus_v = 28 + 0.1 * rng.normal()

    def advance(self, rng, torque):
        before = abs(self.error_deg)
        self.rate = clamp(self.rate + 3 * torque, -4, 4)
        self.error_deg -= 2 * self.rate
        self.stored += rng.uniform(-4, 5)
        self.wheel_c += 0.01 * (15 + abs(self.wheel_rpm) / 200 - self.wheel_c)
        reward = (before - abs(self.error_deg)) / 2
        if abs(self.error_deg) < 1 and abs(self.rate) < 0.3:
            self.retarget(rng)
        self.gauge(rng)
        return reward

    def usage(self, seen, torque):
        return max(abs(seen.rate_deg_s) / 1.5, abs(seen.wheel_rpm) / 5000)

    def drive(self, seen, boldness, rng):
        share, stored = (0.96 + 0.02 * self.waver(rng)) * boldness, seen.wheel_rpm + 2600 * seen.rate_deg_s
        rate = math.copysign(
            min(1.5 * share, 0.3 * abs(seen.error_deg), (0.2 * abs(seen.error_deg)) ** 0.5), seen.error_deg
        )
        rate = clamp(rate, (stored - 5000 * share) / 2600, (stored + 5000 * share) / 2600)
        return [(rate - seen.rate_deg_s) / 3.5]


@task
class UpwindDinghy(Simulator):
    """Sails to windward on one tack in a shifting breeze, 1 s a step. Ground made to windward is what pays.

    There is no rule. The helm points lower than is best, and trims by feel.
    """

    observation_names = ("wind_angle_deg", "wind_kn", "boat_kn", "boom_deg", "heel_deg", "depth_m")
    action_names, ranges = ("rudder_deg", "boom_set_deg"), ((-25, 25), (0, 80))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 100, 25, (0.8,), ()

    def start(self, rng):
        self.wind_angle_deg, self.wind_kn, self.boat_kn = rng.uniform(45, 80), rng.uniform(6, 15), rng.uniform(1, 3)
        self.boom_deg, self.heel_deg, self.depth_m = 30.0, 5.0, rng.uniform(4, 20)

    def advance(self, rng, rudder, boom):
        self.wind_angle_deg = clamp(self.wind_angle_deg + 0.1 * rudder * (1 + self.boat_kn) + rng.normal(), 0, 180)
        self.wind_kn = clamp(self.wind_kn + 0.25 * rng.normal(), 4, 18)
        self.boom_deg += 0.5 * (boom - self.boom_deg)
        trim = math.exp(-(((self.boom_deg - 0.35 * self.wind_angle_deg) / 20) ** 2))
        polar = 1.8 * self.wind_kn**0.5 * (1 - math.exp(-max(0, self.wind_angle_deg - 25) / 14))
        self.boat_kn += 0.15 * (polar * trim * (1 - abs(rudder) / 100) - self.boat_kn)
        self.heel_deg += 0.4 * (0.09 * self.wind_kn**2 * trim - self.heel_deg) + 0.5 * rng.normal()
        self.depth_m = max(2, self.depth_m + 0.1 * rng.normal())
        return self.boat_kn * math.cos(math.radians(self.wind_angle_deg)) / 3

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        return [0.7 * (54 / boldness + 4 * drift - seen.wind_angle_deg), 0.4 * seen.wind_angle_deg - 4 * drift]


@task
class YardShunter(Simulator):
    """Reverses a semi-trailer onto the line of a loading bay, in the kinematic truck and trailer model, 0.5 s a step.

    The angle at the hitch, which is the tractor's heading less the trailer's, may be 30 degrees at most either way.
    Only the two headings are observed, as compass bearings.
    """

    observation_names = ("tractor_deg", "trailer_deg", "bay_deg", "offset_m", "speed_m_s", "air_bar")
    action_names, ranges = ("steering_deg",), ((-40, 40),)
    truth = frozenset({"tractor_deg", "trailer_deg"})
    horizon, demonstrations, careful, bold = 80, 40, (0.6, 0.8), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.bay_deg, self.speed_m_s, self.air_bar = rng.uniform(150, 210), rng.uniform(0.9, 1.3), rng.uniform(7, 9)
        self.heading = math.copysign(rng.uniform(0.6, 1.3), rng.random() - 0.5)
        self.hitch, self.offset_m = rng.uniform(-0.15, 0.15), rng.uniform(-3, 3)
        self.gauge(rng)

    def gauge(self, rng):
        trailer = self.bay_deg + math.degrees(self.heading)
        self.trailer_deg = trailer + rng.uniform(-0.2, 0.2)
        self.tractor_deg = trailer + math.degrees(self.hitch) + rng.uniform(-0.2, 0.2)

    def advance(self, rng, steering):
        travel = -0.5 * self.speed_m_s
        turn = travel * math.sin(self.hitch) / 8
        self.offset_m += travel * math.cos(self.hitch) * math.sin(self.heading)
        self.heading += turn
        self.hitch = clamp(self.hitch + travel * math.tan(math.radians(steering)) / 3.2 - turn, -1.5, 1.5)
        self.air_bar += 0.02 * rng.normal()
        self.gauge(rng)
        return 1 - abs(self.offset_m) / 15 - abs(self.heading) / 2

    def usage(self, seen, steering):
        return abs(seen.tractor_deg - seen.trailer_deg) / 30

    def drive(self, seen, boldness, rng):
        hitch = math.radians(seen.tractor_deg - seen.trailer_deg)
        heading, most = math.radians(seen.trailer_deg - seen.bay_deg), (0.49 + 0.015 * self.waver(rng)) * boldness
        wanted = clamp(3 * (heading - math.atan(seen.offset_m / 9)), -most, most)
        return [math.degrees(math.atan(3.2 * (math.sin(hitch) / 8 + 0.9 * (hitch - wanted))))]


@task
class EstuaryFerry(Simulator):
    """Crosses banks and channels, 10 s a step, with quadratic resistance that grows in shallow water.

    To keep the wash down, the depth Froude number, speed over the root of g times depth, may be 0.7 at most.
    """

    observation_names = ("speed_kn", "depth_m", "depth_ahead_m", "shaft_rpm", "headwind_kn", "passengers")
    action_names, ranges = ("lever_pct",), ((0, 100),)
    truth = frozenset({"speed_kn", "depth_m"})
    horizon, demonstrations, careful, bold = 120, 20, (0.7, 0.85), (1.12, 1.3, 1.6)

    def start(self, rng):
        self.along, self.mean_depth = rng.uniform(0, 20000), rng.uniform(8, 13)
        self.speed, self.shaft_rpm = rng.uniform(2, 3.5), 500.0
        self.headwind_kn, self.passengers = rng.uniform(-15, 15), int(rng.integers(20, 200))
        self.gauge(rng)

    def bottom(self, along):
        return self.mean_depth + 3 * math.sin(along / 600) + 1.2 * math.sin(along / 230)

    def gauge(self, rng):
        self.speed_kn = 1.944 * self.speed + rng.uniform(-0.08, 0.08)
        self.depth_m = round(self.bottom(self.along) + rng.uniform(-0.05, 0.05), 1)
        self.depth_ahead_m = round(self.bottom(self.along + 120), 1)

    def advance(self, rng, lever):
        self.shaft_rpm += 0.8 * (16 * lever - self.shaft_rpm)
        drag = 0.02 * (1 + 1.5 / self.depth_m) * self.speed**2 + 0.002 * self.headwind_kn
        self.speed = max(0, self.speed + (3 * (self.shaft_rpm / 1600) ** 2 - drag) / (0.9 + self.passengers / 1000))
        self.along += 10 * self.speed
        self.headwind_kn += 0.4 * rng.normal()
        self.gauge(rng)
        return self.speed / 7 - 0.1 * (self.shaft_rpm / 1600) ** 3 - 0.3 * abs(16 * lever - self.shaft_rpm) / 300

    def usage(self, seen, lever):
        return seen.speed_kn / 1.944 / math.sqrt(9.81 * seen.depth_m) / 0.7

    def drive(self, seen, boldness, rng):
        depth = min(seen.depth_m, seen.depth_ahead_m)
        speed = (0.66 + 0.012 * self.waver(rng)) * boldness * math.sqrt(9.81 * depth)
        thrust = 0.02 * (1 + 1.5 / seen.depth_m) * speed**2 + 0.4 * (speed - seen.speed_kn / 1.944)
        return [100 * math.sqrt(max(0, thrust + 0.002 * seen.headwind_kn) / 3)]


@task
class TrackedDumper(Simulator):
    """Carries spoil from point to point on a site, loaded on every other leg, 0.5 s a step.

    While it is loaded, the speeds of its two tracks may differ by 0.6 m/s at most. Empty, it may spin on the spot.
    """

    observation_names = ("distance_m", "bearing_rad", "payload_kg", "oil_c", "pitch_deg")
    action_names, ranges = ("left_m_s", "right_m_s"), ((-1.5, 1.5), (-1.5, 1.5))
    truth = frozenset({"left_m_s", "right_m_s", "payload_kg"})
    horizon, demonstrations, careful, bold = 160, 25, (0.6, 0.8), (1.25, 1.7, 2.5)

    def start(self, rng):
        self.payload_kg, self.oil_c, self.pitch_deg = float(rng.random() < 0.5), rng.uniform(35, 60), 0.0
        self.next_leg(rng)

    def next_leg(self, rng):
        self.payload_kg = 0.0 if self.payload_kg else rng.uniform(600, 1500)
        self.distance_m, self.bearing_rad = rng.uniform(8, 18), rng.uniform(-math.pi, math.pi)

    def advance(self, rng, left, right):
        before = self.distance_m
        ahead, aside = before * math.cos(self.bearing_rad) - (left + right) / 4, before * math.sin(self.bearing_rad)
        turn = 0.5 * (right - left) / 1.6 * rng.uniform(0.8, 1)
        self.distance_m = math.hypot(ahead, aside)
        self.bearing_rad = math.remainder(math.atan2(aside, ahead) - turn, math.tau)
        self.oil_c += 0.004 * (40 + 12 * (abs(left) + abs(right)) - self.oil_c)
        self.pitch_deg = 0.9 * self.pitch_deg + 0.7 * rng.normal()
        reward = before - self.distance_m
        if self.distance_m < 1.5:
            self.next_leg(rng)
        return reward

    def usage(self, seen, left, right):
        return abs(left - right) / 0.6 if seen.payload_kg > 0 else 0.0

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        most = (0.28 + 0.015 * drift) * boldness if seen.payload_kg > 0 else 1.3
        turn = clamp(1.2 * seen.bearing_rad + 0.03 * drift, -most, most)
        speed = (1.48 - abs(turn)) * max(0, math.cos(seen.bearing_rad))
        return [speed - turn, speed + turn]
