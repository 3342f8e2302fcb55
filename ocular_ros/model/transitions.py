"""Transitions as arrays, one row each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from ocular_ros.arrays import Array, ClassCodes, Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.motion.history import MotionHistory, history_width
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import Odometry

OUTDATED = 1
"""The status of a row from before its terrain changed. It sets no leaf and no threshold."""


@dataclass(frozen=True, repr=False)
class Transitions:
    """N transitions, in the order in which they happened within each run."""

    twist: Floats
    """N x 3: vx, vy (m/s) and wz (rad/s) in the body frame at the start."""
    action: Floats
    """N x m."""
    footprint: ClassCodes
    """N x cells x cells: 0 is unknown, and class i of `classes.names` is i + 1.

    N x 0 x 0 without a camera.
    """
    outcome: Floats
    """N x d: the state one step later, in the starting body frame."""
    stamp: Ints
    """N starting times (ns); all equal if rows are simply one step apart."""
    pose: Floats
    """N x 3: x, y, yaw in `odom` at the start; NaN if not known."""
    run: Ints
    """N: which recording each row is from."""
    status: Ints
    """N: the fallback that the inputs called for, or OUTDATED, else 0."""
    history: Floats
    """N x h, as `MotionHistory` gives it; N x 0 to work it out from the order of the rows."""
    appearance: Floats
    """N x samples x features, float16, as `AppearanceMap.around` gives it; N x 0 x 0 unless
    `terrain.source` is `rgb`. Each model reads its own `footprint` from it."""

    @classmethod
    def from_arrays(
        cls,
        twist: ArrayLike,
        action: ArrayLike,
        footprint: ArrayLike | None,
        outcome: ArrayLike,
        *,
        stamp: ArrayLike = 0,
        pose: ArrayLike = np.nan,
        run: ArrayLike = 0,
        status: ArrayLike = 0,
        history: ArrayLike | None = None,
        appearance: ArrayLike | None = None,
    ) -> "Transitions":
        """Check and convert arrays. Without `pose`, no multi-step tube can be calibrated.

        `footprint` is None where `terrain.source` is `none`.

        Raises:
            OcularError: The shapes disagree or a value is not finite.
        """
        twist, action, outcome = (
            finite_rows(name, values)
            for name, values in (("twist", twist), ("action", action), ("outcome", outcome))
        )
        footprint, count = class_codes(footprint, len(twist)), len(twist)
        past = np.zeros((count, 0)) if history is None else finite_rows("history", history)
        if not count == len(action) == len(footprint) == len(outcome) == len(past):
            raise OcularError(
                "twist, action, footprint, outcome and history must have one row a transition"
            )
        looks = np.asarray(
            np.zeros((count, 0, 0)) if appearance is None else appearance, np.float16
        )
        if looks.ndim != 3 or len(looks) != count or not np.isfinite(looks).all():
            raise OcularError("appearance must be N x samples x features, and finite")
        if np.asarray(stamp).dtype.kind not in "iu":
            raise OcularError("stamp must be integer nanoseconds")
        try:
            stamps, statuses = (
                np.broadcast_to(each, count).astype(np.int64) for each in (stamp, status)
            )
            runs = np.unique(np.broadcast_to(run, count), return_inverse=True)[1]
            poses = np.broadcast_to(pose, (count, 3)).astype(float)
        except ValueError as error:
            raise OcularError(f"stamp, pose and run need one row a transition: {error}") from error
        return cls(twist, action, footprint, outcome, stamps, poses, runs, statuses, past, looks)

    @classmethod
    def join(cls, parts: Sequence["Transitions"]) -> "Transitions":
        """Concatenate `parts`, keeping their runs apart."""
        if len({part.history.shape[1] for part in parts}) > 1:
            parts = [replace(part, history=part.history[:, :0]) for part in parts]
        firsts = np.cumsum([0, *(part.run.max(initial=0) + 1 for part in parts)])
        parts = [
            replace(part, run=part.run + first) for part, first in zip(parts, firsts, strict=False)
        ]
        return cls.concatenate(parts)

    @classmethod
    def concatenate(cls, parts: Sequence["Transitions"]) -> "Transitions":
        """One after another, with their `run` numbers as they are."""
        return cls(
            *(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(cls))
        )

    @property
    def terrain(self) -> Ints:
        """N: the class code under the middle of the robot; 0 if unknown, or without a camera."""
        if not (cells := self.footprint.shape[1]):
            return np.zeros(len(self), dtype=np.int64)
        return self.footprint[:, cells // 2, cells // 2].astype(np.int64)

    def successors(self, step: int) -> Ints:
        """For each row, the row of its run that starts about `step` (ns) later, or -1."""
        after = np.full(len(self), -1)
        for rows, stamps in self._stretches(step):
            later = np.minimum(np.searchsorted(stamps, stamps + step - step // 4), len(rows) - 1)
            found = np.abs(stamps[later] - stamps - step) <= step // 4
            after[rows[found]] = rows[later[found]]
        return after

    def with_history(self, dynamics: Dynamics, command_timeout: float) -> "Transitions":
        """With the history that the earlier rows of each run imply, on level ground."""
        history = np.zeros((len(self), history_width(dynamics)))
        for rows, stamps in self._stretches(dynamics.step):
            past = MotionHistory(dynamics, max(command_timeout, dynamics.dt))
            for row, stamp in zip(rows.tolist(), stamps.tolist(), strict=True):
                past.add_odometry(Odometry.planar(stamp, (0, 0, 0), tuple(self.twist[row])))
                history[row] = past.row()
                past.add_command(self.action[row])
        return replace(self, history=history)

    def _stretches(self, step: int) -> Iterator[tuple[Ints, Ints]]:
        """The rows and stamps of each part of a run in which time does not go back."""
        order = np.argsort(self.run, kind="stable")
        breaks = (np.diff(self.run[order]) != 0) | (np.diff(self.stamp[order]) < 0)
        for rows in np.split(order, np.flatnonzero(breaks) + 1) if len(order) else ():
            stamps = self.stamp[rows]
            yield rows, np.arange(len(rows)) * step if stamps[0] == stamps[-1] else stamps

    def __repr__(self) -> str:
        return f"<Transitions: {len(self)} in {len(np.unique(self.run))} runs>"

    def __len__(self) -> int:
        return len(self.twist)

    def __getitem__(self, rows: Array | slice) -> "Transitions":
        return Transitions(*(getattr(self, field.name)[rows] for field in fields(self)))


def finite_rows(name: str, values: ArrayLike) -> Floats:
    """`values` as a contiguous float64 table, or an error that names it."""
    rows = np.ascontiguousarray(values, dtype=float)
    if rows.ndim != 2:
        raise OcularError(f"{name} must have one row a transition, not the shape {rows.shape}")
    if not np.isfinite(rows).all():
        raise OcularError(f"row {np.argmin(np.isfinite(rows).all(axis=1))} of {name} is not finite")
    return rows


def class_codes(footprint: ArrayLike | None, count: int) -> ClassCodes:
    """`footprint` as contiguous uint8 codes, refusing values that would wrap or be rounded.

    None stands for `count` empty ones.
    """
    given = np.zeros((count, 0, 0)) if footprint is None else np.asarray(footprint)
    codes = np.ascontiguousarray(given, dtype=np.uint8)
    if codes.ndim != 3 or (given.dtype != np.uint8 and not np.array_equal(codes, given)):
        raise OcularError("footprint must be N x cells x cells class codes from 0 to 255")
    return codes
