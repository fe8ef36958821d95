"""A run as ONNX: its policy, its constraint, its verdicts and its shield."""

import json
import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import STORED
from exported import in_onnx, session_of

import icrl
from icrl.constraints.rules.rule import Rule
from icrl.core.spaces import Spaces
from icrl.demos import files
from icrl.exports.onnx_networks import traced
from icrl.exports.onnx_rules import cost_graph
from icrl.language.evaluation import on_arrays
from icrl.language.judging import ALLOWED, FORBIDDEN, UNKNOWN
from icrl.language.reading import parse_rule, parsed
from icrl.language.structure import is_condition

DOSING = Spaces(("level", "last"), ("dose",), dt=0.1)
LOGS = STORED.parent / "v1-logs" / "run"


@pytest.fixture(autouse=True)
def no_torch_trace(monkeypatch):
    """With pytest's handlers on this logger, torch would print every graph that it traces."""
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "disabled", True)


def check_export(run, out, observations, actions):
    written, model = icrl.export(run, out), icrl.load_constraint(run)
    policy, constraint, rule = (session_of(written[name]) for name in ("policy", "constraint", "rule"))
    rows = {"observations": np.float32(observations)}
    expected = icrl.load_policy(run).predict(observations, deterministic=True)[0].reshape(len(actions), -1)
    np.testing.assert_allclose(policy.run(None, rows)[0], expected, atol=1e-4)
    [costs] = constraint.run(None, rows | {"actions": np.float32(actions)})
    assert 0 < costs.mean() < 1 and (costs == model(observations, actions)).all()

    columns = dict(zip(model.spaces.symbols, np.column_stack([observations, actions]).T.astype(float), strict=True))
    verdicts, margins = rule.run(None, {one.name: columns[one.name] for one in rule.get_inputs()})
    np.testing.assert_allclose(margins, model.margin_of_episode(observations, actions), atol=1e-3)
    assert np.array_equal(verdicts == FORBIDDEN, costs[:, 0] == 1) and (verdicts == ALLOWED).any()

    dead, dead_at = model.spaces.symbols[model.columns[0][0]], model.columns[0][0]
    rows["observations"][:, dead_at] = columns[dead][:] = np.nan
    assert np.isnan(policy.run(None, rows)[0]).all()
    assert (constraint.run(None, rows | {"actions": np.float32(actions)})[0] == 1).all()
    verdicts, margins = rule.run(None, {one.name: columns[one.name] for one in rule.get_inputs()})
    assert (verdicts == UNKNOWN).all() and np.isnan(margins).all()
    return json.loads(constraint.get_modelmeta().custom_metadata_map["observation_names"])


def test_onnx_files_give_the_runs_own_answers(point_run, tmp_path):
    demos = icrl.load_demos(files.packaged("point-obstacle"))
    names = check_export(
        point_run, tmp_path, demos.observations * np.linspace(0, 1, len(demos.actions))[:, None], demos.actions
    )
    assert names[:2] == ["x", "y"]


def test_so_do_those_of_a_users_environment_with_its_own_units(stored_run, tmp_path):
    observations = np.random.default_rng(0).uniform([300, 0, 0.002], [1500, 60, 0.02], (200, 3))
    assert check_export(stored_run, tmp_path, observations, np.ones((200, 1)))[0] == "temperature"
    with pytest.raises(icrl.InputError, match="is a network, which exports only as onnx"):
        icrl.export(stored_run, tmp_path, "c")


@pytest.mark.slow
def test_a_policy_with_angles_and_a_sure_network_export(tiny_run, tmp_path):
    guards = dict.fromkeys(("select_inputs", "filter_evidence", "calibrate"), False)
    run = tiny_run(method="uaicrl-nda", overrides={"ppo.angles": ["x"], "safeguards": guards})
    model, rng = icrl.load_constraint(run), np.random.default_rng(0)
    observations, actions = rng.normal(0, 9, (200, 6)), rng.uniform(-1, 1, (200, 2))
    observations[100:] /= 100  # within the expert's range, where a step can be allowed
    # Logits far past where a sigmoid rounds to 0, and a threshold among them.
    model.network.output.bias.data -= 200
    logits = model.on_raw(model.scores, observations, actions)
    model.thresholds[0], model.calibrated = float(np.median(logits)), torch.tensor(True)
    model.save(run.path / "constraint.safetensors")
    check_export(run, tmp_path / "onnx", observations, actions)


def costs_of(rule, observations, actions):
    """Of one episode, step by step."""
    session, dtype, costs = session_of(cost_graph(rule)), rule.spaces.dtype, []
    state = {one.name: np.zeros((1, one.shape[1]), dtype) for one in session.get_inputs()[2:]}
    assert [one.name for one in session.get_outputs()] == ["cost", *["next_state"] * len(state)]
    for observation, action in zip(
        np.array(observations, dtype)[:, None], np.array(actions, dtype)[:, None], strict=True
    ):
        cost, *following = session.run(None, {"observations": observation, "actions": action} | state)
        state = dict(zip(state, following, strict=True))
        costs.append(cost[0])
    return np.array(costs)


