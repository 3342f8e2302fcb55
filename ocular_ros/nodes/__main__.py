"""`python -m ocular_ros.nodes calibrator|guard|planner|simulator [--ros-args ...]`."""

import sys

from ocular_ros.nodes import main

sys.exit(getattr(main, sys.argv.pop(1))())
