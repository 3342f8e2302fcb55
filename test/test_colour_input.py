"""From colour messages to the appearance map."""

import shutil
from concurrent.futures import Future
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.nn import functional

from ocular_ros.api import OcularError, Odometry, Status, Stream
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.images import colour_from
from ocular_ros.messages.transforms import build_transform
from ocular_ros.readings import SECOND, Intrinsics
from ocular_ros.settings.robot import TerrainSettings
from ocular_ros.terrain.backbone import HUB_MODEL, backbone_for
from ocular_ros.terrain.looks import LATTICE, NEARNESS, UNFAMILIAR
from support import wire, yard

HEADER = cdr.build_header(SECOND, "depth_optical")
BANDS = (yard.ROAD, yard.LAWN)
RGB = cv2.GaussianBlur(yard.picture((4.5, 0, 0), BANDS), (0, 0), 2)
RGBA = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
GREEN = NEARNESS - 1
DIALECTS = {
    "rgb8": wire.image(HEADER, RGB, "rgb8", padding=5),
    "bgr8": wire.image(HEADER, RGB[..., ::-1], "bgr8"),
    "rgba8": wire.image(HEADER, RGBA, "rgba8"),
    "bgra8": wire.image(HEADER, RGBA[..., [2, 1, 0, 3]], "bgra8"),
    "jpeg": yard.jpeg(HEADER, RGB),
    "png": wire.compressed(HEADER, "png", wire.png(RGB[..., ::-1])),
    "png with alpha": wire.compressed(HEADER, "png", wire.png(RGBA[..., [2, 1, 0, 3]])),
    "png of rgb": wire.compressed(HEADER, "rgb8; png compressed rgb8", wire.png(RGB)),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_each_encoding_gives_the_same_picture(name):
    error = colour_from(DIALECTS[name]).read().astype(int) - RGB
    assert np.abs(error).mean() <= (name == "jpeg")


@given(st.sampled_from(["jpeg", "png"]), st.integers(0, 700), st.binary(max_size=8), st.booleans())
def test_damaged_images_are_refused_or_read(name, at, junk, is_cut):
    data = DIALECTS[name].data.tobytes()
    data = data[:at] + junk + data[at + len(junk) :] * (not is_cut)
    try:
        pixels = colour_from(wire.compressed(HEADER, name, data)).read()
    except OcularError:
        return
    assert (pixels.shape[2], pixels.dtype) == (3, np.uint8)


def test_the_backbone_is_the_published_network_on_evenly_lit_input():
    weights = load_file(hf_hub_download(HUB_MODEL, "model.safetensors"))
    image = cv2.resize(RGB, (320, 240))
    x = torch.tensor(image + 4.0).float().permute(2, 0, 1)[None]
    light = functional.avg_pool2d(x, 8)
    x = 0.45 * x / functional.interpolate(light, scale_factor=8, mode="bilinear")
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (x - mean) / spread
    for conv, norm, stride in (
        ("conv_stem", "bn1", 2),
        ("blocks.0.0.conv", "blocks.0.0.bn1", 2),
        ("blocks.0.1.conv", "blocks.0.1.bn1", 1),
    ):
        x = functional.conv2d(x, weights[f"{conv}.weight"], stride=stride, padding=stride - 1)
        parts = ("running_mean", "running_var", "weight", "bias")
        x = functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts)).relu()
    found = backbone_for(yard.SETTINGS.terrain)(image)
    expected = functional.avg_pool2d(x, 2)[0].permute(1, 2, 0)
    np.testing.assert_allclose(found[..., :32], expected, atol=1e-3)


def test_the_tint_of_the_light_moves_only_the_colours():
    image = cv2.resize(RGB, (320, 240)) * 0.8 + 20
    plain, tinted = (
        backbone_for(yard.SETTINGS.terrain)((image * tint).round().astype(np.uint8))
        for tint in (1.0, (1.1, 1.0, 0.9))
    )
    change = (tinted - plain).mean(axis=(0, 1))
    assert np.abs(change[:32]).max() < 0.02
    assert change[33] == pytest.approx(np.log(1.1 / 0.9), abs=0.02)


def test_weights_come_from_a_folder_and_wrong_ones_are_named():
    terrain = TerrainSettings(source="rgb", weights="weights")
    with pytest.raises(OcularError, match=r"terrain\.weights is 'weights', which is no folder"):
        backbone_for(terrain)
    Path("weights").mkdir()
    save_file({"other": torch.zeros(1)}, "weights/model.safetensors")
    with pytest.raises(OcularError, match=r"does not hold timm/.*it lacks 'bn1\.weight'"):
        backbone_for(terrain)
    shutil.copyfile(hf_hub_download(HUB_MODEL, "model.safetensors"), "weights/model.safetensors")
    assert backbone_for(terrain).onnx_model == backbone_for(yard.SETTINGS.terrain).onnx_model


