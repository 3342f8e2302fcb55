"""A unicycle that weaves over striped ground towards a wall, told as any robot might tell it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.messages.transforms import build_transform
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.readings import SECOND, Intrinsics, Odometry
from ocular_ros.settings.file import parse_settings
from ocular_ros.stream import Recorder, Stream
from ocular_ros.terrain.camera import pixel_rays
from ocular_ros.terrain.mount import mount_matrix, pose_matrix
from support import wire

CAMERA = Intrinsics(64, 48, 42.0, 42.0, 31.5, 23.5)
XYZ, RPY = (0.2, 0.0, 0.7), (0.0, 0.5, 0.0)
SKY, ROAD, ICE, WALL = range(4)
WALL_AT = 3.2
"""It runs along x, this far to the left."""
SETTINGS = {
    "dynamics.model": "unicycle",
    "classes.names": ["road", "ice", "wall"],
    "classes.ids": [ROAD, ICE, WALL],
    "classes.obstacles": ["wall"],
}
UNICYCLE = build_dynamics(parse_settings(SETTINGS).dynamics)
START, STEP = 100 * SECOND, SECOND // 10
RAYS = pixel_rays(CAMERA, np.eye(4), *np.divmod(np.arange(64 * 48), 64)[::-1])


def terrain_at(x, y):
    return np.where((x / 1.7 + 0.3 * y) % 2 < 1, ROAD, ICE)


@dataclass(frozen=True)
class Moment:
    number: int
    base: np.ndarray
    """4 x 4, in the world."""
    twist: np.ndarray
    action: np.ndarray
    mount: np.ndarray
    depth: np.ndarray
    codes: np.ndarray

    @property
    def stamp(self):
        return START + self.number * STEP

    def header(self, frame="optical", late=0):
        return cdr.build_header(self.stamp + late, frame)


@cache
def moments(steps=140, slope=0.0, wavelength=8.0, pan=0.0):
    """The ground rolls along x at up to `slope` (rad); the camera pans and nods by `pan` (rad)."""
    rng, wave = np.random.default_rng(0), 2 * np.pi / wavelength
    at, yaw, twist, found = 0j, 0.0, np.zeros(2), []

    def height(x):
        return np.tan(slope) / wave * np.sin(wave * x)

    for number in range(steps):
        if number % 7 == 0:
            side = 1 if yaw + 0.3 * at.imag < 0 else -1
            action = np.array([rng.uniform(0.5, 1.8), side * rng.uniform(0.5, 1.1)])
        lie = Rotation.from_euler("y", -np.arctan(np.tan(slope) * np.cos(wave * at.real)))
        base = np.eye(4)
        base[:3, :3] = (lie * Rotation.from_euler("z", yaw)).as_matrix()
        base[:3, 3] = at.real, at.imag, height(at.real)
        swing = pan * np.sin(number / 5)
        mount = mount_matrix(XYZ, (0.0, RPY[1] + swing / 3, swing))
        found.append(Moment(number, base, twist, action, mount, *_render(base @ mount, height)))
        for _ in range(5):
            twist = twist + 0.08 * (action - twist)
            at, yaw = at + 0.02 * twist[0] * np.exp(1j * yaw), yaw + 0.02 * twist[1]
    return found


def _render(camera, height):
    rays, (x, y, z) = RAYS @ camera[:3, :3].T, camera[:3, 3]
    depths = np.linspace(0.3, 7.0, 24)[:, None]
    clear = z + depths * rays[:, 2] - height(x + depths * rays[:, 0])
    first, pixels = (clear < 0).argmax(axis=0), np.arange(len(rays))
    above, below = clear[first - 1, pixels], clear[first, pixels]
    hit = depths[first, 0] + (depths[1] - depths[0]) * below / (above - below + 1e-12)
    ground = np.where(first > 0, hit, np.inf)
    wall = np.where(rays[:, 1] > 0.01, (WALL_AT - y) / np.maximum(rays[:, 1], 0.01), np.inf)
    depth = np.nan_to_num(np.minimum(ground, wall), posinf=0)
    codes = np.where(
        wall < ground, WALL, terrain_at(x + depth * rays[:, 0], y + depth * rays[:, 1])
    )
    return depth.astype("f4").reshape(48, 64), (codes * (depth > 0)).astype("u1").reshape(48, 64)


def transform(header, child, matrix):
    turn = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    return build_transform(header, child, matrix[:3, 3].tolist(), turn.tolist())


def odometry(sensor=((0, 0, 0), (0, 0, 0)), world=(0, 0, 0), child="base_link", twist=None):
    """That of a frame at `sensor` on the base, in a world that is turned by `world`."""
    arm, tilt = pose_matrix(*sensor), pose_matrix((0, 0, 0), world)

    def make(moment):
        pose, (speed, turn) = tilt.T @ moment.base @ arm, twist(moment) if twist else moment.twist
        angular = np.array([0, 0, turn])
        linear = np.array([speed, 0, 0]) + np.cross(angular, arm[:3, 3])
        (vx, vy, vz), (wx, wy, wz) = (np.array([linear, angular]) @ arm[:3, :3]).tolist()
        place = pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
        return build_odometry(
            Odometry(moment.stamp, *place, (vx, vy, wz), (vz, wx, wy)), "odom", child
        )

    return make


def static(*links):
    """Each link is a parent, a child and a matrix."""

    def make(moment):
        parts = [transform(moment.header(parent), *rest) for parent, *rest in links]
        return None if moment.number else cdr.build(cdr.TF, [each.transforms[0] for each in parts])

    return make


def mask(convert=lambda m: m.codes, late=0):
    return lambda m: wire.image(m.header(late=late), convert(m).astype("u1"), "mono8")


MOUNT = ("base_link", "optical", mount_matrix(XYZ, RPY))
PLAIN = {
    "tf_static": static(MOUNT),
    "odom": odometry(),
    "camera_info": lambda m: build_camera_info(m.header(), CAMERA),
    "depth": lambda m: wire.image(m.header(), m.depth, "32FC1"),
    "semantic_segmentation": mask(),
    "cmd_vel": lambda m: build_command(m.action, UNICYCLE),
}


def messages(run=None, **dialect):
    """Topic, log time and message. Each keyword makes a topic's message, or None, of a moment."""
    for moment in run or moments():
        for order, (topic, make) in enumerate((PLAIN | dialect).items()):
            if make and (message := make(moment)) is not None:
                yield topic, moment.stamp + order, message


def play(told, changes=None):
    """The transitions and the feed, as a node would have them."""
    settings = parse_settings(SETTINGS | (changes or {}))
    recorder = Recorder(settings)
    feed = Feed(Stream(settings, on_transition=recorder.add))
    for name, _, message in told:
        feed.push(name, message.__msgtype__, cdr.encode(message))
    return recorder.result(), feed
