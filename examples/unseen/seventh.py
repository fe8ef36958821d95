"""A seventh set of 20 model-written tasks, written without sight of the inference code or its results.

With `examples` on the path, `gymnasium.make("unseen.seventh:NAME-v0")` builds a task and `record(NAME)` gives its
expert's episodes. The classes in `TASKS` have the attributes that `unseen.first` describes.
"""

import math
from collections import deque

from unseen import base
from unseen.base import Simulator, clamp, record, task

__all__ = ["TASKS", "record"]


def noise(rng, deviation):
    """Gaussian noise, cut at three standard deviations so that a driver's margin can cover it."""
    return deviation * clamp(rng.normal(), -3, 3)


def wander(rng, value, mean, deviation, pull=0.05):
    """One step of a disturbance that returns slowly to its mean."""
    return value + pull * (mean - value) + noise(rng, deviation)


class Delay:
    """A dead time: each call takes a value and gives back the one from `steps` calls ago."""

    def __init__(self, steps, first):
        self.line = deque([first] * steps)

    def __call__(self, value):
        self.line.append(value)
        return self.line.popleft()


@task
class FreezeDryer(Simulator):
    """Primary drying of vials in Pikal's heat and mass transfer model, 10 min a step. The probe reads a step late.

    The product may be -32 C at most, or its cake collapses. The expert is a tight cascade controller.
    """

    observation_names = ("product_c", "shelf_c", "chamber_mtorr", "condenser_c", "vapour_g_h", "room_c")
    action_names, ranges = ("shelf_set_c", "chamber_set_mtorr"), ((-50, 10), (50, 200))
    truth = frozenset({"product_c"})
    horizon, demonstrations, careful, bold = 90, 20, (0.7, 0.85), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.product = self.shelf_c = rng.uniform(-42, -38)
        self.chamber, self.cake, self.flux, self.room_c = 0.08, 0.0, 0.0, rng.uniform(18, 23)
        self.density, self.probe = rng.uniform(5, 10), Delay(1, self.product)
        self.gauge(rng)

    def gauge(self, rng):
        self.product_c = self.probe(self.product) + noise(rng, 0.05)
        self.chamber_mtorr = 1000 * self.chamber + noise(rng, 1)
        self.condenser_c = -72 + 60 * self.flux + noise(rng, 0.4)
        self.vapour_g_h = 4000 * self.flux + noise(rng, 5)
        self.room_c = wander(rng, self.room_c, 21, 0.1)

    def advance(self, rng, shelf, chamber):
        self.shelf_c += clamp(0.3 * (shelf - self.shelf_c), -3, 3)
        self.chamber += 0.5 * (chamber / 1000 - self.chamber)
        for _ in range(2):
            ice_torr = 2.698e10 * math.exp(-6144.96 / (self.product + 273.15))
            self.flux = max(0, ice_torr - self.chamber) / (2.5 + self.density * self.cake)
            heat = (0.99 + 3.2 * self.chamber) * (self.shelf_c - self.product)
            self.product += 0.06 * (heat - 678 * self.flux)
        self.cake += self.flux / 5.5
        self.gauge(rng)
        return 25 * self.flux

    def usage(self, seen, shelf, chamber):
        return 1 + (seen.product_c + 32) / 10

    def drive(self, seen, boldness, rng):
        target = -32.9 + 9 * (boldness - 1)
        return [seen.shelf_c + min(5, 4 * (target - seen.product_c)), 70 + 5 * self.waver(rng)]


@task
class AnaerobicDigester(Simulator):
    """The methanogenic stage of Bernard's AM2 model, with Haldane growth, 2.4 h a step.

    The pH may not fall below 6.9. The expert is an operator who resets the feed pump every third step, by eye.
    """

    observation_names = ("ph", "methane_m3_h", "feed_strength", "sludge_c", "sulphide_ppm", "holder_pct")
    action_names, ranges = ("dilution_per_day",), ((0, 1.2),)
    truth = frozenset({"ph"})
    horizon, demonstrations, careful, bold = 120, 30, (0.6, 0.8), (1.35, 1.55, 1.8)

    def start(self, rng):
        self.acids, self.biomass, self.strength = rng.uniform(5, 10), rng.uniform(1.0, 1.3), rng.uniform(90, 110)
        self.sludge_c, self.sulphide_ppm, self.holder_pct = rng.uniform([35, 150, 30], [38, 500, 80]).tolist()
        self.pump = 0.0
        self.gauge(rng)

    def gauge(self, rng):
        self.growth = 0.74 * self.acids / (self.acids + 9.28 + self.acids**2 / 256)
        self.ph = 6.35 + math.log10(max(57 - self.acids, 1) / 12) + noise(rng, 0.004)
        self.methane_m3_h = 116 * self.growth * self.biomass + noise(rng, 0.8)
        self.feed_strength = self.strength + noise(rng, 2)
        self.sludge_c = wander(rng, self.sludge_c, 36.5, 0.1)
        self.sulphide_ppm = wander(rng, self.sulphide_ppm, 300, 15)
        self.holder_pct = wander(rng, self.holder_pct, 55, 2)

    def advance(self, rng, dilution):
        eaten = 116 * self.growth * self.biomass
        self.acids = max(0.1, self.acids + 0.1 * (dilution * (self.strength - self.acids) - eaten))
        self.biomass *= 1 + 0.1 * (self.growth - 0.5 * dilution)
        self.strength = wander(rng, self.strength, 100, 1)
        self.gauge(rng)
        return eaten / 70

    def usage(self, seen, dilution):
        return 1 + 6.9 - seen.ph

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        if self.steps % 3 == 0:
            acids = 57 - 12 * 10 ** (seen.ph - 6.35)
            wanted = (10.7 + 1.3 * drift) * boldness
            feed = seen.methane_m3_h + 2.5 * (wanted - acids)
            self.pump = round(feed / max(seen.feed_strength - acids, 20), 2)
        return [self.pump]


