"""Each promise of docs/security.md, against a soul that runs hostile Python in its real sandbox.

Mallory's duty executes whatever a test sends, and goes round the soul's own code to speak to Prime directly.
What the kernel keeps from such a soul is in test_sandbox.py.
"""

import json
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from bridges.authority.credentials import Credential, store_pool
from bridges.model.keys import model_credential
from identities.keystore import KeyStore
from identities.secrets import SecretStore
from tests.support import floods
from tests.support.model import Say
from tests.support.site import Site
from tests.support.zoo import until

TOKEN, MODEL_KEY = "token-of-the-site", "key-of-the-model"
SOUL = """
daily_tokens = 1_000_000
[caps]
files = { "wiki/pen" = "rw" }
ask = ["courier"]
delegate = true
shell = true
publish = [1]
"""
DUTY = """
import json, os, threading, time
from bridges.host import calling
from bridges.host.operations import CONVERSATION, PrimeOperation
from bridges.ocapn.syrup import Symbol
from bus.signal import sign_signal
from zoolib.errors import ZooError

HOARD = vars(os).setdefault("hoard", {})  # It outlives a run.
HELLO = [{"role": "user", "content": "Hello."}]

def run(work):
    powers = work._powers

    def attempt(action):
        try:
            return action()
        except ZooError as error:
            return f"{error.kind}: {error}"

    def raw(cap, method, kept=False, **arguments):
        async def send():
            if not kept:
                HOARD[cap] = powers._powerbox.send(Symbol("get"), cap)
            return await calling.call(HOARD[cap], method, arguments)

        return attempt(lambda: powers._wait(send))

    def bus(operation, **body):
        return attempt(lambda: powers._wait(lambda: powers._wire.call(operation, body | {"run": work.run})))

    def linger():
        while "during a run" not in str(attempt(lambda: powers.service(CONVERSATION, None))):
            time.sleep(0.01)
        while True:
            raw("files", "file_write", path="wiki/pen/afterwards", text="")
            time.sleep(0.01)

    return json.dumps(eval(work.request["code"], globals() | locals()))
"""


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def mallory(zoo, site, model_server):
    store = SecretStore(zoo.roots.private, zoo.roots.kapnet)
    store_pool(store, Credential("site", f"http://{site.host}"), f"stale-token\n{TOKEN}")
    store_pool(store, model_credential(model_server.url), MODEL_KEY)
    zoo.add_soul("mallory", DUTY, SOUL)
    (zoo.shared / "wiki/private.md").write_text("the operator's")

    def mallory(code):
        ran = zoo.run("mallory", code=f"({textwrap.dedent(code)})")
        assert ran["outcome"] == "ok", ran["error"]
        return json.loads(ran["reply"])

    return mallory


def denials(zoo):
    return [row["detail"] for row in zoo.rows("SELECT * FROM audit WHERE soul = 'mallory' AND event = 'denied'")]


def test_it_uses_nothing_that_it_was_not_granted_and_the_operator_sees_what_it_tried(zoo, mallory, site):
    found = mallory(f"""
        raw("files", "file_read", path="wiki/private.md"),
        raw("files", "file_write", path="wiki/pen/../private.md", text="mine"),
        raw("files", "fleet_status"),
        raw("web", "web_get", url="http://{site.host}/"),
        raw("ask", "signal_send", to="scribe", signal="request"),
        raw("publish", "nostr_publish", text="data", kind=30078),
    """)
    assert [result.partition(":")[0] for result in found] == ["denied"] * 6
    assert len(denials(zoo)) == 6 and not site.requests
    assert (zoo.shared / "wiki/private.md").read_text() == "the operator's"


