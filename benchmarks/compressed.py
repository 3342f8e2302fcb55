"""A compressed frame to its Gaussian, against only decoding its two PNGs with OpenCV."""

from functools import partial

import cv2
import numpy as np

from benchmarks.common import compare, medians, now, with_camera
from benchmarks.frames import WARM_FRAMES, Recording
from support import wire

_FRAMES = WARM_FRAMES + 10
_CASES = (
    ((640, 480), "16UC1", "png", False),
    ((640, 480), "32FC1", "png", False),
    ((640, 480), "16UC1", "png", True),
    ((640, 480), "16UC1", "rvl", False),
    ((640, 480), "16UC1", "rvl", True),
    ((1280, 720), "16UC1", "png", False),
    ((1280, 720), "32FC1", "png", True),
)
_NOISE = 0.002
"""Of depth, in metres at 1 m. It grows with the square, as a stereo camera's does."""


def run() -> None:
    """OpenCV reads no RVL, so it gets the same depth as PNG."""
    for size, encoding, codec, is_noisy in _CASES:
        pngs: list[np.ndarray] = []
        encode = partial(_encode, encoding, codec, _NOISE * is_noisy, pngs)
        recording = Recording(with_camera(*size), encode, _FRAMES)
        ours, alone = medians(
            lambda recording=recording: recording.ours()[0], partial(_decode, pngs), rounds=5
        )
        name = f"{size[0]}x{size[1]} {encoding} {codec}, {'noisy' if is_noisy else 'smooth'}"
        compare(name, ours, alone, 1 / 1.2)


def _encode(
    encoding: str, codec: str, noise: float, pngs: list, header: object, *images: np.ndarray
) -> tuple[object, object]:
    depth, ids = images
    scatter = np.random.default_rng(len(pngs)).standard_normal(depth.shape, np.float32)
    depth = depth + noise * np.minimum(depth, 10) ** 2 * scatter
    depth = depth if encoding == "32FC1" else wire.millimetres(depth)
    mask = wire.compressed(header, "mono8; png compressed ", wire.png(ids.astype("u1")))
    as_png = wire.compressed_depth(header, depth, "png")
    pngs += [as_png.data[12:], mask.data]
    return as_png if codec == "png" else wire.compressed_depth(header, depth, codec), mask


def _decode(pngs: list[np.ndarray]) -> float:
    start = now()
    for each in pngs[2 * WARM_FRAMES :]:
        assert cv2.imdecode(each, cv2.IMREAD_UNCHANGED) is not None
    return (now() - start) / (_FRAMES - WARM_FRAMES)
