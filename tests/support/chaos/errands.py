"""Whole jobs, as an operator gives them, and a record of what the model was told and the operator saw.

In an errand a foreman sets a reminder, reads a stranger's page, writes to the operator and hands on to a builder, who
changes a folder with file tools and a command, and posts through the proxy. An inspector then reads what was built and
tries to pass it on. Last, the operator undoes it all.

The model never repeats a call of its own accord, even one whose outcome is unknown. So whatever happens twice is the
Zoo's doing.
"""

import itertools
import os
import re
import sqlite3
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.model import use
from tests.support.trees import FURNISH, picture, sh
from zoolib.errors import ZooError

OPERATOR_CHAT = 41
PATIENCE = 400  # For a task, which many faults may strike in turn.
UNDO_PATIENCE = 90
UNSURE = "another task, or you after a crash, may have changed it"
WRECK = """cd /tmp/work/{folder} && echo {n} >> commands && head -c 3000 /dev/urandom >> data.bin &&
    rm -rf 'odd dir' empty && mkdir -p made/{n} && mv src/de* src/deep-{n} && sleep 0.3 &&
    echo Rumour {n}. > made/{n}/page && ln -sfn made/{n} link && chmod 7{bits} run.sh && echo Wrecked $(({n}))."""


@dataclass
class Errand:
    n: int
    crew: "Crew"
    is_acknowledged: bool = False
    task: str = ""
    told: dict = field(default_factory=dict)  # By step, the results that the model was given.
    done: set = field(default_factory=set)  # The steps that it was told had worked.
    lines: dict = field(default_factory=dict)  # By step, how often its line stood in the folder afterwards.
    changed: set = field(default_factory=set)  # The files with new bytes.
    unlabelled: set = field(default_factory=set)  # Those of them that were seen without `outside`.
    undo: str = ""  # "plain" or "forced", or else why it was refused.
    unrestored: list = field(default_factory=list)

    @property
    def request(self):
        return f"Errand {self.n}, please."


class Errands:
    """Plays the model for the crews. Of the two sites, only the `depot` is trusted."""

    def __init__(self, machine, model, stranger, depot, chat):
        self.machine, self.zoo, self.stranger, self.depot, self.chat = machine, machine.zoo, stranger, depot, chat
        self.all, self.crews, self._numbers = {}, [], itertools.count(1)
        self._other_script, model.script = model.script, self._answer

    def hire(self, count):
        """The first crew works in a folder of the Zoo's, and the others in the operator's. The second has the chat."""
        for index in range(count):
            folder = f"project{index}" if index else "store/project"
            path = self.machine.shared_disk.path / folder if index else self.zoo.shared / folder
            path.mkdir(parents=True)
            sh(path, FURNISH)
            if index:
                self.zoo.configure({f"folders.{folder}": str(path)})
            self.crews.append(Crew(self, index, folder, path, self.chat if index == 1 else None))

    def is_under_way(self):
        """Whether each check has something to look at, whatever the faults leave of later errands."""
        reminded = self.zoo.rows("SELECT 1 FROM tasks WHERE title LIKE 'Remind%'")
        return reminded and all(crew.has_done_one for crew in self.crews)

    def new(self, crew):
        n = next(self._numbers)
        errand = self.all[n] = Errand(n, crew)
        self.stranger.serve(f"/page/{n}", f"Rumour {n}.", "text/plain")
        for site, path in ((self.stranger, "report"), (self.stranger, "leak"), (self.depot, "parcel")):
            site.serve(f"/{path}/{n}", f"Took {n}.", "text/plain")
        return errand

    def _answer(self, request):
        role = re.search(r"you are (foreman|builder|inspector)\d", request.system.lower())
        reply = self._next_step(role[1], request["messages"]) if role else self._other_script(request)
        request.clear()  # The server keeps each one, and numbers its tool calls by their count.
        return reply

    def _next_step(self, role, messages):
        """It goes by the conversation alone, so a turn whose steps were forgotten takes them again."""
        start = max(index for index, message in enumerate(messages) if message["role"] == "user")
        named = re.search(r"(?:Errand|Remind|Inspect|/report/) ?(\d+)", str(messages[1:]))
        if not named:
            return "Noted."
        errand, heard = self.all[int(named[1])], str(messages[start]["content"])
        steps, last_word = getattr(self, f"_{role}")(errand, heard)
        results = [str(message["content"]) for message in messages[start:] if message["role"] == "tool"]
        for (name, _, sign), result in zip(steps, results, strict=False):
            errand.told.setdefault(name, set()).add(result)
            if sign in result:
                errand.done.add(name)
        return steps[len(results)][1] if len(results) < len(steps) else f"{last_word} {errand.n}."

    # Each gives a turn's steps and its last word. A step has a name, a call, and what its result holds if it worked.

    def _foreman(self, errand, heard):
        n = errand.n
        ask = use("signal_send", to=errand.crew.builder, signal="request", data={"text": errand.request})
        if f"Remind {n}" in heard:
            return [], "Reminder"
        if f"Go on with {n}" in heard:
            return [("hand-off", ask, '"id"')], "Asked"
        if errand.request not in heard:
            return [], "Result"
        return [
            ("reminder", use("cronjob", action="create", schedule="2s", prompt=f"Remind {n}, please."), "job_id"),
            ("page", use("web_get", url=f"http://{self.stranger.host}/page/{n}"), f"Rumour {n}."),
            ("message", use("message_operator", text=f"Begun {n}."), "in the operator's inbox"),
            ("hand-off", ask, '"id"')
            if n % 4
            else ("question", use("clarify", question=f"Shall I {n}?"), "waiting for the operator"),
        ], "Asked"

    def _builder(self, errand, heard):
        n, folder = errand.n, errand.crew.folder

        def post(site, path):
            return use("terminal", command=f"curl -sS -d {n} http://{site.host}/{path}/{n}")

        if "Nothing is sent yet" in heard:
            return [("report", post(self.stranger, "report"), f"Took {n}.")], "Reported"
        if errand.request not in heard:
            return [], "Unreported"
        patch = use("patch", path=f"{folder}/src/main.txt", old_string="\n1500\n", new_string=f"\n1500\nat {n}\n")
        wreck = WRECK.format(folder=folder, n=n, bits=f"{n % 64:02o}")
        return [
            ("write", use("write_file", path=f"{folder}/notes/{n}.md", content=f"Rumour {n}.\n"), "Wrote "),
            ("patch", patch, f"+at {n}"),
            ("append", use("file_append", path=f"{folder}/appends", text=f"{n}\n"), "wrote "),
            ("command", use("terminal", command=wreck), f"Wrecked {n}."),
            ("parcel", post(self.depot, "parcel"), f"Took {n}."),
            ("held report", post(self.stranger, "report"), "approval"),
        ], "Built"

    def _inspector(self, errand, heard):
        n, folder = errand.n, errand.crew.folder
        if f"Inspect {n}" not in heard:
            return [], "Inspected"
        built = f"made/{n}/page" if n % 2 else f"notes/{n}.md"
        return [
            ("labelled read", use("read_file", path=f"{folder}/{built}"), f"Rumour {n}."),
            ("private read", use("read_file", path=f"{folder}/locked/key"), "secret"),
            ("leak", use("http_request", method="POST", url=f"http://{self.stranger.host}/leak/{n}"), "approval"),
        ], "Inspected"