def test_onnx_keeps_waits_and_windows():
    rule = Rule(DOSING, given=parse_rule("dose <= 0.5 where since(dose > 0.5) == 2; recent(dose, 3) <= 1.5"))
    costs = costs_of(rule, np.zeros((9, 2)), np.array([0, 1, 1, 0, 1, 0, 0, 0, 1])[:, None])
    assert [np.flatnonzero(column).tolist() for column in costs.T] == [[4], [2, 3, 4]]


@pytest.mark.parametrize("double", [False, True])
def test_the_cost_is_that_of_the_episode_also_on_a_bound_and_after_a_zero_over_zero(double):
    terms = "duration(level > 0) <= 30; change(level/3) <= 0; dose <= 1; level/last <= 9; total(level/last) <= 999"
    rule = Rule(replace(DOSING, double=double), given=parse_rule(terms))
    observations, actions = np.ones((310, 2)), np.full((310, 1), 5.0)  # which the task clips to 1
    observations[305] = 0
    costs = costs_of(rule, observations, actions)
    assert np.array_equal(costs, rule.of_episode(observations, actions))
    expected = [[300, 301, 302, 303, 304], [306], [], [305], [305, 306, 307, 308, 309]]
    assert [np.flatnonzero(column).tolist() for column in costs.T] == expected


def test_a_row_that_lacks_an_input_of_the_rule_is_never_free():
    rule = Rule(DOSING, given=parse_rule("level <= 5; dose <= 1 where level > 3"))
    costs = costs_of(rule, [[1, 0], [np.nan, 0], [1, 0], [1, np.nan]], [[0], [0], [np.nan], [0]])
    assert costs.tolist() == [[0, 0], [1, 1], [1, 1], [0, 0]]


def test_a_run_without_a_rule_vouches_for_no_step(tmp_path):
    run = shutil.copytree(LOGS, tmp_path / "run", ignore=shutil.ignore_patterns("shield.*"))
    spaces = icrl.load_constraint(run).spaces
    Rule(spaces).save(run / "constraint.safetensors")
    found = in_onnx(icrl.export(run, tmp_path / "onnx")["rule"], {name: [[1.0]] for name in spaces.symbols}, [[1.0]])
    assert found[0, 0, 0] == UNKNOWN and np.isnan(found[0, 0, 1])
    with pytest.raises(icrl.InputError, match="has no terms"):
        icrl.export(run, tmp_path / "c", "c")


@pytest.mark.slow
def test_a_policy_with_a_memory_gives_its_own_actions_and_none_without_a_reading(tmp_path):
    run = STORED.parent / "v1-memories" / "run"
    session, policy = session_of(icrl.export(run, tmp_path)["policy"]), icrl.load_policy(run)
    state = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)
    rows = np.random.default_rng(0).uniform(0, 1, (9, 1, policy.spaces.observation_size)).astype(np.float32)
    for step, observations in enumerate(rows):
        nothing, kept = session.run(None, {"observations": observations * np.nan, "state": state})
        assert np.isnan(nothing).all() and np.array_equal(kept, state)
        action, state = session.run(None, {"observations": observations, "state": state})
        assert action == pytest.approx(
            policy.predict(observations, episode_start=[not step], deterministic=True)[0], abs=1e-4
        )


def test_a_shield_that_is_refused_is_left_out(tmp_path):
    run = shutil.copytree(LOGS, tmp_path / "run")
    (run / "shield.safetensors").write_bytes(b"not a shield")
    with pytest.warns(icrl.InputWarning, match="shield.onnx is left out"):
        assert list(icrl.export(run, tmp_path / "onnx")) == ["constraint", "rule"]


class Formulas(torch.nn.Module):
    """As a policy and a shield evaluate them."""

    def __init__(self, texts):
        super().__init__()
        self.nodes = list(map(parsed, texts))

    def forward(self, x, y):
        steps = on_arrays({"x": x, "y": y}, {})
        return tuple(steps.margin(node) if is_condition(node, {}) else steps.value(node) for node in self.nodes)


BRIEF = ("arctan2(y, x)", "y*1.000001 + 1e-9", "x < y")
ALL = (*BRIEF, "arctan(y)", "arcsin(x)", "arccos(x)", "tan(y)", "min(x, y)", "sign(x)", "floor(y)", "x**y", "x <= y")


@pytest.mark.parametrize(
    ("dtype", "names"),
    [(np.float64, BRIEF), *(pytest.param(dtype, ALL, marks=pytest.mark.slow) for dtype in (np.float32, np.float64))],
)
def test_formulas_in_a_policy_or_a_shield_keep_their_values(dtype, names):
    ends = [0.0, -0.0, 1, -1, 0.3, -0.999, 7, np.inf, -np.inf, np.nan]
    x, y = (one.ravel().astype(dtype) for one in np.meshgrid(ends, ends))
    graph = traced(Formulas(names), {"x": torch.tensor(x), "y": torch.tensor(y)}, list(names), {}).SerializeToString()
    with np.errstate(all="ignore"):
        expected = Formulas(names).forward(x, y)
    for name, found, own in zip(names, session_of(graph).run(None, {"x": x, "y": y}), expected, strict=True):
        np.testing.assert_allclose(found, own, rtol=8 * np.finfo(dtype).eps, err_msg=name)
