"""Watches coverage on a running robot, and widens the regions while it is broken."""

import math
from collections import deque

from ocular_ros.conformal.ranks import conformal_rank

_ALARM_EVIDENCE = 7.0
_RELEASE_EVIDENCE = 12.0
"""High, so that a stretch of sound ground does not end the alarm about another."""
_WINDOW = 200
_WINDOW_CONFIDENCE = 0.9
_REPORTED = 500


class Monitor:
    """A CUSUM test of "misses come at the rate alpha" against a rate two and a half times that."""

    def __init__(self, alpha: float, enabled: bool = True) -> None:
        self._alpha, self._enabled = alpha, enabled
        broken_rate = min(2.5 * alpha, (1 + alpha) / 2)
        self._miss_evidence = math.log(broken_rate / alpha)
        self._hit_evidence = math.log((1 - broken_rate) / (1 - alpha))
        self._evidence = 0.0
        self._since_change: deque[float] = deque(maxlen=max(_WINDOW, round(_WINDOW * 0.1 / alpha)))
        self._covered: deque[bool] = deque(maxlen=_REPORTED)
        self.broken = False
        self.widening = 1.0
        """The factor on every covariance; never below 1."""

    def carry_on_from(self, earlier: "Monitor") -> None:
        """Stay widened if `earlier` was: a new alpha does not mend what broke the coverage."""
        if self._enabled and earlier.broken:
            self.broken, self.widening = True, earlier.widening
            self._since_change.extend(earlier._since_change)

    @property
    def coverage(self) -> float | None:
        """The share of the latest calibrated regions, as published, that held their outcome."""
        return sum(self._covered) / len(self._covered) if self._covered else None

    def observe(self, ratio2: float, design_effect: float = 1.0) -> None:
        """Take in one outcome.

        Args:
            ratio2: Its squared score over the unwidened squared threshold; above 1 is a miss.
            design_effect: How many outcomes in its leaf are worth one independent outcome.
        """
        self._covered.append(ratio2 <= self.widening)
        if not self._enabled:
            return
        evidence = (self._miss_evidence if ratio2 > 1 else self._hit_evidence) / design_effect
        self._evidence = max(self._evidence + (-evidence if self.broken else evidence), 0.0)
        self._since_change.append(ratio2)
        if self._evidence >= (_RELEASE_EVIDENCE if self.broken else _ALARM_EVIDENCE):
            self.broken, self._evidence = not self.broken, 0.0
        if not self.broken:
            self.widening = 1.0
            if not self._evidence:
                self._since_change.clear()
            return
        recent = sorted(self._since_change)
        # Until there are scores enough for a rank, the largest is the best there is.
        rank = conformal_rank(len(recent), self._alpha, _WINDOW_CONFIDENCE) or len(recent)
        self.widening = max(recent[rank - 1], 1.0)
