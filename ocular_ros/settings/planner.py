"""Settings of the MPPI planner."""

from ocular_ros.settings.group import Group


class PlannerSettings(Group):
    """Limits, sampling and cost weights."""
