"""The `ocular` lifecycle node."""

import time

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.installed import model_folder
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.gaussians import candidates_from
from ocular_ros.messages.interface import CALIBRATOR_REQUESTS
from ocular_ros.model.folder import load
from ocular_ros.model.model import Model
from ocular_ros.model.regions import Prediction
from ocular_ros.nodes.displays import ERROR, WARN, Diagnostics, Report
from ocular_ros.nodes.health import Health
from ocular_ros.nodes.inbox import Inbox, Input, Letter
from ocular_ros.nodes.outputs import Outputs
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.warm_up import warm_up
from ocular_ros.settings import Settings

_ODOMETRY_TIMEOUT = 0.5
_QUEUE_DEPTHS = {"odom": 300, "depth": 5, "semantic_segmentation": 5, "tf_static": 100}
_CHANGED_IN_PLACE = {"alpha", "confidence", "monitor", "model"}


class CalibratorNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads and compiles; only an active node subscribes."""

    def __init__(self) -> None:
        super().__init__("ocular", automatically_declare_parameters_from_overrides=True)
        self._model: Model | None = None
        self._active = False
        self._failure = ""
        self._inbox = Inbox(self, {})
        self._outputs, self._diagnostics = Outputs(self), Diagnostics(self)
        self._report_due = 0.0
        self.parameters = Parameters(self, self._apply, without=("planner", "simulator"))
        if self.parameters.settings.autostart:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise OcularError(self._failure or "the node could not be configured")
            self.trigger_activate()

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        """Load the model, and run made-up data through everything so that it is compiled."""
        settings = self.parameters.settings
        try:
            model = load(model_folder(settings.model))
            warm_up(model, settings)
        except OcularError as error:
            self._failure = str(error)
            self.get_logger().error(self._failure)
            return TransitionCallbackReturn.FAILURE
        self._model, self._failure = model, ""
        self.parameters.show(settings.bound_to(model.settings))
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        """Subscribe, with an empty map."""
        if self._model:
            self._listen(Calibrator(self._model, self.parameters.settings, self._on_prediction))
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        """Unsubscribe."""
        self.wind_down()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        """Release the model."""
        self.wind_down()
        self._model = None
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def work(self, timeout: float) -> None:
        """Feed what has arrived to the stream. Of masks that queued up, the newest wins."""
        if not self._active:
            time.sleep(timeout)
            return
        stream = self._feed.stream
        # While commands keep coming, no held one can fall due, so odometry can wait for them.
        commanded_at = self._inbox.inputs[stream.dynamics.command_input].heard_at
        if (patience := commanded_at + 1.2 * stream.dynamics.dt - time.monotonic()) > 0:
            letters = self._inbox.receive(min(timeout, patience), ("camera_info", "odom"))
        else:
            letters = self._inbox.receive(timeout, ("camera_info",))
        masks = [letter for letter in letters if letter.name == "semantic_segmentation"]
        for letter in letters:
            if letter.name in CALIBRATOR_REQUESTS:
                self._answer(letter)
            elif letter.name == "semantic_segmentation" and letter is not masks[-1]:
                stream.dropped["frame overtaken by a newer one"] += 1
            else:
                self._feed.push(letter.name, letter.typename, letter.raw)
        if stream.odometry:
            self._outputs.publish_grids(stream.odometry.stamp)

    def keep_house(self) -> None:
        """Follow the publishers, notice silence, and report once a second."""
        now = time.monotonic()
        self._inbox.connect()
        if self._active and now - self._inbox.inputs["odom"].heard_at > _ODOMETRY_TIMEOUT:
            self._feed.stream.odometry = None
        if now >= self._report_due:
            self._report_due = now + 1
            idle = Report(ERROR if self._failure else WARN, self._failure or "not active", {})
            self._diagnostics.publish(self._health.reports() if self._active else {"inputs": idle})

    def wind_down(self) -> None:
        """Stop listening."""
        self._inbox.close()
        self._active = False

    def _listen(self, calibrator: Calibrator) -> None:
        self.wind_down()
        self._calibrator, self._feed = calibrator, Feed(calibrator.stream)
        self._outputs.use(calibrator.model, self._feed)
        topics = calibrator.stream.settings.topics
        inputs = {name: Input(name, (each.typename,)) for name, each in CALIBRATOR_REQUESTS.items()}
        for name in reversed(self._feed.inputs):
            depth = _QUEUE_DEPTHS.get(name, 10)
            inputs[name] = Input(
                getattr(topics, name), cdr.INPUT_TYPES[name], depth, name in cdr.MAY_BE_SENT_ONCE
            )
        self._inbox = Inbox(self, inputs)
        self._health, self._active = Health(calibrator, self._feed, self._inbox), True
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
        if not self._active:
            return
        old, new = (
            each.stream.settings.model_dump(exclude=_CHANGED_IN_PLACE)
            for each in (self._calibrator, calibrator)
        )
        if old == new:
            self._calibrator.use(calibrator.model, settings.monitor.enabled)
            self._outputs.use(calibrator.model, self._feed)
        else:
            self._listen(calibrator)

    def _on_prediction(self, prediction: Prediction) -> None:
        self._outputs.publish_tick(prediction)
        self._health.statuses[int(prediction.gaussians.status[0])] += 1

    def _answer(self, request: Letter) -> None:
        stream, problem = self._feed.stream, None
        try:
            cloud = cdr.decode(request.raw, request.typename)
            actions = candidates_from(cloud, len(stream.dynamics.action))
            if prediction := self._calibrator.what_if(actions):
                self._outputs.publish_candidates(prediction, cdr.stamp_of(cloud))
        except OcularError as error:
            problem = f"~/candidates: {error}"
        stream.faults.report("candidates", problem, certain=True)
