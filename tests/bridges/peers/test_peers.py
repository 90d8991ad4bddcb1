"""Three real Zoos, linked by Nostr, qrexec and Kapnet. Set ZOO_TEST_SIGNALS=1000 for the storm's full size."""

import json
import os
import shlex
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import nostr_sdk as sdk
import pytest

from bridges.peers.frames import sign_frame
from identities.keys import Key
from identities.nostr.nip19 import parse_public
from prime.settings.roster import soul_files
from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.nostr import until
from tests.support.unruly_relay import UnrulyRelay
from tests.support.zoo import ZOO, Zoo
from zoolib import unix
from zoolib.errors import UsageError, ZooError

SIGNALS = int(os.environ.get("ZOO_TEST_SIGNALS", "120"))
NAMES = ("ant", "bee", "cat")

CLERK = """
    def run(work):
        if "tool" in work.request:
            result = str(work.call(work.request["tool"], **work.request["arguments"]))
            if to := work.request.get("forward"):
                work.send("store_update", to, text=result)
            return result
        if "bounce" in work.request:
            here, there = work.request["bounce"]
            work.send("request", there, duty=True, bounce=[there, here])
        if "trouble" in work.request:
            work.partly_failed(work.request["trouble"])
        if "forget" in work.request:
            work.memory.clear()
        return "Done."

    def on_request(work, signal):
        if to := signal["data"]["text"].partition("Tell ")[2]:
            work.send("store_update", to, text="A private aside.")
        return f"{signal['from']} said {signal['data']['text']}"

    def on_response(work, signal):
        work.memory["answer"] = [signal["from"], signal["data"]["text"]]

    def on_signals(work, signals):
        if got := [s["data"]["n"] for s in signals if "n" in s["data"]]:  # A private notice would label the memory.
            work.memory["got"] = work.memory.get("got", []) + got
"""
# What dom0 does: start the service in the target, and tell it who calls.
QREXEC = """#!/bin/sh
test "$2" = zoo.Link -a -d {folder}/"$1" || exit 126
QREXEC_REMOTE_DOMAIN=$(basename "$HOME") ZOO_HOME={folder}/"$1"/home exec {zoo} link serve
"""


@pytest.fixture(scope="module")
def relay():
    relay = UnrulyRelay().start()
    yield relay
    relay.kill()


@pytest.fixture(scope="module")
def zoos(tmp_path_factory, relay):
    folder = tmp_path_factory.mktemp("qubes")
    client = folder / "qrexec-client-vm"
    client.write_text(QREXEC.format(folder=shlex.quote(str(folder)), zoo=shlex.join(ZOO)))
    client.chmod(0o755)
    zoos = {name: Zoo(folder / name) for name in NAMES}
    for zoo in zoos.values():
        zoo.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
        zoo.configure({"nostr.relays": [relay.url]})
        zoo.configure({f"souls.{name}.enabled": False for name in soul_files(zoo.roots)})
        zoo.add_soul("clerk", CLERK, 'tier = 1\n[caps]\nask = ["*"]\nkapnet = true').add_soul("hermit", CLERK)
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Zoo.up, zoos.values()))
        for here, there in permutations(NAMES, 2):
            npub = zoos[there].status()["prime"]["npub"]
            zoos[here].configure({f"peers.{there}.npub": npub, f"peers.{there}.caps.ask": ["clerk"]})
        yield zoos
    finally:
        for zoo in zoos.values():
            zoo.down()


@pytest.fixture
def ant(zoos):
    return zoos["ant"]


@pytest.fixture
def bee(zoos):
    return zoos["bee"]


def memory(zoo):
    return zoo.call("inspect", soul="clerk")["memory"]


def response(zoo, id):
    return until(lambda: [s for s in zoo.signals(type="response") if s["data"]["in_reply_to"] == id])[0]


def use(zoo, tool, **arguments):
    return zoo.run("clerk", tool=tool, arguments=arguments)


def link(zoo, name):
    return next(peer for peer in zoo.status()["peers"] if peer["name"] == name)


@pytest.mark.slow
def test_the_commands_pair_and_reach_a_peer(ant, bee):
    ant.cli("peers", "remove", "bee")
    with pytest.raises(UsageError, match="no peer named 'bee'"):
        ant.run("clerk@bee")
    ant.cli("peers", "add", "Bee", bee.cli("peers", "id").stdout, "--ask", "Clerk")
    (run,) = ant.lines("run", "Clerk@Bee")
    assert (run["soul"], run["outcome"], run["reply"]) == ("clerk@bee", "ok", "Done.")
    assert {peer["name"]: peer["caps"]["ask"] for peer in ant.lines("peers", "list")}["bee"] == ["clerk"]


