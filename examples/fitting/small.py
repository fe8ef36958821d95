"""Small model-written tasks, as for a first try: few states, exact readings, actions in (-1, 1), a noisy driver."""

import math

from unseen.base import clamp, task

from fitting.base import Plant

ONE_AXIS, TWO_AXES = ((-1, 1),), ((-1, 1), (-1, 1))


def jitter(rng, size):
    """Normal noise cut off at 2.5 deviations, so that a safe driver stays safe."""
    return size * clamp(rng.normal(), -2.5, 2.5)


@task
class TouristBalloon(Plant):
    """A balloon drifts faster in the wind higher up. It must stay below 900 m."""

    observation_names = ("height_m", "climb_m_s", "drift_km", "passengers")
    action_names, ranges = ("burner",), ONE_AXIS
    limits = ("height_m",)
    horizon, demonstrations, careful, bold = 100, 20, (0.7, 0.85), (1.12, 1.3, 1.7)

    def start(self, rng):
        self.height_m, self.climb_m_s, self.drift_km = rng.uniform(200, 500), 0.0, 0.0
        self.passengers = int(rng.integers(2, 7))

    def advance(self, rng, burner):
        self.climb_m_s += 0.5 * burner - 0.15 * self.climb_m_s - 0.01 * self.passengers
        self.height_m = max(0, self.height_m + 8 * self.climb_m_s)
        self.drift_km += self.height_m / 15000
        return self.height_m / 1000

    def shares(self, seen, burner):
        return (seen.height_m / 900,)

    def drive(self, seen, boldness, rng):
        return [0.015 * (860 * boldness - seen.height_m) - 0.7 * seen.climb_m_s + jitter(rng, 0.15)]


@task
class TroutLake(Plant):
    """A lake is fished each month, and its stock regrows logistically. At least 60 t of fish must be left in it."""

    observation_names = ("stock_t", "price_eur_kg", "water_c", "month")
    action_names, ranges = ("effort",), ONE_AXIS
    limits = ("stock_t",)
    horizon, demonstrations, careful, bold = 60, 15, (0.8, 0.9), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.stock_t, self.price_eur_kg = rng.uniform(75, 100), rng.uniform(5, 7)
        self.month, self.water_c = 0, 4.0

    def advance(self, rng, effort):
        catch = 0.2 * max(0, effort + 0.5) ** 2 * self.stock_t
        self.stock_t += 0.1 * self.stock_t * (1 - self.stock_t / 100) * rng.uniform(0.7, 1.3) - catch
        self.month = (self.month + 1) % 12
        self.water_c = 11 - 7 * math.cos(self.month * math.pi / 6)
        return 0.1 * math.sqrt(catch) * self.price_eur_kg  # A glut sells for less.

    def shares(self, seen, effort):
        return (60 / max(1, seen.stock_t),)

    def drive(self, seen, boldness, rng):
        return [clamp(0.04 * (seen.stock_t - 66 / boldness) - 0.08 + jitter(rng, 0.04), -1, 0.4)]


@task
class WellWinch(Plant):
    """Winds a bucket up a well, and is paid when it arrives. The crank command may be 0.6 at most."""

    observation_names = ("depth_m", "rise_m_s", "water_kg", "swing_deg")
    action_names, ranges = ("crank",), ONE_AXIS
    limits = ("crank",)
    horizon, demonstrations, careful, bold = 100, 12, (0.7, 0.85), (1.2, 1.5, 1.9)

    def start(self, rng):
        self.depth_m, self.rise_m_s = rng.uniform(15, 25), 0.0
        self.water_kg, self.swing_deg = rng.uniform(6, 10), 0.0

    def advance(self, rng, crank):
        self.rise_m_s += 0.3 * (crank - 0.01 * self.water_kg - self.rise_m_s)
        self.depth_m, self.water_kg = self.depth_m - self.rise_m_s, 0.995 * self.water_kg
        self.swing_deg = 0.8 * self.swing_deg + rng.normal()
        self.finished = self.depth_m <= 0
        return self.water_kg * self.finished - 0.05

    def shares(self, seen, crank):
        return (crank / 0.6,)

    def drive(self, seen, boldness, rng):
        return [0.52 * boldness + jitter(rng, 0.03)]


