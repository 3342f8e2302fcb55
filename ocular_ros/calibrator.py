"""From images to a Gaussian, without ROS.

1. `stream` pairs each mask or colour image with its depth and pose, and adds it to the map.
2. At each command it makes a tick: the twist, its history, and the map's crop around the robot.
3. `predict` encodes that footprint, and takes the calibrated step.
4. One step later, the outcome moves the tracked threshold that the answer used.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.model import Model
from ocular_ros.model.predictor import Gaussians, Step
from ocular_ros.model.situations import Situations
from ocular_ros.model.tracking import Executed, Tracking
from ocular_ros.settings import Settings
from ocular_ros.stream import Stream, Tick, Transition

_MOST_AWAITED = 2048
"""A step of 2 s, the longest, under commands at 1 kHz."""


class Prediction(NamedTuple):
    """The Gaussians of N actions (N x m) from one tick."""

    tick: Tick
    actions: Floats
    latent: Floats
    step: Step
    gaussians: Gaussians


class Calibrator:
    """Feed `stream`; each tick reaches `on_prediction`, and each outcome `on_transition`."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        on_prediction: Callable[[Prediction], object],
        on_transition: Callable[[Transition], object] = lambda _: None,
    ) -> None:
        settings = settings.bound_to(model.settings)
        self.stream = Stream(settings, self._on_tick, self._on_transition)
        self._publish, self.on_transition = on_prediction, on_transition
        self._awaiting_outcome: dict[int, Prediction] = {}
        self.model = model.at(settings.alpha, settings.confidence)
        self.tracking = Tracking(self.model, settings.monitor.enabled)
        self.stream.mapper.colour.use(model.backbone, model.looks)

    def predict(self, tick: Tick) -> Prediction:
        """Answer the tick's action (m), or each of its actions (N x m)."""
        actions, start = np.atleast_2d(tick.action), tick.start
        ground = self.model.describe(tick.footprint[None], np.array([start.planar_pose]))
        twists = np.array([start.twist], dtype=float).repeat(len(actions), axis=0)
        histories = tick.history[None].repeat(len(actions), axis=0)
        situations = Situations.of(twists, histories, ground, int(tick.status))
        predictor = self.model.predictor
        step = predictor.step(situations, actions.T.copy(), self.tracking.widening.step)
        return Prediction(tick, actions, ground.latents[0], step, predictor.gaussians(step))

    def what_if(self, actions: Floats) -> Prediction | None:
        """The Gaussians of candidate `actions` (N x m) from the newest odometry, if any."""
        start = self.stream.odometry
        return None if start is None else self.predict(self.stream.tick_at(start, actions))

    def use(self, model: Model, tracked: bool) -> None:
        """Switch to another alpha, or to another model of the same settings, keeping the map."""
        same = model.fingerprint == self.model.fingerprint
        self.swap(model, self.tracking if same else Tracking(model), tracked)

    def swap(self, model: Model, tracking: Tracking, tracked: bool) -> None:
        """As `use`, for a model that has been tracked elsewhere."""
        tracking.use(model, tracked)
        self.model, self.tracking = model, tracking
        self._awaiting_outcome.clear()
        if model.backbone:
            self.stream.settings = self.stream.settings.bound_to(model.settings)
            self.stream.mapper.colour.use(model.backbone, model.looks)

    def use_classes(self, model: Model, settings: Settings) -> None:
        """Switch to this model `with_classes`, keeping the map and the tracking."""
        self.stream.settings = settings.bound_to(model.settings)
        self.stream.mapper.use_settings(self.stream.settings)
        self.use(model, self.tracking.enabled)

    def _on_tick(self, tick: Tick) -> None:
        prediction = self.predict(tick)
        self._publish(prediction)
        if tick.commanded:
            awaiting = self._awaiting_outcome
            awaiting[tick.start.stamp] = prediction
            if len(awaiting) > _MOST_AWAITED:  # Those cut off by a gap are never answered.
                del awaiting[next(iter(awaiting))]

    def _on_transition(self, transition: Transition) -> None:
        self.on_transition(transition)
        tick, start = transition.tick, transition.tick.start
        prediction = self._awaiting_outcome.pop(start.stamp, None)
        if prediction is None or tick.fault:
            return
        gaussians = prediction.gaussians
        (score2,) = mahalanobis2(transition.outcome - gaussians.mean, gaussians.covariance)
        self.tracking.observe(int(prediction.step.threshold[0]), score2 / gaussians.radius2)
        if gaussians.leaf[0] >= 0:
            self.tracking.follow(Executed(start, tick.history, tick.action, prediction.latent))
