import numpy as np
import pytest

from ocular_ros.readings import SECOND, DepthImage, Intrinsics, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.stream import Stream
from ocular_ros.terrain.camera import mount_matrix, pixel_rays

MS = SECOND // 1000
ROAD, ICE, WALL = 1, 2, 3
MOUNT = {"xyz": (0, 0, 0.8), "rpy": (0, 0.45, 0)}


class Rig:
    """A stream, and a robot that drives along x at 1 m/s."""

    def __init__(self, **groups):
        classes = {"names": ["road", "ice", "wall"], "ids": [1, 2, 3], "obstacles": ["wall"]}
        settings = Settings(dynamics={"model": "unicycle"}, classes=classes, camera=MOUNT, **groups)
        self.ticks, self.transitions = [], []
        self.stream = Stream(settings, self.ticks.append, self.transitions.append)

    def drive(self, *milliseconds, shift=0.0, yaw=0.0):
        for now in milliseconds:
            self.stream.add_odometry(
                Odometry.planar(now * MS, (now / 1000 + shift, 0, yaw), (1.0, 0, 0))
            )

    def command(self, speed=1.0):
        self.stream.add_command(np.array([speed, 0.0]))

    def look(self, width=320, height=240, paint=lambda *_: None):
        """Show flat road; `paint(rays, depth, mask)` may change it."""
        camera = Intrinsics(width, height, 0.6 * width, 0.6 * width, width / 2, height / 2)
        rows, columns = np.divmod(np.arange(width * height), width)
        rays = pixel_rays(camera, mount_matrix(**MOUNT), columns, rows)
        depth, mask = (
            (0.8 / np.maximum(-rays[:, 2], 1e-6)).astype("f4"),
            np.full(len(rays), ROAD, "u1"),
        )
        paint(rays, depth, mask)
        self.stream.mapper.set_intrinsics(camera)
        self.stream.add_depth(DepthImage(self.stream.odometry.stamp, depth.reshape(height, width)))
        self.stream.add_mask(MaskImage(self.stream.odometry.stamp, mask.reshape(height, width)))

    def ground(self, x, y=0.0):
        return self.stream.footprint_at(Odometry.planar(0, (x, y, 0), (0, 0, 0)))

    def cells(self, code):
        grid = self.stream.mapper.terrain.grid
        return (np.argwhere(grid.codes == code)[:, ::-1] + 0.5) * grid.resolution + grid.origin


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
    rig.drive(*range(100, 1300, 100))
    assert {tick.start.stamp > SECOND: tick.status for tick in rig.ticks} == {
        False: 0,
        True: Status.STALE_IMAGES,
    }


def test_ground_under_the_wheels_is_remembered_far_from_the_origin_and_across_rolls():
    rig, far = Rig(), 4e6

    def ice_on_the_left(rays, _, mask):
        mask[rays[:, 1] > 0] = ICE

    for now in range(0, 9000, 100):
        rig.drive(now, shift=far)
        rig.look(paint=ice_on_the_left)
    footprint = rig.ground(far + 8.9)
    assert np.all(footprint[8:] == ICE)
    assert np.all(footprint[:7] == ROAD)


def test_cells_age_out_except_under_the_robot():
    rig = Rig(map={"max_age": 2})
    rig.drive(0)
    rig.look()
    rig.drive(1500)
    for now in range(2000, 7000, 100):
        rig.stream.add_odometry(Odometry.planar(now * MS, (2, 0, 0), (0, 0, 0)))
        rig.look(paint=lambda _, depth, __: depth.fill(np.nan))
    assert np.mean(rig.ground(2) == ROAD) > 0.9
    assert not rig.ground(4.5).any()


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


def test_an_overhang_is_not_ground_but_a_low_obstacle_blocks():
    def shelf(code, height):
        def paint(rays, depth, mask):
            reach = (height - 0.8) / (rays[:, 2] + 1e-9)
            hit = (reach > 0) & (np.abs(reach * rays[:, 0] - 2) < 0.3)
            depth[hit], mask[hit] = reach[hit], code

        rig = Rig()
        rig.drive(0)
        rig.look()
        rig.look(paint=paint)
        return rig.ground(2)[7, 5:10].max()

    assert (shelf(ICE, 0.5), shelf(WALL, 1.05), shelf(WALL, 0.5)) == (ROAD, ROAD, WALL)


@pytest.mark.parametrize("size", [(320, 240), (640, 480), (1280, 720), (1920, 1080)])
def test_a_thin_pole_and_a_small_ice_patch_survive_sampling_at_full_range(size):
    """A 4 cm pole and a 30 cm patch, wherever they fall between samples."""
    for y in np.linspace(-1, 1, 13):

        def paint(rays, depth, mask, y=y):
            mask[np.hypot(rays[:, 0] * depth - 5.7, rays[:, 1] * depth - y - 1) < 0.15] = ICE
            reach = 5.8 / rays[:, 0]
            pole = (reach < depth) & (np.abs(rays[:, 1] * reach - y) < 0.02) & (rays[:, 2] < 0)
            depth[pole], mask[pole] = reach[pole], WALL

        rig = Rig()
        rig.drive(0)
        rig.look(*size, paint)
        assert np.linalg.norm(rig.cells(WALL) - (5.8, y), axis=1).min() < 0.08
        assert np.linalg.norm(rig.cells(ICE) - (5.7, y + 1), axis=1).min() < 0.15