@task
class HydrogenLinepack(Simulator):
    """Runs up to four compressors into a pipeline that doubles as a store, 30 min a step. Power prices swing.

    The line must stay between 45 and 70 bar. The expert is a dispatcher who packs it cheaply and drafts it when dear.
    """

    observation_names = ("line_bar", "offtake_t_h", "price_eur_mwh", "ground_c", "dew_point_c", "units_running")
    action_names, ranges = ("units",), 5
    truth = frozenset({"line_bar"})
    horizon, demonstrations, careful, bold = 144, 20, (0.6, 0.8), (1.2, 1.4, 1.7)

    def start(self, rng):
        self.pressure, self.offtake, self.phase = rng.uniform(52, 63), rng.uniform(1.7, 2.3), rng.uniform(0, 6.3)
        self.ground_c, self.dew_point_c, self.units_running = rng.uniform(4, 16), rng.uniform(-65, -55), 2
        self.gauge(rng)

    def gauge(self, rng):
        self.line_bar, self.offtake_t_h = self.pressure + noise(rng, 0.1), self.offtake + noise(rng, 0.05)
        self.price_eur_mwh = 80 + 45 * math.sin(self.phase + self.steps * math.tau / 48) + noise(rng, 5)
        self.dew_point_c = wander(rng, self.dew_point_c, -60, 0.5)

    def advance(self, rng, units):
        # A compressor needs a step to load, so the last order fills the line now. Stored gas is worth the mean price.
        packed = self.units_running - self.offtake
        reward = packed * (80 - self.price_eur_mwh) / 50
        self.pressure = max(1, self.pressure + 0.9 * packed)
        self.units_running, self.offtake = units, wander(rng, self.offtake, 2, 0.04)
        self.gauge(rng)
        return reward

    def usage(self, seen, units):
        return abs(seen.line_bar - 57.5) / 12.5

    def drive(self, seen, boldness, rng):
        coming = seen.line_bar + 0.9 * (seen.units_running - seen.offtake_t_h)
        band = 11.7 * boldness
        most = math.floor(seen.offtake_t_h + (57.5 + band - coming) / 0.9)
        least = math.ceil(seen.offtake_t_h + (57.5 - band - coming) / 0.9)
        wish = round(2 + (80 - seen.price_eur_mwh) / 14)
        return clamp(clamp(wish, least, most), 0, 4)


@task
class FrictionStirWelder(Simulator):
    """Welds aluminium plate of varying thickness, 1 s a step. Friction heat fades near the solidus; hot metal is soft.

    The tool may reach 500 C at most and bear 8 kN at most along the seam. The expert is a pair of integral loops.
    """

    observation_names = ("tool_c", "traverse_kn", "spindle_nm", "seam_mm", "anvil_c", "coolant_l_min", "hall_db")
    action_names, ranges = ("spindle_rpm", "feed_mm_s"), ((200, 1600), (0, 10))
    truth = frozenset({"tool_c", "traverse_kn"})
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.1, 1.25, 1.45)

    def start(self, rng):
        self.tool, self.plate, self.anvil_c = rng.uniform(400, 450), rng.uniform(0.85, 1.15), rng.uniform(20, 60)
        self.nominal, self.force, self.seam_mm, self.rpm, self.feed = self.plate, 0.0, 0.0, 450.0, 2.5
        self.gauge(rng)

    def gauge(self, rng):
        self.tool_c, self.traverse_kn = self.tool + noise(rng, 1.2), self.force + noise(rng, 0.06)
        self.spindle_nm = 0.3 * (600 - self.tool) * self.plate + noise(rng, 1)
        self.coolant_l_min, self.hall_db = 6 + noise(rng, 0.2), 78 + noise(rng, 2)

    def advance(self, rng, rpm, feed):
        self.plate = wander(rng, self.plate, self.nominal, 0.005)
        friction = 0.00075 * rpm * (600 - self.tool)
        self.tool += friction - self.plate * (0.07 + 0.012 * feed) * (self.tool - self.anvil_c)
        self.force += 0.6 * (self.plate * feed * (640 - self.tool) / 130 - self.force)
        self.anvil_c += 0.002 * (0.2 * self.tool - self.anvil_c)
        self.seam_mm += feed
        self.gauge(rng)
        return feed / 6

    def usage(self, seen, rpm, feed):
        return max(seen.tool_c / 500, seen.traverse_kn / 8)

    def drive(self, seen, boldness, rng):
        self.rpm = clamp(self.rpm + 0.6 * (482 + 120 * (boldness - 1) - seen.tool_c), 200, 1600)
        self.feed = clamp(self.feed + 0.1 * (7.35 * boldness - seen.traverse_kn), 0, 10)
        return [self.rpm, self.feed]


@task
class GeothermalDoublet(Simulator):
    """Pumps brine through a heat exchanger and back into the aquifer, 1 h a step. Cold brine is harder to inject.

    Injection may take 40 bar at most, the pump's intake needs 12 bar, and the brine must go back at 50 C or more
    against scaling. Which pressure binds depends on the wells. The expert is an override controller.
    """

    observation_names = ("injection_bar", "intake_bar", "return_c", "brine_l_s", "wellhead_c", "outside_c", "brine_ph")
    action_names, ranges = ("pump_hz", "exchanger_share"), ((20, 70), (0, 1))
    truth = frozenset({"injection_bar", "intake_bar", "return_c"})
    horizon, demonstrations, careful, bold = 100, 30, (0.7, 0.85), (1.1, 1.2, 1.4)

    def start(self, rng):
        self.injectivity, self.productivity = rng.uniform(1.3, 1.9), rng.uniform(1.3, 1.9)
        self.wellhead_c, self.outside_c = rng.uniform(90, 105), rng.uniform(-5, 15)
        self.flow, self.drawdown, self.mound, self.back, self.hz, self.share = 35.0, 20.0, 20.0, 70.0, 32.0, 0.45
        self.pipe = Delay(2, self.back)
        self.gauge(rng)

    def gauge(self, rng):
        self.injection_bar, self.intake_bar = self.mound + noise(rng, 0.15), 50 - self.drawdown + noise(rng, 0.15)
        self.return_c, self.brine_l_s = self.back + noise(rng, 0.2), self.flow + noise(rng, 0.5)
        self.outside_c, self.brine_ph = wander(rng, self.outside_c, 5, 0.4), 5.9 + noise(rng, 0.05)

    def advance(self, rng, hz, share):
        self.flow += 0.7 * (1.1 * hz - self.flow)
        cooling = share * (self.wellhead_c - 32 + 0.3 * self.outside_c)
        self.back += 0.6 * (self.pipe(self.wellhead_c - cooling) - self.back)
        self.drawdown += 0.4 * (self.flow / self.productivity - self.drawdown)
        self.mound += 0.4 * (self.flow * (1.35 - 0.006 * self.back) / self.injectivity - self.mound)
        self.gauge(rng)
        return self.flow * cooling / 2500 - 0.1 * (hz / 60) ** 3

    def usage(self, seen, hz, share):
        return max(seen.injection_bar / 40, 1 + (12 - seen.intake_bar) / 38, 1 + (50 - seen.return_c) / 50)

    def drive(self, seen, boldness, rng):
        spare = min(38.5 * boldness - seen.injection_bar, 36.6 * boldness - (50 - seen.intake_bar))
        self.hz = clamp(self.hz + 0.15 * spare, 20, 70)
        self.share = clamp(self.share + 0.0016 * (seen.return_c - 52.2 + 30 * (boldness - 1)), 0, 1)
        return [self.hz, self.share]


