"""Memory follows neither running time nor the size of what is read."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import psutil

from ocular_ros.bags.extract import extract
from ocular_ros.calibrator import Calibrator
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.readings import SECOND
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.recording import record
from ocular_ros.research.sim.simulator import Robot, Simulator
from support.cli import ROOT, ocular


def test_memory_is_flat_over_ten_simulated_minutes(shipped):
    robot, sizes = Robot.on_ice(), {}
    feed = Feed(Calibrator(shipped, robot.settings, lambda _: None).stream)
    for topic, time, message in record(
        Simulator(world_named("practice"), robot, 0), range(6001), 0
    ):
        if topic in feed.inputs:
            feed.push(topic, message.__msgtype__, cdr.encode(message))
        if topic == "odom" and time % (200 * SECOND) < SECOND // 20:
            gc.collect()
            sizes[time // SECOND] = psutil.Process().memory_info().rss, sys.getallocatedblocks()
    assert feed.stream.mapper.frames > 5750
    resident, objects = np.subtract(sizes[600], sizes[200])
    assert objects < 2000  # Over 4,000 frames.
    assert resident < 1.5e6  # The heap creeps by 0.75 MB in the first 15 minutes, and then stays.


def test_extraction_keeps_transitions_and_no_images(tmp_path):
    peaks = []
    for seconds in (20, 20, 200):
        ocular(
            "simulate",
            "--map",
            "practice",
            "--out",
            bag := tmp_path / f"bag{len(peaks)}",
            "--duration",
            seconds,
        )
        tracemalloc.start()
        extract(bag, Robot.on_ice().settings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 1800 < 3000  # Bytes a transition; its images have 150,000.


def test_the_largest_image_map_and_table_fit_in_bounded_memory():
    script = f"""
import json, resource, sys, numpy as np
sys.path.insert(0, {str(ROOT / "test")!r})
from support import scene, wire
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.feed import Feed
from ocular_ros.readings import Intrinsics
from ocular_ros.stream import Stream
moment, ids = scene.moments()[0], np.tile(np.arange(4096, dtype="i4"), (4096, 1))
feed = Feed(Stream(scene.settings({{"classes.ids": (), "map.range": 38.4}})))
limit = int(open("/proc/self/statm").read().split()[0]) * 4096 + (1500 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for topic, message in dict(
    odom=scene.PLAIN["odom"](moment),
    camera_info=build_camera_info(moment.header, Intrinsics(4096, 4096, 2000, 2000, 2048, 2048)),
    semantic_labels=scene.label_table(moment, {{i: {{"class": "ice"}} for i in range(4096)}}),
    depth=wire.image(moment.header, np.full((4096, 4096), 2, "f4"), "32FC1"),
    semantic_segmentation=wire.image(moment.header, ids, "32SC1"),
).items():
    feed.push(topic, message.__msgtype__, cdr.encode(message))
print(feed.stream.mapper.frames, feed.stream.mapper.terrain.grid.codes.shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 (2048, 2048)\n"
