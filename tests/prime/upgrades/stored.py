"""Small homes that earlier versions made, kept as text, for every later version to open.

`python -m tests.prime.upgrades.stored COMMIT` writes a home and its backup with the code at hand. Run it at each
release, and never again for that commit. Its keys are the numbers 1, 2, 3 and so on.
"""

import base64
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from identities.secrets import SecretStore
from prime.settings.roster import BUILT_IN
from tests.support.backups import write
from tests.support.model import ScriptedModel
from tests.support.zoo import Zoo, until

HERE = Path(__file__).parent
PASSPHRASE = "of no value to anyone"
_AWAKE = ("scribe", "clerk")
_KEYS = ("kapnet/keys", "kapnet/secrets.key", "private/prime.key", *(f"kapnet/identities/{s}/sk.hex" for s in _AWAKE))
_KEPT = (
    "zoo.toml",
    "backup.age",
    "kapnet/identities/*/sk.hex",
    "kapnet/retired/*/npub",
    "private/*.*",
    "private/souls/clerk/soul.toml",
    "private/souls/*/self-improving/*",
    "learnings/*.jsonl",
)


def facts(zoo):
    """What must be the same after an upgrade."""
    grants = [grant for holder in zoo.call("caps") for grant in holder["grants"]]
    return {
        "souls": {soul["name"]: [soul["npub"], soul["state"] == "stopped"] for soul in zoo.status()["souls"]},
        "queued": zoo.soul("clerk")["queued"],
        "web": [[grant["soul"], grant["scope"], grant["uses_left"]] for grant in grants if grant["cap"] == "web"],
        "lessons": [lesson["text"] for lesson in zoo.call("lessons")],
        "replies": [run["reply"] for run in zoo.runs("scribe") if run["kind"] == "question"],
        "approvals": [[row["soul"], row["method"], row["arguments"]] for row in zoo.lines("approvals")],
        "braid": zoo.call("kapnet_query"),
        "secrets": SecretStore(zoo.roots.private, zoo.roots.kapnet).read(),
    }


def unpack(stored, home):
    """Returns the facts that were true of it."""
    shutil.copytree(stored, home)
    for dump in home.rglob("*.sql"):
        with closing(sqlite3.connect(dump.with_suffix(""))) as database:
            database.executescript(f"PRAGMA synchronous = OFF; {dump.read_text()}")
    for encoded in home.rglob("*.base64"):
        encoded.with_suffix("").write_bytes(base64.b64decode(encoded.read_text()))
    return json.loads((home / "facts.json").read_text())


def _live(zoo):
    for number, name in enumerate(_KEYS, 1):
        write(zoo.home.root / name, f"{number:064x}\n", 0o600)
    write(zoo.roots.hermes_home("clerk") / "soul.toml", 'about = "One of the operator\'s own."\n')
    others = {f"souls.{toml.parent.name}.enabled": False for toml in sorted(BUILT_IN.glob("*/soul.toml"))}
    zoo.configure(others | {"souls.scribe.enabled": None, "souls.scribe.schedule": "never"})
    zoo.configure({"oversight.keep_days": 36500}).use(model := ScriptedModel()).up()
    zoo.cli("secrets", "set", "sample", input="of-no-value")
    zoo.ask("scribe")
    zoo.cli("keys", "import", "scribe", input=f"{len(_KEYS) + 1:064x}")
    zoo.call("stop", soul="clerk")
    zoo.send("request", to="clerk", text="This one waits.")
    for soul in _AWAKE:
        zoo.call("grant", soul=soul, cap="web", value=["example.org"], uses=3)
    zoo.call("revoke", soul="scribe", cap="web")
    zoo.call("correct", soul="scribe", text="Write release dates as YYYY-MM-DD.")
    zoo.call("retract_lesson", id=zoo.call("correct", soul="scribe", text="Never mention the weather.")["id"])
    zoo.call("kapnet_submit", type="note", data={"text": "In the braid."})
    zoo.configure({"souls.scribe.caps.publish": [1]})
    model.try_tool("nostr_publish", text="This one waits for a yes.")
    zoo.ask("scribe")
    zoo.configure({"model": None})
    until(lambda: zoo.soul("scribe")["state"] == "idle" and not zoo.soul("scribe")["queued"])


def _as_text(file):
    if file.suffix == ".db":
        with closing(sqlite3.connect(file)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            return ".sql", "\n".join([f"PRAGMA user_version = {version};", *database.iterdump(), ""])
    return (
        (".base64", base64.encodebytes(file.read_bytes()).decode())
        if file.suffix in (".enc", ".age")
        else ("", file.read_text())
    )


def main():
    target = HERE / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        zoo = Zoo(scratch)
        try:
            _live(zoo)
            texts = {"facts.json": json.dumps(facts(zoo), indent=1) + "\n"}
        finally:
            zoo.down()
        zoo.cli("backup", "--to", f"{scratch}/backup.age", "--passphrase-stdin", input=PASSPHRASE)
        shutil.move(f"{scratch}/backup.age", zoo.home.root)
        for file in (file for pattern in (*_KEYS, *_KEPT) for file in zoo.home.root.glob(pattern)):
            if not file.name.endswith(("-wal", "-shm")):
                suffix, text = _as_text(file)
                texts[f"{file.relative_to(zoo.home.root)}{suffix}"] = text
                assert scratch not in text, f"{file} holds a path of this machine"
    shutil.rmtree(target, ignore_errors=True)
    for name, text in texts.items():
        write(target / name, text)
    print(f"Wrote {len(texts)} files, {sum(map(len, texts.values())):,} characters, to {target}")


if __name__ == "__main__":
    main()
