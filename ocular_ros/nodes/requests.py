"""Answers `~/candidates`."""

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.candidates import Candidates, candidates_from
from ocular_ros.messages.gaussians import MAX_CANDIDATES
from ocular_ros.nodes.outputs import Outputs
from ocular_ros.nodes.subscriptions import Received
from ocular_ros.planning.sequences import SequenceTubes


class Requests:
    """A backlog gets no more time than one request of the largest size, so that ticks go on."""

    def __init__(self, calibrator: Calibrator, outputs: Outputs) -> None:
        self._calibrator, self._outputs = calibrator, outputs
        self._tubes = SequenceTubes(calibrator)

    def answer(self, requests: list[Received]) -> None:
        """Answer, in order, the newest that fit. A bad one is reported in the diagnostics."""
        stream, work, problem = self._calibrator.stream, 0, None
        taken: list[tuple[int, Candidates]] = []
        for request in reversed(requests):
            try:
                cloud = cdr.decode(request.raw, request.typename)
                candidates = candidates_from(cloud, len(stream.dynamics.action))
                if (work := work + candidates.work) > MAX_CANDIDATES:
                    stream.dropped["request overtaken by newer ones"] += 1
                else:
                    taken.append((cdr.stamp_of(cloud), candidates))
            except OcularError as error:
                problem = f"~/candidates: {error}"
        try:
            for stamp, (actions, step) in reversed(taken):
                if step is None:
                    if prediction := self._calibrator.what_if(actions):
                        self._outputs.publish_candidates(prediction, stamp)
                elif (rows := self._tubes.rows(actions, step)) is not None:
                    self._outputs.publish_tubes(rows, stamp)
        except OcularError as error:
            problem = f"~/candidates: {error}"
        stream.faults.report("candidates", problem, certain=True)
