"""An ament_python package that pip can install too."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "ocular_ros"
HERE = Path(__file__).parent
ROS_WHEELS = {
    "rclpy[fastrtps]": "7.1.6",
    **dict.fromkeys(
        ("sensor-msgs", "nav-msgs", "std-srvs", "diagnostic-msgs", "visualization-msgs"), "5.3.6"
    ),
}


def shared(folder: str, pattern: str = "*.*") -> tuple[str, list[str]]:
    """A folder's files, for installing under share/."""
    files = sorted(f"{folder}/{file.name}" for file in (HERE / folder).glob(pattern))
    return f"share/{NAME}/{folder}", files


setup(
    name=NAME,
    version="0.1.0",
    description="Calibrated next-state Gaussians for ROS 2, from depth and semantic images",
    license="Apache-2.0",
    maintainer="The ocular_ros maintainers",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "report/template.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        # pip and colcon put the programs in bin, on PATH; ROS looks for them in lib/<package>.
        (f"lib/{NAME}", shared("libexec", "ocular*")[1]),
        shared("launch", "*.py"),
        shared("isaac", "*.py"),
        shared("config"),
        shared("models/icy_roads"),
    ],
    install_requires=[
        "numpy>=1.23.5",
        "scipy>=1.10",
        "numba>=0.59",
        "onnxruntime>=1.21",
        "scikit-learn>=1.3",
        "rosbags>=0.11.9",
        'backports.zstd>=1; python_version < "3.14"',
        "opencv-python-headless>=4.8",
        "pydantic>=2.6",
        "ruamel.yaml>=0.18",
        "typer>=0.16",
        "rich>=13",
        "matplotlib>=3.7",
        "pillow>=9.1",
        "jinja2>=3.1",
        "joblib>=1.4",
    ],
    extras_require={
        "ros": [f"ros-jazzy-{name}=={version}" for name, version in ROS_WHEELS.items()],
        "train": ["torch>=2.5,<2.14", "onnx>=1.15", "huggingface_hub>=0.24", "safetensors>=0.4"],
        "cluster": ["dask[distributed]>=2024.1"],
        "test": ["pytest<9"],
        "dev": [
            "torch==2.13.0",
            "crepes",
            "hypothesis",
            "import-linter",
            "mapie>=1",
            "mypy",
            "psutil",
            "pytest-xdist>=3.8",
            "pytorch-mppi",
            "ruff",
            "usd-core",
        ],
    },
    entry_points={
        "console_scripts": [
            "ocular = ocular_ros.cli:main",
            "ocular_calibrator = ocular_ros.nodes.main:calibrator",
            "ocular_guard = ocular_ros.nodes.main:guard",
            "ocular_parameters = ocular_ros.nodes.for_launch:main",
            "ocular_planner = ocular_ros.nodes.main:planner",
            "ocular_simulator = ocular_ros.nodes.main:simulator",
        ]
    },
)
