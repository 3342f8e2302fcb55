"""The steps of a calibration that settle what its classes are. Importing it needs PyTorch."""

from typing import TYPE_CHECKING

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes
from ocular_ros.conformal.partition import smallest_group
from ocular_ros.model.class_groups import group_classes
from ocular_ros.model.driving_groups import Driving
from ocular_ros.model.fit_looks import fit_looks
from ocular_ros.motion.basis import SMALLEST_SPREAD, input_basis
from ocular_ros.settings import ClassSettings
from ocular_ros.terrain.classes import ITSELF, UNKNOWN, obstacle_codes
from ocular_ros.terrain.looks import UNFAMILIAR, Looks, group_names, has_views

if TYPE_CHECKING:
    from ocular_ros.model.fit import Calibration


def discover_classes(calibration: "Calibration") -> tuple[Looks, ClassSettings]:
    """The classes of colour, and how to tell them. Those that had a name keep it."""
    data, classes = calibration.transitions, calibration.settings.classes
    rows = calibration.seen & has_views(data.appearance)
    learned, held_out = (rows & side for side in calibration.split[1:])
    looks, count = fit_looks(
        data[learned],
        _driving(calibration, learned),
        data.appearance[held_out],
        len(classes.names),
        calibration.seed,
    )
    return looks, classes.followed_by(group_names(classes, count))


def shared_classes(calibration: "Calibration") -> ClassCodes:
    """`KnownGround.counts_as`, from the partition set."""
    data, settings = calibration.transitions, calibration.settings
    is_ground = ~obstacle_codes(settings.classes)
    is_ground[UNKNOWN] = is_ground[calibration.classes + 1 :] = False
    if calibration.looks:
        is_ground[UNFAMILIAR] = False
    rows = calibration.seen & calibration.split.partition & is_ground[data.terrain]
    if not rows.any():
        return ITSELF
    least = smallest_group(settings.alpha, settings.confidence, eager=False)[0]
    return group_classes(data.footprint[rows], _driving(calibration, rows), least, calibration.seed)


def _driving(calibration: "Calibration", rows: Bools) -> Driving:
    data = calibration.transitions[rows]
    inputs = np.c_[data.twist, data.action, data.history]
    basis = input_basis(inputs, np.full(inputs.shape[1], SMALLEST_SPREAD), calibration.dynamics, 0)
    return Driving(
        (inputs - inputs.mean(axis=0)) @ basis,
        calibration.residual[rows],
        np.abs(np.c_[data.twist[:, 0], data.action]),
        calibration.split.block[rows],
    )
