"""Same scene, same answer; and each fault is named with its cure."""

import cmath
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ocular_ros.bags.extract import extract
from ocular_ros.bags.writer import write_bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.messages.transforms import build_transform
from ocular_ros.readings import SECOND
from ocular_ros.research.sim.maps import world_named
from ocular_ros.status import Status
from ocular_ros.stream import Stream
from support import scene, wire
from support.scene import IDS, PLAIN, ROBOT

PALETTE = np.array([(0, 0, 0), (128, 64, 128), (70, 130, 180), (250, 170, 30)], np.uint8)
BY_COLOUR = {"classes.ids": (), "classes.colors": ["#804080", "4682B4", "#faaa1e"]}
BY_TABLE = {"classes.ids": ()}
FROM_TF = {"camera.xyz": (), "camera.rpy": ()}
CAMERA = ROBOT.rig.intrinsics
LENS = np.array([-0.12, 0.02, 0.002, -0.001, 0.0])


def depth(convert, encoding, **options):
    return {"depth": lambda m: wire.image(m.header, convert(m.depth), encoding, **options)}


def mask(convert, encoding="mono8", **options):
    return {
        "semantic_segmentation": lambda m: wire.image(
            m.header, convert(m.codes), encoding, **options
        )
    }


def ids(codes):
    return IDS[codes].astype("u1")


def delayed(topic, steps):
    return {
        topic: lambda m: (
            PLAIN[topic](scene.moments()[m.number - steps]) if m.number >= steps else None
        )
    }


def restamped(topic, offset=0, frame="camera_optical"):
    def make(moment):
        message = PLAIN[topic](moment)
        message.header = cdr.build_header(moment.odometry.stamp + offset, frame)
        return message

    return {topic: make}


def info(camera=CAMERA, **fields):
    def make(moment):
        message = build_camera_info(moment.header, camera)
        vars(message).update(fields)
        return message

    return {"camera_info": make}


def twist(convert):
    return {"odom": lambda m: build_odometry(convert(m.odometry), "odom", "base_link")}


def _holes(values):
    def punch(metres):
        pixels = metres.copy() if isinstance(values[0], float) else wire.millimetres(metres)
        pixels.flat[::7] = np.resize(values, pixels.flat[::7].shape)
        return pixels

    return punch


def _noisy(codes):
    rng = np.random.default_rng(int(codes.sum()))
    return np.where(
        rng.random(codes.shape) < 0.04, rng.choice([7, 14, 21, 99], codes.shape), ids(codes)
    ).astype("u1")


def _shuffled(moment):
    return np.r_[0, 2 + np.random.default_rng(moment.number).permutation(3)].astype("i4")


def _tables(names):
    return {
        "semantic_segmentation": lambda m: wire.image(m.header, _shuffled(m)[m.codes], "32SC1"),
        "semantic_labels": lambda m: scene.label_table(
            m,
            {9: {"shape": "cone"}}
            | {i: {"class": name} for i, name in zip(_shuffled(m), names, strict=True)},
        ),
    }


def _distorted(pixels):
    k = np.array([[CAMERA.fx, 0, CAMERA.cx], [0, CAMERA.fy, CAMERA.cy], [0, 0, 1]])
    grid = np.mgrid[: CAMERA.height, : CAMERA.width][::-1].reshape(2, -1).T.astype("f4")
    source = cv2.undistortPoints(grid[:, None], k, LENS, P=k).reshape(
        CAMERA.height, CAMERA.width, 2
    )
    return cv2.remap(pixels, source, None, cv2.INTER_NEAREST)


def _mount(moment):
    mount = ROBOT.rig.mount
    turn = Rotation.from_matrix(mount[:3, :3]).as_quat()
    hops = [
        ("base_link", "mast", (0, 0, 0.4), (0, 0, 0, 1)),
        ("mast", "camera_optical", mount[:3, 3] - (0, 0, 0.4), turn),
    ]
    transforms = [
        build_transform(cdr.build_header(0, a), b, xyz, q).transforms[0] for a, b, xyz, q in hops
    ]
    return cdr.build(cdr.TF, transforms) if moment.number == 0 else None


def _world_twist(reading):
    velocity = complex(*reading.twist[:2]) * cmath.rect(1, reading.planar_pose[2])
    return reading._replace(twist=(velocity.real, velocity.imag, reading.twist[2]))


