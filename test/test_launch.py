"""The scenario under launch_testing; against Isaac Sim if OCULAR_ISAAC_PYTHON is set."""

import os
import unittest

import pytest

from support import scenario
from support.ros import HAS_LAUNCH, needs_launch

pytestmark = needs_launch

if HAS_LAUNCH:
    import launch
    import launch_testing
    from ament_index_python.packages import get_package_share_path

    from ocular_ros.nodes.scenario import watch

    @pytest.mark.launch_test
    def generate_test_description():
        file = get_package_share_path("ocular_ros") / "launch" / "ocular.launch.py"
        sim = "isaac" if os.environ.get("OCULAR_ISAAC_PYTHON") else "true"
        include = launch.actions.IncludeLaunchDescription(
            launch.launch_description_sources.PythonLaunchDescriptionSource(str(file)),
            launch_arguments={"sim": sim, "planner": "true"}.items(),
        )
        return launch.LaunchDescription([include, launch_testing.actions.ReadyToTest()])

    @launch_testing.post_shutdown_test()
    class TestExits(unittest.TestCase):
        def test_every_process_exits_cleanly(self, proc_info):
            assert len(proc_info.processes()) == 3
            # Isaac Sim's python.sh forwards no signal, so only our own nodes are held to this.
            for name in proc_info.process_names():
                if name.startswith("ocular"):
                    launch_testing.asserts.assertExitCodes(proc_info, process=name)


class TestScenario(unittest.TestCase):
    def test_goal_and_coverage(self):
        watch(run := scenario.new_run(), seconds=900)
        scenario.check(run)
