"""`zoo reload --dry-run` foresees what a reload does, and does none of it."""

import re
import shutil
from pathlib import Path

import pytest

import prime
from bridges.activitypub.store import FediverseStore
from bridges.mcp.catalog import Catalog
from prime.oversight.preview import preview
from prime.settings import edit
from prime.settings.load import load
from tests.prime.upgrades.stored import HERE, unpack
from tests.support.model import use
from tests.support.zoo import until
from zoolib.database import Database

FACTS = {"assert": [{"kind": "hive"}]}
JOB = {"schedule": "every 30d", "prompt": "Same."}
WEIGHED = {  # Each service with a `commit`. Those that drop what an operator would miss are in oversight/losses.py.
    *("prime/runs/orphans.py", "prime/runs/scheduler.py", "bridges/activitypub/service.py"),
    *("bridges/dataspace/service.py", "bridges/files/service.py", "bridges/mcp/service.py"),
    *("bridges/nostr/operator_dms.py", "bridges/peers/policy.py", "bridges/gateway/service.py"),
    *("bridges/changes/marks/upkeep.py", "bridges/host/service.py", "bridges/objects/service.py"),
    *("bridges/activitypub/handles.py", "bridges/nostr/service.py"),
}


def save(zoo, changes):
    """Edit zoo.toml, as an editor would, without applying it."""
    edit.change(zoo.home, {edit.parse_key(key): value for key, value in changes.items()})


def test_every_commit_has_been_weighed():
    root = Path(prime.__file__).parents[1]
    files = [*root.glob("prime/**/*.py"), *root.glob("bridges/**/*.py")]
    assert {str(file.relative_to(root)) for file in files if "def commit(self)" in file.read_text()} == WEIGHED


def test_a_dry_run_changes_nothing_and_the_reload_does_what_it_said(zoo, model):
    zoo.add_soul("ant").configure(
        {
            "souls.sage.caps.web": ["a.example", "b.example"],
            "souls.sage.caps.dataspace": FACTS,
            "souls.sage.caps.schedule": True,
            "souls.sage.jobs": [{"schedule": "daily 07:00", "prompt": "Old."}],
            "souls.herald.jobs": [JOB],
            "souls.forger.jobs": [JOB],
        }
    )
    zoo.call("grant", soul="herald", cap="web", value=["a.example"], source="sage")
    model.play(
        use("fact_assert", fact={"kind": "hive"}, durable=True),
        use("cronjob", action="create", schedule="2h", prompt="Feed."),
        "Done.",
    )
    zoo.ask("sage")
    zoo.call("pause", soul="ant")
    request = zoo.send("request", "ant", text="Later.")
    zoo.cli("reload")
    assert zoo.cli("reload", "--dry-run").stderr == "Nothing would change.\n"

    def state():
        tables = ("grants", "facts", "job_book", "open_requests WHERE receiver = 'ant'")
        return [zoo.rows(f"SELECT * FROM {table}") for table in tables], zoo.home.last_good_settings.read_bytes()

    before, pid = state(), zoo.soul("scribe")["pid"]
    shutil.rmtree(zoo.roots.hermes_home("ant"))
    save(
        zoo,
        {
            "budget.daily_cost": 2,
            "souls.sage.caps": {"web": ["b.example", "c.example"], "approve": []},
            "souls.sage.jobs": [{"schedule": "daily 08:00", "prompt": "New."}],
            "souls.herald.jobs": [JOB | {"enabled": False}],
            "souls.forger.jobs": [JOB | {"needs": ["web"]}],
            "souls.scribe.memory_mb": 3000,
            "souls.warden.tier": 1,
            "souls.sentry.enabled": False,
        },
    )
    said = zoo.cli("reload", "--dry-run").stdout
    for line in (
        "budget.daily_cost: 5.0 -> 2.0",
        'sage gains web ["c.example"]',
        'sage loses web ["a.example"]',
        'herald loses web ["a.example"], which sage had lent',
        "sage need no longer ask you for [",
        "sage, removed: daily 07:00: Old.",
        "sage, added: daily 08:00: New.",
        "herald, removed: every 30d: Same.",
        "forger, changed: every 30d: Same.",
        "1 open request to ant",
        "1 durable fact of sage",
        "the runs of 1 job that sage has set",
    ):
        assert f"\n  {line}" in said
    souls = {each["soul"]: each["change"] for each in zoo.lines("reload", "--dry-run")[0]["souls"]}
    assert souls == {"ant": "stopped", "scribe": "restarted", "sentry": "stopped", "warden": "started"}
    assert not re.search(r"souls\.sage\.(caps|jobs)", said) and state() == before

    zoo.cli("reload")
    until(lambda: zoo.soul("warden")["pid"] and zoo.soul("scribe")["pid"] not in (None, pid))
    until(lambda: zoo.call("task", id=request["id"])["state"] == "failed")
    until(lambda: [job["state"] for job in zoo.call("jobs") if job["by"] == "soul"] == ["paused"])
    assert not zoo.rows("SELECT * FROM facts WHERE author = 'sage'")
    assert not zoo.rows("SELECT * FROM grants WHERE holder = 'herald' AND cap = 'web' AND ended IS NULL")


@pytest.mark.parametrize(
    ("more", "says"), [("\n[paths]\nlogs = 'other'\n", "[paths] cannot"), ("\n[budgte]\n", "budget")]
)
def test_it_refuses_what_a_reload_would(zoo, more, says):
    with zoo.configured({}):
        zoo.home.settings_file.write_text(zoo.home.settings_file.read_text() + more)
        assert says in zoo.cli("reload", "--dry-run", status=2).stderr


def test_it_names_the_data_that_the_bridges_would_drop(zoo, tmp_path):
    db = Database(tmp_path / "copy.db")
    with zoo.database() as live:
        live.connection.backup(db.connection)
    FediverseStore(db).follow("herald", "https://spam.example/u", "https://spam.example/inbox", "f")
    (catalog := Catalog(db)).observe("notes", {"find": {"name": "find"}})
    catalog.approve({tool.path: tool.fingerprint for tool in catalog.of("notes")})
    db.insert("awaited", id="1", peer="desk", since=0)
    text = """
        oversight.keep_days = 1
        changes.max_mb = 10
        activitypub = { url = "https://zoo.example", blocked = ["https://spam.example"], actors.herald = {} }
    """
    old = load(zoo.home, 'gateway.telegram.operator = "41"')
    dropped = "\n".join(preview(old, load(zoo.home, text), db, 2e10)["dropped"])
    for words in ("1 blocked follower of herald", "1 tool of the MCP server notes", "peer desk", "than 1 day", "10 MB"):
        assert words in dropped
    assert "pairing of 41 on telegram" in dropped
    db.close()


def test_a_released_home_can_be_previewed_and_planned_before_its_first_start(new_zoo):
    unpack(HERE / "dc2033e", new_zoo.home.root)
    new_zoo.home.run.mkdir(exist_ok=True)
    new_zoo.home.last_good_settings.write_text(load(new_zoo.home).model_dump_json(exclude_unset=True))
    save(new_zoo, {"souls.scribe.enabled": False})
    assert "scribe: stopped" in new_zoo.cli("reload", "--dry-run").stdout
    assert "next 24 hours" in new_zoo.cli("plan").stdout


def test_a_zoo_that_never_ran_has_nothing_to_compare(new_zoo):
    assert "has not run yet" in new_zoo.cli("reload", "--dry-run", status=3).stderr
