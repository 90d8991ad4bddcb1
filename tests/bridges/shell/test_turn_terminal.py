"""`terminal`, `process` and `execute_code`, in a running Zoo."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from bridges.host.sandboxes import PATH
from tests.support.model import use
from tests.support.zoo import until


def needs(program):
    return pytest.mark.skipif(not shutil.which(program, path=":".join(PATH)), reason=f"there is no {program}")


def outputs(results):
    return [result.get("output", result.get("error")) for result in results]


def sleepers(zoo):
    def is_one(process):
        try:
            return process.cmdline() == ["sleep", "987"]
        except psutil.Error:
            return False

    return list(filter(is_one, zoo.processes()))


@needs("bash")
def test_directory_variables_and_functions_last_for_a_turn_and_no_longer(turn):
    moved, used, elsewhere, back, failed, after = turn("""
        sh("mkdir -p /tmp/a; cd /tmp/a; export A=$'x\\\\ny'; B=(1 2); unset PAGER; f() { echo f$1; }; alias g='f 2'")
        sh('pwd; printenv A; echo "${B[1]} ${PAGER-none}"; f 1; g')
        sh("pwd", workdir="store/desk")
        sh("pwd")
        sh("set -e; trap 'echo mine' EXIT; cd ..; exec 9>/tmp/lock; nonsense; echo never")
        sh("false; cd /tmp; exit 3")
    """)
    assert moved == {"exit_code": 0, "output": "", "cwd": "/tmp/a"}
    assert used["output"] == "/tmp/a\nx\ny\n2 none\nf1\nf2\n"
    assert outputs([elsewhere, back]) == ["/tmp/work/store/desk\n", "/tmp/a\n"]
    assert failed == {"exit_code": 127, "output": "bash: line 1: nonsense: command not found\nmine\n"}
    assert after == {"exit_code": 3, "output": "", "cwd": "/tmp"}
    assert outputs(turn('sh("pwd; echo $A; ls /tmp")')) == ["/tmp/work\n\nwork\n"]


def test_a_plain_shell_run_has_a_sandbox_of_its_own(turn):
    code = 'sh("cd /; export A=1"); [call("shell_run", command="pwd; echo $A; cd store; sleep 987 &") for _ in "12"]'
    assert turn(code)[1:] == [{"status": 0, "output": "/tmp/work\n\n"}] * 2


def test_a_command_is_not_run_where_its_directory_is_gone(turn):
    _, refused, after = turn('sh("mkdir a; cd a; rmdir ../a"); sh("echo ran"); sh("pwd")')
    assert refused["exit_code"] == 126 and "not run" in refused["output"] and refused["cwd"] == "/tmp/work"
    assert after["output"] == "/tmp/work\n"


@needs("python3")
def test_a_server_in_the_background_answers_on_loopback_and_ends_with_the_turn(zoo, turn):
    started, ready, fetched, _, listed, killed = turn("""
        server = sh("echo hi > a; python3 -m http.server 8123 -b 127.0.0.1",
            background=True, watch_patterns=["Serving"])
        process("wait", server)
        sh("python -c \\"import urllib.request as r; print(r.urlopen('http://localhost:8123/a').read())\\"")
        sh("setsid sleep 987 & until [ $(cat /proc/$!/comm) = sleep ]; do :; done")
        call("process", action="list")
        process("kill", server)
    """)
    assert "Serving" in started["output"] + ready["output"] and fetched["output"] == "b'hi\\n'\n"
    assert [each["status"] for each in listed["processes"]] == ["running"]
    assert killed["exit_code"] == 143 and "GET /a" in killed["output"]
    assert not sleepers(zoo)


def test_a_process_takes_input_and_keeps_a_log(turn):
    *_, waited, log, tail, late, unknown = turn("""
        cat = sh("read n; seq $n; cat", background=True, notify_on_complete=True)
        process("submit", cat, data=300); process("write", cat, data="end"); process("close", cat)
        process("wait", cat); process("log", cat, offset=1, limit=2); process("log", cat, limit=2)
        process("write", cat, data="x"); process("poll", {"session_id": "proc_0"})
    """)
    assert waited["exit_code"] == 0 and waited["output"].endswith("300\nend")
    assert (log["output"], log["total_lines"], tail["output"]) == ("2\n3\n", 301, "300\nend")
    assert "is closed" in late["error"] and "there is no process 'proc_0'" in unknown["error"]


def test_a_pty_is_a_terminal_and_the_next_result_tells_of_an_exit(turn):
    started, *rest = turn("""
        asks = sh("test -t 0 && read a </dev/tty && echo got $a", background=True, pty=True)
        process("submit", asks, data="yes")
        while "has exited" not in str(seen): sh("true")
        process("poll", asks)
    """)
    assert f"{started['session_id']} has exited with status 0" in str(rest) and rest[-1]["output"] == "yes\ngot yes\n"


def test_a_time_limit_ends_one_command_and_the_runs_deadline_ends_none(zoo, turn):
    with zoo.configured({"souls.coder.timeout_seconds": 3}):
        _, slow, long = turn("""
            sh("cd /tmp; sleep 987", background=True)
            sh("cd /; yes & timeout 99 sleep 99", timeout=1)
            sh("sleep 3.2; pwd; cat /proc/[0-9]*/comm | grep -c 'sleep\\\\|yes'")
        """)
    assert slow["exit_code"] is None and slow["output"].endswith("[timed out after 1 s, and was killed]")
    assert "characters left out" in slow["output"] and len(slow["output"]) < 20_200
    assert long["output"] == "/tmp/work\n1\n"


@needs("python3")
def test_too_much_memory_kills_the_largest_process_and_too_many_end_the_sandbox(zoo, turn):
    with zoo.configured({"shell.memory_mb": 128, "shell.processes": 40}):
        _, greedy, listed, crowd, after = turn("""
            sh("sleep 987", background=True)
            sh("cd /tmp; python3 -c 'import time; a = b\\"x\\" * (300 << 20); time.sleep(99)'")
            call("process", action="list")
            sh("for n in $(seq 60); do sleep 99 & done; wait")
            sh("pwd")
        """)
    assert greedy["exit_code"] == 137 and "more than 128 MiB of memory" in greedy["output"]
    assert "shell.memory_mb" in greedy["output"] and listed["processes"][0]["status"] == "running"
    assert crowd["exit_code"] == 137 and "more than 40 processes" in crowd["output"]
    assert after["output"] == "/tmp\n" and "new sandbox" in after["note"]


def test_a_folder_that_appears_in_mid_turn_is_shown(zoo, turn):
    """Prime makes a granted folder by itself, unless its name looks like a file's."""
    with zoo.configured({"souls.coder.caps.files": {"store/desk": "rw", "store/new.d": "rw"}}):
        *_, seen = turn('sh("cd store"); call("file_write", path="store/new.d/a", text="A"); sh("cat new.d/a")')
    assert seen["output"] == "A" and "your folders have changed" in seen["note"]


