"""Learning while driving, on simulated time: a fit takes ten seconds of it."""

from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.api import (
    OcularError,
    Odometry,
    Settings,
    Status,
    Transitions,
    evaluate,
    load,
    load_transitions,
)
from ocular_ros.calibrator import Calibrator
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.learning.job import Job
from ocular_ros.learning.keeper import Keeper
from ocular_ros.learning.learner import Learner
from ocular_ros.learning.refit import refit
from ocular_ros.learning.store import Store
from ocular_ros.learning.trial import Trial
from ocular_ros.model.preset import preset_model
from ocular_ros.model.tracking import Tracking
from ocular_ros.model.transitions import OUTDATED
from ocular_ros.readings import SECOND
from ocular_ros.status import Fault
from ocular_ros.stream import Tick, Transition
from support.synthetic import DYNAMICS, SETTINGS, delayed_drive, transitions, uniform

ROAD, ICE = 1, 2
NOTHING = transitions(1, 0).with_history(DYNAMICS, 0.5)[:0]


class Robot:
    def __init__(self, model=None, rows=NOTHING, fit=refit, seconds=10):
        self._duration = seconds * SECOND
        self._said, self._fit, self._job, self.now = [], fit, None, 0
        self.calibrator = Calibrator(model or preset_model(SETTINGS), SETTINGS, self._said.append)
        self.learner = Learner(self.calibrator, Store(rows, DYNAMICS, 12_000), self._submit)

    def _submit(self, job):
        self._job = (self.now + self._duration * bool(len(job.rows)), job, Future())
        return self._job[2]

    def drive(self, rows, fault=Fault.NONE):
        """Returns each tick's status, whether it was covered, and its velocity's log area."""
        found = []
        for row in range(len(rows)):
            self.now += DYNAMICS.step
            start = Odometry.planar(self.now, tuple(rows.pose[row]), tuple(rows.twist[row]))
            given = (rows.history[row], rows.action[row], rows.footprint[row])
            tick = Tick(start, *given, Status.CALIBRATED, True, fault)
            self.calibrator._on_tick(tick)
            self.calibrator._on_transition(Transition(tick, rows.outcome[row]))
            said = self._said.pop().gaussians
            inside = mahalanobis2(rows.outcome[row] - said.mean, said.covariance) <= said.radius2
            found.append(
                (said.status[0], inside[0], np.linalg.slogdet(said.covariance[0, 3:, 3:])[1] / 2)
            )
            if self._job and self.now >= self._job[0]:
                (_, job, future), self._job = self._job, None
                future.set_result(self._fit(job))
            self.learner.step()
        return np.array(found).T


@pytest.fixture(scope="module")
def road():
    return delayed_drive(100, 0)


@pytest.fixture(scope="module")
def on_road(road):
    return refit(Job(road, SETTINGS.for_model_folder(), None, 0))


def scaled(model, factor):
    leaves = [leaf._replace(scores2=factor * leaf.scores2) for leaf in model.leaves]
    return replace(model, leaves=leaves)


def test_from_no_model_it_is_covered_throughout_and_soon_calibrated(road):
    status, inside, area = Robot().drive(road[:700])
    assert set(status[:100]) == {Status.UNCALIBRATED}
    assert 0 in status[:300]
    assert np.mean(status[600:] >= 2) < 0.15
    assert min(inside[:300].mean(), inside[300:].mean()) > 0.85
    assert area[600:].mean() < area[:100].mean() - np.log(5)


def test_new_ground_is_learned_and_old_ground_kept(road, on_road):
    robot = Robot(on_road, road)
    status, inside, _ = robot.drive(delayed_drive(60, 1, terrain=ICE))
    assert set(status[:50]) == {Status.NOVEL_INPUT}
    assert np.mean(status[500:] >= 2) < 0.15
    assert inside.mean() > 0.85
    back = evaluate(robot.calibrator.model, delayed_drive(30, 2))
    assert back.fell_back.mean() < 0.1
    assert back.coverage > 0.85


def test_after_unseen_rain_the_regions_tighten_around_the_new_mean(road, on_road):
    wet = delayed_drive(60, 3, terrain=ICE)
    wet = replace(wet, footprint=uniform([ROAD] * len(wet)).copy())
    robot = Robot(on_road, road)
    _, inside, area = robot.drive(wet)
    _, _, only_tracked = Robot(on_road, road, fit=lambda _: None).drive(wet)
    assert inside[100:].mean() > 0.85
    assert area[450:].mean() < only_tracked[450:].mean() - np.log(1.5)
    new, old = (evaluate(each, wet[500:]) for each in (robot.calibrator.model, on_road))
    assert old.coverage < 0.6 < 0.85 < new.coverage
    status = robot.learner.store.rows.status
    assert set(status[: len(road) - 20]) == {OUTDATED}
    assert set(status[-400:]) == {0}


def test_a_model_that_would_forget_a_terrain_is_not_taken(on_road):
    robot = Robot(on_road)
    robot.drive(delayed_drive(25, 1, terrain=ICE))
    assert robot.calibrator.model.fingerprint == on_road.fingerprint
    assert "would forget road" in robot.learner.problem


