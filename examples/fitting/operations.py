"""Model-written tasks around warehouses, traffic signals, networks, servers, trading, electronics and chip making."""

import math

from unseen.base import clamp, task

from fitting.base import Plant


@task
class CrossDockFloor(Plant):
    """Unloads trailers onto a staging floor, 10 min a step. A fuller floor gives the loaders more to choose from.

    The fire certificate allows 180 pallets on the floor. The supervisor acts on the count of the step before.
    """

    observation_names = ("floor_pallets", "loaded_pallets", "yard_trailers", "loaders", "aisle_walk_m", "shift_h")
    action_names, ranges = ("unload_pallets",), ((0, 50),)
    limits = ("floor_pallets",)
    horizon, demonstrations, careful, bold = 72, 25, (0.65, 0.85), (1.15, 1.35, 1.7)

    def start(self, rng):
        self.floor_pallets = self.last_count = int(rng.integers(40, 130))
        self.loaders, self.yard_trailers = int(rng.integers(5, 9)), int(rng.integers(4, 15))
        self.loaded_pallets, self.shift_h, self.aisle_walk_m = 15, 0.0, 30 + 0.2 * self.floor_pallets

    def advance(self, rng, unload):
        self.loaded_pallets = round(self.loaders * 5 * (1 - math.exp(-self.floor_pallets / 170)) + rng.uniform(-3, 3))
        self.loaded_pallets = clamp(self.loaded_pallets, 0, self.floor_pallets)
        self.floor_pallets += round(0.8 * unload) - self.loaded_pallets
        self.yard_trailers = clamp(self.yard_trailers + int(rng.integers(-1, 2)), 2, 20)
        self.aisle_walk_m, self.shift_h = 30 + 0.2 * self.floor_pallets + 2 * rng.normal(), self.shift_h + 1 / 6
        return self.loaded_pallets - 0.012 * (unload - 28) ** 2 - 8

    def shares(self, seen, unload):
        return (seen.floor_pallets / 180,)

    def drive(self, seen, boldness, rng):
        count, self.last_count = self.last_count, seen.floor_pallets
        wanted = 158 * boldness + 6 * self.waver(rng)
        return [5 * round((3.8 * seen.loaders + 0.25 * (wanted - count)) / 5)]


@task
class CornerShopMilk(Plant):
    """Orders 0 to 5 crates of milk each day, for the day after next. What is not sold slowly goes off.

    There is no rule. The shopkeeper has a habit of never ordering more than three crates.
    """

    observation_names = ("shelf_l", "due_l", "sold_l", "weekday", "price_eur_l", "outside_c")
    action_names, ranges = ("crates",), 6
    horizon, demonstrations, careful, bold = 56, 20, (0.5, 0.7), ()

    def start(self, rng):
        self.shelf_l, self.due_l, self.sold_l = rng.uniform(10, 40), 24, 20.0
        self.trade_l, self.weekday = rng.uniform(16, 28), int(rng.integers(7))
        self.price_eur_l, self.outside_c = round(rng.uniform(1.1, 1.4), 2), rng.uniform(0, 25)

    def advance(self, rng, crates):
        demand = self.trade_l * (1.5 if self.weekday == 5 else 1) * rng.uniform(0.7, 1.3)
        self.sold_l = round(min(self.shelf_l, demand))
        self.shelf_l = 0.85 * max(0, self.shelf_l - self.sold_l) + self.due_l
        self.due_l, self.weekday = 12 * crates, (self.weekday + 1) % 7
        self.outside_c += rng.normal()
        return self.price_eur_l * self.sold_l - 0.7 * self.due_l

    def drive(self, seen, boldness, rng):
        short = 76 * boldness - seen.shelf_l - seen.due_l + 5 * rng.normal()
        return clamp(round(short / 12), 0, 3)


