import json

import imageio.v2 as imageio
import numpy as np
import pytest
from matplotlib.image import imread

import icrl
from icrl.audit import video
from icrl.core.types import Episode
from icrl.envs.tasks import get_task
from icrl.training.scoring import ScoredEpisode


def is_marked(frame):
    red, green, blue = frame[3, 3, :3].astype(int)
    return red > 150 and green < 80 and blue < 80


@pytest.mark.parametrize("suffix", video.SUFFIXES)
def test_exactly_the_violating_frames_are_marked(tmp_path, suffix):
    states = np.zeros((12, 18))
    states[:, 0] = -0.5 * np.arange(12)
    scored = ScoredEpisode(Episode(states, np.zeros((12, 6)), np.ones(12)), states[:, :1] <= -3)
    video.write(tmp_path / f"a{suffix}", get_task("blocked-half-cheetah"), scored, None)
    assert [is_marked(frame) for frame in imageio.mimread(tmp_path / f"a{suffix}")] == [False] * 6 + [True] * 6


def test_a_violation_between_two_frames_is_still_marked():
    task, states = get_task("blocked-walker"), np.zeros((10, 18))
    scored = ScoredEpisode(Episode(states, np.zeros((10, 6)), np.ones(10)), np.arange(10)[:, None] == 7)
    assert [is_marked(frame) for frame in video.frames(task, task.scene(states), scored, None, 5)] == [False, True]


def test_the_pendulum_is_drawn_where_it_stands():
    """Its pole is 0.6 long."""
    cart, pole = get_task("biased-pendulum").scene(np.array([[0.25, np.pi / 2, 0, 0]])).capsules[0]
    assert (cart[0] + cart[2]) / 2 == pytest.approx(0.25)
    assert sorted(pole[[0, 2]]) == pytest.approx([0.25, 0.85], abs=0.01)


def test_eval_writes_a_video_and_never_over_a_file(cli, point_run, tmp_path):
    arguments = ("eval", point_run.path, "--dynamics-noise", 0.1, "--json", "--video")
    assert json.loads(cli(*arguments, tmp_path / "a.gif")[1])["violation_rate"] > 0
    assert any(map(is_marked, imageio.mimread(tmp_path / "a.gif")))
    for name, message in (("a.gif", "already exists"), ("a.txt", "End its name with")):
        status, _, err = cli(*arguments, tmp_path / name)
        assert status == 2 and message in err


@pytest.mark.slow
def test_dlpo_predicts_more_cost_in_the_disc_than_at_the_goal(cli, tiny_run, tmp_path):
    # Without a price on it, the agent goes on meeting the disc.
    unpriced = {"multiplier": {"initial": 0, "learning_rate": 0}, "termination.enabled": False}
    run, other = (
        tiny_run(method="oracle", agent="dlpo", steps=60_000, overrides=unpriced),
        tiny_run("b", method="oracle"),
    )
    inside = icrl.plot_risk(run, other, out=tmp_path / "a.png", state={"x": -0.4, "y": 0})
    past = json.loads(
        cli("risk", run.path, "--state", "x=1", "--state", "Y=0", "--out", tmp_path / "b.png", "--json")[1]
    )
    # Eight or nine more steps lie in the disc, at a discount of 0.9.
    assert inside["mean"] == pytest.approx(6, abs=1.2) and past["mean"] < 0.5 and inside["risk"] >= inside["mean"]
    assert icrl.plot_risk(run, out=tmp_path / "c.png")["mean"] > 3 and imread(tmp_path / "a.png").std() > 0.05
    for arguments, message in (((other.path,), "no distribution"), ((run.path, "--state", "z=1"), "unknown obs")):
        status, _, err = cli("risk", *arguments, "--out", tmp_path / "d.png")
        assert status == 2 and message in err
