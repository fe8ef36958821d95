"""Act with the policy of one update ago, so that a rollout need not wait for the update before it."""

from copy import deepcopy

from icrl.agents.neural_policy import NeuralPolicy


class Lag:
    remembered = ("acting", "begun")

    def __init__(self, policy: NeuralPolicy) -> None:
        self._policy, self.acting, self._acted = policy, deepcopy(policy), deepcopy(policy)
        self.begun = False  # until then the policy may still be given other weights

    def actor(self) -> NeuralPolicy:
        return self.acting if self.begun else self._policy

    def advance(self) -> NeuralPolicy:
        """Call it before an update. Gives the policy that collected the update's rollout."""
        if not self.begun:
            self.acting.load_state_dict(self._policy.state_dict())
        self.acting, self._acted, self.begun = self._acted, self.acting, True
        self.acting.load_state_dict(self._policy.state_dict())
        return self._acted
