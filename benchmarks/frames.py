"""Serialised frame to map, footprint and Gaussian, against NumPy, onnxruntime and tree.apply."""

import itertools

import cv2
import numpy as np

from benchmarks.common import ROBOT, compare, drive, fitted, side_by_side
from benchmarks.plain import PlainPipeline
from ocular_ros.calibrator import Calibrator
from ocular_ros.messages import cdr
from ocular_ros.messages.compressed import decompress_depth
from ocular_ros.messages.feed import Feed
from ocular_ros.readings import SECOND
from ocular_ros.research.sim.world import CLASSES
from ocular_ros.settings import ClassSettings
from support import wire

SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080))
_FRAMES = 24
ENCODINGS = {
    "32FC1, 32SC1": lambda h, depth, ids: (
        wire.image(h, depth, "32FC1"),
        wire.image(h, ids, "32SC1"),
    ),
    "16UC1, mono8": lambda h, depth, ids: (
        wire.image(h, wire.millimetres(depth), "16UC1"),
        wire.image(h, ids.astype("u1"), "mono8"),
    ),
    "padded big-endian, rgb8": lambda h, depth, ids: (
        wire.image(h, wire.millimetres(depth), "mono16", 8, True),
        wire.image(h, np.dstack([ids.astype("u1")] * 3), "rgb8"),
    ),
    "compressedDepth, PNG": lambda h, depth, ids: (
        wire.compressed_depth(h, depth, "png"),
        wire.compressed(h, "mono8; png compressed ", wire.png(ids.astype("u1"))),
    ),
}


def plain_pixels(message: object) -> np.ndarray:
    """Flat metres or ids."""
    if message.__msgtype__ == cdr.COMPRESSED_IMAGE:
        if "Depth" in message.format:
            return decompress_depth(message.format, message.data).ravel()
        return cv2.imdecode(message.data, cv2.IMREAD_UNCHANGED).ravel()
    if message.encoding == "rgb8":
        return message.data[2::3]
    kind = {"32FC1": "f4", "32SC1": "i4", "mono8": "u1"}.get(message.encoding, "u2")
    rows = message.data.view((">" if message.is_bigendian else "<") + kind).reshape(
        message.height, -1
    )
    pixels = rows[:, : message.width]
    return (pixels * np.float32(0.001) if kind == "u2" else pixels).ravel()


def run() -> None:
    """Every size in every encoding."""
    for size, encoding in itertools.product(SIZES, ENCODINGS):
        ours, baseline = _time(size, encoding)
        compare(f"{size[0]}x{size[1]} {encoding}", ours, baseline, 30 if size[0] >= 640 else None)


def _time(size: tuple[int, int], encoding: str) -> list[float]:
    model, frames = fitted("ocular"), []
    for simulator, action in drive(*size, _FRAMES):
        images = ENCODINGS[encoding](
            cdr.build_header(simulator.stamp, ""), *(each.pixels for each in simulator.images())
        )
        frames.append(
            (simulator.odometry, [(each.__msgtype__, cdr.encode(each)) for each in images], action)
        )
    id_of = {labels[0]: value for value, labels in simulator.labels.items()}
    classes = ClassSettings(names=CLASSES[:3], ids=[id_of[name] for name in CLASSES[:3]])
    code_of_id = np.zeros(8, np.uint8)
    code_of_id[list(classes.ids)] = (1, 2, 3)
    answers, plain_answers = [], []
    feed = Feed(
        Calibrator(
            model, ROBOT.settings.model_copy(update={"classes": classes}), answers.append
        ).stream
    )
    feed.stream.mapper.set_intrinsics(simulator.robot.rig.intrinsics)
    plain = PlainPipeline(model, simulator.robot.rig)

    def ours() -> None:
        for odometry, (depth, mask), action in frames:
            feed.stream.add_odometry(odometry)
            feed.push("depth", *depth)
            feed.push("semantic_segmentation", *mask)
            feed.stream.add_command(action)

    def baseline() -> None:
        for odometry, images, action in frames:
            depth, ids = (plain_pixels(cdr.decode(raw, typename)) for typename, raw in images)
            plain.project(depth, ids, code_of_id, odometry.planar_pose)
            plain_answers.append(plain.predict(odometry.planar_pose, odometry.twist, action))

    times = side_by_side(ours, baseline, rounds=3)
    assert frames[-1][0].stamp > SECOND  # So that each round is a clock jump, and starts afresh.
    np.testing.assert_allclose(answers[-1].gaussians.mean[0], plain_answers[-1][0], atol=1e-12)
    np.testing.assert_allclose(answers[-1].gaussians.covariance[0], plain_answers[-1][1])
    return [each / _FRAMES for each in times]
