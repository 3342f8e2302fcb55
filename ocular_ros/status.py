"""How far a published Gaussian can be trusted."""

from enum import IntEnum


class Status(IntEnum):
    """From STALE_IMAGES up, the answer is the fallback region: cautious, but not guaranteed."""

    CALIBRATED = 0
    WIDENED = 1
    STALE_IMAGES = 2
    UNKNOWN_GROUND = 3
    NOVEL_INPUT = 4

    @property
    def words(self) -> str:
        """The name as it reads in a sentence."""
        return self.name.lower().replace("_", " ")
