"""Print the calibrated position region of every prediction."""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2


def show(cloud: PointCloud2) -> None:
    """The x, y block takes the row's own radius2, not the chi-square of two dimensions."""
    row = np.frombuffer(cloud.data, [(field.name, "f8") for field in cloud.fields])[0]
    covariance = [[row[f"cov_{i}_{j}"] for j in (0, 1)] for i in (0, 1)]
    radius = np.sqrt(row["radius2"] * np.linalg.eigvalsh(covariance)[-1])
    trust = "calibrated" if row["status"] < 2 else "fallback"
    print(f"{trust}: within {radius:.4f} m of {row['mean_0']:.3f}, {row['mean_1']:.3f}", flush=True)


rclpy.init()
node = rclpy.create_node("listener")
node.create_subscription(PointCloud2, "/ocular/gaussians", show, 10)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
