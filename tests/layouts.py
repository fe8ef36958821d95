"""One log, written as each kind of user and project would write it."""

import bz2
import csv
import gzip
import io
import lzma
import pickle
import zipfile
from typing import NamedTuple

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import parquet


class Log(NamedTuple):
    observations: list  # for each episode, with one row more than it has steps
    actions: list
    rewards: list

    @classmethod
    def drawn(cls, lengths, widths, seed=0):
        rng = np.random.default_rng(seed)

        def values(*shape):
            return (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 6)).round(9)  # Excel keeps 15 digits

        observations = [values(length + 1, widths[0]) for length in lengths]
        return cls(
            observations, [values(length, widths[1]) for length in lengths], [values(length) for length in lengths]
        )

    @property
    def lengths(self):
        return np.array([len(one) for one in self.rewards])

    @property
    def flat(self):
        return [np.concatenate(one) for one in ([observations[:-1] for observations in self.observations], *self[1:])]

    @property
    def owners(self):
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def steps(self):
        return np.concatenate([np.arange(length) for length in self.lengths])

    @property
    def last(self):
        return np.append(np.diff(self.owners) > 0, True)

    def columns(self, observation_title="obs_{}", action_title="action_{}", reward_title="reward"):
        observations, actions, rewards = self.flat
        named = {observation_title.format(at): one for at, one in enumerate(observations.T)}
        return named | {action_title.format(at): one for at, one in enumerate(actions.T)} | {reward_title: rewards}


def rows_of(columns):
    return [list(columns), *map(list, zip(*(list(np.asarray(one).tolist()) for one in columns.values()), strict=True))]