def test_a_peers_answer_or_refusal_reaches_a_chat_across_a_restart(ant, bee):
    with paired(ant, Telegram, "clerk") as chat:
        exchange(chat, "run hermit@bee", "may not signal hermit")
        bee.down()
        chat.write(ME, "run clerk@bee")
        until(lambda: ant.rows("SELECT 1 FROM reply_routes"))
        ant.down()
        ant.up(), bee.up()
        until(lambda: not ant.rows("SELECT 1 FROM reply_routes UNION SELECT 1 FROM chat_outbox"))
        assert chat.told(ME).count("Done.") == 1


def test_a_souls_request_crosses_with_its_signature_and_is_answered(ant, bee):
    use(ant, "signal_send", to="clerk@bee", signal="request", data={"text": "hello"})
    assert until(lambda: memory(ant).get("answer")) == ["clerk@bee", "clerk@ant said hello"]
    (there,) = [s for s in bee.signals(type="request") if s["from"] == "clerk@ant"]
    event = sdk.Event.from_json(json.dumps(there["event"]))
    assert event.verify() and event.author().to_bech32() == ant.soul("clerk")["npub"]
    assert response(ant, there["id"])["thread"] == there["thread"]


def test_a_reply_or_a_signal_with_private_data_crosses_only_after_a_yes(ant, bee):
    def held():
        return until(lambda: bee.rows("SELECT id, party, method FROM approvals WHERE state = 'pending'"))

    def ask(**data):
        return ant.call("send_signal", type="request", to="clerk@bee", data={"duty": True, **data})["id"]

    (bee.shared / "wiki/plans.md").write_text("canary-7f3a91")
    read = {"tool": "file_read", "arguments": {"path": "wiki/plans.md"}}
    with bee.configured({"souls.clerk.caps.files": {"wiki": "ro"}}):
        asked = ask(**read, forward="clerk@ant")
        (signal,) = held()
        assert (signal["party"], signal["method"]) == ("@ant", "signal_send")
        bee.call("deny", id=signal["id"])
        bee.call("deny", id=held()[0]["id"])
        assert "withheld" in response(ant, asked)["data"]["text"] and "canary-7f3a91" not in str(ant.signals())
        asked = ask(**read)
        bee.call("approve", id=held()[0]["id"])
        assert response(ant, asked)["data"]["text"] == "canary-7f3a91"
    bee.run("clerk", forget=True)  # It noted the denial, and so its memory would hold back each later reply.


def test_a_notice_from_a_private_conversation_stays_private_at_the_peer(ant, bee):
    def copies():
        return "".join(file.read_text() for file in (bee.shared / "inbox/clerk").glob("*.json"))

    ant.send("request", to="clerk", text="Tell clerk@bee")
    until(lambda: "A private aside." in str(bee.signals(type="store_update")))
    ant.send("store_update", to="clerk@bee", text="A public notice.")
    until(lambda: "A public notice." in copies())
    assert "A private aside." not in copies()


def test_a_duty_that_partly_failed_at_a_peer_is_partial_here(ant, bee):
    data = json.dumps({"trouble": "The feed\nis down."})
    run = json.loads(ant.cli("run", "clerk@bee", "--data", data, "--json", status=1).stdout)
    assert run["outcome"] == "partial" and run["reply"].startswith("Done.") and "The feed is down" in run["error"]


def test_a_peer_has_only_its_grant(ant, bee):
    for soul in ("hermit", "nobody"):
        with pytest.raises(ZooError, match=f"may not signal {soul}; it may ask clerk$"):
            ant.run(f"{soul}@bee")
    assert "may not ask hermit" in ant.run("clerk@bee", **forward("hermit"))["error"]
    assert bee.runs("hermit") == []
    assert bee.rows("SELECT * FROM audit WHERE soul = '@ant' AND event = 'denied'")
    ant.send("alert", "hermit@bee", text="Psst.")
    assert "may not signal hermit" in until(lambda: ant.alerts().get("dead-letter:@bee"))


def test_an_ask_grant_names_a_peers_soul(ant):
    with ant.configured({"souls.clerk.caps.ask": ["clerk@cat"]}):
        assert ant.run("clerk", **forward("clerk@cat"))["outcome"] == "ok"
        assert "may not signal clerk@bee" in ant.run("clerk", **forward("clerk@bee"))["error"]


def forward(to):
    return {"tool": "signal_send", "arguments": {"to": to, "signal": "request", "data": {"duty": True}}}


