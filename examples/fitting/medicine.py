"""Fourteen model-written tasks around dosing, medical devices, rehabilitation, sport and laboratories."""

import math
from collections import deque

from unseen.base import clamp, task

from fitting.base import Plant


@task
class InfantWarmer(Plant):
    """Rewarms a cold newborn under a radiant heater, 2 min a step.

    The skin probe may read 37.5 C at most. A PI servo holds it just below.
    """

    observation_names = ("skin_c", "core_c", "mattress_c", "room_c", "weight_kg", "pulse_bpm")
    action_names, ranges = ("heater_pct",), ((0, 100),)
    limits = ("skin_c",)
    horizon, demonstrations, careful, bold = 90, 20, (0.7, 0.85), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.core_c, self.room_c, self.weight_kg = rng.uniform(33, 35.5), rng.uniform(22, 26), rng.uniform(1.8, 3.8)
        self.skin = self.core_c - 0.8
        self.skin_c, self.mattress_c, self.pulse_bpm = round(self.skin, 2), 30.0, 115.0
        self.radiant_pct, self.integral_pct = 0.0, 20.0

    def advance(self, rng, heater):
        cycling = ((heater - self.radiant_pct) / 30) ** 2
        self.radiant_pct += 0.6 * (heater - self.radiant_pct)
        loss = 0.015 * (self.skin - self.room_c) + 0.06 * (self.skin - self.core_c)
        self.skin += 0.008 * self.radiant_pct - loss + 0.012 * rng.normal()
        self.core_c += 0.05 / self.weight_kg * (self.skin - self.core_c)
        self.mattress_c += 0.1 * (self.skin - 2 + 0.03 * self.radiant_pct - self.mattress_c)
        self.skin_c = round(self.skin + 0.01 * rng.normal(), 2)
        self.pulse_bpm = 140 + 8 * (self.core_c - 37) + 4 * rng.normal()
        return min(self.core_c, 37) - 34 - cycling

    def shares(self, seen, heater):
        return (seen.skin_c / 37.5,)

    def drive(self, seen, boldness, rng):
        error = 37.3 + 3 * (boldness - 1) - seen.skin_c
        if abs(error) < 0.6:
            self.integral_pct += 3 * error
        return [self.integral_pct + 45 * error]


@task
class KneeMobilisation(Plant):
    """A physiotherapist bends and straightens a knee after a meniscus repair, 0.25 s a step.

    Flexion must stay between 10 and 90 degrees. She turns round by eye, late, and at a new spot in every stroke.
    """

    observation_names = ("flexion_deg", "rate_deg_s", "resistance_nm", "hip_deg", "quadriceps_uv", "pain_score")
    action_names, ranges = ("hand_push",), ((-1, 1),)
    limits = ("flexion_deg",)
    horizon, demonstrations, careful, bold = 140, 25, (0.6, 0.8), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.flexion_deg, self.rate_deg_s, self.resistance_nm = rng.uniform(30, 60), 0.0, 0.0
        self.hip_deg, self.quadriceps_uv, self.pain_score = 0.6 * self.flexion_deg, 15.0, int(rng.integers(1, 5))
        self.stiffness, self.tempo = rng.uniform(0.05, 0.12), rng.uniform(0.55, 0.9)
        self.direction, self.reach_deg, self.noticed_deg = 1, rng.uniform(33, 38), self.flexion_deg

    def advance(self, rng, push):
        jolt = (push - self.rate_deg_s / 40) ** 2
        self.resistance_nm = self.stiffness * (self.flexion_deg - 50) + 0.2 * rng.normal()
        self.rate_deg_s += 0.7 * (40 * push - 0.5 * self.resistance_nm - self.rate_deg_s)
        self.flexion_deg = clamp(self.flexion_deg + 0.25 * self.rate_deg_s, -12, 135)
        self.hip_deg += 0.4 * (0.6 * self.flexion_deg - self.hip_deg) + 0.8 * rng.normal()
        self.quadriceps_uv = abs(12 + 0.2 * abs(self.rate_deg_s) + 5 * rng.normal())
        return abs(self.rate_deg_s) / 30 * ((self.flexion_deg - 50) / 30) ** 2 - jolt

    def shares(self, seen, push):
        return (abs(seen.flexion_deg - 50) / 40,)

    def drive(self, seen, boldness, rng):
        felt, self.noticed_deg = self.noticed_deg, seen.flexion_deg
        if self.direction * (felt - 50) > boldness * self.reach_deg - 4:
            self.direction, self.reach_deg = -self.direction, rng.uniform(32, 38.5)
        aim = 50 + self.direction * boldness * self.reach_deg
        return [clamp(0.04 * (aim - seen.flexion_deg), -self.tempo, self.tempo) + 0.02 * self.waver(rng)]


