"""Depth images, masks and colour images, viewed in place in the message's own bytes."""

import zlib
from functools import partial
from typing import Any

import numpy as np

from ocular_ros.arrays import Array
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import IMAGE, build, stamp_of
from ocular_ros.messages.compressed import (
    check_size,
    decompress_colour,
    decompress_depth,
    decompress_png,
    is_swapped,
)
from ocular_ros.readings import ColourImage, DepthImage, MaskImage

DEPTH_TYPES = {"32FC1": "f4", "64FC1": "f8", "16UC1": "u2", "mono16": "u2"}
ID_TYPES = {
    "mono8": "u1",
    "8UC1": "u1",
    "mono16": "u2",
    "16UC1": "u2",
    "16SC1": "i2",
    "32SC1": "i4",
}
COLOUR_ORDERS = {"rgb8": "rgb", "bgr8": "bgr", "rgba8": "rgba", "bgra8": "bgra", "8UC3": "bgr"}
_ROWS_A_CHECKED_ROW = 8
"""A repeat is told by a sample of the pixels, as it is for depth and masks."""


def depth_from(message: Any, depth_scale: float = 0.0) -> DepthImage:
    """Decode an Image or CompressedImage of depth; `depth_scale` is `camera.depth_scale`.

    Raises:
        OcularError: The encoding is not one of depth, or the message contradicts itself.
    """
    if message.__msgtype__ != IMAGE:
        pixels = decompress_depth(message.format, message.data)
    elif message.encoding in DEPTH_TYPES:
        pixels = _view(message, DEPTH_TYPES[message.encoding])
    else:
        raise _unsupported(message.encoding, "depth", list(DEPTH_TYPES))
    usual_scale = 1.0 if pixels.dtype.kind == "f" else 0.001
    return DepthImage(stamp_of(message), pixels, depth_scale or usual_scale)


def mask_from(message: Any) -> MaskImage:
    """Decode an Image or CompressedImage of class ids or palette colours.

    Raises:
        OcularError: The encoding cannot hold ids, or the message contradicts itself.
    """
    if message.__msgtype__ != IMAGE:
        pixels = decompress_png(message.format, message.data, "semantic_segmentation")
        order = "bgr" if is_swapped(message.format) else "rgb"
    elif message.encoding in ID_TYPES:
        pixels, order = _view(message, ID_TYPES[message.encoding]), "rgb"
    elif message.encoding in COLOUR_ORDERS:
        order = COLOUR_ORDERS[message.encoding]
        pixels = _view(message, "u1", len(order))
    else:
        raise _unsupported(message.encoding, "semantic_segmentation", [*ID_TYPES, *COLOUR_ORDERS])
    return MaskImage(stamp_of(message), pixels, (order.index("r"), 1, order.index("b")))


def colour_from(message: Any) -> ColourImage:
    """Take an Image or CompressedImage of the camera's own picture, to be decoded later.

    Raises:
        OcularError: The encoding is not one of colour, or the message contradicts itself.
    """
    if message.__msgtype__ != IMAGE:
        read, sample = partial(decompress_colour, message.format, message.data), message.data
    elif order := COLOUR_ORDERS.get(message.encoding):
        pixels = _view(message, "u1", len(order))
        read, sample = partial(_as_rgb, pixels, order), pixels[::_ROWS_A_CHECKED_ROW].tobytes()
    else:
        raise _unsupported(message.encoding, "rgb", list(COLOUR_ORDERS))
    return ColourImage(stamp_of(message), zlib.crc32(sample), read)


def build_image(header: Any, pixels: Array, encoding: str) -> Any:
    """An Image of contiguous, little-endian `pixels`."""
    height, width = pixels.shape[:2]
    data = pixels.reshape(-1).view(np.uint8)
    return build(IMAGE, header, height, width, encoding, 0, len(data) // height, data)


def _as_rgb(pixels: Array, order: str) -> Array:
    import cv2  # Slow to load, and masks do not need it.

    if order == "rgb":
        return pixels
    return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{order.upper()}2RGB"))


def _view(image: Any, element: str, channels: int = 1) -> Array:
    check_size(image.width, image.height)
    dtype = np.dtype((">" if image.is_bigendian else "<") + element)
    pixel = channels * dtype.itemsize
    if image.step < image.width * pixel:
        raise OcularError(
            f"Image.step is {image.step}, too small for {image.width} pixels of {image.encoding}"
        )
    if len(image.data) != image.step * image.height:
        raise OcularError(
            f"Image.data has {len(image.data)} bytes, not step x height = "
            f"{image.step} x {image.height}"
        )
    shape, strides = (image.height, image.width, channels), (image.step, pixel, dtype.itemsize)
    pixels: Array = np.ndarray(shape, dtype, image.data, strides=strides)
    return pixels if channels > 1 else pixels[:, :, 0]


def _unsupported(encoding: str, name: str, supported: list[str]) -> OcularError:
    return OcularError(
        f"Image.encoding is {encoding!r}, but {name} must be one of {', '.join(supported)}: "
        f"check topics.{name}"
    )