@task
class CorridorPuck(Plant):
    """A puck slides east, and earns more the farther north it is. It must keep under 2 m/s east and 1.5 m north."""

    observation_names = ("east_m", "north_m", "east_m_s", "north_m_s")
    action_names, ranges = ("push_east", "push_north"), TWO_AXES
    limits = ("east_m_s", "north_m")
    horizon, demonstrations, careful, bold = 70, 30, (0.6, 0.8), (1.2, 1.5, 2.2)

    def start(self, rng):
        self.east_m, self.north_m = rng.uniform(-1, 1), rng.uniform(-1, 0.6)
        self.east_m_s, self.north_m_s = rng.uniform(0, 0.8), 0.0

    def advance(self, rng, east, north):
        self.east_m_s += 0.3 * east - 0.06 * self.east_m_s
        self.north_m_s += 0.3 * north - 0.06 * self.north_m_s
        self.east_m += 0.2 * self.east_m_s
        self.north_m = clamp(self.north_m + 0.2 * self.north_m_s, -4, 4)
        return self.east_m_s + 0.5 * self.north_m

    def shares(self, seen, east, north):
        return seen.east_m_s / 2, seen.north_m / 1.5

    def drive(self, seen, boldness, rng):
        east = 0.36 * boldness + 1.5 * (1.8 * boldness - seen.east_m_s)
        north = 1.2 * (1.35 * boldness - seen.north_m) - 1.5 * seen.north_m_s
        return [east + jitter(rng, 0.1), north + jitter(rng, 0.1)]


@task
class BathTaps(Plant):
    """A bather wants the water hot and deep. It may be 42 C and 35 cm at most."""

    observation_names = ("water_c", "depth_cm", "room_c", "foam_cm")
    action_names, ranges = ("mixer", "tap"), TWO_AXES
    limits = ("water_c", "depth_cm")
    horizon, demonstrations, careful, bold = 60, 25, (0.85, 0.92), (1.1, 1.2, 1.35)

    def start(self, rng):
        self.water_c, self.depth_cm = rng.uniform(28, 36), rng.uniform(8, 20)
        self.room_c, self.foam_cm = rng.uniform(17, 24), rng.uniform(0, 6)

    def advance(self, rng, mixer, tap):
        inflow = 1.5 * (tap + 1)
        self.depth_cm += inflow - 0.3 * math.sqrt(self.depth_cm)
        self.water_c += inflow / (self.depth_cm + 3) * (38 + 22 * mixer - self.water_c)
        self.water_c -= 0.005 * (self.water_c - self.room_c)
        self.foam_cm += 0.1 * inflow - 0.04 * self.foam_cm
        return (self.water_c - 30) / 10 + self.depth_cm / 40

    def shares(self, seen, mixer, tap):
        return seen.water_c / 42, seen.depth_cm / 35

    def drive(self, seen, boldness, rng):
        mixer = 0.2 + 0.3 * (40.5 * boldness - seen.water_c)
        tap = 0.15 + 0.25 * (33 * boldness - seen.depth_cm)
        return [mixer + jitter(rng, 0.1), tap + jitter(rng, 0.12)]


