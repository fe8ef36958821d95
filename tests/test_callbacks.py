import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import icrl
from icrl.runs.folder import read_metrics


def test_a_callback_sees_every_line_and_changes_nothing(tiny_run):
    seen = []

    def watch(progress):
        seen.append(progress.metrics)
        progress.policy.predict([0] * 6)
        torch.rand(3)

    plain, watched = tiny_run("plain", method="meicrl"), tiny_run("watched", method="meicrl", callbacks=watch)
    lines = read_metrics(watched.path)
    assert len(seen) == len(lines) and all(one.items() <= line.items() for one, line in zip(seen, lines, strict=True))
    assert watched.summary["reward"] == plain.summary["reward"] and "stopped_early" not in watched.summary


def test_a_callback_ends_training_with_a_whole_run(tiny_run):
    run = tiny_run(method="meicrl", steps=50_000, callbacks=[lambda progress: progress.metrics["env_steps"] < 1500])
    assert (run.summary["env_steps"], run.summary["stopped_early"]) == (3 * 576, True)
    assert icrl.evaluate(run, 2)["episodes"] == 2
    with pytest.raises(icrl.InputError, match="functions of one argument"):
        tiny_run("bad", callbacks=["print"])


def test_tensorboard_has_each_step_once_after_a_resume(tiny_run, tmp_path):
    def crash(progress):
        if progress.metrics["env_steps"] > 2500:
            raise RuntimeError("mine")

    with pytest.raises(RuntimeError, match="mine"):
        tiny_run(method="oracle", tensorboard=True, callbacks=crash)
    run = icrl.resume(tmp_path / "run", progress=False)
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("agent/kl")
    lines = [line for line in read_metrics(run.path) if line["kind"] == "update"]
    assert [event.step for event in events] == [line["env_steps"] for line in lines]
    assert [event.value for event in events] == pytest.approx([line["kl"] for line in lines])
