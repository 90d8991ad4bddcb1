"""What the operator reads of a provider's error."""

import json

import pytest

from bridges.model.faults import Cause, Fault

QUOTED = json.dumps({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})


@pytest.mark.parametrize(
    ("body", "read"),
    [
        ({"error": {"message": "Zu früh", "type": "invalid_request_error", "param": None}}, "Zu früh"),
        ([{"error": {"code": 400, "message": "Too odd", "details": ["x" * 2000]}}], "Too odd"),
        ({"detail": [{"loc": ["body", "seed"], "msg": "Not permitted"}]}, "body: seed: Not permitted"),
        ({"error": {"message": "Provider failed", "metadata": {"raw": QUOTED}}}, "Provider failed: Overloaded"),
        ({"code": 7}, '{"code": 7}'),
        ("<html><head><title>502 Bad Gateway</title></head></html><!-- padding -->", "502 Bad Gateway"),
        ("upstream timed out", "upstream timed out"),
    ],
)
def test_an_error_gives_the_providers_words_without_their_wrapping(body, read):
    fault = Fault(Cause.REQUEST, body if isinstance(body, str) else json.dumps(body), 400)
    assert str(fault.error("large", "model")).endswith(f"model.extra. ({read})")
