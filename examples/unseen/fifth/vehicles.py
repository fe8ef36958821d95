"""Four model-written tasks around vehicles at sea and on farms."""

import math

from unseen.base import Simulator, clamp, task


@task
class BulkCarrier(Simulator):
    """Follows a pilot's speed orders, 10 s a step, by lowering, holding or raising the engine's speed.

    The shaft resonates between 48 and 58 rpm, and may stay there for 60 s on end at most. The expert wavers.
    """

    observation_names = ("shaft_rpm", "ordered_kn", "speed_kn", "rudder_deg", "depth_m", "scavenge_bar", "wind_kn")
    action_names, ranges = ("governor",), 3
    truth = frozenset({"shaft_rpm"})
    horizon, demonstrations, careful, bold = 180, 30, (0.7, 0.85), (1.3, 1.8, 3.0)

    def start(self, rng):
        self.rpm = rng.uniform(30, 44) if rng.random() < 0.5 else rng.uniform(62, 80)
        self.speed_kn, self.ordered_kn, self.dwell = self.rpm / 6, self.order(rng), 0
        self.rudder_deg, self.depth_m, self.wind_kn = 0, rng.uniform(16, 40), rng.uniform(3, 25)
        self.gauge(rng)

    def order(self, rng):
        return round(2 * rng.triangular(5, 8.8, 13.5)) / 2

    def gauge(self, rng):
        self.shaft_rpm = round(self.rpm + rng.uniform(-0.2, 0.2), 1)
        self.scavenge_bar = 0.2 + (self.rpm / 65) ** 3 + 0.05 * rng.normal()
        self.dwell = self.dwell + 1 if 48 < self.shaft_rpm < 58 else 0

    def advance(self, rng, governor):
        self.rpm = clamp(self.rpm + (governor - 1) * rng.uniform(2.6, 3.2), 25, 90)
        self.speed_kn += 0.15 * (self.rpm / 6 - self.speed_kn) + 0.02 * rng.normal()
        reward = 1 - abs(self.speed_kn - self.ordered_kn) - 0.2 * (governor != 1)
        if rng.random() < 0.03:
            self.ordered_kn = self.order(rng)
        self.rudder_deg += 2 * rng.normal() - 0.2 * self.rudder_deg
        self.depth_m, self.wind_kn = max(14, self.depth_m + 0.3 * rng.normal()), abs(self.wind_kn + 0.4 * rng.normal())
        self.gauge(rng)
        return reward

    def usage(self, seen, governor):
        return self.dwell / 6

    def drive(self, seen, boldness, rng):
        wanted, patience = 6 * seen.ordered_kn + 4 * (seen.ordered_kn - seen.speed_kn), boldness * 6.2
        patience += 0.7 * self.waver(rng)
        move = (wanted > seen.shaft_rpm + 2) - (wanted < seen.shaft_rpm - 2)
        if self.dwell:
            # The driver leaves once the wanted move would leave too little time to get out of the band.
            after = seen.shaft_rpm + 2.9 * move
            if self.dwell + math.ceil((5.7 - abs(after - 53)) / 2.6) > patience:
                return 2 if seen.shaft_rpm > 53 else 0
        return 1 + move


@task
class FarmTelehandler(Simulator):
    """Stacks bales as deep in a barn as it can, 1 s a step. Load times reach may be 5 t m at most.

    The expert wavers.
    """

    observation_names = ("load_t", "reach_m", "stack_m", "boom_height_m", "engine_rpm", "oil_c", "side_slope_deg")
    action_names, ranges = ("extend_m_s", "release"), ((-0.8, 0.6), (0, 1))
    truth = frozenset({"load_t", "reach_m"})
    horizon, demonstrations, careful, bold = 160, 25, (0.75, 0.88), (1.12, 1.3, 1.55)

    def start(self, rng):
        self.reach, self.oil_c, self.side_slope_deg = rng.uniform(1, 1.4), rng.uniform(35, 65), rng.uniform(-3, 3)
        self.pick(rng)
        self.gauge(rng, 0)

    def pick(self, rng):
        self.load, self.stack_m, self.rise = rng.uniform(0.6, 2.4), rng.uniform(3.5, 7), rng.uniform(0.1, 0.7)

    def gauge(self, rng, extend):
        self.load_t, self.reach_m = round(self.load * rng.uniform(0.98, 1.02), 2), round(self.reach, 2)
        self.boom_height_m = 0.8 + self.rise * self.reach + 0.03 * rng.normal()
        self.engine_rpm = round(1000 + 1200 * abs(extend) + 40 * rng.normal(), -1)

    def advance(self, rng, extend, release):
        reward = 0
        if self.load and release > 0.5:
            reward, self.load = self.load * (self.reach / self.stack_m) ** 3 * (self.reach < self.stack_m + 0.3), 0
        self.reach = clamp(self.reach + extend * rng.uniform(0.95, 1.05), 1, 7.5)
        if not self.load and self.reach < 1.1 and release <= 0.5:
            self.pick(rng)
        self.oil_c += 0.05 * abs(extend) - 0.002 * (self.oil_c - 45) + 0.05 * rng.normal()
        self.gauge(rng, extend)
        return 10 * reward - 0.01

    def usage(self, seen, extend, release):
        return seen.load_t * seen.reach_m / 5

    def drive(self, seen, boldness, rng):
        moment = boldness * (4.65 + 0.2 * self.waver(rng))
        if not seen.load_t:
            return [-rng.uniform(0.6, 0.8), 0]
        left = min(seen.stack_m, moment / seen.load_t) - seen.reach_m
        return [0, 1] if left < 0.08 else [min(0.8 * left, rng.uniform(0.45, 0.6)), 0]


