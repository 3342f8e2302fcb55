"""What a calibrator starts from: a model folder, or no model and a guess at the robot."""

from ocular_ros.installed import model_folder
from ocular_ros.learning.guess import Guess
from ocular_ros.model.folder import load, load_transitions
from ocular_ros.model.model import Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings


def start_from(settings: Settings, guess: Guess) -> tuple[Model, Transitions | None]:
    """The first model; and for one that is to learn, the transitions that its folder keeps.

    Raises:
        OcularError: The folder or the dynamics cannot be used.
    """
    if not settings.model:
        return guess.preset(settings), None
    model = load(folder := model_folder(settings.model))
    if not settings.learns:
        return model, None
    guess.listed = model.settings.classes.obstacles
    return model.with_more_classes(settings.classes.distinct), load_transitions(folder, model)