def test_a_dropped_file_crosses_but_cannot_steer_a_response_across(ant, bee):
    request = {"signal": "request", "data": {"text": "dropped"}}
    (ant.shared / "signals/a.json").write_text(json.dumps(request | {"id": "job-1", "to": "clerk@bee", "from": "cron"}))
    answer = response(ant, "job-1")
    assert (answer["to"], answer["data"]["text"]) == ("cron", "local@ant said dropped")
    assert not bee.signals(thread="job-1")[0]["verified"]
    (ant.shared / "inbox/clerk/b.json").write_text(json.dumps(request | {"id": "job-2", "from": "clerk@bee"}))
    assert response(ant, "job-2")["to"] == "local"


def test_a_peer_cannot_join_a_thread_that_never_crossed(ant, bee, model):
    private = bee.send("alert", "clerk", text="Ours.")["thread"]
    bee.use(model)
    run = ant.ask("clerk@bee", "Let me in.", thread=private)
    assert (run["reply"], run["thread"]) == ("operator@ant said Let me in.", private)
    assert len(bee.signals(thread=private)) == 1


def test_the_receivers_hop_limit_ends_a_chain(ant, bee):
    with bee.configured({"oversight.max_hops": 2, "peers.ant.caps.ask": ["*"]}):
        thread = ant.run("clerk", bounce=["clerk@ant", "clerk@bee"])["thread"]
        until(lambda: any("max_hops (2)" in s["data"].get("text", "") for s in ant.signals(thread=thread)))
    assert [s["hops"] for s in bee.signals(thread=thread, type="request")] == [1, 2]


def test_a_waiting_operator_hears_at_once_of_a_paused_soul_while_signals_wait(ant, bee):
    bee.call("pause", soul="clerk")
    sent = ant.send("request", "clerk@bee", text="later", needs_two_wraps=os.urandom(30_000).hex())
    with pytest.raises(ZooError, match="clerk is paused"):
        ant.run("clerk@bee")
    bee.call("resume", soul="clerk")
    assert response(ant, sent["id"])["data"]["text"] == "operator@ant said later"
    assert bee.signals(thread=sent["thread"])[0]["data"] == sent["data"]


def test_qrexec_stores_and_forwards_and_checks_the_calling_qube(ant, bee):
    with ant.configured({"peers.bee.qube": "bee", "nostr.relays": []}), bee.configured({"peers.ant.qube": "other"}):
        sent = ant.send("request", "clerk@bee", text="by qrexec")
        assert "no peer has this key in the qube 'ant'" in until(lambda: link(ant, "bee")["problem"])
        bee.configure({"peers.ant.qube": "ant"})
        assert response(ant, sent["id"])["data"]["text"] == "operator@ant said by qrexec"
        ant.configure({"peers.bee.qube": "forbidden"})
        ant.send("alert", "clerk@bee")
        until(lambda: "dom0 refused" in link(ant, "bee")["problem"])
    until(lambda: link(ant, "bee")["waiting"] == 0)


def test_a_frame_that_is_brought_again_does_not_make_its_peer_look_alive(ant):
    key, signed = Key.generate(), int(time.time()) - 3600
    frame = sign_frame(key, parse_public(ant.status()["prime"]["npub"]), [], {}, signed)
    with ant.configured({"peers.late.npub": key.npub, "peers.late.qube": "late"}):
        for _ in range(2):
            ant.call("link_frame", qube="late", frame=frame)
            assert link(ant, "late")["heard"] == signed


def test_removing_a_peer_answers_what_waits_for_it(ant):
    with ant.configured({"peers.gone.npub": sdk.Keys.generate().public_key().to_bech32()}):
        sent = ant.send("request", "clerk@gone", text="Anyone?")
    assert response(ant, sent["id"])["data"]["text"] == "failed: gone is no longer a peer"


def hand_to_bee(ant, text):
    arguments = {"to": "clerk@bee", "signal": "request", "data": {"text": text}}
    sent = ant.send("request", "clerk", duty=True, tool="signal_send", arguments=arguments)
    return until(lambda: ant.signals(type="request", thread=sent["id"])[1:])[0]