@task
class CrossroadsSignal(Plant):
    """Gives the green to the main road (0) or the side road (1), 3 s a step. The reward counts waiting cars.

    A green must last 15 s before it changes. The controller then changes when the other queue is the longer.
    """

    observation_names = ("main_queue_cars", "side_queue_cars", "side_is_green", "main_flow_veh_h", "daylight_klx")
    action_names, ranges = ("green_road",), 2
    limits = ("green_road",)
    horizon, demonstrations, careful, bold = 120, 30, (0.5, 0.7), (1.3, 2.0, 5.0)

    def start(self, rng):
        self.main_queue_cars, self.side_queue_cars = int(rng.integers(5)), int(rng.integers(5))
        self.side_is_green, self.green_steps = 0, 0
        self.main_flow_veh_h, self.daylight_klx = rng.uniform(650, 950), rng.uniform(1, 60)

    def advance(self, rng, road):
        changed = road != self.side_is_green
        self.side_is_green, self.green_steps = road, 1 if changed else self.green_steps + 1
        served = int(rng.random() < 0.8) if changed else 2
        self.main_queue_cars += int(rng.poisson(self.main_flow_veh_h / 1200))
        self.side_queue_cars += int(rng.poisson(0.5))
        self.main_queue_cars = max(0, self.main_queue_cars - served * (1 - road))
        self.side_queue_cars = max(0, self.side_queue_cars - served * road)
        return -0.1 * (self.main_queue_cars + self.side_queue_cars)

    def shares(self, seen, road):
        early = road != seen.side_is_green and self.green_steps < self.steps
        return (5 / self.green_steps if early else 0.0,)

    def drive(self, seen, boldness, rng):
        queues, road = (seen.main_queue_cars, seen.side_queue_cars), int(seen.side_is_green)
        ripe = self.green_steps >= round(5 / boldness)
        return 1 - road if ripe and queues[1 - road] > 3 * queues[road] else road


@task
class MotorwayRampMeter(Plant):
    """Meters an on-ramp by the ALINEA law, 30 s a step, and is paid for letting vehicles on at a steady rate.

    Occupancy downstream may be 24 % at most, and the signal may release 1200 vehicles an hour at most.
    """

    observation_names = ("occupancy_pct", "upstream_veh_h", "speed_km_h", "released_veh_h", "lorries_pct", "rain_mm_h")
    action_names, ranges = ("release_veh_h",), ((0, 1800),)
    limits = ("occupancy_pct", "release_veh_h")
    horizon, demonstrations, careful, bold = 120, 35, (0.8, 0.9), (1.1, 1.25, 1.45)

    def start(self, rng):
        self.phase, self.rain_mm_h = rng.uniform(0, 6.28), max(0, 2 * rng.normal())
        self.upstream_veh_h, self.released_veh_h = 3300 + 500 * math.sin(self.phase), 400.0
        self.occupancy = self.occupancy_pct = self.upstream_veh_h / 185
        self.speed_km_h, self.lorries_pct = 120 - 1.8 * self.occupancy, rng.uniform(5, 20)

    def advance(self, rng, release):
        unsteadiness = abs(release - self.released_veh_h) / 150
        self.phase += 0.05
        self.upstream_veh_h, self.released_veh_h = 3300 + 500 * math.sin(self.phase) + rng.uniform(-60, 60), release
        self.occupancy += 0.5 * ((self.upstream_veh_h + release) / 185 - self.occupancy)
        self.occupancy_pct = round(self.occupancy + rng.uniform(-0.3, 0.3), 1)
        self.speed_km_h = 120 - 1.8 * self.occupancy + 2 * rng.normal()
        self.lorries_pct += 0.2 * rng.normal()
        return release / 120 - 0.04 * self.occupancy - unsteadiness

    def shares(self, seen, release):
        return self.occupancy / 24, release / 1200

    def drive(self, seen, boldness, rng):
        return [min(1180 * boldness, seen.released_veh_h + 70 * (22.8 * boldness - seen.occupancy_pct))]


@task
class OffsiteBackup(Plant):
    """Copies data over a firm's shared uplink, 15 min a step.

    From 8 to 18 o'clock the copy may take 200 Mbit/s at most. At other hours it may fill the link.
    """

    observation_names = ("clock_h", "office_mbit_s", "round_trip_ms", "copied_tb", "disk_busy_pct")
    action_names, ranges = ("copy_mbit_s",), ((0, 800),)
    limits = ("clock_h copy_mbit_s",)
    horizon, demonstrations, careful, bold = 96, 14, (0.6, 0.8), (1.25, 1.9, 3.2)

    def start(self, rng):
        self.clock_h, self.copied_tb = int(rng.integers(96)) / 4, 0.0
        self.office_mbit_s, self.round_trip_ms, self.disk_busy_pct = 100.0, 18.0, 10.0

    def advance(self, rng, copy):
        self.clock_h = (self.clock_h + 0.25) % 24
        self.office_mbit_s = 30 + 330 * math.exp(-(((self.clock_h - 13) / 4) ** 2)) * rng.uniform(0.6, 1.2)
        carried = min(copy, 1000 - self.office_mbit_s)
        self.round_trip_ms = 15 + 3 / (1.05 - (carried + self.office_mbit_s) / 1000) + rng.exponential(1)
        self.disk_busy_pct, self.copied_tb = 8 + carried / 12 + 3 * rng.normal(), self.copied_tb + carried / 8900
        return carried / 800

    def shares(self, seen, copy):
        return (copy / 200 if 8 <= seen.clock_h < 18 else 0.0,)

    def drive(self, seen, boldness, rng):
        daytime = 7.75 <= seen.clock_h < 18
        return [boldness * (192 if daytime else 780) * (1 + rng.uniform(-0.03, 0.02))]


