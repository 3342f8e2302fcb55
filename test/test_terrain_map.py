import numpy as np
import pytest

from ocular_ros.readings import Odometry
from support.rig import ICE, MS, ROAD, WALL, Rig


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
