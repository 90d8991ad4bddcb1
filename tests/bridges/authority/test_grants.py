"""Grants, as the gate enforces them. Real stores and real files; only the clock is ours."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridges.authority.approvals import MAX_CHARS, MAX_PENDING, Approvals
from bridges.authority.audit import Audit
from bridges.authority.flights import MAX_IN_FLIGHT
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.authority.limits import Limits, Rate
from bridges.declare import Call
from bridges.files.capability import Files
from bridges.run import Run
from bridges.signals.capability import SendSignals, may_ask
from identities.keys import Key
from identities.secrets import Mask
from prime.authority.reach import survey
from tests.support.flow import flow_for
from zoolib.database import Database
from zoolib.durations import parse_duration
from zoolib.errors import Busy, Denied, UsageError, ZooError
from zoolib.folder import Folder

WIKI = {"wiki": "rw"}


class World:
    def __init__(self, folder, **caps):
        self.folder, self.time, self.caps = Path(folder), 1000.0, caps or {"scribe": {"files": WIKI}, "sage": {}}
        (self.folder / "wiki").mkdir()
        self.db, self.mask = Database(self.folder / "zoo.db"), Mask()
        self.restart()

    def now(self):
        return self.time

    def restart(self):
        self.audit, self.approvals = Audit(self.db, self, self.mask), Approvals(self.db, self)
        self.grants = Grants(self.db, self, self.audit)
        self.gate = Gate(self.grants, self.audit, self.approvals, self.mask, flow_for(self.db, self, self.grants))
        self.gate.capabilities["files"] = Files({"wiki": Folder(self.folder / "wiki")})
        self.grants.configure(self.caps)

    def call(self, holder, method="file_list", **arguments):
        return self.gate.call(Run(1, holder, "thread"), "files", method, {"path": "wiki"} | arguments)

    def use(self, holder, method="file_list", **arguments):
        return asyncio.run(self.call(holder, method, **arguments))

    def admits(self, holder, method, path):
        arguments = {"path": path} | ({"text": ""} if method == "file_write" else {})
        try:
            return self.gate.judge.admit(Run(1, holder, "thread"), "files", method, arguments)[0]
        except Denied:
            return None


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.db.close()


def test_a_spent_grant_stays_spent_and_a_refused_call_spends_nothing(world):
    world.grants.give("sage", "files", {"wiki": "ro"}, Limits(uses=2))
    world.use("sage")
    with pytest.raises(Denied):
        world.use("sage", path="store")
    world.restart()
    world.use("sage")
    world.restart()
    with pytest.raises(Denied, match="is spent"):
        world.use("sage")


def test_calls_made_at_once_cannot_overdraw_a_count(world):
    async def race():
        return await asyncio.gather(*(world.call("sage") for _ in range(10)), return_exceptions=True)

    world.grants.give("sage", "files", WIKI, Limits(uses=3))
    assert sum(result == [] for result in asyncio.run(race())) == 3


def test_an_expired_grant_stays_so_when_the_clock_steps_back(world):
    world.grants.give("sage", "files", WIKI, Limits(until=1060))
    world.use("sage")
    world.time = 1060
    assert not world.grants.held("sage")
    world.time = 1000
    world.restart()
    with pytest.raises(Denied, match="is expired"):
        world.use("sage")


def test_a_rate_is_a_sliding_window_that_survives_a_restart(world):
    world.grants.give("sage", "files", WIKI, Limits(rate=Rate.parse("2/m")))
    for world.time in (1000, 1050, 1060):
        world.use("sage")
    world.restart()
    with pytest.raises(Denied, match="next call can come in 50 s"):
        world.use("sage")


def test_a_loan_is_used_only_where_the_standing_grant_does_not_reach(tmp_path):
    world = World(tmp_path, sage={"files": {"wiki": "ro"}})
    loan = world.grants.give("sage", "files", WIKI, Limits(uses=1))
    world.use("sage")
    assert (loan.uses_left, world.grants.held("sage")["files"].scope) == (1, WIKI)
    world.use("sage", "file_write", path="wiki/a.md", text="once")
    assert world.grants.scope("sage", "files") == {"wiki": "ro"}


def test_revoking_ends_the_whole_subtree_for_good(world):
    world.grants.derive("scribe", "export:a", "files", {"wiki": "ro"})
    world.grants.derive("export:a", "export:b", "files")
    world.grants.configure({"scribe": {"files": {}}})
    world.restart()  # With scribe's grant back in the settings.
    assert [grant.holder for grant in world.grants.all()] == ["scribe"]
    assert [e["soul"] for e in world.audit.recent(event="revoked")] == ["scribe", "export:a", "export:b"]


def test_a_grant_whose_end_never_reached_the_disk_does_not_outlive_its_source(world):
    world.grants.give("export:a", "files", WIKI)
    world.grants.derive("export:a", "export:b", "files")
    world.grants.derive("export:b", "export:c", "files")
    world.grants.revoke("export:a")
    world.db.run("UPDATE grants SET ended = NULL WHERE holder IN ('export:b', 'export:c')")
    world.restart()
    assert [grant.holder for grant in world.grants.all()] == ["scribe"]


def test_narrowing_a_setting_revokes_only_what_no_longer_fits(world):
    world.grants.derive("scribe", "export:reads", "files", {"wiki/notes": "ro"})
    world.grants.derive("scribe", "export:writes", "files", {"wiki/notes": "rw"})
    world.grants.configure({"scribe": {"files": {"wiki": "ro"}}})
    assert [grant.holder for grant in world.grants.all()] == ["scribe", "export:reads"]


@pytest.mark.parametrize("careful", ["scribe", "herald", "sage"])
def test_a_derived_grant_needs_the_approvals_of_every_soul_that_it_passed(tmp_path, careful):
    caps = {"scribe": {"files": WIKI}, "herald": {}, "sage": {}}
    caps[careful]["approve"] = ["file_write"]
    world = World(tmp_path, **caps)
    world.grants.derive("scribe", "herald", "files")
    world.grants.derive("herald", "sage", "files")
    assert survey(world.grants, ["sage"])[0]["approve"] == ["file_write"]
    assert world.use("sage", "file_write", path="wiki/a.md", text="x")["status"] == "waiting for approval"
    assert not (tmp_path / "wiki/a.md").exists()


def test_pruning_forgets_what_is_over_and_keeps_what_lives(world):
    world.grants.give("export:spent", "files", WIKI, Limits(uses=1))
    world.grants.give("export:live", "files", WIKI, Limits(uses=2))
    world.use("export:spent"), world.use("export:live")
    for world.time in (5000, 9000):
        world.grants.prune(world.time - 1)
    assert [row["holder"] for row in world.db.rows("SELECT holder FROM grants ORDER BY id")] == [
        "scribe",
        "export:live",
    ]


@pytest.mark.parametrize(
    ("change", "outcome"),
    [({}, "revoked in mid-call"), ({"wiki": "ro"}, "narrowed in mid-call"), (WIKI | {"store": "ro"}, "[]")],
)
def test_a_call_in_flight_stops_if_its_source_shrinks_but_not_if_it_grows(world, monkeypatch, change, outcome):
    async def scenario():
        started, go_on = asyncio.Event(), asyncio.Event()

        async def slow_disk(*_):
            started.set()
            await go_on.wait()
            return []

        monkeypatch.setattr(asyncio, "to_thread", slow_disk)
        flight = asyncio.gather(world.call("scribe"), return_exceptions=True)
        await started.wait()
        world.grants.configure({"scribe": {"files": change}})
        if outcome == "[]":
            go_on.set()
        return await flight

    assert outcome in str(asyncio.run(scenario())[0])


def test_calls_in_flight_are_bounded(world):
    async def flood():
        return await asyncio.gather(*(world.call("scribe") for _ in range(MAX_IN_FLIGHT + 5)), return_exceptions=True)

    assert sum(isinstance(result, Busy) for result in asyncio.run(flood())) == 5


def test_what_waits_for_approval_is_bounded_and_asking_again_adds_nothing(tmp_path):
    async def ask(texts):
        return [(await world.call("sage", "file_write", path="wiki/a", text=text))["approval"] for text in texts]

    world = World(tmp_path, sage={"files": WIKI, "approve": ["files"]})
    with pytest.raises(ZooError, match="split it"):
        asyncio.run(ask(["x" * MAX_CHARS]))
    assert asyncio.run(ask([*map(str, range(MAX_PENDING)), "0"])) == [*range(1, MAX_PENDING + 1), 1]
    with pytest.raises(Busy):
        asyncio.run(ask(["one more"]))


def test_a_call_borrows_no_grant_that_counts_its_calls(world):
    world.grants.give("scribe", "files", {"store": "rw"}, Limits(uses=1))
    world.grants.give("scribe", "files", {"reference": "ro"}, Limits(until=2000))
    seen = []
    world.gate.capabilities["files"].permit = lambda call, method, args: seen.append(call.scope_of("files"))
    world.use("scribe")
    assert seen
    assert all(scope == WIKI | {"reference": "ro"} for scope in seen)


def test_a_key_in_the_arguments_reaches_no_file_and_no_log(world):
    key = Key.generate()
    world.mask.learn([key.secret.hex()])
    world.use("scribe", "file_write", path=f"wiki/{key.nsec}", text=key.secret.hex().upper())
    assert (world.folder / "wiki/[secret]").read_text() == "[secret]"
    assert "nsec1" not in str(world.audit.recent())


FOLDERS = ["wiki", "wiki/a", "wiki/a/b", "wiki/ab", "store"]
METHODS = ["file_read", "file_write", "file_list"]
scopes = st.dictionaries(st.sampled_from(FOLDERS), st.sampled_from(["ro", "rw"]), min_size=1, max_size=2)
limits = st.builds(
    Limits,
    st.none() | st.frozensets(st.sampled_from(METHODS), min_size=1),
    st.none() | st.integers(1, 4),
    st.none() | st.sampled_from([1005.0, 1020.0]),
    st.none() | st.builds(Rate, st.integers(1, 2), st.just(4.0)),
)
calls = st.tuples(
    st.integers(0, 3), st.sampled_from(METHODS), st.sampled_from(FOLDERS), st.integers(0, 3), st.booleans()
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.none() | scopes, limits), min_size=2, max_size=4), st.lists(calls, max_size=25))
def test_a_chain_of_derivations_only_narrows(chain, script):
    """Whatever the holders of a chain get done together, every grant above them had allowed."""
    with tempfile.TemporaryDirectory() as folder:
        world = World(folder, root={"files": {"wiki": "rw"}})
        holders, terms = ["root"], []
        for scope, limit in chain:
            try:
                grant = world.grants.derive(holders[-1], f"export:{len(holders)}", "files", scope, limit)
            except Denied:
                continue
            holders.append(grant.holder)
            terms.append((grant.scope, limit, []))
        for pick, method, path, wait, restart in script:
            world.time += wait
            if restart:
                world.restart()
            depth = len(terms) - pick % len(holders)
            if grant := world.admits(holders[depth], method, path):
                world.grants.use(grant)
                for scope, limit, times in [({"wiki": "rw"}, Limits(), []), *terms[:depth]]:
                    times.append(world.time)
                    modes = {mode for name, mode in scope.items() if f"{path}/".startswith(f"{name}/")}
                    assert "rw" in modes or (modes and method != "file_write")
                    assert limit.methods is None or method in limit.methods
                    assert limit.uses is None or len(times) <= limit.uses
                    assert limit.until is None or world.time < limit.until
                    assert not limit.rate or sum(t > world.time - 4 for t in times) <= limit.rate.calls
        world.db.close()


@given(scopes, scopes)
def test_files_narrows_exactly_when_it_permits_no_more(scope, within):
    def permitted(scope):
        for method in ("file_read", "file_write"):
            for path in FOLDERS:
                args = Files.methods()["file_read"].parse({"path": f"{path}/x"})
                try:
                    Files.permit(None, Call(Run(1, "sage", ""), scope), method, args)
                except Denied:
                    continue
                yield method, path

    assert Files.narrows(scope, within) == (set(permitted(scope)) <= set(permitted(within)))
    assert set(permitted(Files.join(scope, within))) == {*permitted(scope), *permitted(within)}


names = st.lists(st.sampled_from(["*", "sage", "scribe", "*@beta", "sage@beta"]), max_size=3)


@given(names, names)
def test_ask_narrows_exactly_when_it_reaches_no_more(scope, within):
    souls = ["sage", "scribe", "other", "sage@beta", "other@beta"]
    assert SendSignals.narrows(scope, within) == all(may_ask(within, soul) for soul in souls if may_ask(scope, soul))


def test_reach_follows_asks_and_folders_but_not_a_forwarded_request(tmp_path):
    world = World(
        tmp_path,
        a={"ask": ["b"]},
        b={"ask": ["c"], "files": {"wiki/notes": "rw"}},
        c={"fleet": True},
        d={"files": {"wiki": "ro"}, "trusted": ["example.org"]},
        e={"files": {"wiki/notes-2": "ro"}, "trusted": ["example.org"]},
        f={"files": {"wiki": "ro"}, "web": ["example.org"]},  # The labels close this path.
        g={"files": {"wiki": "ro"}, "web": ["POST example.org/notes"]},
    )
    reach = {h["soul"]: {r["soul"]: r["via"] for r in h["reach"]} for h in survey(world.grants, list("abcdefg"))}
    assert reach["a"] == {"b": ["asks it"], "d": ["through b"], "g": ["through b"]}
    assert reach["b"] == {"c": ["asks it"], "d": ["writes wiki/notes"], "g": ["writes wiki/notes"]}
    assert reach["d"] == {}


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("2 Days", 172800), ("0.5min", 30)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "0s", "-1h", "1month", "1h!", "999999999w"])
def test_a_duration_that_is_unclear_is_refused(text):
    with pytest.raises(UsageError, match="write one like"):
        parse_duration(text)
