from hypothesis import given
from hypothesis import strategies as st

from prime.cli.status_screen import render


def soul(name, state="asleep", size=0):
    counts = dict.fromkeys(("pid", "queued", "restarts", "tokens_today", "cost_today", "last_run", "next_run"), size)
    return {"name": name, "tier": 3, "state": state, "last_outcome": "ok"} | counts


def status(souls, alerts=()):
    alerts = [{"text": text, "fault": text.startswith("FAULT")} for text in alerts]
    spending = {
        "tokens_today": 10**9,
        "daily_tokens": 10**10,
        "cost_today": 1234.5,
        "daily_cost": 5000,
        "model": "m" * 200,
    }
    flags = {"running": True, "healthy": False, "paused": True, "sandbox": "enforced", "approvals": 3}
    return flags | spending | {"souls": souls, "alerts": alerts}


@given(
    count=st.integers(0, 100),
    name=st.integers(1, 29),
    size=st.sampled_from([0, 1000, 10**7]),
    alerts=st.lists(st.integers(0, 120).map(lambda words: "\x1b[2J a " * words), max_size=12),
)
def test_it_always_fits_the_screen_and_holds_no_escape_code(count, name, size, alerts):
    lines = render(status([soul(f"{'s' * name}{n}", size=size) for n in range(count)], alerts), 80, 23)
    assert len(lines) <= 23 and max(map(len, lines)) <= 80 and "\x1b" not in "".join(lines)


def test_trouble_is_the_last_to_be_left_out():
    found = status([*(soul(f"soul{n}") for n in range(99)), soul("sick", "failed")], [*["a warning"] * 20, "FAULT"])
    screen = "\n".join(render(found, 80, 23))
    assert (
        "sick" in screen
        and "FAULT" in screen
        and f"… and {100 - screen.count('asleep')} asleep" in screen
        and "more alerts" in screen
    )
    whole = "\n".join(render(found, 80))
    assert whole.count("asleep") == 99 and whole.count("a warning") == 20


def test_ten_souls_all_stay_beside_alerts():
    screen = "\n".join(render(status([soul(f"soul{n}") for n in range(10)], ["word " * 100] * 9), 80, 23))
    assert screen.count("asleep") == 10 and "PID" in screen
