"""What the robot and the calibrator tell a planner or a guard."""

import time
from typing import Any

from ocular_ros.messages import cdr
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.gaussians import table_from, widening_from
from ocular_ros.messages.grids import grid_from
from ocular_ros.nodes.following import Agreement
from ocular_ros.nodes.subscriptions import Input, Received
from ocular_ros.planning.depth_map import DEPTH_INPUTS, DepthMap
from ocular_ros.planning.driver import Driver
from ocular_ros.planning.supervisor import CalibratorState
from ocular_ros.status import Fault, Status

_TRANSFORMS = ("tf_static", "tf")


class DriverInputs:
    """Subscribe to `topics`, and give `take` each of their messages."""

    def __init__(self, driver: Driver) -> None:
        settings, names = driver.settings, driver.settings.topics
        self._agreement, self._widening = Agreement(), driver.supervisor.widening
        self._odometry, self._calibrators_base = BaseOdometry(settings.odometry), ""
        self._depth = None if settings.terrain.has_camera else DepthMap(settings)
        self.topics = {
            "gaussians": Input("ocular/gaussians", (cdr.POINT_CLOUD,)),
            "widening": Input("ocular/widening", (cdr.POINT_CLOUD,), depth=1),
            "tf_static": Input(names.tf_static, (cdr.TF,), depth=100, takes_latched=True),
            "tf": Input(names.tf, (cdr.TF,), depth=100, is_wanted=self._wants_tf),
            "odom": Input(names.odom, (cdr.ODOMETRY,), depth=100),
        }
        if not self._depth:
            self.topics["terrain"] = Input("ocular/terrain", (cdr.OCCUPANCY_GRID,), depth=1)
        for name in DEPTH_INPUTS if self._depth else ():
            latched = name in cdr.MAY_BE_SENT_ONCE
            self.topics[name] = Input(getattr(names, name), cdr.INPUT_TYPES[name], 1, latched)

    @property
    def frames(self) -> tuple[str, str]:
        """The fixed frame and the base frame."""
        return self._odometry.frames

    def take(self, driver: Driver, message: Received, is_loading: bool) -> None:
        """Pass a message on to `driver`. `is_loading` tells that another model is on its way.

        Raises:
            OcularError: The message cannot be used.
        """
        (name, typename, raw), supervisor, now = message, driver.supervisor, time.monotonic()
        if self._depth and self._depth.feed.wants(name) and (grid := self._depth.push(*message)):
            driver.add_grid(grid, now)
        if name in DEPTH_INPUTS:
            return
        decoded = cdr.decode(raw, typename)
        if name == "odom":
            supervisor.add_odometry(self._odometry.read(decoded), now)
        elif name in _TRANSFORMS:
            self._odometry.add_transforms(decoded, moving=name == "tf")
        elif name == "terrain":
            self._odometry.follow(decoded.header.frame_id)
            driver.add_grid(grid_from(decoded), now)
        elif name == "widening":
            self._widening = widening_from(decoded)
        else:
            self._take_row(driver, decoded, now)
        # A new model starts its tracking afresh, which says nothing of the one still in use.
        if self._agreement.is_exact and not is_loading:
            supervisor.widening = self._widening

    def objections(self) -> dict[str, str]:
        """Reasons to stop that show only in the topics; empty where there is none."""
        rows, widening = self.topics["gaussians"], self.topics["widening"]
        theirs, ours = self._calibrators_base, self.frames[1]
        found = dict.fromkeys(("calibrators", "widening", "frame"), "")
        if rows.publishers > 1:
            found["calibrators"] = f"{rows.publishers} calibrators publish on {rows.topic}"
        if rows.publishers and not widening.publishers:  # Its tubes would never widen.
            found["widening"] = f"nothing publishes on {widening.topic}: remap it like {rows.topic}"
        if self.topics["odom"].received and theirs not in ("", ours):
            found["frame"] = f"the calibrator's base frame is {theirs!r}, not {ours!r}"
        return found

    def silences(self) -> dict[str, str]:
        """What the supervisor is to say when each input falls silent."""
        topics = {name: each.topic for name, each in self.topics.items()}
        if self._depth:
            cause = self._depth.problem or f"it needs {topics['depth']} and {topics['camera_info']}"
            no_map = f"the model has no camera, and no depth has come to find obstacles in: {cause}"
        else:
            no_map = f"the calibrator is silent on {topics['terrain']}"
        return {
            "odom": f"{topics['odom']} is silent, not finite or its stamp stands still",
            "gaussians": f"the calibrator is silent on {topics['gaussians']}",
            "terrain": no_map,
        }

    def _wants_tf(self) -> bool:
        return self._odometry.wants_tf or bool(self._depth and self._depth.feed.wants("tf"))

    def _take_row(self, driver: Driver, message: Any, now: float) -> None:
        model, supervisor, table = driver.rollouts.model, driver.supervisor, table_from(message)
        supervisor.objections["model"] = "the calibrator answers with another model"
        if not self._agreement.accepts(table, model, now):
            return
        (row,), self._calibrators_base = table, message.header.frame_id
        levels = float(row["alpha"]), float(row["confidence"])
        if levels != (model.settings.alpha, model.settings.confidence):
            driver.use(model.at(*levels))
        status, fault = Status(int(row["status"])), Fault(int(row["fault"]))
        supervisor.add_calibrator_state(CalibratorState(cdr.stamp_of(message), status, fault), now)
        del supervisor.objections["model"]
