"""Works out starting settings from a bag that nothing is known about."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.bags.extract import Extraction, read_bag
from ocular_ros.bags.input_choice import find_topics
from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import label_table_from
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.images import mask_from
from ocular_ros.settings import Settings
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.settings.robot import MAX_CLASSES
from ocular_ros.terrain.camera import FORWARD_FROM_OPTICAL
from ocular_ros.terrain.classes import UNLABELLED

_MASKS_READ = 300
_LEAST_SHARE_OF_A_FRAME = 0.02
_RAISED_SHARE_OF_AN_OBSTACLE = 0.4


class Survey(NamedTuple):
    """What running a bag on guessed settings showed."""

    settings: Settings
    extraction: Extraction
    feed: Feed


def survey(bag: Bag, given: Settings) -> Survey:
    """Guess every setting that is not `given`, and run the bag with the result."""
    values = dict(flatten(given.model_dump(mode="json", exclude_unset=True)))
    topics, _ = find_topics(bag, given, cdr.INPUT_TYPES)
    accelerates = "cmd_accel" in topics and "cmd_vel" not in topics
    guessed: dict[str, Any] = {
        "dynamics.model": "double_integrator" if accelerates else "unicycle",
        "dynamics.dt": given.dynamics.dt,
    }
    if not given.classes.names:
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
    return Survey(parse_settings(guessed | values), extraction, feed)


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
