"""Shows the classes that calibration found in colour, so that a user can name them."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ocular_ros.model.model import Model
from ocular_ros.report.page import Picture, Section
from ocular_ros.terrain.looks import UNFAMILIAR, codes_of
from ocular_ros.terrain.photographs import Photograph

_SHOWN, _GAP = 12, 2
_HOW_TO_NAME = "To name it, replace its name under settings.classes.names in manifest.yaml."


def photograph_sections(model: Model, photographs: Sequence[Photograph]) -> list[Section]:
    """For each class, photographs from all over the recordings: its odd ones too."""
    if not photographs:
        return []
    codes, sections = codes_of(model.looks, np.array([each.sample for each in photographs])), []
    for code, name in enumerate(model.settings.classes.names, 1):
        if not len(own := np.flatnonzero(codes == code)):
            continue
        shown = own[np.unique(np.linspace(0, len(own) - 1, _SHOWN).astype(int))]
        margins = ((0, 0), (0, _GAP), (0, 0))
        strip = np.hstack(
            [np.pad(photographs[n].pixels, margins, constant_values=255) for n in shown]
        )
        Image.fromarray(strip).save(file := io.BytesIO(), "JPEG", quality=90)
        text = (
            "It looks unlike the ground that was driven on, and gets the fallback."
            if code == UNFAMILIAR
            else f"It drives alike, whatever the light. {_HOW_TO_NAME}"
        )
        sections.append(
            Section(
                f"Photographs of {name}",
                f"This is {len(own) / len(codes):.0%} of the ground just ahead. {text}",
                Picture(file.getvalue(), "jpeg"),
            )
        )
    return sections
