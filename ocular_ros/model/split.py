"""Deals blocks of time to the partition and held-out sets."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.model.transitions import Transitions
from ocular_ros.readings import SECOND

BLOCK_SECONDS = 10.0
"""Several times a stop or a tube, which must fit in one. Longer blocks would be fewer, and more
often leave a terrain that was crossed once on one side alone."""
_SHORTEST_BLOCK_SECONDS, _FEWEST_BLOCKS = 2.5, 40
"""A short recording gets shorter blocks, down to five gaps' length, for the same reason."""
_GAP_SECONDS = 0.5
"""Left out where the sides meet. It is a little longer than a history usually reaches back."""
_BLOCKS_OF_A_TERRAIN, _FEWEST_IN_A_BLOCK = 32, 12
"""What `split_rare_terrains` aims for. Shorter blocks would mostly repeat their neighbours."""
_ENOUGH_HELD_OUT, _LARGEST_HAND = 100, 4
"""Once a terrain has so many rows held out, that share falls from a half to as little as 1 in 4."""


class Split(NamedTuple):
    """For each transition: its block, and its side. Rows in a gap are on neither."""

    block: Ints
    partition: Bools
    held_out: Bools


def _driving_time(stamps: Ints, dt: float) -> tuple[Floats, Ints]:
    """For each row of one run: the seconds of driving before it, and its unbroken stretch."""
    steps = np.diff(stamps, prepend=stamps[0] - 1) / SECOND
    pause = (steps < 0) | (steps > max(_GAP_SECONDS, 2 * dt))
    steps[pause | (steps == 0)] = dt
    return np.cumsum(steps), np.cumsum(pause)


def split_by_time(transitions: Transitions, dt: float, rng: np.random.Generator) -> Split:
    """Cut each run into pairs of blocks and give one of each pair, at random, to each side.

    Neighbouring rows are nearly copies of each other, so a split row by row would leak.
    """
    block = np.zeros(len(transitions), dtype=np.int64)
    side = np.zeros(len(transitions), dtype=np.int64)
    order = np.argsort(transitions.run, kind="stable")
    blocks_so_far = 0
    length = min(BLOCK_SECONDS, len(transitions) * dt / _FEWEST_BLOCKS)
    length = max(length, _SHORTEST_BLOCK_SECONDS, 10 * dt)
    for rows in np.split(order, np.flatnonzero(np.diff(transitions.run[order])) + 1):
        if not len(rows):
            continue
        time, stretch = _driving_time(transitions.stamp[rows], dt)
        pairs = round((time[-1] + dt) / (2 * length))
        count = max(2 * pairs, 1)  # A run too short to cut goes whole to one side.
        # A stretch shorter than a block is one manoeuvre, and is not cut in two.
        sizes = np.bincount(stretch)
        whole = (sizes * dt < length)[stretch]
        middle = np.where(whole, (np.bincount(stretch, time) / sizes)[stretch], time)
        number, offset = np.divmod(middle, (time[-1] + dt) / count)
        number = number.astype(np.int64)
        first_of_pair = rng.integers(2, size=max(pairs, 1))
        sides = np.stack([first_of_pair, 1 - first_of_pair], axis=1).ravel()
        follows_other_side = np.diff(sides, prepend=sides[0]) != 0
        in_gap = follows_other_side[number] & ~whole & (offset < max(_GAP_SECONDS, dt))
        side[rows] = np.where(in_gap, -1, sides[number])
        block[rows] = blocks_so_far + number
        blocks_so_far += count
    return Split(block, side == 0, side == 1)


def split_rare_terrains(split: Split, terrain: Ints, dt: float, rng: np.random.Generator) -> Split:
    """Deal each terrain of few blocks again, in shorter ones, so that it reaches both sides.

    `terrain` is a code for each row, in order of time. Rows with a negative one join neither side.
    """
    block, partition, held_out = split.block.copy(), *(side & (terrain >= 0) for side in split[1:])
    usual = len(block) / len(np.unique(block))
    for code in np.unique(terrain[terrain >= 0]):
        rows = np.flatnonzero(terrain == code)
        if (length := max(len(rows) // _BLOCKS_OF_A_TERRAIN, _FEWEST_IN_A_BLOCK)) >= usual:
            continue
        # One block of each hand is held out. The network gains more from the rest than ranks do.
        hand = min(max(len(rows) // _ENOUGH_HELD_OUT, 2), _LARGEST_HAND)
        hands = max(len(rows) // (hand * length), 1)
        number = np.arange(len(rows)) * hand * hands // len(rows)
        side = (number % hand == rng.integers(hand, size=hands)[number // hand]).astype(np.int64)
        gap = max(min(round(_GAP_SECONDS / dt), length // 6), 1)
        earlier = np.maximum(np.arange(len(rows)) - gap, 0)
        side[(side[earlier] != side) & (rows - rows[earlier] <= gap)] = -1
        block[rows] = block.max() + 1 + number
        partition[rows], held_out[rows] = side == 0, side == 1
    return Split(block, partition, held_out)
