"""Act as a Stable-Baselines3 model did. `load` would unpickle its file, so only text, arrays and weights are read."""

import base64
import io
import json
import warnings
import zipfile
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Space
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from icrl.core.errors import InputError, InputWarning
from icrl.core.files import read_bytes
from icrl.core.spaces import leaves
from icrl.core.types import Array
from icrl.demos.pickles import load_as_plain_data

MAX_BYTES = 2**28  # of the file, and of what it unpacks to
# The policy for plain observations and for a Dict of them, by the module that the file names.
POLICIES = {
    "stable_baselines3.common.policies": ("ActorCriticPolicy", "MultiInputActorCriticPolicy"),
    **{f"stable_baselines3.{name}.policies": ("MlpPolicy", "MultiInputPolicy") for name in ("sac", "td3", "dqn")},
}
ACTIVATIONS = {str(kind): kind for kind in vars(torch.nn.modules.activation).values() if isinstance(kind, type)}
SHAPE_OPTIONS = (
    "net_arch",
    "n_critics",
    "share_features_extractor",
    "squash_output",
    "full_std",
    "use_expln",
    "clip_mean",
    "normalize_images",
)
STOCK_EXTRACTORS = ("torch_layers.FlattenExtractor'>", "torch_layers.CombinedExtractor'>")
STORED_KEYS = ("observation_space", "action_space", "_last_obs", "_last_original_obs")
NO_NORMALISER = "none"
NORMALISER_ADVICE = (
    f"Give its VecNormalize file with --normaliser, or --normaliser {NO_NORMALISER} if it saw raw observations."
)


def read_model(
    path: Path, observation_space: Space[Any], action_space: Space[Any]
) -> tuple[BasePolicy, dict[str, Any]]:
    """Return a saved model's policy, and what its file holds of the environment that it was trained in."""
    content = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
            about = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        stored = {
            key: load_as_plain_data(base64.b64decode(about[key][":serialized:"]))
            for key in STORED_KEYS
            if about.get(key)
        }
        module, given = about["policy_class"]["__module__"], about["policy_kwargs"]
        if not given.get("features_extractor_class", STOCK_EXTRACTORS[0]).endswith(STOCK_EXTRACTORS):
            raise ValueError(f"its features extractor is {given['features_extractor_class']}")
        name = POLICIES[module][isinstance(observation_space, Dict)]
        options = {key: given[key] for key in SHAPE_OPTIONS if key in given}
        if "activation_fn" in given:
            options["activation_fn"] = ACTIVATIONS[given["activation_fn"]]
        if about.get("use_sde"):
            options["use_sde"] = True
        if isinstance(action_space, Box):
            action_space = Box(*_bounds(stored["action_space"]), action_space.shape, action_space.low.dtype.type)
        with torch.random.fork_rng(devices=[]):
            policy = getattr(import_module(module), name)(observation_space, action_space, lambda _: 0.0, **options)
        policy.load_state_dict(weights)
    except Exception as error:  # zipfile, json and torch each raise their own
        raise InputError(
            f"{path}: is not a PPO, A2C, SAC, TD3 or DQN model with a stock network for this task "
            f"({' '.join(str(error).split())[:200]}). Check --task, or load it in Python and give it to make_expert."
        ) from None
    return policy, stored


def _bounds(space: Any) -> tuple[Any, Any]:
    """Of a Box, or of what a file holds of one."""
    fields = space if isinstance(space, Mapping) else vars(space)
    return fields.get("low"), fields.get("high")