def text_of(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def labelled(log):
    return rows_of({"episode": log.owners, **log.columns()})


def flagged(log):
    return rows_of(
        log.columns() | {"terminated": log.last & (log.owners % 2 == 0), "Truncated": log.last & (log.owners % 2 == 1)}
    )


def with_starts(log):
    return rows_of(log.columns() | {"episode_start": (log.steps == 0).astype(int)})


def with_restarting_steps(log):
    return rows_of({"step": log.steps, **log.columns()})


def with_pauses(log):
    return rows_of({"Time (s)": 1.7e9 + 0.1 * np.arange(len(log.steps)) + 60 * log.owners, **log.columns()})


def with_dates(log):
    moments = np.datetime64("2026-03-01T23:59:58") + (np.arange(len(log.steps)) + 600 * log.owners)
    return rows_of({"timestamp": moments.astype(str), "driver": ["Ana"] * len(log.steps), **log.columns()})


def with_units(log):
    return rows_of({"Episode #": log.owners, **log.columns("Obs {} (m/s)", "Action {} [N]", "Reward (points)")})


def as_lerobot(log):
    named = log.columns("observation.state.{}", "action.{}", "next.reward")
    return rows_of({"episode_index": log.owners, "frame_index": log.steps, **named, "next.done": log.last})


def with_lists(log):
    with np.printoptions(floatmode="unique", linewidth=30):
        cells = [
            [at, str(observations), actions.tolist(), rewards]
            for at, observations, actions, rewards in zip(log.owners, *log.flat, strict=True)
        ]
    return [
        ["episode", "state", "action", "reward"],
        *([at, observations, str(actions), rewards] for at, observations, actions, rewards in cells),
    ]


def with_closing_rows(log, flags=False):
    rows = [["episode", *log.columns(), "done"]]
    for at, (observations, actions, rewards) in enumerate(zip(*log, strict=True)):
        rows += [[at, *observations[t], *actions[t], rewards[t], t == len(rewards) - 1] for t in range(len(rewards))]
        rows.append([at, *observations[-1], *[None] * (actions.shape[1] + 2)])
    return [row[1:] for row in rows] if flags else rows


def with_opening_rows(log):
    rows = [["episode", *log.columns()]]
    for at, (observations, actions, rewards) in enumerate(zip(*log, strict=True)):
        rows.append([at, *observations[0], *[None] * (actions.shape[1] + 1)])
        rows += [[at, *observations[t + 1], *actions[t], rewards[t]] for t in range(len(rewards))]
    return rows


def shuffled(log):
    header, *rows = rows_of({"episode": log.owners, "step": log.steps, **log.columns()})
    firsts, others = ([row for row in rows if (row[1] == 0) == first] for first in (True, False))
    return [header, *firsts, *(others[at] for at in np.random.default_rng(0).permutation(len(others)))]


ROWS = [
    *(labelled, flagged, with_starts, with_restarting_steps, with_pauses, with_units, as_lerobot, with_lists),
    *(with_closing_rows, lambda log: with_closing_rows(log, flags=True), with_opening_rows, shuffled, with_dates),
]


def _zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", content)
    return packed.getvalue()


PACKINGS = {
    ".csv": bytes,
    ".CSV.GZ": gzip.compress,
    ".csv.bz2": bz2.compress,
    ".csv.xz": lzma.compress,
    ".csv.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".zip": _zipped,
}


def write_rows(folder, rows, suffix, separator=","):
    path = folder / f"log{suffix}"
    if suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [["Drives of March"], [], *rows]:
            book.active.append(row)
        book.save(path)
    elif suffix == ".parquet":
        parquet.write_table(pa.table({name: values for name, *values in zip(*rows, strict=True)}), path)
    else:
        path.write_bytes(PACKINGS[suffix](text_of(rows, separator)))
    return path


def as_d4rl(log):
    named = dict(zip(("observations", "actions", "rewards"), log.flat, strict=True))
    after = np.concatenate([observations[1:] for observations in log.observations])
    return named | {
        "next_observations": after,
        "terminals": log.last & False,
        "timeouts": log.last,
        "infos/x": log.steps,
    }


def as_baselines(log):
    named = dict(zip(("obs", "actions", "rewards"), log.flat, strict=True))
    return named | {"episode_starts": log.steps == 0, "episode_returns": np.array([one.sum() for one in log.rewards])}


def as_imitation(log):
    named = dict(zip(("obs", "acts", "rews"), map(np.concatenate, log), strict=True))
    return named | {"indices": np.cumsum(log.lengths)[:-1], "terminal": np.zeros(len(log.lengths), bool)}


def with_ends(log):
    named = dict(zip(("data/state", "data/action", "data/reward"), log.flat, strict=True))
    return named | {"meta/episode_ends": np.cumsum(log.lengths)}


def with_flags_and_closing_observations(log):
    return dict(zip(("observation", "action", "reward"), map(np.concatenate, log), strict=True)) | {"dones": log.last}


def as_robomimic(log):
    arrays = {}
    for at, (observations, actions, rewards) in enumerate(zip(*log, strict=True)):
        own = {f"obs/joint_{column}": observations[:-1, [column]] for column in range(observations.shape[1])}
        own |= {"states": observations[:-1] * 0, "actions": actions, "rewards": rewards, "dones": np.ones(len(rewards))}
        arrays |= {f"data/demo_{at * 5}/{key}": values for key, values in own.items()}
    return arrays


def padded(log):
    def block(episodes, extra=0):
        room = [[(0, log.lengths.max() + extra - len(one))] + [(0, 0)] * (one.ndim - 1) for one in episodes]
        return np.array(list(map(np.pad, episodes, room)))

    named = {"observations": block(log.observations, 1), "actions": block(log.actions), "rewards": block(log.rewards)}
    return named | {"lengths": log.lengths}


ARRAYS = [as_d4rl, as_baselines, as_imitation, with_ends, with_flags_and_closing_observations, as_robomimic, padded]


def write_arrays(folder, arrays, suffix):
    path = folder / f"log{suffix}"
    if suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def _steps(episode):
    observations, actions, rewards = episode
    return [
        {"obs": observations[t], "action": actions[t], "reward": rewards[t], "done": t == len(rewards) - 1}
        for t in range(len(rewards))
    ]


TREES = [
    lambda log: [dict(zip(("observation", "action", "reward"), one, strict=True)) for one in zip(*log, strict=True)],
    lambda log: dict(zip(("observations", "actions", "rewards"), log, strict=True)),
    lambda log: [_steps(episode) for episode in zip(*log, strict=True)],
    lambda log: [step for episode in zip(*log, strict=True) for step in _steps(episode)],
    lambda log: [{"obs": a.tolist(), "acts": b.tolist(), "rews": c.tolist()} for a, b, c in zip(*log, strict=True)],
    as_d4rl,
]


def write_tree(folder, tree):
    (folder / "log.pkl").write_bytes(pickle.dumps(tree))
    return folder / "log.pkl"


def write_folder(folder, log, suffixes):
    for at, episode in enumerate(zip(*log, strict=True)):
        columns = Log(*([part] for part in episode)).columns()
        file = write_rows(folder, rows_of(columns), suffix := suffixes[at % len(suffixes)])
        file.rename(folder / f"drive {at * 5}{suffix}")
    return folder