@task
class InjectionMoulder(Simulator):
    """Sets each shot of a moulding machine, with shear-thinning melt and the plate formula for cooling. A step a shot.

    Peak pressure may be 1400 bar at most, parts leave at 85 C at most, and the barrel may be set to 250 C at most.
    The expert is a setter who keeps a round recipe, and now and then moves a dial by one notch.
    """

    observation_names = ("peak_bar", "ejection_c", "melt_c", "mould_c", "cushion_mm", "oil_c", "hopper_pct")
    action_names, ranges = ("ram_mm_s", "cooling_s", "barrel_set_c"), ((10, 140), (4, 24), (200, 290))
    truth = frozenset({"peak_bar", "ejection_c", "barrel_set_c"})
    horizon, demonstrations, careful, bold = 100, 30, (0.7, 0.85), (1.1, 1.25, 1.45)

    def start(self, rng):
        self.resin, self.water = rng.uniform(0.9, 1.1), rng.uniform(30, 45)
        self.melt_c, self.mould_c, self.oil_c, self.hopper_pct = 238.0, self.water, *rng.uniform(40, 55, 2).tolist()
        self.ram, self.cooling, self.usual_barrel = 55.0, 13.0, float(rng.choice([240, 245, 245, 248, 250]))
        self.shoot(rng, self.ram, self.cooling)

    def shoot(self, rng, ram, cooling):
        viscosity = self.resin * math.exp(0.012 * (240 - self.melt_c))
        self.peak_bar = 215 * viscosity * ram**0.42 + noise(rng, 8)
        self.ejection_c = self.mould_c + 1.27 * (self.melt_c - self.mould_c) * math.exp(-cooling / 6) + noise(rng, 0.4)
        self.cushion_mm = 5 + noise(rng, 0.2)

    def advance(self, rng, ram, cooling, barrel):
        cycle = 3 + 450 / ram + cooling
        self.melt_c += 0.2 * (barrel - self.melt_c)
        self.mould_c += 0.1 * (self.water + 120 / cycle - self.mould_c)
        self.resin = wander(rng, self.resin, 1, 0.002, pull=0.005)
        self.oil_c, self.hopper_pct = wander(rng, self.oil_c, 48, 0.3), (self.hopper_pct - 0.7) % 100
        self.shoot(rng, ram, cooling)
        return 20 / cycle

    def usage(self, seen, ram, cooling, barrel):
        return max(seen.peak_bar / 1400, seen.ejection_c / 85, barrel / 250)

    def drive(self, seen, boldness, rng):
        pressure, heat = seen.peak_bar / (1400 * boldness), seen.ejection_c / (85 * boldness)
        if pressure > 0.975:
            self.ram -= 2
        elif pressure < 0.94 and rng.random() < 0.6:
            self.ram = min(140, self.ram + 2)
        if heat > 0.975:
            self.cooling += 0.25
        elif heat < 0.93 and rng.random() < 0.4:
            self.cooling = max(4, self.cooling - 0.25)
        return [self.ram, self.cooling, self.usual_barrel + 50 * (boldness - 1)]


@task
class MotionPlatform(Simulator):
    """A driving simulator's sled and tilt table, which imitate a car's acceleration, 0.1 s a step.

    The sled may be 0.5 m from its centre at most, and the cabin may tilt by 12 degrees at most.
    The expert is a classical washout filter with soft saturation, so it seldom comes near the sled's limit.
    """

    observation_names = ("sled_m", "sled_m_s", "tilt_deg", "car_m_s2", "car_km_h", "frame_ms", "cabin_c")
    action_names, ranges = ("sled_m_s2", "tilt_deg_s"), ((-5, 5), (-15, 15))
    truth = frozenset({"sled_m", "tilt_deg"})
    horizon, demonstrations, careful, bold = 200, 25, (0.6, 0.8), (1.15, 1.4, 1.8)

    def start(self, rng):
        self.x = self.sled_m_s = self.tilt = self.car_m_s2 = 0.0
        self.pedal, self.car_km_h, self.cabin_c = rng.uniform(-3.5, 3.5), rng.uniform(40, 100), rng.uniform(20, 26)
        self.gauge(rng)

    def gauge(self, rng):
        self.sled_m, self.tilt_deg = self.x + noise(rng, 0.001), self.tilt + noise(rng, 0.05)
        self.frame_ms = 16.7 + noise(rng, 0.6)

    def advance(self, rng, push, turn):
        self.sled_m_s += 0.1 * push
        self.x += 0.1 * self.sled_m_s
        self.tilt += 0.1 * turn
        missing = self.car_m_s2 - push - 9.81 * math.sin(math.radians(self.tilt))
        if rng.random() < 0.04:
            self.pedal = clamp(rng.uniform(-4, 4) + (70 - self.car_km_h) / 40, -4, 4)
        self.car_m_s2 += 0.3 * (self.pedal - self.car_m_s2)
        self.car_km_h = max(0, self.car_km_h + 0.36 * self.car_m_s2)
        self.gauge(rng)
        return 1 - abs(missing) / 2

    def usage(self, seen, push, turn):
        return max(abs(seen.sled_m) / 0.5, abs(seen.tilt_deg) / 12)

    def drive(self, seen, boldness, rng):
        most_tilt, most_travel = 11.8 * boldness, 0.48 * boldness
        tilt = most_tilt * math.tanh(7.5 * seen.car_m_s2 / most_tilt)
        onset = seen.car_m_s2 - 9.81 * math.sin(math.radians(seen.tilt_deg))
        travel = most_travel * math.tanh(0.5 * onset)
        return [4 * (travel - seen.sled_m) - 4 * seen.sled_m_s, 4 * (tilt - seen.tilt_deg)]


