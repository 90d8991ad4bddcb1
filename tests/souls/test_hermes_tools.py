"""The manual's table has each of Hermes' core tools once, and says of each what a fully granted soul is offered."""

import json
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/hermes-tools.md").read_text()
ROWS = re.findall(r"^\| (`.*) \| (yes|no) \| (.+) \|$", PAGE, re.MULTILINE)
TABLE = [(name, works == "yes") for names, works, _ in ROWS for name in re.findall(r"`(\w+)`", names)]
# In a process of its own, since importing Hermes' tools fills its global registry.
HERMES = """
import json, toolsets
from tools.registry import discover_builtin_tools, registry

discover_builtin_tools()
print(json.dumps({name: registry.get_schema(name) for name in toolsets._HERMES_CORE_TOOLS}))
"""
SWITCHES = "shell search browser own_skills memory sessions todo delegate schedule".split()
CAPS = '[caps]\nfiles = { wiki = "rw" }\nweb = ["example.org"]\n' + "".join(f"{cap} = true\n" for cap in SWITCHES)


def test_the_table_is_true(zoo, model, tmp_path):
    environment = {"HOME": str(tmp_path), "HERMES_HOME": str(tmp_path)}
    printed = subprocess.run([sys.executable, "-P", "-c", HERMES], env=environment, capture_output=True, check=True)
    core = json.loads(printed.stdout.splitlines()[-1])
    zoo.add_soul("able", toml=CAPS).ask("able")
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in model.requests[0]["tools"]}
    assert sorted(TABLE) == sorted((name, name in offered) for name in core)
    working = core.keys() & offered.keys()
    assert len(working) >= 30 and f"Of the {len(core)} core tools" in PAGE and f", {len(working)} work" in PAGE
    for name in working:
        ours, theirs = offered[name], core[name]["parameters"]
        assert set(theirs.get("required", ())) <= ours["properties"].keys(), name
        assert set(ours.get("required", ())) <= theirs["properties"].keys(), name