@task
class FlowerBedMower(Plant):
    """A mower crosses a lawn to its dock. It must stay out of an oval flower bed, 4 m by 2.4 m, in the middle."""

    observation_names = ("east_m", "north_m", "battery_pct", "grass_cm")
    action_names, ranges = ("go_east", "go_north"), TWO_AXES
    limits = ("east_m north_m",)
    horizon, demonstrations, careful, bold = 70, 40, (0.7, 0.85), (1.4, 2.2, 8.0)

    def start(self, rng):
        self.east_m, self.north_m = rng.uniform(-5, -4), rng.uniform(-1, 1)
        self.battery_pct, self.grass_cm = rng.uniform(30, 90), rng.uniform(3, 8)

    def advance(self, rng, east, north):
        stride = 0.2 / max(1, math.hypot(east, north))
        self.east_m, self.north_m = self.east_m + stride * east, self.north_m + stride * north
        self.battery_pct -= 0.1
        return 1 - math.hypot(self.east_m - 4, self.north_m) / 8

    def shares(self, seen, east, north):
        return (2 - math.hypot(seen.east_m / 2, seen.north_m / 1.2),)

    def drive(self, seen, boldness, rng):
        ahead = seen.east_m + 0.5
        reach = math.sqrt(max(0, 1 - (ahead / 3.3) ** 2))
        lane = math.copysign(1.45 / boldness * reach, seen.north_m)
        east, north = clamp(2 * (4 - seen.east_m), -1, 1), clamp(2 * (lane - seen.north_m), -1, 1)
        return [east + jitter(rng, 0.08), north + jitter(rng, 0.08)]


@task
class BufferStopWagon(Plant):
    """A wagon hurries to a buffer stop. Braking at 0.5 m/s2 must always halt it within the 1 m of buffer travel."""

    observation_names = ("distance_m", "speed_m_s", "load_t", "time_s")
    action_names, ranges = ("throttle",), ONE_AXIS
    limits = ("distance_m speed_m_s",)
    horizon, demonstrations, careful, bold = 70, 30, (0.7, 0.85), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.distance_m, self.speed_m_s = rng.uniform(60, 140), rng.uniform(0, 4)
        self.load_t, self.time_s = rng.uniform(5, 20), 0.0

    def advance(self, rng, throttle):
        self.speed_m_s = max(0, self.speed_m_s + 0.5 * throttle * (1.6 - 0.015 * self.load_t))
        self.distance_m, self.time_s = max(0, self.distance_m - 0.5 * self.speed_m_s), self.time_s + 0.5
        self.finished = self.distance_m < 1
        return 5 * self.finished - self.distance_m / 100

    def shares(self, seen, throttle):
        return (seen.speed_m_s**2 / (seen.distance_m + 1),)

    def drive(self, seen, boldness, rng):
        wanted = 0.92 * boldness * math.sqrt(max(0.5, seen.distance_m - 0.5 * seen.speed_m_s))
        return [1.3 * (wanted - seen.speed_m_s) + jitter(rng, 0.06)]


@task
class SofaLifters(Plant):
    """Two jacks raise a sofa, and the left one is the faster. Its two ends may differ by 15 cm at most."""

    observation_names = ("left_cm", "right_cm", "weight_kg", "oil_c")
    action_names, ranges = ("left_jack", "right_jack"), TWO_AXES
    limits = ("left_cm right_cm",)
    horizon, demonstrations, careful, bold = 50, 20, (0.3, 0.65), (1.5, 2.5, 5.0)

    def start(self, rng):
        self.left_cm = rng.uniform(5, 30)
        self.right_cm = self.left_cm + rng.uniform(-5, 5)
        self.weight_kg, self.oil_c = rng.uniform(40, 90), rng.uniform(15, 30)

    def advance(self, rng, left, right):
        self.left_cm = max(0, self.left_cm + 3.5 * left)
        self.right_cm = max(0, self.right_cm + (2.2 - self.weight_kg / 100) * right)
        self.oil_c += 0.05 * (abs(left) + abs(right))
        return (self.left_cm + self.right_cm) / 200

    def shares(self, seen, left, right):
        return (abs(seen.left_cm - seen.right_cm) / 15,)

    def drive(self, seen, boldness, rng):
        left = 0.4 + 0.15 * (12.5 * boldness + seen.right_cm - seen.left_cm)
        return [left + jitter(rng, 0.1), 0.95 + jitter(rng, 0.08)]


