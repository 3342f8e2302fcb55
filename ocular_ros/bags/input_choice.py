"""Decides which topic of a bag is which input."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.images import DEPTH_TYPES, ID_TYPES
from ocular_ros.settings import Settings

_NAME_HINTS = {
    "depth": "depth",
    "semantic_segmentation": "seg|semantic|mask|label",
    "semantic_labels": "label",
    "tf_static": "static",
    "tf": "/tf$",
}
_OTHER_WAY = {
    "tf_static": " or set camera.xyz and camera.rpy",
    "semantic_labels": " or set classes.ids",
    "cmd_vel": " or, for an AckermannDrive, set dynamics.model to ackermann",
    "semantic_segmentation": " or, to do without a camera, set terrain.source to none",
}


def find_topics(
    bag: Bag, settings: Settings, inputs: Iterable[str]
) -> tuple[dict[str, str], list[str]]:
    """The topic of each input that has one, and a message for each that has none or several.

    An input named in the settings must be there. Any other takes its default name, or else the
    only topic that fits.
    """
    found: dict[str, str] = {}
    problems = []
    # CameraInfo comes last because it is told from others by the depth topic beside it.
    for name in sorted(inputs, key=lambda each: each == "camera_info"):
        wanted = "/" + getattr(settings.topics, name).lstrip("/")
        typed = [
            topic
            for topic, info in bag.topics.items()
            if set(info.typenames) & set(cdr.INPUT_TYPES[name]) and topic not in found.values()
        ]
        spellings = (wanted + suffix for suffix in ("", *cdr.COMPRESSED_SUFFIXES))
        candidates = [topic for topic in spellings if topic in typed][:1]
        if not candidates and name not in settings.topics.model_fields_set:
            candidates = _fitting(bag, name, typed, found.get("depth", ""))
        if len(candidates) == 1:
            found[name] = candidates[0]
        elif candidates:
            problems.append(f"{wanted}: set topics.{name} to one of {', '.join(candidates)}")
        else:
            types = " or ".join(each.rpartition("/")[2] for each in cdr.INPUT_TYPES[name])
            others = f"; topics of that type: {', '.join(typed)}" if typed else ""
            problems.append(
                f"{wanted} ({types}) is missing: record it, set topics.{name}"
                f"{_OTHER_WAY.get(name, '')}{others}"
            )
    return found, problems


def _fitting(bag: Bag, name: str, topics: list[str], depth_topic: str) -> list[str]:
    if name == "camera_info":
        for folder in PurePosixPath(depth_topic).parents:
            if beside := [topic for topic in topics if PurePosixPath(topic).parent == folder]:
                return beside
    hinted = [topic for topic in topics if re.search(_NAME_HINTS.get(name, ""), topic.lower())]
    if name == "depth":
        topics = [topic for topic in topics if _encoding(bag, topic) in DEPTH_TYPES]
        return [topic for topic in topics if topic in hinted] or topics
    if name == "semantic_segmentation":
        # A colour image counts only by its name: most are the camera's own picture.
        return hinted or [topic for topic in topics if _encoding(bag, topic) in ID_TYPES]
    return hinted


def _encoding(bag: Bag, topic: str) -> str:
    if not (message := next(bag.messages([topic], (cdr.IMAGE, cdr.COMPRESSED_IMAGE)), None)):
        return ""
    try:
        image = cdr.decode(message.raw, message.typename)
    except OcularError:
        return ""
    return str(image.encoding if message.typename == cdr.IMAGE else image.format.split(";")[0])
