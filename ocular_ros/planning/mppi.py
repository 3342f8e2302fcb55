"""Model predictive path integral control (Williams et al., 2017): sample, score, update."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.model.stepping import PLANAR
from ocular_ros.planning.commands import actions_for
from ocular_ros.planning.costs import Batch, Cost, Scene
from ocular_ros.planning.driver import Plan
from ocular_ros.planning.fields import values_at
from ocular_ros.planning.pursuit import STYLES, pursue
from ocular_ros.planning.rollouts import CalibratedRollouts, Rollouts
from ocular_ros.settings.planner import PlannerSettings

_BANK_FACTOR = 8
"""So many times the samples: most ticks then share no noise with the one before."""
_KNOT_STEPS = 5
"""Noise is linear between knots, since a base smooths away what changes with every step."""
_NOISE_LEVELS = (0.05, 0.15, 0.3, 0.7)
"""Of the action's range: fine samples polish the plan, and coarse ones find another."""
_BRAKING_ROLLOUTS = 1 / 8
"""They brake from evenly spread steps on, so that a plan that ends at rest is always on offer."""
_ELITE_SHARE = 0.03
"""The rollout at this rank gets e^-2 of the best one's weight, and three times as many count."""
_RESERVE_STEPS = 10
"""Over so many the share of the acceleration falls, from all of it to all but the reserve."""
_AGILITY_OF_A_POINT = 2.5
"""A base that is commanded an acceleration need not turn before it changes course."""
_CAP_SLACK, _CAP_RELEASE, _CAP_GROWTH = 0.4, 0.7, 0.5
"""m/s: over the speed last allowed, for each tick that refuses nothing, and for each second."""
_SECONDS_TO_START_TURNING = 1.0


