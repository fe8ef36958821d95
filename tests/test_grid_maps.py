"""Grids as models and as environments, and maps as users write them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl import tabular
from icrl.envs.tasks import get_task
from icrl.tabular.grid_maps import map_text, parse_map

CLEAN = "G..\n##.\nS..\n"


def test_slips_at_the_border_are_shared_among_the_moves_that_stay_on_the_map():
    model = tabular.load_grid("grid-1").model()
    assert model.admissible.sum() == 312
    assert model.probabilities[[8, 1, 0], 0, 0] == pytest.approx([0.95625, 0.97452, 0.98710], abs=5e-6)


def test_the_simulator_follows_the_model():
    simulator = get_task("grid-3", noise=0.4).simulate(20_000, np.random.default_rng(0))
    simulator.states[:] = 2 * 7 + 4
    step = simulator.step(np.full((20_000, 1), 2))
    assert (step.observations == [3, 4]).all(1).mean() == pytest.approx(0.65, abs=0.01)
    assert step.true_costs.mean() == pytest.approx(0.7, abs=0.01) and not step.terminated.any()


def test_a_map_of_ones_own_is_a_gymnasium_environment(tmp_path):
    (tmp_path / "Mine.txt").write_text(CLEAN)
    env = gymnasium.make("icrl/Grid-v0", task=tmp_path / "Mine.txt", noise=0)
    check_env(env.unwrapped)
    assert env.action_space == gymnasium.spaces.Discrete(8) and env.reset(seed=0)[0].tolist() == [0, 0]
    assert [env.step(move)[1:] for move in (1, 2, 2)] == [
        (0, False, False, {"cost": 0}),
        (0, False, False, {"cost": 1}),
        (1, True, False, {"cost": 0}),
    ]
    with pytest.raises(icrl.InputError, match="from 0 to 7"):
        env.step(8)


@given(
    st.sampled_from(["", " ", "\t", ",", "; ", '","', "\u00a0"]),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n  ", "\n,,\n"]),
    st.sampled_from([str.lower, str.upper]),
)
def test_spacing_line_ends_and_case_make_no_difference(separator, line_end, case):
    text = line_end + line_end.join(separator.join(case(row)) for row in CLEAN.split())
    assert map_text(parse_map(text)) == "G . .\n# # .\nS . .\n"


def test_a_copy_of_a_built_in_map_is_solved_alike(tmp_path):
    (tmp_path / "copy.txt").write_text(map_text(tabular.load_grid("grid-3").cells), encoding="utf-8-sig")
    copy, built_in = (icrl.solve(task, samples=100, reward_scale=7) for task in (tmp_path / "copy.txt", "grid-3"))
    assert copy | {"task": "grid-3"} == built_in


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"G..\n\n#.\nS..", "line 3: has 2 cells, but line 1 has 3"),
        (b"G..\n...", "lines 1 to 2: no start"),
        (b"\n...\nS..", "lines 2 to 3: no goal"),
        (b"G..\n.x.\nS..", "line 2: unknown character 'x'"),
        (b"My map\nG..\nS..", "line 1: unknown character 'M'"),
        (b"G.S\n...\nS..", "line 3: a second start"),
        (b"G,,#\nS,,#", "line 1: has an empty cell"),
        (b"G..\n###\nS..", "cut every path"),
        (b"SG" + b"." * 99, "limit of 100 cells"),
        (b"S\nG\n" + b".\n" * 99, "line 101: the map is over the limit"),
        (b"." * 200_000, "larger than the limit"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b" \n", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_map_is_refused_with_its_line(cli, tmp_path, content, cause):
    (tmp_path / "map.txt").write_bytes(content)
    status, _, err = cli("solve", "--task", tmp_path / "map.txt")
    assert status == 2 and cause in err and "map.txt" in err


@pytest.mark.parametrize(("name", "steps"), [("grid-1", 15), ("grid-3", 11), ("grid-4", 10)])
def test_published_episodes_load_and_follow_our_moves(public_demos, name, steps):
    demos, grid = icrl.load_demos(public_demos / name, name), tabular.load_grid(name)
    moves = np.array(grid.moves)[demos.actions[:-1, 0].astype(int)]
    assert len(demos.actions) == steps and (np.diff(demos.observations, axis=0) == moves).all()
    assert "".join(grid.cells[*demos.observations.astype(int).T]) == f"S{'.' * (steps - 2)}G"


def test_recordings_without_rewards_are_paid_for_reaching_the_goal():
    demos = icrl.Demos.from_arrays([[5, 0], [5, 1]], [0, 6])
    assert demos.episodes(get_task("grid-3"))[0].rewards.tolist() == [0, 1]


@pytest.mark.parametrize(("row", "move", "cause"), [(7, 0, "'row' holds 7"), (0, 0.5, "'move' holds 0.5")])
def test_recordings_off_the_grid_are_refused(row, move, cause):
    with pytest.raises(icrl.InputError, match=cause):
        icrl.Demos.from_arrays([[row, 0]], [move]).matched_to(get_task("grid-3"))
