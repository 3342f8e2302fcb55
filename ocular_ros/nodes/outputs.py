"""The calibrator's publishers. What recurs is built only while someone subscribes."""

import numpy as np
from rclpy.node import Node

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.calibrator import Prediction
from ocular_ros.ellipses import ellipse
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.gaussians import (
    encode_next_state,
    encode_table,
    encode_widening,
    gaussian_fields,
    gaussian_rows,
)
from ocular_ros.messages.grids import encode_grid
from ocular_ros.messages.interface import CALIBRATOR_OUTPUTS
from ocular_ros.messages.model import encode_model
from ocular_ros.model.model import Model
from ocular_ros.model.tracking import Widening
from ocular_ros.nodes.diagnostics import ERROR, OK, Report
from ocular_ros.nodes.endpoints import create_publishers
from ocular_ros.nodes.markers import GREEN, GREY, ORANGE, outline_markers
from ocular_ros.planning.grading import terrain_grades
from ocular_ros.planning.sequences import TUBE_FIELDS
from ocular_ros.readings import SECOND

_TERRAIN_PERIOD = SECOND // 12
"""A little under the period of a camera at 10 Hz, so that jitter skips none of its frames."""
_UNCERTAINTY_PERIOD = SECOND


class Outputs:
    """Call `use` before publishing, and again for each new model or alpha."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers = publishers = create_publishers(node, CALIBRATOR_OUTPUTS)
        self._next_state, self._gaussians = publishers["~/next_state"], publishers["~/gaussians"]
        self._terrain, self._uncertainty = publishers["~/terrain"], publishers["~/uncertainty"]
        self._candidates, self._markers = (
            publishers["~/candidate_gaussians"],
            publishers["~/markers"],
        )
        self._widening = publishers["~/widening"]

    def destroy(self) -> None:
        """Remove the publishers."""
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def report(self) -> Report:
        """Whether this calibrator has its topics to itself: subscribers cannot tell two apart."""
        for publisher in (self._gaussians, self._next_state, self._terrain):
            found = self._node.get_publishers_info_by_topic(topic := publisher.topic_name)
            if len(found) > 1:
                names = sorted(
                    f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in found
                )
                return Report(
                    ERROR,
                    f"{len(found)} calibrators publish {topic} ({', '.join(names)}): "
                    "stop all but one, or give each a namespace",
                    {},
                )
        return Report(OK, "the only calibrator on its topics", {})

    def use(self, model: Model, feed: Feed) -> None:
        """Publish `model`, and describe the following predictions by it, in `feed`'s frames."""
        self._publishers["~/model"].publish(encode_model(model))
        self._model, self._feed = model, feed
        self._fields = gaussian_fields(model)
        self._grades: ClassCodes | None = None
        self._grid_sent_at = {self._terrain: -SECOND, self._uncertainty: -SECOND}
        self._step = model.dynamics.step

    def publish_tick(self, prediction: Prediction) -> None:
        """Publish one tick's Gaussian, whole and as Odometry."""
        frames, stamp = self._feed.frame_ids, prediction.tick.start.stamp + self._step
        if self._gaussians.get_subscription_count():
            self._gaussians.publish(self._table(prediction, stamp))
        if self._next_state.get_subscription_count():
            names = frames["odom"], frames["base"]
            self._next_state.publish(encode_next_state(prediction, self._model, stamp, names))
        if self._markers.get_subscription_count() and self._model.dynamics.state[:2] == ("x", "y"):
            self._markers.publish(
                outline_markers(
                    prediction.tick.start.stamp, frames["odom"], self._outlines(prediction)
                )
            )

    def publish_candidates(self, prediction: Prediction, stamp: int) -> None:
        """Answer the request that bore `stamp`."""
        self._candidates.publish(self._table(prediction, stamp))

    def publish_tubes(self, rows: Floats, stamp: int) -> None:
        """Answer the request for sequences that bore `stamp`."""
        table = encode_table(stamp, self._feed.frame_ids["odom"], TUBE_FIELDS, rows)
        self._publishers["~/candidate_tubes"].publish(table)

    def publish_grids(self, stamp: int, widening: Widening) -> None:
        """Publish what is due at the stream's time: the terrain map, its widening, its grades."""
        for publisher, period in (
            (self._terrain, _TERRAIN_PERIOD),
            (self._uncertainty, _UNCERTAINTY_PERIOD),
        ):
            if abs(stamp - self._grid_sent_at[publisher]) >= period:
                self._grid_sent_at[publisher] = stamp
                if publisher is self._terrain and self._widening.get_subscription_count():
                    self._widening.publish(encode_widening(widening, stamp))
                if publisher.get_subscription_count() and self._model.settings.terrain.has_camera:
                    grid = self._feed.stream.mapper.terrain.grid
                    if publisher is self._uncertainty:
                        if self._grades is None:
                            self._grades = terrain_grades(self._model)
                        grid = grid._replace(codes=self._grades[grid.codes])
                    publisher.publish(encode_grid(grid, stamp, self._feed.frame_ids["odom"]))

    def _table(self, prediction: Prediction, stamp: int) -> bytes:
        rows = gaussian_rows(prediction, self._model)
        return encode_table(stamp, self._feed.frame_ids["base"], self._fields, rows)

    def _outlines(
        self, prediction: Prediction
    ) -> dict[str, tuple[list[np.ndarray], tuple[float, float, float]]]:
        start, gaussians, dynamics = (
            prediction.tick.start,
            prediction.gaussians,
            self._model.dynamics,
        )
        mean = dynamics.mean(np.array([start.twist]), prediction.actions)[0]
        ours = ellipse(
            start.planar_pose, gaussians.mean[0], gaussians.radius2 * gaussians.covariance[0]
        )
        theirs = ellipse(start.planar_pose, mean, gaussians.radius2 * dynamics.covariance)
        return {
            "calibrated": ([ours], ORANGE if gaussians.leaf[0] < 0 else GREEN),
            "uncalibrated": ([theirs], GREY),
        }
