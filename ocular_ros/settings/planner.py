"""Settings of the MPPI planner."""

from pydantic import Field

from ocular_ros.settings.group import Group


class PlannerSettings(Group):
    """Limits, sampling and cost weights. The weights were tuned on maps that are in no table."""

    stamped: bool = Field(
        default=False, description="Publish stamped commands while nobody subscribes to them."
    )
    robot_radius: float = Field(default=0.3, ge=0, le=5, description="Radius of the robot (m).")
    margin: float = Field(
        default=0.15,
        ge=0,
        le=5,
        description="Room kept between the tube and obstacles, for map error (m).",
    )
    max_speed: float = Field(default=2.0, gt=0, le=30, description="Speed limit (m/s).")
    max_turn_rate: float = Field(
        default=1.5, gt=0, le=10, description="Limit on a commanded ω (rad/s)."
    )
    max_acceleration: float = Field(
        default=1.5, gt=0, le=30, description="Limit on a commanded acceleration (m/s²)."
    )
    reserve: float = Field(
        default=0.3,
        ge=0,
        le=0.9,
        description="Share of the acceleration that plans leave for feedback.",
    )
    creep_speed: float = Field(
        default=0.4, ge=0, le=5, description="Speed limit on unseen ground (m/s)."
    )
    goal_tolerance: float = Field(
        default=0.3, gt=0, le=10, description="Distance that is arrival (m)."
    )
    subgoal_tolerance: float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="Distance at which an earlier goal counts as passed (m).",
    )
    rest_speed: float = Field(
        default=0.1, gt=0, le=2, description="Speed that counts as at rest (m/s)."
    )
    input_timeout: float = Field(
        default=0.5,
        gt=0,
        le=60,
        description="Silence of odometry or the calibrator that means brake (s).",
    )
    samples: int = Field(default=256, ge=16, le=16384, description="Rollouts for each tick.")
    horizon: int = Field(default=30, ge=5, le=200, description="Steps in each rollout.")
    compounded_steps: int = Field(
        default=5,
        ge=1,
        le=50,
        description="Steps over which ξ compounds, for a model with no tube.",
    )
    collision_weight: float = Field(
        default=100.0,
        ge=0,
        le=1e6,
        description="Cost of each metre by which the robot and its margin overlap an obstacle.",
    )
    uncertainty_weight: float = Field(
        default=20.0,
        ge=0,
        le=1e6,
        description="Cost of each further metre by which the tube does.",
    )
    smoothness_weight: float = Field(
        default=0.3, ge=0, le=1e6, description="Cost of changing the command."
    )
    stopping_weight: float = Field(
        default=20.0,
        ge=0,
        le=1e6,
        description="Cost of each m/s over the speed limit, or over a creep in novel motion.",
    )
    blindness_weight: float = Field(
        default=300.0,
        ge=0,
        le=1e6,
        description="Cost of each metre moved into unseen space that the camera does not face.",
    )
