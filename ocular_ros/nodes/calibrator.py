"""The `ocular` lifecycle node."""

import time

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from ocular_ros.calibrator import Calibrator, Prediction
from ocular_ros.errors import OcularError
from ocular_ros.installed import model_folder
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.interface import CALIBRATOR_REQUESTS
from ocular_ros.model.folder import load
from ocular_ros.model.model import Model
from ocular_ros.nodes.diagnostics import ERROR, WARN, Diagnostics, Report, describe
from ocular_ros.nodes.health import Health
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
_QUEUE_DEPTHS = {"odom": 300, "depth": 5, "semantic_segmentation": 5}
_USUAL_QUEUE_DEPTH = 100
_CHANGED_IN_PLACE = {"alpha", "confidence", "monitor", "model"}


class CalibratorNode(Stoppable, LifecycleNode):  # type: ignore[misc]
    """Configuring loads and compiles; only an active node subscribes and has publishers."""

    def __init__(self) -> None:
        super().__init__("ocular", automatically_declare_parameters_from_overrides=True)
        self._model: Model | None = None
        self._inputs: Subscriptions | None = None
        self._failure = ""
        self._newest_odometry: tuple[Odometry | None, float] = (None, 0.0)
        self._diagnostics = Diagnostics(self)
        refuse_invalid_transitions(self)
        create_steady_timer(self, 1.0, self._report)
        self.parameters = Parameters(self, self._apply, without=("planner", "simulator"))
        if self.parameters.settings.autostart:
            for trigger in (self.trigger_configure, self.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    raise OcularError(self._failure)

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        """Load the model, and run made-up data through everything so that it is compiled."""
        settings = self.parameters.settings
        try:
            model = load(model_folder(settings.model))
            warm_up(model, settings)
        except Exception as error:
            return self._fail(error)
        self._model, self._failure = model, ""
        self.parameters.show(settings.bound_to(model.settings))
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        """Subscribe, with an empty map."""
        assert self._model is not None
        self._outputs = Outputs(self)
        try:
            self._subscribe(Calibrator(self._model, self.parameters.settings, self._on_prediction))
        except Exception as error:
            self._outputs.destroy()
            return self._fail(error)
        self._failure = ""
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        """Leave the topics, so that another calibrator can take them over."""
        if self._inputs:
            self._outputs.destroy()
        self._unsubscribe()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: object) -> TransitionCallbackReturn:
        """Release the model."""
        self._model = None
        return self.on_deactivate(state)

    on_shutdown = on_cleanup

    def on_exception(self, error: Exception) -> None:
        """Report it and go on: whatever it cut short shows as a fallback or as silence."""
        self._diagnostics.note_exception(error)

    def _fail(self, error: Exception) -> TransitionCallbackReturn:
        """Keep the cause, which rclpy would swallow without a word."""
        self._failure = describe(error)
        self.get_logger().error(self._failure)
        return TransitionCallbackReturn.FAILURE

    def _on_messages(self, messages: list[Received]) -> None:
        """Feed the stream. Of masks that queued up, the newest wins."""
        stream, before = self._feed.stream, self._feed.stream.faults.kinds
        self._expire_odometry()
        masks = [each for each in messages if each.name == "semantic_segmentation"]
        requests = []
        for message in messages:
            try:
                if message.name in CALIBRATOR_REQUESTS:
                    requests.append(message)
                elif message.name == "semantic_segmentation" and message is not masks[-1]:
                    stream.dropped["frame overtaken by a newer one"] += 1
                else:
                    self._feed.push(*message)
            except Exception as error:  # The messages behind it still count.
                self.on_exception(error)
        self._expire_odometry()
        if stream.odometry:
            self._outputs.publish_grids(stream.odometry.stamp, self._calibrator.tracking.widening)
        if stream.faults.kinds & ~before:
            self._report()
        if requests:
            self._requests.answer(requests)

    def _expire_odometry(self) -> None:
        """Odometry is fresh only while its stamp advances."""
        stream, (known, advanced_at) = self._feed.stream, self._newest_odometry
        if stream.odometry and stream.odometry is not known:
            self._newest_odometry = (stream.odometry, time.monotonic())
        elif time.monotonic() - advanced_at > _ODOMETRY_TIMEOUT:
            stream.expire_odometry()

    def _report(self) -> None:
        if self._inputs:
            reports = self._health.reports() | {"outputs": self._outputs.report()}
        else:
            level = ERROR if self._failure else WARN
            reports = {"inputs": Report(level, self._failure or "not active", {})}
        self._diagnostics.publish(reports)

    def _unsubscribe(self) -> None:
        if self._inputs:
            self._inputs.destroy()
        self._inputs = None

    def _subscribe(self, calibrator: Calibrator) -> None:
        self._unsubscribe()
        self._calibrator, self._feed = calibrator, Feed(calibrator.stream)
        self._outputs.use(calibrator.model, self._feed)
        topics = calibrator.stream.settings.topics
        inputs = {
            name: Input(
                getattr(topics, name),
                cdr.INPUT_TYPES[name],
                _QUEUE_DEPTHS.get(name, _USUAL_QUEUE_DEPTH),
                takes_latched=name in cdr.MAY_BE_SENT_ONCE,
            )
            for name in self._feed.inputs
        }
        inputs |= {
            name: Input(name, (each.typename,)) for name, each in CALIBRATOR_REQUESTS.items()
        }
        self._health = Health(calibrator, self._feed, inputs)
        self._requests = Requests(calibrator, self._outputs)
        self._inputs = Subscriptions(self, inputs, self._on_messages)
        self.get_logger().info(
            f"active: {calibrator.model.method}, {len(calibrator.model.leaves)} leaves"
        )

    def _apply(self, settings: Settings) -> None:
        """Take new settings whole or not at all. The map survives if it still means the same."""
        if self._model is None:
            return
        # Setting `model` to the folder that it already names reads that folder again.
        before = self.parameters.settings
        keeps_model = settings.model == before.model and settings != before
        model = self._model if keeps_model else load(model_folder(settings.model))
        calibrator = Calibrator(model, settings, self._on_prediction)
        self._model = model
        if not self._inputs:
            return
        old, new = (
            each.stream.settings.model_dump(exclude=_CHANGED_IN_PLACE)
            for each in (self._calibrator, calibrator)
        )
        if old == new:
            self._calibrator.use(calibrator.model, settings.monitor.enabled)
            self._outputs.use(calibrator.model, self._feed)
        else:
            self._subscribe(calibrator)

    def _on_prediction(self, prediction: Prediction) -> None:
        self._outputs.publish_tick(prediction)
        self._health.statuses[int(prediction.gaussians.status[0])] += 1
