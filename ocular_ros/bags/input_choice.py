"""Decides which topic of a bag is which input."""

import re
from collections.abc import Collection
from functools import cache, partial
from pathlib import PurePosixPath

from ocular_ros.bags.image_topics import ImageTopic
from ocular_ros.bags.motion_evidence import Steps, read_response
from ocular_ros.bags.reader import Bag
from ocular_ros.messages import cdr
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import DynamicsSettings, Settings

_NAME_HINTS = {"semantic_labels": "label", "tf_static": "static", "tf": "/tf$"}
_COMMAND_NAME = re.compile("cmd|command|ref|mux|teleop|joy|key|drive")
_RANKS = {"depth": "depth_rank", "semantic_segmentation": "mask_rank", "rgb": "colour_rank"}
_IMAGE_OF = {"camera_info": "depth", "rgb_info": "rgb"}
_PRESET_OF = {
    "cmd_vel": "omnidirectional",
    "cmd_accel": "double_integrator",
    "ackermann_cmd": "ackermann",
}
_ORDER = ("tf_static", "tf", *_RANKS, *_IMAGE_OF, "semantic_labels", *_PRESET_OF, "odom")
"""Each choice may rest on those before it."""
_CLEARLY_BETTER = 0.85
"""A command is taken over the next if it leaves at most this much of that one's unexplained."""
_CLEARLY_MORE, _LEAST_SLIP = 1.3, 0.02
"""Odometry is blind if another departs from the commands so many times as far, and 0.02 m/s more.
These are judgements. Nearer to 1, noise would choose; farther, the default topic is kept."""
_OTHER_WAY = {
    "tf_static": " or set camera.xyz and camera.rpy",
    "semantic_labels": " or set classes.ids",
    "cmd_vel": " or, for an AckermannDrive, set dynamics.model to ackermann",
    "semantic_segmentation": ", set terrain.source to rgb or, to do without a camera, "
    "set terrain.source to none",
}