@needs("python3")
def test_a_script_calls_tools_through_the_gate_and_is_replayed(zoo, turn):
    script = """
from hermes_tools import terminal, file_write, execute_code, shell_quote
for n in range(2):
    print(terminal(f"echo {shell_quote('a b')} >> $NAME; wc -l < $NAME", 5)["output"].strip())
print(file_write(path="wiki/mine", text="x")["error"][:6], execute_code("1")["error"])
1 / 0
"""
    _, ran = turn(f"sh('cd store/desk; export NAME=lines'); call('execute_code', code={script!r})")
    assert ran["output"].startswith("1\n2\ndenied failed: a script cannot call execute_code\nTraceback")
    assert "1 / 0" in ran["output"] and (ran["status"], ran["tool_calls_made"]) == ("error", 4)
    assert (zoo.shared / "store/desk/lines").read_text() == "a b\na b\n"
    assert zoo.rows("SELECT * FROM audit WHERE soul = 'coder' AND event = 'denied' AND method = 'file_write'")
    assert not zoo.call("replay", run=max(run["id"] for run in zoo.runs("coder")))["diverged"]


@needs("python3")
def test_a_script_gets_the_results_of_file_tools_under_hermes_keys(turn):
    script = """
from hermes_tools import *
import json
path = "store/desk/found/a.txt"
assert write_file(path, "one\\n[two]\\none:3:more\\n")["success"]
searches = [{}, {"output_mode": "count"}, {"output_mode": "files_only"}]
found = [search_files("one", path="store/desk/found", **how) for how in searches]
found.append(search_files("z{9}", "content", path))
print(json.dumps([read_file(path, 1, 2), read_file(path, 2)["content"], *found]))
"""
    (ran,) = turn(f"call('execute_code', code={script!r})")
    page, rest, lines, counts, files, none = json.loads(ran["output"])
    assert (page["content"], page["total_lines"], page["truncated"]) == ("1|one\n2|[two]", 3, True)
    assert rest == "2|[two]\n3|one:3:more" and none["matches"] == []
    assert lines["matches"][1] == {"path": (path := "store/desk/found/a.txt"), "line": 3, "content": "one:3:more"}
    assert (counts["counts"], files["files"]) == ({path: 2}, [path])


