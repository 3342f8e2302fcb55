from types import SimpleNamespace

import numpy as np
import pytest

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.candidates import candidates_from
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.gaussians import encode_table
from ocular_ros.nodes.requests import Requests
from ocular_ros.nodes.subscriptions import Received
from ocular_ros.planning.sequences import TUBE_FIELDS, SequenceTubes
from ocular_ros.status import Status
from support import scene

COLUMNS = ("step", "action_0", "action_1")


@pytest.fixture
def calibrator(shipped):
    calibrator = Calibrator(shipped, scene.settings(), lambda _: None)
    feed = Feed(calibrator.stream)
    for topic, _, message in list(scene.messages())[: 5 * 45]:
        feed.push(topic, message.__msgtype__, cdr.encode(message))
    return calibrator


def tubes(calibrator, actions, step):
    rows = SequenceTubes(calibrator).rows(np.array(actions, float), np.array(step))
    return np.rec.fromarrays(rows.T, names=TUBE_FIELDS)


def test_the_tube_holds_the_path_that_the_robot_then_drove(calibrator):
    later = scene.moments()[44:60]
    yaws = np.array([each.odometry.planar_pose[2] for each in later])
    actions = np.array([complex(*each.action) for each in later]) * np.exp(1j * (yaws - yaws[0]))
    rows = tubes(calibrator, np.c_[actions.real, actions.imag][:-1], range(15))
    driven = np.array([complex(*each.odometry.position[:2]) for each in later[1:]])
    error = (driven - rows.x - 1j * rows.y) * np.exp(-1j * rows.angle)
    assert np.all((error.real / rows.major) ** 2 + (error.imag / rows.minor) ** 2 <= 1)
    assert rows.major[0] < rows.major[-1] < 0.3 * abs(driven[-1] - driven[0])
    assert set(rows.status) <= {0, 1}
    assert rows.start_time[0] == later[0].odometry.stamp / 1e9


def test_sequences_of_any_length_keep_their_rows_and_take_the_live_widening(calibrator):
    actions = [(0.5, 0), (0.5, 0.2), (0, 1), (-1, 0), (0, 0)]
    together = tubes(calibrator, actions, [0, 1, 0, 1, 2])
    alone = tubes(calibrator, actions[2:], [0, 1, 2])
    np.testing.assert_allclose(together[2:].tolist(), alone.tolist())
    calibrator.tracking.widening.tube[:] *= 4
    wider = tubes(calibrator, actions[2:], [0, 1, 2])
    np.testing.assert_allclose(wider.major[1:], 2 * alone.major[1:])


def test_no_step_is_promised_after_a_fallback_or_a_fault(calibrator):
    actions = [(0, 0), (9, 0), (0, 0)]
    assert tubes(calibrator, actions, range(3)).status.tolist() == [0, *[Status.NOVEL_INPUT] * 2]
    calibrator.stream.faults.report("depth frozen", "frozen", certain=True)
    assert set(tubes(calibrator, actions, range(3)).status) == {Status.STALE_IMAGES}


@pytest.mark.parametrize(
    ("names", "steps", "message"),
    [
        (("stpe", *COLUMNS[1:]), [0], "has 'stpe'"),
        (("action_2", *COLUMNS[1:]), [0], "has 'action_2'"),
        (COLUMNS, [1, 2], "step is 1 in row 0"),
        (COLUMNS, [0, 0, 1, 1], "step is 1 in row 3"),
        (COLUMNS, [0, np.nan], "step is nan"),
        (COLUMNS, range(101), "up to 101 steps"),
        (COLUMNS, [0] * 600 + [*range(100)], "601 sequences"),
    ],
)
def test_a_bad_request_names_its_fault(names, steps, message):
    raw = encode_table(0, "", names, np.c_[steps, np.zeros((len(steps), 2))])
    with pytest.raises(OcularError, match=message):
        candidates_from(cdr.decode(raw, cdr.POINT_CLOUD), 2)


def test_a_backlog_of_large_requests_is_cut_to_the_newest(calibrator):
    answered = []
    outputs = SimpleNamespace(publish_tubes=lambda rows, stamp: answered.append((stamp, len(rows))))
    rows = np.c_[np.arange(20_000) % 20, np.zeros((20_000, 2))]
    backlog = [Received("", cdr.POINT_CLOUD, encode_table(k, "", COLUMNS, rows)) for k in range(5)]
    Requests(calibrator, outputs).answer(backlog)
    assert answered == [(3, 20_000), (4, 20_000)]
    assert calibrator.stream.dropped["request overtaken by newer ones"] == 3
