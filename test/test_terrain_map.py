import math

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from ocular_ros.readings import DepthImage, Intrinsics, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.stream import Stream
from ocular_ros.terrain.camera import pixel_rays
from ocular_ros.terrain.classes import obstacle_codes
from ocular_ros.terrain.mount import mount_matrix
from support.rig import ICE, MOUNT, MS, ROAD, WALL, Rig

UNLABELLED, GRASS, STRANGER = 0, 4, 9


class Yard:
    """Boxes (low corner, high corner, mask id) on a road that may become a ramp at x = 2."""

    def __init__(self, *boxes, width=160, ramp=0, lens=(), base=0.0, spoil=lambda depth: depth):
        self.boxes, self.grade, self.spoil = list(boxes), math.tan(math.radians(ramp)), spoil
        classes = {"names": ["road", "ice", "wall", "grass"], "ids": [1, 2, 3, 4]}
        classes |= {"obstacles": ["wall"], "passable": ["grass"]}
        camera = {**MOUNT, "xyz": (0, 0, 0.8 - base)}
        self.settings = Settings(classes=classes, camera=camera, map={"max_age": 3})
        self.stream, self.now, self.shape = Stream(self.settings), 0, (width * 3 // 4, width)
        focal = 0.66 * width
        intrinsics = Intrinsics(*self.shape[::-1], focal, focal, width / 2, 3 * width / 8)
        intrinsics = intrinsics._replace(distortion=lens)
        self.stream.mapper.set_intrinsics(intrinsics)
        rows, columns = np.indices(self.shape).reshape(2, -1)
        self.rays = pixel_rays(intrinsics, mount_matrix(**MOUNT), columns, rows) + 1e-9

    def look(self, *places):
        """Take a frame from each x in turn."""
        for x in places:
            ahead, _, up = self.rays.T
            flat = np.where(up < 0, -0.8 / up, np.inf)
            ramp = (0.8 + self.grade * (2 - x)) / np.maximum(self.grade * ahead - up, 1e-9)
            depth, mask = np.where(x + flat * ahead < 2, flat, ramp), np.full(len(up), ROAD, "u1")
            for *corners, label in self.boxes:
                ends = (np.array(corners)[:, None] - (x, 0, 0.8)) / self.rays
                enters, leaves = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
                hit = (enters > 0) & (enters < leaves) & (enters < depth)
                depth[hit], mask[hit] = enters[hit], label
            depth = self.spoil(np.where(depth < 20, depth, 0).reshape(self.shape))
            self.now += 100 * MS
            speed = 10 * (x - self.stream.odometry.position[0]) if self.stream.odometry else 0
            self.stream.add_odometry(Odometry.planar(self.now, (x, 0, 0), (speed, 0, 0)))
            self.stream.add_depth(DepthImage(self.now, depth.astype("f4")))
            self.stream.add_mask(MaskImage(self.now, mask.reshape(self.shape)))
        return self

    @property
    def blocked(self):
        """The centres (N x 2) of the cells that the planner keeps clear of."""
        grid = self.stream.mapper.terrain.grid
        cells = np.argwhere(obstacle_codes(self.settings.classes)[grid.codes])
        return (cells[:, ::-1] + 0.5) * grid.resolution + grid.origin

    def blocks(self, x, y=0.0):
        return bool(np.any(np.linalg.norm(self.blocked - (x, y), axis=1) < 0.12))


def _box(x, height, label=UNLABELLED, bottom=0.0, half_width=0.5):
    return (x, -half_width, bottom), (x + 0.4, half_width, height), label


def _noisy(seed=0):
    """A stereo camera's noise, and one wild pixel in a hundred."""
    rng = np.random.default_rng(seed)

    def spoil(depth):
        depth = depth + 0.002 * depth**2 * rng.standard_normal(depth.shape)
        return np.where(rng.random(depth.shape) < 0.01, rng.uniform(0.3, 8, depth.shape), depth)

    return spoil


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


@pytest.mark.parametrize("label", [UNLABELLED, ROAD, ICE, WALL, STRANGER, GRASS])
def test_anything_raised_is_an_obstacle_unless_its_class_is_passable(label):
    yard = Yard(_box(3, 0.6, label)).look(0)
    assert yard.blocks(3) == (label != GRASS)
    assert np.all(np.abs(yard.blocked - (3.2, 0)) < (0.3, 0.6))


@pytest.mark.parametrize("base", [0, 0.5])
@pytest.mark.parametrize("width", [96, 640])
@pytest.mark.parametrize(("height", "distance"), [(0.15, 1.5), (0.2, 2.5), (0.3, 4), (0.45, 5.5)])
def test_a_low_box_with_no_label_is_seen_in_one_frame(height, distance, width, base):
    yard = Yard(_box(distance, height), width=width, base=base, spoil=_noisy())
    assert yard.look(0).blocks(distance)


def test_a_thin_pole_with_no_label_is_seen_and_kept():
    yard = Yard(((5, 0.3, 0), (5.04, 0.34, 2), UNLABELLED), width=320)
    assert all(yard.look(x).blocks(5, 0.32) for x in np.arange(0, 4, 0.2))


@pytest.mark.parametrize("width", [96, 320])
@pytest.mark.parametrize("ramp", [-15, 0, 10, 15])
def test_ramps_and_noise_are_no_obstacles_but_a_box_on_a_ramp_is(ramp, width):
    yard = Yard(width=width, ramp=ramp, spoil=_noisy())
    for x in np.arange(0, 1.5, 0.1):
        assert not len(yard.look(x).blocked)
    yard.boxes.append(_box(3.5, 1.5 * yard.grade + 0.3, bottom=-1))
    assert yard.look(1.5).blocks(3.5)


def test_pixels_between_an_edge_and_its_background_are_no_obstacles():
    def blurred(depth):
        return np.where(uniform_filter(1.0 * (depth == 0), 3) > 0.01, 0, uniform_filter(depth, 3))

    yard = Yard(_box(1.5, 2, half_width=0.2), ((5, -9, 0), (6, 9, 3), UNLABELLED), spoil=blurred)
    x = yard.look(0).blocked[:, 0]
    assert yard.blocks(1.5)
    assert not np.any((x > 1.9) & (x < 4.6))


@pytest.mark.parametrize("label", [UNLABELLED, ICE, WALL])
def test_an_overhang_stays_while_only_the_ground_below_it_is_in_view(label):
    yard = Yard(_box(4, 1.1, label, bottom=0.93)).look(*np.arange(0, 3, 0.2), *[3] * 60)
    assert yard.blocks(4)
    yard.boxes.append(_box(4, 0.7))
    yard.look(3, 3).boxes.pop()
    assert yard.look(3, 3).blocks(4)
    assert np.all(yard.stream.footprint_at(Odometry.planar(0, (4.3, 0, 0), (0, 0, 0)))[7] == ROAD)


def test_what_the_robot_fits_under_is_no_obstacle():
    assert not len(Yard(_box(5, 1.5, bottom=1.05)).look(*np.arange(0, 4, 0.2)).blocked)


@pytest.mark.parametrize("lens", [(), (-0.2, 0.05, 0, 0, 0)])
@pytest.mark.parametrize("thing", [_box(2.5, 1.8), _box(2.5, 0.3), _box(2.5, 1.8, WALL)])
def test_a_thing_that_has_moved_away_is_cleared(thing, lens):
    yard = Yard(thing, lens=lens).look(*[0] * 25)
    assert yard.blocks(2.5)
    yard.boxes.clear()
    assert not len(yard.look(0, 0.03, 0.06, 0.09, 0.12, 0.15, 0.18, 0.21).blocked)


def test_the_robots_own_body_is_no_obstacle():
    assert not len(Yard(((0, -0.1, 0), (0.25, 0.1, 0.65), UNLABELLED)).look(0).blocked)


@pytest.mark.parametrize("finds_obstacles", [True, False])
def test_a_wall_with_no_label_that_fills_the_view_is_no_fault_and_no_fallback(finds_obstacles):
    stream = (yard := Yard(_box(4, 2, half_width=5))).stream
    stream.mapper.terrain.finds_obstacles = finds_obstacles
    yard.look(*np.arange(0, 3.6, 0.1), *[3.55] * 25)
    assert (stream.status_at(yard.now), list(stream.faults.active)) == (0, [])
    assert set(stream.footprint_at(stream.odometry).flat) == {UNLABELLED, ROAD}
