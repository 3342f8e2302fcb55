"""Independent encoders for what cameras put on the wire."""

import struct

import cv2
import numpy as np

from ocular_ros.messages import cdr


def image(header, pixels, encoding, padding=0, big_endian=False):
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(
        pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=171
    )
    return cdr.build(
        cdr.IMAGE, header, *pixels.shape[:2], encoding, big_endian, rows.shape[1], rows.ravel()
    )


def compressed(header, image_format, payload):
    return cdr.build(cdr.COMPRESSED_IMAGE, header, image_format, np.frombuffer(payload, np.uint8))


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def rvl(pixels, order="<"):
    nibbles, previous = [], 0

    def put(number):
        while number > 7:
            nibbles.append(number & 7 | 8)
            number >>= 3
        nibbles.append(number)

    flat = pixels.ravel()
    runs = np.split(flat, np.flatnonzero(np.diff(flat != 0)) + 1)
    runs = ([flat[:0]] if flat[0] else []) + runs + ([] if flat[-1] else [flat[:0]])
    for zeros, values in zip(runs[::2], runs[1::2], strict=True):
        put(len(zeros))
        put(len(values))
        for value in values.tolist():
            delta, previous = value - previous, value
            put(2 * delta if delta >= 0 else -2 * delta - 1)
    digits = "".join(f"{nibble:x}" for nibble in nibbles)
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack(f"{order}II", *pixels.shape[::-1]) + words.astype(f"{order}u4").tobytes()


def millimetres(metres):
    return np.where(metres < 60, np.round(metres * 1000), 0).astype(np.uint16)


def compressed_depth(header, pixels, codec, order="<"):
    """As image_transport sends it, with its default quantisation and depth_max."""
    encoding, a, b = "16UC1", 3e38, 7.0
    if pixels.dtype.kind == "f":
        encoding, a, b = "32FC1", 10100.0, -1009.0
        pixels = np.where(pixels < 10, a / pixels + b, 0).astype(np.uint16)
    payload = struct.pack(f"{order}iff", 0, a, b) + (
        rvl(pixels, order) if codec == "rvl" else png(pixels)
    )
    return compressed(header, f"{encoding}; compressedDepth {codec}".strip(), payload)
