"""The planner's tick on a moving robot, against pytorch_mppi with the same network and costs."""

import numpy as np
import torch
from pytorch_mppi import MPPI

from benchmarks.common import ROBOT, compare, fitted, now, side_by_side, verdict
from benchmarks.torch_planner import SPARED, TOUCHING, TorchProblem
from ocular_ros.api import Pilot, Simulator, Stream, world_named
from ocular_ros.planning.costs import Scene
from ocular_ros.settings.planner import PlannerSettings

_WARM_TICKS, _PERIOD = 5, 1 / 20


def run() -> None:
    """The default size, and two larger ones."""
    for samples, horizon, target in ((256, 30, None), (1024, 30, 3), (4096, 50, None)):
        _compare(PlannerSettings(samples=samples, horizon=horizon), target)


@torch.inference_mode()
def _compare(settings: PlannerSettings, target: float | None) -> None:
    pilot, ticks = _drive_to_last_leg(settings)
    scene, name = pilot.scene(), f"{settings.samples}x{settings.horizon}"
    problem, limits = TorchProblem(pilot.rollouts, scene, settings), torch.tensor(pilot.limits)
    theirs = MPPI(
        problem.dynamics,
        lambda state, *_: state.new_zeros(len(state)),
        len(problem.start),
        torch.eye(2) / 4,
        settings.samples,
        settings.horizon,
        terminal_state_cost=problem.cost,
        u_min=limits[0].float(),
        u_max=limits[1].float(),
        step_dependent_dynamics=True,
    )
    step, baseline = side_by_side(
        lambda: pilot.mppi.step(scene), lambda: theirs.command(problem.start), repeats=4
    )
    _check_same_costs(pilot, problem, scene, settings)
    compare(f"{name}, the step of MPPI", step, baseline)
    compare(f"{name}, our whole tick against that step alone", ticks.mean(), baseline, target)
    if target:
        print(
            f"  the slowest of {len(ticks)} ticks: {1e3 * ticks.max():.1f} ms; target 20 Hz: "
            f"{verdict(ticks.max() < _PERIOD)}"
        )


def _drive_to_last_leg(settings: PlannerSettings) -> tuple[Pilot, np.ndarray]:
    world, robot = world_named("random77"), ROBOT.settings.model_copy(update={"planner": settings})
    simulator, stream, pilot = Simulator(world, ROBOT, 77), Stream(robot), Pilot(fitted(), robot)
    pilot.set_goals(world.goals)
    ticks = []
    while len(pilot.goals) > 1:
        assert len(ticks) < 1000
        simulator.observe(stream)
        grid, history, start = stream.mapper.terrain.grid, stream.history.row(), now()
        decision = pilot.drive(simulator.odometry, grid, history=history)
        ticks.append(now() - start)
        stream.add_command(decision.command)
        simulator.step(decision.command)
    return pilot, np.array(ticks[_WARM_TICKS:])


def _check_same_costs(
    pilot: Pilot, problem: TorchProblem, scene: Scene, settings: PlannerSettings
) -> None:
    noise = np.random.default_rng(0).normal(0, 0.2, (settings.horizon, 2, 200))
    actions = noise + pilot.mppi.step(scene).actions[:, :, None]
    pilot.mppi.reset()
    ours = sum(
        term for name, term in pilot.mppi.score(actions, scene)[1].items() if name not in SPARED
    )
    sequences, states = (
        torch.tensor(actions).float().permute(2, 0, 1),
        [problem.start.repeat(200, 1)],
    )
    for step in range(settings.horizon):
        states.append(problem.dynamics(states[-1], sequences[:, step], step))
    theirs = problem.cost(torch.stack(states[1:], 1)[None], sequences[None]).numpy()
    theirs[theirs > TOUCHING] = np.inf
    # A rollout on the edge of a cell may fall to either side of it.
    assert np.mean(np.isclose(ours, theirs, rtol=0.01)) > 0.95, (ours[:20], theirs[:20])
    assert np.isfinite(ours).any()
