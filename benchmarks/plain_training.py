"""The baseline for `ocular calibrate`: `python -m benchmarks.plain_training BAG...`.

It reads the bags, trains a small Gaussian network with history on half of the steps, and ranks the
other half. It builds no map: the terrain is the nearest pixel of the mask.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from rosbags.highlevel import AnyReader
from torch import nn

_STEP, _REMEMBERED, _IDS = 0.1, 4, 8
_UPDATES, _BATCH, _WIDTH = 3000, 256, 64


def examples(bag: Path) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the outcome of each command."""
    states, commands, terrain = [], [], 0
    with AnyReader([bag]) as reader:
        for connection, time, raw in reader.messages():
            message = reader.deserialize(raw, connection.msgtype)
            if connection.topic == "/odom":
                pose, twist = message.pose.pose, message.twist.twist
                yaw = 2 * np.arctan2(pose.orientation.z, pose.orientation.w)
                place = pose.position.x, pose.position.y, yaw
                states.append((time / 1e9, *place, twist.linear.x, twist.angular.z))
            elif connection.topic == "/semantic_segmentation":
                terrain = message.data.view("i4")[-message.width // 2]
            elif connection.topic == "/cmd_vel":
                commands.append((time / 1e9, terrain, message.linear.x, message.angular.z))
    (times, *columns), commands = np.transpose(states), np.array(commands)
    columns[2] = np.unwrap(columns[2])
    before, start, end = (
        np.transpose([np.interp(commands[:, 0] + ahead, times, each) for each in columns])
        for ahead in (-_STEP, 0, _STEP)
    )
    moved = (end - start)[:, :2] @ (1, 1j) * np.exp(-1j * start[:, 2])
    sent = [np.roll(commands[:, 2:], back, axis=0) for back in range(_REMEMBERED)]
    inputs = np.hstack([start[:, 3:], before[:, 3:], *sent, commands[:, 1:2] == np.arange(_IDS)])
    return inputs, np.c_[moved.real, moved.imag, (end - start)[:, 2:]]


def main() -> None:
    """Print the threshold of the held-out scores."""
    parts = zip(*(examples(Path(bag)) for bag in sys.argv[1:]), strict=True)
    x, y = (torch.tensor(np.concatenate(each), dtype=torch.float32) for each in parts)
    x, y = ((each - each.mean(0)) / (each.std(0) + 1e-6) for each in (x, y))
    states, half = y.shape[1], len(x) // 2
    hidden = nn.Linear(x.shape[1], _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
    network = nn.Sequential(*hidden, nn.Linear(_WIDTH, states * (states + 2)))

    def scores(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mean, log_precision, below = network(x[rows]).split((states, states, states**2), dim=1)
        error, below = y[rows] - mean, below.view(-1, states, states).tril(-1)
        white = log_precision.exp() * error + (below * error[:, None]).sum(2)
        return white.square().sum(1), log_precision.sum(1)

    optimiser = torch.optim.Adam(network.parameters(), 0.003, fused=True)
    for rows in torch.randint(half, (_UPDATES, _BATCH)):
        distance2, log_precision = scores(rows)
        optimiser.zero_grad()
        (distance2 / 2 - log_precision).mean().backward()
        optimiser.step()
    print(scores(torch.arange(half, len(x)))[0].quantile(0.9).item())


if __name__ == "__main__":
    main()