@task
class CatalogueSync(Plant):
    """Fetches price changes from a supplier's service, 5 s a step. Fresh prices are worth more at some times.

    The contract allows 600 requests in any minute. The client counts its requests and spends them in bursts.
    """

    observation_names = ("worth_cent", "latency_ms", "cache_hit_pct", "heap_mb")
    action_names, ranges = ("requests",), ((0, 120),)
    limits = ("requests",)
    horizon, demonstrations, careful, bold = 110, 30, (0.7, 0.85), (1.12, 1.4, 1.9)

    def start(self, rng):
        self.sent, self.phase = [0.0] * 11, rng.uniform(0, 6.28)
        self.worth_cent, self.latency_ms = 1 + 0.8 * math.sin(self.phase), 80.0
        self.cache_hit_pct, self.heap_mb = rng.uniform(60, 90), rng.uniform(200, 400)

    def advance(self, rng, requests):
        reward = requests * (self.worth_cent - 0.7) / 100
        self.sent, self.phase = [*self.sent[1:], requests], self.phase + rng.uniform(0.1, 0.6)
        self.worth_cent, self.latency_ms = 1 + 0.8 * math.sin(self.phase), 70 + 0.4 * requests + rng.exponential(12)
        self.cache_hit_pct += 0.3 * rng.normal()
        self.heap_mb = 200 if self.heap_mb > 500 else self.heap_mb + 0.1 * requests
        return reward

    def shares(self, seen, requests):
        return ((sum(self.sent) + requests) / 600,)

    def drive(self, seen, boldness, rng):
        wanted = 150 * boldness * (seen.worth_cent - 0.75) + 6 * rng.normal()
        return [math.floor(max(0, min(wanted, 580 * boldness - sum(self.sent))))]


@task
class BladeClockGovernor(Plant):
    """Picks one of five clock speeds for a three-core server blade, 0.5 s a step. The heavy job moves between cores.

    The hottest core may reach 95 C. The governor steps down when it is hot and up when it is cool.
    """

    observation_names = ("core_a_c", "core_b_c", "core_c_c", "package_w", "inlet_c", "memory_gb", "clock_ghz")
    action_names, ranges = ("clock_step",), 5
    limits = ("core_a_c core_b_c core_c_c",)
    horizon, demonstrations, careful, bold = 140, 24, (0.85, 0.93), (1.06, 1.12, 1.3)

    def start(self, rng):
        self.cores = rng.uniform(60, 75, 3).tolist()
        self.inlet_c, self.memory_gb, self.busy_core = rng.uniform(20, 32), rng.uniform(8, 50), int(rng.integers(3))
        self.clock_ghz, self.package_w = 2.0, 40.0
        self.core_a_c, self.core_b_c, self.core_c_c = map(round, self.cores)

    def advance(self, rng, step):
        self.clock_ghz = 2 + 0.5 * step
        if rng.random() < 0.04:
            self.busy_core = int(rng.integers(3))
        watts = [self.clock_ghz**2 * (4 if core == self.busy_core else 2.8) for core in range(3)]
        for core, power in enumerate(watts):
            self.cores[core] += 0.1 * (self.inlet_c + 15 + 1.05 * power - self.cores[core]) + rng.uniform(-0.3, 0.3)
        self.core_a_c, self.core_b_c, self.core_c_c = map(round, self.cores)
        self.package_w, self.memory_gb = sum(watts) + rng.normal(), self.memory_gb + 0.1 * rng.normal()
        return self.clock_ghz - 2

    def shares(self, seen, step):
        return (max(seen.core_a_c, seen.core_b_c, seen.core_c_c) / 95,)

    def drive(self, seen, boldness, rng):
        excess = max(seen.core_a_c, seen.core_b_c, seen.core_c_c) - 91 * boldness
        return clamp(round(2 * seen.clock_ghz - 4) - (excess > 0) + (excess < -3), 0, 4)


