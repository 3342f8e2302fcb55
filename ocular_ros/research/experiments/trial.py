"""One closed-loop run in-process: simulator, calibrator and planner, wired as the nodes are."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.calibrator import Calibrator
from ocular_ros.model.model import Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.planning.pilot import Pilot
from ocular_ros.planning.supervisor import CalibratorState, Supervisor
from ocular_ros.readings import SECOND
from ocular_ros.research.experiments.tube_audit import TubeAuditor
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.research.sim.referee import Referee
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import World
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.stream import Recorder


class Trial(NamedTuple):
    """How a run went."""

    outcome: str
    """`success`, `collision` or `timeout`."""
    steps: int
    transitions: Transitions
    tube_hits: Ints
    """Horizon steps x 3, as `TubeAuditor.hits`."""
    fallback: float
    """The share of the executed commands whose answer was the fallback."""


def relay(calibrator: Calibrator, supervisor: Supervisor, now: float) -> None:
    """Tell `supervisor` what the calibrator node would publish, if anything."""
    stream = calibrator.stream
    if stream.odometry:
        stamp, supervisor.widening = stream.odometry.stamp, calibrator.tracking.widening
        state = CalibratorState(stamp, stream.status_at(stamp), stream.faults.kinds)
        supervisor.add_calibrator_state(state, now)
        supervisor.add_grid(stream.mapper.terrain.grid, now)


def run_trial(
    world: World,
    robot: Robot,
    model: Model,
    settings: Settings,
    seed: int,
    delay_steps: int = 0,
    as_in_paper: bool = False,
    audit_tube: bool = False,
) -> Trial:
    """Drive through the world's goals. `as_in_paper` lets xi shrink a tube, and tracks nothing."""
    simulator, recorder = Simulator(world, robot, seed), Recorder(settings)
    statuses: list[int] = []
    calibrator = Calibrator(
        model, settings, lambda answer: statuses.append(answer.gaussians.status[0]), recorder.add
    )
    if as_in_paper:
        calibrator.use(calibrator.model, tracked=False)
    pilot = Pilot(model, settings, seed, may_shrink=as_in_paper, heading=face_travel)
    pilot.set_goals(world.goals)
    referee, stream, supervisor = Referee(world), calibrator.stream, pilot.supervisor
    held: Floats = np.zeros(2)
    on_the_way = deque([held] * delay_steps)
    auditor = TubeAuditor(calibrator.model)
    while not referee.outcome:
        simulator.observe(stream)
        now, grid = simulator.stamp / SECOND, stream.mapper.terrain.grid
        supervisor.add_odometry(simulator.odometry, now)
        relay(calibrator, supervisor, now)
        sent = pilot.tick(now).command
        held = held if sent is None else sent
        on_the_way.append(held)
        command = on_the_way.popleft()
        stream.add_command(command)
        if audit_tube:
            auditor.add(simulator.odometry, grid, stream.history.row(), command)
        simulator.step(command)
        referee.judge_step(simulator.pose, simulator.twist)
    fallback = float(np.mean(np.array(statuses) >= Status.STALE_IMAGES))
    return Trial(referee.outcome, referee.steps, recorder.result(), auditor.hits, fallback)
