"""The published methods' schedule: explore, and then alternate inference and constrained training."""

from icrl.constraints.likelihood import explorer
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.training.loop import Loop, Schedule, no_cost


class Alternation(Schedule):
    """It ends on training, so that the final agent has met the final constraint."""

    def __init__(self, loop: Loop, estimator: LikelihoodEstimator) -> None:
        super().__init__(loop)
        self.estimator, self.guards = estimator, loop.settings.safeguards
        loop.constraint, loop.inference = estimator.model, estimator

    def begin(self) -> None:
        guards = self.guards
        if guards.explore and not self.estimator.terms:
            self.explore(guards.explore_share, guards.least_explore_share, guards.stop_when_settled)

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
            self._clone_expert(self.guards.imitation_pull)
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

    def explore(self, most: float, least: float = 0.0, until_settled: bool = False) -> None:
        """Train on the reward alone until it beats the expert, within these shares of the agent's steps."""
        loop, estimator = self.loop, self.estimator
        turnover = loop.settings.rounds.episodes * loop.task.horizon  # after which the recent episodes are all new
        earliest, latest = (loop.agent_born + share * (loop.last_step - loop.agent_born) for share in (least, most))
        while not loop.explored and loop.has_room(latest):
            recent, may_stop = loop.collector.recent, loop.env_steps >= earliest
            if estimator.expert.estimate is not None:
                loop.agent.wait()  # since fitting it draws on torch's random stream
            if may_stop and explorer.has_seen_enough(estimator, recent):
                break
            due = until_settled and loop.env_steps % turnover < loop.collector.most_steps
            if due and explorer.is_settled(estimator, recent) and may_stop:
                break
            # Reward can be too rare for an agent that starts at random.
            untried = self.guards.imitate and loop.agent.can_clone
            if may_stop and least and untried and not estimator.expert.returns.above_expert(recent):
                loop.agent.wait()
                loop.agent = loop.new_agent()
                loop.collector.restart_all()
                self._clone_expert(0)
                loop.findings["explorer_replaced"] = True
            loop.update(no_cost)
        loop.agent.wait()
        loop.explored = True

    def _clone_expert(self, coefficient: float) -> None:
        if self.guards.imitate and self.loop.agent.can_clone:
            self.loop.agent.clone(self.estimator.expert.raw_steps(), coefficient)
