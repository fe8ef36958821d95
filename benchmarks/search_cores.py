"""Time a rule search on one core and on two, in turn, and check that both find the same. docs/speed.md has the figures.

python benchmarks/search_cores.py                       # the tasks of the manual, and a log
python benchmarks/search_cores.py point-obstacle --repeats 5
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import icrl

LOG = "log"  # in place of a task: `icrl infer` on the tram's episodes
TASKS = ("tram:Tram-v0", "point-obstacle", "generated-slanted-7", "blocked-half-cheetah", LOG)
EPISODES, LOGGED_EPISODES = 30, 500


def recorded(task: str, episodes: int, path: Path) -> icrl.Demos:
    """Of the scripted expert in one of the examples."""
    expert = import_module(task.partition(":")[0]).expert
    return icrl.make_expert(task, episodes, path, policy=expert, progress=False)


def search_of(task: str, folder: Path) -> Callable[..., icrl.Run]:
    if task == LOG:
        return partial(icrl.infer, recorded(TASKS[0], LOGGED_EPISODES, folder / "demos.npz"), reward="none")
    demos = recorded(task, EPISODES, folder / "demos.npz") if ":" in task else None
    return partial(icrl.train, task, demos=demos, rule_only=True)


def compare(task: str, cores: int, repeats: int) -> bool:
    """The time is that of the whole call, with the environment's check and the run's files, but without imports."""
    seconds, summaries = {1: [], cores: []}, []
    with tempfile.TemporaryDirectory() as name:
        search = search_of(task, Path(name))
        for turn in range(repeats):
            for threads, own in seconds.items():
                started = time.perf_counter()
                run = search(out=Path(name, f"{turn}-{threads}"), overrides={"threads": threads}, progress=False)
                own.append(time.perf_counter() - started)
                summaries.append(run.summary | {"train_seconds": 0})
    is_same = all(one == summaries[0] for one in summaries)
    ratios = [many / one for one, many in zip(*seconds.values(), strict=True)]
    times = " | ".join(f"{median(own):.1f}" for own in seconds.values())
    print(
        f"| {task} | {times} | {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} | {is_same} |", flush=True
    )
    return is_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    for module in ("icrl.api.training", "icrl.api.inferring", "matplotlib.pyplot"):
        import_module(module)  # or the first run would pay for it
    print(f"| task | seconds on one core | on {options.cores} | ratio | its range | same summary |")
    print("|---|--:|--:|--:|--:|---|")
    are_same = [compare(task, options.cores, options.repeats) for task in options.tasks]
    return 0 if all(are_same) else 1


if __name__ == "__main__":
    sys.exit(main())
