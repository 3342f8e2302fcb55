import numpy as np

from ocular_ros.status import Status


def test_a_large_batch_gets_the_answers_of_its_rows_one_by_one(shipped):
    rng, count, cells = np.random.default_rng(0), 600, shipped.settings.footprint.cells
    twist, action = rng.uniform(0, 2, (count, 1)) * (1, 0, 0), rng.normal(0, 1, (count, 2))
    footprint = rng.integers(0, 3, (count, 1, 1)).repeat(cells, 1).repeat(cells, 2)
    inputs = twist, action, footprint, np.zeros((count, shipped.history_width))
    whole = shipped.predict(*inputs)
    assert set(whole.status) == {Status.CALIBRATED, Status.UNKNOWN_GROUND, Status.NOVEL_INPUT}
    rows = [shipped.predict(*(each[[row]] for each in inputs)) for row in range(count)]
    for field in ("mean", "covariance", "scale", "leaf", "status"):
        one_by_one = np.concatenate([getattr(each, field) for each in rows])
        np.testing.assert_allclose(getattr(whole, field), one_by_one, rtol=1e-3, atol=1e-6)
