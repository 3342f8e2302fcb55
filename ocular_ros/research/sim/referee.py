"""Judges a run from the world's truth, whatever the planner believes."""

import math

from ocular_ros.research.sim.world import World

TIMEOUT_STEPS = 900
SUBGOAL_TOLERANCE = 1.0
GOAL_TOLERANCE = 0.3
REST_SPEED = 0.1


class Referee:
    """Success is passing each subgoal in turn and coming to rest at the last, touching nothing."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.steps = 0
        self.goals_reached = 0
        self.outcome = ""
        """Empty while the run goes on; then `success`, `collision` or `timeout`."""

    def judge_step(self, pose: tuple[float, ...], twist: tuple[float, ...]) -> None:
        """Look at the robot, in the world frame, after one more step."""
        if self.outcome:
            return
        goals = self._world.goals
        self.steps += 1
        distance = math.dist(pose[:2], goals[self.goals_reached])
        if self.goals_reached < len(goals) - 1:
            self.goals_reached += distance <= SUBGOAL_TOLERANCE
        elif distance <= GOAL_TOLERANCE and math.hypot(*twist[:2]) <= REST_SPEED:
            self.goals_reached += 1
        if self._world.room_at(*pose[:2]) < 0:
            self.outcome = "collision"
        elif self.goals_reached == len(goals):
            self.outcome = "success"
        elif self.steps >= TIMEOUT_STEPS:
            self.outcome = "timeout"