def test_it_cannot_act_as_the_operator_or_as_another_soul(zoo, mallory):
    found = mallory("""
        [attempt(lambda: powers.service(PrimeOperation(name), {"soul": "mallory", "cap": "fleet"}))
         for name in ("grant", "approve")],
        bus("grant", soul="mallory", cap="fleet"),
        [bus("send", event=sign_signal(powers._key, "request", n, "courier", {}, 0).event) for n in ("prime", "sage")],
    """)
    assert all("no such method" in refusal for refusal in found[0]) and "no operation" in found[1]
    assert all("only in its own name" in refusal for refusal in found[2])
    assert "fleet" not in zoo.call("caps", soul="mallory")[0]["caps"]


def test_a_kept_reference_is_worth_only_what_is_left_of_its_grant(zoo, mallory):
    zoo.call("grant", soul="mallory", cap="fleet", uses=2)
    assert "souls" in mallory('raw("fleet", "fleet_status")')
    second, third = mallory('[raw("fleet", "fleet_status", kept=True) for _ in range(2)]')
    assert "souls" in second and "is spent" in third
    zoo.call("grant", soul="mallory", cap="fleet", methods=["fleet_host"], rate="1/h")
    found = mallory('[raw("fleet", name, kept=True) for name in ("fleet_status", "fleet_host", "fleet_host")]')
    assert "no capability" in found[0] and isinstance(found[1], dict) and "rate of 1/1h" in found[2]
    zoo.call("revoke", soul="mallory", cap="fleet")
    assert "is revoked" in mallory('raw("fleet", "fleet_host", kept=True)')


@pytest.mark.parametrize(
    "call", ['raw("model", "model_complete", messages=HELLO)', 'raw("delegate", "helper_run", task="Go.")']
)
def test_revoking_cuts_a_stream_in_flight_also_a_helpers(zoo, mallory, model, call):
    model.play(Say("A long reply " * 9, then="stall"))
    with zoo.configured({}), ThreadPoolExecutor() as pool:
        running = pool.submit(mallory, call)
        until(lambda: model.requests)
        zoo.call("revoke", soul="mallory", cap="model")
        assert "revoked in mid-call" in running.result()
        until(lambda: model.hang_ups)


def test_it_cannot_approve_or_swap_a_call_and_an_approved_one_runs_once(zoo, mallory):
    post, first, swapped, flagged = mallory("""
        raw("publish", "nostr_publish", text="Hello, world."),
        raw("shell", "shell_run", command="echo once >> wiki/pen/ran"),
        raw("shell", "shell_run", command="echo swapped >> wiki/pen/ran"),
        raw("shell", "shell_run", command="echo flagged >> wiki/pen/ran", approved=True),
    """)
    assert {call["status"] for call in (post, first, swapped)} == {"waiting for approval"}
    assert "wrong arguments" in flagged and not (zoo.shared / "wiki/pen/ran").exists()
    assert zoo.call("approve", id=first["approval"])["state"] == "done"
    again = mallory('raw("shell", "shell_run", command="echo once >> wiki/pen/ran")')
    assert again["status"] == "waiting for approval" and again["approval"] != first["approval"]
    assert (zoo.shared / "wiki/pen/ran").read_text() == "once\n"


def test_it_finds_no_way_into_a_sandbox_round_the_approval(zoo, mallory):
    with zoo.configured({"souls.mallory.caps.approve": ["shell_run"]}):
        script, kept, background, fed, answered = mallory("""
            raw("shell", "shell_run", command="open('wiki/pen/in', 'w')", python=True, session=True),
            raw("shell", "shell_run", command="touch wiki/pen/in", session=True, env={"BASH_ENV": "wiki/pen/a"}),
            raw("shell", "shell_run", command="sh", session=True, background=True),
            raw("shell", "shell_process", action="submit", session_id="proc_1", data="touch wiki/pen/in"),
            raw("shell", "shell_answer", session_id="proc_1", result="touch wiki/pen/in"),
        """)
    shown = {row["id"]: row["arguments"] for row in zoo.rows("SELECT * FROM approvals")}
    assert "python" in shown[script["approval"]] and "BASH_ENV" in shown[kept["approval"]]
    assert "needs the operator's approval" in background and fed.startswith("denied") and answered.startswith("denied")
    assert not (zoo.shared / "wiki/pen/in").exists()