def test_a_task_waits_for_a_peers_soul_and_ends_with_its_answer(ant, bee):
    bee.cli("pause", "clerk")
    id = hand_to_bee(ant, "tides")["thread"]
    until(lambda: (task := ant.call("task", id=id))["state"] == "waiting" and task["waiting_for"] == "clerk@bee")
    bee.cli("resume", "clerk")
    until(lambda: ant.call("task", id=id)["state"] == "done")
    assert memory(ant)["answer"] == ["clerk@bee", "clerk@ant said tides"]
    assert [bee.call("task", id=id)[key] for key in ("asker", "state")] == ["@ant", "done"]
    detached = ant.call("detach", soul="clerk@bee", text="direct")["id"]
    (result,) = until(lambda: [each for each in ant.lines("inbox") if each["task"] == detached])
    assert (result["soul"], result["text"]) == ("clerk@bee", "operator@ant said direct")


def test_a_peers_answer_to_a_cancelled_task_wakes_nobody(ant, bee):
    bee.cli("pause", "clerk")
    id = (request := hand_to_bee(ant, "never mind"))["thread"]
    until(lambda: bee.signals(type="request", thread=id))
    ant.cli("cancel", id)
    bee.cli("resume", "clerk")
    response(bee, request["id"])
    until(lambda: not link(bee, "ant")["waiting"])
    ant.settle()
    assert {signal["data"]["outcome"] for signal in ant.signals(type="response", thread=id)} == {"cancelled"}
    assert (task := ant.call("task", id=id))["state"] == "cancelled" and len(task["runs"]) == 1


def test_a_second_answer_as_a_restored_peer_gives_is_dropped_quietly(ant, bee):
    id = ant.send("request", "clerk@bee", text="once")["id"]
    first = response(ant, id)
    again = bee.send("response", "operator@ant", in_reply_to=id, text="twice")
    until(lambda: not link(bee, "ant")["waiting"])
    assert [s for s in ant.signals(type="response") if s["data"]["in_reply_to"] == id] == [first]
    assert again["id"] not in bee.cli("signals", "--dead", "--json").stdout


def test_a_ping_from_a_paused_zoo_does_not_blame_the_peer(ant):
    ant.call("pause")
    try:
        assert "this Zoo is paused" in ant.cli("peers", "ping", "bee", status=1).stderr
    finally:
        ant.call("resume")


def test_cancelling_a_peers_request_tells_the_peer(ant, bee):
    bee.cli("pause", "clerk")
    id = hand_to_bee(ant, "unwanted")["thread"]
    until(lambda: bee.signals(type="request", thread=id))
    bee.cli("cancel", id)
    bee.cli("resume", "clerk")
    until(lambda: memory(ant).get("answer") == ["prime@bee", "cancelled"])


@pytest.mark.parametrize("change", [{"peers.ant": None}, {"peers.ant.caps.ask": ["hermit"]}])
def test_what_a_peer_may_no_longer_ask_is_not_run(ant, bee, change):
    bee.cli("pause", "clerk")
    ant.send("store_update", "clerk@bee", n=-1)
    id = ant.send("request", "clerk@bee", text="Still there?")["id"]
    until(lambda: bee.signals(type="request", thread=id))
    with bee.configured(change):
        until(lambda: bee.call("task", id=id)["state"] == "failed")
    bee.cli("resume", "clerk")
    bee.settle()
    task = bee.call("task", id=id)
    assert "@ant may no longer ask clerk" in task["error"] and not task["runs"]
    assert -1 not in memory(bee).get("got", [])


def test_a_live_daemon_is_never_taken_over(ant):
    assert "kapnet" not in ant.status()
    with unix.listen(path := ant.roots.kapnet / "kapnet.sock"):
        inode = path.stat().st_ino
        with pytest.raises(ZooError, match="another daemon is live"):
            ant.call("kapnet_status")
        assert path.stat().st_ino == inode
    assert ant.call("kapnet_status")["txxms"] == 0  # A dead one's socket is only a file.


def test_braids_meet_over_the_direct_link_and_a_lasting_split_is_an_alert(ant, bee):
    with ant.configured({"peers.bee.caps.kapnet": True, "kapnet.diverged_seconds": 1}):
        assert "kapnet.diverged_seconds" in ant.signals(type="config_change")[-1]["data"]["keys"]
        assert "accepted" in use(ant, "kapnet_submit", data={"text": "From a soul."})["reply"]
        until(lambda: "diverged:bee" in ant.alerts())
        assert bee.call("kapnet_status")["txxms"] == 0  # It has not granted `kapnet` yet.
        with bee.configured({"peers.ant.caps.kapnet": True}):
            until(lambda: "diverged:bee" not in ant.alerts())
            assert ant.soul("clerk")["npub"] in use(bee, "kapnet_query")["reply"]


@pytest.fixture(scope="module")
def gossiping(zoos, relay):
    for name, zoo in zoos.items():
        shares = {f"peers.{other}.caps.kapnet": True for other in NAMES if other != name}
        zoo.configure(shares | {"kapnet.relays": [relay.url]})