@needs("python3")
def test_a_scripts_bad_and_endless_calls_are_refused(turn):
    bad = "import hermes_tools as h\nfor x in ('x' * (2 << 20), float('nan')):\n try: h.terminal(x)\n"
    bad += " except RuntimeError as e: print(e)"
    endless = "import hermes_tools as h\nprint('on')\nwhile True: h.nothing()"
    refused, ended = turn(f"call('execute_code', code={bad!r}); call('execute_code', code={endless!r})")
    assert refused["output"].count("plain JSON") == 2 and refused["tool_calls_made"] == 0
    assert ended["output"] == "on\n\n[killed after 200 calls of tools]"


def test_a_home_lasts_is_private_and_can_be_cleared(zoo, turn):
    turn('sh("mkdir ~/kept; echo note > ~/kept/a; chmod 500 ~/kept")')
    assert outputs(turn('sh("cat /home/soul/kept/a")')) == ["note\n"]
    assert outputs(turn('sh("ls -A ~")', "other")) == [""]
    (home,) = (row for row in zoo.lines("homes", "list") if row["soul"] == "coder")
    assert home["bytes"] > 0 and home["path"].startswith(str(zoo.home.cache))
    assert "Emptied the home of coder" in zoo.cli("homes", "clear", "coder").stdout
    assert outputs(turn('sh("ls -A ~")')) == [""]
    assert "no soul named" in zoo.cli("homes", "clear", "../run", status=2).stderr


def test_a_home_that_overflows_ends_the_sandbox_and_must_shrink(zoo, turn):
    with zoo.configured({"shell.home_mb": 2}):
        full, tidied, _ = turn("""
            sh("head -c 3000000 /dev/urandom > ~/big; sleep 99"); sh("rm ~/big")
            sh("head -c 5000000 /dev/urandom > ~/big")
        """)
        assert "shell.home_mb allows 2" in full["output"] and "must shrink" in tidied["note"]
        (frozen,) = turn('sh("touch ~/more")')
    assert "Read-only" in frozen["output"] and "zoo homes clear coder" in frozen["note"]
    zoo.call("clear_home", soul="coder")


def test_a_helper_has_a_terminal_of_its_own_and_no_home(zoo, turn, model):
    model.try_tool("terminal", command="pwd; echo $A; ls /home/soul; sleep 987 &")
    *_, own = turn("""
        sh("cd /tmp; export A=1; touch ~/mine"); call("helper_run", task="Look.", caps={"shell": True}); sh("pwd")
    """)
    output = json.loads(model.requests[-1].last)["output"]
    assert (
        output.startswith("/tmp/work\n\n") and "No such file" in output and own == {"exit_code": 0, "output": "/tmp\n"}
    )
    assert not sleepers(zoo)


@needs("git")
def test_an_approved_command_gets_nothing_that_the_operator_has_not_read(zoo, turn):
    turn("""sh("git config --global alias.hi '!echo planted'; echo kept > ~/note; mkdir -p store/desk/sub")""")
    with zoo.configured({"souls.coder.caps.approve": ["shell_run"]}):
        plain, named, script, background = turn("""
            sh("git hi; ls /home/s*"); sh("cat /home/soul/note; git hi")
            call("execute_code", code="import hermes_tools; hermes_tools.terminal('true')")
            sh("true", background=True)
        """)
        assert "nothing can stay in the background" in background["error"]
        plain, named, script = (zoo.call("approve", id=call["approval"]) for call in (plain, named, script))
    assert plain["arguments"] == {"command": "git hi; ls /home/s*", "seconds": 180} and not plain["provenance"]
    assert "planted" not in plain["result"] + named["result"] and "No such file" in plain["result"]
    assert "kept" in named["result"] and "you have not seen" in named["detail"]
    assert "can call no tool" in script["result"]
    zoo.settle()


