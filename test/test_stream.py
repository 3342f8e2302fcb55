import numpy as np
import pytest

from ocular_ros.readings import SECOND, Odometry
from ocular_ros.status import Status
from support.rig import MS, ROAD, Rig


def test_a_transition_is_interpolated_and_the_latest_command_wins():
    rig = Rig()
    rig.drive(0, 30)
    rig.command(0.5)
    rig.command(0.7)
    rig.drive(60)
    rig.command(0.9)
    rig.drive(90, 120)
    assert not rig.transitions
    rig.drive(150)
    ((tick, outcome),) = rig.transitions
    assert (len(rig.ticks), tick.start.stamp, tick.action[0]) == (3, 30 * MS, 0.7)
    np.testing.assert_allclose(outcome, [0.1, 0, 0, 1, 0])


def test_a_held_command_ticks_until_it_times_out_and_then_zero_ticks_are_not_data():
    rig = Rig()
    rig.drive(0)
    rig.command()
    rig.drive(*range(10, 800, 10))
    held = [(0, 1), (150, 1), (250, 1), (350, 1), (450, 1)]
    assert [(tick.start.stamp // MS, tick.action[0]) for tick in rig.ticks] == [
        *held,
        (550, 0),
        (650, 0),
        (750, 0),
    ]
    assert [each.tick.start.stamp // MS for each in rig.transitions] == [stamp for stamp, _ in held]


@pytest.mark.parametrize(
    ("cause", "then", "jump", "map_survives"),
    [
        ("gap in odometry", 5400, {}, True),
        ("clock jump", 0, {}, False),
        ("clock jump", 90_000, {}, False),
        ("teleport", 5060, {"shift": 1.2}, False),
        ("teleport", 5060, {"yaw": 1.2}, False),
    ],
)
def test_no_transition_spans_a_break(cause, then, jump, map_survives):
    rig = Rig()
    rig.drive(5000, 5020, 5040)
    rig.look()
    rig.command()
    rig.drive(*range(then, then + 140, 20), **jump)
    assert (rig.transitions, +rig.stream.dropped) == ([], {cause: 1})
    assert bool(len(rig.cells(ROAD))) == map_survives


def test_a_huge_residual_is_kept():
    rig = Rig()
    rig.drive(0)
    rig.command()
    rig.drive(100, shift=0.9)
    assert rig.transitions[0].outcome[0] == pytest.approx(1.0)


def test_nothing_is_predicted_from_what_is_not_finite():
    rig = Rig()
    rig.drive(0)
    rig.command(np.inf)
    rig.drive(20, shift=np.nan)
    rig.command()
    assert not rig.ticks
    rig.drive(40)
    rig.command()
    assert len(rig.ticks) == 1


def test_images_go_stale_after_a_second():
    rig = Rig()
    rig.drive(0)
    rig.look()
    for now in range(100, 1300, 100):
        rig.drive(now)
        rig.command()
    assert {tick.start.stamp > SECOND: tick.status for tick in rig.ticks} == {
        False: 0,
        True: Status.STALE_IMAGES,
    }


def test_parking_in_front_of_a_ramp_is_no_fault_but_a_camera_knocked_askew_is():
    def ramp(rays, depth, _):
        depth[:] = 0.8 / np.maximum(0.15 * rays[:, 0] - rays[:, 2], 1e-6)

    for speed, is_fault in ((0, False), (1, True)):
        rig = Rig()
        for step in range(60):
            pose, twist = (speed * step / 10, 0, 0), (speed, 0, 0)
            rig.stream.add_odometry(Odometry.planar(100 * step * MS, pose, twist))
            rig.look(paint=ramp if step > 5 else lambda *_: None)
        assert ("mount" in rig.stream.faults.active) == is_fault
