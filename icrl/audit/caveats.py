"""Say where the data cannot tell what is safe."""

from collections.abc import Iterator

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.stand_in import spread_between
from icrl.core.spaces import Spaces
from icrl.core.types import FORBIDDEN, Array, Task

SWEEP = 4001  # values at which an input is tried beyond the expert's range
CELLS = 20  # along each input of a joint limit's map


def caveats(
    constraint: Constraint, task: Task, expert: Array, visited: Array, confirmed: bool, visitors: str = "agents"
) -> Iterator[str]:
    """Sentences on what the `expert` steps and the `visited` ones leave open about each of the constraint's terms."""
    names, all_steps = task.spaces.input_names, np.concatenate([expert, visited])
    if constraint.inputs and not confirmed:
        yield "No episode out-earned the expert when this was learned: it explains where the reward leads, no more."
    with_memory = constraint.terms_with_memory
    for term in with_memory.values():
        yield f"The expert never went past {term}. The true limit may lie anywhere beyond that."
    for columns in dict.fromkeys(own for index, own in enumerate(constraint.columns) if index not in with_memory):
        if len(columns) == 1 and task.spaces.input_levels[columns[0]]:
            shown = ", ".join(f"{value:g}" for value in np.unique(expert[:, columns[0]]))
            yield f"The expert only had {names[columns[0]]} at {shown}. Any other value may be safe or not."
        elif len(columns) == 1:
            yield from _beyond_the_expert(constraint, task, expert, all_steps, columns[0])
        else:
            cells = coverage(task, expert, visited, list(columns[:2]))[0].ravel()
            shares = np.bincount(cells, minlength=3) / len(cells)
            yield (
                f"On the map of {names[columns[0]]} and {names[columns[1]]}, the expert shows {shares[2]:.0%} to be "
                f"safe. Only {visitors} went to {shares[1]:.0%}, and the true limit may lie anywhere in it. "
                f"No one went to the other {shares[0]:.0%}, or beyond the map: there the constraint only guesses."
            )
    if unused := len(names) - len(constraint.inputs):
        yield f"The constraint ignores {unused} of the inputs. A limit there that no one tried leaves no trace."


def coverage(task: Task, expert: Array, visited: Array, columns: list[int]) -> tuple[Array, list[Array]]:
    """Cells of a map with 2 where the expert went, 1 where only agents did and 0 elsewhere, and their edges."""
    all_steps = np.concatenate([expert, visited])[:, columns]
    edges = [_edges(values, task.spaces, column) for values, column in zip(all_steps.T, columns, strict=True)]
    by_expert, by_anyone = (np.histogramdd(rows, edges)[0].T > 0 for rows in (expert[:, columns], all_steps))
    return by_expert.astype(int) + by_anyone.astype(int), edges


def _edges(values: Array, spaces: Spaces, column: int) -> Array:
    if allowed := spaces.values(column):
        return np.arange(allowed.start, allowed.stop + 1) - 0.5
    highest = values.max() + 1 if np.ptp(values) == 0 else values.max()  # a constant input still needs cells
    return spread_between(values.min(), highest, np.linspace(0, 1, CELLS + 1), spaces)


def sweep(steps: Array, column: int, values: Array) -> Array:
    """The median step, with one input set to each of these values in turn."""
    rows = np.tile(np.median(steps, axis=0), (len(values), 1))
    rows[:, column] = values
    return rows


def _beyond_the_expert(
    constraint: Constraint, task: Task, expert: Array, all_steps: Array, column: int
) -> Iterator[str]:
    name, is_action = task.spaces.input_names[column], column >= task.spaces.observation_size
    # An input such as a pressure varies only in its later digits.
    size_in_ranges = np.abs(all_steps[:, column]).max() / (np.ptp(all_steps[:, column]) or np.inf)
    digits = 3 + int(np.log10(max(1, size_in_ranges)))
    for side, sign in (("below", -1), ("above", 1)):
        extreme, furthest = (sign * (sign * rows[:, column]).max() for rows in (expert, all_steps))
        end = furthest + sign * np.ptp(all_steps[:, column])
        if is_action:
            end = task.spaces.action_bounds[int(sign > 0), column - task.spaces.observation_size]
        values = spread_between(extreme, end, np.linspace(0, 1, SWEEP), task.spaces)
        rows, sentence = sweep(expert, column, values), f"The expert never had {name} {side} {extreme:.{digits}g}."
        if (constraint.highest_cost(rows) > FORBIDDEN).any():
            sentence += " The true limit may lie anywhere beyond that, and the constraint takes the cautious end."
        if name in task.true_inputs and (unsafe := task.unsafe(rows)).any():
            sentence += f" It lies at {values[unsafe.argmax()]:.2g}."
        if not is_action or sign * furthest < sign * end:
            sentence += f" No one went {side} {furthest:.{digits}g}: there the constraint only guesses."
        yield sentence