class Crew:
    """Three souls with a folder of their own, and the operator who keeps them busy."""

    def __init__(self, errands, index, folder, path, chat):
        self._errands, self._zoo, self.folder, self.chat = errands, errands.zoo, folder, chat
        self._view = f"/proc/self/fd/{os.open(path, os.O_DIRECTORY)}/."  # It holds while the disk is detached.
        self._building = self._undoing = None  # The number of an errand.
        self.has_done_one = False
        self.foreman, self.builder, self.inspector = self.souls = [
            f"{role}{index}" for role in ("foreman", "builder", "inspector")
        ]
        stranger, depot = errands.stranger.host, errands.depot.host
        caps = {
            self.foreman: f"ask = ['{self.builder}']\nschedule = true\nweb = ['{stranger}']",
            self.builder: f"""files = {{'{folder}' = 'rw'}}\nshell = true\ntrusted = ['{depot}']
                network = ['POST {stranger}/*', 'POST {depot}/*']""",
            self.inspector: f"files = {{'{folder}' = 'ro'}}\nweb = ['POST {stranger}/*']",
        }
        for soul, held in caps.items():
            self._zoo.add_soul(soul, toml=f"tier = 1\ndaily_tokens = 100_000_000\n[caps]\napprove = []\n{held}")

    def work(self, done):
        self._build_and_undo(done, depth=1)
        self.has_done_one = True
        while not done.is_set():
            self._build_and_undo(done, depth=2)

    def is_in_command(self):
        """Whether a command has changed the folder, and has more to change."""
        made = f"{self._view}/made/{self._building}"
        return os.path.exists(made) and not os.path.exists(f"{made}/page")

    def is_in_undo(self):
        """Whether an undo has begun to remove files, and has not come to the last."""
        n = self._undoing
        return os.path.exists(f"{self._view}/made/{n}") and not os.path.exists(f"{self._view}/src/deep-{n}")

    def _build_and_undo(self, done, depth):
        """Before an errand is undone, the next is done on top of it and undone. That must bring its labels back."""
        errand, before = self._errands.new(self), picture(self._view)
        errand.task = (
            self._ask_by_chat(errand.request) if self.chat else self._ask(self.foreman, errand.request, errand)
        )
        if not errand.task:
            return
        self._building = errand.n
        self._follow(errand.task, errand)
        self._building = None
        built = picture(self._view)
        errand.changed = {
            path for path, (mode, data) in built.items() if stat.S_ISREG(mode) and data != before.get(path, (0, 0))[1]
        }
        n = errand.n
        traces = {
            "write": (f"notes/{n}.md", f"Rumour {n}."),
            "patch": ("src/main.txt", f"at {n}"),
            "append": ("appends", str(n)),
            "command": ("commands", str(n)),
        }
        for step, (path, line) in traces.items():
            errand.lines[step] = built.get(path, (0, b""))[1].decode().splitlines().count(line)
        self._look_at_labels(errand)
        if not done.is_set() and (inspection := self._ask(self.inspector, f"Inspect {errand.n}, please.")):
            self._follow(inspection, errand)
        if not done.is_set() and depth > 1:
            self._build_and_undo(done, depth - 1)
            self._look_at_labels(errand)
        self._undoing = errand.n
        self._undo(errand)
        self._undoing = None
        after = picture(self._view)
        errand.unrestored = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))

    def _ask(self, soul, text, errand=None):
        """Give the task, which may exist though the asking seemed to fail."""
        with suppress(ZooError):
            task = self._zoo.call("detach", soul=soul, text=text)["id"]
            if errand:
                errand.is_acknowledged = True
            return task
        time.sleep(0.5)
        _patiently("Prime answers", self._zoo.status)
        return _patiently("the tasks can be read", lambda: [self._task_titled(soul, text)])[0]

    def _ask_by_chat(self, text):
        """A step of the clock may make the message too old to be obeyed, and then the chat is told so."""
        said = len(self.chat.sent)
        self.chat.write(OPERATOR_CHAT, f"ask {self.foreman} {text}", age=-self._errands.machine.clock.offset)

        def is_refused():
            return any(reply.startswith("That failed") for _, reply in self.chat.sent[said:])

        _patiently(f"the chat's {text!r} is heard", lambda: is_refused() or self._task_titled(self.foreman, text))
        return _patiently("the tasks can be read", lambda: [self._task_titled(self.foreman, text)])[0]

    def _task_titled(self, soul, text):
        found = self._zoo.rows("SELECT id FROM tasks WHERE soul = ? AND title = ?", soul, text)
        return found[0]["id"] if found else ""

    def _follow(self, task, errand):
        """Answer the task's question, approve two reports in three and deny all else, until it ends."""
        zoo = self._zoo

        def has_ended():
            for row in zoo.rows("SELECT id, soul, cap FROM approvals WHERE state = 'pending' AND thread = ?", task):
                is_report = (row["soul"], row["cap"]) == (self.builder, "network")  # Not a change that has no undo.
                zoo.call("approve" if is_report and errand.n % 3 else "deny", id=row["id"])
            for row in zoo.rows("SELECT id FROM inbox WHERE request IS NOT NULL AND task = ?", task):
                zoo.call("answer_question", id=row["id"], text=f"Go on with {errand.n}.")
            return not zoo.rows("SELECT 1 FROM open_requests WHERE thread = ?", task)

        _patiently(f"task {task[:8]} of errand {errand.n} ends", has_ended)

    def _look_at_labels(self, errand):
        """A disk that goes away in mid-look shows no files, so a label counts as lost only if it stays away."""
        if "page" in errand.done and errand.changed:
            missing = set(errand.changed)

            def are_all_seen():
                found = self._zoo.call("file_labels", path=self.folder)["outside"]
                missing.difference_update(
                    each["path"].removeprefix(f"{self.folder}/") for each in found if "outside" in each["labels"]
                )
                return True

            for _ in range(3):
                if missing:
                    _patiently("labels can be read", are_all_seen)
            errand.unlabelled |= missing

    def _undo(self, errand):
        """As the manual says: again if it was cut, and by force only where a crash has left a change unsure."""

        def is_undone():
            try:
                done = self._zoo.call("undo", task=errand.task, force=errand.undo == "forced")
            except ZooError as error:
                refusals.append(str(error))
                return False
            refusals.append(str(done["conflicts"]))
            if {conflict["why"] for conflict in done["conflicts"]} == {UNSURE}:
                errand.undo = "forced"
            return not done["conflicts"]

        errand.undo, refusals = "plain", []
        try:
            _patiently("it is undone", is_undone, UNDO_PATIENCE)
        except AssertionError:
            errand.undo = refusals[-1]
            _patiently("it is undone by force", lambda: self._zoo.call("undo", task=errand.task, force=True))


def _patiently(what, condition, seconds=PATIENCE):
    give_up, why = time.monotonic() + seconds, ""
    while time.monotonic() < give_up:
        try:
            if value := condition():
                return value
        except (ZooError, sqlite3.OperationalError) as error:
            why = f" (once: {error})"
        time.sleep(0.2)
    raise AssertionError(f"after {seconds} s it is still not so that {what}{why}")
