import io
import subprocess
import sys

import pytest

from bridges.host.paths import Home
from identities.keys import Key
from identities.keystore import KeyStore
from prime.cli import stdin
from prime.home.setup import initialise
from prime.settings import edit
from prime.settings.load import load
from zoolib.errors import UsageError


@pytest.fixture
def home(tmp_path):
    return Home.at(tmp_path)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[budgets]", "budgets: no such setting. Did you mean 'budget'?"),
        ("[souls.sage]\nschedul = 'never'", "souls.sage.schedul: no such setting. Did you mean 'schedule'?"),
        ("[souls.sgae]", "Did you mean 'sage'?"),
        ("[souls.sage]\nschedule = 'often'", "souls.sage.schedule: 'often' is no schedule"),
        ("[souls.sage]\ntier = '2'", "souls.sage.tier: Input should be a valid integer, not '2'"),
        ("[souls.sage.caps]\nfiles = {wki = 'rw'}", "Did you mean 'wiki'?"),
        ("[souls.sage.caps]\nfiles = {'wiki/../..' = 'ro'}", "'..'"),
        ("[souls.sage.caps]\nask = ['scrib']", "Did you mean 'scribe'?"),
        ("[souls.sage.caps]\napprove = ['file']", "Did you mean 'files'?"),
        ("[souls.sentry.options]\nleast_disk = 1", "Did you mean 'least_disk_mb'?"),
        ("[souls.sage]\nidentity = '../../private/prime'", "souls.sage.identity"),
        ("[model]\nurl = 'http://my host/v1'", "model.url: expected a URL"),
        ("[souls.warden]\naliases = ['sentinel']", "souls.warden.aliases: 'sentinel' already means sentry"),
        ("souls = 3", "expected a table"),
        ("timezone = 'Mars/Olympus'", "no time zone"),
        ("timezone = “UTC”", "straight quotes"),
        ("[budget]\n[budget]", "only once"),
        ("format =\u00a01", "no-break space (U+00A0)"),
        ("[backup]\nstore = True", "like true"),
        ("[backup]\nfolder = '$HOME/backups'", "backup.folder: variables are not filled in"),
        ('[paths]\nlogs = "D:\\new"', "paths.logs: 'D:\\new' has a control character"),
        ("[paths]\nlogs = 'shared-rw/wiki'", "paths.logs: it lies in"),
        ("[paths]\nshared_ro = '.'", "paths.kapnet: it lies in"),
        ("[paths]\nprivate = 'cache/../shared-rw/store/mine'", "paths.private: it lies in"),
        ("[paths]\nshared_rw = ''", "paths.shared_rw: String should have at least 1 character"),
        (f"[nostr]\nrelays = {['ws://h'] * 17}", "nostr.relays: List should have at most 16 items, not 17"),
        ("format = 99", "Upgrade"),
    ],
)
def test_a_fault_names_file_key_and_fix(home, text, says):
    with pytest.raises(UsageError) as raised:
        load(home, text)
    assert str(raised.value).startswith(str(home.settings_file))
    assert says in str(raised.value)


def test_names_match_in_any_case_and_by_alias(home):
    settings = load(home, "timezone = 'europe/berlin'\n[souls.Sentinel]\ntier = 2")
    assert settings.zone.key == "Europe/Berlin"
    assert settings.souls[settings.soul_named("SENTINEL")].tier == settings.souls["sentry"].tier == 2


def test_a_grant_replaces_its_default_and_an_edit_keeps_the_rest(home):
    home.settings_file.write_text("# Mine.\n[souls.scribe.caps]\nfiles = { store = 'ro' }  # Narrowed.\n")
    changes = {"souls.sage.caps.files.reference": "ro", 'souls.scribe.caps.files."wiki/a.md"': "ro"}
    before = load(home).souls["sage"].caps.files
    settings = edit.change(home, {edit.parse_key(key): value for key, value in changes.items()})
    assert settings.souls["scribe"].caps.files == {"store": "ro", "wiki/a.md": "ro"}
    assert settings.souls["sage"].caps.files == before | {"reference": "ro"}
    assert {"# Mine.", "# Narrowed."} <= {
        line[line.find("#") :] for line in home.settings_file.read_text().splitlines()
    }


def test_an_edit_finds_a_key_however_the_file_spells_it(home):
    home.settings_file.write_text("[paths]\nshared-rw = 'a'\n[souls.sentry]\ntier = 2\n[souls.Sentinel]\ntier = 2\n")
    settings = edit.change(home, {("paths", "shared_rw"): None, ("souls", "sentry", "tier"): 3})
    assert (settings.paths.shared_rw, settings.souls["sentry"].tier) == ("shared-rw", 3)


