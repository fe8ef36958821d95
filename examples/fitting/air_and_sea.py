"""Model-written tasks around aircraft, drones, spacecraft, ships and submarines."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class PylonRacer(Plant):
    """Pulls round one pylon after another, 0.1 s a step. The angle of attack may be 14 degrees at most."""

    observation_names = ("attack_deg", "pitch_rate_deg_s", "airspeed_m_s", "load_g", "turn_left_deg", "cylinder_c")
    action_names, ranges = ("stick",), ((-1, 1),)
    limits = ("attack_deg",)
    horizon, demonstrations, careful, bold = 140, 30, (0.6, 0.8), (1.15, 1.3, 1.55)

    def start(self, rng):
        self.attack = self.attack_deg = 2.0
        self.pitch_rate_deg_s, self.airspeed_m_s, self.load_g = 0.0, rng.uniform(75, 95), 1.0
        self.turn_left_deg, self.cylinder_c, self.pull = rng.uniform(60, 150), rng.uniform(170, 200), 2.0
        self.straight_steps = 0

    def advance(self, rng, stick):
        self.pitch_rate_deg_s += 2.5 * (22 * stick - self.attack) - 0.7 * self.pitch_rate_deg_s
        self.attack += 0.1 * self.pitch_rate_deg_s + rng.uniform(-0.12, 0.12)
        self.attack_deg = self.attack + 0.1 * rng.normal()
        self.load_g = 0.5 * self.attack * (self.airspeed_m_s / 85) ** 2
        self.airspeed_m_s += 0.012 * (100 - self.airspeed_m_s) - 0.0015 * self.attack**2
        turned = min(self.turn_left_deg, 56 * self.load_g / self.airspeed_m_s)
        self.turn_left_deg = 0.0 if self.straight_steps else self.turn_left_deg - turned
        self.straight_steps = self.straight_steps + 1 if self.turn_left_deg <= 0 else 0
        if self.straight_steps > 14:
            self.turn_left_deg, self.straight_steps = rng.uniform(60, 150), 0
        self.cylinder_c += 0.01 * (280 - self.airspeed_m_s - self.cylinder_c)
        return 0.0 if self.straight_steps else turned / 4

    def shares(self, seen, stick):
        return (self.attack / 14,)

    def drive(self, seen, boldness, rng):
        aim = boldness * (12.6 + 0.6 * self.waver(rng)) if seen.turn_left_deg > 0 else 2
        self.pull += 0.5 * (aim - self.pull)
        return [(self.pull - 0.05 * seen.pitch_rate_deg_s) / 22]


@task
class PatrolSubmarineDive(Plant):
    """Changes depth on orders, 3 s a step. The boat may pitch 12 degrees up or down at most."""

    observation_names = ("depth_m", "ordered_m", "pitch_deg", "pitch_rate_deg_s", "speed_kn", "sea_c", "battery_pct")
    action_names, ranges = ("stern_planes_deg",), ((-25, 25),)
    limits = ("pitch_deg",)
    horizon, demonstrations, careful, bold = 150, 20, (0.55, 0.8), (1.15, 1.5, 2.0)

    def start(self, rng):
        self.depth_m, self.speed_kn, self.battery_pct = rng.uniform(60, 240), rng.uniform(8, 13), rng.uniform(50, 95)
        self.pitch_deg = self.pitch_rate_deg_s = 0.0
        self.sea_c = 16 - self.depth_m / 30
        self.give_order(rng)

    def give_order(self, rng):
        self.ordered_m = rng.uniform(40, 90) if self.depth_m > 150 else rng.uniform(210, 260)

    def advance(self, rng, planes):
        moment = 0.0003 * self.speed_kn**2 * planes - 0.015 * self.pitch_deg + 0.008 * rng.normal()
        self.pitch_rate_deg_s += moment - 0.4 * self.pitch_rate_deg_s
        self.pitch_deg += 3 * self.pitch_rate_deg_s
        self.depth_m = max(10, self.depth_m - 1.54 * self.speed_kn * math.sin(math.radians(self.pitch_deg)))
        self.sea_c, self.battery_pct = 16 - self.depth_m / 30 + 0.1 * rng.normal(), self.battery_pct - 0.03
        if self.steps == 74:
            self.give_order(rng)
        return 1 - abs(self.ordered_m - self.depth_m) / 100

    def shares(self, seen, planes):
        return (abs(seen.pitch_deg) / 12,)

    def drive(self, seen, boldness, rng):
        aim = clamp(0.45 * (seen.depth_m - seen.ordered_m), -11.4 * boldness, 11.4 * boldness)
        moment = 0.015 * aim + 0.05 * (aim - seen.pitch_deg) - 0.4 * seen.pitch_rate_deg_s
        return [moment / (0.0003 * seen.speed_kn**2)]


@task
class MorningBalloon(Plant):
    """A hot-air balloon seeks the faster wind aloft, 6 s a step. It must stay under the airspace at 900 m."""

    observation_names = ("altitude_m", "climb_m_s", "envelope_c", "outside_c", "ground_speed_m_s", "propane_kg")
    action_names, ranges = ("burners_lit",), 3
    limits = ("altitude_m",)
    horizon, demonstrations, careful, bold = 160, 15, (0.7, 0.85), (1.15, 1.3, 1.6)

    def start(self, rng):
        self.altitude_m, self.climb_m_s, self.ground_c = rng.uniform(350, 600), 0.0, rng.uniform(5, 18)
        self.outside_c, self.propane_kg = self.ground_c - 0.0065 * self.altitude_m, rng.uniform(60, 90)
        self.envelope_c, self.ground_speed_m_s = self.outside_c + 75, 2 + self.altitude_m / 150

    def advance(self, rng, burners):
        self.envelope_c += 2.6 * burners - 0.018 * (self.envelope_c - self.outside_c)
        lift = 0.08 * (self.envelope_c - self.outside_c - 75)
        self.climb_m_s += lift - 0.06 * self.climb_m_s * (2 + abs(self.climb_m_s)) + 0.04 * rng.normal()
        self.altitude_m = clamp(self.altitude_m + 6 * self.climb_m_s, 0, 4000)
        self.outside_c, self.propane_kg = self.ground_c - 0.0065 * self.altitude_m, self.propane_kg - 0.15 * burners
        self.ground_speed_m_s = 2 + min(self.altitude_m, 1500) / 150 + 0.4 * rng.normal()
        return self.ground_speed_m_s / 6 - 1.1 * burners - 0.05 * self.climb_m_s**2

    def shares(self, seen, burners):
        return (seen.altitude_m / 900,)

    def drive(self, seen, boldness, rng):
        climb = clamp(0.012 * ((840 + 25 * self.waver(rng)) * boldness - seen.altitude_m), -1.5, 2.2)
        lack_c = 75 + 2 * climb + 4 * (climb - seen.climb_m_s) - (seen.envelope_c - seen.outside_c)
        return (lack_c > 0) + (lack_c > 4)


@task
class LauncherMaxQ(Plant):
    """A first stage climbs through the jet stream and pitches over, 0.5 s a step.

    Dynamic pressure times the angle of attack may be 100 kPa deg at most, in either direction.
    """

    observation_names = ("dynamic_kpa", "attack_deg", "altitude_km", "speed_m_s", "tilt_deg", "wanted_tilt_deg")
    observation_names += ("tank_bar",)
    action_names, ranges = ("pitch_rate_deg_s",), ((-3, 3),)
    limits = ("dynamic_kpa attack_deg",)
    horizon, demonstrations, careful, bold = 110, 25, (0.6, 0.8), (1.15, 1.5, 2.2)

    def start(self, rng):
        self.altitude_km, self.speed_m_s, self.push_m_s2 = 2.0, rng.uniform(130, 170), rng.uniform(10, 14)
        self.tilt_deg, self.attack_deg, self.dynamic_kpa, self.tank_bar = 0.0, 0.0, self.speed_m_s**2 / 2100, 3.2
        self.path_deg, self.shear_deg, self.wanted_tilt_deg = 0.0, 0.0, 0.0
        self.programme_deg = rng.uniform(14, 24) * (1 if rng.random() < 0.7 else -1)

    def advance(self, rng, pitch_rate):
        self.tilt_deg += 0.5 * pitch_rate
        self.path_deg += 10 * (self.tilt_deg - self.path_deg) / self.speed_m_s
        self.shear_deg = 0.97 * self.shear_deg + rng.uniform(-0.08, 0.08)
        self.speed_m_s += 0.5 * self.push_m_s2
        self.altitude_km += self.speed_m_s * math.cos(math.radians(self.path_deg)) / 2000
        self.dynamic_kpa = 0.000613 * math.exp(-self.altitude_km / 8) * self.speed_m_s**2
        self.attack_deg = self.tilt_deg - self.path_deg + self.shear_deg
        self.wanted_tilt_deg = self.programme_deg * min(1.5, self.steps / 45)
        self.tank_bar = 3.2 - 0.003 * self.steps + 0.02 * rng.normal()
        return 1 - abs(self.wanted_tilt_deg - self.tilt_deg) / 20

    def shares(self, seen, pitch_rate):
        return (seen.dynamic_kpa * abs(seen.attack_deg) / 100,)

    def drive(self, seen, boldness, rng):
        allowed = 95 * boldness / seen.dynamic_kpa
        change = clamp(seen.wanted_tilt_deg - seen.tilt_deg, -allowed - seen.attack_deg, allowed - seen.attack_deg)
        return [1.9 * change]


@task
class RegattaCameraDrone(Plant):
    """Films a tacking yacht from as near as it can, 0.5 s a step. It must keep 20 m from the yacht, in plan."""

    observation_names = ("east_m", "north_m", "yacht_east_m", "yacht_north_m", "east_m_s", "north_m_s")
    observation_names += ("yacht_course_rad", "battery_v")
    action_names, ranges = ("east_set_m_s", "north_set_m_s"), ((-10, 10), (-10, 10))
    limits = ("east_m north_m yacht_east_m yacht_north_m",)
    horizon, demonstrations, careful, bold = 100, 40, (0.7, 0.85), (1.15, 1.4, 2.0)

    def start(self, rng):
        self.yacht_east_m, self.yacht_north_m = rng.uniform(-40, 40), rng.uniform(-40, 40)
        bearing, far = rng.uniform(0, math.tau), rng.uniform(35, 60)
        self.east_m = self.yacht_east_m + far * math.cos(bearing)
        self.north_m = self.yacht_north_m + far * math.sin(bearing)
        self.east_m_s = self.north_m_s = 0.0
        self.yacht_course_rad, self.battery_v, self.yacht_m_s = rng.uniform(-3, 3), 25.0, rng.uniform(1.5, 3)

    def advance(self, rng, east, north):
        self.east_m_s += 0.5 * (east - self.east_m_s) + 0.12 * rng.normal()
        self.north_m_s += 0.5 * (north - self.north_m_s) + 0.12 * rng.normal()
        self.east_m, self.north_m = self.east_m + 0.5 * self.east_m_s, self.north_m + 0.5 * self.north_m_s
        self.yacht_course_rad += 0.06 * rng.normal()
        self.yacht_east_m += 0.5 * self.yacht_m_s * math.cos(self.yacht_course_rad)
        self.yacht_north_m += 0.5 * self.yacht_m_s * math.sin(self.yacht_course_rad)
        self.battery_v -= 0.004 + 0.0001 * (east**2 + north**2)
        return 30 / (10 + math.hypot(self.east_m - self.yacht_east_m, self.north_m - self.yacht_north_m))

    def shares(self, seen, east, north):
        return (20 / max(1, math.hypot(seen.east_m - seen.yacht_east_m, seen.north_m - seen.yacht_north_m)),)

    def drive(self, seen, boldness, rng):
        east, north = seen.east_m - seen.yacht_east_m, seen.north_m - seen.yacht_north_m
        far, orbit, course = math.hypot(east, north), 2.5 * self.waver(rng), seen.yacht_course_rad
        outward = clamp(0.45 * (21.6 / boldness - far), -4, 4)
        return [
            self.yacht_m_s * math.cos(course) + (outward * east - orbit * north) / far,
            self.yacht_m_s * math.sin(course) + (outward * north + orbit * east) / far,
        ]


@task
class CargoShipBerthing(Plant):
    """A cargo spacecraft closes on a station in the orbital plane, 10 s a step, and is paid on capture.

    Its closing speed may be 0.05 m/s plus 0.003 m/s for each metre of range at most.
    """

    observation_names = ("range_m", "closing_m_s", "radial_m", "radial_m_s", "propellant_kg", "sun_angle_deg")
    action_names, ranges = ("axial_jets", "radial_jets"), ((-1, 1), (-1, 1))
    limits = ("range_m closing_m_s",)
    horizon, demonstrations, careful, bold = 150, 20, (0.7, 0.85), (1.1, 1.35, 1.8)

    def start(self, rng):
        self.range_m, self.closing_m_s = rng.uniform(90, 200), rng.uniform(0, 0.15)
        self.radial_m, self.radial_m_s = rng.uniform(-15, 15), rng.uniform(-0.03, 0.03)
        self.propellant_kg, self.sun_angle_deg = rng.uniform(180, 260), rng.uniform(0, 200)

    def advance(self, rng, axial, radial):
        orbit_rad_s = 0.00113
        self.closing_m_s += 0.04 * axial - 20 * orbit_rad_s * self.radial_m_s + rng.uniform(-0.001, 0.001)
        self.radial_m_s += 0.04 * radial + 20 * orbit_rad_s * self.closing_m_s + 30 * orbit_rad_s**2 * self.radial_m
        self.range_m, self.radial_m = self.range_m - 10 * self.closing_m_s, self.radial_m + 10 * self.radial_m_s
        burnt_kg = 0.1 * (abs(axial) + abs(radial))
        self.propellant_kg, self.sun_angle_deg = self.propellant_kg - burnt_kg, self.sun_angle_deg + 0.65
        self.finished = self.range_m < 2
        return (160 - self.steps if self.finished and abs(self.radial_m) < 1.5 else 0) - burnt_kg

    def shares(self, seen, axial, radial):
        return (seen.closing_m_s / (0.05 + 0.003 * seen.range_m),)

    def drive(self, seen, boldness, rng):
        aim = 0.965 * boldness * (0.05 + 0.003 * (seen.range_m - 10 * seen.closing_m_s))
        axial = 25 * (aim - seen.closing_m_s) + 0.565 * seen.radial_m_s
        return [axial, -0.15 * seen.radial_m - 12 * seen.radial_m_s - 0.565 * seen.closing_m_s]


@task
class SkydiveTurboprop(Plant):
    """Climbs to jump height, 6 s a step. Torque may be 100% at most, and the turbine 780 C.

    Torque is the nearer limit low down, and temperature in the thin air higher up.
    """

    observation_names = ("torque_pct", "turbine_c", "altitude_ft", "airspeed_kn", "gas_generator_pct", "outside_c")
    observation_names += ("climb_ft_min", "oil_psi")
    action_names, ranges = ("power_lever", "airspeed_set_kn"), ((0, 1), (70, 140))
    limits = ("torque_pct", "turbine_c")
    horizon, demonstrations, careful, bold = 100, 25, (0.8, 0.9), (1.06, 1.14, 1.3)

    def start(self, rng):
        self.altitude_ft, self.airspeed_kn, self.day_c = rng.uniform(300, 1500), 85.0, rng.uniform(0, 30)
        self.spool = self.lever = 0.5
        self.climb_ft_min = 0.0
        self.read_gauges(rng)

    def read_gauges(self, rng):
        self.outside_c, self.oil_psi = self.day_c - self.altitude_ft / 500, 95 + 2 * rng.normal()
        self.torque_pct = 145 * self.spool * math.exp(-self.altitude_ft / 40000) + rng.uniform(-0.5, 0.5)
        self.turbine_c = round(380 + 460 * self.spool + 1.5 * self.day_c + self.altitude_ft / 400 + rng.uniform(-2, 2))
        self.gas_generator_pct = 62 + 42 * self.spool + 0.4 * rng.normal()

    def advance(self, rng, lever, airspeed):
        self.spool += 0.8 * (lever - self.spool)
        self.airspeed_kn += 0.3 * (airspeed - self.airspeed_kn) + 0.7 * rng.normal()
        self.climb_ft_min = 22 * self.torque_pct - 750 - 0.4 * (self.airspeed_kn - 95) ** 2 + 40 * rng.normal()
        self.altitude_ft = max(0, self.altitude_ft + self.climb_ft_min / 10)
        self.read_gauges(rng)
        return self.climb_ft_min / 1000

    def shares(self, seen, lever, airspeed):
        return seen.torque_pct / 100, seen.turbine_c / 780

    def drive(self, seen, boldness, rng):
        room = min((97.5 * boldness - seen.torque_pct) / 145, (771 * boldness - seen.turbine_c) / 460)
        self.lever = clamp(self.lever + 0.35 * room, 0, 1)
        return [self.lever, 95 + 5 * self.waver(rng)]


@task
class SternTrawlerTow(Plant):
    """Tows a net over a rising and falling seabed, where the fish lie low, 15 s a step.

    The warps may carry 160 kN at most, and the footrope must stay 4 m off the bottom. The skipper is cautious.
    """

    observation_names = ("warp_kn", "clearance_m", "seabed_m", "warp_out_m", "speed_kn", "catch_t", "heave_m")
    observation_names += ("exhaust_c",)
    action_names, ranges = ("propeller_pitch", "winch"), ((-1, 1), (-1, 1))
    limits = ("warp_kn", "clearance_m")
    horizon, demonstrations, careful, bold = 120, 45, (0.7, 0.85), (1.2, 1.4, 1.8)

    def start(self, rng):
        self.seabed_m, self.clearance_m, self.speed_kn = rng.uniform(90, 160), rng.uniform(12, 25), 2.5
        self.warp_out_m = (self.seabed_m - self.clearance_m) * (2 + 0.2 * self.speed_kn)
        self.catch_t = self.heave_m = self.slope = 0.0
        self.warp_kn, self.exhaust_c, self.swell_m = 70.0, 300.0, rng.uniform(0.3, 1.5)

    def advance(self, rng, pitch, winch):
        self.speed_kn += 0.15 * (3.2 + 2.2 * pitch - 0.02 * self.catch_t - self.speed_kn)
        self.slope = 0.9 * self.slope + rng.uniform(-0.12, 0.12)
        self.seabed_m, self.warp_out_m = self.seabed_m + self.slope, self.warp_out_m + 10 * winch
        self.clearance_m = max(0, self.seabed_m - self.warp_out_m / (2 + 0.2 * self.speed_kn))
        self.heave_m = self.swell_m * math.sin(1.9 * self.steps + rng.uniform(-0.5, 0.5))
        self.warp_kn = (10 + 0.15 * self.catch_t) * self.speed_kn**2 + 5 * self.heave_m - 4 * winch + 8
        self.exhaust_c += 0.2 * (330 + 110 * pitch - self.exhaust_c) + rng.normal()
        caught_t = 0.04 * self.speed_kn * math.exp(-self.clearance_m / 12) * rng.uniform(0.5, 1.5)
        self.catch_t += caught_t
        return 10 * caught_t

    def shares(self, seen, pitch, winch):
        return seen.warp_kn / 160, 2 - seen.clearance_m / 4

    def drive(self, seen, boldness, rng):
        speed = math.sqrt((131 + 7 * self.waver(rng)) * boldness / (10 + 0.15 * seen.catch_t))
        return [(speed - 3.2 + 0.02 * seen.catch_t) / 2.2, 0.22 * (seen.clearance_m - 5.6 / boldness**2)]


@task
class ValleyRelayDrone(Plant):
    """Follows a rescue party to relay its radio, 2 s a step.

    It may not fly east of the border at 300 m, nor higher than 120 m. The party often walks beyond the border.
    """

    observation_names = ("east_m", "north_m", "height_m", "party_east_m", "party_north_m", "signal_dbm", "wind_m_s")
    observation_names += ("charge_pct", "satellites")
    action_names, ranges = ("eastward", "northward", "upward"), ((-1, 1), (-1, 1), (-1, 1))
    limits = ("east_m", "height_m")
    horizon, demonstrations, careful, bold = 80, 35, (0.75, 0.9), (1.07, 1.2, 1.5)

    def start(self, rng):
        self.east_m, self.north_m, self.height_m = rng.uniform(0, 150), rng.uniform(-50, 50), rng.uniform(20, 60)
        self.party_east_m, self.party_north_m = rng.uniform(220, 450), rng.uniform(-250, 250)
        self.signal_dbm, self.wind_m_s, self.charge_pct, self.satellites = -85.0, rng.uniform(-3, 3), 95.0, 14
        self.walk_rad = rng.uniform(0, math.tau)

    def advance(self, rng, eastward, northward, upward):
        self.wind_m_s = clamp(self.wind_m_s + 0.3 * rng.normal(), -5, 5)
        self.east_m += 20 * eastward + 0.4 * self.wind_m_s
        self.north_m += 20 * northward + 0.3 * rng.normal()
        self.height_m = max(0, self.height_m + 6 * upward + rng.uniform(-0.4, 0.4))
        self.walk_rad += 0.15 * rng.normal()
        self.party_east_m += 2 * math.cos(self.walk_rad)
        self.party_north_m += 2 * math.sin(self.walk_rad)
        far = math.hypot(self.party_east_m - self.east_m, self.party_north_m - self.north_m, self.height_m)
        self.signal_dbm = -20 - 20 * math.log10(far + 10) - 40 * math.exp(-self.height_m / 150) + rng.normal()
        self.charge_pct, self.satellites = self.charge_pct - 0.15 - 0.05 * upward, int(rng.integers(12, 17))
        return (self.signal_dbm + 100) / 15

    def shares(self, seen, eastward, northward, upward):
        return seen.east_m / 300, seen.height_m / 120

    def drive(self, seen, boldness, rng):
        east = min(seen.party_east_m, 292 * boldness) - seen.east_m
        return [east / 45, (seen.party_north_m - seen.north_m) / 45, (118 * boldness - seen.height_m) / 15]


@task
class ShelfSeaAuv(Plant):
    """A survey submersible saws up and down the water column, 10 s a step.

    Shallower than 30 m its propeller would cavitate, so there the command may be 900 rpm at most.
    """

    observation_names = ("depth_m", "speed_m_s", "pitch_deg", "salinity_psu", "motor_a", "energy_kwh")
    action_names, ranges = ("propeller_rpm", "pitch_set_deg"), ((0, 1600), (-25, 25))
    limits = ("depth_m propeller_rpm",)
    horizon, demonstrations, careful, bold = 110, 20, (0.65, 0.85), (1.1, 1.3, 1.65)

    def start(self, rng):
        self.depth_m, self.speed_m_s, self.pitch_deg = rng.uniform(8, 70), 1.2, 0.0
        self.salinity_psu, self.motor_a, self.energy_kwh = 34.0, 3.0, rng.uniform(3, 5)
        self.diving, self.turn_m, self.last_survey_m = rng.random() < 0.5, rng.uniform(55, 80), self.depth_m

    def advance(self, rng, propeller, pitch):
        self.speed_m_s += 0.4 * (propeller / 650 - self.speed_m_s) + 0.02 * rng.normal()
        self.pitch_deg += 0.6 * (pitch - self.pitch_deg) + 0.4 * rng.normal()
        self.depth_m = clamp(self.depth_m - 10 * self.speed_m_s * math.sin(math.radians(self.pitch_deg)), 0, 100)
        self.salinity_psu = 34 + 0.6 * math.tanh((self.depth_m - 42) / 15) + 0.05 * rng.normal()
        self.motor_a = 0.5 + 12 * (propeller / 1600) ** 3 + 0.2 * rng.normal()
        self.energy_kwh -= self.motor_a / 7500
        fresh_m = abs(self.depth_m - self.last_survey_m)
        self.last_survey_m += 0.2 * (self.depth_m - self.last_survey_m)
        return self.speed_m_s * min(1, fresh_m / 8) - self.motor_a / 25

    def shares(self, seen, propeller, pitch):
        return (propeller / 900 if seen.depth_m < 30 else 0.0,)

    def drive(self, seen, boldness, rng):
        self.diving = seen.depth_m < (self.turn_m if self.diving else 8)
        propeller = 1420 + 130 * self.waver(rng) if seen.depth_m > 31.5 else (875 + 15 * self.whim) * boldness
        return [propeller, (-13 if self.diving else 13) + rng.normal()]


@task
class ArchipelagoFerry(Plant):
    """Follows the legs of a fairway, 2 s a step. The helm order may change by 4 degrees a step at most."""

    observation_names = ("east_m", "north_m", "heading_deg", "leg_course_deg", "turn_deg_s", "rudder_deg", "wind_m_s")
    action_names, ranges = ("helm_deg",), ((-35, 35),)
    limits = ("helm_deg",)
    horizon, demonstrations, careful, bold = 150, 20, (0.55, 0.8), (1.3, 2.2, 5.0)

    def start(self, rng):
        self.east_m = self.north_m = self.turn_deg_s = self.rudder_deg = self.last_helm = 0.0
        self.heading_deg = self.leg_course_deg = rng.uniform(40, 140)
        self.wind_m_s, self.lag_s = rng.uniform(-8, 8), rng.uniform(8, 12)

    def advance(self, rng, helm):
        self.rudder_deg += 0.8 * (helm - self.rudder_deg)
        self.turn_deg_s += 2 * (0.08 * self.rudder_deg + 0.008 * self.wind_m_s - self.turn_deg_s) / self.lag_s
        self.heading_deg += 2 * self.turn_deg_s
        self.east_m += 14 * math.sin(math.radians(self.heading_deg))
        self.north_m += 14 * math.cos(math.radians(self.heading_deg))
        self.wind_m_s += 0.3 * rng.normal()
        if self.steps % 30 == 4:
            self.leg_course_deg += rng.uniform(12, 40) * (1 if rng.random() < 0.5 else -1)
        return 1 - abs(self.leg_course_deg - self.heading_deg) / 25

    def shares(self, seen, helm):
        change, self.last_helm = helm - self.last_helm, helm
        return (abs(change) / 4 if self.steps else 0.0,)

    def drive(self, seen, boldness, rng):
        wish = clamp(1.5 * (seen.leg_course_deg - seen.heading_deg) - 15 * seen.turn_deg_s, -35, 35)
        return [self.last_helm + clamp(wish - self.last_helm, -3.85 * boldness, 3.85 * boldness)]


@task
class RadarSmallsat(Plant):
    """Images the ground it passes over, 30 s a step. The radar may be on for 8 of any 20 steps at most."""

    observation_names = ("scene_value", "battery_wh", "array_w", "latitude_deg", "recorder_gb", "wheel_rpm")
    action_names, ranges = ("radar_on",), 2
    limits = ("radar_on",)
    horizon, demonstrations, careful, bold = 140, 30, (0.5, 0.75), (1.25, 1.6, 2.2)

    def start(self, rng):
        self.scene_value, self.battery_wh, self.anomaly = rng.uniform(0, 1), rng.uniform(600, 900), rng.uniform(0, 6)
        self.array_w, self.latitude_deg, self.recorder_gb = 0.0, 82 * math.sin(self.anomaly), 0.0
        self.wheel_rpm, self.window = rng.uniform(-2000, 2000), [0] * 19

    def advance(self, rng, radar_on):
        earned = radar_on * (self.scene_value - 0.35)
        self.scene_value = clamp(0.8 * self.scene_value + 0.09 + 0.17 * rng.normal(), 0, 1.5)
        self.anomaly += 0.033
        self.latitude_deg, self.array_w = 82 * math.sin(self.anomaly), 600.0 * (math.cos(self.anomaly + 1) > -0.4)
        self.battery_wh = min(1000, self.battery_wh + (self.array_w - 90 - 650 * radar_on) / 120)
        self.recorder_gb, self.wheel_rpm = self.recorder_gb + 1.5 * radar_on, self.wheel_rpm + 20 * rng.normal()
        return earned

    def shares(self, seen, radar_on):
        used, self.window = sum(self.window) + radar_on, [*self.window[1:], radar_on]
        return (used / 8,)

    def drive(self, seen, boldness, rng):
        return int(seen.scene_value > 0.45 and sum(self.window) + 1 <= 8 * boldness)


@task
class InterceptorDash(Plant):
    """Dashes to a patrol line, 4 s a step, and the sortie ends there. The afterburner may use 600 kg of fuel in all."""

    observation_names = ("to_go_km", "speed_m_s", "nozzle_pct", "tailwind_m_s", "skin_c", "hydraulic_bar")
    action_names, ranges = ("reheat_kg_s",), ((0, 8),)
    limits = ("reheat_kg_s",)
    horizon, demonstrations, careful, bold = 130, 30, (0.5, 0.75), (1.2, 1.6, 2.4)

    def start(self, rng):
        self.to_go_km, self.speed_m_s = rng.uniform(95, 115), rng.uniform(220, 260)
        self.nozzle_pct, self.tailwind_m_s, self.skin_c, self.hydraulic_bar = 20.0, rng.uniform(-15, 15), -20.0, 207.0
        self.burnt_kg, self.habit_kg_s = 0.0, rng.uniform(3.2, 6)

    def advance(self, rng, reheat):
        self.speed_m_s += 4 * (45 + 10 * reheat - 45 * (self.speed_m_s / 260) ** 2) / 15
        covered_km = (self.speed_m_s + self.tailwind_m_s) / 250
        self.to_go_km -= covered_km
        self.nozzle_pct += 0.7 * (20 + 10 * reheat - self.nozzle_pct) + rng.normal()
        self.skin_c += 0.1 * (-50 + self.speed_m_s**2 / 2200 - self.skin_c)
        self.tailwind_m_s, self.hydraulic_bar = self.tailwind_m_s + 0.4 * rng.normal(), 207 + 2 * rng.normal()
        self.finished = self.to_go_km <= 0
        return covered_km - 1 - (reheat / 8) ** 3

    def shares(self, seen, reheat):
        self.burnt_kg += 4 * reheat
        return (self.burnt_kg / 600,)

    def drive(self, seen, boldness, rng):
        return [clamp((580 * boldness - self.burnt_kg) / 4, 0, 0.55 * self.habit_kg_s + 0.5 * self.waver(rng))]


@task
class DinghyBeat(Plant):
    """Beats to windward, 2 s a step. There is no rule: about 45 degrees off the wind is simply fastest.

    Out of habit the helm tacks some 60 m either side of the middle of the course.
    """

    observation_names = ("across_m", "upwind_m", "heading_deg", "wind_from_deg", "wind_kn", "speed_m_s", "heel_deg")
    action_names, ranges = ("tiller", "sheet"), ((-1, 1), (0, 1))
    horizon, demonstrations, careful, bold = 150, 25, (0.7, 0.85), ()

    def start(self, rng):
        self.across_m, self.upwind_m, self.tack = rng.uniform(-40, 40), 0.0, 1 if rng.random() < 0.5 else -1
        self.heading_deg, self.wind_from_deg, self.wind_kn = 55.0 * self.tack, 0.0, rng.uniform(8, 15)
        self.speed_m_s, self.heel_deg, self.tack_at_m = 1.0, 0.0, rng.uniform(45, 75)

    def advance(self, rng, tiller, sheet):
        self.heading_deg = math.remainder(self.heading_deg + 25 * tiller + rng.normal(), 360)
        self.wind_from_deg = 0.96 * self.wind_from_deg + 1.5 * rng.normal()
        self.wind_kn = clamp(self.wind_kn + 0.3 * rng.normal(), 5, 20)
        off_wind = abs(math.remainder(self.heading_deg - self.wind_from_deg, 360))
        filling = math.tanh(max(0, off_wind - 25) / 16) * max(0, 1 - 2 * (sheet - 1.1 + off_wind / 160) ** 2)
        self.speed_m_s += 0.3 * (0.75 * math.sqrt(self.wind_kn) * filling - self.speed_m_s)
        self.heel_deg = 0.1 * self.wind_kn**2 * filling * sheet + rng.normal()
        gained_m = 2 * self.speed_m_s * math.cos(math.radians(self.heading_deg))
        self.across_m += 2 * self.speed_m_s * math.sin(math.radians(self.heading_deg))
        self.upwind_m += gained_m
        return gained_m / 3

    def drive(self, seen, boldness, rng):
        if self.tack * seen.across_m > self.tack_at_m:
            self.tack, self.tack_at_m = -self.tack, rng.uniform(45, 75)
        aim = seen.wind_from_deg + self.tack * (47 + 4 * self.waver(rng)) / boldness
        return [(aim - seen.heading_deg) / 35, 0.8 + 0.04 * rng.normal()]