class InputChoice:
    """An input named in the settings must be there. Any other takes the topic that fits best."""

    def __init__(
        self, bag: Bag, settings: Settings, needed: Collection[str], optional: Collection[str] = ()
    ) -> None:
        self._bag, self._settings = bag, settings
        self._image = cache(partial(ImageTopic.read, bag))
        self.topics: dict[str, str] = {}
        """The topic of each input that has one."""
        self.ambiguous: set[str] = set()
        """The inputs that several topics fit alike."""
        self.reasons: list[str] = []
        """Why a topic was taken over others that would fit."""
        problems = {name: self._choose(name) for name in _ORDER if name in (*needed, *optional)}
        if "tf" in self.topics:  # It may hold the whole tree.
            problems.pop("tf_static", None)
        self.problems = [problem for name in needed if (problem := problems.get(name))]
        """A message for each needed input that has no topic, or several alike."""

    def _choose(self, name: str) -> str | None:
        wanted, typed = self._wanted(name), self._typed(name)
        spellings = (wanted + suffix for suffix in ("", *cdr.COMPRESSED_SUFFIXES))
        candidates = [topic for topic in spellings if topic in typed][:1]
        if name not in self._settings.topics.model_fields_set:
            if len(typed) > 1 and (name == "odom" or name in _PRESET_OF):
                choose = self._odometry if name == "odom" else partial(self._command, name)
                candidates = choose(typed, candidates)
            candidates = candidates or self._fitting(name, typed)
        if len(candidates) == 1:
            self.topics[name] = candidates[0]
            return None
        if candidates:
            self.ambiguous.add(name)
            return f"{wanted}: set topics.{name} to one of {', '.join(candidates)}"
        types = " or ".join(each.rpartition("/")[2] for each in cdr.INPUT_TYPES[name])
        others = f"; topics of that type: {', '.join(typed)}" if typed else ""
        return (
            f"{wanted} ({types}) is missing: record it, set topics.{name}"
            f"{_OTHER_WAY.get(name, '')}{others}"
        )

    def _wanted(self, name: str) -> str:
        return "/" + str(getattr(self._settings.topics, name)).lstrip("/")

    def _typed(self, name: str) -> list[str]:
        return [
            topic
            for topic, info in self._bag.topics.items()
            if set(info.typenames) & set(cdr.INPUT_TYPES[name])
            and topic not in self.topics.values()
        ]

    def _fitting(self, name: str, topics: list[str]) -> list[str]:
        if name in _RANKS:
            return self._images(name, topics)
        if name in _IMAGE_OF:
            for folder in PurePosixPath(self.topics.get(_IMAGE_OF[name], "")).parents:
                if beside := [topic for topic in topics if PurePosixPath(topic).parent == folder]:
                    return beside
            return topics if name == "camera_info" else []
        if name == "semantic_labels":
            kinds = self._bag.topics
            if infos := [topic for topic in topics if cdr.LABEL_INFO in kinds[topic].typenames]:
                return infos
        return [topic for topic in topics if re.search(_NAME_HINTS.get(name, ""), topic.lower())]

    def _images(self, name: str, topics: list[str]) -> list[str]:
        ranks = {topic: getattr(self._image(topic), _RANKS[name]) for topic in topics}
        best = [topic for topic in topics if 0 < ranks[topic] == max(ranks.values())]
        compressed = {topic + suffix for topic in best for suffix in cdr.COMPRESSED_SUFFIXES}
        best = [topic for topic in best if topic not in compressed]
        if len(best) < 2:
            return best
        if name == "depth":
            others = [topic for topic in topics if topic not in best]
            partners = self._images("semantic_segmentation", others) or self._images("rgb", others)
        else:
            partners = [self.topics["depth"]] if "depth" in self.topics else []
        frames = {self._image(topic).frame for topic in partners}
        aligned = [topic for topic in best if self._image(topic).frame in frames]
        if len(aligned) != 1:
            return best
        self.reasons.append(f"{aligned[0]} is taken as {name}: it has the frame of {partners[0]}")
        return aligned

    def _command(self, name: str, topics: list[str], usual: list[str]) -> list[str]:
        """The one that explains the motion, by whichever odometry that shows best."""
        # A Twist may also be a measurement, which would explain the motion all too well.
        topics = [topic for topic in topics if _COMMAND_NAME.search(topic.lower())] or topics
        if len(topics) == 1:
            return usual or topics
        named = self._wanted("odom")
        every = self._typed("odom")
        shares = {}
        for topic in topics:
            runs = (
                self._steps(name, topic, odom) for odom in ([named] if named in every else every)
            )
            shares[topic] = min((each.unexplained() for each in runs if each), default=1.0)
        best, second, *_ = sorted(topics, key=shares.__getitem__)
        rival = usual[0] if usual and usual[0] != best else second
        if shares[best] > _CLEARLY_BETTER * shares[rival]:
            return usual
        self.reasons.append(
            f"{best} is taken as {name}: it explains {1 - shares[best]:.0%} of the changes in "
            f"speed, and {rival} {1 - shares[rival]:.0%}"
        )
        return [best]

    def _odometry(self, topics: list[str], usual: list[str]) -> list[str]:
        """Of those that are sound, the one that sees what the wheels cannot."""
        if not (commands := [name for name in _PRESET_OF if name in self.topics]):
            return usual
        runs = {
            topic: self._steps(commands[-1], self.topics[commands[-1]], topic) for topic in topics
        }
        slips = {topic: run.own_motion() for topic, run in runs.items() if run and run.is_sound()}
        if len(slips) == 1:
            self.reasons.append(
                f"{next(iter(slips))} is taken as odom: no other has a twist that goes with its "
                "pose and with the commands"
            )
            return list(slips)
        if not slips:
            return usual
        most = max(slips.values())
        seeing = [topic for topic in slips if _CLEARLY_MORE * slips[topic] + _LEAST_SLIP > most]
        chosen = [topic for topic in usual if topic in seeing] or seeing
        if len(chosen) == 1 and (blind := [topic for topic in slips if topic not in seeing]):
            self.reasons.append(
                f"{chosen[0]} is taken as odom, since it sees slip: its speed departs from the "
                f"commands by {slips[chosen[0]]:.2f} m/s, and that of {blind[0]} by only "
                f"{slips[blind[0]]:.2f} m/s"
            )
        return chosen

    def _steps(self, name: str, command: str, odometry: str) -> Steps | None:
        dynamics = build_dynamics(DynamicsSettings.model_validate({"model": _PRESET_OF[name]}))
        topics = self.topics | {name: command, "odom": odometry}
        return Steps.of(read_response(self._bag, topics, dynamics, self._settings))