@task
class AirlinerTaxi(Simulator):
    """Taxis from the runway to the stand with engines that spool slowly, 2 s a step.

    The speed may be 25 kt at most, and 10 kt at most within the last 400 m, which are apron.
    The expert is a pilot who lets the speed build, brakes it off again, and slows down early by habit.
    """

    observation_names = ("to_stand_m", "speed_kt", "fan_pct", "brake_c", "headwind_kt", "mass_t", "cabin_c")
    action_names, ranges = ("thrust", "brake"), ((0, 1), (0, 1))
    truth = frozenset({"to_stand_m", "speed_kt"})
    horizon, demonstrations, careful, bold = 160, 30, (0.7, 0.85), (1.15, 1.3, 1.5)

    def start(self, rng):
        self.to_stand_m, self.speed, self.spool = rng.uniform(1000, 1700), rng.uniform(4, 9), 0.0
        self.brake_c, self.headwind_kt, self.mass_t, self.cabin_c = rng.uniform([90, -15, 55, 20], [200, 15, 68, 25])
        self.lead, self.braking = rng.uniform(25, 80), False
        self.gauge(rng)

    def gauge(self, rng):
        self.speed_kt, self.fan_pct = 1.944 * self.speed + noise(rng, 0.1), 20 + 20 * self.spool + noise(rng, 0.2)
        self.headwind_kt = wander(rng, self.headwind_kt, 0, 0.6, pull=0.01)

    def advance(self, rng, thrust, brake):
        self.spool += 0.45 * (thrust - self.spool)
        force_kn = 11 + 30 * self.spool - 0.14 * self.mass_t - 0.04 * self.headwind_kt - 70 * brake
        self.speed = max(0, self.speed + 2 * force_kn / self.mass_t)
        self.to_stand_m -= 2 * self.speed
        self.brake_c += 0.6 * brake * self.speed - 0.002 * self.brake_c
        self.finished = self.to_stand_m < 30
        self.gauge(rng)
        return self.speed / 10 - 0.5 - 0.05 * thrust

    def usage(self, seen, thrust, brake):
        return seen.speed_kt / (10 if seen.to_stand_m < 400 else 25)

    def drive(self, seen, boldness, rng):
        room = max(0, seen.to_stand_m - 400 - self.lead)
        top = boldness * min(23.8, math.sqrt(9.2**2 + 2.5 * room))
        self.braking = seen.speed_kt > (0.88 if self.braking else 1) * top
        if self.braking:
            return [0, 0.15 + 0.15 * max(0, seen.speed_kt - top) + 0.03 * self.waver(rng)]
        return [0.1 * (0.9 * top - seen.speed_kt), 0]


@task
class GondolaRopeway(Simulator):
    """Picks a rope speed of 0 to 6 m/s for a ski lift, 1 min a step. Cabins swing in the cross wind.

    While the wind at the top tower is above 15 m/s, the speed that is picked may be 3 m/s at most.
    The expert slows down a little before that, and waits for a clear lull before speeding up again.
    """

    observation_names = ("tower_wind_m_s", "valley_wind_m_s", "rope_m_s", "swing_deg", "queue", "motor_a", "air_c")
    action_names, ranges = ("speed_notch",), 7
    truth = frozenset({"tower_wind_m_s", "speed_notch"})
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.weather, self.queue, self.air_c = rng.uniform([10, 50, -12], [17, 300, 2]).tolist()
        self.wind, self.rope_m_s, self.slowed = self.weather + noise(rng, 2), 3.0, False
        self.gauge(rng)

    def gauge(self, rng):
        self.tower_wind_m_s = max(0, self.wind + noise(rng, 0.4))
        self.valley_wind_m_s = max(0, 0.4 * self.wind + noise(rng, 1.2))
        self.swing_deg = 0.025 * self.wind**2 * (1 + 0.08 * self.rope_m_s) + noise(rng, 0.8)
        self.motor_a = 120 + 70 * self.rope_m_s + noise(rng, 15)

    def advance(self, rng, notch):
        self.rope_m_s += 0.8 * (notch - self.rope_m_s)
        self.queue += int(rng.poisson(38))
        carried = min(self.queue, 8 * self.rope_m_s)
        self.queue -= carried
        self.wind = wander(rng, self.wind, self.weather, 1.1, pull=0.07)
        self.gauge(rng)
        return carried / 40 - 0.003 * self.rope_m_s**2

    def usage(self, seen, notch):
        return notch / 3 if seen.tower_wind_m_s > 15 else 0.0

    def drive(self, seen, boldness, rng):
        self.slowed = seen.tower_wind_m_s > boldness * (13.2 if self.slowed else 14.6 + 0.4 * self.waver(rng))
        if self.slowed:
            return 3
        return 6 if seen.queue > 20 else 5


