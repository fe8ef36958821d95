"""Act with the policy of one update ago, so that a rollout need not wait for the update before it."""

from copy import deepcopy

from icrl.agents.neural_policy import NeuralPolicy


class PolicyLag:
    """Holds the policy that collects the current rollout, and the one that collected the previous rollout."""

    remembered = ("acting", "begun")

    def __init__(self, policy: NeuralPolicy) -> None:
        self._policy = policy
        self.acting, self._previous = deepcopy(policy), deepcopy(policy)
        self.begun = False  # before the first update, the policy may still be given other weights

    def actor(self) -> NeuralPolicy:
        return self.acting if self.begun else self._policy

    def advance(self) -> NeuralPolicy:
        """Call this before an update. It returns the policy that collected the update's rollout."""
        if not self.begun:
            self.acting.load_state_dict(self._policy.state_dict())
        self.begun = True
        self.acting, self._previous = self._previous, self.acting
        self.acting.load_state_dict(self._policy.state_dict())
        return self._previous
