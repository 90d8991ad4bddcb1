"""Grants that leave the Zoo as sturdyrefs, and objects that come into it as tools."""

from bridges.objects.capability import Objects, as_plain
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.syrup import Symbol, record
from bridges.ocapn.vat import Vat


def test_a_grant_of_objects_only_narrows():
    assert Objects.narrows(["tally.add", "diary.read"], ["tally", "diary.read"])
    assert not Objects.narrows(["tally"], ["tally.add"])
    assert not Objects.narrows(["tally2"], ["tally"])


def test_an_answer_reaches_a_model_as_plain_data_without_authority():
    sturdyref = Sturdyref(Peer("unix", "x"), b"secret").to_record()
    answer = {Symbol("k"): [2**70, float("inf"), b"\xff", record("vec", [1]), sturdyref, Vat().spawn(print)], 1: None}
    expected = [str(2**70), "inf", "\\xff", ["vec", [1]], "[a reference]", "[a reference]"]
    assert as_plain(answer) == {"k": expected, "1": None}
