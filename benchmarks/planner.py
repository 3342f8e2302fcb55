"""The MPPI step and the whole planner tick of a moving robot, against pytorch_mppi."""

import time

import numpy as np
import torch
from pytorch_mppi import MPPI

from benchmarks.common import ROBOT, compare, side_by_side
from benchmarks.torch_planner import TorchProblem
from ocular_ros.installed import shipped_model
from ocular_ros.model.folder import load
from ocular_ros.planning.pilot import Pilot
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Simulator
from ocular_ros.settings.planner import PlannerSettings
from ocular_ros.stream import Stream


def run() -> None:
    """Two problem sizes."""
    torch.set_num_threads(1)
    for samples, horizon in ((2048, 30), (1000, 56)):
        _compare(PlannerSettings(samples=samples, horizon=horizon))


def _compare(settings: PlannerSettings) -> None:
    world, name = world_named("random77"), f"{settings.samples}x{settings.horizon}"
    simulator, stream = Simulator(world, ROBOT, 77), Stream(ROBOT.settings)
    robot = ROBOT.settings.model_copy(update={"planner": settings})
    pilot = Pilot(load(shipped_model()), robot, heading=face_travel)
    pilot.set_goals(world.goals)
    ticks = []
    while len(ticks) < 20 or len(pilot.goals) > 1:
        simulator.observe(stream)
        start = time.perf_counter()
        decision = pilot.drive(simulator.odometry, stream.mapper.terrain.grid)
        ticks.append(time.perf_counter() - start)
        simulator.step(decision.command)
    scene, rollouts = pilot.scene(), pilot.rollouts
    problem = TorchProblem(rollouts, scene, settings)
    _check_same_costs(pilot, problem, scene, settings)
    limit, sizes = torch.full((2,), 1.5), (torch.eye(2) / 4, settings.samples, settings.horizon)
    same = MPPI(
        problem.dynamics,
        problem.cost,
        13,
        *sizes,
        u_min=-limit,
        u_max=limit,
        step_dependent_dynamics=True,
    )
    a, b = (
        torch.tensor(each.T, dtype=torch.float32)
        for each in (rollouts.model.dynamics.A, rollouts.model.dynamics.B)
    )
    bare = MPPI(
        lambda s, u: s @ a + u @ b,
        lambda s, _: s[:, :2].norm(dim=1),
        4,
        *sizes,
        u_min=-limit,
        u_max=limit,
    )
    step, theirs, theirs_bare = side_by_side(
        lambda: pilot.mppi.step(scene),
        lambda: same.command(problem.start),
        lambda: bare.command(torch.ones(4)),
        repeats=10,
    )
    tick = float(np.mean(ticks[5:]))
    compare(f"step {name}, same dynamics and costs", step, theirs, 5)
    compare(f"whole tick {name}, against that step", tick, theirs, 2)
    compare(f"whole tick {name}, against no map or tree", tick, theirs_bare)


def _check_same_costs(
    pilot: Pilot, problem: TorchProblem, scene: object, settings: PlannerSettings
) -> None:
    actions = np.random.default_rng(0).uniform(-1, 1, (settings.horizon, 2, 200)).astype(np.float32)
    pilot.mppi.reset()
    terms = pilot.mppi.score(actions, scene)[1]
    ours = sum(term for name, term in terms.items() if name not in ("blindness", "straightness"))
    state, theirs = problem.start.repeat(200, 1), 0
    for step, action in enumerate(torch.tensor(actions)):
        state = problem.dynamics(state, action.T, step)
        theirs += problem.cost(state, action.T, step)
    theirs[state[:, 9] > 0] = torch.inf
    # A rollout on the edge of a cell may fall to either side of it.
    assert np.mean(np.isclose(ours, theirs.numpy(), rtol=0.01)) > 0.95