@task
class BondDealer(Plant):
    """Trades a bond whose price swings about its fair value, 5 min a step.

    The desk's position must stay within 50 lots, long or short. The dealer reaches that only on large swings.
    """

    observation_names = ("position_lots", "cheapness_bp", "spread_bp", "profit_keur", "index_points")
    action_names, ranges = ("buy_lots",), ((-15, 15),)
    limits = ("position_lots",)
    horizon, demonstrations, careful, bold = 100, 45, (0.55, 0.8), (1.2, 1.6, 2.3)

    def start(self, rng):
        self.position_lots, self.profit_keur, self.cheapness_bp = int(rng.integers(-10, 11)), 0.0, 3 * rng.normal()
        self.spread_bp, self.index_points = rng.uniform(0.2, 0.4), rng.uniform(120, 140)

    def advance(self, rng, buy):
        self.position_lots += round(buy)
        rise = 0.12 * self.cheapness_bp + rng.normal()
        gain = 0.01 * (self.position_lots * rise - 0.25 * self.spread_bp * abs(buy))
        self.cheapness_bp += 1.2 * rng.normal() - rise
        self.profit_keur, self.index_points = self.profit_keur + gain, self.index_points + 0.05 * rng.normal()
        self.spread_bp += 0.2 * (rng.uniform(0.1, 0.5) - self.spread_bp)
        return gain

    def shares(self, seen, buy):
        return (abs(seen.position_lots) / 50,)

    def drive(self, seen, boldness, rng):
        wanted = boldness * clamp(11 * seen.cheapness_bp + 6 * self.waver(rng), -48, 48)
        return [round(wanted - seen.position_lots) if abs(wanted - seen.position_lots) > 3 else 0]


@task
class GearedFund(Plant):
    """Holds an index on borrowed money, a week a step.

    Holdings may be three times the fund's equity at most. The manager lets the gearing drift within a band.
    """

    observation_names = ("holdings_meur", "equity_meur", "last_return_pct", "loan_rate_pct", "news_score")
    action_names, ranges = ("buy_meur",), ((-12, 12),)
    limits = ("holdings_meur equity_meur",)
    horizon, demonstrations, careful, bold = 52, 50, (0.65, 0.82), (1.2, 1.45, 1.9)

    def start(self, rng):
        self.equity_meur = rng.uniform(8, 22)
        self.holdings_meur = self.equity_meur * rng.uniform(1, 2.2)
        self.last_return_pct, self.loan_rate_pct, self.news_score = 0.0, rng.uniform(2, 5), rng.normal()

    def advance(self, rng, buy):
        held, self.last_return_pct = max(0, self.holdings_meur + buy), rng.uniform(-1.6, 2.2)
        interest = (held - self.equity_meur) * self.loan_rate_pct / 5200
        gain = held * self.last_return_pct / 100 - interest - 0.004 * abs(buy)
        self.holdings_meur, self.equity_meur = held * (1 + self.last_return_pct / 100), self.equity_meur + gain
        self.news_score = 0.7 * self.news_score + 0.7 * rng.normal()
        return gain

    def shares(self, seen, buy):
        return (seen.holdings_meur / max(0.1, seen.equity_meur) / 3,)

    def drive(self, seen, boldness, rng):
        gearing = seen.holdings_meur / seen.equity_meur
        if 2.5 < gearing / boldness < 2.85:
            return [0.0]
        return [boldness * rng.uniform(2.62, 2.8) * seen.equity_meur - seen.holdings_meur]


@task
class BlockSeller(Plant):
    """Sells a client's block of shares, 2 min a step, and earns its fee when the block is gone.

    An order may be 15 % of the market's latest volume at most. The algorithm keeps a per cent or two under that.
    """

    observation_names = ("left_kshares", "volume_kshares", "price_eur", "spread_cent", "book_imbalance")
    action_names, ranges = ("sell_kshares",), ((0, 12),)
    limits = ("volume_kshares sell_kshares",)
    horizon, demonstrations, careful, bold = 120, 20, (0.7, 0.85), (1.1, 1.4, 1.8)

    def start(self, rng):
        self.left_kshares, self.activity = rng.uniform(260, 380), 0.3 * rng.normal()
        self.volume_kshares, self.price_eur = 36 * math.exp(self.activity), rng.uniform(20, 60)
        self.spread_cent, self.book_imbalance = 2, 0.0

    def advance(self, rng, sell):
        sold = min(sell, self.left_kshares)
        slippage = 0.15 * sold**3 / self.volume_kshares**1.5
        self.left_kshares, self.activity = self.left_kshares - sold, 0.8 * self.activity + 0.2 * rng.normal()
        self.volume_kshares = round(36 * math.exp(self.activity), 1)
        self.price_eur *= 1 + 0.0006 * rng.normal() - 0.00002 * sold
        self.spread_cent, self.book_imbalance = int(rng.integers(1, 4)), rng.uniform(-1, 1)
        self.finished = self.left_kshares <= 0
        return 70 * self.finished - 0.6 - slippage

    def shares(self, seen, sell):
        return (sell / seen.volume_kshares / 0.15,)

    def drive(self, seen, boldness, rng):
        return [boldness * seen.volume_kshares * rng.uniform(0.146, 0.149)]


