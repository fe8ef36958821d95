"""Read and write Minari data sets. Nothing is downloaded, and no environment that a set names is made."""

import json
import shlex
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from icrl.core.errors import InputError, require
from icrl.core.files import read_bytes
from icrl.core.spaces import Spaces, leaves, nested
from icrl.demos.binary_files import datasets
from icrl.demos.data import Demos, check_bytes, check_count

PREFIX = "minari:"
METADATA = Path("data/metadata.json")
STEPS = Path("data/main_data.hdf5")
MAX_METADATA_BYTES = 2**22


def dataset_id(path: Path) -> str | None:
    """Return what follows `minari:` in a name such as `minari:mine/walk-v0`, or None for an ordinary path."""
    text = path.as_posix()
    return text[len(PREFIX) :] if text.lower().startswith(PREFIX) else None


def is_minari(path: Path) -> bool:
    return dataset_id(path) is not None or (path / METADATA).is_file()


def _folder(path: Path) -> Path:
    require("minari", "minari")
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    if (name := dataset_id(path)) is None:
        return path
    try:
        parse_dataset_id(name)
    except (ValueError, TypeError):
        raise InputError(f"{path}: is not a Minari id. Write it as minari:NAME-v0 or minari:GROUP/NAME-v0.") from None
    return get_dataset_path(name)


def read_minari(path: Path, closing: bool = False) -> Demos:
    """Read a data set. With `closing`, each episode ends with its final observation, in a row with a blank action."""
    folder = _folder(path)
    import minari
    from minari.serialization import deserialize_space

    from icrl.core.layout import pieces_of

    if not (folder / METADATA).is_file():
        raise InputError(
            f"is not in {folder}. Set MINARI_DATASETS_PATH, or fetch it with: "
            f"pip install 'minari[hf]' && minari download {shlex.quote(dataset_id(path) or '')}"
        )
    try:
        metadata = json.loads(read_bytes(folder / METADATA, MAX_METADATA_BYTES))
        # Without both spaces, Minari would import and make the environment that the file names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError("does not state both its spaces. Save it again with a newer Minari.")
        for role in ("observation", "action"):
            pieces = pieces_of(deserialize_space(metadata[f"{role}_space"]), role).values()
            check_count(metadata["total_steps"] * sum(int(np.prod(piece.shape or ())) for piece in pieces))
        _check_size(folder, metadata)
        episodes = [
            _demos(episode, metadata, closing) for episode in minari.MinariDataset(folder / "data").iterate_episodes()
        ]
        if not episodes:
            raise InputError("has no episodes. Record at least one.")
        return Demos.join(episodes)
    except InputError:
        raise
    except Exception as error:  # json, h5py, Arrow and Minari each raise their own
        raise InputError(
            f"is truncated or damaged, or is no set that this Minari reads ({type(error).__name__}: {error}). "
            "Copy it again, or upgrade Minari."
        ) from None


def _check_size(folder: Path, metadata: dict[str, Any]) -> None:
    check_bytes(sum(file.stat().st_size for file in (folder / "data").rglob("*")))
    if metadata["data_format"] == "hdf5":
        import h5py

        with h5py.File(folder / STEPS) as content:
            if len(content) != metadata["total_episodes"]:
                raise ValueError(f"it lists {metadata['total_episodes']} episodes and holds {len(content)}")
            check_count(sum(content[path].size for path in datasets(content)))


def _demos(episode: Any, metadata: dict[str, Any], closing: bool) -> Demos:
    """Convert one episode, in which Minari also keeps the observation after the last action."""
    steps = len(episode.rewards)
    observations, actions = (
        nested({path: rows[:steps] for path, rows in leaves(values)}, tuples=False)
        for values in (episode.observations, episode.actions)
    )
    rewards = None if np.isnan(episode.rewards).all() else episode.rewards
    names = {key: metadata.get(key) for key in ("observation_names", "action_names")}
    demos = Demos.from_arrays(observations, actions, [steps], rewards, **names)
    if not closing:
        return demos
    last = np.concatenate([np.ravel(rows[steps]) for _, rows in leaves(episode.observations)])
    blank = np.full(demos.actions.shape[1], np.nan)
    return Demos(
        np.vstack([demos.observations, last]),
        np.vstack([demos.actions, blank]),
        np.array([steps + 1]),
        None,
        *demos.names,
    )


def check_free(path: Path) -> None:
    if (folder := _folder(path)).exists():
        raise InputError(f"{path}: already exists, in {folder}. Choose another name or version.")


def write_minari(demos: Demos, path: Path, spaces: Spaces | None) -> None:
    """Write a data set. The observation after an episode's last action is not known, so the one before is repeated."""
    check_free(path)
    import minari
    from gymnasium.spaces import Box, Discrete
    from minari.data_collector import EpisodeBuffer

    actions, action_space = demos.actions, Box(-np.inf, np.inf, demos.actions.shape[1:], demos.actions.dtype.type)
    if spaces is not None and spaces.choices:
        discrete = Discrete(spaces.choices, start=spaces.input_firsts[-1])
        actions, action_space = actions[:, 0].astype(int), discrete  # type: ignore[assignment]
    rewards = np.full(len(actions), np.nan) if demos.rewards is None else demos.rewards
    buffers = [
        EpisodeBuffer(
            observations=np.concatenate([own_observations, own_observations[-1:]]),
            actions=own_actions,
            rewards=own_rewards.tolist(),
            terminations=[False] * len(own_rewards),
            truncations=[False] * (len(own_rewards) - 1) + [True],
        )
        for own_observations, own_actions, own_rewards in zip(
            *map(demos.split, (demos.observations, actions, rewards)), strict=True
        )
    ]
    observation_space = Box(-np.inf, np.inf, demos.observations.shape[1:], demos.observations.dtype.type)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that no author is named, and so on
            dataset = minari.create_dataset_from_buffers(
                dataset_id(path) or "", buffers, observation_space=observation_space, action_space=action_space
            )
        dataset.storage.update_metadata(dict(zip(("observation_names", "action_names"), demos.names, strict=True)))
    except BaseException:
        shutil.rmtree(_folder(path), ignore_errors=True)
        raise
