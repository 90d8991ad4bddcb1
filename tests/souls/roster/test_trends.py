from souls.roster.sage import trends


def day(**counts):
    row = {"soul": "querant", "runs": 1, "failed": 0, "missed": 0, "tokens": 0, "denied": 0} | counts
    return {"souls": [row], "totals": row, "failures": []}


def found(today, *days_before):
    return dict(trends.of_soul(today["souls"][0], today, list(days_before)))


def test_a_rise_is_measured_against_the_usual_day():
    usual = [day(tokens=2000), day(runs=0), day(tokens=4000), day(tokens=10)]
    assert found(day(tokens=8999), *usual) == {}
    assert "from 3,000 on a usual day" in found(day(tokens=9000), *usual)["querant tokens rise"]


def test_the_fleets_first_hour_is_no_usual_day():
    assert found(day(runs=24), day(runs=1)) == {}


def test_missed_slots_denials_and_a_nearly_spent_budget_are_trends():
    assert list(found(day(missed=2, denied=1))) == ["querant misses", "querant is denied"]
    assert not dict(trends.of_budget("querant", {"tokens_today": 79, "daily_tokens": 100}))
    assert dict(trends.of_budget("querant", {"tokens_today": 80, "daily_tokens": 100}))
