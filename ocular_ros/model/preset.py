"""The model of a robot that has none yet."""

from pathlib import Path

import numpy as np

from ocular_ros.conformal.tree import Tree
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.model import PRESET, Model
from ocular_ros.model.regions import Leaf
from ocular_ros.motion.nominal import OnnxNominal
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import Settings
from ocular_ros.settings.classes import MAX_CLASSES
from ocular_ros.terrain.backbone import backbone_for

_NODE = [("left_child", "i8"), ("right_child", "i8"), ("feature", "i8"), ("threshold", "f8")]


def preset_model(settings: Settings) -> Model:
    """The uncalibrated dynamics as a model, every answer of which is a fallback.

    Raises:
        OcularError: The dynamics contradict themselves, or a network cannot be read.
    """
    path = settings.dynamics.nominal
    nominal = OnnxNominal.read(Path(path)) if path else None
    dynamics = build_dynamics(settings.dynamics, nominal)
    bounds = np.outer([-1, 1], np.full(dynamics.gain.shape[1] - 1, settings.planner.max_speed))
    leaf = Leaf(dynamics.gain, dynamics.covariance, np.zeros(1), 1.0, bounds, 0, 1.0)
    nodes = np.array([(-1, -1, 0, 0.0)], dtype=_NODE)
    return Model(
        settings.for_model_folder(), PRESET, None, Tree.from_nodes(nodes, np.zeros(1, np.int64)),
        [leaf], KnownGround.anything(MAX_CLASSES), estimator={"tree_": {"nodes": nodes}},
        nominal=nominal, backbone=backbone_for(settings.terrain),
    )  # fmt: skip