class Robot:
    def __init__(self):
        self.feed = Feed(stream := Stream(yard.SETTINGS))
        self.stream, self.colour, self.stamp, self.x = stream, stream.mapper.colour, SECOND, 0.0
        self.colour.backbone = backbone_for(yard.SETTINGS.terrain)

    def drive(self, frames, speed, yaw=0.0, **dialect):
        """At 20 Hz along x. Returns the last tick."""
        for _ in range(frames):
            self.stamp, self.x = self.stamp + SECOND // 20, self.x + speed / 20
            twist = (speed * np.cos(yaw), -speed * np.sin(yaw), 0)
            odometry = Odometry.planar(self.stamp, (self.x, 0, yaw), twist)
            other = {name: make(odometry) for name, make in dialect.items()}
            for name, message in (yard.moment(odometry, BANDS) | other).items():
                self.feed.push(name, message.__msgtype__, cdr.encode(message))
        return self.stream.tick_at(odometry, np.zeros(2))

    def edge(self, y):
        """The x at which the map turns green."""
        xs, known = np.arange(5.0, 7.0, 0.05), np.ones((15, 15), np.uint8)
        appearance = self.stream.mapper.terrain.appearance
        green = np.array([appearance.around((x, y, 0), known)[LATTICE**2 // 2, GREEN] for x in xs])
        return xs[np.argmax(green > green.max() / 2)]


def test_the_backbone_runs_only_as_new_ground_comes_into_view():
    robot = Robot()
    robot.drive(30, 0.0)
    assert robot.colour.images == 1
    tick = robot.drive(60, 1.1)
    assert robot.colour.images == 1 + 12
    assert (tick.status, set(tick.footprint[5:10].ravel())) == (0, {UNFAMILIAR})


def test_no_tick_waits_for_an_image_and_none_queue_up():
    class Busy:
        def __init__(self):
            self.waiting = []

        def submit(self, work):
            self.waiting.append((work, Future()))
            return self.waiting[-1][1]

    robot = Robot()
    robot.colour.executor = busy = Busy()
    assert not robot.drive(40, 1.0).footprint.any()
    ((work, job),) = busy.waiting
    job.set_result(work())
    assert robot.drive(1, 1.0).footprint[7, 7] == UNFAMILIAR


def test_the_map_forgets_how_ground_looked_when_odometry_jumps_or_it_wraps_round():
    robot = Robot()
    robot.drive(50, 2.0)
    appearance, known = robot.stream.mapper.terrain.appearance, np.ones((15, 15), np.uint8)
    assert appearance.around((3, 0, 0), known)[:, NEARNESS].all()
    assert not any(appearance.around((x, 0, 0), known).any() for x in np.arange(10, 30, 0.5))
    robot.x = 2.0
    assert not robot.drive(1, 0.0).appearance[LATTICE**2 // 2].any()


OWN = Intrinsics(160, 90, 70.0, 70.0, 79.5, 44.5)
SECOND_CAMERA = {
    "rgb": lambda at: yard.jpeg(
        cdr.build_header(at.stamp, "colour_optical"),
        yard.picture(at.planar_pose, BANDS, OWN, left=0.4),
    ),
    "rgb_info": lambda at: build_camera_info(cdr.build_header(at.stamp, "colour_optical"), OWN),
    "tf_static": lambda _: build_transform(HEADER, "colour_optical", (-0.4, 0, 0), (0, 0, 0, 1)),
}


@pytest.mark.parametrize("dialect", [{}, SECOND_CAMERA], ids=["one camera", "two"])
def test_colour_lands_where_it_was_seen(dialect):
    robot = Robot()
    robot.x = 4.0
    robot.drive(20, 1.5, yaw=0.8, **dialect)
    assert not robot.stream.faults.active
    assert robot.edge(y=1.0) == pytest.approx(yard.BAND, abs=0.11)


def _without(name):
    return {key: make for key, make in SECOND_CAMERA.items() if key != name}


def _sending(make):
    return {"rgb": lambda at: make(cdr.build_header(at.stamp, "depth_optical"), at.stamp % 97)}


FAULTY = {
    "point topics.rgb_info at its CameraInfo": _without("rgb_info"),
    "publish the transform between them": _without("tf_static"),
    "another aspect ratio": _sending(lambda h, n: yard.jpeg(h, RGB[:40] + np.uint8(n))),
    "Image.encoding is 'mono8'": _sending(lambda h, _: wire.image(h, RGB[..., 0], "mono8")),
    "has no colour": _sending(lambda h, _: wire.compressed(h, "png", wire.png(RGB[..., 0]))),
    "not a whole JPEG": _sending(
        lambda h, _: wire.compressed(h, "jpeg", DIALECTS["jpeg"].data[:-99].tobytes())
    ),
    "rgb's Image.data is frozen": _sending(lambda h, _: yard.jpeg(h, RGB)),
}


@pytest.mark.parametrize("words", FAULTY)
def test_a_faulty_camera_is_named_and_gives_the_fallback_until_it_is_mended(words):
    robot = Robot()
    robot.drive(10, 1.0)
    assert robot.drive(15, 1.0, **FAULTY[words]).status >= Status.STALE_IMAGES
    assert any(words in message for message in robot.stream.faults.active.values())
    assert robot.drive(5, 1.0, **SECOND_CAMERA).status == Status.CALIBRATED
