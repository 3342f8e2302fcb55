"""Works out starting settings from a bag that nothing is known about."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Ints
from ocular_ros.bags.class_survey import obstacles_among, read_clues, without_unknown
from ocular_ros.bags.extract import Extraction, read_bag
from ocular_ros.bags.input_choice import InputChoice
from ocular_ros.bags.merging import merged
from ocular_ros.bags.motion_evidence import read_response
from ocular_ros.bags.motion_survey import Findings, pose_settings, survey_frames, survey_response
from ocular_ros.bags.reader import Bag
from ocular_ros.bags.sightings import Sightings
from ocular_ros.bags.slip import slip_notes
from ocular_ros.messages import cdr
from ocular_ros.messages.clues import NO_CLASS_YET, ClassClues, kind_of_robot
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.response import HOLONOMIC
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.status import Status
from ocular_ros.stream import Stream
from ocular_ros.terrain.mount import FORWARD_FROM_OPTICAL

_LEAST_USABLE, _MOSTLY_USABLE = 0.5, 0.8
"""Shares of the transitions under which a bag is refused, and warned of. Any bag starts with some
on ground that the camera has not seen."""
_MASK_DELAY = "camera.mask_delay"
_WORSE_FIT = 1.2
"""If that setting makes the masks fit the depth this much worse, the depth is as late as they."""
_CURES: dict[int, str] = {
    Status.STALE_IMAGES: "masks come too seldom or too late, or cannot be paired",
    Status.UNKNOWN_GROUND: "drive forward, over ground that the camera has seen and that is "
    "not among classes.unknown",
    Status.NOVEL_INPUT: "give every id on the ground a class, and mend any fault named here",
}


class Survey(NamedTuple):
    """What running a bag on guessed settings showed."""

    settings: Settings
    """To be written. `feed` ran on them with the classes that calibration would merge."""
    extraction: Extraction
    feed: Feed
    delay: float | None
    """Of the commands (s), if the bag shows it."""
    usable: int
    """How many of the transitions a calibration could use."""
    reasons: list[str]
    """Why a topic or a setting was chosen, where that is not plain."""
    warnings: list[str]
    """What would make a calibration worse."""
    problems: list[str]
    """What rules one out."""


def survey(bag: Bag, given: Settings) -> Survey:
    """Guess every setting that is not `given`, and run the bag with the result."""
    return _Surveyor(bag, given).survey()


class _Run(NamedTuple):
    extraction: Extraction
    feed: Feed
    misfit: float
    """Between the masks and the depth, as `Sightings.misfit`."""


class _Surveyor:
    """Each step adds to the guesses, and works with those before it."""

    def __init__(self, bag: Bag, given: Settings) -> None:
        self._bag, self._given = bag, given
        self._values = dict(flatten(given.model_dump(mode="json", exclude_unset=True)))
        choice = InputChoice(bag, given, (), cdr.INPUT_TYPES)
        self._topics, self._found = choice.topics, Findings(reasons=choice.reasons)
        self._tried = set(self._values)
        """The settings that `_mend` leaves alone."""
        self._fitting = {*choice.topics, *choice.ambiguous}

    def survey(self) -> Survey:
        found = self._found
        survey_frames(self._bag, self._topics, self._given, found)
        found.guessed["dynamics.model"] = self._values.get("dynamics.model") or self._preset()
        found.guessed["dynamics.dt"] = self._given.dynamics.dt
        dynamics = build_dynamics(self._settings().dynamics)
        response = read_response(self._bag, self._topics, dynamics, self._settings())
        delay = survey_response(response, self._given, found)
        if not self._given.classes.names and (source := self._source()) != "masks":
            found.guessed["terrain.source"] = source
        extraction, feed, _ = self._run()
        for name, topic in extraction.topics.items():
            if topic != "/" + getattr(self._given.topics, name).lstrip("/"):
                found.guessed[f"topics.{name}"] = topic
        if feed.joints:
            found.reasons.append(
                f"The mount is read from /tf, which moves {', '.join(feed.joints)}"
            )
        elif (mount := feed.stream.mapper.mount) is not None:
            forward = mount[:3, :3] @ FORWARD_FROM_OPTICAL.T
            found.guessed |= pose_settings("camera", mount[:3, 3], forward)
        return self._verdict(extraction, feed, delay)

    def _settings(self) -> Settings:
        return parse_settings(self._found.guessed | self._values)

    def _preset(self) -> str:
        inputs = list(self._topics)
        if self._holds("ackermann_cmd"):  # Even if several topics fit, and so none was chosen.
            inputs.append("ackermann_cmd")
        return kind_of_robot(
            inputs,
            self._given,
            lambda: read_response(self._bag, self._topics, HOLONOMIC, self._settings()).strafes(),
        )

    def _source(self) -> str:
        if not (self._holds("rgb") or self._holds("camera_info")):
            return "none"
        fits = self._fitting
        return "rgb" if "rgb" in fits and "semantic_segmentation" not in fits else "masks"

    def _holds(self, name: str) -> bool:
        """Whether any topic has a type of the input `name`."""
        kinds = set(cdr.INPUT_TYPES[name])
        return any(kinds & set(each.typenames) for each in self._bag.topics.values())

    def _run(self) -> _Run:
        """Read the bag; and again, for as long as that shows a setting that would mend it."""
        has_masks = self._settings().terrain.source == "masks"
        guesses = has_masks and not self._given.classes.names
        clues = read_clues(self._bag, self._topics) if guesses else None
        read = partial(self._run_with_masks, clues) if has_masks else self._run_without_masks
        run, found = read(), self._found
        while mended := self._mend(run.feed.stream):
            before, run = run, read()
            if mended == _MASK_DELAY and run.misfit > _WORSE_FIT * before.misfit + 1e-3:
                found.reasons.pop()
                problem = (
                    f"depth and masks are both stamped {found.guessed.pop(mended):.2f} s late "
                    "against the odometry: put the camera and the odometry on one clock"
                )
                run = read()
                return run._replace(extraction=replace(run.extraction, problems=[problem]))
        return run

    def _run_without_masks(self) -> _Run:
        return _Run(*read_bag(self._bag, self._pinned(self._settings())), 0.0)

    def _run_with_masks(self, clues: ClassClues | None) -> _Run:
        """Once to see what each name is, and once with the classes that follow from that."""
        found = self._found
        found.guessed = {k: v for k, v in found.guessed.items() if not k.startswith("classes.")}
        if clues:
            every = clues.every_class()
            found.guessed |= _dotted(every if every.names else NO_CLASS_YET)
        sightings = Sightings(self._pinned(self._settings()))
        first = read_bag(self._bag, sightings.settings, prepare=sightings.watch)[1].stream
        if clues:
            classes, unknown = self._settings().classes, self._given.classes.unknown
            found.guessed |= _dotted(without_unknown(classes, clues, sightings, unknown))
        found.guessed["classes.obstacles"] = obstacles_among(self._settings().classes, sightings)
        settings = self._pinned(self._settings())
        settings = settings.model_copy(update={"classes": merged(settings.classes, sightings)})
        extraction, feed = read_bag(self._bag, settings)
        # A wall close ahead passes for tilted ground until it is listed. But a wrong mount raises
        # the ground itself to an obstacle, so the second run must find some ground flat.
        if not (extraction.problems or feed.stream.faults.has_passed("mount")):
            extraction = replace(extraction, problems=first.faults.prevailing())
        return _Run(extraction, feed, sightings.misfit)

    def _pinned(self, settings: Settings) -> Settings:
        """With the topics that have been chosen, so that they are not weighed again."""
        return settings.model_copy(
            update={"topics": settings.topics.model_copy(update=self._topics)}
        )

    def _mend(self, stream: Stream) -> str | None:
        """Guess a setting that the stream's faults call for, if any, and return its name."""
        taken, lag = self._tried, stream.mapper.lag_watch.lag
        value: float
        if stream.faults.prevails("depth range") and "camera.depth_is_range" not in taken:
            name, value = "camera.depth_is_range", True
            reason = "The depth is the range along each ray, which bends flat ground"
        elif lag and _MASK_DELAY not in taken:
            name, value = _MASK_DELAY, lag
            reason = f"Masks are stamped {lag:.2f} s after the moment that they show"
        else:
            return None
        self._tried.add(name)
        self._found.guessed[name] = value
        self._found.reasons.append(f"{reason}; {name} corrects that")
        return name

    def _verdict(self, extraction: Extraction, feed: Feed, delay: float | None) -> Survey:
        used, data = feed.stream.settings, extraction.transitions
        statuses: Ints = data.status
        if used.terrain.source == "masks":
            ground = KnownGround.anything(len(used.classes.distinct)).status(data.footprint)
            statuses = np.where(statuses == 0, ground, statuses)
        usable = int(np.count_nonzero(statuses == 0))
        problems = extraction.problems + self._found.problems
        warnings = extraction.notes + slip_notes(data, used)
        if not problems and usable < max(_MOSTLY_USABLE * len(data), 1):
            words = "no command was followed by odometry, so there is no transition"
            if len(data):
                ((status, count),) = Counter(statuses[statuses > 0].tolist()).most_common(1)
                words = (
                    f"only {usable} of {len(data)} transitions are usable, and {count} have the "
                    f"status {Status(status).words}: {_CURES[status]}"
                )
            if foreign := sorted(extraction.foreign_labels):
                words += f" (no class: {', '.join(foreign)})"
            if usable <= _LEAST_USABLE * len(data):
                problems = [*extraction.notes, words]
            else:
                warnings.append(f"{words[0].upper()}{words[1:]}.")
        reasons = self._found.reasons
        return Survey(
            self._settings(), extraction, feed, delay, usable, reasons, warnings, problems
        )


def _dotted(classes: ClassSettings) -> Mapping[str, Any]:
    return dict(flatten({"classes": classes.model_dump(mode="json", exclude_unset=True)}))