ROI = cdr.build("sensor_msgs/msg/RegionOfInterest", 40, 20, 240, 320, False)
SOUND = {
    "16UC1": (depth(wire.millimetres, "16UC1"), {}),
    "mono16, big-endian, padded": (
        depth(wire.millimetres, "mono16", padding=5, big_endian=True),
        {},
    ),
    "32FC1, big-endian, padded": (depth(np.copy, "32FC1", padding=6, big_endian=True), {}),
    "0, NaN, inf and CARLA's 1000": (
        depth(_holes([0.0, np.nan, np.inf, -np.inf, 1000.0]), "32FC1"),
        {},
    ),
    "0 and saturated": (depth(_holes([0, 65535]), "16UC1"), {}),
    "float millimetres, declared": (
        depth(lambda d: d * 1000, "32FC1"),
        {"camera.depth_scale": 0.001},
    ),
    "inverse depth PNG": ({"depth": lambda m: wire.compressed_depth(m.header, m.depth, "png")}, {}),
    "RVL": (
        {"depth": lambda m: wire.compressed_depth(m.header, wire.millimetres(m.depth), "rvl")},
        {},
    ),
    "id 300 beside 44": (
        mask(lambda c: np.array([0, 44, 300, 556], "u2")[c], "16UC1"),
        {"classes.ids": [44, 300, 556]},
    ),
    "32-bit ids": (
        mask(lambda c: np.array([0, 70000, -5, 4464], "i4")[c], "32SC1"),
        {"classes.ids": [70000, 2**32 - 5, 4464]},
    ),
    "Gazebo panoptic": (mask(lambda c: np.dstack([c + 1, c, ids(c)]), "rgb8"), {}),
    "palette rgb8": (mask(lambda c: PALETTE[c], "rgb8", padding=3), BY_COLOUR),
    "palette bgra8": (mask(lambda c: np.dstack([PALETTE[c][..., ::-1], c]), "bgra8"), BY_COLOUR),
    "palette PNG": (
        {
            "semantic_segmentation": lambda m: wire.compressed(
                m.header, "rgb8; png compressed bgr8", wire.png(PALETTE[m.codes][..., ::-1])
            )
        },
        BY_COLOUR,
    ),
    "larger mask": (mask(lambda c: ids(c).repeat(3, 0).repeat(3, 1)), {}),
    "smaller mask": (mask(lambda c: ids(c)[1::2, 1::2]), {}),
    "stretched mask": (mask(lambda c: ids(c).repeat(2, 0)), {"camera.mask_fit": "stretch"}),
    "padded mask": (
        mask(lambda c: np.pad(ids(c), ((20, 20), (0, 0)))),
        {"camera.mask_fit": "pad_centre"},
    ),
    "slower mask": (
        {
            "semantic_segmentation": lambda m: (
                None if m.number % 3 else PLAIN["semantic_segmentation"](m)
            )
        },
        {},
    ),
    "mask 200 ms late": (delayed("semantic_segmentation", 2), {}),
    "depth 200 ms late": (delayed("depth", 2), {}),
    "mask stamped 20 ms off": (restamped("semantic_segmentation", SECOND // 50), {}),
    "4% wrong pixels": (mask(_noisy), {}),
    "a new table each frame": (_tables(["BACKGROUND", "Asphalt", "ICE", "bank,snow"]), BY_TABLE),
    "aliases": (
        _tables(["BACKGROUND", "road", "black_ice", "snow"]),
        BY_TABLE | {"classes.aliases": ["Road=asphalt", "black_ice = ice"]},
    ),
    "two ids for a class": (
        mask(lambda c: np.where((c == 2) & (np.arange(160) % 2 == 0), 15, ids(c)).astype("u1")),
        {"classes.names": ["asphalt", "ice", "snow", "ice"], "classes.ids": [7, 14, 21, 15]},
    ),
    "binning and ROI": (
        info(
            CAMERA._replace(
                width=400, height=300, fx=2 * CAMERA.fx, fy=2 * CAMERA.fy, cx=200, cy=140
            ),
            binning_x=2,
            binning_y=2,
            roi=ROI,
        ),
        {},
    ),
    "distortion": (
        depth(_distorted, "32FC1") | mask(lambda c: _distorted(ids(c))) | info(d=LENS),
        {},
    ),
    "rectified": (info(d=LENS, k=np.ones(9)), {"camera.rectified": True}),
    "Isaac 5.0's fy, overridden": (
        info(CAMERA._replace(fy=0.9 * CAMERA.fy)),
        {"camera.square_pixels": True},
    ),
    "pixels that really are not square": (
        depth(lambda d: d.repeat(2, 0), "32FC1")
        | mask(lambda c: ids(c).repeat(2, 0))
        | info(CAMERA._replace(height=240, fy=2 * CAMERA.fy, cy=120.5)),
        {},
    ),
    "stamped commands": (
        {
            "cmd_accel": lambda m: build_command(
                m.action, ROBOT.physics.model, cdr.build_header(0, "")
            )
        },
        {},
    ),
    "mount from tf": ({"tf_static": _mount}, FROM_TF),
    "Gazebo's plain frame": (restamped("semantic_segmentation", frame="camera_link"), {}),
}
FAULTY = {
    "world twist": (twist(_world_twist), {}, r"Odometry.twist.linear is in the world frame"),
    "zero twist": (twist(lambda o: o._replace(twist=(0, 0, 0))), {}, r"Odometry.twist is zero"),
    "NaN odometry": (twist(lambda o: o._replace(twist=(np.nan, 0, 0))), {}, "not finite"),
    "stuck": (
        twist(lambda o: scene.moments()[0].odometry._replace(stamp=o.stamp)),
        {},
        "cmd_accel do not move the robot",
    ),
    "float millimetres": (
        depth(lambda d: d * 1000, "32FC1"),
        {},
        r"Image.data.*camera.depth_scale",
    ),
    "wrong pitch": ({}, {"camera.rpy": (0, 0.4, 0)}, r"ground flat.*11 degrees.*camera.rpy"),
    "pitch upward": ({}, {"camera.rpy": (0, -0.6, 0)}, "ground flat"),
    "pitch in degrees": ({}, {"camera.rpy": (0, 34.4, 0)}, "ground flat"),
    "wrong height": ({}, {"camera.xyz": (0, 0, 1.4)}, r"z = 0.50 m.*camera.xyz"),
    "another camera": (
        restamped("semantic_segmentation", frame="color_optical"),
        {},
        r"header.frame_id.*camera.aligned",
    ),
    "JPEG": (
        {
            "semantic_segmentation": lambda m: wire.compressed(
                m.header, "mono8; jpeg compressed ", cv2.imencode(".jpg", ids(m.codes))[1].tobytes()
            )
        },
        {},
        r"CompressedImage.format.*JPEG.*png",
    ),
    "mask on another clock": (
        restamped("semantic_segmentation", 500 * SECOND),
        {},
        r"smallest gap seen is (499|500)\.\d+ s",
    ),
    "depth on another clock": (
        restamped("depth", 30 * SECOND),
        {},
        r"that of depth: the smallest gap seen is (2[6-9]|30)\.\d+ s",
    ),
    "unsynchronised": (
        restamped("depth", SECOND // 25),
        {"camera.sync_tolerance": 0.01},
        r"0.040 s.*camera.sync_tolerance",
    ),
    "wrong ids": ({}, {"classes.ids": [1, 2, 3]}, "not known classes.*classes.ids"),
    "colours without a palette": (mask(lambda c: PALETTE[c], "rgb8"), {}, "classes.colors"),
    "another aspect ratio": (mask(lambda c: ids(c).repeat(2, 0)), {}, "camera.mask_fit"),
    "colour as depth": (
        {"depth": lambda m: wire.image(m.header, PALETTE[m.codes], "rgb8")},
        {},
        "Image.encoding is 'rgb8'",
    ),
    "uncalibrated camera": (info(k=np.zeros(9)), {}, "CameraInfo.k"),
    "tiny focal length": (info(k=np.full(9, 1e-320)), {}, "CameraInfo.k"),
    "Isaac 5.0's fy": (
        info(CAMERA._replace(fy=0.9 * CAMERA.fy)),
        {},
        "CameraInfo.k.*camera.square_pixels",
    ),
    "unknown lens": (
        info(d=LENS, distortion_model="odd"),
        {},
        "CameraInfo.distortion_model.*camera.rectified",
    ),
    "another camera's info": (info(CAMERA._replace(width=300)), {}, "topics.camera_info"),
    "instance table": (
        {"semantic_labels": lambda m: scene.label_table(m, {2: "/World/ice"})},
        BY_TABLE,
        "topics.semantic_labels",
    ),
    "no transform": (
        {"tf_static": lambda m: cdr.build(cdr.TF, [])},
        FROM_TF,
        "no transform from.*camera.xyz",
    ),
}


def _extract(dialect, changes):
    with TemporaryDirectory() as folder:
        write_bag(bag := Path(folder, "bag"), scene.messages(**dialect), compress=False)
        return extract(bag, scene.settings(changes)).transitions


@cache
def _plain():
    return _extract({}, {})


def test_the_plain_dialect_sees_the_true_ground():
    data = _plain()[20:]
    truth = world_named("practice").terrain_at(data.pose)
    assert set(truth) == {1, 2}
    assert np.mean(data.footprint[:, 7, 7] == truth) >= 0.97


@pytest.mark.parametrize("name", SOUND)
def test_same_scene_same_answer(name):
    ours, plain = _extract(*SOUND[name]), _plain()
    np.testing.assert_array_equal(ours.outcome, plain.outcome)
    np.testing.assert_array_equal(ours.action, plain.action)
    assert not ours.status[5:].any()
    assert np.mean(ours.footprint[25:] == plain.footprint[25:]) > 0.985


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_refused_in_a_bag(name):
    dialect, changes, message = FAULTY[name]
    with pytest.raises(OcularError, match=message):
        _extract(dialect, changes)


@pytest.mark.parametrize(
    "name", sorted(set(FAULTY) - {"NaN odometry", "wrong ids", "colours without a palette"})
)
def test_a_fault_ends_in_the_fallback_live(name):
    ticks = []
    feed = Feed(Stream(scene.settings(FAULTY[name][1]), ticks.append))
    for topic, _, message in scene.messages(**FAULTY[name][0]):
        feed.push(topic, message.__msgtype__, cdr.encode(message))
    assert ticks[-1].status >= Status.STALE_IMAGES


def test_a_lost_table_never_lends_its_neighbours_ids():
    dialect, changes = SOUND["a new table each frame"]
    lossy = dialect | {
        "semantic_labels": lambda m: None if m.number % 3 == 2 else dialect["semantic_labels"](m)
    }
    ours, plain = _extract(lossy, changes).footprint[25:], _plain().footprint[25:]
    assert np.mean((ours != plain) & (ours > 0) & (plain > 0)) < 0.01


def test_boxes_on_the_label_topic_are_refused_whichever_table_comes_first():
    dialect, changes = SOUND["a new table each frame"]
    boxes = {i: {"class": name} for i, name in enumerate(["ice", "asphalt", "snow"])}
    feed = Feed(Stream(scene.settings(changes)))
    for topic, _, message in scene.messages(**dialect):
        if topic == "depth":
            moment = scene.moments()[feed.received["depth"]]
            feed.push("semantic_labels", cdr.STRING, cdr.encode(scene.label_table(moment, boxes)))
        feed.push(topic, message.__msgtype__, cdr.encode(message))
    assert feed.stream.mapper.frames <= 1
    assert any("share the topic" in each for each in feed.stream.faults.prevailing())


def test_every_missing_input_is_listed_by_its_default_name():
    with pytest.raises(OcularError) as refusal:
        _extract(dict.fromkeys(["depth", "camera_info", "cmd_accel"]), BY_TABLE | FROM_TF)
    for topic in ("/depth", "/camera_info", "/cmd_accel", "/semantic_labels", "/tf_static"):
        assert f"- {topic} (" in str(refusal.value)


def test_topics_are_found_under_other_names_and_ambiguity_is_refused():
    names = {
        "depth": "d435/aligned/image",
        "camera_info": "d435/aligned/camera_info",
        "semantic_segmentation": "net/out",
        "odom": "chassis/odom",
    }
    picture = {
        "d435/color/image": lambda m: wire.image(m.header, PALETTE[m.codes], "rgb8"),
        "d435/color/camera_info": PLAIN["camera_info"],
    }
    dialect = (
        dict.fromkeys(PLAIN)
        | {names.get(k, k + "_raw"): make for k, make in PLAIN.items()}
        | picture
    )
    np.testing.assert_array_equal(_extract(dialect, {}).footprint, _plain().footprint)
    with pytest.raises(OcularError, match=r"set topics.odom to one of /chassis/odom, /wheels"):
        _extract(dialect | {"wheels": PLAIN["odom"]}, {})
