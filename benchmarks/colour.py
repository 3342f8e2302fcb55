"""A serialised colour frame to the map, against the same backbone in PyTorch, and NumPy.

The backbone has random weights, which take as long as the pretrained ones and need no download.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from safetensors.numpy import save_file

from benchmarks.common import ROBOT, compare, drive, medians, now, with_camera
from benchmarks.plain import CELLS
from benchmarks.torch_colour import TorchColour
from ocular_ros.api import Robot, Settings, Stream
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.model.fit import Calibration
from ocular_ros.stream import Recorder
from ocular_ros.terrain.backbone import Backbone, backbone_for
from ocular_ros.terrain.looks import FIRST_GROUP, Looks
from support import wire, yard

_SETTINGS = Settings(
    dynamics=ROBOT.physics.robot, camera=ROBOT.settings.camera, terrain={"source": "rgb"}
)
_PALETTE = {"asphalt": (90, 85, 80), "ice": (150, 190, 220), "snow": (225, 225, 225)}
_FRAMES, _WARM_FRAMES = 90, 5


def run() -> None:
    """Both sides map every image; a node maps only those that show new ground."""
    backbone = _random_backbone()
    looks = _calibrated_looks(backbone)
    for size, form in (((640, 480), "rgb8"), ((640, 480), "JPEG"), ((1280, 720), "JPEG")):
        frames = list(_frames(robot := with_camera(*size), _FRAMES, form))
        compare(f"{size[0]}x{size[1]} {form}", *_time(robot, frames, backbone, looks), 2)


def _time(robot: Robot, frames: list[tuple], backbone: Backbone, looks: Looks) -> np.ndarray:
    maps = {}

    def ours() -> float:
        feed, seconds = _feed(Stream(_SETTINGS), robot, backbone, looks), []
        for odometry, depth, colour, _ in frames:
            feed.stream.add_odometry(odometry)
            feed.stream.mapper.colour.restart()
            start = now()
            feed.push("depth", *depth)
            feed.push("rgb", *colour)
            seconds.append(now() - start)
        assert feed.stream.mapper.colour.images == len(frames)
        maps["ours"] = feed.stream.mapper.terrain.grid
        return np.mean(seconds[_WARM_FRAMES:])

    def baseline() -> float:
        plain, seconds = TorchColour(_SETTINGS, robot.rig, backbone, looks), []
        for odometry, *images, _ in frames:
            start = now()
            plain.add(*(cdr.decode(raw, name) for name, raw in images), odometry.planar_pose)
            seconds.append(now() - start)
        maps["theirs"] = plain.codes
        return np.mean(seconds[_WARM_FRAMES:])

    times = medians(ours, baseline, rounds=3)
    codes, origin, resolution = maps["ours"]
    rows, columns = (
        (np.arange(len(codes)) + round(corner / resolution) + CELLS // 2) // 2
        for corner in origin[::-1]
    )
    theirs = maps["theirs"][rows[:, None], columns]
    for code in (FIRST_GROUP, FIRST_GROUP + 1):
        assert np.mean(theirs[(codes == code) & (theirs > 0)] == code) > 0.75  # They part at edges.
    return times


def _feed(stream: Stream, robot: Robot, backbone: Backbone, looks: Looks | None) -> Feed:
    stream.mapper.set_intrinsics(robot.rig.intrinsics)
    stream.mapper.colour.use(backbone, looks)
    return Feed(stream)


def _frames(robot: Robot, count: int, form: str, *where: object) -> Iterator[tuple]:
    """Odometry, the type and bytes of the depth and of the colour image, and the action."""
    rng = np.random.default_rng(0)
    grains = rng.integers(0, 24, (5, robot.rig.height, robot.rig.width, 1), np.uint8)
    for number, (simulator, action) in enumerate(drive(robot, count, *where)):
        header = cdr.build_header(simulator.stamp, "")
        depth, ids = (each.pixels for each in simulator.images())
        palette = [
            _PALETTE.get(name, (60, 60, 60)) for _, (name,) in sorted(simulator.labels.items())
        ]
        picture = cv2.blur(np.uint8(palette).take(ids, axis=0) + grains[number % 5], (2, 2))
        images = (
            wire.image(header, wire.millimetres(depth), "16UC1"),
            yard.jpeg(header, picture) if form == "JPEG" else wire.image(header, picture, form),
        )
        yield simulator.odometry, *((each.__msgtype__, cdr.encode(each)) for each in images), action


def _calibrated_looks(backbone: Backbone) -> Looks:
    recorder = Recorder(_SETTINGS)
    feed = _feed(Stream(_SETTINGS, on_transition=recorder.add), ROBOT, backbone, None)
    for odometry, depth, colour, action in _frames(ROBOT, 3000, "rgb8", "icyMiddle"):
        feed.stream.add_odometry(odometry)
        feed.push("depth", *depth)
        feed.push("rgb", *colour)
        feed.stream.add_command(action)
    return Calibration(recorder.result(), _SETTINGS, backbone=backbone).looks


def _random_backbone() -> Backbone:
    rng, weights = np.random.default_rng(0), {}
    for convolution, norm, shape in (
        ("conv_stem", "bn1", (3, 3, 3)),
        ("blocks.0.0.conv", "blocks.0.0.bn1", (32, 3, 3)),
        ("blocks.0.1.conv", "blocks.0.1.bn1", (32, 1, 1)),
    ):
        weights[f"{convolution}.weight"] = rng.normal(0, np.prod(shape) ** -0.5, (32, *shape))
        for name, value in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            weights[f"{norm}.{name}"] = np.full(32, float(value))
    with TemporaryDirectory() as folder:
        save_file(weights, Path(folder, "model.safetensors"))
        return backbone_for(_SETTINGS.terrain.model_copy(update={"weights": folder}))