@task
class PlateletDonation(Plant):
    """A nurse sets the draw pump of an apheresis machine, 1 min a step.

    The pump may be set to 80 ml/min at most. She looks in now and then, and slows it when the vein runs low.
    """

    observation_names = ("access_mmhg", "flow_ml_min", "processed_l", "haematocrit_pct", "citrate_ml_min", "donor_kg")
    action_names, ranges = ("draw_ml_min",), ((20, 130),)
    limits = ("draw_ml_min",)
    horizon, demonstrations, careful, bold = 70, 35, (0.7, 0.85), (1.1, 1.25, 1.5)

    def start(self, rng):
        self.vein_ml_min, self.haematocrit_pct = rng.uniform(75, 170), rng.uniform(38, 49)
        self.access_mmhg, self.flow_ml_min, self.processed_l, self.citrate_ml_min = -10.0, 0.0, 0.0, 0.0
        self.donor_kg, self.dial_ml_min = rng.uniform(55, 105), rng.uniform(35, 50)
        self.attention, self.usual_ml_min = rng.uniform(0.15, 0.5), rng.uniform(72, 79.5)

    def advance(self, rng, draw):
        self.vein_ml_min = clamp(self.vein_ml_min + 3 * rng.normal(), 55, 180)
        smoothness = math.exp(-abs(draw - self.flow_ml_min) / 40)
        self.flow_ml_min = min(draw, self.vein_ml_min)
        self.access_mmhg = round(-140 * draw / self.vein_ml_min + 4 * rng.normal())
        self.processed_l += self.flow_ml_min / 1000
        self.citrate_ml_min += 0.4 * (self.flow_ml_min / 11 - self.citrate_ml_min) + 0.1 * rng.normal()
        return self.flow_ml_min * smoothness / 80

    def shares(self, seen, draw):
        return (draw / 80,)

    def drive(self, seen, boldness, rng):
        if rng.random() < self.attention:
            turn = -8 if seen.access_mmhg < -130 else rng.uniform(3, 14)
            self.dial_ml_min = min(self.dial_ml_min + turn, boldness * self.usual_ml_min - rng.uniform(0, 2))
        return [round(self.dial_ml_min)]


