"""`read_file`, `patch` and `terminal` in a repository of 20,000 files: python -m tests.bench.tools [FOLDERS]

A soul's calls pass Prime's gate, labels, sandbox and undo. Stock Hermes' have none of those as it is shipped, and only
undo with its checkpoints on. The sides take turns, and each figure is a median. The operator's repository is private
as a whole. In one that the soul made, each file has its own labels, which Prime must check before a command.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from bridges.host.sandboxes import WORK
from tests.bench.against_hermes import stock_home
from tests.support import timed_tools
from tests.support.bench import go_offline, report, scratch_zoo, seconds
from tests.support.model import ScriptedModel
from tests.support.trees import sh

FILES, TURNS = 20, 12  # In each folder; of each side.
FILL = r"""python3 -c '
import os
for folder in range({folders}):
    os.makedirs(path := f"src/{{folder // 30}}/{{folder}}")
    for file in range({files}):
        with open(f"{{path}}/{{file}}.txt", "w") as made:
            made.write("old\n" + "".join(os.urandom(39).hex() + "\n" for _ in range(50)))
' && git init -q && git -c core.bigFileThreshold=1 -c pack.compression=0 add . && git commit -qm first"""
SOUL = '[caps]\nshell = true\napprove = []\nfiles = {{ {name} = "rw" }}'
SIDES = {"mine": "the operator's repository", "made": "one that the soul made"}


def terminal(top, command):
    return "terminal", {"command": f"{command} && echo well''done", "workdir": top, "timeout": 600}, "welldone"


def turn(top, paths, number):
    """Give a turn's calls, each under its heading. Every call gets a file that no other has touched."""
    commands = {
        "changes nothing": lambda: terminal(top, f"grep -q old {next(paths)}"),
        "changes a file": lambda: terminal(top, f"sed -i s/old/new/ {next(paths)}"),
    }
    first = list(commands)[number % 2]
    edit = {"path": f"{top}/{next(paths)}", "old_string": "old", "new_string": "new"}
    return {
        f"a turn's first command, which {first}": commands[first](),
        **{f"a later command, which {what}": command() for what, command in commands.items()},
        "read_file": ("read_file", {"path": edit["path"]}, "1|old"),
        "patch": ("patch", edit, "+new"),
    }


def compare(zoo, hermes, mine, folders):
    def in_zoo(name, *calls):
        ran = zoo.run(name, calls=calls)
        assert ran["outcome"] == "ok", ran["error"]
        return json.loads(ran["reply"])

    def in_stock(checkpoints, *calls):
        print(json.dumps({"checkpoints": checkpoints, "calls": calls}), file=hermes.stdin, flush=True)
        return json.loads(hermes.stdout.readline())

    paths = (f"src/{n // 30}/{n}/{file}.txt" for file, n in itertools.product(range(FILES), range(folders)))
    sh(mine, fill := FILL.format(folders=folders, files=FILES))
    in_zoo("made", terminal(f"{WORK}/made", fill))
    in_stock(False, terminal(str(mine), "true"))
    (ours,) = in_zoo("mine", terminal(f"{WORK}/mine", "rm -f none"))
    (theirs,) = in_stock(True, terminal(str(mine), "rm -f none"))
    report("The first command of all, which copies the folder, against checkpoints", ours, theirs, "s", most=1)

    took = defaultdict(lambda: defaultdict(list))
    for number in range(TURNS):
        sides = [(name, in_zoo, name, f"{WORK}/{name}") for name in SIDES] + [("shipped", in_stock, False, str(mine))]
        for side, take, who, top in sides + ([("checkpoints", in_stock, True, str(mine))] if number < 2 else []):
            calls = turn(top, paths, number)
            for heading, each in zip(calls, take(who, *calls.values()), strict=True):
                took[heading][side].append(1000 * each)
    for heading, sides in sorted(took.items()):
        print(f"{heading}; Hermes with checkpoints takes {median(sides['checkpoints']):,.0f} ms")
        for name, where in SIDES.items():
            report(f"  in {where}", median(sides[name]), median(sides["shipped"]), "ms", most=1)

    (removal,) = in_zoo("mine", terminal(f"{WORK}/mine", "rm -r src"))
    task = zoo.lines("changes")[-1]["task"]
    print(f"Removing every file: {removal:.1f} s; undoing that: {seconds(lambda: zoo.cli('undo', task)):.1f} s")
    assert sum(path.is_file() for path in (mine / "src").rglob("*")) == folders * FILES


def main(folders=1000):
    go_offline()
    script, pipes = [sys.executable, "-P", timed_tools.__file__], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryDirectory() as scratch, scratch_zoo() as zoo, stock_home(ScriptedModel()) as place:
        zoo.up()
        for name in SIDES:
            Path(scratch, name).mkdir()
            zoo.cli("folders", "add", name, Path(scratch, name))
            zoo.add_soul(name, Path(timed_tools.__file__).read_text(), SOUL.format(name=name))
        with subprocess.Popen(script, text=True, **place, **pipes) as hermes:
            compare(zoo, hermes, Path(scratch, "mine"), int(folders))


if __name__ == "__main__":
    main(*sys.argv[1:])
