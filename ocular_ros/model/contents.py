"""What `tree.pkl` holds, in each format, and the checks on it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ocular_ros.conformal.tree import Tree
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.model import AFFINE, Model
from ocular_ros.model.novelty import KnownMotion
from ocular_ros.model.regions import TERRAINS, Leaf
from ocular_ros.model.tube import NO_TUBE, StepScores, Tube
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.network import MotionNetwork

_PROBES = 16


def contents_of(model: Model) -> dict[str, Any]:
    """Everything but the settings and the ONNX files, as containers, numbers and arrays."""
    return _leaves_of(model) | {
        "known_ground": model.known_ground._asdict(),
        "known_motion": model.known_motion and model.known_motion._asdict(),
        "network": model.network and model.network._asdict(),
        "affine": model.affine and _leaves_of(model.affine),
        "nominal_answers": _nominal_answers(model) if model.nominal else None,
    }


def upgraded(contents: dict[str, Any]) -> dict[str, Any]:
    """Format 1 as format 2. It had one tube for all terrains, and no learned motion."""
    steps = contents["tube"]
    tube = {
        "shapes": np.reshape([step["shape"] for step in steps], (-1, 2, 2)),
        "scores": {0: [(step["scores2"], step["design_effect"]) for step in steps]}
        if steps
        else {},
    }
    absent = dict.fromkeys(("known_motion", "network", "affine", "nominal_answers"))
    return contents | absent | {"tube": tube}


def model_from(contents: dict[str, Any], **parts: Any) -> Model:
    """The model of `contents`, given its `settings`, `method`, `encoder` and `nominal`.

    Raises:
        ValueError: The parts do not fit each other; other errors if `contents` is malformed.
    """
    known_motion, network = contents["known_motion"], contents["network"]
    model = Model(
        known_ground=KnownGround(**contents["known_ground"]),
        known_motion=known_motion and KnownMotion(**known_motion),
        network=network and MotionNetwork(**network),
        **_leaves_from(contents),
        **parts,
    )
    if contents["affine"]:
        simpler: dict[str, Any] = {"method": AFFINE, "known_motion": None, "network": None}
        affine = replace(model, **simpler, **_leaves_from(contents["affine"]))
        _check(affine)
        model = replace(model, affine=affine)
    _check(model)
    return model


def has_same_nominal(model: Model, contents: dict[str, Any]) -> bool:
    """Whether the model's nominal function answers as the one that it was calibrated with."""
    stored = contents["nominal_answers"]
    if stored is None or model.nominal is None:
        return stored is None and model.nominal is None
    return bool(np.allclose(_nominal_answers(model), stored, rtol=1e-4, atol=1e-6, equal_nan=True))


def _nominal_answers(model: Model) -> Any:
    low, high = model.leaves[0].bounds
    # Multiples of the golden ratio spread evenly, and do not depend on any generator's version.
    shares = np.arange(1, _PROBES * len(low) + 1).reshape(_PROBES, -1) * 0.618034 % 1
    probes = low + shares * (high - low)
    return model.dynamics.mean(probes[:, :3], probes[:, 3:])


def _leaves_of(model: Model) -> dict[str, Any]:
    scores = {code: [tuple(step) for step in each] for code, each in model.tube.scores.items()}
    return {
        "tree": model.estimator,
        "leaf_of_node": model.tree.leaf,
        "leaves": [leaf._asdict() for leaf in model.leaves],
        "tube": {"shapes": model.tube.shapes, "scores": scores},
    }


def _leaves_from(contents: dict[str, Any]) -> dict[str, Any]:
    tube = contents["tube"]
    scores = {code: [StepScores(*step) for step in each] for code, each in tube["scores"].items()}
    return {
        "tree": Tree.from_nodes(contents["tree"]["tree_"]["nodes"], contents["leaf_of_node"]),
        "estimator": contents["tree"],
        "leaves": [Leaf(**leaf) for leaf in contents["leaves"]],
        "tube": Tube(tube["shapes"], scores) if scores else NO_TUBE,
    }


def _check(model: Model) -> None:
    """Compiled loops index these arrays unchecked, so every index must be proved in range here."""
    tree, (states, width) = model.tree, model.dynamics.gain.shape
    features = 2 * len(motion_axes(model.dynamics)[1]) + model.latent_units
    tubes = model.tube.scores
    scored: list[Leaf | StepScores] = [*model.leaves, *(s for each in tubes.values() for s in each)]
    sound = {
        "splits": tree.leaf.ndim == 1
        and sorted(tree.leaf[tree.leaf >= 0]) == list(range(len(model.leaves)))
        and np.all((tree.feature >= 0) & (tree.feature < features)),
        "leaves": all(
            (leaf.gain.shape, leaf.shape.shape, leaf.bounds.shape)
            == ((states, width), (states, states), (2, width - 1))
            and np.linalg.eigvalsh(leaf.shape)[0] > 0
            and leaf.typical_scale > 0
            and leaf.terrain in range(TERRAINS)
            for leaf in model.leaves
        ),
        "tube": model.tube.shapes.shape[1:] == (2, 2)
        and np.isfinite(model.tube.shapes).all()
        and all(code in range(TERRAINS) and steps for code, steps in tubes.items()),
        "scores": all(
            each.design_effect >= 1 and each.scores2[0] >= 0 and np.all(np.diff(each.scores2) >= 0)
            for each in scored
        )
        and all(np.isfinite(part).all() for each in scored for part in each),
        "classes": [(each.shape, each.dtype.name) for each in model.known_ground]
        == [((256,), name) for name in ("bool", "bool", "uint8")],
        "learned motion": _motion_fits(model),
    }
    if faulty := [part for part, passed in sound.items() if not passed]:
        raise ValueError(f"its {' and '.join(faulty)} do not fit the rest of the model")
    _ = model.regions


def _motion_fits(model: Model) -> bool:
    if (model.network is None) != (model.affine is None):
        return False
    if not (known := model.known_motion):
        return model.network is None
    states, width = model.dynamics.gain.shape
    inputs = width - 1 + model.history_width + known.latent_units
    shapes = (known.bounds.shape, known.whitener.shape, known.prototypes.shape[:-1])
    if not (
        shapes == ((2, inputs), (inputs, inputs), (inputs,))
        and known.grip_limits.shape in ((0,), (TERRAINS,))
        and known.grip_limits.dtype == np.float64
        and (known.grip_limits > 0).all()
        and 0 <= known.weakest_braking < np.inf
        and known.slope_input in range(inputs - 1)
        and known.latent_units in range(model.latent_units + 1)
        and all(each.dtype == np.float32 and np.isfinite(each).all() for each in known[:3])
    ):
        return False
    return not model.network or model.network.fits(inputs, states)
