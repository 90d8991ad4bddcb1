import json
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus.files.signalfile import Unfinished, parse_signal_file
from zoolib.errors import ZooError

WHOLE = {"signal": "alert", "from": "sage", "to": "scribe", "timestamp": 1767225600, "data": {"text": "é"}}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def parse(data, inbox=None):
    return parse_signal_file(
        data if isinstance(data, bytes) else json.dumps(data).encode(), inbox=inbox, default_id="d", now=5
    )


@pytest.mark.parametrize(
    "stamp",
    [
        1767225600.4,
        1767225600123,
        1767225600123456789,
        "1767225600",
        "2026-01-01T00:00:00Z",
        "2026-01-01t01:00:00.5+01:00",
        "2026-01-01 00:00:00 UTC",
        "2026-01-01 00:00 GMT",
    ],
)
def test_timestamps_as_scripts_write_them(stamp):
    assert parse(WHOLE | {"timestamp": stamp}).timestamp == 1767225600


@pytest.mark.parametrize("stamp", ["01/02/2026", "yesterday", -1, True, []])
def test_an_ambiguous_timestamp_is_named(stamp):
    with pytest.raises(ZooError, match="timestamp"):
        parse(WHOLE | {"timestamp": stamp})


def test_letter_case_and_spacing_do_not_matter():
    assert parse({k.upper(): f" {v.upper()}" if isinstance(v, str) else v for k, v in WHOLE.items()}) == parse(WHOLE)


@pytest.mark.parametrize("stamp", [20260131, "202601310000", 20260131000000])
def test_the_digits_of_a_date_are_not_taken_for_unix_time(stamp):
    assert parse(WHOLE | {"timestamp": stamp}).timestamp == datetime.fromisoformat("2026-01-31").timestamp()


def test_no_field_is_lost_in_silence():
    assert parse({"signal": "alert", "to": "sage", "Text": "Fire."}).data == {"text": "Fire."}
    with pytest.raises(ZooError, match="two spellings"):
        parse(WHOLE | {"To": "sage"})


def test_the_folder_addresses_a_file_and_it_cannot_stamp_itself():
    signal = parse(WHOLE | {"verified": True, "hops": -5, "thread": "t", "principal": "operator"}, inbox="courier")
    assert (signal.to, signal.event, signal.hops, signal.thread, signal.principal) == ("courier", None, 0, "", "local")


def test_every_start_of_a_good_file_counts_as_unfinished():
    data = json.dumps(WHOLE, ensure_ascii=False).encode()
    for size in range(len(data)):
        with pytest.raises(Unfinished):
            parse(data[:size])


@given(st.sampled_from([*WHOLE, "id"]), JSON)
def test_any_field_gives_a_storable_signal_or_a_reason(field, value):
    with suppress(ZooError):
        signal = parse(WHOLE | {field: value})
        assert json.loads(json.dumps(signal.as_json(), ensure_ascii=False, allow_nan=False).encode())["id"]
