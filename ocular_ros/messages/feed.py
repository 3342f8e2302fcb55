"""Decodes serialised inputs into a stream: the one door for bags and for live topics."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.camera import intrinsics_from, labels_from
from ocular_ros.messages.cdr import INPUT_TYPES, POINT_CLOUD, decode
from ocular_ros.messages.clouds import depth_from_cloud
from ocular_ros.messages.images import colour_from, depth_from, mask_from
from ocular_ros.messages.motion import action_from
from ocular_ros.readings import Intrinsics
from ocular_ros.settings import Settings
from ocular_ros.stream import Stream
from ocular_ros.stream.colour import ColourCamera
from ocular_ros.stream.mapper import MovingMount

_STAMP_END = 12
"""Bytes of a serialised message that begins with a Header."""


def needed_inputs(settings: Settings, command_input: str) -> list[str]:
    """The inputs without which these settings give no calibrated answer."""
    if not settings.terrain.has_camera:
        return ["odom", command_input]
    needed = ["odom", "camera_info", "depth", "semantic_segmentation", command_input]
    if settings.terrain.source == "rgb":
        needed[3] = "rgb"
    elif not (settings.classes.ids or settings.classes.colors):
        needed.insert(2, "semantic_labels")
    return needed if settings.camera.xyz else ["tf_static", *needed]


def optional_inputs(settings: Settings) -> list[str]:
    """The inputs that are used if they are there."""
    return ["tf_static", "tf", *["rgb_info"] * (settings.terrain.source == "rgb")]


class Feed:
    """A message that cannot be used is recorded as a fault of its input, and never raises."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.inputs = needed_inputs(stream.settings, stream.dynamics.command_input)
        self.optional = [
            name for name in optional_inputs(stream.settings) if name not in self.inputs
        ]
        self.received: Counter[str] = Counter()
        self.frame_ids = {"odom": "odom", "base": "base_link"}
        """The frame ids last seen: also `depth`, `mask` and `rgb`, once those have arrived."""
        self._camera = stream.settings.camera
        self.base = BaseOdometry(stream.settings.odometry)
        self._transforms = self.base.transforms
        self.joints: list[str] = []
        """The frames between the base and the camera that come on /tf."""
        self._revision = 0
        self._camera_info: bytes | None = None
        """The last sound one, after its stamp: it seldom changes."""
        self._mask_is_aligned = True
        self._colour_intrinsics: Intrinsics | None = None
        self._colour_lacks = ""
        """What is missing to place a colour camera that is not the depth's."""
        self._handlers: dict[str, Callable[[Any], None]] = {
            "odom": self._on_odometry,
            "depth": self._on_depth,
            "semantic_segmentation": self._on_mask,
            "semantic_labels": lambda message: stream.add_labels(labels_from(message)),
            "rgb": self._on_colour,
            "rgb_info": self._on_colour_info,
            "camera_info": self._on_camera_info,
            "tf_static": self._on_transforms,
            "tf": lambda message: self._on_transforms(message, moving=True),
            stream.dynamics.command_input: lambda message: stream.add_command(
                action_from(message, stream.dynamics)
            ),
        }

    def wants(self, name: str) -> bool:
        """Whether messages of this input are of use now. /tf is busy, and seldom is."""
        if name == "tf" and name in self.optional:
            return bool(
                self.joints or self.base.wants_tf or self.mount_problem() or self._colour_lacks
            )
        return name in self.inputs or name in self.optional

    def push(self, name: str, typename: str, raw: bytes | memoryview) -> None:
        """Take in one serialised message of the input `name`."""
        if typename not in INPUT_TYPES[name]:  # A bag's topic may hold others; a node hears none.
            return
        if name == "tf" and not self.wants(name):
            return
        self.received[name] += 1
        if name == "camera_info":
            if raw[_STAMP_END:] == self._camera_info:
                return
            self._camera_info = bytes(raw[_STAMP_END:])
        check = f"{name} message"
        try:
            self._handlers[name](decode(raw, typename))
        except OcularError as error:
            if name == "odom":  # Or commands would go on being predicted from an old reading.
                self.stream.odometry = None
            self.stream.dropped[f"unusable {check}"] += 1
            self._camera_info = None
            if name not in self.optional:
                self.stream.faults.report(check, f"{name}: {error}", certain=True)
            return
        self.stream.faults.report(check, None, certain=True)

    def mount_problem(self) -> str | None:
        """Why the mount is unknown although depth images have named their frame."""
        if self.stream.mapper.mount is not None or "depth" not in self.frame_ids:
            return None
        if self.joints:
            return (
                f"/tf has no transform to {' or '.join(map(repr, self.joints))} at the depth's "
                "header.stamp: publish the camera's joints without a break, on the camera's clock"
            )
        return (
            f"/tf_static and /tf hold no transform from the base frame {self.frame_ids['base']!r} "
            f"to the depth's header.frame_id {self.frame_ids['depth']!r}: publish it, or set "
            "camera.xyz and camera.rpy"
        )

    def _on_odometry(self, message: Any) -> None:
        reading = self.base.read(message)
        self.frame_ids["odom"], base = self.base.frames
        self._note_frame("base", base)
        if self.base.revision != self._revision:
            self._revision = self.base.revision
            self.stream.change_frame()
        self.stream.add_odometry(reading)

    def _on_depth(self, message: Any) -> None:
        self._note_frame("depth", message.header.frame_id)
        read = depth_from_cloud if message.__msgtype__ == POINT_CLOUD else depth_from
        self.stream.add_depth(read(message, self._camera.depth_scale))

    def _on_mask(self, message: Any) -> None:
        self._note_frame("mask", message.header.frame_id)
        if not self._mask_is_aligned:
            cure = "point topics.depth at depth aligned to the mask (RealSense: align_depth.enable)"
            raise self._other_camera("mask", self.frame_ids["mask"], cure)
        self.stream.add_mask(mask_from(message))

    def _on_colour(self, message: Any) -> None:
        self._note_frame("rgb", message.header.frame_id)
        if self._colour_lacks:
            raise self._other_camera("image", self.frame_ids["rgb"], self._colour_lacks)
        self.stream.add_mask(colour_from(message))

    def _other_camera(self, picture: str, frame: str, cure: str) -> OcularError:
        return OcularError(
            f"the {picture}'s header.frame_id {frame!r} is another camera than the depth's "
            f"{self.frame_ids['depth']!r}: {cure}, or set camera.aligned if they do line up"
        )

    def _on_colour_info(self, message: Any) -> None:
        if (found := intrinsics_from(message, self._camera.rectified)) != self._colour_intrinsics:
            square = self._camera.square_pixels
            self._colour_intrinsics = found._replace(fy=found.fx) if square else found
            self._relate_frames()

    def _on_camera_info(self, message: Any) -> None:
        self.stream.mapper.set_intrinsics(intrinsics_from(message, self._camera.rectified))

    def _on_transforms(self, message: Any, moving: bool = False) -> None:
        is_news = True
        try:
            is_news = self.base.add_transforms(message, moving)
        finally:
            if is_news:
                self._relate_frames()

    def _note_frame(self, role: str, frame_id: str) -> None:
        if self.frame_ids.get(role) != frame_id:
            self.frame_ids[role] = frame_id
            self._relate_frames()

    def _relate_frames(self) -> None:
        frames = self.frame_ids
        if "depth" not in frames:
            return
        if not self._camera.xyz:
            self._find_mount(frames["base"], frames["depth"])
        if "mask" in frames and not self._camera.aligned:
            self._mask_is_aligned = self._transforms.same_viewpoint(frames["depth"], frames["mask"])
            if not self._mask_is_aligned:
                self.stream.pairer.masks.clear()
        if "rgb" in frames:
            self._place_colour(frames["depth"], frames["rgb"])

    def _place_colour(self, depth: str, colour: str) -> None:
        intrinsics, transforms = self._colour_intrinsics, self._transforms
        is_one = self._camera.aligned or transforms.same_viewpoint(depth, colour)
        from_depth = np.eye(4) if is_one else transforms.between(colour, depth)
        self._colour_lacks, self.stream.mapper.colour.camera = "", None
        if from_depth is None:
            self._colour_lacks = "publish the transform between them on /tf_static"
        elif intrinsics:
            self.stream.mapper.colour.camera = ColourCamera(intrinsics, from_depth)
        elif not is_one:
            self._colour_lacks = "point topics.rgb_info at its CameraInfo"
        if self._colour_lacks:
            self.stream.pairer.masks.clear()

    def _find_mount(self, base: str, camera: str) -> None:
        transforms, mapper = self._transforms, self.stream.mapper
        self.joints = list(transforms.joints(base, camera))
        mapper.set_mount(transforms.between(base, camera))
        if self.joints:
            mapper.moving_mount = MovingMount(
                lambda stamp: transforms.between(base, camera, stamp),
                lambda: min(transforms.joints(base, camera).values(), default=0),
            )
