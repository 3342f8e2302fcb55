"""Obstacles from depth alone, for a model that was calibrated without a camera."""

import numpy as np

from ocular_ros.arrays import ClassCodes
from ocular_ros.messages.feed import Feed
from ocular_ros.planning.surroundings import PLAIN_GROUND
from ocular_ros.readings import MaskImage
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.robot import TerrainSettings
from ocular_ros.stream import Stream
from ocular_ros.terrain.map import Grid

DEPTH_INPUTS = ("depth", "camera_info")
"""What it needs beside the odometry and TF."""


class DepthMap:
    """The calibrator's own mapping, with a mask that calls everything ground.

    It is kept apart from the calibrator, whose answers must not depend on a camera then.
    """

    def __init__(self, settings: Settings) -> None:
        classes = ClassSettings(names=("ground",), ids=(PLAIN_GROUND,))
        seeing = settings.model_copy(update={"terrain": TerrainSettings(), "classes": classes})
        self.feed = Feed(Stream(seeing))
        self._mask: ClassCodes = np.zeros((0, 0), np.uint8)
        self._frames = 0

    @property
    def problem(self) -> str:
        """What is wrong with its inputs, if that is known."""
        return "; ".join(self.feed.stream.faults.active.values()) or self.feed.mount_problem() or ""

    def push(self, name: str, typename: str, raw: bytes) -> Grid | None:
        """Take in a serialised message. Returns the map if that has added a sound frame to it."""
        stream = self.feed.stream
        self.feed.push(name, typename, raw)
        if name == "depth" and stream.pairer.depths:
            depth = stream.pairer.depths[-1]
            if self._mask.shape != depth.pixels.shape:
                self._mask = np.full(depth.pixels.shape, PLAIN_GROUND, np.uint8)
            stream.add_mask(MaskImage(depth.stamp, self._mask))
        frames, self._frames = self._frames, stream.mapper.frames
        if self._frames == frames or not stream.odometry or stream.status_at(stream.odometry.stamp):
            return None
        return stream.mapper.terrain.grid
