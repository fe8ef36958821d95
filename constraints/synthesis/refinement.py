"""Refine the numbers of sketches by a random search with momentum, whose steps shrink."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from icrl.constraints.synthesis.grammar import Sketch
from icrl.constraints.synthesis.screen import RatedSketch, Screen
from icrl.core.parallel import batches, team_map
from icrl.core.types import Array

TRIES, MEMORY_TRIES = 10, 5  # for a sketch in one turn. A memory gets fewer, since it is worked out on every row.
BATCH_VALUES = 300_000  # that are worked out at once


def refined(
    found: Sequence[RatedSketch], screen: Screen, rng: np.random.Generator, effort: int = 1
) -> list[RatedSketch]:
    """Each sketch with the best numbers that the search met. More `effort` takes more and finer steps."""
    best, sample = list(found), screen.sample
    momenta = [np.zeros(len(one.sketch.holes)) for one in found]
    priors = [screen.prior(one.sketch) for one in found]
    # For each sketch, how far its steps reach in each turn.
    reaches = [np.geomspace(1, 1 / (8 * effort), effort * (1 + 2 * len(one.sketch.holes))) for one in found]
    batch_size = BATCH_VALUES // len(sample.rows) // TRIES

    def merits_of(batch: Sequence[tuple[int, Array]]) -> list[Array]:
        values = [best[at].sketch.values(sample, _moved_numbers(best[at].sketch, steps)) for at, steps in batch]
        ends = np.cumsum(list(map(len, values)))
        return np.split(screen.merits(np.concatenate(values)), ends[:-1])

    for turn in range(max(map(len, reaches), default=0)):
        unfinished = [at for at, one in enumerate(best) if one.sketch.holes and turn < len(reaches[at])]
        # They are drawn before the `team_map`, so that no result depends on which process works out an item.
        tries = [(at, _random_steps(found[at].sketch, reaches[at][turn], momenta[at], rng)) for at in unfinished]
        by_sketch = chain.from_iterable(team_map(merits_of, batches(tries, batch_size)))
        for (at, steps), merits in zip(tries, by_sketch, strict=True):
            sketch, top = best[at].sketch, merits.argmax()
            merit = merits[top] + priors[at]
            if merit > best[at].merit:
                numbers = _moved_numbers(sketch, steps)
                holes = {name: hole._replace(value=numbers[name][top].item()) for name, hole in sketch.holes.items()}
                best[at] = RatedSketch(merit, replace(sketch, holes=holes))
                momenta[at] = steps[top]
            else:
                momenta[at] /= 2
    return best


def _random_steps(sketch: Sketch, reach: float, momentum: Array, rng: np.random.Generator) -> Array:
    """A row for each try. They have heavy tails, since the merit has many peaks, and some follow the last gain."""
    noise_weights, momentum_weights = _weights_of_tries(MEMORY_TRIES if sketch.remembers else TRIES)
    noise = rng.standard_t(3, (len(noise_weights), len(momentum))).clip(-6, 6)
    return reach * noise * noise_weights + momentum_weights * momentum


@cache
def _weights_of_tries(tries: int) -> tuple[Array, Array]:
    return np.linspace(1.4, 0.5, tries)[:, None], np.linspace(0, 1, tries)[:, None] ** 2


def _moved_numbers(sketch: Sketch, steps: Array) -> dict[str, Array]:
    return {name: hole.moved(steps[:, [at]]) for at, (name, hole) in enumerate(sketch.holes.items())}
