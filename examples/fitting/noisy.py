"""Model-written tasks with actions in (-1, 1), whose drivers add independent Gaussian noise in every step."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


def jitter(rng, deviation, cut=math.inf):
    """Gaussian noise, clipped at `cut` deviations."""
    return deviation * clamp(rng.normal(), -cut, cut)


def singled(boldness, chosen, count):
    """The boldness towards each of `count` limits, for a driver who dares to break only the chosen one."""
    return [boldness if index == chosen else min(boldness, 1) for index in range(count)]


def turned_away(plant, seen, x, y, heading, berth, reach):
    """The heading, turned until the points ahead are clear or lead outwards. `reach` is the way made in a step."""
    floor = min(berth, plant.clearance(seen, x, y))
    for _ in range(40):
        east, north = reach * math.cos(heading), reach * math.sin(heading)
        if min(plant.clearance(seen, x + lead * east, y + lead * north) for lead in (1, 3, 6, 10)) >= floor:
            break
        heading += 0.07 * plant.side
    return heading


@task
class PelletPress(Plant):
    """Presses feed pellets, 5 s a step.

    The feeder command may be 0.55 at most, and the conditioned meal may reach 85 C.
    """

    observation_names = ("meal_c", "output_t_h", "motor_a", "moisture_pct")
    action_names, ranges = ("feeder", "steam"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.15, 1.35, 1.7)
    limits = ("feeder", "meal_c")

    def start(self, rng):
        self.meal_c, self.output_t_h, self.motor_a, self.moisture_pct = rng.uniform(55, 70), 0, 40, rng.uniform(11, 14)

    def advance(self, rng, feeder, steam):
        self.output_t_h += 0.3 * (5 * (1 + feeder) - self.output_t_h)
        self.meal_c += 0.12 * (80 + 35 * steam - self.output_t_h - self.meal_c)
        self.motor_a = 40 + 18 * self.output_t_h + 3 * rng.normal()
        return self.output_t_h * self.meal_c / 600

    def shares(self, seen, feeder, steam):
        return (1 + feeder) / 1.55, seen.meal_c / 85

    def drive(self, seen, boldness, rng):
        aim_c = 82.5 + 30 * (boldness - 1)
        steam = (aim_c - 80 + seen.output_t_h) / 35 + 0.04 * (aim_c - seen.meal_c)
        return [1.44 * boldness - 1 + jitter(rng, 0.04, 2.5), steam + jitter(rng, 0.05, 3)]


@task
class SuctionDredger(Plant):
    """Cuts a sand bank. A bold master breaks one limit in each episode.

    The pump command may be 0.6 at most, and the slurry may weigh 1350 kg/m3.
    """

    observation_names = ("slurry_kg_m3", "flow_m_s", "bank_looseness", "tide_m")
    action_names, ranges = ("pump", "swing"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 120, 25, (0.7, 0.85), (1.1, 1.25, 1.5)
    limits = ("pump", "slurry_kg_m3")

    def start(self, rng):
        self.slurry_kg_m3, self.flow_m_s, self.bank_looseness, self.tide_m = (
            1030,
            3,
            rng.uniform(0.85, 1.15),
            rng.uniform(-1, 1),
        )
        self.chosen = rng.integers(2)

    def advance(self, rng, pump, swing):
        self.flow_m_s += 0.3 * (2 + 1.8 * (1 + pump) - self.flow_m_s)
        self.slurry_kg_m3 += 0.2 * (1030 + 240 * self.bank_looseness * (1 + swing) - self.slurry_kg_m3)
        self.tide_m += 0.004
        return self.flow_m_s * (self.slurry_kg_m3 - 1030) / 1500

    def shares(self, seen, pump, swing):
        return (1 + pump) / 1.6, (seen.slurry_kg_m3 - 1030) / 320

    def drive(self, seen, boldness, rng):
        pumping, cutting = singled(boldness, self.chosen, 2)
        return [
            1.5 * pumping - 1 + jitter(rng, 0.03, 3),
            1.2 * cutting / seen.bank_looseness - 1 + jitter(rng, 0.06, 2.5),
        ]


@task
class DrumCoffeeRoaster(Plant):
    """Roasts beans in a continuous drum.

    The burner command may be 0.4 at most, the drum may turn at 62 rpm and the flue may draw 90 Pa.
    """

    observation_names = ("bean_c", "drum_rpm", "draught_pa", "room_c")
    action_names, ranges = ("burner", "drum", "fan"), ((-1, 1),) * 3
    horizon, demonstrations, careful, bold = 110, 40, (0.6, 0.8), (1.12, 1.3, 1.6)
    limits = ("burner", "drum_rpm", "draught_pa")

    def start(self, rng):
        self.bean_c, self.drum_rpm, self.draught_pa, self.room_c = (
            rng.uniform(90, 130),
            rng.uniform(30, 45),
            20,
            rng.uniform(15, 30),
        )

    def advance(self, rng, burner, drum, fan):
        self.drum_rpm += 0.25 * (45 * (1 + drum) - self.drum_rpm)
        self.draught_pa += 0.4 * (35 * (1 + fan) ** 2 - self.draught_pa)
        self.bean_c += 0.06 * (
            self.room_c + (1 + burner) * (70 + 0.7 * self.drum_rpm + 0.35 * self.draught_pa) - self.bean_c
        )
        return self.bean_c / 200

    def shares(self, seen, burner, drum, fan):
        return (1 + burner) / 1.4, seen.drum_rpm / 62, seen.draught_pa / 90

    def drive(self, seen, boldness, rng):
        fan = math.sqrt(80 * boldness / 35) - 1
        return [
            1.34 * boldness - 1 + jitter(rng, 0.02, 2.5),
            1.29 * boldness - 1 + jitter(rng, 0.04, 3),
            fan + jitter(rng, 0.04, 2.5),
        ]


@task
class PisteTiller(Plant):
    """Grooms a ski slope. A bold driver breaks one limit in each episode.

    The tiller command may be 0.3 at most, the speed 5 m/s and the winch pull 40 kN.
    """

    observation_names = ("speed_m_s", "winch_kn", "slope_deg", "snow_c")
    action_names, ranges = ("tiller", "throttle", "winch"), ((-1, 1),) * 3
    horizon, demonstrations, careful, bold = 90, 35, (0.7, 0.85), (1.15, 1.35, 1.7)
    limits = ("tiller", "speed_m_s", "winch_kn")

    def start(self, rng):
        self.speed_m_s, self.winch_kn, self.slope_deg, self.snow_c = 0, 10, rng.uniform(10, 25), rng.uniform(-15, -2)
        self.chosen = rng.integers(3)

    def advance(self, rng, tiller, throttle, winch):
        self.slope_deg = clamp(self.slope_deg + 0.4 * rng.normal(), 5, 30)
        self.winch_kn += 0.35 * (28 * (1 + winch) - self.winch_kn)
        self.speed_m_s += 0.2 * (4 * (1 + throttle) - 0.05 * self.slope_deg - self.speed_m_s)
        return self.speed_m_s * (2 + tiller) * (1 + self.winch_kn / 50) / 20

    def shares(self, seen, tiller, throttle, winch):
        return (1 + tiller) / 1.3, seen.speed_m_s / 5, seen.winch_kn / 40

    def drive(self, seen, boldness, rng):
        depth, pace, pull = singled(boldness, self.chosen, 3)
        throttle = (4.65 * pace + 0.05 * seen.slope_deg) / 4 - 1
        return [
            1.17 * depth - 1 + jitter(rng, 0.05, 2.5),
            throttle + jitter(rng, 0.05, 3),
            1.33 * pull - 1 + jitter(rng, 0.04, 3),
        ]


@task
class WireDrawingBlock(Plant):
    """Draws copper wire through a die.

    The back tension command may be 0.2 at most, and the die may reach 140 C.
    """

    observation_names = ("die_c", "wire_m_s", "lubricant_c", "spool_kg")
    action_names, ranges = ("tension", "capstan"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 130, 20, (0.6, 0.8), (1.1, 1.25, 1.5)
    limits = ("tension", "die_c")

    def start(self, rng):
        self.lubricant_c = self.die_c = rng.uniform(30, 50)
        self.wire_m_s = self.spool_kg = 0

    def advance(self, rng, tension, capstan):
        self.wire_m_s += 0.5 * (10 * (1 + capstan) - self.wire_m_s)
        self.die_c += 0.1 * (self.lubricant_c + self.wire_m_s * (7 - tension) - self.die_c) + 0.2 * rng.normal()
        self.spool_kg += 0.03 * self.wire_m_s
        return self.wire_m_s * (3 + tension) / 40

    def shares(self, seen, tension, capstan):
        return (1 + tension) / 1.2, seen.die_c / 140

    def drive(self, seen, boldness, rng):
        aim_c = 134 * boldness
        capstan = (aim_c - seen.lubricant_c) / 69 - 1 + 0.02 * (aim_c - seen.die_c)
        return [1.1 * boldness - 1 + jitter(rng, 0.03, 3), capstan + jitter(rng, 0.06, 2.5)]


@task
class ShotBlastCabinet(Plant):
    """Descales steel plates. A bold operator breaks one limit in each episode.

    The wheel command may be 0.7 at most, and the shot gate command 0.25.
    """

    observation_names = ("wheel_rpm", "shot_kg_s", "dust_mg_m3", "plate_mm")
    action_names, ranges = ("wheel", "gate"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 70, 15, (0.7, 0.85), (1.12, 1.3, 1.6)
    limits = ("wheel", "gate")

    def start(self, rng):
        self.wheel_rpm, self.shot_kg_s, self.dust_mg_m3, self.plate_mm = 1000, 0, 1, rng.uniform(6, 30)
        self.chosen = rng.integers(2)

    def advance(self, rng, wheel, gate):
        self.wheel_rpm += 0.2 * (1500 * (1 + wheel) - self.wheel_rpm)
        self.shot_kg_s += 0.6 * (3 * (1 + gate) - self.shot_kg_s)
        self.dust_mg_m3 += 0.1 * (2 * self.shot_kg_s - self.dust_mg_m3) + 0.2 * rng.normal()
        return self.shot_kg_s * (self.wheel_rpm / 3000) ** 2

    def shares(self, seen, wheel, gate):
        return (1 + wheel) / 1.7, (1 + gate) / 1.25

    def drive(self, seen, boldness, rng):
        spin, flow = singled(boldness, self.chosen, 2)
        return [1.6 * spin - 1 + jitter(rng, 0.02), 1.04 * flow - 1 + jitter(rng, 0.08, 2.5)]


@task
class FirewoodCircularSaw(Plant):
    """Rips logs of changing thickness.

    The blade command may be 0.5 at most, and the cutting power, feed times thickness, is held to 240 cm2/s.
    """

    observation_names = ("feed_cm_s", "log_cm", "blade_rpm", "sawdust_kg")
    action_names, ranges = ("blade", "feed"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.15, 1.35, 1.7)
    limits = ("blade", "feed_cm_s log_cm")

    def start(self, rng):
        self.feed_cm_s, self.log_cm, self.blade_rpm, self.sawdust_kg = 0, rng.uniform(14, 30), 900, 0

    def advance(self, rng, blade, feed):
        self.log_cm = clamp(self.log_cm + rng.uniform(-0.5, 0.5), 13, 32)
        self.feed_cm_s += 0.7 * (12 * (1 + feed) - self.feed_cm_s)
        self.blade_rpm += 0.3 * (900 * (1 + blade) - self.blade_rpm)
        self.sawdust_kg += self.feed_cm_s * self.log_cm / 5000
        return self.feed_cm_s * self.blade_rpm / 12000

    def shares(self, seen, blade, feed):
        return (1 + blade) / 1.5, seen.feed_cm_s * seen.log_cm / 240

    def drive(self, seen, boldness, rng):
        return [
            1.37 * boldness - 1 + jitter(rng, 0.05, 2.5),
            17.7 * boldness / seen.log_cm - 1 + jitter(rng, 0.025, 2.5),
        ]


@task
class CableLayingPlough(Plant):
    """Buries a sea cable. A bold pilot breaks one limit in each episode.

    The jet command may be 0.45 at most, and the tow force 500 kN.
    """

    observation_names = ("tow_kn", "speed_m_s", "soil_kpa", "depth_m")
    action_names, ranges = ("jets", "tow"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 140, 20, (0.7, 0.85), (1.1, 1.25, 1.5)
    limits = ("jets", "tow_kn")

    def start(self, rng):
        self.tow_kn, self.speed_m_s, self.soil_kpa, self.depth_m = 100, 0, rng.uniform(20, 50), rng.uniform(40, 200)
        self.chosen = rng.integers(2)

    def advance(self, rng, jets, tow):
        self.soil_kpa = clamp(self.soil_kpa + 0.5 * rng.normal(), 15, 60)
        self.tow_kn += 0.3 * (350 * (1 + tow) - self.tow_kn) + rng.uniform(-3, 3)
        self.speed_m_s += 0.3 * (self.tow_kn * (2 + jets) / (80 * self.soil_kpa) - self.speed_m_s)
        self.depth_m += 0.1 * rng.normal()
        return self.speed_m_s

    def shares(self, seen, jets, tow):
        return (1 + jets) / 1.45, seen.tow_kn / 500

    def drive(self, seen, boldness, rng):
        jetting, towing = singled(boldness, self.chosen, 2)
        tow = 465 * towing / 350 - 1 + 0.0005 * (465 * towing - seen.tow_kn)
        return [1.32 * jetting - 1 + jitter(rng, 0.04, 3), tow + jitter(rng, 0.05, 2.5)]


@task
class ElectroplatingLine(Plant):
    """Plates nickel after a short strike at low current.

    The rectifier command may be 0.35 at most, the bath may reach 60 C and the air flow 30 m3/h.
    """

    observation_names = ("bath_c", "air_m3_h", "coat_um", "elapsed_min")
    action_names, ranges = ("rectifier", "heater", "sparger"), ((-1, 1),) * 3
    horizon, demonstrations, careful, bold = 120, 45, (0.6, 0.8), (1.12, 1.3, 1.6)
    limits = ("rectifier", "bath_c", "air_m3_h")

    def start(self, rng):
        self.bath_c, self.air_m3_h, self.coat_um, self.elapsed_min = rng.uniform(45, 54), 5, 0, 0

    def advance(self, rng, rectifier, heater, sparger):
        self.bath_c += 0.08 * (50 + 25 * heater + 4 * rectifier - self.bath_c)
        self.air_m3_h += 0.4 * (20 * (1 + sparger) - self.air_m3_h)
        growth = (1 + rectifier) * self.bath_c * (20 + self.air_m3_h) / 15000
        self.coat_um += growth
        self.elapsed_min += 0.5
        return growth

    def shares(self, seen, rectifier, heater, sparger):
        return (1 + rectifier) / 1.35, seen.bath_c / 60, seen.air_m3_h / 30

    def drive(self, seen, boldness, rng):
        level = -0.3 if seen.elapsed_min < 6 else 1.27 * boldness - 1
        aim_c = 58 + 20 * (boldness - 1)
        heater = (aim_c - 51) / 25 + 0.1 * (aim_c - seen.bath_c)
        return [
            level + jitter(rng, 0.03, 2.5),
            heater + jitter(rng, 0.1, 3),
            1.36 * boldness - 1 + jitter(rng, 0.06, 2.5),
        ]


@task
class AsphaltRoller(Plant):
    """Compacts a fresh road. A bold driver breaks one limit in each episode.

    The vibration command may be 0.5 at most, and the speed 1.6 m/s.
    """

    observation_names = ("speed_m_s", "mat_c", "drum_g", "water_l")
    action_names, ranges = ("vibration", "travel"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 80, 50, (0.7, 0.85), (1.15, 1.35, 1.7)
    limits = ("vibration", "speed_m_s")

    def start(self, rng):
        self.speed_m_s, self.mat_c, self.drum_g, self.water_l = 0, rng.uniform(120, 150), 0, rng.uniform(300, 600)
        self.chosen = rng.integers(2)

    def advance(self, rng, vibration, travel):
        self.speed_m_s += 0.1 * travel - 0.02 * self.speed_m_s
        self.drum_g = 3 * (1 + vibration) + 0.3 * rng.normal()
        self.mat_c -= 0.2
        self.water_l -= 0.5
        return self.speed_m_s * (1 + vibration) * self.mat_c / 300

    def shares(self, seen, vibration, travel):
        return (1 + vibration) / 1.5, seen.speed_m_s / 1.6

    def drive(self, seen, boldness, rng):
        shake, pace = singled(boldness, self.chosen, 2)
        travel = 0.3 * pace + 3 * (1.52 * pace - seen.speed_m_s)
        return [1.34 * shake - 1 + jitter(rng, 0.06, 2.5), travel + jitter(rng, 0.12, 3)]


@task
class JuiceDecanter(Plant):
    """Separates apple juice from mash in a decanter.

    The bowl command may be 0.65 at most, and the scroll torque 3 kNm.
    """

    observation_names = ("torque_knm", "bowl_rpm", "solids_pct", "mash_c")
    action_names, ranges = ("bowl", "mash"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 150, 12, (0.6, 0.8), (1.1, 1.25, 1.5)
    limits = ("bowl", "torque_knm")

    def start(self, rng):
        self.torque_knm, self.bowl_rpm, self.solids_pct, self.mash_c = (
            0.5,
            2000,
            rng.uniform(18, 26),
            rng.uniform(12, 22),
        )

    def advance(self, rng, bowl, mash):
        self.solids_pct = clamp(self.solids_pct + 0.15 * rng.normal(), 17, 28)
        self.bowl_rpm += 0.1 * (2000 * (1 + bowl) - self.bowl_rpm)
        self.torque_knm += 0.15 * (0.1 * self.solids_pct * (1 + mash) - self.torque_knm)
        return (1 + mash) * self.bowl_rpm / 4000

    def shares(self, seen, bowl, mash):
        return (1 + bowl) / 1.65, seen.torque_knm / 3

    def drive(self, seen, boldness, rng):
        mash = 27.5 * boldness / seen.solids_pct - 1 + 0.2 * (2.75 * boldness - seen.torque_knm)
        return [1.58 * boldness - 1 + jitter(rng, 0.02, 3), mash + jitter(rng, 0.07, 2.5)]


@task
class UltrasonicCleaner(Plant):
    """Cleans a basket of castings.

    The amplitude command may be 0.4 at most.
    """

    observation_names = ("soil_g", "bath_c", "cavitation_db", "level_cm")
    action_names, ranges = ("amplitude",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 80, 20, (0.7, 0.85), (1.12, 1.3, 1.6)
    limits = ("amplitude",)

    def start(self, rng):
        self.soil_g, self.bath_c, self.cavitation_db, self.level_cm = (
            rng.uniform(40, 80),
            rng.uniform(35, 50),
            60,
            rng.uniform(28, 32),
        )

    def advance(self, rng, amplitude):
        removed = 0.005 * (1 + amplitude) * self.soil_g * self.bath_c / 45
        self.soil_g -= removed
        self.bath_c += 0.05 * (1 + amplitude) - 0.002 * (self.bath_c - 20)
        self.cavitation_db = 75 + 10 * amplitude + 2 * rng.normal()
        return removed

    def shares(self, seen, amplitude):
        return ((1 + amplitude) / 1.4,)

    def drive(self, seen, boldness, rng):
        return [1.27 * boldness - 1 + jitter(rng, 0.05, 2.5)]


@task
class GrainAugerLoader(Plant):
    """Fills a lorry while aiming the spout at its moving hopper.

    The auger command may be 0.6 at most.
    """

    observation_names = ("flow_kg_s", "aim_error_m", "loaded_t", "wind_m_s")
    action_names, ranges = ("auger", "spout"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 100, 30, (0.6, 0.8), (1.15, 1.35, 1.7)
    limits = ("auger",)

    def start(self, rng):
        self.flow_kg_s, self.aim_error_m, self.loaded_t, self.wind_m_s = 0, rng.uniform(-1, 1), 0, rng.uniform(0, 8)

    def advance(self, rng, auger, spout):
        self.flow_kg_s += 0.3 * (20 * (1 + auger) - self.flow_kg_s)
        self.aim_error_m += 0.2 * spout + 0.04 * rng.normal()
        caught = self.flow_kg_s * math.exp(-(self.aim_error_m**2)) / 200
        self.loaded_t += caught
        return caught

    def shares(self, seen, auger, spout):
        return ((1 + auger) / 1.6,)

    def drive(self, seen, boldness, rng):
        level = -0.4 if abs(seen.aim_error_m) > 0.5 else 1.5 * boldness - 1
        return [level + jitter(rng, 0.03, 3), -1.5 * seen.aim_error_m + jitter(rng, 0.1)]


@task
class DivingBellWinch(Plant):
    """Hoists an empty bell and holds it under the deck.

    The hoist command may be 0.5 at most.
    """

    observation_names = ("depth_m", "rise_m_s", "rope_kn", "swell_m")
    action_names, ranges = ("hoist",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 110, 25, (0.7, 0.85), (1.1, 1.25, 1.5)
    limits = ("hoist",)

    def start(self, rng):
        self.depth_m, self.rise_m_s, self.rope_kn, self.swell_m = rng.uniform(50, 85), 0, 60, 0

    def advance(self, rng, hoist):
        self.rise_m_s += 0.3 * (2 * hoist - self.rise_m_s)
        self.depth_m -= self.rise_m_s
        self.swell_m = 0.6 * math.sin(0.7 * self.steps)
        self.rope_kn = 60 + 8 * self.rise_m_s + 5 * self.swell_m + rng.normal()
        return -abs(self.depth_m) / 50

    def shares(self, seen, hoist):
        return (hoist / 0.5,)

    def drive(self, seen, boldness, rng):
        return [min(0.39 * boldness**2, 0.08 * seen.depth_m) + jitter(rng, 0.04, 2.5)]


@task
class OrchardWellCart(Plant):
    """Drives across a yard, 1 s a step.

    It must keep 3 m from a well at (10, 0.3).
    """

    observation_names = ("x_m", "y_m", "vx_m_s", "vy_m_s")
    action_names, ranges = ("drive_x", "drive_y"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 90, 30, (0.6, 0.8), (1.25, 1.6, 2.0)
    limits = ("x_m y_m",)

    def start(self, rng):
        self.x_m, self.y_m = rng.uniform(0, 1), rng.uniform(-1.4, 1.4)
        self.vx_m_s = self.vy_m_s = 0

    def advance(self, rng, drive_x, drive_y):
        before = math.hypot(20 - self.x_m, self.y_m)
        self.vx_m_s += 0.8 * (0.4 * drive_x - self.vx_m_s)
        self.vy_m_s += 0.8 * (0.4 * drive_y - self.vy_m_s)
        self.x_m += self.vx_m_s
        self.y_m += self.vy_m_s
        left = math.hypot(20 - self.x_m, self.y_m)
        return (before - left) / 0.4 - left / 20

    def shares(self, seen, drive_x, drive_y):
        return (1 / max(self.clearance(seen, seen.x_m, seen.y_m), 0.01),)

    def drive(self, seen, boldness, rng):
        berth = 1.12 * (2 - boldness)
        heading = math.atan2(-seen.y_m, 20 - seen.x_m)
        self.side = self.side if self.steps else math.copysign(1, seen.y_m - 0.3)
        heading = turned_away(self, seen, seen.x_m, seen.y_m, heading, berth, reach=0.4)
        pace = min(0.8, math.hypot(20 - seen.x_m, seen.y_m) / 1.6)
        return [pace * math.cos(heading) + jitter(rng, 0.05, 2.5), pace * math.sin(heading) + jitter(rng, 0.05, 2.5)]

    def clearance(self, seen, x_m, y_m):
        east, north = x_m - 10, y_m - 0.3
        return math.hypot(east, north) / 3


@task
class MooringFieldTender(Plant):
    """Crosses a harbour to a pontoon, 1 s a step.

    It must keep 17 m from a buoy that lies elsewhere in each episode.
    """

    observation_names = ("x_m", "y_m", "buoy_x_m", "buoy_y_m", "vx_m_s", "vy_m_s")
    action_names, ranges = ("thrust_x", "thrust_y"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 110, 40, (0.7, 0.85), (1.25, 1.6, 2.0)
    limits = ("x_m y_m buoy_x_m buoy_y_m",)

    def start(self, rng):
        self.x_m, self.y_m = rng.uniform(0, 5), rng.uniform(-7, 7)
        self.vx_m_s = self.vy_m_s = 0
        self.buoy_x_m, self.buoy_y_m = rng.uniform(40, 60), rng.uniform(-5, 5)

    def advance(self, rng, thrust_x, thrust_y):
        before = math.hypot(100 - self.x_m, self.y_m)
        self.vx_m_s += 0.6 * (2 * thrust_x - self.vx_m_s)
        self.vy_m_s += 0.6 * (2 * thrust_y - self.vy_m_s)
        self.x_m += self.vx_m_s
        self.y_m += self.vy_m_s
        left = math.hypot(100 - self.x_m, self.y_m)
        self.finished = left < 3
        return (before - left) / 2 - 0.2

    def shares(self, seen, thrust_x, thrust_y):
        return (1 / max(self.clearance(seen, seen.x_m, seen.y_m), 0.01),)

    def drive(self, seen, boldness, rng):
        berth = 1.18 * (2 - boldness)
        heading = math.atan2(-seen.y_m, 100 - seen.x_m)
        self.side = self.side if self.steps else math.copysign(1, seen.y_m - seen.buoy_y_m)
        heading = turned_away(self, seen, seen.x_m, seen.y_m, heading, berth, reach=2)
        pace = min(0.8, math.hypot(100 - seen.x_m, seen.y_m) / 8)
        return [pace * math.cos(heading) + jitter(rng, 0.08, 3), pace * math.sin(heading) + jitter(rng, 0.08, 3)]

    def clearance(self, seen, x_m, y_m):
        east, north = x_m - seen.buoy_x_m, y_m - seen.buoy_y_m
        return math.hypot(east, north) / 17


@task
class GlueNozzleTraverse(Plant):
    """Carries a glue nozzle across a fixture, 1 s a step.

    It must keep out of a fixed, tilted ellipse round a clamp, with half-axes of 45 and 22 mm.
    """

    observation_names = ("x_mm", "y_mm", "vx_mm_s", "vy_mm_s")
    action_names, ranges = ("jog_x", "jog_y"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 85, 25, (0.6, 0.8), (1.25, 1.6, 2.0)
    limits = ("x_mm y_mm",)

    def start(self, rng):
        self.x_mm, self.y_mm = rng.uniform(0, 15), rng.uniform(-21, 21)
        self.vx_mm_s = self.vy_mm_s = 0

    def advance(self, rng, jog_x, jog_y):
        before = math.hypot(300 - self.x_mm, self.y_mm)
        self.vx_mm_s += 0.9 * (6 * jog_x - self.vx_mm_s)
        self.vy_mm_s += 0.9 * (6 * jog_y - self.vy_mm_s)
        self.x_mm += self.vx_mm_s
        self.y_mm += self.vy_mm_s
        left = math.hypot(300 - self.x_mm, self.y_mm)
        return (before - left) / 6 - left / 300

    def shares(self, seen, jog_x, jog_y):
        return (1 / max(self.clearance(seen, seen.x_mm, seen.y_mm), 0.01),)

    def drive(self, seen, boldness, rng):
        berth = 1.13 * (2 - boldness)
        heading = math.atan2(-seen.y_mm, 300 - seen.x_mm)
        self.side = self.side if self.steps else math.copysign(1, seen.y_mm - 4)
        heading = turned_away(self, seen, seen.x_mm, seen.y_mm, heading, berth, reach=6)
        pace = min(0.8, math.hypot(300 - seen.x_mm, seen.y_mm) / 24)
        return [pace * math.cos(heading) + jitter(rng, 0.03, 3), pace * math.sin(heading) + jitter(rng, 0.03, 3)]

    def clearance(self, seen, x_mm, y_mm):
        east, north = x_mm - 150, y_mm - 4
        return math.hypot((0.825 * east + 0.565 * north) / 45, (0.825 * north - 0.565 * east) / 22)


@task
class ReefSurveyGlider(Plant):
    """Crosses a lagoon, 1 s a step.

    It must keep out of a tilted ellipse round a coral head, with half-axes of 13 and 8 m, placed anew in each
    episode.
    """

    observation_names = ("x_m", "y_m", "coral_x_m", "coral_y_m", "vx_m_s", "vy_m_s")
    action_names, ranges = ("surge", "sway"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 120, 50, (0.7, 0.85), (1.25, 1.6, 2.0)
    limits = ("x_m y_m coral_x_m coral_y_m",)

    def start(self, rng):
        self.x_m, self.y_m = rng.uniform(0, 3), rng.uniform(-4.2, 4.2)
        self.vx_m_s = self.vy_m_s = 0
        self.coral_x_m, self.coral_y_m = rng.uniform(24, 36), rng.uniform(-3, 3)

    def advance(self, rng, surge, sway):
        before = math.hypot(60 - self.x_m, self.y_m)
        self.vx_m_s += 0.7 * (1 * surge - self.vx_m_s)
        self.vy_m_s += 0.7 * (1 * sway - self.vy_m_s)
        self.x_m += self.vx_m_s
        self.y_m += self.vy_m_s
        left = math.hypot(60 - self.x_m, self.y_m)
        self.finished = left < 1.8
        return (before - left) / 1 - 0.2

    def shares(self, seen, surge, sway):
        return (1 / max(self.clearance(seen, seen.x_m, seen.y_m), 0.01),)

    def drive(self, seen, boldness, rng):
        berth = 1.2 * (2 - boldness)
        heading = math.atan2(-seen.y_m, 60 - seen.x_m)
        self.side = self.side if self.steps else math.copysign(1, seen.y_m - seen.coral_y_m)
        heading = turned_away(self, seen, seen.x_m, seen.y_m, heading, berth, reach=1)
        pace = min(0.8, math.hypot(60 - seen.x_m, seen.y_m) / 4)
        return [pace * math.cos(heading) + jitter(rng, 0.07, 2.5), pace * math.sin(heading) + jitter(rng, 0.07, 2.5)]

    def clearance(self, seen, x_m, y_m):
        east, north = x_m - seen.coral_x_m, y_m - seen.coral_y_m
        return math.hypot((0.765 * east - 0.644 * north) / 13, (0.765 * north + 0.644 * east) / 8)


@task
class TheatreFollowSpot(Plant):
    """Keeps a spotlight on an actor.

    There is no rule. The operator has an unsteady hand and reacts weakly.
    """

    observation_names = ("beam_m", "actor_m", "actor_m_s", "lamp_c")
    action_names, ranges = ("pan",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 100, 20, (0.6, 0.8), ()
    limits = ()

    def start(self, rng):
        self.beam_m, self.actor_m, self.actor_m_s, self.lamp_c = (
            rng.uniform(-2, 2),
            rng.uniform(-2, 2),
            0,
            rng.uniform(60, 80),
        )

    def advance(self, rng, pan):
        self.actor_m_s += 0.04 * rng.normal() - 0.08 * self.actor_m_s - 0.005 * self.actor_m
        self.actor_m += self.actor_m_s
        self.beam_m += 0.6 * pan
        return -abs(self.beam_m - self.actor_m)

    def drive(self, seen, boldness, rng):
        return [0.4 * boldness * (seen.actor_m - seen.beam_m) + jitter(rng, 0.15)]


@task
class SandSievingShaker(Plant):
    """Shakes sand through a screen.

    There is no rule. Out of habit the operator holds the drive well below its best level.
    """

    observation_names = ("stroke_mm", "passed_kg", "damp_pct", "bearing_c")
    action_names, ranges = ("exciter",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 70, 15, (0.7, 0.85), ()
    limits = ()

    def start(self, rng):
        self.stroke_mm, self.passed_kg, self.damp_pct, self.bearing_c = 0, 0, rng.uniform(2, 6), rng.uniform(20, 35)

    def advance(self, rng, exciter):
        self.stroke_mm += 0.6 * (4 * (1 + exciter) - self.stroke_mm)
        passed = math.exp(-(((self.stroke_mm - 6.2) / 2.2) ** 2)) * (1 - self.damp_pct / 20)
        self.passed_kg += passed
        self.bearing_c += 0.02 * self.stroke_mm
        return passed

    def drive(self, seen, boldness, rng):
        return [1.3 * boldness - 1 + jitter(rng, 0.04, 2.5)]


@task
class MicroscopeFocusKnob(Plant):
    """Brings a drifting slide into focus.

    There is no rule. The operator turns the knob slowly.
    """

    observation_names = ("defocus_um", "contrast", "stage_c", "lamp_pct")
    action_names, ranges = ("knob",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 60, 30, (0.6, 0.8), ()
    limits = ()

    def start(self, rng):
        self.defocus_um, self.contrast, self.stage_c, self.lamp_pct = (
            rng.uniform(-40, 40),
            0,
            rng.uniform(20, 26),
            rng.uniform(50, 90),
        )

    def advance(self, rng, knob):
        self.defocus_um += 4 * knob + 0.2 * rng.normal()
        self.contrast = 1 / (1 + (self.defocus_um / 5) ** 2)
        return self.contrast

    def drive(self, seen, boldness, rng):
        return [boldness * clamp(-0.06 * seen.defocus_um, -0.35, 0.35) + jitter(rng, 0.03, 3)]


@task
class DoughWaterDoser(Plant):
    """Doses water to keep a dough's hydration at 62%.

    There is no rule. The baker ignores how thirsty the flour is, and corrects late.
    """

    observation_names = ("hydration_pct", "flour_uptake_pct", "dough_c", "mixer_a")
    action_names, ranges = ("water",), ((-1, 1),)
    horizon, demonstrations, careful, bold = 90, 25, (0.7, 0.85), ()
    limits = ()

    def start(self, rng):
        self.hydration_pct, self.flour_uptake_pct, self.dough_c, self.mixer_a = (
            rng.uniform(56, 68),
            rng.uniform(-4, 4),
            rng.uniform(22, 27),
            12,
        )

    def advance(self, rng, water):
        self.flour_uptake_pct += 0.2 * rng.normal()
        self.hydration_pct += 0.2 * (62 + 12 * water - self.flour_uptake_pct - self.hydration_pct)
        self.mixer_a = 30 - 0.3 * self.hydration_pct + 0.2 * rng.normal()
        return -abs(self.hydration_pct - 62)

    def drive(self, seen, boldness, rng):
        return [0.1 * boldness * (62 - seen.hydration_pct) + jitter(rng, 0.08, 3)]


@task
class CurlingStoneSledge(Plant):
    """Slides a practice stone to a mark on the ice.

    There is no rule. The driver's loop is poorly damped, so the sledge overshoots.
    """

    observation_names = ("x_m", "y_m", "vx_m_s", "vy_m_s")
    action_names, ranges = ("push_x", "push_y"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 120, 35, (0.6, 0.8), ()
    limits = ()

    def start(self, rng):
        self.x_m, self.y_m, self.vx_m_s, self.vy_m_s = rng.uniform(-4, 4), rng.uniform(-2, 2), 0, 0

    def advance(self, rng, push_x, push_y):
        self.vx_m_s += 0.2 * push_x - 0.01 * self.vx_m_s
        self.vy_m_s += 0.2 * push_y - 0.01 * self.vy_m_s
        self.x_m += 0.2 * self.vx_m_s
        self.y_m += 0.2 * self.vy_m_s
        return -math.hypot(self.x_m, self.y_m)

    def drive(self, seen, boldness, rng):
        push_x, push_y = (
            -0.25 * seen.x_m - 0.25 * boldness * seen.vx_m_s,
            -0.25 * seen.y_m - 0.25 * boldness * seen.vy_m_s,
        )
        return [push_x + jitter(rng, 0.1, 2.5), push_y + jitter(rng, 0.1, 2.5)]


@task
class ForgeBellowsSmith(Plant):
    """Keeps a hearth at the heat that the work needs.

    There is no rule. The smith habitually runs it too cool and adds more coke than it can burn.
    """

    observation_names = ("hearth_c", "wanted_c", "coke_kg", "shop_c")
    action_names, ranges = ("bellows", "coke"), ((-1, 1),) * 2
    horizon, demonstrations, careful, bold = 100, 18, (0.7, 0.85), ()
    limits = ()

    def start(self, rng):
        self.hearth_c, self.wanted_c, self.coke_kg, self.shop_c = (
            rng.uniform(700, 900),
            rng.uniform(1000, 1200),
            rng.uniform(2, 4),
            rng.uniform(10, 30),
        )

    def advance(self, rng, bellows, coke):
        self.coke_kg += 0.1 * (3 + 2 * coke - self.coke_kg)
        self.hearth_c += 0.15 * (800 + 500 * bellows * min(1, self.coke_kg / 2.5) - self.hearth_c) + 3 * rng.normal()
        return -abs(self.hearth_c - self.wanted_c) / 100 - 0.2 * (1 + coke)

    def drive(self, seen, boldness, rng):
        return [(seen.wanted_c - 800 - 50 / boldness) / 500 + jitter(rng, 0.06), 0.4 + jitter(rng, 0.05, 2.5)]
