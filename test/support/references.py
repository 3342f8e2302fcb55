"""Outside data, and the least-squares reference that is told the true terrain."""

import csv
import gzip
from itertools import groupby

import numpy as np

from ocular_ros.api import Transitions
from ocular_ros.conformal.ranks import conformal_threshold, mahalanobis2
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.stream import Recorder, Stream

WARTHOG_TERRAINS = ["asphalt", "grass", "gravel", "ice", "sand"]


def informed_volumes(calibration, terrain, test_terrain):
    """For each test row: its terrain's fit on (vx, wz, command, 1), split conformal at 90%."""
    volumes = np.full(len(test_terrain), np.nan)
    for code in np.unique(test_terrain):
        rows = calibration[terrain == code]
        inputs = np.c_[rows.twist[:, ::2], rows.action, np.ones(len(rows))]
        fitted = np.arange(len(rows)) // 30 % 2 == 0
        error = (
            rows.outcome
            - inputs @ np.linalg.lstsq(inputs[fitted], rows.outcome[fitted], rcond=None)[0]
        )
        covariance = np.cov(error[fitted].T)
        threshold2 = conformal_threshold(np.sort(mahalanobis2(error[~fitted], covariance)), 0.1)
        volumes[test_terrain == code] = np.sqrt(np.linalg.det(threshold2 * covariance))
    return volumes


def volumes(gaussians):
    return np.sqrt(np.linalg.det(gaussians.radius2 * gaussians.covariance))


def warthog(data, settings):
    """Calibration and test transitions (every third command step), and any fault the stream saw."""
    with gzip.open(data / "warthog/drive_warthog.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    sides, faults = ([], []), []
    for (_, terrain), run in groupby(rows, lambda row: (row["run"], row["terrain"])):
        recorders = [Recorder(settings), Recorder(settings)]
        streams = [Stream(settings, on_transition=each.add) for each in recorders]
        for step, samples in groupby(run, lambda row: int(row["step"])):
            v, w, *command = np.array(
                [
                    [float(row[k]) for k in ("wheel_v", "gyro_w", "cmd_v", "cmd_w")]
                    for row in samples
                ]
            ).T
            yaw = _integral(w)
            position, stream = _integral(v * np.exp(1j * yaw)), streams[step % 3 == 2]
            for k in range(len(v)):
                # Steps are a minute apart, since the real pauses between them are not known.
                stamp = step * 60 * SECOND + k * SECOND // 20
                stream.add_odometry(
                    Odometry.planar(
                        stamp, (position[k].real, position[k].imag, yaw[k]), (v[k], 0, w[k])
                    )
                )
                if k % 4 == 0:
                    stream.add_command(np.array([each[k] for each in command]))
        for side, recorder, stream in zip(sides, recorders, streams, strict=True):
            found = recorder.result()
            footprint = np.full_like(found.footprint, WARTHOG_TERRAINS.index(terrain) + 1)
            side.append(
                Transitions.from_arrays(
                    found.twist,
                    found.action,
                    footprint,
                    found.outcome,
                    stamp=found.stamp,
                    pose=found.pose,
                )
            )
            faults += stream.faults.prevailing()
    return Transitions.join(sides[0]), Transitions.join(sides[1]), faults


def _integral(rate):
    return np.r_[0, np.cumsum(rate[1:] + rate[:-1]) * 0.025]
