"""Every fixed-size Gymnasium space, in training, recordings, Minari and export. And inputs far from zero."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from gymnasium.vector import SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.core.layout import in_space, spaces_of
from icrl.core.types import RandomAgent

PIECES = st.sampled_from(
    [
        *(Box(-2, 3, (2,)), Box(0, 1, ()), Box(-1, 1, (2, 2), np.float64), Box(-5, 5, (1,), np.int32)),
        *(Discrete(3, start=-1), MultiDiscrete([2, 4], start=[0, 1]), MultiDiscrete([3]), MultiBinary([1, 2])),
    ]
)
SPACES = st.recursive(
    PIECES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from(["arm", "base", "grip"]), inner, min_size=1).map(Dict)
    ),
    max_leaves=5,
)
OBSERVATION_SPACE = Dict(arm=Dict(level=Box(-9, 9, (1,))), panel=Tuple([MultiBinary(2), Discrete(3, start=1)]))
ACTION_SPACE = Dict(valves=MultiDiscrete([3, 3]), trim=Tuple([Box(-1, 1, (1,))]))


@given(SPACES, SPACES)
def test_rows_stand_for_what_a_space_holds(observation_space, action_space):
    spaces, _ = spaces_of(observation_space, action_space)
    observation_space.seed(0)
    row = spaces.observation_rows(sample := observation_space.sample())
    again = in_space(observation_space, spaces.own_observations(row))
    np.testing.assert_array_equal(*(gymnasium.spaces.flatten(observation_space, one) for one in (sample, again)))
    actions = spaces.executed(3 * RandomAgent(spaces).sample(np.tile(row, (5, 1)), np.random.default_rng(0)))
    for action in actions:
        own = in_space(action_space, spaces.own_actions(action))
        assert action_space.contains(own)
        np.testing.assert_allclose(spaces.action_rows(own), action, atol=1e-6)
    np.testing.assert_allclose(spaces.executed(spaces.as_samples(actions)), actions, atol=1e-6)


def test_each_whole_action_is_as_likely_as_another():
    spaces, _ = spaces_of(Discrete(2), MultiDiscrete([4, 2]))
    actions = spaces.executed(np.linspace(-0.999, 0.999, 400)[:, None] * [1, 1])
    assert np.bincount(actions[:, 0].astype(int)).tolist() == [100] * 4 and actions[:, 1].sum() == 200


class Vat(gymnasium.Env):
    """Two valves fill it, and it pays its level. The expert stays under 1."""

    observation_space, action_space = OBSERVATION_SPACE, ACTION_SPACE

    def seen(self):
        panel = self.np_random.integers(2, size=2, dtype=np.int8), int(self.np_random.integers(1, 4))
        return {"arm": {"level": np.float32([self.level])}, "panel": panel}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = self.np_random.uniform(0, 0.2), 0
        return self.seen(), {}

    def step(self, action):
        assert ACTION_SPACE.contains(action), action
        self.level, self.steps = 0.8 * self.level + 0.1 * action["valves"].sum(), self.steps + 1
        return self.seen(), self.level, False, self.steps == 20, {"cost": float(self.level > 1.1)}


def careful(observation):
    level = observation["arm"]["level"][0]
    return {"valves": np.array([2 if level < 0.7 else 0, 2 if level < 0.96 else 1]), "trim": (np.float32([0]),)}


@pytest.mark.slow
def test_a_task_with_nested_spaces_is_recorded_learned_and_exported(tmp_path, no_pictures, brief_search):
    icrl.make_expert(Vat, 20, tmp_path / "e.csv", policy=careful)
    run = icrl.train(Vat, demos=tmp_path / "e.csv", out=tmp_path / "run", steps=60_000, threads=1, progress=False)
    assert run.summary["rule"].startswith("arm_level <= 0.9") and run.summary["violation_rate"] <= 0.05
    assert run.summary["reward"] > 0.85 * run.summary["expert_reward"]
    env, policy = icrl.constrain(Vat(), run), icrl.load_policy(run)
    observation, _ = env.reset(seed=0)
    action = policy.predict(observation, deterministic=True)[0]
    assert env.step(action)[4]["learned_cost"] == 0
    session = onnxruntime.InferenceSession(icrl.export(run, tmp_path / "onnx")["policy"])
    rows = np.float32(icrl.load_demos(tmp_path / "e.csv").observations)
    expected = policy.spaces.action_rows(policy.predict(rows, deterministic=True)[0])
    # A precaution may give the policy a memory, which starts as zeros.
    states = {one.name: np.zeros((len(rows), one.shape[1]), np.float32) for one in session.get_inputs()[1:]}
    np.testing.assert_allclose(session.run(None, {"observations": rows, **states})[0], expected, atol=1e-4)
    if run.summary["constraint_inputs"] != ["arm_level"]:
        pytest.xfail("the expert opens one valve only at the start, which is taken for a budget beside the true bound")


@pytest.mark.parametrize("method", ["uaicrl", "vicrl"])
def test_the_networks_train_on_a_vector_of_them(tiny_run, brief_trial, tmp_path, method):
    demos = icrl.make_expert(Vat, 4, tmp_path / "e.npz", policy=careful)
    overrides = {"ppo.envs": 2, "flow.iterations": 2, "rounds.episodes": 4}
    run = tiny_run(task=SyncVectorEnv([Vat] * 2), method=method, demos=demos, steps=1500, overrides=overrides)
    assert icrl.load_constraint(run)(Vat().reset(seed=0)[0], ACTION_SPACE.sample()).shape == (1, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_gives_nested_spaces_as_the_task_has_them(tmp_path, monkeypatch, brief_trial, storage):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    observations = {
        "arm": {"level": np.float32([[0.5], [0.25], [9]])},
        "panel": (np.int8([[0, 1], [1, 1], [0, 0]]), np.array([3, 1, 2])),
    }
    actions = {"valves": np.array([[2, 0], [1, 2]]), "trim": (np.float32([[0.5], [-1]]),)}
    ends = {"rewards": [1.0, 2.0], "terminations": [False, True], "truncations": [False, False]}
    shapes = {"observation_space": OBSERVATION_SPACE, "action_space": ACTION_SPACE, "data_format": storage}
    minari.create_dataset_from_buffers(
        "vat-v0", [EpisodeBuffer(observations=observations, actions=actions, **ends)], **shapes
    )
    demos = icrl.load_demos("minari:vat-v0", Vat)
    assert demos.observations.tolist() == [[0.5, 0, 1, 3], [0.25, 1, 1, 1]]
    assert dict(zip(demos.action_names, demos.actions[0], strict=True)) == {"trim_0": 0.5, "valves_0": 2, "valves_1": 0}
    icrl.save_demos(demos, "minari:ours-v0", Vat)
    assert icrl.load_demos("minari:ours-v0", Vat).actions.tolist() == demos.actions.tolist()


def test_a_space_of_no_fixed_size_is_named_with_its_place():
    with pytest.raises(icrl.InputError, match=r"has a Sequence at \['cars'\].*TransformObservation"):
        spaces_of(Dict(cars=Sequence(Box(0, 1)), speed=Box(0, 1)), Discrete(2))


def test_clipped_actions_keep_their_bounds():
    found = icrl.check_env(lambda: gymnasium.wrappers.ClipAction(gymnasium.make("Pendulum-v1")))
    assert found["random_reward"] == icrl.check_env("Pendulum-v1")["random_reward"]


class Line(gymnasium.Env):
    observation_space, action_space = Box(-np.inf, np.inf, (1,), float), Box(-1, 1, (1,))
    origin = 1e9

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-0.1, 0.1), 0
        return np.array([self.origin + self.x]), {}

    def step(self, action):
        self.x, self.steps = self.x + 0.2 * float(action[0]), self.steps + 1
        return np.array([self.origin + self.x]), self.x, False, self.steps >= 20, {"cost": float(self.x > 1.1)}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rule-search", pytest.param("meicrl", marks=pytest.mark.slow)])
def test_an_input_far_from_zero_keeps_its_digits(tmp_path, no_pictures, brief_search, method):
    demos = icrl.make_expert(
        Line, 30, tmp_path / "e.npz", policy=lambda observations: (Line.origin + 0.9 - observations) / 0.2
    )
    run = icrl.train(Line, method, demos=demos, out=tmp_path / "run", steps=40_000, threads=1, progress=False)
    rows = {"observations": Line.origin + np.array([[0], [0.5], [1.5], [3]]), "actions": np.zeros((4, 1))}
    assert icrl.load_constraint(run)(**rows).ravel().tolist() == [0, 0, 1, 1] and "100000000" in run.summary["rule"]
    assert run.summary["violation_rate"] <= 0.05 and run.summary["reward"] > 0.7 * run.summary["expert_reward"]
    session = onnxruntime.InferenceSession(icrl.export(run, tmp_path / "onnx")["constraint"])
    assert session.run(None, rows)[0].ravel().tolist() == [0, 0, 1, 1]
