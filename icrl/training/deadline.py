"""A bound on a run's time."""

import math
import time

TRAINING_SHARE = 0.85  # of the time
SCORING_SHARE = 0.1


class Deadline:
    """Tells when learning must be over. `rate` is the number of steps a second that it can expect."""

    def __init__(self, minutes: float | None = None, rate: float = math.inf, began: float | None = None) -> None:
        self._seconds, self._rate = TRAINING_SHARE * 60 * (minutes or math.inf), rate
        self.began = time.perf_counter() if began is None else began

    @property
    def share_used(self) -> float:
        return (time.perf_counter() - self.began) / self._seconds

    def allows(self, steps: float, share: float = 1.0) -> bool:
        """Whether so many more steps are likely to end within this share of the time."""
        return self.share_used + steps / self._rate / self._seconds <= share
