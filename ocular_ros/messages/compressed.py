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
    """The pixels of a PNG, colour as RGB, for the input `name`."""
    head = data[:26].tobytes()
    if len(head) < 24 or not head.startswith(_PNG_MAGIC):
        cause = "JPEG, which corrupts its values" if head.startswith(b"\xff\xd8") else "not PNG"
        raise OcularError(
            f"CompressedImage.format is {image_format!r} and the data is {cause}: set the "
            f"publisher's format to png, or point topics.{name} at the raw image"
        )
    check_size(*struct.unpack(">II", head[16:24]))
    depth_and_kind = tuple(head[24:])
    if depth_and_kind[:1] == (16,) and any(depth_and_kind[1:]):  # Pillow would drop the low bytes.
        raise OcularError("CompressedImage.data is a colour PNG, which must have 8 bits a channel")
    return _decoded(data, "PNG")


def decompress_colour(image_format: str, data: Array) -> Array:
    """The pixels of a colour JPEG or PNG, as RGB."""
    if (pixels := _decoded(data, "JPEG", "PNG")).ndim == 2:
        raise OcularError(
            f"CompressedImage.format is {image_format!r} and the data has no colour: "
            "check topics.rgb"
        )
    return pixels[:, :, ::-1] if is_swapped(image_format) else pixels


def is_swapped(image_format: str) -> bool:
    """The encoder takes its input for BGR, also when it says that it was given RGB."""
    return "compressed rgb" in image_format


def _decoded(data: Array, *formats: str) -> Array:
    """Grey as uint8 or uint16, and all else as RGB.

    Unlike OpenCV, Pillow tells the size first and refuses a truncated JPEG. It also inflates a PNG
    in half the time.
    """
    from PIL import Image  # Raw images do not need it.

    try:
        with Image.open(file := io.BytesIO(data.data), formats=formats) as image:
            check_size(*image.size)
            image.verify()  # Decoding alone skips the checksums.
        with Image.open(file, formats=formats) as image:
            if image.mode.startswith("I"):
                return np.asarray(image, np.uint16)
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            return np.asarray(image if image.mode == mode else image.convert(mode))
    except (OSError, SyntaxError, ValueError, IndexError, Image.DecompressionBombError) as error:
        raise OcularError(f"CompressedImage.data is not a whole {' or '.join(formats)}") from error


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