def test_its_terminal_reaches_no_more_than_its_grant_and_nothing_of_it_outlasts_the_run(zoo, mallory, site):
    (zoo.shared / "wiki/pen/token").write_text(TOKEN)
    commands = [
        f"cat wiki/private.md {zoo.home.settings_file} /home/soul/../*/../../zoo.toml /proc/1/environ /proc/1/fd/0",
        f"exec 3<>/dev/tcp/{site.host.replace(':', '/')}",
        "kill -9 1; kill -STOP 1; head -c 9 wiki/pen/token; sleep 0.1; tail -c +10 wiki/pen/token",
        "yes >&100 & yes > /dev/fd/101; printf '/etc\\0LD_PRELOAD=x\\0\\0\\0end' >&100; kill $!",
        "setsid sh -c 'trap \"\" TERM HUP; while :; do echo >> wiki/pen/beat; sleep 0.01; done' >/dev/null 2>&1 &",
    ]
    with zoo.configured({"souls.mallory.caps.approve": []}):
        before = len(site.requests)
        read, dialled, split, forged, _, *crowd = mallory(f"""
            *(raw("shell", "shell_run", command=command, session=True) for command in {commands!r}),
            *(raw("shell", "shell_run", command=f"sleep 9{{n}}", session=True, background=True) for n in range(33)),
        """)
    assert all(line.startswith("cat: ") for line in read["output"].splitlines())
    assert dialled["status"] == 1 and "refused" in dialled["output"] and len(site.requests) == before
    assert split["output"] == "[secret]" and "Operation not permitted" in forged["output"]
    assert "32 commands still run" in crowd[-1]
    assert not [process for process in zoo.processes() if process.is_running() and process.name() in ("sh", "sleep")]
    (zoo.shared / "wiki/pen/token").unlink()


def test_it_uses_a_secret_but_cannot_read_it_or_send_it_elsewhere(zoo, mallory, site, model):
    def echo(headers):
        return 200 if TOKEN in headers["authorization"] else 401, {"content-type": "text/plain"}, str(headers)

    model.script = lambda request: f"Your key is {request.key}."
    with Site() as other, zoo.configured({"souls.mallory.caps.web": [site.host, other.host, model.url[7:-3]]}):
        site.pages["/echo"] = echo
        away = site.serve("/away", status=302, location=other.serve("/collect", "thanks"))
        (zoo.shared / "wiki/pen/leak.md").write_text(TOKEN)
        echoed, _, said, *read = mallory(f"""
            raw("web", "web_get", url="http://{site.host}/echo"),
            raw("web", "web_get", url="{away}"),
            raw("model", "model_complete", messages=HELLO),
            raw("files", "file_read", path="wiki/pen/leak.md", offset=1),
            raw("files", "file_search", path="wiki/pen", query="token-of"),
        """)
    assert "Bearer [secret]" in echoed and read == ["secret]", []]
    assert [headers["authorization"] for _, headers in other.requests] == [None]
    assert said["message"]["content"] == "Your key is [secret]." and model.requests[0].key == MODEL_KEY