def test_signals_travel_as_sealed_txxms(ant, bee, gossiping):
    with ant.configured({"peers.bee.via": "kapnet", "nostr.relays": []}), bee.configured({"peers.ant.via": "kapnet"}):
        sent = ant.send("request", "clerk@bee", text="in the braid")
        assert response(ant, sent["id"])["data"]["text"] == "operator@ant said in the braid"
    carried = ant.call("kapnet_query", type="zoo.link")
    assert carried and "in the braid" not in json.dumps(carried)


def test_a_relay_that_comes_back_adds_no_repeats_to_the_braid(ant, relay, gossiping):
    def carried():
        return [txxm for txxm in ant.call("kapnet_query", type="zoo.link") if txxm["data"]["to"] == silent]

    silent = sdk.Keys.generate().public_key().to_hex()
    peer = {"peers.mute.npub": silent, "peers.mute.via": "kapnet", "peers.mute.caps.kapnet": True}
    with ant.configured(peer | {"nostr.relays": []}):
        ant.send("heartbeat", "clerk@mute")
        before = until(carried)
        ant.configure({"nostr.relays": [relay.url]})
        ant.call("peer_ping", peer="cat")
        assert carried() == before


@pytest.mark.timeout(600)
def test_a_storm_is_handled_once_each_and_ends_in_one_knot(zoos, relay, gossiping):
    routes, sent = list(permutations(NAMES, 2)), {name: [] for name in NAMES}
    events = {SIGNALS * 2 // 6: relay.kill, SIGNALS * 3 // 6: relay.start}
    rivals = set()
    for n in range(SIGNALS):
        if n == SIGNALS * 2 // 6:
            until(lambda: all(memory(zoo).get("got") for zoo in zoos.values()))  # The kill falls in mid-stream.
        if n == SIGNALS * 3 // 6:
            rivals = {zoo.call("kapnet_knot")["id"] for zoo in zoos.values()}
        events.get(n, lambda: None)()
        here, there = routes[n % len(routes)]
        zoos[here].send("store_update", f"clerk@{there}", n=n)
        sent[there].append(n)
        if n % 7 == 0:
            zoos[here].call("kapnet_submit", type="note", data={"n": n})

    def braids():
        return [zoo.call("kapnet_status") for zoo in zoos.values()]

    until(lambda: not any(peer["waiting"] for zoo in zoos.values() for peer in zoo.status()["peers"]), 300)
    for name, zoo in zoos.items():
        zoo.settle()
        got = memory(zoo)["got"]
        assert Counter(got) == Counter(sent[name])
        assert sorted(got, key=lambda n: n % len(routes)) == sorted(got, key=lambda n: (n % len(routes), n))
    until(lambda: len({braid["digest"] for braid in braids()}) == 1, 300)
    (winner,) = {braid["knot"]["id"] for braid in braids()}
    assert len(rivals) == 3 and winner in rivals
    last = zoos["cat"].call("kapnet_knot")
    until(lambda: {(b["knot"]["id"], b["txxms"]) for b in braids()} == {(last["id"], last["txxms"])})


def test_kapnetd_comes_back_with_its_braid_and_speaks_json_lines(ant):
    id = ant.cli("kapnet", "submit", "Kept.").stdout.strip()
    os.kill(pid := ant.call("kapnet_status")["pid"], signal.SIGKILL)
    until(lambda: ant.status()["kapnet"]["pid"] not in (pid, None))
    with unix.connect(ant.roots.kapnet / "kapnet.sock", 60) as connection, connection.makefile() as lines:
        connection.sendall(f'nonsense\n{{"op": "query", "limit": 0}}\n{{"op": "query", "id": "{id}"}}\r\n'.encode())
        *refusals, found = (json.loads(lines.readline()) for _ in range(3))
    assert [refusal["ok"] for refusal in refusals] == [False, False]
    assert json.loads(found["result"][0]["content"]) == {"text": "Kept."}


def test_an_outside_daemon_is_used_by_a_setting(ant, bee):
    with ant.configured({"kapnet.socket": str(bee.roots.kapnet / "kapnet.sock")}):
        id = ant.call("kapnet_submit", type="outside", data={})["id"]
        assert [txxm["id"] for txxm in bee.call("kapnet_query", type="outside")] == [id]
        ant.configure({"kapnet.socket": str(ant.home.root / "absent.sock")})
        with pytest.raises(ZooError, match="gives no answer"):
            ant.call("kapnet_status")
