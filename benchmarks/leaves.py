"""Features to leaf and threshold, against tree.apply with crepes' Mondrian regressor."""

from dataclasses import replace

import crepes
import numpy as np

from benchmarks.common import ROBOT, compare, driving, fitted, side_by_side
from benchmarks.plain import PlainPipeline
from ocular_ros.conformal.tree import build_features, find_leaves
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.presets import regressors


def run() -> None:
    """One query and 20,000."""
    model, data = fitted("ocular").at(0.1, confidence=0), driving()[::2]
    model = replace(model, leaves=[leaf._replace(design_effect=1.0) for leaf in model.leaves])
    scores2 = [leaf.scores2 for leaf in model.leaves]
    bins = np.repeat(np.arange(len(scores2)), [len(each) for each in scores2])
    mondrian = crepes.ConformalRegressor().fit(np.concatenate(scores2), bins=bins)
    plain, thresholds2 = (
        PlainPipeline(model, ROBOT.rig),
        model.regions.scale[:-1] * model.regions.radius2,
    )
    every = build_features(
        motion_axes(model.dynamics)[1],
        regressors(data.twist, data.action),
        model.encoder(data.footprint),
    )
    for count, target in ((1, 20), (20_000, 5)):
        features = np.resize(every, (count, every.shape[1]))

        columns = np.ascontiguousarray(features.T)  # Each side gets the layout it works in.

        def ours(features: np.ndarray = columns) -> np.ndarray:
            return thresholds2[find_leaves(model.tree, features)]

        def baseline(features: np.ndarray = features) -> np.ndarray:
            return mondrian.predict_int(
                np.zeros(len(features)), bins=plain.leaves(features), confidence=0.9
            )[:, 1]

        # crepes ranks in floating point, so it may take the next score up.
        allowed = np.concatenate(
            [
                each[np.searchsorted(each, limit * (1 - 1e-8)) :][:2]
                for each, limit in zip(scores2, thresholds2, strict=True)
            ]
        )
        assert np.isin(baseline(), allowed).all()
        np.testing.assert_allclose(ours(), baseline(), rtol=0.05)
        compare(
            f"{count} of {len(scores2)} leaves", *side_by_side(ours, baseline, repeats=30), target
        )
