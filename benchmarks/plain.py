"""The baseline: the same pipeline as a competent NumPy user would write it."""

import numpy as np

from ocular_ros.api import Model
from ocular_ros.motion.axes import motion_axes
from ocular_ros.research.sim.rig import CameraRig
from ocular_ros.terrain.camera import pixel_rays

_CELLS, _RESOLUTION, _RANGE = 1600, 0.05, 6.0


class PlainPipeline:
    """Rays are computed once, arithmetic is float32, and the map is fixed, so it never rolls."""

    def __init__(self, model: Model, rig: CameraRig) -> None:
        self._model, self._height = model, np.float32(rig.xyz[2])
        rows, columns = np.divmod(np.arange(rig.width * rig.height), rig.width)
        self._rays = pixel_rays(rig.intrinsics, rig.mount, columns, rows).T.astype(
            np.float32, order="C"
        )
        self._axes = motion_axes(model.dynamics)[1]
        self._grid = np.zeros((_CELLS, _CELLS), np.uint8)
        offsets = (np.arange(15) - 7) * 0.1
        self._offsets = offsets[None] + 1j * offsets[:, None]
        self._leaf_of_node = model.tree.leaf.copy()
        for node, children in enumerate(
            zip(
                model.estimator.tree_.children_left,
                model.estimator.tree_.children_right,
                strict=True,
            )
        ):
            if self._leaf_of_node[node] >= 0 and children[0] >= 0:
                self._leaf_of_node[list(children)] = self._leaf_of_node[node]

    def project(
        self, depth: np.ndarray, ids: np.ndarray, code_of_id: np.ndarray, pose: tuple
    ) -> None:
        """Paint one frame (flat metres and ids) into the map."""
        (valid,) = np.nonzero((depth > 0) & (depth <= _RANGE))
        ahead, left, up = self._rays[:, valid] * depth[valid]
        codes = code_of_id[ids[valid]]
        kept = (up + self._height < 0.15) | ((codes == 3) & (up + self._height < 1))
        x, y, cos, sin = np.float32([*pose[:2], np.cos(pose[2]), np.sin(pose[2])]) / np.float32(
            _RESOLUTION
        )
        column = (x + _CELLS // 2 + cos * ahead - sin * left).astype(np.int32)
        row = (y + _CELLS // 2 + sin * ahead + cos * left).astype(np.int32)
        self._grid.ravel()[(row * _CELLS + column)[kept]] = codes[kept]

    def leaves(self, features: np.ndarray) -> np.ndarray:
        """The leaf of each row, by scikit-learn."""
        return self._leaf_of_node[self._model.estimator.apply(features)]

    def predict(
        self, pose: tuple, twist: tuple, action: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance."""
        model = self._model
        cells = (
            complex(*pose[:2]) + self._offsets * np.exp(1j * pose[2])
        ) / _RESOLUTION + _CELLS // 2 * (1 + 1j)
        latent = model.encoder(self._grid[cells.imag.astype(int), cells.real.astype(int)][None])[0]
        regressors = np.r_[twist, action, 1]
        motion = self._axes @ regressors
        (leaf,) = self.leaves(np.r_[motion, np.abs(motion), latent][None])
        return model.regions.gain[leaf] @ regressors, model.regions.scale[
            leaf
        ] * model.regions.shape[leaf]
