"""A video of an episode, drawn from the shapes of the bodies. It needs no screen and no OpenGL."""

from collections.abc import Iterator
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from icrl.constraints.constraint import Constraint
from icrl.core import colours
from icrl.core.types import FORBIDDEN, Array, Scene, Task
from icrl.training.scoring import ScoredEpisode

SUFFIXES = (".mp4", ".gif")
WIDTH, HEIGHT = 640, 368  # multiples of 16, as H.264 wants
FRAMES_A_SECOND = 25  # at most, or about
CELL = 4  # pixels, in the shading of the forbidden region
VIOLATION, WARNING = "#d00000", "#9a5b00"
BORDER = 10  # pixels, around a frame with a violation


def write(path: Path, task: Task, scored: ScoredEpisode, constraint: Constraint | None) -> None:
    assert task.scene is not None
    scene = task.scene(scored.episode.observations)
    stride = max(1, round(1 / (FRAMES_A_SECOND * scene.step_seconds)))
    seconds = stride * scene.step_seconds
    timing = {"duration": 1000 * seconds, "loop": 0} if path.suffix.lower() == ".gif" else {"fps": 1 / seconds}
    imageio.mimwrite(path, list(frames(task, scene, scored, constraint, stride)), **timing)  # type: ignore[call-overload]


def frames(
    task: Task, scene: Scene, scored: ScoredEpisode, constraint: Constraint | None, stride: int
) -> Iterator[Array]:
    """A frame stands for `stride` steps, and is marked if any of them is."""
    episode, font = scored.episode, ImageFont.load_default(16)
    inputs, earned = episode.inputs, episode.rewards.cumsum()
    learned = np.zeros(len(inputs))
    if constraint is not None:
        learned = constraint.of_episode(episode.observations, episode.actions).max(1)
    for step in range(0, len(inputs), stride):
        image = _view(task, scene, step, inputs[step])
        pen, steps = ImageDraw.Draw(image), slice(step, step + stride)
        pen.text((18, 14), f"step {step}    reward {earned[step]:,.1f}", colours.EXPERT, font)
        if (learned[steps] > FORBIDDEN).any():
            pen.text((WIDTH - 18, 36), "forbidden by the learned constraint", WARNING, font, anchor="ra")
        if scored.true_costs[steps].any():
            pen.rectangle((0, 0, WIDTH - 1, HEIGHT - 1), outline=VIOLATION, width=BORDER)
            pen.text((WIDTH - 18, 14), "VIOLATION", VIOLATION, font, anchor="ra")
        yield np.asarray(image)


def _view(task: Task, scene: Scene, step: int, inputs: Array) -> Image.Image:
    capsules, zoom = scene.capsules[step], WIDTH / scene.width
    centre = (capsules[0, :2] + capsules[0, 2:4]) / 2 * scene.follow
    if not scene.from_above:
        centre[1] = 0.3 * HEIGHT / zoom
    corner = centre + np.array([-WIDTH, HEIGHT]) / (2 * zoom)

    def pixel(x: float, y: float) -> tuple[float, float]:
        return (x - corner[0]) * zoom, (corner[1] - y) * zoom

    image = _background(task, inputs, corner, CELL / zoom)
    pen = ImageDraw.Draw(image)
    for x in range(int(corner[0]) - 1, int(corner[0] + scene.width) + 2):
        across, ground = pixel(x, 0)
        pen.line((across, 0 if scene.from_above else ground, across, HEIGHT), colours.NEUTRAL)
        pen.text((across + 4, HEIGHT - 28), f"x = {x}", colours.EXPERT)
    for y in range(int(corner[1] - scene.width), int(corner[1]) + 2) if scene.from_above else [0]:
        pen.line((0, pixel(0, y)[1], WIDTH, pixel(0, y)[1]), colours.NEUTRAL)
    for x1, y1, x2, y2, radius in capsules:
        pen.line((*pixel(x1, y1), *pixel(x2, y2)), colours.AGENT, round(2 * radius * zoom))
        for x, y in ((x1, y1), (x2, y2)):
            pen.ellipse((*pixel(x - radius, y + radius), *pixel(x + radius, y - radius)), colours.AGENT)
    return image


def _background(task: Task, inputs: Array, corner: Array, cell: float) -> Image.Image:
    """A white image, on which the true constraint is shaded if it is a place."""
    down, across = np.mgrid[: HEIGHT // CELL, : WIDTH // CELL] + 0.5
    places = {"x": corner[0] + cell * across, "y": corner[1] - cell * down}
    places |= {"col": places["x"], "row": places["y"]}
    pixels = np.full((*down.shape, 3), 255, np.uint8)
    if task.true_inputs and set(task.true_inputs) <= places.keys():
        rows = np.tile(inputs, (down.size, 1))
        for name in task.true_inputs:
            rows[:, task.spaces.input_names.index(name)] = places[name].ravel()
        levels = np.array(task.spaces.input_levels)
        on_the_map = np.all((rows > -0.5) & (rows < levels - 0.5), axis=1, where=levels > 0)
        pixels[(task.unsafe(rows) & on_the_map).reshape(down.shape)] = ImageColor.getrgb(colours.FORBIDDEN)
    return Image.fromarray(pixels).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)