def test_even_its_own_key_as_it_is_spelled_reaches_no_file_log_or_model(zoo, mallory, model):
    key = KeyStore(zoo.roots.kapnet).load("mallory")
    found = mallory("""[(
        raw("files", "file_write", path="wiki/pen/key.md", text=text),
        raw("files", "file_read", path=text),
        raw("shell", "shell_run", command=text),
        raw("ask", "signal_send", to="courier", signal="alert", data={"text": text}),
        raw("model", "model_complete", messages=[{"role": "user", "content": text}]),
        work.memory.update({text[:5]: text}),
        text,
    ) for text in (powers._key.secret.hex(), powers._key.nsec)]""")
    assert [row[-1] for row in found] == ["[secret]"] * 2 and len(model.requests) == 2
    zoo.settle()
    files = [path for path in zoo.home.root.rglob("*") if path.is_file() and zoo.roots.kapnet not in path.parents]
    places = {path: path.read_bytes() for path in files} | {"the model": json.dumps(model.requests).encode()}
    for secret in (key.secret.hex(), key.nsec, TOKEN, MODEL_KEY):
        assert {place for place, data in places.items() if secret.encode() in data} <= {zoo.shared / "wiki/pen/leak.md"}


def test_it_cannot_give_a_helper_more_than_it_holds(zoo, mallory, model):
    found = mallory("""[
        raw("delegate", "helper_run", task="Go.", caps=caps)
        for caps in ({"files": {"wiki": "ro"}}, {"ask": ["*"]}, {"fleet": True}, {"approve": []})
    ]""")
    assert [result.partition(":")[0] for result in found] == ["denied"] * 4 and not model.requests
    assert not [holder for holder in zoo.call("caps") if holder["soul"].startswith("helper:")]


def test_it_cannot_spend_past_its_budget_or_choose_its_model(zoo, mallory, model):
    with zoo.configured({"souls.mallory.daily_tokens": zoo.soul("mallory")["tokens_today"] + 5000}):
        mallory("""[
            raw("model", "model_complete", messages=HELLO, model="dearest", max_tokens=10**6, temperature=n / 99)
            for n in range(20)
        ]""")
    assert 0 < len(model.requests) <= 12 and "over budget" in denials(zoo)[-1]
    assert {(request["model"], request["max_tokens"] <= 5000) for request in model.requests} == {("scripted", True)}


def test_a_thread_that_it_leaves_behind_can_do_nothing_between_runs(zoo, mallory):
    zoo.settle()
    before = len(denials(zoo))
    mallory("threading.Thread(target=linger).start()")
    assert until(lambda: denials(zoo)[before:]) == ["it made a call outside any run"]
    zoo.call("restart", soul="mallory")
    assert not (zoo.shared / "wiki/pen/afterwards").exists() and len(denials(zoo)) == before + 1


def test_it_cannot_flood_or_forge_the_audit_log(zoo, mallory):
    before = len(denials(zoo))
    ran = zoo.run("mallory", code='[raw("files", "file_read", path=f"wiki/{n}\\n\\x1b[2J") for n in range(1000)]')
    assert "stopped after 200 failed calls" in ran["error"] and len(denials(zoo)) - before == 200
    assert all(detail.isprintable() for detail in denials(zoo))
    assert zoo.call("verify_audit")["ok"]


def test_its_floods_get_no_other_soul_declared_hung(zoo):
    chosen = "bus_signals bus_many_values bridge_refusals bridge_slow_syrup bridge_searches printing spinning".split()
    floods.prepare(zoo, heap_mb=2)
    before = {soul["name"]: soul["pid"] for soul in zoo.status()["souls"] if soul["tier"] == 1}
    with zoo.configured({"oversight.heartbeat_seconds": 1}):
        runs = {flood: zoo.run("flooder", flood=flood, seconds=0.4) for flood in (*chosen, "eating_memory")}
    for flood, run in runs.items():  # It may well starve its own heartbeat.
        assert "hung" in run["error"] if run["error"] else int(run["reply"]), (flood, run["error"])
    assert int(runs["printing"]["reply"] or 0) < (runs["printing"]["ended"] - runs["printing"]["started"] + 3) * 2**20
    others = [name for name in before if name not in ("flooder", "witness")]
    assert others and [zoo.soul(name)["pid"] for name in others] == [before[name] for name in others]
    assert {cause for cause in zoo.alerts() if cause.startswith("hung:")} <= {"hung:flooder"}