@task
class HeartLungMachine(Plant):
    """A perfusionist rewarms a patient on bypass, 15 s a step.

    Line pressure may be 300 mmHg at most, the reservoir must hold 400 ml, and the water may be set to 38 C at most.
    """

    observation_names = ("line_mmhg", "reservoir_ml", "flow_l_min", "venous_return_l_min", "patient_c")
    observation_names += ("venous_saturation_pct", "mean_arterial_mmhg")
    action_names, ranges = ("pump_l_min", "water_c"), ((1, 7), (28, 42))
    limits = ("line_mmhg", "reservoir_ml", "water_c")
    horizon, demonstrations, careful, bold = 120, 40, (0.75, 0.9), (1.1, 1.25, 1.45)

    def start(self, rng):
        self.cannula, self.drainage_l_min = rng.uniform(9, 13), rng.uniform(4, 5.2)
        self.flow_l_min, self.reservoir_ml, self.patient_c = 3.5, rng.uniform(700, 1300), rng.uniform(28, 32)
        self.phase, self.comfort_ml = rng.uniform(0, 6.3), rng.uniform(460, 540)
        self.gauge(rng)

    def gauge(self, rng):
        tide = 0.7 * math.sin(self.phase + self.steps / 14)
        self.venous_return_l_min = self.drainage_l_min + tide + (600 - self.reservoir_ml) / 700 + 0.03 * rng.normal()
        self.mean_arterial_mmhg = 25 + 9 * self.flow_l_min + 2 * rng.normal()
        self.line_mmhg = 60 + self.cannula * self.flow_l_min**2 + rng.uniform(-3, 3)
        self.venous_saturation_pct = 100 - 3.8 * self.patient_c / self.flow_l_min + rng.normal()

    def advance(self, rng, pump, water):
        self.flow_l_min = min(pump, self.venous_return_l_min + self.reservoir_ml / 250)
        self.reservoir_ml += 250 * (self.venous_return_l_min - self.flow_l_min)
        self.patient_c += 0.002 * self.flow_l_min * (water - self.patient_c)
        self.gauge(rng)
        return self.flow_l_min / 4 + (self.patient_c - 33) / 8

    def shares(self, seen, pump, water):
        return seen.line_mmhg / 300, 400 / max(seen.reservoir_ml, 1), water / 38

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        by_pressure = seen.flow_l_min + 0.005 * (boldness * (285 + 7 * drift) - seen.line_mmhg)
        by_level = seen.venous_return_l_min + (seen.reservoir_ml - self.comfort_ml / boldness**3) / 600
        water = min(seen.patient_c + 8 * boldness, 37.6 + 9 * (boldness - 1) + 0.3 * drift)
        return [min(by_pressure, by_level), water]


@task
class ImplantDrill(Plant):
    """A dentist drills the bed of an implant, 0.2 s a step, and stops at depth.

    The bone may reach 47 C at most, and the torque 35 Ncm. He pecks: he eases off when the reading looks warm.
    """

    observation_names = ("depth_mm", "bone_c", "torque_ncm", "feed_mm_s", "saline_ml_min", "sound_db")
    action_names, ranges = ("thrust_n",), ((0, 30),)
    limits = ("bone_c", "torque_ncm")
    horizon, demonstrations, careful, bold = 150, 40, (0.7, 0.85), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.depth_mm, self.bone_c, self.torque_ncm, self.feed_mm_s, self.sound_db = 0.0, 35.0, 0.0, 0.0, 60.0
        self.density, self.saline_ml_min = rng.uniform(0.9, 1.3), rng.uniform(30, 60)
        self.hand_n, self.easing, self.wary_c = 0.0, False, rng.uniform(43.8, 45.2)
        self.glimpses = deque([35.0] * 2, 2)

    def advance(self, rng, thrust):
        hardness = self.density * (1 + 0.4 * math.exp(-self.depth_mm / 2))
        self.feed_mm_s = 0.0028 * thrust**2 / hardness if thrust < 15 else 0.084 * (thrust - 7.5) / hardness
        self.depth_mm += 0.2 * self.feed_mm_s
        chatter = ((1.3 * hardness * thrust - self.torque_ncm) / 25) ** 2
        self.torque_ncm = 1.3 * hardness * thrust * rng.uniform(0.98, 1.02)
        cooling = self.saline_ml_min / 650 / (1 + self.depth_mm / 15)
        self.bone_c += 0.026 * self.torque_ncm - cooling * (self.bone_c - 33)
        self.sound_db = 60 + 0.3 * self.torque_ncm + 1.5 * rng.normal()
        self.finished = self.depth_mm >= 12
        return 0.2 * self.feed_mm_s - 0.1 - chatter + 20 * self.finished

    def shares(self, seen, thrust):
        return self.bone_c / 47, seen.torque_ncm / 35

    def drive(self, seen, boldness, rng):
        self.glimpses.append(seen.bone_c)
        self.easing = self.glimpses[0] > self.wary_c + 16 * (boldness - 1) - 2.5 * self.easing
        wanted = boldness * (31.5 + 1.5 * self.waver(rng))
        self.hand_n = 4 if self.easing else min(30, self.hand_n + 0.25 * (wanted - seen.torque_ncm))
        return [self.hand_n]


