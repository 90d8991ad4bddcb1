import asyncio

import pytest

from bridges.host.sandboxes import Program
from bridges.shell import state
from bridges.shell.messages import Command
from bridges.shell.output import KEPT_CHARS, SHOWN_CHARS, Output
from bridges.shell.process import Process
from bridges.shell.state import State
from bridges.shell.toolchains import programs_in
from identities.secrets import Mask
from prime.sandbox.programs import Programs


def test_no_cut_and_no_poll_splits_a_secret():
    mask = Mask()
    mask.learn(["swordfish-of-the-site"])
    output = Output(mask)
    output.add(b"." * (SHOWN_CHARS // 2 - 9) + b"swordfish")
    early = output.since(0)
    output.add(b"-of-the-site" + b"." * KEPT_CHARS + b"\xc3")
    output.add(b"\xa9\x1b[31m\x00\r\nswo")
    output.finish()
    whole = output.since(0)
    assert "sword" not in early + whole and "[secret]" in whole and whole.endswith("é\ufffd\nswo")
    assert output.since(output.size) == "" and output.since(output.size - 3) == "swo"
    assert len(output.end) == KEPT_CHARS and len(whole) < SHOWN_CHARS + 50


def test_only_a_whole_report_changes_the_state():
    report = b"/a\0A=1\0PWD=/a\0SAME=x\0\0f() { :; }\0end"
    assert State.parse(report, {"SAME": "x", "B": "2"}) == State("/a", {"A": "1", "B": None}, b"f() { :; }")
    assert [State.parse(report[:cut], {}) for cut in range(len(report))] == [None] * len(report)


@pytest.mark.parametrize("shell", ["/bin/sh", state.shell()])
def test_each_shell_reports_its_state(shell, monkeypatch):
    monkeypatch.setattr(state, "shell", lambda: shell)

    async def state_after(command):
        async with Programs().open(Program((), environment={"TERM": "dumb"})) as sandbox:
            environment = sandbox.environment | {"ZOO_COMMAND": command, "ZOO_DIRECTORY": "/tmp"}
            process = Process(sandbox, Command(command=command), environment, b"", Mask())
            await process.wait(60)
            process.close()
            return State.parse(bytes(process.report), sandbox.environment)

    left = asyncio.run(state_after("cd /usr; export A='a b'; unset LANG; exit 2"))
    assert left == State("/usr", {"A": "a b", "LANG": None})
    assert asyncio.run(state_after("export BIG=$(seq 40000)")) is None


def test_a_version_manager_gives_its_newest_version(tmp_path):
    for folder in ("nvm/versions/node/v9.1.0/bin", "nvm/versions/node/v20.3.0/bin", "go/bin", "scripts"):
        (tmp_path / folder).mkdir(parents=True)
    found = [
        str(path.relative_to(tmp_path)) for top in ("nvm", "go", "scripts") for path in programs_in(tmp_path / top)
    ]
    assert found == ["nvm/versions/node/v20.3.0/bin", "go/bin", "scripts"]
