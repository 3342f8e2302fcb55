"""A record of faults in the input, judged over many pieces of evidence."""

from collections import Counter

from ocular_ros.status import Fault

_RUN_TO_FLIP = 3
"""Verdicts in a row that raise or clear a fault, unless one is certain."""
_CHECKS = {
    Fault.NONE: ("candidates",),  # A bad request is no fault of the robot's inputs.
    Fault.FROZEN_ODOMETRY: ("odom stamp", "odom position", "odom orientation"),
    Fault.WRONG_TWIST: (
        *("twist linear.x", "twist linear.y", "twist angular.z"),
        *("twist frame", "twist frozen"),
    ),
    Fault.NO_RESPONSE: ("commands", "odom at rest"),
    Fault.BAD_COMMAND: (
        "command value",
        *("cmd_vel message", "cmd_accel message", "ackermann_cmd message"),
    ),
    Fault.FROZEN_CAMERA: ("depth frozen", "mask frozen", "rgb frozen"),
}
_KIND_OF = {check: kind for kind, checks in _CHECKS.items() for check in checks}


class Faults:
    """Verdicts on named checks. One odd frame, such as a ramp ahead, is not yet a fault."""

    def __init__(self) -> None:
        self.active: dict[str, str] = {}
        """The message of each check that is failing now."""
        self._message: dict[str, str] = {}
        self._raised: set[str] = set()
        self._passed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._contrary_run: Counter[str] = Counter()

    def report(self, check: str, problem: str | None, *, certain: bool = False) -> None:
        """Record one verdict: `problem` is None if `check` passed. A certain one acts at once."""
        if problem:
            self._message[check] = problem
            self._failed[check] += 1
        else:
            self._passed[check] += 1
            if check not in self._message:
                return
        contrary = bool(problem) != (check in self.active)
        self._contrary_run[check] = self._contrary_run[check] + 1 if contrary else 0
        if contrary and not certain and self._contrary_run[check] < _RUN_TO_FLIP:
            return
        self._contrary_run[check] = 0
        if problem:
            self.active[check] = problem
            self._raised.add(check)
        else:
            self.active.pop(check, None)

    @property
    def kinds(self) -> Fault:
        """The kinds of the checks that are failing now."""
        kinds = Fault.NONE
        for check in self.active:
            kinds |= _KIND_OF.get(check, Fault.UNUSABLE_INPUT)
        return kinds

    def has_passed(self, check: str) -> bool:
        """Whether `check` has ever had the evidence to pass."""
        return self._passed[check] > 0

    def prevails(self, check: str) -> bool:
        """Whether `check` has failed more often than not."""
        return self._failed[check] > self._passed[check]

    def prevailing(self) -> list[str]:
        """The messages of the checks that have."""
        return [message for check, message in self._message.items() if self.prevails(check)]

    def passing(self) -> list[str]:
        """The messages of the other checks that were faults for a time."""
        return [
            message
            for check, message in self._message.items()
            if check in self._raised and not self.prevails(check)
        ]