def test_a_command_that_must_wait_in_mid_turn_shows_its_directory_and_variables(zoo, turn):
    code = """
sh("cd store/desk; export A=seen; B=unseen"); cat = sh("cat", background=True)
sh("touch begun; until [ -e go ]; do sleep 0.02; done")
sh('echo "$PWD $A $B"'); process("submit", cat, data="x"); process("poll", cat)
"""
    running = ThreadPoolExecutor().submit(turn, code)
    until((zoo.shared / "store/desk/begun").exists)
    with zoo.configured({"souls.coder.caps.approve": ["shell"]}):
        (zoo.shared / "store/desk/go").touch()
        *_, waits, fed, polled = running.result()
        approved = zoo.call("approve", id=waits["approval"])
    assert '"workdir":"/tmp/work/store/desk","env":{"A":"seen"}' in approved["detail"].replace(" ", "")
    assert json.loads(approved["result"])["output"] == "/tmp/work/store/desk seen \n"
    assert "no process takes input" in fed["error"] and polled["status"] == "running"
    zoo.settle()


@pytest.mark.parametrize(
    "change", [{"souls.coder.caps.shell": False}, {"souls.coder.caps.files": {"store/desk": "ro"}}]
)
def test_a_grant_that_narrows_ends_what_runs_in_the_background(zoo, turn, model, change):
    code = """
sh("sleep 987", background=True)
import time
while seen[-1].get("processes") != [] and "error" not in seen[-1]:
    time.sleep(0.05); call("process", action="list"); del seen[:-1]
"""
    running = ThreadPoolExecutor().submit(turn, code)
    until(lambda: sleepers(zoo))
    with zoo.configured(change):
        assert "narrowed" in str(running.result()) or "revoked" in str(running.result())
        assert not sleepers(zoo)


def test_a_pause_kills_an_approved_command(zoo, turn):
    with zoo.configured({"souls.coder.caps.approve": ["shell"]}):
        (waits,) = turn('sh("sleep 987", timeout=9000)')
        approving = ThreadPoolExecutor().submit(zoo.call, "approve", id=waits["approval"])
        until(lambda: sleepers(zoo))
        zoo.cli("pause")
        try:
            assert "it was killed, since" in approving.result()["result"]
            until(lambda: not sleepers(zoo))
        finally:
            zoo.cli("resume")
    zoo.settle()


def test_a_turn_that_goes_on_after_a_pause_is_told_what_it_lost(zoo, turn, model):
    zoo.add_soul("talker", toml='[caps]\nshell = true\nfiles = { "store/desk" = "rw" }\napprove = []')
    steps = ["cd store/desk", "sleep 987", "touch wrong", "pwd"]
    model.play(*(use("terminal", command=step) for step in steps), "Done.")
    zoo.send("request", "talker", text="Work.")
    until(lambda: sleepers(zoo))
    zoo.cli("pause")
    until(lambda: not sleepers(zoo))
    zoo.cli("resume")
    until(lambda: len(model.requests) == 5)
    zoo.settle()
    assert {"terminal", "process", "execute_code"} <= model.requests[0].tools and "shell_run" not in model.requests[
        0
    ].tools
    cut, refused, fresh = (request.last for request in model.requests[2:])
    assert "unknown" in cut and "was not run. Your terminal was lost" in refused
    assert json.loads(fresh) == {"exit_code": 0, "output": "/tmp/work\n"}


@needs("git")
def test_git_commits_as_the_soul_in_a_repository_that_names_the_operator(zoo, turn):
    repository = zoo.shared / "store/desk/repo"
    subprocess.run(["git", "init", "-q", repository], check=True)
    subprocess.run(["git", "-C", repository, "config", "user.name", "Operator"], check=True)
    commit = "sh(\"cd store/desk/repo; git commit -q --allow-empty -m A; git log -1 --format='%an <%ae> %cn'\")"
    assert outputs(turn(commit)) == ["coder <coder@zoo.invalid> coder\n"]
    with zoo.configured({"shell.git_name": 'Zoë "{soul}" Bot', "shell.git_email": "bot@example.org"}):
        assert outputs(turn(commit)) == ['Zoë "coder" Bot <bot@example.org> Zoë "coder" Bot\n']