def test_a_candidate_is_tried_however_long_its_fit_took(on_road):
    robot = Robot(fit=lambda job: on_road if len(job.rows) else None, seconds=70)
    robot.drive(delayed_drive(76, 4))
    assert robot.calibrator.model.fingerprint == on_road.fingerprint


def test_candidates_are_compared_at_equal_coverage(on_road):
    unseen, simpler = delayed_drive(20, 4), on_road.memoryless

    def wins(candidate, running, rows=unseen):
        trial = Trial(candidate, running, tracked=True)
        trial.add(rows)
        return trial.is_won

    assert wins(scaled(on_road, 100), simpler)
    assert not wins(scaled(simpler, 1e-4), on_road)
    assert not wins(on_road, simpler, unseen[:20])
    assert wins(on_road, preset_model(SETTINGS), unseen[:15])
    assert not wins(on_road, preset_model(SETTINGS), unseen[:14])


def test_a_swap_keeps_the_widening_that_its_trial_did_not_test(on_road):
    running, unseen = Tracking(on_road), delayed_drive(20, 4)
    for _ in range(8):
        running.observe(ROAD, 9.0)
        running.observe(ICE, 9.0)
    trial = Trial(on_road, on_road, tracked=True)
    trial.add(unseen)
    after = trial.tracking(running, ()).widening.step
    assert after[ICE] == running.widening.step[ICE] > 100
    assert after[ROAD] < 2
    overconfident = Trial(scaled(on_road, 0.02), on_road, tracked=True)
    overconfident.add(unseen)
    assert overconfident.tracking(Tracking(on_road), ()).widening.step[ROAD] > 10


def test_nothing_is_learned_from_a_fault_or_the_moments_before_it(road):
    robot = Robot(fit=lambda _: None)
    robot.drive(road[:100])
    robot.drive(road[100:150], Fault.WRONG_TWIST)
    robot.drive(road[150:250])
    ticks = robot.learner.store.rows.stamp // DYNAMICS.step - 1
    assert set(range(20, 80)) | set(range(150, 220)) <= set(ticks)
    assert not set(range(86, 150)) & set(ticks)


def stamped(rows, start, period=DYNAMICS.step):
    rows = replace(rows, stamp=start + period * np.arange(len(rows)))
    return replace(rows, history=np.zeros((len(rows), NOTHING.history.shape[1])))


def test_a_full_store_keeps_rare_ground_and_rare_manoeuvres():
    store = Store(NOTHING, DYNAMICS, 2000)
    store.add(stamped(transitions(400, 0, ICE), 0))
    store.add(stamped(transitions(500, 1, ROAD), 100 * SECOND))
    cruise = replace(
        transitions(1000, 2, ROAD),
        twist=np.tile([1.0, 0, 0], (1000, 1)),
        action=np.tile([1.0, 0], (1000, 1)),
    )
    for hour in range(1, 20):
        store.add(stamped(cruise, 3600 * hour * SECOND))
        assert len(store.rows) <= 2000
    assert store.numbers[:900].tolist() == list(range(900))
    assert store.numbers[-200:].tolist() == list(range(store.added - 200, store.added))


def test_a_parked_robot_and_fast_commands_do_not_fill_the_store():
    store, moving = Store(NOTHING, DYNAMICS, 2000), transitions(500, 0, ROAD)
    assert len(store.add(stamped(moving, 0, DYNAMICS.step // 5))) == 100
    parked = replace(moving, twist=0 * moving.twist, action=0 * moving.action)
    assert len(store.add(stamped(parked, 10 * SECOND))) == 20


def test_saving_never_replaces_a_model_that_it_did_not_write(road, on_road):
    first, second = Keeper(), Keeper()
    assert first.save("learned", on_road, road[:200]) == Path("learned").absolute()
    assert first.save("learned", on_road, road) == Path("learned").absolute()
    assert second.save("learned", scaled(on_road, 2), road[:9]).name == "learned-2"
    model = load("learned")
    assert (model.fingerprint, model.is_learning) == (on_road.fingerprint, False)
    kept = load_transitions("learned", model)
    for name in Transitions.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(kept, name), getattr(road, name))

    Path("link").symlink_to("learned")
    with pytest.raises(OcularError, match="the model that the calibrator starts from"):
        Keeper.check(Settings(model="learned", learning={"save_to": "link/"}))
    with pytest.raises(OcularError, match="is not a model folder"):
        Keeper.check(Settings(learning={"save_to": "."}))
    Path("learned/transitions.npz").write_bytes(b"PK")
    with pytest.raises(OcularError, match=r"transitions\.npz is not part of a usable model"):
        load_transitions("learned", model)


@pytest.mark.parametrize(
    ("given", "learns"),
    [
        ({}, True),
        ({"model": "m"}, False),
        ({"learning": {"enabled": False}}, False),
        ({"learning": {"capacity": 5000}}, True),
        ({"model": "m", "learning": {"enabled": True}}, True),
    ],
)
def test_it_learns_by_default_only_with_no_model(given, learns):
    assert Settings(**given).learns == learns
