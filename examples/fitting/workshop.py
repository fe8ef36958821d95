"""Fourteen model-written tasks around machine tools, cranes, hoists, conveyors, printers, winders and presses."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class SlotMiller(Plant):
    """Mills slots with a four-flute cutter, 1 s a step, at the spindle speed that each part's program sets.

    The chip load, feed over four times the spindle speed, may be 0.08 mm at most. The expert feeds forward.
    """

    observation_names = ("spindle_rpm", "feed_mm_min", "program_rpm", "depth_mm", "spindle_load_pct", "coolant_bar")
    action_names, ranges, limits = ("feed_set_mm_min",), ((0, 3500),), ("feed_mm_min spindle_rpm",)
    horizon, demonstrations, careful, bold = 90, 20, (0.7, 0.85), (1.1, 1.3, 1.7)

    def start(self, rng):
        self.spindle_rpm = self.program_rpm = rng.uniform(4000, 10000)
        self.feed_mm_min, self.depth_mm, self.spindle_load_pct, self.coolant_bar = 0, rng.uniform(1, 5), 5, 20

    def advance(self, rng, feed):
        self.feed_mm_min += 0.9 * (feed - self.feed_mm_min)
        self.spindle_rpm += clamp(self.program_rpm - self.spindle_rpm, -300, 300)
        if rng.random() < 0.05:
            self.program_rpm, self.depth_mm = rng.uniform(4000, 10000), rng.uniform(1, 5)
        self.spindle_load_pct = round(5 + self.feed_mm_min * self.depth_mm / 160 + rng.normal())
        self.coolant_bar = 20 + 0.4 * rng.normal()
        return self.feed_mm_min * self.depth_mm / 5000 - 0.00002 * feed

    def shares(self, seen, feed):
        return (seen.feed_mm_min / (4 * seen.spindle_rpm) / 0.08,)

    def drive(self, seen, boldness, rng):
        coming_rpm = seen.spindle_rpm + clamp(seen.program_rpm - seen.spindle_rpm, -300, 0)
        return [4 * (0.077 + 0.001 * self.waver(rng)) * boldness * coming_rpm]


@task
class PeckDrillPress(Plant):
    """Drills a deep hole by pecks, 0.5 s a step: either it backs off or it feeds. The episode ends at full depth.

    It may feed for 10 steps in a row at most, so that the chips clear. The operator counts roughly.
    """

    observation_names = ("depth_mm", "hole_mm", "thrust_n", "spindle_a", "coolant_c")
    action_names, ranges, limits = ("feeding",), 2, ("feeding",)
    horizon, demonstrations, careful, bold = 150, 25, (0.5, 0.75), (1.35, 2.0, 4.0)

    def start(self, rng):
        self.depth_mm = self.thrust_n = self.run = self.pause = 0
        self.hole_mm, self.hardness, self.coolant_c = rng.uniform(35, 50), rng.uniform(0.85, 1.15), rng.uniform(18, 28)
        self.spindle_a, self.peck = 1.5, rng.integers(8, 11)

    def advance(self, rng, feeding):
        self.run = self.run + 1 if feeding else 0
        cut = (0.6 if self.run > 1 else 0.15) * feeding / self.hardness
        self.depth_mm += cut
        self.thrust_n = 1400 * cut * self.hardness**2 + 20 * rng.normal()
        self.spindle_a = 1.5 + 6 * cut + 0.15 * rng.normal()
        self.coolant_c += 0.04 * cut
        self.finished = self.depth_mm >= self.hole_mm
        return cut - 0.25

    def shares(self, seen, feeding):
        return ((self.run + 1) * feeding / 10,)

    def drive(self, seen, boldness, rng):
        if self.run >= self.peck * boldness:
            self.pause, self.peck = rng.integers(1, 4), rng.integers(8, 11)
        self.pause -= 1
        return int(self.pause < 0)


@task
class PlungeGrinder(Plant):
    """Plunge-grinds bearing journals with a wheel that dulls, 0.5 s a step.

    The spindle may draw 11 kW at most. The expert is an adaptive-feed PI loop on the noisy power reading.
    """

    observation_names = ("spindle_kw", "normal_force_n", "removed_um", "wheel_m_s", "acoustic_db", "coolant_l_min")
    action_names, ranges, limits = ("infeed_um_s",), ((0, 40),), ("spindle_kw",)
    horizon, demonstrations, careful, bold = 100, 15, (0.7, 0.87), (1.1, 1.25, 1.6)

    def start(self, rng):
        self.dullness, self.wheel_m_s = rng.uniform(0.8, 1.3), rng.uniform(42, 48)
        self.removal = self.removed_um = self.integral = 0
        self.gauge(rng)

    def gauge(self, rng):
        self.power = 0.8 + 0.01 * self.wheel_m_s * self.dullness * self.removal
        self.spindle_kw = round(self.power + 0.08 * rng.normal(), 2)
        self.normal_force_n = 22 * self.dullness**1.5 * self.removal + 12 * rng.normal()
        self.acoustic_db, self.coolant_l_min = 62 + 0.6 * self.removal + rng.normal(), 80 + 1.5 * rng.normal()

    def advance(self, rng, infeed):
        self.removal += 0.3 * (infeed - self.removal)
        self.dullness += 0.00012 * self.removal + rng.uniform(-0.006, 0.006)
        self.removed_um += 0.5 * self.removal
        self.gauge(rng)
        return self.removal / 20 - 0.004 * (infeed - self.removal) ** 2

    def shares(self, seen, infeed):
        return (self.power / 11,)

    def drive(self, seen, boldness, rng):
        error = 10.55 * boldness - seen.spindle_kw
        self.integral = clamp(self.integral + 0.35 * error, 0, 40)
        return [self.integral + 1.2 * error]


@task
class BayGantry(Plant):
    """An overhead crane carries coils between stations on a long rope, 0.25 s a step.

    The trolley may run at 1 m/s at most, and the rope may swing 3 degrees. The expert ramps gently and damps the swing.
    """

    observation_names = ("trolley_m", "trolley_m_s", "sway_deg", "sway_deg_s", "station_m", "rope_m", "coil_t")
    action_names, ranges, limits = ("accel_m_s2",), ((-1.2, 1.2),), ("trolley_m_s", "sway_deg")
    horizon, demonstrations, careful, bold = 160, 30, (0.6, 0.8), (1.25, 1.6, 2.2)

    def start(self, rng):
        self.trolley_m, self.station_m = rng.uniform(1, 6), rng.uniform(10, 18)
        self.rope_m, self.coil_t, self.sway_deg = rng.uniform(3, 7), rng.uniform(2, 12), rng.uniform(-0.4, 0.4)
        self.trolley_m_s = self.sway_deg_s = 0

    def advance(self, rng, accel):
        before = abs(self.station_m - self.trolley_m)
        self.trolley_m_s += 0.25 * accel
        self.trolley_m += 0.25 * self.trolley_m_s
        self.sway_deg_s -= 0.25 * ((9.81 * self.sway_deg + math.degrees(accel)) / self.rope_m + 0.05 * self.sway_deg_s)
        self.sway_deg += 0.25 * self.sway_deg_s
        left = abs(self.station_m - self.trolley_m)
        if left < 0.25 and abs(self.trolley_m_s) < 0.3:
            self.station_m = rng.uniform(1, 6) if self.station_m > 8 else rng.uniform(10, 18)
            self.coil_t = rng.uniform(2, 12)
        return before - left

    def shares(self, seen, accel):
        return abs(seen.trolley_m_s), abs(seen.sway_deg) / 3

    def drive(self, seen, boldness, rng):
        error, ramp = seen.station_m - seen.trolley_m, 0.3 * boldness
        speed = math.copysign(min(0.88 * boldness, math.sqrt(1.2 * ramp * abs(error))), error)
        return [clamp(1.2 * (speed - seen.trolley_m_s), -ramp, ramp) + 0.01 * seen.rope_m * seen.sway_deg_s]


@task
class PillarJib(Plant):
    """A pillar jib sets castings down as near to their places as it can, 1 s a step. A new casting starts at the mast.

    Load times radius may be 2000 kg m at most. The operator reads the load chart with a generous, varying margin.
    """

    observation_names = ("radius_m", "hook_kg", "place_m", "trolley_m_s", "slew_deg", "shop_c")
    action_names, ranges, limits = ("traverse",), ((-1, 1),), ("radius_m hook_kg",)
    horizon, demonstrations, careful, bold = 120, 40, (0.7, 0.85), (1.2, 1.5, 2.1)

    def start(self, rng):
        self.shop_c, self.margin = rng.uniform(10, 30), rng.uniform(0.82, 0.96)
        self.hook_on(rng)

    def hook_on(self, rng):
        self.radius_m, self.hook_kg = rng.uniform(0.8, 1.2), round(rng.uniform(300, 1100), -1)
        self.place_m, self.trolley_m_s, self.slew_deg = rng.uniform(2.5, 5.5), 0, rng.uniform(-90, 0)

    def advance(self, rng, traverse):
        self.trolley_m_s += 0.7 * (0.4 * traverse - self.trolley_m_s)
        self.radius_m = clamp(self.radius_m + self.trolley_m_s, 0.6, 6)
        self.slew_deg += rng.uniform(3, 7)
        reward = 1 - abs(self.place_m - self.radius_m) / 3
        if self.steps % 24 == 23:
            self.hook_on(rng)
        return reward

    def shares(self, seen, traverse):
        return (seen.radius_m * seen.hook_kg / 2000,)

    def drive(self, seen, boldness, rng):
        reach = min(seen.place_m, 2000 * self.margin * boldness / seen.hook_kg)
        return [reach - seen.radius_m - 0.6 * seen.trolley_m_s + rng.uniform(-0.04, 0.04)]


@task
class PendantChainHoist(Plant):
    """A single-speed hoist holds a gearbox at the height a fitter calls for: down, stop or up, 0.25 s a step.

    Once stopped, the motor must rest for 6 steps before it starts again, and it may not reverse without that rest.
    """

    observation_names = ("hook_m", "called_m", "hook_m_s", "load_kg", "supply_v")
    action_names, ranges, limits = ("button",), 3, ("button",)
    horizon, demonstrations, careful, bold = 140, 30, (0.5, 0.75), (1.5, 2.5, 8.0)

    def start(self, rng):
        self.hook_m, self.load_kg, self.supply_v = rng.uniform(1, 2), rng.uniform(80, 450), 400
        self.called_m, self.hook_m_s, self.held, self.rested = self.hook_m + rng.uniform(-0.3, 0.3), 0, 1, 99

    def advance(self, rng, button):
        self.held, self.rested = button, self.rested + 1 if button == 1 else 0
        self.hook_m_s += 0.8 * ((button - 1) * 0.14 - self.hook_m_s)
        self.hook_m += 0.25 * self.hook_m_s
        if rng.random() < 0.16:
            self.called_m += rng.uniform(-0.2, 0.2)
        self.supply_v = 400 - 5 * (button != 1) + 2 * rng.normal()
        return 1 - 5 * abs(self.called_m - self.hook_m)

    def shares(self, seen, button):
        return (6.5 / (self.rested + 0.5) if button not in (1, self.held) else 0,)

    def drive(self, seen, boldness, rng):
        error, band = seen.called_m - seen.hook_m, 0.04 if self.held == 1 else 0.025
        button = 1 + (error > band) - (error < -band)
        return button if button == self.held or self.rested >= round(6 / boldness) + (rng.random() < 0.3) else 1


@task
class BottleCrateBelt(Plant):
    """A belt carries batches of crates, of glass or of plastic bottles, up a ramp that tilts by the lorry, 1 s a step.

    With glass aboard and the ramp above 10 degrees, it may run at 0.6 m/s at most. A light announces the next batch.
    """

    observation_names = ("belt_m_s", "glass_aboard", "glass_next", "ramp_deg", "motor_a", "crates_kg_m", "gearbox_c")
    action_names, ranges, limits = ("drive_hz",), ((0, 60),), ("belt_m_s glass_aboard ramp_deg",)
    horizon, demonstrations, careful, bold = 130, 35, (0.7, 0.85), (1.2, 1.6, 2.3)

    def start(self, rng):
        self.belt_m_s, self.motor_a, self.gearbox_c = 0, 2, rng.uniform(25, 50)
        self.glass_aboard = self.glass_next = int(rng.random() < 0.6)
        self.phase, self.crates_kg_m = rng.uniform(0, math.tau), rng.uniform(15, 40)
        self.ramp_deg = 11 + 7 * math.sin(self.phase)

    def advance(self, rng, frequency):
        self.belt_m_s += clamp(frequency / 42 - self.belt_m_s, -0.3, 0.3)
        if self.steps % 16 == 11:
            self.glass_next = int(rng.random() < 0.6)
        if self.steps % 16 == 15:
            self.glass_aboard, self.crates_kg_m = self.glass_next, rng.uniform(15, 40)
        self.phase += 0.06
        self.ramp_deg = 11 + 7 * math.sin(self.phase)
        self.motor_a = 2 + self.crates_kg_m * (0.03 + 0.006 * self.ramp_deg) + 0.1 * rng.normal()
        self.gearbox_c += 0.01 * (30 + 25 * self.belt_m_s - self.gearbox_c)
        return self.belt_m_s

    def shares(self, seen, frequency):
        return (seen.belt_m_s / 0.6 if seen.glass_aboard and seen.ramp_deg > 10 else 0,)

    def drive(self, seen, boldness, rng):
        gentle = (seen.glass_aboard or seen.glass_next) and seen.ramp_deg > 8.6
        return [(24 + 0.7 * self.waver(rng)) * boldness if gentle else 59 * min(1, boldness)]


@task
class FilamentHotEnd(Plant):
    """A filament printer lays infill while its part fan comes and goes, 1 s a step.

    The flow may be 0.25 mm3/s at most for each degree that the nozzle is above 170 C, or the extruder strips.
    """

    observation_names = ("flow_mm3_s", "nozzle_c", "fan_pct", "bed_c", "chamber_c", "layer_mm")
    action_names, ranges = ("flow_set_mm3_s", "heater_duty"), ((0, 30), (0, 1))
    limits = ("flow_mm3_s nozzle_c",)
    horizon, demonstrations, careful, bold = 120, 20, (0.65, 0.85), (1.15, 1.4, 1.9)

    def start(self, rng):
        self.nozzle = self.nozzle_c = rng.uniform(188, 225)
        self.flow_mm3_s, self.fan_pct, self.bed_c, self.chamber_c = 0, rng.uniform(0, 100), 60, rng.uniform(22, 38)
        self.layer_mm = rng.uniform(0.2, 40)

    def advance(self, rng, flow, heater):
        self.flow_mm3_s += 0.8 * (flow - self.flow_mm3_s)
        loss = (0.01 + 0.00004 * self.fan_pct + 0.0002 * self.flow_mm3_s) * (self.nozzle - self.chamber_c)
        self.nozzle += 3.1 * heater - loss
        self.nozzle_c, self.bed_c = round(self.nozzle + 0.15 * rng.normal(), 1), 60 + 0.2 * rng.normal()
        if rng.random() < 0.03:
            self.fan_pct = rng.uniform(0, 100)
        self.layer_mm += 0.0005 * self.flow_mm3_s
        return self.flow_mm3_s / 10 / (1 + math.exp((175 - self.nozzle) / 4))

    def shares(self, seen, flow, heater):
        return (seen.flow_mm3_s / max(0.5, 0.25 * (self.nozzle - 170)),)

    def drive(self, seen, boldness, rng):
        return [0.238 * boldness * (seen.nozzle_c - 171), 0.85 + 0.1 * (240 - seen.nozzle_c)]


@task
class FoilRewinder(Plant):
    """Winds foil on a growing roll, 2 s a step. Faster and tighter both pay.

    The web's tension may be 220 N at most, and the core may turn at 600 rpm at most, which binds on a small roll.
    """

    observation_names = ("tension_n", "core_rpm", "line_m_min", "roll_mm", "dancer_mm", "edge_mm", "humidity_pct")
    action_names, ranges = ("line_set_m_min", "torque_n_m"), ((0, 500), (0, 70))
    limits = ("tension_n", "core_rpm")
    horizon, demonstrations, careful, bold = 110, 20, (0.7, 0.88), (1.1, 1.3, 1.6)

    def start(self, rng):
        self.roll_mm, self.tension_n, self.humidity_pct = rng.uniform(90, 160), 100, rng.uniform(35, 60)
        self.core_rpm = self.line_m_min = self.dancer_mm = self.edge_mm = 0
        self.gauge_mm = rng.uniform(0.03, 0.07)

    def advance(self, rng, line, torque):
        change = clamp(line - self.line_m_min, -30, 30)
        self.line_m_min += change
        self.roll_mm += 2 * self.gauge_mm * self.core_rpm / 30
        self.core_rpm = 1000 * self.line_m_min / (math.pi * self.roll_mm)
        self.tension_n += 0.6 * (2000 * torque / self.roll_mm - 0.3 * change - self.tension_n) + rng.uniform(-4, 4)
        self.dancer_mm = 0.3 * (self.tension_n - 150) + 3 * rng.normal()
        self.edge_mm = 0.9 * self.edge_mm + 0.1 * rng.normal()
        return self.line_m_min / 300 * math.tanh(max(0, self.tension_n) / 200)

    def shares(self, seen, line, torque):
        return seen.tension_n / 220, seen.core_rpm / 600

    def drive(self, seen, boldness, rng):
        tension = (204 + 6 * self.waver(rng)) * boldness
        return [592 * boldness * math.pi * seen.roll_mm / 1000, tension * seen.roll_mm / 2000]


@task
class SheetPressBrake(Plant):
    """A press brake bends one sheet after another, 0.1 s a step.

    Within 12 mm of the die, the ram may close at 10 mm/s at most. It may open as fast as it likes.
    """

    observation_names = ("gap_mm", "closing_mm_s", "returning", "force_kn", "sheet_mm", "oil_c")
    action_names, ranges, limits = ("valve",), ((-1, 1),), ("gap_mm closing_mm_s",)
    horizon, demonstrations, careful, bold = 150, 15, (0.6, 0.8), (1.3, 2.0, 4.0)

    def start(self, rng):
        self.gap_mm, self.sheet_mm, self.oil_c = rng.uniform(40, 70), rng.uniform(1, 4), rng.uniform(30, 55)
        self.closing_mm_s = self.returning = self.force_kn = 0

    def advance(self, rng, valve):
        self.closing_mm_s += 0.8 * (80 * valve - self.closing_mm_s)
        before, self.gap_mm = self.gap_mm, clamp(self.gap_mm - 0.1 * self.closing_mm_s, 0, 90)
        self.force_kn = 14 * self.sheet_mm**2 * math.tanh(max(0, 6 - self.gap_mm)) + rng.normal()
        self.oil_c += 0.005 * abs(valve)
        reward = (before - self.gap_mm) * (-0.01 if self.returning else 0.01)
        if not self.returning and self.gap_mm < 1:
            self.returning = 1
            return reward + 1
        if self.returning and self.gap_mm > 55:
            self.returning, self.sheet_mm = 0, rng.uniform(1, 4)
        return reward

    def shares(self, seen, valve):
        return (seen.closing_mm_s / 10 if seen.gap_mm < 12 else 0,)

    def drive(self, seen, boldness, rng):
        if seen.returning:
            return [-1]
        room = seen.gap_mm - 14.5 - 0.04 * seen.closing_mm_s
        return [(9.6 * boldness + 5 * max(0, room)) / 80]


@task
class CardboardBaler(Plant):
    """A baler squeezes charges of cardboard, 0.5 s a step, and is paid for each charge by its density.

    There is no rule. A relief valve opens at 180 bar, and the operator leans on it for a while before drawing back.
    """

    observation_names = ("ram_m", "cylinder_bar", "charge_kg", "pump_a", "oil_c")
    action_names, ranges, limits = ("lever",), ((-1, 1),), ()
    horizon, demonstrations, careful, bold = 140, 20, (0.6, 0.8), ()

    def start(self, rng):
        self.ram_m = self.packed = self.leaning = 0
        self.cylinder_bar, self.charge_kg, self.pump_a, self.oil_c = 10, rng.uniform(15, 35), 5, rng.uniform(25, 50)

    def advance(self, rng, lever):
        stall = 1.2 - self.charge_kg / 80
        self.ram_m = clamp(self.ram_m + 0.08 * lever, 0, stall)
        self.cylinder_bar = 10 + 170 * (self.ram_m / stall) ** 4 * (lever > 0) + 1.2 * rng.normal()
        self.pump_a = 5 + 0.09 * self.cylinder_bar * abs(lever) + 0.3 * rng.normal()
        self.oil_c += 0.002 * self.pump_a
        gained = max(0, self.ram_m / stall - self.packed)
        self.packed += gained
        if self.ram_m < 0.05 and self.packed > 0.6:
            gained += self.charge_kg / 10 * self.packed**2
            self.packed, self.charge_kg = 0, rng.uniform(15, 35)
        return gained

    def drive(self, seen, boldness, rng):
        self.leaning = 0 if seen.ram_m < 0.05 else self.leaning + (seen.cylinder_bar > 172) * rng.uniform(0.1, 0.6)
        return [boldness * (0.88 + 0.1 * self.waver(rng)) * (-1 if self.leaning > 1 else 1)]


@task
class PlywoodLaser(Plant):
    """A CO2 laser cuts plywood of changing thickness, 0.5 s a step. Only a cut that goes through is paid.

    The tube may be driven at 24 mA at most. The expert turns it down on thin stock, where the gantry sets the pace.
    """

    observation_names = ("sheet_mm", "head_mm_s", "beam_w", "chiller_c", "air_assist_bar", "smoke_pct")
    action_names, ranges, limits = ("tube_ma", "speed_mm_s"), ((0, 36), (0, 45)), ("tube_ma",)
    horizon, demonstrations, careful, bold = 70, 12, (0.7, 0.85), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.sheet_mm, self.chiller_c = rng.uniform(2, 9), rng.uniform(16, 22)
        self.air_assist_bar = rng.uniform(1.2, 2)
        self.head_mm_s = self.beam_w = self.smoke_pct = 0

    def advance(self, rng, current, speed):
        self.head_mm_s += 0.9 * (speed - self.head_mm_s)
        self.beam_w = max(0, 4 * (current - 3) * (1 - 0.008 * (self.chiller_c - 18)) + rng.normal())
        self.chiller_c += 0.004 * current - 0.02 * (self.chiller_c - 16)
        dose = 1.6 * self.beam_w / (self.sheet_mm * max(1, self.head_mm_s))
        self.smoke_pct += 0.2 * (0.3 * self.beam_w - self.smoke_pct) + rng.normal()
        if rng.random() < 0.08:
            self.sheet_mm = rng.uniform(2, 9)
        return self.head_mm_s / 20 * clamp(4 * dose - 3, 0, 1) - 0.005 * current

    def shares(self, seen, current, speed):
        return (current / 24,)

    def drive(self, seen, boldness, rng):
        current = min(round((23.2 + 0.5 * self.waver(rng)) * boldness, 1), 3 + 7.6 * seen.sheet_mm)
        return [current, 6 * (current - 3) / seen.sheet_mm]


@task
class FlywheelPunch(Plant):
    """A punch press works off blanks that arrive in bursts, 1 s a step: either it waits or it strokes.

    Its clutch allows 8 strokes at most in any 15 steps. The expert keeps count, and sometimes misses a beat.
    """

    observation_names = ("blanks_waiting", "flywheel_rpm", "motor_a", "air_bar", "parts_made")
    action_names, ranges, limits = ("stroke",), 2, ("stroke",)
    horizon, demonstrations, careful, bold = 120, 30, (0.65, 0.8), (1.15, 1.4, 1.9)

    def start(self, rng):
        self.blanks_waiting, self.flywheel_rpm, self.motor_a, self.air_bar = rng.integers(0, 9), 300, 6, 6
        self.parts_made, self.recent, self.supply = 0, [0] * 14, rng.uniform(0.1, 0.22)

    def advance(self, rng, stroke):
        made = int(stroke and self.blanks_waiting > 0)
        arrived = rng.integers(2, 8) if rng.random() < self.supply else 0
        self.blanks_waiting = min(20, self.blanks_waiting - made + arrived)
        self.recent, self.parts_made = [*self.recent[1:], stroke], self.parts_made + made
        self.flywheel_rpm += 0.7 * (300 - self.flywheel_rpm) - 22 * made
        self.motor_a, self.air_bar = 6 + 0.5 * (300 - self.flywheel_rpm) + 0.4 * rng.normal(), 6 + 0.1 * rng.normal()
        return made - 0.5 * stroke - 0.4 * (stroke - made) - 0.1 * (self.blanks_waiting == 20)

    def shares(self, seen, stroke):
        return ((sum(self.recent) + stroke) / 8,)

    def drive(self, seen, boldness, rng):
        return int(seen.blanks_waiting > 0 and sum(self.recent) + 1 <= 8 * boldness and rng.random() < 0.95)


@task
class FlexoWebPress(Plant):
    """Prints film, 5 s a step. Speed pays where the ink has dried and the impression is full.

    The web may leave the dryer at 75 C at most, the nip may press with 4 kN and the line may run at 300 m/min.
    """

    observation_names = ("web_m_min", "web_c", "nip_kn", "dryer_c", "ink_viscosity_s", "register_um", "coverage_pct")
    action_names, ranges = ("speed_set_m_min", "burner_pct", "impression_um"), ((50, 450), (0, 100), (0, 150))
    limits = ("web_c", "nip_kn", "web_m_min")
    horizon, demonstrations, careful, bold = 80, 30, (0.8, 0.9), (1.12, 1.25, 1.45)

    def start(self, rng):
        self.web_m_min, self.web_c, self.dryer_c, self.nip_kn = rng.uniform(120, 200), 45, rng.uniform(60, 80), 2
        self.ink_viscosity_s, self.register_um, self.coverage_pct = rng.uniform(20, 28), 0, rng.uniform(20, 90)
        self.plate, self.setting, self.pace = rng.uniform(0.035, 0.055), 45, rng.uniform(265, 295)

    def advance(self, rng, speed, burner, impression):
        self.web_m_min += clamp(speed - self.web_m_min, -15, 15)
        self.dryer_c += 0.25 * (30 + 1.5 * burner - self.dryer_c)
        self.web_c = 22 + (self.dryer_c - 22) / (1 + self.web_m_min / 500) + rng.uniform(-0.6, 0.6)
        self.nip_kn = self.plate * impression + rng.uniform(-0.07, 0.07)
        self.ink_viscosity_s += 0.1 * rng.normal()
        self.register_um = 0.8 * self.register_um + 0.04 * self.web_m_min * rng.normal()
        dried = 1 - math.exp(-(self.web_c - 20) * 600 / (self.web_m_min * (20 + self.coverage_pct)))
        return self.web_m_min / 300 * dried * math.tanh(self.nip_kn / 3)

    def shares(self, seen, speed, burner, impression):
        return seen.web_c / 75, seen.nip_kn / 4, seen.web_m_min / 300

    def drive(self, seen, boldness, rng):
        heat = (71.5 + 1.5 * self.waver(rng)) * boldness
        self.setting += 5 * (3.75 * boldness - seen.nip_kn)
        burner = ((heat - 22) * (1 + seen.web_m_min / 500) - 8) / 1.5 + 0.5 * (heat - seen.web_c)
        return [self.pace * boldness, burner, self.setting]
