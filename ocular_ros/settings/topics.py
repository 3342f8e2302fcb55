"""Names of the input topics."""

from pydantic import Field

from ocular_ros.settings.group import Group

GUARDED = {name: f"{name}_in" for name in ("cmd_vel", "cmd_accel", "ackermann_cmd")}
"""For each command topic's setting, that of the guard's input."""


class TopicSettings(Group):
    """In a bag, an input that is not named takes this default or else the topic that fits best."""

    depth: str = Field(
        default="depth", description="Depth image, raw or compressed, or an organised point cloud."
    )
    semantic_segmentation: str = Field(
        default="semantic_segmentation", description="Semantic mask."
    )
    semantic_labels: str = Field(
        default="semantic_labels", description="Names of the mask ids: a JSON table or LabelInfo."
    )
    camera_info: str = Field(default="camera_info", description="CameraInfo of the depth image.")
    rgb: str = Field(default="rgb", description="Colour image, raw or compressed.")
    rgb_info: str = Field(
        default="rgb_info",
        description="CameraInfo of the colour image, if that is another camera than the depth's.",
    )
    odom: str = Field(default="odom", description="Odometry, with the twist in the body frame.")
    cmd_vel: str = Field(default="cmd_vel", description="Twist or TwistStamped command.")
    cmd_accel: str = Field(default="cmd_accel", description="Accel or AccelStamped command.")
    ackermann_cmd: str = Field(
        default="ackermann_cmd", description="AckermannDrive or AckermannDriveStamped command."
    )
    cmd_vel_in: str = Field(default="cmd_vel_in", description="What the guard checks for cmd_vel.")
    cmd_accel_in: str = Field(default="cmd_accel_in", description="Likewise for cmd_accel.")
    ackermann_cmd_in: str = Field(
        default="ackermann_cmd_in", description="Likewise for ackermann_cmd."
    )
    tf: str = Field(
        default="/tf",
        description="Transforms, for a camera on a joint and for the planner's goals.",
    )
    tf_static: str = Field(
        default="/tf_static", description="Static transforms that hold the mount."
    )
