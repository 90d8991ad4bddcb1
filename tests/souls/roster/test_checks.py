import pytest

from souls.roster.sentry import checks
from souls.roster.sentry.checks import MIB, MOUNT_SECONDS

OPTIONS = {"least_disk_mb": 500, "least_memory_mb": 200, "most_load": 25}


def folder(path, **changes):
    return {"path": path, "present": True, "writable": True, "own_mount": False, "free": 500 * MIB} | changes


def host(memory=200, load=25, **folders):
    return {"memory": {"free": memory * MIB}, "load": load, "folders": folders}


def alert(cause, soul=None, fault=False):
    return {"cause": cause, "soul": soul, "fault": fault}


def folder_alerts(now, before, at=1, known=()):
    return dict(checks.of_folders(now, checks.mounts(now, checks.mounts(before, {}, 0), at), known))


@pytest.mark.parametrize(
    ("total", "free", "ceiling", "alerts"),
    [
        (400, 92, 4000, False),  # qmemman gives a qube 1.3 times what it uses.
        (400, 92, None, False),
        (400, 92, 450, True),
        (1000, 40, 4000, True),  # dom0 has no more.
        (4000, 300, 4000, False),
    ],
)
def test_a_qubes_memory_counts_with_what_it_may_still_be_given(total, free, ceiling, alerts):
    memory = {"total": total * MIB, "free": free * MIB, "ceiling": ceiling and ceiling * MIB}
    assert ("memory" in dict(checks.of_host(host() | {"memory": memory}, OPTIONS))) == alerts


def test_memory_load_and_disk_alert_only_past_their_limits():
    reference = folder("/ro", writable=False, free=0)
    assert not dict(checks.of_host(host(logs=folder("/l"), shared_ro=reference), OPTIONS))
    tight = host(199, 26, private=folder("/p", free=MIB), logs=folder("/l", free=499 * MIB))
    found = dict(checks.of_host(tight, OPTIONS))
    assert (
        "199 MiB" in found["memory"]
        and "26 tasks" in found["load"]
        and "1 MiB of disk are free under /p" in found["disk"]
    )


def test_one_lost_disk_is_one_alert_which_ends_when_it_is_back_or_meant():
    before = host(skills=folder("/d/s", own_mount=True), logs=folder("/d/l", own_mount=True))
    unmounted = host(skills=folder("/d/s"), logs=folder("/d/l"))
    assert folder_alerts(unmounted, before) == {"mount": "Gone, or no longer mounted: /d/s, /d/l."}
    assert not folder_alerts(before, before)
    assert not folder_alerts(unmounted, before, at=MOUNT_SECONDS)
    assert not folder_alerts(host(skills=folder("/moved/s"), logs=folder("/moved/l")), before)


def test_a_missing_or_read_only_folder_alerts_unless_prime_has():
    now = host(
        shared_rw={"path": "/rw", "present": False},
        logs=folder("/l", writable=False),
        shared_ro=folder("/ro", writable=False),
    )
    assert folder_alerts(now, host()) == {
        "mount": "Gone, or no longer mounted: /rw.",
        "read-only": "No longer writable: /l.",
    }
    assert not folder_alerts(now, host(), known=[alert("shared-folder"), alert("disk:logs")])


def test_a_silent_soul_alerts_unless_prime_has():
    roll = {"sage": "silent", "herald": "silent", "scribe": "silent", "forger": "paused", "warden": "present"}
    known = [alert("hung:herald", "herald"), alert("key", "scribe", True), alert("duty:sage:other", "sage")]
    assert list(dict(checks.of_roll(roll, known))) == ["silent-sage"]
