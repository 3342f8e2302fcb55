"""The running calibrator, without ROS: a stream in, calibrated and monitored Gaussians out."""

from collections.abc import Callable

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.monitor import Monitor
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.model import Model
from ocular_ros.model.regions import Prediction
from ocular_ros.settings import Settings
from ocular_ros.stream import Stream, Tick, Transition

_MOST_AWAITED = 2048


class Calibrator:
    """Feed `stream`; each tick reaches `on_prediction`, and each outcome the monitor."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        on_prediction: Callable[[Prediction], object],
        on_transition: Callable[[Transition], object] = lambda _: None,
    ) -> None:
        settings = settings.bound_to(model.settings)
        self.stream = Stream(settings, self._on_tick, self._on_transition)
        self._publish, self._record = on_prediction, on_transition
        self._awaiting_outcome: dict[int, Prediction] = {}
        self.model = model.at(settings.alpha, settings.confidence)
        self.monitor = Monitor(settings.alpha, settings.monitor.enabled)

    def use(self, model: Model, monitored: bool) -> None:
        """Switch to another alpha, or to another model of the same settings, keeping the map."""
        monitor = Monitor(model.settings.alpha, monitored)
        if model.fingerprint == self.model.fingerprint:
            monitor.carry_on_from(self.monitor)
        self.model, self.monitor = model, monitor
        self._awaiting_outcome.clear()

    def what_if(self, actions: Floats) -> Prediction | None:
        """The Gaussians of candidate `actions` (N x m) from the newest odometry, if any."""
        if (start := self.stream.odometry) is None:
            return None
        status = self.stream.status_at(start.stamp)
        footprint, fault = self.stream.footprint_at(start), self.stream.faults.kinds
        return self._predict(Tick(start, actions, footprint, status, False, fault))

    def _predict(self, tick: Tick) -> Prediction:
        actions = np.atleast_2d(tick.action)
        places = self.model.describe(tick.footprint[None], np.array([tick.start.planar_pose]))
        motion = np.ones((len(actions), actions.shape[1] + 4))
        motion[:, :3], motion[:, 3:-1] = tick.start.twist, actions
        widening = self.monitor.widening
        gaussians = self.model.predict_at(places, motion, int(tick.status), widening)
        return Prediction(tick.start, actions, gaussians, widening, tick.fault)

    def _on_tick(self, tick: Tick) -> None:
        prediction = self._predict(tick)
        self._publish(prediction)
        if tick.commanded:
            awaiting = self._awaiting_outcome
            awaiting[tick.start.stamp] = prediction
            if len(awaiting) > _MOST_AWAITED:  # Those cut off by a gap are never answered.
                del awaiting[next(iter(awaiting))]

    def _on_transition(self, transition: Transition) -> None:
        self._record(transition)
        prediction = self._awaiting_outcome.pop(transition.tick.start.stamp, None)
        if prediction is None or transition.tick.fault:
            return
        if (leaf := prediction.gaussians.leaf[0]) < 0:
            return
        gaussians = prediction.gaussians
        (score2,) = mahalanobis2(transition.outcome - gaussians.mean, gaussians.covariance)
        ratio2 = float(score2) * prediction.widening / gaussians.radius2
        self.monitor.observe(ratio2, self.model.leaves[leaf].design_effect)
