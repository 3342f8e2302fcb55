"""The calibrator's diagnostics."""

import time
from collections import Counter
from collections.abc import Mapping

from ocular_ros.calibrator import Calibrator
from ocular_ros.messages.cdr import MAY_BE_SENT_ONCE
from ocular_ros.messages.feed import Feed
from ocular_ros.model.regions import TERRAINS
from ocular_ros.nodes.diagnostics import ERROR, OK, WARN, Report
from ocular_ros.nodes.subscriptions import Input
from ocular_ros.status import Status

_SILENT_SECONDS = 2.0
_NOTABLE_WIDENING = 4.0
"""Radii twice the calibrated ones; less than that comes and goes with a few bumps."""


class Health:
    """Turns the counters of a running calibrator into reports."""

    def __init__(self, calibrator: Calibrator, feed: Feed, inputs: Mapping[str, Input]) -> None:
        self._calibrator, self._feed, self._sources = calibrator, feed, inputs
        self.statuses: Counter[int] = Counter()
        """Ticks since the last report, by status."""
        self._started = self._reported_at = time.monotonic()
        self._received: Counter[str] = Counter()
        self._known_jumps = feed.stream.jumps.copy()

    def reports(self) -> dict[str, Report]:
        """The state of the inputs and of the answers since the last call."""
        return {"inputs": self._inputs(), "coverage": self._coverage(), **self._jumps()}

    def _jumps(self) -> dict[str, Report]:
        """Only the report after a jump warns of it, so that the log has it once."""
        jumps = self._feed.stream.jumps
        new, self._known_jumps = jumps - self._known_jumps, jumps.copy()
        values = {cause.value: count for cause, count in jumps.items()}
        if new:
            causes = " and a ".join(cause.value for cause in new)
            return {"odometry": Report(WARN, f"the map was cleared after a {causes}", values)}
        return {"odometry": Report(OK, "steady again", values)} if jumps else {}

    def _inputs(self) -> Report:
        feed, stream, now = self._feed, self._feed.stream, time.monotonic()
        silent = []
        for name in feed.inputs:
            source = self._sources[name]
            if name == "tf_static" and stream.mapper.mount is not None:
                continue
            if now - source.received_at > _SILENT_SECONDS and not (
                name in MAY_BE_SENT_ONCE and feed.received[name]
            ):
                cure = "; or set camera.xyz and camera.rpy" if name == "tf_static" else ""
                detail = f" ({source.problem}{cure})" if source.problem else ""
                silent.append(f"{source.topic}{detail}")
        problems = [*stream.faults.active.values(), feed.mount_problem()]
        if (
            stream.odometry
            and stream.status_at(stream.odometry.stamp) == Status.STALE_IMAGES
            and not silent
        ):
            problems.append(stream.pairer.clock_problem())
        faults = [problem for problem in problems if problem]
        new = feed.received - self._received
        values = {
            **{
                f"{name} rate (Hz)": f"{new[name] / (now - self._reported_at):.1f}"
                for name in feed.inputs
            },
            **{f"dropped: {cause}": count for cause, count in (+stream.dropped).items()},
            **{
                f"dropped: {name} lost in transport": source.lost
                for name, source in self._sources.items()
                if source.lost
            },
            "frames mapped": stream.mapper.frames,
            "labels that are no class": ", ".join(sorted(stream.mapper.classes.foreign_labels)),
        }
        self._received, self._reported_at = feed.received.copy(), now
        silence = [f"silent: {', '.join(silent)}"] if silent else []
        if silence or faults:
            return Report(ERROR if faults else WARN, "; ".join(silence + faults), values)
        is_new = now - self._started < _SILENT_SECONDS
        return Report(OK, "listening" if is_new else "all arriving", values)

    def _coverage(self) -> Report:
        tracking, statuses = self._calibrator.tracking, self.statuses
        widening = tracking.widening.step[:TERRAINS].max()
        status = Status(statuses.most_common(1)[0][0]) if statuses else None
        values = {
            "alpha": self._calibrator.model.settings.alpha,
            "running coverage": "none yet"
            if tracking.coverage is None
            else f"{tracking.coverage:.3f}",
            "widening": f"{widening:.2f}",
            "status": "none" if status is None else int(status),
        }
        statuses.clear()
        if status is None:
            return Report(WARN, "no prediction without fresh, finite odometry", values)
        if status >= Status.STALE_IMAGES:
            return Report(WARN, f"fallback: {status.words}", values)
        if widening > _NOTABLE_WIDENING:
            message = f"the robot has changed: covariances are widened up to {widening:.1f} times"
            return Report(WARN, message, values)
        return Report(OK, "calibrated", values)
