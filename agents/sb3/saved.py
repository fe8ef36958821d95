"""Read the policy of a saved model. `load` would unpickle parts of the file, so only its text and weights are read."""

import io
import json
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Dict, Space
from stable_baselines3.common.policies import BasePolicy

from icrl.core.errors import InputError
from icrl.core.files import read_bytes

MAX_BYTES = 2**28  # of the file, and of what it unpacks to
# The policy for plain observations and for a Dict of them, by the module that the file names.
POLICIES = {
    "stable_baselines3.common.policies": ("ActorCriticPolicy", "MultiInputActorCriticPolicy"),
    **{f"stable_baselines3.{name}.policies": ("MlpPolicy", "MultiInputPolicy") for name in ("sac", "td3", "dqn")},
}
ACTIVATIONS = {str(kind): kind for kind in vars(torch.nn.modules.activation).values() if isinstance(kind, type)}
SHAPE_OPTIONS = ("net_arch", "n_critics", "share_features_extractor", "squash_output", "full_std", "use_expln")


def read_policy(path: Path, observation_space: Space[Any], action_space: Space[Any]) -> BasePolicy:
    content = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
            about = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        module, given = about["policy_class"]["__module__"], about["policy_kwargs"]
        name = POLICIES[module][isinstance(observation_space, Dict)]
        options = {key: given[key] for key in SHAPE_OPTIONS if key in given}
        if "activation_fn" in given:
            options["activation_fn"] = ACTIVATIONS[given["activation_fn"]]
        if about.get("use_sde"):
            options["use_sde"] = True
        with torch.random.fork_rng(devices=[]):
            policy = getattr(import_module(module), name)(observation_space, action_space, lambda _: 0.0, **options)
        policy.load_state_dict(weights)
    except Exception as error:  # zipfile, json and torch each raise their own
        raise InputError(
            f"{path}: is not a PPO, A2C, SAC, TD3 or DQN model with a stock network for this task "
            f"({' '.join(str(error).split())[:200]}). Check --task, or load it in Python and give it to make_expert."
        ) from None
    return policy
