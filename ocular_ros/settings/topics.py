"""Names of the input topics."""

from pydantic import Field

from ocular_ros.settings.group import Group


class TopicSettings(Group):
    """In a bag, an input that is not named takes this default or else the only topic that fits."""

    depth: str = Field(default="depth", description="Depth image, raw or compressed.")
    semantic_segmentation: str = Field(
        default="semantic_segmentation", description="Semantic mask."
    )
    semantic_labels: str = Field(default="semantic_labels", description="JSON table of mask ids.")
    camera_info: str = Field(default="camera_info", description="CameraInfo of the depth image.")
    odom: str = Field(default="odom", description="Odometry, with the twist in the body frame.")
    cmd_vel: str = Field(default="cmd_vel", description="Twist or TwistStamped command.")
    cmd_accel: str = Field(default="cmd_accel", description="Accel or AccelStamped command.")
    ackermann_cmd: str = Field(
        default="ackermann_cmd", description="AckermannDrive or AckermannDriveStamped command."
    )
    tf_static: str = Field(
        default="/tf_static", description="Static transforms that hold the mount."
    )