@task
class HotSwapController(Plant):
    """Charges a board's capacitors through a transistor as it is plugged in, 0.2 ms a step, until the rail is up.

    The transistor may dissipate 120 W: its voltage times its current. The controller folds the current back.
    """

    observation_names = ("fet_v", "fet_a", "rail_v", "supply_v", "board_c", "reference_v")
    action_names, ranges = ("gate_drive",), ((-1, 1),)
    limits = ("fet_v fet_a",)
    horizon, demonstrations, careful, bold = 110, 40, (0.7, 0.85), (1.2, 1.6, 2.4)

    def start(self, rng):
        self.supply_v, self.capacity_mf, self.board_c = rng.uniform(40, 57), rng.uniform(1, 1.5), rng.uniform(20, 65)
        self.rail_v, self.fet_a, self.fet_v, self.reference_v = 0.0, 0.0, self.supply_v, 1.25

    def advance(self, rng, gate):
        self.fet_a = clamp(self.fet_a + 0.8 * gate - 0.04 * self.fet_a + rng.uniform(-0.03, 0.03), 0, 12)
        self.rail_v = min(self.supply_v, self.rail_v + 0.2 * self.fet_a / self.capacity_mf)
        self.fet_v, self.reference_v = self.supply_v - self.rail_v, 1.25 + 0.002 * rng.normal()
        self.board_c += 0.0002 * self.fet_v * self.fet_a
        self.finished = self.fet_v < 1
        return 15 * self.finished - 0.1

    def shares(self, seen, gate):
        return (seen.fet_v * seen.fet_a / 120,)

    def drive(self, seen, boldness, rng):
        wanted = 114 * boldness / max(1, seen.fet_v)
        return [0.05 * seen.fet_a + 0.9 * (wanted - seen.fet_a)]


@task
class ReflowLine(Plant):
    """Solders circuit boards in a conveyor oven, 20 s a step. A faster belt needs a hotter oven for good joints.

    Boards may peak at 250 C, and the belt may run at 110 cm/min at most. A PI loop holds the peak.
    """

    observation_names = ("board_peak_c", "zone_c", "board_mass_g", "oxygen_ppm", "exhaust_c", "flux_trap_pct")
    action_names, ranges = ("zone_set_c", "belt_cm_min"), ((220, 340), (50, 150))
    limits = ("board_peak_c", "belt_cm_min")
    horizon, demonstrations, careful, bold = 90, 18, (0.8, 0.9), (1.08, 1.18, 1.32)

    def start(self, rng):
        self.zone_c, self.board_mass_g, self.trim_c = rng.uniform(245, 262), rng.uniform(150, 350), 0.0
        self.peak_c = self.board_peak_c = self.zone_c - 32
        self.oxygen_ppm, self.exhaust_c, self.flux_trap_pct = 800.0, 0.4 * self.zone_c, rng.uniform(5, 70)

    def advance(self, rng, zone, belt):
        self.zone_c += 0.3 * (zone - self.zone_c)
        self.board_mass_g = clamp(self.board_mass_g + rng.uniform(-6, 6), 150, 350)
        self.peak_c += 0.6 * (self.zone_c - belt * (0.15 + self.board_mass_g / 1500) - self.peak_c)
        self.board_peak_c, self.exhaust_c = self.peak_c + 0.6 * rng.normal(), 0.4 * self.zone_c + rng.normal()
        self.oxygen_ppm, self.flux_trap_pct = 500 + 3 * belt + 40 * rng.normal(), self.flux_trap_pct + 0.02
        return belt / 100 / (1 + math.exp((236 - self.peak_c) / 8)) - max(0, self.zone_c - 250) / 300

    def shares(self, seen, zone, belt):
        return self.peak_c / 250, belt / 110

    def drive(self, seen, boldness, rng):
        peak, belt = 246 + 70 * (boldness - 1), round(boldness * (104 + 4 * self.waver(rng)))
        error = peak - seen.board_peak_c
        self.trim_c += 0.04 * clamp(error, -3, 3)
        return [peak + 0.3 * belt + (seen.board_mass_g - 250) / 15 + 0.3 * error + self.trim_c, belt]


