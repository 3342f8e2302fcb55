"""The baseline: a frame to a Gaussian, as a competent NumPy user would write it.

It is given our choice of pixels, our history and our thresholds. It is spared the vote in each
cell, the search for obstacles, every check for faults and every check of range.
"""

import numpy as np

from ocular_ros.api import Model, MotionHistory
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.network import UNPUBLISHED
from ocular_ros.research.sim.rig import CameraRig
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.map import GROUND_BAND

CELLS = 1600


class PlainProjection:
    """Rays are computed once, arithmetic is float32, and the map is fixed, so it never rolls."""

    def __init__(self, settings: object, rig: CameraRig) -> None:
        sampler = PixelSampler(rig.intrinsics, rig.mount, (rig.height, rig.width), settings.map)
        self.rows, self.columns = sampler.rows, sampler.columns
        self.pixels = sampler.rows * rig.width + sampler.columns
        self._rays, self._origin = sampler.rays, sampler.origin.tolist()
        self._range, self.resolution = settings.map.range, settings.map.resolution

    @np.errstate(invalid="ignore")
    def cells(self, depths: np.ndarray, pose: tuple) -> tuple[np.ndarray, ...]:
        """Which of the sampled `depths` (m) are of ground, and the row and column of those."""
        (x, y, yaw), (ahead, left, up) = pose, self._origin
        kept = (depths > 0) & (depths <= self._range) & (self._rays[2] * depths < GROUND_BAND - up)
        cos, sin = np.cos(yaw) / self.resolution, np.sin(yaw) / self.resolution
        points = np.float32([[sin, cos], [cos, -sin]]) @ self._rays[:2]
        points *= depths  # NaN for a ray that meets nothing, which is not kept.
        points[0] += float(y / self.resolution + sin * ahead + cos * left + CELLS // 2)
        points[1] += float(x / self.resolution + cos * ahead - sin * left + CELLS // 2)
        return kept, *points.compress(kept, axis=1).astype(np.int32)


class PlainPipeline(PlainProjection):
    """NumPy, onnxruntime and scikit-learn's `apply`."""

    def __init__(self, model: Model, rig: CameraRig) -> None:
        super().__init__(model.settings, rig)
        self._model, self._axes = model, motion_axes(model.dynamics)[1]
        self.history = MotionHistory(model.dynamics)
        self.grid = np.zeros((CELLS, CELLS), np.uint8)
        cells, spacing = model.settings.footprint.cells, model.settings.footprint.spacing
        offsets = (np.arange(cells) - cells // 2) * spacing
        self._offsets = offsets[None] + 1j * offsets[:, None]
        self._lower = np.tril_indices(len(model.dynamics.state))
        self._leaf_of_node, tree = model.tree.leaf.copy(), model.estimator.tree_
        for node, children in enumerate(zip(tree.children_left, tree.children_right, strict=True)):
            if self._leaf_of_node[node] >= 0 and children[0] >= 0:
                self._leaf_of_node[list(children)] = self._leaf_of_node[node]

    def project(
        self, depth: np.ndarray, ids: np.ndarray, code_of_id: np.ndarray, pose: tuple
    ) -> None:
        """Paint one frame into the map. Both images are flat; integer depth is in millimetres."""
        depths = depth.take(self.pixels)
        kept, rows, columns = self.cells(
            depths if depths.dtype.kind == "f" else depths * np.float32(0.001), pose
        )
        self.grid.put(rows * CELLS + columns, code_of_id.take(ids.take(self.pixels[kept])))

    def predict(self, pose: tuple, twist: tuple, action: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mean and covariance."""
        model, network = self._model, self._model.network
        places = (complex(*pose[:2]) + self._offsets * np.exp(1j * pose[2])) / self.resolution
        places += CELLS // 2 * (1 + 1j)
        footprint = self.grid[places.imag.astype(int), places.real.astype(int)]
        (latent,) = model.encoder(footprint[None])
        regressors = np.concatenate((twist, action, [1]))
        motion = self._axes @ regressors
        features = np.concatenate((motion, np.abs(motion), latent), dtype=np.float32)
        (leaf,) = self._leaf_of_node[model.estimator.apply(features[None], check_input=False)]

        inputs = np.concatenate((twist, action, self.history.row(), latent), dtype=np.float32)
        self.history.add_command(action)
        active = centred = inputs[: len(network.centre)] - network.centre
        for layer in (network.first, *network.hidden):
            summed = layer[:, :-1] @ active + layer[:, -1]
            active = summed / (1 + np.exp(-summed))
        output, states = network.last[:, :-1] @ active + network.last[:, -1], len(network.root)
        mean = (
            output[:states] + network.linear[:states, :-1] @ centred + network.linear[:states, -1]
        )
        whitener = np.zeros((states, states))
        whitener[self._lower] = output[states + UNPUBLISHED :]
        np.fill_diagonal(whitener, np.exp(whitener.diagonal()))
        root = network.root @ np.linalg.inv(whitener)
        regions = model.regions
        return regions.gain[leaf] @ regressors + mean, regions.scale[leaf] * root @ root.T