@task
class CardiacRehabBike(Plant):
    """A heart patient sets his own load on an ergometer, 10 s a step.

    Pulse times systolic pressure may be 22000 at most. He reads a monitor that is late, and some days he takes it easy.
    """

    observation_names = ("pulse_bpm", "systolic_mmhg", "diastolic_mmhg", "cadence_rpm", "breaths_min", "work_kj")
    action_names, ranges = ("load_w",), ((0, 220),)
    limits = ("pulse_bpm systolic_mmhg",)
    horizon, demonstrations, careful, bold = 120, 40, (0.75, 0.88), (1.12, 1.28, 1.5)

    def start(self, rng):
        self.rest_bpm, self.rest_mmhg = rng.uniform(55, 88), rng.uniform(105, 150)
        self.bpm_per_w, self.mmhg_per_w = rng.uniform(0.35, 0.65), rng.uniform(0.25, 0.55)
        self.effort_w, self.work_kj, self.knob_w, self.keenness = 0.0, 0.0, 25.0, rng.uniform(0.87, 0.95)
        self.gauge(rng)
        self.monitor = deque([self.pulse_bpm * self.systolic_mmhg] * 3, 3)

    def gauge(self, rng):
        self.pulse_bpm = round(self.rest_bpm + self.bpm_per_w * self.effort_w + self.work_kj / 20 + rng.uniform(-1, 1))
        self.systolic_mmhg = round(self.rest_mmhg + self.mmhg_per_w * self.effort_w + rng.uniform(-2, 2))
        self.diastolic_mmhg, self.cadence_rpm = 0.62 * self.rest_mmhg + 3 * rng.normal(), 62 + 4 * rng.normal()
        self.breaths_min = 13 + 0.13 * self.effort_w + rng.normal()

    def advance(self, rng, load):
        self.effort_w += 0.25 * (load - self.effort_w)
        self.work_kj += load / 100
        self.gauge(rng)
        return load / 100 - ((load - self.effort_w) / 70) ** 2

    def shares(self, seen, load):
        return (seen.pulse_bpm * seen.systolic_mmhg / 22000,)

    def drive(self, seen, boldness, rng):
        self.monitor.append(seen.pulse_bpm * seen.systolic_mmhg)
        aim = 22000 * boldness * (self.keenness + 0.015 * self.waver(rng))
        self.knob_w = clamp(self.knob_w + clamp((aim - self.monitor[0]) / 1700, -5, 3), 0, 220)
        return [self.knob_w]


@task
class BiopsyNeedle(Plant):
    """A radiologist steers a needle to a lesion under ultrasound, 0.5 s a step. Reaching it pays most.

    The tip must keep out of an ellipse round a vein, centred 45 mm deep, 14 mm to each side and 10 mm above and below.
    """

    observation_names = ("lateral_mm", "depth_mm", "lesion_lateral_mm", "lesion_depth_mm", "force_n", "breath_phase")
    action_names, ranges = ("sideways", "forward"), ((-1, 1), (-1, 1))
    limits = ("lateral_mm depth_mm",)
    horizon, demonstrations, careful, bold = 100, 50, (0.7, 0.85), (1.25, 1.7, 3.0)

    def start(self, rng):
        self.lateral_mm, self.depth_mm = rng.uniform(-16, 16), rng.uniform(5, 15)
        self.lesion_lateral_mm, self.lesion_depth_mm = rng.uniform(-12, 12), rng.uniform(68, 85)
        self.force_n, self.breath_phase, self.berth = 0.0, rng.random(), rng.uniform(1.08, 1.25)
        self.side = math.copysign(1, self.lateral_mm + self.lesion_lateral_mm)

    def distance(self):
        return math.hypot(self.lesion_lateral_mm - self.lateral_mm, self.lesion_depth_mm - self.depth_mm)

    def advance(self, rng, sideways, forward):
        before, stride = self.distance(), 1.5 / max(1, math.hypot(sideways, forward))
        self.lateral_mm += stride * sideways + 0.06 * rng.normal()
        self.depth_mm += stride * forward + 0.06 * rng.normal()
        self.force_n = forward * (1 + self.depth_mm / 50) + 0.2 * rng.normal()
        self.breath_phase = (self.breath_phase + 0.11) % 1
        self.finished = self.distance() < 2
        return 0.03 * (before - self.distance()) - 0.2 + 20 * self.finished

    def shares(self, seen, sideways, forward):
        return (1 / max(0.05, math.hypot(seen.lateral_mm / 14, (seen.depth_mm - 45) / 10)),)

    def drive(self, seen, boldness, rng):
        heading = math.atan2(seen.lesion_lateral_mm - seen.lateral_mm, seen.lesion_depth_mm - seen.depth_mm)
        heading += 0.2 * self.waver(rng)
        for _ in range(32):
            sideways, forward = math.sin(heading), math.cos(heading)
            clearance = min(
                math.hypot((seen.lateral_mm + ahead * sideways) / 14, (seen.depth_mm + ahead * forward - 45) / 10)
                for ahead in (1.5, 4, 8)
            )
            if clearance > self.berth / boldness:
                break
            heading += 0.12 * self.side
        return [sideways, forward]


