"""Grades each terrain for planners that use neither our Gaussians nor their corrected means."""

import numpy as np

from ocular_ros.arrays import ClassCodes
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.model import Model
from ocular_ros.terrain.classes import UNKNOWN

HIGHEST_GRADE = 80
"""Well short of Nav2's lethal cost, and as a speed limit it leaves 20%: a limit of 0 means none."""
_PROBES = 512
_LEAST_GRADE_OF_UNKNOWN = 50


def terrain_grades(model: Model) -> ClassCodes:
    """For each of the 256 codes, a cost from 0 to HIGHEST_GRADE.

    The reference is the terrain with the best traction, and among equals the tightest regions.
    Where outcomes fall k times as far from its prediction as on the reference itself, the grade
    is 100 (1 - 1 / k).
    """
    model = model.memoryless
    bounds, cells = model.regions.bounds, model.settings.footprint.cells
    low, high = np.maximum(bounds[:, 0].min(axis=0), -10), np.minimum(bounds[:, 1].max(axis=0), 10)
    probes = (low + high) / 2 + np.random.default_rng(0).uniform(-0.4, 0.4, (_PROBES, len(low))) * (
        high - low
    )
    answers = {}
    for code in range(1, len(model.settings.classes.names) + 1):
        uniform = np.full((_PROBES, cells, cells), code, dtype=np.uint8)
        gaussians = model.predict(probes[:, :3], probes[:, 3:], uniform)
        if np.any(gaussians.leaf >= 0):
            answers[code] = gaussians

    def traction_then_tightness(code: int) -> tuple[float, float]:
        leaves = answers[code].leaf[answers[code].leaf >= 0]
        response = np.linalg.norm(model.regions.gain[leaves][:, :, 3:-1], axis=(1, 2)).mean()
        return round(10 * np.log(response + 1e-12)), -np.log(model.regions.scale[leaves]).mean()

    grades = np.full(256, HIGHEST_GRADE, dtype=np.uint8)
    if not answers:
        return grades
    reference = answers[max(answers, key=traction_then_tightness)]
    for code, answer in answers.items():
        spread = np.trace(
            np.linalg.solve(reference.covariance, answer.covariance), axis1=1, axis2=2
        )
        offset = mahalanobis2(answer.mean - reference.mean, reference.covariance)
        ratio2 = np.mean((spread + offset)[answer.leaf >= 0]) / answer.mean.shape[1]
        grades[code] = np.clip(round(100 * (1 - ratio2**-0.5)), 0, HIGHEST_GRADE)
    grades[UNKNOWN] = max(_LEAST_GRADE_OF_UNKNOWN, grades[list(answers)].max())
    return grades
