"""A serialised mask frame to its Gaussian, against NumPy, onnxruntime and tree.apply."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.common import compare, drive, fitted, medians, now, with_camera
from benchmarks.plain import PlainPipeline
from ocular_ros.api import Odometry, Robot
from ocular_ros.calibrator import Calibrator, Prediction
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.research.sim.world import ASPHALT, ICE
from support import wire

SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080))
WARM_FRAMES = 20
"""By then the robot stands on ground that it has seen."""
_FRAMES = 100
_ELEMENTS = {"32FC1": "f4", "32SC1": "i4", "16UC1": "u2", "mono8": "u1"}
_ENCODINGS = {
    "32FC1, 32SC1": lambda h, depth, ids: (
        wire.image(h, depth, "32FC1"),
        wire.image(h, ids, "32SC1"),
    ),
    "16UC1, mono8": lambda h, depth, ids: (
        wire.image(h, wire.millimetres(depth), "16UC1"),
        wire.image(h, ids.astype("u1"), "mono8"),
    ),
}


class Frame(NamedTuple):
    """One step of a drive. The images are a type's name and bytes."""

    odometry: Odometry
    depth: tuple[str, bytes]
    mask: tuple[str, bytes]
    action: np.ndarray

    def received(self) -> "Frame":
        """With copies of the bytes, which like a node's are then in the processor's cache."""
        depth, mask = ((name, bytes(memoryview(raw))) for name, raw in (self.depth, self.mask))
        return self._replace(depth=depth, mask=mask)


class Recording:
    """The frames of a drive, as `encode` turns a header, depth and ids into two messages."""

    def __init__(self, robot: Robot, encode: Callable, count: int) -> None:
        self.robot, self.frames = robot, []
        for simulator, action in drive(robot, count):
            header = cdr.build_header(simulator.stamp, "")
            images = encode(header, *(each.pixels for each in simulator.images()))
            serialised = ((each.__msgtype__, cdr.encode(each)) for each in images)
            self.frames.append(Frame(simulator.odometry, *serialised, action))
        id_of = {labels[0]: value for value, labels in simulator.labels.items()}
        classes = robot.settings.classes
        self._classes = classes.model_copy(update={"ids": tuple(map(id_of.get, classes.names))})
        self.answers: list[Prediction] = []
        self.plain_answers: list[tuple[np.ndarray, np.ndarray]] = []

    def ours(self) -> tuple[float, float]:
        """Seconds for each frame: from its bytes to its Gaussian, and for its odometry."""
        settings = self.robot.settings.model_copy(update={"classes": self._classes})
        self.answers, seconds = [], []
        feed = Feed(Calibrator(fitted(), settings, self.answers.append).stream)
        feed.stream.mapper.set_intrinsics(self.robot.rig.intrinsics)
        for odometry, depth, mask, action in map(Frame.received, self.frames):
            start = now()
            feed.stream.add_odometry(odometry)
            middle = now()
            feed.push("depth", *depth)
            feed.push("semantic_segmentation", *mask)
            feed.stream.add_command(action)
            seconds.append((now() - middle, middle - start))
        assert feed.stream.mapper.frames == len(self.frames)
        return np.mean(seconds[WARM_FRAMES:], axis=0)

    def baseline(self) -> tuple[float, float]:
        """Likewise."""
        plain, code_of_id = PlainPipeline(fitted(), self.robot.rig), np.zeros(256, np.uint8)
        code_of_id[list(self._classes.ids)] = np.arange(len(self._classes.ids)) + 1
        self.plain_answers, seconds = [], []
        for odometry, *images, action in map(Frame.received, self.frames):
            start = now()
            plain.history.add_odometry(odometry)
            middle, pose = now(), odometry.planar_pose
            messages = (cdr.decode(raw, typename) for typename, raw in images)
            depth, ids = (each.data.view(_ELEMENTS[each.encoding]) for each in messages)
            plain.project(depth, ids, code_of_id, pose)
            self.plain_answers.append(plain.predict(pose, odometry.twist, action))
            seconds.append((now() - middle, middle - start))
        return np.mean(seconds[WARM_FRAMES:], axis=0)

    def check_same_answers(self) -> None:
        """On two terrains at least, so that a wrong map fails. The maps differ along edges."""
        differences, terrains = [], set()
        for answer, (mean, covariance) in zip(self.answers, self.plain_answers, strict=True):
            if (ours := answer.gaussians).leaf[0] >= 0:
                error, spread = ours.mean[0] - mean, ours.covariance[0] / answer.step.widening[0]
                volume = np.linalg.slogdet(spread)[1] - np.linalg.slogdet(covariance)[1]
                differences.append(max(error @ np.linalg.solve(spread, error), abs(volume)))
                terrains.add(fitted().leaves[ours.leaf[0]].terrain)
        assert len(differences) > len(self.frames) / 2
        assert {ASPHALT, ICE} <= terrains
        assert np.median(differences) < 0.01
        assert np.quantile(differences, 0.9) < 0.2


def run() -> None:
    """Every size in each encoding."""
    for width, height in SIZES:
        for name, encode in _ENCODINGS.items():
            recording = Recording(with_camera(width, height), encode, _FRAMES)
            ours, plain = medians(recording.ours, recording.baseline, rounds=5)
            recording.check_same_answers()
            compare(f"{width}x{height} {name}", ours[0], plain[0], 2 if width >= 640 else None)
    print(f"  then its outcome and the tracking of thresholds take {1e3 * ours[1]:.3f} ms")