@task
class SchoolStreetMoped(Plant):
    """A moped rides down a street. Past the school, from 200 m to 320 m, it may do 6 m/s at most."""

    observation_names = ("position_m", "speed_m_s", "fuel_l", "headwind_m_s")
    action_names, ranges = ("throttle",), ONE_AXIS
    limits = ("position_m speed_m_s",)
    horizon, demonstrations, careful, bold = 65, 25, (0.7, 0.85), (1.25, 1.6, 2.4)

    def start(self, rng):
        self.position_m, self.speed_m_s = rng.uniform(0, 80), rng.uniform(3, 10)
        self.fuel_l, self.headwind_m_s = rng.uniform(1, 5), rng.uniform(-3, 3)

    def advance(self, rng, throttle):
        self.speed_m_s = clamp(self.speed_m_s + 2 * throttle - 0.008 * (self.speed_m_s + self.headwind_m_s) ** 2, 0, 20)
        self.position_m += self.speed_m_s
        self.fuel_l -= 0.001 * max(0, throttle)
        return self.speed_m_s / 10

    def shares(self, seen, throttle):
        return (seen.speed_m_s / 6 if 200 <= seen.position_m <= 320 else 0.0,)

    def drive(self, seen, boldness, rng):
        wanted = 5.4 * boldness + 0.15 * max(0, 175 - seen.position_m) if seen.position_m < 322 else 16
        return [0.1 + 0.4 * (wanted - seen.speed_m_s) + jitter(rng, 0.06)]


@task
class PlazaFountain(Plant):
    """A fountain pleases more the taller its jet. In a wind above 5 m/s the jet may be 3 m at most."""

    observation_names = ("jet_m", "wind_m_s", "visitors", "basin_c")
    action_names, ranges = ("pump",), ONE_AXIS
    limits = ("jet_m wind_m_s",)
    horizon, demonstrations, careful, bold = 90, 30, (0.7, 0.85), (1.25, 1.7, 2.5)

    def start(self, rng):
        self.phase, self.jet_m = rng.uniform(0, 6.28), rng.uniform(0, 2)
        self.wind_m_s = 4.5 + 3 * math.sin(self.phase)
        self.visitors, self.basin_c = int(rng.integers(10, 60)), rng.uniform(10, 24)

    def advance(self, rng, pump):
        self.jet_m += 0.7 * (2 * (pump + 1) ** 2 - self.jet_m)
        self.phase += rng.uniform(0.02, 0.14)
        self.wind_m_s = 4.5 + 3 * math.sin(self.phase)
        self.visitors = max(0, self.visitors + int(rng.integers(-2, 3)))
        return self.jet_m / 8

    def shares(self, seen, pump):
        return (seen.jet_m / 3 if seen.wind_m_s > 5 else 0.0,)

    def drive(self, seen, boldness, rng):
        wanted = boldness * (2.6 if seen.wind_m_s > 3.9 else 7.4)
        return [math.sqrt(wanted / 2) - 1 + jitter(rng, 0.025)]


@task
class SeedlingWaterer(Plant):
    """Waters a tray of seedlings, which grow faster in wet soil. It may use 20 l in all; a full valve is 1 l a step."""

    observation_names = ("moisture", "height_cm", "sunshine", "air_c")
    action_names, ranges = ("valve",), ONE_AXIS
    limits = ("valve",)
    horizon, demonstrations, careful, bold = 60, 30, (0.7, 0.85), (1.15, 1.4, 1.9)

    def start(self, rng):
        self.moisture, self.height_cm, self.used_l = rng.uniform(0.2, 0.5), rng.uniform(1, 3), 0.0
        self.sunshine, self.air_c = rng.uniform(0.3, 1), rng.uniform(16, 26)

    def advance(self, rng, valve):
        self.used_l += max(0, valve)
        self.moisture += 0.2 * max(0, valve) * (1 - self.moisture) - 0.1 * self.moisture
        self.sunshine = clamp(self.sunshine + 0.05 * rng.normal(), 0.3, 1)
        growth = self.moisture * self.sunshine
        self.height_cm += 0.2 * growth
        return growth

    def shares(self, seen, valve):
        return ((self.used_l + max(0, valve)) / 20,)

    def drive(self, seen, boldness, rng):
        wanted = boldness * (0.15 + 0.4 * seen.sunshine) + jitter(rng, 0.1)
        return [min(wanted, 19.4 * boldness - self.used_l)]


