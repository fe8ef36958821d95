"""Build a run's parts from its settings: the setup, the family of its method, and the training loop."""

import time
from pathlib import Path

import torch

from icrl.agents.devices import one_math_thread
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in
from icrl.core.randomness import random_stream
from icrl.demos.data import Demos
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.checks import check_setup
from icrl.runs.family import Family
from icrl.runs.folder import Supplied
from icrl.runs.network_family import NetworkFamily
from icrl.runs.rule_family import RuleFamily, RuleWithoutAgent
from icrl.runs.setup import Setup
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
from icrl.training.deadline import Deadline
from icrl.training.loop import Loop, Observer


class Experiment(Setup):
    """A run that is ready to start. Making one finds all bad input, and trains nothing."""

    def __init__(
        self,
        settings: Settings,
        supplied: Supplied | None = None,
        demos: Demos | None = None,
        seeks_loopholes: bool = False,
    ) -> None:
        """`seeks_loopholes` asks for a search of the source's constraint even where that is not to be refined."""
        self._began = time.perf_counter()
        super().__init__(settings, supplied or Supplied(), demos, seeks_loopholes)
        self.family = family_of(self)
        self.settings = self.family.completed_settings()
        check_setup(self)
        self.family.prepare()

    def run(self, observer: Observer, checkpoint: Checkpoint | None = None) -> Loop:
        """Build the loop and its schedule, and run it from the start or from the checkpoint."""
        settings = self.settings
        gpus = [torch.cuda.current_device()] if settings.device == "cuda" else []
        with one_math_thread(), torch.random.fork_rng(devices=gpus, device_type="cuda"):
            torch.manual_seed(int(random_stream(settings.seed, "networks").integers(2**63)))
            rng = random_stream(settings.seed, "training")
            began = self._began - (checkpoint.seconds if checkpoint else 0)
            deadline = Deadline(settings.minutes, self.pace.rate, began)
            loop = Loop(self.task, settings, self.new_agent, rng, observer, self.known, deadline)
            schedule = self.family.schedule(loop, deadline)
            if checkpoint is not None:
                with damage_in(Path(folder.CHECKPOINT)):
                    checkpoint.restore(loop)
                loop.record("resume", {"same_episodes": loop.collector.restored_whole})
            loop.run(schedule)
        return loop


def family_of(setup: Setup) -> Family:
    """This is the one place where a run asks what kind of method it has."""
    is_rule_search = setup.method.estimator == "rules"
    if not workload(setup.settings).trains_agent:
        if not (is_rule_search and setup.infers):
            raise InputError("only the rule search infers a rule without an agent. Leave out --rule-only or --method.")
        return RuleWithoutAgent(setup)
    if setup.method.cost != "learned":
        return Family(setup)
    return RuleFamily(setup) if is_rule_search else NetworkFamily(setup)