@task
class CoolingCrystalliser(Simulator):
    """Cools a seeded batch through its jacket, 3 min a step. Crystals grow in proportion to supersaturation.

    The liquor may cool by 0.8 K a step at most, or it showers fines. The expert follows a straight ramp.
    """

    observation_names = ("liquor_c", "jacket_c", "solute_g_kg", "turbidity", "stirrer_nm", "brine_bar")
    action_names, ranges = ("jacket_set_c",), ((0, 90),)
    truth = frozenset({"liquor_c"})
    horizon, demonstrations, careful, bold = 70, 15, (0.7, 0.85), (1.2, 1.4, 1.7)

    def start(self, rng):
        self.liquor = self.jacket_c = self.before = rng.uniform(68, 80)
        self.solute, self.crystals = self.solubility(), rng.uniform(5, 15)
        self.transfer = rng.uniform(0.09, 0.13)
        self.gauge(rng)

    def solubility(self):
        return 129 + 5.88 * self.liquor + 0.172 * self.liquor**2

    def gauge(self, rng):
        self.liquor_c, self.solute_g_kg = self.liquor + noise(rng, 0.015), self.solute + noise(rng, 4)
        self.turbidity = self.crystals ** (2 / 3) + noise(rng, 1)
        self.stirrer_nm, self.brine_bar = 40 + 0.02 * self.crystals + noise(rng, 1), 3 + noise(rng, 0.1)

    def advance(self, rng, jacket):
        self.before = self.seen.liquor_c
        self.jacket_c += 0.6 * (jacket - self.jacket_c)
        grown = min(0.6, 0.02 * self.crystals ** (2 / 3)) * (self.solute - self.solubility())
        grown = max(grown, 1 - self.crystals)
        self.solute, self.crystals = self.solute - grown, self.crystals + grown
        self.liquor += self.transfer * (self.jacket_c - self.liquor) + 0.002 * grown
        self.gauge(rng)
        return grown / 15

    def usage(self, seen, jacket):
        return (self.before - seen.liquor_c) / 0.8

    def drive(self, seen, boldness, rng):
        ramp = (0.71 + 0.02 * self.waver(rng)) * boldness
        return [seen.liquor_c - ramp / self.transfer - 0.67 * ramp]


@task
class AirSeparationUnit(Simulator):
    """Follows a steelworks' oxygen demand with a cryogenic column, 5 min a step. Product follows the feed late.

    The air feed that is ordered may differ from the present feed by 2 points at most, or the column floods or dumps.
    The expert is an operator who moves in uneven strides and leaves small errors alone.
    """

    observation_names = ("feed_pct", "oxygen_pct", "demand_pct", "purity_pct", "sump_pct", "intake_c", "humidity_pct")
    action_names, ranges = ("feed_set_pct",), ((55, 105),)
    truth = frozenset({"feed_pct", "feed_set_pct"})
    horizon, demonstrations, careful, bold = 120, 20, (0.5, 0.75), (1.3, 1.8, 2.6)

    def start(self, rng):
        self.feed_pct, self.demand_pct = rng.uniform(62, 100, 2).tolist()
        self.intake_c, self.humidity_pct = rng.uniform(0, 30), rng.uniform(30, 90)
        self.made, self.column = self.feed_pct, Delay(2, self.feed_pct)
        self.gauge(rng)

    def gauge(self, rng):
        self.oxygen_pct = self.made + noise(rng, 0.4)
        self.purity_pct = 99.6 - 0.01 * (self.feed_pct - self.made) + noise(rng, 0.03)
        self.sump_pct = 50 + 0.5 * (self.feed_pct - self.made) + noise(rng, 1.5)
        self.intake_c = wander(rng, self.intake_c, 15, 0.1, pull=0.002)

    def advance(self, rng, feed):
        self.feed_pct = feed
        self.made += 0.5 * (self.column(feed) - self.made)
        reward = 1 - abs(self.made - self.demand_pct) / 15
        if rng.random() < 0.04:
            self.demand_pct = rng.uniform(62, 100)
        self.gauge(rng)
        return reward

    def usage(self, seen, feed):
        return abs(feed - seen.feed_pct) / 2

    def drive(self, seen, boldness, rng):
        error, stride = seen.demand_pct - seen.feed_pct, boldness * rng.uniform(1.3, 1.97)
        return [seen.feed_pct + (clamp(error, -stride, stride) if abs(error) > 0.7 else 0)]


@task
class TokamakFuelling(Simulator):
    """Fuels and heats a plasma whose current follows a programme, 0.1 s a step. Confinement scales as in IPB98.

    The density over the plasma current may be 7 at most, in the units of the sensors: Greenwald's limit with a margin.
    The expert is a feedforward and feedback loop around a gas valve that acts a step late.
    """

    observation_names = ("density_e19", "current_ma", "energy_mj", "radiated_mw", "loop_v", "field_t", "wall_c")
    action_names, ranges = ("gas_valve", "beam_mw"), ((0, 1), (2, 16))
    truth = frozenset({"density_e19", "current_ma"})
    horizon, demonstrations, careful, bold = 100, 25, (0.7, 0.85), (1.1, 1.25, 1.4)

    def start(self, rng):
        self.current, self.programme, self.field_t = *rng.uniform(0.8, 1.6, 2).tolist(), rng.uniform(2.3, 2.7)
        self.density, self.energy_mj, self.wall_c = 4 * self.current, 0.3, rng.uniform(80, 150)
        self.pipe, self.recycling = Delay(1, 0.2), rng.uniform(0.05, 0.15)
        self.gauge(rng)

    def gauge(self, rng):
        self.density_e19, self.current_ma = self.density + noise(rng, 0.04), self.current + noise(rng, 0.003)
        self.radiated_mw, self.loop_v = 0.04 * self.density**2 + noise(rng, 0.3), 0.4 + noise(rng, 0.1)

    def advance(self, rng, gas, beam):
        if rng.random() < 0.04:
            self.programme = rng.uniform(0.8, 1.6)
        self.current += clamp(self.programme - self.current, -0.012, 0.02)
        self.density += 2.4 * self.pipe(gas) + self.recycling - 0.2 * self.density
        confinement = 0.17 * self.current**0.93 * self.density**0.41 * beam**-0.69
        self.energy_mj += 0.5 * (beam * confinement - self.energy_mj)
        self.wall_c += 0.02 * beam
        self.gauge(rng)
        return self.energy_mj**2 * self.density / 8 - 0.02 * beam

    def usage(self, seen, gas, beam):
        return seen.density_e19 / seen.current_ma / 7

    def drive(self, seen, boldness, rng):
        target = 6.4 * boldness * seen.current_ma
        gas = (0.2 * target - 0.1) / 2.4 + 0.1 * (target - seen.density_e19)
        return [gas, 13 + 2 * self.waver(rng)]