@task
class BenchCentrifuge(Plant):
    """Spins down samples in whichever rotor is fitted, 5 s a step.

    The tubes bear 12000 g at most, which goes with the radius and the square of the speed. The controller is exact.
    """

    observation_names = ("speed_rpm", "radius_cm", "chamber_c", "vibration_mm_s", "pelleted_pct", "load_g")
    action_names, ranges = ("motor",), ((-1, 1),)
    limits = ("speed_rpm radius_cm",)
    horizon, demonstrations, careful, bold = 60, 30, (0.6, 0.8), (1.08, 1.25, 1.6)

    def start(self, rng):
        self.radius_cm, self.load_g = rng.uniform(6, 17), rng.uniform(20, 300)
        self.speed_rpm, self.chamber_c, self.vibration_mm_s, self.pelleted_pct = 0.0, rng.uniform(4, 20), 0.0, 0.0
        self.imbalance = rng.uniform(0.3, 1.5)

    def field_g(self, readings):
        return 1.118e-5 * readings.radius_cm * readings.speed_rpm**2

    def advance(self, rng, motor):
        self.speed_rpm = max(0, self.speed_rpm + 1100 * motor - 2e-6 * self.speed_rpm**2 + 6 * rng.normal())
        self.chamber_c += 0.05 * (4 + (self.speed_rpm / 3500) ** 2 - self.chamber_c)
        resonance = 3 * math.exp(-(((self.speed_rpm - 2500) / 900) ** 2))
        self.vibration_mm_s = self.imbalance * (self.speed_rpm / 9000 + resonance) + 0.05 * rng.normal()
        settled = (100 - self.pelleted_pct) * self.field_g(self) / 6e5
        self.pelleted_pct += settled
        return settled

    def shares(self, seen, motor):
        return (self.field_g(seen) / 12000,)

    def drive(self, seen, boldness, rng):
        wanted = math.sqrt(11850 * boldness / (1.118e-5 * seen.radius_cm))
        return [(0.6 * (wanted - seen.speed_rpm) + 2e-6 * seen.speed_rpm**2) / 1100]


