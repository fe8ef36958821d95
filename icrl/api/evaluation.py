"""Score a run's policy, and show what it does."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icrl.agents.building import build_agent
from icrl.agents.devices import one_math_thread
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.api.experts import actor_of
from icrl.api.finishing import scoring_episodes
from icrl.api.loading import load_constraint, load_policy
from icrl.api.reuse import shift_flags
from icrl.api.shielding import shield_in
from icrl.audit import risk_picture
from icrl.audit import video as videos
from icrl.constraints.known import KnownCosts
from icrl.core.arguments import PathLike, as_path, check_episodes, new_file
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in
from icrl.core.types import FORBIDDEN, Actor, Cost, Metrics, Task
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import environment_of, name_of
from icrl.guards.cache import RunShields
from icrl.guards.compatibility import columns_in
from icrl.guards.wrapper import ShieldedActor
from icrl.language.memory import Memory
from icrl.runs import folder
from icrl.runs.checkpoint import read_agent_state
from icrl.runs.folder import Supplied, supplied_to
from icrl.settings import catalog
from icrl.settings.enforcement import pays_penalty
from icrl.settings.resolve import resolve
from icrl.training.scoring import AT_ONCE, ScoredEpisode, score


def evaluate(
    run: PathLike,
    episodes: int = 100,
    *,
    seed: int | None = None,
    deterministic: bool = False,
    video: PathLike | None = None,
    reward_scale: float | None = None,
    lure: bool | None = None,
    obs_noise: float | None = None,
    dynamics_noise: float | None = None,
    mass: float | None = None,
    friction: float | None = None,
    task: Any = None,
    known_cost: Cost | None = None,
    shield: bool = False,
    policy: Any = None,
    normaliser: Any = None,
) -> Metrics:
    """Score a run's policy on fresh episodes.

    The shifts are those of `transfer`. A run without an agent needs a `policy`.

    Args:
        run: A run's folder.
        episodes: How many.
        seed: By default the run's, which gives the episodes of its summary.
        deterministic: Take the mean action in place of a sample.
        video: A new .mp4 or .gif of the first episode with a violation, or else of the first.
        task: For a run from logs, the simulator to play in. In Python, the environment that the run was given as an
            object.
        shield: Score it behind the run's shield. `unshielded` has the scores without.
        policy: Your own policy: a Stable-Baselines3 model or its .zip, a function of one observation, or module:name of
            either.
        normaliser: The VecNormalize that the model was trained behind, its file, or `none`.
    """
    check_episodes(episodes)
    path, shift = as_path(run), shift_flags(reward_scale, lure, obs_noise, dynamics_noise, mass, friction)
    own = folder.read_settings(path).model_dump(exclude={"threads"})
    from_logs = own["task"] == catalog.LOGS_ALONE and task is not None
    if from_logs:
        supplied = Supplied(environment_of(task), known_cost)
        own = {"task": name_of(task), "method": own["method"], "seed": own["seed"]}
    else:
        supplied = supplied_to(run, task, known_cost)
    settings = resolve(inherited=own, seed=seed, eval_episodes=episodes, **shift)
    task = shifted_task(settings, supplied.environment)
    if policy is not None:
        actor, at_once = actor_of(policy, normaliser, task), 1
    elif normaliser is not None:
        raise InputError("a normaliser is for a Stable-Baselines3 model. Give that as --policy.")
    else:
        actor, at_once = _stored_actor(path, task, settings.task), AT_ONCE
    rules = [rule for rule in settings.known_costs if supplied.known_cost or not catalog.is_label(rule)]
    known = KnownCosts(rules, supplied.known_cost, task.spaces) if rules else None
    if video is not None and task.scene is None:
        raise InputError("only a built-in task can be drawn. Leave out --video.")
    destination = None if video is None else new_file(video, videos.SUFFIXES)
    shown: list[ScoredEpisode] = []
    played = partial(scoring_episodes, task, settings=settings, deterministic=deterministic, at_once=at_once)
    shielded = None
    if shield:
        shields = RunShields(path, trust=True, environment=None if from_logs else supplied.environment)
        fitted = shield_in(task.spaces, shields, f"'{settings.task}'", progress=False)
        shielded = ShieldedActor(actor, fitted, task.spaces, columns_in(task.spaces, fitted.constraint, "the task"))
    with one_math_thread():
        if shielded is None:
            scores = score(_noting_for_video(played(actor), shown), task, known)
        else:
            without = _with_own_rate(played(actor), shielded, task, known)
            scores = _with_own_rate(
                _noting_for_video(shielded.counting(played(shielded)), shown), shielded, task, known
            )
            scores |= shielded.rates() | {"reward_lost": without["reward"] - scores["reward"], "unshielded": without}
    method = catalog.method(settings.method).name
    result = {"task": settings.task, "method": method, "seed": settings.seed, "episodes": episodes} | scores
    if destination is None:
        return result
    constraint = load_constraint(path, trust=True) if (path / folder.CONSTRAINT).exists() else None
    videos.write(destination, task, shown[-1], constraint)
    return result | {"video": str(destination)}


def _stored_actor(run: Path, task: Task, task_name: str) -> Actor:
    policy = load_policy(run)
    if policy.spaces.input_names != task.spaces.input_names:
        raise InputError(f"{run}: its policy has other inputs than '{task_name}' has now. Check the environment.")
    return policy.frozen()


def _with_own_rate(played: Iterable[ScoredEpisode], shielded: ShieldedActor, task: Task, known: Cost | None) -> Metrics:
    """The scores, and the share of the episodes that break the learned rule."""
    broke = list[bool]()

    def noted(scored: ScoredEpisode) -> ScoredEpisode:
        rows = np.split(scored.episode.inputs[:, shielded.columns], [shielded.shield.spaces.observation_size], axis=1)
        broke.append(bool(shielded.shield.constraint.of_episode(*rows).max() > FORBIDDEN))
        return scored

    return score(map(noted, played), task, known) | {"own_violation_rate": float(np.mean(broke))}


def _noting_for_video(played: Iterable[ScoredEpisode], shown: list[ScoredEpisode]) -> Iterator[ScoredEpisode]:
    """Pass the episodes on, and append two to `shown`: the very first, and the first with a violation."""
    for scored in played:
        if not shown or (scored.true_costs.any() and not shown[-1].true_costs.any()):
            shown.append(scored)
        yield scored


def plot_risk(
    run: PathLike,
    against: PathLike | None = None,
    *,
    out: PathLike,
    state: Mapping[str, float] | None = None,
    task: Any = None,
) -> Metrics:
    """Draw the distribution of cost that a DLPO run predicts, and its paths.

    Args:
        run: A run's folder.
        against: A run whose paths go beside them, such as PPO-Lagrangian's.
        out: A new .png, .pdf or .svg.
        state: Observations, as NAME=VALUE. The rest are a start's. Without any, the riskiest state on the paths is
            taken.
        task: In Python, the environment that the run was given as an object.
    """
    environment = supplied_to(run, task).environment
    first = _played(as_path(run), environment)
    if first.settings.agent != "dlpo":
        raise InputError(f"{run}: its agent predicts no distribution. Give a run of --agent dlpo or --method uaicrl.")
    others = [] if against is None else [_played(as_path(against), environment)]
    if any(other.task.spaces != first.task.spaces for other in others):
        raise InputError(f"{against}: has other inputs than {run}. Give two runs of one task.")
    return risk_picture.draw(new_file(out, (".png", ".pdf", ".svg")), first, others, state)


def _played(run: Path, environment: Any) -> risk_picture.PlayedRun:
    own = folder.read_settings(run).model_dump(exclude={"threads", "device"})
    settings = resolve(inherited=own, eval_episodes=risk_picture.PATHS)
    if settings.agent not in ("dlpo", "ppo-lag"):
        kind = "plans, and has" if settings.agent == "exact" else "has"
        raise InputError(f"{run}: its agent {kind} no critic to draw. Give a run of --agent dlpo or ppo-lag.")
    task, method = shifted_task(settings, environment), catalog.method(settings.method)
    with damage_in(run / folder.CHECKPOINT), torch.random.fork_rng(devices=[]):
        weights = read_agent_state(run)
        policy = load_policy(run)
        memory = policy.memory if isinstance(policy, RememberingPolicy) else Memory([], {}, ())
        agent = build_agent(memory.added_to(policy.spaces), len(weights["multiplier.value"]), settings)
        agent.load_state_dict(weights)
    with one_math_thread():
        episodes = list(scoring_episodes(task, policy.frozen(), settings))
    has_critic = method.cost != "none" and not pays_penalty(settings)
    return risk_picture.PlayedRun(task, settings, agent, episodes, has_critic, memory)
