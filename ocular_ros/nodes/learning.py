"""The calibrator's learning: its worker, its store, saving, and what it reports."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.task import Future as RosFuture
from std_srvs.srv import Trigger

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.learning.keeper import Keeper
from ocular_ros.learning.learner import Learner
from ocular_ros.learning.store import Store
from ocular_ros.learning.worker import Worker
from ocular_ros.model.folder import save_or_rescue
from ocular_ros.model.model import PRESET, Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.nodes.diagnostics import OK, WARN, Report, describe
from ocular_ros.nodes.spinning import create_steady_timer
from ocular_ros.settings import Settings
from ocular_ros.stream import Recorder

_POLL_SECONDS = 0.05


class Learning:
    """What was learned outlives any one calibrator, until `begin` is called again."""

    def __init__(self, node: Node) -> None:
        self._node, self._worker, self._keeper = node, Worker(), Keeper()
        self._saver = ThreadPoolExecutor(1)
        self.learner: Learner | None = None
        self.store: Store | None = None
        self._kept: Transitions | None = None
        self._learned: Model | None = None
        self.settings = Settings()
        self._saved_to = "nowhere yet"
        # While it waits, the callback would hold the default group, and so all other callbacks.
        group = MutuallyExclusiveCallbackGroup()
        node.create_service(Trigger, "~/save", self._on_save, callback_group=group)

    def begin(self, kept: Transitions | None) -> None:
        """Save what was learned so far, and start again from the transitions `kept`."""
        if self._learned and self.settings.learning.save_to:
            self._log_saving(self._start_saving(is_last_chance=True))
        self.learner = self.store = self._learned = None
        self._kept, self._keeper = kept, Keeper()

    def attach(self, calibrator: Calibrator) -> None:
        """Learn from this calibrator, if the settings ask for it."""
        self.learner, self._calibrator = None, calibrator
        if not self.settings.learns:
            return
        if self.store is None:
            rows = (
                self._kept
                if self._kept is not None
                else Recorder(calibrator.stream.settings).result()
            )
            self.store, self._kept = (
                Store(rows, calibrator.model.dynamics, self.settings.learning.capacity),
                None,
            )
        self.learner = Learner(calibrator, self.store, self._worker.submit)

    def step(self) -> bool:
        """Call it after a tick. Returns whether the calibrator now runs a newly learned model."""
        if not self.learner:
            return False
        self.learner.store.capacity = self.settings.learning.capacity
        if (swapped := self.learner.step()) or self._learned:
            self._learned = self._calibrator.model
        return swapped

    def close(self) -> None:
        """Save, and end the worker."""
        self._worker.close()
        self.begin(None)

    def report(self) -> dict[str, Report]:
        """Its part of the diagnostics, while it is enabled."""
        if not (learner := self.learner):
            return {}
        model, rows = self._calibrator.model, learner.store.rows
        seconds = np.bincount(rows.terrain[rows.status == 0], minlength=256) * model.dynamics.dt
        values = {
            "activity": learner.activity,
            "fits": learner.fits,
            "models taken": learner.swaps,
            **{
                f"seconds on {name}": f"{seconds[code]:.0f}"
                for code, name in model.terrain_names.items()
                if seconds[code]
            },
            "saved to": self._saved_to,
        }
        if learner.problem:
            return {"learning": Report(WARN, f"not learning: {learner.problem}", values)}
        if model.method == PRESET:
            return {"learning": Report(WARN, "not yet calibrated: drive the robot", values)}
        unsaved = "" if self.settings.learning.save_to else "; set learning.save_to to keep it"
        return {"learning": Report(OK, f"learning{unsaved}", values)}

    def _start_saving(self, is_last_chance: bool = False) -> Future[str]:
        save_to, model, keeper = self.settings.learning.save_to, self._learned, self._keeper
        rows = self.store.rows if self.store else None

        def save() -> str:
            if not save_to:
                raise OcularError("learning.save_to is empty: set it to a folder")
            if model is None or rows is None:
                raise OcularError("nothing has been learned yet")

            def write(path: Path) -> None:
                self._saved_to = str(keeper.save(str(path), model, rows))

            if is_last_chance:
                save_or_rescue(write, Path(save_to))
            else:
                write(Path(save_to))
            return f"saved to {self._saved_to}"

        return self._saver.submit(save)

    def _log_saving(self, saving: Future[str]) -> tuple[bool, str]:
        """Wait for it, and say how it went."""
        try:
            self._node.get_logger().info(words := saving.result())
        except Exception as error:
            self._node.get_logger().error(words := f"not saved: {describe(error)}")
            return False, words
        return True, words

    async def _on_save(self, _: object, response: Trigger.Response) -> Trigger.Response:
        """Ticks go on while the folder is written."""
        saving, done = self._start_saving(), RosFuture(executor=self._node.executor)

        def poll() -> None:
            if saving.done() and not done.done():
                done.set_result(None)

        timer = create_steady_timer(self._node, _POLL_SECONDS, poll)
        await done
        self._node.destroy_timer(timer)
        response.success, response.message = self._log_saving(saving)
        return response
