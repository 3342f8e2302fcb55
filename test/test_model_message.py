import numpy as np
import pytest

from ocular_ros.api import OcularError, model_from
from ocular_ros.messages import cdr
from ocular_ros.messages import model as wire


def sent(model):
    return cdr.decode(wire.encode_model(model), cdr.BYTES)


def test_a_model_arrives_whole_at_its_alpha(shipped):
    model = shipped.at(0.05)
    arrived, query = model_from(sent(model)), ([(1, 0, 0)], [(0.3, 0)], np.ones((1, 15, 15), int))
    assert arrived.fingerprint == model.fingerprint
    np.testing.assert_array_equal(
        arrived.predict(*query).covariance, model.predict(*query).covariance
    )


def test_a_damaged_or_oversized_one_is_refused(shipped, monkeypatch):
    message = sent(shipped)
    message.data = message.data.copy()
    message.data[-1] ^= 1
    with pytest.raises(OcularError, match=r"~/model/encoder\.onnx .* SHA-256"):
        model_from(message)
    message.layout.dim[1].label = "other"
    with pytest.raises(OcularError, match=r"lacks 'tree\.pkl'"):
        model_from(message)
    message.layout.dim.pop()
    with pytest.raises(OcularError, match="layout"):
        model_from(message)
    monkeypatch.setattr(wire, "MAX_MODEL_BYTES", 1000)
    for attempt in (lambda: model_from(message), lambda: sent(shipped)):
        with pytest.raises(OcularError, match="over the limit"):
            attempt()
