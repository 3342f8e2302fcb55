"""The message types on our topics, and their wire format.

Their definitions are the same in every distribution since Humble, so one type store serves all.
"""

from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
ODOMETRY = "nav_msgs/msg/Odometry"
OCCUPANCY_GRID = "nav_msgs/msg/OccupancyGrid"
PATH = "nav_msgs/msg/Path"
POSE_STAMPED = "geometry_msgs/msg/PoseStamped"
STRING = "std_msgs/msg/String"
BYTES = "std_msgs/msg/UInt8MultiArray"
TF = "tf2_msgs/msg/TFMessage"
CLOCK = "rosgraph_msgs/msg/Clock"
ACKERMANN = "ackermann_msgs/msg/AckermannDrive"
LABEL_INFO = "vision_msgs/msg/LabelInfo"

INPUT_TYPES = {
    "depth": (IMAGE, COMPRESSED_IMAGE, POINT_CLOUD),
    "semantic_segmentation": (IMAGE, COMPRESSED_IMAGE),
    "semantic_labels": (STRING, LABEL_INFO),
    "camera_info": (CAMERA_INFO,),
    "rgb": (IMAGE, COMPRESSED_IMAGE),
    "rgb_info": (CAMERA_INFO,),
    "odom": (ODOMETRY,),
    "cmd_vel": ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"),
    "cmd_accel": ("geometry_msgs/msg/Accel", "geometry_msgs/msg/AccelStamped"),
    "ackermann_cmd": (ACKERMANN, f"{ACKERMANN}Stamped"),
    "tf_static": (TF,),
    "tf": (TF,),
}
MAY_BE_SENT_ONCE = ("tf_static", "camera_info", "rgb_info", "semantic_labels")
COMPRESSED_SUFFIXES = ("/compressedDepth", "/compressed")
"""Where image_transport publishes the compressed forms of an image topic."""

LATEST_STAMP = (2**31 - 3600) * SECOND
"""ROS's time ends at 2^31 s, in 2038. A prediction must still have room to be stamped later."""

TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
_DRIVE_FIELDS = ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
TYPESTORE.register(
    get_types_from_msg("\n".join(f"float32 {name}" for name in _DRIVE_FIELDS), ACKERMANN)
    | get_types_from_msg("std_msgs/Header header\nAckermannDrive drive", f"{ACKERMANN}Stamped")
    | get_types_from_msg("uint16 class_id\nstring class_name", "vision_msgs/msg/VisionClass")
    | get_types_from_msg(
        "std_msgs/Header header\nVisionClass[] class_map\nfloat32 threshold", LABEL_INFO
    )
)


def decode(raw: bytes | memoryview, typename: str) -> Any:
    """Deserialise a message; its arrays are views of `raw`.

    Raises:
        OcularError: The bytes are not a message of this type.
    """
    try:
        # Given bytes, rosbags would copy the whole image to strip four of them.
        return TYPESTORE.deserialize_cdr(memoryview(raw), typename)
    except Exception as error:  # The generated decoders raise whatever the bad bytes lead to.
        raise OcularError(f"a {typename} message is malformed: {error}") from error


def encode(message: Any) -> bytes:
    """Serialise a message made by `build`."""
    return bytes(TYPESTORE.serialize_cdr(message, message.__msgtype__))


def build(typename: str, *fields: Any) -> Any:
    """A message from all its fields, in the order of its definition."""
    return TYPESTORE.types[typename](*fields)


def stamp_of(message: Any) -> int:
    """A message's header stamp (ns), checked as by `stamp_from`."""
    return stamp_from(message.header.stamp.sec, message.header.stamp.nanosec)


def stamp_from(seconds: int, nanoseconds: int) -> int:
    """A stamp (ns) from its two fields.

    Raises:
        OcularError: It is negative, or at the end of ROS's time.
    """
    if not 0 <= (stamp := int(seconds) * SECOND + int(nanoseconds)) <= LATEST_STAMP:
        raise OcularError(
            f"the stamp of {seconds!s:.20} s is outside 0 to {LATEST_STAMP // SECOND} s: "
            "check the sender's clock"
        )
    return stamp


def build_time(stamp: int) -> Any:
    """A Time from nanoseconds."""
    return build("builtin_interfaces/msg/Time", *divmod(stamp, SECOND))


def build_header(stamp: int, frame: str) -> Any:
    """A Header from nanoseconds and a frame id."""
    return build("std_msgs/msg/Header", build_time(stamp), frame)
