"""The topics that the nodes add to the inputs, defined once for them and for the manual."""

from typing import NamedTuple

from ocular_ros.messages.cdr import (
    BYTES,
    OCCUPANCY_GRID,
    ODOMETRY,
    PATH,
    POINT_CLOUD,
    POSE_STAMPED,
    STRING,
)

MARKERS = "visualization_msgs/msg/MarkerArray"


class Topic(NamedTuple):
    """A topic's type and meaning."""

    typename: str
    content: str
    latched: bool = False


CALIBRATOR_REQUESTS = {
    "~/candidates": Topic(
        POINT_CLOUD,
        "[What-if queries](other-planners.md): rows of `action_0`, `action_1`, ..., with a column "
        "`step` for sequences.",
    ),
}
CALIBRATOR_OUTPUTS = {
    "~/next_state": Topic(
        ODOMETRY,
        "The Gaussian, stamped start + `dt`: pose in `odom`, twist in the body frame. "
        "What the model leaves out keeps its value, with variance 1e6.",
    ),
    "~/gaussians": Topic(POINT_CLOUD, "The same tick whole, as one row, under the same stamp."),
    "~/candidate_gaussians": Topic(POINT_CLOUD, "A row for each candidate, under its stamp."),
    "~/candidate_tubes": Topic(POINT_CLOUD, "A row for each step of a sequence, under its stamp."),
    "~/model": Topic(
        BYTES,
        "The running model at its alpha, sent before the first row that bears its `model_id`: "
        "its folder's files in a row, each named and sized by a `layout.dim`. At most 64 MiB.",
        latched=True,
    ),
    "~/widening": Topic(
        POINT_CLOUD,
        "For each `terrain` code that is widened, the tracked factors on squared radii: "
        "`gaussian`, `fallback`, and `tube_0`, `tube_1`, ... for each step of a rollout.",
        latched=True,
    ),
    "~/terrain": Topic(
        OCCUPANCY_GRID,
        "The map: 0 is unknown, i + 1 is the model's class i, 64 more if something stands on "
        "it, and 100 is a label that is no class. From colour, class 0 is unfamiliar ground.",
        latched=True,
    ),
    "~/uncertainty": Topic(
        OCCUPANCY_GRID,
        "A [cost for Nav2](nav2.md) of 0 to 80, or -1 if unseen; at 1 Hz.",
        latched=True,
    ),
    "~/markers": Topic(MARKERS, "The calibrated and uncalibrated position ellipses."),
}
PLANNER_GOALS = {
    "goal_pose": Topic(POSE_STAMPED, "A goal; its heading is ignored."),
    "goals": Topic(PATH, "Goals to pass in turn; an empty path cancels them."),
}
PLANNER_OUTPUTS = {
    "~/plan": Topic(PATH, "The chosen rollout."),
    "~/tube": Topic(MARKERS, "Its calibrated ellipses."),
}
GUARD_OUTPUTS = {
    "~/state": Topic(
        STRING,
        "On each change: `waiting`, `idle`, `passing`, `limiting` or `braking`, and after a colon "
        "the reason.",
        latched=True,
    ),
    "~/plan": Topic(PATH, "The way to a stop after the command that was sent."),
    "~/tube": Topic(MARKERS, "Its calibrated ellipses: green if the command passed, else orange."),
}
