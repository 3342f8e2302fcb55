"""image_transport's `compressed` (PNG or JPEG) and `compressedDepth` (PNG or RVL) payloads."""

import io
import struct

import numpy as np

from ocular_ros.arrays import Array
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError

MAX_IMAGE_SIDE = 4096
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_DEPTH_HEADER_BYTES = 12


def check_size(width: int, height: int) -> None:
    """Refuse an empty or oversized image before any memory is spent on it."""
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise OcularError(
            f"the image's width x height is {width} x {height}; each must be 1 to {MAX_IMAGE_SIDE}"
        )


def decompress_png(image_format: str, data: Array, name: str) -> Array:
    """The pixels of a PNG, colour as BGR, for the input `name`."""
    import cv2  # Slow to load, and raw images do not need it.

    head = data[:24].tobytes()
    if len(head) < 24 or not head.startswith(_PNG_MAGIC):
        cause = "JPEG, which corrupts its values" if head.startswith(b"\xff\xd8") else "not PNG"
        raise OcularError(
            f"CompressedImage.format is {image_format!r} and the data is {cause}: set the "
            f"publisher's format to png, or point topics.{name} at the raw image"
        )
    check_size(*struct.unpack(">II", head[16:]))
    pixels: Array | None = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OcularError("CompressedImage.data is a damaged PNG")
    if pixels.ndim == 3 and pixels.dtype != np.uint8:
        raise OcularError("CompressedImage.data is a colour PNG, which must have 8 bits a channel")
    return pixels


def decompress_colour(image_format: str, data: Array) -> Array:
    """The pixels of a colour JPEG or PNG, as RGB."""
    from PIL import Image  # Unlike OpenCV, it tells the size first, and refuses a truncated JPEG.

    try:
        with Image.open(io.BytesIO(data.data), formats=["JPEG", "PNG"]) as image:
            check_size(*image.size)
            if image.mode not in ("RGB", "RGBA", "P"):
                raise OcularError(
                    f"CompressedImage.format is {image_format!r} and the data has no colour: "
                    "check topics.rgb"
                )
            pixels = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise OcularError("CompressedImage.data is not a whole JPEG or PNG") from error
    # The encoder takes its input for BGR, also when it says that it was given RGB.
    return pixels[:, :, ::-1] if "compressed rgb" in image_format else pixels


def decompress_depth(image_format: str, data: Array) -> Array:
    """Depth as uint16 in the sender's unit, or as float32 with NaN where there is none."""
    if "compressedDepth" not in image_format:
        pixels = decompress_png(image_format, data, "depth")
    elif "rvl" in image_format:
        pixels = _decompress_rvl(data[_DEPTH_HEADER_BYTES:].tobytes())
    else:
        pixels = decompress_png(image_format, data[_DEPTH_HEADER_BYTES:], "depth")
    if pixels.ndim != 2 or pixels.dtype != np.uint16:
        raise OcularError(
            f"CompressedImage.format is {image_format!r} and the data is not 16-bit depth: "
            "check topics.depth"
        )
    if not image_format.startswith("32FC1"):
        return pixels
    # The header is in the sender's byte order, which it does not record; only one order is sane.
    for order in "<>":
        a, b = struct.unpack_from(f"{order}ff", data.data, 4)
        if 1 <= a < 1e12 and -1e12 < b < 1:
            return _from_inverse_depth(pixels, np.float32(a), np.float32(b))
    raise OcularError(
        "the compressedDepth header in CompressedImage.data has no valid quantisation"
    )


def compile_decoders() -> None:
    """Compile the loops below now, not when the first compressed image arrives."""
    _from_inverse_depth(np.zeros((1, 1), dtype=np.uint16), np.float32(1), np.float32(0))
    _expand_rvl(np.zeros(1, dtype=np.uint32), np.zeros(1, dtype=np.uint16))


@compiled
def _from_inverse_depth(inverse: Array, a: np.float32, b: np.float32) -> Array:
    depth = np.empty(inverse.shape, dtype=np.float32)
    for row in range(inverse.shape[0]):
        for column in range(inverse.shape[1]):
            value = np.float32(inverse[row, column])
            depth[row, column] = a / (value - b) if value else np.float32(np.nan)
    return depth


def _decompress_rvl(payload: bytes) -> Array:
    if len(payload) < 8:
        raise OcularError("CompressedImage.data is too short for RVL")
    order = "<" if struct.unpack_from("<I", payload)[0] < 2**16 else ">"
    words = np.frombuffer(payload, f"{order}u4", len(payload) // 4).astype(np.uint32)
    width, height = int(words[0]), int(words[1])
    check_size(width, height)
    pixels = np.zeros(width * height, dtype=np.uint16)
    if not _expand_rvl(words[2:], pixels):
        raise OcularError("CompressedImage.data is damaged or truncated RVL")
    return pixels.reshape(height, width)


@compiled
def _expand_rvl(words: Array, pixels: Array) -> bool:
    """Fill `pixels` from runs of (zero count, value count, zigzag deltas); False if they misfit."""
    filled = number = shift = previous = 0
    expected = -2  # -2: a count of zeros; -1: a count of values; else the values left in the run.
    for word in words:
        for position in range(28, -4, -4):
            nibble = (int(word) >> position) & 15
            number |= (nibble & 7) << shift
            if nibble & 8:
                shift += 3
                if shift > 30:
                    return False
                continue
            if expected > 0:
                previous += (number >> 1) ^ -(number & 1)
                pixels[filled] = previous
                filled += 1
                expected = expected - 1 if expected > 1 else -2
            elif number > len(pixels) - filled:
                return False
            elif expected == -2:
                filled += number
                expected = -1
            else:
                expected = number if number else -2
            if filled == len(pixels):
                return True
            number = shift = 0
    return False