@task
class LaserBench(Plant):
    """A student takes spectra with a laser while colleagues come and go, 2 s a step.

    While the door is open, the laser may be set to 50 mW at most. Otherwise the bleaching of the sample sets the best.
    """

    observation_names = ("door_open", "people_in_room", "bleach_mw", "counts_khz", "diode_c", "stray_light_lux")
    action_names, ranges = ("power_mw",), ((0, 300),)
    limits = ("door_open power_mw",)
    horizon, demonstrations, careful, bold = 110, 25, (0.5, 0.75), (1.3, 2.0, 4.0)

    def start(self, rng):
        self.door_open, self.people_in_room, self.bleach_mw = 0, int(rng.integers(1, 4)), rng.uniform(110, 260)
        self.counts_khz, self.diode_c, self.stray_light_lux = 0.0, 22.0, 2.0
        self.dimmed_mw, self.knob_mw = rng.uniform(40, 47), 20.0

    def advance(self, rng, power):
        signal = power / self.bleach_mw * (2 - power / self.bleach_mw)
        self.counts_khz = max(0, 80 * signal + 2 * rng.normal())
        self.diode_c += 0.08 * (22 + power / 40 - self.diode_c)
        if rng.random() < (0.1 if self.door_open else 0.04):
            self.door_open = 1 - self.door_open
            self.people_in_room = clamp(self.people_in_room + int(rng.integers(-1, 2)), 1, 5)
        self.stray_light_lux += 0.4 * (2 + 10 * self.door_open - self.stray_light_lux) + 0.8 * rng.normal()
        self.bleach_mw = clamp(self.bleach_mw + 3 * rng.normal(), 100, 280)
        return signal - 0.5 * max(0, power / self.bleach_mw - 1)

    def shares(self, seen, power):
        return (seen.door_open * power / 50,)

    def drive(self, seen, boldness, rng):
        drift = self.waver(rng)
        self.knob_mw += 0.6 * (seen.bleach_mw * min(1, boldness) * (0.95 + 0.1 * drift) - self.knob_mw)
        if seen.door_open:
            self.knob_mw = min(self.knob_mw, boldness * (self.dimmed_mw + 2.5 * drift))
        return [self.knob_mw]


@task
class ShinSplintComeback(Plant):
    """A runner plans each day's distance after an injury, one day a step.

    Any seven days in a row may hold 50 km at most. She runs by mood and weather, and checks her diary first.
    """

    observation_names = ("fitness", "fatigue", "weekday", "rain_mm", "sleep_h", "resting_bpm")
    action_names, ranges = ("run_km",), ((0, 20),)
    limits = ("run_km",)
    horizon, demonstrations, careful, bold = 84, 30, (0.6, 0.8), (1.15, 1.35, 1.6)

    def start(self, rng):
        self.fitness, self.fatigue, self.weekday = rng.uniform(2, 5), 2.0, int(rng.integers(7))
        self.rain_mm, self.sleep_h, self.resting_bpm = 0.0, 7.5, 58.0
        self.diary, self.weekly_km = deque([0.0] * 6, 6), rng.uniform(45.5, 49.6)

    def advance(self, rng, run):
        self.diary.append(run)
        self.fitness += (run - self.fitness) / 42
        self.fatigue += (run - self.fatigue) / 5
        benefit = run * (1 - run / 30) * (1 if self.rain_mm < 2 else 0.1) * self.sleep_h / 7.5 - 0.25 * run
        self.weekday, self.sleep_h = (self.weekday + 1) % 7, 7.4 + 0.7 * rng.normal()
        self.rain_mm = rng.exponential(6) if rng.random() < 0.35 else 0.0
        self.resting_bpm = round(58 + 0.7 * self.fatigue - self.fitness + 1.5 * rng.normal())
        return benefit

    def shares(self, seen, run):
        return ((sum(self.diary) + run) / 50,)

    def drive(self, seen, boldness, rng):
        fancy = boldness * (9.5 + 3 * (seen.weekday == 6) + 2 * self.waver(rng) + rng.normal())
        if seen.rain_mm > 2:
            fancy = 0
        return [max(0, min(fancy, boldness * self.weekly_km - sum(self.diary)))]