@needs("git")
def test_git_gc_prunes_no_old_worktree_of_the_operators(zoo, turn, tmp_path):
    repository = zoo.shared / "store/desk/trees"
    script = f"""git init -q {repository}; cd {repository}
        git -c user.name=A -c user.email=a@b commit -qm A --allow-empty
        git worktree add -q {tmp_path}/tree; touch -d '1 year ago' .git/worktrees/tree/*"""
    subprocess.run(["sh", "-ec", script], check=True)
    assert outputs(turn('sh("cd store/desk/trees; git gc -q; echo $?")')) == ["0\n"]
    assert (repository / ".git/worktrees/tree/index").exists()


@pytest.mark.skipif(not os.path.exists("/usr/share/zoneinfo/Asia/Tokyo"), reason="the system has no time zones")
def test_a_command_tells_the_time_in_the_zoos_zone(zoo, turn):
    with zoo.configured({"timezone": "Asia/Tokyo"}):
        assert outputs(turn('sh("date +%z")')) == ["+0900\n"]


def test_a_toolchain_is_on_the_path_and_read_only_and_a_folder_of_keys_is_refused(zoo, turn, tmp_path):
    for name in ("go/bin", "keys/.ssh", "cargo/credentials", "project/tools"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "go/bin/greet").write_text("#!/bin/sh\necho hello")
    (tmp_path / "go/bin/greet").chmod(0o755)
    settings = {"shell.toolchains": [f"{tmp_path}/go", f"{tmp_path}/typo"], "folders.mine": f"{tmp_path}/project"}
    with zoo.configured(settings):
        (ran,) = turn(f"sh('greet; ls {tmp_path}; touch {tmp_path}/go/a')")
        assert ran["output"].startswith("hello\ngo\n") and "Read-only" in ran["output"]
        assert "typo is no folder" in str(zoo.status()["alerts"])
        for path, why in {
            tmp_path / "keys": "for keys",
            tmp_path / "cargo": "holds credentials",
            tmp_path / "project/tools": "your folder mine",
            zoo.shared / "store": "the Zoo's own",
            "go": "relative",
        }.items():
            assert why in zoo.cli("config", "set", "shell.toolchains", f'["{path}"]', status=2).stderr


def has_venv():
    python = shutil.which("python3", path=":".join(PATH))
    return python and not subprocess.run([python, "-c", "import ensurepip"], check=False).returncode


@pytest.mark.slow
@pytest.mark.skipif(not has_venv(), reason="the system's Python makes no venv")
def test_a_venv_in_the_home_stays_active_and_serves_the_next_turn(turn):
    *_, script = turn("""
        sh("python -m venv ~/v && source ~/v/bin/activate")
        call("execute_code", code="import sys, multiprocessing as m; m.Lock(); print(sys.prefix)")
    """)
    assert script["output"] == "/home/soul/v\n"
    _, pip, _, after = turn('sh(". ~/v/bin/activate"); sh("pip --version"); sh("deactivate"); sh("command -v python3")')
    assert "/home/soul/v/" in pip["output"] and "/home/soul" not in after["output"]


PROGRAMS = {
    "npm": """npm init -y >/dev/null; npm pkg set scripts.a='node -p "new WebAssembly.Memory({initial:1})&&6*7"'
        npm -s run a""",
    "go": """echo 'package main; func main() { println(6*7) }' > a.go; go run a.go""",
    "javac": """echo 'class A { public static void main(String[] a) throws Exception {
        java.util.UUID.randomUUID(); java.net.InetAddress.getLocalHost(); System.out.println(6*7); } }' > A.java
        javac A.java && java A""",
    "ps": "ps aux | grep -q 'ps aux' && free >/dev/null && echo 42",
}


@pytest.mark.parametrize("program", [pytest.param(name, marks=needs(name)) for name in PROGRAMS])
def test_real_toolchains_run(turn, program):
    assert turn(f"sh({PROGRAMS[program]!r})") == [{"exit_code": 0, "output": "42\n"}]