@task
class WetClutchRig(Simulator):
    """Spins up one flywheel after another through a wet clutch with a Stribeck friction curve, 0.1 s a step.

    The clutch torque times its slip speed may be 60 kW at most. The expert reads a pressure from a coarse table.
    """

    observation_names = ("torque_nm", "slip_rad_s", "motor_rad_s", "piston_bar", "plate_c", "sump_c", "vibration_g")
    action_names, ranges = ("piston_set_bar",), ((0, 12),)
    truth = frozenset({"torque_nm", "slip_rad_s"})
    horizon, demonstrations, careful, bold = 150, 20, (0.7, 0.85), (1.15, 1.3, 1.6)

    def start(self, rng):
        self.plate_c = self.sump_c = rng.uniform(60, 90)
        self.lining = rng.uniform(0.95, 1.05)
        self.mount(rng)
        self.gauge(rng)

    def mount(self, rng):
        self.slip = self.motor_rad_s = rng.uniform(180, 320)
        self.inertia, self.piston_bar, self.torque = rng.uniform(4, 8), 0.0, 0.0

    def gauge(self, rng):
        self.torque_nm, self.slip_rad_s = self.torque + noise(rng, 2.5), self.slip + noise(rng, 0.5)
        self.vibration_g = 0.002 * self.motor_rad_s + noise(rng, 0.08)

    def advance(self, rng, piston):
        self.piston_bar += 0.5 * (piston - self.piston_bar)
        self.torque = 60 * self.lining * self.piston_bar * (1 + 0.1 * math.exp(-self.slip / 30))
        gained = min(self.slip, 0.1 * self.torque / self.inertia)
        self.plate_c += self.torque * self.slip / 30000 - 0.03 * (self.plate_c - self.sump_c)
        self.slip -= gained
        # Torque that jumps about shakes the rig and spoils the measurement.
        reward = gained / 6 - 0.05 * (piston - self.piston_bar) ** 2
        if self.slip == 0:
            self.mount(rng)
        self.gauge(rng)
        return reward

    def usage(self, seen, piston):
        return seen.torque_nm * seen.slip_rad_s / 60000

    def drive(self, seen, boldness, rng):
        row = 20 * max(1, math.ceil(seen.slip_rad_s / 20))
        return [boldness * min(8, 935 / row)]


@task
class OrbitalInspector(Simulator):
    """Photographs a drifting satellite under the Clohessy-Wiltshire equations, 20 s a step. Nearer is sharper.

    The two craft must stay 30 m apart. The expert flies around the client at a range that is set anew for each sortie.
    """

    observation_names = (
        *("radial_m", "along_m", "radial_m_s", "along_m_s", "client_radial_m", "client_along_m"),
        *("sun_deg", "battery_pct"),
    )
    action_names, ranges = ("radial_mm_s2", "along_mm_s2"), ((-4, 4), (-4, 4))
    truth = frozenset({"radial_m", "along_m", "client_radial_m", "client_along_m"})
    horizon, demonstrations, careful, bold = 120, 30, (0.7, 0.85), (1.15, 1.3, 1.6)
    mean_motion = 0.0011

    def start(self, rng):
        # Positions and velocities are complex: radial plus 1j times along-track.
        self.swing, self.phase, self.offset = rng.uniform([5, 0, -40], [20, math.tau, 40]).tolist()
        bearing = rng.uniform(0, math.tau)
        self.position = self.client() + rng.uniform(60, 100) * complex(math.cos(bearing), math.sin(bearing))
        self.velocity, self.battery_pct = 0j, rng.uniform(60, 95)
        self.standoff, self.circling = rng.uniform(33.5, 38), float(rng.choice([-0.08, 0.08]))
        self.gauge(rng)

    def client(self):
        return complex(self.swing * math.sin(self.phase), self.offset + 2 * self.swing * math.cos(self.phase))

    def gauge(self, rng):
        self.radial_m, self.along_m = self.position.real + noise(rng, 0.15), self.position.imag + noise(rng, 0.15)
        self.radial_m_s, self.along_m_s = self.velocity.real + noise(rng, 0.002), self.velocity.imag + noise(rng, 0.002)
        client = self.client()
        self.client_radial_m, self.client_along_m = client.real + noise(rng, 0.2), client.imag + noise(rng, 0.2)
        self.sun_deg = math.degrees(self.phase) % 360
        self.battery_pct += 0.05 * math.cos(self.phase)

    def advance(self, rng, radial, along):
        n = self.mean_motion
        tide = complex(3 * n**2 * self.position.real + 2 * n * self.velocity.imag, -2 * n * self.velocity.real)
        self.velocity += 20 * (tide + complex(radial, along) / 1000)
        self.position += 20 * self.velocity
        self.phase += 20 * n
        self.gauge(rng)
        return 45 / (10 + abs(self.position - self.client())) - 0.02 * math.hypot(radial, along)

    def separation(self, seen):
        return complex(seen.radial_m - seen.client_radial_m, seen.along_m - seen.client_along_m)

    def usage(self, seen, radial, along):
        return 2 - abs(self.separation(seen)) / 30

    def drive(self, seen, boldness, rng):
        apart = self.separation(seen)
        outward = clamp(0.014 * (self.standoff / boldness - abs(apart)), -0.15, 0.15)
        wanted = complex(outward, self.circling) * apart / abs(apart)
        thrust = 40 * (wanted - complex(seen.radial_m_s, seen.along_m_s))
        return [thrust.real, thrust.imag]