class Mppi:
    """Keeps a nominal action sequence and improves it once a tick."""

    def __init__(
        self,
        rollouts: CalibratedRollouts,
        limits: Floats,
        settings: PlannerSettings,
        costs: Sequence[Cost],
        seed: int,
    ) -> None:
        """`limits` (2 x m) bound each field; a headingless action is bounded in length instead."""
        self._rollouts, self._limits, self._settings = rollouts, limits, settings
        if not costs:
            raise OcularError("costs is empty: start from default_costs(settings)")
        self._costs: dict[str, Cost] = {}
        for number, cost in enumerate(costs, 1):
            name = getattr(cost, "__name__", type(cost).__name__)
            self._costs[f"{name} {number}" if name in self._costs else name] = cost
        self._rng = np.random.default_rng([seed, 3])
        self._bank = _smooth_noise(
            self._rng, settings.horizon, limits, _BANK_FACTOR * settings.samples
        )
        braking = round(_BRAKING_ROLLOUTS * settings.samples)
        self._brake_from = np.full(settings.samples, settings.horizon)
        self._brake_from[-braking:] = np.linspace(1, settings.horizon - 1, braking)
        # Later steps may use only part of the acceleration, or feedback would have none left.
        shares = np.interp(
            np.arange(settings.horizon), (0, _RESERVE_STEPS), (1, 1 - settings.reserve)
        )
        self._largest = (
            limits[1].min() * shares
            if rollouts.model.dynamics.headingless
            else np.full(len(shares), np.inf)
        )
        self._steers = not rollouts.model.dynamics.headingless
        self._styles = STYLES[: settings.samples // 2]
        self.seconds_not_turning = 0.0
        """For how long the base has ignored a command to turn on the spot."""
        self.reset()

    def reset(self) -> None:
        """Forget the nominal sequence."""
        self._nominal = np.zeros((self._settings.horizon, self._limits.shape[1]))
        self._executed, self._speed_cap = self._nominal[0].copy(), math.inf

    def take_over_from(self, other: "Mppi") -> None:
        """Go on from the sequence of `other`, if it has the same horizon."""
        if other._nominal.shape == self._nominal.shape:
            self._nominal, self._executed = other._nominal, other._executed
        self.seconds_not_turning = other.seconds_not_turning

    def step(self, scene: Scene) -> Plan:
        """Plan from the rollouts' present start. The first action is taken to be executed."""
        actions = self._sample(scene)
        sampled, terms = self.score(actions, scene, self._brake_from)
        cost = np.sum(list(terms.values()), axis=0)
        if np.isinf(cost).all():
            self.reset()
            forbidding = max(terms, key=lambda name: np.isinf(terms[name]).sum())
            return Plan(actions[:, :, 0], sampled.only(0), False, forbidding)
        # The mean of good rollouts need not be good, so it competes with the best single one.
        finalists = np.stack([_weighted_mean(actions, cost), actions[:, :, cost.argmin()]], axis=2)
        rolled, final_terms = self.score(finalists, scene)
        final_cost = np.sum(list(final_terms.values()), axis=0)
        chosen = int(np.isinf(final_cost[0]) or final_cost[0] > np.partition(cost, 5)[5])
        sequence = finalists[:, :, chosen]
        self._executed, self._nominal = sequence[0], np.concatenate([sequence[1:], sequence[-1:]])
        way_left = values_at(scene.to_goal, *sampled.states[-1, :2])
        farthest = np.argpartition(way_left, 8)[:8]
        excess = {
            name: float(term[farthest].mean()) - float(final_terms[name][chosen])
            for name, term in terms.items()
        }
        feasible = bool(np.isfinite(final_cost[chosen]))
        return Plan(sequence, rolled.only(chosen), feasible, max(excess, key=excess.__getitem__))

    def note_executed(self, action: Floats) -> None:
        """Say which action was sent. Plans should not count on a speed that is being refused."""
        if np.array_equal(action, self._executed):
            self._speed_cap += _CAP_RELEASE
        else:
            speeds = abs(action[0]), abs(self._rollouts.start[4, 0]), self._settings.creep_speed
            self._speed_cap = max(speeds) + _CAP_SLACK
        self._executed = action

    def _sample(self, scene: Scene) -> Floats:
        count = self._settings.samples
        offset = self._rng.integers(self._bank.shape[2] - count)
        actions = _perturb(self._nominal, self._bank, offset, count, self._limits, self._largest)
        actions[:, :, 0] = self._nominal
        actions[:, :, 1 : 1 + len(self._styles)] = self._pursuits(scene)
        if self._steers:
            seconds = self._rollouts.model.dynamics.dt * np.arange(len(actions))[:, None]
            np.minimum(actions[:, 0], self._speed_cap + _CAP_GROWTH * seconds, out=actions[:, 0])
        if (
            self._rollouts.model.dynamics.action[-1] == "angular.z"
            and self._turns_only_when_rolling()
        ):
            speed, turn = actions[:, 0], np.abs(actions[:, -1]) / np.abs(self._limits[:, -1]).max()
            rolling = np.maximum(np.abs(speed), self._settings.creep_speed * turn)
            speed[:] = np.clip(np.copysign(rolling, speed), *self._limits[:, 0])
        # One rollout brakes at once, so that stopping is always among the choices.
        first_braking = np.argmin(self._brake_from)
        actions[0, :, first_braking] = self._rollouts.braking_action(self._largest[0])
        return actions

    def _pursuits(self, scene: Scene) -> Floats:
        model, settings = self._rollouts.model, self._settings
        start, fastest = self._rollouts.start[:PLANAR].copy(), self._limits[1, 0]
        if not self._steers:  # To the follower, a point faces where it goes.
            fastest, travel = settings.max_speed, complex(*start[4:6, 0])
            way = cmath.rect(1, cmath.phase(travel)) * complex(*start[2:4, 0])
            start[2:, 0] = way.real, way.imag, abs(travel), 0, 0
        agility = 1.0 if self._steers else _AGILITY_OF_A_POINT
        top = np.array([fastest, settings.max_turn_rate, settings.creep_speed])
        speeds, turns, pushes = pursue(
            start, scene, self._styles, top, agility, settings.horizon, model.dynamics.dt
        )
        if self._steers:
            return np.asarray(actions_for(model, speeds, turns).clip(*self._limits[:, :, None]))
        pushes /= np.maximum(np.abs(pushes) / self._largest[:, None], 1)
        return np.stack([pushes.real, pushes.imag], axis=1).clip(*self._limits[:, :, None])

    def _turns_only_when_rolling(self) -> bool:
        """Whether the base has ignored a command to turn on the spot, as a car does."""
        if self.seconds_not_turning < _SECONDS_TO_START_TURNING:
            source, turn = self._rollouts, abs(self._executed[-1])
            at_rest = np.abs(source.start[4:, 0]).max() < self._settings.rest_speed
            ignored = at_rest and turn > np.abs(self._limits[:, -1]).max() / 4
            self.seconds_not_turning = ignored * (
                self.seconds_not_turning + source.model.dynamics.dt
            )
        return self.seconds_not_turning >= _SECONDS_TO_START_TURNING

    def score(
        self, actions: Floats, scene: Scene, brake_from: Ints | None = None
    ) -> tuple[Rollouts, dict[str, Floats]]:
        """The rollouts of `actions` (H x m x N), and each cost (N) by name; infinite forbids."""
        source = self._rollouts
        batch = Batch(
            source.rollout(actions, brake_from, self._largest),
            actions,
            self._executed,
            source.start[:PLANAR],
            scene,
            self._steers,
            source.model.dynamics.dt,
        )
        terms = {}
        for name, cost in self._costs.items():
            term = np.asarray(cost(batch), dtype=float)
            if term.shape != actions.shape[2:]:
                raise OcularError(
                    f"the {name} cost gave the shape {term.shape} for {actions.shape[2]} rollouts: "
                    "it must give one number for each"
                )
            terms[name] = np.where(np.isfinite(term), term, np.inf)
        return batch.rollouts, terms


def _smooth_noise(rng: np.random.Generator, steps: int, limits: Floats, count: int) -> Floats:
    """A bank (H x m x count) that each tick takes a window of, since fresh noise is slow."""
    knots = np.arange(0, steps + _KNOT_STEPS, _KNOT_STEPS)
    spread = np.array([np.interp(np.arange(steps), knots, each) for each in np.eye(len(knots))]).T
    shape = (limits.shape[1], count)
    values = 0.8 * rng.standard_normal((len(knots), *shape)) + 0.6 * rng.standard_normal(shape)
    values *= rng.choice(_NOISE_LEVELS, count) * np.abs(limits).max(axis=0)[:, None]
    return np.tensordot(spread, values, 1).astype(np.float32)


@compiled
def _perturb(
    nominal: Floats, bank: Floats, offset: int, count: int, limits: Floats, largest: Floats
) -> Floats:
    steps, width = nominal.shape
    actions = np.empty((steps, width, count))
    for step in range(steps):
        for field in range(width):
            noise, low, high = bank[step, field, offset:], limits[0, field], limits[1, field]
            for n in range(count):
                actions[step, field, n] = min(max(nominal[step, field] + noise[n], low), high)
        round_limit = largest[step]
        if round_limit < np.inf:
            x, y = actions[step, 0], actions[step, 1]
            for n in range(count):
                shrink = round_limit / max(math.sqrt(x[n] ** 2 + y[n] ** 2), round_limit)
                x[n] *= shrink
                y[n] *= shrink
    return actions


def _weighted_mean(actions: Floats, cost: Floats) -> Floats:
    """The temperature follows the spread of the best costs, so it needs no tuning."""
    elite = np.argpartition(cost, count := max(round(3 * _ELITE_SHARE * len(cost)), 3))[:count]
    elite = elite[np.isfinite(cost[elite])]
    excess = cost[elite] - cost[elite].min()
    weights = np.exp(-excess / (np.sort(excess)[len(elite) // 3] / 2 + 1e-9))
    return np.asarray(actions[:, :, elite] @ (weights / weights.sum()))