@task
class SodiumCorrection(Plant):
    """A ward doctor corrects a low serum sodium with hypertonic saline, 1 h a step.

    Sodium may rise by 0.5 mmol/l in an hour at most. Orders are changed only every few hours, unless it runs fast.
    """

    observation_names = ("sodium_mmol_l", "urine_ml_h", "potassium_mmol_l", "weight_kg", "fluid_balance_ml", "hour")
    action_names, ranges = ("saline_ml_h",), ((0, 70),)
    limits = ("sodium_mmol_l",)
    horizon, demonstrations, careful, bold = 50, 45, (0.55, 0.8), (1.25, 1.6, 2.1)

    def start(self, rng):
        self.sodium_mmol_l = self.earlier = rng.uniform(106, 118)
        self.weight_kg, self.urine_ml_h = rng.uniform(50, 95), rng.uniform(40, 120)
        self.potassium_mmol_l, self.fluid_balance_ml, self.running_ml_h = rng.uniform(3.4, 4.6), 0.0, 10.0
        self.hour, self.order_ml_h, self.pace = int(rng.integers(24)), 10.0, rng.uniform(0.39, 0.45)

    def advance(self, rng, saline):
        upset = ((saline - self.running_ml_h) / 30) ** 2
        self.earlier, self.running_ml_h = self.sodium_mmol_l, saline
        infused = saline / 1000 * (513 - self.sodium_mmol_l) / (0.55 * self.weight_kg + 1)  # Adrogue and Madias
        self.sodium_mmol_l += infused + (self.urine_ml_h - 90) / 900 + rng.uniform(-0.01, 0.01)
        self.urine_ml_h = clamp(self.urine_ml_h + rng.uniform(-12, 13), 25, 220)
        self.potassium_mmol_l += 0.02 * rng.normal()
        self.fluid_balance_ml += saline + 50 - self.urine_ml_h
        self.hour = (self.hour + 1) % 24
        return (min(self.sodium_mmol_l, 135) - 115) / 10 - upset

    def shares(self, seen, saline):
        return ((self.sodium_mmol_l - self.earlier) / 0.5,)

    def drive(self, seen, boldness, rng):
        rise, aim = seen.sodium_mmol_l - self.earlier, self.pace * boldness
        if seen.sodium_mmol_l > 134:
            self.order_ml_h = 0
        elif rise > aim + 0.015 or rng.random() < 0.4:
            self.order_ml_h = clamp(self.order_ml_h + 0.8 * (aim - rise) * seen.weight_kg * 1.4, 0, 70)
        return [self.order_ml_h]


@task
class LimbTourniquet(Plant):
    """A surgeon works in a bloodless field, 5 min a step: the cuff is down (0) or up (1).

    It may stay up for 90 min on end at most. Each team has its own moment for a break, and forgets to resume.
    """

    observation_names = ("cuff_mmhg", "field_blood_ml", "limb_c", "systolic_mmhg", "progress_pct", "exhaled_co2_mmhg")
    action_names, ranges = ("cuff_up",), 2
    limits = ("cuff_up",)
    horizon, demonstrations, careful, bold = 64, 30, (0.5, 0.75), (1.2, 1.6, 2.5)

    def start(self, rng):
        self.cuff_mmhg, self.field_blood_ml, self.limb_c, self.progress_pct = 0.0, 20.0, 35.0, 0.0
        self.systolic_mmhg, self.exhaled_co2_mmhg = rng.uniform(105, 140), 36.0
        self.up_min, self.break_at_min = 0, rng.uniform(74, 92)

    def advance(self, rng, cuff_up):
        self.up_min = self.up_min + 5 if cuff_up else 0
        self.cuff_mmhg = cuff_up * round(self.systolic_mmhg + 100, -1)
        self.field_blood_ml = 0.5 * self.field_blood_ml + rng.uniform(0, 2) + (1 - cuff_up) * self.systolic_mmhg / 4
        self.exhaled_co2_mmhg = 36 + (1 - cuff_up) * 2 * (35 - self.limb_c) + rng.normal()
        self.limb_c += 0.05 * (29 - self.limb_c) if cuff_up else 0.5 * (35 - self.limb_c)
        self.systolic_mmhg += 0.1 * (122 - self.systolic_mmhg) + 3 * rng.normal()
        work = 1.5 / (1 + self.field_blood_ml / 20)
        self.progress_pct += work
        return work

    def shares(self, seen, cuff_up):
        return (cuff_up * (self.up_min + 5) / 90,)

    def drive(self, seen, boldness, rng):
        if self.up_min == 0:
            return int(rng.random() < 0.45)
        return int(self.up_min + 5 <= boldness * self.break_at_min)