def as_trained(
    model: Any, stored: Mapping[str, Any], own_spaces: tuple[Any, ...], normaliser: Any
) -> Callable[[Any], Any]:
    """Return a function from one of the task's raw observations to the model's action for it."""
    if normaliser is None:
        _check_raw(model, stored, own_spaces[0])
    normalise = (
        (lambda observation: observation)
        if normaliser in (None, NO_NORMALISER)
        else _normalising(normaliser, own_spaces[0])
    )
    (low, high), (model_low, model_high) = _bounds(own_spaces[1]), _bounds(model.action_space)
    if low is None or model_low is None or (np.array_equal(low, model_low) and np.array_equal(high, model_high)):
        return lambda observation: model.predict(normalise(observation), deterministic=True)[0]
    if np.shape(low) != np.shape(model_low):
        raise InputError(
            f"the model's actions have shape {np.shape(model_low)}, and the task's {low.shape}. Check --task."
        )
    message = "The model's actions have other bounds than the task's, so they are rescaled, as RescaleAction does."
    warnings.warn(message, InputWarning, stacklevel=2)
    stretch = (high - low) / (model_high - model_low)
    return lambda observation: (
        low + stretch * (model.predict(normalise(observation), deterministic=True)[0] - model_low)
    )


def _check_raw(model: Any, stored: Mapping[str, Any], space: Space[Any]) -> None:
    """Raise unless the model saw raw observations.

    A model that was trained behind a normaliser keeps its last observation twice, once raw. An off-policy one always
    does.
    """
    bounds = zip(_bounds(stored["observation_space"]), _bounds(space), strict=True)
    if any(
        theirs is not None and not (np.shape(theirs) == np.shape(ours) and np.allclose(theirs, ours))
        for theirs, ours in bounds
    ):
        raise InputError(
            "the model was trained on observations with other bounds than the task's, as behind a wrapper that "
            f"normalises or rescales. Give the task with that wrapper, or --normaliser {NO_NORMALISER} to go on."
        )
    if stored.get("_last_original_obs") is None:
        return
    last = stored.get("_last_obs")
    if last is not None and np.array_equal(_first_row(last), _first_row(stored["_last_original_obs"])):
        return
    if isinstance(getattr(model, "policy", model), ActorCriticPolicy):
        raise InputError(f"the model was trained behind VecNormalize. {NORMALISER_ADVICE}")
    # A normaliser gives single precision. Nothing else in an off-policy model's file rules one out.
    if last is None or any(np.asarray(rows).dtype == np.float32 for _, rows in leaves(last)):
        raise InputError(
            f"an off-policy model does not show whether it was trained behind VecNormalize. {NORMALISER_ADVICE}"
        )


def _first_row(batch: Any) -> Array:
    return np.concatenate([np.ravel(rows[0]) for _, rows in leaves(batch)]).astype(float)


def _normalising(normaliser: Any, space: Space[Any]) -> Callable[[Any], Any]:
    if not isinstance(normaliser, Path):
        if not hasattr(normaliser, "normalize_obs"):
            raise InputError(f"'normaliser' is a {type(normaliser).__name__}. Give a VecNormalize, or its file.")
        return normaliser.normalize_obs
    content = read_bytes(normaliser, MAX_BYTES)
    try:
        state = load_as_plain_data(content)

        def scaled(values: Any, moments: Mapping[str, Array]) -> Array:
            if np.shape(values) != moments["mean"].shape:
                raise ValueError(f"it has shape {moments['mean'].shape}")
            standard = (values - moments["mean"]) / np.sqrt(moments["var"] + state["epsilon"])
            return standard.clip(-state["clip_obs"], state["clip_obs"]).astype(np.float32)

        def normalise(observation: Any) -> Any:
            if not state["norm_obs"]:
                return observation
            if isinstance(observation, Mapping):
                return {
                    **observation,
                    **{key: scaled(observation[key], moments) for key, moments in state["obs_rms"].items()},
                }
            return scaled(observation, state["obs_rms"])

        normalise(space.sample())
    except Exception as error:  # a pickle can hold nearly anything
        raise InputError(
            f"{normaliser}: is not a saved VecNormalize for this task ({type(error).__name__}: {error}). "
            "Give the file that its `save` wrote."
        ) from None
    return normalise
