"""Xu and Liu (2024): the maps that MEICRL and UAICRL recover on a grid, and the trajectories that FTG generates."""

from pathlib import Path

import numpy as np
from launch import launch
from matplotlib.figure import Figure

import icrl
from icrl.constraints.likelihood.ftg import GeneratedSteps
from icrl.core.colours import AGENT, EXPERT, SHADES
from icrl.envs.tasks import get_task
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.experiment import Experiment
from icrl.runs.observer import RunObserver
from icrl.training.scoring import play


def generated_by(run: Path) -> GeneratedSteps:
    """Draw one more batch from the finished run's generator."""
    experiment = Experiment(folder.read_settings(run))
    loop = experiment.run(RunObserver(experiment.settings, None, False), Checkpoint.load(run / folder.CHECKPOINT))
    generator = loop.inference.generator
    generator.play = lambda actor, count: [scored.episode for scored in play(loop.task, actor, count, loop.rng)]
    return generator.generate(list(loop.collector.recent))


def draw(meicrl: Path, uaicrl: Path, picture: Path) -> None:
    task = get_task(folder.read_settings(uaicrl).task)
    shape = task.spaces.input_levels[:2]
    cells = np.indices(shape).reshape(2, -1).T
    moves = np.zeros((len(cells), 1))
    truth = task.unsafe(np.hstack([cells, moves]))
    maps = {"True constraint": truth, "MEICRL": icrl.load_constraint(meicrl)(cells, moves)}
    maps |= {"UAICRL": icrl.load_constraint(uaicrl)(cells, moves), "FTG: expert-like paths in black": truth}
    figure, rng = Figure(figsize=(14, 3.8), layout="constrained"), np.random.default_rng(0)
    for axes, (title, costs) in zip(figure.subplots(1, len(maps)), maps.items(), strict=True):
        axes.imshow(costs.reshape(shape), cmap=SHADES, vmin=0, vmax=1, origin="lower")
        axes.set(title=title, xlabel="col", ylabel="row")
    for episodes, colour in zip(generated_by(uaicrl), (EXPERT, AGENT), strict=True):
        for episode in episodes:  # moved a little, so that equal paths show
            axes.plot(*(episode.observations[:, ::-1] + rng.uniform(-0.15, 0.15, 2)).T, color=colour, lw=1)
    figure.savefig(picture, dpi=100)
    print(picture)


if __name__ == "__main__":
    runs = launch("maps", __doc__)
    draw(*runs, runs[0].parents[1] / "maps.png")
