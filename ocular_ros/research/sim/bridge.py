"""The simulator's readings as Isaac Sim's ROS 2 bridge would put them on the wire."""

import json
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.images import build_image
from ocular_ros.messages.motion import build_odometry, build_path
from ocular_ros.messages.transforms import build_transform
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.research.sim.rig import BASE_FRAME, CAMERA_FRAME, ODOM_FRAME
from ocular_ros.research.sim.simulator import Simulator


def latched_messages(simulator: Simulator) -> dict[str, Any]:
    """By topic: the camera's mount, and the goals, which are our addition."""
    mount, world = simulator.robot.rig.mount, simulator.world
    quaternion = Rotation.from_matrix(mount[:3, :3]).as_quat()
    goals = np.array([world.to_odom(*goal) for goal in world.goals])
    return {
        "/tf_static": build_transform(
            cdr.build_header(0, BASE_FRAME), CAMERA_FRAME, mount[:3, 3].tolist(), quaternion
        ),
        "goals": build_path(0, ODOM_FRAME, goals),
    }


def step_messages(simulator: Simulator) -> dict[str, Any]:
    """By topic, in publishing order. As in Isaac Sim, `odom` begins at the starting pose."""
    stamp, (depth, mask) = simulator.stamp, simulator.images()
    header = cdr.build_header(stamp, CAMERA_FRAME)
    odometry = Odometry.planar(stamp, simulator.world.to_odom(*simulator.pose), simulator.twist)
    in_view = {0, 1, *np.flatnonzero(np.bincount(mask.pixels.ravel())).tolist()}
    table: dict[str, Any] = {str(i): {"class": simulator.labels[i][0]} for i in sorted(in_view)}
    table["time_stamp"] = {"nanosec": stamp % SECOND, "sec": stamp // SECOND}
    base = cdr.build_header(stamp, ODOM_FRAME), BASE_FRAME, odometry.position, odometry.orientation
    return {
        "/clock": cdr.build(cdr.CLOCK, cdr.build_time(stamp)),
        "camera_info": build_camera_info(header, simulator.robot.rig.intrinsics),
        "semantic_labels": cdr.build(cdr.STRING, json.dumps(table, separators=(",", ":"))),
        "depth": build_image(header, depth.pixels, "32FC1"),
        "semantic_segmentation": build_image(header, mask.pixels, "32SC1"),
        "/tf": build_transform(*base),
        "odom": build_odometry(odometry, ODOM_FRAME, BASE_FRAME),
    }