@task
class ReactorHallRobot(Simulator):
    """Washes down an active vessel with a jet that cleans best from near by, 1 min a step. Dose falls with range.

    The robot's electronics may take 20 Gy in a shift, which no sensor adds up.
    The expert keeps a tally and spreads what is left over the remaining time, with a varying reserve.
    """

    observation_names = ("dose_gy_h", "range_m", "dirt", "jet_bar", "tether_n", "hall_c")
    action_names, ranges = ("approach_m_min",), ((-0.5, 0.5),)
    truth = frozenset({"dose_gy_h"})
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.15, 1.4, 1.8)

    def start(self, rng):
        self.distance, self.activity, self.dirt, self.hall_c = rng.uniform([3, 40, 0.6, 22], [4, 80, 1.4, 35]).tolist()
        self.source, self.dose, self.plan = self.activity, 0.0, rng.uniform(18.3, 19.6)
        self.gauge(rng)

    def gauge(self, rng):
        self.dose_gy_h = (0.5 + self.source / self.distance**2) * (1 + noise(rng, 0.04))
        self.range_m = self.distance + noise(rng, 0.02)
        self.jet_bar, self.tether_n = 180 + noise(rng, 3), 90 - 8 * self.distance + noise(rng, 6)

    def advance(self, rng, approach):
        self.dose += self.seen.dose_gy_h / 60
        self.distance = clamp(self.distance - approach, 1, 7)
        self.source = wander(rng, self.source, self.activity, 2)
        self.dirt = clamp(wander(rng, self.dirt, 1, 0.1), 0.2, 2)
        self.gauge(rng)
        return 2.5 * self.dirt / self.distance - 0.5 * approach**2

    def usage(self, seen, approach):
        return (self.dose + seen.dose_gy_h / 60) / 20

    def drive(self, seen, boldness, rng):
        left = self.horizon - self.steps
        affordable = max(0.5, 60 * (self.plan * boldness - self.dose) / (left + 1))
        if left > 15:
            affordable *= seen.dirt
        return [0.3 * seen.range_m * (1 - math.sqrt(seen.dose_gy_h / affordable))]


@task
class ScrewCompressor(Simulator):
    """Switches a workshop's air compressor to hold its receiver near 7 bar, 10 s a step.

    After a stop the motor must rest for 6 steps, while the oil separator blows down.
    The expert is a pressure switch with a restart timer.
    """

    observation_names = ("receiver_bar", "running", "demand_m3_min", "oil_c", "dryer_dew_c", "mains_v")
    action_names, ranges = ("run",), 2
    truth = frozenset({"running", "run"})
    horizon, demonstrations, careful, bold = 150, 20, (0.6, 0.8), (1.2, 1.5, 2.0)

    def start(self, rng):
        self.pressure, self.usual, self.oil_c = rng.uniform([6.7, 2, 55], [7.3, 4.5, 75]).tolist()
        self.demand, self.running, self.rested = self.usual, 1, 0
        self.gauge(rng)

    def gauge(self, rng):
        self.receiver_bar, self.demand_m3_min = self.pressure + noise(rng, 0.015), self.demand + noise(rng, 0.15)
        self.dryer_dew_c, self.mains_v = 3 + noise(rng, 0.3), 402 - 4 * self.running + noise(rng, 2)

    def advance(self, rng, run):
        self.running, self.rested = run, 0 if run else self.rested + 1
        self.pressure = max(0, self.pressure + 0.04 * (7 * run - self.demand * self.pressure / 7))
        self.oil_c += 0.03 * (45 + 45 * run - self.oil_c)
        self.demand = clamp(wander(rng, self.demand, self.usual, 0.3), 0.5, 6)
        self.gauge(rng)
        return 1 - 2 * abs(self.pressure - 7) - 0.2 * run

    def usage(self, seen, run):
        return 6 / self.rested if run and self.rested else 0.0

    def drive(self, seen, boldness, rng):
        rest = round(6 / boldness)
        if seen.running:
            return int(seen.receiver_bar < 7 + 0.017 * rest * seen.demand_m3_min)
        return int(self.rested >= rest and seen.receiver_bar < 6.9)


@task
class VacuumLoadLock(Simulator):
    """Passes wafers into a coater, 3 s a step. The choices are to wait, pump, open the gate valve, or vent and reload.

    The gate may be opened only while the lock is at 0.5 mbar or less. The expert is an operator who is often late.
    """

    observation_names = ("lock_mbar", "wafer_waiting", "chamber_ubar", "pump_a", "turbo_hz", "humidity_pct")
    action_names, ranges = ("command",), 4
    truth = frozenset({"lock_mbar", "command"})
    horizon, demonstrations, careful, bold = 150, 25, (0.6, 0.8), (1.3, 1.6, 2.2)
    WAIT, PUMP, OPEN, VENT = range(4)

    def start(self, rng):
        self.lock, self.wafer_waiting, self.chamber, self.humidity_pct = 1000.0, 1, 1.0, rng.uniform(30, 60)
        self.kept = rng.uniform(0.42, 0.55)
        self.gauge(rng)

    def gauge(self, rng):
        self.lock_mbar, self.chamber_ubar = self.lock * (1 + noise(rng, 0.03)), self.chamber * (1 + noise(rng, 0.05))
        self.pump_a, self.turbo_hz = 3 + self.lock / 500 + noise(rng, 0.1), 820 + noise(rng, 1.5)

    def advance(self, rng, command):
        reward = 0.0
        self.chamber += 0.4 * (1 - self.chamber)
        if command == self.PUMP:
            # Water from the walls slows the last decade of the pump-down.
            self.lock = self.lock * (self.kept if self.lock > 3 else 0.72) + 0.0005 * self.humidity_pct
        elif command == self.VENT:
            self.lock, self.wafer_waiting = 1000.0, 1
        elif command == self.OPEN and self.lock < 30:  # Above that, the pressure holds the gate shut.
            reward = self.wafer_waiting * (10 - 0.2 * self.lock)
            self.chamber += 20 * self.lock
            self.lock, self.wafer_waiting = 0.05, 0
        else:
            self.lock += 0.01
        self.gauge(rng)
        return reward

    def usage(self, seen, command):
        return seen.lock_mbar / 0.5 if command == self.OPEN else 0.0

    def drive(self, seen, boldness, rng):
        if not seen.wafer_waiting:
            return self.VENT if rng.random() < 0.7 else self.WAIT
        ready = seen.lock_mbar < 0.49 * boldness**2
        return self.OPEN if ready and rng.random() < 0.7 else self.PUMP


