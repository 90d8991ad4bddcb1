"""The first files of a soul of the operator's own."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

from bridges.host.paths import Roots
from prime.settings.roster import check_name
from prime.settings.schema import Settings
from zoolib.errors import UsageError
from zoolib.folder import Folder

# soul.toml comes last, because it is what makes the folder a soul.
_FILES = {
    "SOUL.md": """\
You are $Name, one of a small fleet of agents that work for one operator.

Say what you know and how you know it, and keep it short.
""",
    "SKILL.md": """\
---
name: $name
description: What $Name does, in one line.
---
You are $Name. Your notes are in `wiki/$name/`: read them before you answer.

If a call is denied, say so, and do not look for another way in.
""",
    "duty.py": '''\
"""$Name's duty. It runs only inside $Name's sandbox, and is read afresh for each run."""

from souls.work import Work


def run(work: Work) -> str:
    """Called on schedule and by `zoo run $name`. What it returns is the run's reply."""
    work.memory["runs"] = work.memory.get("runs", 0) + 1
    text = f"{work.options['greeting']} This is run {work.memory['runs']} of $Name."
    work.call("file_write", path="wiki/$name/notes.md", text=f"# $Name\\n\\n{text}\\n")
    return text
''',
    "soul.toml": """\
# $Name's defaults. [souls.$name] in zoo.toml overrides them, and `zoo reload` applies an edit.
role = "helper"
about = "A soul of your own."
tier = 3            # 1 stays awake; 2 and 3 sleep until there is work
schedule = "never"  # or "daily 06:00", "every 4h", "weekly mon 03:00", five-field cron
listens = []        # types of broadcast for on_signals(work, signals), such as "store_update"

[caps]
files = { "wiki/$name" = "rw" }
# web = ["example.org"]
# ask = ["scribe"]
# schedule = true  # for reminders

[options]  # work.options
greeting = "Hello."
""",
}


def scaffold(settings: Settings, roots: Roots, name: str, files: Mapping[str, str] = _FILES) -> Path:
    """Write a new soul's first files, and give its folder. Files that already lie in the soul's folder are kept."""
    check_name(name)
    for other, soul in settings.souls.items():
        if name == other or name in soul.aliases:
            raise UsageError(f"{name} already names a soul; see `zoo config get souls.{other}`, or pick another name")
    roots.private.mkdir(0o700, parents=True, exist_ok=True)
    private, place = Folder(roots.private, 0o600), roots.hermes_home(name).relative_to(roots.private)
    for file, text in files.items():
        if not private.exists(f"{place}/{file}"):
            private.write(f"{place}/{file}", Template(text).substitute(name=name, Name=name.capitalize()).encode())
    return roots.hermes_home(name)
