"""Works out starting settings from a bag that nothing is known about."""

from typing import Any, NamedTuple

from scipy.spatial.transform import Rotation

from ocular_ros.bags.extract import Extraction, read_bag
from ocular_ros.bags.input_choice import find_topics
from ocular_ros.bags.reader import Bag
from ocular_ros.messages import cdr
from ocular_ros.messages.clues import NO_CLASS_YET, ClassClues, kind_of_robot, raised_classes
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.response import HOLONOMIC, Response
from ocular_ros.motion.presets import Dynamics, build_dynamics
from ocular_ros.settings import Settings
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.settings.robot import LONGEST_CAR, SHORTEST_CAR
from ocular_ros.terrain.mount import FORWARD_FROM_OPTICAL

_MASKS_READ = 300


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
    if not (given.classes.names or _holds(bag, "rgb") or _holds(bag, "camera_info")):
        guessed["terrain.source"] = "none"
    settings = parse_settings(guessed | values)
    response = _response(bag, topics, build_dynamics(settings.dynamics))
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
    raised = raised_classes(mapper.census)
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


def _response(bag: Bag, topics: dict[str, str], dynamics: Dynamics) -> Response:
    names = {topics[name]: name for name in ("odom", dynamics.command_input) if name in topics}
    return Response.read(((names[each.topic], *each[1:]) for each in bag.messages(names)), dynamics)


def _preset(bag: Bag, given: Settings, topics: dict[str, str]) -> str:
    inputs = [*topics, *["ackermann_cmd"] * _holds(bag, "ackermann_cmd")]
    return kind_of_robot(inputs, given, lambda: _response(bag, topics, HOLONOMIC).strafes())


def _classes(bag: Bag, topics: dict[str, str]) -> dict[str, Any]:
    masks, labels = topics.get("semantic_segmentation", ""), topics.get("semantic_labels")
    clues = ClassClues(masks)
    for message in bag.messages([labels] if labels else [], [cdr.STRING]):
        clues.add_labels(message.raw)
    if not clues.classes().names:
        for number, each in enumerate(
            bag.messages([masks], cdr.INPUT_TYPES["semantic_segmentation"])
        ):
            if not number % (bag.topics[masks].messages // _MASKS_READ + 1):
                clues.add_mask(each.raw, each.typename)
    found = classes if (classes := clues.classes()).names else NO_CLASS_YET
    return dict(flatten({"classes": found.model_dump(mode="json", exclude_unset=True)}))
