"""The published methods' schedule: explore, and then alternate inference and constrained training."""

from icrl.constraints.likelihood import explorer
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.training.loop import Loop, Schedule, no_cost

EXPLORING_SHARE = 0.1  # of the steps. Rounds go on without a cost until there is a term.
HOPELESS_FROM = 0.25  # of the steps, for an explorer of which no episode beats the expert


class Alternation(Schedule):
    """It ends on training, so that the final agent has met the final constraint."""

    def __init__(self, loop: Loop, estimator: LikelihoodEstimator) -> None:
        super().__init__(loop)
        self.estimator, self.guards = estimator, loop.settings.safeguards
        loop.constraint, loop.inference = estimator.model, estimator

    def begin(self) -> None:
        if self.guards.filter_evidence and not self.estimator.terms:
            # An agent that has only just passed the expert still strays by clumsiness. A planner never does.
            self.explore(EXPLORING_SHARE, until_beaten=self.loop.agent.plans)

    def before_round(self) -> None:
        loop, estimator = self.loop, self.estimator
        episodes = loop.nominal_episodes() if loop.env_steps else []
        if not episodes:
            return
        terms = estimator.terms
        estimator.update(estimator.expert.episodes, episodes)
        loop.expert_cost, is_new = estimator.metrics["expert_cost"], estimator.terms != terms
        if is_new:
            loop.findings["constraint_found_at"] = loop.env_steps
        # A new agent needs time: late in a run, the old one is the better start.
        early = loop.env_steps < loop.settings.steps / 2
        restart = self.guards.restart_agent and is_new and early and not loop.agent.is_off_policy
        if restart:
            loop.restart_agent()
            self._clone_expert(loop.settings.cloning.coefficient)
        elif not (estimator.terms or estimator.metrics["out_earning"]):
            self._replace_explorer()
        loop.relabel()
        loop.record("round", estimator.metrics | {"restarted": restart})

    def end(self) -> None:
        loop, estimator = self.loop, self.estimator
        loop.findings |= {
            "constraint_confirmed": estimator.confirmed,
            "expert_out_earned": estimator.expert_was_beaten or estimator.confirmed,
            "expert_reward": estimator.expert.returns.mean,
            "episodes_set_aside": estimator.expert.violators,
        }
        if not estimator.terms and (episodes := list(loop.collector.recent)):
            competent = explorer.is_competent(estimator, episodes) and not loop.findings.get("explorer_replaced")
            within = explorer.is_within(estimator, episodes)
            loop.findings |= {"explorer_competent": competent, "agent_within_expert": within}

    def explore(self, share: float, until_beaten: bool = True) -> None:
        """Train on the reward alone, for at most this share of the agent's steps."""
        loop = self.loop
        while not loop.explored and loop.has_room(loop.agent_born + share * (loop.last_step - loop.agent_born)):
            if self.estimator.expert.estimate is not None:
                loop.agent.wait()  # since fitting it draws on torch's random stream
            if until_beaten and explorer.has_seen_enough(self.estimator, loop.collector.recent):
                break
            loop.update(no_cost)
        loop.agent.wait()
        loop.explored = True

    def _replace_explorer(self) -> None:
        """Reward can be too rare for an agent that starts at random."""
        loop = self.loop
        is_due = loop.env_steps >= HOPELESS_FROM * loop.settings.steps and "explorer_replaced" not in loop.findings
        if is_due and loop.settings.cloning.enabled and loop.agent.can_clone:
            loop.restart_agent()
            self._clone_expert(0)
            loop.findings["explorer_replaced"] = True

    def _clone_expert(self, coefficient: float) -> None:
        if self.loop.settings.cloning.enabled and self.loop.agent.can_clone:
            self.loop.agent.clone(self.estimator.expert.raw_steps(), coefficient)
