"""Prints docs/reference.md from the definitions that the nodes themselves use."""

import json
from collections.abc import Iterator
from typing import Any

import typer

from ocular_ros.cli import app
from ocular_ros.messages import interface
from ocular_ros.messages.cdr import INPUT_TYPES
from ocular_ros.settings.reference import allowed_values, setting_fields
from ocular_ros.status import Fault, Status

FIELDS = setting_fields()


def table(*rows: tuple[str, ...]) -> str:
    """Markdown, with the first row as its header."""
    lines = [rows[0], ("---",) * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def topic_table(defined: dict[str, interface.Topic]) -> str:
    """Name, type and content."""
    rows = [
        (f"`{name}`", f"`{each.typename}`" + ", transient local" * each.latched, each.content)
        for name, each in defined.items()
    ]
    return table(("topic", "type", "content"), *rows)


def command_pages(command: Any, name: str) -> Iterator[str]:
    """A heading, a summary and a table of options for each command under `command`."""
    for word, each in getattr(command, "commands", {}).items():
        yield from command_pages(each, f"{name} {word}")
    if options := [each for each in command.params if each.opts[0].startswith("--")]:
        usage = " ".join([name, *(p.metavar for p in command.params if p not in options)])
        rows = [
            (f"`{'`, `'.join(each.opts + each.secondary_opts)}`", default_of(each), meaning(each))
            for each in options
        ]
        summary = command.help.partition("\n")[0]
        yield f"### `{usage}`\n\n{summary}\n\n{table(('option', 'default', 'meaning'), *rows)}"


def meaning(option: Any) -> str:
    """Its help, or else the choices of its enumeration."""
    return option.help or ", ".join(each.value for each in type(option.default))


def default_of(option: Any) -> str:
    """Nothing for a switch that is off, or an option that can be left out."""
    if option.required:
        return "required"
    default = getattr(option.default, "value", option.default)
    return "" if default is None or default is False else f"`{default}`"


commands = "\n\n".join(command_pages(typer.main.get_command(app), "ocular"))
inputs = {
    FIELDS[f"topics.{name}"].default: interface.Topic(
        "` or `".join(types), FIELDS[f"topics.{name}"].description
    )
    for name, types in INPUT_TYPES.items()
}
settings = [
    (f"`{name}`", f"`{json.dumps(field.default)}`", allowed_values(field), field.description)
    for name, field in FIELDS.items()
]
statuses = ", ".join(f"{status.value} {status.words}" for status in Status)
faults = ", ".join(f"{kind.value} {kind.words}" for kind in Fault.__members__.values() if kind)

print(f"""\
<!-- Generated: python docs/make_reference.py > docs/reference.md -->
# Reference

[Commands](#commands), then each node's topics, the [launch arguments](#launch-arguments) and the
[settings](#settings). [How it works](model.md#terms) defines the terms.

## Commands

Each exits with status 1 on an error, and 2 on a wrong command line.

{commands}

## Node `ocular`

The calibrator, which `ocular_calibrator` starts, is a lifecycle node. Configuring loads the model
and compiles; only an active node subscribes and publishes. Of the inputs below, it reads only the
command that `dynamics.model` names and the images that `terrain.source` needs.

- It hears every publisher of an input, whatever its QoS, and stamped commands beside plain ones.
- An image input also finds its `/compressed` or `/compressedDepth` form.
- Messages are handled in order of arrival. Humble does not give that order, so there the messages
  of a backlog are taken to have come evenly spaced.

{topic_table(inputs | interface.CALIBRATOR_REQUESTS)}

It publishes these and `/diagnostics`. Grids and markers are built only while subscribed, and
without a camera there are no grids.

{topic_table(interface.CALIBRATOR_OUTPUTS)}

Its services belong to [learning](learning.md):

| service | type | effect |
| --- | --- | --- |
| `~/save` | `std_srvs/srv/Trigger` | Saves what was learned. |
| `~/calibration_drive` | `std_srvs/srv/SetBool` | Starts or ends that drive. |

### A row of Gaussians

All fields are float64, in the body frame at the start of the step.

| field | meaning |
| --- | --- |
| `action_i`, `mean_i`, `cov_i_j` | The action and the Gaussian; i and j count from 0. |
| `radius2` | The region is (s − mean)ᵀ cov⁻¹ (s − mean) ≤ `radius2`, in any sub-block too. |
| `status` | {statuses}. From 2 up the row is the fallback. |
| `fault` | 0, or the sum of the faults in the inputs: {faults}. |
| `leaf` | The number of the leaf, or −1 for the fallback. |
| `scale` | ξ: the factor on the preset's covariance that would give a region of the same volume. |
| `alpha`, `confidence`, `widening` | Those settings, and the tracked factor that `cov` includes. |
| `start_x`, `start_y`, `start_yaw` | The starting pose in `odom`. |
| `model_id` | A checksum of the model. |

| `dynamics.model` | state | action |
| --- | --- | --- |
| `double_integrator` | x, y, vx, vy, all in the starting frame | ax, ay from `cmd_accel` |
| `unicycle` | x, y, yaw, vx, wz, with velocities as odometry reports them | v, ω from `cmd_vel` |
| `omnidirectional` | x, y, yaw, vx, vy, wz, likewise | vx, vy, ω from `cmd_vel` |
| `ackermann` | x, y, yaw, vx, vy, wz, likewise | speed, steering angle from `ackermann_cmd` |
| `linear` | `dynamics.state` | `dynamics.action` |

A linear state with vx and vy but neither yaw nor wz is treated as the double integrator's is.

## Guard and planner

Both take `odom` and the calibrator's `ocular/model`, `ocular/gaussians`, `ocular/widening` and
`ocular/terrain`; for a model with no camera, `depth` and `camera_info` in place of the last. They
read no model folder, and ignore `model`, `alpha` and `confidence`. Until the calibrator's model has
come, they subscribe to nothing else and command nothing. They follow a new model without stopping,
and brake if the rows come from another one for over 2 s. Their `/diagnostics` give the state and
its reason.

They publish the command that the model's preset names: `cmd_vel`, `cmd_accel` or `ackermann_cmd`.

| who subscribes to it, besides the calibrator | what is published |
| --- | --- |
| Nobody | The type that `planner.stamped` chooses |
| The base, however late it starts | Its type |
| Nodes of both types | Both |

A stamped command bears the newest odometry's stamp; without fresh odometry, 0.

### Node `ocular_guard`

It reads `cmd_vel_in`, `cmd_accel_in` or `ackermann_cmd_in`, stamped or plain, and answers each
command as it arrives. Fields that are not in the model's action are sent as zero. After
`command_timeout` without a command it stops the robot, and then stays silent. It refuses to start
if its input is its output, and warns if another node publishes to the base. It also publishes:

{topic_table(interface.GUARD_OUTPUTS)}

### Node `ocular_planner`

It takes either of these:

{topic_table(interface.PLANNER_GOALS)}

| a goal's `header.frame_id` | what happens |
| --- | --- |
| Empty, or the odometry's | It is used as it is. |
| `map`, or any other that TF relates to it | It moves with each correction of the transform. |
| One below it, such as `base_link` | It is placed once, by the newest transform. |
| One that TF has not related within 5 s | It is dropped, with an error that names both frames. |

It also publishes:

{topic_table(interface.PLANNER_OUTPUTS)}

## Launch arguments

`ros2 launch ocular_ros ocular.launch.py` alone starts only the calibrator, with
[no model](learning.md).

| argument | effect |
| --- | --- |
| `settings:=`, `model:=` | The settings of every node, and the calibrator's model folder. |
| `guard:=true` | Starts the guard. |
| `planner:=true` | Starts the planner. Beside the guard, it publishes to the guard's input. |
| `use_sim_time:=true` | Every node takes its time from `/clock`. |
| `sim:=true` or `sim:=isaac`, `sim_map:=` | A simulator, with the shipped model by default. |
| `rviz:=true` | Starts RViz. The same topics serve Foxglove. |

If `settings` or `sim_map` is not given, `params_file:=` or `map:=` takes its place. Nav2 uses those
two names too, so in a launch file that includes both, give `settings`. No default or environment
variable of ours reaches what is included next.

If one of the processes ends or cannot start, or the launch itself is killed, the others stop; only
RViz may be closed alone.

## Settings

One ROS 2 parameter file serves the nodes and `--config`. A list shown as empty is left out
of the file ([what else ROS refuses](troubleshooting.md#a-node-refuses-the-settings-file)). The
model folder fixes `dynamics.*`, `terrain.source`, the class names, `footprint.*` and
`map.resolution`, and a setting that contradicts it is an error. It also supplies `alpha`,
`confidence`, the obstacles and the rest of `map.*` where they are not set.

Nodes, the launch file and `--config` read the file's sections by one rule:

- A node's own section beats `/**`, wherever it stands. A later file or `-p` beats an earlier one.
- Guard, planner and simulator take what their own sections lack from the calibrator's, except the
  command topics. The calibrator takes only `planner.*` and `simulator.*` from theirs.
- A file with nothing for our nodes, or whose only calibrator is in another namespace, is refused.

`ros2 param set` works on a running calibrator. `alpha`, `confidence`, `monitor.enabled` and `model`
keep the map, as does `learning.*` unless learning starts or stops; any other change starts it
afresh. What was learned is kept until `model` is set. A change that cannot be applied is refused
whole.

The `dynamics` settings describe the nominal model, s' = A s + B a + w: the next state from the
state s and the action a, with noise w of covariance Q. The guard shares the `planner` settings.

{table(("setting", "default", "allowed", "meaning"), *settings)}""")
