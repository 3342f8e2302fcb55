"""Runs made-up data through a calibrator, so that nothing compiles while a robot waits."""

import contextlib

import numpy as np

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import INPUT_TYPES
from ocular_ros.messages.clues import NO_CLASS_YET
from ocular_ros.messages.compressed import compile_decoders
from ocular_ros.messages.gaussians import encode_next_state, gaussian_rows
from ocular_ros.messages.model import encode_model
from ocular_ros.model.model import Model
from ocular_ros.model.preset import preset_model
from ocular_ros.model.stepping import states_of
from ocular_ros.model.windows import Windows
from ocular_ros.nodes.endpoints import require_message
from ocular_ros.planning.grading import stopping_distances
from ocular_ros.planning.sequences import SequenceTubes
from ocular_ros.readings import ColourImage, DepthImage, Intrinsics, LabelTable, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.mount import mount_matrix


def warm_up(model: Model, settings: Settings) -> None:
    """Take one frame and one command from pixels to messages.

    Raises:
        OcularError: The settings contradict the model, or it cannot support their alpha, or the
            message type of its command is not installed, or it is too large to publish.
    """
    # Deaf to its commands, the node would predict a moving robot as if it were told to stop.
    require_message(INPUT_TYPES[model.dynamics.command_input][0])
    encode_model(model)

    calibrator = Calibrator(model, settings, lambda _: None)
    if not settings.model and not model.settings.terrain.has_camera:  # One may yet turn up.
        model = preset_model(Settings(classes=NO_CLASS_YET))
        calibrator = Calibrator(model, Settings(), lambda _: None)
    stream, still = calibrator.stream, Odometry.planar(0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    stream.add_odometry(still)
    if model.settings.terrain.has_camera:
        stream.mapper.set_intrinsics(Intrinsics(8, 8, 8.0, 8.0, 4.0, 4.0))
        stream.mapper.set_mount(mount_matrix((0, 0, 1), (0, 1, 0)))
        stream.add_labels(LabelTable(0, {}))
        stream.add_depth(DepthImage(0, np.ones((8, 8), dtype=np.float32)))
        stream.add_mask(
            ColourImage(0, 0, lambda: np.zeros((8, 8, 3), dtype=np.uint8))
            if model.backbone
            else MaskImage(0, np.zeros((8, 8), dtype=np.int32))
        )
        model.known_ground.status(stream.footprint_at(still)[None])
        compile_decoders()
    actions = np.zeros((2, len(model.dynamics.action)))
    stream.add_command(actions[0])
    prediction = calibrator.predict(stream.tick_at(still, actions[0]))
    encode_next_state(prediction, model, 0, ("odom", "base_link"))
    gaussian_rows(prediction, model)
    if model.dynamics.state[:2] == ("x", "y"):
        SequenceTubes(calibrator).rows(actions, np.arange(2))
        pose, first = np.zeros((1, 3)), np.zeros(1, np.int64)
        windows = Windows.at(states_of(pose, pose, np.zeros((1, model.history_width))), first)
        windows.follow(model.predictor, actions[:1], (pose, pose), prediction.latent[None], first)
        if model.settings.terrain.has_camera:
            with contextlib.suppress(OcularError):  # Then no terrain is graded either.
                stopping_distances(model, 1, [0.1])
