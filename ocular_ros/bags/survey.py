"""Works out starting settings from a bag that nothing is known about."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.bags.extract import Extraction, read_bag
from ocular_ros.bags.input_choice import find_topics
from ocular_ros.bags.reader import Bag
from ocular_ros.bags.response import Response
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import label_table_from
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.images import mask_from
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import DynamicsSettings, Settings
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.settings.robot import LONGEST_CAR, MAX_CLASSES, SHORTEST_CAR
from ocular_ros.terrain.classes import UNLABELLED
from ocular_ros.terrain.mount import FORWARD_FROM_OPTICAL

_MASKS_READ = 300
_LEAST_SHARE_OF_A_FRAME = 0.02
_RAISED_SHARE_OF_AN_OBSTACLE = 0.4


class Survey(NamedTuple):
    """What running a bag on guessed settings showed."""

    settings: Settings
    extraction: Extraction
    feed: Feed
    delay: float | None
    """Of the commands (s), if the bag shows it."""


def survey(bag: Bag, given: Settings) -> Survey:
    """Guess every setting that is not `given`, and run the bag with the result."""
    values = dict(flatten(given.model_dump(mode="json", exclude_unset=True)))
    topics, _ = find_topics(bag, given, cdr.INPUT_TYPES)
    guessed: dict[str, Any] = {
        "dynamics.model": values.get("dynamics.model") or _preset(bag, given, topics),
        "dynamics.dt": given.dynamics.dt,
    }
    if not (given.classes.names or _holds(bag, "depth") or _holds(bag, "camera_info")):
        guessed["terrain.source"] = "none"
    settings = parse_settings(guessed | values)
    response = Response.read(bag, topics, build_dynamics(settings.dynamics))
    delay = response.delay()
    if response.dynamics.steers and (wheelbase := response.wheelbase(delay or 0.0)):
        guessed["dynamics.wheelbase"] = round(min(max(wheelbase, SHORTEST_CAR), LONGEST_CAR), 2)
    if settings.terrain.has_camera and not given.classes.names:
        guessed |= _classes(bag, topics)
    settings = parse_settings(guessed | values)
    extraction, feed = read_bag(bag, settings)
    for name, topic in extraction.topics.items():
        if topic != "/" + getattr(settings.topics, name).lstrip("/"):
            guessed[f"topics.{name}"] = topic
    mapper = feed.stream.mapper
    if mapper.mount is not None:
        rpy = Rotation.from_matrix(mapper.mount[:3, :3] @ FORWARD_FROM_OPTICAL.T).as_euler("xyz")
        for name, numbers in (("xyz", mapper.mount[:3, 3]), ("rpy", rpy)):
            guessed[f"camera.{name}"] = (numbers.round(6) + 0.0).tolist()
    raised = mapper.census[1] > _RAISED_SHARE_OF_AN_OBSTACLE * mapper.census.sum(axis=0)
    guessed["classes.obstacles"] = [
        name
        for code, name in enumerate(settings.classes.distinct, 1)
        if raised[code] and name not in settings.classes.passable
    ]
    found = Survey(parse_settings(guessed | values), extraction, feed, delay)
    if extraction.problems and found.settings.classes.obstacles != settings.classes.obstacles:
        # A wall close ahead passes for tilted ground until it is listed. But a wrong mount raises
        # the ground itself to an obstacle, so the second run must find some ground flat.
        extraction, feed = read_bag(bag, found.settings)
        if not extraction.problems and feed.stream.faults.has_passed("mount"):
            return found._replace(extraction=extraction, feed=feed)
    return found


def _holds(bag: Bag, name: str) -> bool:
    """Whether any topic has a type of the input `name`."""
    return any(set(each.typenames) & set(cdr.INPUT_TYPES[name]) for each in bag.topics.values())


def _preset(bag: Bag, given: Settings, topics: dict[str, str]) -> str:
    """By the command's type. Beside a Twist, an AckermannDrive is what reaches a car's wheels."""
    if _holds(bag, "ackermann_cmd") and "cmd_vel" not in given.topics.model_fields_set:
        return "ackermann"
    if "cmd_accel" in topics and "cmd_vel" not in topics:
        return "double_integrator"
    holonomic = build_dynamics(DynamicsSettings(model="omnidirectional"))
    return "omnidirectional" if Response.read(bag, topics, holonomic).strafes() else "unicycle"


def _classes(bag: Bag, topics: dict[str, str]) -> dict[str, Any]:
    """By the label table if there is one, else by the values that fill some part of some mask."""
    if names := _label_names(bag, topics.get("semantic_labels")):
        return {"classes.names": names}
    topic = topics.get("semantic_segmentation", "")
    frames_with: Counter[tuple[int, ...]] = Counter()
    for number, message in enumerate(
        bag.messages([topic], cdr.INPUT_TYPES["semantic_segmentation"])
    ):
        if number % (bag.topics[topic].messages // _MASKS_READ + 1):
            continue
        try:
            _, pixels, channels = mask_from(cdr.decode(message.raw, message.typename))
        except OcularError:
            continue  # Running the bag reports it.
        sample = pixels[:: len(pixels) // 48 + 1, :: pixels.shape[1] // 64 + 1]
        rows = sample.reshape(-1, 1) if sample.ndim == 2 else sample[..., channels].reshape(-1, 3)
        seen, counts = np.unique(rows.astype(np.int64), axis=0, return_counts=True)
        frames_with.update(map(tuple, seen[counts > _LEAST_SHARE_OF_A_FRAME * len(rows)].tolist()))
    found = sorted(value for value, _ in frames_with.most_common(MAX_CLASSES) if any(value))
    if "labels_map" in topic or all(len(set(value)) == 1 for value in found):
        ids = sorted({value[-1] for value in found}) or [1]
        return {"classes.names": [f"class_{each}" for each in ids], "classes.ids": ids}
    colours = [bytes(value).hex() for value in found]
    return {
        "classes.names": [f"class_{each}" for each in colours],
        "classes.colors": [f"#{each}" for each in colours],
    }


def _label_names(bag: Bag, topic: str | None) -> list[str]:
    names: Counter[str] = Counter()
    for message in bag.messages([topic] if topic else [], [cdr.STRING]):
        try:
            table = label_table_from(cdr.decode(message.raw, message.typename).data)
        except OcularError:
            continue
        names.update(labels[0].strip().lower() for labels in table.labels.values())
    return sorted([name for name, _ in names.most_common() if name not in UNLABELLED][:MAX_CLASSES])
