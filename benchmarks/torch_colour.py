"""The baseline: OpenCV, our backbone in PyTorch, and a map of mean features in NumPy.

It is given our choice of pixels and our classifier. It is spared the search for obstacles, the
views from afar, the smoothing between cells and every check for faults.
"""

import cv2
import numpy as np
import onnx
import torch
from scipy import sparse
from torch.nn import functional

from benchmarks.plain import CELLS, PlainProjection
from ocular_ros.api import Settings
from ocular_ros.messages import cdr
from ocular_ros.research.sim.rig import CameraRig
from ocular_ros.terrain.backbone import FEATURES, PATCH, Backbone
from ocular_ros.terrain.looks import Looks, codes_of

_SIZE = CELLS // 2


class TorchColour(PlainProjection):
    """Each cell holds the mean of its features, those from nearby weighing most."""

    def __init__(
        self, settings: Settings, rig: CameraRig, backbone: Backbone, looks: Looks
    ) -> None:
        super().__init__(settings, rig)
        stored = onnx.load_from_string(backbone.onnx_model).graph.initializer
        self._weights = {
            each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored
        }
        blank = np.random.default_rng(0).integers(0, 256, (rig.height, rig.width, 3), np.uint8)
        rows, columns, _ = (ours := backbone(blank)).shape
        self._size, self._looks = (PATCH * columns, PATCH * rows), looks
        np.testing.assert_allclose(self._features(blank), ours.reshape(-1, FEATURES), atol=0.01)
        row, column = (
            (self.rows + 0.5) * rows // rig.height,
            (self.columns + 0.5) * columns // rig.width,
        )
        self._patches = (row * columns + column).astype(np.int32)
        self._sums = np.zeros((_SIZE * _SIZE, FEATURES + 2), np.float32)
        self.codes = np.zeros((_SIZE, _SIZE), np.uint8)

    def add(self, depth: object, colour: object, pose: tuple) -> None:
        """Map two messages: depth in millimetres, and rgb8 or JPEG."""
        if colour.__msgtype__ == cdr.IMAGE:
            pixels = colour.data.reshape(colour.height, colour.width, 3)
        else:
            pixels = cv2.imdecode(colour.data, cv2.IMREAD_COLOR_RGB)
        features = self._features(pixels)
        depths = depth.data.view("u2").take(self.pixels) * np.float32(0.001)
        kept, rows, columns = self.cells(depths, pose)
        cells, number = np.unique(rows // 2 * _SIZE + columns // 2, return_inverse=True)
        nearness = 1 / depths[kept]
        weights, shape = np.square(nearness * nearness), (len(cells), len(features))
        spread = sparse.coo_array((weights, (number, self._patches[kept])), shape)
        totals = (np.bincount(number, each) for each in (weights * nearness, weights))
        sums = self._sums[cells] + np.column_stack((spread @ features, *totals)).astype(np.float32)
        self._sums[cells] = sums
        self.codes.put(cells, codes_of(self._looks, sums[:, :-1] / sums[:, -1:]))

    @torch.inference_mode()
    def _features(self, image: np.ndarray) -> np.ndarray:
        """Channels come last in memory, which PyTorch's convolutions are fastest with."""
        weights, resized = (
            self._weights,
            cv2.resize(image, self._size, interpolation=cv2.INTER_AREA),
        )
        pixels = torch.from_numpy(resized)[None].permute(0, 3, 1, 2) + weights["black"]
        averaged = functional.avg_pool2d(pixels, PATCH)
        light = functional.interpolate(averaged, scale_factor=PATCH, mode="bilinear")
        active = pixels.div_(light).sub_(weights["mean"]).mul_(weights["scale"])
        for number, (stride, padding) in enumerate(((2, 1), (2, 1), (1, 0))):
            layer = weights[f"weight{number}"], weights[f"bias{number}"]
            active = functional.conv2d(active, *layer, stride, padding).relu_()
        colours = functional.conv2d(averaged.log(), weights["opponents"])
        both = torch.cat([functional.avg_pool2d(active, 2), colours], 1)
        return both.permute(0, 2, 3, 1).reshape(-1, FEATURES).numpy()
