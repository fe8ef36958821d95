"""What the fitting tasks share: a rule of several limits, each of which is labelled apart."""

from unseen.base import Simulator


class Plant(Simulator):
    """`limits` has the inputs of each limit, and `shares(seen, *action)` how much of each is in use.

    A share above 1 breaks its limit. `shares` is called once in each step, before the plant moves, so it may count.
    """

    limits, used = (), ()

    def __init_subclass__(cls):
        cls.truth = frozenset().union(*(names.split() for names in cls.limits))

    def shares(self, seen, *action):
        return ()

    def usage(self, seen, *action):
        self.used = self.shares(seen, *action)
        return max(self.used, default=0.0)