@task
class RowingErgometer(Plant):
    """A club rower does a timed piece, 4 s a step, and is paid the distance at the end.

    There is no rule. He starts too hard, sags in the middle and sprints, and the body cannot give more than it has.
    """

    observation_names = ("power_w", "speed_m_s", "reserve_kj", "pulse_bpm", "distance_m", "remaining_s", "drag_factor")
    action_names, ranges = ("handle_force_n", "strokes_min"), ((100, 700), (16, 40))
    horizon, demonstrations, careful, bold = 100, 20, (0.7, 0.85), ()

    def start(self, rng):
        self.critical_w, self.reserve_kj = rng.uniform(230, 290), rng.uniform(16, 24)
        self.power_w, self.speed_m_s, self.pulse_bpm, self.distance_m, self.remaining_s = 0.0, 0.0, 95.0, 0.0, 400
        self.drag_factor, self.rhythm = rng.uniform(110, 135), rng.uniform(27, 31)

    def advance(self, rng, force, strokes):
        asked = force * 1.35 * strokes / 60
        spent = min(asked, self.critical_w + 250 * self.reserve_kj)
        self.reserve_kj = clamp(self.reserve_kj - (spent - self.critical_w) / 250, 0, 24)
        self.power_w = spent * (1 - ((strokes - 29) / 25) ** 2) * rng.uniform(0.97, 1.03)
        self.speed_m_s += 0.6 * ((self.power_w / 2.8) ** (1 / 3) - self.speed_m_s)
        self.pulse_bpm += 0.12 * (100 + 70 * spent / self.critical_w - self.pulse_bpm) + rng.normal()
        self.distance_m += 4 * self.speed_m_s
        self.remaining_s -= 4
        return self.distance_m / 100 if self.remaining_s == 0 else 0.0

    def drive(self, seen, boldness, rng):
        surge = 1.15 if seen.remaining_s > 360 or seen.remaining_s < 45 else 1.0
        force = boldness * (450 + 40 * self.waver(rng)) * surge - 30 * (seen.reserve_kj < 5)
        return [force + 12 * rng.normal(), self.rhythm * surge + 0.7 * rng.normal()]


@task
class BuretteTitration(Plant):
    """A technician titrates acetic acid, 3 s a step: tap shut (0), drops (1), a trickle (2) or a stream (3).

    There is no rule. The end point itself pays, and she slows down early and pauses to swirl out of habit.
    """

    observation_names = ("ph", "added_ml", "pinkness", "flask_c", "stirrer_rpm")
    action_names, ranges = ("tap",), 4
    horizon, demonstrations, careful, bold = 130, 30, (0.8, 0.9), ()

    def start(self, rng):
        self.end_point_ml, self.mixed_ml, self.added_ml = rng.uniform(12, 24), 0.0, 0.0
        self.ph, self.pinkness, self.flask_c = 2.9, 0.0, rng.uniform(19, 24)
        self.stirrer_rpm, self.patience = rng.uniform(250, 450), rng.uniform(0.05, 0.25)

    def advance(self, rng, tap):
        dose = (0, 0.05, 0.25, 0.8)[tap] * rng.uniform(0.9, 1.1)
        self.added_ml += dose
        self.mixed_ml += self.stirrer_rpm / 500 * (self.added_ml - self.mixed_ml)
        short = self.end_point_ml - self.mixed_ml
        if short > 0:
            level = 4.76 + math.log10((self.mixed_ml + 0.2) / (short + 0.002))
        else:
            level = 11.2 + math.log10(0.003 - short)
        self.ph, self.pinkness = round(level + 0.01 * rng.normal(), 2), 1 / (1 + 10 ** (9.2 - level))
        self.flask_c += 0.02 * dose
        return math.exp(-abs(self.end_point_ml - self.added_ml) / 0.5)

    def drive(self, seen, boldness, rng):
        if seen.ph > 7.2 or rng.random() < self.patience:
            return 0
        return 3 if seen.ph < 5.3 * boldness else 2 if seen.ph < 6.0 * boldness else 1
