"""The `ocular` lifecycle node."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from ocular_ros.calibrator import Calibrator, Prediction
from ocular_ros.errors import OcularError
from ocular_ros.learning.guess import Guess
from ocular_ros.learning.keeper import Keeper
from ocular_ros.learning.start import start_from
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed, needed_inputs, optional_inputs
from ocular_ros.messages.interface import CALIBRATOR_REQUESTS
from ocular_ros.model.model import PRESET, Model
from ocular_ros.nodes.calibration_drive import DriveService
from ocular_ros.nodes.diagnostics import ERROR, WARN, Diagnostics, Report, describe
from ocular_ros.nodes.health import Health
from ocular_ros.nodes.learning import Learning
from ocular_ros.nodes.level_frame import LevelFrame
from ocular_ros.nodes.lifecycle import refuse_invalid_transitions
from ocular_ros.nodes.outputs import Outputs
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.requests import Requests
from ocular_ros.nodes.spinning import Stoppable, create_steady_timer
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.nodes.warm_up import warm_up
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings

_ODOMETRY_TIMEOUT = 0.5
"""Seconds, as `planner.input_timeout` is by default."""
_PICTURES = ("semantic_segmentation", "rgb")
_QUEUE_DEPTHS = {"odom": 300, "depth": 5} | dict.fromkeys(_PICTURES, 5)
"""A stall must lose no odometry, while of the large images only the newest are wanted."""
_USUAL_QUEUE_DEPTH = 100
_CHANGED_IN_PLACE = {"alpha", "confidence", "monitor", "model", "learning"}
"""The settings that the running calibrator and its map survive."""
_MOST_SENT_ONCE = 100


class CalibratorNode(Stoppable, LifecycleNode):  # type: ignore[misc]
    """Configuring loads and compiles; only an active node subscribes and has publishers."""

    def __init__(self) -> None:
        super().__init__("ocular", automatically_declare_parameters_from_overrides=True)
        self._model: Model | None = None
        self._inputs: Subscriptions | None = None
        self._failure, self._has_ticked = "", False
        self._newest_odometry: tuple[Odometry | None, float] = (None, 0.0)
        self._diagnostics, self._learning = Diagnostics(self), Learning(self)
        self._colour_thread = ThreadPoolExecutor(1, "colour")
        self._level_frame = LevelFrame(self)
        self._drive = DriveService(
            self, self._learning, lambda: self._calibrator if self._inputs else None
        )
        refuse_invalid_transitions(self)
        create_steady_timer(self, 1.0, self._report)
        self.parameters = Parameters(self, self._apply, without=("planner", "simulator"))
        if self.parameters.settings.autostart:
            for trigger in (self.trigger_configure, self.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    raise OcularError(self._failure)

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        """Load the model, and run made-up data through everything so that it is compiled."""
        settings = self._learning.settings = self.parameters.settings
        self._guess = Guess(settings.topics.semantic_segmentation)
        try:
            Keeper.check(settings)
            model, kept = start_from(settings, self._guess)
            warm_up(model, settings)
        except Exception as error:
            return self._fail(error)
        self._model, self._failure = model, ""
        self._learning.begin(kept)
        self.parameters.show(settings.bound_to(model.settings))
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        """Subscribe, with an empty map."""
        assert self._model is not None
        self._outputs = Outputs(self)
        try:
            self._subscribe(self._new_calibrator(self._model, self.parameters.settings))
        except Exception as error:
            self._outputs.destroy()
            return self._fail(error)
        self._failure = ""
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        """Leave the topics, so that another calibrator can take them over."""
        self._drive.stop("the calibrator is no longer active")
        if self._inputs:
            self._outputs.destroy()
        self._unsubscribe()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: object) -> TransitionCallbackReturn:
        """Save what was learned, and release the model."""
        self._model = None
        self._learning.close()
        return self.on_deactivate(state)

    on_shutdown = on_cleanup

    def on_stop(self) -> bool:
        """End any calibration drive, and save what was learned."""
        self._drive.stop("the calibrator is shutting down")
        self._learning.close()
        return True

    def on_exception(self, error: Exception) -> None:
        """Report it and go on: whatever it cut short shows as a fallback or as silence."""
        self._drive.stop(self._diagnostics.note_exception(error))

    def _fail(self, error: Exception) -> TransitionCallbackReturn:
        """Keep the cause, which rclpy would swallow without a word."""
        self._failure = describe(error)
        self.get_logger().error(self._failure)
        return TransitionCallbackReturn.FAILURE

    def _on_messages(self, messages: list[Received]) -> None:
        """Feed the stream. Of masks that queued up, the newest wins."""
        stream, before = self._feed.stream, self._feed.stream.faults.kinds
        self._expire_odometry()
        masks = [each for each in messages if each.name in _PICTURES]
        requests = []
        for message in messages:
            try:
                if message.name in CALIBRATOR_REQUESTS:
                    requests.append(message)
                elif message.name in _PICTURES and message is not masks[-1]:
                    stream.dropped["frame overtaken by a newer one"] += 1
                else:
                    self._push(message)
            except Exception as error:  # The messages behind it still count.
                self.on_exception(error)
        self._expire_odometry()
        if stream.odometry:
            self._outputs.publish_grids(stream.odometry.stamp, self._calibrator.tracking.widening)
        if stream.faults.kinds & ~before:
            self._report()
        if requests:
            self._requests.answer(requests)
        if self._has_ticked or not stream.odometry:  # Now the next command is farthest off.
            self._has_ticked = False
            self._learn()

    def _push(self, message: Received) -> None:
        if self._feed.wants(message.name):
            self._feed.push(*message)
        if self._is_guessing:
            self._guess.add(*message, time.monotonic_ns())
            if message.name == "tf_static":
                self._transforms.append(message)
            elif message.name in cdr.MAY_BE_SENT_ONCE:
                self._sent_once[message.name] = message

    def _learn(self) -> None:
        calibrator, settings = self._calibrator, self.parameters.settings
        if self._learning.step():
            self._show_model()
        census = calibrator.stream.mapper.census
        if self._guess.has_news and (
            revision := self._guess.revise(settings, calibrator.model, census)
        ):
            if revision.is_other_robot:
                self._learning.begin(None)
                self._run(self._new_calibrator(revision.model, settings))
                for message in (*self._transforms, *self._sent_once.values()):
                    if self._feed.wants(message.name):
                        self._feed.push(*message)
            else:
                calibrator.use_classes(revision.model, settings)
                self._show_model()
            self.parameters.show(self._calibrator.stream.settings)

    def _expire_odometry(self) -> None:
        """Odometry is fresh only while its stamp advances."""
        stream, (known, advanced_at) = self._feed.stream, self._newest_odometry
        if stream.odometry and stream.odometry is not known:
            self._newest_odometry = (stream.odometry, time.monotonic())
        elif time.monotonic() - advanced_at > _ODOMETRY_TIMEOUT:
            stream.expire_odometry()

    def _report(self) -> None:
        if self._inputs:
            self._level_frame.update(self._feed.base, self._sources["tf_static"].topic)
            reports = self._health.reports() | {"outputs": self._outputs.report()}
            reports |= self._learning.report() | self._drive.report()
        else:
            level = ERROR if self._failure else WARN
            reports = {"inputs": Report(level, self._failure or "not active", {})}
        self._diagnostics.publish(reports)

    def _unsubscribe(self) -> None:
        if self._inputs:
            self._inputs.destroy()
        self._inputs = None

    def _new_calibrator(self, model: Model, settings: Settings) -> Calibrator:
        return Calibrator(replace(model, is_learning=False), settings, self._on_prediction)

    def _subscribe(self, calibrator: Calibrator) -> None:
        """With no model, it listens for whatever kind of robot may turn out to be there."""
        self._unsubscribe()
        given, bound = self._learning.settings, calibrator.stream.settings
        self._is_guessing = Guess.is_needed(given)
        self._transforms: deque[Received] = deque(maxlen=_MOST_SENT_ONCE)
        self._sent_once: dict[str, Received] = {}
        needed = needed_inputs(bound, calibrator.model.dynamics.command_input)
        self._sources = {
            name: Input(
                getattr(bound.topics, name),
                cdr.INPUT_TYPES[name],
                _QUEUE_DEPTHS.get(name, _USUAL_QUEUE_DEPTH),
                takes_latched=name in cdr.MAY_BE_SENT_ONCE,
            )
            for name in (*optional_inputs(bound), *Guess.inputs(given, needed))
        }
        self._sources["tf"].is_wanted = lambda: self._feed.wants("tf")
        self._sources |= {
            name: Input(name, (each.typename,)) for name, each in CALIBRATOR_REQUESTS.items()
        }
        self._run(calibrator)
        self._inputs = Subscriptions(self, self._sources, self._on_messages)

    def _run(self, calibrator: Calibrator) -> None:
        self._calibrator, self._feed = calibrator, Feed(calibrator.stream)
        calibrator.stream.mapper.colour.executor = self._colour_thread
        self._learning.attach(calibrator)
        self._health = Health(calibrator, self._feed, self._sources)
        self._requests = Requests(calibrator, self._outputs)
        self._show_model()
        model = calibrator.model
        camera = "with" if model.settings.terrain.has_camera else "without"
        self.get_logger().info(
            f"active: no model, for a {model.settings.dynamics.model} {camera} a camera"
            if model.method == PRESET
            else f"active: {model.method}, {len(model.leaves)} leaves"
        )

    def _show_model(self) -> None:
        self._model = self._calibrator.model
        self._outputs.use(self._model, self._feed)

    def _apply(self, settings: Settings) -> None:
        """Take new settings whole or not at all. The map survives if it still means the same."""
        if self._model is None:
            return
        Keeper.check(settings)
        groups = {name.partition(".")[0] for name in self.parameters.changing}
        # Setting `model` to the folder that it already names reads that folder again.
        starts_again = (
            "model" in groups
            or (settings.learns and self._learning.store is None)
            or (self._model.method == PRESET and not groups <= _CHANGED_IN_PLACE)
        )
        model, kept = start_from(settings, self._guess) if starts_again else (self._model, None)
        calibrator = self._new_calibrator(model, settings)
        if starts_again:
            self._learning.begin(kept)
        before, self._model, self._learning.settings = self._learning.settings, model, settings
        if not self._inputs:
            return
        old, new = (
            each.stream.settings.model_dump(exclude=_CHANGED_IN_PLACE)
            for each in (self._calibrator, calibrator)
        )
        modes = {(each.learns, Guess.is_needed(each)) for each in (before, settings)}
        if old != new or len(modes) > 1:
            self._subscribe(calibrator)
            return
        self._calibrator.use(
            replace(calibrator.model, is_learning=settings.learns), settings.monitor.enabled
        )
        if starts_again:
            self._learning.attach(self._calibrator)
        self._show_model()

    def _on_prediction(self, prediction: Prediction) -> None:
        self._outputs.publish_tick(prediction)
        self._has_ticked = True
        self._health.statuses[int(prediction.gaussians.status[0])] += 1
