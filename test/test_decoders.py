import contextlib
import io
import itertools
import json
import os
import pickle
import struct
import subprocess
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info, intrinsics_from, label_table_from
from ocular_ros.messages.candidates import candidates_from
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.gaussians import encode_table
from ocular_ros.messages.images import COLOUR_ORDERS, DEPTH_TYPES, ID_TYPES, depth_from, mask_from
from ocular_ros.messages.motion import build_odometry, frames_of, odometry_from
from ocular_ros.readings import Intrinsics, Odometry
from ocular_ros.stream import Stream
from support import scene, wire

HEADER = cdr.build_header(5, "camera")
SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=9)
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["1", "class", "time_stamp", "sec", "nanosec"]), inner)
    ),
)


def _sent(message):
    return cdr.decode(cdr.encode(message), message.__msgtype__)


@given(st.data(), st.sampled_from(sorted(DEPTH_TYPES | ID_TYPES)), st.integers(0, 7), st.booleans())
def test_raw_pixels_survive_any_padding_and_byte_order(data, encoding, padding, big_endian):
    pixels = data.draw(arrays((DEPTH_TYPES | ID_TYPES)[encoding], SHAPES))
    decode = depth_from if encoding in DEPTH_TYPES else mask_from
    np.testing.assert_array_equal(
        decode(_sent(wire.image(HEADER, pixels, encoding, padding, big_endian))).pixels, pixels
    )


@given(
    arrays("u2", SHAPES, elements=st.just(0) | st.integers(0, 65535)),
    st.sampled_from(["rvl", "png", ""]),
    st.sampled_from("<>"),
)
def test_compressed_millimetres_are_exact(pixels, codec, order):
    np.testing.assert_array_equal(
        depth_from(_sent(wire.compressed_depth(HEADER, pixels, codec, order))).pixels, pixels
    )


@given(
    arrays("f4", SHAPES, elements=st.floats(0.25, 12, width=32)),
    st.sampled_from(["rvl", "png"]),
    st.sampled_from("<>"),
)
def test_inverse_depth_is_within_its_quantisation(metres, codec, order):
    decoded = depth_from(_sent(wire.compressed_depth(HEADER, metres, codec, order))).pixels
    assert np.isnan(decoded[metres >= 10]).all()
    assert np.all(
        np.abs(decoded - metres)[metres < 10] <= 1.01 * metres[metres < 10] ** 2 / 10100 + 1e-6
    )


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_a_png_mask_is_read_as_opencv_reads_it(mode):
    colours = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    Image.fromarray(colours).convert(mode).save(file := io.BytesIO(), "PNG")
    message = wire.compressed(HEADER, "png", file.getvalue())
    mask, expected = mask_from(message), cv2.imdecode(message.data, cv2.IMREAD_UNCHANGED)
    if mode != "L":
        np.testing.assert_array_equal(mask.pixels[..., mask.rgb_channels], expected[..., 2::-1])
    else:
        np.testing.assert_array_equal(mask.pixels, expected)


def test_a_png_with_any_bit_flipped_is_refused_or_is_exact():
    pixels = np.random.default_rng(0).integers(0, 65536, (4, 5), np.uint16)
    sound, refused = wire.png(pixels), 0
    for at, bit in itertools.product(range(len(sound)), (1, 16)):
        damaged = sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :]
        try:
            decoded = depth_from(wire.compressed(HEADER, "png", damaged))
        except OcularError:
            refused += 1
        else:
            np.testing.assert_array_equal(decoded.pixels, pixels)
    assert refused > 2 * pixels.nbytes


@given(st.binary(max_size=60), st.integers(0, 9), st.integers(0, 9))
def test_arbitrary_rvl_is_refused_or_has_its_declared_size(body, width, height):
    message = wire.compressed(
        HEADER, "16UC1; compressedDepth rvl", bytes(12) + struct.pack("<II", width, height) + body
    )
    with contextlib.suppress(OcularError):
        assert depth_from(message).pixels.shape == (height, width)


@given(JSON)
def test_arbitrary_json_is_refused_or_is_a_table(document):
    with contextlib.suppress(OcularError):
        assert all(isinstance(key, int) for key in label_table_from(json.dumps(document)).labels)


@given(st.data())
def test_a_mangled_message_never_raises_or_stops_the_stream(data):
    ticks = []
    feed = Feed(Stream(scene.settings(), ticks.append))
    dialect = (
        {"depth": lambda m: wire.compressed_depth(m.header, m.depth, "png")}
        if data.draw(st.booleans())
        else {}
    )
    source = scene.messages(**dialect)
    for number, (topic, _, message) in zip(range(15), source, strict=False):
        raw = bytearray(cdr.encode(message))
        if number < 10:
            at = data.draw(st.integers(0, min(len(raw), 200) - 1))
            raw[at : at + data.draw(st.sampled_from([1, 1, 8, len(raw)]))] = data.draw(
                st.binary(max_size=8)
            )
        feed.push(topic, message.__msgtype__, bytes(raw))
    assert ticks[-1].start == scene.moments()[2].odometry


@given(arrays("f8", array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.floats(-9, 9)))
def test_tables_round_trip(rows):
    names = tuple(f"action_{i}" for i in range(rows.shape[1]))
    cloud = cdr.decode(encode_table(1_500_000_007, "base", names, rows), cdr.POINT_CLOUD)
    assert cdr.stamp_of(cloud) == 1_500_000_007
    assert cdr.encode(cloud) == encode_table(1_500_000_007, "base", names, rows)
    np.testing.assert_array_equal(candidates_from(cloud, rows.shape[1]).actions, rows)