@pytest.mark.parametrize("key", ["", "#", "a = {} #", "budget.daily_tokens.x"])
def test_a_key_that_is_none_is_refused(home, key):
    with pytest.raises(UsageError):
        edit.change(home, {edit.parse_key(key): 1})


def test_a_start_imports_no_library_that_a_default_zoo_leaves_unused():
    start = "import sys, prime.main; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", start], capture_output=True, text=True, check=True).stdout.split()
    assert "bridges.model.service" in imported
    unused = {"httpx", "rich", "mcp", "acp", "starlette", "websockets", "yaml", "numpy", "openai", "pathspec", "re2"}
    assert not unused & set(imported)


def test_config_by_the_command_line(new_zoo):
    new_zoo.cli("config", "set", "souls.Sage.schedule", "every 6h")
    saved = new_zoo.home.settings_file.read_text()
    assert new_zoo.cli("config", "get", "souls.sage.schedule").stdout == "every 6h\n"
    assert "max_hops" in new_zoo.cli("config", "set", "oversight.max_hop", "-3", status=2).stderr
    assert "max_hops" in new_zoo.cli("config", "unset", "oversight.max_hop", status=2).stderr
    assert new_zoo.home.settings_file.read_text() == saved


def test_the_default_home_adopts_what_is_there_before_making_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    herald, operational, said = Key.generate(), Key.generate(), []
    for path, text in {
        ".kapnet/identities/ambassador/nsec": herald.nsec,
        ".kapnet/keys": operational.secret.hex(),
        "media/shared-rw/wiki/log.md": "Older.",
        ".hermes/skills/souls/sage/SKILL.md": "Mine.",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    home = Home.at("~/.zoo")
    roots = initialise(home, said.append, tmp_path / "media").paths.under(home)
    assert (roots.kapnet, roots.shared_rw) == (tmp_path / ".kapnet", tmp_path / "media/shared-rw")
    assert [KeyStore(roots.kapnet).load(name).npub for name in ("herald", "hermqube")] == [
        herald.npub,
        operational.npub,
    ]
    assert (roots.shared_rw / "wiki/log.md").read_text() == "Older."
    assert (roots.skills / "souls/sage/SKILL.md").read_text() == "Mine."
    assert herald.npub in "".join(said[:-1])
    assert said[-1].startswith("Made 9 new keys")
    other = Home.at(tmp_path / "other")
    assert initialise(other, said.append, tmp_path / "media").paths.under(other).kapnet == other.root / "kapnet"


def test_a_damaged_key_stops_up_until_one_is_imported(new_zoo):
    file, key = new_zoo.home.root / "kapnet/identities/sage/sk.hex", Key.generate()
    file.parent.mkdir(parents=True)
    file.write_text("damaged")
    assert str(file) in new_zoo.cli("up", status=1).stderr
    assert "fault   keys" in new_zoo.cli("doctor", status=1).stdout
    assert list(file.parents[1].iterdir()) == [file.parent]
    new_zoo.cli("keys", "import", "sage", input=key.nsec)
    assert key.npub in new_zoo.cli("keys", "list").stdout


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("souls.scribe.tier = 2  # No line end.", "timezone", "UTC"),
        ("souls.scribe.tier = 2\nmodel.name = 'm'\n", "souls.sage.daily_tokens", 7),
        ("[souls]\nsage.tier = 2\n", "souls.sage.caps.shell", True),
    ],
)
def test_an_edit_among_dotted_keys_changes_only_its_own(home, text, key, value):
    home.settings_file.write_text(text)
    before = load(home)
    assert edit.get(edit.change(home, {edit.parse_key(key): value}), edit.parse_key(key)) == value
    assert edit.change(home, {edit.parse_key(key): None}).model_dump() == before.model_dump()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_standard_input_is_read_as_saved_and_never_cut(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("clé\r\n".encode(encoding))))
    assert stdin.read_secret("Token") == "clé"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(("k" * stdin.MAX_INPUT_BYTES).encode(encoding))))
    with pytest.raises(UsageError, match="may have"):
        stdin.read_secret("Token")


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_an_edit_writes_utf8_and_keeps_the_line_ends(home, encoding, line_end):
    text = f"# Réglages{line_end}[backup]{line_end}keep = 3  # Weeks.{line_end}"
    home.settings_file.write_bytes(text.encode(encoding))
    edit.change(home, {("backup", "keep"): 4})
    assert home.settings_file.read_bytes() == text.replace("3", "4").encode()
