"""The commands of each guide, read from its page and run in order, give the result that it promises."""

import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.backups import write
from tests.support.chat_platforms import Telegram
from tests.support.forge import TOKEN, Forge, git
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import until

DOCS = Path(__file__).parents[1] / "docs"
ME = 4242


def commands_of(page):
    return "".join(re.findall(r"(?ms)^```sh\n(.*?)^```$", (DOCS / page).read_text())).splitlines()


class Reader:
    """Types a guide's commands. `names` maps each outside name and example id to what stands in for it."""

    def __init__(self, zoo, page, names=()):
        self.zoo, self.left, self.names = zoo, commands_of(page), dict(names)
        self.folder = Path(zoo.environment["HOME"])

    def localised(self, text):
        for name, stand_in in self.names.items():
            text = text.replace(name, stand_in)
        return text

    def follow(self, last):
        """Run the commands up to the next that starts with `last`, and give what that one prints."""
        while True:
            line = self.left.pop(0)
            program, *words = shlex.split(self.localised(line).replace(" ~/", f" {self.folder}/"), comments=True)
            assert program == "zoo"
            if "<" in words:
                *words, _, file = words
                done = self.zoo.cli(*words, input=(self.folder / file).read_text())
            else:
                done = self.zoo.cli(*words)
            if line.startswith(last):
                return done.stdout


@pytest.fixture
def telegram():
    with closing(Telegram()) as server:
        yield server


@pytest.fixture
def github(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("git")) as forge, Forge(tmp_path_factory.mktemp("api")) as api:
        yield forge, api


def test_a_coding_soul(new_zoo, model, github, tmp_path):
    zoo, (forge, api), app = new_zoo.use(model), github, tmp_path / "code/app"
    bug, fix = "def total(prices):\n    return sum(prices[1:])\n", "def total(prices):\n    return sum(prices)\n"
    check = b"from ledger import total\n\nprint('passed' if total([1, 2]) == 3 else 'failed')\n"
    bare = forge.repository("me/app", {"ledger.py": bug.encode(), "check.py": check})
    git(tmp_path, "clone", "-q", bare, app)
    git(app, "remote", "set-url", "origin", f"https://{forge.host}/me/app.git")
    write(tmp_path / "token.txt", f"{TOKEN}\n")
    write(roots := tmp_path / "roots.pem", forge.certificate.read_text() + api.certificate.read_text())
    reader = Reader(zoo, "coding.md", {"api.github.com": api.host, "github.com": forge.host})

    zoo.environment["SSL_CERT_FILE"] = str(roots)
    reader.follow("zoo up")
    del zoo.environment["SSL_CERT_FILE"]
    preset = Path(reader.follow("zoo new").strip(), "soul.toml")
    preset.write_text(reader.localised(preset.read_text()))

    test = use("terminal", command="cd /tmp/work/app && python3 -B check.py")
    model.play(test, use("patch", path="app/ledger.py", old_string="prices[1:]", new_string="prices"), test, "Fixed.")
    assert "Fixed." in reader.follow("zoo ask")
    assert "failed" in model.requests[1].last and "passed" in model.requests[3].last
    reader.names["3f9a"] = re.search(r"(?m)^(\w{8}) .* dev\b", reader.follow("zoo changes"))[1]
    assert "+    return sum(prices)" in reader.follow("zoo changes")
    reader.follow("zoo undo")
    assert (app / "ledger.py").read_text() == bug
    reader.follow("zoo undo")
    assert (app / "ledger.py").read_text() == fix

    commit = use("terminal", command="cd /tmp/work/app && git checkout -b fix && git commit -am 'Fix the total'; env")
    push = use("terminal", command="cd /tmp/work/app && git push -u origin fix")
    pull = {"title": "Fix the total", "head": "fix", "base": "main"}
    post = use("http_request", method="POST", url=f"https://{api.host}/api/v3/repos/me/app/pulls", body=pull)
    model.play(commit, push, "The push waits.", push, post, "The pull request waits.", "Opened.")
    assert forge.host in reader.follow("zoo approvals") and "fix" not in git(bare, "branch")
    reader.follow("zoo approve")
    until(lambda: zoo.rows("SELECT 1 FROM approvals WHERE id = 2"))
    assert git(bare, "show", "fix:ledger.py") == fix and not api.pulls
    reader.follow("zoo approve")
    until(lambda: any(run["reply"] == "Opened." for run in zoo.runs("dev")))
    assert "Opened." in reader.follow("zoo task") and api.pulls == [pull]
    assert TOKEN not in json.dumps(model.requests) and not reader.left