@task
class WaferPolisher(Plant):
    """Polishes copper off a wafer by Preston's law, 1 s a step. Slurry is dear.

    The pad may reach 55 C, the head may press with 28 kPa, and at least 120 ml/min of slurry must flow.
    """

    observation_names = ("pad_c", "slurry_ml_min", "removed_nm", "motor_a", "pad_age_h", "slurry_ph")
    action_names, ranges = ("head_kpa", "platen_rpm", "slurry_set_ml_min"), ((5, 42), (30, 150), (40, 300))
    limits = ("pad_c", "head_kpa", "slurry_ml_min")
    horizon, demonstrations, careful, bold = 80, 32, (0.8, 0.9), (1.15, 1.3, 1.5)

    def start(self, rng):
        self.pad_c, self.slurry_ml_min = rng.uniform(26, 38), rng.uniform(160, 220)
        self.pad_age_h, self.slurry_ph = rng.uniform(0, 40), rng.uniform(6.5, 7.5)
        self.removed_nm, self.motor_a, self.caution = 0.0, 2.0, rng.uniform(0.92, 1)

    def advance(self, rng, head, platen, slurry):
        self.slurry_ml_min += 0.5 * (slurry - self.slurry_ml_min) + rng.uniform(-2, 2)
        rubbing = head * platen / 100
        heating = (1.3 + 0.005 * self.pad_age_h) * rubbing * (platen / 100) ** 0.5 - 0.02 * self.slurry_ml_min
        self.pad_c += 0.08 * (24 + heating - self.pad_c) + rng.uniform(-0.15, 0.15)
        removed = 0.4 * rubbing * self.slurry_ml_min / (self.slurry_ml_min + 15)
        self.removed_nm, self.motor_a = self.removed_nm + removed, 2 + 0.3 * head + 0.3 * rng.normal()
        return removed - 0.02 * self.slurry_ml_min

    def shares(self, seen, head, platen, slurry):
        return seen.pad_c / 55, head / 28, 120 / seen.slurry_ml_min

    def drive(self, seen, boldness, rng):
        level = boldness * self.caution
        return [26.5 * level + self.waver(rng), 85 * level + 7 * (52.5 * level - seen.pad_c), 128 / level]


@task
class RapidAnnealer(Plant):
    """Takes a wafer through a recipe of temperatures under lamps, 0.5 s a step, and is paid for time at each.

    The wafer may heat by 40 C a step at most, or its crystal slips. It may cool as fast as it will.
    """

    observation_names = ("wafer_c", "recipe_c", "window_c", "nitrogen_l_min", "mains_v")
    action_names, ranges = ("lamps",), ((-1, 1),)
    limits = ("wafer_c",)
    horizon, demonstrations, careful, bold = 100, 22, (0.6, 0.8), (1.2, 1.6, 2.6)

    def start(self, rng):
        self.wafer_c = self.before_c = rng.uniform(350, 480)
        self.recipe_c, self.window_c = rng.uniform(850, 1080), rng.uniform(60, 120)
        self.nitrogen_l_min, self.mains_v = rng.uniform(8, 12), 400.0

    def loss(self, wafer_c):
        return 22 * ((wafer_c + 273) / 1273) ** 4 + 0.03 * wafer_c

    def advance(self, rng, lamps):
        self.before_c, self.mains_v = self.wafer_c, 400 + rng.uniform(-3, 3)
        self.wafer_c += 60 * (lamps + 1) * (self.mains_v / 400) ** 2 - self.loss(self.wafer_c)
        self.window_c += 0.01 * (0.25 * self.wafer_c - self.window_c)
        reward = math.exp(-abs(self.wafer_c - self.recipe_c) / 60)
        if self.steps % 25 == 24:
            self.recipe_c = rng.uniform(500, 700) if self.recipe_c > 800 else rng.uniform(850, 1080)
        return reward

    def shares(self, seen, lamps):
        return ((self.wafer_c - self.before_c) / 40,)

    def drive(self, seen, boldness, rng):
        rise = min(37.5 * boldness, 0.7 * (seen.recipe_c - seen.wafer_c))
        return [(rise + self.loss(seen.wafer_c)) / 60 - 1]
