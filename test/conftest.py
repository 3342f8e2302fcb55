import os
from pathlib import Path

import pytest
from hypothesis import settings

from ocular_ros.installed import shipped_model
from ocular_ros.model.folder import load
from ocular_ros.settings.file import save_settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Every test stays on loopback, and each test process has a domain of its own.
worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
first_domain = int(os.environ.get("OCULAR_TEST_DOMAIN", 1 + os.getppid() % 16))
os.environ["ROS_DOMAIN_ID"] = str(first_domain + worker)
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# These start first, so that no worker is left alone with one.
LONGEST = ("commands", "learned", "planning", "outside_data", "scenario", "memory", "stopping")
LONGEST += ("driving", "guard")
LONGEST += ("docs", "planner_node", "guard_node", "no_camera", "simulator", "install")


def pytest_collection_modifyitems(items):
    rank = {f"test_{name}": number for number, name in enumerate(LONGEST)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("OCULAR_TEST_DATA")):
        pytest.skip("OCULAR_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shipped():
    return load(shipped_model())


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def peer():
    """A ROS node to test from, with the scene's settings and the shipped model in robot.yaml."""
    from support import scene
    from support.ros import peer_session

    save_settings(scene.settings({"model": str(shipped_model())}), Path("robot.yaml"))
    with peer_session() as each:
        yield each


@pytest.fixture
def live(peer):
    from support.ros import Live, node_process

    with node_process("calibrator", "--params-file", "robot.yaml") as process:
        yield Live(peer, process)
