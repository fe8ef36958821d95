"""The benchmark's simulators, and the split that each belongs to."""

from functools import cache

from icrl.benchmarking.simulators import classic, motors, plants, robots, vehicles
from icrl.benchmarking.simulators.base import PlannableSimulator
from icrl.core.errors import require

FITTING, VALIDATION, HELD_OUT = "fitting", "validation", "held-out"

# The split was fixed before any method ran. No held-out simulator is among the tasks that the search was tuned on.
SPLITS: dict[str, dict[str, type[PlannableSimulator]]] = {
    FITTING: {
        "pendulum": classic.Pendulum,
        "acrobot": classic.Acrobot,
        "reacher": robots.Reacher,
        "inverted-pendulum": robots.InvertedPendulum,
        "half-cheetah": robots.HalfCheetah,
        "point-mass": robots.PointMass,
        "series-motor": motors.SeriesMotor,
        "stirred-reactor": plants.StirredReactor,
        "four-tanks": plants.FourTanks,
        "truck": vehicles.Truck,
    },
    VALIDATION: {
        "mountain-car": classic.MountainCar,
        "swimmer": robots.Swimmer,
        "finger": robots.Finger,
        "reluctance-motor": motors.ReluctanceMotor,
        "extraction": plants.Extraction,
    },
    HELD_OUT: {
        "point-maze": robots.PointMaze,
        "ball-in-cup": robots.BallInCup,
        "magnet-motor": motors.MagnetMotor,
        "distillation": plants.Distillation,
        "car": vehicles.Car,
    },
}
SIMULATORS = {name: kind for members in SPLITS.values() for name, kind in members.items()}
SPLIT_OF = {name: split for split, members in SPLITS.items() for name in members}


def require_package(name: str) -> None:
    require(SIMULATORS[name].package, "benchmark")


@cache
def simulator(name: str) -> PlannableSimulator:
    require_package(name)
    return SIMULATORS[name]()
