"""The ROS 2 bridge's action graph as plain data, which can be checked without Isaac Sim."""

from stage import mount_pose

from ocular_ros.readings import Odometry
from ocular_ros.research.sim.rig import BASE_FRAME, CAMERA_FRAME, ODOM_FRAME, CameraRig

GRAPH = "/RosBridge"
CAMERA_INPUT = "render.inputs:cameraPrim"
NODES = {
    "frame": "omni.graph.action.OnPlaybackTick",
    "step": "omni.graph.action.OnImpulseEvent",
    "time": "isaacsim.core.nodes.IsaacReadSimulationTime",
    "render": "isaacsim.core.nodes.IsaacCreateRenderProduct",
    "context": "isaacsim.ros2.bridge.ROS2Context",
    "clock": "isaacsim.ros2.bridge.ROS2PublishClock",
    "odom": "isaacsim.ros2.bridge.ROS2PublishOdometry",
    "tf": "isaacsim.ros2.bridge.ROS2PublishRawTransformTree",
    "mount": "isaacsim.ros2.bridge.ROS2PublishRawTransformTree",
    "depth": "isaacsim.ros2.bridge.ROS2CameraHelper",
    "mask": "isaacsim.ros2.bridge.ROS2CameraHelper",
    "info": "isaacsim.ros2.bridge.ROS2CameraInfoHelper",
}
_CAMERA_HELPERS = ("depth", "mask", "info")
_STAMPED = ("clock", "odom", "tf", "mount")
CONNECTIONS = [
    (source, f"{node}.inputs:{name}")
    for source, name, nodes in (
        ("frame.outputs:tick", "execIn", ("render", "clock", "mount")),
        ("step.outputs:execOut", "execIn", ("odom", "tf")),
        ("render.outputs:execOut", "execIn", _CAMERA_HELPERS),
        ("render.outputs:renderProductPath", "renderProductPath", _CAMERA_HELPERS),
        ("time.outputs:simulationTime", "timeStamp", _STAMPED),
        ("context.outputs:context", "context", _STAMPED + _CAMERA_HELPERS),
    )
    for node in nodes
]


def fixed_values(rig: CameraRig) -> dict[str, object]:
    """By attribute, the inputs that never change, except `CAMERA_INPUT`."""
    translation, rotation = mount_pose(rig)
    return _by_attribute(
        render={"width": rig.width, "height": rig.height},
        clock={"topicName": "clock"},
        odom={
            "topicName": "odom",
            "odomFrameId": ODOM_FRAME,
            "chassisFrameId": BASE_FRAME,
            "publishRawVelocities": True,
        },
        tf={"topicName": "tf", "parentFrameId": ODOM_FRAME, "childFrameId": BASE_FRAME},
        mount={
            "topicName": "tf_static",
            "staticPublisher": True,
            "parentFrameId": BASE_FRAME,
            "childFrameId": CAMERA_FRAME,
            "translation": translation,
            "rotation": rotation,
        },
        depth={"topicName": "depth", "type": "depth", "frameId": CAMERA_FRAME},
        mask={
            "topicName": "semantic_segmentation",
            "type": "semantic_segmentation",
            "frameId": CAMERA_FRAME,
            "enableSemanticLabels": True,
            "semanticLabelsTopicName": "semantic_labels",
        },
        info={"topicName": "camera_info", "frameId": CAMERA_FRAME},
    )


def step_values(odometry: Odometry) -> dict[str, object]:
    """By attribute, what makes the next frame publish `odometry` under that frame's stamp."""
    position, orientation = list(odometry.position), list(odometry.orientation)
    vx, vy, wz = odometry.twist
    return _by_attribute(
        odom={
            "position": position,
            "orientation": orientation,
            "linearVelocity": [vx, vy, 0.0],
            "angularVelocity": [0.0, 0.0, wz],
        },
        tf={"translation": position, "rotation": orientation},
    ) | {"step.state:enableImpulse": True}


def _by_attribute(**nodes: dict[str, object]) -> dict[str, object]:
    return {
        f"{node}.inputs:{name}": value
        for node, inputs in nodes.items()
        for name, value in inputs.items()
    }