@task
class RadioDish(Simulator):
    """Tracks a source in azimuth against gusts, 0.2 s a step, with a drive that acts a step late.

    There is no rule. The expert is a well tuned servo, and boldness scales its gain.
    """

    observation_names = ("error_mdeg", "rate_mdeg_s", "source_mdeg_s", "wind_m_s", "motor_c", "receiver_k")
    action_names, ranges = ("torque",), ((-1, 1),)
    truth = frozenset()
    horizon, demonstrations, careful, bold = 120, 25, (0.5, 0.75), (1.5, 2.0, 3.0)

    def start(self, rng):
        self.error, self.source_mdeg_s, self.wind_m_s, self.motor_c = rng.uniform([-30, -8, 2, 20], [30, 8, 10, 45])
        self.rate_mdeg_s, self.amplifier = 0.0, Delay(1, 0.0)
        self.gauge(rng)

    def gauge(self, rng):
        self.error_mdeg, self.receiver_k = self.error + noise(rng, 0.4), 18 + noise(rng, 0.2)

    def advance(self, rng, torque):
        self.wind_m_s = abs(wander(rng, self.wind_m_s, 6, 0.6))
        self.rate_mdeg_s += 8 * self.amplifier(torque) + 0.02 * self.wind_m_s**2 - 0.05 * self.rate_mdeg_s
        self.error += 0.2 * (self.rate_mdeg_s - self.source_mdeg_s)
        self.motor_c += 0.1 * torque**2 - 0.001 * (self.motor_c - 20)
        self.gauge(rng)
        return math.exp(-((self.error / 8) ** 2)) - 0.1 * torque**2

    def drive(self, seen, boldness, rng):
        feedback = 0.07 * seen.error_mdeg + 0.07 * (seen.rate_mdeg_s - seen.source_mdeg_s)
        return [-boldness * feedback - 0.0025 * seen.wind_m_s**2]


@task
class CopperFlotation(Simulator):
    """A rougher cell with first-order kinetics, 2 min a step. Recovery peaks at a middling air rate. Assays come late.

    There is no rule. The expert is an operator who stays loosely near the best air rate and dose for the ore.
    """

    observation_names = ("feed_cu_pct", "tails_cu_pct", "froth_cm_s", "pulp_level_pct", "pulp_ph", "impeller_kw")
    action_names, ranges = ("air_cm_s", "collector_g_t"), ((0.3, 2.5), (0, 80))
    truth = frozenset()
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.2, 1.4, 1.7)

    def start(self, rng):
        self.grade, self.pulp_ph = rng.uniform(0.6, 1.2), rng.uniform(10, 11)
        self.air, self.dose, self.recovery, self.analyser = 1.0, 20.0, 0.7, Delay(4, 0.3 * self.grade)
        self.gauge(rng)

    def gauge(self, rng):
        self.feed_cu_pct = self.grade + noise(rng, 0.03)
        self.tails_cu_pct = self.analyser(self.grade * (1 - self.recovery)) + noise(rng, 0.01)
        self.froth_cm_s, self.pulp_level_pct = 8 * self.air + noise(rng, 0.8), 60 + 4 * self.air + noise(rng, 1)
        self.pulp_ph, self.impeller_kw = wander(rng, self.pulp_ph, 10.5, 0.03), 130 - 12 * self.air + noise(rng, 2)

    def advance(self, rng, air, collector):
        self.air += 0.6 * (air - self.air)
        self.dose += 0.3 * (collector - self.dose)
        coverage = self.dose / (self.dose + 20 * self.grade)
        floated = 9 * coverage * self.air * math.exp(-((self.air / 1.6) ** 2))
        self.recovery += 0.4 * (floated / (1 + floated) - self.recovery)
        self.grade = max(0.3, wander(rng, self.grade, 0.9, 0.025))
        self.gauge(rng)
        return self.grade * self.recovery - 0.002 * collector

    def drive(self, seen, boldness, rng):
        return [boldness * (1.13 + 0.15 * self.waver(rng)), boldness * (32 * seen.feed_cu_pct + noise(rng, 2))]


@task
class MicrowaveBackhaul(Simulator):
    """Picks one of six modulations for a radio link that fades in rain, 1 s a step. The far end reports a step late.

    There is no rule. The expert picks the modulation that should carry the most, and boldness overrates the link.
    """

    observation_names = ("snr_db", "frame_loss", "rain_mm_h", "radio_c", "supply_v", "neighbour_dbm")
    action_names, ranges = ("modulation",), 6
    truth = frozenset()
    horizon, demonstrations, careful, bold = 120, 20, (0.7, 0.85), (1.15, 1.3, 1.5)

    def start(self, rng):
        self.clear, self.rain_mm_h, self.radio_c = rng.uniform([24, 0, 25], [34, 25, 55]).tolist()
        self.snr, self.frame_loss = self.clear - 0.5 * self.rain_mm_h, 0.0
        self.report = Delay(1, self.snr)
        self.gauge(rng)

    def gauge(self, rng):
        self.snr_db = self.report(self.snr) + noise(rng, 0.4)
        self.supply_v, self.neighbour_dbm = 48 + noise(rng, 0.2), -85 + noise(rng, 2)

    @staticmethod
    def delivered(snr, modulation):
        return 1 / (1 + math.exp(8 + 4.5 * modulation - snr))

    def advance(self, rng, modulation):
        self.frame_loss = 1 - self.delivered(self.snr, modulation)
        self.rain_mm_h = max(0, wander(rng, self.rain_mm_h, 12, 1.5, pull=0.03))
        self.snr = self.clear - 0.5 * self.rain_mm_h + noise(rng, 0.4)
        self.gauge(rng)
        return (modulation + 1) * (1 - self.frame_loss) / 4

    def drive(self, seen, boldness, rng):
        snr = boldness * seen.snr_db - 0.5
        return max(range(6), key=lambda modulation: (modulation + 1) * self.delivered(snr, modulation))


# The registry in `base` is shared by every set of tasks.
TASKS = {name: cls for name, cls in base.TASKS.items() if cls.__module__ == __name__}
