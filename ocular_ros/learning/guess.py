"""Takes what the settings leave open from the messages that arrive, as `ocular inspect` does."""

from collections import deque
from typing import NamedTuple

from ocular_ros.arrays import Ints
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.clues import NO_CLASS_YET, ClassClues, kind_of_robot, raised_classes
from ocular_ros.messages.feed import needed_inputs
from ocular_ros.messages.motion import action_from
from ocular_ros.messages.response import HOLONOMIC, Response
from ocular_ros.model.model import Model
from ocular_ros.model.preset import preset_model
from ocular_ros.readings import SECOND
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.file import flatten, parse_settings

_IMAGE_PERIOD = SECOND // 2
_MOTION_MESSAGES = 200


class Revision(NamedTuple):
    """A model that fits the new evidence."""

    model: Model
    is_other_robot: bool
    """Else only its classes differ, and the map and all that was learned still hold."""


class Guess:
    """Give `add` every input. It guesses the robot's kind, its camera and its classes."""

    def __init__(self, mask_topic: str) -> None:
        self._clues = ClassClues(mask_topic)
        self._arrived: set[str] = set()
        self._read_at: dict[str, int] = {}
        self._motion: deque[tuple[str, str, int, bytes]] = deque(maxlen=_MOTION_MESSAGES)
        self._strafes = False
        self.listed: tuple[str, ...] = ()
        """The obstacles that a model folder lists, which no evidence overrules."""
        self.has_news = False
        """Whether `revise` is worth calling."""

    @staticmethod
    def is_needed(settings: Settings) -> bool:
        """Whether these settings leave anything to it."""
        return _leaves_kind(settings) or _leaves_classes(settings)

    @staticmethod
    def inputs(settings: Settings, needed: list[str]) -> list[str]:
        """Those `needed` now; and with no model, also all that could change the guess."""
        if settings.model:
            return needed
        commands = ["cmd_vel", "cmd_accel", "ackermann_cmd"] * _leaves_kind(settings)
        camera = needed_inputs(settings, "odom") * _leaves_classes(settings)
        return list(dict.fromkeys([*camera, *needed, *commands]))

    def add(self, name: str, typename: str, raw: bytes, now: int) -> None:
        """Take in a serialised message of the input `name`, which arrives at `now` (ns)."""
        self.has_news |= name not in self._arrived
        self._arrived.add(name)
        if name in ("odom", "cmd_vel"):
            self._motion.append((name, typename, now, raw))
        if now - self._read_at.get(name, now - _IMAGE_PERIOD) < _IMAGE_PERIOD:
            return
        self._read_at[name] = now
        if name == "semantic_segmentation":
            self._clues.add_mask(raw, typename)
            self.has_news = True
        elif name == "semantic_labels":
            self._clues.add_labels(raw, typename)
        elif name == "cmd_vel" and not self._strafes and self._is_told_sideways():
            self._strafes = Response.read(self._motion, HOLONOMIC).strafes()
            self.has_news |= self._strafes

    def preset(self, given: Settings) -> Model:
        """No model, for the robot that the evidence shows so far. It keeps guessed mask values."""
        values = dict(flatten(given.model_dump(mode="json", exclude_unset=True)))
        if not self._has_camera(given):
            values["terrain.source"] = "none"
        settings = parse_settings({"dynamics.model": self._kind(given)} | values)
        model = preset_model(settings)
        if not (_leaves_classes(given) and self._has_camera(given)):
            return model
        seen = self._clues.classes()
        return model.with_classes(seen if seen.names else NO_CLASS_YET)

    def revise(self, given: Settings, model: Model, census: Ints) -> Revision | None:
        """What should replace `model`, if anything. `census` is that of its stream's mapper."""
        self.has_news, stored = False, model.settings
        known, seen = stored.classes, self._clues.classes()
        is_open = _leaves_classes(given) and stored.terrain.source == "masks"
        same_form = _form(known) == _form(seen)
        if not given.model and (
            (stored.dynamics.model, stored.terrain.has_camera)
            != (self._kind(given), self._has_camera(given))
            or (is_open and seen.names and not same_form)
            or (is_open and seen.names and known == NO_CLASS_YET and 1 not in seen.ids)
        ):
            return Revision(self.preset(given), True)
        if not is_open:
            return None
        classes = known.followed_by(seen.names, seen) if same_form else known
        if self._clues.has_label_info and not known.mask_values:
            classes = known.followed_by(seen.names)
        # A class seen only from afar may stand on a hill, so it is judged again as the robot nears.
        is_judged = census.any(axis=0) & ~(model.known_ground.driven & bool(model.encoder))
        raised, listed = raised_classes(census), given.classes.obstacles + self.listed
        obstacles = tuple(
            name
            for code, name in enumerate(classes.names, 1)
            if name not in classes.passable + given.classes.passable
            and (name in listed or (raised[code] if is_judged[code] else name in known.obstacles))
        )
        classes = classes.model_copy(update={"obstacles": obstacles})
        return None if classes == known else Revision(model.with_classes(classes), False)

    def _kind(self, given: Settings) -> str:
        if not _leaves_kind(given):
            return given.dynamics.model
        return kind_of_robot(self._arrived, given, lambda: self._strafes)

    def _has_camera(self, given: Settings) -> bool:
        if "source" in given.terrain.model_fields_set or given.classes != ClassSettings():
            return given.terrain.has_camera
        return bool(self._arrived & {"depth", "semantic_segmentation"})

    def _is_told_sideways(self) -> bool:
        _, typename, _, raw = self._motion[-1]
        try:
            return bool(action_from(cdr.decode(raw, typename), HOLONOMIC)[1])
        except OcularError:
            return False


def _leaves_kind(given: Settings) -> bool:
    return not given.model and "model" not in given.dynamics.model_fields_set


def _leaves_classes(given: Settings) -> bool:
    """A model that is not learning could do nothing with a new class."""
    classes = given.classes
    is_given = bool(classes.names or classes.mask_values)
    return not is_given and given.terrain.source == "masks" and (given.learns or not given.model)


def _form(classes: ClassSettings) -> tuple[bool, bool]:
    return bool(classes.ids), bool(classes.colors)