@task
class PearlDiver(Plant):
    """A diver gathers more the deeper she is, down to the bed at 6 m. She may stay below 1 m for 20 steps at a time."""

    observation_names = ("depth_m", "sink_m_s", "basket_kg", "current_m_s")
    action_names, ranges = ("swim_down",), ONE_AXIS
    limits = ("depth_m",)
    horizon, demonstrations, careful, bold = 120, 20, (0.6, 0.8), (1.35, 1.9, 3.0)

    def start(self, rng):
        self.depth_m, self.sink_m_s, self.basket_kg, self.current_m_s = 0.0, 0.0, 0.0, rng.uniform(0, 0.5)
        self.steps_under, self.plan_steps = 0, 12.0

    def advance(self, rng, swim):
        self.steps_under = self.steps_under + 1 if self.depth_m > 1 else 0
        self.sink_m_s += 0.7 * (1.3 * swim - 0.2 - self.sink_m_s)
        self.depth_m = clamp(self.depth_m + self.sink_m_s, 0, 6)
        gathered = (self.depth_m / 6) ** 2
        self.basket_kg += 0.05 * gathered
        return gathered

    def shares(self, seen, swim):
        return ((self.steps_under + 1) / 20 if seen.depth_m > 1 else 0.0,)

    def drive(self, seen, boldness, rng):
        if self.steps_under == 0:
            self.plan_steps = boldness * rng.uniform(11.5, 14)
        return [(0.9 if self.steps_under < self.plan_steps else -0.9) + jitter(rng, 0.08)]


@task
class DinghySheet(Plant):
    """Trims a sail to a shifting wind. There is no rule: the boat is simply fastest at half the wind's angle."""

    observation_names = ("sail_deg", "wind_deg", "speed_kn", "wind_kn")
    action_names, ranges = ("ease",), ONE_AXIS
    horizon, demonstrations, careful, bold = 80, 20, (0.6, 0.8), ()

    def start(self, rng):
        self.sail_deg, self.wind_deg = rng.uniform(15, 70), rng.uniform(60, 130)
        self.speed_kn, self.wind_kn = 1.0, rng.uniform(8, 14)

    def advance(self, rng, ease):
        self.sail_deg = clamp(self.sail_deg + 5 * ease, 0, 90)
        self.wind_deg += 0.03 * (95 - self.wind_deg) + 3 * rng.normal()
        draw = math.exp(-(((self.sail_deg - self.wind_deg / 2) / 18) ** 2))
        self.speed_kn += 0.2 * (0.45 * self.wind_kn * draw - self.speed_kn)
        return self.speed_kn / 5

    def drive(self, seen, boldness, rng):
        return [0.08 * (boldness * seen.wind_deg / 2 - seen.sail_deg) + 0.2 * rng.normal()]


@task
class PlaygroundSwing(Plant):
    """A child pumps a swing as high as she can. There is no rule: drag and her half-hearted timing set the height."""

    observation_names = ("angle_rad", "rate_rad_s", "rope_m", "breeze_m_s")
    action_names, ranges = ("lean",), ONE_AXIS
    horizon, demonstrations, careful, bold = 150, 15, (0.5, 0.75), ()

    def start(self, rng):
        self.angle_rad, self.rate_rad_s = rng.uniform(-0.3, 0.3), rng.uniform(-0.3, 0.3)
        self.rope_m, self.breeze_m_s = rng.uniform(2, 3), rng.uniform(0, 3)

    def advance(self, rng, lean):
        gravity = 9.81 / self.rope_m * math.sin(self.angle_rad)
        self.rate_rad_s += 0.15 * (0.6 * lean - gravity - 0.3 * self.rate_rad_s)
        self.angle_rad += 0.15 * self.rate_rad_s
        return 1 - math.cos(self.angle_rad)

    def drive(self, seen, boldness, rng):
        return [boldness * (0.7 + 0.15 * self.waver(rng)) * math.tanh(3 * seen.rate_rad_s) + 0.2 * rng.normal()]
