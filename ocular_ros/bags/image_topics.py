"""What an image topic holds, by a look at a few of its messages."""

import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.images import COLOUR_ORDERS, DEPTH_TYPES, ID_TYPES, mask_from

_MASK_NAME = re.compile("seg|semantic|mask|label")
_BESIDE_A_MASK = re.compile("confidence|score|prob|uncertain|entropy|instance|overlay|debug")
_MESSAGES, _EVERY = 21, 10
"""Three are decoded, since a camera's first image may be blank."""
_FLAT_SHARE = 0.8
"""A mask's pixels differ only at its borders, and a photograph's by noise nearly everywhere."""
_ORGANISED = "organised cloud"


class ImageTopic(NamedTuple):
    """An Image, CompressedImage or PointCloud2 topic."""

    name: str
    encoding: str
    """Of a compressed image, the first part of its format; empty if it is no image."""
    frame: str
    is_flat: bool
    """Whether most pixels equal their neighbours, as in a mask and in no photograph."""

    @classmethod
    def read(cls, bag: Bag, name: str) -> "ImageTopic":
        """What cannot be decoded is known by its name alone, and the stream reports it."""
        kind = next(each for each in cdr.INPUT_TYPES["depth"] if each in bag.topics[name].typenames)
        messages = islice(bag.messages([name], [kind]), 0, _MESSAGES, _EVERY)
        try:
            images = [cdr.decode(each.raw, each.typename) for each in messages]
        except OcularError:
            return cls(name, "", "", False)
        first = images[0]
        if first.__msgtype__ == cdr.POINT_CLOUD:
            return cls(name, _ORGANISED * (first.height > 1), first.header.frame_id, False)
        encoding = first.encoding if first.__msgtype__ == cdr.IMAGE else first.format.split(";")[0]
        return cls(name, encoding, first.header.frame_id, all(map(_is_flat, images)))

    @property
    def depth_rank(self) -> int:
        """0 if it is no depth; of several, the highest is the likeliest."""
        name = self.name.lower()
        if self.encoding in ("", _ORGANISED):
            return bool(self.encoding) + ("depth" in name)
        if self.encoding not in DEPTH_TYPES or (_MASK_NAME.search(name) and "depth" not in name):
            return 0
        return 3 + ("depth" in name)

    @property
    def mask_rank(self) -> int:
        """Likewise for a semantic mask. Colour counts only by its name: most is a photograph."""
        name, holds_ids = self.name.lower(), self.encoding in ID_TYPES
        if self.encoding in ("", _ORGANISED) or _BESIDE_A_MASK.search(name):
            return 0
        if _MASK_NAME.search(name):
            return 2 + self.is_flat * (1 + holds_ids)
        return int(holds_ids and self.is_flat and "depth" not in name)

    @property
    def colour_rank(self) -> int:
        """Likewise for the camera's own colour image."""
        name = self.name.lower()
        is_colour = self.encoding in (*COLOUR_ORDERS, "jpeg", "jpg", "png")
        if not is_colour or _MASK_NAME.search(name) or _BESIDE_A_MASK.search(name):
            return 0
        return 1 + bool(re.search("rgb|colou?r", name))


def _is_flat(image: Any) -> bool:
    try:
        pixels = mask_from(image).pixels
    except OcularError:
        return False
    same = (pixels[1:, 1:] == pixels[:-1, 1:]) & (pixels[1:, 1:] == pixels[1:, :-1])
    return bool(np.count_nonzero(same) > _FLAT_SHARE * same.size)
