"""A unicycle with an RGB-D camera, on level ground in bands of several looks."""

from collections import deque
from functools import cache

import cv2
import numpy as np

from ocular_ros.api import Odometry, Settings
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.readings import SECOND, Intrinsics
from ocular_ros.terrain.camera import pixel_rays
from ocular_ros.terrain.mount import mount_matrix
from support import wire

ROAD, SHADED_ROAD, ICE, LAWN = range(4)
BAND = 6.0
XYZ, RPY = (0.2, 0.0, 0.8), (0.0, 0.7, 0.0)
MOUNT, CAMERA = mount_matrix(XYZ, RPY), Intrinsics(96, 72, 60.0, 60.0, 47.5, 35.5)
SETTINGS = Settings(
    dynamics={"model": "unicycle"},
    terrain={"source": "rgb"},
    camera={"xyz": XYZ, "rpy": RPY},
    map={"range": 3.0},
    tube_horizon=1.0,
)
DYNAMICS = build_dynamics(SETTINGS.dynamics)
_COLOURS = np.array([(150, 145, 140), (50, 55, 75), (190, 215, 235), (70, 140, 50)])
_GRAIN, _GRIP = np.array([0.25, 0.25, 0.04, 0.3]), (4.0, 4.0, 0.8, 2.0)
_SPECKS = np.random.default_rng(0).uniform(-1, 1, (256, 256))


def look_at(x, bands):
    return np.array(bands)[np.floor(np.divide(x, BAND)).astype(int) % len(bands)]


@cache
def _on_the_ground(camera, left):
    rows, columns = np.indices((camera.height, camera.width)).reshape(2, -1)
    rays = pixel_rays(camera, MOUNT, columns, rows).reshape(camera.height, camera.width, 3)
    depth = -XYZ[2] / rays[..., 2]
    return depth.astype("f4"), XYZ[0] + 1j * left + depth * (rays[..., 0] + 1j * rays[..., 1])


def picture(pose, bands, camera=CAMERA, left=0.0):
    """RGB, from a camera that may stand so far to the left of the depth's."""
    points = complex(*pose[:2]) + np.exp(1j * pose[2]) * _on_the_ground(camera, left)[1]
    look = look_at(points.real, bands)
    specks = _SPECKS[
        (points.real // 0.04 % 256).astype(int), (points.imag // 0.04 % 256).astype(int)
    ]
    return (_COLOURS[look] * (1 + _GRAIN[look] * specks)[..., None]).astype(np.uint8)


def jpeg(header, rgb):
    payload = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
    return wire.compressed(header, "rgb8; jpeg compressed bgr8", payload)


def moment(odometry, bands):
    """The messages of one frame, by input."""
    header = cdr.build_header(odometry.stamp, "depth_optical")
    return {
        "odom": build_odometry(odometry, "odom", "base_link"),
        "camera_info": build_camera_info(header, CAMERA),
        "depth": wire.image(header, _on_the_ground(CAMERA, 0.0)[0], "32FC1"),
        "rgb": jpeg(header, picture(odometry.planar_pose, bands)),
    }


def drive(seconds, seed, bands=(ROAD, ICE, *(SHADED_ROAD, ROAD) * 2, SHADED_ROAD)):
    """Topic, log time and message, of weaving along x with commands that act 0.1 s late."""
    rng, pose, velocity = np.random.default_rng(seed), np.array([0.5, 0, 0]), np.zeros(2)
    sent = deque([np.zeros(2)])
    for number in range(10 * seconds):
        stamp, noise = (1000 + number) * SECOND // 10, rng.normal(0, 0.005, 2)
        twist = (velocity[0] + noise[0], 0.0, velocity[1] + noise[1])
        odometry = Odometry.planar(stamp, tuple(pose), twist)
        if number % 6 == 0:
            command = rng.uniform((0, -1), (2, 1)) - (0, np.clip(pose[2], -0.5, 0.5))
        said = {"odom": build_odometry(odometry, "odom", "base_link")}
        said = moment(odometry, bands) if number % 5 == 0 else said
        said["cmd_vel"] = build_command(command, DYNAMICS)
        yield from ((topic, stamp + order, said[topic]) for order, topic in enumerate(said))
        sent.append(command)
        grip = _GRIP[look_at(pose[0], bands)]
        change = 0.1 * np.clip((sent.popleft() - velocity) / 0.25, -grip, grip)
        speed, turn = velocity + change / 2
        heading = pose[2] + 0.05 * turn
        pose += 0.1 * np.array([speed * np.cos(heading), speed * np.sin(heading), turn])
        velocity = velocity + change + rng.normal(0, 0.01, 2)
