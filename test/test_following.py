"""When the calibrator's rows count as those of the model in use."""

import numpy as np

from ocular_ros.messages.gaussians import gaussian_fields
from ocular_ros.nodes.following import Agreement


def test_another_models_rows_count_only_for_a_moment_after_one_of_our_own(shipped):
    ours, other = np.zeros((2, 1), [(name, "f8") for name in gaussian_fields(shipped)])
    ours["model_id"], agreement = shipped.fingerprint, Agreement()
    rows = [(other, 0), (ours, 1), (other, 1.1), (other, 3), (other, 3.2), (ours, 4), (other, 4.1)]
    rows += [(ours[["model_id"]], 4.2), (other, 4.3)]
    accepted = [agreement.accepts(row, shipped, now) for row, now in rows]
    assert accepted == [False, True, True, True, False, True, True, False, False]
