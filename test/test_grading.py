from dataclasses import replace

import numpy as np

from ocular_ros.planning import grading
from ocular_ros.planning.grading import HIGHEST_GRADE, NO_GRADE, terrain_grades


def test_ice_costs_more_than_road_and_nothing_is_lethal(shipped):
    unknown, asphalt, ice, snow = terrain_grades(shipped)[:4]
    assert (unknown, asphalt, snow) == (NO_GRADE, 0, HIGHEST_GRADE)
    assert 40 < ice < 70


def test_like_terrains_grade_alike_whatever_the_delay(shipped, monkeypatch):
    def grades(delay):
        def distances(_, code, speeds):
            return delay * speeds + speeds**2 / (2 * (5.0, 1.0, 4.5)[code - 1])

        monkeypatch.setattr(grading, "stopping_distances", distances)
        driven = shipped.known_ground._replace(driven=np.ones(256, bool))
        return terrain_grades(replace(shipped, known_ground=driven))[1:4].tolist()

    assert grades(0.0) == grades(0.3) == [0, 49, 3]