@given(
    st.integers(0, 4),
    st.integers(0, 4),
    st.integers(0, 20),
    st.integers(0, 50),
    st.integers(0, 9),
    st.integers(0, 20),
)
def test_an_arbitrary_cloud_layout_is_refused_or_read_in_bounds(
    height, width, point_step, row_step, kind, offset
):
    field = cdr.build("sensor_msgs/msg/PointField", "action_0", offset, kind, 1)
    cloud = cdr.build(
        cdr.POINT_CLOUD,
        HEADER,
        height,
        width,
        [field],
        False,
        point_step,
        row_step,
        np.zeros(64, "u1"),
        True,
    )
    with contextlib.suppress(OcularError):
        assert candidates_from(cloud, 1).actions.tolist() == [[0]] * (height * width)


@given(
    st.lists(
        st.tuples(st.text("ab/", max_size=9), st.booleans(), st.integers(0, 3), st.floats(-9, 9)),
        max_size=5,
    )
)
def test_odometry_is_read_whatever_its_frames_byte_order_and_padding(messages):
    for frame, little_endian, padding, value in messages:
        reading = Odometry(1_790_000_000_123_456_789, (1, 2, value), (3, 4, 5, 6), (7, value, 8))
        raw = cdr.TYPESTORE.serialize_cdr(
            build_odometry(reading, "o", frame), cdr.ODOMETRY, little_endian=little_endian
        )
        message = cdr.decode(bytes(raw) + bytes(padding), cdr.ODOMETRY)
        assert odometry_from(message) == reading
        assert frames_of(message) == ("o", frame or "base_link")


def test_binning_and_roi_move_the_camera():
    info = build_camera_info(HEADER, Intrinsics(640, 480, 500, 400, 320, 240))
    info.binning_x, info.binning_y = 2, 4
    info.roi = cdr.build("sensor_msgs/msg/RegionOfInterest", 100, 40, 400, 300, False)
    assert intrinsics_from(info) == Intrinsics(150, 100, 250, 100, 110, 50)


@pytest.mark.parametrize(
    "oversized",
    [
        lambda: depth_from(
            wire.compressed(
                HEADER,
                "16UC1; compressedDepth rvl",
                bytes(12) + struct.pack("<III", 60000, 60000, 0),
            )
        ),
        lambda: mask_from(
            wire.compressed(
                HEADER,
                "png",
                wire.png(np.zeros((1, 1), "u1"))[:16] + struct.pack(">II", 30000, 30000),
            )
        ),
        lambda: label_table_from(json.dumps({str(i): {} for i in range(5000)})),
        lambda: label_table_from(" " * 2_000_000),
        lambda: label_table_from("[" * 100_000),
    ],
)
def test_input_past_a_limit_is_refused_before_memory_is_spent(oversized):
    tracemalloc.start()
    with pytest.raises(OcularError, match=r"must be 1 to 4096|limit|recursion"):
        oversized()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_real_frame_is_the_same_in_three_forms(data):
    frames = []
    for name in ("raw", "compressed", "compressedDepth"):
        with Bag(data / f"bags/camera/ctu_{name}.bag") as bag:
            (message,) = bag.messages([topic for topic in bag.topics if "depth/" in topic])
            frames.append(depth_from(cdr.decode(message.raw, message.typename)).pixels)
    assert frames[0].shape == (240, 424)
    assert np.mean(frames[0] == 0) == pytest.approx(0.36, abs=0.01)
    np.testing.assert_array_equal(frames[0], frames[1])
    np.testing.assert_array_equal(frames[0], frames[2])


def test_plain_encodings_agree_with_cv_bridge():
    """cv_bridge runs in the system's Python, since its builds are tied to that NumPy."""
    script = """
import pickle, sys, cv_bridge, sensor_msgs.msg
out = []
for encoding, step, data in pickle.load(sys.stdin.buffer):
    image = sensor_msgs.msg.Image(height=3, width=4, encoding=encoding, step=step, data=data)
    wanted = "rgb8" if encoding[:3] in ("rgb", "bgr") else "passthrough"
    out.append(cv_bridge.CvBridge().imgmsg_to_cv2(image, wanted).tolist())
print(out)
"""
    python, rng = "/usr/bin/python3", np.random.default_rng(0)
    environment = {
        k: v
        for k, v in os.environ.items()
        if k != "LD_LIBRARY_PATH" or "AMENT_PREFIX_PATH" in os.environ
    }
    if subprocess.run(
        f"{python} -c 'import cv_bridge, sensor_msgs.msg'", shell=True, env=environment
    ).returncode:
        pytest.skip("cv_bridge is not installed")
    images = [
        wire.image(HEADER, rng.uniform(0, 250, (3, 4)).astype(kind), name)
        for name, kind in (DEPTH_TYPES | ID_TYPES).items()
    ]
    images += [
        wire.image(HEADER, rng.integers(0, 255, (3, 4, len(name) - 1), "u1"), name)
        for name in COLOUR_ORDERS
        if name != "8UC3"
    ]
    request = pickle.dumps([(each.encoding, each.step, each.data.tobytes()) for each in images])
    theirs = json.loads(
        subprocess.check_output([python, "-c", script], input=request, env=environment)
    )
    for image, expected in zip(images, theirs, strict=True):
        ours = (depth_from if image.encoding in DEPTH_TYPES else mask_from)(image)
        assert (
            ours.pixels[..., ours.rgb_channels] if ours.pixels.ndim == 3 else ours.pixels
        ).tolist() == expected


@pytest.mark.parametrize("seconds", [2**31 - 1, -1, 10**400])
def test_a_label_table_stamped_outside_ros_time_is_refused(seconds):
    with pytest.raises(OcularError, match="check the sender's clock"):
        label_table_from(f'{{"time_stamp": {{"sec": {seconds}, "nanosec": 0}}}}')