def test_a_daily_briefing(new_zoo, model, telegram, tmp_path):
    zoo = new_zoo.use(model)
    write(tmp_path / "token.txt", f"{telegram.secrets}\n")
    with Site() as weather, Site() as news:
        pages = [weather.serve("/Berlin?format=3", "Rain, 9°C", "text/plain"), news.serve("/", "<p>A bridge opens.")]
        names = {"https://": "http://", "wttr.in": weather.host, "text.npr.org": news.host}
        reader = Reader(zoo, "briefing.md", names | {"add telegram": f"add telegram --url {telegram.settings['url']}"})
        write(Path(reader.follow("zoo new").strip(), "memories/USER.md"), "The operator cycles to work.")
        telegram.write(ME, reader.follow("zoo gateway pair").strip())
        until(lambda: "You are paired" in telegram.told(ME))

        model.play(*(use("web_extract", urls=[page]) for page in pages), "Take a coat.")
        listed = reader.follow("zoo jobs")
        (job,) = zoo.lines("jobs")
        assert job["id"] in listed and (job["state"], job["schedule"]) == ("active", "daily 07:00")
        reader.names["3f2a"] = job["id"]
        assert "aide" in reader.follow("zoo plan")
        until(lambda: "Take a coat." in telegram.told(ME))
    asked, first, second = (request.last for request in model.requests)
    assert "cycles to work" in asked and "Rain" in first and "A bridge opens." in second
    assert "Take a coat." in zoo.cli("inbox").stdout and not reader.left

    model.play("Until noon.")
    telegram.write(ME, "How long will it rain?")
    until(lambda: "Until noon." in telegram.told(ME))
    assert model.requests[-1].is_from("aide")


def test_moving_from_hermes(new_zoo, model, telegram, tmp_path):
    config = {
        "model": {"provider": "custom", "default": "main", "base_url": model.url},
        "toolsets": ["terminal", "file", "memory"],
        "platforms": {"telegram": {"extra": {"base_url": f"{telegram.settings['url']}/bot"}}},
    }
    job = {"prompt": "Brief me.", "skills": ["brief"], "script": "sky.sh", "schedule": "0 7 * * *"}
    files = {
        "SOUL.md": "You run the household.",
        "config.yaml": json.dumps(config),
        ".env": f"TELEGRAM_BOT_TOKEN={telegram.secrets}\nTELEGRAM_ALLOWED_USERS={ME}\n",
        "memories/USER.md": "The operator cycles to work.",
        "skills/brief/SKILL.md": "---\nname: brief\ndescription: Writes a brief.\n---\nOpen with the weather.\n",
        "scripts/sky.sh": "echo Rain.",
        "cron/jobs.json": json.dumps({"jobs": [job | {"deliver": "telegram"}]}),
    }
    hermes, reader = tmp_path / ".hermes", Reader(new_zoo, "moving.md")
    for name, text in files.items():
        write(hermes / name, text)

    assert "shell" in reader.follow("zoo import hermes --dry-run")
    model.play("You cycle.", "Take a coat.")
    assert "You cycle." in reader.follow("zoo ask")
    reader.names["3f2a"] = new_zoo.lines("jobs")[0]["id"]
    reader.follow("zoo jobs run")
    until(lambda: "Take a coat." in telegram.told(ME))
    asked, briefed = model.requests
    assert "You run the household." in asked.system and "cycles to work" in asked.last
    assert all(text in briefed.last for text in ("Brief me.", "Open with the weather.", "Rain."))
    assert {str(path.relative_to(hermes)): path.read_text() for path in hermes.rglob("*") if path.is_file()} == files
    assert not reader.left