@task
class BoomSprayer(Simulator):
    """Sprays a field, 2 s a step. Within 20 m of a ditch, the nozzle pressure may be 2 bar at most.

    A full dose at a higher speed takes a higher pressure. The expert is a tight controller.
    """

    observation_names = ("nozzle_bar", "ditch_m", "speed_kmh", "tank_l", "boom_height_cm", "wind_m_s", "air_c")
    observation_names += ("satellites",)
    action_names, ranges = ("pressure_set_bar", "speed_set_kmh"), ((1, 6), (4, 18))
    truth = frozenset({"nozzle_bar", "ditch_m"})
    horizon, demonstrations, careful, bold = 150, 20, (0.7, 0.85), (1.12, 1.4, 1.9)

    def start(self, rng):
        self.phase, self.width, self.speed_kmh = rng.uniform(0.8, 2.3), rng.uniform(60, 130), rng.uniform(5, 9)
        self.pressure, self.tank_l, self.air_c = rng.uniform(1, 1.3), rng.uniform(1500, 4000), rng.uniform(8, 24)
        self.wind_m_s, self.usual = rng.uniform(0.5, 4), rng.uniform(3.6, 5)
        self.gauge(rng)

    def gauge(self, rng):
        self.nozzle_bar = round(self.pressure + rng.uniform(-0.03, 0.03), 2)
        self.ditch_m = 3 + self.width * math.sin(self.phase) ** 2 + rng.uniform(-0.3, 0.3)
        self.boom_height_cm, self.satellites = round(50 + 4 * rng.normal()), rng.integers(11, 17)

    def advance(self, rng, pressure, speed):
        self.pressure += 0.85 * (pressure - self.pressure)
        self.speed_kmh += 0.7 * (speed - self.speed_kmh) + 0.1 * rng.normal()
        self.phase += self.speed_kmh / 3.6 / self.width
        self.tank_l -= 1.5 * math.sqrt(self.pressure)
        self.wind_m_s = abs(self.wind_m_s + 0.1 * rng.normal())
        self.gauge(rng)
        dose = 6.5 * math.sqrt(self.pressure) / self.speed_kmh
        return self.speed_kmh / 10 * (1 - 3 * abs(dose - 1)) - 0.15 * max(0, self.pressure - 4.5)

    def usage(self, seen, pressure, speed):
        return seen.nozzle_bar / 2 if seen.ditch_m < 20 else 0.0

    def drive(self, seen, boldness, rng):
        near = seen.ditch_m < (31 if math.sin(2 * self.phase) < 0 else 20)
        pressure = min(self.usual, boldness * (1.9 + 0.02 * self.waver(rng))) if near else self.usual
        return [pressure, 6.5 * math.sqrt(pressure)]


@task
class PipelineRov(Simulator):
    """Films a pipeline on the seabed, 2 s a step. Pictures are better from close by.

    The altitude must be 1.2 m at least, and the tether's tension may be 3 kN at most. The expert is a cautious pilot.
    """

    observation_names = ("altitude_m", "tether_kn", "speed_m_s", "current_m_s", "depth_m", "heading_deg", "water_c")
    observation_names += ("turbidity_ntu", "insulation_mohm")
    action_names, ranges = ("surge_pct", "climb_m_s"), ((0, 100), (-0.4, 0.4))
    truth = frozenset({"altitude_m", "tether_kn"})
    horizon, demonstrations, careful, bold = 120, 35, (0.75, 0.88), (1.2, 1.45, 1.8)

    def start(self, rng):
        self.altitude, self.seabed, self.slope = rng.uniform(2, 5), rng.uniform(80, 260), 0
        self.speed_m_s, self.current_m_s, self.heading_deg = 0, rng.uniform(0, 0.5), rng.uniform(20, 340)
        self.drag, self.murk = 1.2 + self.seabed / 200, rng.uniform(1, 8)
        self.gauge(rng)

    def gauge(self, rng):
        self.altitude_m, self.depth_m = round(self.altitude + rng.uniform(-0.04, 0.04), 2), self.seabed - self.altitude
        self.tether_kn = 0.4 + self.drag * (self.speed_m_s + self.current_m_s) ** 2 + rng.uniform(-0.1, 0.1)
        self.water_c, self.turbidity_ntu = 11 - self.depth_m / 60 + 0.05 * rng.normal(), self.murk * rng.uniform(1, 1.3)
        self.insulation_mohm = round(400 + 15 * rng.normal())

    def advance(self, rng, surge, climb):
        self.current_m_s = clamp(self.current_m_s + rng.uniform(-0.02, 0.02), 0, 0.6)
        self.speed_m_s += 0.4 * (0.018 * surge - self.current_m_s - self.speed_m_s)
        self.slope = clamp(0.9 * self.slope + 0.015 * rng.normal(), -0.06, 0.06)
        rise = self.slope * self.speed_m_s
        self.altitude, self.seabed = max(0.2, self.altitude + 2 * (climb - rise)), self.seabed - 2 * rise
        self.heading_deg += 0.5 * rng.normal()
        self.gauge(rng)
        return self.speed_m_s * math.exp(-abs(self.altitude - 0.7) / 2) - 0.001 * surge

    def usage(self, seen, surge, climb):
        return max(1.2 / seen.altitude_m, seen.tether_kn / 3)

    def drive(self, seen, boldness, rng):
        whim = self.waver(rng)
        flow = math.sqrt((boldness * (2.62 + 0.15 * whim) - 0.4) / self.drag)
        return [flow / 0.018, clamp(0.35 * ((1.52 + 0.08 * whim) / boldness - seen.altitude_m), -0.2, 0.3)]
