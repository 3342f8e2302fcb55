"""How far a published Gaussian can be trusted, and what is wrong with the inputs."""

from enum import IntEnum, IntFlag


class Status(IntEnum):
    """From STALE_IMAGES up, the answer is the fallback region: cautious, but not guaranteed."""

    CALIBRATED = 0
    WIDENED = 1
    STALE_IMAGES = 2
    UNKNOWN_GROUND = 3
    NOVEL_INPUT = 4
    UNCALIBRATED = 5

    @property
    def words(self) -> str:
        """The name as it reads in a sentence."""
        return self.name.lower().replace("_", " ")


class Fault(IntFlag):
    """The kinds of fault that the inputs show. Any of them makes the answer the fallback."""

    NONE = 0
    FROZEN_ODOMETRY = 1
    WRONG_TWIST = 2
    NO_RESPONSE = 4
    BAD_COMMAND = 8
    FROZEN_CAMERA = 16
    UNUSABLE_INPUT = 32

    @property
    def words(self) -> str:
        """The names as they read in a sentence."""
        names = (name for name, kind in Fault.__members__.items() if kind & self)
        return ", ".join(names).lower().replace("_", " ")
