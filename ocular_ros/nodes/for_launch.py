"""`ocular_parameters`: what the launch file needs from us, since `ros2` may use another Python."""

import json
import sys
from pathlib import Path

from ocular_ros.errors import OcularError
from ocular_ros.nodes.dds import profile_environment
from ocular_ros.nodes.signals import launcher_environment
from ocular_ros.settings.file import CALIBRATOR, NODES
from ocular_ros.settings.ros_parameters import check_meant_for, parameters_of


def main() -> int:
    """Print each node's `parameters`, and their `environment`, as JSON. The last file wins."""
    if len(sys.argv) < 4 or not sys.argv[1].isdecimal():
        print("usage: ocular_parameters LAUNCHER_PID /NAMESPACE FILE...", file=sys.stderr)
        return 2
    namespace, paths = sys.argv[2].rstrip("/"), [Path(each) for each in sys.argv[3:]]
    try:
        check_meant_for(f"{namespace}/{CALIBRATOR}", paths[-1:])
        parameters = {name: parameters_of(f"{namespace}/{name}", paths) for name in NODES}
    except OcularError as error:
        print(error, file=sys.stderr)
        return 1
    environment = profile_environment() | launcher_environment(int(sys.argv[1]))
    print(json.dumps({"parameters": parameters, "environment": environment}))
    return 0
