"""What a finished run sends to W&B: its scores, pictures, costs, a video, the audit and the constraint."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import wandb

from icrl.api.audits import keep_audit
from icrl.api.evaluation import plot_risk
from icrl.api.finishing import scoring_episodes
from icrl.api.loading import load_policy
from icrl.audit import video
from icrl.audit.probes import MEASURES
from icrl.core.errors import InputError
from icrl.envs.shifts import shifted_task
from icrl.runs import folder, names
from icrl.runs.sources import SourceRun
from icrl.settings import catalog
from icrl.settings.resolve import changed

EPISODES = 20  # played for the histogram of costs
BINS = 20


def send_results(run: Any, path: Path, may_import: bool) -> None:
    """Log the run at `path` to the W&B `run`. The user's own modules are imported only with `may_import`."""
    summary = folder.read_summary(path)
    for key in summary.keys() - {"format_version"}:
        run.summary.update(dict(names.scalars(f"{names.FINAL}/{key}", summary[key])))
    if (path / folder.CONSTRAINT).exists():
        name = re.sub(r"[^\w.-]+", "-", f"constraint-{path.name}"[:100], flags=re.ASCII)
        artifact = wandb.Artifact(name, "constraint", metadata=summary)
        artifact.add_file(str(path / folder.CONSTRAINT))
        run.log_artifact(artifact)
    with TemporaryDirectory() as scratch:
        media = dict(_audit_media(path))
        if _can_play(path, summary["task"], may_import):
            media.update(_episode_media(path, Path(scratch)))
        run.log(media)


def _can_play(path: Path, task: str, may_import: bool) -> bool:
    # An environment that was given as a Python object cannot be made again here.
    if not folder.has_agent(path) or catalog.is_label(task):
        return False
    return may_import or not folder.needs_own_code(folder.read_settings(path))


def _episode_media(path: Path, scratch: Path) -> Iterator[tuple[str, Any]]:
    """Play the run's policy, and yield a video, histograms of cost and DLPO's picture of risk, each with its name."""
    settings = changed(folder.read_settings(path), {"eval_episodes": EPISODES})
    task = shifted_task(settings, None)
    source = SourceRun(path) if (path / folder.CONSTRAINT).exists() else None
    played = list(scoring_episodes(task, load_policy(path).frozen(), settings))
    if task.scene is not None:
        shown = max(played, key=lambda scored: bool(scored.true_costs.any()))
        video.write(scratch / "episode.mp4", task, shown, source.constraint if source else None)
        yield names.VIDEO, wandb.Video(str(scratch / "episode.mp4"), format="mp4")
    if source is None:
        costs = {"agent": [scored.true_costs.sum() for scored in played]} if task.has_true_cost else {}
    else:
        episodes = {"agent": [scored.episode for scored in played], "expert": source.episodes()[0]}
        costs = {
            whose: [source.constraint.of_episode(episode.observations, episode.actions).sum() for episode in theirs]
            for whose, theirs in episodes.items()
        }
    for whose, totals in costs.items():
        if totals:
            yield names.EPISODE_COSTS[whose], wandb.Histogram(np.array(totals, float), num_bins=BINS)
    if settings.agent == "dlpo":
        yield names.PICTURES["risk"], wandb.Image(plot_risk(path, out=scratch / "risk.png")["picture"])


def _audit_media(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the run's pictures and the table of its audit, each with its name."""
    with suppress(InputError):  # it may need the user's code
        keep_audit(path)
    for key, name in (("result", folder.PICTURE), ("learned", folder.LEARNED_MAP), ("true", folder.TRUE_MAP)):
        if (path / name).exists():
            yield names.PICTURES[key], wandb.Image(str(path / name))
    if (path / folder.AUDIT).exists():
        audit, columns = folder.read_json(path / folder.AUDIT), ["task", "method", "rule", "expert_feasible", *MEASURES]
        yield names.AUDIT, wandb.Table(columns, [[audit[key] for key in columns]])
